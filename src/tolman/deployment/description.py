"""A policy's computation in no language: a lookup, rules, or a graph of arithmetic."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Ints
from tolman.core.errors import FileError
from tolman.core.labels import Labels, Numbered
from tolman.core.policy import Policy, TablePolicy
from tolman.core.vectors import ArrayCoding, Coding
from tolman.deployment import formulas
from tolman.deployment.batches import tabulated
from tolman.deployment.graph import Tensor
from tolman.deployment.table_index import KeyColumn, TableIndex
from tolman.rules.policy import RulePolicy
from tolman.rules.tree import Condition
from tolman.rules.variables import nesting_of, vector_variables


class Lookup(NamedTuple):
    """The action for each key, as `TableIndex` makes keys. If `keys` is None they are 0, 1, 2, …; else in order."""

    columns: list[KeyColumn]
    keys: Ints | None
    action: Ints
    strict: bool  # whether a state that it lacks is an error, where a language has errors


@dataclass(frozen=True)
class Description:
    """A computation gives the number of one of the `actions`, or -1; or else a vector, in the form of `actions`."""

    inputs: list[str]  # the step is the last of them if it is `timed`
    computation: Lookup | RulePolicy | Tensor
    actions: Labels | ArrayCoding
    nesting: Any = None  # as `nesting_of` gives it
    timed: bool = False
    steps: int | None = None  # how many it covers, if that is limited

    @property
    def state(self) -> list[str]:
        return self.inputs[: len(self.inputs) - self.timed]

    @property
    def labels(self) -> dict[int, list[Any]]:
        """The labels of each input that is not a number, by its position."""
        if isinstance(self.computation, Lookup):
            return {j: list(each.labels) for j, each in enumerate(self.computation.columns) if not each.is_numeric}
        columns = self.computation.columns if isinstance(self.computation, RulePolicy) else ()
        return {j: list(each.labels) for j, each in enumerate(columns) if each.labels is not None}


class RuleSyntax(NamedTuple):
    """How a language writes conditions. An empty cell must fail both a test and its opposite."""

    always: str
    both: str  # what stands between two conditions
    or_empty: str  # a template in `test` and `x`
    number: Callable[[float], str]
    among: Callable[[str, Condition], str]  # the test of an input that has labels

    def written(self, rules: RulePolicy, inputs: Sequence[str]) -> Iterator[tuple[str, int, str | None]]:
        """When each rule applies, its action, and if it goes up to a level the gap that it fills."""

        def total(column: int) -> str:
            return " + ".join(inputs[j] for j in rules.terms(column))

        def condition(test: Condition) -> str:
            x, sign = total(test.column), "<=" if test.holds else ">"
            text = self.among(x, test) if test.members else f"{x} {sign} {self.number(test.threshold)}"
            return self.or_empty.format(test=text, x=x) if test.or_empty else text

        for conditions, action, level in rules.listed:
            gap = f"{self.number(level.level)} - ({total(level.column)})" if level else None
            yield self.both.join(map(condition, conditions)) or self.always, action, gap


def trimmed(labels: Sequence[Any], spaces: str) -> list[str] | None:
    """The labels as text without the spaces round them. None if those spaces mean something, as on a game board."""
    texts = ["" if label is None else str(label).strip(spaces) for label in labels]
    return texts if len(set(texts)) == len(texts) and ("" not in texts or None in labels) else None


def describe(policy: Any) -> Description:
    match policy.kind:
        case "table-policy" | "advice":
            return _of_table(policy)
        case "stochastic-policy" if np.count_nonzero(policy.probabilities, axis=-1).max() <= 1:
            choice = np.where(policy.probabilities.any(axis=-1), policy.probabilities.argmax(axis=-1), -1)
            return _of_table(TablePolicy(policy.states, policy.actions, choice))
        case "rule-policy":
            return Description([column.name for column in policy.columns], policy, policy.actions, timed=policy.timed)
        case "function-policy" if policy.states.finite:
            return _of_table(tabulated(policy))
        case "function-policy" if isinstance(policy.design.kind, str):
            actions = policy.actions if policy.actions.finite else policy.actions.coding
            return _of_vectors(policy, lambda x: formulas.function_action(policy, x), actions)
        case "feedback-policy":
            return _of_feedback(policy)
        case "planned-policy" if policy.plain.kind == "feedback-policy" and not policy.plain.layout.lags:
            return _of_vectors(policy, lambda x: formulas.feedback(policy.plain, x), policy.actions)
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


def _of_vectors(policy: Any, formula: Callable[[Tensor], Tensor], actions: Labels | Coding) -> Description:
    """`formula` takes the state as a vector."""
    if not isinstance(actions, Labels | ArrayCoding):
        raise _cannot_export(policy)
    variables = vector_variables(policy.states)
    output = formula(formulas.coded(Tensor("input", len(variables.names)), variables))
    if isinstance(actions, ArrayCoding) and actions.dtype.kind != "f":
        output = (output + 0.5).apply("floor")
    return Description(variables.names, output, actions, nesting_of(policy.states))


def _of_feedback(policy: Any) -> Description:
    """With lags, the caller keeps the earlier states and controls, and passes them after the state."""
    layout, law, names, timed = policy.layout, policy.law, policy.inputs, not policy.stationary
    output = formulas.feedback(policy, Tensor("input", len(names)))
    controls = ArrayCoding(np.full(layout.m, -np.inf), np.full(layout.m, np.inf), (layout.m,), np.float64)
    return Description(names + ["t"] * timed, output, controls, None, timed, len(law.controls) if timed else None)
