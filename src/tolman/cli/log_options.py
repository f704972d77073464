"""The options that say how to read a log, which `improve`, `fit-q` and `evaluate` share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from tolman.cli.options import Column, Columns
from tolman.core.errors import SettingError
from tolman.core.parsing import literal, literals

_OPTIONS = {
    "state": ("COLUMNS", "The state's column, or several with commas."),
    "action": ("COLUMNS", "The action's column."),
    "next_state": ("COLUMNS", "The next state's. Without it, the next state is the episode's next row."),
    "reward": ("FORMULA", "A column, or a formula such as 'price * sales'."),
    "cost": ("FORMULA", "The same, to be minimised."),
    "episode": ("COLUMNS", "Who or what a row is about."),
    "time": ("COLUMNS", "Numbers or dates that order an episode's rows."),
    "done": ("COLUMN", "True where an episode ended, and not where it was cut off."),
    "ends": ("HOW", "With no such column: ended, cut-off, or every-row for single decisions."),
    "lagged": ("COLUMNS", "Columns, such as the action's, that are recorded on the following row."),
    "ignore": ("COLUMNS", "Columns that play no part, whatever their names suggest."),
}

READING: dict[str, Any] = {name: Annotated[str | None, Column(text, kind)] for name, (kind, text) in _OPTIONS.items()}
MEASURING: dict[str, Any] = {
    "propensity": Annotated[str | None, Column("The chance with which the logged action was taken.")],
    "negative_control": Annotated[str | None, Column("A quantity that the action cannot affect.", "FORMULA")],
    "bins": Annotated[list[str] | None, Column("Group numbers into N ranges, or at edges: age=40,65.", "[COLUMN=]N")],
    "outcomes": Annotated[str | None, Columns("Columns that came after the decision, and so cannot have caused it.")],
    "cluster": Annotated[str | None, Columns("Columns, such as a clinic's name, within which errors are correlated.")],
    "randomized": Annotated[bool | None, Option("--randomized", help="The log's actions were assigned at random.")],
    "baseline": Annotated[str | None, Option(metavar="ACTION", help="Measure the gain over this action, or policy.")],
    "holdout": Annotated[float | None, Option(help="The share of the log that measures the gain. By default 0.4.")],
}


def adding(options: dict[str, Any], command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options. Those that the user sets arrive in its `**reading`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        if "bins" in options:
            arguments["bins"] = _bins(arguments["bins"])
        command(**{name: value for name, value in arguments.items() if value is not None or name not in options})

    *own, _ = inspect.signature(command).parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in options.items()]
    vars(run)["__signature__"] = inspect.Signature(own + added)
    return run


measuring_a_gain = functools.partial(adding, READING | MEASURING)


def _bins(texts: list[str] | None) -> Any:
    """`10`, or any number of `mileage=10` and `age=40,65`."""
    bins = {}
    for name, _, how in (text.rpartition("=") for text in texts or ()):
        bins[name] = literals(how.strip(", ")) if "," in how else literal(how)
    if "" in bins and len(bins) > 1:
        raise SettingError("Give --bins one number for all columns, or COLUMN=N for each, but not both.")
    return bins[""] if bins.keys() == {""} else bins or None
