from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tolman
from tolman.cli import options
from tolman.cli.output import finish, prepare, require_table_name
from tolman.core.errors import SettingError
from tolman.core.parsing import by_name, literal, split_pair
from tolman.core.user_code import is_address, resolve

_SEVERAL = "columns, with commas. * is a wildcard."
Limits = Annotated[
    list[str] | None, Option("--limit", metavar="COLUMN=LOW:HIGH", help="Leave out rows beyond these, as in z=0.4: .")
]


def identify(
    recordings: Annotated[list[Path], Argument(help="Tables with a row for each sample.", show_default=False)],
    state: Annotated[str | None, options.Columns(f"The state's {_SEVERAL}")] = None,
    control: Annotated[str | None, options.Columns(f"The control's {_SEVERAL}")] = None,
    time: Annotated[str | None, options.Column("The column of times. By default t or time.")] = None,
    episode: Annotated[str | None, options.Column("The column that tells recordings in one file apart.")] = None,
    ignore: Annotated[str | None, options.Columns("Columns that play no part, with commas.")] = None,
    dt: Annotated[float | None, Option(help="The time between rows.")] = None,
    limits: Limits = None,
    features: Annotated[str, Option(help="linear, friction, polynomial, radial, local, or file.py:name.")] = "auto",
    degree: Annotated[int | None, Option(help="Of polynomial features.")] = None,
    centres: Annotated[int | None, Option(help="How many radial features or local models.")] = None,
    bandwidth: Annotated[float | None, Option(help="Their width, in distances between centres.")] = None,
    penalty: Annotated[float | None, Option(help="The ridge penalty. By default it is chosen.")] = None,
    lags: Annotated[str, Option(metavar="N", help="How many past steps are inputs.")] = "auto",
    delay: Annotated[int | None, Option(help="The dead time in steps, or -1 if a control acts in its own row.")] = None,
    stride: Annotated[str, Option(metavar="N", help="How many rows one step spans.")] = "auto",
    horizon: Annotated[int | None, options.Count("How many rows ahead a model is judged.")] = None,
    rigid_body: Annotated[
        bool, Option("--rigid-body", help="The state is position, quaternion (w first), world velocity and body rates.")
    ] = False,
    gravity: Annotated[float | None, Option(help="Along the third axis. By default ±9.81, whichever fits.")] = None,
    substeps: Annotated[int, Option(help="How finely a rigid body is integrated.")] = 1,
    gusts: Annotated[bool, Option("--gusts", help="Keep lasting disturbances out of the parameters.")] = False,
    test: Annotated[
        list[Path] | None,
        Option(help="Another recording, on which to run the model freely. It plays no part in the fit."),
    ] = None,
    free_run: Annotated[Path | None, Option(help="Save the states that are simulated for --test, as a table.")] = None,
    as_json: options.Json = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the model.")] = None,
    report: options.Report = None,
) -> None:
    """From recordings of a machine to a model of its dynamics, with its error on held-out data."""
    from tolman.core.saved import require_own_name

    prepare(output, report, free_run, inputs=[*recordings, features, *(test or ())])
    if free_run is not None and not test:
        raise SettingError("--free-run saves the simulation of another recording: name it with --test.")
    require_table_name(free_run)
    require_own_name(output)
    if output and is_address(features):
        raise SettingError("A saved file holds no code, so a model on your own features cannot be saved.")
    measuring = gusts or substeps > 1  # physical parameters are those of one row's step
    model = tolman.identify(
        [str(path) for path in recordings],
        state=state,
        control=control,
        time=time,
        episode=episode,
        ignore=ignore,
        dt=dt,
        limits=by_name(map(_limit, limits or ())),
        features=resolve(features),
        degree=degree,
        centres=centres,
        bandwidth=bandwidth,
        penalty=penalty,
        lags=0 if lags == "auto" and (measuring or is_address(features)) else literal(lags),
        delay=delay,
        stride=1 if stride == "auto" and measuring else literal(stride),
        horizon=horizon,
        rigid_body=rigid_body,
        gravity=gravity,
        substeps=substeps,
        gusts=gusts,
    )
    if test:
        model = model.tested([str(path) for path in test], episode=episode, time=time)
    if free_run is not None and model.test is not None:
        from tolman.core.export import frame, write_table

        write_table(free_run, frame(dict(zip(model.state_names, model.test.simulated.T, strict=True))))
    finish(
        model, as_json, output, report, save=model.save, extra=model.test and {"test_rms": model.test.rms().tolist()}
    )


def _limit(text: str) -> tuple[str, Any]:
    form = "column=low:high, as in motor*=0:65535 or z=0.4: "
    name, span = split_pair(text, form)
    if span.count(":") != 1:
        raise SettingError(f"{text!r} must have the form {form}.")
    return name, tuple(literal(end) if end.strip() else None for end in span.split(":"))
