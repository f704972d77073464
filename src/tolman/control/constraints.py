"""Limits that a trajectory must keep, as c ≤ 0: bounds on states, controls and their changes, and the user's own."""

import numpy as np

from tolman.control.bounds import BoundWindow
from tolman.control.derivatives import cost_expansion
from tolman.control.objective import results
from tolman.control.plant import Plant
from tolman.core.arrays import Bools, Floats
from tolman.core.user_functions import UserFunction
from tolman.models.jacobians import STEPS, difference_steps, linearized
from tolman.models.stepping import FunctionStepper


class Constraints:
    """Values have a row for each of the T + 1 states, and a column for each limit: first the bounds, then g(x, u, t).

    A value is −∞ where its limit does not apply. The first state is given, so limits on the state alone skip it. The
    last state has no control, so only those apply to it, and the user's only if they are defined `at_end`.
    """

    def __init__(
        self, plant: Plant, state_bounds: BoundWindow, function: UserFunction | None, on_control: Bools, at_end: bool
    ) -> None:
        layout, self.plant, self.state_bounds, self.function = plant.layout, plant, state_bounds, function
        variables = plant.names or [*(f"x{i}" for i in range(layout.n)), *(f"u{a}" for a in range(layout.m))]
        rows, names = [layout.present()], list(variables)
        if plant.rate_bounds is not None:
            rows.append(layout.control_change())
            names += [f"the change of {name}" for name in variables[layout.n :]]
        names = [f"the {side} bound on {name}" for side in ("upper", "lower") for name in names]
        may_be_finite = (each.finite_somewhere() for each in (state_bounds, plant.bounds))
        self._kept = np.isfinite(self._limits(*may_be_finite)[0])
        self.linear = np.vstack([*rows, *(-each for each in rows)])[self._kept]
        self.names = [*np.compress(self._kept, names), *(f"constraint {k}" for k in range(len(on_control)))]
        self.on_actuator = np.r_[self.linear[:, layout.size :].any(axis=1), np.zeros_like(on_control)]
        self.on_control = self.on_actuator | np.r_[np.zeros(len(self.linear), np.bool_), on_control]
        self._exempt = np.zeros((2, len(self.names)))
        self._exempt[0, ~self.on_control] = self._exempt[1, self.on_control] = np.inf
        self.at_end, self.steps = at_end, np.zeros(0)
        self.G = np.zeros((state_bounds.count, len(self.names), layout.size + layout.m))
        self.G[:, : len(self.linear)] = self.linear
        self.move_to(0)

    @property
    def needed(self) -> bool:
        """Bounds on the controls alone are kept without all this."""
        return self.plant.rate_bounds is not None or not self.on_actuator.all()

    def move_to(self, start_time: int) -> None:
        """The plant's bounds have been moved already."""
        if start_time == 0 or self.state_bounds.changes or self.plant.bounds.changes:
            self.state_bounds.move_to(start_time)
            self.limits = self._limits(*((each.low, each.high) for each in (self.state_bounds, self.plant.bounds)))
            self.limits = self.limits[:, self._kept]

    def values(self, X: Floats, U: Floats, start_time: int, limits: Floats | None = None) -> Floats:
        held, count = np.concatenate([U, U[-1:]]), len(self.linear)
        c = np.full((len(X), len(self.names)), -np.inf)
        c[:, :count] = np.concatenate([X, held], axis=1) @ self.linear.T - (self.limits if limits is None else limits)
        if self.function is not None:
            rows = len(U) + self.at_end
            c[:rows, count:] = results(self.function, X, held[:rows], start_time)
        c[:: len(U)] -= self._exempt
        return c

    def along_run(self, X: Floats, U: Floats) -> Floats:
        """The values along a run of any length from time 0, given its present states alone."""
        limits = self._limits(self.state_bounds.between(0, len(X)), self.plant.bounds.between(0, len(U)))[:, self._kept]
        return self.values(self.plant.layout.along(X, U), U, 0, limits)

    def calibrate(self, X: Floats, U: Floats, start_time: int) -> Floats:
        if self.function is not None:
            function, bounds = self.function, (self.plant.bounds.low, self.plant.bounds.high)
            at = X[:, : function.n], U, start_time
            self.steps = difference_steps(FunctionStepper(function), *at, 1, len(function.out), bounds)
        return self.steps

    def jacobians(self, X: Floats, U: Floats, start_time: int) -> Floats:
        """∂c/∂(x, u)"""
        if self.function is not None:
            layout, stepper, rows = self.plant.layout, FunctionStepper(self.function), len(U) + self.at_end
            within = self.plant.bounds.inside(U, self.steps[layout.n :])
            held, own = np.concatenate([within, within[-1:]])[:rows], self.G[:rows, len(self.linear) :]
            G = linearized(stepper, X[:, : layout.n], held, start_time, self.steps, len(self.function.out))
            own[..., : layout.n], own[..., layout.size :] = G[..., : layout.n], G[..., layout.n :]
        return self.G

    def curvature(self, X: Floats, U: Floats, start_time: int, multipliers: Floats) -> tuple[Floats, bool]:
        """The convex part of the Hessian of Σ λ g at each step, and whether it has a concave part too."""
        assert self.function is not None
        layout, steps = self.plant.layout, self.steps * STEPS[2] / STEPS[1]
        within = self.plant.bounds.inside(U, steps[layout.n :])
        H = cost_expansion(self.function, X, np.concatenate([within, within[-1:]]), start_time, steps, multipliers)[0]
        binding = multipliers.any(axis=1)
        values, vectors = np.linalg.eigh(np.nan_to_num(H[binding]) * steps * steps[:, None])  # free of units
        H[binding] = (vectors * values.clip(0)[:, None]) @ vectors.mT / steps / steps[:, None]
        H = H if layout.size == layout.n else layout.present().T @ H @ layout.present()
        return H, bool((values[:, 0] < -1e-3 * values[:, -1]).any())

    def worst(self, c: Floats) -> str:
        """The largest violation, in words."""
        t, k = np.unravel_index(c.argmax(), c.shape)
        return f"{self.names[k]} by {c[t, k]:.3g} at step {t:,}"

    def _limits(self, states: tuple[Floats, Floats], controls: tuple[Floats, Floats]) -> Floats:
        """The right-hand sides of all upper bounds and then all lower ones, with one row or a row for each state."""
        pairs = [
            np.reshape(pair, (2, -1, pair[0].shape[-1])) for pair in (states, controls, self.plant.rate_bounds) if pair
        ]
        times = np.arange(max(pairs[0].shape[1], pairs[1].shape[1] + (controls[0].ndim == 2)))
        low, high = np.concatenate([pair[:, np.minimum(times, pair.shape[1] - 1)] for pair in pairs], axis=2)
        return np.hstack([high, -low])
