"""The count model of some of a log's steps, and the values in it of policies that depart from practice.

*Practice* is the behaviour policy, which made the log.

A policy is a `share` for each pair that was seen: the chance that it takes that action on purpose. With the chance that
is left it does what practice did. The two differ even for one action if practice acted on more than the state, and
logged propensities then give the first by weighting each step by 1 / propensity.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.core.errors import ProblemError
from tolman.core.labels import Listed
from tolman.data.steps import Steps
from tolman.jit.compiled import hot_kernel
from tolman.models.counts import Counts, count_transitions
from tolman.offline.log import Log
from tolman.planning.backup import PairRows
from tolman.planning.linear_systems import PolicySystem
from tolman.problems.mdp import MDP

_SMALL_LOOP = 30
"""A set of states that is never left, and has fewer steps than this, is only the tail of a cut-off episode."""


class TargetMoments(NamedTuple):
    """The mean and variance of r + γ V(s′): for each pair when taken on purpose, and for each state under practice."""

    q: Floats
    q_variance: Floats
    v: Floats
    v_variance: Floats


class CountModel:
    """States that were reached but never left are not `known`. The caller gives their value, which is not 0."""

    def __init__(
        self,
        steps: Steps,
        n_states: int,
        n_actions: int,
        discount: float,
        tol: float = 1e-6,
        weight: Floats | None = None,
    ) -> None:
        """Values are solved for to a residual of `tol` times the rewards' range, which takes in 0 if episodes end.

        Each step counts `weight` times.
        """
        self.steps, self.discount, self.n_states, self.tol = steps, discount, n_states, tol
        low, high = steps.r.min(), steps.r.max()
        self.accuracy = float(tol * (high - low + abs(high) * steps.ended.any()) + 1e-10 * max(-low, high))
        moves = n_states, n_actions, steps.s, steps.a, steps.r, steps.s_next, steps.ended
        self.as_logged = self.on_purpose = count_transitions(*moves, weight)
        self.pairs = np.flatnonzero(self.as_logged.visits)
        self.state, self.action = np.divmod(self.pairs, n_actions)
        self.seen = self.support = self.as_logged.visits[self.pairs]
        self.state_seen = self.by_state(self.seen)
        self.usual = self.seen / self.state_seen[self.state]
        self.outcomes = self.weighted_outcomes = self.as_logged.outcomes()
        if steps.propensity is not None:
            self.on_purpose = count_transitions(*moves, 1 / steps.propensity)
            self.weighted_outcomes = self.on_purpose.outcomes()
            squares = np.bincount(self.pair_of_steps(), steps.propensity**-2.0)
            self.support = self.on_purpose.visits[self.pairs] ** 2 / squares  # Kish's effective number
        self.lengths = (self.as_logged.last - self.as_logged.first)[self.pairs]
        self.first = np.r_[0, self.by_state(self.lengths).astype(np.int64).cumsum()]
        self.target = np.where(self.outcomes.ends, np.int32(self.n_states), self.outcomes.next_state)
        self.known = ~self._dead_ends()

    def by_state(self, of_pairs: Array) -> Floats:
        return np.bincount(self.state, of_pairs, self.n_states).astype(float)

    def pair_of_steps(self) -> Ints:
        numbers = np.zeros(len(self.as_logged.visits), np.int32)
        numbers[self.pairs] = np.arange(len(self.pairs))
        return numbers[self.steps.pairs(self.as_logged.n_actions)]

    @functools.cached_property
    def practice(self) -> "PolicyChain":
        return self.following(np.zeros(len(self.pairs)))

    @functools.cached_property
    def practice_values(self) -> tuple[Floats, float]:
        """The values of practice if an unknown state is worth as much as the average step's state, and that value."""
        earned = self.practice.values(0.0)
        lost = self.practice.chain.values(np.where(self.known, 0.0, 1.0), self.tol / 100)
        average = (self.state_seen * earned).sum() / max((self.state_seen * (1 - lost)).sum(), 1.0)
        return self.practice.values(average, earned + average * lost), average

    @property
    def worst_state(self) -> int:
        """The known state that practice fares worst in. Its value is the cautious one for an unknown state."""
        return int(np.where(self.known, self.practice_values[0], np.inf).argmin())

    def following(self, share: Floats) -> "PolicyChain":
        as_usual = (1 - self.by_state(share))[self.state] * self.usual
        as_usual, share = as_usual * self.known[self.state], share * self.known[self.state]
        logged, weighted = self.as_logged.reward[self.pairs], self.on_purpose.reward[self.pairs]
        reward = self.by_state(as_usual * logged + share * weighted)
        if self.on_purpose is self.as_logged:
            return PolicyChain(self, reward, np.repeat(as_usual + share, self.lengths) * self.outcomes.probability)
        parts = zip((as_usual, share), (self.outcomes, self.weighted_outcomes), strict=True)
        return PolicyChain(self, reward, np.add(*(np.repeat(x, self.lengths) * of.probability for x, of in parts)))

    def target_moments(self, values: Floats) -> TargetMoments:
        q, variance = plain = self._moments(self.as_logged, values)
        v = self.by_state(self.usual * q)
        v_variance = self.by_state(self.usual * (variance + (q - v[self.state]) ** 2))
        weighted = plain if self.on_purpose is self.as_logged else self._moments(self.on_purpose, values)
        return TargetMoments(*weighted, v, v_variance)

    def into_unknown(self) -> Floats:
        """The chance that each pair leads to an unknown state."""
        lost = np.append(~self.known, False)[self.target] * self.weighted_outcomes.probability
        return np.add.reduceat(lost, self.lengths.cumsum() - self.lengths)

    def to_mdp(self, log: Log, labels: Listed) -> MDP:
        """An arrival in a state that was never left counts as one in the worst known state."""
        out, kept = self.weighted_outcomes, self.state_seen > 0
        next_state = np.where(out.ends | kept[out.next_state], out.next_state, self.worst_state)
        kept[next_state] = True
        number = kept.cumsum() - 1
        start = np.bincount(self.steps.s[log.starts], minlength=self.n_states) * (self.state_seen > 0)
        s, a = np.divmod(out.pair, log.actions.size)
        paid = -out.reward if log.minimize else out.reward
        renumbered = out._replace(pair=number[s] * log.actions.size + a, next_state=number[next_state], reward=paid)
        states = Listed([labels[s] for s in np.flatnonzero(kept).tolist()], labels.names)
        mdp = renumbered.to_mdp(states, log.actions, discount=self.discount, minimize=log.minimize, name=log.name)
        chances = {labels[s]: start[s] / start.sum() for s in np.flatnonzero(start).tolist()}
        return mdp.replace(start=chances or None)

    def _moments(self, counts: Counts, values: Floats) -> tuple[Floats, Floats]:
        mean, variance = np.empty((2, len(self.pairs)))
        _back_up(counts, self.pairs, np.r_[values, np.zeros(self.n_states)], self.discount, mean, variance)
        return mean, variance

    def _dead_ends(self) -> Bools:
        """The states in small sets that no step leaves."""
        size = self.n_states + 1
        graph = sparse.csr_array(
            (self.outcomes.probability, self.target, np.r_[self.first, self.first[-1]]), (size, size), copy=True
        )
        graph.sum_duplicates()  # SciPy 1.17's search for components never returns if an edge is repeated
        n_sets, member = connected_components(graph, connection="strong")
        source, closed = np.repeat(member[:-1], np.diff(self.first)), np.ones(n_sets, np.bool_)
        closed[source[source != member[self.target]]] = False
        steps = np.bincount(member[:-1], self.state_seen, n_sets)
        small = (steps == 0) | (steps < min(_SMALL_LOOP, len(self.steps.s) / 10))
        if self.discount == 1 and (closed & ~small)[member[:-1]].any():
            raise ProblemError(
                "From some states no episode is seen to end, so it has no total. Use a discount below 1."
            )
        dead_ends: Bools = (closed & small)[member[:-1]]
        return dead_ends


