"""The verbs of continuous control. Each minimises a cost, for states x of n numbers and controls u of m."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tolman.control import fitted_values, formulation
from tolman.control.bounds import Bounds, TimedBounds
from tolman.control.ddp import OptimizedTrajectory
from tolman.control.fitted_values import FittedValues, GreedyControl, SampledOutcomes
from tolman.control.formulation import Constraint, ControlProblem, Cost, Derivatives
from tolman.control.objective import results
from tolman.control.receding import RecedingHorizon
from tolman.control.regulator import Regulator, regulator
from tolman.control.sqp import ConstrainedLQR
from tolman.control.trim import regulator_at_trim
from tolman.core.arrays import Floats
from tolman.core.errors import ProblemError, SettingError, flag, number, pick, whole
from tolman.jit.threads import one_blas_thread
from tolman.models import bases
from tolman.models.dynamics import Dynamics, DynamicsLike, as_dynamics
from tolman.models.rollout import next_states
from tolman.models.stepping import finite, vector


def lqr(
    A: ArrayLike | Dynamics,
    B: ArrayLike | None = None,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    *,
    N: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    target: ArrayLike | None = None,
    control_target: ArrayLike | None = None,
    horizon: int | None = None,
    final: ArrayLike | None = None,
    discount: float = 1.0,
    bounds: Bounds | None = None,
    continuous: bool = False,
    dt: float | None = None,
) -> Regulator:
    """The linear-quadratic regulator: the law that minimises Σ xᵀQ x + uᵀR u + 2 xᵀN u, for x′ = A x + B u + offset.

    Any matrix, offset or target may have a first axis for time, which sets the horizon. `target` then has one more row.

    Parameters
    ----------
    A, B
        The (n, n) and (n, m) matrices of the dynamics. Or give a model from `identify` as A, without B, N or offset:
        it is linearised at `target`, under the trim control that best holds it there.
    Q, R
        The (n, n) and (m, m) weights of the state and the control. A number or a vector stands for a diagonal.
    N
        The (n, m) weight of their cross term. By default zero.
    offset
        The dynamics' constant term. By default zero.
    target, control_target
        The cost is on the distance from these. By default zero.
    horizon
        The number of steps. By default infinite.
    final
        The weight of the last state, with a horizon. By default Q.
    discount
        The factor by which each step's cost counts less than the one before.
    bounds
        (low, high) for the controls. They clip the policy and are not planned for, as `optimize_trajectory` does.
    continuous
        Whether dx/dt = A x + B u + offset. The cost is then an integral, and the discount is for each unit of time.
    dt
        For such a system, the time for which each control is held. The law is optimal for the same integral, and a
        horizon counts these steps. It implies `continuous`.

    Returns
    -------
    Regulator
        The law u = feedforward − gain x, its cost to go, and the same law as a policy.

    Examples
    --------
    >>> import tolman
    >>> best = tolman.lqr(A=[[1, 0.1], [0, 1]], B=[[0], [0.1]], Q=1, R=0.1)
    >>> best.gain.round(2)
    array([[2.59, 3.57]])
    """
    settings: dict[str, Any] = {"target": target, "control_target": control_target, "final": final}
    dt = None if dt is None else number("dt", dt, 0, above=True)
    continuous = flag("continuous", continuous) or dt is not None
    if continuous and isinstance(A, Dynamics):
        raise SettingError("A model from identify is in discrete time already, so it takes neither continuous nor dt.")
    with one_blas_thread():
        if not isinstance(A, Dynamics):
            if B is None:
                raise ProblemError("lqr needs the matrices A, B, Q and R, or a model from identify with Q and R.")
            settings |= {"A": A, "B": B, "Q": Q, "N": N, "offset": offset}
        elif B is None and N is None and offset is None:
            settings = regulator_at_trim(A, Q, **settings)
        else:
            raise SettingError("A model takes the place of A, B and offset, and has no N: lqr(model, Q=Q, R=R).")
        best = regulator(
            R=R, horizon=horizon, discount=discount, bounds=bounds, continuous=continuous, dt=dt, **settings
        )
    if best.horizon is None and best.spectral_radius is None:
        warnings.warn(
            "The control that holds the target lies outside the bounds, so it will not be held.", stacklevel=2
        )
    return best.made_with(A)


def optimize_trajectory(
    dynamics: DynamicsLike,
    cost: Cost,
    x0: ArrayLike,
    u_init: ArrayLike,
    final_cost: Callable[[Floats], float] | None = None,
    bounds: TimedBounds | None = None,
    *,
    state_bounds: TimedBounds | None = None,
    constraints: Constraint | None = None,
    rate_bounds: Bounds | None = None,
    rate_cost: ArrayLike | None = None,
    previous_control: ArrayLike | None = None,
    jacobians: Derivatives | None = None,
    cost_derivatives: Derivatives | None = None,
    guess: ArrayLike | None = None,
    iterations: int = 500,
    tol: float = 1e-9,
) -> OptimizedTrajectory:
    """The controls that locally minimise Σ cost(x, u, t) + final_cost(x), by iterative LQR.

    The functions are compiled if they can be. A plan warns if it has not converged, breaks a limit, or leaves the
    recordings of a learned model.

    Parameters
    ----------
    dynamics
        A function (x, u) or (x, u, t) -> next x, a model from `identify`, or the file or `file.py:name` of either.
    cost
        A function (x, u) or (x, u, t) -> the cost of one step.
    x0
        The first state.
    u_init
        The (T, m) controls to start the search from. Their number sets the horizon.
    final_cost
        A function x -> the cost of the last state. By default none.
    bounds
        (low, high) for the controls. Each is None, a number, one for each control, or T rows of them. Or a function
        t -> (low, high). With a model from `identify`, also a mapping from names to (low, high).
    state_bounds
        The same for the states after the first. Rows of them number T + 1.
    constraints
        A function (x, u) or (x, u, t) -> numbers that must be at most 0. Those that do not depend on u hold at the
        last state too, and not at the first.
    rate_bounds, rate_cost
        (low, high) for each control's change in a step, and the weights S of a cost Δuᵀ S Δu on it. A number or a
        vector stands for a diagonal.
    previous_control
        The control before the first, from which the first change counts. By default `u_init[0]`.
    jacobians
        A function (x, u) or (x, u, t) -> (A, B). By default central differences.
    cost_derivatives
        A function (x, u, t) -> (lx, lu, lxx, luu, lux). By default central differences.
    guess
        The (T + 1, n) states to start the search near, for where `u_init` alone would diverge.
    iterations
        The most passes of iterative LQR.
    tol
        The search ends when a pass predicts a reduction of less than this share of the cost.

    Returns
    -------
    OptimizedTrajectory
        The states and controls, their cost, and a feedback policy about them.

    Examples
    --------
    >>> import tolman
    >>> def cost(x, u, t):
    ...     return x[0] ** 2 + 0.01 * u[0] ** 2
    >>> plan = tolman.optimize_trajectory(lambda x, u: x + u, cost, [3.0], [0.0] * 5, bounds=(-1, 1))
    >>> plan.states[:4, 0].round(1)
    array([3., 2., 1., 0.])
    """
    x0, U = vector("x0", x0), formulation.sequence("u_init", u_init)
    limits = bounds, state_bounds, constraints, rate_bounds, rate_cost, previous_control
    problem = ControlProblem(as_dynamics(dynamics), cost, x0, U, final_cost, *limits, jacobians, cost_derivatives)
    passes, tol = whole("iterations", iterations, 1), number("tol", tol, 0)
    optimiser = problem.optimiser()
    plant = optimiser.plant
    plant.bounds.require_a_row_for_each_time()
    if isinstance(optimiser, ConstrainedLQR):
        optimiser.constraints.state_bounds.require_a_row_for_each_time()
    if guess is not None:
        if (guess := formulation.sequence("guess", guess, "n")).shape != (len(U) + 1, len(x0)):
            raise ProblemError(f"guess must have shape {len(U) + 1, len(x0)}, and has {guess.shape}.")
        guess = plant.layout.along(guess, U)
    with one_blas_thread():
        optimiser.start(plant.layout.steady(x0, problem.resting_control(plant)), U, guess)
        plan = optimiser.solve(passes, tol)
    notes = [_failure(plan, optimiser.broken(), plan.iterations >= passes)]
    if isinstance(problem.dynamics, Dynamics):
        notes.append(problem.dynamics.extrapolation(plan.states, plan.controls))
    for note in filter(None, notes):
        warnings.warn(note, stacklevel=2)
    return replace(plan, warnings=" ".join(filter(None, notes))).made_with(problem.dynamics)


def _failure(plan: OptimizedTrajectory, broken: str, exhausted: bool) -> str:
    if broken:
        why = "Raise iterations." if exhausted else "The limits may be impossible to keep, or need another u_init."
        return f"The plan had not converged: it breaks {broken}. {why}"
    why = "Raise iterations." if exhausted else "No step lowers the cost: are the functions smooth?"
    return "" if plan.converged else f"The plan had not converged after {plan.iterations:,} passes. {why}"


def receding_horizon(
    dynamics: DynamicsLike,
    cost: Cost,
    x0: ArrayLike,
    u_init: ArrayLike,
    final_cost: Callable[[Floats], float] | None = None,
    bounds: TimedBounds | None = None,
    *,
    state_bounds: TimedBounds | None = None,
    constraints: Constraint | None = None,
    rate_bounds: Bounds | None = None,
    rate_cost: ArrayLike | None = None,
    previous_control: ArrayLike | None = None,
    jacobians: Derivatives | None = None,
    cost_derivatives: Derivatives | None = None,
    offset_free: bool = True,
    iterations: int = 5,
) -> RecedingHorizon:
    """Model predictive control: a policy that optimises a trajectory from each state, and takes its first control.

    Where no plan keeps the limits, it takes the one that breaks them least, and warns.

    Parameters
    ----------
    dynamics, cost, final_cost, jacobians, cost_derivatives
        As for `optimize_trajectory`. They see the true time t, up to T steps beyond the present.
    bounds, state_bounds, constraints, rate_bounds, rate_cost, previous_control
        Likewise. Bounds with a row for each time may have any number of rows, and the last holds from then on.
    x0
        A typical state, which serves only to check and compile the functions.
    u_init
        The (T, m) controls that an episode's first search starts from. The policy looks T steps ahead.
    offset_free
        Whether to estimate the lasting error of the dynamics from the states that follow, and plan with it.
    iterations
        The most passes of iterative LQR at each later step, from the last step's plan. Limits may take more.

    Returns
    -------
    RecedingHorizon
        A policy, to call as `policy(x, t)` or to give to `steer`. It holds your code, so it cannot be saved.

    Examples
    --------
    >>> import tolman
    >>> def cost(x, u, t):
    ...     return x[0] ** 2 + 0.01 * u[0] ** 2
    >>> policy = tolman.receding_horizon(lambda x, u: x + u, cost, [0.0], [0.0] * 10, bounds=(-1, 1))
    >>> policy([3.0], t=0)
    array([-1.])
    """
    x0, U = vector("x0", x0), formulation.sequence("u_init", u_init)
    limits = bounds, state_bounds, constraints, rate_bounds, rate_cost, previous_control
    problem = ControlProblem(as_dynamics(dynamics), cost, x0, U, final_cost, *limits, jacobians, cost_derivatives)
    return RecedingHorizon(problem, whole("iterations", iterations, 1), flag("offset_free", offset_free))


def fit_values(
    dynamics: DynamicsLike,
    cost: Cost,
    states: ArrayLike,
    controls: ArrayLike,
    *,
    discount: float = 0.99,
    features: Literal["radial", "polynomial"] = "radial",
    centres: int = 300,
    degree: int = 2,
    iterations: int = 3000,
) -> FittedValues:
    """An approximate cost to go for every state, by least-squares value iteration on sampled states.

    Parameters
    ----------
    dynamics
        A function (x, u) -> next x, a model from `identify` without lags, or the file or `file.py:name` of either.
    cost
        A function (x, u) or (x, u, t) -> the cost of one step. t is always 0.
    states
        The (N, n) states to back up. They must cover wherever the system may go.
    controls
        The (A, m) controls to choose among.
    discount
        The factor by which each step's cost counts less than the one before.
    features
        What the values are regressed on.
    centres
        How many radial features, at most.
    degree
        The degree of polynomial features.
    iterations
        The most backups. Values that have not converged by then warn.

    Returns
    -------
    FittedValues
        The fitted cost to go, and the policy that is greedy on it. Nothing bounds their error.

    Examples
    --------
    >>> import numpy as np
    >>> import tolman
    >>> states = np.linspace(-2, 2, 200)
    >>> found = tolman.fit_values(lambda x, u: x + u, lambda x, u, t: x[0] ** 2, states, [-0.1, 0, 0.1], discount=0.9)
    >>> found.policy([1.0])
    array([-0.1])
    """
    X, U = formulation.sequence("states", states, "n"), formulation.sequence("controls", controls)
    discount, most = number("discount", discount, 0, 1), whole("iterations", iterations, 1)
    makers = {
        "radial": lambda: fitted_values.radial_basis(X, whole("centres", centres, 2)),
        "polynomial": lambda: bases.polynomial(X, whole("degree", degree, 1, 20)),
    }
    dynamics = as_dynamics(dynamics)
    stepper, layout = formulation.stepper_of(dynamics, X[0], U[0])
    if layout.lags or formulation.takes_time(dynamics):
        raise SettingError("fit_values needs a model without lags, which does not depend on the time.")
    every_x, every_u = np.tile(X, (len(U), 1)), U.repeat(len(X), axis=0)
    paid = results(formulation.cost_function(cost, X[0], U[0]), every_x, every_u, timed=False).reshape(len(U), len(X))
    after = next_states(stepper, every_x, every_u).reshape(len(U), *X.shape)
    finite("The next state, by control and state,", after)
    finite("The cost, by control and state,", paid)
    outcomes = SampledOutcomes(after, paid, np.full_like(paid, discount))
    with one_blas_thread():
        found = fitted_values.value_iteration(pick("kind of features", features, makers)(), X, outcomes, most)
    if not found.converged:
        warnings.warn(f"The values had not settled after {most:,} iterations. Try more states.", stacklevel=2)
    return FittedValues(GreedyControl(found.q, U), X, discount, found.iterations, found.converged)
