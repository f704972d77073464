"""Reads where episodes start: one state, several, or probabilities."""

import itertools
import math
import numbers
import re
from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Any, TypeAlias

import numpy as np

from tolman.core.arrays import Floats, floats
from tolman.core.errors import ProblemError, SettingError
from tolman.core.labels import Component, Labels, Numbered, Points, Variables, why_absent
from tolman.core.observations import cells_of
from tolman.core.parsing import by_name, python_literal
from tolman.problems.sparse_model import ROUNDING

MODEL_OPTIONS = ("start", "discount", "time_limit", "minimize", "name")
_NAME = re.compile(r"(?:^|\s*,)\s*(\w+)\s*=\s*")

Start: TypeAlias = Hashable | Iterable[Hashable] | Mapping[Any, Any]
"""A state, which may be a mapping by variable; a list of states; a mapping from states to probabilities; or a float for
each state."""


def typed_start(start: Any, states: Labels) -> Any:
    """A start as typed on the command line. Text with commas is one state if there is such a tuple, else a list.

    With named variables it may also be as `stock=3,due=0`, and lie between the points of a grid.
    """
    if not isinstance(start, str | tuple) or start in states:
        return start
    parts = start if isinstance(start, tuple) else tuple(part.strip() for part in start.strip("()[] ").split(","))
    for whole in (parts, tuple(map(python_literal, parts))):
        if whole in states:
            return whole
    if isinstance(states, Variables) and isinstance(start, str) and _NAME.match(start):
        pieces = _NAME.split(start.strip())
        return by_name(zip(pieces[1::2], map(python_literal, pieces[2::2]), strict=True))
    if isinstance(states, Variables) and len(parts) in (len(states.names), len(states.components)):
        return tuple(map(python_literal, parts))
    listed = [part if part in states else python_literal(part) for part in parts]
    return listed if len(listed) == 1 or any(state in states for state in listed) else start


def is_listing(start: Any) -> bool:
    return isinstance(start, list | range | np.ndarray) or (isinstance(start, Set) and not isinstance(start, Hashable))


def start_distribution(start: Any, states: Labels) -> Floats | None:
    """The probability of each state, from any form that `start` may take."""
    if start is None:
        return None
    chances = np.zeros(states.size)
    if isinstance(start, Mapping) and not _names_variables(start, states):
        for state, chance in zip(start, floats("start", list(start.values())), strict=True):
            _add(chances, state, chance, states)
    elif not is_listing(start):
        _add(chances, start, 1.0, states)
    elif _is_vector(start, states):
        chances[:] = start
    else:
        named = [states.index(state, "state") for state in start]
        if len(set(named)) < len(named) or not named:
            raise SettingError("A list as `start` names each state once. For probabilities, give floats or a mapping.")
        chances[named] = 1 / len(named)
    if not ((chances >= 0).all() and abs(chances.sum() - 1) <= ROUNDING):
        raise ProblemError(f"The start's probabilities must not be negative, and must sum to 1, not {chances.sum():g}.")
    return chances / float(chances.sum())


def _names_variables(start: Mapping[Any, Any], states: Labels) -> bool:
    """Whether this is one state, such as {"stock": 3, "due": 0}. It must then name every variable, and nothing else."""
    if not isinstance(states, Variables) or all(key in states for key in start):
        return False
    forms = set(states.names), {component.name for component in states.components}
    if set(start) not in forms and any(key in form for form in forms for key in start):
        raise SettingError(f"start names {', '.join(map(str, start))}. A state has {', '.join(states.names)}.")
    return set(start) in forms


def _add(chances: Floats, state: Any, chance: float, states: Labels) -> None:
    """A value between two points of a grid goes to both, in proportion, as a next state's does."""
    if state in states or not isinstance(states, Variables):
        chances[states.index(state, "state")] += chance
        return
    try:
        cells = cells_of(state, [each.name for each in states.components], [(name, None) for name in states.names])
        choices = list(map(_neighbours, cells, states.components))
    except ProblemError as error:
        raise ProblemError(f"There is no state {state!r}. {error}") from None
    for corner in itertools.product(*choices):
        chances[states.index(tuple(point for point, _ in corner), "state")] += chance * math.prod(p for _, p in corner)


def _neighbours(x: Any, component: Component) -> list[tuple[Any, float]]:
    name, grid, is_exogenous = component
    if x in grid:
        return [(x, 1.0)]
    points: Any = list(grid)
    if is_exogenous or not (isinstance(grid, Points) and isinstance(x, numbers.Real) and points[0] < x < points[-1]):
        raise ProblemError(f"{why_absent(name, grid, x)}.")
    above = int(np.searchsorted(points, float(x)))
    share = (x - points[above - 1]) / (points[above] - points[above - 1])
    return [(points[above - 1], 1 - share), (points[above], share)]


def _is_vector(start: Any, states: Labels) -> bool:
    """Whether these are floats, one for each state, which cannot be meant as its labels."""
    if (
        len(start) != states.size
        or isinstance(start, Set)
        or not any(isinstance(x, float | np.floating) for x in start)
    ):
        return False
    return isinstance(states, Numbered) or not all(x in states for x in start)
