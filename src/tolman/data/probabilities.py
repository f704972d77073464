"""Reads a column of probabilities, as people type them: as percentages, or rounded."""

import warnings
from collections.abc import Callable

import numpy as np
import polars as pl

from tolman.core.arrays import Floats, Ints
from tolman.data.table import Table
from tolman.problems.sparse_model import ROUNDING

_MOST_RESCALED = 0.05
"""However many rounded cells there are, a sum that is further than this from 1 is a mistake."""


def distributions(table: Table, column: str, group: Ints, describe: Callable[[int], str]) -> Floats:
    """The column's probabilities, which sum to 1 in each group of rows. `describe` names the group of a row.

    A sum that is off by no more than the rounding of its cells is rescaled, with a warning. Any other is an error.
    """
    p = table.numbers(column)
    whole = 100 if np.median(np.bincount(group, p)[group]) > 50 and p.max() <= 100 else 1
    table.require((p >= 0) & (p <= whole * (1 + ROUNDING)), column, f"is not between 0 and {whole}")
    totals = np.bincount(group, p)[group]
    off = abs(totals / whole - 1)
    if off.max() > ROUNDING:
        allowed = np.minimum(_rounding(table.as_written(column), p, group, whole) / whole, _MOST_RESCALED)
        if (wrong := off > np.maximum(allowed * (1 + 1e-9), ROUNDING)).any():
            k = int(wrong.argmax())
            raise table.error(k, f"the probabilities of {describe(k)} sum to {totals[k]:.8g}, not {whole}")
    if off.max() > 1e-9:
        k = int(off.argmax())
        warnings.warn(
            f"In {table.name}, rounded probabilities were rescaled to sum to {whole}. Furthest off were those of "
            f"{describe(k)} (row {table.row(k)}), with {totals[k]:.10g}.",
            stacklevel=2,
        )
    return p / totals


def _rounding(cells: pl.Series, p: Floats, group: Ints, whole: int) -> Floats:
    """For each row, how far rounding may have moved its group's sum: half a unit in the last digit of each cell.

    A cell with under two decimals, such as 0.5, has as many as the longest in its group, and at least two. So
    0.7 + 0.1 + 0.1 is a mistake. Zeros and fractions such as 1/3 are exact.
    """
    text = cells.cast(pl.String)
    decimals = text.str.extract(r"[.,](\d+)").str.len_chars().fill_null(0).cast(pl.Int64)
    exponent = text.str.extract(r"[eE]([-+]?\d+)").cast(pl.Int64).fill_null(0)
    unit = 10.0 ** (exponent - decimals - 2 * text.str.count_matches("%").cast(pl.Int64)).to_numpy()
    finest = np.full(group.max() + 1, whole / 100)
    np.minimum.at(finest, group, unit)
    unit = np.where(unit > whole / 50, finest[group], unit)
    exact = (p == 0) | text.str.contains("/").to_numpy()
    return np.asarray(np.bincount(group, np.where(exact, 0, unit / 2))[group], np.float64)
