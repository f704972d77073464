"""Arithmetic over a table's columns, such as `10 * (action == 'replace') + 0.002 * mileage`. No code is run."""

import ast
import functools
import re
from collections.abc import Callable, Container
from typing import Any, TypeAlias

import numpy as np

from tolman.core.arrays import Floats
from tolman.core.errors import SettingError
from tolman.data.labelling import first_look_alike
from tolman.data.table import Table

Rearranged: TypeAlias = Callable[[str, Floats], Floats]

_OPERATIONS: dict[Any, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power},
    **{ast.Mod: np.mod, ast.FloorDiv: np.floor_divide, ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal},
    **{ast.Gt: np.greater, ast.GtE: np.greater_equal},
    **{ast.And: np.logical_and, ast.Or: np.logical_or, ast.Not: np.logical_not},
}
_OF_ONE = {"abs": np.abs, "sqrt": np.sqrt, "log": np.log, "exp": np.exp}
_OF_SEVERAL = {"min": np.minimum, "max": np.maximum}
_LONGEST = 400


class Formula:
    """A column's name, or a formula. A name that could be read as arithmetic goes between `backticks`."""

    def __init__(self, text: str, table: Table) -> None:
        self.text, self._tree = text, _parse(text, table)
        called = {node.func for node in ast.walk(self._tree) if isinstance(node, ast.Call)}
        names = [node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name) and node not in called]
        self.columns = list(dict.fromkeys(map(table.column, names)))

    def values(
        self,
        table: Table,
        missing: bool = False,
        rearranged: Rearranged = lambda _, column: column,
        loose: Container[str] = (),
    ) -> Floats:
        """The result in each row, from columns that are each `rearranged` first. With `missing`, a gap gives NaN.

        In the `loose` columns, labels that look alike are equal.
        """

        def value(node: ast.expr) -> Any:
            match node:
                case ast.Name(name):
                    return rearranged(table.column(name), table.numbers(name, missing=missing))
                case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq() as test], [ast.Constant(str() as label)]):
                    labels, (codes,) = table.labels([name], missing=missing)
                    meant = first_look_alike(labels) if table.column(name) in loose else np.arange(labels.size)
                    wanted = meant[labels.index(label, f"{name} called")]
                    outcome = _OPERATIONS[type(test)](meant[codes], wanted)
                    return rearranged(table.column(name), np.where(codes < 0, np.nan, outcome))
                case ast.Constant(int() | float() as number) if abs(number) < 1e308:
                    return np.float64(number)
            operation, operands = _operation(node)
            values = list(map(value, operands))
            result = operation(*values) if len(values) == 1 else functools.reduce(operation, values)
            return result if result.dtype.kind == "f" else np.where(np.isnan(sum(values)), np.nan, result)

        with np.errstate(all="ignore"):
            result = value(self._tree)
        values = np.asarray(result) if np.ndim(result) else rearranged("", np.full(len(table), result))
        if (wrong := np.isinf(values) if missing else ~np.isfinite(values)).any():
            row = rearranged("", np.arange(len(table), dtype=float))[wrong.argmax()]
            raise table.error(int(row), f"{self.text} is {values[wrong.argmax()]}, not a finite number")
        return values


def _operation(node: ast.expr) -> tuple[Any, list[ast.expr]]:
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATIONS:
            return _OPERATIONS[type(op)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATIONS:
            return _OPERATIONS[type(sign)], [operand]
        case ast.BoolOp(connective, operands):
            return _OPERATIONS[type(connective)], operands
        case ast.Call(ast.Name(name), [operand], []) if name in _OF_ONE:
            return _OF_ONE[name], [operand]
        case ast.Call(ast.Name(name), [_, _, *_] as operands, []) if name in _OF_SEVERAL:
            return _OF_SEVERAL[name], list(operands)
    raise SettingError(
        f"A formula cannot contain {ast.unparse(node)}. It takes columns, numbers, + - * / ** % //, comparisons, "
        f"and, or, not, and the functions {', '.join([*_OF_SEVERAL, *_OF_ONE])}."
    )


def _phrases(columns: list[str]) -> list[str]:
    """Patterns for names such as "Offer cost (€)", with or without the unit, that are no arithmetic. Longest first."""
    names = {name for column in columns for name in (column, re.sub(r"\s*[(\[].*", "", column))}
    phrases = sorted((name for name in names if re.search(r"\w(\s+\w|\s*[(\[?])", name)), key=len, reverse=True)
    return [rf"(?<!\w){re.escape(phrase)}(?!\w)" for phrase in phrases]


def _parse(text: str, table: Table) -> ast.expr:
    if text in table.columns or re.fullmatch(r"\s*[^\W\d][\w ]*", text):
        return ast.Name(text)
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match["text"]:
            return match[0]
        quoted[name := f"_quoted_{len(quoted)}"] = match[0].strip("`")
        return name

    try:
        if len(text) > _LONGEST:
            raise SyntaxError(f"it has over {_LONGEST} characters")
        pattern = "|".join([r"""(?P<text>'[^']*'|"[^"]*")""", "`[^`]+`", *_phrases(table.columns)])
        tree = ast.parse(re.sub(pattern, stand_in, text, flags=re.IGNORECASE).strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise SettingError(
            f"{text!r:.200} is not a column of {table.name}, nor a formula: {error.args[0]}. "
            f"The columns are {', '.join(table.columns):.500}."
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree
