from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tolman
from tolman.cli import model_options, options
from tolman.cli.model_options import reading_a_model
from tolman.cli.output import prepare, print_json, require_table_name
from tolman.core.errors import SettingError
from tolman.core.parsing import assignments, by_name, literals
from tolman.report.wording import figures


@reading_a_model
def what_if(
    problem: options.Problem,
    vary: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B,…", help="Values to try for an option of the problem, the discount or the horizon."),
    ] = None,
    discount: options.Discount = None,
    horizon: model_options.Horizon = None,
    average: model_options.Average = False,
    terminal: model_options.Terminal = None,
    must_end: model_options.MustEnd = False,
    subject_to: Annotated[
        list[str] | None, Option(metavar="MEASURE=A,B,…", help="An upper limit on a measure, or several to try.")
    ] = None,
    minimize: model_options.Minimize = None,
    method: model_options.Method = "auto",
    tol: model_options.Tol = None,
    with_: options.With = None,
    as_json: options.Json = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the table of cases.")] = None,
    **reading: Any,
) -> None:
    """Solve a model for each value of a parameter: the value, how the policy changes, and the loss if it does not."""
    require_table_name(output)
    prepare(output, None, inputs=[problem, reading.get("rewards"), *(with_ or ()), *(terminal or ())])
    varied, limits = assignments(vary, literals), model_options.limits(subject_to, literals)
    if not varied and all(len(values) == 1 for values in limits.values()):
        raise SettingError("Say what to vary, as in --vary penalty=4,9,19.")
    if "start" in varied:
        raise SettingError("The start cannot be varied. `tolman solve -o values.csv` has the value of every state.")
    asked = options.given(discount=discount, horizon=horizon, terminal=model_options.terminal_values(terminal), tol=tol)
    asked |= {"average": average, "must_end": must_end, "minimize": minimize, "method": method}
    asked["subject_to"] = {name: values if len(values) > 1 else values[0] for name, values in limits.items()}
    fixed = {name: [x] if isinstance(x, list) else x for name, x in options.problem_options(with_).items()}
    groups = [varied, asked, fixed, model_options.load_options(reading)]
    cases = tolman.what_if(problem, **by_name(pair for group in groups for pair in group.items()))
    if output:
        from tolman.core.export import write_table

        write_table(output, cases)
    if as_json:
        print_json({"cases": cases.to_dicts()})
    else:
        _print_table(cases.columns, cases.rows())
        print("The loss and the changes are from the first row's policy." + f" Saved: {output}" * bool(output))


def _print_table(header: list[str], rows: list[tuple[Any, ...]]) -> None:
    cells = [[figures(x) if isinstance(x, float) else "-" if x is None else str(x) for x in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    for row in [header, *cells]:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
