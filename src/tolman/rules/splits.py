"""Finds the best test of one column for some rows, from histograms of their scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.data.state_columns import StateColumn
from tolman.jit.compiled import kernel
from tolman.rules.tree import NO, YES, Condition

_BINS = 256
_EMPTY_BIN = _BINS - 1
_RARE_BIN = _BINS - 2  # for the labels that are too many to have a bin each; they fail every test
_SAMPLE = 100_000


class BinSplit(NamedTuple):
    merit: float
    column: int
    passes: Bools  # for each bin


class BinnedStates:
    """Each column's values in at most 255 bins, and one more for empty cells."""

    def __init__(self, columns: Sequence[StateColumn], x: Floats) -> None:
        self.has_labels = np.array([column.labels is not None for column in columns], np.bool_)
        self.codes = np.empty(x.shape, np.uint8)
        self.bins: list[Array] = []  # for each column: its thresholds, or the position of each bin's label
        for j, values in enumerate(x.T):
            bins: Array
            empty = np.isnan(values)
            if self.has_labels[j]:
                bins, codes = _commonest(np.where(empty, -1, values).astype(np.int64))
            else:
                bins = _thresholds(values[~empty])
                codes = np.searchsorted(bins, values)
            self.bins.append(bins)
            self.codes[:, j] = np.where(empty, _EMPTY_BIN, codes)
        self.has_empty = (self.codes == _EMPTY_BIN).any(axis=0)

    def passes(self, split: BinSplit, rows: Ints) -> Bools:
        return np.asarray(split.passes.take(self.codes[rows, split.column]))

    def condition(self, split: BinSplit) -> tuple[Condition, int | None]:
        """The split as a test of raw values, and the side that empty cells take."""
        j, bins = split.column, self.bins[split.column]
        passing, empty_side = split.passes[: len(bins)], YES if split.passes[_EMPTY_BIN] else NO
        if self.has_labels[j]:
            test = Condition(j, members=tuple(sorted(bins[passing].tolist())))
        else:
            test = Condition(j, float(bins[passing][-1]))
        return test, empty_side if self.has_empty[j] else None

    def nearest_split(self, j: int, threshold: float, members: Bools) -> BinSplit | None:
        """The split that is most like a test of raw values, or None if no bin passes that."""
        passes, bins = np.zeros(_BINS, np.bool_), self.bins[j]
        passes[: len(bins)] = np.isin(bins, np.flatnonzero(members)) if self.has_labels[j] else bins <= threshold
        return BinSplit(0.0, j, passes) if passes.any() else None

    def best_split(self, rows: Ints, scores: Floats, by_variance: bool, fewest: int) -> BinSplit | None:
        """`scores` has a row for each of `rows`. Each side keeps at least the `fewest` rows.

        The merit is the total score if each side takes its best action or, `by_variance`, the sum of squares between
        the sides.
        """
        sums, counts = _histograms(self.codes, rows, scores)
        order = np.tile(np.arange(_BINS), (len(sums), 1))
        for j in np.flatnonzero(self.has_labels).tolist():
            order[j, :_RARE_BIN] = _label_order(sums[j, :_RARE_BIN], counts[j, :_RARE_BIN])
        merit, j, last, with_empty = _scan(sums, counts, order, self.has_labels, by_variance, fewest)
        if j < 0:
            return None
        passes = np.zeros(_BINS, np.bool_)
        passes[order[j, : last + 1]], passes[_EMPTY_BIN] = True, with_empty
        seen = counts[j] > 0
        if self.has_labels[j] and not seen[_RARE_BIN] and 0 < (seen & ~passes)[:_RARE_BIN].sum() < last + 1:
            passes = seen & ~passes  # the shorter list is easier to read
        return BinSplit(merit, j, passes)


