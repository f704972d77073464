"""Proposes a few rules: a policy tree on the advantages that boosted trees find in the training part."""

import math

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.data.state_columns import UNSEEN
from tolman.offline.boosting import averaged
from tolman.offline.evidence import Evidence
from tolman.offline.fitted_values import ROUNDS, AdvantageFit, PooledSteps
from tolman.offline.log import FEW_STATES, Log
from tolman.rules.growing import TreeSearch
from tolman.rules.policy import RulePolicy
from tolman.rules.tree import NO_ACTION

MAX_RULES = 16

_MOST_STEPS = 200_000
"""More would not change a few rules."""

_SIMPLICITY = 0.015
"""The share of the gain that may be given up for fewer rules."""


def learn_advantages(
    evidence: Evidence, permitted: Bools | None, rounds: int = ROUNDS, alpha: float = 1.0
) -> tuple[PooledSteps, AdvantageFit, Ints]:
    """Fitted Q-iteration on the training part. Also returns which steps it used."""
    log, models = evidence.log, evidence.adjusted
    training = np.flatnonzero(~log.held_out)
    training = training[log.split.unit[training] % math.ceil(len(training) / _MOST_STEPS) == 0][: 2 * _MOST_STEPS]
    pooled = PooledSteps(log, training, evidence.discount, _of_many_labels(log))
    allowed = evidence.by_state.supported[evidence.by_state.row[training]][pooled.origin]
    if permitted is not None:
        allowed &= permitted[pooled.states]
    chance = models.chance[models.row[training]]
    return pooled, pooled.iterate(chance, models.taken(training), allowed, rounds, alpha), training


def propose_rules(evidence: Evidence, permitted: Bools | None, max_rules: int) -> RulePolicy:
    """`permitted` says for each state which actions may be proposed. A rule may also leave practice as it is."""
    log, by_state = evidence.log, evidence.by_state
    pooled, fit, training = learn_advantages(evidence, permitted)
    advantage = np.column_stack([averaged(models, pooled.fitter.x[: len(training)]) for models in fit.advantages])
    row, s = by_state.row[training], log.steps.s[training]
    horizon = 1 / max(1 - evidence.discount * (~log.steps.ended).mean(), 1e-3)
    scores = _scores(advantage, by_state.chance[row], by_state.supported[row], horizon)
    possible = float(scores.max(axis=1).sum())
    if permitted is not None:
        others = np.setdiff1d(log.steps.s, s)  # they have no scores, but their bans hold too
        s, scores = np.r_[s, others], np.r_[scores, np.zeros((len(others), scores.shape[1]))]
        scores[:, 1:][~permitted[s]] = -np.inf
    fewest = 1 if permitted is not None else math.isqrt(len(training)) // 4
    x = log.x[s]
    for j in _of_many_labels(log) if permitted is None else ():
        if not any(model.uses(j) for models in fit.advantages for model in models):
            x[:, j] = UNSEEN  # a list of its labels could only memorise rows
    tree = TreeSearch(log.variables, x, scores, max_rules, max(fewest, 1)).simplest(_SIMPLICITY * possible).tree
    return RulePolicy(log.variables, log.actions, tree.with_actions(np.maximum(tree.action - 1, NO_ACTION)))


def _of_many_labels(log: Log) -> list[int]:
    """Columns such as postcodes and dates."""
    return [j for j, column in enumerate(log.variables) if len(column.labels or ()) > FEW_STATES]


def _scores(advantage: Floats, chance: Floats, supported: Bools, horizon: float) -> Floats:
    """0 for practice, and then each action's advantage over it.

    One with no support counts as a large loss at every step of the horizon, since it may lead out of the logged states
    for good. The evidence cannot see that: it lets practice go on there.
    """
    advantage = advantage - np.average(advantage, axis=1, weights=chance + 1e-12)[:, None]
    loss = 2 * np.abs(advantage[supported]).mean() if supported.any() else 1.0
    pessimistic = np.minimum(advantage.min(axis=1, keepdims=True), 0) - loss
    return np.column_stack([np.zeros(len(advantage)), np.where(supported, advantage, horizon * pessimistic)])
