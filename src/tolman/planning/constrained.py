"""The best policy whose measures stay within limits. It may have to choose at random in some states.

A mixture of policies becomes one policy with the same visits to each pair, which is then evaluated afresh.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from tolman.core.arrays import Floats, Ints, require_memory
from tolman.core.errors import ConvergenceError, ProblemError
from tolman.core.policy import StochasticPolicy, TablePolicy
from tolman.planning import solver
from tolman.planning.backup import rows_of
from tolman.planning.behaviour import Behaviour
from tolman.planning.column_generation import FEASIBLE, BestMixture, Column, Master
from tolman.planning.criteria import Criterion, UnboundedError
from tolman.planning.evaluation import policy_values
from tolman.planning.finite_horizon import horizon_values
from tolman.planning.solution import Solution
from tolman.problems.mdp import MDP

_NEGLIGIBLE = 1e-13
"""Visits below this share of the total are rounding."""

_LEAST_PRICE = 1e-9


class InfeasibleError(ProblemError):
    """No policy meets the limits."""


def solve_constrained(
    mdp: MDP, criterion: Criterion, limits: Mapping[str, float], tol: float | None, minimize: bool, method: str
) -> Solution:
    """For a model whose steps are of one length. The bound is for the value from the start."""
    lagrangian = _Lagrangian(mdp, criterion, limits, tol, minimize, method)
    first = lagrangian.best(1.0, np.zeros(len(limits)))
    master = Master(lagrangian.best, lagrangian.limits, first)
    if (excess := master.least_excess()) > FEASIBLE:
        raise InfeasibleError(_why_infeasible(lagrangian, limits, master.scale))
    wanted = tol or solver.DEFAULT_TOL * min(abs(first.reward), 1.0)
    mixture = master.best(excess, wanted / 1000)
    promised = float(mixture.shares @ [column.reward for column in mixture.columns])
    slack = wanted / 2 + 1e-9 * max(abs(column.reward) for column in mixture.columns)

    for candidate in _simplest_first(lagrangian, mixture):
        best = _as_solution(mdp, criterion, minimize, _one_policy(lagrangian, candidate))
        value, measures = lagrangian.sign * best.start_value, np.array([best.measures[name] for name in limits])
        if (
            value >= promised - best.error_bound - slack
            and (measures <= master.limits + 10 * FEASIBLE * master.scale).all()
        ):
            break
    else:
        raise ProblemError(
            f"The best within the limits is {lagrangian.sign * promised:.7g}, but it takes a draw, made once at the "
            f"start, between policies that settle in different states. No policy that goes by the state alone was "
            f"found to do the same. Use a discount below 1, or a horizon."
        )
    bound = max(mixture.ceiling - value, 0.0) + best.error_bound
    if tol is not None and bound > tol:
        raise ConvergenceError(f"Rounding allows no better bound than {bound:.2g} here, and tol is {tol:.2g}.")
    prices = dict(zip(limits, (mixture.prices + 0.0).tolist(), strict=True))
    return replace(best, error_bound=bound, iterations=lagrangian.solves, limits=dict(limits), shadow_prices=prices)


class _Lagrangian:
    """Solves the model with prices on its measures, each time from the last solution."""

    def __init__(
        self,
        mdp: MDP,
        criterion: Criterion,
        limits: Mapping[str, float],
        tol: float | None,
        minimize: bool,
        method: str,
    ) -> None:
        self.mdp = _where_totals_are_finite(mdp, criterion, minimize) if criterion.kind == "total" else mdp
        self.names, self.limits = list(limits), np.array(list(limits.values()))
        self.criterion, self.minimize, self.method = criterion, minimize, method
        self.tol, self.sign, self.solves = tol and tol / 4, -1 if minimize else 1, 0
        self._last: Floats | None = None

    def best(self, weight: float, prices: Floats) -> Column:
        column = self._solved(weight, prices)
        if np.isfinite([column.reward, *column.measures]).all():
            return column
        # Under total reward a policy may loop for ever on whatever is free. The least of prices rules that out.
        raised = np.maximum(prices, _LEAST_PRICE / (1 + abs(self.limits)))
        try:
            column = self._solved(max(weight, _LEAST_PRICE / (1 + abs(self.mdp.reward).max())), raised)
        except UnboundedError:
            raise InfeasibleError(
                f"No policy is feasible: under each, the total of {' or '.join(self.names)} grows without limit."
            ) from None
        return column._replace(ceiling=column.ceiling + float((raised - prices) @ self.limits))

    def column(self, choice: Ints, ceiling: float = np.inf) -> Column:
        behaviour = self.behaviour(choice)
        measures = np.array([behaviour.measures[name] for name in self.names])
        return Column(choice, self.sign * float(behaviour.sums[0]), measures, ceiling)

    def behaviour(self, choice: Ints) -> Behaviour:
        return Behaviour(self.mdp, self.criterion, TablePolicy(self.mdp.states, self.mdp.actions, choice))

    def _solved(self, weight: float, prices: Floats) -> Column:
        criterion, tol = self.criterion, self.tol if weight == 1 else None
        if (terminal := criterion.terminal) is not None:
            criterion = replace(criterion, terminal=terminal * np.where(np.isfinite(terminal), weight, 1.0))
        priced = self.mdp.penalised(dict(zip(self.names, (-self.sign * prices).tolist(), strict=True)), weight)
        found = solver.solve(priced, criterion, tol=tol, minimize=self.minimize, method=self.method, initial=self._last)
        self._last, self.solves = None if isinstance(found.gain, np.ndarray) else found.values, self.solves + 1
        return self.column(found.deterministic_policy.choice, self.sign * found.start_value + found.error_bound)


def _where_totals_are_finite(mdp: MDP, criterion: Criterion, minimize: bool) -> MDP:
    """The model less the pairs that risk an endless loss, which a weight of 0 would hide, and the terminal loops."""
    lost = ~np.isfinite(solver.solve(mdp, criterion, minimize=minimize).values)
    kept = ~rows_of(mdp).may_lead_to(np.append(lost, False)) & ~(lost | mdp.terminal)[mdp.state]
    return mdp.only(mdp.state[kept], mdp.action[kept]) if kept.any() and not kept.all() else mdp


def _why_infeasible(lagrangian: _Lagrangian, limits: Mapping[str, float], scale: Floats) -> str:
    for j, (name, limit) in enumerate(limits.items()):
        least = lagrangian.best(0.0, np.eye(len(limits))[j] / scale).measures[j]
        if least > limit + FEASIBLE * scale[j]:
            found = f"No policy is feasible: {name} must be at most {limit:.7g}, and the least possible is {least:.7g}."
            hint = " That is a discounted sum. For a limit on the mean of a step, give average=True."
            return found + hint * (lagrangian.criterion.kind == "discounted")
    wanted = " and ".join(f"{name} ≤ {limit:.7g}" for name, limit in limits.items())
    return f"No policy is feasible: each limit can be met alone, but not {wanted} together."


def _simplest_first(lagrangian: _Lagrangian, mixture: BestMixture) -> Iterator[BestMixture]:
    """The mixture; and before it, if there is one limit, a mixture of two policies that differ in a single state.

    The two that are mixed tie at the limit's price, and so does each policy on the way from one to the other, state by
    state. Bisection finds the step at which the measure passes the limit.
    """
    mixed = [column for share, column in zip(mixture.shares, mixture.columns, strict=True) if share > 0]
    if len(lagrangian.limits) == 1 and len(mixed) == 2:
        limit, (under, over) = lagrangian.limits[0], sorted(mixed, key=lambda column: column.measures[0])
        while len(differing := np.flatnonzero(under.policy != over.policy)) > 1:
            choice, half = under.policy.copy(), differing[: len(differing) // 2]
            choice.flat[half] = over.policy.flat[half]
            between = lagrangian.column(choice)
            under, over = (between, over) if between.measures[0] <= limit else (under, between)
        if under.measures[0] <= limit < over.measures[0] < np.inf:
            share = (limit - under.measures[0]) / (over.measures[0] - under.measures[0])
            yield mixture._replace(columns=[under, over, mixture.columns[-1]], shares=np.array([1 - share, share, 0]))
    yield mixture


def _one_policy(lagrangian: _Lagrangian, mixture: BestMixture) -> Floats:
    """The probability of each action in each state, and at each step of a horizon.

    Each policy's weight in a state is in proportion to its visits there. Where none goes, the prices decide.
    """
    fallback, n_actions = mixture.columns[-1].policy, lagrangian.mdp.n_actions
    require_memory("A policy that chooses at random", 16 * fallback.size * n_actions)
    mixed = [(share, column.policy) for share, column in zip(mixture.shares, mixture.columns, strict=True) if share > 0]
    visits = np.array([share * _visits(lagrangian.behaviour(choice)) for share, choice in mixed])
    counted, transient = (
        np.where(x > _NEGLIGIBLE * x.sum(axis=(0, -1), keepdims=True), x, 0) for x in visits.swapaxes(0, 1)
    )
    weights = np.where(counted.any(axis=0), counted, transient)
    weighted = [(choice, own) for (_, choice), own in zip(mixed, weights, strict=True)]
    probabilities = np.zeros((*fallback.shape, n_actions))
    for choice, weight in [*weighted, (fallback, np.where(weights.any(axis=0), 0.0, 1.0))]:
        where = np.nonzero((choice >= 0) & (weight > 0))
        probabilities[(*where, choice[where])] += weight[where]
    total = probabilities.sum(axis=-1, keepdims=True)
    probabilities /= np.where(total > 0, total, 1)
    return probabilities


def _visits(behaviour: Behaviour) -> Floats:
    """The visits to each state that count under the criterion, and then those made on the way to the first."""
    match behaviour.criterion.kind:
        case "finite-horizon":
            counted = np.array([x for _, x in behaviour.steps()])
        case "discounted":
            counted = behaviour.discounted_visits
        case "total":
            return np.array([behaviour.reached.transient_visits, behaviour.reached.shares])
        case "average":
            counted = behaviour.reached.shares
            with contextlib.suppress(ConvergenceError):  # the way there may be too long to count
                return np.array([counted, behaviour.reached.transient_visits])
    return np.array([counted, np.zeros_like(counted)])


def _as_solution(mdp: MDP, criterion: Criterion, minimize: bool, probabilities: Floats) -> Solution:
    """With the policy's own values, and their bound."""
    policy = StochasticPolicy(mdp.states, mdp.actions, probabilities)
    if criterion.kind == "finite-horizon":
        values, bound, gain = *horizon_values(mdp, policy, criterion, every_step=True), None
    else:
        values, bound, gain = policy_values(mdp, policy, criterion)
    choice = np.where(probabilities.any(axis=-1), probabilities.argmax(axis=-1), -1).astype(np.int32)
    randomised = policy if (np.count_nonzero(probabilities, axis=-1) > 1).any() else None
    return Solution(mdp, criterion, bound, "column-generation", 0, minimize, gain, values, choice, randomised)
