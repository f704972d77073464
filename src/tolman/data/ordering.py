"""The one rule that puts a table's rows in order, and finds where its episodes begin."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Ints
from tolman.core.errors import ProblemError
from tolman.core.labels import Listed
from tolman.core.sorting import ranges, stable_order
from tolman.data.association import any_difference
from tolman.data.clocks import DAY, joint, time_ranks
from tolman.data.labelling import look_alikes
from tolman.data.roles import option, question
from tolman.data.table import Table

MOST_MISSING = 0.25
"""The share of rows that may be left out because they lack something."""

_SIGNIFICANCE = 1e-9  # for the test that an action bears on the next row's state
_MOST_TIES = 0.01  # the share of rows that may be dropped for having the same episode and time
_ROUNDING = 1e-3  # of a measurement's range


class _TimesRepeat(ProblemError):
    """The episode and the time do not tell the rows apart."""


@dataclass
class ReadingNotes:
    """What was assumed and left out in reading a table."""

    episodes: int = 0
    ended: int = 0
    gaps: int = 0
    incomplete: int = 0  # the dropped rows that count towards MOST_MISSING
    dropped: dict[str, int] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def sentences(self) -> str:
        dropped = [f"Rows left out ({cause}): {count:,}." for cause, count in self.dropped.items()]
        return " ".join([*self.assumed, *dropped, *self.warnings])

    def warn_of_look_alikes(self, labels: Listed) -> None:
        if twins := [f"{labels[i]!r} and {labels[j]!r}" for i, j in look_alikes(labels, 3)]:
            self.warnings.append(f"These count as different labels: {'; '.join(twins)}.")

    def drop(self, rows: Bools, cause: str) -> None:
        if count := int(np.count_nonzero(rows)):
            self.dropped[cause] = self.dropped.get(cause, 0) + count

    def drop_incomplete(self, table: Table, order: Ints | slice, rows: Bools, cause: str, remedy: str) -> None:
        """Drop the `rows`, which are in `order`, unless that makes too many in all."""
        count = int(np.count_nonzero(rows))
        if count and self.incomplete + count > max(MOST_MISSING * len(table), 1):
            others = f", and {self.incomplete:,} more lack something else" if self.incomplete else ""
            raise table.error(
                np.arange(len(table))[order][rows.argmax()],
                f"this and {count - 1:,} other rows have {cause}{others}. Dropping so many would bias the result: "
                f"{remedy}",
            )
        self.incomplete += count
        self.drop(rows, cause)


class RowKeys(NamedTuple):
    """What is known of each row, in the order of the file. A missing label is -1, and a missing time NaN.

    States are labels' numbers, or else rows of measurements. `a` is given only if rows may be single decisions.
    """

    s: Array
    a: Ints | None
    s_next: Array | None
    stops: Bools | None  # whether a flag says that the episode does not go on
    episode: Ints | None
    time: Array | None
    file: Ints | None


class RowOrder(NamedTuple):
    """`rows` are the positions of the rows that are kept, in order. The other arrays are in that order."""

    rows: Ints | slice
    unit: Ints  # the episode as the table names it, which a flag may divide further
    begins: Bools  # whether a row is the first of an episode
    follows: Bools  # whether it is the very next step after the row before it
    time: Array | None
    in_sequence: bool = True  # else the rows are separate transitions, in no order


def arrange(table: Table, keys: RowKeys, contents: list[str], ends: str | None, notes: ReadingNotes) -> RowOrder:
    """`contents` are the columns in which a duplicate row repeats another."""
    if ends == "every-row":
        return _separate(keys, notes, "Each row is an episode of one step, as asked.")
    if keys.episode is None:
        return _without_episodes(table, keys, contents, notes) if keys.s_next is None else _chained(keys, notes)
    if keys.s_next is None:
        if keys.time is None:
            notes.assumed.append("There is no time column, so each episode's rows keep the order of the file.")
        return _sorted(table, keys, keys.episode, contents, notes)
    try:
        order = _sorted(table, keys, keys.episode, contents, notes)
    except _TimesRepeat:  # transitions can do without a time
        notes.dropped, notes.incomplete = {}, 0
        notes.assumed.append("Times repeat within episodes, so the order of the file was kept.")
        order = _sorted(table, keys._replace(time=None), keys.episode, contents, notes)
    follows = ~order.begins & _continues(keys.s[order.rows], keys.s_next[order.rows])
    if order.time is None and 2 * follows.sum() < (~order.begins).sum():
        notes.assumed.append("There is no time, and an episode's rows do not chain: they are separate transitions.")
        return order._replace(follows=np.zeros_like(follows), in_sequence=False)
    notes.gaps = int((~order.begins & ~(follows & order.follows)).sum())
    return order._replace(follows=follows & order.follows)


def has_place(episode: Ints, time: Array | None) -> Bools:
    """Whether each row has an episode, and a time if there are times."""
    return (episode >= 0) if time is None else (episode >= 0) & ~np.isnan(time)


def _continues(s: Array, s_next: Array) -> Bools:
    """Whether each row starts where the one before it arrived. Measurements may have been rounded."""
    if s.ndim == 1:
        return np.append(False, s[1:] == s_next[:-1])
    tolerance = _ROUNDING * (np.fmax.reduce(s) - np.fmin.reduce(s)) + 1e-6 * abs(s[1:])
    return np.append(False, ~(abs(s[1:] - s_next[:-1]) > tolerance).any(axis=1))


def _sorted(table: Table, keys: RowKeys, episode: Ints, contents: list[str], notes: ReadingNotes) -> RowOrder:
    """By episode and then time, without the rows that lack either."""
    placed = has_place(episode, keys.time)
    remedy = "if the cells are merged, or only an episode's first row has them, fill them in"
    notes.drop_incomplete(table, slice(None), ~placed, "no episode or no time", remedy)
    kept: Ints | slice = slice(None) if placed.all() else np.flatnonzero(placed)
    unit, time = episode[kept], None if keys.time is None else keys.time[kept]
    if not len(unit):
        raise ProblemError(f"No row of {table.name} has both an episode and a time.")
    if (unit[1:] < unit[:-1]).any() or (time is not None and ((time[1:] < time[:-1]) & (unit[1:] == unit[:-1])).any()):
        kept = _by_episode(unit, time) if isinstance(kept, slice) else kept[_by_episode(unit, time)]
        unit, time = episode[kept], None if keys.time is None else keys.time[kept]
    after_tie = np.zeros(len(unit), np.bool_)
    if time is not None and (again := np.append(False, (unit[1:] == unit[:-1]) & (time[1:] == time[:-1]))).any():
        kept = np.arange(len(episode))[kept]
        tied = _ties(table, kept, again, contents, notes)
        single, after_tie[1:] = ~(again | tied), tied[:-1]
        kept, unit, time, after_tie = kept[single], unit[single], time[single], after_tie[single]
    begins = np.append(True, unit[1:] != unit[:-1])
    if keys.stops is not None:
        begins[1:] |= keys.stops[kept][:-1]
    broken = after_tie if time is None else after_tie | _gaps(time, begins, notes)
    notes.gaps = int(np.count_nonzero(broken & ~begins))
    return RowOrder(kept, unit, begins, ~(begins | broken), time)


def _by_episode(unit: Ints, time: Array | None) -> Ints:
    """The rows in order. Where each episode's are together and in order already, it is enough to sort the episodes."""
    first = np.flatnonzero(np.append(True, (unit[1:] != unit[:-1]) | (time is not None and time[1:] < time[:-1])))
    if np.bincount(unit[first]).max() == 1:
        order = stable_order(unit[first])
        return ranges(first[order], np.diff(first, append=len(unit))[order])
    ranks = np.zeros(1, np.int32) if time is None else time_ranks(time)
    return stable_order(unit * np.int64(ranks.max() + 1) + ranks)


