"""States as a matrix with a column for each variable: a number, or a label's position. An empty cell is NaN."""

import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from tolman.core.arrays import Floats
from tolman.core.errors import ProblemError
from tolman.core.export import series
from tolman.core.labels import Listed, spelling
from tolman.core.observations import cells_of
from tolman.core.saved import Saved
from tolman.data import cells
from tolman.data.labelling import label_column

UNSEEN = -1
"""The position of a label that its column does not list."""


@dataclass(frozen=True)
class StateColumn:
    """One variable of a state. It holds numbers, unless it has `labels`."""

    name: str
    labels: tuple[Hashable, ...] | None = None

    @functools.cached_property
    def _listed(self) -> Listed:
        return Listed(self.labels or ())

    @functools.cached_property
    def _is_padded(self) -> bool:
        """Whether the spaces round its labels mean something, as on a game board."""
        return any(isinstance(label, str) and label != label.strip() for label in self.labels or ())

    def _position(self, label: Any) -> float:
        position = self._listed.find(label)
        return math.nan if label is None or (position == UNSEEN and not spelling(label)) else position

    def encode_cell(self, cell: Any) -> float:
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            return math.nan
        if self.labels is None and not isinstance(cell, str):
            try:
                return float(cell)
            except (TypeError, ValueError):
                raise ProblemError(f"{self.name} must be a number, not {cell!r:.60}.") from None
        if self.labels is not None and ((position := self._position(cell)) != UNSEEN or isinstance(cell, str | int)):
            return position
        return float(self.encode(series(self.name, [cell]))[0])  # a number as text, or a label such as a duration

    def encode(self, column: pl.Series) -> Floats:
        if self._is_padded and column.dtype == pl.String:
            distinct = column.unique()
            positions = pl.Series(map(self._position, distinct), dtype=pl.Float64)
            return column.replace_strict(distinct, positions).to_numpy()
        if self.labels is not None:
            labels, (codes,) = label_column([column])
            return np.array([*map(self._position, labels.to_list()), math.nan])[codes]
        try:
            return cells.numbers(column, set()).to_numpy()
        except cells.Unreadable as fault:
            cell = column[fault.position]
            raise ProblemError(f"In row {fault.position}, {self.name} has {cell!r:.60}, which {fault.cause}.") from None

    def to_saved(self) -> Saved:
        return {"name": self.name, "labels": self.labels}

    @classmethod
    def from_saved(cls, content: Saved) -> Self:
        return cls(content["name"], content["labels"])


def encode_state(columns: Sequence[StateColumn], state: Any, used: Sequence[int]) -> Floats:
    """One state, given by column name or in the columns' order. Only the `used` columns are read."""
    x = np.full(len(columns), np.nan)
    values = cells_of(state, [column.name for column in columns], used=used) if used else []
    for j in used:
        x[j] = columns[j].encode_cell(values[j])
    return x
