"""`steer`: what a controller does to a continuous system."""

import warnings
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tolman.api.loading import as_policy
from tolman.control.formulation import Cost, cost_function, stepper_of
from tolman.control.objective import results
from tolman.control.receding import RecedingHorizon
from tolman.control.result import ControlResult
from tolman.core.aliases import PolicyLike
from tolman.core.arrays import Floats, require_memory
from tolman.core.errors import ProblemError, whole
from tolman.core.files import PathLike
from tolman.core.policy import Policy
from tolman.core.progress import progress
from tolman.models.dynamics import DynamicsLike, as_dynamics
from tolman.models.rollout import next_states, roll_out_python
from tolman.models.stepping import vector

_ARRAY_OVERHEAD = 128  # bytes; each step's state and control are arrays of their own until the run ends


@dataclass(frozen=True, repr=False, eq=False)
class ClosedLoop(ControlResult):
    """One run under feedback, as `steer` returns it.

    Attributes
    ----------
    states : (T + 1, n) array
    controls : (T, m) array
    cost : float
        The sum of the steps' costs, undiscounted.
    steps : int
        T.
    violation : float or None
        Under `receding_horizon`, the most by which the run broke one of the policy's limits.
    warnings : str
        Which limit that was, and when.
    bounds, state_bounds : tuple of arrays
        Under `receding_horizon`, the policy's lows and highs.
    """

    derived: ClassVar = ("steps",)

    states: Floats
    controls: Floats
    cost: float
    violation: float | None = None
    warnings: str = ""
    bounds: tuple[Floats, ...] = ()
    state_bounds: tuple[Floats, ...] = ()

    @property
    def steps(self) -> int:
        return len(self.controls)

    def save(self, path: PathLike) -> None:
        """Write a table with a row for each state. The last has no control."""
        from tolman.core.export import frame, write_table

        columns = {f"x{i}": x for i, x in enumerate(self.states.T)}
        controls = {f"u{a}": [*u.tolist(), None] for a, u in enumerate(self.controls.T)}
        write_table(path, frame({"t": np.arange(self.steps + 1), **columns, **controls}))


def steer(policy: PolicyLike, dynamics: DynamicsLike, cost: Cost, x0: ArrayLike, *, steps: int) -> ClosedLoop:
    """Run a policy on a continuous system, and add up its costs.

    Parameters
    ----------
    policy
        A Policy, a result that has one (such as those of `lqr` and `optimize_trajectory`), a saved policy's file, or a
        function from the state to the control.
    dynamics
        A function (x, u) or (x, u, t) -> next x, a model from `identify`, or the file or `file.py:name` of either.
        These need not be the dynamics that the policy was made for.
    cost
        A function (x, u) or (x, u, t) -> the cost of one step.
    x0
        The first state.
    steps
        How many steps to run.

    Returns
    -------
    ClosedLoop
        The states, the controls and their total cost.

    Examples
    --------
    >>> import tolman
    >>> best = tolman.lqr(A=1, B=1, Q=1, R=1)
    >>> run = tolman.steer(best, lambda x, u: x + u, lambda x, u, t: x[0] ** 2 + u[0] ** 2, [1.0], steps=30)
    >>> round(run.cost, 3)  # the cost to go that LQR promised
    1.618
    """
    x, steps, given = vector("x0", x0), whole("steps", steps, 1), as_policy(policy)
    if not callable(given):
        raise ProblemError(f"policy must be a Policy, a result with one, or a function of the state: {policy!r:.60}.")
    if isinstance(given, Policy):
        given.reset()
    act = given if isinstance(given, Policy) else lambda x, t: given(x)
    u0 = vector("The control", act(x.copy(), 0))  # its size is needed to compile the functions
    stepper, layout = stepper_of(dynamics := as_dynamics(dynamics), x, u0)
    step_cost = cost_function(cost, x, u0)
    require_memory(f"A run of {steps:,} steps", steps * (24 * (layout.size + layout.m) + 3 * _ARRAY_OVERHEAD))

    def control(full: Floats, t: int) -> Floats:
        return vector("The control", act(full[: layout.n].copy(), t), layout.m) if t else u0

    def step(full: Floats, u: Floats, t: int) -> Floats:
        show(t)
        return vector(f"The state after step {t}", next_states(stepper, full[None], u[None], t))

    with progress("Steering", steps) as show:
        full_states, U = roll_out_python(step, control, layout.steady(x, u0), steps)
    X = full_states[:, : layout.n].copy()
    total = float(results(step_cost, X, U).sum())
    if not isinstance(given, RecedingHorizon):
        return ClosedLoop(X, U, total).made_with(dynamics)
    violation, broken = given.limits_broken(X, U)
    if note := broken and f"The run broke {broken}.":
        warnings.warn(note, stacklevel=2)
    return ClosedLoop(X, U, total, violation, note, *given.bounds_along(steps)).made_with(dynamics)
