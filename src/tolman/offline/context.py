"""Finds what a log knows beyond its states that predicts its actions or results: the time, the past, other columns."""

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.data.association import LENIENT, STRICT, group_effect, intraclass_correlation, linear_effect
from tolman.data.clocks import DAY, joint, time_ranks
from tolman.data.labelling import compact
from tolman.jit.compiled import kernel
from tolman.offline.chain import cell_means
from tolman.offline.holdout import some_episodes
from tolman.offline.log import FEW_STATES, Log

STEP_NUMBER, PERIOD, EPISODE = "the step number", "the period", "the episode"

_LEVELS = 10
_MOST_LABELS = 30
_PERIODS, _FEWEST_IN_A_PERIOD = 50, 4
_CYCLES = (7, 12, 24, 52)
_MEMORY = 0.8
_NEARLY_CONSTANT = 0.9


class Covariate(NamedTuple):
    """`values` has an entry for each step: a number, a label's position, or one of many groups."""

    name: str
    source: Literal["time", "past actions", "past", "other"]
    values: Array
    form: Literal["number", "trend", "label", "group"] = "number"  # a trend is only tested for a linear effect


class Finding(NamedTuple):
    """The p-values of a covariate's having no bearing on the action, and on the result given the action."""

    covariate: Covariate
    action_p: float
    result_p: float

    @property
    def predicts_both(self) -> bool:
        return min(self.action_p, self.result_p) < STRICT and max(self.action_p, self.result_p) < LENIENT


def screen(log: Log, action: Floats, result: Floats) -> list[Finding]:
    """Test each covariate against the residuals, given the state, of some `action` columns and of the `result`."""
    some = some_episodes(log.steps)
    residuals = np.ascontiguousarray(np.column_stack([action[some], result[some]]), float)
    state = log.steps.s[some] if len(log.x) <= FEW_STATES else None
    unit = log.split.unit[some] if log.split.by_period else None
    findings = []
    for covariate in itertools.chain(_times(log), _past(log, action), _others(log, action)):
        values, tests = covariate.values[some], []
        if covariate.form in ("number", "trend"):
            tests.append(linear_effect(values, residuals, unit))
        if covariate.form != "trend":
            levels = _levels(values) if covariate.form == "number" else compact(values.astype(np.int64))[1]
            tests.append(group_effect(levels, residuals, unit))
            if state is not None and covariate.form != "group":
                tests.append(group_effect(joint(state, levels), residuals, unit))
        p = np.min(tests, axis=0) * len(tests)
        action_p, result_p = min(p[:-1].min() * (len(p) - 1), 1), min(p[-1], 1)
        if not min(action_p, result_p) < LENIENT:  # its values are not needed again, and take memory
            covariate = covariate._replace(values=np.zeros(0))
        findings.append(Finding(covariate, action_p, result_p))
    return findings


def features(covariates: list[Covariate], action: Floats) -> tuple[list[Array], list[bool]]:
    """Columns for boosted trees, and whether each has labels.

    Trees cannot learn many small groups, so a group stands as its mean `action`. That is enough to compare its steps
    with one another (Arkhangelsky and Imbens, 2024).
    """
    columns: list[tuple[Array, bool]] = []
    for _, _, values, form in covariates:
        if form == "group":
            columns += [(cell_means(values, residual)[values], False) for residual in action.T]
        else:
            columns.append((values - (np.nanmin(values) if form == "number" else 0), form == "label"))
    return [values for values, _ in columns], [has_labels for _, has_labels in columns]


