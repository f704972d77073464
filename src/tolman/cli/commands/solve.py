from typing import Any

import tolman
from tolman.cli import model_options, options
from tolman.cli.model_options import reading_a_model
from tolman.cli.output import finish, prepare
from tolman.core.files import require_language


@reading_a_model
def solve(
    problem: options.Problem,
    discount: options.Discount = None,
    horizon: model_options.Horizon = None,
    average: model_options.Average = False,
    terminal: model_options.Terminal = None,
    must_end: model_options.MustEnd = False,
    subject_to: model_options.SubjectTo = None,
    minimize: model_options.Minimize = None,
    method: model_options.Method = "auto",
    tol: model_options.Tol = None,
    with_: options.With = None,
    masks: options.Masks = None,
    as_json: options.Json = False,
    output: options.Output = None,
    report: options.Report = None,
    **reading: Any,
) -> None:
    """From a model to the optimal policy, with a proven error bound."""
    from tolman.api.solving import load_with_measures, solve_model

    prepare(output, report, inputs=[problem, reading.get("rewards"), *(with_ or ()), *(terminal or ())])
    require_language(output or "", is_arithmetic=False)
    limits = model_options.limits(subject_to)
    given = options.problem_options(with_, masks) | model_options.load_options(reading)
    best = solve_model(
        load_with_measures(problem, given, limits),
        discount=discount,
        horizon=horizon,
        average=average,
        terminal=model_options.terminal_values(terminal),
        must_end=must_end,
        subject_to=limits,
        minimize=minimize,
        tol=tol,
        method=method,
    )
    finish(best, as_json, output, report, save=best.save, extra=_besides_scalars(best) if as_json else None)


def _besides_scalars(best: "tolman.Solution") -> dict[str, Any]:
    ends = [str(best.mdp.states.label(s)) for s in best.mdp.terminal.nonzero()[0][:1000].tolist()]
    named = ("measures", "limits", "shadow_prices", "notes")
    return {"terminal_states": ends} | {name: getattr(best, name) for name in named}
