"""Tests of whether one thing predicts another within groups. Each gives a p-value."""

import numpy as np
from scipy.special import chdtrc

from tolman.core.arrays import Array, Floats, Ints
from tolman.data.labelling import compact
from tolman.jit.compiled import hot_kernel

STRICT, LENIENT = 0.001, 0.05
"""The levels of the tests."""

_SMALLEST_CELL = 5


def any_difference(group: Ints, kind: Ints, y: Array) -> float:
    """Whether y differs between kinds in any way: a Kruskal-Wallis test, summed over the groups."""
    if not len(y):
        return 1.0
    group = compact(group)[1]
    cell = compact(group * np.int64(np.ptp(kind) + 1) + (kind - kind.min()))[1]
    common = np.bincount(cell)[cell] >= _SMALLEST_CELL
    if not common.any():
        return 1.0
    group, cell = compact(group[common])[1], compact(cell[common])[1]
    rank, sizes = ranks(y[common]), np.bincount(group)
    residual = rank - (np.bincount(group, rank) / sizes)[group]
    variance = np.bincount(group, residual**2) / (sizes - 1)
    owner = np.zeros(cell.max() + 1, np.int64)
    owner[cell] = group
    between = np.bincount(owner, np.bincount(cell, residual) ** 2 / np.bincount(cell))
    freedom = (np.bincount(owner) - 1)[variance > 0].sum()
    return float(chdtrc(freedom, (between[variance > 0] / variance[variance > 0]).sum())) if freedom else 1.0


def linear_effect(x: Array, residuals: Floats, cluster: Ints | None = None) -> Floats:
    """For each column of residuals, whether it rises or falls with x: a score test that allows unequal variances.

    The residuals of one `cluster` may depend on one another.
    """
    known = ~np.isnan(x)
    offset = np.where(known, x - (x.mean(where=known, dtype=np.float64) if known.any() else 0), np.float64(0))
    score, robust, squares = sums = np.zeros((3, residuals.shape[1]))
    _add_scores(offset, np.ascontiguousarray(residuals, np.float64), sums)
    variance = np.maximum(robust, offset @ offset * squares / len(offset))  # a rare event may be missed
    if cluster is not None:
        variance = np.maximum(variance, (_group_sums(cluster, offset[:, None] * residuals)[0] ** 2).sum(axis=0))
    p: Floats = chdtrc(1, score**2 / np.maximum(variance, 1e-300))
    return p


def group_effect(group: Ints, residuals: Floats, cluster: Ints | None = None) -> Floats:
    """For each column of residuals, whether those of one group share a sign, however few or many the groups are."""
    if cluster is not None:
        parts, part = compact(group * (n_clusters := np.int64(cluster.max() + 1)) + cluster)
        group, residuals = parts // n_clusters, _group_sums(part, residuals)[0]

    def p_value(sums: Floats, squares: Floats, fourth_powers: float) -> float:
        variance = squares @ squares - fourth_powers  # half that of the products within groups
        if not variance > 1e-9 * (squares @ squares):
            return 1.0
        freedom = squares.sum() ** 2 / (squares @ squares)  # Satterthwaite's
        return float(chdtrc(freedom, max(freedom + (sums @ sums - squares.sum()) * np.sqrt(freedom / variance), 0)))

    sums, squares, fourth_powers = _group_sums(group, residuals)
    return np.array(list(map(p_value, sums.T, squares.T, fourth_powers)))


def intraclass_correlation(group: Ints, residual: Floats) -> float:
    """Between two residuals of one group, from 0 to 1."""
    sums, squares = np.bincount(group, residual), np.bincount(group, residual**2)
    return float(np.clip((sums @ sums - squares.sum()) / max((np.bincount(group) - 1) @ squares, 1e-300), 0, 1))


def smallest(p_values: list[float]) -> float:
    """Bonferroni's p-value for several tests."""
    return min(min(p_values) * len(p_values), 1.0)


def ranks(values: Array) -> Floats:
    """Equal values share their mean rank. Ranks keep one wild value from deciding a test."""
    _, number, counts = np.unique(values, return_inverse=True, return_counts=True)
    middles: Floats = counts.cumsum() - (counts - 1) / 2
    return middles[number]


def _group_sums(group: Ints, residuals: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column: each group's sum, its sum of squares, and the sum of all the fourth powers."""
    sums, squares = np.zeros((2, group.max() + 1, residuals.shape[1]))
    fourth_powers = np.zeros(residuals.shape[1])
    _add_by_group(
        np.ascontiguousarray(group, np.int32), np.ascontiguousarray(residuals, np.float64), sums, squares, fourth_powers
    )
    return sums, squares, fourth_powers


@hot_kernel
def _add_by_group(group: Ints, r: Floats, sums: Floats, squares: Floats, fourth_powers: Floats) -> None:
    for i in range(len(group)):
        for k in range(r.shape[1]):
            square = r[i, k] * r[i, k]
            sums[group[i], k] += r[i, k]
            squares[group[i], k] += square
            fourth_powers[k] += square * square


@hot_kernel
def _add_scores(x: Floats, r: Floats, sums: Floats) -> None:
    """The rows of `sums` get Σ x r, Σ (x r)² and Σ r², for each column of r."""
    for i in range(len(x)):
        for k in range(r.shape[1]):
            term = x[i] * r[i, k]
            sums[0, k] += term
            sums[1, k] += term * term
            sums[2, k] += r[i, k] * r[i, k]
