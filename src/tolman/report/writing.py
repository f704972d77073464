"""Finds the module that describes a result. Each has `summary(result)`, which is cheap, and `page(result)`."""

import importlib
from pathlib import Path
from typing import Any, TypeAlias

from tolman.core.errors import FileError, SettingError
from tolman.core.files import PathLike, require_writable

Summary: TypeAlias = tuple[str, dict[str, str]]
"""The answer in a sentence, and the facts behind it."""


def summary(result: Any) -> Summary:
    found: Summary = _describer(result).summary(result)
    return found


def write_report(result: Any, path: PathLike, *, command: str | None = None) -> None:
    """Write one self-contained HTML page about the result of any verb, and the `command` that gives it again."""
    require_writable(path)
    require_page_name(path)
    describer = _describer(result)
    from tolman.report.style import styled

    with styled():
        describer.page(result).save(path, command)


def require_page_name(path: PathLike | None) -> None:
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise FileError(f"A report is a web page. Name it {Path(path).with_suffix('.html')}, not {path}.")


def _describer(result: Any) -> Any:
    """A result of class `Run` is described by `results/run.py`."""
    name = f"tolman.report.results.{type(result).__name__.lower()}"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise SettingError(f"There is no report for a {type(result).__name__}.") from None
