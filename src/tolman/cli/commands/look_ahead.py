from typing import Annotated

from typer import Argument

import tolman
from tolman.cli import options
from tolman.cli.output import finish, prepare


def look_ahead(
    problem: options.Problem,
    values: Annotated[str, Argument(help="A table with the state's columns and `value`, such as a saved policy.")],
    discount: options.Discount = None,
    with_: options.With = None,
    as_json: options.Json = False,
    output: options.Output = None,
    report: options.Report = None,
) -> None:
    """From a model and a value for each state to the policy that acts on them, scored exactly."""
    from tolman.data.values import load_values
    from tolman.problems.problem import model_of

    prepare(output, report, inputs=[problem, values, *(with_ or ())])
    mdp = model_of(tolman.load(problem, **options.problem_options(with_)))
    policy = tolman.look_ahead(mdp, load_values(values, mdp), discount=discount)
    finish(tolman.evaluate(policy, mdp, discount=discount), as_json, output, report, save=policy.save)
