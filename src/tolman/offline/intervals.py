"""The margin of error of a sum over steps whose errors are clustered, and its check against placebos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from tolman.core.arrays import Array, Floats, Ints, generator
from tolman.core.records import Record
from tolman.data.association import intraclass_correlation
from tolman.data.labelling import compact
from tolman.offline.chain import cell_means

LEVEL = 0.97
"""A little above the 95% that is promised for each end, since the estimate is not linear in the data."""

_POOLED = 100
_PLACEBOS, _PLACEBO_STEPS = 200, 20_000


@dataclass(frozen=True, repr=False, eq=False)
class Placebos(Record):
    """The same bound, for actions that were moved to other steps of the log and so can gain nothing.

    Attributes
    ----------
    runs, false_pilots : int
        The placebos, and those whose lower bound was above 0.
    widening : float
        The factor by which the interval was widened, so that one placebo in 20 at most would pass. Usually 1.
    scores : array
        Each placebo's gain, as a multiple of its margin of error.
    """

    runs: int
    false_pilots: int
    widening: float
    scores: Floats


class ClusteredErrors:
    """For a sum Σ contrast × residual. Each of `clusters` gives every step a group, and they may cross."""

    def __init__(self, clusters: Sequence[Ints], contrast: Floats, residual: Floats) -> None:
        self._contrast, self._residual, self._clusters = contrast, residual, _coarsest(clusters, len(contrast))

    def margins(self, influence: Floats, noise: Floats, other_variance: float) -> tuple[float, float]:
        """Below and above the sum. `noise` is each step's residual variance, pooled over the steps of its action.

        A few steps that miss a rare loss understate the variance. So it is drawn towards the pooled one where that is
        larger, and Student's t is widened by the Cornish-Fisher term for skew.
        """
        squares = self._contrast**2
        if not squares.any() and not influence.any():
            return 0.0, 0.0
        variance, freedom = self._variance(influence), self._freedom(influence)
        steps = squares.sum() ** 2 / max(squares @ squares, 1e-300)
        variance = max(variance, (steps * variance + _POOLED * squares @ noise) / (steps + _POOLED)) + other_variance
        if freedom < 1 or not variance:
            return (math.inf, math.inf) if freedom < 1 else (0.0, 0.0)
        shift = float(influence**2 @ influence) / variance**1.5 * (2 * ndtri(LEVEL) ** 2 + 1) / 6
        t, error = float(stdtrit(freedom, LEVEL)), math.sqrt(variance)
        return (t - min(shift, 0)) * error, (t + max(shift, 0)) * error

    def placebos(self, time: Array | None, is_ordered: bool) -> Placebos:
        """Rotate the contrasts against the residuals: along the episodes, and along the time.

        A rotation keeps any likeness between neighbouring steps, in actions and in results, whether or not the
        clusters know of it. Rows whose order means nothing are shuffled first.
        """
        residual = self._residual
        rng, some = generator(0), np.arange(0, len(residual), math.ceil(len(residual) / _PLACEBO_STEPS))
        orders = [some] * is_ordered + ([] if time is None else [some[np.argsort(time[some], kind="stable")]])
        orders = orders or [rng.permutation(some)]
        t, scores = float(stdtrit(max(self._freedom(self._contrast * residual), 1), LEVEL)), []
        for order in orders:
            contrast, outcome = (values[order] - values[order].mean() for values in (self._contrast, residual))
            errors = ClusteredErrors([group[order] for group in self._clusters], contrast, outcome)
            for shift in rng.integers(len(order) // 20, len(order) - len(order) // 20, _PLACEBOS // len(orders)):
                terms = np.roll(contrast, shift) * outcome
                scores.append(terms.sum() / (t * math.sqrt(errors._variance(terms - terms.mean())) or 1))
        widening = max(float(np.quantile(np.abs(scores), 0.9)), 1.0)
        return Placebos(len(scores), int((np.array(scores) > 1).sum()), widening, np.array(scores))

    def _variance(self, terms: Floats) -> float:
        """Multiway clustering (Cameron, Gelbach and Miller, 2011), in which no way may lower the variance."""
        alone = float(terms @ terms)
        return alone + sum(max(_between(group, terms) - alone, 0) for group in self._clusters)

    def _freedom(self, terms: Floats) -> float:
        """Satterthwaite's, from the effective number of each way's groups (Imbens and Kolesár, 2016)."""
        squares, total = self._contrast**2, self._variance(terms)
        freedom = max(np.count_nonzero(squares) - 1.0, 0.0)
        for group in self._clusters:
            shared = intraclass_correlation(group, self._residual)
            leverage = shared * np.bincount(group, self._contrast) ** 2 + (1 - shared) * np.bincount(group, squares)
            n_groups = int(np.count_nonzero(leverage))
            own = max(float(leverage.sum() ** 2 / max(leverage @ leverage, 1e-300)) - 1, min(n_groups - 1.0, 1.0))
            measured = (_between(group, terms) - float(terms @ terms)) / (total or 1)
            modelled = 1 - float(squares.sum() / (leverage.sum() or 1))
            part = max(measured, modelled, 0.5)  # this clustering's share of the variance
            freedom = min(freedom, own / part**2)
        return freedom


def _between(group: Ints, terms: Floats) -> float:
    sums = np.bincount(group, terms)
    return float(sums @ sums) * len(sums) / max(len(sums) - 1, 1)


def _coarsest(clusters: Sequence[Ints], n: int) -> list[Ints]:
    """Without the clusterings that lie within another, or have a group for each step."""
    kept: list[Ints] = []
    for group in sorted((compact(group)[1] for group in clusters), key=np.max):
        if group.max() + 1 < n and not any(np.allclose(cell_means(group, wider)[group], wider) for wider in kept):
            kept.append(group)
    return kept
