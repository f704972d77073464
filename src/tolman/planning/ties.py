"""With no discount, a policy may be as good as the best and yet take far longer to end."""

import numpy as np

from tolman.core.arrays import Floats
from tolman.planning.backup import PairRows, back_up_pairs, rounding
from tolman.planning.criteria import SolverOptions, SolverResult
from tolman.planning.discounted import solve_discounted
from tolman.planning.end_components import end_components
from tolman.planning.restriction import solve_among
from tolman.planning.vectors import max_norm

_LONG_EPISODE = 1000  # in steps: a pair ties if it could be taken so often within the tolerance
_HORIZONS, _RESIDUAL = (1e4, 1e7), 0.01  # in steps


def ending_soonest(rows: PairRows, found: SolverResult, tol: float) -> SolverResult:
    """Of the policies that tie with the one found, that with about the fewest steps, if its bound is within `tol`.

    A proper policy earns the values plus the advantages of the pairs that it takes, which gives the bound. Where the
    policy found stays for ever, earning 0, it is kept.
    """
    if not found.bound < np.inf:
        return found
    (pairs, owners), finite, q = rows.all_pairs(), np.isfinite(found.values), np.empty(len(rows.reward))
    pairs, owners = pairs[finite[owners]], owners[finite[owners]]
    back_up_pairs(rows, np.append(found.values, 0.0), 1.0, q)
    gap, roundoff = np.full(len(q), np.inf), rounding(rows.longest, 2 * max_norm(found.values[finite]))
    gap[pairs] = abs(q[pairs] - found.values[owners])
    chosen = np.zeros(len(q), np.bool_)
    chosen[found.pair[owners]] = True
    tied = chosen | (gap <= min(2 * found.bound, tol / _LONG_EPISODE) + roundoff)
    if np.array_equal(tied, chosen):
        return found
    staying = end_components(rows, chosen)[0] >= 0
    tied[pairs[staying[owners]]] = False
    if not tied.any():
        return found
    quickest = solve_among(rows._replace(reward=np.full(len(q), -1.0)), finite, tied, _fewest_steps)
    taken = quickest.pair[quickest.pair >= 0]
    bound = quickest.bound * (max_norm(gap[taken]) + roundoff) + max_norm(found.values[staying])
    if not bound <= max(tol, found.bound):
        return found
    return found._replace(pair=np.where(quickest.pair >= 0, quickest.pair, found.pair), bound=max(bound, found.bound))


def _fewest_steps(model: PairRows, initial: Floats | None) -> SolverResult:
    """For rewards of −1. The result's `bound` is one on its policy's expected steps from any state, or else ∞.

    Steps are discounted by γ = 1 − 1/L, or a policy met on the way could take too long to end to be evaluated. If a
    policy's discounted steps are at most M < L, then they fall by at least 1 − M/L in each step, which gives the bound.
    """
    for length in _HORIZONS:
        found = solve_discounted(model, 1 - 1 / length, SolverOptions(_RESIDUAL * length, "auto"), initial)
        if (most := max_norm(found.values) + found.bound) < length / 2:
            return found._replace(bound=most / (1 - most / length))
    return found._replace(bound=np.inf)
