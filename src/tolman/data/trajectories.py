"""The one route from files and frames to episodes. Logs, recordings and demonstrations all take it."""

import contextlib
import itertools
import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tolman.core.arrays import Array, Bools, Floats, Ints, require_memory
from tolman.core.errors import ProblemError, SettingError
from tolman.core.labels import Listed
from tolman.data import roles
from tolman.data.clocks import joint, read_time
from tolman.data.columns import ColumnRoles, Kind, assign_roles
from tolman.data.labelling import combined, label_column
from tolman.data.layout import key
from tolman.data.log_states import LogStates, read_states
from tolman.data.ordering import ReadingNotes, RowKeys, arrange, has_place
from tolman.data.roles import Roles, option, question
from tolman.data.stacking import file_numbers, go_on_across_files, origin, read_tables
from tolman.data.table import Table

_TOTALS = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


def read_trajectories(source: object, given: Roles, kind: Kind, also: Sequence[str] = ()) -> "Trajectories":
    """The episodes in a file, a frame, a folder, or a list of them. `also` are further columns that will be read."""
    table = read_tables(source, roles.expected(*vars(given).values()))
    return Trajectories(table, assign_roles(table, given, kind, also), given, kind)


class Trajectories:
    """A table's rows in order, divided into episodes. Each array has an entry for each row that was kept.

    Attributes
    ----------
    table, given, columns
        The table, the columns that the user named, and the role of each column.
    rows
        The rows' positions in the table.
    begins, follows
        Whether a row is the first of an episode, and whether it is the very next step after the row before it.
    unit
        The number of a row's episode as the table names it. A flag such as `done` may divide that further.
    time
        In seconds where the unit is known, and since 1970 for dates. None if the order is that of the file.
    in_sequence
        False if the rows are separate transitions, in no order.
    lagged
        The columns that describe the step before their row, and so are read from the following one.
    notes
        What was assumed, and which rows were left out.
    """

    def __init__(self, table: Table, columns: ColumnRoles, given: Roles, kind: Kind) -> None:
        self.given, self._kind, self._is_log = given, kind, kind == "log"
        self._log_states: LogStates | None = None
        self._labelled: dict[str, tuple[Listed, list[Ints]]] = {}
        self._placed: pl.Series | None = None
        self.table, self.columns = _narrowed(table, columns) if self._is_log else table, columns
        self.notes = ReadingNotes()
        require_memory(f"A table of {len(self.table):,} rows", 130 * len(self.table))
        contents = [*columns.state, *columns.action, *columns.next_state, *self._reward_columns()]
        order = arrange(self.table, self._keys(), contents, given.ends, self.notes)
        self.rows, self.unit, self.begins, self.follows, self.time, self.in_sequence = order
        if not self._is_log and self.time is None:
            self._cut_at_blank_rows()
        self.lagged = self._find_lagged()
        if not (self._is_log or self.columns.episode or given.episode is not None):
            self._ask_about_numbering()

    def __len__(self) -> int:
        return len(self.begins)

    @property
    def last(self) -> Bools:
        """Whether a row is the last of an episode."""
        return np.append(self.begins[1:], True)

    @property
    def ended(self) -> Bools | None:
        """Whether a row ends its episode, which is then not cut off. None if no column and no option says."""
        done, truncated, ends = self.columns.done, self.columns.truncated, self.given.ends
        if done is not None and ends in (None, "cut-off"):
            ended = self.table.flags(done)[self.rows]
        elif ends is not None or truncated is not None:
            ended = self.last & (ends != "cut-off")
        else:
            return None
        if truncated is not None and "termin" not in key(done or ""):  # `done` may be true at a time limit too
            cut_off = self.table.flags(truncated)[self.rows]
            ended &= ~cut_off
            ended[1:] &= ~(cut_off[:-1] & self.follows[1:])
        return ended

    def spans(self, *, at_gaps: bool = False) -> list[slice]:
        """The rows of each episode, or with `at_gaps` of each unbroken run of steps."""
        edges = np.flatnonzero(~self.follows if at_gaps else self.begins).tolist()
        return [slice(*pair) for pair in itertools.pairwise([*edges, len(self)])]

    def numbers(self, names: Sequence[str]) -> Floats:
        """Columns of numbers side by side, with NaN where a cell is empty. A name may have wildcards."""
        found = roles.named(self.table, names)
        columns = [self.aligned(name, self.table.numbers(name, missing=True)) for name in found]
        return np.column_stack(columns) if columns else np.empty((len(self), 0))

    def labels(self, *groups: list[str]) -> tuple[Listed, list[Ints]]:
        """One set of labels for groups of columns, such as the state and next state, and each group's numbers or -1."""
        groups = tuple(filter(None, groups))
        labels, codes = self._labels(*groups)
        ordered = [numbers[self.rows] for numbers in codes]
        lagged = [bool(self.lagged.intersection(names)) for names in groups]
        return labels, [self.from_next_row(own, -1) if late else own for own, late in zip(ordered, lagged, strict=True)]

    def aligned(self, name: str, values: Floats) -> Floats:
        """A column's values, given in the order of the table, in the order of `rows` and with any lag undone."""
        return self.from_next_row(values[self.rows], math.nan) if name in self.lagged else values[self.rows]

    def from_next_row(self, values: Array, missing: float) -> Array:
        """The value one step later, or `missing` where the episode stops or has a gap."""
        shifted = np.full_like(values, missing)
        np.copyto(shifted[:-1], values[1:], where=self.follows[1:])
        return shifted

    def where(self, row: int) -> str:
        """A row's episode as a user would look for it, such as "run.csv, flight 3"."""
        first = row if self.begins[row] else int(np.flatnonzero(self.begins[:row])[-1])
        file, position = origin(self.table, self._position(first))
        names = [f"{name} {file.cells(name)[position]}" for name in self.columns.episode]
        if not names and position:
            names = [f"from row {file.row(position)}"]
        return ", ".join([file.name, *names])

    def error(self, row: int, cause: str) -> ProblemError:
        return self.table.error(self._position(row), cause)

    def require(self, good: Bools, name: str, cause: str) -> None:
        """Refuse the first cell of a column that is not good."""
        if good.all():
            return
        in_table = np.ones(len(self.table), np.bool_)
        in_table[self.rows] = np.roll(good, 1) if name in self.lagged else good
        self.table.require(in_table, name, cause)

    def account(self) -> dict[str, str]:
        """The attributes by which every result says how its table was read."""
        use = self.columns.use("control" if self._kind == "recording" else "action")
        return use.account() | {"reading": self.notes.sentences()}

    def leave_unused(self, name: str, **role: Any) -> None:
        """Take a role away from a column whose values show that it was guessed wrongly."""
        self.columns = replace(self.columns, unused=[name, *self.columns.unused], **role)

    def _position(self, row: int) -> int:
        return int(row if isinstance(self.rows, slice) else self.rows[row])

    def _reward_columns(self) -> list[str]:
        return self.columns.payoff.columns if self.columns.payoff else []

    def _labels(self, *groups: list[str]) -> tuple[Listed, list[Ints]]:
        """As `labels`, but in the order of the table, and cached."""
        if repr(groups) not in self._labelled:
            parts = [self.label_column(names) for names in zip(*groups, strict=True)]
            self._labelled[repr(groups)] = combined(groups[0], parts)
        return self._labelled[repr(groups)]

    def log_states(self) -> LogStates:
        """A log's states, in the order of the table."""
        if self._log_states is None:
            self._log_states = read_states(self.table, self.columns.state, self.columns.next_state, self.label_column)
        return self._log_states

    def label_column(self, names: Sequence[str], gaps: bool = True) -> tuple[pl.Series, list[Ints]]:
        """NA among numbers is a missing value. A row with no episode or time, as of units, adds no label."""
        table, columns = self.table, list(map(self.table.cells, names))
        if self._placed is not None:
            columns = [cells.zip_with(self._placed, cells.clear(len(cells))) for cells in columns]
        return table.label_column(columns, gaps=gaps)

    def _keys(self) -> RowKeys:
        table, columns, file = self.table, self.columns, file_numbers(self.table)
        with ThreadPoolExecutor(1) as aside:
            places = aside.submit(lambda: (self._episodes(), read_time(table, columns.time)))
            if self._is_log:
                self.log_states(), self._labels(columns.action)  # labelled meanwhile, and kept for later
        episode, time = places.result()
        if episode is not None and self.given.ends != "every-row" and not (placed := has_place(episode, time)).all():
            self._placed, self._labelled, self._log_states = pl.Series(placed), {}, None
        if episode is not None and file is not None and not go_on_across_files(episode, time, file):
            episode = joint(file, episode)
        flags = [table.flags(name) for name in (columns.done, columns.truncated if episode is None else None) if name]
        a = self._labels(columns.action)[1][0] if self._is_log and self.given.ends is None else None
        s, s_next = self.log_states().for_ordering(a if episode is None else None) if self._is_log else self._states()
        return RowKeys(s, a, s_next, flags[0] | flags[-1] if flags else None, episode, time, file)

    def _states(self) -> tuple[Array, Array | None]:
        """The states and next states, as far as the order of the rows depends on them."""
        table, state, next_state = self.table, self.columns.state, self.columns.next_state
        if not next_state:
            return np.zeros(len(table), np.int32), None
        if all(map(table.is_numeric, state)) and ((x := table.matrix(state, missing=True)) % 1 > 0).any():
            return x, table.matrix(next_state, missing=True)
        s, s_next = self._labels(state, next_state)[1]
        return s, s_next

    def _episodes(self) -> Ints | None:
        """Each row's episode. A column that was only guessed, and differs in every row, merely numbers the rows."""
        table, columns, codes = self.table, self.columns, None
        for name in columns.episode:
            values, (own,) = self.label_column([name], gaps=False)
            if self.given.episode is not None or len(values) < len(own) or key(name).startswith("episode"):
                codes = own if codes is None else joint(codes, own)
            else:
                self.leave_unused(name, episode=[other for other in self.columns.episode if other != name])
        if codes is None or (self._is_log and table.cells(columns.action[0])[-1] is None):  # a log drops such a row
            return codes
        if _TOTALS.fullmatch(str(table.cells(columns.episode[0])[-1]).strip()) and (codes == codes[-1]).sum() == 1:
            raise table.error(len(codes) - 1, "this sums up the other rows, and is no step of an episode. Remove it")
        return codes

    def _cut_at_blank_rows(self) -> None:
        """A blank row is left out of a table. In a file it is layout, but in a frame it is a missing sample."""
        table, n = self.table, len(self.table)
        if table.row(0) == 0 and table.row(n - 1) >= n and file_numbers(table) is None:
            numbers = np.array(list(map(table.row, range(n))))
            after_blank = (np.diff(numbers, prepend=-1) > 1)[self.rows] & self.follows
            self.follows &= ~after_blank
            self.notes.gaps += int(after_blank.sum())

    def _find_lagged(self) -> set[str]:
        """The columns that are named as lagged, and those that are empty in each episode's first row."""
        table, columns = self.table, self.columns
        lagged = set(roles.named(table, self.given.lagged))
        if states := lagged.intersection(columns.state + columns.next_state):
            raise SettingError(f"Only what follows a state can be lagged, and {states.pop()!r} is part of the state.")
        if not columns.next_state and self.follows.any():
            first = self.begins if isinstance(self.rows, slice) else self.rows[self.begins]
            if self._is_log or np.count_nonzero(self.begins) > 2:  # a recording may well lack its first sample
                lagged |= self._empty_at_first(first, lagged)
        if lagged:
            self.notes.assumed.append(f"A step's {', '.join(sorted(lagged))} was read from the following row.")
        return lagged

    def _empty_at_first(self, first: Array, named: set[str]) -> set[str]:
        table, columns = self.table, self.columns
        if self._is_log:
            no_action = bool((self._labels(columns.action)[1][0][first] < 0).all())
        else:
            cells = [table.cells(name)[np.arange(len(table))[first]] for name in columns.action]
            no_action = bool(cells) and not len(label_column(cells)[0])
        found = list(columns.action) if no_action else []
        outcomes = [*self._reward_columns(), *filter(None, [columns.propensity])]
        for name in (name for name in outcomes if name not in (*columns.state, *columns.action, *named)):
            opening = table.numbers(name, missing=True)[first] if table.is_numeric(name) else np.ones(1)
            if np.isnan(opening).all():
                found.append(name)
            elif no_action and self.given.lagged is None and not np.nan_to_num(opening).any():
                raise question(
                    f"In {table.name}, the action is recorded on the following row. {name!r} is 0 in every first row, "
                    f"so it may be too, or not",
                    option("lagged", ",".join([*columns.action, name])),
                    option("lagged", ",".join(columns.action)),
                )
        return set(found)

    def _ask_about_numbering(self) -> None:
        """A column that goes 1, 1, … 2, 2, … and changes just where the state jumps may number the episodes."""
        candidates = self.columns.unused + (self.columns.state if self.given.state is None else [])
        ignored, within = roles.named(self.table, self.given.ignore), ~self.begins[1:]
        for name in (name for name in candidates if name not in ignored):
            cells = self.table.cells(name)[self.rows]
            changes = cells[1:].ne_missing(cells[:-1]).to_numpy() & within if cells.dtype != pl.Object else ~within
            if 0 < changes.sum() < len(self) / 5 and changes.sum() < cells.n_unique():
                with contextlib.suppress(ProblemError):  # the states are not numbers
                    x = self.numbers([other for other in self.columns.state if other != name])
                    moved = np.linalg.norm(np.nan_to_num(np.diff(x, axis=0)), axis=1)
                    if np.median(moved[changes]) > 5 * np.median(moved[within & ~changes]) > 0:
                        break
        else:
            return
        doubt = f"In {self.table.name}, {name!r} seems to number the episodes"
        raise question(doubt, option("episode", name), "an empty episode if the rows are all one")


def _narrowed(table: Table, columns: ColumnRoles) -> Table:
    """A log may be large, so only the columns that matter are read, each as what it will be."""
    labels = [*columns.state, *columns.action, *columns.next_state, *columns.episode, *columns.also]
    formulas = [name for formula in (columns.payoff, columns.negative_control) if formula for name in formula.columns]
    flags, numbers = [columns.done, columns.truncated], [*formulas, *columns.time, columns.propensity]
    return table.only([*labels, *filter(None, flags)], filter(None, numbers))
