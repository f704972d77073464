"""Users name states and actions as they like; kernels number them from 0. Labels translate between the two."""

import bisect
import collections
import contextlib
import functools
import math
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from tolman.core.arrays import Array, Floats, Ints
from tolman.core.errors import ProblemError, whole
from tolman.core.observations import cells_of
from tolman.core.saved import Saved


class Labels(ABC):
    """A numbered, finite set: `labels[i]` is a label, and `labels.find(label)` its number."""

    size: int
    finite: ClassVar[Literal[True]] = True
    rows: ClassVar[Floats] = np.zeros((2, 0))  # a number identifies a label fully, so kernels need no coordinates

    @property
    def n_indices(self) -> int:
        return self.size

    def copy(self) -> Self:
        """Labels never change, so they can be shared."""
        return self

    def matches(self, other: object) -> bool:
        return self == other

    @abstractmethod
    def find(self, label: Any) -> int:
        """The label's number, or -1."""

    @abstractmethod
    def label(self, number: int) -> Any: ...

    @abstractmethod
    def to_saved(self) -> Saved: ...

    @abstractmethod
    def columns(self, name: str, numbers: Ints) -> dict[str, Sequence[Any] | Array]:
        """These labels as the columns of a table. Most take one column, called `name`."""

    def index(self, label: Any, what: str = "label") -> int:
        if (number := self.find(label)) < 0:
            examples = ", ".join(repr(self.label(i)) for i in range(min(self.size, 3)))
            raise ProblemError(f"There is no {what} {label!r}. The {self.size:,} known ones start with {examples}.")
        return number

    def __getitem__(self, number: int) -> Any:
        return self.label(range(self.size)[number])

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Any]:
        return map(self.label, range(self.size))

    def __contains__(self, label: object) -> bool:
        return self.find(label) >= 0


@dataclass(frozen=True)
class Numbered(Labels):
    """The integers from `start`."""

    size: int
    start: int = 0

    def find(self, label: Any) -> int:
        try:
            number = int(label) - self.start
            return number if 0 <= number < self.size and number + self.start == label else -1
        except (TypeError, ValueError, OverflowError):
            return -1

    def label(self, number: int) -> int:
        return self.start + number

    def columns(self, name: str, numbers: Ints) -> dict[str, Sequence[Any] | Array]:
        return {name: numbers.astype(np.int64) + self.start}

    def to_saved(self) -> Saved:
        return {"kind": "numbered", "size": self.size, "start": self.start}


@dataclass(frozen=True)
class Listed(Labels):
    """Any hashable labels. `names` are the columns that they came from: several if each label is a tuple."""

    items: Sequence[Hashable]
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", len(self.items))

    @functools.cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {label: number for number, label in enumerate(self.items)}

    def find(self, label: Any) -> int:
        """Falls back to a label that is written the same way in a table, so that 7 and "7" find each other."""
        if isinstance(label, np.ndarray):
            label = label.tolist()
        if isinstance(label, list):
            label = tuple(label)
        try:
            if self.names and hasattr(label, "keys"):  # a row, by column name
                cells = [label[name if name in label else name.removeprefix("state_")] for name in self.names]
                label = tuple(cells) if len(cells) > 1 else cells[0]
            number = self._numbers.get(label, -1)
        except (TypeError, KeyError):
            return -1
        return number if number >= 0 else self.by_spelling.get(self._spelling(label), -1)

    @functools.cached_property
    def by_spelling(self) -> dict[Hashable, int]:
        """A spelling that several labels share, as the boards "X  " and "  X" do, stands for none of them."""
        numbers: dict[Hashable, int] = {}
        for number, spelt in enumerate(map(self._spelling, self.items)):
            numbers[spelt] = -1 if spelt in numbers else number
        return numbers

    def _spelling(self, label: Any) -> Hashable:
        if len(self.names) < 2 or not isinstance(label, tuple):
            return spelling(label)
        entries = (entry for part in label for entry in (part if isinstance(part, tuple) else [part]))
        return tuple(map(spelling, entries))  # a vector has a column for each of its entries

    def label(self, number: int) -> Any:
        return self.items[number]

    def columns(self, name: str, numbers: Ints) -> dict[str, Sequence[Any] | Array]:
        labels: list[Any] = [self.items[number] for number in numbers.tolist()]
        if len(self.names) > 1:
            return {column: [label[k] for label in labels] for k, column in enumerate(self.names)}
        return {self.names[0] if self.names else name: labels}

    def to_saved(self) -> Saved:
        return {"kind": "listed", "items": list(self.items), "names": self.names}

    def __repr__(self) -> str:
        return f"Listed({', '.join(map(repr, self.items[:3]))}{f', … {self.size:,} in all' * (self.size > 3)})"


