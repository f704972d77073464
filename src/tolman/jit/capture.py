"""Makes a user's plain Python function compilable, together with the helpers and values that it reads.

Compiled code holds those values as constants, so it may be used again only while their `fingerprint` is the same.
"""

import collections
import copy
import dataclasses
import dis
import functools
import hashlib
import inspect
import numbers
import sys
import sysconfig
from collections.abc import Hashable, Iterator
from enum import Enum
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import tolman.jit.idioms  # noqa: F401
from tolman.jit.compiled import compile_user_function, python_source

_SUPPORTED_PACKAGES = ("numpy", "math", "cmath", "scipy", "numba", "tolman")
_VARIABLE_ARGUMENTS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_INTROSPECTION = frozenset(("locals", "vars", "eval", "exec"))


class Call(NamedTuple):
    """A function with the arguments that a method, a partial or its defaults have bound, before and after the rest."""

    function: Any
    takes_time: bool = False
    before: tuple[Any, ...] = ()
    after: tuple[Any, ...] = ()

    def of(self, arguments: tuple[Any, ...], t: int) -> Any:
        if self.takes_time:
            return self.function(*self.before, *arguments, t, *self.after)
        return self.function(*self.before, *arguments, *self.after)

    def may_read(self, position: int) -> bool:
        """False if the function is sure to ignore that one of the arguments that are not bound."""
        if not isinstance(self.function, FunctionType):
            return True
        code = self.function.__code__
        name = code.co_varnames[len(self.before) + position]
        used = [each.argval for each in dis.get_instructions(code) if each.opcode in dis.haslocal]
        is_used = any(name in each if isinstance(each, tuple) else name == each for each in used)
        return is_used or name in code.co_cellvars or not _INTROSPECTION.isdisjoint(code.co_names)


def bound_call(function: Any, n_arguments: int, only_t: bool = False) -> Call:
    """A private copy of a function of so many arguments, and perhaps of the time. TypeError if it takes others.

    The time is one more argument that is called t or, unless `only_t`, that has no default.
    """
    before: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    function = python_source(function)
    while isinstance(function, functools.partial) and isinstance(function.func, FunctionType | functools.partial):
        function, before, keywords = function.func, function.args + before, function.keywords | keywords
    if inspect.ismethod(function):
        function, before = function.__func__, (function.__self__, *before)
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())[len(before) :]
    if only_t and any(each.name == "t" for each in parameters[1:n_arguments]):
        raise TypeError("t is in the place of another argument")
    takes_time = any(is_time(each, only_t) and each.name not in keywords for each in parameters[n_arguments:][:1])
    n_given = n_arguments + takes_time
    arguments = signature.bind(*before, *[None] * n_given, **keywords)
    if not is_users_function(function) or function.__code__.co_flags & _VARIABLE_ARGUMENTS:
        return Call(functools.partial(function, *before, **keywords), takes_time)
    arguments.apply_defaults()
    after = tuple(arguments.arguments.values())[len(before) + n_given :]
    function, before, after = _snapshot((function, before, after))
    code = function.__code__
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return Call(FunctionType(code, function.__globals__, None, None, function.__closure__), takes_time, before, after)


def is_time(parameter: inspect.Parameter, only_t: bool = False) -> bool:
    positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    return positional and (parameter.name == "t" or (parameter.default is parameter.empty and not only_t))


def _snapshot(value: Any) -> Any:
    """A copy that later changes to the user's variables do not reach."""
    names: set[str] = set()
    while True:  # an object may be met before the function that reads its attributes
        n_known, copied = len(names), _copied(value, names, {})
        if len(names) == n_known:
            return copied


