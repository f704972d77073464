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


def split_pair(pair: str, form: str = "name=value, as in alpha=0.1") -> tuple[str, str]:
    """The name and the text of `name=value`. `form` shows the user what was expected."""
    name, equals, text = pair.partition("=")
    if not equals or not name.strip():
        raise SettingError(f"{pair!r} must have the form {form}.")
    return name.strip(), text


def assignments(pairs: Iterable[str] | None, read: Callable[[str], Any] = literal) -> dict[str, Any]:
    """`name=value` pairs as keyword arguments."""
    values = {}
    for name, text in map(split_pair, pairs or ()):
        keyword = name.replace("-", "_")
        if keyword in values:
            raise SettingError(f"{keyword} is given twice.")
        values[keyword] = read(text)
    return values
