import contextlib
import sys
import warnings
from os.path import relpath
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import tolman
from tolman.cli import options
from tolman.cli.output import finish, prepare, print_json
from tolman.core.errors import FileError, SettingError
from tolman.core.files import unused_name


def train(
    problem: options.Problem,
    agent: Annotated[str, Argument(help="An agent's name (see `tolman list`), or file.py:name.")] = "auto",
    named_agent: Annotated[str | None, Option("--agent", help="The same, as an option.")] = None,
    steps: Annotated[int | None, options.Count("How many steps to learn for. By default a million.")] = None,
    seconds: Annotated[float | None, Option(help="Stop after so much time. Without --steps, only then.")] = None,
    target: Annotated[float | None, Option(help="Stop once the policy's mean return reaches this.")] = None,
    evaluation_episodes: Annotated[
        int | None, options.Count("How many fresh episodes score the policy, and as many random play.")
    ] = None,
    settings: options.Set = None,
    discount: options.Discount = None,
    time_limit: options.TimeLimit = None,
    seed: options.OptionalSeed = None,
    resume: Annotated[Path | None, Option(help="Go on from a run that was saved with -o.")] = None,
    with_: options.With = None,
    masks: options.Masks = None,
    as_json: options.Json = False,
    output: options.Output = None,
    report: options.Report = None,
) -> None:
    """From a simulator to a learned policy. Ctrl-C, SIGTERM or a failure keeps the run."""
    if named_agent and agent not in ("auto", named_agent):
        raise SettingError(f"Name one agent, not both {agent} and {named_agent}. `tolman compare` takes several.")
    agent = named_agent or agent
    prepare(output, report, inputs=[problem, agent, *(with_ or ()), *(settings or ())])
    prepare(None, report, inputs=[resume])
    given = options.agent_settings(settings, tolman.train)
    loaded = tolman.load(problem, **options.problem_options(with_, masks))
    plan: dict[str, Any] = {
        "steps": steps,
        "discount": discount,
        "time_limit": time_limit,
        "seed": seed,
        "resume": resume,
    }
    plan |= {"seconds": seconds, "target": target, "evaluation_episodes": evaluation_episodes}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Interrupted")
            run = tolman.train(loaded, agent, out=output, **plan, **given)
    except BaseException as error:
        if isinstance(unfinished := getattr(error, "run", None), tolman.Run) and unfinished.steps:
            _keep(unfinished)
        raise
    if run.interrupted:
        _keep(run)
        if as_json:
            print_json(run.scalars())
        raise Exit(130)
    names = "policy_value", "optimal_value", "mean_return", "random_return", "beats_random", "evaluation_steps"
    scores = options.given(**{name: getattr(run, name) for name in names})
    finish(run, as_json, output, report, save=lambda _: None, extra=scores)


def _keep(run: "tolman.Run") -> None:
    """Save a run that has no file yet, and say how to go on. A failure here must not hide why the run stopped."""
    from tolman.api.keeping import INTERRUPTED

    path = run.path or unused_name(INTERRUPTED)
    try:
        if run.path is None:
            run.save(path)
        message = f"Stopped after {run.steps:,} steps. To go on, add --resume {relpath(path)} and drop --steps."
    except FileError as error:
        message = f"Stopped after {run.steps:,} steps. {error}"
    with contextlib.suppress(OSError):  # after SIGHUP there is no terminal
        print(message, file=sys.stderr)