def _ties(table: Table, rows: Ints, again: Bools, contents: list[str], notes: ReadingNotes) -> Bools:
    """The rows that share their episode and time with a different row. `again` marks all but the first at a time."""
    later, earlier, moment = rows[again], rows[np.flatnonzero(again) - 1], np.cumsum(~again)
    same = np.all([table.cells(name)[later].eq_missing(table.cells(name)[earlier]) for name in contents], axis=0)
    tied = np.isin(moment, moment[again][~same])
    if tied.all() or (tied.mean() > _MOST_TIES and tied.sum() > 2):
        cause = (
            f"this has the episode and time of row {table.row(earlier[~same][0])} but differs from it, and the time "
            f"repeats so in {tied.sum():,} rows. Name the columns that tell them apart with {option('episode')} or "
            f"{option('time')}. Each takes several, and an empty time keeps the order of the file"
        )
        raise _TimesRepeat(*table.error(later[~same][0], cause).args)
    notes.drop(again & ~tied, "a duplicate")
    notes.drop(tied, "differs from another row with the same episode and time")
    return tied


def _gaps(time: Array, begins: Bools, notes: ReadingNotes) -> Bools:
    """The rows that come after a missing step. That can be told only where most steps are of one length."""
    steps = np.diff(time, prepend=time[0])
    if ((steps == steps[begins.argmin()]) | begins).all():
        return np.zeros(len(time), np.bool_)
    usual = np.median(steps[~begins])
    if usual == DAY and np.is_busday(days := (time // DAY).astype("datetime64[D]")).all():
        steps = np.diff(np.busday_count(days[0], days), prepend=0) * DAY
    if (abs(steps[~begins] - usual) <= 0.15 * usual).mean() < 0.6:
        notes.warnings.append("The times are irregular, so gaps in them cannot be seen.")
        return np.zeros(len(time), np.bool_)
    gaps: Bools = steps > 1.5 * usual
    return gaps


def _chained(keys: RowKeys, notes: ReadingNotes) -> RowOrder:
    """With no episode column, an episode goes on while each row starts where the one before it arrived."""
    assert keys.s_next is not None
    may_go_on = np.ones(len(keys.s), np.bool_) if keys.stops is None else ~keys.stops
    by_chance = 0.0
    if are_labels := keys.s.ndim == 1:
        may_go_on &= np.isin(keys.s_next, keys.s, kind="table")
        by_chance = np.bincount(keys.s + 1, minlength=keys.s_next.max() + 2)[keys.s_next[may_go_on] + 1].sum()
    orders: list[Ints | slice] = [slice(None)]
    for kept in orders if keys.time is None else [*orders, np.argsort(keys.time, kind="stable")]:
        s, time = keys.s[kept], None if keys.time is None else keys.time[kept]
        follows = _continues(s, keys.s_next[kept])
        follows[1:] &= may_go_on[kept][:-1]
        follows[1:] &= True if time is None else ~(time[1:] < time[:-1])
        follows[1:] &= True if keys.file is None else np.diff(keys.file[kept]) == 0
        if follows.sum() >= (may_go_on.sum() + by_chance / len(s)) / 2 and not (are_labels and _is_grouped(s)):
            notes.assumed.append("There is no episode column, so episodes were recovered by chaining the rows.")
            return RowOrder(kept, np.cumsum(~follows, dtype=np.int32) - 1, ~follows, follows, time)
    assumed = "There is no episode column and the rows do not chain, so they are separate transitions."
    return _separate(keys, notes, assumed)._replace(in_sequence=False)


def _without_episodes(table: Table, keys: RowKeys, contents: list[str], notes: ReadingNotes) -> RowOrder:
    """A table with neither episodes nor next states: episodes one after another, one long one, or single decisions."""
    unit = np.zeros(len(table), np.int32) if keys.file is None else keys.file
    restarts, counts_steps = (None, False) if keys.time is None else _restarts(table, keys.time, unit)
    if restarts is not None:
        unit = np.cumsum(restarts, dtype=np.int32) - 1
    if keys.a is not None and keys.stops is None and not counts_steps:
        rows = slice(None) if keys.time is None else np.lexsort((keys.time, unit))
        s, a = keys.s[rows], keys.a[rows]
        if _is_grouped(s) or any_difference(s[:-1], a[:-1], s[1:]) > _SIGNIFICANCE:
            return _separate(keys, notes, "No action bears on the next row, so each row is an episode of one step.")
    if restarts is not None:
        notes.assumed.append("There is no episode column, so an episode begins wherever the time goes back.")
    elif keys.file is not None:
        notes.assumed.append("There is no episode column, so each file begins an episode.")
    else:
        guide = "the file" if keys.time is None else "time"
        notes.assumed.append(f"There is no episode column, so the rows follow one another in the order of {guide}.")
    order = _sorted(table, keys, unit, contents, notes)
    return order._replace(unit=np.cumsum(order.begins, dtype=np.int32) - 1)


def _restarts(table: Table, time: Array, file: Ints) -> tuple[Bools | None, bool]:
    """The rows at which the time starts again, if it does, and whether it always starts from the same value.

    Time that goes back but seldom repeats is one sequence, in a file that is out of order.
    """
    known = ~np.isnan(time)
    if known.sum() < 3:
        return None, False
    same_file, steps = np.diff(file) == 0, np.diff(time.astype(float))
    ties = 1 - (joint(file[known], time_ranks(time[known])).max() + 1) / known.sum()
    rising, back = same_file & (steps > 0), same_file & (steps < 0)
    if rising.any() and back.any():
        restarts = np.append(True, back | ~same_file)
        from_one_value = bool(np.ptp(time[restarts]) < np.median(steps[rising]))
        rises = rising.sum() / same_file.sum()
        if (from_one_value and rises >= 0.4) or (ties > _MOST_TIES and rises >= 0.75):
            return restarts, from_one_value
    if ties > 0.25:
        raise question(
            f"In {table.name}, times repeat, so the rows may be of several episodes, or each a decision on its own",
            option("episode"),
            f"for a log {option('ends', 'every-row')}",
        )
    return None, False


def _separate(keys: RowKeys, notes: ReadingNotes, assumed: str) -> RowOrder:
    notes.assumed.append(assumed)
    n = len(keys.s)
    unit = np.arange(n, dtype=np.int32) if keys.episode is None else keys.episode + 1
    return RowOrder(slice(None), unit, np.ones(n, np.bool_), np.zeros(n, np.bool_), None)


def _is_grouped(s: Ints) -> bool:
    """Whether the rows were sorted by state, which makes neighbours alike for no reason of time."""
    runs = np.count_nonzero(s[1:] != s[:-1]) + 1
    return bool(runs > 1 and 2 * runs <= len(s) and runs == np.count_nonzero(np.bincount(s + 1)))
