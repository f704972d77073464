"""A user's table. Its columns come out as numbers, labels, flags or times, or an error names the row and the cause."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.core.errors import ProblemError, SettingError, unknown
from tolman.core.labels import Listed
from tolman.data import cells, labelling
from tolman.data.layout import key, listed, matching

Names: TypeAlias = str | Sequence[str]
"""Columns: one name, names with commas between them, or a list."""


@dataclass(frozen=True, eq=False)
class Table:
    """Made by `sources.read_table`. Cells are read when first needed, and blank rows are left out."""

    name: str
    columns: list[str]
    _read: Callable[[Sequence[str], Sequence[str], Sequence[str]], pl.DataFrame]
    _first_row: int  # the first row's number in messages: as in a spreadsheet, or 0 for a frame
    _marks: set[str]  # the decimal marks that its numbers may have
    _labels: Sequence[str] = ()  # these two are set by `only`
    _numbers: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.columns:
            raise ProblemError(f"There is no table in {self.name}: it is empty.")

    def __len__(self) -> int:
        return self._content[0].height

    def is_empty(self) -> bool:
        return not len(self)

    def find(self, *spellings: str) -> str | None:
        """The column called by the first spelling, or else by any other, whatever its letter case and spacing."""
        for group in (spellings[:1], spellings[1:]):
            found = [column for column in self.columns if key(column) in map(key, group)]
            if len(found) > 1:
                raise ProblemError(
                    f"In {self.name}, the columns {' and '.join(map(repr, found))} could each be {spellings[0]!r}. "
                    f"Name the right one with an option, or rename the other."
                )
            if found:
                return found[0]
        return None

    def column(self, name: str) -> str:
        """The column that the user means."""
        if str(name) in self.columns:
            return str(name)
        if (found := self.find(str(name))) is None:
            raise unknown(f"column in {self.name} called", name, self.columns)
        return found

    def named(self, names: Names) -> list[str]:
        """The columns that the user means. A name may have wildcards."""
        wanted = [names] if isinstance(names, str) and names in self.columns else listed(names)
        found = [each for name in wanted for each in matching(name, self.columns) or [self.column(name)]]
        if not found or len(set(found)) < len(found):
            raise SettingError(f"A list of columns must name at least one, and none twice; not {names!r}.")
        return found

    def only(self, labels: Iterable[str] = (), numbers: Iterable[str] = ()) -> "Table":
        """The same table, told which columns will be read and how. A large file is then read much faster."""
        labels, numbers = list(labels), list(numbers)
        if "," in self._marks:  # 1.200 may be 1200, so Polars must not parse it
            labels, numbers = labels + numbers, []
        return replace(self, _labels=labels, _numbers=numbers)

    def numbers(self, name: str, *, missing: bool = False) -> Floats:
        """A column of finite numbers. With `missing`, empty cells are NaN, and nothing need be finite."""
        values: Floats = self._parsed(name, lambda column: cells.numbers(column, self._marks))
        if not missing:
            self.require(np.isfinite(values), name, "is not a finite number")
        return values

    def matrix(self, names: Names, *, missing: bool = False) -> Floats:
        """Columns of numbers side by side."""
        return np.column_stack([self.numbers(name, missing=missing) for name in self.named(names)])

    def is_numeric(self, name: str) -> bool:
        """Whether most of a column's first cells are numbers."""
        if isinstance(kind := self.cells(name).dtype, pl.List | pl.Array) and kind.inner.is_float():
            return True  # so that `numbers` says what to do with a vector
        if kind.is_nested() or kind in (pl.Object, pl.Binary):
            return False
        head = self.cells(name).drop_nulls().head(100).cast(pl.String)
        return 2 * head.str.contains(r"^[\s$€£(]*[-+−]?[\d.,][\d.,\s]*([eE][-+]?\d+)?[\s%)-]*$").sum() > len(head)

    def flags(self, name: str) -> Bools:
        return self._parsed(name, cells.flags)

    def times(self, name: str) -> Array:
        """Numbers as they are, and dates, times of day and durations as seconds. NaN where a cell is empty."""
        return self._parsed(name, lambda column: cells.times(column, self._marks))

    def labels(self, *groups: Names, missing: bool = False) -> tuple[Listed, list[Ints]]:
        """The labels in groups of columns, such as the state's and the next state's, and each group's numbers.

        With `missing`, a row with an empty cell gets -1.
        """
        first, *others = columns = list(map(self.named, groups))
        for names in others:
            if len(names) != len(first):
                raise SettingError(f"The columns {', '.join(names)} must match {', '.join(first)}, one for one.")
        parts = []
        for names in map(list, zip(*columns, strict=True)):
            parts.append(self.label_column(list(map(self.cells, names))))
            for name, codes in zip(names, parts[-1][1], strict=True) if not missing else ():
                self.require(codes >= 0, name, "is not a label")
        return labelling.combined(first, parts)

    def label_column(self, columns: Sequence[pl.Series], *, gaps: bool = False) -> tuple[pl.Series, list[Ints]]:
        """`labelling.label_column` of some of its cells, by the file's decimal mark and with its rows in errors."""
        try:
            return labelling.label_column(columns, gaps=gaps, decimal_comma=self._marks == {","})
        except labelling.ErrorCell as error:
            cause = "is a spreadsheet's error and not a label"
            raise self._cell_error(error.position, columns[error.column].name, cause) from None

    def cells(self, name: str) -> pl.Series:
        """A column as it was read."""
        if self.is_empty():
            raise ProblemError(f"There are no rows under the header of {self.name}.")
        return self._content[0][self.column(name)]

    def as_written(self, name: str) -> pl.Series:
        """A column read again without parsing, so that a file's 0.330 keeps its last digit."""
        column, kept = self._read([self.column(name)], (), ()).to_series(), self._content[1]
        return column if kept is None else column.gather(kept)

    def has_more_than(self, names: Sequence[str]) -> Bools:
        """Whether each row has something outside these columns."""
        filled = np.ones(len(self), np.bool_)
        filled[_blank_rows(self._content[0].drop(names), None)] = False
        return filled

    def where(self, wanted: Bools) -> "Table":
        """Some of the rows, which keep their numbers."""
        (frame, kept), fewer = self._content, replace(self)
        vars(fewer)["_content"] = frame.filter(wanted), np.flatnonzero(wanted) if kept is None else kept[wanted]
        return fewer

    def row(self, position: int) -> int:
        """The number by which the user knows a row: as in a spreadsheet for a file, and from 0 for a frame."""
        kept = self._content[1]
        return self._first_row + int(position if kept is None else kept[position])

    def error(self, position: int, cause: str) -> ProblemError:
        return ProblemError(f"In {self.name}, row {self.row(position)}: {cause}.")

    def require(self, good: Bools, name: str, cause: str) -> None:
        """Refuse the first cell of a column that is not good."""
        if not good.all():
            raise self._cell_error(int(good.argmin()), name, cause)

    def _cell_error(self, position: int, name: str, cause: str) -> ProblemError:
        (cell,) = self.cells(name).slice(position, 1).to_list()
        fault = "is empty" if cell is None or not str(cell).strip() else f"has {cell!r:.60}, which {cause}"
        return self.error(position, f"the column {self.column(name)!r} {fault}")

    def _parsed(self, name: str, parse: Callable[[pl.Series], pl.Series]) -> Array:
        if self.cells(name).dtype.is_nested() or self.cells(name).dtype in (pl.Object, pl.Binary):
            raise self._cell_error(0, name, cells.SEVERAL_VALUES)
        try:
            return parse(self.cells(name)).to_numpy(writable=True)
        except cells.Unreadable as fault:
            raise self._cell_error(fault.position, name, fault.cause) from None

    @functools.cached_property
    def _content(self) -> tuple[pl.DataFrame, Ints | None]:
        """The rows that are not blank, and where they were if some are."""
        wanted = {*self._labels, *self._numbers} or self.columns
        frame = self._read([name for name in self.columns if name in wanted], self._labels, self._numbers)
        kept = None
        if len(blank := _blank_rows(frame, self.columns[0])):
            kept = np.delete(np.arange(frame.height), blank)
            frame = frame[kept]
        if len(repeats := _header_rows(frame)):
            raise ProblemError(
                f"In {self.name}, row {self._first_row + (repeats[0] if kept is None else kept[repeats[0]])}: the "
                f"header is repeated, as where files were joined. Remove it, or give a list or a folder of the files."
            )
        return frame, kept


