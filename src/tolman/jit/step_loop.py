"""Compiles a model's step, with its other functions, into one loop that kernels call by address.

So the kernels stay in the disk cache, and the loop is small enough to compile in a fraction of a second.
"""

import operator
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

import tolman.jit.idioms  # noqa: F401
from tolman.jit.capture import Call
from tolman.jit.collector import collector_paused
from tolman.jit.diagnostics import explain
from tolman.jit.parameters import OPTIONS, NotCompilableError, Parameters, group, scalar_layout
from tolman.jit.rewriting import JoinedType
from tolman.jit.step_compiler import StepCompiler, import_array_functions
from tolman.jit.words import TEXT, WORD, DictType, OwnArray, Parameter, Static, read_item, text_code, thread_row, width

BARRED, OUTSIDE, ENDED = -1, 1 << 40, 1 << 41
"""Marks on a next state's number: the action is not allowed; there is no such state; the episode ends."""

_REAL = ir.DoubleType()
_TEXT_BITS = 0x7FE << 52  # as a float, text is a number so large that no grid holds it
_GENERATOR_HINT = "\n  Give a generator expression square brackets, as in sum([x for x in s.stock])."
_WORDS, _FLOATS = types.CPointer(types.int64), types.CPointer(types.float64)
_SIGNATURE = types.none(_WORDS, _WORDS, _FLOATS, _FLOATS, _FLOATS, _WORDS, _FLOATS, _FLOATS, *[types.int64] * 8)
_compiled: dict[Hashable, Any] = {}  # or the reason why it does not compile


class StepSpec(NamedTuple):
    """A model's functions, and an example of each of their first three arguments.

    `counted` has, for each number in a next state, (first value, count, stride) if it lies in a range of integers.
    The others are left for the caller to look up. `returned` names the variables of a next state. If `chance_by_state`,
    the chances ignore the action: the loop writes them when it is asked for no actions, and is then given them.
    """

    step: Call
    allowed: Call | None
    chance: Call | None
    measures: Sequence[Call]
    state: Any
    action: Any
    shock: Any
    counted: Sequence[tuple[int, int, int] | None]
    returned: tuple[str, ...]
    chance_by_state: bool


class StepLoop(NamedTuple):
    """`words` is the row to put in force. Its caller writes the state at the beginning. `arrays` must be kept."""

    address: int
    words: NDArray[np.int64]
    arrays: list[Any]


@dataclass(frozen=True)
class _NextLayout:
    """For each number in a next state, where its range is in the thread's row, or None."""

    ranges: tuple[int | None, ...]
    names: tuple[str, ...]  # of the variables


def order_by_name(fields: Sequence[Any], names: Sequence[str], is_tuple: bool) -> list[int] | None:
    """The order in which to read a dict or named tuple as the variables of these names, or None if that is unclear.

    A named tuple with other fields, such as the action, is read by position, unless a variable's name is out of place.
    """
    if set(fields) == set(names):
        return [fields.index(name) for name in names]
    in_place = all(names.index(field) == i for i, field in enumerate(fields) if field in names)
    return list(range(len(fields))) if is_tuple and in_place else None


def float_of(value: Any) -> float:
    """A number or a label, as the loop writes it among those to look up."""
    return float(np.int64(_TEXT_BITS + text_code(value)).view(np.float64)) if isinstance(value, str) else float(value)


def compile_step(spec: StepSpec, only_if_known: bool = False) -> StepLoop | None:
    """The loop, or NotCompilableError. With `only_if_known`, None unless the same code has been compiled before."""
    reasons = []
    for literal in False, True:
        parameters = Parameters(literal)
        loop = _loop(spec, parameters)
        if (key := tuple(parameters.key)) not in _compiled:
            if only_if_known:
                return None
            try:
                with warnings.catch_warnings(action="ignore"), collector_paused():
                    import_array_functions()
                    _compiled[key] = numba.njit(_SIGNATURE, **OPTIONS, pipeline_class=StepCompiler)(loop)
            except Exception as error:  # Numba refuses code with exceptions of many kinds
                _compiled[key] = explain(error) + _GENERATOR_HINT * ("yield in a closure" in str(error))
        if not isinstance(_compiled[key], str):
            (code,) = _compiled[key].overloads.values()
            address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
            return StepLoop(address, np.array(parameters.words, np.int64), parameters.arrays)
        reasons.append(_compiled[key])
    raise NotCompilableError(reasons[-1])


