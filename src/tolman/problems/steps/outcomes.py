"""The outcomes of a pair, for kernels: computed by the model's functions, checked, interpolated and merged.

A next state here has the exogenous variables of the present one, which move afterwards.
"""

from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.jit.callback import Callback, call
from tolman.jit.compiled import inline, part, unsigned, vector_kernel
from tolman.jit.step_loop import BARRED, ENDED, OUTSIDE
from tolman.jit.words import call_with_row
from tolman.problems.sparse_model import ROUNDING

BAD_NUMBER, NO_SUCH_STATE = range(2)  # the faults
STATE, BEGIN, END, TIME, LEVEL, SHOCKS = range(6)  # the entries of `StepOutcomes.window`
_EPSILON = 2.0**-52


@part
class OutcomeBuffer(NamedTuple):
    """The outcomes of some consecutive actions of one state, shock by shock, as `jit.step_loop` writes them."""

    probability: Floats
    reward: Floats
    next_state: Ints
    uncounted: Floats  # a row for each of the `Axes`
    measured: Floats  # a row for each measure, if they are wanted


def empty_buffer(room: int, n_axes: int, n_measures: int) -> OutcomeBuffer:
    table = aligned_rows(3 + n_axes + n_measures, room)
    return OutcomeBuffer(table[0], table[1], table[2].view(np.int64), table[3 : 3 + n_axes], table[3 + n_axes :])


def aligned_rows(n_rows: int, length: int) -> Floats:
    """Zeros, in rows of at least that length that start on cache lines. Vector instructions are slow across two."""
    length += -length % 8
    memory = np.zeros(n_rows * length + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + n_rows * length].reshape(n_rows, length)


@part
class ShockTable(NamedTuple):
    """Some combinations of shocks: the number of each, a column of its words, and its probability."""

    number: Ints
    words: Ints
    chances: Floats

    def copy_possible(self, every: "ShockTable", chances: Floats) -> int:
        """Begin with those of every shock whose chances are not 0. Returns how many, but at least 1."""
        count = 0
        for w in range(len(every.number)):
            if chances[w] != 0 or (count == 0 and w == len(every.number) - 1):
                self.number[count], self.chances[count] = w, chances[w]
                for i in range(len(self.words)):
                    self.words[i, count] = every.words[i, w]
                count += 1
        return count


