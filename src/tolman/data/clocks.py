"""Finds the columns that give a table's time, and reads them as seconds."""

import contextlib
import re

import numpy as np
import polars as pl

from tolman.core.arrays import Array, Ints
from tolman.core.errors import ProblemError
from tolman.data import roles
from tolman.data.labelling import compact, label_column
from tolman.data.layout import key
from tolman.data.table import Table

DAY = 86_400
NEARLY_ALL = 0.9  # the share of time steps that must show a pattern for it to count

_PER_SECOND = {"ms": 1e3, "millis": 1e3, "us": 1e6, "micros": 1e6, "ns": 1e9}
_DATE = re.compile(r"\s*\w+[-/. ]\w+[-/., ]+\d")


def time_columns(table: Table, taken: list[str], *, is_log: bool) -> list[str]:
    """The columns whose names, and if need be whose values, say that they are the time. The likeliest is first."""
    free = [name for name in table.columns if name not in taken]
    usual = roles.usual(table, "time", taken)
    clocks = [name for name in free if roles.CLOCK.fullmatch(key(name))]
    doubtful = [name for name in free if roles.MAYBE_A_CLOCK.fullmatch(key(name))]
    doubtful += [] if is_log else [name for name in free if _holds_times(table, name)]
    certain = clocks + [name for name in usual if is_log or key(name) in roles.STEP_COUNTS]
    found = dict.fromkeys(usual + clocks + doubtful)
    if "time" in (by_key := {key(name): name for name in usual}) and "date" in by_key:
        certain += [by_key["date"]] if _is_time_of_day(table.only([by_key["time"]]), by_key["time"]) else []
    return [name for name in found if name in certain or _mostly_rises(table, name)]


def chosen_time(found: list[str], *, in_seconds: bool) -> list[str]:
    """Of the `time_columns`, those that together order the rows. `in_seconds` prefers a clock to a count of steps."""
    by_key = {key(name): name for name in found}
    if {"date", "time"} <= by_key.keys():
        return [by_key["date"], by_key["time"]]
    if found and key(found[0]) in ("day", "week", "month"):
        return [by_key[unit] for unit in ("year", "month", "week", "day") if unit in by_key]
    return sorted(found, key=lambda name: in_seconds and key(name) in roles.STEP_COUNTS)[:1]


def unnamed_time(table: Table, episode: list[str], spare: list[str]) -> list[str]:
    """A spare column of dates that differ within episodes. One that counts may run either way, so the user must say."""
    if not spare:
        return []
    table, dates, counters = table.only(episode, spare), [], []
    unit = table.labels(episode, missing=True)[1][0]
    for name in spare:
        with contextlib.suppress(ProblemError), np.errstate(invalid="ignore"):  # it holds no times
            steps = steps_within(unit, time := table.times(name))
            if _holds_dates(table, name) and len(steps) and (steps > 0).mean() > NEARLY_ALL:
                dates.append(name)
            elif regularity(steps) > NEARLY_ALL and (steps_within(unit, time, sort=False) < 0).mean() > 1 - NEARLY_ALL:
                counters.append(name)
    if len(dates) == 1 or not (doubtful := dates or counters):
        return dates
    raise roles.question(
        f"No column of {table.name} has a usual name for the time, but {' or '.join(map(repr, doubtful))} may be it",
        roles.option("time", doubtful[0]),
        "an empty time to keep the order of the file",
    )


def read_time(table: Table, names: list[str]) -> Array | None:
    """Each row's time, or NaN. Several columns, such as year and month, give the rank of their combination."""
    times = [_seconds(table, name) for name in names]
    for name, time in zip(names, times, strict=True):
        table.require(~np.isinf(time), name, "is not a time")
    if not times:
        return None
    if len(times) == 1:
        return _past_midnight(times[0]) if _is_time_of_day(table, names[0]) else times[0]
    if len(times) == 2 and _holds_dates(table, names[0]) and _is_time_of_day(table, names[1]):
        moments: Array = times[0] + times[1] % DAY
        return moments
    ranks, *finer = (label_column([pl.Series(time)])[1][0] for time in times)
    for codes in finer:
        ranks = joint(ranks, codes)
    return np.where(ranks < 0, np.nan, ranks)


def joint(first: Ints, second: Ints) -> Ints:
    """The rank of each pair of codes, or -1 if either is."""
    return compact(first * np.int64(second.max() + 1) + second, (first < 0) | (second < 0))[1]


def time_ranks(time: Array) -> Ints:
    """Each time's place among the distinct ones. Whole numbers need no sorting."""
    is_whole = (time == np.round(time)).all() and abs(time).max(initial=0) < 2**62
    return compact(time.astype(np.int64))[1] if is_whole else np.unique(time, return_inverse=True)[1]


def steps_within(unit: Array, time: Array, sort: bool = True) -> Array:
    """The changes of time within episodes, in the order of time or else of the file."""
    order = np.lexsort((time, unit) if sort else (unit,))
    steps: Array = np.diff(time[order].astype(float))[np.diff(unit[order]) == 0]
    return steps


def regularity(steps: Array) -> float:
    """The share of steps that have the usual length, if that is above 0."""
    usual = np.median(np.nan_to_num(steps)) if len(steps) else 0
    return float((abs(steps - usual) < 0.15 * usual).mean()) if usual else 0.0


def _seconds(table: Table, name: str) -> Array:
    """A unit in the name, as in `time_ms`, applies to plain numbers. Dates and durations carry their own."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=time)|(?<=stamp))", " ", name).lower()
    per_second = _PER_SECOND.get(["", *re.findall("[a-z]+", words)][-1])
    if per_second and not table.cells(name).dtype.is_temporal() and table.is_numeric(name):
        return table.times(name) / per_second
    return table.times(name)


def _past_midnight(time: Array) -> Array:
    """Times of day that rise in the order of the file go on from 23:59 to 24:00, and not back to 00:00."""
    steps = np.diff(time, prepend=time[0])
    days: Array = np.cumsum(steps < -(DAY - 3600))
    return time + DAY * days if (steps >= 0).mean() > NEARLY_ALL else time


def _mostly_rises(table: Table, name: str) -> bool:
    """A column such as `turn` or `elapsed` may be a measurement, and a `date` may be the same throughout."""
    with contextlib.suppress(ProblemError):
        return bool((np.diff(table.only([], [name]).times(name)) > 0).mean() > 0.75)
    return False


def _holds_times(table: Table, name: str) -> bool:
    """Whether a column's type, or the form of its text, says that it holds times."""
    kind = table.cells(name).dtype
    is_text = kind == pl.String and not table.is_numeric(name)
    return kind.is_temporal() or (is_text and (_holds_dates(table, name) or _is_time_of_day(table, name)))


def _holds_dates(table: Table, name: str) -> bool:
    """And not numbered things, such as `order 1071`, which can be read as times too."""
    return any(_DATE.match(str(cell)) for cell in table.cells(name).drop_nulls().head(1))


def _is_time_of_day(table: Table, name: str) -> bool:
    cells = table.cells(name).head(100).drop_nulls()
    return cells.dtype != pl.Duration and any(re.match(r"\s*\d\d?:\d\d", str(cell)) for cell in cells.head(1))
