"""Constrained trajectory optimisation: iterative LQR as sequential quadratic programming with an ℓ₁ penalty (Fletcher).

Each pass solves its linear-quadratic problem under the linearised limits, and the line search lowers the cost plus a
multiple of each violation. The penalty rises until there is no violation, or until that can fall no further.
"""

from dataclasses import replace

import numpy as np

from tolman.control.constraints import Constraints
from tolman.control.ddp import IterativeLQR, OptimizedTrajectory
from tolman.control.interior_point import COLUMNS, MULTIPLIER, Inequalities, solve_with_limits
from tolman.control.objective import Expansion, Objective, results
from tolman.control.plant import Plant
from tolman.control.riccati import Stages
from tolman.core.arrays import Floats, require_memory
from tolman.jit.compiled import hot_kernel

_GROWTH, _MOST_PENALTY = 10.0, 1e5  # of the penalty, which starts at the first plan's cost for one unit of a limit
_ACTUATOR = 1e3  # the factor on the penalty for a bound on a control or on its rate
_TOLERANCE, _ROUGH = 5e-7, 1e-3
_BINDING = 1e-6  # the share of the cost that one unit of a limit must be worth
_PERTURB_EVERY = 5  # steps of a receding horizon, while its plan touches an obstacle
_MOST_PASSES = 50  # in one step of a receding horizon


class Merit:
    """An objective, plus each violation times its weight."""

    supplied = None

    def __init__(self, cost: Objective, constraints: Constraints) -> None:
        self.cost, self.constraints, self.weights = cost, constraints, np.zeros(constraints.G.shape[:2])
        self._last: tuple[Floats | None, float, Floats] = None, 0.0, self.weights

    def parts(self, X: Floats, U: Floats, start_time: int) -> tuple[float, Floats]:
        """The cost alone, and the constraints' values. Those of the last roll-out are kept."""
        if self._last[0] is not X:
            self._last = X, self.cost.total(X, U, start_time), self.constraints.values(X, U, start_time)
        return self._last[1:]

    def total(self, X: Floats, U: Floats, start_time: int) -> float:
        cost, c = self.parts(X, U, start_time)
        return cost + float(np.vdot(self.weights, np.maximum(c, 0.0)))

    def expand(self, X: Floats, U: Floats, start_time: int) -> Expansion:
        return self.cost.expand(X, U, start_time)

    def calibrate(self, X: Floats, U: Floats, start_time: int) -> Floats:
        return np.concatenate([each.calibrate(X, U, start_time) for each in (self.cost, self.constraints)])


