"""The inputs of features and nets: states as vectors, scaled to about ±1."""

from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Bools, Floats, require_memory
from tolman.core.labels import Labels, Numbered
from tolman.core.spaces import Space
from tolman.jit.compiled import part

HUGE = 1e6
"""Bounds this far apart are treated as infinite."""

_LEAST_COVERAGE = 0.02
"""Bounds are ignored if the observed states span less than this share of them, or leave them by more."""

_MOST_MAGNIFICATION = 10.0
"""Scaling by observed states magnifies a bounded coordinate at most so many times more than its bounds would."""


@part
class Inputs(NamedTuple):
    rows: Floats  # the vector of each state's number
    center: Floats
    gain: Floats
    unbounded: Bools  # the coordinates that can go past ±1
    boxed: bool  # whether the states must fill ±1, as for tiles, or only be of that size
    z: Floats
    limit: float = np.inf  # scaled coordinates are clipped to ± this

    def scale(self, s: int) -> None:
        """Put state s in `z`."""
        for i in range(len(self.z)):
            self.z[i] = self.scaled(self.rows[s, i], i)

    def scaled(self, x: float, i: int) -> float:
        """Coordinate i, if its value is x."""
        z: float = (x - self.center[i]) * self.gain[i]
        return self.limit if z > self.limit else -self.limit if z < -self.limit else z

    def in_unit_interval(self, i: int) -> float:
        """z[i] within [0, 1]. An unbounded coordinate is squashed, so that far values still differ."""
        z: float = self.z[i]
        z = z / np.sqrt(1 + z * z) if self.unbounded[i] else min(max(z, -1.0), 1.0)
        return 0.5 * (z + 1)

    def calibrate(self, low: Floats, high: Floats, observed: Floats | None = None) -> None:
        """Plain Python: scale each coordinate by the mean and deviation of the `observed` states.

        Informative bounds are used instead if the inputs are `boxed`, and for a coordinate that never changed.
        """
        low, high = np.clip([low, high], -1e100, 1e100)
        observed = np.clip(0, low, high)[None] if observed is None else observed
        if self.boxed:
            observed = _without_outliers(observed)
        excess = np.maximum(low - observed, observed - high).max(axis=0)
        low, high = np.where(excess > _LEAST_COVERAGE * (high - low), [[-1e100], [1e100]], [low, high])
        width, spread = high - low, np.ptp(observed, axis=0)
        self.unbounded[:] = np.where(spread > 0, spread < _LEAST_COVERAGE * width, width > HUGE)
        by_bounds = ~self.unbounded & (self.boxed | (spread == 0))
        unit = np.where(spread > 0, (3 if self.boxed else 2) * observed.std(axis=0), np.maximum(abs(observed[0]), 1))
        unit = np.where(by_bounds, width / 2, np.maximum(unit, ~self.unbounded * width / 2 / _MOST_MAGNIFICATION))
        self.center[:] = np.where(by_bounds, low + width / 2, observed.mean(axis=0))
        self.gain[:] = 1 / np.where(unit > 0, unit, 1)


def _without_outliers(observed: Floats) -> Floats:
    """Clip to twice the 10–90% range beyond that range, so that a heavy tail cannot put all the rest in one tile."""
    low, high = np.quantile(observed, [0.1, 0.9], axis=0)
    margin = np.where(high > low, 2 * (high - low), np.inf)
    return np.asarray(observed.clip(low - margin, high + margin))


def unscaled(rows: Floats, boxed: bool = False) -> Inputs:
    n = rows.shape[1]
    return Inputs(rows, np.zeros(n), np.ones(n), np.zeros(n, np.bool_), boxed, np.zeros(n))


def inputs_for(states: Space, boxed: bool) -> Inputs:
    """Finite states whose labels are numbers are represented by those numbers, and any others are one-hot.

    States that have only an index are one-hot too, unless the inputs must be `boxed`.
    """
    if not states.finite:
        inputs = unscaled(states.rows, boxed)
        inputs.calibrate(states.low, states.high)
        return inputs
    rows = _numbers(states) if boxed or not isinstance(states, Numbered) else None
    if rows is None:
        require_memory(f"One input for each of {states.size:,} states", 8 * states.size**2)
        return unscaled(np.eye(states.size))
    inputs = unscaled(rows, True)
    inputs.calibrate(rows.min(axis=0), rows.max(axis=0), rows)
    return inputs


def _numbers(states: Labels) -> Floats | None:
    try:
        columns = np.array(list(states.columns("state", np.arange(states.size)).values()), np.float64)
    except (TypeError, ValueError):
        return None
    return np.ascontiguousarray(columns.swapaxes(0, 1).reshape(states.size, -1)) if np.isfinite(columns).all() else None
