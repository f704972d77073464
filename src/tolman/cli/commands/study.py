from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tolman.cli import options
from tolman.cli.output import finish, prepare, print_facts, print_json
from tolman.core.errors import FileError, SettingError
from tolman.core.files import replacing, unused_name
from tolman.core.parsing import assignments


def study(
    name: Annotated[str | None, Argument(help="A study, or your own .py file. Leave it out to see them all.")] = None,
    settings: options.Set = None,
    seed: options.OptionalSeed = None,
    copy: Annotated[Path | None, Option(help="Write the study's source to this .py file, to change it.")] = None,
    as_json: options.Json = False,
    report: Annotated[Path | None, Option(help="Where the page goes. Without --json, by default NAME.html.")] = None,
) -> None:
    """Run an experiment from the lectures, and draw it."""
    from tolman import studies

    if name is None and (copy or report or settings):
        raise SettingError(f"Name a study: {', '.join(studies.STUDIES)}.")
    if name is None:
        print_json(studies.STUDIES) if as_json else print_facts("Studies", studies.STUDIES)
    elif copy:
        _copy(studies.source(name), copy)
    else:
        report = report or (None if as_json else unused_name(f"{Path(name).stem}.html"))
        prepare(None, report, inputs=[name])
        given = assignments(settings) | options.given(seed=seed)
        finish(studies.study(name, **given), as_json, report=report)


def _copy(source: str, path: Path) -> None:
    if path.exists() or path.suffix != ".py":
        raise FileError(f"The copy needs a new file whose name ends in .py, and {path} is not one.")
    with replacing(path) as file:
        file.write(source.encode())
    print(f"Change {path}, and run it with: tolman study {path}")