def _header_rows(frame: pl.DataFrame) -> Ints:
    """The rows in which every cell is its column's name. One column alone, or numbered ones, may be so by chance."""
    named = [column for column in frame if not column.name.startswith("(column ")]
    if len(named) < 2 or any(column.dtype != pl.String or column.name.isdigit() for column in named):
        return np.empty(0, np.int64)
    rows = (named[-1] == named[-1].name).arg_true()
    for column in named[:-1]:
        rows = rows.filter(column.gather(rows).str.strip_chars("\ufeff ") == column.name)
    return rows.to_numpy()


def _blank_rows(frame: pl.DataFrame, leftmost: str | None) -> Ints:
    """The rows with nothing in them, or only a comment in their first cell."""
    rows = None
    for column in sorted(frame, key=lambda column: (not column.dtype.is_numeric(), column.null_count())):
        suspects = column if rows is None else column.gather(rows)
        if isinstance(suspects.dtype, pl.String | pl.Categorical):
            nothing = r"^\s*(#|```|$)" if column.name == leftmost and frame.width > 1 else r"^\s*$"
            blank = suspects.cast(pl.String).str.contains(nothing).fill_null(True)
        else:
            blank = suspects.is_null()
        rows = blank.arg_true() if rows is None else rows.filter(blank)
    return np.empty(0, np.int64) if rows is None else rows.to_numpy()
