"""Where a Markov chain spends its time: its visits to each state, and the limit of their shares (Cesàro's).

The limit exists for every finite chain, periodic or with several closed classes. Each class gets the probability of
entering it, spread by its own stationary distribution.
"""

import functools

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.core.errors import ConvergenceError
from tolman.planning import graph
from tolman.planning.backup import PairRows
from tolman.planning.chains import step_forward
from tolman.planning.end_components import end_components
from tolman.planning.linear_systems import PolicySystem

_AIM, _ACCEPTED = 1e-11, 1e-6
"""The total error in the balance of flows that is aimed for, and the most that is accepted, for each unit of inflow."""

_WARM_UP = 30
_MOST_LIKELIER = 1e4


class ReachedChain:
    """The part of a chain that the start can reach. What it returns has an entry for every state of the whole."""

    def __init__(self, chain: PairRows, start: Floats) -> None:
        self.reached = graph.reachable(chain, start > 0)
        if not self.reached.all():
            chain = _restricted(chain, self.reached)
        self._chain, self._start = chain, start[self.reached]

    def discounted_visits(self, gamma: float) -> Floats:
        return self._whole(_visits(self._chain, self._start, gamma))

    @functools.cached_property
    def recurrent(self) -> Bools:
        """The states of the closed classes. A state with no pair is a class by itself."""
        return self._whole(self._classes >= 0) > 0

    @functools.cached_property
    def transient_visits(self) -> Floats:
        """The expected visits before a closed class is entered, or the episode ends."""
        return self._whole(np.where(self._classes < 0, self._visits_until_closed, 0))

    @functools.cached_property
    def shares(self) -> Floats:
        """Each state's share of the time. They sum to 1, less the probability of an outcome that ends the episode."""
        classes, members = self._classes, self._classes >= 0
        if not members.any():
            return self._whole(np.zeros(len(classes)))
        if classes.max() == 0 and not self._chain.may_sink:
            entered = np.ones(1)  # however long that takes
        else:
            entered = np.bincount(classes[members], self._visits_until_closed[members]).astype(float)
        return self._whole(_stationary(self._chain, classes) * entered[classes])

    @functools.cached_property
    def _classes(self) -> Ints:
        """The number of each state's closed class, or -1."""
        classes, stops = end_components(self._chain)[0], self._chain.first_pair == self._chain.last_pair
        classes[stops] = classes.max() + 1 + np.arange(np.count_nonzero(stops))
        return classes

    @functools.cached_property
    def _visits_until_closed(self) -> Floats:
        """For a state of a closed class, this is the probability of entering the class there."""
        return _visits(_stopped_at(self._chain, self._classes >= 0), self._start, 1.0)

    def _whole(self, x: Floats | Bools) -> Floats:
        whole = np.zeros(len(self.reached))
        whole[self.reached] = x
        return whole


def _restricted(chain: PairRows, states: Bools) -> PairRows:
    """The chain among states that lead to no others. State s still has pair s."""
    inner, _ = chain.restricted(states, states)
    if not len(inner.reward):
        return chain.under_policy(np.full(np.count_nonzero(states), -1))
    return inner.under_policy(np.where(inner.last_pair > inner.first_pair, inner.first_pair, -1))


def _stopped_at(chain: PairRows, states: Bools) -> PairRows:
    return chain.under_policy(np.where(states | (chain.first_pair == chain.last_pair), -1, chain.first_pair))


def _stationary(chain: PairRows, classes: Ints) -> Floats:
    """Each closed class's stationary distribution: the visits between two returns to one of its states, as shares.

    The system is well conditioned if that state is a likely one, so the first choice of it may be revised.
    """
    members = np.flatnonzero(classes >= 0)
    x = (classes >= 0).astype(np.float64)
    for _ in range(_WARM_UP):
        x = (x + step_forward(chain, x)) / 2
    for _ in range(3):
        by_weight = members[np.lexsort((-abs(x[members]), classes[members]))]
        is_reference = np.zeros(len(classes), np.bool_)
        is_reference[by_weight[np.unique(classes[by_weight], return_index=True)[1]]] = True
        leaving = step_forward(chain, is_reference.astype(np.float64))
        x, error = _solved(_stopped_at(chain, is_reference | (classes < 0)), leaving, 1.0)
        if error <= _ACCEPTED and x.max() <= _MOST_LIKELIER:
            break
    _require_balance(error)
    x = np.where(is_reference, 1.0, x.clip(0)) * (classes >= 0)
    return x / np.bincount(classes[members], x[members])[classes]


def _visits(chain: PairRows, start: Floats, gamma: float) -> Floats:
    x, error = _solved(chain, start, gamma)
    _require_balance(error)
    return x.clip(0)


def _solved(chain: PairRows, inflow: Floats, gamma: float) -> tuple[Floats, float]:
    """x = inflow + γ x P, and the total error in that balance for each unit of inflow, which a plain step checks."""
    system, total = PolicySystem(chain, gamma), float(inflow.sum()) or 1.0
    x, residual = inflow.copy(), gamma * step_forward(chain, inflow)
    for _ in range(3):
        if abs(residual).sum() <= _AIM * total + 1e-15 * abs(x).sum():
            break
        x += system.visits(residual, _AIM * total / len(x))
        residual = inflow + gamma * step_forward(chain, x) - x
    return x, float(abs(residual).sum() + 1e-16 * abs(x).sum()) / total


def _require_balance(error: float) -> None:
    if not error <= _ACCEPTED:
        raise ConvergenceError(
            "Under this policy the process takes so long to settle that rounding hides where it spends its time. "
            "Use a horizon."
        )
