"""Stores a model of steps compactly. Pairs with equal outcomes share a row, and rows that differ only by a shift of
their next states, as when an order is simply carried over, share their outcomes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Floats, Ints
from tolman.jit.compiled import hot_kernel, inline, part, unsigned, vector_kernel
from tolman.jit.step_loop import OUTSIDE
from tolman.problems.steps.blocks import in_blocks
from tolman.problems.steps.outcomes import LEVEL, MergedRow, StepOutcomes

_N_ROWS, _N_OUTCOMES, _ORIGIN = range(3)  # the entries of `_RowStore.counters`
_FEW_SHOCKS = 8  # fewer are as quick to merge as to compare
_MOST_SLOTS = 2**20
_MIXER = 0x2545F4914F6CDD1D


@part
class SharedRows(NamedTuple):
    """Row r leads to the states `shift[r] + next_state[j]`, for `length[r]` outcomes j from `first[r]`.

    Outcomes that end the episode are left out, and the exogenous variables have yet to move.
    """

    shift: Array  # uint32, as is all but `probability`
    first: Array
    length: Array
    next_state: Array
    probability: Floats


class PairTables(NamedTuple):
    """Tables with a row for each state, and a column for each of its actions."""

    row: Ints  # -1 if the pair is unavailable
    reward: Floats
    measures: Floats  # a table for each
    rows: SharedRows
    may_end: bool


@part
class _LatestPair(NamedTuple):
    """The outcomes, shock by shock, of the pair that was last merged, with its row's shift taken from their states.

    The next pair's are often the same but for a shift. That takes far less time to see than merging them would.
    """

    next_state: Ints
    probability: Floats
    sizes: Ints  # how many shocks, or 0 if no pair is kept; and one that is possible

    def keep(self, source: StepOutcomes, a: int, shift: int) -> None:
        (probability, _, next_state, _, _), (first, last) = source.buffer, source.span(a)
        marks, anchor = 0, 0
        for i in range(min(last - first, len(self.next_state))):
            p, number = probability[unsigned(first + i)], next_state[unsigned(first + i)]
            self.probability[i], self.next_state[i] = p, number + source.window[LEVEL] - shift
            marks, anchor = marks | number, max(anchor, i if p > 0 else 0)
        self.sizes[0], self.sizes[1] = (last - first) * (len(self.next_state) > 0 and marks < OUTSIDE), anchor

    def shift_of(self, source: StepOutcomes, a: int) -> int:
        """The shift that gives the outcomes of an action that is in the buffer, or -1 if none does."""
        (probability, _, next_state, _, _), (first, last), anchor = source.buffer, source.span(a), self.sizes[1]
        if last - first != self.sizes[0] or next_state[first + anchor] >= OUTSIDE:
            return -1
        shift, differences = next_state[first + anchor] - self.next_state[anchor], 0
        for i in range(last - first):
            p, number = probability[unsigned(first + i)], next_state[unsigned(first + i)]
            differences += (p != self.probability[i]) | ((p > 0) & (number != self.next_state[i] + shift))
        return -1 if differences else int(shift + source.window[LEVEL])


@part
class _RowStore(NamedTuple):
    """The rows that one thread has found. A hash names one earlier row to compare with, so a match may be missed."""

    rows: SharedRows
    counters: Ints
    by_row: Ints
    by_outcomes: Ints
    latest: _LatestPair

    def find(self, source: StepOutcomes, a: int, scale: float) -> int:
        """The number of a weighed pair's row, which is added if it is new. -1 if there is no room."""
        shift = self.latest.shift_of(source, a)
        if shift < 0:
            count, shift = _continuing(source.row, source.merge_weighed(a, scale, False))
            self.latest.keep(source, a, shift)
            self.counters[_ORIGIN] = self.origin(source.row, count, shift)
        return self.shifted(self.counters[_ORIGIN], shift) if self.counters[_ORIGIN] >= 0 else -1

    def origin(self, row: MergedRow, count: int, shift: int) -> int:
        """The first row that has these outcomes, with any shift. -1 if they are new and there is no room."""
        rows, slot = self.rows, _slot(_hash(row.next_state, row.probability, count, shift), len(self.by_outcomes))
        first = self.counters[_N_OUTCOMES]
        if self.by_outcomes[slot] < 0 or not self.has(self.by_outcomes[slot], row, count, shift):
            if first + count > len(rows.probability):
                return -1
            for i in range(count):
                rows.next_state[first + i], rows.probability[first + i] = row.next_state[i] - shift, row.probability[i]
            self.counters[_N_OUTCOMES], self.by_outcomes[slot] = first + count, self.add(first, count, shift)
        return int(self.by_outcomes[slot])

    def shifted(self, origin: int, shift: int) -> int:
        """The row that has the outcomes of `origin`, and this shift. Near shifts have near slots, for the cache."""
        rows = self.rows
        if rows.shift[origin] == shift:
            return origin
        slot = (_slot(origin, len(self.by_row)) + shift) & (len(self.by_row) - 1)
        r, first, count = self.by_row[slot], rows.first[origin], rows.length[origin]
        if r < origin or rows.shift[r] != shift or rows.first[r] != first or rows.length[r] != count:
            self.by_row[slot] = self.add(first, count, shift)
        return int(self.by_row[slot])

    def add(self, first: int, count: int, shift: int) -> int:
        r = self.counters[_N_ROWS]
        self.rows.shift[r], self.rows.first[r], self.rows.length[r] = shift, first, count
        self.counters[_N_ROWS] = r + 1
        return int(r)

    def has(self, r: int, row: MergedRow, count: int, shift: int) -> bool:
        """Whether row r has these outcomes, but for its own shift."""
        rows, first, differences = self.rows, unsigned(self.rows.first[r]), 0
        if rows.length[r] != count:
            return False
        for i in range(count):
            j = first + unsigned(i)
            differences += (rows.next_state[j] != row.next_state[i] - shift) | (
                rows.probability[j] != row.probability[i]
            )
        return differences == 0


