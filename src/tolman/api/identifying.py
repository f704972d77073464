"""The verb `identify`."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from tolman.core.aliases import TableLike
from tolman.core.arrays import Floats
from tolman.core.errors import SettingError, flag, number, pick, whole
from tolman.core.rigid import GRAVITY
from tolman.data.layout import matching
from tolman.models import selection
from tolman.models.dynamics import Dynamics
from tolman.models.fitting import ModelSpec
from tolman.models.identification import identified
from tolman.models.reading import Limits, read_recordings
from tolman.models.screening import screened


def identify(
    states: ArrayLike | TableLike | Sequence[ArrayLike | TableLike],
    controls: ArrayLike | Sequence[ArrayLike] | None = None,
    *,
    state: str | Sequence[str] | None = None,
    control: str | Sequence[str] | None = None,
    episode: str | Sequence[str] | None = None,
    time: str | Sequence[str] | ArrayLike | None = None,
    ignore: str | Sequence[str] | None = None,
    dt: float | None = None,
    limits: Limits | None = None,
    features: str | Callable[[Floats, Floats], ArrayLike] = "auto",
    degree: int | None = None,
    centres: int | None = None,
    bandwidth: float | None = None,
    penalty: float | None = None,
    lags: int | Literal["auto"] = 0,
    delay: int | None = None,
    stride: int | Literal["auto"] = 1,
    horizon: int | None = None,
    rigid_body: bool = False,
    gravity: float | None = None,
    substeps: int = 1,
    gusts: bool = False,
) -> Dynamics:
    """Fit a Gaussian model of a machine's next state to recordings, and measure it on held-out data.

    A setting that is None or "auto" is chosen by the held-out error of short roll-outs and long free runs. Faults in
    the data warn, and so does a poor fit.

    Parameters
    ----------
    states
        A (T + 1, n) array for each recording. Or tables, with a row for each state and the control applied from it.
    controls
        With arrays, a (T, m) array for each recording. A system may have none.
    state, control, episode, time
        With tables, the columns that have these roles. By default they are found by their usual names. With arrays,
        `time` may be an array of times for each recording. `control=""` says that there is no control.
    ignore
        With tables, columns that play no part.
    dt
        The time between rows. By default the usual one.
    limits
        The possible values of columns, as in {"z": (0.4, None)}. Rows beyond them are left out.
    features
        "linear", "friction", "polynomial", "radial", "local", or a function (x, u) -> a vector.
    degree
        The degree of polynomial features.
    centres, bandwidth
        How many radial features or local models, and their width in distances between centres.
    penalty
        The ridge penalty, on standardised features. A model with a given penalty is not refined on free runs.
    lags
        How many earlier states and controls are inputs.
    delay
        The dead time: how many steps pass before a control has any effect. -1 says that it acts on the state of its
        own row. By default it is chosen if the lags are. Otherwise it is 0, or if -1 fits far better, is asked for.
    stride
        How many rows one step of the model spans.
    horizon
        How many rows ahead the model is judged.
    rigid_body
        Whether the state is position, quaternion (w first), world velocity and body rates. The model then regresses
        the body-frame accelerations, and integrates them.
    gravity, substeps
        For a rigid body: gravity along the third axis, by default ±9.81, and the integration steps in each step.
    gusts
        Whether to allow for autocorrelated disturbances, which bias the parameters under feedback.

    Returns
    -------
    Dynamics
        The model, for `predict` and `simulate`, or as the dynamics of `lqr` and `optimize_trajectory`.

    Examples
    --------
    >>> import numpy as np
    >>> import tolman
    >>> push = np.random.default_rng(0).normal(size=200)
    >>> log = {"t": np.arange(200) / 50, "x": np.r_[0, 0.5 * push[:-1].cumsum()], "push": push}
    >>> model = tolman.identify(log, state="x", control="push")
    >>> model.features, round(model.dt, 3), round(model.parameters["change in x"]["push"], 3)
    ('linear', 0.02, 0.5)
    """
    if not flag("rigid_body", rigid_body) and (gravity is not None or substeps != 1):
        raise SettingError("gravity and substeps are settings of a rigid body: add rigid_body.")
    base = ModelSpec(
        centres=None if centres is None else whole("centres", centres, 1),
        substeps=whole("substeps", substeps, 1, 100),
        gusts=flag("gusts", gusts),
        differences=not (rigid_body or callable(features)),
    )
    if delay is not None and whole("delay", delay, -1, 1000) > 0 and rigid_body:
        raise SettingError("A rigid body has no dead time of its own. Give it as many lags.")
    if features == "friction" and (lags == 0 or rigid_body):
        raise SettingError("Friction depends on the last change of each state, so it needs lags, and no rigid body.")
    if penalty is None and (gusts or substeps > 1):
        penalty = 0.0  # these are asked for to measure parameters, which any penalty would bias
    gravities = [GRAVITY, -GRAVITY] if gravity is None else [number("gravity", gravity)]
    search = selection.SearchSpace(
        base,
        features=_features(features, degree, bandwidth or centres, physical=rigid_body or gusts),
        degrees=selection.DEGREES if degree is None else [whole("degree", degree, 1, 20)],
        bandwidth=None if bandwidth is None else number("bandwidth", bandwidth, 0, above=True),
        penalties=selection.PENALTIES if penalty is None else [number("penalty", penalty, 0)],
        lags=selection.LAGS if lags == "auto" else [whole("lags", lags, 0, 100)],
        delay=None if delay is None and lags == "auto" and not rigid_body else int(delay or 0),
        strides=selection.STRIDES if stride == "auto" else [whole("stride", stride, 1)],
        gravities=[*gravities] if rigid_body else [None],
        delay_is_assumed=delay is None and lags != "auto",
    )
    if "local" in search.features and (gusts or substeps > 1):
        raise SettingError("Local features cannot be fitted with gusts or substeps.")
    dt = None if dt is None else number("dt", dt, 0, above=True)
    roles = {"state": state, "action": control, "episode": episode, "time": time, "ignore": ignore}
    recordings = read_recordings(states, controls, roles, dt, limits or {})
    limited = [name for pattern in limits or {} for name in matching(pattern, recordings.columns)]
    horizon = None if horizon is None else whole("horizon", horizon, 1)
    model = identified(screened(recordings, trusted=limited), search, horizon)
    for note in model.notes:
        warnings.warn(note, stacklevel=2)
    return model


def _features(features: Any, degree: int | None, radial: float | None, *, physical: bool) -> list[Any]:
    """The kinds to try. A setting that only some kinds have picks those, and the physical settings pick linear."""
    if callable(features):
        return [features]
    pick("kind of features", features, dict.fromkeys(("auto", *selection.FEATURES)))
    implied = ["polynomial"] * (degree is not None) + ["radial", "local"] * (radial is not None)
    if features == "auto":
        return implied or (["linear"] if physical else list(selection.FEATURES))
    if implied and features not in implied:
        raise SettingError("degree is for polynomial features, and centres and bandwidth for radial and local ones.")
    return [features]