def _loop(spec: StepSpec, parameters: Parameters) -> FunctionType:
    """The loop as Python, with the model's functions and parameters among its globals."""
    state, action, shock = map(_layout, (spec.state, spec.action, spec.shock))
    parameters.words += [0] * width(state)
    ranges = []
    for counted in spec.counted:
        ranges.append(len(parameters.words) if counted else None)
        parameters.words += counted or ()
    scope = {"STATE": Parameter(state, 0), "ACTION": Static(action), "SHOCK": Static(shock), "read": read_item}
    scope |= {"BARRED": BARRED, "store": _store}

    def called(name: str, call: Call, n_arguments: int, returning: Any = None) -> str:
        if not isinstance(call.function, FunctionType):
            raise NotCompilableError(f"{call.function!r:.60} is not a plain function.")
        scope[name] = parameters.function(call.function, returning)

        def bound(side: str, values: tuple[Any, ...]) -> list[str]:
            scope.update({f"{name}_{side}_{i}": parameters.lifted(value) for i, value in enumerate(values)})
            return [f"{name}_{side}_{i}" for i in range(len(values))]

        given = [*_ARGUMENTS[:n_arguments], *["t"] * call.takes_time]
        return f"{name}({', '.join(bound('before', call.before) + given + bound('after', call.after))})"

    measures = [called(f"measure_{m}", call, 3) for m, call in enumerate(spec.measures)]
    chance = called("chance", spec.chance, 3) if spec.chance else 1.0
    source = _LOOP.format(
        state_chances=_STATE_CHANCES.format(chance=chance) * spec.chance_by_state,
        n_shocks="n_shocks" if spec.shock else 1,
        step=called("step", spec.step, 3, (_located, Static(_NextLayout(tuple(ranges), spec.returned)))),
        allowed=called("allowed", spec.allowed, 2) if spec.allowed else True,
        chance=1.0 if spec.chance_by_state else chance,
        given="chances[w]" if spec.shock else 1.0,
        blank=(0.0,) * ranges.count(None),
        measures="; ".join(f"measured[{m} * room + j] = {call}" for m, call in enumerate(measures)) or "pass",
    )
    parameters.key += [source, state, action, shock, tuple(ranges)]
    exec(source, scope)
    return cast(FunctionType, scope["loop"])


_ARGUMENTS = "STATE", "read(ACTION, actions, a, all_actions)", "read(SHOCK, shocks, w, all_shocks)"
# Every outcome is written, and in one place, so that the loop over the actions of a model without shocks vectorises.
_LOOP = """
def loop(actions, shocks, chances, probability, reward, next_state, uncounted, measured,
         begin, end, n_shocks, all_actions, all_shocks, room, t, measuring):{state_chances}
    for a in range(begin, end):
        available = {allowed}
        for w in range({n_shocks}):
            j = (a - begin) * {n_shocks} + w
            p, number, r, others = 0.0, BARRED, 0.0, {blank}
            if available:
                p, number = {given} * {chance}, 0
                if p > 0:
                    number, r, others = {step}
                    if measuring:
                        {measures}
            probability[j], next_state[j], reward[j] = p, number, r
            store(others, uncounted, j, room)
"""
_STATE_CHANCES = """
    a = 0
    for w in range(n_shocks if begin == end else 0):
        probability[w] = chances[w] * {chance}"""


def _layout(example: Any) -> Any:
    """The layout of a state, an action or a shock that is like the example."""
    if isinstance(example, np.ndarray):
        return OwnArray(numba.from_dtype(example.dtype), len(example))
    if isinstance(example, tuple):
        return group(tuple(map(_layout, example)), type(example) if hasattr(example, "_fields") else None)
    return scalar_layout(example)


