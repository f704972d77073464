"""The Markov chain that a policy makes of a model, under any representation of the model."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.core.choices import Choices, choices
from tolman.core.policy import StochasticPolicy, TablePolicy
from tolman.core.sorting import ranges
from tolman.jit.compiled import hot_kernel
from tolman.planning.backup import PairRows, add_step_forward, back_up_pairs, rows_of
from tolman.problems.mdp import MDP, StepMDP
from tolman.problems.steps.exogenous import apply_chains, expected_next


@dataclass(frozen=True, eq=False)
class InducedChain:
    """Pair k of `model` is taken with probability `weights[k]`. A terminal state keeps its loop, if it has one.

    Where `exogenous` has the chains of some variables, `model` and `rows` hold those still, and they move afterwards.
    """

    model: MDP
    weights: Floats
    exogenous: tuple[Floats, ...] = ()

    @classmethod
    def of(cls, mdp: MDP, taken: Choices, factored: bool = True) -> "InducedChain":
        model = mdp if mdp.stored else mdp.only(taken.s, taken.a)
        if factored and isinstance(model, StepMDP) and (chains := model.process.functions.chains):
            held = model.held_still()
            return cls(held, pair_weights(held, taken), chains)
        return cls(model, pair_weights(model, taken))

    def forward(self, x: Floats) -> Floats:
        """The distribution a step later. A state with no action keeps its share."""
        return self._moved(step_forward(self.rows, x)) + x * ~self.acting

    def backed_up(self, v: Floats, gamma: float) -> Floats:
        """r + γ P v. Both vectors end with the sink's 0."""
        new, w = np.zeros(len(v)), np.append(expected_next(self.exogenous, v[:-1]), 0.0)
        back_up_pairs(self.rows, w, gamma, new[:-1])
        return new

    @property
    def longest(self) -> int:
        """The most terms that are added up in a backup."""
        return self.rows.longest + sum(map(len, self.exogenous))

    @functools.cached_property
    def rows(self) -> PairRows:
        return rows_of(self.model).under_mixed_policy(self.weights)

    @functools.cached_property
    def acting(self) -> Bools:
        """The states in which the policy takes some pair."""
        return self.rows.last_pair > self.rows.first_pair

    @functools.cached_property
    def amounts(self) -> Floats:
        """What a step from each state is expected to bring: a row for the reward, and then one for each measure."""
        k, model = self._taken, self.model
        of_pairs = [model.reward, *model.measures.values()]
        return np.array([np.bincount(model.state[k], self.weights[k] * x[k], model.n_states) for x in of_pairs], float)

    def by_action(self, x: Floats) -> Floats:
        """Shares out an amount for each state among the actions."""
        k, model = self._taken, self.model
        return np.bincount(model.action[k], self.weights[k] * x[model.state[k]], model.n_actions).astype(float)

    def ended(self, x: Floats) -> Floats:
        """The part of a step from the distribution x that ends the episode, by the state in which it does."""
        s, s_next, p = self._endings
        return self._moved(np.bincount(s_next, p * x[s], len(x)).astype(float))

    def _moved(self, x: Floats) -> Floats:
        return apply_chains([P.T.copy() for P in self.exogenous], x)

    @functools.cached_property
    def _taken(self) -> Ints:
        return np.flatnonzero(self.weights)

    @functools.cached_property
    def _endings(self) -> tuple[Ints, Ints, Floats]:
        """The state, the next state and the probability of each outcome that ends the episode."""
        model = self.model
        k = self._taken[: 0 if model.ends is None else None]
        counts = model.first_outcome[k + 1] - model.first_outcome[k]
        k, j = np.repeat(k, counts), ranges(model.first_outcome[k], counts)
        if model.ends is not None:
            k, j = k[model.ends[j]], j[model.ends[j]]
        return model.state[k], model.next_state[j], self.weights[k] * model.probability[j]


def stage(mdp: MDP, t: int) -> MDP:
    """The model of step t."""
    return mdp if mdp.stages is None else mdp.stages.at(t)


def steps_covered(policy: object) -> int | None:
    """For how many steps a policy has actions, if it depends on time."""
    if isinstance(policy, TablePolicy) and policy.choice.ndim == 2:
        return len(policy.choice)
    if isinstance(policy, StochasticPolicy) and policy.probabilities.ndim == 3:
        return len(policy.probabilities)
    return None


def choices_in(mdp: MDP, policy: object, t: int | None = None) -> Choices:
    """What a policy does in a model. It is anything that `core.choices` reads, or None for a random one."""
    if isinstance(policy, Choices):
        return policy
    if policy is None:
        return Choices(mdp.state, mdp.action, 1 / np.diff(mdp.first_pair)[mdp.state])
    has_actions = mdp.acting if mdp.stages is None else ~mdp.terminal
    return choices(policy, mdp.states, mdp.actions, np.flatnonzero(has_actions), t)


def chains_at(mdp: MDP, policy: object, steps: Iterable[int]) -> Iterator[InducedChain]:
    """The chain of each of these steps. It is made again only when the model or the policy's choices change."""
    model = taken = chain = None
    for t in steps:
        model_before, taken_before, model = model, taken, stage(mdp, t)
        if taken is None or model is not model_before or steps_covered(policy):
            taken = choices_in(model, policy, t)
        same_choices = taken is taken_before or (taken_before and all(map(np.array_equal, taken, taken_before)))
        if chain is None or model is not model_before or not same_choices:
            chain = InducedChain.of(model, taken)
        yield chain


def actions_of(mdp: MDP, pair: Ints) -> Ints:
    """The action of each state's pair. Where that is -1, any of its actions will do, if it has one."""
    actions = np.empty(pair.shape, np.int64)
    _look_up_actions(mdp.first_pair, mdp.action, pair.reshape(-1, mdp.n_states), actions.reshape(-1, mdp.n_states))
    return actions


@hot_kernel
def _look_up_actions(first_pair: Ints, action: Ints, pair: Ints, actions: Ints) -> None:
    for t, s in np.ndindex(pair.shape):
        k = pair[t, s] if pair[t, s] >= 0 else first_pair[s]
        actions[t, s] = action[k] if k < first_pair[s + 1] else -1


def pair_weights(mdp: MDP, choices: Choices) -> Floats:
    """The weights of a policy. Its unavailable actions get none, and the rest share their probability."""
    keys = mdp.state.astype(np.int64) * mdp.n_actions + mdp.action
    wanted = choices.s.astype(np.int64) * mdp.n_actions + choices.a
    k = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    weights = np.bincount(k, choices.p * (keys[k] == wanted), len(keys))
    totals = np.bincount(mdp.state, weights, mdp.n_states)
    return weights / np.where(totals > 0, totals, 1)[mdp.state]


def step_forward(chain: PairRows, x: Floats) -> Floats:
    """x P. What ends the episode, or is in a state with no pair, is lost."""
    after = np.zeros(len(x) + 1)
    add_step_forward(chain, x, 1.0, after)
    return after[:-1]
