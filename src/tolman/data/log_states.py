"""Reads the states of a log: numbers, text and empty cells, in any number of columns."""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from tolman.core.arrays import Array, Floats, Ints
from tolman.core.errors import ProblemError
from tolman.core.labels import Listed
from tolman.data.association import any_difference
from tolman.data.cells import MISSING, SEVERAL_VALUES, are_vectors
from tolman.data.clocks import joint
from tolman.data.labelling import combined
from tolman.data.state_columns import StateColumn
from tolman.data.table import Table

Labeller: TypeAlias = Callable[[Sequence[str]], tuple[pl.Series, list[Ints]]]
"""For columns that hold the same thing: their labels, and each cell's number or -1."""

_HEAD = 4000
_FEW_STATES = 50
_ROWS_PER_STATE = 4
_SELDOM_REPEATED = 0.8  # the distinct labels, as a share of the rows
_NUMBER = r"^[-+]?[\d.,]+$"


class LogStates(NamedTuple):
    """`x` has a row for each state. If states seldom recur they have no `labels`, and each row of the table is one.

    `s` and `s_next` are in the order of the table, and are -1 for none.
    """

    columns: list[StateColumn]
    x: Floats
    labels: Listed | None
    s: Ints
    s_next: Ints | None

    def for_ordering(self, a: Ints | None) -> tuple[Array, Array | None]:
        """What shows whether one row follows another. The actions are given if rows may be single decisions."""
        if self.labels is not None:
            return self.s, self.s_next
        if self.s_next is not None:
            return self.x[: len(self.s)], self.x[len(self.s) :]
        if a is None:
            return self.s, None
        signs = [_innovation_signs(values) for values in self.x[: 5 * _HEAD].T]
        p = [any_difference(sign[:-1], a[: len(sign) - 1], sign[1:]) for sign in signs]
        return _innovation_signs(self.x[:, np.argmin(p)]), None


def _innovation_signs(values: Floats) -> Ints:
    """1 where a value is higher than the one before it predicts. That is what an action would bear on."""
    centred = np.nan_to_num(values) - np.nan_to_num(values).mean()
    earlier = np.roll(centred, 1)
    return np.where(centred * (earlier @ earlier) > earlier * (earlier @ centred), 1, 0)


class _Variable(NamedTuple):
    """One column, and the same one step later if the table has that. Measurements have `values`, but no `labels`."""

    column: StateColumn
    values: Floats  # for each label, or else for each cell
    labels: pl.Series | None = None
    codes: Sequence[Ints] = ()

    def of_cells(self) -> Floats:
        return self.values if self.labels is None else np.append(self.values, np.nan)[np.concatenate(self.codes)]


def read_states(table: Table, state: list[str], next_state: list[str], labeller: Labeller) -> LogStates:
    """An empty cell is a value like any other, unless it is a state's only label or the whole next state is empty."""
    variables = [_variable(table, names, labeller) for names in zip(*filter(None, (state, next_state)), strict=True)]
    columns, n = [variable.column for variable in variables], len(table)
    if not _recur(variables, n):
        x = np.empty((n * (1 + bool(next_state)), len(state)), order="F")
        for j, variable in enumerate(variables):
            x[:, j] = variable.of_cells()
        s: Ints = np.arange(n, dtype=np.int32)
        return LogStates(columns, x, None, s, np.where(np.isnan(x[n:]).all(axis=1), -1, n + s) if next_state else None)
    parts = [(variable.labels, list(variable.codes)) for variable in variables if variable.labels is not None]
    if len(parts) > 1:
        parts = _with_empty_labels(parts)
    labels, (s, *s_next) = combined(state, parts)
    x = np.full((labels.size + 1, len(state)), np.nan)
    for j, variable in enumerate(variables):
        if len(variables) == 1:
            x[:-1, j] = variable.values
        for own, codes in zip((s, *s_next), variable.codes if len(variables) > 1 else (), strict=False):
            x[own, j] = np.append(variable.values, np.nan)[codes]
    return LogStates(columns, x[:-1], labels, s, s_next[0] if s_next else None)