@dataclass(frozen=True)
class Product(Labels):
    """Every combination of the factors' labels, as tuples, as dicts with `keys`, or as arrays of `shape`."""

    factors: tuple[Labels, ...]
    form: Literal["tuple", "dict", "array"] = "tuple"
    keys: tuple[Any, ...] = ()
    shape: tuple[int, ...] = ()
    dtype: str = "int64"

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", math.prod(factor.size for factor in self.factors))

    def find(self, label: Any) -> int:
        number = 0
        try:
            if self.form != "tuple":
                label = [label[key] for key in self.keys] if self.form == "dict" else np.asarray(label).ravel().tolist()
            for factor, item in zip(self.factors, label, strict=True):
                if (digit := factor.find(item)) < 0:
                    return -1
                number = number * factor.size + digit
        except (TypeError, ValueError, LookupError):
            return -1
        return number

    def label(self, number: int) -> Any:
        items: list[Any] = []
        for factor in reversed(self.factors):
            number, digit = divmod(number, factor.size)
            items.insert(0, factor.label(digit))
        if self.form == "array":
            return np.array(items, self.dtype).reshape(self.shape)
        return dict(zip(self.keys, items, strict=True)) if self.form == "dict" else tuple(items)

    def columns(self, name: str, numbers: Ints) -> dict[str, Sequence[Any] | Array]:
        digits = np.unravel_index(numbers, [factor.size for factor in self.factors])
        columns: dict[str, Sequence[Any] | Array] = {}
        for key, factor, digit in zip(self.keys or range(len(digits)), self.factors, digits, strict=True):
            columns |= factor.columns(f"{name}_{key}", digit)
        return columns

    def to_saved(self) -> Saved:
        layout = {"form": self.form, "keys": self.keys, "shape": self.shape, "dtype": self.dtype}
        return {"kind": "product", "factors": [factor.to_saved() for factor in self.factors], **layout}


@dataclass(frozen=True, repr=False)
class Points(Listed):
    """A grid of floats, in ascending order. A number finds the point that it equals but for rounding."""

    def find(self, label: Any) -> int:
        points: Sequence[Any] = self.items
        try:
            x = float(label)
        except (TypeError, ValueError):
            return -1
        above = min(bisect.bisect_left(points, x), self.size - 1)
        nearest = above - 1 if above and x - points[above - 1] < points[above] - x else above
        return nearest if abs(points[nearest] - x) <= self.tolerance else -1

    @functools.cached_property
    def tolerance(self) -> float:
        points = np.array(self.items)
        return float(min(1e-12 * abs(points).max(), 1e-6 * np.diff(points).min(initial=np.inf)))

    def to_saved(self) -> Saved:
        return {**super().to_saved(), "kind": "points"}


class Component(NamedTuple):
    """A variable that is one number or label, or else one entry of a vector."""

    name: str
    values: Labels
    exogenous: bool


