"""From screened recordings to a model, with its held-out error and what a user should know of the data."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tolman.core.arrays import Floats
from tolman.core.errors import ProblemError, SettingError
from tolman.core.progress import progress
from tolman.core.quaternions import turn_between
from tolman.core.rigid import ATTITUDE, POSITION, RATES, RIGID_STATE, VELOCITY
from tolman.jit.threads import one_blas_thread
from tolman.models.candidates import Candidate
from tolman.models.causality import causality
from tolman.models.dynamics import Dynamics
from tolman.models.free_run import FreeRun
from tolman.models.recordings import Recordings
from tolman.models.screening import quaternion_in, unexcited
from tolman.models.selection import ModelSelection, SearchSpace
from tolman.models.transitions import spread

_MOST_STARTS, _MOST_STEPS = 5000, 200_000  # the samples on which the reported errors and covariance rest
_POOR, _CORRELATED = 0.5, 0.5  # the error of a free run, and the autocorrelation of the residuals
_FAIR = 0.1  # the error of a free run that needs no remedy
_RIGID_COLUMNS = "position (3), the quaternion w, x, y, z, velocity in the world's frame (3) and body rates (3)"


def identified(recordings: Recordings, search: SearchSpace, horizon: int | None) -> Dynamics:
    n, m = len(recordings.state_names), len(recordings.control_names)
    needed = (1 + search.lags[0]) * (n + m) + 2
    if (count := len(recordings.rows(search.lags[0] * search.strides[0], search.strides[0]))) < needed:
        raise ProblemError(
            f"The recordings have {count:,} usable steps, and a model of {n} states and {m} controls needs at least "
            f"{needed}. {' '.join(recordings.notes)}".strip()
        )
    if search.gravities != [None]:
        recordings = _as_rigid_body(recordings)
    elif (first := quaternion_in(recordings.states)) is not None:
        q = recordings.states[:, first : first + 4]
        if (q @ q.mean(axis=0) > 0).all():  # otherwise it turns fully, and both signs are in the data
            search = replace(search, base=replace(search.base, quaternion=first, side=tuple(q.mean(axis=0).tolist())))
    with one_blas_thread(), progress("Choosing a model", None) as show:
        cause = causality(recordings)
        selection = ModelSelection(recordings, search, cause, horizon, show)
        best, folds = selection.choose(), selection.folds
        spec, (fitter, regression) = best.spec, best.final
        if spec.gusts or spec.substeps > 1:  # the search leaves these out
            best = Candidate(spec, fitter, folds, next(fitter.fold_fits(folds, [spec.penalty])))
        errors = best.errors(spread(folds.starts, _MOST_STARTS), folds.horizon // spec.stride)
        predicted, recorded = fitter.steps.predicted(fitter.stepper(regression), spread(fitter.rows, _MOST_STEPS), 1)
        residuals, unknown = (recorded - predicted)[:, 1], dict(unexcited(recordings))
    notes = [f"The control {name} is not excited ({why}), so its effect is unknown." for name, why in unknown.items()]
    if faults := " ".join(_faults(selection, best, errors.ratio(), residuals)):
        notes.append(f"{faults} Try {'; or '.join(_remedies(recordings, search))}.")
    if cause.same_row and search.delay_is_assumed and selection.uses_free_runs and best.free_run_error > _FAIR:
        _ask_about_same_row(recordings, search, horizon, best.free_run_error)
    return Dynamics(
        spec=spec,
        regression=regression,
        covariance=np.atleast_2d(np.cov(residuals.T)),
        held_out=errors,
        held_out_by=folds.description,
        trials=selection.trials(),
        free_run_error=best.free_run_error if selection.uses_free_runs else None,
        free_run_rows=folds.length,
        feedback=selection.feedback,
        state_range=recordings.state_range,
        control_range=np.array([recordings.controls.min(axis=0), recordings.controls.max(axis=0)]),
        held_out_run=_end_to_end(*best.free_runs) if selection.uses_free_runs else None,
        state_names=recordings.state_names,
        control_names=recordings.control_names,
        mean_state=recordings.states.mean(axis=0),
        mean_control=recordings.controls.mean(axis=0),
        n_steps=len(fitter.rows),
        notes=recordings.notes + notes,
        unexcited=list(unknown),
        test=None,
        _row_time=recordings.dt,
        **recordings.account,
    )


def _ask_about_same_row(recordings: Recordings, search: SearchSpace, horizon: int | None, error: float) -> None:
    """A controller with memory and no added noise leaves the same recordings, so only the user can tell which it is."""
    other = identified(recordings, replace(search, delay=-1, delay_is_assumed=False), horizon).free_run_error
    if other is not None and other < error / 2:
        raise SettingError(
            f"A control seems to act on the state of its own row: read so, the error of free runs is {other:.2g} "
            f"standard deviations, and otherwise {error:.2g}. If it does, give delay=-1. If a controller computed it "
            "from that state, give delay=0."
        )


def _end_to_end(simulated: Floats, measured: Floats) -> FreeRun:
    """Runs of equal length, with a blank row after each."""
    padded = (np.pad(runs, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan) for runs in (simulated, measured))
    return FreeRun(*map(np.concatenate, padded))


def _faults(selection: ModelSelection, best: Candidate, ratio: float, residuals: Floats) -> Iterator[str]:
    """What makes the fit a poor one, if anything does."""
    if selection.must_be_bounded and not best.is_bounded:
        yield "In a long free run the model diverges, and the recordings do not."
    if not ratio < 1:
        yield f'After {best.folds.horizon} rows the model does no better than "nothing changes" on held-out data.'
    elif selection.uses_free_runs and (error := best.free_run_error) > _POOR:
        lasting = np.abs((residuals[1:] * residuals[:-1]).sum(axis=0)) > _CORRELATED * (residuals**2).sum(axis=0)
        if best.fitter.layout.m or (lasting.any() and ratio > _POOR):  # noise or chaos alone is no fault
            yield f"In held-out free runs the model's error is {error:.2g} times the states' standard deviation."


def _remedies(recordings: Recordings, search: SearchSpace) -> Iterator[str]:
    if len(search.lags) == 1:
        yield 'lags="auto", for states that are not measured and for dead time'
    if len(search.features) == 1:
        yield 'features="auto"'
    if len(search.strides) == 1:
        yield 'stride="auto", if one row\'s change is mostly noise'
    if unused := recordings.account.get("unused_columns"):
        yield f"more columns as states or controls (not used: {unused})"
    yield "longer recordings, with larger changes of the controls and every input that acts on the machine"


def _as_rigid_body(recordings: Recordings) -> Recordings:
    X, names = recordings.states, recordings.state_names
    if len(names) != RIGID_STATE:
        raise ProblemError(f"A rigid body's state has 13 columns, not {len(names)}: {_RIGID_COLUMNS}.")
    if recordings.dt is None:
        raise ProblemError("A rigid body needs the time between rows, in seconds: give dt, or a column of times.")
    attitude, length = names[ATTITUDE:VELOCITY], np.linalg.norm(X[:, ATTITUDE:VELOCITY], axis=1)
    if np.median(np.abs(length - 1)) > 0.01 or attitude[3].lower().endswith("w"):
        raise ProblemError(
            f"{', '.join(attitude)} are not a unit quaternion with w first. The order is {_RIGID_COLUMNS}."
        )
    recordings = recordings.without(np.abs(length - 1) > 0.05, "the quaternion's length is not 1")
    return replace(recordings, notes=recordings.notes + list(_disagreements(recordings, recordings.dt or 1.0)))


def _disagreements(recordings: Recordings, dt: float) -> Iterator[str]:
    """The structure integrates velocity and rates, so they must be what moves the position and the attitude."""
    rows = recordings.rows(0, 1)
    X, X_next = recordings.states[rows], recordings.states[rows + 1]
    mean = (X + X_next) / 2
    turns = np.column_stack(turn_between(X[:, ATTITUDE:].T, X_next[:, ATTITUDE:].T))
    if _differ((X_next - X)[:, POSITION:ATTITUDE] / dt, mean[:, VELOCITY:RATES]):
        yield "The velocity does not match the change in position. Is it in the world's frame, and time in seconds?"
    if _differ(turns / dt, mean[:, RATES:]):
        yield "The rates do not match the change in attitude. Are they in rad/s, and is the quaternion's w first?"


def _differ(a: Floats, b: Floats) -> bool:
    return bool(((a - b) ** 2).sum() > 0.4 * (a**2 + b**2).sum() > 0)
