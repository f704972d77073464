"""Reads a model from a table with a row for each outcome: state, action, next state, probability and reward."""

import contextlib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tolman.core.aliases import TableLike
from tolman.core.arrays import Floats, Ints
from tolman.core.errors import ProblemError
from tolman.data import roles
from tolman.data.formulas import Formula
from tolman.data.labelling import look_alikes
from tolman.data.layout import key
from tolman.data.model_columns import Amount, ModelColumns, ModelOptions, find_columns
from tolman.data.model_rows import OutcomeRows, joined_rewards, outcome_rows
from tolman.data.model_stages import TableStages, TimeVaryingTable, refuse_missing_rows, steps_of
from tolman.data.probabilities import distributions
from tolman.data.sources import read_table
from tolman.data.table import Table
from tolman.problems import timing
from tolman.problems.mdp import MDP
from tolman.problems.timing import OutcomeList, Payment, TimedModel


def read_model(source: TableLike, *, rewards: TableLike | None = None, **options: Any) -> MDP:
    """The options are those of `ModelOptions`, which name columns, and of an MDP. `rewards` is a second table."""
    named = {field.name: options.pop(field.name) for field in fields(ModelOptions) if field.name in options}
    expected = roles.expected(*named.values())
    table = read_table(source, expected)
    paying = table if rewards is None else read_table(rewards, expected)
    columns, use = find_columns(table, paying, ModelOptions(**named))
    rows = outcome_rows(_narrowed(table, columns, rewards is None), columns)

    r = np.zeros(len(rows.s))
    if columns.once is not None:
        formula = columns.once.formula
        r = formula.values(rows.table) if rewards is None else joined_rewards(rows, columns, paying, formula)
        r = _signed(r, columns.once, columns)
    name = Path(table.name).name if isinstance(source, str | Path) else "model"
    options = {"minimize": columns.minimize, "name": name, **options}
    if columns.rate or columns.duration:
        timed = _timed_model(rows, columns, r)
        mdp = MDP.of(timed.model, timing=timed.timing, measures=timed.measures, **options)
    elif columns.time:
        mdp = _time_varying_model(rows, columns, columns.time, r, options)
    else:
        mdp = _stationary_model(rows, columns, r, options)
    return replace(mdp, columns=use)


def _narrowed(table: Table, columns: ModelColumns, has_rewards: bool) -> Table:
    """The table, told which of its columns are labels and which are numbers."""
    used = columns.by_role()
    labels = [name for role in ("state", "action", "next_state", "done", "time") for name in used.pop(role, ())]
    numbers = (names for role, names in used.items() if has_rewards or role not in ("reward", "cost"))
    return table.only(labels, dict.fromkeys(name for names in numbers for name in names))


def _signed(values: Floats, amount: Amount, columns: ModelColumns) -> Floats:
    return -values if amount.is_cost and not columns.minimize else values


def _stationary_model(rows: OutcomeRows, columns: ModelColumns, r: Floats, options: dict[str, Any]) -> MDP:
    moves = rows.transitions()
    p = np.ones(len(r)) if columns.probability is None else rows.table.numbers(columns.probability)
    if p.min() >= 0 and not columns.measures:
        with contextlib.suppress(ProblemError):  # most tables are exact, and grouping their rows would take time
            return MDP.of(moves.model(p, r), **options)
    amounts = {name: formula.values(rows.table) for name, formula in columns.measures.items()}
    return _model(moves, _probabilities(rows, columns, moves.pairs()), r, amounts, options)


def _model(moves: OutcomeList, p: Floats, r: Floats, amounts: dict[str, Floats], options: dict[str, Any]) -> MDP:
    """`amounts` has each measure's amount for each outcome."""
    measures = {name: np.bincount(moves.pairs(), p * amount) for name, amount in amounts.items()}
    return MDP.of(moves.model(p, r), measures=measures, **options)


