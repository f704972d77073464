"""Best responses and feature expectations, computed on a model.

Every state that an episode visits pays w·φ(s), the one in which it ends included. Features of actions are paid as the
actions are taken.
"""

from typing import Any

import numpy as np

from tolman.core.arrays import Floats, Ints
from tolman.core.choices import choices
from tolman.core.errors import ProblemError
from tolman.core.policy import Policy, StochasticPolicy, TablePolicy
from tolman.imitation.rewards.apprenticeship import BestResponse, Trainer
from tolman.imitation.rewards.expert_policy import contradicts
from tolman.imitation.rewards.features import NEEDS_ACTIONS, RewardFeatures
from tolman.imitation.rewards.horizons import Horizons, horizons
from tolman.imitation.rewards.indexed import (
    IndexedDemos,
    absorbing,
    final,
    outcome_columns,
    possible_pairs,
    transitions,
)
from tolman.imitation.rewards.replanning import Replanner
from tolman.jit.compiled import hot_kernel
from tolman.planning.backup import PairRows, greedy_pairs, rows_of, scatter
from tolman.planning.chains import pair_weights
from tolman.planning.evaluation import occupancy
from tolman.problems.mdp import MDP

_NEGLIGIBLE = 1e-10  # an occupancy below this is not propagated


class LinearRewards:
    """A model's rewards as a linear function of the weights: `pair_features @ w` has one for each pair."""

    def __init__(self, mdp: MDP, features: RewardFeatures, discount: float) -> None:
        self.mdp, self.discount, self.P = mdp, discount, transitions(mdp)
        if features.of_actions:
            self.pair_features = features.rows[mdp.state.astype(np.int64) * mdp.n_actions + mdp.action]
        else:
            stops = np.diff(mdp.first_pair) == 0
            ending = self.P[:, mdp.n_states :] + self.P[:, : mdp.n_states] * stops
            ending.eliminate_zeros()
            self.pair_features = features.rows[mdp.state] + discount * (ending @ features.rows)

    def model(self, w: Floats) -> MDP:
        reward = self.mdp.by_action(self.pair_features @ w, 0.0)
        return self.mdp.replace(reward=reward, minimize=False, discount=self.discount)


