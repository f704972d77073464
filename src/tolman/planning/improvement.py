"""The improving sweep, in which a tie keeps the choice. Among long rows it skips the pairs that cannot be the best.

No Q rises by more than γ times the largest rise in V. So a pair whose last Q, plus all the rises since, is below its
state's present choice cannot win, and nor can one whose reward plus γ max V is. The result is that of a full sweep.
"""

from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Floats, Ints
from tolman.core.compiled import either, hot_kernel, inline, part, unsigned
from tolman.planning.backup import Model, Rows
from tolman.planning.incumbent import Incumbent

BATCH = 256
"""Challengers are listed first and backed up together, so that the processor can fetch many rows at once."""

_AHEAD = 12


@part
class Ceilings(NamedTuple):
    last: Floats  # each pair's latest Q, less the drift at that time
    drift: float  # γ times the sum of the rises so far
    future: float  # γ max V


@hot_kernel
def improve_all(
    rows: Rows, incumbent: Incumbent, v: Floats, gamma: float, offset: float, new: Floats, begin: int, end: int
) -> tuple[float, float, int]:
    """new ← Tv − offset. Returns the range of new − v, and how many choices changed.

    `new` may be v itself, and `end` may lie below `begin`.
    """
    low, high, changes = np.inf, -np.inf, 0
    for s in range(begin, end, 1 if begin <= end else -1):
        held = choice = incumbent.pair[unsigned(s)]
        best = -np.inf if held >= 0 else offset
        for k in range(*rows.pairs(s)):
            q = rows.backup(k, v, gamma)
            choice, best = either((q > best) | ((q == best) & (k == held)), k, choice), q if q > best else best
        if choice != held:
            incumbent.adopt(rows, s, choice)
            changes += 1
        change = best - offset - v[unsigned(s)]
        new[unsigned(s)], low, high = best - offset, change if change < low else low, change if change > high else high
    return low, high, changes


@hot_kernel
def improve_some(
    model: Model,
    rows: Rows,
    incumbent: Incumbent,
    ceilings: Ceilings,
    v: Floats,
    gamma: float,
    new: Floats,
    waiting: Ints,
    begin: int,
    end: int,
) -> tuple[float, float, int]:
    """new ← Tv. Returns the range of Tv − v, and how often a choice changed."""
    count = changes = 0
    for s in range(begin, end):
        held = incumbent.pair[unsigned(s)]
        if held >= 0:
            new[unsigned(s)] = own = incumbent.rows.backup(s, v, gamma)
            for k in range(*rows.pairs(s)):
                ceiling = min(ceilings.last[unsigned(k)] + ceilings.drift, rows.reward[unsigned(k)] + ceilings.future)
                waiting[unsigned(count), 0], waiting[unsigned(count), 1] = s, k
                count += (ceiling > own) & (k != held)
            ceilings.last[unsigned(held)] = own - ceilings.drift
        if count >= BATCH or s == end - 1:
            for i in range(count):
                k = waiting[i, 1]
                rows.foresee(waiting[min(i + _AHEAD, count - 1), 1])
                ceilings.last[unsigned(k)] = model.backup(k, v, gamma)
            changes += _promote(rows, incumbent, ceilings, new, waiting, count)
            count = 0
    low, high = np.inf, -np.inf
    for s in range(unsigned(begin), unsigned(end)):
        change = new[s] - v[s]
        low, high = change if change < low else low, change if change > high else high
    return low, high, changes


@inline
def _promote(rows: Rows, incumbent: Incumbent, ceilings: Ceilings, new: Floats, waiting: Ints, count: int) -> int:
    changes = 0
    for i in range(count):
        s, k = waiting[i, 0], waiting[i, 1]
        q = ceilings.last[unsigned(k)]
        ceilings.last[unsigned(k)] = q - ceilings.drift
        if q > new[unsigned(s)]:
            new[unsigned(s)] = q
            incumbent.adopt(rows, s, k)
            changes += 1
    return changes


@hot_kernel
def catch_up(seen: Floats, v: Floats, n: int) -> tuple[float, float]:
    """Copy the first n values into `seen`. Returns the largest rise, and the largest value."""
    rise = top = -np.inf
    for s in range(n):
        rise = v[s] - seen[s] if v[s] - seen[s] > rise else rise
        top = v[s] if v[s] > top else top
        seen[s] = v[s]
    return rise, top
