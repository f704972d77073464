"""Shows and saves a command's result."""

import contextlib
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO

import tolman
from tolman.core.errors import FileError
from tolman.core.files import refuse_other_format, require_writable
from tolman.core.formats import EXPORTS, WRITTEN_SUFFIXES, is_table
from tolman.report.writing import require_page_name, summary

_json_stream: ContextVar[TextIO | None] = ContextVar("json_stream", default=None)


def prepare(
    output: Path | None,
    report: Path | None,
    *others: Path | None,
    inputs: Iterable[object] = (),
    also: Sequence[str] = (),
) -> None:
    """Refuse, before the work starts, files that could not be written or that would replace an input or each other.

    `output` is a table or in Tolman's own format, unless it has a suffix in `also`, by default those of exports.
    """
    require_page_name(report)
    read = [file for name in inputs if name for file in _files_named(str(name))]
    paths = [path for path in (output, report, *others) if path]
    written = [path.expanduser().resolve() for path in paths]
    for path, target in zip(paths, written, strict=True):
        require_writable(path)
        if written.count(target) > 1 or (target.exists() and any(map(target.samefile, read))):
            raise FileError(f"Writing {path} would overwrite another file that this command names.")
    if output and output.suffix.lower() not in (also or EXPORTS):
        refuse_other_format(output)


def _files_named(text: str) -> list[Path]:
    """The file in `FILE`, `FILE:name` or `option=FILE`, if there is one."""
    spellings = (name for whole in (text, text.partition("=")[2]) for name in (whole, whole.rpartition(":")[0]))
    return [Path(name) for name in map(os.path.expanduser, spellings) if os.path.isfile(name)]  # noqa: PTH113


def require_table_name(path: Path | None) -> None:
    if path and path.suffix and not is_table(path):
        raise FileError(f"This is saved as a table: {WRITTEN_SUFFIXES}. {path} is none of them.")


def finish(
    result: Any,
    as_json: bool,
    output: Path | None = None,
    report: Path | None = None,
    *,
    save: Callable[[Path], None] | None = None,
    extra: dict[str, Any] | None = None,
) -> None:
    """Save the result's policy, write its report, and print its summary or its scalars."""
    if output:
        (save or result.policy.save)(output)
    if report:
        tolman.write_report(result, report, command=shlex.join(["tolman", *sys.argv[1:]]))
    if as_json:
        print_json(result.scalars() | (extra or {}))
    else:
        headline, facts = summary(result)
        print_facts(
            headline, facts | {name: str(path) for name, path in (("Saved", output), ("Report", report)) if path}
        )


@contextlib.contextmanager
def only_json() -> Iterator[None]:
    """Keep standard output for `print_json`. Whatever the user's own code prints goes to standard error."""
    token = _json_stream.set(sys.stdout)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        _json_stream.reset(token)


def print_json(scalars: dict[str, Any]) -> None:
    """JSON has no ∞ or NaN, so they are null."""
    print(json.dumps(json.loads(json.dumps(scalars), parse_constant=lambda _: None)), file=_json_stream.get())


def print_facts(headline: str, facts: dict[str, str]) -> None:
    width = max(map(len, facts), default=0)
    print(headline, *(f"  {name:<{width}}  {text}" for name, text in facts.items()), sep="\n")
