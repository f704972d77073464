"""Undiscounted total reward.

Each end component with zero reward is merged into one state, which may stop and earn 0. The states that can gain for
ever, or cannot help losing for ever, are set aside. What is left is a stochastic shortest path.
"""

from dataclasses import replace

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.planning import graph
from tolman.planning.backup import PairRows, greedy_pairs
from tolman.planning.constant_gain import component_gains
from tolman.planning.criteria import SolverOptions, SolverResult
from tolman.planning.discounted import solve_discounted
from tolman.planning.end_components import end_components, may_be_inside, surely_reaching
from tolman.planning.methods import converge
from tolman.planning.quotient import quotient_model
from tolman.planning.restriction import solve_among
from tolman.planning.solver_state import SolverState
from tolman.planning.topological import solve_by_components
from tolman.planning.total_bounds import BoundedValues, prove_bound


def solve_total(rows: PairRows, options: SolverOptions, initial: Floats | None = None) -> SolverResult:
    """A total with no bound is ±∞, and one with no limit NaN."""
    return solve_by_components(rows, 1.0, options, initial, _solve_whole) or _solve_whole(rows, options, initial)


def _solve_whole(rows: PairRows, options: SolverOptions, initial: Floats | None) -> SolverResult:
    candidates = may_be_inside(rows)
    if not candidates.any():
        return shortest_path(rows, options, initial, may_loop=False)
    zero = candidates & (rows.reward == 0)
    free, zero_loops = end_components(rows, zero) if zero.any() else (np.empty(0, np.int64), zero)
    if not zero_loops.any():
        return _solve_without_free_loops(rows, candidates, options, initial)
    return solve_merged(rows, free, zero_loops, options, may_stay=True)


def solve_merged(rows: PairRows, free: Ints, loops: Bools, options: SolverOptions, *, may_stay: bool) -> SolverResult:
    """With each `free` end component, whose pairs are `loops`, as one state. If it `may_stay` there, that earns 0."""
    quotient = quotient_model(rows, free, loops, np.zeros(len(free)) if may_stay else None)
    found = solve_total(quotient.rows, options)
    staying = greedy_pairs(rows.first_pair, rows.last_pair, np.where(loops, 0.0, -np.inf))
    pair = quotient.expand(found.pair, staying)
    return found._replace(values=found.values[quotient.merged], pair=pair, free_loops=True)


def _solve_without_free_loops(
    rows: PairRows, candidates: Bools, options: SolverOptions, initial: Floats | None
) -> SolverResult:
    gaining, cancelling, pair = _loops_that_do_not_lose(rows, candidates, options)
    sure, safe = surely_reaching(rows, graph.terminal_states(rows) | gaining | cancelling)
    values, finite = np.where(sure[:-1], 0.0, -np.inf), sure[:-1].copy()
    if gaining.any() or cancelling.any():
        undefined = graph.reaching(rows, gaining | cancelling)[:-1]
        heading = graph.policy_towards(rows, gaining, safe)
        pair, finite = np.where(heading >= 0, heading, pair), finite & ~undefined
        values[undefined], values[pair >= 0] = np.nan, np.inf
    if finite.all():
        return shortest_path(rows, options, initial, may_loop=True)
    found = solve_among(rows, finite, safe, lambda inner, start: solve_total(inner, options, start), initial)
    return found._replace(values=np.where(finite, found.values, values), pair=np.where(finite, found.pair, pair))


def _loops_that_do_not_lose(rows: PairRows, candidates: Bools, options: SolverOptions) -> tuple[Bools, Bools, Ints]:
    """The states of the end components whose best gain is above 0, those where it is 0, and a policy for the first."""
    n = len(rows.first_pair)
    gaining, cancelling, pair = np.zeros(n + 1, np.bool_), np.zeros(n + 1, np.bool_), np.full(n, -1)
    if not (rows.reward[candidates] > 0).any():
        return gaining, cancelling, pair
    (component, inside), (pairs, owners) = end_components(rows, candidates), rows.all_pairs()
    component[~np.isin(component, component[owners[inside[pairs] & (rows.reward[pairs] > 0)]])] = -1
    inside[pairs] &= component[owners] >= 0
    found = component_gains(rows, component, inside, SolverOptions(0.0, "auto"))
    pays = (found.pair >= 0) & (found.gain >= -found.bound)
    gaining[:n] = found.gain > found.bound
    cancelling[:n] = pays & ~gaining[:n]
    return gaining, cancelling, np.where(gaining[:n], found.pair, -1)


def shortest_path(rows: PairRows, options: SolverOptions, initial: Floats | None, may_loop: bool) -> SolverResult:
    """A stochastic shortest path: every improper policy loses without limit. There is none unless `may_loop`.

    A policy met on the way may take so long to end that its evaluation fails and spoils the values. The solver then
    starts again from the values under a discount just below 1, where every policy can be evaluated.
    """
    found = _solve_with_bound(rows, options, initial, may_loop)
    if found.bound < np.inf:
        return found
    near = solve_discounted(rows, 1 - 1e-8, replace(options, method="auto"), None)
    return _solve_with_bound(rows, options, near.values, may_loop)


def _solve_with_bound(rows: PairRows, options: SolverOptions, initial: Floats | None, may_loop: bool) -> SolverResult:
    solver = SolverState(rows, 1.0, initial, may_centre=False)
    if may_loop:
        solver.proper_pair = graph.policy_towards(rows, graph.terminal_states(rows))
    steps = max(1000, 10 * solver.n**0.5)  # a guess: the step costs of a whole episode must fit within tol
    step_cost, best = max(options.tol / steps, 8 * solver.roundoff), BoundedValues(np.inf, solver.v[:-1], solver.pair)
    while True:
        step_cost = _converge_with_step_cost(solver, rows.reward, options.method, step_cost)
        roundoff = solver.roundoff
        is_last = step_cost <= 16 * roundoff or solver.residual_norm > step_cost / 4
        best = min(prove_bound(solver, rows.reward, step_cost, options.tol), best, key=lambda found: found.bound)
        if best.bound <= options.tol or is_last:
            method, rounding_limited = options.method_used(solver), step_cost <= 4e3 * roundoff
            return SolverResult(best.values, best.pair, best.bound, method, solver.iterations, rounding_limited)
        step_cost = max(step_cost * min(0.25, options.tol / best.bound / 4), step_cost / 1000, 8 * roundoff)


def _converge_with_step_cost(solver: SolverState, reward: Floats, method: str, step_cost: float) -> float:
    """Solve the model with a small cost on every step, which is raised if rounding would swamp it. Returns that cost.

    Without it, a policy that ties with the best but almost never ends could be chosen, and no bound be proven.
    """
    while True:
        solver.change_problem(1.0, reward - step_cost)
        converge(solver, method, lambda: step_cost / 4)  # noqa: B023
        if step_cost >= 4 * solver.roundoff:
            return step_cost
        step_cost = 8 * solver.roundoff
