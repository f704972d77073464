"""Reads what a user says about a log's states and actions: a policy to score, and actions to forbid."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tolman.core.advice import Ranges
from tolman.core.arrays import Bools, Ints
from tolman.core.choices import Choices, choices, table_choices
from tolman.core.errors import ProblemError
from tolman.core.formats import is_table
from tolman.core.labels import Listed
from tolman.core.policy import Policy, StochasticPolicy, TablePolicy
from tolman.data import roles
from tolman.data.layout import key
from tolman.data.sources import read_table
from tolman.offline.boosted_policy import BoostedPolicy
from tolman.offline.log import Log
from tolman.offline.rule_tables import Decisions
from tolman.rules.policy import RulePolicy


def is_action(rule: Any, log: Log) -> bool:
    return not callable(rule) and not isinstance(rule, Mapping | list | np.ndarray) and rule in log.actions


def decisions(rule: Any, log: Log) -> Decisions:
    """What a policy, or one action, does in the log's states. It may use only some of the log's columns."""
    if is_action(rule, log):
        return Decisions.of(log, np.full(len(log.x), log.actions.find(rule)))
    if isinstance(rule, RulePolicy | BoostedPolicy):
        own = rule.choose(log.encoded_for(rule.columns, rule.used))
        number = np.full(rule.actions.size + 1, -1)
        for b in np.unique(own[log.steps.s]).tolist():
            number[b] = _seen_action(rule.actions[b], log) if b >= 0 else -1
        return Decisions.of(log, number[own], rule if isinstance(rule, RulePolicy) else None)
    made, chances = _choices(rule, log, _left(log)), np.zeros((len(log.x), log.actions.size))
    np.add.at(chances, (made.s, made.a), made.p)
    return Decisions(chances)


def _left(log: Log) -> Ints:
    return np.flatnonzero(np.bincount(log.steps.s))


def _choices(rule: Any, log: Log, left: Ints) -> Choices:
    states = log.state_labels
    if isinstance(rule, Mapping):
        rule = TablePolicy(_typed(list(rule), (), log), Listed(list(rule.values())), np.arange(len(rule)))
        rule.choice[[action is None for action in rule.actions]] = -1
    if not isinstance(rule, TablePolicy | StochasticPolicy):
        return choices(_as_function(rule, log) if callable(rule) else rule, states, log.actions, left)
    own = _matching(rule.states, states, left)
    if rule.states.size and not (own >= 0).any():
        raise ProblemError(
            f"None of the rule's states, such as {rule.states[0]!r}, is among those of {log.name}, such as "
            f"{states[left[0]]!r}."
        )
    if len(absent := np.setdiff1d(np.arange(rule.states.size), own)):
        example = rule.states[int(absent[0])]
        log.notes.warnings.append(
            f"The log has no decision in {len(absent):,} of the rule's states, such as {example!r}."
        )
    return table_choices(rule, left, own).renumbered(lambda b: _seen_action(rule.actions[b], log))


def _by_name(log: Log) -> Callable[[Any], Any]:
    """Makes a state of several columns a tuple whose parts also go by name, as in state["age"] and state.age."""
    place = {name: k for k, name in enumerate(log.columns.state)}

    class NamedState(tuple[Any, ...]):
        def __getitem__(self, part: Any) -> Any:
            return super().__getitem__(place[part] if isinstance(part, str) else part)

        def __getattr__(self, name: str) -> Any:
            return self[name] if name in place else super().__getattribute__(name)

    return NamedState if len(place) > 1 else lambda state: state


def _as_function(rule: Callable[[Any], Any], log: Log) -> Callable[[Any], Any]:
    named = _by_name(log)

    def act(state: Any) -> Any:
        action = rule(state if isinstance(rule, Policy) else named(state))
        return None if action is None else log.actions[_seen_action(action, log)]

    vars(act)["memoryless"] = getattr(rule, "memoryless", False)
    return act


def permitted(forbid: Any, log: Log) -> Bools | None:
    """Each state's actions that are not forbidden. `forbid` has actions, tables, mappings or functions."""
    several = isinstance(forbid, Iterable) and not isinstance(forbid, str | Mapping) and not is_table(forbid)
    bans = [] if forbid is None else list(forbid) if several and forbid not in log.actions else [forbid]
    return ~np.any([_banned(ban, log) for ban in bans], axis=0) if bans else None


def _banned(ban: Any, log: Log) -> Bools:
    banned = np.zeros((len(log.x), log.actions.size), np.bool_)
    if callable(ban):
        named, left = _by_name(log), _left(log)
        banned[left] = [[bool(ban(named(log.state_labels[s]), a)) for a in log.actions] for s in left.tolist()]
    elif isinstance(ban, Mapping):
        listed = {
            s: [each] if each in log.actions or not isinstance(each, Iterable) or isinstance(each, str) else each
            for s, each in ban.items()
        }
        _mark(banned, [(s, a) for s, actions in listed.items() for a in actions], (), log)
    elif is_table(ban) and not (isinstance(ban, str) and ban in log.actions):
        table = read_table(ban, roles.expected(log.columns.state, log.actions.names))
        action = table.named(log.actions.names) if all(map(table.find, log.actions.names)) else None
        own = [found for name in log.columns.state if (found := table.find(name))]
        state = own or roles.required(table, "state", None)
        (states, (s,)), (actions, (a,)) = table.labels(state), table.labels(roles.required(table, "action", action))
        _mark(banned, [(states[i], actions[j]) for i, j in zip(s, a, strict=True)], states.names, log)
    else:
        banned[:, log.actions.index(ban, "action to forbid called")] = True
    return banned


def _mark(banned: Bools, pairs: list[tuple[Any, Any]], names: tuple[str, ...], log: Log) -> None:
    states: dict[int, list[Any]] = {}
    for state, action in pairs:
        states.setdefault(log.actions.index(action, "action to forbid called"), []).append(state)
    for a, labels in states.items():
        banned[:, a] = _matching(_typed(labels, names, log), log.state_labels, np.arange(len(log.x))) >= 0
    if pairs and not banned.any():
        raise ProblemError(
            f"No state in `forbid`, such as {pairs[0][0]!r}, is in the log, which has {log.state_labels[0]!r}."
        )


def _typed(labels: list[Any], names: tuple[str, ...], log: Log) -> Ranges:
    """Tuples without names have the log's columns."""
    whole = all(isinstance(label, tuple) and len(label) == len(log.variables) > 1 for label in labels)
    return Ranges(labels, names or tuple(log.columns.state) * whole)


def _matching(own: Any, states: Listed, wanted: Ints) -> Ints:
    """The number among `own` labels of each wanted state, or -1."""
    labels: list[Any] = [states.items[s] for s in wanted.tolist()]
    names, columns = ([key(name.removeprefix("state_")) for name in getattr(of, "names", ())] for of in (own, states))
    if len(columns) > 1 and names and set(names) <= set(columns):
        places = [columns.index(name) for name in names]
        labels = [tuple(label[k] for k in places) if len(places) > 1 else label[places[0]] for label in labels]
    numbers = {label: own.find(label) for label in set(labels)}
    return np.array([numbers[label] for label in labels], np.int64)


def _seen_action(action: Any, log: Log) -> int:
    if (a := log.actions.find(action)) < 0:
        raise ProblemError(f"There is no support for this rule: its action {action!r} was never seen in {log.name}.")
    return a
