"""A candidate model: its fits to each fold's complement, and their errors in short roll-outs and in free runs."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tolman.core.arrays import Floats, Ints
from tolman.models import bases
from tolman.models.bases import Regression
from tolman.models.fitting import Fitter, ModelSpec
from tolman.models.recordings import Recordings
from tolman.models.refinement import SimulationError
from tolman.models.rollout import simulate
from tolman.models.stepping import Stepper
from tolman.models.transitions import PredictionErrors, Transitions, pooled, spread
from tolman.models.validation import Folds, end_to_end

EXACT = 1e-7  # an error that counts as zero
MARGIN = 0.98  # a richer model is taken only if its error is below this share of the simpler one's

_MOST_STEPS = 30_000  # while choosing; the chosen model is fitted to every step
_ONE_STEP_SLACK = 0.005  # a penalty may raise the one-step error by at most this share
_DIVERGED = 1.5  # a free run diverges if it leaves the recorded range by this many times its width
_AMPLIFICATION, _DIVERGED_IF_AMPLIFIED = 1.5, 10.0  # the same, for controls that are amplified by the first factor
_SHRINKAGES = [10.0, 1.0, 0.1, 0.01]
_MOST_WORK, _LONGEST_RUN = 2e8, 50_000  # in refining: multiplications for one Gauss-Newton step, and steps


@dataclass(frozen=True, eq=False)
class Candidate:
    spec: ModelSpec
    fitter: Fitter
    folds: Folds
    fits: dict[int, Regression]  # by the fold that each never saw
    unrefined: "Candidate | None" = None

    def errors(self, starts: Ints, steps: int) -> PredictionErrors:
        """Those of roll-outs in each fold, by the fit that never saw it."""
        fold, stepper = self.folds.of_row[starts], self.fitter.stepper
        return pooled(
            [self.fitter.steps.errors(stepper(fit), starts[fold == k], steps) for k, fit in self.fits.items()]
        )

    @functools.cached_property
    def one_step_error(self) -> float:
        return self.errors(self.folds.step_starts, 1).ratio()

    @property
    def chance(self) -> float:
        """The share of the one-step error that so many weights may gain or lose by chance."""
        return min(_ONE_STEP_SLACK, self.weights / 2 / len(self.fitter.rows))

    def steps_better_than(self, other: "Candidate") -> bool:
        return self.one_step_error < (1 - self.chance) * other.one_step_error

    @functools.cached_property
    def short_error(self) -> float:
        """At the horizon, as a share of that of "nothing changes"."""
        return self.errors(self.folds.starts, self.folds.horizon // self.spec.stride).ratio()

    @property
    def weights(self) -> int:
        """How many each state has."""
        return self.fitter.features.size() + 1

    @functools.cached_property
    def extrapolation_ratio(self) -> float:
        """By what factor the short error grows when the model is fitted inside the data, and tested at their edge.

        Folds cannot show this if the recordings repeat one manoeuvre, which a flexible model then learns by heart.
        """
        if self.unrefined:
            return self.unrefined.extrapolation_ratio
        if len(self.folds.edge_starts) < 10:
            return 1.0
        stepper = self.fitter.stepper(bases.fitted(self.fitter.features, self.fitter.inner, self.spec.penalty))
        errors = self.fitter.steps.errors(stepper, self.folds.edge_starts, self.folds.horizon // self.spec.stride)
        return max(min(errors.ratio(), 1.0) / (self.short_error + EXACT), 1.0)

    @functools.cached_property
    def free_runs(self) -> tuple[Floats, Floats]:
        """The simulated and the recorded states of every held-out free run."""
        fold, steps = self.folds.of_row[self.folds.runs], self.folds.length // self.spec.stride
        runs = [
            self.fitter.steps.predicted(self.fitter.stepper(fit), self.folds.runs[fold == k], steps)
            for k, fit in self.fits.items()
        ]
        return np.vstack([simulated for simulated, _ in runs]), np.vstack([recorded for _, recorded in runs])

    @functools.cached_property
    def free_run_error(self) -> float:
        return self.error_within(self.folds.length)

    @np.errstate(all="ignore")
    def error_within(self, rows: int) -> float:
        """The RMS error of the free runs' first rows, in standard deviations of the states."""
        simulated, recorded = (each[:, 1 : 1 + rows // self.spec.stride] for each in self.free_runs)
        squares = ((simulated - recorded) / self.fitter.steps.recordings.spread) ** 2
        return float(np.nan_to_num(np.sqrt(squares.mean()), nan=np.inf, posinf=np.inf))

    @functools.cached_property
    def diverges(self) -> bool:
        """Whether a held-out free run does."""
        return not _stays_near(self.free_runs[0], self.fitter.steps.recordings, _DIVERGED)

    def refinements(self) -> Iterator["Candidate"]:
        """The same model with each fit refined on the free runs of the other folds, ever more boldly."""
        fold = self.folds.of_row[self.folds.runs]
        paths = [self._refinements(self.fitter, fit, self.folds.runs[fold != k]) for k, fit in self.fits.items()]
        for shrinkage, *fits in zip(_SHRINKAGES, *paths, strict=True):
            spec = replace(self.spec, shrinkage=shrinkage)
            yield Candidate(spec, self.fitter, self.folds, dict(zip(self.fits, fits, strict=True)), self)

    @functools.cached_property
    def final(self) -> tuple[Fitter, Regression]:
        """The fit to every step."""
        fitter, shrinkage = Fitter(self.fitter.steps.recordings, self.spec), self.spec.shrinkage
        prior = fitter.fit()
        if shrinkage is None:
            return fitter, prior
        path = zip(_SHRINKAGES, self._refinements(fitter, prior, self.folds.runs), strict=True)
        regression, most = next(fit for each, fit in path if each == shrinkage), 4 * self._affordable_steps()
        starts, steps = _whole_runs(fitter.steps, min(_LONGEST_RUN, most))
        whole = SimulationError(fitter, spread(starts, most // steps), steps)
        return fitter, whole.minimised(regression, prior, shrinkage)

    @functools.cached_property
    def is_bounded(self) -> bool:
        """Whether the final fit stays near the recordings from their start to their end, and under harder controls."""
        fitter, regression = self.final
        steps, stepper = fitter.steps, fitter.stepper(regression)
        return _runs_stay_near(steps, stepper, 1.0, _DIVERGED) and _runs_stay_near(
            steps, stepper, _AMPLIFICATION, _DIVERGED_IF_AMPLIFIED
        )

    def _refinements(self, fitter: Fitter, prior: Regression, runs: Ints) -> Iterator[Regression]:
        """A fit for each shrinkage. A model that diverges is first refined on short pieces of the runs."""
        most, stride = self._affordable_steps(), self.spec.stride
        length, short = min(self.folds.length // stride, most), self.folds.horizon // stride
        runs, regression = spread(runs, most // length), prior
        error = SimulationError(fitter, runs, length)
        while short < length and not error.is_moderate(regression):
            pieces = runs[:, None] + stride * np.arange(0, length - short + 1, short)
            regression = SimulationError(fitter, pieces.ravel(), short).minimised(regression, prior, _SHRINKAGES[0])
            short *= 4
        for shrinkage in _SHRINKAGES:
            regression = error.minimised(regression, prior, shrinkage)
            yield regression

    def _affordable_steps(self) -> int:
        n = self.fitter.layout.n
        return int(min(_MOST_WORK / (n * (n * self.weights) ** 2), _LONGEST_RUN / 2))


def with_best_penalty(recordings: Recordings, spec: ModelSpec, penalties: list[float], folds: Folds) -> Candidate:
    """The best of the penalties that do not clearly harm the first step.

    Under feedback, the recorded controls react to disturbances that a roll-out does not contain. A penalty that shrinks
    the controls' effect then lowers the roll-out's error, and yet gives a worse model for control.
    """
    fitter = Fitter(recordings, replace(spec, substeps=1, gusts=False), _MOST_STEPS)
    first_step: dict[Candidate, float] = {}
    for penalty, fits in zip(penalties, fitter.fold_fits(folds, penalties), strict=True):
        candidate = Candidate(replace(spec, penalty=penalty), fitter, folds, fits)
        error = candidate.one_step_error
        if not first_step or abs(error - list(first_step.values())[-1]) > 1e-5 * error:  # or else it changed nothing
            first_step[candidate] = error
        if error > 1.2 * min(first_step.values()):
            break
    worst_allowed = (1 + candidate.chance) * min(first_step.values()) + EXACT
    allowed = [candidate for candidate, error in first_step.items() if error <= worst_allowed]
    least = min(candidate.short_error for candidate in allowed)
    return next(candidate for candidate in allowed if MARGIN * candidate.short_error <= least + EXACT)


def _whole_runs(steps: Transitions, most: int) -> tuple[Ints, int]:
    """The starts and the number of steps of runs that are as long as the typical recording, or `most` steps."""
    past, recordings = steps.layout.lags * steps.stride, steps.recordings
    count = max(min((recordings.typical_steps - past - steps.spare) // steps.stride, most), 1)
    return end_to_end(recordings.rows(past, count * steps.stride + steps.spare), count * steps.stride), count


def _runs_stay_near(steps: Transitions, stepper: Stepper, gain: float, widths: float) -> bool:
    starts, count = _whole_runs(steps, _LONGEST_RUN)
    starts, mean = spread(starts, 4 * _LONGEST_RUN // count), steps.U.mean(axis=0)
    U = mean + gain * (steps.U[starts[:, None] + steps.stride * np.arange(count)] - mean)
    return _stays_near(simulate(stepper, steps.full(starts), U)[..., : steps.layout.n], steps.recordings, widths)


def _stays_near(simulated: Floats, recordings: Recordings, widths: float) -> bool:
    low, high = recordings.state_range
    room = widths * (high - low) + 1e-6 * (1 + np.abs(high)) * (high == low)
    return bool(((low - room <= simulated) & (simulated <= high + room)).all())
