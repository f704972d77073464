"""Prints a description as C99 that allocates nothing. Users' text appears only in string literals."""

import math
import string
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from tolman.core.labels import Labels, Listed
from tolman.core.observations import flattened
from tolman.deployment.description import Description, Lookup, RuleSyntax, trimmed
from tolman.deployment.graph import Tensor
from tolman.deployment.table_index import KeyColumn
from tolman.rules.levels import ROUNDING
from tolman.rules.policy import RulePolicy
from tolman.rules.tree import Condition
from tolman.rules.variables import numbers_of

_ELEMENTS = {
    **{name: f"{name}({{0}})" for name in ("sqrt", "cos", "exp", "tanh", "floor")},
    **{name: f"{{0}} {sign} {{1}}" for name, sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items()},
    "relu": "{0} > 0 ? {0} : 0",
    "min": "fmin({0}, {1})",
    "max": "fmax({0}, {1})",
    "less": "{0} < {1}",
    "equal": "{0} == {1}",
    "input": "state[i]",
    "time": "t",
}
_TYPES = {"float32": "float", "float64": "double", "int64": "long long", "int32": "long", "int8": "signed char"}
_HEAD = """/* A policy, exported by Tolman. C99; it allocates nothing and keeps no state. Link with -lm.

   {signature};

   `state` has a value for each of policy_inputs. {result}
*/

#include <math.h>
#include <string.h>

#define POLICY_N_INPUTS {n}
"""
_FINITE = """The result is the action's number, or -1 if there is none.
   policy_actions[number] is its label, and policy_action_values has each action's numbers in turn, if any.
   NAN is an empty cell. For an input that has text, pass policy_code(input, text), if that function is below."""
_VECTOR = """It fills `action` with POLICY_N_OUTPUTS numbers and returns 0,
   or returns -1 if a value is not finite or t is out of range."""
_AMONG = """static long long among(double x, const double *intervals, long n) {
    /* Each interval is low, high and the position of the label that stands for low <= x < high. */
    long first = 0;
    while (n > 1) {
        long half = n / 2;
        if (intervals[3 * (first + half)] <= x) first += half;
        n -= half;
    }
    return intervals[3 * first] <= x && x < intervals[3 * first + 1] ? (long long)intervals[3 * first + 2] : -1;
}
"""
_SPELLS = """static int spells(const char *text, const char *label) {
    /* Whether the text is the label, but for any white space round it. */
    const char *spaces = " \\t\\n\\r\\v\\f";
    size_t n = strlen(label);
    text += strspn(text, spaces);
    return !strncmp(text, label, n) && !text[n + strspn(text + n, spaces)];
}
"""


def c_source(described: Description) -> str:
    computation, actions = described.computation, described.actions
    parameters = "const double *state" + ", int t" * described.timed
    constants = [_strings("const char *const policy_inputs", described.state)]
    if isinstance(actions, Labels):
        constants.append(f"#define POLICY_N_ACTIONS {actions.size}\n")
        constants.append(_strings("const char *const policy_actions", actions))
        if (numbers := numbers_of(Listed(flattened(list(actions))))) is not None:
            constants.append(_array("policy_action_values", numbers).removeprefix("static "))
    else:
        parameters += ", double *action"
        constants.append(f"#define POLICY_N_OUTPUTS {len(actions.low)}\n")
    inputs = [f"state[{j}]" for j in range(len(described.state))] + ["(double)t"] * described.timed
    constants += _coder(described.labels)
    if isinstance(computation, Tensor):
        body = _arithmetic(computation, described, constants)
    elif isinstance(computation, Lookup):
        body = _lookup(computation, inputs, constants)
    else:
        body = _rules(computation, inputs, constants)
    signature, result = f"int policy_act({parameters})", _FINITE if isinstance(actions, Labels) else _VECTOR
    function = f"{signature} {{\n" + "".join(f"    {line}\n" for line in body) + "}\n"
    return "\n".join([_HEAD.format(signature=signature, result=result, n=len(described.state)), *constants, function])


def _coder(labels: dict[int, list[Any]]) -> list[str]:
    lists, searches = [], ""
    for j, own in labels.items():
        texts = trimmed(own, string.whitespace)
        lists.append(_strings(f"static const char *const labels{j}", texts or own))
        searches += f"    for (long k = 0; input == {j} && k < {len(own)}; k++)\n"
        searches += f"        if ({'spells' if texts else '!strcmp'}(text, labels{j}[k])) return (double)k;\n"
    searches += '    return spells(text, "") ? NAN : -1;\n'
    coder = f"double policy_code(int input, const char *text) {{\n{searches}}}\n"
    return [*lists, _SPELLS, coder] if labels else []


def _lookup(lookup: Lookup, inputs: list[str], constants: list[str]) -> list[str]:
    if any(column.is_numeric and column.first is None for column in lookup.columns):
        constants.append(_AMONG)
    lines = ["long long key = 0, position;"]
    for j, (column, x) in enumerate(zip(lookup.columns, inputs, strict=True)):
        lines += [f"position = isnan({x}) ? {column.empty} : {_position(column, j, x, constants)};"]
        lines += ["if (position < 0) return -1;", f"key = key * {column.labels.size} + position;"]
    constants.append(_array("choice", lookup.action.astype(np.int8 if lookup.action.max() < 128 else np.int32)))
    if lookup.keys is None:
        return [*lines, "return (int)choice[key];"]
    constants.append(_array("keys", lookup.keys))
    return [
        *lines,
        "long first = 0;",
        f"for (long n = {len(lookup.keys)}; n > 1; n -= n / 2) if (keys[first + n / 2] <= key) first += n / 2;",
        "return keys[first] == key ? (int)choice[first] : -1;",
    ]


