"""Greedy policies from fitted Q-iteration on a log's training part: by boosted trees, or by another regressor."""

import math
from typing import Any, NamedTuple

import numpy as np

from tolman.approximation.function_spec import FunctionSpec
from tolman.approximation.inputs import unscaled
from tolman.approximation.regressors import Ensemble
from tolman.core.arrays import Ints, generator
from tolman.core.errors import ProblemError
from tolman.core.labels import Numbered
from tolman.core.progress import progress
from tolman.core.vectors import ArrayCoding, CompositeCoding, Vectors
from tolman.learning.policies import FunctionPolicy
from tolman.learning.td.fitted import iteration
from tolman.learning.td.memory import ReplayMemory
from tolman.offline.boosted_policy import BoostedPolicy
from tolman.offline.evidence import Evidence
from tolman.offline.fitted_values import ROUNDS, require_few_actions
from tolman.offline.rule_proposal import learn_advantages

BOOSTED = "boosted"

_REFITS = 10
"""By default a regressor iterates until γⁿ is 0.01, or for ten times as long as one online refit."""

_MOST_VALUED = 50_000


class GreedyFit(NamedTuple):
    policy: BoostedPolicy | FunctionPolicy
    choice: Ints  # in each of the log's states, or -1
    mean_value: float
    iterations: int


def boosted_fit(evidence: Evidence, iterations: int | None, alpha: float) -> GreedyFit:
    log, by_state = evidence.log, evidence.by_state
    iterations = iterations or (ROUNDS if log.sequential else 1)
    pooled, fit, training = learn_advantages(evidence, None, iterations, alpha)
    support = [pooled.fitter.regress(1.0 * own) for own in by_state.supported[by_state.row[training]].T]
    sign = -1.0 if log.minimize else 1.0
    policy = BoostedPolicy(log.variables, log.actions, pooled.fitter.scaling, fit, support, sign)
    left, choice = np.unique(log.steps.s), np.full(len(log.x), -1)
    choice[left] = policy.choose(log.x[left])
    some = log.steps.s[:: math.ceil(len(log.steps.s) / _MOST_VALUED)]
    mean_value = float(policy.values(log.x[some])[np.arange(len(some)), choice[some]].mean())
    return GreedyFit(policy, choice, mean_value, iterations)


def regressor_fit(evidence: Evidence, regressor: Any, iterations: int | None, alpha: float, seed: int) -> GreedyFit:
    """Steps with an empty cell are not fitted, and there practice goes on."""
    log, discount, n_actions = evidence.log, evidence.discount, evidence.log.actions.size
    require_few_actions(log)
    method, complete = iteration(regressor, discount, alpha, None), np.asarray(~np.isnan(log.x).any(axis=1))
    logged = log.steps.where(~log.held_out & complete[log.steps.s] & complete[log.steps.s_next])
    text = [each.name for each in log.variables if each.labels and not _are_flags(each.labels)]
    if text or not len(logged.s):
        cause = f"{text[0]!r} has text" if text else "every step has an empty cell"
        raise ProblemError(f"In {log.name}, {cause}, and of the regressors only {BOOSTED!r} takes that.")
    enough = math.ceil(math.log(0.01) / math.log(discount)) if 0 < discount < 1 else 1 if discount == 0 else math.inf
    iterations = iterations or int(min(enough, _REFITS * method.fits))

    inputs = unscaled(x := np.ascontiguousarray(log.x[logged.s]))
    inputs.calibrate(x.min(axis=0), x.max(axis=0), x)
    z = np.ascontiguousarray((log.x - inputs.center) * inputs.gain, np.float32)
    legal_next, counts = np.repeat(~logged.ended[:, None], n_actions, axis=1), np.array([len(x), 0])
    steps = ReplayMemory(z[logged.s], logged.a, logged.r, z[logged.s_next], legal_next, np.zeros(len(x), bool), counts)
    q, rng = Ensemble([0.0] * n_actions), generator(seed)
    with progress("Fitting", iterations) as show:
        for made in range(0, iterations, method.fits):
            method._replace(fits=min(method.fits, iterations - made)).improve(q, steps, rng)
            show(made + method.fits)

    s, choice = log.steps.s[complete[log.steps.s]], np.full(len(log.x), -1)
    choice[s] = (values := q.predict(z[s])).argmax(axis=1)
    names = log.columns.state
    states = Vectors(CompositeCoding([ArrayCoding(-np.inf, np.inf, (), np.float64)] * len(names), names))
    actions = Numbered(n_actions) if list(log.actions) == list(range(n_actions)) else log.actions
    scaling = np.array([inputs.center, inputs.gain, inputs.unbounded])
    policy = FunctionPolicy(states, actions, FunctionSpec(q), np.zeros(0), scaling, unit=-1.0 if log.minimize else 1.0)
    return GreedyFit(policy, choice, float(values.max(axis=1).mean()), iterations)


def _are_flags(labels: tuple[Any, ...]) -> bool:
    """Whether their positions are their values."""
    return list(labels) == [False, True][: len(labels)]
