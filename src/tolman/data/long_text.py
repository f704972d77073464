"""Numbers the distinct cells of a long column of text, several times as fast as Polars' categories if they are many."""

from typing import cast

import numpy as np
import polars as pl

from tolman.core.arrays import Array, Ints
from tolman.jit.compiled import hot_kernel
from tolman.jit.prefetching import prefetch

LONG = 10**6
"""Fewer cells than this would not repay compiling."""
_EMPTY = -1
_AHEAD = 16  # rows


def distinct_by_hash(text: pl.Series) -> tuple[pl.Series, Ints] | None:
    """The distinct cells, and each cell's position among them. None in the rare case that two share a hash."""
    hashes = text.hash().reinterpret(signed=True)
    slots = np.full((1 << (2 * cast(int, hashes.approx_n_unique())).bit_length(), 2), _EMPTY)
    codes, first_row = np.zeros(len(text), np.int32), np.zeros(len(slots) - 1, np.int64)
    count = _number(hashes.to_numpy(), slots, codes, first_row)
    values = text.gather(first_row[:count])
    return (values, codes) if values.gather(codes).equals(text) else None


@hot_kernel
def _number(hashes: Ints, slots: Array, codes: Ints, first_row: Ints) -> int:
    """Linear probing, in slots that hold a hash and its number. Returns the count. It stops if the slots fill up."""
    mask, count = len(slots) - 1, 0
    for row in range(len(hashes)):
        prefetch(slots, 2 * (hashes[min(row + _AHEAD, len(hashes) - 1)] & mask))
        k = hashes[row] & mask
        while slots[k, 1] != _EMPTY and slots[k, 0] != hashes[row]:
            k = (k + 1) & mask
        if slots[k, 1] == _EMPTY:
            if count == len(first_row):
                break
            slots[k, 0], slots[k, 1], first_row[count] = hashes[row], count, row
            count += 1
        codes[row] = slots[k, 1]
    return count
