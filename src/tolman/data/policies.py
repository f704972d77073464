"""Reads a policy from a table: one that `Policy.save` wrote, or a rule that someone typed."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tolman.core.advice import Advice
from tolman.core.aliases import TableLike
from tolman.core.arrays import Floats, Ints, require_memory
from tolman.core.errors import FileError
from tolman.core.labels import Listed
from tolman.core.parsing import python_literal
from tolman.core.policy import StochasticPolicy
from tolman.data import roles
from tolman.data.labelling import combined, look_alikes, with_booleans, with_empty_label
from tolman.data.layout import key, listed
from tolman.data.probabilities import distributions
from tolman.data.sources import read_table
from tolman.data.table import Table

_MOST_TYPED = 10_000


def read_policy(source: TableLike, state: Sequence[str] = (), action: Sequence[str] = ()) -> Advice | StochasticPolicy:
    """The state's columns stand to the left of `action`, after `t` if the policy depends on time.

    With a `probability` column a state may have several rows. `state` and `action` are other names to look for.
    """
    state, action = listed(state), listed(action)
    table = read_table(source, roles.expected(state, action))
    if {"x0", "u0", "K0_0"} <= set(table.columns):
        raise FileError(f"{table.name} lists a controller's gains, without its bounds. Save the policy as .tolman.")
    time, state, action = _columns(table, state, action)
    if table.is_empty():
        return Advice(Listed([], tuple(state)), Listed([]), np.empty(0, np.int32))
    value = None if table.find("value") in state else table.find("value")
    (states, (s,)), (actions, (a,)) = table.labels(state, missing=bool(value)), table.labels(action, missing=True)
    if s.min() < 0:  # `improve` saves a row for the states that have an empty cell
        parts = [table.label_column([table.cells(name)]) for name in state]
        states, (s,) = combined(state, [with_empty_label(labels, codes) for labels, (codes,) in parts])
    for labels in (states, actions):
        _warn_of_look_alikes(table, labels)
    states, actions = _with_tuples(states), with_booleans(_with_tuples(actions))
    t = np.zeros(len(s), np.int64) if time is None else _steps(table, time)
    steps = 0 if time is None else slice(None)
    if chance := roles.optional(table, "probability", None, [*state, *action]):
        return StochasticPolicy(states, actions, _probabilities(table, chance, states, actions, t, s, a)[steps])
    require_memory(f"The policy in {table.name}", 12 * (int(t.max()) + 1) * states.size)
    choice, values = np.full((t.max() + 1, states.size), -1, np.int32), np.zeros((t.max() + 1, states.size))
    choice[t, s] = a
    if (clash := choice[t, s] != a).any():
        raise table.error(int(clash.argmax()), f"state {states[s[clash.argmax()]]!r} gets another action further down")
    if value:
        values[t, s] = table.numbers(value, missing=True)
    return Advice(states, actions, choice[steps], values[steps] if value else None)


def _columns(table: Table, state: Sequence[str], action: Sequence[str]) -> tuple[str | None, list[str], list[str]]:
    named = [name for name in table.columns if not name.startswith("(column ")]
    if action and all(map(table.find, action)):
        action = table.named(action)
    elif len(parts := [name for name in named if name.startswith("action_")]) > 1 and not table.find("action"):
        action = parts  # before the usual names, since a variable of the state may be called `a` or `order`
    elif own_name := _named_action(table, named):
        action = [own_name]
    elif len(named) == 2 and not roles.optional(table, "action", None):
        action = named[1:]
    else:
        action = roles.required(table, "action", None)
    if state and all(map(table.find, state)):
        return None, table.named(state), action
    others = [name for name in named if name not in action]
    others = [name for name in others if key(name) not in ("value", "probability")] or others[:1]
    state = [name for name in others if named.index(name) < named.index(action[0])] or others
    if not state:
        raise roles.missing(table, "state")
    return ("t", state[1:], action) if state[0] == "t" and len(state) > 1 else (None, state, action)


def _named_action(table: Table, named: list[str]) -> str | None:
    """A model's sole action variable is written under its own name, just before `value` or `probability`."""
    ends = [k for k, name in enumerate(named) if name in ("value", "probability")]
    if not ends or ends[0] < 2 or any(key(name).startswith("action") for name in named):
        return None
    *state, action = named[: ends[0]]
    if key(action).startswith("state") or "state" in map(key, state) or table.is_empty():
        return None
    has_one_row_each = "probability" in named or table.labels(state, missing=True)[0].size == len(table)
    return action if has_one_row_each else None


def _warn_of_look_alikes(table: Table, labels: Listed) -> None:
    """They may be meant, and only the problem can tell. A table too long to have been typed is not searched."""
    if labels.size > _MOST_TYPED:
        return
    items: Any = labels.items
    for column in zip(*items, strict=True) if len(labels.names) > 1 else [items]:
        distinct = Listed(list(dict.fromkeys(column)))
        for i, j in look_alikes(distinct, 1):
            warnings.warn(f"In {table.name}, {distinct[i]!r} and {distinct[j]!r} are different labels.", stacklevel=2)


def _steps(table: Table, name: str) -> Ints:
    t = table.numbers(name)
    table.require((t >= 0) & (t == t.round()) & (t < 2**31), name, "is not a whole number of steps")
    return t.astype(np.int64)


def _probabilities(table: Table, chance: str, states: Listed, actions: Listed, t: Ints, s: Ints, a: Ints) -> Floats:
    """By step, state and action."""
    table.require(a >= 0, chance, "is in a row with no action")
    require_memory(f"The policy in {table.name}", 8 * (int(t.max()) + 1) * states.size * actions.size)
    p = distributions(table, chance, t * states.size + s, lambda k: f"state {states[s[k]]!r}")
    probabilities = np.zeros((t.max() + 1, states.size, actions.size))
    np.add.at(probabilities, (t, s, a), p)
    return probabilities


def _with_tuples(labels: Listed) -> Listed:
    """A tuple in one column was written as Python prints it."""

    def restored(label: Any) -> Any:
        value = python_literal(label) if isinstance(label, str) and label.startswith("(") else label
        try:
            hash(value)
        except TypeError:
            return label
        return value if isinstance(value, tuple) and str(value) == label else label

    if labels.size and isinstance(labels[0], str):
        return Listed(list(map(restored, labels.items)), labels.names)
    return labels
