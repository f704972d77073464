"""States and actions that are vectors.

Kernels still pass plain integers: the number of a row in a small buffer that the world and the agent share. A world
writes each state into the row that the last one did not use, so that `s` and `s_next` are both at hand. An agent writes
its action into row 0.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np

from tolman.core.arrays import Array, Floats
from tolman.core.errors import ProblemError
from tolman.core.saved import Saved

_MOST_CATEGORIES = 16
"""A `Discrete` with more members than this is coded as one number, and not one-hot."""


class Coding(ABC):
    """Turns a member of a space into a flat vector between `low` and `high`, and back."""

    low: Floats
    high: Floats

    @abstractmethod
    def write(self, member: Any, into: Floats) -> None: ...

    @abstractmethod
    def read(self, vector: Floats) -> Any: ...

    @abstractmethod
    def to_saved(self) -> Saved: ...


class ArrayCoding(Coding):
    """An array of numbers, which are rounded on the way out if they are whole."""

    def __init__(self, low: Any, high: Any, shape: Sequence[int], dtype: Any) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.low, self.high = (np.array(bound, np.float64).ravel() for bound in (low, high))

    def write(self, member: Any, into: Floats) -> None:
        flat = np.asarray(member).ravel()
        if len(flat) != len(into):
            raise ValueError(f"it has {len(flat)} numbers in place of {len(into)}")
        into[:] = flat

    def read(self, vector: Floats) -> Any:
        return (vector if self.dtype.kind == "f" else vector.round()).astype(self.dtype).reshape(self.shape)

    def to_saved(self) -> Saved:
        bounds = {"low": self.low.tolist(), "high": self.high.tolist()}
        return {"kind": "block", **bounds, "shape": self.shape, "dtype": self.dtype.name}


class DiscreteCoding(Coding):
    """One of the `n` integers from `start`: one-hot if they are a few, and else the number itself."""

    def __init__(self, n: int, start: int) -> None:
        self.n, self.start, self.one_hot = n, start, 2 < n <= _MOST_CATEGORIES
        self.low, self.high = np.repeat([[0.0], [1.0]], n, 1) if self.one_hot else np.array([[0.0], [n - 1.0]])

    def write(self, member: Any, into: Floats) -> None:
        if int(member) != member or not 0 <= (k := int(member) - self.start) < self.n:
            raise ValueError(f"{member!r} is not one of the {self.n:,} integers from {self.start}")
        into[:] = np.arange(self.n) == k if self.one_hot else k

    def read(self, vector: Floats) -> int:
        return self.start + int(vector.argmax() if self.one_hot else round(vector[0]))

    def to_saved(self) -> Saved:
        return {"kind": "category", "n": self.n, "start": self.start}


class CompositeCoding(Coding):
    """A tuple of members, or a dict if there are `keys`."""

    def __init__(self, parts: Sequence[Coding], keys: Sequence[Any] = ()) -> None:
        self.parts, self.keys = tuple(parts), tuple(keys)
        self.low = np.concatenate([part.low for part in parts])
        self.high = np.concatenate([part.high for part in parts])
        self._spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *(len(part.low) for part in parts)]))]

    def write(self, member: Any, into: Floats) -> None:
        items = [member[key] for key in self.keys] if self.keys and hasattr(member, "keys") else member
        for part, span, item in zip(self.parts, self._spans, items, strict=True):
            part.write(item, into[span])

    def read(self, vector: Floats) -> Any:
        items = tuple(part.read(vector[span]) for part, span in zip(self.parts, self._spans, strict=True))
        return dict(zip(self.keys, items, strict=True)) if self.keys else items

    def to_saved(self) -> Saved:
        return {"kind": "joined", "parts": [part.to_saved() for part in self.parts], "keys": self.keys}


def coding(space: Any) -> Coding:
    """For a Gymnasium space."""
    from gymnasium import spaces

    match space:
        case spaces.Box():
            return ArrayCoding(space.low, space.high, space.shape, space.dtype)
        case spaces.MultiBinary():
            return ArrayCoding(np.zeros(space.shape), np.ones(space.shape), space.shape, space.dtype)
        case spaces.MultiDiscrete():
            return ArrayCoding(space.start, space.start + space.nvec - 1, space.shape, space.dtype)
        case spaces.Discrete():
            return DiscreteCoding(int(space.n), int(space.start))
        case spaces.Tuple():
            return CompositeCoding([coding(part) for part in space.spaces])
        case spaces.Dict():
            return CompositeCoding([coding(part) for part in space.spaces.values()], list(space.spaces))
        case int() | np.integer():
            return DiscreteCoding(int(space), 0)
    raise ProblemError(
        f"The space {space} cannot be made a vector. Use Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or "
        "Dict of these. To leave a member of a Dict out, wrap the environment in gymnasium.wrappers.FilterObservation."
    )


def coding_from_saved(saved: Saved) -> Coding:
    fields = {name: value for name, value in saved.items() if name != "kind"}
    if saved["kind"] == "joined":
        return CompositeCoding([coding_from_saved(part) for part in saved["parts"]], saved["keys"])
    return ArrayCoding(**fields) if saved["kind"] == "block" else DiscreteCoding(**fields)


def _keys(coding: Coding) -> list[Any]:
    """The keys of every dict in a member."""
    if not isinstance(coding, CompositeCoding):
        return []
    return [*coding.keys, *(key for part in coding.parts for key in _keys(part))]


@dataclass(eq=False)
class Vectors:
    """A space whose members cannot be listed. It holds the two latest, as `rows`."""

    coding: Coding
    latest: int = 1  # the row that was written last

    finite: ClassVar[Literal[False]] = False
    n_indices: ClassVar[int] = 2

    def __post_init__(self) -> None:
        self.low, self.high = self.coding.low, self.coding.high
        if not len(self.low):
            raise ProblemError("A space of vectors needs at least one coordinate, and this one has none.")
        self.rows = np.tile(np.clip(0.0, self.low, self.high), (2, 1))

    def copy(self) -> "Vectors":
        """The same space, with rows of its own."""
        return Vectors(self.coding)

    def matches(self, other: object) -> bool:
        """The bounds may differ, as they do in a variant of a problem. Keys must be in the same order."""
        if not isinstance(other, Vectors) or len(self.low) != len(other.low):
            return False
        own, others = _keys(self.coding), _keys(other.coding)
        return own == others or not (own and others)

    def index(self, label: Any, what: str = "label") -> int:
        """Write a member over the older row, and return that row's number."""
        self._write(label, self.rows[1 - self.latest], what)
        self.latest = 1 - self.latest
        return self.latest

    def vector(self, label: Any, what: str = "label") -> Floats:
        """A member as a new array. Unlike `index`, this may be called from several threads."""
        self._write(label, row := np.empty(len(self.low)), what)
        return row

    def _write(self, label: Any, row: Floats, what: str) -> None:
        try:
            self.coding.write(label, row)
            if not math.isfinite(row.dot(row)):
                raise ValueError("its numbers are not all finite")
        except (TypeError, ValueError, LookupError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ProblemError(f"The {what} {label!r:.200} does not fit its space: {cause}.") from None

    def find(self, label: Any) -> int:
        try:
            return self.index(label)
        except ProblemError:
            return -1

    def label(self, number: int) -> Any:
        return self.coding.read(self.rows[number])

    @property
    def own_names(self) -> Sequence[Any]:
        """The user's keys, if each coordinate has one. Otherwise empty."""
        keys = getattr(self.coding, "keys", ())
        return keys if len(keys) == len(self.low) else ()

    def names(self, name: str) -> list[str]:
        """A name for each coordinate."""
        if self.own_names:
            return [f"{name}_{key}" for key in self.own_names]
        return [name] if len(self.low) == 1 else [f"{name}_{i}" for i in range(len(self.low))]

    def columns(self, name: str, vectors: Array) -> dict[str, Sequence[Any] | Array]:
        """These vectors, one to a row, as the columns of a table."""
        return dict(zip(self.names(name), np.ascontiguousarray(vectors.T), strict=True))

    def to_saved(self) -> Saved:
        return {"kind": "vectors", "coding": self.coding.to_saved()}
