"""Trajectory optimisation by iterative LQR: differential dynamic programming without the dynamics' second derivatives.

A pass expands the problem along the present trajectory, takes Riccati steps backward, and rolls the new feedback law
forward, halving its step until the cost falls. Levenberg-Marquardt damping keeps each expansion convex.
"""

import contextlib
from dataclasses import dataclass

import numpy as np

from tolman.control.derivatives import SuppliedDerivatives
from tolman.control.feedback import Feedback, FeedbackPolicy
from tolman.control.objective import Objective
from tolman.control.plant import Plant
from tolman.control.result import ControlResult
from tolman.control.riccati import Stages, backward, new_riccati, sizes_for
from tolman.core.arrays import Floats, generator, require_memory
from tolman.core.errors import ConvergenceError, ProblemError
from tolman.models.rollout import next_states, roll_out

_STEP_SIZES = [0.5**halvings for halvings in range(10)]
_SUFFICIENT = 0.05  # the share of the predicted reduction in cost that a step must achieve (Armijo)
_LEAST_DAMPING, _MOST_DAMPING, _DAMPING_FACTOR = 1e-9, 1e9, 4.0  # as shares of the cost's own curvature
_CONCAVE = 1e-6  # a pass that needs more damping than this is not at a minimum, however flat it is
_SADDLE_TOL = 1e-9  # the tolerance after a perturbation, since passes near a saddle predict little reduction
_ROUNDING = 1e-15
_DOUBLINGS, _MINUS_INFINITY = 20, -1e100


@dataclass(frozen=True, repr=False, eq=False)
class OptimizedTrajectory(ControlResult):
    """A locally optimal trajectory, as `optimize_trajectory` returns it.

    Attributes
    ----------
    states : (T + 1, n) array
    controls : (T, m) array
    gains : (T, m, n) array
        The feedback u = controls[t] − gains[t] (x − states[t]) keeps the system near the trajectory.
    policy : Policy
        That feedback, clipped to the bounds. Call it as `policy(x, t)`.
    cost, initial_cost : float
        The total cost at the end of the search, and at its start.
    costs : array
        The cost at the start, and after each pass that lowered it. Keeping a limit may raise it too.
    converged : bool
        Never true of a plan that breaks a limit.
    iterations : int
        The passes that were made.
    violation : float
        The most by which the plan breaks `state_bounds`, `constraints` or `rate_bounds`.
    state_bounds : tuple of arrays
        The low and high bounds on the states, if the plan has constraints.
    warnings : str
        Which limit is broken, why the search did not converge, or where the plan leaves a learned model's recordings.
    """

    states: Floats
    controls: Floats
    gains: Floats
    cost: float
    converged: bool
    iterations: int
    initial_cost: float
    costs: Floats
    policy: FeedbackPolicy
    violation: float = 0.0
    warnings: str = ""
    state_bounds: tuple[Floats, ...] = ()


