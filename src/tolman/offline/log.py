"""A log, once it has been read: its steps in order, with their labels numbered."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.core.labels import Listed
from tolman.core.rules import Choices


class Steps(NamedTuple):
    """`r` is a reward, or minus a cost. `unit` is what is held out whole: an episode, or a stretch of a long one."""

    unit: Ints
    s: Ints
    a: Ints
    r: Floats
    s_next: Ints
    ended: Bools
    follows: Bools  # whether the step before this one came straight before it
    propensity: Floats | None
    control: Floats | None

    def where(self, wanted: Array | slice) -> "Steps":
        return Steps._make(None if column is None else column[wanted] for column in self)

    @property
    def weight(self) -> Floats | float:
        """What a step counts for, as a sample of taking its action on purpose."""
        return 1.0 if self.propensity is None else 1 / self.propensity

    def pairs(self, n_actions: int) -> Ints:
        return self.s * np.int64(n_actions) + self.a


@dataclass
class Findings:
    """What reading a log brought to light."""

    rows: int
    columns: str
    episodes: int = 0
    ended: int = 0
    gaps: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    reading: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def told(self) -> str:
        """All of it, in sentences."""
        dropped = [f"Rows left out ({cause}): {count:,}." for cause, count in self.dropped.items()]
        return " ".join([*self.reading, *dropped, *self.warnings])

    def drop(self, rows: Bools, cause: str) -> None:
        if count := int(rows.sum()):
            self.dropped[cause] = self.dropped.get(cause, 0) + count


class Division(NamedTuple):
    """States that are finer than a log's bins, and the bin that each lies in."""

    states: Listed
    bin: Ints

    def within(self, bins: Ints) -> tuple[Ints, Ints]:
        """The states in those bins, after the position in `bins` of each."""
        members = sparse.csr_array((np.ones(len(self.bin), np.bool_), (self.bin, np.arange(len(self.bin)))))
        k, s = members[bins].nonzero()
        return k, s

    def choices(self, in_bins: Choices) -> Choices:
        """The policy that acts in each state as one does in its bin."""
        k, s = self.within(in_bins.s)
        return Choices(s, in_bins.a[k], in_bins.p[k])


class Binning(NamedTuple):
    """What lies behind the bins."""

    logged: Division  # the states as they were logged
    cells: Division  # as fine as the log can fill
    in_cells: "Log"


@dataclass(frozen=True, eq=False)
class Log:
    name: str
    states: Listed
    actions: Listed
    minimize: bool
    steps: Steps
    held_out: Bools  # for each step
    starts: Ints  # the state in which each episode began
    held_out_starts: Ints
    findings: Findings
    binning: Binning | None = None

    @functools.cached_property
    def seen(self) -> Ints:
        """The steps of each state and action."""
        counts = np.bincount(self.steps.pairs(self.actions.size), minlength=self.states.size * self.actions.size)
        return counts.reshape(self.states.size, -1)