def _commonest(positions: Ints) -> tuple[Ints, Ints]:
    """The labels that get a bin of their own, and each row's bin."""
    counts = np.bincount(positions[positions >= 0], minlength=1)
    kept = np.argsort(-counts, kind="stable")[:_RARE_BIN]
    bin_of = np.full(len(counts) + 1, _RARE_BIN)
    bin_of[kept] = np.arange(len(kept))
    return kept, bin_of[positions]


def _thresholds(values: Floats) -> Floats:
    """Round numbers that part the values or, if those are many, their quantiles. No value is above the last."""
    values = values[np.isfinite(values)]
    if not len(values):
        return np.zeros(1)
    sample = np.sort(values[:: math.ceil(len(values) / _SAMPLE)])
    points = np.unique(sample)
    if len(points) >= _RARE_BIN:
        points = np.unique(sample[np.linspace(0, len(sample) - 1, _RARE_BIN - 1).astype(int)])
    points = np.unique([*points, values.max()])
    return round_between(points, np.append(points[1:], np.inf))


def round_between(low: Floats, high: Floats) -> Floats:
    """The numbers with the fewest decimals from `low` up to, and not including, `high`."""
    shortest = low
    for digits in range(12, -1, -1):
        rounded = np.ceil(np.round(low * 10.0**digits, 6)) / 10.0**digits
        shortest = np.where((low <= rounded) & (rounded < high), rounded, shortest)
    return shortest + 0.0  # never -0


def _label_order(sums: Floats, counts: Floats) -> Ints:
    """Labels by their mean score for the action that varies most against the best one. Those with no rows are last."""
    means = (sums - sums[:, [sums.sum(axis=0).argmax()]]) / np.maximum(counts, 1)[:, None]
    challenger = (counts @ np.maximum(means, 0)).argmax() if (means > 0).any() else (counts @ means**2).argmax()
    return np.argsort(np.where(counts > 0, means[:, challenger], np.inf), kind="stable")


@kernel
def _histograms(codes: Array, rows: Ints, scores: Floats) -> tuple[Floats, Floats]:
    sums, counts = np.zeros((codes.shape[1], _BINS, scores.shape[1])), np.zeros((codes.shape[1], _BINS))
    for i in range(len(rows)):
        for j in range(codes.shape[1]):
            b = codes[rows[i], j]
            counts[j, b] += 1
            for a in range(scores.shape[1]):
                sums[j, b, a] += scores[i, a]
    return sums, counts


@kernel
def _scan(
    sums: Floats, counts: Floats, order: Ints, has_labels: Bools, by_variance: bool, fewest: int
) -> tuple[float, int, int, bool]:
    """The best merit, its column, the last place in that column's `order` that passes, and whether empty cells do."""
    n_actions, n = sums.shape[2], 0.0
    total, yes = np.zeros(n_actions), np.zeros(n_actions)
    for b in range(_BINS):
        n += counts[0, b]
        for a in range(n_actions):
            total[a] += sums[0, b, a]
    best = (-np.inf, -1, 0, False)
    for j in range(len(sums)):
        for with_empty in range(1 + (counts[j, _EMPTY_BIN] > 0)):
            n_yes = with_empty * counts[j, _EMPTY_BIN]
            for a in range(n_actions):
                yes[a] = with_empty * sums[j, _EMPTY_BIN, a]
            for place in range(_RARE_BIN if has_labels[j] else _EMPTY_BIN):
                b = order[j, place]
                if counts[j, b] == 0:
                    continue
                n_yes += counts[j, b]
                top_yes, top_no, squares = -np.inf, -np.inf, 0.0
                for a in range(n_actions):
                    yes[a] += sums[j, b, a]
                    top_yes, top_no = max(top_yes, yes[a]), max(top_no, total[a] - yes[a])
                    squares += (yes[a] - total[a] * n_yes / n) ** 2
                merit = squares * n / (n_yes * (n - n_yes)) if by_variance else top_yes + top_no
                if min(n_yes, n - n_yes) >= fewest and merit > best[0]:
                    best = (merit, j, place, with_empty == 1)
    return best
