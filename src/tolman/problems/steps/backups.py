"""Bellman's backup for a model of steps, whether its pairs are stored in tables or computed each time."""

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.jit.compiled import hot_kernel, inline, part, unsigned, vector_kernel
from tolman.jit.step_loop import BARRED
from tolman.jit.threads import over_ranges
from tolman.problems.steps.blocks import in_blocks, shares
from tolman.problems.steps.exogenous import expected_next
from tolman.problems.steps.functions import StepFunctions
from tolman.problems.steps.outcomes import StepOutcomes, aligned_rows, discounted
from tolman.problems.steps.tables import PairTables, expect

_RESTART = 50  # with a `reach`, one state in so many tries every action, and no block of work begins at another


class SweepOptions(NamedTuple):
    """With a `reach`, most states try only their present action and those within so many of their neighbour's choice.
    That improves the policy, and proves nothing. With `at_random`, a state takes the mean over its feasible actions.
    """

    reach: int = 0
    at_random: bool = False
    q: Floats = np.zeros((0, 0))  # a table to fill
    feasible: Bools = np.zeros((0, 0), np.bool_)  # another, of whether Q is above -∞


_PLAIN = SweepOptions()


class PairValues(Protocol):
    """A compiled part that maximises `sign` times the reward. w is the next value, once exogenous variables move."""

    def begin(self, t: int) -> None:
        """w, the time, or the level of the exogenous variables has changed."""

    def action_values(self, s: int, low: int, high: int, w: Floats, gamma: float, q: Floats) -> None:
        """Q for a state's actions from `low` to `high`, or -∞."""


@part
class _TabledPairs(NamedTuple):
    row: Ints
    reward: Floats
    sign: float
    means: Floats  # of w after each row, and last -∞, for the row -1

    def begin(self, t: int) -> None:
        pass

    def action_values(self, s: int, low: int, high: int, w: Floats, gamma: float, q: Floats) -> None:
        for k in range(unsigned(low), unsigned(high)):
            q[k] = self.sign * self.reward[s, k] + discounted(self.means[self.row[s, k]], gamma)


@part
class _ComputedPairs(NamedTuple):
    source: StepOutcomes
    sign: float

    def begin(self, t: int) -> None:
        self.source.set_time(t)

    def action_values(self, s: int, low: int, high: int, w: Floats, gamma: float, q: Floats) -> None:
        source = self.source
        for first in range(low, high, source.together):
            last = min(first + source.together, high)
            source.fill(s, first, last)
            for a in range(first, last):
                q[unsigned(a)] = source.backup(a, w, gamma, self.sign)


@part
class _DeterministicPairs(NamedTuple):
    """For a step without shocks. An action often leads to the same next state from one state after another, as when
    it is next year's assets. So each action's last next state is remembered, with its discounted value.
    """

    source: StepOutcomes
    sign: float
    next_state: Ints
    uncounted: Floats
    future: Floats

    def begin(self, t: int) -> None:
        self.source.set_time(t)
        for a in range(len(self.future)):
            self.next_state[a] = BARRED

    def action_values(self, s: int, low: int, high: int, w: Floats, gamma: float, q: Floats) -> None:
        for first in range(low, high, self.source.together):
            n = min(self.source.together, high - first)
            self.source.fill(s, first, first + n)
            for j in range(*self.recall(first, n, q)):
                q[first + j] = self.look_up(first + j, j, w, gamma)

    def recall(self, first: int, n: int, q: Floats) -> tuple[int, int]:
        """Q for the n actions in the buffer. Returns a range that covers those with a new next state, or a fault."""
        (_, reward, next_state, uncounted, _), low, high = self.source.buffer, n, -1
        for j in range(n):
            a, is_allowed = unsigned(first + j), next_state[j] != BARRED
            value = self.sign * reward[j] + self.future[a]
            q[a] = value if is_allowed else -np.inf
            is_new = is_allowed & ((next_state[j] != self.next_state[a]) | (not abs(reward[j]) < np.inf))
            low, high = min(low, j if is_new else n), max(high, j if is_new else -1)
        for g in range(len(uncounted)):
            now, before = uncounted[g], self.uncounted[g]
            for j in range(n):
                is_new = (next_state[j] != BARRED) & (now[j] != before[unsigned(first + j)])
                low, high = min(low, j if is_new else n), max(high, j if is_new else -1)
        return low, high + 1

    def look_up(self, a: int, j: int, w: Floats, gamma: float) -> float:
        (probability, reward, next_state, uncounted, _), source = self.source.buffer, self.source
        if not source.is_available(a, j, probability[j], reward[j]):
            return -np.inf
        is_known = next_state[j] == self.next_state[a]
        for g in range(len(uncounted)):
            is_known &= uncounted[g, j] == self.uncounted[g, a]
            self.uncounted[g, a] = uncounted[g, j]
        if not is_known:
            self.next_state[a], self.future[a] = next_state[j], discounted(source.value_after(a, j, w), gamma)
        return float(self.sign * reward[j] + self.future[a])


