"""Proposes a table of changes, by policy iteration that shrinks the advantage of actions that were seen little.

*Practice* is the behaviour policy, and `model.usual` its probability of each pair's action.
"""

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.offline.adjustment import FEWEST_STEPS
from tolman.offline.count_model import CountModel

_SHRINKAGE = 40
_CAUTION = 0.06
_POOLED = 10
_MOST_LOST = 0.2  # an action is not proposed if it leads more often than this to states that were never left
_RAREST, _PRIOR_PAIRS = 8, 3  # halvings of an action's probability; and pairs of no advantage in each mean
_ROUNDS = 12


def propose(model: CountModel, allowed: Bools) -> Ints:
    """The pairs to change to, at most one in each state. `allowed` says of each pair whether it may be.

    With n steps behind it, an action gets the weight w = n / (n + 40), and the score

        w (Q(s, a) − Q(s, practice)) + (1 − w) m − 0.06 σ √((1/b − 1) / (n + 40)),

    where m is the advantage typical of such actions, b its share of practice, and σ the spread of its outcomes, pooled
    with 10 steps' worth of the state's. A state changes to its best action if that scores above 0. Values are those of
    making each change with chance w, so that noise in one state does not spread to others.
    """
    n, values = model.support, model.practice_values[0]
    weight, worst_value = n / (n + _SHRINKAGE), float(values[model.worst_state])
    eligible = allowed & (n >= FEWEST_STEPS) & model.known[model.state] & (model.into_unknown() <= _MOST_LOST)
    chosen: Ints = np.zeros(0, np.int64)
    for _ in range(_ROUNDS * bool(eligible.any())):
        share = np.zeros(len(n))
        share[chosen] = weight[chosen]
        values = model.following(share).values(worst_value, values)
        moments = model.target_moments(values)
        variance = (n * moments.q_variance + _POOLED * moments.v_variance[model.state]) / (n + _POOLED)
        penalty = _CAUTION * np.sqrt(variance * (1 / model.usual - 1) / (n + _SHRINKAGE)) + 1e-9 * abs(moments.q)
        advantage = moments.q - moments.v[model.state]
        score = weight * advantage + (1 - weight) * _typical(model, advantage, weight) - penalty
        before, chosen = chosen, _best(model.state, np.where(eligible & (model.usual < 1), score, 0))
        if len(np.setxor1d(before, chosen, assume_unique=True)) <= len(chosen) / 100:
            break
    return chosen


def _typical(model: CountModel, advantage: Floats, weight: Floats) -> Floats:
    """For each pair, the mean advantage of actions that practice takes as rarely, plus that of its action elsewhere.

    Experts seldom take bad actions, so rarity is evidence against one. This prior is never above 0.
    """
    typical = np.zeros(len(advantage))
    for kind in (np.minimum(-np.log2(model.usual), _RAREST).astype(np.int64), model.action):
        means = np.bincount(kind, weight * (advantage - typical)) / (np.bincount(kind, weight) + _PRIOR_PAIRS)
        typical += means[kind]
    return np.minimum(typical, 0)


def _best(state: Ints, score: Floats) -> Ints:
    """Each state's pair with the highest score, if that is above 0."""
    top = np.zeros(state[-1] + 1)
    np.maximum.at(top, state, score)
    best = np.flatnonzero((score == top[state]) & (score > 0))
    return best[np.diff(state[best], prepend=-1) > 0]
