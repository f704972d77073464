"""Policies that give an action in some states only, and leave the others to current practice."""

import functools
import itertools
import math
import re
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tolman.core.arrays import Floats, Ints
from tolman.core.errors import ProblemError
from tolman.core.labels import Labels, Listed
from tolman.core.policy import Ranking, TablePolicy

_BOUND = r"\s*([-+]?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?))\s*"
_RANGE = re.compile(rf"\[{_BOUND},{_BOUND}\)|\({_BOUND},{_BOUND}\]")  # ours, and what pandas.cut makes


def range_label(low: float, high: float) -> str:
    """The label of the numbers from `low` up to, and not including, `high`."""
    return f"[{float(low)!r}, {float(high)!r})".replace(".0,", ",").replace(".0)", ")")


class Ranges(Listed):
    """Labels among which one like `[10, 20)` or `(10, 20]` also stands for every number in that range."""

    def find(self, label: Any) -> int:
        if (number := super().find(label)) >= 0 or not any(self._ranges):
            return number
        try:
            if hasattr(label, "keys"):
                parts = [label[name] for name in self.names]
            else:
                parts = list(label) if len(self.names) > 1 else [label]
            readings = [
                [part, *(text for text, low, high in ranges if _is_within(part, low, high))]
                for part, ranges in zip(parts, self._ranges, strict=True)
            ]
        except (TypeError, ValueError, KeyError):
            return -1
        return max(Listed.find(self, each if len(each) > 1 else each[0]) for each in itertools.product(*readings))

    @functools.cached_property
    def _ranges(self) -> list[list[tuple[str, float, float]]]:
        """Each column's labels that are ranges, with their bounds."""
        items: Any = self.items
        columns = zip(*items, strict=True) if len(self.names) > 1 else [items]
        return [[(label, *bounds) for label in set(column) if (bounds := range_bounds(label))] for column in columns]


def range_bounds(label: object) -> tuple[float, float] | None:
    """If the label is a range, its least number and the first number above it."""
    if not isinstance(label, str) or not (match := _RANGE.fullmatch(label)):
        return None
    if label.startswith("["):
        return float(match[1]), float(match[2])
    return math.nextafter(float(match[3]), math.inf), math.nextafter(float(match[4]), math.inf)


def _is_within(label: Any, low: float, high: float) -> bool:
    if narrower := range_bounds(label):
        return low <= narrower[0] and narrower[1] <= high
    return isinstance(label, Real) and low <= float(label) < high


class Advice(TablePolicy):
    """Gives None in a state that it does not list, and where a mask forbids its action."""

    kind = "advice"

    def __init__(
        self,
        states: Labels,
        actions: Labels,
        choice: Ints,
        values: Floats | None = None,
        ranking: Callable[[], Ranking | None] | None = None,
    ) -> None:
        states = Ranges(states.items, states.names) if isinstance(states, Listed) else states
        super().__init__(states, actions, choice, values, ranking)

    def __call__(self, observation: Any, t: int | None = None, mask: ArrayLike | None = None) -> Any:
        s = self.states.find(observation)
        a = -1 if s < 0 else self.at(t).item(s)
        return self.actions.label(a) if a >= 0 and is_allowed(self.actions, a, mask) else None

    def __repr__(self) -> str:
        return f"Advice(an action in {(self.choice >= 0).sum():,} of {self.choice.size:,} states)"


def is_allowed(actions: Labels, a: int, mask: ArrayLike | None) -> bool:
    """A policy may know only some of a problem's actions. If they are numbers from 0, the mask has each number."""
    if mask is None:
        return True
    allowed = np.asarray(mask, np.bool_).ravel()
    if all(type(label) is int and 0 <= label < len(allowed) for label in actions):
        return bool(allowed[actions.label(a)])
    if len(allowed) != actions.size:
        raise ProblemError(f"The mask must have an entry for each of {actions.size:,} actions, not {len(allowed):,}.")
    return bool(allowed[a])
