"""The options that say how to read a model's table and what to optimise, which `solve` and `what-if` share."""

import functools
import re
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from tolman.cli.log_options import READING, adding
from tolman.cli.options import Column, Columns, Count
from tolman.core.errors import SettingError
from tolman.core.parsing import by_name, literal, split_pair

Horizon = Annotated[int | None, Count("Plan for so many steps. By default their sum is plain.")]
Average = Annotated[bool, Option("--average", help="The reward per step or unit of time, in the long run.")]
MustEnd = Annotated[bool, Option("--must-end", help="The best total among the policies that are sure to end.")]
Minimize = Annotated[bool | None, Option("--minimize/--maximize", help="By default a cost is minimised.")]
Method = Annotated[str, Option(help="value-iteration, policy-iteration, linear-programming, …")]
Tol = Annotated[float | None, Option(help="The largest error allowed in any value. By default 1e-6.")]
Terminal = Annotated[
    list[str] | None,
    Option(metavar="STATE=VALUE", help="A state's worth after the horizon. Or a table of values, or file.py:name."),
]
SubjectTo = Annotated[
    list[str] | None, Option(metavar="MEASURE=LIMIT", help="An upper limit on a measure, or on a table's column.")
]

_ALSO_IN_A_LOG: dict[str, Any] = {
    **{name: READING[name] for name in ("state", "action", "reward", "cost", "ignore")},
    "next_state": Annotated[str | None, Columns("The next state's column, or several.")],
    "done": Annotated[str | None, Column("The column that marks outcomes that end the episode.")],
    "time": Annotated[str | None, Column("The column of times or ages, if the model varies with them.")],
}
ONLY_IN_A_MODEL: dict[str, Any] = {
    "start": Annotated[str | None, Column("The state to start in. By default, any that is not terminal.", "STATE")],
    "probability": Annotated[str | None, Column("The probability's column.")],
    "rate": Annotated[str | None, Column("In place of probabilities, the rates of a model in continuous time.")],
    "duration": Annotated[str | None, Column("The length of each step.")],
    "reward_rate": Annotated[str | None, Column("A reward that is paid by the unit of time.")],
    "cost_rate": Annotated[str | None, Column("A cost that is paid by the unit of time.")],
    "rewards": Annotated[str | None, Column("A second table, with the rewards.", "FILE")],
    "measure": Annotated[list[str] | None, Column("A column to add up beside the reward.", "[NAME=]FORMULA")],
}

reading_a_model = functools.partial(adding, _ALSO_IN_A_LOG | ONLY_IN_A_MODEL)


def load_options(reading: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, as `load` takes them."""
    if "measure" not in reading:
        return reading
    named = (re.fullmatch(r"(?:\s*(\w[\w ]*?)\s*=(?!=))?(.*)", text, re.DOTALL) for text in reading.pop("measure"))
    return reading | {"measures": by_name((match[1] or match[2], match[2]) for match in named if match)}


def limits(pairs: list[str] | None, read: Callable[[str], Any] = literal) -> dict[str, Any]:
    """`stockout=0.02`, or `stockout<=0.02`."""
    if low := next((pair for pair in pairs or () if ">=" in pair), None):
        raise SettingError(f"{low} is a lower limit. Negate the measure, or count failures, and give an upper one.")
    split = (split_pair(pair.replace("<=", "="), "measure=limit, as in stockout=0.02") for pair in pairs or ())
    return by_name((name, read(text)) for name, text in split)


def terminal_values(texts: list[str] | None) -> Any:
    """A mapping from states as they were typed, or else the one file or number that was given."""
    if not texts:
        return None
    if len(texts) == 1 and "=" not in texts[0]:
        return literal(texts[0])
    pairs = (split_pair(text, "state=value, as in scrapped=5", at_last=True) for text in texts)
    return by_name((state, float(text) if re.fullmatch(r"[-+]?inf", text) else literal(text)) for state, text in pairs)
