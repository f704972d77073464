import functools
from typing import Annotated, Any

from typer import Argument

import tolman
from tolman.cli import model_options, options
from tolman.cli.log_options import MEASURING, READING, adding
from tolman.cli.output import finish, prepare
from tolman.core.errors import SettingError
from tolman.core.formats import is_table

scoring_on_either = functools.partial(adding, READING | MEASURING | model_options.ONLY_IN_A_MODEL)


@scoring_on_either
def evaluate(
    policy: Annotated[
        str, Argument(help="A table, a saved policy or run, file.py:name, or `random`.", show_default=False)
    ],
    problem: Annotated[str, Argument(help="A problem, as for solve and train, or a log.", show_default=False)],
    discount: options.Discount = None,
    horizon: Annotated[int | None, options.Count("Count only so many steps.")] = None,
    average: model_options.Average = False,
    terminal: model_options.Terminal = None,
    episodes: Annotated[int | None, options.Count("Simulate so many episodes, even if there is a model.")] = None,
    seed: options.Seed = 0,
    with_: options.With = None,
    masks: options.Masks = None,
    as_json: options.Json = False,
    report: options.Report = None,
    **reading: Any,
) -> None:
    """How good a policy is: exactly given a model, and else with an interval. On a log, its gain over practice."""
    prepare(None, report, inputs=[policy, problem, reading.get("rewards"), *(with_ or ())])
    given = model_options.load_options(reading) | options.problem_options(with_, masks)
    source, given = (problem, given) if _is_log(problem, given) else (tolman.load(problem, **given), {})
    asked: dict[str, Any] = {"discount": discount, "horizon": horizon, "episodes": episodes, "seed": seed}
    asked["terminal"] = model_options.terminal_values(terminal)
    for name in given.keys() & {*asked, "average", "policy", "problem"}:
        raise SettingError(f"With a table, give {name} as an argument of its own, and not in --with.")
    found = tolman.evaluate(policy, source, average=average, **asked, **given)
    is_exact = isinstance(found, tolman.Evaluation) and found.exact
    extra = {name: getattr(found, name) for name in ("measures", "notes")} if as_json and is_exact else None
    finish(found, as_json, report=report, extra=extra)


def _is_log(problem: str, given: dict[str, Any]) -> bool:
    if not is_table(problem):
        return False
    from tolman.data.columns import is_log

    return is_log(problem, given)
