"""A linear-quadratic problem with inequalities, by a primal-dual interior-point method (Rao, Wright and Rawlings).

Each inequality c + G z ≤ 0 may be broken by v ≥ 0 at a penalty of w v, so there is always a solution. With its slack
s = v − c − G z and its multiplier 0 < λ < w, the central path is s λ = v (w − λ) = μ. A Newton step towards it is a
problem without inequalities, with H + GᵀD G in place of H, and so one Riccati pass.

w − λ is a variable of its own: where a limit must be broken it falls below the rounding error of w.
"""

from typing import NamedTuple

import numpy as np

from tolman.control.riccati import Riccati, Stages, backward
from tolman.core.arrays import Floats
from tolman.jit.compiled import hot_kernel, inline, part
from tolman.planning.vectors import dot

_TO_BOUNDARY, _LEAST_CENTRING = 0.995, 0.005
_COLD, _WARM = 0.3, 3e-3  # how far inside its limit a slack starts, in the limit's unit
_MOST_COLD, _MOST_WARM = 100, 15  # iterations
_PROXIMAL = 1e-11  # bounds D, and with it the gains
SLACK, EXCESS, MULTIPLIER, COMPLEMENT, CURVATURE, GRADIENT, STEP = COLUMNS = range(7)


@part
class Inequalities(NamedTuple):
    """They have a row for each of the T + 1 states, and apply where c is finite. The last row sees only the state."""

    c: Floats
    G: Floats
    penalties: Floats
    units: Floats
    scale: float  # the usual cost of a step
    point: Floats  # (T + 1, limits, 7): s, v, λ, w − λ, D, the term in g, and the step in λ
    z: Floats  # the solution

    def begin(self, depth: float, warm: bool) -> None:
        """Start on the central path, with the last multipliers if `warm`."""
        mu = depth**2 * self.scale
        for t in range(len(self.c)):
            for k in range(len(self.penalties)):
                c, penalty, at = self.c[t, k], self.penalties[k], self.point[t, k]
                multiplier = max(at[MULTIPLIER] * warm, mu / max(-c, depth * self.units[k]))
                at[MULTIPLIER] = min(multiplier, penalty * (1 - depth)) if c > -np.inf else 0.0
                at[SLACK], at[COMPLEMENT] = max(-c, mu / at[MULTIPLIER]), penalty - at[MULTIPLIER]
                at[EXCESS] = max(mu / at[COMPLEMENT], c if at[MULTIPLIER] > penalty / 2 else 0.0)

    def gap(self) -> tuple[float, int]:
        """The duality gap, and the number of its terms."""
        total, count = 0.0, 0
        for t in range(len(self.c)):
            for k in range(len(self.penalties)):
                if self.c[t, k] > -np.inf:
                    at, count = self.point[t, k], count + 2
                    total += at[SLACK] * at[MULTIPLIER] + at[EXCESS] * at[COMPLEMENT]
        return total, max(count, 1)

    def condense(self, t: int, mu: float, H: Floats, g: Floats, into_H: Floats, into_g: Floats) -> None:
        """Add step t's inequalities to its cost."""
        for i in range(len(g)):
            into_g[i] = g[i]
            for j in range(len(g)):
                into_H[i, j] = H[i, j]
        for k in range(len(self.penalties)):
            if self.c[t, k] > -np.inf:
                at, G = self.point[t, k], self.G[t, k]
                below, above = 1 / at[MULTIPLIER], 1 / at[COMPLEMENT]
                softness = _PROXIMAL * self.units[k] ** 2 / self.scale
                at[CURVATURE] = 1 / (at[SLACK] * below + at[EXCESS] * above + softness)
                at[GRADIENT] = at[CURVATURE] * (self.c[t, k] + mu * (below - above))
                for i in range(len(g)):
                    if G[i] != 0:
                        into_g[i] += (at[MULTIPLIER] + at[GRADIENT]) * G[i]
                        for j in range(len(g)):
                            into_H[i, j] += at[CURVATURE] * G[i] * G[j]

    def longest_step(self, mu: float) -> float:
        """Find the step in λ that goes with z, and how much of the whole step keeps s, v, λ and w − λ positive."""
        fastest = _TO_BOUNDARY
        for t in range(len(self.c)):
            for k in range(len(self.penalties)):
                if self.c[t, k] > -np.inf:
                    at = self.point[t, k]
                    at[STEP] = at[GRADIENT] + at[CURVATURE] * dot(self.G[t, k], self.z[t])
                    slack, excess = self.changes(t, k, mu)
                    room = at[MULTIPLIER] if at[STEP] < 0 else at[COMPLEMENT]
                    fastest = max(fastest, -slack / at[SLACK], -excess / at[EXCESS], abs(at[STEP]) / room)
        return _TO_BOUNDARY / fastest

    def changes(self, t: int, k: int, mu: float) -> tuple[float, float]:
        """The steps in s and v."""
        at = self.point[t, k]
        slack = (mu - at[SLACK] * at[STEP]) / at[MULTIPLIER] - at[SLACK]
        return slack, (mu + at[EXCESS] * at[STEP]) / at[COMPLEMENT] - at[EXCESS]

    def advance(self, mu: float, length: float) -> None:
        for t in range(len(self.c)):
            for k in range(len(self.penalties)):
                if self.c[t, k] > -np.inf:
                    at, (slack, excess) = self.point[t, k], self.changes(t, k, mu)
                    at[SLACK] += length * slack
                    at[EXCESS] += length * excess
                    at[MULTIPLIER] += length * at[STEP]
                    at[COMPLEMENT] -= length * at[STEP]


