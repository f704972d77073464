"""What a run remembers of its past, in memory that does not grow with its length."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Floats, Ints
from tolman.core.saved import Saved

MAX_RETURNS = 2**20


class Mark(NamedTuple):
    """A run at one moment. `choice` is the number of the greedy action in each state, if its policy is a table."""

    steps: int
    total_reward: float
    choice: Ints | None
    episodes: int = 0


@dataclass
class History:
    """Episodes' returns, and marks at steps that grow geometrically. Past 2²⁰ returns, neighbours are averaged."""

    episodes: int = 0
    per_return: int = 1
    marks: list[Mark] = field(default_factory=list)
    tallies: list[Ints] = field(default_factory=list)  # on a model, each pair's visits as the steps doubled
    detailed: bool = True  # whether it keeps tallies and the marks' choices, which only a report needs
    _chunks: list[Floats] = field(default_factory=list)
    _rest: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def returns(self) -> Floats:
        return np.concatenate([np.zeros(0), *self._chunks])

    def add_returns(self, returns: Floats) -> None:
        self.episodes += len(returns)
        self._rest = np.concatenate([self._rest, returns])
        while whole := len(self._rest) // self.per_return * self.per_return:
            stored = (self.episodes - len(self._rest)) // self.per_return
            if stored == MAX_RETURNS:
                self._chunks, self.per_return = [_halved(self.returns)], 2 * self.per_return
                continue
            taken = min(whole, (MAX_RETURNS - stored) * self.per_return)
            means, self._rest = self._rest[:taken], self._rest[taken:]
            for _ in range(self.per_return.bit_length() - 1):
                means = _halved(means)
            self._chunks.append(means)

    def to_saved(self) -> Saved:
        counts = {"episodes": self.episodes, "per_return": self.per_return}
        return {
            **counts,
            "marks": list(self.marks),
            "tallies": list(self.tallies),
            "returns": self.returns,
            "rest": self._rest,
        }

    @classmethod
    def from_saved(cls, saved: Saved) -> "History":
        marks, tallies = [Mark(*mark) for mark in saved["marks"]], list(saved["tallies"])
        return cls(saved["episodes"], saved["per_return"], marks, tallies, True, [saved["returns"]], saved["rest"])


def next_mark(steps: int, per_doubling: int) -> int:
    """The first after so many steps of 1000 × 2^(k / per_doubling), for a whole k."""
    k = math.floor(per_doubling * math.log2(steps / 1000))
    while (mark := round(1000 * 2 ** (k / per_doubling))) <= steps:
        k += 1
    return mark


def _halved(values: Floats) -> Floats:
    return 0.5 * (values[::2] + values[1::2])