class ConstrainedLQR(IterativeLQR):
    def __init__(self, plant: Plant, cost: Objective, constraints: Constraints, steps: int) -> None:
        self.merit, self.constraints = Merit(cost, constraints), constraints
        super().__init__(plant, self.merit, steps)
        (rows, count, size), far = constraints.G.shape, np.full((1, plant.layout.m), np.inf)
        require_memory(f"The limits on {steps:,} steps", 8 * rows * count * (size + 10))
        self.point, self.z = np.zeros((rows, count, len(COLUMNS))), np.zeros((rows, size))
        self.work = Stages(
            self.z[None], np.zeros((1, 0)), np.zeros((steps, size, size)), np.zeros((steps, size)), -far, far
        )
        self.units = self.base_penalties = self.tolerances = np.ones(count)
        self.at_obstacle = False
        self.history: list[float] = []  # the cost alone, after each pass
        self.scale, self.penalty, self.tol = 0.0, 1.0, _ROUGH  # the first plan's cost, and the factor on all penalties
        self.warm = False  # whether `point` holds the last pass's multipliers
        self.is_recoverable = False  # whether the last pass predicted a clearly smaller violation

    def move_to(self, start_time: int) -> None:
        super().move_to(start_time)
        self.constraints.move_to(start_time)

    def start(self, x0: Floats, controls: Floats, guess: Floats | None = None) -> None:
        self.merit.weights[:], self.warm = 0.0, False
        super().start(x0, controls, guess)

    def shift(self, x0: Floats) -> None:
        self.point[:-2], self.merit.weights[:] = self.point[1:-1], 0.0  # multipliers at the horizon's end stay there
        super().shift(x0)
        if self.at_obstacle and self.start_time % _PERTURB_EVERY == 0:
            self.U = self._perturbed()
            self._begin(x0, 0.0)

    def solve(self, passes: int, tol: float) -> OptimizedTrajectory:
        self._choose_units()
        first, self.history = self._parts()[0], []
        plan, bounds = super().solve(passes, tol), self.constraints.state_bounds
        costs = [first, *self.history[: len(plan.costs) - 1]]  # without those of a second try that was no better
        plan = replace(plan, cost=self._parts()[0], initial_cost=first, costs=np.array(costs))
        converged = plan.converged and self._is_feasible()
        return replace(plan, converged=converged, violation=self.violation(), state_bounds=(bounds.low, bounds.high))

    def descend(self, passes: int, tol: float) -> bool:
        """While a limit is broken, a rough minimum is enough to show that the penalty must rise."""
        self.tol, most = tol, self.passes + passes
        while (settled := super().descend(most - self.passes, tol)) and self._can_raise_penalty():
            self.penalty *= _GROWTH
        return settled

    def improve(self, passes: int, tol: float) -> None:
        self.history, self.tol = [], tol
        super().improve(passes, tol)
        while not self._is_feasible() and self.passes < _MOST_PASSES and not self.descend(1, tol):
            pass

    def violation(self) -> float:
        return max(float(self._parts()[1].max()), 0.0)

    def broken(self) -> str:
        return self.describe(self._parts()[1])

    def describe(self, c: Floats) -> str:
        """The largest of these values that is beyond its tolerance, in words."""
        beyond = c > self.tolerances
        return self.constraints.worst(np.where(beyond, c, -np.inf)) if beyond.any() else ""

    def _sweep(self, stages: Stages, final: tuple[Floats, Floats], damping: float) -> float:
        if stages.c.size:  # the first law about a guess
            return super()._sweep(stages, final, damping)
        (cost, c), G = self._parts(), self.constraints.jacobians(self.X, self.U, self.start_time)
        F, penalties = stages.F, self.penalty * self.base_penalties
        if (supplied := self.plant.supplied) is not None:
            F = results(supplied, self.X, self.U, self.start_time).reshape(-1, *F.shape[1:])
        stages, final = self._with_curvature(stages, final)
        limits = Inequalities(c, G, penalties, self.units, self.scale / len(self.U), self.point, self.z)
        self.slack = 0.3 * min(max(self.tol, 1e-10), 1e-6) * max(abs(cost), 1e-4 * self.scale)
        stages, work = stages._replace(F=F), self.work._replace(F=F)
        reduction = solve_with_limits(self.riccati, stages, final, work, limits, damping, self.slack, self.warm)
        self.warm = bool(np.isfinite(reduction))
        if not self.warm:
            return np.nan
        violation, predicted = _update_weights(limits, self.merit.weights)
        self.costs[-1], self.is_recoverable = cost + violation, predicted < 0.9 * violation
        return reduction + violation - predicted

    def _with_curvature(self, stages: Stages, final: tuple[Floats, Floats]) -> tuple[Stages, tuple[Floats, Floats]]:
        """Add that of the user's constraints which bound in the last pass."""
        own, n = slice(len(self.constraints.linear), None), len(final[1])
        multipliers = self.point[:, own, MULTIPLIER]
        binds = (multipliers * self.units[own] > _BINDING * self.scale) & np.isfinite(self._parts()[1][:, own])
        self.at_obstacle = False
        if not (self.warm and binds.any()):
            return stages, final
        H, self.at_obstacle = self.constraints.curvature(self.X, self.U, self.start_time, multipliers * binds)
        return stages._replace(H=stages.H + H[:-1]), (final[0] + H[-1, :n, :n], final[1])

    def _may_be_saddle(self) -> bool:
        """A plan that meets an obstacle head on has no reason to prefer either side."""
        return self.concave or self.at_obstacle

    def _negligible(self, tol: float) -> float:
        if not self._is_feasible() and self.is_recoverable:
            return -np.inf
        wanted = max(tol, _ROUGH) * abs(self.costs[-1]) if self._can_raise_penalty() else tol * abs(self._parts()[0])
        return wanted + self.slack + 1e-13 * abs(self.costs[-1])

    def _line_search(self, reduction: float) -> float:
        if step := super()._line_search(reduction):
            self.history.append(self._parts()[0])
        return step

    def _is_feasible(self) -> bool:
        return bool((self._parts()[1] <= self.tolerances).all())

    def _can_raise_penalty(self) -> bool:
        return self.penalty < _MOST_PENALTY and not self._is_feasible()

    def _choose_units(self) -> None:
        """Each constraint's unit is its size, or its change in a step, where it comes closest to being broken."""
        cost, c = self._parts()
        closest = c.argmax(axis=0), np.arange(c.shape[1])
        c = np.nan_to_num(np.where(np.isfinite(c), c, c[closest]), neginf=0.0)
        sizes = np.maximum(np.abs(c), np.abs(np.gradient(c, axis=0)))
        largest = np.where(sizes.any(axis=0), sizes.max(axis=0), 1.0)
        self.units = np.where(sizes[closest] > 1e-4 * largest, sizes[closest], largest)
        self.scale, self.penalty = abs(cost) or 1.0, 1.0
        self.base_penalties = np.where(self.constraints.on_actuator, _ACTUATOR, 1.0) * self.scale / self.units
        self.tolerances = np.maximum(_TOLERANCE * np.minimum(self.units, 1.0), 1e-11 * self.units)

    def _parts(self) -> tuple[float, Floats]:
        return self.merit.parts(self.X, self.U, self.start_time)


@hot_kernel
def _update_weights(limits: Inequalities, weights: Floats) -> tuple[float, float]:
    """Keep each weight above its multiplier (Powell). Returns the weighted violation now, and after the linear step."""
    now = after = 0.0
    for t in range(len(weights)):
        for k in range(len(limits.penalties)):
            wanted, linear = min(2 * limits.point[t, k, MULTIPLIER], limits.penalties[k]), limits.c[t, k]
            weights[t, k] = max(wanted, (weights[t, k] + wanted) / 2)
            for i in range(limits.z.shape[1]):
                linear += limits.G[t, k, i] * limits.z[t, i]
            now += weights[t, k] * max(limits.c[t, k], 0.0)
            after += weights[t, k] * max(linear, 0.0)
    return now, after
