"""What a policy does from the start: its measures, and where it spends its time."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Floats
from tolman.planning.chains import InducedChain, chains_at, choices_in, stage
from tolman.planning.criteria import Criterion
from tolman.planning.factored_chain import FactoredChain
from tolman.planning.long_run import ReachedChain
from tolman.planning.semi_markov import uniformised
from tolman.problems.mdp import MDP


class TimeShares(NamedTuple):
    """Shares of the time before the episode ends, for each state and for each action."""

    states: Floats
    actions: Floats


class _OverHorizon(NamedTuple):
    sums: Floats
    long_run: Floats
    under_way: TimeShares


@dataclass(frozen=True, eq=False)
class Behaviour:
    """Everything is computed when first asked for. `policy` is as for `chains.choices_in`."""

    mdp: MDP
    criterion: Criterion
    policy: object

    @property
    def measures(self) -> dict[str, float]:
        names = self.mdp.measure_names
        return dict(zip(names, self.sums[1:].tolist(), strict=True)) if names else {}

    @functools.cached_property
    def sums(self) -> Floats:
        """The reward and then each measure, added up under the criterion."""
        if self.mdp.timing is not None:
            return self._uniformised(self.criterion).sums
        if self.criterion.kind == "finite-horizon":
            return self._over_horizon.sums
        amounts = self._chain.amounts
        if self.criterion.kind == "average":
            return amounts @ self.reached.shares
        if self.criterion.kind == "discounted":
            return amounts @ self.discounted_visits
        endless = amounts[:, self.reached.recurrent & ~self.mdp.terminal]
        gains, loses = (endless > 0).any(axis=1), (endless < 0).any(axis=1)
        return np.select(
            [gains & loses, gains, loses], [np.nan, np.inf, -np.inf], amounts @ self.reached.transient_visits
        )

    @functools.cached_property
    def long_run(self) -> Floats:
        """Each state's share of the time. An episode that has ended stays in its last state."""
        if self.mdp.timing is not None:
            return self._by_time.long_run
        if self.criterion.kind == "finite-horizon":
            return self._over_horizon.long_run
        if self._chain.model.ends is None:
            return self.reached.shares
        return self.reached.shares + self._chain.ended(self.reached.transient_visits)

    @functools.cached_property
    def under_way(self) -> TimeShares:
        """As `long_run`, less the time after the end. Where every episode ends, these are shares of its length."""
        if self.mdp.timing is not None:
            return self._by_time.under_way
        if self.criterion.kind == "finite-horizon":
            return self._over_horizon.under_way
        lasts = (self.reached.recurrent & ~self.mdp.terminal).any()
        x = (self.reached.shares if lasts else self.reached.transient_visits) * ~self.mdp.terminal
        return _as_shares(x, self._chain.by_action(x))

    @functools.cached_property
    def within_time_limit(self) -> float | None:
        """The return before the problem's time limit, if it has one that the criterion ignores."""
        limit, horizon = self.mdp.time_limit, self.criterion.horizon
        if limit is None or self.mdp.timing is not None or limit >= (horizon or np.inf):
            return None
        gamma, total = self.criterion.discount, 0.0
        for t, (chain, x) in enumerate(Behaviour(self.mdp, Criterion.summed(gamma, limit), self.policy).steps()):
            if self.mdp.stages is None and gamma**t * x.sum(where=~self.mdp.terminal) < 1e-16:
                break
            total += gamma**t * float(chain.amounts[0] @ x)
        return total

    @functools.cached_property
    def reached(self) -> ReachedChain | FactoredChain:
        """For an infinite horizon, and steps of one length."""
        if not self._chain.exogenous:
            return ReachedChain(self._chain.rows, self.mdp.start)
        return FactoredChain(self._chain.forward, self.mdp.start, self._multiplied_out)

    def _multiplied_out(self) -> ReachedChain:
        chain = InducedChain.of(self.mdp, choices_in(self.mdp, self.policy), factored=False)
        return ReachedChain(chain.rows, self.mdp.start)

    @functools.cached_property
    def discounted_visits(self) -> Floats:
        return self.reached.discounted_visits(self.criterion.discount)

    def steps(self) -> Iterator[tuple[InducedChain, Floats]]:
        """Each step's chain, and the probability of being in each state with no outcome having ended the episode."""
        x = self.mdp.start
        for chain in chains_at(self.mdp, self.policy, range(self.criterion.horizon or 0)):
            yield chain, x
            x = chain.forward(x)

    @functools.cached_property
    def _chain(self) -> InducedChain:
        """A total is infinite if any endless loop is reached, however rarely. Only the whole matrix shows that."""
        return InducedChain.of(self.mdp, choices_in(self.mdp, self.policy), factored=self.criterion.kind != "total")

    @functools.cached_property
    def _by_time(self) -> "Behaviour":
        return self._uniformised(Criterion("average"))

    def _uniformised(self, criterion: Criterion) -> "Behaviour":
        even = uniformised(self.mdp, criterion)
        return Behaviour(even.mdp, even.criterion, even.by_time(choices_in(self.mdp, self.policy)))

    @functools.cached_property
    def _over_horizon(self) -> _OverHorizon:
        mdp, gamma, terminal = self.mdp, self.criterion.discount, self.criterion.terminal
        sums, by_action = np.zeros(1 + len(mdp.measure_names)), np.zeros(mdp.n_actions)
        visits, under_way, ended = np.zeros((3, mdp.n_states))
        for t, (chain, x) in enumerate(self.steps()):
            sums += gamma**t * (chain.amounts @ x)
            visits += x + ended
            ended += chain.ended(x)
            going_on = x * ~stage(mdp, t).terminal
            under_way += going_on
            by_action += chain.by_action(going_on)
        if terminal is not None:
            last = chain.forward(x)
            sums[0] += gamma ** (t + 1) * (last[last > 0] @ terminal[last > 0])
        return _OverHorizon(sums, visits / (t + 1), _as_shares(under_way, by_action))


def _as_shares(states: Floats, actions: Floats) -> TimeShares:
    total = float(states.sum()) or 1.0
    return TimeShares(states / total, actions / total)
