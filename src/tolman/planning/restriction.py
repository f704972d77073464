"""Solves a model among some of its states and pairs, as a model of their own."""

from collections.abc import Callable

import numpy as np

from tolman.core.arrays import Bools, Floats
from tolman.planning.backup import PairRows
from tolman.planning.criteria import SolverResult


def solve_among(
    rows: PairRows,
    states: Bools,
    pairs: Bools,
    solve: Callable[[PairRows, Floats | None], SolverResult],
    initial: Floats | None = None,
) -> SolverResult:
    """The `pairs` must lead to no other state. Each other state is worth −∞, and has no pair."""
    inner, former = rows.restricted(states, pairs)
    values, pair = np.where(states, 0.0, -np.inf), np.full(len(states), -1)
    if not len(inner.reward):
        return SolverResult(values, pair, 0.0, "graph search", 0, False)
    found = solve(inner, None if initial is None else initial[states])
    values[states], pair[states] = found.values, former[found.pair]
    return found._replace(values=values, pair=pair)