def _position(column: KeyColumn, j: int, x: str, constants: list[str]) -> str:
    if column.is_numeric and column.first is None:
        constants.append(_array(f"intervals{j}", column.intervals))
        return f"among({x}, intervals{j}, {len(column.intervals)})"
    first, end = _number(column.first or 0), _number((column.first or 0) + column.labels.size)
    return f"{x} >= {first} && {x} < {end} && {x} == floor({x}) ? (long long)({x} - {first}) : -1"


def _rules(rules: RulePolicy, inputs: list[str], constants: list[str]) -> list[str]:
    def among(x: str, test: Condition) -> str:
        matches = " || ".join(f"{x} == {k}" for k in test.members)
        return f"({matches})" if test.holds else f"!(isnan({x}) || {matches})"

    if rules.amounts is not None and any(rule.level for rule in rules.listed):
        first, step, size = rules.amounts
        number = f"(int)fmin(fmax((gap - {_number(first)}) / {_number(step)} + {ROUNDING}, 0), {size - 1})"
        constants.append(f"static int up_to(double gap) {{\n    return isnan(gap) ? -1 : {number};\n}}\n")
    lines = ["(void)state;"] * (not any(inputs[j].startswith("state") for j in rules.used))
    for when, a, gap in RuleSyntax("1", " && ", "({test} || isnan({x}))", _number, among).written(rules, inputs):
        lines.append(f"if ({when}) return {f'up_to({gap})' if gap else a};")
    return [*lines, "return -1;"]


def _arithmetic(output: Tensor, described: Description, constants: list[str]) -> list[str]:
    lines = ["for (long i = 0; i < POLICY_N_INPUTS; i++) if (!isfinite(state[i])) return -1;"]
    lines += [f"if (t < 0 || t >= {described.steps}) return -1;"] * described.timed
    names = output.steps()
    for tensor, name in names.items():
        if tensor.operation == "constant":
            constants.append(_array(name, tensor.array))
            continue
        if tensor.array is not None:
            constants.append(_array(name.upper(), tensor.array))
        lines += [f"double {name}[{tensor.width}] = {{0}};", *_statements(tensor, names)]
    if isinstance(described.actions, Labels):
        return [*lines, f"return (int){names[output]}[0];"]
    return [*lines, f"for (long i = 0; i < POLICY_N_OUTPUTS; i++) action[i] = {names[output]}[i];", "return 0;"]


def _statements(tensor: Tensor, names: dict[Tensor, str]) -> list[str]:
    """Those that fill a tensor, which starts as zeros. i runs over it, and k over its first operand."""
    y, array, m = names[tensor], names[tensor].upper(), tensor.width
    each_i = f"for (long i = 0; i < {m}; i++)"
    if tensor.operation in _ELEMENTS:
        operands = (f"{names[each]}[{'i' if each.width > 1 else 0}]" for each in tensor.operands)
        return [f"{each_i} {y}[i] = {_ELEMENTS[tensor.operation].format(*operands)};"]
    x, n = names[tensor.operands[0]], tensor.operands[0].width
    each_k = f"for (long k = 0; k < {n}; k++)"
    return {
        "affine": [
            f"{each_i} {y}[i] = {names[tensor.operands[-1]]}[i];",
            f"{each_k} {each_i} {y}[i] += {x}[k] * {array}[k * {m} + i];",
        ],
        "take": [f"{each_i} {y}[i] = {x}[{array}[i]];"],
        "sums": [f"{each_k} {y}[k / {n // m}] += {x}[k];"],
        "rows_of": [f"{each_k} {each_i} {y}[i] += {array}[(long){x}[k] * {m} + i];"],
        "largest": [f"{each_k} if (k == 0 || {x}[k] > {y}[0]) {y}[0] = {x}[k];"],
        "argmax": [f"{each_k} if ({x}[k] > {x}[(long){y}[0]]) {y}[0] = (double)k;"],
    }[tensor.operation]


def _array(name: str, array: Any) -> str:
    values = array.ravel().tolist()
    if array.dtype.kind == "f":
        values = [f"{x:.9e}f" if array.dtype == np.float32 and math.isfinite(x) else _number(x) for x in values]
    lines = (", ".join(map(str, values[k : k + 8])) for k in range(0, len(values), 8))
    return f"static const {_TYPES[array.dtype.name]} {name}[] = {_braced(lines)};\n"


def _number(x: float) -> str:
    if math.isfinite(x):
        return repr(float(x)) if x else "0"
    return "NAN" if math.isnan(x) else "INFINITY" if x > 0 else "-INFINITY"


def _strings(declaration: str, labels: Iterable[Any]) -> str:
    return f"{declaration}[] = {_braced([_string(str(label)) for label in labels] or ['0'])};\n"


def _braced(lines: Iterable[str]) -> str:
    return "{\n" + textwrap.indent(",\n".join(lines), "    ") + "\n}"


def _string(text: str) -> str:
    """UTF-8, with an octal escape for any byte that could end the literal or begin a trigraph."""
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data) + '"'