@part
class LoopCall(NamedTuple):
    """Fills a buffer by the compiled loop. If there is none, or it raises, Python does, and raises in its turn."""

    address: int
    key: int
    words: Ints
    values: Ints  # the words of each component of a state, from `first_value` and `n_values` of them
    first_value: Ints
    n_values: Ints
    actions: Ints
    python: Callback

    def set_state(self, s: int) -> None:
        rest = np.uint32(s)
        for c in range(len(self.n_values) - 1, -1, -1):
            size = np.uint32(self.n_values[c])
            self.words[c], rest = self.values[self.first_value[c] + np.uint32(rest % size)], np.uint32(rest // size)

    def fill(self, out: OutcomeBuffer, s: int, begin: int, end: int, shocks: ShockTable, count: int, t: int) -> None:
        """With the first `count` of the shocks. For no actions, it writes only the state's chances."""
        arrays = self.actions, shocks.words, shocks.chances, out.probability, out.reward, out.next_state
        sizes = begin, end, count, self.actions.shape[1], len(shocks.number), len(out.reward), t, len(out.measured)
        arguments = (*arrays, out.uncounted, out.measured, *sizes)
        if not (self.address and call_with_row(self.address, self.key, self.words, arguments)):
            call(self.python, (s, begin, end, t), 0)


@part
class Axes(NamedTuple):
    """The components of a state that are no range of integers. Axis g has the sorted points from `first[g]`."""

    points: Floats
    offset: Ints  # what each point adds to a state's number
    first: Ints
    tolerance: Floats
    is_grid: Bools
    latest: Ints  # the last point found on each axis
    corner: Ints  # the states among which `spread` has divided an outcome
    weight: Floats

    def below(self, g: int, x: float) -> int:
        """The last point that is at most x, or else the first. It is often at or next to the latest."""
        low, high, i = self.first[g], self.first[g + 1], self.latest[g]
        if self.points[i] > x:
            low, high = (i - 1, i) if i > low and self.points[i - 1] <= x else (low, i)
        else:
            low, high = (i, i + 2) if i + 2 < high and self.points[i + 2] > x else (i, high)
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if self.points[unsigned(middle)] <= x else (low, middle)
        self.latest[g] = low
        return int(low)

    def spread(self, number: int, uncounted: Floats, j: int) -> int:
        """Divide outcome j among the corners of its cell, in proportion. Returns how many there are; 0 if none."""
        self.corner[0], self.weight[0], count = number, 1.0, 1
        for g in range(len(self.is_grid)):
            x, tolerance = uncounted[g, j], self.tolerance[g]
            i = self.below(g, x + tolerance)
            if not abs(x - self.points[i]) <= tolerance:
                if not (self.is_grid[g] and self.points[i] < x and i + 1 < self.first[g + 1]):
                    return 0
                share = (x - self.points[i]) / (self.points[i + 1] - self.points[i])
                for c in range(count):
                    self.corner[count + c] = self.corner[c] + self.offset[i + 1] - self.offset[i]
                    self.weight[count + c] = self.weight[c] * share
                    self.weight[c] *= 1 - share
                count *= 2
            for c in range(count):
                self.corner[c] += self.offset[i]
        return count


@part
class MergedRow(NamedTuple):
    """A pair's distinct outcomes. One that ends the episode has the complement, ~s′, of its next state."""

    next_state: Ints
    probability: Floats
    reward: Floats
    slots: Ints  # by the low bits of a next state, its latest entry

    def add(self, count: int, s_next: int, p: float, r: float) -> int:
        """Add an outcome to the `count` that the row has. Returns how many it has then."""
        slot = unsigned(s_next & (len(self.slots) - 1))
        i = self.slots[slot]
        if i < count and self.next_state[unsigned(i)] == s_next and self.reward[unsigned(i)] == r:
            self.probability[unsigned(i)] += p
            return count
        self.slots[slot], last = count, unsigned(count)
        self.next_state[last], self.probability[last], self.reward[last] = s_next, p, r
        return count + 1


@part
class StepOutcomes(NamedTuple):
    """One thread's access to a model. `window` says which state, actions and time the buffer holds, and for how many
    of the `possible` shocks. If `chance_by_state`, those are found for each state, and otherwise they are all.
    """

    loop: LoopCall
    buffer: OutcomeBuffer
    axes: Axes
    row: MergedRow
    shocks: ShockTable
    possible: ShockTable
    chance_by_state: bool
    n_actions: int
    n_exogenous: int
    together: int  # how many actions fit in the buffer
    weight: float
    prices: Floats
    unavailable: float
    window: Ints
    may_end: Bools  # whether an outcome has been seen to end the episode
    refuse: Callback

    def fill(self, s: int, begin: int, end: int) -> None:
        """Compute the outcomes of a state's actions from `begin` to `end`."""
        window = self.window
        if s != window[STATE]:
            self.loop.set_state(s)
            window[STATE], window[LEVEL] = s, np.uint32(s) % np.uint32(self.n_exogenous)
            if self.chance_by_state:
                self.loop.fill(self.buffer, s, 0, 0, self.shocks, len(self.shocks.number), window[TIME])
                window[SHOCKS] = self.possible.copy_possible(self.shocks, self.buffer.probability)
        window[BEGIN], window[END] = begin, end
        self.loop.fill(self.buffer, s, begin, end, self.possible, window[SHOCKS], window[TIME])
        if len(self.prices):
            _charge(self.buffer, self.weight, self.prices, (end - begin) * window[SHOCKS])

    def seek(self, s: int, a: int) -> int:
        """Where the pair's outcomes start in the buffer, which is filled first if it lacks them."""
        if s != self.window[STATE] or not self.window[BEGIN] <= a < self.window[END]:
            self.fill(s, a, min(a + self.together, self.n_actions))
        return self.span(a)[0]

    def span(self, a: int) -> tuple[int, int]:
        """Where the outcomes of an action that is in the buffer start and stop."""
        first = (a - self.window[BEGIN]) * self.window[SHOCKS]
        return first, first + self.window[SHOCKS]

    def set_time(self, t: int) -> None:
        self.window[STATE], self.window[TIME] = -1, t

    def fail(self, fault: int, a: int, j: int) -> None:
        call(self.refuse, (fault, self.window[STATE], a, j, self.window[TIME]), 0)

    def is_available(self, a: int, first: int, total: float, reward: float) -> bool:
        """Check a pair, given the sum of its probabilities (NaN if one is negative) and its expected reward."""
        if abs(total - 1) <= ROUNDING and abs(reward) < np.inf:
            return True
        if self.buffer.next_state[first] != BARRED and not (reward == self.unavailable and abs(total - 1) <= ROUNDING):
            self.fail(BAD_NUMBER, a, first)
        return False

    def corners(self, a: int, j: int) -> int:
        """Put the states to which outcome j may lead in `axes`, as `MergedRow` would have them. Returns how many."""
        number, axes = self.buffer.next_state[j], self.axes
        start = (number & ~ENDED) + self.window[LEVEL]
        count = 0 if number & OUTSIDE else axes.spread(start, self.buffer.uncounted, j)
        if number & ENDED:
            if not count:  # nothing follows, so the next state need not exist
                axes.corner[0], axes.weight[0], count = self.window[STATE], 1.0, 1
            for c in range(count):
                axes.corner[c] = ~axes.corner[c]
            self.may_end[0] = True
        elif not count:
            self.fail(NO_SUCH_STATE, a, j)
        return count

    def merge(self, s: int, a: int, by_reward: bool) -> tuple[int, float]:
        """Put a pair's outcomes in `row`. Returns how many there are, 0 if it is unavailable, and its mean reward.

        Outcomes with the same next state become one, unless `by_reward` and their rewards differ.
        """
        scale, reward = self.weigh(s, a)
        return self.merge_weighed(a, scale, by_reward) if scale else 0, reward

    def weigh(self, s: int, a: int) -> tuple[float, float]:
        """The factor that makes a pair's probabilities sum to 1, and its mean reward. 0 if it is unavailable."""
        first = self.seek(s, a)
        total, reward = _moments(self.buffer.probability, self.buffer.reward, first, first + self.window[SHOCKS])
        return (1 / total, reward * (1 / total)) if self.is_available(a, first, total, reward) else (0.0, 0.0)

    def merge_weighed(self, a: int, scale: float, by_reward: bool) -> int:
        (probability, rewards, next_state, _, _), (j, last) = self.buffer, self.span(a)
        count, is_counted, level = 0, len(self.axes.is_grid) == 0, self.window[LEVEL]
        while j < last:
            own, number, p = j, next_state[unsigned(j)], probability[unsigned(j)]
            r, j = rewards[unsigned(j)] if by_reward else 0.0, j + 1
            while is_counted and not by_reward and j < last and next_state[unsigned(j)] == number:
                p, j = p + probability[unsigned(j)], j + 1
            if p > 0 and is_counted and number < OUTSIDE:
                count = self.row.add(count, number + level, p * scale, r)
            elif p > 0:
                for c in range(self.corners(a, own)):
                    count = self.row.add(count, self.axes.corner[c], p * scale * self.axes.weight[c], r)
        return count

    def measure(self, m: int, a: int) -> float:
        """The mean of a measure, for the pair that was last weighed."""
        first, last = self.span(a)
        total, mean = _moments(self.buffer.probability, self.buffer.measured[m], first, last)
        if not abs(mean) < np.inf:
            self.fail(BAD_NUMBER, a, first)
        return mean / total

    def value_after(self, a: int, j: int, w: Floats) -> float:
        """The mean of w over the states to which outcome j may lead."""
        value = 0.0
        for c in range(self.corners(a, j)):
            value += self.axes.weight[c] * w[self.axes.corner[c]] if self.axes.corner[c] >= 0 else 0.0
        return value

    def backup(self, a: int, w: Floats, gamma: float, sign: float) -> float:
        """sign · R + γ E[w] for a pair in the buffer; -∞ if it is unavailable or may lead to a state where w is."""
        (probability, rewards, next_state, _, _), level = self.buffer, self.window[LEVEL]
        total, reward, future, n_left = 0.0, 0.0, 0.0, 0
        is_counted, (first, last) = len(self.axes.is_grid) == 0, self.span(a)
        for j in range(unsigned(first), unsigned(last)):
            p = probability[j]
            total, reward = total + (p if p >= 0 else np.nan), reward + p * rewards[j]
            if p > 0 and is_counted and next_state[j] < OUTSIDE:
                future += p * w[unsigned(next_state[j] + level)]
            else:
                n_left += p > 0
        if not self.is_available(a, first, total, reward):
            return -np.inf
        for j in range(first, last if n_left else first):
            if probability[j] > 0 and not (is_counted and next_state[j] < OUTSIDE):
                future += probability[j] * self.value_after(a, j, w)
        return (sign * reward + discounted(future, gamma)) / total


@inline
def discounted(value: float, gamma: float) -> float:
    """γ times a value, where even 0 times -∞ is -∞: what is infeasible stays so."""
    return gamma * value if value > -np.inf else value


@vector_kernel
def _moments(probability: Floats, amount: Floats, first: int, last: int) -> tuple[float, float]:
    """Σ p, which is NaN if any p is negative, and Σ p · amount."""
    total, mean, magnitude, negative = 0.0, 0.0, 0.0, 0
    for j in range(unsigned(first), unsigned(last)):
        product = probability[j] * amount[j]
        share = product if probability[j] > 0 else 0.0
        total, mean, magnitude = total + probability[j], mean + share, magnitude + abs(share)
        negative += probability[j] < 0
    # A fair bet must be worth exactly 0, or repeating it for ever would seem to gain or lose without limit.
    is_fair = abs(mean) <= (last - first) * _EPSILON * magnitude < np.inf
    return np.nan if negative else total, 0.0 if is_fair else mean


@inline
def _charge(buffer: OutcomeBuffer, weight: float, prices: Floats, count: int) -> None:
    """Reprice the first `count` rewards. One that is not finite stays so."""
    for j in range(count):
        if buffer.probability[j] > 0 and abs(buffer.reward[j]) < np.inf:
            buffer.reward[j] *= weight
            for m in range(len(prices)):
                buffer.reward[j] += prices[m] * buffer.measured[m, j]
