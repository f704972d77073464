"""Turns a log's trajectories into what is learned from: complete steps, with a part held out."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.core.errors import ProblemError, SettingError
from tolman.core.labels import Listed
from tolman.data import roles
from tolman.data.clocks import read_time
from tolman.data.columns import assign_roles
from tolman.data.endings import with_endings
from tolman.data.labelling import compact
from tolman.data.log_states import LogStates, read_column, word_among_numbers
from tolman.data.ordering import ReadingNotes
from tolman.data.roles import Roles
from tolman.data.stacking import read_tables
from tolman.data.state_columns import StateColumn
from tolman.data.steps import Steps, complete_steps, read_steps
from tolman.data.table import Names
from tolman.data.trajectories import Trajectories
from tolman.offline.binning import Bins, binned_columns, binned_states, grouped_actions
from tolman.offline.holdout import split_log
from tolman.offline.log import Log

HOLDOUT = 0.4


@dataclass(frozen=True, kw_only=True)
class LogDesign:
    """What the user says of a log beyond its columns' roles, and how to split it."""

    bins: Bins | None = None
    cluster: Names | None = None
    outcomes: Names | None = None
    randomized: bool = False
    holdout: float = HOLDOUT
    seed: int = 0


def read_log(source: object, given: Roles, design: LogDesign, fewest: int = 0) -> Log:
    """Of a log with fewer than the `fewest` steps, none is held out."""
    table = read_tables(source, roles.expected(*vars(given).values(), design.cluster, design.outcomes))
    columns = assign_roles(table, given, "log")
    clusters, outcomes = roles.named(table, design.cluster), roles.named(table, design.outcomes)
    if late := [name for name in outcomes if name in columns.state]:
        raise SettingError(f"{late[0]!r} came after the decision, so it cannot be part of the state.")
    set_aside = clusters + outcomes + roles.named(table, given.ignore)
    unnamed = [name for name in columns.unused if name not in set_aside]
    found = Trajectories(table, replace(columns, also=clusters + unnamed), given, "log")
    found.columns = replace(found.columns, also=clusters, unused=[c for c in found.columns.unused if c not in clusters])
    wanted = binned_columns(found.table, columns, design.bins)

    (actions, every_step), states = read_steps(found), found.log_states()
    every_step, closing = with_endings(found, every_step)
    steps, kept = complete_steps(found, every_step, closing)
    actions, steps = _in_ranges(found, actions, steps, wanted.get(columns.action[0]))
    rows = np.arange(len(found.table))[found.rows][kept]
    _warn_of_odd_labels(states, found.notes)
    time = _time(found, rows, kept)
    groups = {name: compact(found.label_column([name], gaps=False)[1][0][rows])[1] for name in clusters}
    number = np.arange(len(found)) - np.maximum.accumulate(np.arange(len(found)) * found.begins)
    holdout = design.holdout if len(rows) >= fewest else 0.0
    log = Log(
        name=Path(table.name).name,
        variables=states.columns,
        x=states.x,
        states=states.labels,
        actions=actions,
        steps=steps,
        starts=_starts(found, every_step, kept),
        step_number=number[kept],
        time=time,
        others=_others(found, unnamed, rows),
        split=split_log(steps, time, groups, states.labels is not None, holdout, design.seed),
        randomized=design.randomized,
        rows=len(found.table),
        columns=found.columns,
        notes=found.notes,
    )
    return replace(log, bins=binned_states(log, wanted))


def _warn_of_odd_labels(states: LogStates, notes: ReadingNotes) -> None:
    for column in states.columns:
        notes.warn_of_look_alikes(Listed(column.labels or ()))
        if states.labels is None and (word := word_among_numbers(column)) is not None:
            notes.warnings.append(
                f"The numbers in {column.name!r} count as labels, in no order, since it also has {word!r:.60}. If they "
                "are amounts, empty such cells."
            )


def _in_ranges(found: Trajectories, actions: Listed, steps: Steps, how: object) -> tuple[Listed, Steps]:
    if (grouped := grouped_actions(actions, steps.a, how)) is None:
        return actions, steps
    if steps.propensity is not None:
        raise SettingError(
            f"{found.columns.propensity!r} is the chance of one action, and not of a range of them. Group the actions "
            "yourself, or pass an empty propensity."
        )
    found.notes.assumed.append(f"The {actions.size:,} different actions were grouped into {grouped[0].size} ranges.")
    return grouped[0], steps._replace(a=grouped[1])


def _time(found: Trajectories, rows: Ints, kept: Bools | slice) -> Array | None:
    """Single decisions are not put in order, but they have their times too."""
    if found.time is not None:
        return found.time[kept]
    if (time := read_time(found.table, found.columns.time)) is None or np.isnan(time[rows]).all():
        return None
    known: Array = np.nan_to_num(time[rows], nan=np.nanmin(time))
    return known


def _others(found: Trajectories, names: list[str], rows: Ints) -> dict[StateColumn, Floats]:
    others = {}
    for name in names:
        with contextlib.suppress(ProblemError):  # nobody asked for it, so it need not be readable
            column, values = read_column(found.table, name, found.label_column)
            others[column] = values[rows]
    return others


def _starts(found: Trajectories, steps: Steps, kept: Bools | slice) -> Ints:
    """Positions among the `kept` steps. Whole episodes leave their first states more often than they reach them."""
    s = steps.s[kept]
    if found.in_sequence:
        return np.flatnonzero(np.diff(np.cumsum(found.begins, dtype=np.int32)[kept], prepend=0))
    valid, size = (steps.s >= 0) & (steps.s_next >= 0), len(found.log_states().x)
    left, reached = (np.bincount(each, minlength=size) for each in (steps.s[valid], steps.s_next[valid & ~steps.ended]))
    a_step_in = np.full(size, -1)
    a_step_in[s] = np.arange(len(s))
    if (left >= reached).all() and (surplus := (left - reached) * (a_step_in >= 0)).any():
        found.notes.episodes = int(surplus.sum())
        return np.repeat(a_step_in, surplus)
    found.notes.assumed.append(
        "Where episodes began cannot be told, so the gain is averaged over all the logged states."
    )
    return np.arange(len(s))