def read_column(table: Table, name: str, labeller: Labeller) -> tuple[StateColumn, Floats]:
    """Any other column, in the same form."""
    variable = _variable(table, [name], labeller)
    return variable.column, variable.of_cells()


def word_among_numbers(column: StateColumn) -> str | None:
    """A label, such as `unknown`, that keeps a column of many numbers from being read as numbers."""
    labels = pl.Series([label for label in column.labels or () if isinstance(label, str)], dtype=pl.String)
    if not _are_mostly_numbers(labels):
        return None
    return next(iter(labels.filter(~labels.str.contains(f"{_NUMBER}|{MISSING}"))), None)


def _are_mostly_numbers(labels: pl.Series) -> bool:
    return labels.dtype == pl.String and labels.str.contains(_NUMBER).sum() > max(len(labels) / 2, _FEW_STATES)


def _variable(table: Table, names: Sequence[str], labeller: Labeller) -> _Variable:
    name, head = names[0], table.cells(names[0]).head(_HEAD)
    has_numbers = head.dtype.is_numeric() or (head.dtype == pl.String and table.is_numeric(name))
    written = head.drop_nulls().cast(pl.String) if has_numbers else pl.Series(dtype=pl.String)
    has_fractions = written.str.contains(r"\d[.,]\d").any()
    if has_fractions and written.n_unique() > max(len(written) / 2, _FEW_STATES):
        return _Variable(StateColumn(name), np.concatenate([_finite(table, each) for each in names]))
    labels, codes = labeller(names)
    if labels.dtype.is_numeric():
        return _Variable(StateColumn(name), labels.cast(pl.Float64).to_numpy(), labels, codes)
    _refuse_vectors(table, name, labels, codes[0])
    if not has_numbers and _are_mostly_numbers(labels):  # the first cells are mostly NA, or the like
        has_numbers, written = True, labels
    if has_numbers and not written.str.contains(r"^0\d").any():  # such as 2.50, $3 and 40%, but not the code 007
        with contextlib.suppress(ProblemError):
            values = np.full(len(labels) + 1, np.nan)
            for each, own in zip(names, codes, strict=True):
                values[own] = _finite(table, each)
            return _Variable(StateColumn(name), values[:-1], labels, codes)
    return _Variable(StateColumn(name, tuple(labels.to_list())), np.arange(len(labels), dtype=float), labels, codes)


def _refuse_vectors(table: Table, name: str, labels: pl.Series, codes: Ints) -> None:
    """Vectors that recur are labels like any other. Where they seldom do, nothing could be learned from them."""
    is_vector = are_vectors(labels.cast(pl.String)).to_numpy()
    if is_vector.sum() > _SELDOM_REPEATED * len(codes):
        table.require(~np.append(is_vector, False)[codes], name, SEVERAL_VALUES)


def _finite(table: Table, name: str) -> Floats:
    table.require(~np.isinf(values := table.numbers(name, missing=True)), name, "is not a finite number")
    return values


def _recur(variables: list[_Variable], n_rows: int) -> bool:
    """Whether the states are few enough to be labels. One column of text always is."""
    if any(variable.labels is None for variable in variables):
        return False
    if len(variables) == 1 and variables[0].column.labels is not None:
        return True
    most, states = max(n_rows / _ROWS_PER_STATE, _FEW_STATES), None
    for variable in variables:
        states = variable.codes[0] + 1 if states is None else joint(states, variable.codes[0] + 1)
        if states.max() > most:
            return False
    return True


def _with_empty_labels(parts: list[tuple[pl.Series, list[Ints]]]) -> list[tuple[pl.Series, list[Ints]]]:
    """None as a further label of each column. A next state that is wholly empty stays -1."""
    if not any(own.min() < 0 for _, codes in parts for own in codes):
        return parts
    nowhere = np.all([codes[-1] < 0 for _, codes in parts], axis=0)
    filled = []
    for labels, (now, *later) in parts:
        codes = [np.where(now < 0, len(labels), now), *(np.where((c < 0) & ~nowhere, len(labels), c) for c in later)]
        filled.append((labels.clone().extend_constant(None, 1), codes))
    return filled
