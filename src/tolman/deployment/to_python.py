"""Prints a description as a Python module. Tables and rules need nothing, and arithmetic needs NumPy."""

import base64
import datetime
import inspect
import math
import textwrap
import zlib
from typing import Any

import numpy as np

from tolman.core.arrays import Array
from tolman.core.labels import Labels, Listed, spelling
from tolman.core.observations import cells_of, flattened
from tolman.deployment.description import Description, Lookup, RuleSyntax
from tolman.deployment.graph import Tensor
from tolman.rules.levels import ROUNDING
from tolman.rules.policy import RulePolicy
from tolman.rules.tree import Condition

_HEAD = '"""A policy, exported by Tolman. Call act(observation)."""\n\nfrom __future__ import annotations\n'
_READERS = inspect.getsource(cells_of), inspect.getsource(flattened)
_MOST_WRITTEN_OUT = 2000
_FORMS = {
    **{name: f"np.{name}({{0}})" for name in ("sqrt", "cos", "exp", "tanh", "floor")},
    **{name: f"{{0}} {sign} {{1}}" for name, sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items()},
    "relu": "np.maximum({0}, 0)",
    "min": "np.minimum({0}, {1})",
    "max": "np.maximum({0}, {1})",
    "less": "1.0 * ({0} < {1})",
    "equal": "1.0 * ({0} == {1})",
    "input": "x",
    "time": "np.array([t])",
    "affine": "{0} @ {array} + {1}",
    "take": "{0}[{array}]",
    "sums": "{0}.reshape({width}, -1).sum(axis=1)",
    "rows_of": "{array}[{0}.astype(int)].sum(axis=0)",
    "largest": "{0}.max(keepdims=True)",
    "argmax": "np.array([{0}.argmax()])",
}
_CELL = '''def _cell(value, labels):
    """A value as Tolman reads it: NaN if it is empty, a number, or the one of the `labels` that it spells."""
    if value is None or (isinstance(value, float) and value != value):
        return float("nan")
    if labels is not None:
        return labels.get(spelling(value), value)
    try:
        return float(value.strip() or "nan") if isinstance(value, str) else value
    except ValueError:
        return value
'''
_UNPACKER = """def _array(text, dtype, *shape):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).reshape(shape)
"""
_FINDER = '''def _position(value, positions, intervals):
    """Where a value is among its column's labels, or -1. A label may stand for low <= value < high."""
    value = None if value != value else value
    if value in positions:
        return positions.index(value) if isinstance(positions, range) else positions[value]
    if isinstance(value, (int, float)) and intervals:
        low, high, position = intervals[bisect.bisect_right(intervals, (value, float("inf"), float("inf"))) - 1]
        return position if low <= value < high else -1
    return -1
'''
_UP_TO = f'''def _up_to(gap):
    """The greatest amount that fits in the gap, or else the least."""
    if gap != gap:
        return None
    return ACTIONS[int(min(max((gap - FIRST) / STEP + {ROUNDING}, 0), len(ACTIONS) - 1))]
'''


def python_module(described: Description) -> str:
    computation, n = described.computation, len(described.state)
    used = [j for j in computation.used if j < n] if isinstance(computation, RulePolicy) else None
    constants = {"ProblemError": "ValueError", "INPUTS": _listing(described.state)}
    constants |= {"NESTING": _literal(described.nesting), "USED": _literal(used)}
    if isinstance(described.actions, Labels):
        constants["ACTIONS"] = _listing(list(described.actions))
    body = ["x = [None] * len(INPUTS)" if used == [] else "x = cells_of(observation, INPUTS, NESTING, USED)"]
    if described.timed:
        within = f" or not 0 <= t < {described.steps}" if described.steps else ""
        body.append(f"if t is None{within}:")
        body.append('    raise ValueError("This policy depends on time: pass its step t, from 0.")')
    if isinstance(computation, Tensor):
        imports, helpers = "import base64\nimport datetime\nimport zlib\n\nimport numpy as np", [_UNPACKER]
        body += _arithmetic(computation, described, constants)
    else:
        imports, helpers = "import bisect\nimport datetime\nimport unicodedata", [_CELL, inspect.getsource(spelling)]
        spellings = {j: _by_spelling(own) for j, own in described.labels.items()}
        constants["LABELS"] = _listing(list(map(spellings.get, range(n))))
        body.append("x = list(map(_cell, x, LABELS))" + " + [t]" * described.timed)
        helpers.append(_FINDER if isinstance(computation, Lookup) else _UP_TO * bool(computation.amounts))
        body += _lookup(computation, constants) if isinstance(computation, Lookup) else _rules(computation, constants)
    act = 'def act(observation, t=None):\n    """The action for one state, or None if there is none."""\n'
    functions = [act + "".join(f"    {line}\n" for line in body), *_READERS]
    definitions = "".join(f"{name} = {text}\n" for name, text in constants.items())
    return "\n\n".join([f"{_HEAD}\n{imports}\n", *functions, *filter(None, helpers), definitions])


