"""Receding-horizon control: plan ahead from where the system is, take the first control, and plan again."""

import functools
import warnings
from collections import deque
from typing import Any, Self

import numpy as np

from tolman.control.feedback import LagBuffer, within_rate
from tolman.control.formulation import ControlProblem
from tolman.control.sqp import ConstrainedLQR
from tolman.core.arrays import Floats
from tolman.core.episode_memory import EpisodeMemory
from tolman.core.errors import FileError, whole
from tolman.core.policy import Policy
from tolman.core.saved import Saved
from tolman.core.user_functions import captured_values
from tolman.models.dynamics import Dynamics
from tolman.models.rollout import next_states

_FIRST_PASSES, _TOL = 500, 1e-6
_RECENT, _GAIN = 5, 0.2  # of the disturbance's estimate


class DisturbanceObserver:
    """Estimates the lasting part of a model's error, which is then added to it (offset-free predictive control).

    The estimate follows the median of the recent errors, so that a single push is not expected to repeat.
    """

    def __init__(self, estimate: Floats) -> None:
        self.estimate = estimate
        self.errors: deque[Floats] = deque(maxlen=_RECENT)

    def reset(self) -> None:
        self.estimate[:] = 0.0
        self.errors.clear()

    def observe(self, innovation: Floats) -> None:
        """`innovation` is the state, less its prediction under the present estimate."""
        self.errors.append(innovation + self.estimate)
        if len(self.errors) == _RECENT:
            self.estimate += _GAIN * (np.sort(self.errors, axis=0)[_RECENT // 2] - self.estimate)


class RecedingState:
    """One episode's solver, with what it remembers from step to step."""

    def __init__(self, problem: ControlProblem, passes: int, offset_free: bool) -> None:
        self.problem, self.passes, self.offset_free = problem, passes, offset_free
        self._compile()
        self._predicted: Floats = problem.x0
        self.lags, self.resting = LagBuffer(self.optimiser.plant.layout), problem.resting_control(self.optimiser.plant)
        self.reset()

    def reset(self) -> None:
        self.lags.last, self.t, self.warned = None, 0, set[str]()
        self.observer.reset()

    def control(self, observation: Any, t: int) -> Floats:
        if changed := self._captured != captured_values(self.problem.functions):
            self._compile()
        optimiser, follows = self.optimiser, self.lags.last is not None and t == self.t
        plant, n = optimiser.plant, optimiser.plant.layout.n
        full = self.lags.full_state(observation, t, optimiser.X[1], self.resting)
        if follows and self.offset_free:
            self.observer.observe(full[:n] - self._predicted[:n])
        optimiser.move_to(t)
        if self.lags.last is None or changed:
            optimiser.start(full, self.problem.u_init)
            optimiser.solve(_FIRST_PASSES, _TOL)
        else:
            optimiser.shift(full)
            optimiser.improve(self.passes, _TOL)
        u, self._predicted = optimiser.U[0].copy(), optimiser.X[1]
        if plant.rate_bounds is not None:
            low, high = np.atleast_2d(plant.bounds.low)[0], np.atleast_2d(plant.bounds.high)[0]
            u = within_rate(u, full[plant.layout.last_control], plant.rate_bounds).clip(low, high)
            self._predicted = next_states(plant.dynamics, full[None], u[None], t)[0]
        self._warn(t)
        self.lags.last, self.t = (full, u.copy()), t + 1
        return np.asarray(u)

    def _compile(self) -> None:
        self._captured, self.optimiser = captured_values(self.problem.functions), self.problem.optimiser()
        self.observer = DisturbanceObserver(self.optimiser.plant.dynamics.disturbance)  # type: ignore[attr-defined]

    def _warn(self, t: int) -> None:
        """Once in an episode for each cause."""
        optimiser, model, found = self.optimiser, self.problem.dynamics, {}
        if broken := optimiser.broken():
            found["limits"] = (
                f"No plan was found that keeps the limits. The one that breaks them least breaks {broken}."
            )
        if isinstance(model, Dynamics) and "range" not in self.warned:
            found["range"] = model.extrapolation(optimiser.X[:, : model.layout.n], optimiser.U)
        for cause, text in found.items():
            if text and cause not in self.warned:
                self.warned.add(cause)
                warnings.warn(f"At t = {t:,}: {text}", stacklevel=4)


class RecedingHorizon(Policy):
    """The policy that `receding_horizon` returns. Call it as `policy(x, t)`; `t=0` or `reset()` starts an episode.

    Each search is warm-started from the last plan, shifted by a step, so a few passes keep it near the optimum.

    Attributes
    ----------
    violation : float
        The most by which the latest plan breaks a limit.
    disturbance : (n,) array
        The estimate of what the dynamics leave out of each step.
    """

    kind = "receding-horizon-policy"

    def __init__(self, problem: ControlProblem, passes: int, offset_free: bool) -> None:
        self._problem = problem
        self._memory = EpisodeMemory(functools.partial(RecedingState, problem, passes, offset_free))

    @property
    def violation(self) -> float:
        state = self._memory.get()
        return 0.0 if state.lags.last is None else state.optimiser.violation()

    @property
    def disturbance(self) -> Floats:
        return self._memory.get().observer.estimate.copy()

    def reset(self, seed: int | None = None) -> None:
        self._memory.get(starting=True).reset()

    def __call__(self, observation: Any, t: int | None = None, mask: Any = None) -> Floats:
        if t is not None and whole("t", t) == 0:
            self.reset()
        state = self._memory.get()
        return state.control(observation, state.t if t is None else int(t))

    def limits_broken(self, states: Floats, controls: Floats) -> tuple[float, str]:
        """The most by which a run from time 0 breaks a limit, and where; or no text if it keeps them all."""
        optimiser = self._memory.get().optimiser
        if not isinstance(optimiser, ConstrainedLQR):
            return 0.0, ""
        c = optimiser.constraints.along_run(states, controls)
        return max(float(c.max()), 0.0), optimiser.describe(c)

    def bounds_along(self, steps: int) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
        """The lows and the highs of the controls, and of the states, in a run of so many steps from time 0."""
        optimiser = self._memory.get().optimiser
        of_states = (
            optimiser.constraints.state_bounds.between(0, steps + 1) if isinstance(optimiser, ConstrainedLQR) else ()
        )
        return optimiser.plant.bounds.between(0, steps), of_states

    def to_saved(self) -> Saved:
        raise FileError("A receding-horizon policy runs your cost function, and a saved file holds no code.")

    @classmethod
    def from_saved(cls, content: Saved) -> Self:
        raise FileError("A receding-horizon policy cannot be saved or loaded.")

    def __repr__(self) -> str:
        return f"RecedingHorizon({len(self._problem.u_init):,} steps ahead)"