class ModelOracle:
    """An `Oracle` whose feature expectations are over the demonstrations' own start states and horizons.

    A policy here is the pair that each state chooses. It is found by planning, or by `learn` if that is given.
    """

    def __init__(
        self, mdp: MDP, features: RewardFeatures, demos: IndexedDemos, discount: float, learn: Trainer | None = None
    ) -> None:
        self.mdp, self.discount, self.learn, self.names = mdp, discount, learn, features.names
        self.possible, self.starts = possible_pairs(mdp, demos), np.array([s[0] for s in demos.s])
        rows = _pair_rows(mdp, demos) if features.of_actions else demos.s
        self.horizons = horizons(np.array(list(map(len, rows))), demos.ended, discount)
        self.units = features.units(final(mdp), self.horizons.duration(discount))
        self.features = features.scaled(self.units)
        self.rewards, self._planner = LinearRewards(mdp, self.features, discount), Replanner(mdp, discount)
        columns = outcome_columns(mdp).view(np.uint32)
        self._rows = rows_of(mdp)._replace(last_pair=mdp.first_pair[1:], next_state=columns, banded=False)
        rows = [demo[:length] for demo, length in zip(rows, self.horizons.length, strict=True)]
        self.expert = self._demonstrated(rows, np.array([s[-1] for s in demos.s]))

    def best_response(self, w: Floats) -> BestResponse:
        if self.learn:
            model = self.rewards.model(w)
            taken = choices(self.learn(model), model.states, model.actions, np.unique(model.state))
            pair = greedy_pairs(model.first_pair[:-1], model.first_pair[1:], pair_weights(model, taken))
        else:
            pair = self._planner.best(self.rewards.pair_features @ w)
        return BestResponse(pair, self.expected(self.probabilities(pair), pair))

    def contradicts_expert(self, w: Floats) -> bool:
        """Whether the best policy for these weights often takes actions that the expert never did."""
        return contradicts(self.mdp, self.rewards.P, self.possible, self._planner.best(self.rewards.pair_features @ w))

    def policy(self, pair: Ints) -> TablePolicy:
        return TablePolicy(self.mdp.states, self.mdp.actions, np.where(pair < 0, -1, self.mdp.action[pair]))

    def mixed(self, shares: Floats, pairs: list[Ints]) -> Policy:
        """The stationary policy with the mixture's occupancy measure, and so its value from the start for any reward.

        In each state it follows each policy in proportion to that policy's share of the discounted visits there.
        """
        if len(pairs) == 1:
            return self.policy(pairs[0])
        visits = np.zeros(len(self.mdp.action))
        for share, pi in zip(shares, map(self.probabilities, pairs), strict=True):
            reached = np.maximum(occupancy(self.mdp, pi, self.discount, self.mdp.start), 1e-12)
            visits += share * pi * reached[self.mdp.state]
        return self.stochastic_policy(visits / np.bincount(self.mdp.state, visits)[self.mdp.state])

    def stochastic_policy(self, pi: Floats) -> StochasticPolicy:
        return StochasticPolicy(self.mdp.states, self.mdp.actions, self.mdp.by_action(pi, 0.0))

    def probabilities(self, pair: Ints) -> Floats:
        """A deterministic policy as a probability for each pair."""
        return np.bincount(pair[pair >= 0], minlength=len(self.mdp.action)).astype(float)

    def expected(self, pi: Floats, pair: Ints | None = None) -> Floats:
        """μ(π) = mean over demonstrations k of Σₜ γᵗ observed(k, t) E[φ(sₜ) | start of k].

        A deterministic π may also be given as each state's `pair`, which saves copying its transitions.
        """
        S = self.mdp.n_states
        visits = np.zeros(2 * S)  # indexed as `outcome_columns` are
        if (unending := self.horizons.never_censored()).any():
            visits[:S] = occupancy(self.mdp, pi, self.discount, np.bincount(self.starts, unending, S).astype(float))
        chain = self._rows.under_mixed_policy(pi) if pair is None else self._rows.under_policy(pair)
        _add_visits(chain, self.discount, self.starts, self.horizons, visits, np.zeros(2 * S))
        if self.features.of_actions:
            return self._mean(self.rewards.pair_features, visits[self.mdp.state] * pi)
        return self._mean(self.features.rows, visits[:S] + visits[S:])

    def _demonstrated(self, rows: list[Ints], last: Ints) -> Floats:
        """The demonstrations' μ. One that reaches an absorbing state stays there for as long as it is observed."""
        resting = last * self.mdp.n_actions + self.mdp.action.take(self.mdp.first_pair[last], mode="clip")
        staying = absorbing(self.mdp)[last] * self.horizons.remaining_weight(self.discount)
        where = np.concatenate([*rows, resting if self.features.of_actions else last])
        weight = np.concatenate([*(self.discount ** np.arange(len(demo)) for demo in rows), staying])
        return self._mean(self.features.rows, np.bincount(where, weight, self.features.rows.shape[0]).astype(float))

    def _mean(self, rows: Any, visits: Floats) -> Floats:
        total: Floats = rows.T @ visits
        return total / len(self.starts)


def _pair_rows(mdp: MDP, demos: IndexedDemos) -> list[Ints]:
    if demos.a is None or not all(map(len, demos.a)):
        raise ProblemError(NEEDS_ACTIONS)
    return [s[: len(a)] * mdp.n_actions + a for s, a in zip(demos.s, demos.a, strict=True)]


@hot_kernel
def _add_visits(chain: PairRows, gamma: float, starts: Ints, horizons: Horizons, visits: Floats, spare: Floats) -> None:
    """Horner's rule, from the last step back: y ← γ Pᵀ y + the starts that are observed at step t."""
    y = visits
    for t in range(len(horizons.survival) - 2, -1, -1):
        for s in range(len(chain.first_pair)):
            mass, y[s] = y[s], 0.0
            if mass > _NEGLIGIBLE:
                first, last = chain.outcomes(s)
                scatter(chain.probability, chain.next_state, first, last, gamma * mass, spare)
        if chain.may_sink:
            y[len(chain.first_pair) :] = 0.0
        y, spare = spare, y
        for k in range(len(starts)):
            y[starts[k]] += horizons.observed(k, t)
    for s in range(len(y)):
        visits[s] = y[s]
