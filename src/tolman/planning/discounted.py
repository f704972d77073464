"""Discounted reward.

If Tv − v lies from `low` to `high`, then both V* and the greedy policy's values lie from Tv + low γ/(1 − γ) to
Tv + high γ/(1 − γ) (MacQueen, Porteus). The answer is the middle of that interval.
"""

from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Floats, Ints
from tolman.jit.compiled import hot_kernel, part, unsigned
from tolman.planning.backup import ROUNDOFF, PairRows, rounding, sweep
from tolman.planning.criteria import SolverOptions, SolverResult
from tolman.planning.methods import converge
from tolman.planning.solver_state import SolverState
from tolman.planning.topological import SMALL, lower_bound, solve_by_components
from tolman.planning.vectors import max_norm

_MARGIN = 0.9  # the share of `tol` that the Bellman residual may take; the rest is for rounding
_FEW_SWEEPS = 16


def solve_discounted(rows: PairRows, gamma: float, options: SolverOptions, initial: Floats | None) -> SolverResult:
    """However the components were solved, the bound comes from one more backup of the whole model."""

    def solve_whole(model: PairRows, options: SolverOptions, initial: Floats | None) -> SolverResult:
        return solve_from(SolverState(model, gamma, initial, may_centre=options.method != "gauss-seidel"), options)

    if options.method == "auto" and initial is None and 0 < len(rows.reward) == len(rows.probability) <= SMALL:
        v, pair = np.full(len(rows.first_pair) + 1, lower_bound(rows, gamma)), np.empty(len(rows.first_pair), np.int64)
        v[-1] = 0.0
        successor = rows.next_state.take(rows.first_outcome, mode="clip")
        sweeps = _sweep_up_and_down(DeterministicRows(*rows[:3], successor), gamma, v, pair)
        if proven := _proven(rows, v, pair, gamma, options.tol, "gauss-seidel", sweeps):
            return proven
    if (found := solve_by_components(rows, gamma, options, initial, solve_whole)) is None:
        return solve_whole(rows, options, initial)
    proven = _proven(rows, np.append(found.values, 0.0), found.pair, gamma, options.tol, found.method, found.iterations)
    return proven or solve_whole(rows, options, found.values)


@part
class DeterministicRows(NamedTuple):
    """A model in which each pair has one outcome, whose backup takes half the time."""

    first_pair: Ints
    last_pair: Ints
    reward: Floats
    successor: Array

    def pairs(self, s: int) -> tuple[int, int]:
        return self.first_pair[unsigned(s)], self.last_pair[unsigned(s)]

    def backup(self, k: int, v: Floats, gamma: float) -> float:
        return float(self.reward[unsigned(k)] + gamma * v[self.successor[unsigned(k)]])


@hot_kernel
def _sweep_up_and_down(rows: DeterministicRows, gamma: float, v: Floats, pair: Ints) -> int:
    """Gauss-Seidel, until nothing changes or a few sweeps are done. Returns how many.

    They suffice for most small deterministic models, and then cost less than setting up any other solver.
    """
    n = len(pair)
    for i in range(_FEW_SWEEPS):
        begin, end = (n - 1, -1) if i % 2 else (0, n)
        if sweep(rows, v, gamma, v, pair, begin, end) == (0.0, 0.0):
            break
    return i + 1


def _proven(
    rows: PairRows, v: Floats, pair: Ints, gamma: float, tol: float, method: str, sweeps: int
) -> SolverResult | None:
    """Tv, its greedy policy and their bound, unless that exceeds `tol`."""
    values = np.empty(len(pair))
    low, high = sweep(rows, v, gamma, values, pair, 0, len(pair))
    residual_norm = max(-low, high)
    roundoff = rounding(rows.longest, max_norm(v) + residual_norm)
    if not residual_norm + roundoff <= _MARGIN * tol * (1 - gamma):
        return None
    bound = _bound(rows, values, residual_norm, roundoff, gamma, tol)
    return SolverResult(values, pair, bound, method, sweeps, residual_norm <= 1e3 * roundoff)


def solve_from(solver: SolverState, options: SolverOptions) -> SolverResult:
    """Go on from a solver's present values, under its discount."""
    rows, gamma = solver.rows, solver.gamma
    tolerance = _MARGIN * options.tol * (1 - gamma)
    converge(solver, options.method, lambda: tolerance - solver.roundoff)
    values, rounding_limited = solver.estimate(), solver.residual_norm <= 1e3 * solver.roundoff
    bound = _bound(rows, values, solver.residual_norm, solver.roundoff, gamma, options.tol)
    return SolverResult(values, solver.pair, bound, options.method_used(solver), solver.iterations, rounding_limited)


def _bound(rows: PairRows, values: Floats, residual_norm: float, roundoff: float, gamma: float, tol: float) -> float:
    size = max_norm(values)
    bound = (gamma * residual_norm + roundoff) / (1 - gamma) + 8 * ROUNDOFF * size
    # Where there is room, also cover the last bit of γ and of the probabilities, which were decimals to the user.
    return max(bound, min(bound + 2 * rows.longest * ROUNDOFF * size * gamma / (1 - gamma), tol))
