"""A problem's states as the variables that rules test and that tables are keyed by."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Floats, Ints
from tolman.core.labels import Labels, Listed, Numbered, Product, Variables
from tolman.core.vectors import Coding, CompositeCoding, DiscreteCoding, Vectors
from tolman.data.state_columns import StateColumn


class StateFactors(NamedTuple):
    """Finite states, variable by variable. `listed` is None if every combination is a state, the first slowest."""

    names: list[str]
    values: list[Labels]
    listed: Ints | None  # for each state, the position of each variable's value

    @property
    def positions(self) -> Ints:
        if self.listed is not None:
            return self.listed
        return np.indices([each.size for each in self.values]).reshape(len(self.values), -1).T


def factors_of(states: Labels, name: str = "state") -> StateFactors:
    """Labels that are tuples of one length have a variable for each place."""
    if isinstance(states, Variables):
        names, values, _ = zip(*states.components, strict=True)
        return StateFactors(list(names), list(values), None)
    if isinstance(states, Product):
        names, values = zip(*_leaves(states, name), strict=True)
        keys = [str(key) for key in states.keys]
        return StateFactors(keys if len(keys) == len(names) else list(names), list(values), None)
    if not isinstance(states, Listed):
        return StateFactors([name], [states], None)
    own, items = list(states.names) or [name], list[Any](states.items)
    if len(own) == 1:
        lengths = {len(item) if isinstance(item, tuple) else 0 for item in items}
        if len(lengths) != 1 or min(lengths) < 2:
            return StateFactors(own, [states], None)
        own = [f"{own[0]}_{k}" for k in range(min(lengths))]
    seen: list[dict[Any, int]] = [{} for _ in own]
    positions = [[place.setdefault(item[j], len(place)) for item in items] for j, place in enumerate(seen)]
    return StateFactors(own, [Listed(list(place)) for place in seen], np.array(positions, np.int64).T)


def _leaves(labels: Labels, name: str) -> Iterator[tuple[str, Labels]]:
    if not isinstance(labels, Product):
        yield name, labels
        return
    for key, factor in zip(labels.keys or range(len(labels.factors)), labels.factors, strict=True):
        yield from _leaves(factor, f"{name}_{key}")


def is_number(label: Any) -> bool:
    """Whether it is a finite number that a float holds exactly."""
    is_real = isinstance(label, int | float | np.integer | np.floating) and not isinstance(label, bool)
    return is_real and bool(abs(label) < 2**53)


def numbers_of(labels: Labels) -> Floats | None:
    """The labels as an array, if each `is_number`."""
    if isinstance(labels, Numbered):
        return np.arange(labels.size, dtype=np.float64) + labels.start
    return np.array(list(labels), np.float64) if all(map(is_number, labels)) else None


def finite_variables(states: Labels) -> tuple[list[StateColumn], Floats]:
    """The columns, and a row of them for each state."""
    factors, columns, x = factors_of(states), [], []
    for name, values, position in zip(factors.names, factors.values, factors.positions.T, strict=True):
        numbers = numbers_of(values)
        columns.append(StateColumn(name, tuple(values) if numbers is None else None))
        x.append(position if numbers is None else numbers[position])
    return columns, np.array(x, np.float64).T


class VectorVariables(NamedTuple):
    """The numbers in an observation, in order. Coordinate i of its vector comes from number `source[i]`.

    The coordinate is that number less `offset[i]` or, if it is `one_hot`, whether the two are equal.
    """

    names: list[str]
    source: Ints
    offset: Floats
    one_hot: Any

    def vectors(self, x: Floats) -> Floats:
        if not self.one_hot.any() and not self.offset.any():
            return x
        return np.where(self.one_hot, x[:, self.source] == self.offset, x[:, self.source] - self.offset)

    @property
    def inverse(self) -> tuple[Floats, Floats]:
        """W and b, for which the numbers are vector @ W + b."""
        W, b = np.zeros((len(self.source), len(self.names))), np.zeros(len(self.names))
        W[np.arange(len(W)), self.source] = np.where(self.one_hot, self.offset, 1)
        b[self.source] = np.where(self.one_hot, 0, self.offset)
        return W, b


def vector_variables(states: Vectors) -> VectorVariables:
    """They have the user's keys as names if each has one, and otherwise the names that `sample` gives them."""
    coordinates: list[tuple[int, int, bool]] = []
    n = 0
    for part in _parts(states.coding):
        if isinstance(part, DiscreteCoding):
            coordinates += [(n, part.start + k, part.one_hot) for k in range(len(part.low))]
        else:
            coordinates += [(n + k, 0, False) for k in range(len(part.low))]
        n = coordinates[-1][0] + 1
    keys = [str(key) for key in getattr(states.coding, "keys", ())]
    names = keys if len(keys) == n else ["state"] if n == 1 else [f"state_{i}" for i in range(n)]
    source, offset, one_hot = map(np.array, zip(*coordinates, strict=True))
    return VectorVariables(names, source, offset.astype(np.float64), one_hot)


def _parts(coding: Coding) -> Iterator[Coding]:
    if isinstance(coding, CompositeCoding):
        for part in coding.parts:
            yield from _parts(part)
    else:
        yield coding


def nesting_of(space: Any) -> Any:
    """How an observation is nested: a key and the same for each of its parts, or None if it has no named part."""
    if isinstance(space, Vectors):
        return nesting_of(space.coding)
    if isinstance(space, Variables):
        return [(name, None) for name in space.names]
    if isinstance(space, CompositeCoding) or (isinstance(space, Product) and space.form != "array"):
        parts = space.parts if isinstance(space, CompositeCoding) else space.factors
        return list(zip(space.keys or range(len(parts)), map(nesting_of, parts), strict=True))
    return None
