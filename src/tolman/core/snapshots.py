"""Copies a part's arrays out, and back into a part that was built with the same settings.

A part is a compiled named tuple: see docs/architecture.md.
"""

from typing import Any, TypeVar, cast

import numpy as np

from tolman.core.arrays import Array
from tolman.core.errors import FileError
from tolman.core.spaces import Legal
from tolman.jit.compiled import is_part

Part = TypeVar("Part")


def snapshot(part: Any, prefix: str = "") -> dict[str, Array]:
    """A copy of every array in a part, by its path of fields. Whatever changes in a part must live in an array."""
    arrays = {}
    for name, field in _fields(part).items():
        if isinstance(field, np.ndarray):
            arrays[prefix + name] = field.copy()
        elif is_part(field):
            arrays |= snapshot(field, f"{prefix}{name}.")
    return arrays


def restored(part: Part, arrays: dict[str, Array], prefix: str = "") -> Part:
    """The part with a snapshot's contents. Arrays are filled in place, so shared ones stay shared, unless they grew."""
    changes = {}
    for name, field in _fields(part).items():
        if isinstance(field, np.ndarray):
            saved = arrays.get(prefix + name)
            if saved is None or saved.dtype != field.dtype or saved.shape[1:] != field.shape[1:]:
                raise FileError(f"The saved run does not fit this agent: its {prefix}{name} differs.")
            if saved.shape == field.shape:
                field[...] = saved
            else:
                changes[name] = saved.copy()
        elif is_part(field):
            changes[name] = restored(field, arrays, f"{prefix}{name}.")
    return cast(Part, cast(Any, part)._replace(**changes))


def _fields(part: Any) -> dict[str, Any]:
    """A part's fields. Action masks are saved with the world. A part that `is_derived` fills itself in again."""
    return {} if isinstance(part, Legal) or getattr(part, "is_derived", False) else part._asdict()