def periods(time: Array) -> Ints:
    """Each time itself, if several steps share it; or else days, or else equal stretches."""
    for moments in (time, time // DAY) if _are_dates(time) else (time,):
        period = time_ranks(moments)
        if _FEWEST_IN_A_PERIOD < period.max() + 1 <= len(time) / _FEWEST_IN_A_PERIOD:
            return period
    return _levels(time, _PERIODS)


@kernel
def _moving_sums(values: Array, follows: Bools) -> Floats:
    """Before each step, the exponential moving sum of the values since its run of steps began."""
    sums = np.zeros(len(values))
    for i in range(1, len(values)):
        if follows[i]:
            sums[i] = values[i - 1] + _MEMORY * sums[i - 1]
    return sums


def before(after: Array, follows: Bools) -> Floats:
    """What each step inherits from the one before it, or 0."""
    return np.where(follows, np.roll(after, 1), 0.0)


def _times(log: Log) -> Iterator[Covariate]:
    if log.step_number.any():
        yield Covariate(STEP_NUMBER, "time", log.step_number)
        if log.step_number.max() < _PERIODS:
            yield Covariate(STEP_NUMBER, "time", log.step_number, "label")
    if (time := log.time) is None or not (span := np.ptp(time)):
        return
    yield Covariate("the time", "time", time)
    if not log.split.by_period:
        yield Covariate(PERIOD, "time", periods(time), "group")
    if _are_dates(time):
        cycles = {"the hour": (DAY / 24, 24), "the weekday": (DAY, 7), "the season": (30.436875 * DAY, 12)}
    else:
        cycles = {f"a cycle of {n}": (1, n) for n in _CYCLES}
    for name, (length, n) in cycles.items():
        if span >= 2 * length * n:
            yield Covariate(name, "time", (time / length).astype(np.int64) % n, "label")


def _past(log: Log, action: Floats) -> Iterator[Covariate]:
    """Nothing, if each episode keeps to one action: then decisions vary by episode, and the past is their effect."""
    steps, follows = log.steps, log.steps.follows
    if not follows.any() or _is_constant_within(steps.unit, action):
        return
    for residual in action.T:
        yield Covariate("earlier actions", "past actions", before(residual, follows), "trend")
        yield Covariate("earlier actions", "past actions", _moving_sums(residual, follows), "trend")
    reward = steps.r - steps.r.mean()
    yield Covariate("earlier results", "past", before(reward, follows))
    yield Covariate("earlier results", "past", _moving_sums(reward, follows), "trend")
    for variable, values in zip(log.variables, log.x.T, strict=True):
        earlier, name = np.where(follows, np.roll(values[steps.s], 1), np.nan), f"the earlier {variable.name}"
        if variable.labels is None:
            yield Covariate(name, "past", earlier, "trend")
            yield Covariate(name, "past", values[steps.s] - earlier, "trend")
        elif len(variable.labels) <= _MOST_LABELS:
            yield Covariate(name, "past", np.nan_to_num(earlier + 1), "label")


def _others(log: Log, action: Floats) -> Iterator[Covariate]:
    if log.steps.propensity is not None and not log.randomized:
        return
    group: Ints
    for column, values in log.others.items():
        if column.labels is None:
            yield Covariate(column.name, "other", values)
        if column.labels is not None or (np.nan_to_num(values) % 1 == 0).all():  # whole numbers may name things
            group = np.unique(np.nan_to_num(values, nan=-math.inf), return_inverse=True)[1]
            yield Covariate(column.name, "other", group, "label" if group.max() < _MOST_LABELS else "group")
    named = {name: group for name, group in log.split.clusters.items() if name in log.columns.also}
    for name, group in (named | {EPISODE: log.steps.unit}).items():
        if group.max() < len(group) / 2 and not _is_constant_within(group, action):
            yield Covariate(name, "other", group, "group")
    if log.columns.episode and log.steps.follows.any():
        yield Covariate("the order of the episodes", "other", log.steps.unit)


def _is_constant_within(group: Ints, action: Floats) -> bool:
    return intraclass_correlation(group, action[:, 0].astype(float)) > _NEARLY_CONSTANT


def _levels(values: Array, n: int = _LEVELS) -> Ints:
    """Quantile groups, and one more for NaN."""
    sample = values[:: math.ceil(len(values) / 10_000)]
    sample = sample[~np.isnan(sample)]
    edges = np.unique(np.quantile(sample, np.arange(1, n) / n, method="lower")) if len(sample) else sample
    return compact(np.searchsorted([*edges, np.inf], values))[1]


def _are_dates(time: Array) -> bool:
    """Dates are read as seconds since 1970."""
    return bool(3 * 365 * DAY < time[0] < 200 * 365 * DAY)
