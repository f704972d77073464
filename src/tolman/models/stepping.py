"""Dynamics as compiled code steps them, whether they were learned or written by the user."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tolman.core.arrays import Floats, floats
from tolman.core.errors import ProblemError
from tolman.core.quaternions import signed_like
from tolman.core.user_functions import UserFunction
from tolman.jit.compiled import inline, part


class Stepper(Protocol):
    def step(self, x: Floats, u: Floats, t: int, out: Floats) -> None:
        """Write the state after step `t` into `out`, which is not `x`."""


@part
class FunctionStepper(NamedTuple):
    """A user's `dynamics(x, u)`."""

    function: UserFunction

    def step(self, x: Floats, u: Floats, t: int, out: Floats) -> None:
        self.function.run(x, u, t)
        copy(self.function.out, out, len(out))


@dataclass(frozen=True)
class StateLayout:
    """n states and m controls. With lags, the *full* state is (x, earlier x's, earlier u's), newest first."""

    n: int
    m: int
    lags: int = 0
    quaternion: int | None = None  # the first column of the state's quaternion, if it has one

    @property
    def size(self) -> int:
        return self.n + self.lags * (self.n + self.m)

    @property
    def last_control(self) -> slice:
        """Its place in a full state with lags."""
        first = self.n * (1 + self.lags)
        return slice(first, first + self.m)

    def present(self) -> Floats:
        """The matrix that takes (full state, u) to (x, u)."""
        return np.delete(np.eye(self.size + self.m), np.s_[self.n : self.size], axis=0)

    def control_change(self) -> Floats:
        """The matrix that takes (full state, u) to u less the last control."""
        identity = np.eye(self.size + self.m)
        return identity[self.size :] - identity[self.last_control]

    def require(self, n: int, m: int) -> None:
        if (n, m) != (self.n, self.m):
            raise ProblemError(f"The model has {self.n} states and {self.m} controls, and was given {n} and {m}.")

    def steady(self, x: Floats, u: Floats) -> Floats:
        """The full state, or one for each row, if every earlier state and control was the same."""
        return np.concatenate([x] * (1 + self.lags) + [u] * self.lags, axis=-1)

    def along(self, X: Floats, U: Floats) -> Floats:
        """The full states of a trajectory that was steady before it began."""
        past = [np.maximum(np.arange(len(X)) - lag, 0) for lag in range(self.lags + 1)]
        return np.hstack([X[rows] for rows in past] + [U[rows] for rows in past[1:]])

    def after(self, full: Floats, u: Floats, x_next: Floats) -> Floats:
        """The full state one step on."""
        out = np.empty(self.size)
        shift_lags(full, u, self.n, self.lags, out)
        out[: self.n] = x_next
        return out

    def signed(self, x: Floats, near: Floats) -> Floats:
        """The same state, or rows of states, with the quaternion signed like the one in `near`."""
        return x if self.quaternion is None else signed_like(x, near, [slice(self.quaternion, self.quaternion + 4)])


@inline
def shift_lags(full: Floats, u: Floats, n: int, lags: int, out: Floats) -> None:
    """Write the lagged states and controls of the next full state."""
    if lags:
        controls = n * (1 + lags)
        copy(full, out[n:], n * lags)
        copy(u, out[controls:], len(u))
        copy(full[controls:], out[controls + len(u) :], len(u) * (lags - 1))


@inline
def at(array: Floats, t: int) -> int:
    """Where step t is in an array whose last entry holds from then on."""
    return min(t, len(array) - 1)


@inline
def copy(source: Floats, target: Floats, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@inline
def join(x: Floats, u: Floats, z: Floats) -> None:
    copy(x, z, len(x))
    copy(u, z[len(x) :], len(u))


def vector(name: str, values: Any, size: int | None = None) -> Floats:
    """A copy of the user's finite numbers, as a vector. A single number, a row or a column will do."""
    array = np.atleast_1d(floats(name, values).squeeze())
    if array.ndim != 1 or not (len(array) or size == 0) or size not in (None, len(array)):
        raise ProblemError(f"{name} must be a vector of {size or 'some'} numbers, and has shape {np.shape(values)}.")
    return finite(name, array).copy()


def finite(name: str, array: Floats) -> Floats:
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ProblemError(f"{name} must be finite, and holds {array[tuple(where)]} at {where}.")
    return array
