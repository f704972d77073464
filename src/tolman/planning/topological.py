"""Solves a model one strongly connected component at a time, each after all those that it leads to.

A single state has a closed form. A component that is small or nearly deterministic gets `direct.policy_iteration`.
Any other goes to the iterative solver, as a model of its own.

With no discount, each state also gets a bound e on its error. Within a component, let A(k) be the advantage of pair k
under the values found. If e(s) > A(k) + Σ P(s′ | k) e(s′) for every pair, then V + e is above the optimum. If the same
holds with −A(k) for the policy's pairs, then the policy ends, and V − e is below its values. The least such e is the
value of the same component with A as its rewards, and so is found in the same way.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Floats, Ints
from tolman.jit.compiled import hot_kernel, inline, part, unsigned
from tolman.planning.backup import ROUNDOFF, PairRows, rounding
from tolman.planning.components import Components, strong_components
from tolman.planning.criteria import SolverOptions, SolverResult
from tolman.planning.direct import DirectSolver, can_leave, direct_solver, policy_iteration
from tolman.planning.submodels import Exits, empty_model, extract, extracted, solve_alone
from tolman.planning.vectors import max_norm

SMALL = 8000  # outcomes: up to here, setting up the iterative solver costs more than a direct solve
_GIANT = 64  # the search stops at a component with 1/64 of the states, if that would need the iterative solver
_MOST_FAILURES = 8  # of direct solves, before the model is left to be solved as a whole
_LONGEST_EPISODE = 1e4  # a bound may exceed its share of the tolerance by the rounding of so many steps


@part
class PartialSolution(NamedTuple):
    """For the states of the components solved so far. The vectors have a last entry for the sink."""

    v: Floats
    error: Floats
    pair: Ints

    def record(self, s: int, value: float, k: int, error: float) -> None:
        self.v[unsigned(s)], self.pair[unsigned(s)], self.error[unsigned(s)] = value, k, error


@part
class ComponentSolver(NamedTuple):
    """Room for one component as a model of its own, with its values and its errors, and a policy for each."""

    model: PairRows
    v: Floats
    error: Floats
    pair: Ints
    error_pair: Ints
    direct: DirectSolver


def decompose(rows: PairRows, options: SolverOptions) -> Components | None:
    """The components, unless a method was named, or one is so large that the model is better solved as a whole."""
    if options.method != "auto":
        return None
    n, direct = len(rows.first_pair), len(rows.probability) <= SMALL or _is_nearly_deterministic(rows)
    return strong_components(rows, n if direct else n // _GIANT + 1)


def solve_by_components(
    rows: PairRows,
    gamma: float,
    options: SolverOptions,
    initial: Floats | None,
    solve_whole: Callable[[PairRows, SolverOptions, Floats | None], SolverResult],
) -> SolverResult | None:
    """None if the model is better solved as a whole, or has values that are not finite.

    `solve_whole` is given the components that suit no direct solve. With a discount, the result's bound is not proven.
    """
    if (components := decompose(rows, options)) is None:
        return None
    n = len(rows.first_pair)
    found = PartialSolution(np.zeros(n + 1), np.zeros(n + 1), np.empty(n, np.int64))
    solver = _component_solver(rows, int((components.first[1:] - components.first[:-1]).max()))
    if gamma < 1:
        found.v[:n] = lower_bound(rows, gamma) if initial is None else initial
    c, failures, sweeps, methods = 0, 0, 1, {"topological policy-iteration": None}
    tol_per_state, rounding_limited, free_loops = options.tol / 2 / n, True, False
    while True:
        c, done, failed = _solve_directly(rows, components, c, gamma, tol_per_state, found, solver)
        sweeps, failures = max(sweeps, done), failures + failed
        if c == len(components.first) - 1:
            bound, method = max_norm(found.error), " and ".join(methods)
            return SolverResult(found.v[:-1], found.pair, bound, method, sweeps, rounding_limited, None, free_loops)
        states = components.order[components.first[c] : components.first[c + 1]]
        if failures > _MOST_FAILURES or len(states) == 1:
            return None
        exits = extract(rows, components, c, found.v, found.error, gamma, solver.model)
        model = extracted(solver.model, len(states), exits.exist)
        own_options = options if gamma < 1 else replace(options, tol=tol_per_state * len(states))
        own = solve_whole(model, own_options, None if initial is None else initial[states])
        if not max_norm(own.values) + own.bound < np.inf:
            return None
        # An error in the values at which a component is left moves its own by no more than that.
        found.v[states] = own.values
        found.error[states] = exits.error + own.bound + 2 * rounding(rows.longest, max_norm(own.values) + exits.size)
        found.pair[states] = rows.first_pair[states] + np.maximum(own.pair - model.first_pair, 0)
        c, sweeps, methods = c + 1, max(sweeps, own.iterations), methods | dict.fromkeys(own.method.split(" and "))
        rounding_limited = rounding_limited and (own.rounding_limited or own.bound <= own_options.tol)
        free_loops = free_loops or own.free_loops


def lower_bound(rows: PairRows, gamma: float) -> float:
    """From this, discounted values can only rise, beginning where a component is left."""
    return -max_norm(rows.reward) / (1 - gamma)


def _component_solver(rows: PairRows, n: int) -> ComponentSolver:
    """For components of up to n states. Only the memory that they use is ever touched."""
    size, (v, error), (pair, error_pair) = rows.size(), np.empty((2, n + 1)), np.empty((2, n), np.int64)
    model = empty_model(n, len(rows.reward), size, rows.longest)
    return ComponentSolver(model, v, error, pair, error_pair, direct_solver(n, size, rows.longest))


@hot_kernel
def _is_nearly_deterministic(rows: PairRows) -> bool:
    """Whether a third of the pairs have only one outcome, as judged from about a thousand."""
    certain = seen = 0
    for k in range(0, len(rows.reward), len(rows.reward) // 1000 | 1):
        first, last = rows.outcomes(k)
        certain, seen = certain + (last - first <= 1), seen + 1
    return 3 * certain >= seen


@hot_kernel
def _solve_directly(
    rows: PairRows,
    components: Components,
    begin: int,
    gamma: float,
    tol_per_state: float,
    found: PartialSolution,
    solver: ComponentSolver,
) -> tuple[int, int, bool]:
    """Solve the components from `begin` on. With a discount, `found` has values to start from.

    Returns the first that is left unsolved, the most sweeps that any took, and whether that one was tried.
    """
    (order, _, first), most_sweeps = components, 0
    for c in range(begin, len(first) - 1):
        states = order[first[unsigned(c)] : first[unsigned(c + 1)]]
        if len(states) == 1:
            components.prefetch(rows, first[unsigned(c)])
            value, k, error = solve_alone(rows, int(np.int64(states[0])), found.v, found.error, gamma)
            if not abs(value) < np.inf:
                return c, most_sweeps, True
            found.record(states[0], value, k, error)
            continue
        exits = extract(rows, components, c, found.v, found.error, gamma, solver.model)
        model = extracted(solver.model, len(states), exits.exist)
        if len(model.probability) > SMALL and not _is_nearly_deterministic(model):
            return c, most_sweeps, False
        for i in range(len(states)):
            solver.v[i] = found.v[states[i]]
        sweeps = _solve_component(model, exits, gamma, tol_per_state * len(states), solver)
        if not sweeps:
            return c, most_sweeps, True
        most_sweeps = max(most_sweeps, sweeps)
        for i in range(len(states)):
            k = rows.pairs(states[i])[0] + solver.pair[i] - model.first_pair[i]
            found.record(states[i], solver.v[i], k, exits.error + solver.error[i] if gamma == 1 else 0.0)
    return len(first) - 1, most_sweeps, False


@inline
def _solve_component(model: PairRows, exits: Exits, gamma: float, tol: float, solver: ComponentSolver) -> int:
    """Find the solver's values, pairs and, with no discount, errors. Returns the sweeps done, or 0 if that failed."""
    n = len(model.first_pair)
    if gamma == 1 and _solve_by_graph(model, exits, solver):
        return 1
    if gamma == 1 and not can_leave(model, False, solver.error, solver.pair):
        return 0
    solver.v[n] = 0.0
    sweeps = policy_iteration(model, gamma, 0.0, solver.v, solver.pair, gamma == 1, solver.direct)
    return sweeps if sweeps and (gamma < 1 or _prove_errors(model, exits, tol, solver)) else 0