@hot_kernel
def solve_with_limits(
    riccati: Riccati,
    stages: Stages,
    final: tuple[Floats, Floats],
    work: Stages,
    limits: Inequalities,
    damping: float,
    gap: float,
    warm: bool,
) -> float:
    """Leave the solution in `limits.z` and its law in `riccati`. Returns the reduction in cost: NaN if unbounded.

    `work` has the same dynamics as `stages`, and room for its costs. A warm start that is slow gives way to a cold one.
    """
    for attempt in range(0 if warm else 1, 2):
        limits.begin(_COLD if attempt else _WARM, not attempt)
        (now, count), centring = limits.gap(), 0.1
        for _ in range(_MOST_COLD if attempt else _MOST_WARM):
            mu = max(centring * now, 0.3 * gap) / count
            for t in range(len(work.g)):
                limits.condense(t, mu, stages.H[t], stages.g[t], work.H[t], work.g[t])
            limits.condense(len(work.g), mu, final[0], final[1], riccati.P, riccati.p)
            for i in range(len(riccati.p)):
                riccati.P[i, i] += damping * riccati.metric[i]
            if np.isnan(backward(riccati, work, damping, None)):
                return np.nan
            _follow(riccati, stages.F, limits.z)
            length = limits.longest_step(mu)
            limits.advance(mu, length)
            now, centring = limits.gap()[0], max((1 - length) ** 2, _LEAST_CENTRING)
            if now <= gap and length > 0.99:
                return _reduction(stages, final, limits.z)
    return _reduction(stages, final, limits.z)


@inline
def _follow(riccati: Riccati, F: Floats, z: Floats) -> None:
    """Roll the linear dynamics out from x = 0, under u = k − K x."""
    n, m = riccati.shape.sizes()
    for t in range(len(z) - 1):
        for a in range(m):
            z[t, n + a] = riccati.k[t, a] - dot(riccati.K[t, a], z[t])
        for i in range(n):
            z[t + 1, i] = dot(F[t, i], z[t])


@inline
def _reduction(stages: Stages, final: tuple[Floats, Floats], z: Floats) -> float:
    total = _quadratic(final[0], final[1], z[-1])
    for t in range(len(z) - 1):
        total += _quadratic(stages.H[t], stages.g[t], z[t])
    return -total


@inline
def _quadratic(H: Floats, g: Floats, z: Floats) -> float:
    """½ zᵀH z + gᵀz, from the lower triangle of H."""
    total = 0.0
    for i in range(len(g)):
        total += z[i] * (g[i] + 0.5 * H[i, i] * z[i] + dot(H[i, :i], z))
    return total
