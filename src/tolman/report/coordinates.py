"""Places states or actions along the axes of their variables, however the model was given."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Array, Ints
from tolman.core.labels import Labels, Listed
from tolman.rules.variables import factors_of

_MOST_UNNAMED = 8


class Coordinate(NamedTuple):
    """Label i has the value `values[position[i]]` of this variable."""

    name: str
    values: Sequence[Any]
    position: Ints

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(value, Real) and not isinstance(value, bool) for value in self.values)

    @property
    def places(self) -> Array:
        """Where each value lies along an axis."""
        return np.array(self.values, float) if self.is_numeric else np.arange(len(self.values), dtype=float)


def coordinates(labels: Labels, name: str) -> list[Coordinate]:
    """One for each variable, table column or entry of a tuple. Any other labels are one variable, called `name`."""
    factors = factors_of(labels, name)
    if isinstance(labels, Listed) and len(labels.names) < 2 and len(factors.names) > _MOST_UNNAMED:  # such as a board
        return [Coordinate(name, list(labels), np.arange(labels.size))]
    return list(map(Coordinate, factors.names, map(list, factors.values), factors.positions.T))