class PolicyChain:
    """The Markov chain of one policy in a model."""

    def __init__(self, model: CountModel, reward: Floats, probability: Floats) -> None:
        own, first = np.arange(model.n_states + 1), model.first[:-1]
        last = np.where(model.known, model.first[1:], first)
        outcomes = first, last, model.target.view(np.uint32), probability
        rows = PairRows(own[:-1], own[1:], reward, *outcomes, may_sink=True, longest=int((last - first).max()))
        self.model, self.reward, self.chain = model, reward, PolicySystem(rows, model.discount, centred=False)

    def values(self, unknown: float, guess: Floats | None = None) -> Floats:
        """V = R + γ P V in known states, and `unknown` in the others."""
        return self.chain.values(np.where(self.model.known, self.reward, unknown), self.model.accuracy, guess)

    def visits(self, start: Floats, discount: float) -> Floats:
        """start (I − γP)⁻¹"""
        return self.chain.visits(start, 1e-3 * start.max(), discount)


@hot_kernel
def _back_up(counts: Counts, pairs: Ints, v: Floats, gamma: float, mean: Floats, variance: Floats) -> None:
    for i in range(len(pairs)):
        mean[i] = counts.backup(pairs[i], v, gamma)
        variance[i] = counts.sum_of_squares(pairs[i], v, gamma, mean[i]) / counts.visits[pairs[i]]
