"""Finds a table's states column by column, which suits arrays, C and SQL as a dictionary of labels does not."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from tolman.core.advice import Ranges, range_bounds
from tolman.core.arrays import Floats, Ints
from tolman.core.labels import Labels, Numbered, Points
from tolman.rules.variables import factors_of, is_number


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """One variable of a table's states. If it `has_ranges`, a label such as `[10, 20)` stands for those numbers."""

    name: str
    labels: Labels
    has_ranges: bool = False

    @functools.cached_property
    def first(self) -> int | None:
        """The first label, if they are consecutive whole numbers."""
        if isinstance(self.labels, Numbered):
            return self.labels.start
        first = self.labels.label(0) if self.labels.size else None
        if type(first) is not int or not is_number(first):
            return None
        return first if list(self.labels) == [*range(first, first + self.labels.size)] else None

    @functools.cached_property
    def intervals(self) -> Floats:
        """Rows of low, high and a label's position, in order. The label stands for low <= x < high."""
        slack = self.labels.tolerance if isinstance(self.labels, Points) else 0.0
        rows = []
        for position, label in enumerate(self.labels):
            if is_number(label):
                rows.append((label - slack, math.nextafter(label + slack, math.inf), position))
            elif self.has_ranges and (bounds := range_bounds(label)):
                rows.append((*bounds, position))
        return np.array(sorted(rows), np.float64).reshape(-1, 3)

    @property
    def ranges(self) -> list[tuple[float, float, int]]:
        """Those of the `intervals` that hold more than one number."""
        return [(low, high, int(k)) for low, high, k in self.intervals.tolist() if high > math.nextafter(low, high)]

    @property
    def is_numeric(self) -> bool:
        """Whether every label stands for numbers, or is that of an empty cell."""
        return self.first is not None or 0 < len(self.intervals) == self.labels.size - (self.empty >= 0)

    @property
    def overlaps(self) -> bool:
        return self.has_ranges and bool((self.intervals[1:, 0] < self.intervals[:-1, 1]).any())

    @functools.cached_property
    def empty(self) -> int:
        """The position of an empty cell's label, or -1."""
        return -1 if self.first is not None else next((k for k, x in enumerate(self.labels) if x is None), -1)

    def positions(self, cells: pl.Series) -> Ints:
        """The position of each cell's label, or -1."""
        if cells.dtype.is_numeric() and self.is_numeric:
            return self._of_numbers(cells.to_numpy())
        distinct = cells.unique()
        found = np.array([self.labels.find(label) for label in distinct.to_list()], np.int64)
        if (cells.dtype == pl.String or cells.dtype.is_numeric()) and len(self.intervals):
            numbers = distinct.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
            found = np.where((found < 0) & ~np.isnan(numbers), self._of_numbers(numbers), found)
        known = pl.DataFrame({"cell": distinct, "position": found})
        joined = cells.to_frame("cell").join(known, "cell", "left", nulls_equal=True, maintain_order="left")
        return joined["position"].to_numpy()

    def _of_numbers(self, x: Floats) -> Ints:
        if self.first is not None:
            position = x.astype(np.int64 if x.dtype.kind in "iu" else np.float64, copy=False)
            position = position - self.first if self.first else position
            if x.dtype.kind != "f" and 0 <= position.min(initial=0) <= position.max(initial=0) < self.labels.size:
                return position.astype(np.int64, copy=False)
            is_known = (position >= 0) & (position < self.labels.size)
            if x.dtype.kind == "f":
                is_known &= position == np.floor(position)
            return np.where(is_known, position, -1).astype(np.int64, copy=False)
        low, high, position = np.ascontiguousarray(self.intervals.T)
        k = np.searchsorted(low, x, "right") - 1
        return np.where((k >= 0) & (x < high[k]), position[k], np.where(np.isnan(x), self.empty, -1)).astype(np.int64)


class TableIndex:
    """A state's *key* has its columns' positions as digits, the first the most significant."""

    def __init__(self, states: Labels) -> None:
        factors = factors_of(states)
        pairs = zip(factors.names, factors.values, strict=True)
        self.columns = [KeyColumn(name, values, isinstance(states, Ranges)) for name, values in pairs]
        self.n_keys = math.prod(values.size for values in factors.values)
        self.is_usable = self.n_keys < 2**62 and not any(column.overlaps for column in self.columns)
        self.keys: Ints | None = None  # each state's, unless that is its number
        if factors.listed is not None and self.is_usable:
            self.keys = self._keys(list(factors.listed.T))
            self._order = np.argsort(self.keys)

    def find(self, cells: list[pl.Series]) -> Ints:
        """The number of the state in each row, or -1."""
        keys = self._keys([column.positions(own) for column, own in zip(self.columns, cells, strict=True)])
        if self.keys is None:
            return keys
        if self.n_keys <= 8 * len(keys):
            state_of = np.full(self.n_keys + 1, -1)
            state_of[self.keys] = np.arange(len(self.keys))
            return state_of[keys]
        s = self._order[np.searchsorted(self.keys[self._order], keys).clip(max=len(self.keys) - 1)]
        return np.where(self.keys[s] == keys, s, -1)

    def _keys(self, positions: list[Ints]) -> Ints:
        keys, least = positions[0], positions[0]
        for column, position in zip(self.columns[1:], positions[1:], strict=True):
            keys, least = keys * column.labels.size + position, np.minimum(least, position)
        return np.where(least < 0, -1, keys) if len(positions) > 1 else keys
