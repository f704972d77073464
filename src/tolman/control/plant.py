"""The controlled system as trajectory optimisation sees it: its dynamics, their Jacobians, and its controls' bounds."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tolman.control.bounds import BoundWindow
from tolman.core.arrays import Floats
from tolman.core.user_functions import UserFunction
from tolman.jit.compiled import part
from tolman.models.jacobians import difference_steps, linearized
from tolman.models.stepping import StateLayout, Stepper, shift_lags


@part
class CorrectedStepper(NamedTuple):
    """A model, plus an estimate of its error. One that has no lags may be given one, to remember the last control."""

    model: Stepper
    size: int  # of the model's own full state
    disturbance: Floats

    def step(self, x: Floats, u: Floats, t: int, out: Floats) -> None:
        self.model.step(x[: self.size], u, t, out[: self.size])
        for i in range(len(self.disturbance)):
            out[i] += self.disturbance[i]
        if len(x) > self.size:
            shift_lags(x, u, self.size, 1, out)


@dataclass
class Plant:
    dynamics: Stepper
    layout: StateLayout
    bounds: BoundWindow
    supplied: UserFunction | None = None  # the user's Jacobians
    rate_bounds: tuple[Floats, Floats] | None = None
    names: list[str] | None = None  # of a learned model's states and controls
    steps: Floats = field(default_factory=lambda: np.zeros(0))  # of the differences

    def calibrate(self, X: Floats, U: Floats, start_time: int) -> Floats:
        """Choose the steps of the differences for this trajectory, and return them."""
        if self.supplied is None:
            bounds = self.bounds.low, self.bounds.high
            self.steps = difference_steps(self.dynamics, X, U, start_time, 1, self.layout.size, bounds)
        return self.steps

    def jacobians(self, X: Floats, U: Floats, start_time: int) -> Floats:
        """Along a trajectory. Supplied ones are filled in one step at a time, by the backward pass."""
        if self.supplied is not None:
            return self.supplied.out.reshape(1, self.layout.size, -1)
        within = self.bounds.inside(U, self.steps[self.layout.size :])
        return linearized(self.dynamics, X, within, start_time, self.steps)
