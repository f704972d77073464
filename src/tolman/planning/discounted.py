"""Discounted reward.

If Tv − v lies from `low` to `high`, then both V* and the greedy policy's values lie from Tv + low γ/(1 − γ) to
Tv + high γ/(1 − γ) (MacQueen, Porteus). The answer is the middle of that interval.
"""

from tolman.core.arrays import Floats
from tolman.planning import small
from tolman.planning.backup import ROUNDOFF, Rows
from tolman.planning.criteria import Answer, Request
from tolman.planning.methods import converge
from tolman.planning.search import Search
from tolman.planning.vectors import magnitude


def solve_discounted(rows: Rows, gamma: float, request: Request, initial: Floats | None = None) -> Answer:
    enough = 0.9 * request.tol * (1 - gamma)
    if request.method_name == "auto" and small.is_small(rows):
        values, pair, spread, noise, method, sweeps = small.attempt(rows, gamma, enough, initial)
        if spread + noise <= enough:
            bound = _bound(rows, values, spread, noise, gamma, request.tol)
            return Answer(values, pair, bound, method, sweeps, False)
    search = Search(rows, gamma, initial, may_centre=request.method_name != "gauss-seidel")
    converge(search, request.method, lambda: enough - search.noise)
    values, at_floor = search.estimate(), search.spread <= 1e3 * search.noise
    bound = _bound(rows, values, search.spread, search.noise, gamma, request.tol)
    return Answer(values, search.pair, bound, request.name_used(search), search.iterations, at_floor)


def _bound(rows: Rows, values: Floats, spread: float, noise: float, gamma: float, tol: float) -> float:
    size = magnitude(values)
    bound = (gamma * spread + noise) / (1 - gamma) + 8 * ROUNDOFF * size
    # Where there is room, also cover the last bit of γ and of the probabilities, which were decimals to the user.
    return max(bound, min(bound + 2 * rows.longest * ROUNDOFF * size * gamma / (1 - gamma), tol))
