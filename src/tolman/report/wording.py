"""Numbers as people read them."""

import math
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `tolman --help` imports this module, and must not load NumPy
    from tolman.core.arrays import Floats


def figures(x: float, digits: int = 6) -> str:
    """A number to `digits` significant digits, with no exponent below a billion."""
    return f"{x:,.0f}" if 10**digits <= abs(x) < 1e9 else f"{x + 0.0:,.{digits}g}"


def without_roundoff(values: "Floats") -> "Floats":
    """Zero in place of values such as 5e-16, if there are others of an ordinary size."""
    size, cleaned = abs(values), values.copy()
    cleaned[size < 1e-14 * min(size[size < math.inf].max(initial=0), 1)] = 0
    return cleaned


def some(labels: Iterable[Any], total: int, most: int = 8) -> str:
    """The first few of `total` labels, as in "a, b and 7 more"."""
    shown = [str(label) for label, _ in zip(labels, range(most), strict=False)]
    return ", ".join(shown) + f" and {total - len(shown):,} more" * (total > len(shown))


def numbers(vector: Collection[float]) -> str:
    """The first 13 numbers of a vector, which is the size of a rigid body's state."""
    return some((figures(x, 4) for x in vector), len(vector), 13)


def short(label: object, most: int = 24) -> str:
    """A label that fits beside an axis."""
    return text if len(text := str(label)) <= most else f"{text[: most - 1]}…"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