@dataclass(frozen=True)
class Variables(Labels):
    """Every combination of named variables, the first slowest. A label is a tuple, or the value of a sole variable.

    A variable that is a vector is a `Product`, and its value a tuple. The last `n_exogenous` follow their own chains.
    """

    names: tuple[str, ...]
    variables: tuple[Labels, ...]
    n_exogenous: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", math.prod(variable.size for variable in self.variables))

    @functools.cached_property
    def components(self) -> tuple[Component, ...]:
        found = []
        for i, (name, variable) in enumerate(zip(self.names, self.variables, strict=True)):
            if isinstance(variable, Product):
                found += [Component(f"{name}_{k}", entry, False) for k, entry in enumerate(variable.factors)]
            else:
                found.append(Component(name, variable, i >= len(self.names) - self.n_exogenous))
        return tuple(found)

    @functools.cached_property
    def _nested(self) -> Product:
        return Product(self.variables)

    @functools.cached_property
    def _flat(self) -> Product:
        return Product(tuple(component.values for component in self.components))

    def find(self, label: Any) -> int:
        """Also takes the entries of vectors without their brackets, and a mapping by variable or by column."""
        if hasattr(label, "keys"):
            by_column = [label[component.name] for component in self.components if component.name in label]
            by_variable = [label[name] for name in self.names if name in label]
            return max(self._nested.find(by_variable), self._flat.find(by_column))
        if (number := self._nested.find((label,) if len(self.names) == 1 else label)) >= 0:
            return number
        return -1 if isinstance(label, str) else self._flat.find(label)

    def index(self, label: Any, what: str = "label") -> int:
        if (number := self.find(label)) < 0:
            raise ProblemError(f"There is no {what} {label!r}: {self._fault(label)}.")
        return number

    def _fault(self, label: Any) -> str:
        names, nesting = [component.name for component in self.components], [(name, None) for name in self.names]
        with contextlib.suppress(ProblemError):
            for (name, values, _), cell in zip(self.components, cells_of(label, names, nesting), strict=True):
                if cell not in values:
                    return why_absent(name, values, cell)
        return f"it needs a value for each of {', '.join(self.names)}"

    def label(self, number: int) -> Any:
        values = self._nested.label(number)
        return values[0] if len(values) == 1 else values

    def named(self, number: int) -> Any:
        """The label as a user's function sees it: a named tuple, in which a vector of numbers is a new array."""
        values = self._nested.label(number)
        pairs = zip(self.variables, values, strict=True)
        return self.record(*(np.array(value) if is_numeric_vector(each) else value for each, value in pairs))

    @property
    def record(self) -> Any:
        return record_class(self.names)

    def describe(self, number: int) -> str:
        """Such as "stock=3, due=0"."""
        values = self._nested.label(number)
        return ", ".join(f"{name}={value!r}" for name, value in zip(self.names, values, strict=True))

    def columns(self, name: str, numbers: Ints) -> dict[str, Sequence[Any] | Array]:
        digits = np.unravel_index(numbers, [component.values.size for component in self.components])
        columns: dict[str, Sequence[Any] | Array] = {}
        for component, digit in zip(self.components, digits, strict=True):
            columns |= component.values.columns(component.name, digit)
        return columns

    def to_saved(self) -> Saved:
        variables = [variable.to_saved() for variable in self.variables]
        return {"kind": "variables", "names": self.names, "variables": variables, "n_exogenous": self.n_exogenous}


@functools.cache
def record_class(names: tuple[str, ...]) -> Any:
    """One class for each list of names. Numba tells named tuples apart by the name of their class."""
    return collections.namedtuple("_".join(("record", *names)), names)


def is_numeric_vector(variable: Labels) -> bool:
    return isinstance(variable, Product) and all(isinstance(each.label(0), int | float) for each in variable.factors)


def spelling(label: Any) -> str:
    """What the ways of writing a label share: 7, 7.0 and " 7" are "7". An empty cell has no text."""
    text = "" if label is None else unicodedata.normalize("NFC", str(label)).strip()
    return text.lower() if text.lower() in ("true", "false") else text.removesuffix(".0")


def why_absent(name: str, values: Labels, value: Any) -> str:
    """Says how a value misses those that a variable has."""
    points = list(values)
    if not all(isinstance(x, Real) and not isinstance(x, bool) for x in (value, *points)) or value != value:
        return f"{name}={value!r} is not one of {', '.join(map(repr, points[:8]))}{', …' * (len(points) > 8)}"
    below, above = [x for x in points if x < value], [x for x in points if x > value]
    if not (below and above):
        return f"{name}={value} is outside its range, from {min(points):.10g} to {max(points):.10g}"
    return f"{name}={value} lies between {max(below):.10g} and {min(above):.10g}, and only such points are known"


def labels_for(items: "Labels | int | Iterable[Hashable]") -> Labels:
    """Labels from a count or from a list."""
    if isinstance(items, Labels):
        return items
    if not isinstance(items, Iterable):
        return Numbered(whole("A count of states or actions", items))
    labels = Listed([item.item() if isinstance(item, np.generic) else item for item in items])
    for number, label in enumerate(labels.items):
        if labels.find(label) != number:
            raise ProblemError(f"Labels must be hashable and distinct, and {label!r} is not.")
    return labels


def labels_from_saved(saved: Saved) -> Labels:
    fields = {name: value for name, value in saved.items() if name != "kind"}
    if saved["kind"] == "product":
        return Product(tuple(map(labels_from_saved, fields.pop("factors"))), **fields)
    if saved["kind"] == "variables":
        variables = tuple(map(labels_from_saved, fields["variables"]))
        return Variables(tuple(fields["names"]), variables, fields["n_exogenous"])
    kinds: dict[str, type[Labels]] = {"numbered": Numbered, "listed": Listed, "points": Points}
    return kinds[saved["kind"]](**fields)
