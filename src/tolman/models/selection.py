"""Chooses a model by cross-validation, on the error of short roll-outs and of long free runs.

One-step error is no guide: at a high sampling rate it mostly measures the sensors' noise. Nor are short roll-outs
enough, since a model that is excellent for 100 steps may explode in 1,000.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tolman.models.candidates import EXACT, MARGIN, Candidate, with_best_penalty
from tolman.models.causality import Causality
from tolman.models.fitting import Fitter, ModelSpec
from tolman.models.jacobians import STEPS, linearized
from tolman.models.recordings import Recordings
from tolman.models.refinement import MOST_WEIGHTS
from tolman.models.screening import hard_stops
from tolman.models.terms import ranked_products
from tolman.models.transitions import spread
from tolman.models.validation import Partition, default_horizon

FEATURES = ("linear", "friction", "polynomial", "radial", "local")
PENALTIES = [1e-12, 1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0]
LAGS, STRIDES, DEGREES = [0, 1, 2, 4, 8, 16, 32], [1, 2, 5, 10], [2, 3]
BANDWIDTHS = {"radial": [1.0, 2.0, 4.0], "local": [0.3, 0.6, 1.2]}
CENTRES = {"radial": [20, 60, 150], "local": [6, 16, 40]}

_MOST_STARTS, _MOST_INPUTS, _FEW_LAGS = 800, 100, 4
_NONLINEAR_MARGIN = 0.95
_PARSIMONY = 0.05  # twice as many weights must lower the error by 3.5%
_FEEDBACK_BIAS = 1.25  # under feedback refinement also fits the controller, so it must gain this factor
_POOR = 0.35  # of the short error
_MOST_TO_REFINE = 2.5  # a model with this many times the least error is not refined
_MOST_RANKED_ROWS = 5000
_CREEP = 0.01  # the speed below which dry friction fades, as a share of the usual speed
_GROWTH, _DISTURBED = 1.1, 0.5  # the growth of a mode over the horizon, and the error of a free run of ten horizons


@dataclass(frozen=True)
class SearchSpace:
    """The values to try for each setting. `base` has those that are not chosen."""

    base: ModelSpec
    features: list[Any]
    degrees: list[int]
    bandwidth: float | None
    penalties: list[float]
    lags: list[int]
    delay: int | None  # in steps; None to choose it
    strides: list[int]
    gravities: list[float | None]
    delay_is_assumed: bool  # to be 0, as it is with fixed lags


class ScoredSpec(NamedTuple):
    spec: ModelSpec
    error: float


class ModelSelection:
    """Linear models come first, to find the timing. Richer features follow, and then refinement of the best few."""

    def __init__(
        self,
        recordings: Recordings,
        space: SearchSpace,
        cause: Causality,
        horizon: int | None,
        show: Callable[..., Any],
    ) -> None:
        self.recordings, self.space, self.feedback, self.show = recordings, space, cause.feedback, show
        partition, stride = Partition(recordings), space.strides[0]
        typical = partition.inside.typical_steps
        horizon = horizon or min(default_horizon(recordings), (typical - space.lags[0] * stride) // 2)
        horizon = max(horizon // stride, 1) * stride
        self.timings = list(_timings(recordings, space, cause, horizon, typical))
        past = max(spec.lags * spec.stride for nested in self.timings for spec in nested)
        self.folds = partition.folds(past, horizon, spare=any(nested[0].delay < 0 for nested in self.timings))
        count = min(_MOST_STARTS, max(5 * len(self.folds.starts) // horizon, 200))
        self._sampled = self.folds._replace(
            starts=spread(self.folds.starts, count), edge_starts=spread(self.folds.edge_starts, count // 2)
        )
        self.tried: dict[ModelSpec, Candidate] = {}
        self._ranked: dict[tuple[ModelSpec, int], tuple[tuple[int, ...], ...]] = {}
        self.uses_free_runs = self.must_be_bounded = False

    def choose(self) -> Candidate:
        space = self.space
        by_timing = [self._with_best_lags(nested) for nested in self.timings]
        by_timing.sort(key=lambda each: (each.spec.stride, each.weights))
        linear = self._simplest(by_timing)
        self._choose_validation(linear)
        if len(space.features) == len(FEATURES) and self.uses_free_runs and (stops := hard_stops(self.recordings)):
            stopped = self._candidate(replace(linear.spec, stops=stops))
            linear = self._simplest([linear, stopped], _NONLINEAR_MARGIN)
        finalists = [linear] if linear.spec.features in space.features else []
        if not finalists or linear.short_error > EXACT:
            finalists += self._nonlinear(linear.spec)
        if self.uses_free_runs and len(space.penalties) > 1 and min(each.short_error for each in finalists) > EXACT:
            finalists += [
                self._best_in_sequence(map(self._keep, each.refinements()), 1) for each in self._worth_refining(linear)
            ]
        return self._best_bounded(finalists, linear)

    def error(self, candidate: Candidate) -> float:
        """The geometric mean of the two errors, raised for a model that has many weights or extrapolates poorly.

        A free run that is no better than the states' mean counts as that mean, so that chaos is no fault.
        """
        if not self.uses_free_runs:
            return candidate.short_error
        mean = math.sqrt(candidate.short_error * min(candidate.free_run_error, 1.0))
        bias = _FEEDBACK_BIAS if self.feedback and candidate.unrefined else 1.0
        return float(bias * mean * candidate.extrapolation_ratio ** (1 / 3) * candidate.weights**_PARSIMONY)

    def trials(self) -> list[ScoredSpec]:
        return [ScoredSpec(spec, self.error(candidate)) for spec, candidate in self.tried.items()]

    def _with_best_lags(self, nested: list[ModelSpec]) -> Candidate:
        """A poor fit tries them all, since one control may act much later than another."""
        best = self._best_in_sequence(map(self._candidate, nested), 2)
        return self._simplest(map(self._candidate, nested)) if best.short_error > _POOR else best

    def _choose_validation(self, linear: Candidate) -> None:
        """Under feedback, the true model of an unstable or much disturbed system does not follow the recordings freely.

        A model that does follow them has learned the controller's inverse, so free runs must then play no part.
        """
        spec = linear.spec
        if spec.gravity is not None or spec.gusts:
            return
        unstable = _spectral_radius(linear) ** (self.folds.horizon / spec.stride) > _GROWTH
        disturbed = self.feedback and linear.error_within(10 * self.folds.horizon) > _DISTURBED
        self.uses_free_runs = not (unstable or disturbed)
        self.must_be_bounded = self.uses_free_runs or not (unstable or linear.diverges)

    def _nonlinear(self, linear: ModelSpec) -> list[Candidate]:
        """The best of each kind of features. Long lags may only stand in for what a linear model lacks."""
        timing = replace(linear, penalty=self.space.base.penalty, stops=())
        own = [replace(each, stops=linear.stops) for each in next(each for each in self.timings if timing in each)]
        few = [each for each in own if each.order <= min(linear.order, 2 if self.uses_free_runs else _FEW_LAGS)]
        start, found = (few or own[:1])[-1], []
        for kind in self.space.features:
            if kind == "polynomial":
                found += self._polynomials(start, own if self.uses_free_runs else [])
            elif kind == "friction":
                found += self._with_friction([each for each in own if each.order][:2], start)
            elif kind in BANDWIDTHS:
                found.append(self._with_centres(replace(start, features=kind), kind))
        return found

    def _with_centres(self, spec: ModelSpec, kind: str) -> Candidate:
        """The best width for a few centres, and then more centres of that width."""
        fitter = Fitter(self.recordings, spec, 1)
        most = max(len(fitter.steps.rows) // (10 * fitter.Z.shape[1] if kind == "local" else 10), 2)
        counts = [spec.centres] if spec.centres else sorted({min(count, most) for count in CENTRES[kind]})
        widths = [self.space.bandwidth] if self.space.bandwidth else BANDWIDTHS[kind]
        few = self._simplest(self._candidate(replace(spec, centres=counts[0], bandwidth=width)) for width in widths)
        return self._best_in_sequence((self._candidate(replace(few.spec, centres=count)) for count in counts), 1)

    def _with_friction(self, specs: list[ModelSpec], start: ModelSpec) -> list[Candidate]:
        rows, X = self.recordings.rows(0, start.stride), self.recordings.states
        creep = tuple((_CREEP * (X[rows + start.stride] - X[rows]).std(axis=0) + 1e-300).tolist())
        specs = [replace(each, features="friction", creep=creep) for each in specs if each.differences]
        return [self._simplest(map(self._candidate, specs))] if specs else []

    def _polynomials(self, start: ModelSpec, nested: list[ModelSpec]) -> list[Candidate]:
        """The best degree and number of products at the `start`. Then as many products, with other lags."""
        found = [
            self._best_in_sequence(self._growing(start, degree), 2)
            for degree in self.space.degrees
            if self._terms(start, degree)
        ]
        if not found:
            dense = replace(start, features="polynomial", degree=self.space.degrees[0])
            return [self._candidate(dense)] if len(self.space.features) == 1 else []
        best = self._simplest(found)
        degree, count = best.spec.degree, len(best.spec.terms)
        others = (
            replace(each, terms=self._terms(each, degree)[:count]) for each in nested if each.order >= start.order
        )
        retimed = (
            self._candidate(replace(each, features="polynomial", degree=degree)) for each in others if each.terms
        )
        return [best, self._best_in_sequence(retimed, 2)] if nested else [best]

    def _growing(self, linear: ModelSpec, degree: int) -> Iterator[Candidate]:
        """Products are added in order of merit, twice as many at a time."""
        terms = self._terms(linear, degree)
        for count in [*(2**power for power in range(1, 9) if 2**power < len(terms)), len(terms)]:
            yield self._candidate(replace(linear, features="polynomial", degree=degree, terms=terms[:count]))

    def _terms(self, linear: ModelSpec, degree: int) -> tuple[tuple[int, ...], ...]:
        if (linear, degree) not in self._ranked:
            fitter = Fitter(self.recordings, linear, _MOST_RANKED_ROWS)
            self._ranked[linear, degree] = ranked_products(
                fitter.Z, fitter.Y, degree, fitter.structure.ages(fitter.layout)
            )
        return self._ranked[linear, degree]

    def _worth_refining(self, linear: Candidate) -> Iterator[Candidate]:
        """The best small model of each kind. Refinement removes the bias for which least squares needs many lags."""
        few_lags = replace(linear.spec, lags=linear.spec.lags - max(linear.spec.order - 2, 0), penalty=0.0)
        if len(self.space.lags) > 1:
            self._candidate(few_lags)
        n, allowed = linear.fitter.layout.n, self._allowed()
        for group in (allowed, [each for each in allowed if each.spec.order <= 2]):
            for kind in self.space.features:
                small = [each for each in group if each.spec.features == kind and n * each.weights <= MOST_WEIGHTS]
                best = min(small, key=self.error, default=None)
                if (
                    best
                    and self.error(best) < _MOST_TO_REFINE * min(map(self.error, group))
                    and not self._is_refined(best)
                ):
                    yield best

    def _is_refined(self, candidate: Candidate) -> bool:
        return any(each.unrefined is candidate for each in self.tried.values())

    def _allowed(self) -> list[Candidate]:
        return [each for each in self.tried.values() if each.spec.features in self.space.features]

    def _best_bounded(self, finalists: list[Candidate], linear: Candidate) -> Candidate:
        """If every finalist diverges, the other candidates have their turn, and then heavier penalties."""
        first = self._simplest(finalists, _NONLINEAR_MARGIN)
        if not self.must_be_bounded:
            return first
        heavier = (
            with_best_penalty(self.recordings, first.spec, [each], self._sampled) for each in self.space.penalties
        )
        in_turn = itertools.chain(self._best_first(finalists), self._best_first(self._allowed()), heavier)
        best = next((each for each in in_turn if each.is_bounded), first)
        if self.feedback and best.short_error > 1.25 * linear.short_error and _spectral_radius(linear) > 1:
            self.uses_free_runs = self.must_be_bounded = False  # the data insist on a mode that grows slowly
            return self._simplest(finalists, _NONLINEAR_MARGIN)
        return best

    def _best_first(self, candidates: list[Candidate]) -> Iterator[Candidate]:
        remaining = [each for each in candidates if not each.diverges]
        while remaining:
            yield (best := self._simplest(remaining, _NONLINEAR_MARGIN))
            remaining.remove(best)

    def _candidate(self, spec: ModelSpec) -> Candidate:
        known = (each for each in self.tried.values() if replace(each.spec, penalty=spec.penalty) == spec)
        return next(known, None) or self._keep(
            with_best_penalty(self.recordings, spec, self.space.penalties, self._sampled)
        )

    def _keep(self, candidate: Candidate) -> Candidate:
        self.tried[candidate.spec] = candidate
        self.show(len(self.tried))
        return candidate

    def _best_in_sequence(self, nested: Iterable[Candidate], patience: int) -> Candidate:
        """The best of ever richer candidates. The search ends once `patience` in a row have gained nothing."""
        seen: list[Candidate] = []
        for candidate in nested:
            seen.append(candidate)
            best = self._simplest(seen)
            if best not in seen[-patience:] or best.short_error < EXACT:
                break
        return best

    def _simplest(self, candidates: Iterable[Candidate], margin: float = MARGIN) -> Candidate:
        """The first that is not clearly worse than the best.

        Under feedback a biased model can do better in roll-outs, so a later one must also improve the first step.
        """
        first, *others = candidates
        if self.feedback and not self.uses_free_runs:
            others = [each for each in others if each.spec.stride != first.spec.stride or each.steps_better_than(first)]
        errors = {each: self.error(each) for each in (first, *others)}
        if self.must_be_bounded:
            errors = {each: error for each, error in errors.items() if not each.diverges} or errors
        return next(each for each, error in errors.items() if margin * error <= min(errors.values()) + EXACT)


def _timings(
    recordings: Recordings, space: SearchSpace, cause: Causality, horizon: int, typical: int
) -> Iterator[list[ModelSpec]]:
    """For each stride, delay and gravity, linear specs with ever more lags, as far as the recordings can judge them."""
    own = space.features[0] if callable(space.features[0]) else "linear"
    width = recordings.states.shape[1] + recordings.controls.shape[1]
    most_lags = min(_MOST_INPUTS, len(recordings.states) // 20) // width
    for stride, gravity in itertools.product(space.strides, space.gravities):
        first = stride == space.strides[0]
        if not (first or (horizon % stride == 0 and horizon >= 3 * stride)):
            continue
        found = [0, cause.dead_time // stride, *[-1] * (cause.same_row and stride == 1 and typical > 3)]
        for delay in dict.fromkeys(found) if space.delay is None else [space.delay]:
            base = replace(space.base, features=own, stride=stride, gravity=gravity, delay=delay)
            nested = [replace(base, lags=order + max(delay, 0)) for order in space.lags]
            if delay < 0 and space.delay is None:
                nested = nested[1:]  # the control of the row before stays an input
            kept = [
                spec
                for spec in nested
                if (first and spec.order == space.lags[0] and delay == (space.delay or 0))
                or (spec.lags * stride <= min(2, typical - horizon - (delay < 0)) and spec.order < most_lags)
                or (
                    spec.lags * stride < typical / 3
                    and spec.order <= (max(most_lags, _FEW_LAGS) if first else _FEW_LAGS)
                )
            ]
            if kept:
                yield kept


def _spectral_radius(linear: Candidate) -> float:
    """A lower confidence limit, three jackknife standard errors below the mean over the folds."""
    fitter, recordings = linear.fitter, linear.fitter.steps.recordings
    u = recordings.controls.mean(axis=0)
    full = fitter.layout.steady(recordings.states.mean(axis=0), u)
    unit = np.where(np.ptp(recordings.controls, axis=0) > 0, recordings.controls.std(axis=0), 1.0)
    at = full[None], u[None], 0, STEPS[1] * np.r_[fitter.layout.steady(recordings.spread, unit), unit]
    jacobians = (linearized(fitter.stepper(fit), *at)[0, :, : len(full)] for fit in linear.fits.values())
    radii = np.array([np.abs(np.linalg.eigvals(A)).max() for A in jacobians])
    return float(max(radii.mean() - 3 * radii.std() * np.sqrt(len(radii) - 1), 0))
