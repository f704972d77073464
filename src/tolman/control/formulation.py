"""Checks a control problem given as functions or with a learned model, and builds its compiled parts."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tolman.control.bounds import Bounds, BoundWindow, TimedBounds, limits
from tolman.control.constraints import Constraints
from tolman.control.ddp import IterativeLQR
from tolman.control.objective import FunctionCost, results
from tolman.control.plant import CorrectedStepper, Plant
from tolman.control.quadratic import weights
from tolman.control.sqp import ConstrainedLQR
from tolman.core.arrays import Floats, floats
from tolman.core.errors import ProblemError, SettingError, unknown
from tolman.core.user_functions import UserFunction, user_function
from tolman.jit.capture import is_time
from tolman.models.dynamics import Dynamics
from tolman.models.jacobians import STEPS, linearized
from tolman.models.stepping import FunctionStepper, StateLayout, Stepper, finite, vector

Cost: TypeAlias = Callable[[Floats, Floats, int], float] | Callable[[Floats, Floats], float]
"""(x, u) or (x, u, t) -> the cost of one step."""

Constraint: TypeAlias = Callable[..., ArrayLike]
"""(x, u) or (x, u, t) -> one or more numbers, each of which must be at most 0."""

Derivatives: TypeAlias = Callable[..., Sequence[ArrayLike]]
"""Takes the arguments of the function that it differentiates, and returns several derivatives."""


@dataclass(frozen=True)
class ControlProblem:
    """The arguments that `optimize_trajectory` and `receding_horizon` share. `dynamics` is a function or a model."""

    dynamics: Any
    cost: Cost
    x0: Floats
    u_init: Floats
    final_cost: Callable[[Floats], float] | None = None
    bounds: TimedBounds | None = None
    state_bounds: TimedBounds | None = None
    constraints: Constraint | None = None
    rate_bounds: Bounds | None = None
    rate_cost: ArrayLike | None = None
    previous_control: ArrayLike | None = None
    jacobians: Derivatives | None = None
    cost_derivatives: Derivatives | None = None

    @property
    def functions(self) -> list[Any]:
        """Those that are compiled."""
        given = self.dynamics, self.cost, self.final_cost, self.constraints, self.jacobians, self.cost_derivatives
        return [each for each in given if callable(each)]

    def optimiser(self) -> IterativeLQR:
        """A solver for trajectories as long as `u_init`. The functions are checked and compiled at the start."""
        steps, m = self.u_init.shape
        bounds = BoundWindow("bounds", self._by_position("bounds", "control_names"), m, steps)
        u = bounds.clip(self.u_init)[0]
        plant = self._plant(bounds, u)
        if any(limit is not None for limit in (self.state_bounds, self.constraints, self.rate_bounds)):
            constraints = self._constraints(plant, u)
            if constraints.needed:
                return ConstrainedLQR(plant, self._cost(plant, u, streaming=False), constraints, steps)
        return IterativeLQR(plant, self._cost(plant, u, streaming=self.rate_cost is None), steps)

    def resting_control(self, plant: Plant) -> Floats:
        """The control before the first step."""
        if self.previous_control is None:
            return np.array(plant.bounds.clip(self.u_init)[0])
        if not plant.layout.lags:
            raise SettingError("previous_control plays a part only with rate_bounds, rate_cost or a model with lags.")
        return vector("previous_control", self.previous_control, plant.layout.m)

    def _by_position(self, setting: str, variables: str) -> Any:
        """That setting's bounds as (low, high), if they were given by the names of a learned model's variables."""
        if not isinstance(given := getattr(self, setting), Mapping):
            return given
        if not isinstance(self.dynamics, Dynamics):
            raise SettingError(f"{setting} can go by name only with a model from identify. Give (low, high).")
        names = getattr(self.dynamics, variables)
        for name in given.keys() - {*names}:
            raise unknown(variables.removesuffix("_names"), name, names)
        return np.hstack([limits(given.get(name), 1, f"{setting}[{name!r}]") for name in names])

    def _plant(self, bounds: BoundWindow, u: Floats) -> Plant:
        model, own = stepper_of(self.dynamics, self.x0, u)
        remembers = self.rate_bounds is not None or self.rate_cost is not None
        layout, n, m = replace(own, lags=max(own.lags, int(remembers))), own.n, own.m
        plant = Plant(CorrectedStepper(model, own.size, np.zeros(n)), layout, bounds)
        if isinstance(self.dynamics, Dynamics):
            plant.names = self.dynamics.state_names + self.dynamics.control_names
        if self.rate_bounds is not None:
            plant.rate_bounds = limits(self._by_position("rate_bounds", "control_names"), m, "rate_bounds")
        if self.jacobians is None:
            return plant
        if isinstance(self.dynamics, Dynamics):
            raise SettingError("jacobians are for dynamics that you wrote. A learned model has its own.")
        arguments, size = _arguments_of(self.jacobians), layout.size
        shapes, places = [(n, n), (n, m)], [(0, 0), (0, size)]
        plant.supplied = user_function(
            "jacobians", self.jacobians, arguments, self.x0, u, shapes, places, (size, size + m)
        )
        if layout.lags:  # the lagged state and control are copies of the present ones
            plant.supplied.out.reshape(size, -1)[n:] = layout.present()
        x, u = _nearby(self.x0, u, bounds)
        A, B = np.hsplit(linearized(model, x[None], u[None])[0], [n])
        _require_close("jacobians", self.jacobians(*(x, u, 0)[: arguments.count(",") + 1]), {"A": A, "B": B})
        return plant

    def _cost(self, plant: Plant, u: Floats, *, streaming: bool) -> FunctionCost:
        """`cost_derivatives` gives (lx, lu, lxx, luu, lux). The Hessians may be approximate."""
        x, n, m, size = self.x0, plant.layout.n, plant.layout.m, plant.layout.size
        running = cost_function(self.cost, x, u)
        final = None if self.final_cost is None else user_function("final_cost", self.final_cost, "x", x, u[:0], [()])
        rate = None if self.rate_cost is None else weights("rate_cost", self.rate_cost, m)[0]
        cost = FunctionCost(running, final, None, rate, plant.layout, plant.bounds, streaming)
        if (given := self.cost_derivatives) is not None:
            shapes, frame = [(n,), (m,), (n, n), (m, m), (m, n)], (size + m + 1, size + m)
            places = [(size + m, 0), (size + m, size), (0, 0), (size, size), (size, 0)]
            arguments = _arguments_of(given, if_unknown="x, u, t")
            cost.derivatives = user_function("cost_derivatives", given, arguments, x, u, shapes, places, frame)
            x, u = _nearby(x, u, plant.bounds)
            g = linearized(FunctionStepper(running), x[None], u[None], 0, np.full(n + m, STEPS[2]), outputs=1)[0, 0]
            _require_close("cost_derivatives", _called(given, arguments, x, u, 0), {"lx": g[:n], "lu": g[n:]})
        return cost

    def _constraints(self, plant: Plant, u: Floats) -> Constraints:
        steps, given = len(self.u_init), self._by_position("state_bounds", "state_names")
        state_bounds = BoundWindow("state_bounds", given, len(self.x0), steps + 1)
        if self.constraints is None:
            return Constraints(plant, state_bounds, None, np.zeros(0, np.bool_), at_end=False)
        arguments = _arguments_of(self.constraints, if_unknown="x, u, t")
        function = user_function("constraints", self.constraints, arguments, self.x0, u, None)
        # A constraint limits the control if, at some time and at or near the first state, other controls change it.
        perturbation = np.cos(np.arange(self.u_init.size) + 1.0).reshape(self.u_init.shape)
        trials = [plant.bounds.clip(u + size * perturbation) for size in (0, 1, -1, 1e3, -1e3)]
        on_control = np.zeros(len(function.out), np.bool_)
        for x in (self.x0, _nearby(self.x0, u, plant.bounds)[0]):
            first, *others = (results(function, np.tile(x, (steps, 1)), U) for U in trials)
            on_control |= (np.abs(others - first) > 0).any(axis=(0, 1))
        try:
            _called(self.constraints, arguments, self.x0.copy(), u.copy(), steps)
        except LookupError:  # it reads a forecast that has a row for each control
            return Constraints(plant, state_bounds, function, on_control, at_end=False)
        return Constraints(plant, state_bounds, function, on_control, at_end=True)


def stepper_of(dynamics: Any, x: Floats, u: Floats) -> tuple[Stepper, StateLayout]:
    if not isinstance(dynamics, Dynamics):
        function = user_function("dynamics", dynamics, _arguments_of(dynamics), x, u, [x.shape])
        return FunctionStepper(function), StateLayout(len(x), len(u))
    dynamics.layout.require(len(x), len(u))
    return dynamics.stepper(), dynamics.layout


def cost_function(cost: Cost, x: Floats, u: Floats) -> UserFunction:
    return user_function("cost", cost, _arguments_of(cost, if_unknown="x, u, t"), x, u, [()])


def takes_time(function: Any) -> bool:
    """Whether it has a third argument that is required, or is called t. So f(x, u, dt=0.1) does not."""
    return any(map(is_time, _parameters(function)[2:3]))


def _parameters(function: Any) -> list[inspect.Parameter]:
    """Those that are not keywords alone."""
    try:
        every = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # calling it will name the mistake
        return []
    return [each for each in every if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)]


def _arguments_of(function: Any, if_unknown: str = "x, u") -> str:
    if len(_parameters(function)) < 2:  # as in f(*arguments)
        return if_unknown
    return "x, u, t" if takes_time(function) else "x, u"


def _called(function: Any, arguments: str, x: Floats, u: Floats, t: int) -> Any:
    return function(x, u, t) if arguments.endswith("t") else function(x, u)


def sequence(name: str, rows: Any, width: str = "m") -> Floats:
    """The user's (count, width) array. A vector is a single column."""
    array = finite(name, floats(name, rows))
    if array.ndim not in (1, 2) or not array.size:
        raise ProblemError(f"{name} must have rows of {width} numbers, and has shape {array.shape}.")
    return array.reshape(len(array), -1).copy()


def _nearby(x: Floats, u: Floats, bounds: BoundWindow) -> tuple[Floats, Floats]:
    """A point off the start, which is often all zeros and so hides most mistakes."""
    x, u = (v + 0.01 * np.cos(np.arange(len(v))) ** 2 for v in (x, u))
    return x, bounds.inside(u[None], STEPS[2])[0]


def _require_close(name: str, given_results: Any, differenced: dict[str, Floats]) -> None:
    for result, (what, found) in zip(given_results, differenced.items(), strict=False):
        given = np.reshape(result, found.shape)
        wrong = np.abs(given - found) > 0.01 * np.abs(found) + 1e-5 * (1 + np.abs(found).max())
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            raise ProblemError(
                f"{name} is wrong near the start: {what}{list(at)} is {given[at]:.6g}, and differences give "
                f"{found[at]:.6g}. Correct it, or leave it out."
            )