@inline
def _solve_by_graph(model: PairRows, exits: Exits, solver: ComponentSolver) -> bool:
    """Where only leaving pays, and every way of leaving pays the same, the value is that if every policy leaves.

    This covers the states that reach a goal with probability 0 or 1. Returns whether it applied.
    """
    n, low, high = len(model.first_pair), np.inf, -np.inf
    for k in range(len(model.reward)):
        j = model.last_outcome[k] - 1
        if model.next_state[j] == n:
            payment = model.reward[k] / model.probability[j]
            low, high = min(low, payment), max(high, payment)
        elif model.reward[k]:
            return False
    low, high = (low, high) if exits.exist else (0.0, 0.0)
    if high - low > 1e3 * ROUNDOFF * abs(high):
        return False
    if not high:
        for s in range(n):
            solver.pair[s] = model.first_pair[s]
    elif not can_leave(model, True, solver.error, solver.pair):
        return False
    for s in range(n):
        solver.v[s], solver.error[s] = high, high - low + 2 * rounding(model.longest, abs(high) + exits.size)
    return True


@inline
def _prove_errors(model: PairRows, exits: Exits, tol: float, solver: ComponentSolver) -> bool:
    """Find `solver.error`, for exact values at the exits. Returns whether it is small. Overwrites the rewards."""
    n, v = len(model.first_pair), solver.v
    size = max_norm(v[:n]) + exits.size + 1e-200
    slack = 4 * rounding(model.longest, size)  # half for the rounding in an advantage, and half for the residual of e
    for s in range(n):
        for k in range(*model.pairs(s)):
            advantage = model.backup(k, v, 1.0) - v[s]
            model.reward[unsigned(k)] = slack + (abs(advantage) if k == solver.pair[s] else advantage)
        solver.error[s] = 0.0
    solver.error[n] = 0.0
    if not policy_iteration(model, 1.0, slack / 4, solver.error, solver.error_pair, np.bool_(False), solver.direct):
        return False
    return max_norm(solver.error[:n]) <= min(max(tol, _LONGEST_EPISODE * slack), size / 2)
