"""How Tolman's code is compiled. Every Numba option is here.

A *part* is a NamedTuple of arrays, numbers and other parts, with ordinary methods. Numba specialises a generic kernel
on the classes of the parts that it is given, and inlines their methods, so composing parts costs nothing at run time.

Counting references to arrays makes such a loop three times slower, so parts, `inline` functions and `hot_kernel`s are
compiled without it. They cannot allocate, return an array, assign an array to a slice, or call `np.dot` or
`rng.integers`. That work goes in a `kernel`, which they may call if it returns only numbers: an array would leak.

With NUMBA_DISABLE_JIT=1 all of it runs as plain Python.
"""

import functools
import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.datamodel import default_manager, models
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import overload_method, register_jitable

from tolman.jit.cache import DiskCache, is_ours, pin_source
from tolman.jit.inlining import InlineOnly, QuickCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

JIT_DISABLED = bool(numba.config.DISABLE_JIT)

_parts: set[type] = set()
_names: Counter[str] = Counter()


def kernel(function: Function) -> Function:
    """Compile a function that may allocate. It releases the GIL, and its machine code is kept on disk."""
    return _kernel(function, _nrt=True)


def hot_kernel(function: Function) -> Function:
    """Like `kernel`, for a loop over parts that allocates nothing."""
    return _kernel(function, _nrt=False)


def vector_kernel(function: Function) -> Function:
    """Like `hot_kernel`, and free to reorder sums so that they fill vector registers. NaN and ∞ keep their meaning."""
    return _kernel(function, _nrt=False, fastmath={"reassoc", "contract", "nsz"})


def inline(function: Function) -> Function:
    """Let compiled code call a function that allocates nothing. Called from Python, it stays plain Python."""
    return cast(Function, register_jitable(**_inline_options(function))(function))


def _inline_options(definition: Any) -> dict[str, Any]:
    """Options for inlined code. A user's gets bounds checks, and Numba's usual pipeline, which `print` needs."""
    options = {"pipeline_class": InlineOnly} if is_ours(definition) else {"boundscheck": True}
    return {**_COMMON_OPTIONS, "_nrt": False, "forceinline": True, **options}


def compile_user_function(function: Function) -> Function:
    """Compile a user's function, for compiled callers only. It has bounds checks, and is not kept on disk."""
    options = {**_COMMON_OPTIONS, "boundscheck": True, "no_cpython_wrapper": True, "pipeline_class": QuickCompiler}
    return cast(Function, numba.njit(**options)(function))


def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function now, so that kernels can call its `.address` without being compiled again for it."""
    return numba.cfunc(signature, error_model="numpy", pipeline_class=QuickCompiler)(function)


def part(cls: Class) -> Class:
    """Let compiled code call the methods of a NamedTuple. Only those that it calls are compiled."""
    # Numba's dispatcher tells named tuples apart by name, so a class defined again would run the old one's code.
    _names[cls.__name__] += 1
    if (count := _names[cls.__name__]) > 1:
        cls.__name__ += f"_{count}"
    _parts.add(cls)
    pin_source(cls)
    return cls


@inline
def unsigned(i: int) -> Any:
    """An index that is known not to be negative, which spares Numba a test at each use. Do no arithmetic on it."""
    return np.uint64(i)


@inline
def either(condition: bool, then: int, otherwise: int) -> int:
    """A choice between integers with no branch, for a condition that the processor could not predict."""
    return otherwise ^ ((then ^ otherwise) & -int(condition))


def is_part(value: object) -> bool:
    return type(value) in _parts


def python_source(value: object) -> object:
    """The Python function behind a compiled one. Any other value is returned as it is."""
    return value.py_func if numba.extending.is_jitted(value) else value  # type: ignore[attr-defined]


def _kernel(function: Function, **options: Any) -> Function:
    if JIT_DISABLED:
        return function
    not_inherited = {"fastmath": False, "forceinline": False}  # or the first caller's would hold for all
    options = {**_COMMON_OPTIONS, **not_inherited, "nopython": True, "nogil": True, **options}
    if not is_ours(function):
        return cast(Function, numba.jit(**options)(function))
    dispatcher = _Kernel(function, targetoptions=options, pipeline_class=QuickCompiler)
    dispatcher._cache = DiskCache(function)
    return cast(Function, dispatcher)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A kernel gets machine code of its own only if Python calls it. Compiled callers take in its intermediate code."""

    @functools.cached_property
    def _callee(self) -> Any:
        options = {**self.targetoptions, "no_cpython_wrapper": True}
        return CPUDispatcher(self.py_func, targetoptions=options, pipeline_class=InlineOnly)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_


@functools.cache
def _alias(context: Any, cls: type, name: str) -> str:
    """Register a method under a name of its own, since Numba has one namespace for the methods of all named tuples."""
    method, alias = getattr(cls, name), f"_{name}_{id(cls)}"

    @functools.wraps(method, assigned=("__name__", "__qualname__"))
    def implementation(*_: Any, **__: Any) -> Any:
        return method

    overload_method(types.BaseNamedTuple, alias, jit_options=_inline_options(cls), strict=False)(implementation)
    context.refresh()
    return alias


class _PartModel(models.TupleModel):  # type: ignore[misc]
    """A part is passed whole. Numba would take it apart into hundreds of numbers at each call, and rebuild it."""

    def get_argument_type(self) -> Any:
        return self.get_value_type() if self.fe_type.instance_class in _parts else super().get_argument_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value if self.fe_type.instance_class in _parts else super().as_argument(builder, value)

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value if self.fe_type.instance_class in _parts else super().from_argument(builder, value)


class _PartMethods(AttributeTemplate):  # type: ignore[misc]
    """Finds `part.method` by the part's class."""

    key = types.BaseNamedTuple

    def generic_resolve(self, part_type: Any, name: str) -> Any:
        cls = part_type.instance_class
        if cls not in _parts or not inspect.isfunction(getattr(cls, name, None)):
            return None
        return self.context.resolve_getattr(part_type, _alias(self.context, cls, name))


infer_getattr(_PartMethods)
default_manager.register(types.NamedTuple, _PartModel)
types.BaseNamedTuple.__bool__ = lambda _: True  # else Numba takes a part without fields for no `self` at all
