"""A pass over Numba's intermediate code for a user's step: it reads parameters as data, makes strings cheap, keeps
Python's meaning where Numba's would quietly differ, and adds the idioms that Numba lacks or is slow to compile.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.cpython.builtins import max_vararg, min_vararg
from numba.extending import intrinsic, models, overload, register_model

from tolman.jit.words import DictType, Parameter, Static, as_text, read_parameter

_DIVISIONS = operator.floordiv, operator.ifloordiv, operator.mod, operator.imod
_POWERS = operator.pow, operator.ipow


class Rewrites(NamedTuple):
    """Held by a function as its attribute `rewrites`. With `returning` = (f, x), each result r becomes f(x, r)."""

    returning: tuple[Any, Static] | None = None
    whole_powers: bool = False  # whether an integer to a variable power stays an integer


class JoinedType(types.Type):  # type: ignore[misc]
    """A tuple with an array spread into it, as in (x, *array). Its length is not known, so it can only be returned."""

    def __init__(self, pieces: Any) -> None:
        self.pieces = pieces
        super().__init__(f"joined({pieces})")


register_model(JoinedType)(lambda manager, kind: models.StructModel(manager, kind, [("pieces", kind.pieces)]))


@intrinsic  # type: ignore[untyped-decorator]
def _joined(typing_context: Any, pieces: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.nrt.incref(builder, pieces, values[0])
        return context.make_tuple(builder, signature.return_type, values)

    return JoinedType(pieces)(pieces), generate


def _as_tuple(items: Any) -> Any:
    """In compiled code, in place of `tuple`."""
    raise NotImplementedError


@overload(_as_tuple, jit_options={"forceinline": True}, strict=False)  # type: ignore[untyped-decorator]
def _as_tuple_for(items: Any) -> Any:
    return (lambda items: items) if isinstance(items, types.BaseTuple) else (lambda items: _joined((items,)))


@overload(operator.add, jit_options={"forceinline": True}, strict=False)  # type: ignore[untyped-decorator]
def _add_joined(a: Any, b: Any) -> Any:
    are_tuples = all(isinstance(each, types.BaseTuple | JoinedType) for each in (a, b))
    return (lambda a, b: _joined((a, b))) if are_tuples and JoinedType in (type(a), type(b)) else None


@intrinsic  # type: ignore[untyped-decorator]
def _replaced(typing_context: Any, name: Any, record: Any, value: Any) -> Any:
    """`record._replace(name=value)`, for a `Static` name."""
    position, members = record.fields.index(name.value), list(record)
    members[position] = value
    kind = types.BaseTuple.from_types(members, record.instance_class)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entries = cgutils.unpack_tuple(builder, values[1])
        entries[position] = values[2]
        made = context.make_tuple(builder, kind, entries)
        context.nrt.incref(builder, kind, made)
        return made

    return kind(name, record, value), generate


@intrinsic  # type: ignore[untyped-decorator]
def _as_dict(typing_context: Any, keys: Any, entries: Any) -> Any:
    """`dict(zip(keys, entries))`, for `Static` keys."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.nrt.incref(builder, entries, values[1])
        return context.make_tuple(builder, signature.return_type, values[1:])

    return DictType(keys.value, entries)(keys, entries), generate


@intrinsic  # type: ignore[untyped-decorator]
def _total(typing_context: Any, function: Any, items: Any) -> Any:
    """A `Static` sum or np.sum of the items. For a vector it is a plain loop, where Numba's takes 0.1 s to compile."""
    if not (isinstance(items, types.Array) and items.ndim == 1 and items.dtype in (types.int64, types.float64)):
        usual = function.value
        result = typing_context.resolve_function_type(typing_context.resolve_value_type(usual), [items], {}).return_type

        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return context.compile_internal(builder, lambda x: usual(x), result(items), values[1:])

        return result(function, items), call

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = cgutils.alloca_once_value(builder, context.get_constant(items.dtype, 0))
        add = builder.add if items.dtype == types.int64 else builder.fadd
        array = context.make_array(items)(context, builder, values[1])
        with cgutils.for_range(builder, array.nitems) as loop:
            entry = cgutils.get_item_pointer(context, builder, items, array, [loop.index])
            builder.store(add(builder.load(total), builder.load(entry)), total)
        return builder.load(total)

    return items.dtype(function, items), generate


