from typing import Annotated

from typer import Argument, Option

import tolman


def check(
    subject: Annotated[str, Argument(help="Your problem or agent, as file.py:name.", show_default=False)],
    problem: Annotated[str | None, Option(help="The problem to try an agent on.")] = None,
) -> None:
    """Try your own problem or agent, and have its mistakes explained."""
    print(tolman.check(subject, problem))
