"""Reads values, and `name=value` pairs, as people type them."""

import ast
import re
from collections.abc import Callable, Iterable
from typing import Any

from tolman.core.errors import SettingError

_WORDS = {"none": None, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")


def python_literal(text: Any) -> Any:
    """The value of a Python literal, such as `3` or `(0, 'a')`. Anything else is returned as it is."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):  # the last two: nested too deeply
        return text


def literal(text: str) -> Any:
    """A typed value: a number, true or false (or yes, no, on, off), none, a list or a dict, and otherwise text."""
    text = text.strip()
    if _THOUSANDS.fullmatch(text):
        return int(text.replace(",", ""))
    return _WORDS.get(text.lower(), python_literal(text))


def literals(text: str) -> list[Any]:
    """`4,9,19`, `lifo,fifo`, or a Python list. Commas always part values, so `100,200` is two."""
    whole = literal(text)
    return whole if isinstance(whole, list) else [literal(part) for part in text.split(",")]


def split_pair(pair: str, form: str = "name=value, as in alpha=0.1", at_last: bool = False) -> tuple[str, str]:
    """The name and the text of `name=value`. `form` shows the user what was expected.

    With `at_last` it is the name that may hold an `=`, and not the value.
    """
    name, equals, text = pair.rpartition("=") if at_last else pair.partition("=")
    if not equals or not name.strip():
        raise SettingError(f"{pair!r} must have the form {form}.")
    return name.strip(), text


def assignments(pairs: Iterable[str] | None, read: Callable[[str], Any] = literal) -> dict[str, Any]:
    """`name=value` pairs as keyword arguments."""
    return by_name((name.replace("-", "_"), read(text)) for name, text in map(split_pair, pairs or ()))


def by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """As `dict`, but a name that comes twice is refused."""
    values = {}
    for name, value in pairs:
        if name in values:
            raise SettingError(f"{name} is given twice.")
        values[name] = value
    return values
