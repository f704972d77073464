"""What trajectory optimisation minimises, when the user writes it as functions."""

from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import numpy as np

from tolman.control.bounds import BoundWindow
from tolman.control.derivatives import cost_expansion
from tolman.core.arrays import Floats
from tolman.core.user_functions import UserFunction
from tolman.jit.compiled import hot_kernel
from tolman.models.jacobians import difference_steps
from tolman.models.stepping import FunctionStepper, StateLayout, copy

Expansion: TypeAlias = tuple[Floats, Floats, Floats, Floats]
"""The Hessians and gradients in (x, u) along a trajectory, and those of the final cost in x."""

_NO_CONTROL = np.zeros((1, 0))


class Objective(Protocol):
    """Its arguments are T + 1 full states and T controls, and the time of the first step."""

    @property
    def supplied(self) -> UserFunction | None:
        """What fills in H and g for one step at a time, if `expand` leaves that to the backward pass."""

    def total(self, X: Floats, U: Floats, start_time: int) -> float: ...

    def expand(self, X: Floats, U: Floats, start_time: int) -> Expansion: ...

    def calibrate(self, X: Floats, U: Floats, start_time: int) -> Floats:
        """Choose the steps of any differences for this trajectory, and return them."""


@dataclass
class FunctionCost:
    """Σₜ cost(x, u, t) + Δuᵀ S Δu + final(x). The functions see the present state, and none of a model's lags."""

    cost: UserFunction
    final: UserFunction | None
    derivatives: UserFunction | None  # its output is H, with g as one more row
    rate_weights: Floats | None  # S
    layout: StateLayout
    bounds: BoundWindow
    streaming: bool  # whether supplied derivatives are left to the backward pass, since nothing is added to them
    steps: Floats = field(default_factory=lambda: np.zeros(0))
    final_steps: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def supplied(self) -> UserFunction | None:
        return self.derivatives if self.streaming else None

    def total(self, X: Floats, U: Floats, start_time: int) -> float:
        total = results(self.cost, X, U, start_time).sum()
        if self.final is not None:
            total += results(self.final, X[-1:], _NO_CONTROL)[0, 0]
        if self.rate_weights is not None:
            change = U - X[:-1, self.layout.last_control]
            total += np.vdot(change @ self.rate_weights, change)
        return float(total)

    def calibrate(self, X: Floats, U: Floats, start_time: int) -> Floats:
        present, bounds = X[:, : self.layout.n], (self.bounds.low, self.bounds.high)
        if self.derivatives is None:
            self.steps = difference_steps(FunctionStepper(self.cost), present, U, start_time, 2, 1, bounds)
        if self.final is not None:
            self.final_steps = difference_steps(FunctionStepper(self.final), present[-1:], _NO_CONTROL, 0, 2, 1)
        return np.concatenate([self.steps, self.final_steps])

    def expand(self, X: Floats, U: Floats, start_time: int) -> Expansion:
        n, size = self.layout.n, self.layout.size
        H, g = self._running(X, U, start_time)
        if self.rate_weights is not None:
            change = self.layout.control_change()
            H += 2 * change.T @ self.rate_weights @ change
            g += 2 * (U - X[:-1, self.layout.last_control]) @ self.rate_weights @ change
        P, p = np.zeros((size, size)), np.zeros(size)
        if self.final is not None:
            (P[:n, :n],), (p[:n],) = cost_expansion(self.final, X[-1:], _NO_CONTROL, 0, self.final_steps)
        return H, g, P, p

    def _running(self, X: Floats, U: Floats, start_time: int) -> tuple[Floats, Floats]:
        n, m, size = self.layout.n, self.layout.m, self.layout.size
        if self.derivatives is not None:
            flat = self.derivatives.out if self.streaming else results(self.derivatives, X, U, start_time)
            both = flat.reshape(-1, size + m + 1, size + m)
            return np.ascontiguousarray(both[:, :-1]), np.ascontiguousarray(both[:, -1])
        within = self.bounds.inside(U, self.steps[n:])
        H, g = cost_expansion(self.cost, X, within, start_time, self.steps)
        if self.bounds.finite:
            g += np.matvec(H[:, :, n:], U - within)
        if size == n:
            return H, g
        embedding = self.layout.present()
        return embedding.T @ H @ embedding, g @ embedding


def results(function: UserFunction, X: Floats, U: Floats, start_time: int = 0, timed: bool = True) -> Floats:
    """function(x, u, t) for each row of U, as a row. The rows are steps in time, or else all at `start_time`."""
    out = np.empty((len(U), len(function.out)))
    _results(function, X, U, start_time, timed, out)
    return out


@hot_kernel
def _results(function: UserFunction, X: Floats, U: Floats, start_time: int, timed: bool, out: Floats) -> None:
    for row in range(len(U)):
        function.run(X[row], U[row], start_time + row * timed)
        copy(function.out, out[row], len(function.out))