def _probabilities(rows: OutcomeRows, columns: ModelColumns, group: Ints) -> Floats:
    """They sum to 1 in each group of rows. With no column of them, every outcome is certain."""

    def describe(k: int) -> str:
        return rows.name_pair(k) + (f" at {columns.time} {rows.table.cells(columns.time)[k]}" if columns.time else "")

    if columns.probability is None:
        if (repeated := np.bincount(group)[group] > 1).any():
            k = int(repeated.argmax())
            raise ProblemError(
                f"{roles.missing(rows.table, 'probability')} Without it, {describe(k)} (row {rows.table.row(k)}) "
                f"cannot have several rows. If this is a log of what happened, give it to `improve`."
            )
        return np.ones(len(group))
    try:
        return distributions(rows.table, columns.probability, group, describe)
    except ProblemError as error:
        twins = [(each[i], each[j]) for each in (rows.states, rows.actions) for i, j in look_alikes(each, 1)]
        hint = " Mind that {!r} and {!r} are different labels.".format(*twins[0]) if twins else ""
        raise ProblemError(f"{error}{hint}") from None


def _time_varying_model(rows: OutcomeRows, columns: ModelColumns, time: str, r: Floats, options: dict[str, Any]) -> MDP:
    t, times = steps_of(rows.table, time)
    pairs = rows.transitions().pairs()
    p = _probabilities(rows, columns, np.unique(t * (pairs.max() + 1) + pairs, return_inverse=True)[1])
    refuse_missing_rows(rows, p > 0, t, time, times)
    amounts = {name: formula.values(rows.table) for name, formula in columns.measures.items()}
    models = [
        _model(rows.transitions(own), p[own], r[own], {name: x[own] for name, x in amounts.items()}, options)
        for own in np.split(np.argsort(t, kind="stable"), np.bincount(t).cumsum()[:-1])
    ]
    return TimeVaryingTable.from_stages(TableStages(models, time, times))


def _timed_model(rows: OutcomeRows, columns: ModelColumns, r: Floats) -> TimedModel:
    moves = rows.transitions()
    pairs = moves.pairs()

    def accruing(formula: Formula) -> Floats:
        return _shared_by_pair(rows, pairs, formula) if columns.rate else formula.values(rows.table)

    reward = Payment(r)
    if columns.accruing is not None:
        reward = Payment(r, _signed(accruing(columns.accruing.formula), columns.accruing, columns))
    measures = {
        name: Payment(rate=accruing(formula)) if key(name).endswith("rate") else Payment(formula.values(rows.table))
        for name, formula in columns.measures.items()
    }
    if columns.rate is not None:
        return timing.from_rates(moves, _not_negative(rows.table, columns.rate), reward, measures)
    assert columns.duration is not None
    duration = _not_negative(rows.table, columns.duration)
    p = _probabilities(rows, columns, pairs)
    if (instant := np.bincount(pairs, p * duration)[pairs] == 0).any():
        goes_on = np.bincount(rows.s, (rows.s_next != rows.s) | (r != 0))[rows.s] > 0
        if (instant & goes_on).any():
            k = int((instant & goes_on).argmax())
            raise rows.table.error(
                k, f"{rows.name_pair(k)} takes no time. Join it to the step that follows, or give it a short duration"
            )
        duration = np.where(instant, duration.max() or 1.0, duration)  # a terminal state's loop may be of any length
    return timing.from_durations(moves, p, duration, reward, measures)


def _not_negative(table: Table, formula: Formula) -> Floats:
    """Rates or durations. They are plain numbers, since their unit is the one that the discount and gain are in."""
    for name in formula.columns:
        if table.cells(name).dtype == pl.Duration:
            raise ProblemError(
                f"In {table.name}, {name!r} must be a plain number, such as of hours or of days. "
                f"The discount and the gain are then by that unit."
            )
    values = formula.values(table)
    if (values < 0).any():
        k = int((values < 0).argmax())
        raise table.error(k, f"{formula.text} is {values[k]:g}, which is below 0")
    return values


def _shared_by_pair(rows: OutcomeRows, pairs: Ints, formula: Formula) -> Floats:
    """What accrues while a state waits for its next transition, which any or all of the pair's rows may give."""
    values = formula.values(rows.table, missing=True)
    shared, given = np.full(pairs.max() + 1, np.nan), ~np.isnan(values)
    shared[pairs[given]] = values[given]
    if (wrong := np.isnan(shared[pairs]) | (given & (values != shared[pairs]))).any():
        k = int(wrong.argmax())
        raise rows.table.error(
            k,
            f"{rows.name_pair(k)} needs one {formula.text}, which accrues until the next transition, whichever that "
            f"is. Give the same in all of its rows, or leave all but one empty",
        )
    return shared[pairs]
