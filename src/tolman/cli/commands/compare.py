from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tolman
from tolman.cli import options
from tolman.cli.output import finish, prepare
from tolman.core.errors import SettingError, settings_of
from tolman.core.parsing import literals
from tolman.report.writing import require_page_name


def compare(
    problems: Annotated[list[str], Argument(help="Problems, or one experiment.toml.", show_default=False)],
    agent: Annotated[list[str] | None, Option(help="An agent to compare. Repeat it for each.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUES", help="Values to try in each agent that has the setting: alpha=0.1,0.5."),
    ] = None,
    seeds: Annotated[int | None, options.Count("How many seeds. By default 30.")] = None,
    seed: Annotated[int | None, Option(help="The first of them. By default 0.")] = None,
    steps: Annotated[int | None, options.Count("The steps of each run. By default a million.")] = None,
    discount: options.Discount = None,
    time_limit: options.TimeLimit = None,
    metric: Annotated[str | None, Option(help="policy_value, the default, or total_reward.")] = None,
    workers: Annotated[int | None, Option(help="Local processes. By default one for each core.")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on instead.")] = None,
    with_: options.With = None,
    as_json: options.Json = False,
    out: Annotated[Path | None, Option("--output", "-o", help="The folder of results, to add to or resume.")] = None,
    reuse: Annotated[bool, Option("--reuse", help="Keep a simulator's stored runs: its inputs are unchanged.")] = False,
    report: options.Report = None,
) -> None:
    """Run problems × agents × settings × seeds, and say which agent is better."""
    from tolman.experiments.jobs import read_file

    if out and report and report.parent.resolve() == out.resolve() and not out.exists():
        require_page_name(report)  # its folder is yet to be made
    else:
        prepare(None, report, inputs=problems)
    arguments: dict[str, Any] = {"problems": [(name, options.problem_options(with_)) for name in problems]}
    if problems[0].endswith(".toml"):
        if len(problems) > 1 or with_ or (settings and not agent):
            raise SettingError("An experiment's file names its own problems, options and settings.")
        arguments = {"problems": None, **read_file(problems[0])}
    given = options.given(agents=agent and _with_settings(agent, settings), seeds=seeds, seed=seed, steps=steps)
    given |= options.given(discount=discount, time_limit=time_limit, metric=metric, out=out)
    arguments.setdefault("agents", None)
    found = tolman.compare(**arguments | given, reuse=reuse, workers=workers, cluster=cluster)
    finish(found, as_json, report=report, extra={"summary": found.summary.to_dicts()})


def _with_settings(agents: list[str], pairs: list[str] | None) -> list[tuple[str, dict[str, Any]]]:
    """Give each agent the settings that it has. One that no agent has goes to all, so that `compare` reports it."""
    from tolman.api.names import AGENTS, agent_builder

    grids: dict[str, list[Any]] = {}
    for pair in pairs or ():
        for name, values in options.agent_settings([pair], tolman.compare, literals).items():
            grids.setdefault(name, []).extend(values)
    known = {agent: settings_of(agent_builder(agent)).keys() for agent in agents if agent in AGENTS}
    unknown = {name for name in grids if not any(name in names for names in known.values())}

    def takes(agent: str, name: str) -> bool:
        return name in unknown or (name in known[agent] if agent in known else agent != "auto")

    return [(agent, {name: grid for name, grid in grids.items() if takes(agent, name)}) for agent in agents]