def _copied(value: Any, names: set[str], copies: dict[int, Any]) -> Any:
    """`names` are the attributes that may be read. Each function that is met adds its own."""
    if id(value) in copies:
        return copies[id(value)]
    copied = functools.partial(_copied, names=names, copies=copies)
    if is_users_function(value):
        names.update(names_in(value.__code__))
        cells = tuple(CellType() for _ in value.__closure__ or ())
        scope = {"__builtins__": value.__builtins__, "__name__": value.__globals__.get("__name__")}
        made = copies[id(value)] = FunctionType(value.__code__, scope, value.__name__, None, cells)
        made.__defaults__, made.__kwdefaults__ = copied(value.__defaults__), copied(value.__kwdefaults__)
        scope |= {name: copied(each) for name, each in globals_of(value).items()}
        for cell, original in zip(cells, value.__closure__ or (), strict=True):
            cell.cell_contents = copied(original.cell_contents)
        return made
    if isinstance(value, MethodType) and _is_own_method(value.__func__):
        return MethodType(copied(value.__func__), copied(value.__self__))
    if isinstance(value, functools.partial):
        return functools.partial(copied(value.func), *copied(value.args), **copied(value.keywords))
    if type(value) in (list, tuple):
        return type(value)(map(copied, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(copied, value))
    if type(value) is dict:
        return {key: copied(each) for key, each in value.items()}
    if not is_users_object(value):
        return value.copy() if isinstance(value, np.ndarray | set | dict | collections.deque) else value
    if not hasattr(value, "__dict__"):
        return value
    read = _attributes(value, names)
    if not isinstance(value, type):
        twin = copies[id(value)] = ModuleType(value.__name__) if isinstance(value, ModuleType) else copy.copy(value)
        vars(twin).update(vars(value) if isinstance(value, ModuleType) else {})
        vars(twin).update({name: copied(each) for name, each in read.items()})
        return twin
    if not read or any(isinstance(each, FunctionType) for base in value.__mro__ for each in vars(base).values()):
        return value  # with methods it has instances, which `super` and `isinstance` must still recognise
    twin = copies[id(value)] = type(value.__name__, (value,), {"__module__": value.__module__})
    for name, each in read.items():
        setattr(twin, name, copied(each))
    return twin


def _attributes(owner: Any, names: set[str]) -> dict[str, Any]:
    """Those of the names that an object or its class holds, as data or as methods. Properties are not called."""
    found = {}
    for name in names & set(dir(owner)):
        held = inspect.getattr_static(owner, name, property())  # what is made on demand is like a property
        is_data = not hasattr(held, "__get__") or (name in vars(owner) and not isinstance(owner, type))
        if not name.startswith("__") and (is_data or _is_own_method(held)):
            found[name] = held if is_data else getattr(owner, name)
    return found


def _is_own_method(function: Any) -> bool:
    """Those of an installed library are left alone, or most of it would be copied."""
    return is_users_function(function) and not function.__code__.co_filename.startswith(sysconfig.get_path("purelib"))


def compilable(value: Any) -> Any:
    """The value as compiled code can read it: functions compiled, lists as arrays, plain records as named tuples."""
    if is_users_function(value):
        read = {name: compilable(each) for name, each in globals_of(value).items()}
        cells = tuple(CellType(compilable(cell.cell_contents)) for cell in value.__closure__ or ())
        made = FunctionType(value.__code__, value.__globals__ | read, value.__name__, value.__defaults__, cells)
        return compile_user_function(made)
    if _is_record(value):
        fields = {name: compilable(each) for name, each in vars(value).items()}
        return collections.namedtuple(f"Record{id(value)}", fields)(**fields)
    value = np.array(value) if isinstance(value, list) else value
    is_integer_matrix = isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind == "i"
    return value.astype(np.float64) if is_integer_matrix else value  # Numba multiplies only matrices of floats


def fingerprint(value: Any, names: frozenset[str] = frozenset()) -> Any:
    """Changes whenever compiling would give other code. `names` are the attributes that its reader may look up."""
    if is_users_function(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        read = [*globals_of(value).values(), *cells, value.__defaults__]
        return value.__code__, fingerprint(read, frozenset(names_in(value.__code__)))
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, list | tuple):
        return type(value), *(fingerprint(each, names) for each in value)
    if _is_record(value) or (isinstance(value, ModuleType) and not _is_supported(value.__name__)):
        return tuple((name, fingerprint(each, names)) for name, each in vars(value).items() if name in names)
    if isinstance(value, numbers.Number | np.generic | str):
        return type(value), repr(value)
    return value if isinstance(value, Hashable) else type(value)


def _is_supported(module: str | None) -> bool:
    """Whether Numba is left to deal with it. The built-in problems are written as a user's would be."""
    package = str(module).partition(".")[0]
    known = package in _SUPPORTED_PACKAGES or package in sys.stdlib_module_names
    return known and not str(module).startswith("tolman.problems.builtin")


def is_users_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and not _is_supported(value.__module__)


def is_users_object(value: Any) -> bool:
    """Whether it may hold the user's parameters as attributes: a record, or an object or module of the user's."""
    if isinstance(value, ModuleType):
        return not _is_supported(value.__name__)
    if isinstance(value, type):
        return not (_is_supported(value.__module__) or issubclass(value, tuple | Enum | BaseException))
    return _is_record(value) or not (isinstance(value, Enum) or _is_supported(type(value).__module__))


def _is_record(value: Any) -> bool:
    return isinstance(value, SimpleNamespace) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def globals_of(function: FunctionType) -> dict[str, Any]:
    scope = function.__globals__
    return {name: scope[name] for name in _global_names(function.__code__) if name in scope}


@functools.lru_cache(2**10)
def _global_names(code: CodeType) -> tuple[str, ...]:
    own = [each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    return (*own, *(name for each in code.co_consts if isinstance(each, CodeType) for name in _global_names(each)))


def names_in(code: CodeType) -> Iterator[str]:
    """The global names and attributes that some code reads, with those of its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
