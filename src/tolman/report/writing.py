"""Finds the module that describes a result. Each has `summary(result)`, which is cheap, and `page(result)`."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tolman.core.errors import FileError, SettingError
from tolman.core.files import PathLike, require_writable
from tolman.report.page import Page, rendered
from tolman.report.reading import reading_facts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Summary: TypeAlias = tuple[str, dict[str, str]]
"""The answer in a sentence, and the facts behind it."""


def summary(result: Any) -> Summary:
    headline, facts = _report_module(result).summary(result)
    return headline, facts | reading_facts(result)


def write_report(result: object, path: PathLike, *, command: str | None = None) -> None:
    """Write one self-contained HTML page about a result: the answer first, then pictures and tables.

    Parameters
    ----------
    result
        What any verb returned.
    path
        The page's file, whose name ends in .html. An existing file is replaced.
    command
        The command that reproduces the result, to show at the foot of the page.

    Examples
    --------
    >>> tolman.write_report(tolman.solve("four-by-three"), "grid.html")
    """
    require_writable(path)
    require_page_name(path)
    _page(result).save(path, command)


def summary_text(result: object) -> str:
    """The summary as a command prints it, or the `repr` of a result that has no report."""
    try:
        return listing(*summary(result))
    except SettingError:
        return repr(result)


def listing(headline: str, facts: dict[str, str]) -> str:
    width = max(map(len, facts), default=0)
    return "\n".join([headline, *(f"  {name:<{width}}  {text}" for name, text in facts.items())])


def figures_of(result: object) -> "list[Figure]":
    return [picture["figure"] for picture in _page(result).pictures]


def main_figure(result: object) -> "Figure":
    if not (figures := figures_of(result)):
        raise SettingError(f"The report of this {type(result).__name__} has no picture.")
    return figures[0]


def notebook_html(result: object) -> str | None:
    """The summary and the main picture, or None if the result has no report."""
    try:
        answer, facts = summary(result)
    except SettingError:
        return None
    return rendered("notebook.html", answer=answer, facts=facts, picture=next(iter(_page(result).pictures), None))


def _page(result: object) -> Page:
    module = _report_module(result)
    from tolman.report.style import styled

    with styled():
        made: Page = module.page(result)
    made.facts = {**made.facts, **reading_facts(result)}
    return made


def require_page_name(path: PathLike | None) -> None:
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise FileError(f"A report is a web page. Name it {Path(path).with_suffix('.html')}, not {path}.")


def _report_module(result: Any) -> Any:
    """A result of class `Run`, or of a subclass with no module of its own, is described by `results/run.py`."""
    for cls in type(result).__mro__:
        if importlib.util.find_spec(name := f"tolman.report.results.{cls.__name__.lower()}"):
            return importlib.import_module(name)
    raise SettingError(f"There is no report for a {type(result).__name__}.")
