"""How a user's compiled function reads numbers, labels, arrays and records from a row of 64-bit words.

A *layout* says what some consecutive words mean. It is a Numba type, a `Group` of layouts or an `OwnArray`. Each thread
has one row in force, which holds the function's parameters, so one piece of machine code serves any values of them.
"""

import ctypes
import functools
import operator
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    make_attribute_wrapper,
    models,
    overload,
    overload_method,
    register_model,
    typeof_impl,
)
from numba.np.arrayobj import populate_array

WORD = ir.IntType(64)
_INLINE = {"forceinline": True}
_codes: dict[str, int] = {}


@dataclass(frozen=True)
class Group:
    """A tuple, a named tuple or a dict."""

    type: Any
    members: tuple[Any, ...]


@dataclass(frozen=True)
class OwnArray:
    """An array whose entries are the words themselves. Each reading copies them to the stack."""

    dtype: Any
    size: int


@dataclass(frozen=True)
class Static:
    """A Python value that is part of its own Numba type, so that an intrinsic knows it while it generates code."""

    value: Hashable


@dataclass(frozen=True)
class Parameter:
    """Stands for the value at `offset` in the thread's row. `jit.rewriting` replaces each mention by a reading."""

    layout: Any
    offset: int


@dataclass(frozen=True)
class Text:
    """A string, compiled as a number that can only be compared. Numba's own strings take seconds to compile."""

    code: int


def text_code(text: str) -> int:
    return _codes.setdefault(text, len(_codes))


class _StaticType(types.Dummy):  # type: ignore[misc]
    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(f"static({value})")


class DictType(types.Type):  # type: ignore[misc]
    """A dict that can only be searched. Its keys are constants, and its values a tuple."""

    def __init__(self, keys: tuple[Any, ...], values: Any) -> None:
        self.keys, self.values = keys, values
        super().__init__(f"dict({keys}: {values})")


class _TextType(types.Type):  # type: ignore[misc]
    pass


TEXT = _TextType("text")

typeof_impl.register(Static)(lambda static, context: _StaticType(static.value))
typeof_impl.register(Text)(lambda text, context: TEXT)
register_model(_StaticType)(models.OpaqueModel)
register_model(_TextType)(lambda manager, kind: models.PrimitiveModel(manager, kind, WORD))
register_model(DictType)(lambda manager, kind: models.StructModel(manager, kind, [("entries", kind.values)]))
make_attribute_wrapper(DictType, "entries", "entries")
lower_constant(_TextType)(lambda context, builder, kind, text: WORD(text.code))


class _FieldsFirst(AttributeTemplate):  # type: ignore[misc]
    """A variable may be called `count` or `index`, which Numba would take for the tuple's method."""

    def generic_resolve(self, record: Any, name: str) -> Any:
        return record[record.fields.index(name)] if name in record.fields else None


for _kind in types.NamedTuple, types.NamedUniTuple:
    infer_getattr(type(f"_FieldsOf{_kind.__name__}", (_FieldsFirst,), {"key": _kind}))


def as_text(value: Any) -> Any:
    """A constant with `Text` for each of its strings."""
    if isinstance(value, tuple | frozenset):
        return tuple(map(as_text, value))
    return Text(text_code(value)) if isinstance(value, str) else value


@intrinsic  # type: ignore[untyped-decorator]
def _code(typing_context: Any, text: Any) -> Any:
    return types.int64(TEXT), lambda context, builder, signature, values: values[0]


@overload(operator.eq, jit_options=_INLINE, strict=False)  # type: ignore[untyped-decorator]
def _equal(a: Any, b: Any) -> Any:
    return (lambda a, b: _code(a) == _code(b)) if a == b == TEXT else None


@overload(operator.ne, jit_options=_INLINE, strict=False)  # type: ignore[untyped-decorator]
def _unequal(a: Any, b: Any) -> Any:
    return (lambda a, b: _code(a) != _code(b)) if a == b == TEXT else None


def _searchable(keys: tuple[Any, ...]) -> Any:
    """Numba cannot search a closure's tuple of integers, so they become floats."""
    return tuple(float(key) if isinstance(key, int) else as_text(key) for key in keys)


@overload(operator.getitem, prefer_literal=True, jit_options=_INLINE, strict=False)  # type: ignore[untyped-decorator]
def _look_up(table: Any, key: Any) -> Any:
    if not isinstance(table, DictType):
        return None
    if isinstance(key, types.StringLiteral):
        position = table.keys.index(key.literal_value)
        return lambda table, key: table.entries[position]
    keys = _searchable(table.keys)
    return lambda table, key: table.entries[keys.index(key)]


@overload(operator.contains, jit_options=_INLINE, strict=False)  # type: ignore[untyped-decorator]
def _has_key(table: Any, key: Any) -> Any:
    keys = _searchable(table.keys) if isinstance(table, DictType) else None
    return None if keys is None else (lambda table, key: key in keys)


@overload_method(DictType, "get", jit_options=_INLINE, strict=False)  # type: ignore[untyped-decorator]
def _get(table: Any, key: Any, default: Any) -> Any:
    return lambda table, key, default: table[key] if key in table else default  # noqa: SIM401


