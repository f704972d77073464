"""The options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from tolman.core.errors import SettingError
from tolman.core.parsing import assignments, literal

_READING = "Reading a table"


def count(text: str | int) -> int:
    """A whole number as people type it: 1000000, 1e6, 1_000_000 or 1,000,000."""
    value = literal(str(text))
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1 != 0:
        raise BadParameter(f"{text!r} is not a whole number.")
    return int(value)


def agent_settings(
    pairs: list[str] | None, verb: Callable[..., Any], read: Callable[[str], Any] = literal
) -> dict[str, Any]:
    """The settings from `--set`. An argument of the verb itself is refused, since it has its own option."""
    settings = assignments(pairs, read)
    for name in settings:
        if name in inspect.signature(verb).parameters:
            raise SettingError(f"{name} is not a setting of the agent. Use --{name.replace('_', '-')}, or see --help.")
    return settings


def given(**values: Any) -> dict[str, Any]:
    """The options that were not left out."""
    return {name: value for name, value in values.items() if value is not None}


def Column(help: str, metavar: str = "COLUMN") -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel=_READING)


def Columns(help: str) -> Any:
    return Column(help, "COLUMNS")


def Count(help: str) -> Any:
    return Option(parser=count, metavar="N", help=help, show_default=False)


Problem = Annotated[str, Argument(help="A built-in name, a Gymnasium id, a file, or file.py:name.", show_default=False)]
With = Annotated[
    list[str] | None, Option("--with", metavar="NAME=VALUE", help="An option of the problem, such as size=100.")
]
Set = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting, such as alpha=0.1.")]
Masks = Annotated[
    bool | None, Option("--masks/--no-masks", help="Honour the environment's action masks. On, except for Taxi.")
]
Discount = Annotated[float | None, Option(help="By default the problem's own, or else 0.99.")]
TimeLimit = Annotated[int | None, Count("Cut episodes off at this step.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
OptionalSeed = Annotated[int | None, Option(help="The same seed gives the same result. By default 0.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        help="Save the policy: a table if .csv; exported if .py, .c, .onnx or .sql; else Tolman's own format.",
    ),
]
Report = Annotated[Path | None, Option(help="Write a self-contained HTML page.")]


def problem_options(pairs: list[str] | None, masks: bool | None = None) -> dict[str, Any]:
    if "problem" in (options := assignments(pairs)):
        raise SettingError("--with sets an option of the problem, such as size=100, and not the problem itself.")
    return options | given(masks=masks)