class IterativeLQR:
    """Holds a trajectory (X, U) of full states and controls, and improves it."""

    def __init__(self, plant: Plant, objective: Objective, steps: int) -> None:
        n, m = plant.layout.size, plant.layout.m
        require_memory(f"A trajectory of {steps:,} steps", 24 * steps * (n + m) ** 2)
        self.plant, self.objective, self.start_time = plant, objective, 0
        self.riccati = new_riccati(n, m, steps, sizes_for(n, m, steps))
        self.X, self.U = np.zeros((steps + 1, n)), np.zeros((steps, m))
        self.costs: list[float] = []
        self.passes, self.concave = 0, False
        self.slack = 0.0  # by how much a pass may miss the minimum of its own expansion
        self._difference_steps, self._age = np.zeros(0), 0  # the passes since `start`, across any shifts

    def move_to(self, start_time: int) -> None:
        self.start_time = start_time
        if self.plant.bounds.changes:
            self.plant.bounds.move_to(start_time)

    def start(self, x0: Floats, controls: Floats, guess: Floats | None = None) -> None:
        """Begin with these controls. Given a `guess` at the states, begin with the best law near it instead."""
        self.U, self.passes, self._age = self.plant.bounds.clip(controls), 0, 0
        self.riccati.K[:], self.riccati.k[:] = 0.0, 0.0
        if guess is None:
            self.X = np.zeros_like(self.X)
        else:
            self.X = guess
            reached = next_states(self.plant.dynamics, guess[:-1], self.U, self.start_time + np.arange(len(self.U)))
            self._calibrate()
            self._backward(*self._expand(reached - guess[1:]), 0.0)
        self._begin(x0, 1.0)

    def shift(self, x0: Floats) -> None:
        """Begin one step later, from x0, with the feedback law that was last found."""
        self.X, self.U = (np.concatenate([rows[1:], rows[-1:]]) for rows in (self.X, self.U))
        self.riccati.K[:-1], self.passes = self.riccati.K[1:], 0
        self._begin(x0, 0.0)

    def improve(self, passes: int, tol: float) -> None:
        """After a `shift`, bring the plan up to date. A pass that saves just what it predicted needs no check."""
        self._iterate(passes, tol, skips_check=True)

    def violation(self) -> float:
        return 0.0

    def broken(self) -> str:
        """In words, the limit that the trajectory breaks most. Empty if it keeps them all."""
        return ""

    def descend(self, passes: int, tol: float) -> bool:
        """Make at most `passes`. True once the predicted reduction is less than `tol` times the cost."""
        return self._iterate(passes, tol, skips_check=False)

    @np.errstate(all="ignore")  # a trial step may overflow, and is then not taken
    def _iterate(self, passes: int, tol: float, *, skips_check: bool) -> bool:
        damping = 0.0
        for _ in range(passes):
            if self._age % 200 in (0, 3, 12, 48):  # most of the trajectory's change comes early
                self._calibrate()
            self.passes, self._age = self.passes + 1, self._age + 1
            stages, final = self._expand(np.zeros((1, 0)))
            reduction, damping = self._backward(stages, final, damping)
            enough = self._negligible(tol)
            if reduction <= enough and damping:  # heavy damping predicts little anywhere, so check again without it
                reduction, damping = self._backward(stages, final, 0.0)
            if reduction <= enough:
                self.concave = damping > _CONCAVE
                return True
            step = self._line_search(reduction)
            if skips_check and step == 1 and not damping:
                mismatch = self.costs[-2] - self.costs[-1] - reduction
                if mismatch**2 <= reduction * self._negligible(tol):
                    return True
            if step == 0 and reduction <= self._rounding(stages):
                return True
            if step == 0 and not damping and self._calibrate():
                continue
            if step == 0 and damping >= _MOST_DAMPING:
                return False
            if step >= 0.5:
                damping = damping / _DAMPING_FACTOR if damping > _LEAST_DAMPING else 0.0
            elif step < 0.1:
                damping = max(damping * _DAMPING_FACTOR ** (1 if step else 3), 1e-6)
        return False

    def solve(self, passes: int, tol: float) -> OptimizedTrajectory:
        """`descend`, and try again from perturbed controls if the start was stationary or the end is a saddle."""
        plan = self._descend_to_plan(passes, tol)
        if not plan.converged or (len(plan.costs) > 1 and not self._may_be_saddle()):
            return plan
        with contextlib.suppress(ProblemError):  # the perturbation may make an unstable system diverge
            self.start(self.X[0], self._perturbed())
            self.costs[:0] = plan.costs
            if (other := self._descend_to_plan(passes, min(tol, _SADDLE_TOL))).cost < plan.cost - 1e-6 * abs(plan.cost):
                return other
        self.X, self.U, self.riccati.K[:] = plan.policy.law.states, plan.controls, plan.gains
        self.costs = plan.costs.tolist()
        return plan

    def _may_be_saddle(self) -> bool:
        return self.concave

    def _perturbed(self) -> Floats:
        """The controls, moved at random by a small part of their range, or of the move that would double the cost."""
        usual, bounds = (np.abs(self.costs).max() or 1.0) / len(self.U), self.plant.bounds
        curvature = self._metric(*self._expand(np.zeros((1, 0))))[self.X.shape[1] :]
        span = np.minimum(bounds.high - bounds.low, np.sqrt(usual / curvature))
        return np.asarray(self.U + 0.01 * span * generator(0).standard_normal(self.U.shape))

    def _descend_to_plan(self, passes: int, tol: float) -> OptimizedTrajectory:
        began = self.X, self.U
        try:
            converged = self.descend(passes, tol)
            if self.passes < passes and self.X is not began[0] and self._calibrate():
                self.passes -= 1  # the last pass is made again
                converged = self.descend(passes - self.passes, tol)
            return self._plan(converged)
        finally:  # an unbounded cost may show as no convergence, as overflow, or as false convergence
            if (self.costs[-1] < 0 or self.passes >= passes) and self._is_unbounded(*began):
                raise ConvergenceError(
                    f"The cost falls without limit as the controls grow: it has reached {self.costs[-1]:.3g}. If it is "
                    "a reward, change its sign. Otherwise give bounds, or make large controls cost more."
                )

    @np.errstate(all="ignore")
    def _is_unbounded(self, X: Floats, U: Floats) -> bool:
        """Whether the cost keeps falling, to below 0, as the displacement from (X, U) is doubled again and again."""
        cost = self.costs[-1]
        for scale in 2.0 ** np.arange(1, _DOUBLINGS + 1):
            if cost <= _MINUS_INFINITY:
                break
            before, cost = cost, self._follow(X[0], X + scale * (self.X - X), U + scale * (self.U - U))[2]
            if not cost < before - 1e-6 * abs(before):
                return False
        return cost < 0

    def _begin(self, x0: Floats, step: float) -> None:
        self.X, self.U, cost = self._forward(x0, step)
        if not np.isfinite(cost):
            diverged = np.flatnonzero(~np.isfinite(self.X).all(axis=1))
            what = f"the state is not finite from step {diverged[0]:,}" if len(diverged) else f"the cost is {cost}"
            raise ProblemError(f"Under u_init {what}. Start from gentler controls, or give a guess at the states.")
        self.costs = [cost]

    def _negligible(self, tol: float) -> float:
        """The reduction in cost that is not worth a step."""
        return tol * abs(self.costs[-1]) + 1e-16 * abs(self.costs[0])

    def _calibrate(self) -> bool:
        """Suit the steps of all differences to the present trajectory. True if any has changed much."""
        before, at = self._difference_steps, (self.X, self.U, self.start_time)
        self._difference_steps = np.concatenate([self.plant.calibrate(*at), self.objective.calibrate(*at)])
        before = before if before.size else self._difference_steps
        return bool((np.abs(np.log10(self._difference_steps / before)) > 1).any())

    def _rounding(self, stages: Stages) -> float:
        """How much the cost may change just by rounding, which is much if the states are far from the origin."""
        return _ROUNDING * float(abs(self.costs[-1]) + np.abs(stages.g[:, : self.X.shape[1]] * self.X[:-1]).sum())

    def _metric(self, stages: Stages, final: tuple[Floats, Floats]) -> Floats:
        """The cost's curvature in each variable, by which damping is free of units.

        A control that costs nothing takes the curvature of the states that it moves.
        """
        n, B = len(final[1]), stages.F[:, :, len(final[1]) :]
        metric = np.abs(stages.H.diagonal(0, 1, 2)).sum(axis=0) / len(stages.H)
        metric[:n] += np.abs(final[0].diagonal()) / len(self.U)
        metric[n:] += metric[:n] @ np.einsum("tia,tia->ia", B, B) / len(B)
        if not metric[n:].all():
            metric[n:] = np.where(metric[n:] > 0, metric[n:], metric.mean() or 1.0)
        return metric  # type: ignore[no-any-return]

    def _expand(self, gaps: Floats) -> tuple[Stages, tuple[Floats, Floats]]:
        """Linear dynamics and a quadratic cost about the trajectory. `gaps` are its defects, f(x, u) − x′."""
        F, bounds = self.plant.jacobians(self.X, self.U, self.start_time), self.plant.bounds
        H, g, P, p = self.objective.expand(self.X, self.U, self.start_time)
        U = self.U if bounds.finite else self.U[:1]
        return Stages(F, gaps, H, g, bounds.low - U, bounds.high - U), (P, p)

    def _backward(self, stages: Stages, final: tuple[Floats, Floats], damping: float) -> tuple[float, float]:
        """The predicted reduction, and the least damping, from this one up, that makes every step convex."""
        has_metric = False
        while damping <= _MOST_DAMPING * _DAMPING_FACTOR**3:
            if damping and not has_metric:
                self.riccati.metric[:], has_metric = self._metric(stages, final), True
            if np.isfinite(reduction := self._sweep(stages, final, damping)):
                return reduction, damping
            damping = max(damping * _DAMPING_FACTOR, _LEAST_DAMPING)
        what = "cost" if np.isfinite(stages.F).all() else "dynamics"
        raise ProblemError(
            f"The derivatives of the {what} are not finite along the trajectory, where it must be smooth."
        )

    def _sweep(self, stages: Stages, final: tuple[Floats, Floats], damping: float) -> float:
        """Find the best law for an expansion, and return the reduction that it predicts: NaN if there is no minimum."""
        functions = tuple(each for each in (self.plant.supplied, self.objective.supplied) if each is not None)
        supplied = SuppliedDerivatives(functions, self.X, self.U, self.start_time) if functions else None
        self.riccati.P[:], self.riccati.p[:] = final
        if damping:
            self.riccati.P[:] += damping * np.diag(self.riccati.metric[: len(final[1])])
        return backward(self.riccati, stages, damping, supplied)

    def _line_search(self, reduction: float) -> float:
        """Take the longest step that lowers the cost enough, and return its size: 0 if there is none."""
        for step in _STEP_SIZES:
            X, U, cost = self._forward(self.X[0], step)
            required = self.costs[-1] - _SUFFICIENT * step * (2 - step) * reduction + self.slack
            if -np.inf < cost <= required and np.isfinite(X[-1]).all():
                self.X, self.U = X, U
                self.costs.append(cost)
                return step
        return 0.0

    def _forward(self, x0: Floats, step: float) -> tuple[Floats, Floats, float]:
        return self._follow(x0, self.X, self.U + step * self.riccati.k)

    def _follow(self, x0: Floats, states: Floats, controls: Floats) -> tuple[Floats, Floats, float]:
        """The states, controls and cost of a roll-out from x0, under the present gains about a reference."""
        law = Feedback(states, controls, self.riccati.K, self.plant.bounds.low, self.plant.bounds.high)
        U = np.empty_like(self.U)
        X = roll_out(self.plant.dynamics, law, x0[None], U[None], self.start_time)[0]
        return X, U, self.objective.total(X, U, self.start_time)

    def _plan(self, converged: bool) -> OptimizedTrajectory:
        plant, costs = self.plant, np.array(self.costs)
        law = Feedback(self.X, self.U, self.riccati.K.copy(), plant.bounds.low, plant.bounds.high)
        policy = FeedbackPolicy(law, plant.layout, stationary=False, rate_bounds=plant.rate_bounds)
        states, first, last = self.X[:, : plant.layout.n], self.costs[0], self.costs[-1]
        return OptimizedTrajectory(states, self.U, law.gains, last, converged, self.passes, first, costs, policy)
