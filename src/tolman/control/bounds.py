"""Lower and upper bounds, which may change with time."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tolman.core.arrays import Floats, floats
from tolman.core.errors import ProblemError

Bounds: TypeAlias = tuple[ArrayLike | None, ArrayLike | None]
"""(low, high). Each is None, a number, or one for each variable."""

TimedBounds: TypeAlias = Bounds | Callable[[int], Bounds] | Mapping[str, Bounds]
"""The same, with a row for each time if they change; or a function t -> (low, high); or by name."""


def limits(bounds: Any, size: int, name: str = "bounds", *, timed: bool = False) -> tuple[Floats, Floats]:
    """The lowest and highest value of each variable. If `timed`, both may have a first axis for time."""
    try:
        given = (None, None) if bounds is None else bounds
        low, high = (_side(name, each, far, size, timed) for each, far in zip(given, (-np.inf, np.inf), strict=True))
        low, high = (each.copy() for each in np.broadcast_arrays(low, high))
    except (TypeError, ValueError):
        raise ProblemError(
            f"{name} must be (low, high), each a number or one for each of the {size} "
            f"{'states' if name == 'state_bounds' else 'controls'}{', or a row of them for each time' * timed}; "
            f"not {bounds!r:.80}."
        ) from None
    if not (good := (low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ProblemError(f"{name} must be (low, high) with low ≤ high, not {low[~good][0]} and {high[~good][0]}.")
    if isinstance(bounds, list) and all(isinstance(each, tuple) for each in bounds) and low.shape == (2,):
        _refuse_pair_for_each(name, low, high)
    return low, high


def _refuse_pair_for_each(name: str, first: Floats, second: Floats) -> None:
    """SciPy takes a list with a tuple (low, high) for each variable. With two variables, that has the same shape."""
    if first[0] < first[1] and second[0] < second[1] and first[1] != second[0]:
        lows, highs = np.transpose([first, second]).tolist()
        raise ProblemError(
            f"{name} must be (low, high), and this may be a pair for each variable. If so, give {lows, highs}. "
            f"If not, give {first.tolist(), second.tolist()}."
        )


def _side(name: str, given: Any, far: float, size: int, timed: bool) -> Floats:
    if isinstance(given, list | tuple):
        given = [far if each is None else each for each in given]
    array = floats(name, far if given is None else given)
    if timed and size == 1 and array.ndim == 1 and len(array) > 1:
        array = array[:, None]
    if timed and array.ndim == 2 and len(array) > 1:
        return np.broadcast_to(array, (len(array), size))
    return np.broadcast_to(array, (1, size)).reshape(size)


class BoundWindow:
    """The bounds at `count` times in a row. `low` and `high` have a first axis for time only if they change."""

    def __init__(self, name: str, bounds: Any, size: int, count: int) -> None:
        self.name, self.size, self.count = name, size, count
        self._function = bounds if callable(bounds) else None
        self._table = None if callable(bounds) else limits(bounds, size, name, timed=True)
        self.move_to(0)

    @property
    def changes(self) -> bool:
        return self.low.ndim == 2

    def move_to(self, start: int) -> None:
        self.low, self.high = self.between(start, start + self.count)
        self.finite = bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    def between(self, start: int, stop: int) -> tuple[Floats, Floats]:
        """A table's last row holds from then on."""
        if self._table is None:
            assert self._function is not None
            low, high = zip(*(limits(self._function(t), self.size, self.name) for t in range(start, stop)), strict=True)
            return np.array(low), np.array(high)
        if self._table[0].ndim == 1:
            return self._table
        rows = np.minimum(np.arange(start, stop), len(self._table[0]) - 1)
        return self._table[0][rows], self._table[1][rows]

    def finite_somewhere(self) -> tuple[Floats, Floats]:
        """A low and a high for each variable, which are finite if it may ever have that bound."""
        if self._table is None:
            return np.zeros(self.size), np.zeros(self.size)
        return np.atleast_2d(self._table[0]).max(axis=0), np.atleast_2d(self._table[1]).min(axis=0)

    def require_a_row_for_each_time(self) -> None:
        if self._table is not None and self.changes and len(self._table[0]) != self.count:
            raise ProblemError(f"{self.name} has {len(self._table[0]):,} rows, and the plan has {self.count:,}.")

    def inside(self, values: Floats, steps: Floats | float) -> Floats:
        """The rows moved inward, so that differences over these steps never call a function out of bounds."""
        if not self.finite:
            return values
        margin = np.minimum(2 * steps, (self.high - self.low) / 2)
        return np.minimum(np.maximum(values, self.low + margin), self.high - margin)

    def clip(self, values: Floats) -> Floats:
        """A row for each time, within its bounds."""
        return np.clip(values, self.low, self.high)