def type_of(layout: Any) -> Any:
    if isinstance(layout, OwnArray):
        return types.Array(layout.dtype, 1, "C")
    return layout.type if isinstance(layout, Group) else layout


def width(layout: Any) -> int:
    """How many words it takes. An array that is not its reader's own takes its address and its shape."""
    if isinstance(layout, Group):
        return sum(map(width, layout.members))
    if isinstance(layout, OwnArray):
        return layout.size
    return 1 + int(layout.ndim) if isinstance(layout, types.Array) else 1


def load(context: Any, builder: Any, layout: Any, words: Any, stride: Any) -> Any:
    """Generate the code that reads a value, from a pointer to its first word and the distance to each next."""

    def word(i: int) -> Any:
        return builder.gep(words, [builder.mul(WORD(i), stride)])

    if isinstance(layout, Group):
        members, offset = [], 0
        for member in layout.members:
            members.append(load(context, builder, member, word(offset), stride))
            offset += width(member)
        return context.make_tuple(builder, layout.type, members)
    if isinstance(layout, OwnArray):
        data = cgutils.alloca_once(builder, context.get_data_type(layout.dtype), size=max(layout.size, 1))
        for i in range(layout.size):
            entry = load(context, builder, layout.dtype, word(i), stride)
            context.pack_value(builder, layout.dtype, entry, builder.gep(data, [WORD(i)]))
        return _array(context, builder, type_of(layout), data, [WORD(layout.size)])
    if isinstance(layout, types.Array):
        data = builder.inttoptr(builder.load(word(0)), context.get_data_type(layout.dtype).as_pointer())
        return _array(context, builder, layout, data, [builder.load(word(1 + i)) for i in range(layout.ndim)])
    if layout == types.boolean:
        return builder.icmp_signed("!=", builder.load(words), WORD(0))
    if layout == types.float64:
        return builder.bitcast(builder.load(words), ir.DoubleType())
    return builder.load(words) if layout in (types.int64, TEXT) else context.get_dummy_value()


def _array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    item_size = WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [item_size]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    array = context.make_array(kind)(context, builder)
    populate_array(array, data, shape, strides, item_size, meminfo=None)
    return array._getvalue()


@functools.cache
def thread_key() -> int:
    """The key under which Python's thread-specific storage holds each thread's row."""
    key = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_tss_alloc", ctypes.pythonapi))()
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("PyThread_tss_create", ctypes.pythonapi))(key)
    return int(key)


def thread_row(builder: Any, offset: int) -> Any:
    """Generate the code that points into the thread's row. It is declared pure, so that readings leave their loops."""
    kind = ir.FunctionType(WORD.as_pointer(), [WORD])
    get = cgutils.get_or_insert_function(builder.module, kind, "PyThread_tss_get")
    set.update(get.attributes, ("readnone", "nounwind", "speculatable", "willreturn"))  # llvmlite lacks the last
    get.return_value.attributes.dereferenceable, get.return_value.attributes.align = 2**24, 8
    with builder.goto_entry_block():
        return builder.gep(builder.call(get, [WORD(thread_key())]), [WORD(offset)])


@intrinsic  # type: ignore[untyped-decorator]
def read_parameter(typing_context: Any, parameter: Any) -> Any:
    """In compiled code, the value of a `Static(Parameter)`."""
    layout, offset = parameter.value.layout, parameter.value.offset

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return load(context, builder, layout, thread_row(builder, offset), WORD(1))

    return type_of(layout)(parameter), generate


@intrinsic  # type: ignore[untyped-decorator]
def read_item(typing_context: Any, layout: Any, table: Any, i: Any, n_items: Any) -> Any:
    """In compiled code, column i of a table of words, by a `Static` layout. Columns let a loop over items vectorise."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return load(context, builder, layout.value, builder.gep(values[1], [values[2]]), values[3])

    return type_of(layout.value)(layout, table, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def call_with_row(typing_context: Any, address: Any, key: Any, row: Any, arguments: Any) -> Any:
    """In compiled code, put a row in force and call a Numba function that returns None. False if it raised.

    The arguments are 64-bit integers, and contiguous arrays, which it takes as pointers.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def plain(kind: Any, value: Any) -> Any:
            return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value

        kind = ir.FunctionType(ir.IntType(32), [WORD, WORD.as_pointer()])
        put = cgutils.get_or_insert_function(builder.module, kind, "PyThread_tss_set")
        builder.call(put, [values[1], plain(row, values[2])])
        kinds = [types.CPointer(each.dtype) if isinstance(each, types.Array) else each for each in arguments]
        function = builder.inttoptr(values[0], context.call_conv.get_function_type(types.none, kinds).as_pointer())
        given = list(map(plain, arguments, cgutils.unpack_tuple(builder, values[3])))
        return context.call_conv.call_function(builder, function, types.none, kinds, given)[0].is_ok

    return types.boolean(types.int64, types.int64, row, arguments), generate
