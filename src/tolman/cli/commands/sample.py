import io
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import tolman
from tolman.cli import options
from tolman.cli.output import prepare, print_facts, print_json, require_table_name
from tolman.core.columns import column_account
from tolman.core.formats import WRITTEN_SUFFIXES
from tolman.report.reading import account_facts
from tolman.report.wording import counted


def sample(
    problem: options.Problem,
    policy: Annotated[str, Option(help="A saved policy or run, or file.py:name.")] = "random",
    episodes: Annotated[int, options.Count("By default 1000.")] = 1000,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    with_: options.With = None,
    masks: options.Masks = None,
    as_json: options.Json = False,
    output: Annotated[Path | None, Option("--output", "-o", help=f"A table: {WRITTEN_SUFFIXES}.")] = None,
) -> None:
    """Write a log of episodes, with a row for each step."""
    from tolman.core.export import write_csv, write_table

    require_table_name(output)
    prepare(output, None, inputs=[problem, policy, *(with_ or ())])
    loaded = tolman.load(problem, **options.problem_options(with_, masks))
    log = tolman.sample(loaded, policy, episodes=episodes, time_limit=time_limit, seed=seed)
    if output:
        write_table(output, log)
    if as_json:
        print_json({"episodes": episodes, "rows": log.height} | column_account(loaded))
    elif output:
        headline = f"Wrote {counted(log.height, 'step')} of {counted(episodes, 'episode')} to {output}."
        print_facts(headline, account_facts(**column_account(loaded)))
    else:
        write_csv(text := io.BytesIO(), log)  # Polars would turn a closed pipe, as in `| head`, into a traceback
        sys.stdout.buffer.write(text.getbuffer())
