"""Groups numbers into ranges, as the user asks. Edges come from the training part alone."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from tolman.core.advice import Ranges, range_label
from tolman.core.arrays import Floats, Ints, floats
from tolman.core.errors import SettingError, whole
from tolman.core.labels import Listed
from tolman.data.columns import ColumnRoles
from tolman.data.labelling import combined, label_column, with_empty_label
from tolman.data.table import Table
from tolman.offline.log import Log, Tabulation

Bins: TypeAlias = int | Sequence[float] | Mapping[str, int | Sequence[float]]
"""A number of bins or their edges: for every numeric column of the state, or for each column by name."""

MOST_BINS = 10_000

_MOST_LEVELS, _DEFAULT_GROUPS = 20, 5
"""An action with more levels than the first, which are not whole numbers, is put in the second number of ranges."""


def binned_columns(table: Table, columns: ColumnRoles, bins: Bins | None) -> dict[str, Any]:
    """For each column to be binned, a number of bins or their edges. A lone number is for the state's numbers."""
    if bins is None:
        return {}
    if isinstance(bins, Mapping):
        wanted = {table.column(name): how for name, how in bins.items()}
    else:
        wanted = {name: bins for name in columns.state if table.is_numeric(name)}
    allowed = columns.state + columns.action * (len(columns.action) == 1)
    if not wanted or not wanted.keys() <= set(allowed):
        raise SettingError(
            f"bins must name numeric columns of the state, which is {', '.join(columns.state)}, or the action."
        )
    for name in wanted:
        table.numbers(name, missing=True)
    return wanted


def binned_states(log: Log, wanted: dict[str, Any]) -> Tabulation | None:
    """An empty cell has a row of its own."""
    if not wanted.keys() & set(log.columns.state):
        return None
    training = log.steps.s if log.held_out.all() else log.steps.s[~log.held_out]
    parts: list[tuple[pl.Series, list[Ints]]] = []
    for cells, values in zip(log.state_frame(), log.x.T, strict=True):
        if cells.name in wanted and (edges := _edges(values[training], wanted[cells.name])) is not None:
            labels, codes = pl.Series(_ranges(edges)), np.searchsorted(edges, values, "right")
        else:
            labels, (codes,) = label_column([cells])
        parts.append(with_empty_label(labels, np.where(np.isnan(values), -1, codes)))
    states, (row,) = combined(log.columns.state, parts)
    return Tabulation(states, row)


def grouped_actions(actions: Listed, a: Ints, how: Any) -> tuple[Listed, Ints] | None:
    """Numeric actions as ranges, if the user says `how` or they have too many levels to compare."""
    try:
        levels = np.array([str(label) for label in actions], float)
    except ValueError:
        if how is None:
            return None
        raise SettingError(f"Only plain numbers can be grouped, and the actions are such as {actions[0]!r}.") from None
    if how is None and (len(levels) <= _MOST_LEVELS or (levels % 1 == 0).all()):
        return None
    if (edges := _edges(levels[a], _DEFAULT_GROUPS if how is None else how)) is None:
        return None
    taken, group = np.unique(np.searchsorted(edges, levels, "right"), return_inverse=True)
    inner = np.clip([-np.inf, *edges, np.inf], levels.min(), np.inf)
    inner[-1] = _above(levels.max(), np.ptp(levels))
    return Ranges([range_label(inner[k], inner[k + 1]) for k in taken.tolist()], actions.names), group[a]


def _above(largest: float, span: float) -> float:
    """A round number a little above it."""
    digits = 2 - math.floor(math.log10(span or 1))
    return round(math.floor(largest * 10.0**digits + 1.000001) / 10.0**digits, digits)


def _ranges(edges: Floats) -> list[str]:
    return [range_label(*ends) for ends in itertools.pairwise([-np.inf, *edges, np.inf])]


def _edges(values: Floats, how: Any) -> Floats | None:
    """Edges that give each bin an equal share, rounded as far as keeps them apart. None if the values are so few."""
    if np.iterable(how) and not isinstance(how, str):
        edges = floats("The edges of bins", how)
        if edges.ndim != 1 or not (np.diff(edges) > 0).all() or np.isnan(edges).any():
            raise SettingError(f"The edges of bins must rise, and {how!r} do not.")
        return edges[np.isfinite(edges)]
    count, values = whole("bins", how, 1, MOST_BINS), values[~np.isnan(values)]
    if len(np.unique(values)) <= count and (values == np.round(values)).all():
        return None
    edges = np.unique(np.quantile(values, np.arange(count) / count, method="higher")).astype(float)
    narrowest = np.diff(edges).min(initial=np.ptp(values) or 1.0)
    return np.round(edges[1:], 1 - math.floor(math.log10(narrowest)))
