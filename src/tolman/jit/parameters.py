"""Compiles a user's functions with the values that they read as data, so that changing one compiles nothing again.

Numba would freeze each global and closure variable into the machine code. Here `jit.rewriting`
replaces each by a reading from a row of words (`jit.words`).
"""

import collections
import functools
import numbers
from collections.abc import Hashable, Mapping
from types import CellType, FunctionType
from typing import Any

import numba
import numpy as np
from numba import types

from tolman.jit.capture import fingerprint, globals_of, is_users_function, is_users_object, names_in
from tolman.jit.rewriting import Rewrites
from tolman.jit.step_compiler import InlinedStepCompiler
from tolman.jit.words import TEXT, DictType, Group, Parameter, Static, text_code, type_of

OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
_LONGEST_TUPLE = 200


class NotCompilableError(Exception):
    """Says why, in words for the user."""


class Parameters:
    """Collects the values that some functions read: `words` has them, and `key` all else that their code depends on.

    If `literal`, whole numbers stay constants, as they must to slice a tuple, and a tuple or dict that mixes them with
    floats is all floats, as it must be to be indexed by a variable.
    """

    def __init__(self, literal: bool) -> None:
        self.literal = literal
        self.words: list[int] = []
        self.key: list[Hashable] = [literal]
        self.arrays: list[Any] = []  # whose addresses are among the words
        self._names: set[str] = set()
        self._open: list[FunctionType] = []

    def function(self, function: FunctionType, returning: tuple[Any, Static] | None = None) -> Any:
        """The function, for compiled callers. With `returning` = (f, x), each result r of it becomes f(x, r)."""
        if function in self._open:
            raise NotCompilableError(f"{function.__name__} calls itself.")
        names = set(names_in(function.__code__))
        if "print" in names:
            raise NotCompilableError(f"{function.__name__} prints.")
        self._names |= names
        self._open.append(function)
        self.key.append((function.__code__, fingerprint(function.__defaults__)))
        read = {name: self.lifted(value) for name, value in globals_of(function).items()}
        cells = tuple(CellType(self.lifted(cell.cell_contents)) for cell in function.__closure__ or ())
        self._open.pop()
        copy = FunctionType(function.__code__, function.__globals__ | read, None, function.__defaults__, cells)
        vars(copy)["rewrites"] = Rewrites(returning, whole_powers=self.literal)
        return numba.njit(**OPTIONS, boundscheck=True, forceinline=True, pipeline_class=InlinedStepCompiler)(copy)

    def lifted(self, value: Any) -> Any:
        """What compiled code should find in place of a value: a `Parameter` if the value can be one."""
        if is_users_function(value):
            return self.function(value)
        offset = len(self.words)
        layout = None if self.literal and isinstance(value, numbers.Integral) else self._add(value)
        if layout is None:
            self.key.append(fingerprint(value))
            return value
        return Parameter(layout, offset)

    def _add(self, value: Any) -> Any:
        """Append a value's words, and return its layout. None if it has none."""
        if isinstance(value, list | range) or (type(value) is tuple and len(value) > _LONGEST_TUPLE):
            value = _as_array(value)
        if isinstance(value, set | frozenset):
            value = tuple(value)
        if isinstance(value, np.ndarray) and not value.ndim:
            value = value.item()
        if is_users_function(value):
            self.words.append(0)
            return numba.typeof(self.function(value))
        if (layout := scalar_layout(value)) is not None:
            self.words.append(word_of(value))
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            # Narrow numbers are widened, since compiled arithmetic would mix signed and unsigned ones into floats.
            array: Any = np.array(value, {"b": np.bool_, "f": np.float64}.get(value.dtype.kind, np.int64), order="C")
            self.arrays.append(array)
            self.words += [array.ctypes.data, *array.shape]
            layout = numba.typeof(array).copy(readonly=True)
        else:
            return self._add_group(value)
        self.key.append(layout)
        return layout

    def _add_group(self, value: Any) -> Any:
        if (isinstance(value, tuple) and hasattr(value, "_fields")) or is_users_object(value):
            names = getattr(value, "_fields", None) or sorted(self._names & set(dir(value)))
            members = {name: self._add(getattr(value, name)) for name in names if not name.startswith("_")}
            members = {name: layout for name, layout in members.items() if layout is not None}
            self.key.append(tuple(members))
            return group(tuple(members.values()), _record_class(tuple(members))) if members else None
        if not isinstance(value, tuple | dict) or len(value) > _LONGEST_TUPLE:
            return None
        items = list(value.values() if isinstance(value, Mapping) else value)
        if self.literal and {scalar_layout(item) for item in items} == {types.int64, types.float64}:
            items = list(map(float, items))
        layouts = tuple(map(self._add, items))
        if any(layout is None for layout in layouts):
            return None
        self.key.append(repr(list(value)) if isinstance(value, dict) else len(value))
        entries = group(layouts)
        return Group(DictType(tuple(value), entries.type), (entries,)) if isinstance(value, dict) else entries


def scalar_layout(value: Any) -> Any:
    """The layout of a value that takes one word, or else None."""
    if isinstance(value, bool | np.bool_):
        return types.boolean
    if isinstance(value, numbers.Integral):
        return types.int64 if abs(int(value)) < 2**63 else None
    if isinstance(value, float | np.floating):
        return types.float64
    return TEXT if isinstance(value, str) else None


def word_of(value: Any) -> int:
    if isinstance(value, str):
        return text_code(value)
    return int(np.float64(value).view(np.int64)) if isinstance(value, float | np.floating) else int(value)


def group(members: tuple[Any, ...], record: Any = None) -> Group:
    """The layout of a tuple, or of a named tuple of the class `record`."""
    return Group(types.BaseTuple.from_types([type_of(member) for member in members], record), members)


def _as_array(items: Any) -> Any:
    """A sequence as an array if it is rectangular and of numbers, and else as a tuple."""
    try:
        array = np.array(items)
    except ValueError:
        return tuple(items)
    return array if array.dtype.kind in "biuf" else tuple(items)


@functools.cache
def _record_class(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("_".join(("attributes", *names)), names)
