"""The two models behind a doubly robust estimate: how practice chose its actions, and what followed each."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from tolman.core.arrays import Array, Bools, Floats, Ints, require_memory
from tolman.core.sorting import commonest
from tolman.data.association import STRICT
from tolman.offline.boosting import CrossFit
from tolman.offline.chain import cell_means
from tolman.offline.fitted_values import PooledSteps, fit_advantages
from tolman.offline.log import Log

FEWEST_STEPS = 5
"""An action that was seen less often than this, in a state or among all pooled states, has no support there."""

_LEAST_CHANCE, _LEAST_SHARE = 0.01, 0.1
"""Nor has it where its chance is below the first, and below the second times its share of the whole log."""

_COMMONEST = 4


class PolicyWeights(NamedTuple):
    """A policy's view of some steps. Where it has no action, or its action has no support, practice goes on."""

    rho: Floats  # π(a | s) / practice(a | s)
    expected: Floats  # the modelled result under the policy
    changed: Floats  # the chance that it departs from practice
    intended: Floats  # the same, if every action had support


class Adjustment(NamedTuple):
    """The matrices have a column for each action, and a row for each state or each step."""

    log: Log
    row: Ints  # of each step
    state: Ints  # of each row
    chance: Floats
    supported: Bools
    result: Floats
    residual: Floats  # for each step: what the model of the result leaves unexplained
    bias: float = 0.0  # what may be left in a changed decision: the product of the two models' errors

    def taken(self, steps: Ints | slice = slice(None)) -> Floats:
        """The chance of each logged action."""
        if (logged := self.log.steps.propensity) is not None:
            return logged[steps]
        return self.chance[self.row[steps], self.log.steps.a[steps]]

    def weights(self, policy: Floats, steps: Ints) -> PolicyWeights:
        """`policy` has each state's chance of each action. With the chance that is left, practice goes on."""
        row, a = self.row[steps], self.log.steps.a[steps]
        wanted = policy[self.state]
        acting = wanted * self.supported
        as_usual = np.maximum(1 - acting.sum(axis=1), 0)
        expected = np.einsum("ra,ra->r", acting + as_usual[:, None] * self.chance, self.result)
        changed, intended = (np.einsum("ra,ra->r", own, 1 - self.chance)[row] for own in (acting, wanted))
        return PolicyWeights(acting[row, a] / self.taken(steps) + as_usual[row], expected[row], changed, intended)

    def action_residuals(self) -> Array:
        """For each step, 1{action} − its chance, for the commonest actions; and the same for the action's rank."""
        a, n_actions = self.log.steps.a, self.log.actions.size
        tested = commonest(a, min(_COMMONEST, max(n_actions - 1, 1)))
        columns = [(a == b) - self.chance[:, b].astype(np.float32)[self.row] for b in tested]
        if n_actions > _COMMONEST + 1:
            columns.append(a - (self.chance @ np.arange(n_actions))[self.row])
        return np.array(columns, np.float32).T

    def given(self, columns: list[Array], has_labels: list[bool]) -> "Adjustment":
        """The same models, corrected by boosted trees that also see these columns."""
        log, steps = self.log, self.log.steps
        require_memory(f"Adjusting {len(steps.s):,} steps", 60 * len(steps.s) * log.actions.size)
        columns = [*(values[steps.s] for values in log.x.T), *columns]
        has_labels = [variable.labels is not None for variable in log.variables] + has_labels
        fitter = CrossFit(columns, has_labels, log.split.fold, len(steps.s))
        more = _fitted(log, fitter, self.chance[self.row], self.residual)
        supported = more.supported & self.supported[self.row]
        return more._replace(
            supported=supported, result=more.result + self.result[self.row], bias=more.bias + self.bias
        )


def by_counts(log: Log, y: Floats) -> Adjustment:
    """`y` is each step's result. Cells that are states need no model of it."""
    steps, seen = log.steps, log.seen
    pair, chance = steps.pairs(log.actions.size), seen / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    residual = y - cell_means(pair, y)[pair]
    return Adjustment(log, steps.s, np.arange(len(seen)), chance, seen >= FEWEST_STEPS, np.zeros(seen.shape), residual)


def by_boosting(log: Log, pooled: PooledSteps, y: Floats) -> Adjustment:
    """In a sequential log the result is a TD residual, which the policy's own V allows for."""
    a = log.steps.a
    shares = np.bincount(a, minlength=log.actions.size) / len(a)
    require_memory(f"Pooling {len(a):,} steps with {len(shares):,} actions", 60 * len(a) * len(shares))
    fitted = _fitted(log, pooled.fitter, np.tile(shares, (len(a), 1)), y)
    if not log.sequential:
        return fitted
    return fitted._replace(result=0 * fitted.result, supported=fitted.supported & ~_beyond_its_range(log, shares))


def _beyond_its_range(log: Log, shares: Floats) -> Bools:
    """For each step and action, whether a number in the state lies in a tail where practice avoids that action.

    Such a tail has under `FEWEST_STEPS` steps of the action, and is too long for that to be chance. Trees cannot tell
    it from its neighbours, and a rule that acts there may lead out of the logged states for good.
    """
    a, numbers = log.steps.a, [j for j, each in enumerate(log.variables) if each.labels is None]
    taken = {b: np.flatnonzero(a == b) for b in np.flatnonzero(np.bincount(a) >= FEWEST_STEPS)}
    beyond, few = np.zeros((len(a), len(shares)), np.bool_), FEWEST_STEPS - 1
    for column in (log.x[log.steps.s, j] for j in numbers):
        for x, (b, steps) in itertools.product((column, -column), taken.items()):
            tail = np.flatnonzero(x < np.partition(x[steps], few)[few])  # an empty cell lies in no tail
            if len(tail) > few and bdtr(few, len(tail), shares[b]) < STRICT / len(numbers):
                beyond[tail, b] = True
    return beyond


def _fitted(log: Log, fitter: CrossFit, prior: Floats, y: Floats) -> Adjustment:
    steps, each = log.steps, np.arange(len(y))
    chance, chance_error = fitter.classify(steps.a, prior)
    seen = np.bincount(steps.a, minlength=log.actions.size)
    least = np.minimum(_LEAST_CHANCE, _LEAST_SHARE * seen / len(y))
    if steps.propensity is not None:
        np.minimum.at(least, steps.a, steps.propensity / 2)
    taken = chance[each, steps.a] if steps.propensity is None else steps.propensity
    fit, mean = fit_advantages(fitter, y, steps.a, chance, taken)
    result = np.column_stack([(mean + fitter.out_of_fold(models))[: len(y)] for models in fit.advantages])
    supported = (chance >= least) & (seen >= FEWEST_STEPS)
    bias = 0.0 if log.unconfounded else chance_error * fitter.error(fit.mean)
    return Adjustment(log, each, steps.s, chance, supported, result, y - result[each, steps.a], bias)
