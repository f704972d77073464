"""Agents that follow a given policy and learn nothing."""

from typing import Any, NamedTuple, cast

import numpy as np

from tolman.core.arrays import Floats, Rng
from tolman.core.choices import choices, tabular_policy, with_names
from tolman.core.errors import ProblemError
from tolman.core.policy import Policy, StochasticPolicy, TablePolicy
from tolman.core.spaces import Legal, Spaces
from tolman.jit.callback import Callback, call
from tolman.jit.compiled import is_part, part
from tolman.learning.acting import RandomAgent, action_decoder
from tolman.learning.agent import Agent
from tolman.learning.policies import FunctionPolicy


@part
class TableSampler(NamedTuple):
    """Draws among the legal actions in proportion to a table of weights."""

    weights: Floats
    legal: Legal
    raise_error: Callback

    def begin(self, s: int, rng: Rng) -> None:
        pass

    def act(self, s: int, rng: Rng) -> int:
        total = 0.0
        for a in range(self.weights.shape[1]):
            total += self.weights[s, a] * self.legal.allows(s, a)
        if total == 0:
            return call(self.raise_error, (s,), 0)
        left, choice = rng.random() * total, 0
        for a in range(self.weights.shape[1]):
            weight = self.weights[s, a] * self.legal.allows(s, a)
            choice = a if left >= 0 and weight > 0 else choice
            left -= weight
        return choice

    def observe(self, s: int, a: int, r: float, s_next: int, terminated: bool, rng: Rng) -> None:
        pass

    def policy(self, spaces: Spaces) -> StochasticPolicy:
        weights = self.weights * spaces.available()
        totals = weights.sum(axis=1, keepdims=True)
        return StochasticPolicy(*spaces.labels, weights / np.where(totals > 0, totals, 1))


@part
class CallbackAgent(NamedTuple):
    """Calls a Python function for every action."""

    on_begin: Callback
    on_act: Callback

    def begin(self, s: int, rng: Rng) -> None:
        call(self.on_begin, (int(rng.random() * 2**31),), 0)

    def act(self, s: int, rng: Rng) -> int:
        return call(self.on_act, (s,), 0)

    def observe(self, s: int, a: int, r: float, s_next: int, terminated: bool, rng: Rng) -> None:
        pass


def table_sampler(policy: Any, spaces: Spaces) -> TableSampler:
    """For a policy that does not depend on time. None is the random policy."""
    weights = np.full(spaces.legal.table.shape, float(policy is None))
    if policy is not None:
        s, a, p = choices(policy, *spaces.labels, np.flatnonzero(spaces.legal.table.any(axis=1)))
        weights[s, a] = p

    def raise_error(s: int) -> int:
        raise _no_action(spaces, s)

    return TableSampler(weights, spaces.legal, Callback(raise_error))


def agent_for_policy(policy: Any, spaces: Spaces, fixed_masks: bool) -> Agent:
    """For any policy. It is compiled for a FunctionPolicy, and for a table unless masks can change."""
    if is_part(policy):  # it is an agent already
        return cast(Agent, policy)
    if isinstance(policy, FunctionPolicy) and policy.fits(spaces):
        return policy.actor(spaces)
    if not spaces.states.finite:
        if policy is not None and not callable(policy):
            raise ProblemError(f"These states are vectors, so a policy is a Policy or a function, not {policy!r:.80}.")
        random = RandomAgent(action_decoder(spaces.actions), spaces.legal, spaces.actions.n_indices)
        return random if policy is None else _callback_agent(policy, spaces, fixed_masks)
    if policy is not None and not callable(policy):
        policy = tabular_policy(policy, *spaces.labels)
    stationary = isinstance(policy, TablePolicy) and policy.choice.ndim == 1
    draws = policy is None or (isinstance(policy, StochasticPolicy) and policy.probabilities.ndim == 2)
    if draws or (stationary and fixed_masks):
        return table_sampler(policy, spaces)
    return _callback_agent(policy, spaces, fixed_masks)


def _callback_agent(policy: Any, spaces: Spaces, fixed_masks: bool) -> CallbackAgent:
    t = 0

    def begin(seed: int) -> int:
        nonlocal t
        t = 0
        if isinstance(policy, Policy):
            policy.reset(seed)
        return 0

    def act(s: int) -> int:
        nonlocal t
        state, mask = with_names(spaces.states, spaces.states.label(s)), spaces.legal.table[s]
        masking = not fixed_masks and not mask.all()
        action = policy(state, t=t, mask=mask if masking else None) if isinstance(policy, Policy) else policy(state)
        if action is None or not mask[a := spaces.actions.index(action, "action")]:
            raise _no_action(spaces, s)
        t += 1
        return a

    return CallbackAgent(Callback(begin), Callback(act))


def _no_action(spaces: Spaces, s: int) -> ProblemError:
    return ProblemError(f"The policy has no available action in state {spaces.states.label(s)!r}.")