class StepBackups:
    """Sweeps over all states, on all cores. A choice is a column of the tables if there are any, or else an action."""

    def __init__(
        self,
        functions: StepFunctions,
        pairs: PairTables | Callable[[], StepOutcomes],
        sign: float,
        compiled: bool,
    ) -> None:
        self.chains, self.n = functions.chains, functions.states.size
        self.tables = tables = pairs if isinstance(pairs, PairTables) else None
        self.width = functions.actions.size if tables is None else tables.row.shape[1]
        self._levels = functions.n_exogenous if tables is None else 1
        self._work = self.width * (functions.n_shocks if tables is None else 1)  # for each state
        self._groups = -(-self.n // self._levels // _RESTART)
        self._parts = shares(self._groups, self.n * self._work, compiled or tables is not None)
        self._scratch = [aligned_rows(1, self.width)[0, : self.width] for _ in self._parts]
        self._sources = [] if isinstance(pairs, PairTables) else [pairs() for _ in self._parts]
        self._pairs: list[PairValues] = [_computed(source, sign, functions) for source in self._sources]
        if tables is not None:
            self._every_row, self._means = (
                np.arange(len(tables.rows.shift)),
                np.full(len(tables.rows.shift) + 1, -np.inf),
            )
            self._row_work = int(tables.rows.length.sum())
            self._pairs = [_TabledPairs(tables.row, tables.reward, sign, self._means)] * len(self._parts)

    @property
    def may_end(self) -> bool:
        """Whether an outcome ends the episode. For computed pairs, it is known after a sweep."""
        return self.tables.may_end if self.tables else any(source.may_end[0] for source in self._sources)

    def sweep(
        self, v: Floats, gamma: float, new: Floats, choice: Ints, t: int = 0, options: SweepOptions = _PLAIN
    ) -> int:
        """new ← Tv, with -∞ and the choice -1 where no action is feasible. Returns how many choices changed.

        On a tie the present choice is kept, so that policy iteration ends.
        """
        w = expected_next(self.chains, v)
        if self.tables is not None:
            work = functools.partial(expect, self.tables.rows, self._every_row, w, self._means)
            over_ranges(work, len(self._every_row), self._row_work)

        def block(thread: int, begin: int, end: int) -> int:
            sweep = Sweep(w, gamma, t, self._levels, options, new, choice, self._scratch[thread])
            return _sweep(self._pairs[thread], sweep, begin * _RESTART, min(end * _RESTART, self.n // self._levels))

        return sum(in_blocks("Sweeping", block, self._parts, self._work * self._levels * _RESTART))

    def induct(self, v: Floats, gamma: float, choice: Ints, times: Ints, show: Callable[[float], None]) -> None:
        """Backward induction from the last row of v. Step i is that of the model's time `times[i]`."""
        is_small = len(self._parts) == 1 and self.tables is None and not self.chains
        together = max(2**22 // (self.n * self._work), 1) if is_small else 1  # stages that Python need not see
        for end in range(len(choice), 0, -together):
            if is_small:
                _induct(self._pairs[0], v, gamma, times, choice, self._scratch[0], _PLAIN, max(end - together, 0), end)
            else:
                self.sweep(v[end], gamma, v[end - 1], choice[end - 1], int(times[end - 1]))
            show(len(choice) - end + together)


def _computed(source: StepOutcomes, sign: float, functions: StepFunctions) -> PairValues:
    if functions.n_shocks > 1 or functions.chance:
        return _ComputedPairs(source, sign)
    last = aligned_rows(2 + len(functions.uncounted), source.n_actions)
    return _DeterministicPairs(source, sign, last[0].view(np.int64), last[2:], last[1])


class Sweep(NamedTuple):
    """What a sweep reads and writes. The exogenous variables have so many `levels`."""

    w: Floats
    gamma: float
    t: int
    levels: int
    options: SweepOptions
    new: Floats
    choice: Ints
    q: Floats  # for one state


@hot_kernel
def _sweep(pairs: PairValues, sweep: Sweep, begin: int, end: int) -> int:
    """Back up the states whose other variables are numbered from `begin` to `end`, one exogenous level at a time."""
    changes, q, options = 0, sweep.q, sweep.options
    for level in range(sweep.levels):
        pairs.begin(sweep.t)
        for i in range(begin, end):
            s = i * sweep.levels + level
            present, low, high = sweep.choice[s], 0, len(q)
            if options.reach and i % _RESTART and sweep.choice[s - sweep.levels] >= 0:
                near = sweep.choice[s - sweep.levels]
                low, high = max(near - options.reach, 0), min(near + options.reach, len(q))
            # One call in a loop, since each call is inlined: the range, and then the present choice if it lies outside.
            for extra in range(1 + (present >= 0 and not low <= present < high)):
                pairs.action_values(
                    s, present if extra else low, present + 1 if extra else high, sweep.w, sweep.gamma, q
                )
            best, choice = _largest(q, low, high), present
            if present >= 0 and q[present] >= best:
                best = q[present]
            else:
                choice = _first_equal(q, low, high, best)
            choice = choice if best > -np.inf else -1
            changes += choice != present
            sweep.new[s], sweep.choice[s] = _finite_mean(q) if options.at_random and choice >= 0 else best, choice
            for k in range(options.q.shape[1]):
                options.q[s, k] = q[k]
            for k in range(options.feasible.shape[1]):
                options.feasible[s, k] = q[k] > -np.inf
    return changes


@vector_kernel
def _finite_mean(q: Floats) -> float:
    total, count = 0.0, 0
    for k in range(len(q)):
        total, count = total + (q[k] if q[k] > -np.inf else 0.0), count + (q[k] > -np.inf)
    return total / count


@inline
def _first_equal(q: Floats, low: int, high: int, value: float) -> int:
    """With no early exit, so that it vectorises."""
    first = high - 1
    for k in range(low, high):
        first = min(first, k if q[unsigned(k)] == value else high)
    return first


@inline
def _largest(q: Floats, low: int, high: int) -> float:
    """The maximum. With the other bits of negative floats flipped they sort as integers, whose maximum vectorises."""
    most = np.int64(-(2**63))
    for k in range(unsigned(low), unsigned(high)):
        bits = np.float64(q[k]).view(np.int64)
        most = max(most, bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF))
    return float(np.int64(most ^ ((most >> 63) & 0x7FFFFFFFFFFFFFFF)).view(np.float64))


@hot_kernel
def _induct(
    pairs: PairValues,
    v: Floats,
    gamma: float,
    times: Ints,
    choice: Ints,
    q: Floats,
    options: SweepOptions,
    begin: int,
    end: int,
) -> None:
    for i in range(end - 1, begin - 1, -1):
        _sweep(pairs, Sweep(v[i + 1], gamma, times[i], 1, options, v[i], choice[i], q), 0, v.shape[1])
