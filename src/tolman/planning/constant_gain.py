"""The best long-run average reward, where that is the same from every state.

For any v, if Tv − v lies from `low` to `high` at γ = 1, then so do the best gain and the greedy policy's (Odoni).
Such a v is found by solving with a discount close enough to 1, which works for periodic and multichain policies too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.planning.backup import PairRows, rounding, sweep
from tolman.planning.criteria import SolverOptions, SolverResult
from tolman.planning.discounted import solve_discounted
from tolman.planning.methods import converge
from tolman.planning.solver_state import SolverState
from tolman.planning.topological import SMALL, decompose
from tolman.planning.vectors import max_norm

FIRST_GAP, _SMALLEST_GAP = 1e-3, 2.0**-50  # between γ and 1
_MOST_DISCOUNTS = 6


class Gains(NamedTuple):
    """For each state, in a model of separate parts that have one gain each. A part has one bound too."""

    gain: Floats
    bound: Floats
    rounding_limited: Bools
    pair: Ints
    values: Floats  # relative ones


def solve_constant_gain(rows: PairRows, options: SolverOptions, initial: Floats | None = None) -> SolverResult:
    """The values are relative ones, and the bound is the gain's."""
    components = decompose(rows, options)
    if components is not None and len(components.first) > 2:
        found, last = _gains_of_parts(rows, np.zeros(1, np.int64), options, initial)
        if found.bound[0] <= options.tol or found.rounding_limited[0]:
            bound, limited, gain = float(found.bound[0]), bool(found.rounding_limited[0]), float(found.gain[0])
            return SolverResult(found.values, found.pair, bound, last.method, last.iterations, limited, gain)
    return solve_from(SolverState(rows, 1 - FIRST_GAP, initial), options)


def solve_from(solver: SolverState, options: SolverOptions) -> SolverResult:
    """Go on from a solver whose discount is a little below 1."""
    gap, method = 1 - solver.gamma, options.method
    while True:
        converge(solver, method, lambda: options.tol / 2)
        solver.change_problem(1.0)
        bound = solver.residual_norm + solver.roundoff
        if bound <= max(options.tol, 4 * solver.roundoff) or gap == _SMALLEST_GAP:
            break
        gap = _next_gap(gap, options.tol, max_norm(solver.v))
        solver.change_problem(1 - gap)
        method = "policy-iteration" if method == "linear-programming" else method  # HiGHS cannot tell this γ from 1
    gain = (solver.low + solver.high) / 2 if solver.centred else 0.0
    method, rounding_limited = options.method_used(solver), bound <= 1e3 * solver.roundoff
    return SolverResult(solver.v[:-1], solver.pair, bound, method, solver.iterations, rounding_limited, gain)


def _next_gap(gap: float, tol: float, size: float) -> float:
    """The residual at γ = 1 is about the gap times the size of the relative values."""
    return max(min(gap / 10, tol / (8 * size) if size else gap), gap / 1e4, _SMALLEST_GAP)


def component_gains(rows: PairRows, component: Ints, inside: Bools, options: SolverOptions) -> Gains:
    """The best average that can be had without leaving each end component. Other states get 0, and no pair.

    The small components are solved together, as one model, and the rest one at a time.
    """
    n, (inner, pairs, owners) = len(component), rows._replace(may_sink=False).only_pairs(inside)
    states = np.flatnonzero(component >= 0)
    states = states[np.argsort(component[states], kind="stable")]
    sizes = np.bincount(component[owners], rows.last_outcome[pairs] - rows.first_outcome[pairs])
    found = Gains(np.zeros(n), np.zeros(n), np.ones(n, np.bool_), np.full(n, -1), np.zeros(n))

    def record(members: Ints, former: Ints, own: Gains) -> None:
        for whole, part in zip(found, own._replace(pair=pairs[former[own.pair]]), strict=True):
            whole[members] = part

    together = sizes[component[states]] <= (SMALL if options.method == "auto" else 1)
    if len(small := states[together]):
        model, former = inner.of_states(small)
        first = np.flatnonzero(np.diff(component[small], prepend=-1))
        record(small, former, _gains_of_parts(model, first, replace(options, method="auto"), None)[0])
    rest = states[~together | ((found.bound > options.tol) & ~found.rounding_limited)[states]]
    for members in np.split(rest, np.flatnonzero(np.diff(component[rest])) + 1) if len(rest) else ():
        model, former = inner.of_states(members)
        own = solve_from(SolverState(model, 1 - FIRST_GAP), options)
        fields = own.gain, own.bound, own.rounding_limited, own.pair, own.values
        record(members, former, Gains._make(map(np.asarray, fields)))
    return found


def _gains_of_parts(
    rows: PairRows, first: Ints, options: SolverOptions, initial: Floats | None
) -> tuple[Gains, SolverResult]:
    """The parts are runs of states, which begin at `first`. Also returns the last discounted solution.

    Each part's rewards are taken less its gain so far. Otherwise the values and their rounding grow as γ nears 1.
    """
    n, ends = len(rows.first_pair), rows.may_sink or bool((rows.first_pair == rows.last_pair).any())
    part = np.repeat(np.arange(len(first)), np.diff(first, append=n))
    (pairs, owners), gain, gap, reward = rows.all_pairs(), np.zeros(n), FIRST_GAP, rows.reward.copy()
    backed_up, pair = np.empty(n), np.empty(n, np.int64)
    for _ in range(_MOST_DISCOUNTS):
        reward[pairs] = rows.reward[pairs] - gain[owners]
        tol = options.tol / 2 / gap
        last = solve_discounted(rows._replace(reward=reward), 1 - gap, replace(options, tol=tol), initial)
        means = np.add.reduceat(last.values, first) / np.bincount(part)
        initial = v = last.values if ends else last.values - means[part]
        sweep(rows, np.append(v, 0.0), 1.0, backed_up, pair, 0, n)
        low, high = (extreme.reduceat(backed_up - v, first)[part] for extreme in (np.minimum, np.maximum))
        gain = np.zeros(n) if ends else (low + high) / 2
        roundoff = rounding(rows.longest, np.maximum.reduceat(abs(v) + abs(backed_up), first)[part])
        bound = np.maximum(high - gain, gain - low) + roundoff
        if (bound <= np.maximum(options.tol, 4 * roundoff)).all():
            break
        gap = _next_gap(gap, options.tol, max_norm(v))
    return Gains(gain, bound, bound <= 1e3 * roundoff, pair, v), last