def _by_spelling(labels: list[Any]) -> dict[Any, Any]:
    """The label that each spelling stands for. Blank text is an empty cell, unless it is a label."""
    numbers = {"": None} | Listed(labels).by_spelling
    return {text: math.nan if k is None else labels[k] for text, k in numbers.items() if k != -1}


def _lookup(lookup: Lookup, constants: dict[str, str]) -> list[str]:
    columns = []
    for column in lookup.columns:
        size, positions = column.labels.size, {label: k for k, label in enumerate(column.labels)}
        text = _literal(positions) if column.first is None else f"range({column.first}, {column.first + size})"
        columns.append(f"    ({size}, {text}, {_literal(column.ranges)}),\n")
    constants["COLUMNS"] = f"[\n{''.join(columns)}]"
    choices = _listing(lookup.action.tolist())
    constants["CHOICE"] = choices if lookup.keys is None else f"dict(zip({_listing(lookup.keys.tolist())}, {choices}))"
    lacking = 'raise ValueError(f"The policy does not know the state {x!r}.")' if lookup.strict else "return None"
    return [
        "key = 0",
        "for value, (size, positions, intervals) in zip(x, COLUMNS):",
        "    position = _position(value, positions, intervals)",
        "    key = -1 if min(key, position) < 0 else key * size + position",
        "if key < 0:" if lookup.keys is None else "if key not in CHOICE:",
        f"    {lacking}",
        "return None if CHOICE[key] < 0 else ACTIONS[CHOICE[key]]",
    ]


def _rules(rules: RulePolicy, constants: dict[str, str]) -> list[str]:
    def among(x: str, test: Condition) -> str:
        labels: Any = rules.columns[test.column].labels
        members = _literal([labels[k] for k in test.members])
        return f"{x} in {members}" if test.holds else f"{x} == {x} and {x} not in {members}"

    if rules.amounts is not None:
        constants |= {"FIRST": repr(rules.amounts.first), "STEP": repr(rules.amounts.step)}
    syntax, lines = RuleSyntax("True", " and ", "({test} or {x} != {x})", _literal, among), []
    for when, a, gap in syntax.written(rules, [f"x[{j}]" for j in range(len(rules.columns))]):
        action = f"_up_to({gap})" if gap else f"ACTIONS[{a}]" if a >= 0 else None
        lines += [f"if {when}:", f"    return {action}"]
    return [*lines, "return None"]


def _arithmetic(output: Tensor, described: Description, constants: dict[str, str]) -> list[str]:
    lines = ["x = np.array(x, float)", "if not np.isfinite(x).all():"]
    lines.append('    raise ValueError(f"A state has finite numbers, and this is {observation!r}.")')
    names = {each: name.upper() if each.operation == "constant" else name for each, name in output.steps().items()}
    for tensor, name in names.items():
        if tensor.array is not None:
            constants[name.upper()] = _array(tensor.array)
        if tensor.operation != "constant":
            operands = (names[each] for each in tensor.operands)
            lines.append(
                f"{name} = {_FORMS[tensor.operation].format(*operands, array=name.upper(), width=tensor.width)}"
            )
    actions = described.actions
    if isinstance(actions, Labels):
        return [*lines, f"return ACTIONS[{names[output]}[0]]"]
    return [*lines, f"return {names[output]}.astype({actions.dtype.name!r}).reshape({actions.shape})"]


def _array(array: Array) -> str:
    if array.size <= _MOST_WRITTEN_OUT:
        return f"np.array({_listing(array.ravel().tolist())}, {array.dtype.name!r}).reshape({array.shape})"
    little_endian = array.astype(array.dtype.newbyteorder("<"))
    text = base64.encodebytes(zlib.compress(little_endian.tobytes())).decode()
    return f'_array("""\n{text}""", {little_endian.dtype.str!r}, *{array.shape})'


def _listing(values: list[Any]) -> str:
    """Lines break only between values, so that no text is changed."""
    items = list(map(_literal, values))
    per_line = max(110 // (max(map(len, items), default=0) + 2), 1)
    lines = [", ".join(items[k : k + per_line]) for k in range(0, len(items), per_line)]
    return f"[{''.join(lines)}]" if len(lines) <= 1 else "[\n" + textwrap.indent(",\n".join(lines), "    ") + ",\n]"


def _literal(value: Any) -> str:
    """Source that makes the value. One of a type that plain Python lacks is its text."""
    match value:
        case np.generic() | np.ndarray():
            return _literal(value.tolist())
        case float():
            return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
        case None | bool() | bytes() | datetime.timedelta():
            return repr(value)
        case int():
            return repr(int(value))
        case tuple():
            return f"({''.join(f'{_literal(item)}, ' for item in value).rstrip()})"
        case list():
            return f"[{', '.join(map(_literal, value))}]"
        case frozenset():
            return f"frozenset({_literal(list(value))})"
        case dict():
            return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + "}"
        case datetime.date() | datetime.time():
            kind = next(each for each in (datetime.datetime, datetime.date, datetime.time) if isinstance(value, each))
            return f"datetime.{kind.__name__}.fromisoformat({value.isoformat()!r})"
    return repr(str(value))
