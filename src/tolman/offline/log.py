"""A log, once it has been read: its steps in order, with their labels numbered."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.core.errors import ProblemError
from tolman.core.export import frame
from tolman.core.labels import Listed
from tolman.data.columns import ColumnRoles
from tolman.data.layout import key
from tolman.data.ordering import ReadingNotes
from tolman.data.roles import option
from tolman.data.state_columns import StateColumn
from tolman.data.steps import Steps

FEW_STATES = 16
"""A table of so many rows is as easy to read as rules."""

_OFTEN = 10
_AMPLE = 100
_MANY_VALUES = 100


class Tabulation(NamedTuple):
    """The states of a table, and the one that each logged state falls in."""

    states: Listed
    row: Ints


class Split(NamedTuple):
    """How the steps depend on one another, and which are held out. Each array has an entry for each step."""

    unit: Ints  # what is held out whole
    unit_name: str
    held_out: Bools
    fold: Bools  # halves the units, for cross-fitting
    clusters: dict[str, Ints]  # other groups of steps whose errors are correlated
    by_period: bool  # whether the cases of a period mostly get the same action


@dataclass(frozen=True, eq=False)
class Log:
    """`x` has a row for each state. States that seldom recur have no labels, and then each step has its own."""

    name: str
    variables: list[StateColumn]
    x: Floats
    states: Listed | None
    actions: Listed
    steps: Steps
    starts: Ints  # the steps that stand for the beginnings of episodes
    step_number: Ints
    time: Array | None
    others: dict[StateColumn, Floats]  # the columns with no role, for each step
    split: Split
    randomized: bool
    rows: int  # in the table
    columns: ColumnRoles
    notes: ReadingNotes
    bins: Tabulation | None = None

    @property
    def minimize(self) -> bool:
        return self.columns.minimize

    @property
    def held_out(self) -> Bools:
        return self.split.held_out

    @functools.cached_property
    def sequential(self) -> bool:
        return not self.steps.ended.all()

    @property
    def unconfounded(self) -> bool:
        """Whether it is known how the actions were drawn."""
        return self.randomized or self.steps.propensity is not None

    @functools.cached_property
    def seen(self) -> Ints:
        """The steps of each state and action."""
        counts = np.bincount(self.steps.pairs(self.actions.size), minlength=len(self.x) * self.actions.size)
        return counts.reshape(len(self.x), -1)

    @functools.cached_property
    def table(self) -> Tabulation | None:
        """The bins; or the states themselves, if most steps are in one that was seen often."""
        if self.bins is not None or self.states is None:
            return self.bins
        return Tabulation(self.states, np.arange(self.states.size)) if self._states_recur else None

    @functools.cached_property
    def by_counts(self) -> bool:
        """Whether evidence rests on each state's own counts. Otherwise states are pooled by boosted trees."""
        if not self._states_recur:
            return False
        return self.sequential or len(self.x) <= FEW_STATES or self._is_ample

    @property
    def _is_ample(self) -> bool:
        return len(self.steps.s) >= _AMPLE * int((self.seen > 0).sum())

    @property
    def _has_measurements(self) -> bool:
        """Whether a column has many fractions, or very many whole numbers that cannot be the states' own numbers."""
        for variable, column in zip(self.variables, self.x.T, strict=True):
            values = np.unique(column[~np.isnan(column)])
            most = FEW_STATES if (values % 1).any() else _MANY_VALUES if len(self.variables) > 1 else np.inf
            if variable.labels is None and len(values) > most:
                return True
        return False

    @functools.cached_property
    def _states_recur(self) -> bool:
        if self.states is None:
            return False
        visits, is_one = self.seen.sum(axis=1), len(self.variables) == 1
        if len(visits) <= FEW_STATES or (is_one and self.variables[0].labels is not None):
            return True
        if self.sequential and not self._is_ample and self._has_measurements:
            return False  # rounding makes them recur, and counts would be thin where pooling neighbours is not
        return bool(visits[visits >= _OFTEN].sum() >= (0.5 if is_one else 0.8) * visits.sum())

    def state_frame(self) -> pl.DataFrame:
        """The states in the user's own labels."""
        columns: list[pl.Series] = []
        for variable, values in zip(self.variables, self.x.T, strict=True):
            column = pl.Series(variable.name, values, nan_to_null=True)
            if variable.labels is not None:
                column = frame({variable.name: variable.labels}).to_series().gather(column.cast(pl.UInt32))
            elif ((column == column.round()) & (column.abs() < 2**53)).all():
                column = column.cast(pl.Int64)
            columns.append(column)
        return pl.DataFrame(columns)

    def encoded_for(self, columns: list[StateColumn], used: Sequence[int]) -> Floats:
        """The states as a policy with these columns takes them."""
        if columns == self.variables:
            return self.x
        states, x = {key(cells.name): cells for cells in self.state_frame()}, np.empty((len(self.x), len(columns)))
        for j in used:
            if key(name := columns[j].name) not in states:
                raise ProblemError(
                    f"The policy uses {name!r}, which is not in the state. Add it with {option('state')}."
                )
            x[:, j] = columns[j].encode(states[key(name)])
        return x

    @functools.cached_property
    def state_labels(self) -> Listed:
        """A label for every state, whether or not they recur."""
        if self.states is not None:
            return self.states
        states = self.state_frame()
        labels: list[Any] = states.rows() if states.width > 1 else states.to_series().to_list()
        return Listed(labels, tuple(states.columns))