@inline
def _continuing(row: MergedRow, count: int) -> tuple[int, int]:
    """Drop the outcomes that end the episode. Returns how many are left, and the least of their next states."""
    kept, least = 0, 2**31
    for i in range(count):
        s_next = row.next_state[i]
        if s_next >= 0:
            row.next_state[unsigned(kept)], row.probability[unsigned(kept)] = s_next, row.probability[i]
            kept, least = kept + 1, min(least, s_next)
    return kept, least


@inline
def _hash(next_state: Ints, probability: Floats, count: int, shift: int) -> int:
    key = np.int64(0)
    for i in range(count):
        key += np.float64(probability[i]).view(np.int64) * (2 * (next_state[i] - shift) + 1)
    return int((key ^ (key >> 32)) * _MIXER)


@inline
def _slot(key: int, n_slots: int) -> int:
    return ((np.int64(key) * _MIXER) >> 40) & (n_slots - 1)  # type: ignore[return-value]


class _NoRoomError(Exception):
    pass


def tabulate(
    new_source: Callable[[], StepOutcomes], parts: list[range], choices: Ints | None, most_outcomes: int
) -> PairTables | None:
    """The tables of every action, or of each state's `choices`. None if more outcomes than that are distinct."""
    sources = [new_source() for _ in parts]
    n_measures, longest = len(sources[0].buffer.measured), len(sources[0].row.reward)
    shape = parts[-1].stop, sources[0].n_actions if choices is None else choices.shape[1]
    row, reward, measures = np.empty(shape, np.int32), np.zeros(shape), np.zeros((n_measures, *shape))
    given = np.zeros((0, 0), np.int32) if choices is None else np.ascontiguousarray(choices, np.int32)
    room = min(most_outcomes, 2**32 - 1) // len(parts)
    n_shocks = len(sources[0].shocks.number)
    compared = n_shocks if n_shocks >= _FEW_SHOCKS and not len(sources[0].axes.is_grid) else 0
    stores = [_empty_store(len(own) * shape[1], min(len(own) * shape[1] * longest, room), compared) for own in parts]

    def work(thread: int, begin: int, end: int) -> None:
        if not _tabulate(sources[thread], stores[thread], given, row, reward, measures, begin, end):
            raise _NoRoomError

    try:
        in_blocks("Building the model", work, parts, shape[1] * n_shocks)
    except _NoRoomError:
        return None
    n_rows = n_outcomes = 0
    for own, (rows, used, *_) in zip(parts, stores, strict=True):
        numbers = row[own.start : own.stop]
        np.add(numbers, n_rows, out=numbers, where=numbers >= 0)
        rows.first[: used[_N_ROWS]] += np.uint32(n_outcomes)
        n_rows, n_outcomes = n_rows + int(used[_N_ROWS]), n_outcomes + int(used[_N_OUTCOMES])
    sizes = [_N_ROWS] * 3 + [_N_OUTCOMES] * 2
    joined = (
        np.concatenate([store.rows[i][: store.counters[size]] for store in stores]) for i, size in enumerate(sizes)
    )
    return PairTables(row, reward, measures, SharedRows(*joined), any(source.may_end[0] for source in sources))


def _empty_store(n_pairs: int, n_outcomes: int, n_shocks: int) -> _RowStore:
    """Room for the worst case. Pages that are never written take no memory."""
    shift, first, count = np.empty((3, n_pairs), np.uint32)
    rows = SharedRows(shift, first, count, np.empty(n_outcomes, np.uint32), np.empty(n_outcomes))
    by_row, by_outcomes = np.full((2, min(2 << n_pairs.bit_length(), _MOST_SLOTS)), -1, np.int32)
    latest = _LatestPair(np.zeros(n_shocks, np.int64), np.zeros(n_shocks), np.zeros(2, np.int64))
    return _RowStore(rows, np.zeros(3, np.int64), by_row, by_outcomes, latest)


@hot_kernel
def _tabulate(
    source: StepOutcomes,
    store: _RowStore,
    choices: Ints,
    row: Ints,
    reward: Floats,
    measures: Floats,
    begin: int,
    end: int,
) -> bool:
    """Returns whether the store had room."""
    for s in range(begin, end):
        for k in range(row.shape[1]):
            a, row[s, k] = choices[s, k] if len(choices) else k, -1
            scale, reward[s, k] = source.weigh(s, a) if a >= 0 else (0.0, 0.0)
            if scale:
                row[s, k] = store.find(source, a, scale)
                if row[s, k] < 0:
                    return False
                for m in range(len(measures)):
                    measures[m, s, k] = source.measure(m, a)
    return True


@vector_kernel
def expect(rows: SharedRows, listed: Ints, w: Floats, means: Floats, begin: int, end: int) -> None:
    """means[r] ← the mean of w after row r, for the rows listed from `begin` to `end`."""
    for i in range(begin, end):
        r, total = unsigned(listed[i]), 0.0
        first, shift = unsigned(rows.first[r]), unsigned(rows.shift[r])
        for j in range(first, first + rows.length[r]):
            total += rows.probability[j] * w[shift + rows.next_state[j]]
        means[r] = total
