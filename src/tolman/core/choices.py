"""Reads whatever a user gives as a policy on a finite problem."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Floats, Ints, floats
from tolman.core.errors import ProblemError
from tolman.core.labels import Labels, Listed, Variables
from tolman.core.policy import Policy, StochasticPolicy, TablePolicy


class NondeterministicRuleError(ProblemError):
    """A function that was to be read as a table draws at random, or remembers earlier steps."""


class Choices(NamedTuple):
    """A policy in a problem's own numbering: in state s[k] it takes action a[k] with probability p[k]."""

    s: Ints
    a: Ints
    p: Floats

    def renumbered(self, number: Callable[[int], int]) -> "Choices":
        """With each action that it takes under another number."""
        used, place = np.unique(self.a, return_inverse=True)
        return self._replace(a=np.array(list(map(number, used.tolist())), np.int64)[place])


def tabular_policy(rule: Any, states: Labels, actions: Labels) -> Policy:
    """A policy from a mapping of states to actions, an action for each state, or (states, actions) probabilities."""
    if isinstance(rule, Policy):
        return rule
    if isinstance(rule, Mapping):
        choice = np.full(states.size, -1, np.int32)
        for state, action in rule.items():
            choice[states.index(state, "state")] = _number(action, actions)
        return TablePolicy(states, actions, choice)
    if not isinstance(rule, list | tuple | np.ndarray) or len(rule) != states.size:
        raise ProblemError(
            f"A policy is a Policy, a function or mapping from states to actions, a list of {states.size:,} actions, "
            f"or an array of {states.size:,} by {actions.size:,} probabilities; not {rule!r:.80}."
        )
    if all(action is None or action in actions for action in rule) or np.ndim(rule[0]) == 0:
        return TablePolicy(states, actions, np.array([_number(action, actions) for action in rule], np.int32))
    table = floats("The policy", rule)
    if table.shape != (states.size, actions.size):
        raise ProblemError(
            f"The policy's probabilities must have shape {states.size, actions.size}, not {table.shape}."
        )
    totals = table.sum(axis=1, keepdims=True)
    if not (valid := (table >= 0).all(axis=1) & (np.isclose(totals, 1) | (totals == 0))[:, 0]).all():
        raise ProblemError(
            f"The policy's probabilities in state {states[int(valid.argmin())]!r} are not a distribution."
        )
    return StochasticPolicy(states, actions, table / np.where(totals > 0, totals, 1))


def choices(rule: Any, states: Labels, actions: Labels, wanted: Ints, t: int | None = None) -> Choices:
    """What a rule does in the `wanted` states."""
    policy = rule if callable(rule) else tabular_policy(rule, states, actions)
    if not isinstance(policy, TablePolicy | StochasticPolicy):
        return _deterministic(
            wanted, _tabulate(policy, [with_names(states, states.label(s)) for s in wanted.tolist()], actions)
        )
    own = wanted if policy.states == states else _renumbered(wanted, states, policy.states)
    if len(own) and own.max() < 0 and policy.states.size and not any(state in states for state in policy.states):
        raise ProblemError(
            f"None of the policy's states, such as {policy.states[0]!r}, is among the problem's, such as "
            f"{states[int(wanted[0])]!r}."
        )
    found = table_choices(policy, wanted, own, t)
    return found if policy.actions == actions else found.renumbered(lambda b: _number(policy.actions[b], actions))


def with_names(states: object, label: Any) -> Any:
    """A state of several variables as a named tuple, so that a user's rule can say `s.stock` as the model does."""
    return states.record(*label) if isinstance(states, Variables) and len(states.names) > 1 else label


def table_choices(policy: TablePolicy | StochasticPolicy, wanted: Ints, own: Ints, t: int | None = None) -> Choices:
    """What a table does in the `wanted` states, which it numbers `own`, or -1. The actions keep its numbers."""
    wanted, own = wanted[own >= 0], own[own >= 0]
    if isinstance(policy, StochasticPolicy):
        k, a = np.nonzero((policy.at(t) != 0)[own])
        return Choices(wanted[k], a, policy.at(t)[own[k], a])
    return _deterministic(wanted, policy.at(t)[own])


def _renumbered(s: Ints, states: Labels, own: Labels) -> Ints:
    """States' numbers among a policy's `own`, or -1. States of several columns are matched by name, in any order."""
    if isinstance(states, Variables) and isinstance(own, Listed):
        return _among_rows(s, states, own)
    labels = [states.label(number) for number in s.tolist()]
    names, own_names = (each.names if isinstance(each, Listed) else () for each in (states, own))
    if names != own_names and set(names) == set(own_names):
        labels = [dict(zip(names, label, strict=True)) for label in labels]
    return np.array([own.find(label) for label in labels], int)


def _among_rows(s: Ints, states: Variables, rows: Listed) -> Ints:
    """The row of a table that each state has, or -1. A typed 0.3 finds its point of a grid, and a state its range."""
    names = [component.name for component in states.components]
    by_name = len(names) > 1 and set(names) == set(rows.names)
    labels: Any = rows.items
    found = np.array([states.find(dict(zip(rows.names, x, strict=True)) if by_name else x) for x in labels], int)
    row_of = np.full(states.size, -1)
    row_of[found[found >= 0]] = np.flatnonzero(found >= 0)
    if (found < 0).any():
        left = s[row_of[s] < 0]
        columns = states.columns("state", left)
        cells = zip(*(columns[name] for name in (rows.names if by_name else names)), strict=True)
        row_of[left] = [rows.find(each if len(names) > 1 else each[0]) for each in cells]
    return row_of[s]


def _deterministic(s: Ints, a: Ints) -> Choices:
    return Choices(s[a >= 0], a[a >= 0], np.ones(np.count_nonzero(a >= 0)))


def _tabulate(rule: Callable[[Any], Any], states: list[Any], actions: Labels) -> Ints:
    """A function's action in each state. It is called again, a thousand times or more, to check that it repeats."""
    a = np.array([_number(rule(state), actions) for state in states], np.int64)
    if not getattr(rule, "memoryless", False):
        for k in itertools.islice(itertools.cycle(reversed(range(len(states)))), max(len(states), 1000)):
            if _number(rule(states[k]), actions) != a[k]:
                raise NondeterministicRuleError(
                    f"The rule's action in state {states[k]!r} varies. Give its probabilities."
                )
    return a


def _number(action: Any, actions: Labels) -> int:
    return -1 if action is None else actions.index(action, "action")
