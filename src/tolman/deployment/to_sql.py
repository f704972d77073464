"""Prints a table or rules as one standard SQL query, which adds the action to each row of a table called `states`."""

import datetime
import math
from typing import Any

import numpy as np
import polars as pl

from tolman.core.errors import FileError
from tolman.core.export import series
from tolman.core.labels import Labels
from tolman.deployment.description import Description, Lookup, RuleSyntax, trimmed
from tolman.deployment.table_index import KeyColumn
from tolman.rules.levels import ROUNDING
from tolman.rules.policy import RulePolicy, action_columns
from tolman.rules.tree import Condition

_HEAD = "-- A policy, exported by Tolman. It adds the action to each row of `states`, or NULL if there is none.\n"


def sql_query(described: Description) -> str:
    computation, labels = described.computation, described.actions
    assert isinstance(labels, Labels)
    actions = {_name(name): _literals(own) for name, own in action_columns(labels, np.arange(labels.size)).items()}
    inputs = [f"states.{_name(name)}" for name in described.inputs]
    if isinstance(computation, Lookup):
        return _HEAD + _joined(computation, inputs, actions)
    assert isinstance(computation, RulePolicy)
    texts = {}
    for j, own in described.labels.items():
        inputs[j], texts[j] = _comparable(inputs[j], own)
    cases = [f"{_case(computation, inputs, texts, literals)} AS {name}" for name, literals in actions.items()]
    return _HEAD + "SELECT states.*,\n" + ",\n".join(cases) + "\nFROM states;\n"


def _joined(lookup: Lookup, inputs: list[str], actions: dict[str, list[str]]) -> str:
    acting = np.flatnonzero(lookup.action >= 0)
    keys = acting if lookup.keys is None else lookup.keys[acting]
    positions = np.unravel_index(keys, [column.labels.size for column in lookup.columns])
    cells, matches = [], []
    for j, (column, x, position) in enumerate(zip(lookup.columns, inputs, positions, strict=True)):
        expression, literals = _key(column, x)
        cells.append(np.array(literals, object)[position])
        matches.append(f"policy.key{j} = {expression}")
    cells += [np.array(literals, object)[lookup.action[acting]] for literals in actions.values()]
    header = ", ".join([*(f"key{j}" for j in range(len(inputs))), *actions])
    rows = ",\n".join(f"  ({', '.join(row)})" for row in zip(*cells, strict=True))
    chosen, on = ", ".join(f"policy.{name}" for name in actions), "\n  AND ".join(matches)
    table = f"WITH policy ({header}) AS (VALUES\n{rows}\n)"
    return f"{table}\nSELECT states.*, {chosen}\nFROM states LEFT JOIN policy\n  ON {on};\n"


def _key(column: KeyColumn, x: str) -> tuple[str, list[str]]:
    """What a row is joined on, and its value for each label: the label itself, unless some are ranges or empty."""
    wide = {k for _, _, k in column.ranges}
    operand, literals = _comparable(x, [None if k in wide else label for k, label in enumerate(column.labels)])
    if "NULL" not in literals:
        return operand, literals
    tests = [f"{operand} IS NULL" if text == "NULL" else f"{operand} = {text}" for text in literals]
    for low, high, k in column.ranges:
        ends = [f"{x} >= {low!r}"] * math.isfinite(low) + [f"{x} < {high!r}"] * math.isfinite(high)
        tests[k] = " AND ".join(ends) or f"{x} IS NOT NULL"
    whens = "".join(f"\n    WHEN {test} THEN {k}" for k, test in enumerate(tests))
    return f"CASE{whens} END", list(map(str, range(len(tests))))


def _case(rules: RulePolicy, inputs: list[str], texts: dict[int, list[str]], actions: list[str]) -> str:
    def among(x: str, test: Condition) -> str:
        return f"{x} {'IN' if test.holds else 'NOT IN'} ({', '.join(texts[test.column][k] for k in test.members)})"

    def action(a: int, gap: str | None) -> str:
        if gap is None or rules.amounts is None:
            return "NULL" if a < 0 else actions[a]
        first, step, _ = rules.amounts
        between = f"{actions[0]} + {_literal(step)} * FLOOR(({gap} - ({actions[0]})) / {step!r} + {ROUNDING})"
        between = f"CAST({between} AS INTEGER)" if first % 1 == step % 1 == 0 else between
        ends = f"WHEN {gap} <= {actions[0]} THEN {actions[0]} WHEN {gap} >= {actions[-1]} THEN {actions[-1]}"
        return f"CASE {ends}\n      WHEN {gap} IS NOT NULL THEN {between} END"

    written = RuleSyntax("1 = 1", " AND ", "({test} OR {x} IS NULL)", _literal, among).written(rules, inputs)
    return "  CASE\n" + "".join(f"    WHEN {when} THEN {action(a, gap)}\n" for when, a, gap in written) + "  END"


def _comparable(x: str, labels: list[Any]) -> tuple[str, list[str]]:
    """An input and its labels, as they are compared. Labels of several types are text, and blank text is NULL."""
    if (column := series("", labels)).dtype != pl.String:
        return x, _literals(labels)
    x = x if column.to_list() == labels else f"CAST({x} AS VARCHAR(4000))"
    if (texts := trimmed(labels, " ")) is None:
        return x, _literals(labels)
    return f"NULLIF(TRIM({x}), '')", [_literal(text or None) for text in texts]


def _literals(labels: list[Any]) -> list[str]:
    """A column has one type, so labels of several are all text, as they are in a saved table."""
    return list(map(_literal, series("", labels).to_list()))


def _literal(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case int() | float() if math.isfinite(value):
            return repr(value).removesuffix(".0")
        case datetime.datetime():
            return _quoted(value.isoformat(" "), "'")
    return _quoted(str(value), "'")


def _name(name: str) -> str:
    return _quoted(name, '"')


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise FileError(f"SQL cannot hold the null character in {text!r:.80}.")
    return mark + text.replace(mark, 2 * mark) + mark
