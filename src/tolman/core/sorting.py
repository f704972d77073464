"""Sorts long columns of integers."""

import numpy as np

from tolman.core.arrays import Ints


def stable_order(keys: Ints) -> Ints:
    """A stable `argsort` of keys that are not negative. Sorting them with their positions attached is faster."""
    shift = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + shift > 63:
        return np.argsort(keys, kind="stable")
    packed = np.left_shift(keys, shift, dtype=np.int64)
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << shift) - 1
    return packed


def groups(keys: Ints, count: int = 0) -> list[Ints]:
    """For each key from 0, and at least `count` of them, the positions that have it."""
    return np.split(stable_order(keys), np.bincount(keys, minlength=count).cumsum()[:-1])


def commonest(keys: Ints, most: int) -> Ints:
    """The keys that occur most often, in that order. Of two that tie, the lower is first."""
    return np.argsort(-np.bincount(keys), kind="stable")[:most]


def ranges(starts: Ints, counts: Ints) -> Ints:
    """The concatenation of range(start, start + count)."""
    offsets: Ints = np.repeat(starts - counts.cumsum() + counts, counts)
    return offsets + np.arange(len(offsets))
