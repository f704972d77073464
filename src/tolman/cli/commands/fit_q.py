from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tolman
from tolman.cli import options
from tolman.cli.options import Column, Columns
from tolman.cli.output import finish, prepare


def fit_q(
    log: Annotated[Path, Argument(help="A table with a row for each step.", show_default=False)],
    regressor: Annotated[str, Option(help="trees, knn or svr.")] = "trees",
    discount: Annotated[float, Option(help="What a reward one step later is worth.")] = 0.99,
    iterations: Annotated[int | None, options.Count("By default, enough for the discount.")] = None,
    alpha: Annotated[float, Option(help="The share of the way to its target that a label goes.")] = 1.0,
    state: Annotated[str | None, Columns("The state's, with commas between them.")] = None,
    action: Annotated[str | None, Columns("The action's.")] = None,
    reward: Annotated[str | None, Column("The reward's.")] = None,
    cost: Annotated[str | None, Column("The cost's, in place of a reward.")] = None,
    next_state: Annotated[str | None, Columns("The next state's. Without them, the episode's next row.")] = None,
    episode: Annotated[str | None, Column("The one that tells episodes apart.")] = None,
    time: Annotated[str | None, Columns("Numbers or dates that order an episode's rows.")] = None,
    done: Annotated[str | None, Column("The one that marks a step that ended its episode.")] = None,
    ends: Annotated[str | None, Column("With no such column: ended, cut-off or every-row.", "HOW")] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    output: options.Output = None,
    report: options.Report = None,
) -> None:
    """From a log whose states are measurements to a policy, by fitted Q-iteration."""
    from tolman.learning.policies import require_own_format

    prepare(output, report, inputs=[log])
    require_own_format(output)
    found = tolman.fit_q(
        log,
        regressor,
        discount=discount,
        iterations=iterations,
        alpha=alpha,
        seed=seed,
        state=state,
        action=action,
        reward=reward,
        cost=cost,
        next_state=next_state,
        episode=episode,
        time=time,
        done=done,
        ends=ends,
    )
    finish(found, as_json, output, report)
