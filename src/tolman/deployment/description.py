"""A policy's computation in no language: a lookup, a list of rules, or a graph of arithmetic."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Ints
from tolman.core.errors import FileError
from tolman.core.labels import Labels, Listed, Numbered
from tolman.core.policy import Policy, StochasticPolicy, TablePolicy
from tolman.core.vectors import ArrayCoding, Coding
from tolman.deployment import formulas
from tolman.deployment.batches import tabulated
from tolman.deployment.graph import Tensor
from tolman.deployment.table_index import KeyColumn, TableIndex
from tolman.rules.levels import Amounts
from tolman.rules.policy import RulePolicy
from tolman.rules.variables import nesting_of, vector_variables
from tolman.rules.wording import simplified


class Lookup(NamedTuple):
    """The action for each key, as `TableIndex` makes keys. If `keys` is None they are 0, 1, 2, …; else in order."""

    columns: list[KeyColumn]
    keys: Ints | None
    action: Ints
    strict: bool  # whether a state that it lacks is an error, where a language has errors


class RuleTest(NamedTuple):
    """Whether the sum of some inputs is at most `threshold`, or one input is among the labels at `members`."""

    terms: tuple[int, ...]
    threshold: float
    members: tuple[int, ...]
    holds: bool  # if false, the opposite; an empty cell fails either way,
    or_empty: bool  # unless this is set


class ListedRule(NamedTuple):
    """If it has a `position`, which is a sum of inputs, its action is the greatest amount within `level` less that."""

    tests: list[RuleTest]
    action: int
    position: tuple[int, ...] = ()
    level: float = 0.0


class RuleList(NamedTuple):
    rules: list[ListedRule]
    labels: list[Labels | None]  # for each input, unless it is a number
    used: list[int]
    amounts: Amounts | None


@dataclass(frozen=True)
class Description:
    """A computation gives the number of one of the `actions`, or -1; or else a vector, in the form of `actions`."""

    inputs: list[str]  # the step is the last of them if it is `timed`
    computation: Lookup | RuleList | Tensor
    actions: Labels | ArrayCoding
    nesting: Any = None  # as `nesting_of` gives it
    timed: bool = False
    steps: int | None = None  # how many it covers, if that is limited

    @property
    def state(self) -> list[str]:
        return self.inputs[: len(self.inputs) - self.timed]


def describe(policy: Any) -> Description:
    match policy.kind:
        case "table-policy" | "advice":
            return _of_table(policy)
        case "stochastic-policy" if np.count_nonzero(policy.probabilities, axis=-1).max() <= 1:
            return _of_table(_as_table(policy))
        case "rule-policy":
            return _of_rules(policy)
        case "function-policy" if policy.states.finite:
            return _of_table(tabulated(policy))
        case "function-policy" if isinstance(policy.design.kind, str):
            x, names = _observed(policy.states)
            output = formulas.function_action(policy, x)
            return _with_actions(
                policy, names, output, policy.actions if policy.actions.finite else policy.actions.coding
            )
        case "feedback-policy":
            return _of_feedback(policy)
        case "planned-policy" if policy.plain.kind == "feedback-policy" and not policy.plain.layout.lags:
            x, names = _observed(policy.states)
            return _with_actions(policy, names, formulas.feedback(policy.plain, x), policy.actions)
        case "imitation" if isinstance(policy.rule, TablePolicy):
            raise FileError(
                "This table also acts in states that it never saw, which an export would not. "
                "To export the states that it saw, save it as policy.csv and export tolman.load_policy of that."
            )
    raise _cannot_export(policy)


def _cannot_export(policy: Policy) -> FileError:
    remedy = "Save it as policy.tolman, or turn it into rules with explain."
    if hasattr(policy, "violation"):
        remedy = "This one plans as it runs. Export the policy of optimize_trajectory or lqr in its place."
    return FileError(
        f"{policy!r} cannot be exported. Those that can are tables that do not draw at random, rules, built-in linear "
        f"features, nets and feedback laws. {remedy}"
    )


def _as_table(policy: StochasticPolicy) -> TablePolicy:
    table = policy.probabilities
    return TablePolicy(policy.states, policy.actions, np.where(table.any(axis=-1), table.argmax(axis=-1), -1))


def _of_table(policy: TablePolicy) -> Description:
    index, timed = TableIndex(policy.states), policy.choice.ndim == 2
    steps = len(policy.choice) if timed else 1
    if not index.is_usable or index.n_keys * steps >= 2**62 or not (policy.choice >= 0).any():
        raise FileError(f"{policy!r} cannot be exported: it is empty, its ranges overlap, or it has too many columns.")
    columns, keys, action = list(index.columns), index.keys, policy.choice.T.ravel()
    if timed:
        name = "t" if "t" not in [column.name for column in columns] else "step"
        columns.append(KeyColumn(name, Numbered(steps)))
    if keys is not None:
        keys = (keys[:, None] * steps + np.arange(steps)).ravel()
        keys, action = np.sort(keys), action[np.argsort(keys)]
    lookup = Lookup(columns, keys, action, strict=policy.kind != "advice")
    return Description([column.name for column in columns], lookup, policy.actions, nesting_of(policy.states), timed)


def _of_rules(policy: RulePolicy) -> Description:
    tree, rules = policy.tree, []
    for path, a, level in zip(tree.paths(), tree.action[tree.leaves].tolist(), policy.leaf_levels, strict=True):
        tests = [RuleTest(policy.terms(each.column), *each[1:]) for each in simplified(path)]
        rules.append(
            ListedRule(tests, a) if level is None else ListedRule(tests, -1, policy.terms(level.column), level.level)
        )
    labels: list[Labels | None] = [None if each.labels is None else Listed(each.labels) for each in policy.columns]
    computation = RuleList(rules, labels, policy.used, policy.amounts)
    return Description([column.name for column in policy.columns], computation, policy.actions, timed=policy.timed)


def _observed(states: Any) -> tuple[Tensor, list[str]]:
    """The state as a vector, and the names of the inputs that it is made from."""
    variables = vector_variables(states)
    return formulas.coded(Tensor("input", len(variables.names)), variables), variables.names


def _with_actions(policy: Any, names: list[str], output: Tensor, actions: Labels | Coding) -> Description:
    if not isinstance(actions, Labels | ArrayCoding):
        raise _cannot_export(policy)
    if isinstance(actions, ArrayCoding) and actions.dtype.kind != "f":
        output = (output + 0.5).apply("floor")
    return Description(names, output, actions, nesting_of(policy.states))


def _of_feedback(policy: Any) -> Description:
    """With lags, the caller keeps the earlier states and controls, and passes them after the state."""
    layout, law, names, timed = policy.layout, policy.law, policy.inputs, not policy.stationary
    output = formulas.feedback(policy, Tensor("input", len(names)))
    controls = ArrayCoding(np.full(layout.m, -np.inf), np.full(layout.m, np.inf), (layout.m,), np.float64)
    return Description(names + ["t"] * timed, output, controls, None, timed, len(law.controls) if timed else None)