@intrinsic  # type: ignore[untyped-decorator]
def _unless(typing_context: Any, comparison: Any, x: Any) -> Any:
    """x itself. It raises if x is an integer that stands in a `Static` comparison with 0, such as "<"."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(x, types.Integer):
            with builder.if_then(builder.icmp_signed(comparison.value, values[1], values[1].type(0)), likely=False):
                context.call_conv.return_user_exc(builder, ArithmeticError, ())
        context.nrt.incref(builder, x, values[1])
        return values[1]

    return x(comparison, x), generate


class _BlockRewriter:
    """Changes assignments in place, and puts before each what it then needs."""

    def __init__(self, block: Any, definitions: dict[str, list[Any]], keys: set[str], rewrites: Rewrites) -> None:
        self.block, self.definitions, self.keys, self.rewrites = block, definitions, keys, rewrites

    def run(self) -> None:
        block = self.block
        if isinstance(block.terminator, ir.Raise):  # Python will raise it again, so its message need not compile
            block.body = [ir.StaticRaise(Exception, (), block.loc)]
        statements, block.body = block.body, []
        for statement in statements:
            self.loc = statement.loc
            if isinstance(statement, ir.Assign):
                statement.value = self.rewritten(statement.value, statement.target.name)
            block.body.append(statement)

    def rewritten(self, value: Any, target: str) -> Any:
        if isinstance(value, ir.Global | ir.FreeVar) and isinstance(value.value, Parameter):
            return self.call(read_parameter, Static(value.value))
        if isinstance(value, ir.Global) and value.value is tuple:
            return ir.Global("tuple", _as_tuple, self.loc)
        if isinstance(value, ir.Const) and target not in self.keys and as_text(value.value) != value.value:
            return ir.Global("text", as_text(value.value), self.loc)
        if _is_attribute(value, "_replace"):
            return value.value  # the record, which `rewritten_call` then finds in place of its method
        match value.op if isinstance(value, ir.Expr) else None:
            case "call" if value.vararg is None:
                return self.rewritten_call(value)
            case "build_map" if value.items:
                keys = [self.constant(key) for key, _ in value.items]
                if all(isinstance(key, str) for key in keys):
                    return self.dict_of(dict(zip(keys, (entry for _, entry in value.items), strict=True)))
            case "binop" | "inplace_binop" if value.fn in _DIVISIONS:  # in Numba, n // 0 is 0
                value.rhs = self.variable(self.call(_unless, Static("=="), value.rhs))
            case "binop" | "inplace_binop" if value.fn in _POWERS and not self.is_natural(value.rhs):  # and n ** -1
                if self.rewrites.whole_powers:
                    value.rhs = self.variable(self.call(_unless, Static("<"), value.rhs))
                else:
                    value.lhs = self.variable(self.call(operator.mul, value.lhs, 1.0))
            case "cast" if self.rewrites.returning:  # every result is cast, and nothing else is
                value.value = self.variable(self.call(*self.rewrites.returning, value.value))
        return value

    def rewritten_call(self, call: Any) -> Any:
        callee, function, keywords = self.definition(call.func), self.constant(call.func), dict(call.kws)
        if _is_attribute(callee, "_replace"):
            record = call.func
            for name, new in keywords.items():
                record = self.variable(self.call(_replaced, Static(name), record, new))
            return record
        if keywords:
            return self.dict_of(keywords) if function is dict and not call.args else call
        if function is float and len(call.args) == 1:  # Numba's takes neither a Boolean nor "inf"
            if isinstance(text := self.constant(call.args[0]), str):
                return ir.Const(float(text), self.loc)
            return self.call(operator.mul, call.args[0], 1.0)
        if (function is min or function is max) and len(call.args) > 1:  # Numba would compile a function for each
            return self.call(min_vararg if function is min else max_vararg, ir.Expr.build_tuple(call.args, self.loc))
        if _is_attribute(callee, "sum") and not call.args:
            return self.call(_total, Static(np.sum), callee.value)
        if _is_attribute(callee, "sum") and self.constant(callee.value) is np:
            function = np.sum
        if (function is sum or function is np.sum) and len(call.args) == 1:
            return self.call(_total, Static(function), *call.args)
        return call

    def dict_of(self, entries: dict[Any, Any]) -> Any:
        return self.call(_as_dict, Static(tuple(entries)), ir.Expr.build_tuple(list(entries.values()), self.loc))

    def definition(self, variable: Any) -> Any:
        """What is assigned to it, if that happens in only one place."""
        found = self.definitions.get(variable.name, ())
        return found[0] if len(found) == 1 else None

    def constant(self, variable: Any) -> Any:
        found = self.definition(variable)
        return found.value if isinstance(found, ir.Const | ir.Global | ir.FreeVar) else None

    def is_natural(self, variable: Any) -> bool:
        """Whether it is a constant number, and not negative."""
        return isinstance(number := self.constant(variable), int | float) and number >= 0

    def variable(self, value: Any) -> Any:
        if isinstance(value, ir.Var):
            return value
        made = self.block.scope.redefine("$tolman", self.loc)
        value = value if isinstance(value, ir.Expr) else ir.Global("tolman", value, self.loc)
        self.block.body.append(ir.Assign(value, made, self.loc))
        return made

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return ir.Expr.call(self.variable(function), list(map(self.variable, arguments)), (), self.loc)


def _is_attribute(value: Any, name: str) -> bool:
    return isinstance(value, ir.Expr) and value.op == "getattr" and value.attr == name


@register_pass(mutates_CFG=False, analysis_only=False)
class RewriteStep(FunctionPass):  # type: ignore[misc]
    _name = "tolman_rewrite_step"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        blocks, rewrites = state.func_ir.blocks, vars(state.func_id.func).get("rewrites", Rewrites())
        keys = {each.index.name for block in blocks.values() for each in block.find_exprs("getitem")}
        definitions = build_definitions(blocks)
        for block in blocks.values():
            _BlockRewriter(block, definitions, keys, rewrites).run()
        state.func_ir._definitions = build_definitions(blocks)
        return True
