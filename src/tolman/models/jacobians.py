"""Central differences, with steps that suit each variable whatever its origin and its units."""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Floats, Ints
from tolman.jit.compiled import hot_kernel, inline, part
from tolman.models.stepping import Stepper, copy

STEPS = {1: 2.0**-17, 2: 2.0**-13}  # by order of derivative; they balance rounding against truncation on a scale of 1
_FIRST_TOLERANCE, _SECOND_TOLERANCE = 1e-6, 1e-4
_FACTOR, _ROUNDS, _MOST_ROWS = 81.0, 5, 100
_OFFSETS = (-3.0, -1.0, 0.0, 1.0, 3.0)


def difference_steps(
    function: Stepper,
    X: Floats,
    U: Floats,
    start_time: int,
    order: int,
    outputs: int,
    bounds: tuple[Floats, Floats] | None = None,
) -> Floats:
    """For each state and control, a step over which the derivative of that order is accurate along a trajectory."""
    rows, n = slice(0, len(U), 1 + len(U) // _MOST_ROWS), X.shape[1]
    Z = np.concatenate([X[rows], U[rows]], axis=1)
    low, high = np.full(Z.shape, -np.inf), np.full(Z.shape, np.inf)
    if bounds is not None:
        low[:, n:], high[:, n:] = (each[rows] if each.ndim == 2 else each for each in bounds)
    times = np.arange(start_time, start_time + len(U), rows.step)
    stencil = Stencil(function, Z, n, times, low, high, order, Z[0].copy(), np.empty((len(Z), len(_OFFSETS), outputs)))
    size = _largest_value(stencil)  # large results round coarsely
    usual = STEPS[order] * max(np.cbrt(size) if order == 1 else np.sqrt(size / 10), 1.0)
    steps, begun = np.full(Z.shape[1], usual), np.zeros(1, np.int64)
    while begun[0] < len(steps):
        with contextlib.suppress(ArithmeticError, LookupError, ValueError):  # a long step may leave the domain
            _choose_steps(stencil, steps, begun)
    return steps


@part
class Stencil(NamedTuple):
    """A function's values `f` about each row of Z = (x, u), at `_OFFSETS` times a step in one variable."""

    function: Stepper
    Z: Floats
    n: int
    times: Ints
    low: Floats
    high: Floats
    order: int
    z: Floats
    f: Floats

    def fill(self, j: int, h: float) -> bool:
        """Returns whether the points fit within the bounds."""
        fits = True
        for row in range(len(self.Z)):
            z, low, high = self.z, self.low[row, j], self.high[row, j]
            copy(self.Z[row], z, len(z))
            centre, fits = min(max(z[j], low + 3 * h), high - 3 * h), fits and 6 * h <= high - low
            for k in range(len(_OFFSETS)):
                z[j] = min(max(centre + _OFFSETS[k] * ((centre + h) - centre), low), high)
                self.function.step(z[: self.n], z[self.n :], self.times[row], self.f[row, k])
        return fits


@hot_kernel
def _largest_value(stencil: Stencil) -> float:
    """In magnitude, of those that are finite."""
    size, out = 0.0, stencil.f[0, 0]
    for row in range(len(stencil.Z)):
        z = stencil.Z[row]
        stencil.function.step(z[: stencil.n], z[stencil.n :], stencil.times[row], out)
        for value in out:
            size = max(size, abs(value)) if math.isfinite(value) else size
    return size


@hot_kernel
def _choose_steps(stencil: Stencil, steps: Floats, begun: Ints) -> None:
    """Shorten the usual step until tripling it changes nothing, or lengthen it until the difference is above rounding.

    Where neither helps, as at a kink or for a variable that plays no part, it stays. A call goes on from `begun`.
    """
    for j in range(begun[0], len(steps)):
        begun[0], h, shorten = j + 1, steps[j], False
        for turn in range(1 + _ROUNDS):
            fits = stencil.fill(j, h)
            agrees, resolved = _compare(stencil.f, stencil.order)
            too_long = not (fits and agrees)
            shorten = too_long if turn == 0 else shorten
            if resolved and not too_long:
                steps[j] = h
            if (resolved and not too_long) or too_long != shorten:
                break
            h = h / _FACTOR if shorten else h * _FACTOR


@hot_kernel
def _compare(f: Floats, order: int) -> tuple[bool, bool]:
    """Whether the differences over a step and over three agree in every output, and whether any is above rounding."""
    agrees, resolved = True, False
    for i in range(f.shape[2]):
        size = largest = error = 0.0
        for row in range(len(f)):
            a, b, c, d, e = f[row, :, i]
            near, wide = (d - b, (e - a) / 3) if order == 1 else (d - 2 * c + b, (e - 2 * c + a) / 9)
            size, largest = max(size, abs(a), abs(c), abs(e)), max(largest, abs(near))
            error, agrees = max(error, abs(near - wide)), agrees and math.isfinite(near - wide)
        allowed, rounding = (_FIRST_TOLERANCE if order == 1 else _SECOND_TOLERANCE) * largest, 1e-15 * size
        agrees, resolved = agrees and error <= allowed + rounding, resolved or rounding < allowed
    return agrees, resolved


def linearized(
    dynamics: Stepper, X: Floats, U: Floats, start_time: int = 0, steps: Floats | None = None, outputs: int = 0
) -> Floats:
    """∂x′/∂(x, u) for each row of U, at times from `start_time`. x′ is as long as x, or has so many `outputs`."""
    n, outputs = X.shape[1], outputs or X.shape[1]
    steps = difference_steps(dynamics, X, U, start_time, 1, outputs) if steps is None else steps
    Z, F = np.concatenate([X[: len(U)], U], axis=1), np.empty((len(U), outputs, len(steps)))
    _central_differences(dynamics, np.ascontiguousarray(Z), n, start_time, steps, np.empty((2, outputs)), F)
    return F


@inline
def exact_step(z: float, h: float) -> float:
    """About h, and such that z + h is not rounded."""
    return (z + max(h, 2.0**-44 * abs(z))) - z


@hot_kernel
def _central_differences(
    dynamics: Stepper, Z: Floats, n: int, start_time: int, steps: Floats, scratch: Floats, F: Floats
) -> None:
    up, down = scratch[0], scratch[1]
    for t in range(len(Z)):
        z = Z[t]
        for j in range(len(z)):
            centre, h = z[j], exact_step(z[j], steps[j])
            z[j] = centre + h
            dynamics.step(z[:n], z[n:], start_time + t, up)
            z[j] = centre - h
            dynamics.step(z[:n], z[n:], start_time + t, down)
            z[j] = centre
            for i in range(len(up)):
                F[t, i, j] = (up[i] - down[i]) / (2 * h)
