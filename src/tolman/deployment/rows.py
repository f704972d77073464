"""Reads the states that `act_on` is given: a file, a frame, an array or a list."""

import contextlib
import math
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from tolman.core.arrays import Floats
from tolman.core.errors import ProblemError, SettingError, unknown
from tolman.core.export import series, unescaped
from tolman.core.formats import is_table
from tolman.core.observations import cells_of
from tolman.data.sources import as_polars, read_table
from tolman.data.state_columns import StateColumn
from tolman.data.table import Table


def _as_meant(table: Table, name: str) -> pl.Series:
    """Only the file knows whether its 1.200 is 1.2 or 1200, so such a column is read here, and not by the policy."""
    if (cells := table.cells(name)).dtype != pl.String:
        return cells
    if cells.head(1000).str.contains(r"\d[.,]\d").any() and table.is_numeric(name):
        with contextlib.suppress(ProblemError):  # it has words too, so it holds labels
            return pl.Series(name, table.numbers(name, missing=True), nan_to_null=True)
    return unescaped(cells)


class StateRows:
    """The states as a `frame` if they came with names, and otherwise as they were given."""

    def __init__(self, rows: Any, t: Any) -> None:
        self._rows, self._t, self.frame = rows, t, None
        self._table = read_table(rows) if isinstance(rows, Table | str | os.PathLike) else None
        if self._table is not None:
            self.frame = pl.DataFrame([_as_meant(self._table, name) for name in self._table.columns])
        elif is_table(rows) or isinstance(rows, Mapping):
            self.frame = as_polars(rows).lazy().collect()
        elif hasattr(rows, "to_numpy"):
            self._rows = rows.to_numpy()
        elif not isinstance(rows, Collection) or getattr(rows, "ndim", 1) == 0:
            raise ProblemError(f"act_on takes a frame, an array or a list of states, not {rows!r:.80}.")

    def __len__(self) -> int:
        return len(self._rows) if self.frame is None else self.frame.height

    def columns(self, names: list[str], nesting: Any = None, used: list[int] | None = None) -> list[pl.Series]:
        """The cells of each variable, or of those that are `used`."""
        wanted = range(len(names)) if used is None else used
        if self.frame is not None:
            return [self._column(self.frame, names, j) for j in wanted]
        if (array := self._array(names)) is not None:
            return [pl.Series(names[j], array[:, j]) for j in wanted]
        rows = [cells_of(row, names, nesting, used) for row in self._rows]
        return [series(names[j], [row[j] for row in rows]) for j in wanted]

    def encoded(self, column: StateColumn, cells: pl.Series) -> Floats:
        """One of the `columns`. Where the policy's labels are text, a file's 1.10 is not the number 1.1."""
        if self._table is not None and column.labels is None:
            return self._table.numbers(cells.name, missing=True)
        if self._table is not None and all(isinstance(label, str) for label in column.labels or ()):
            cells = self._table.cells(cells.name)
        return column.encode(cells)

    def numbers(self, names: list[str], nesting: Any = None) -> Floats:
        """A row of finite numbers for each state."""
        x = None if self.frame is not None else self._array(names)
        if x is None or x.dtype.kind not in "biuf":
            x = np.column_stack([self.encoded(StateColumn(each.name), each) for each in self.columns(names, nesting)])
        x = np.ascontiguousarray(x, np.float64)
        if not np.isfinite(x).all():
            row, j = np.argwhere(~np.isfinite(x))[0]
            raise ProblemError(f"In row {row}, {names[j]} is empty or not finite.")
        return x

    def steps(self, count: int | None, name: str = "t") -> Any:
        """Each row's step, for a policy that depends on time and covers `count` steps."""
        t = self._t
        if t is None and self.frame is not None and name in self.frame.columns:
            t = StateColumn(name).encode(self.frame[name])
        if t is None:
            raise SettingError(f"This policy depends on time: pass t, or give the table a column {name!r}.")
        t, last = np.asarray(t), math.inf if count is None else count - 1
        fits = t.dtype.kind in "iuf" and t.shape in ((), (len(self),))
        if not (fits and ((t >= 0) & (t <= last) & (t == np.floor(t))).all()):
            raise SettingError(f"t must be a whole number from 0{f' to {last}' * bool(count)}, or one for each row.")
        return np.broadcast_to(t.astype(np.int64), len(self))

    def _array(self, names: Sequence[str]) -> Any:
        """The rows as a matrix, if they are an array of one type."""
        array = np.asarray(self._rows) if isinstance(self._rows, range) else self._rows
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            return None
        array = array.reshape(len(array), math.prod(array.shape[1:]) if len(array) else len(names))
        if array.shape[1] != len(names):
            raise ProblemError(f"Each row needs a value for each of {', '.join(names):.200}, but has {array.shape[1]}.")
        return array

    def _column(self, frame: pl.DataFrame, names: Sequence[str], j: int) -> pl.Series:
        """Variables that have only numbers for names are taken in order, from a frame that has just so many columns."""
        name = names[j]
        for spelling in (name, f"state_{name}", name.removeprefix("state_")):
            if spelling in frame.columns:
                return frame[spelling]
        if (found := read_table(frame.head(1)).find(name)) is not None:
            return frame[found]
        others = [column for column in frame.columns if column != "t"]
        are_unnamed = all(each in ("state", f"state_{k}", f"x{k}") for k, each in enumerate(names))
        if are_unnamed and len(others) == len(names) and not set(others) & set(names):
            return frame[others[j]]
        raise unknown("column of states called", name, frame.columns)