@intrinsic  # type: ignore[untyped-decorator]
def _store(typing_context: Any, numbers: Any, table: Any, j: Any, room: Any) -> Any:
    """Write a tuple of floats as column j of a table whose rows have `room` entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for i, number in enumerate(cgutils.unpack_tuple(builder, values[0], len(numbers))):
            builder.store(number, builder.gep(values[1], [builder.add(builder.mul(WORD(i), values[3]), values[2])]))
        return context.get_dummy_value()

    return types.none(numbers, table, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _located(typing_context: Any, layout: Any, result: Any) -> Any:
    """From what a step returns: the next state's number so far, with its marks; the reward; the numbers to look up.

    The result has one type, however each `return` of the step writes its own.
    """
    is_flag = isinstance(result, types.BaseTuple) and [isinstance(each, types.Boolean) for each in result][2:]
    if is_flag not in ([], [True]) or len(result) < 2 or not isinstance(result[1], types.Number | types.Boolean):
        raise numba.TypingError("Can't use a result other than (next state, reward), with or without True or False.")
    ranges = layout.value.ranges
    others_type = types.BaseTuple.from_types([types.float64] * ranges.count(None))
    located_type = types.Tuple([types.int64, types.float64, others_type])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        after, reward, *ended = cgutils.unpack_tuple(builder, values[1])
        flat = _Flattened(context, builder, len(ranges))
        flat.add_state(result[0], after, layout.value.names)
        number, inside, others = WORD(0), builder.icmp_signed("==", builder.load(flat.count), WORD(len(ranges))), []
        for i, offset in enumerate(ranges):
            if offset is None:
                others.append(builder.load(builder.gep(flat.reals, [WORD(i)])))
                continue
            first, count, stride = (builder.load(thread_row(builder, offset + k)) for k in range(3))
            digit = builder.sub(builder.load(builder.gep(flat.wholes, [WORD(i)])), first)
            inside = builder.and_(inside, builder.icmp_unsigned("<", digit, count))
            number = builder.add(number, builder.mul(digit, stride))
        number = builder.select(inside, number, WORD(OUTSIDE))
        if ended:
            number = builder.or_(number, builder.select(ended[0], WORD(ENDED), WORD(0)))
        reward = context.cast(builder, reward, result[1], types.float64)
        return context.make_tuple(
            builder, located_type, [number, reward, context.make_tuple(builder, others_type, others)]
        )

    return located_type(layout, result), generate


class _Flattened:
    """Generates the code that lists the entries of nested tuples, lists and arrays, each as an integer and as a float.

    Where their lengths are constants, LLVM keeps the entries in registers, and drops the form that is not used.
    """

    def __init__(self, context: Any, builder: Any, size: int) -> None:
        self.context, self.builder, self.size = context, builder, WORD(size)
        self.wholes, self.reals = (cgutils.alloca_once(builder, kind, size=size + 1) for kind in (WORD, _REAL))
        self.count = cgutils.alloca_once_value(builder, WORD(0))

    def add_state(self, kind: Any, value: Any, names: tuple[str, ...]) -> None:
        if isinstance(kind, DictType):
            order = order_by_name(kind.keys, names, is_tuple=False)
            kind, value = kind.values, self.builder.extract_value(value, 0)
        elif isinstance(kind, types.BaseNamedTuple):
            order = order_by_name(kind.fields, names, is_tuple=True)
        else:
            return self.add(kind, value)
        for i in order or ():
            self.add(kind[i], self.builder.extract_value(value, i))

    def add(self, kind: Any, value: Any) -> None:
        context, builder = self.context, self.builder
        if isinstance(kind, JoinedType):
            self.add(kind.pieces, builder.extract_value(value, 0))
        elif isinstance(kind, types.BaseTuple):
            for member, item in zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True):
                self.add(member, item)
        elif isinstance(kind, types.List) or (isinstance(kind, types.Array) and kind.ndim == 1):
            length = context.get_function(len, types.int64(kind))(builder, [value])
            with cgutils.for_range(builder, length) as loop:
                get = context.get_function(operator.getitem, kind.dtype(kind, types.uint64))
                item = get(builder, [value, loop.index])
                self.add(kind.dtype, item)
                context.nrt.decref(builder, kind.dtype, item)
        elif kind != types.none:
            self._add_scalar(kind, value)

    def _add_scalar(self, kind: Any, value: Any) -> None:
        builder, never = self.builder, WORD(-(2**62))
        if kind == TEXT:
            whole, real = never, builder.bitcast(builder.add(value, WORD(_TEXT_BITS)), _REAL)
        else:
            whole, real = (self.context.cast(builder, value, kind, to) for to in (types.int64, types.float64))
        if isinstance(kind, types.Float):  # it counts as an integer if it is one but for rounding
            is_small = builder.fcmp_ordered("<", _call(builder, "llvm.fabs", real), _REAL(2.0**53))
            nearest = _call(builder, "llvm.rint", builder.select(is_small, real, _REAL(0)))
            is_whole = builder.fcmp_ordered("<=", _call(builder, "llvm.fabs", builder.fsub(real, nearest)), _REAL(1e-9))
            whole = builder.select(is_whole, builder.fptosi(nearest, WORD), never)
        count = builder.load(self.count)
        place = builder.select(builder.icmp_signed("<", count, self.size), count, self.size)
        builder.store(whole, builder.gep(self.wholes, [place]))
        builder.store(real, builder.gep(self.reals, [place]))
        builder.store(builder.add(count, WORD(1)), self.count)


def _call(builder: Any, name: str, x: Any) -> Any:
    return builder.call(builder.module.declare_intrinsic(name, [_REAL], ir.FunctionType(_REAL, [_REAL])), [x])
