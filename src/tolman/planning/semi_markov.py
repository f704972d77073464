"""Turns a model whose steps differ in length into one whose steps do not, with the same values and best policies.

Each pair moves as before with some probability, and otherwise stays where it is, so that a step of the new model takes
the same time everywhere. This is uniformisation (Lippman), and for average reward Schweitzer's data transformation.
"""

import math
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from tolman.core.arrays import Floats
from tolman.core.choices import Choices
from tolman.planning.chains import pair_weights
from tolman.planning.criteria import Criterion
from tolman.problems.mdp import MDP
from tolman.problems.sparse_model import checked
from tolman.problems.timing import Timing


class Uniformised(NamedTuple):
    """`mdp` has the pairs of the original. Under average reward a step lasts `step`, which scales relative values."""

    mdp: MDP
    criterion: Criterion
    moving: Floats  # for each pair, the probability of moving as in the original
    step: float = 1.0

    def by_time(self, decisions: Choices) -> Choices:
        """A randomised policy of the original, as one of this model: an action that lasts longer gets more steps."""
        return self._reweighted(decisions, 1 / self.moving)

    def by_decision(self, steps: Choices) -> Choices:
        """The inverse of `by_time`."""
        return self._reweighted(steps, self.moving)

    def _reweighted(self, taken: Choices, factor: Floats) -> Choices:
        weights = pair_weights(self.mdp, taken) * factor
        k = np.flatnonzero(weights)
        s = self.mdp.state[k]
        return Choices(s, self.mdp.action[k], weights[k] / np.bincount(s, weights[k])[s])


def uniformised(mdp: MDP, criterion: Criterion) -> Uniformised:
    """For a model that has `timing`, and an infinite horizon."""
    timing, criterion = cast(Timing, mdp.timing), replace(criterion, per_unit_time=False)
    if criterion.kind == "total":
        return Uniformised(replace(mdp, timing=None), criterion, np.ones(len(mdp.action)))
    if criterion.kind == "average":
        duration = mean_durations(mdp)
        step = float(duration.min())
        measures = {name: amounts / duration for name, amounts in mdp.measures.items()}
        model = _with_loops(mdp, mdp.probability, step / duration, 1.0, mdp.reward / duration, measures)
        return Uniformised(model, criterion, step / duration, step)

    lost = _discount_lost(timing, criterion.discount)
    gap = _expected(mdp, lost)  # 1 − E[γ^τ]
    gamma = max(math.nextafter(1 - gap.min(), 1), 0.5)  # any discount will do that no pair's exceeds
    moving = (1 - gamma) / gap
    reward = moving * present_value(mdp, mdp.reward, timing.reward_rate, criterion.discount)
    measures = {
        name: moving * present_value(mdp, amounts, timing.measure_rates.get(name, 0.0), criterion.discount)
        for name, amounts in mdp.measures.items()
    }
    model = _with_loops(mdp, mdp.probability * (1 - lost), moving, gamma, reward, measures)
    return Uniformised(model, replace(criterion, discount=gamma), moving)


def mean_durations(mdp: MDP) -> Floats:
    """For each pair."""
    return _expected(mdp, cast(Timing, mdp.timing).duration)


def discounted_probabilities(mdp: MDP, discount: float) -> Floats:
    """p E[γ^τ], for each outcome."""
    return mdp.probability * (1 - _discount_lost(cast(Timing, mdp.timing), discount))


def present_value(mdp: MDP, amounts: Floats, rate: Floats | float, discount: float) -> Floats:
    """What each pair's amount is worth at the start of its step. `rate` is the part that accrues, by outcome."""
    timing = cast(Timing, mdp.timing)
    lost = _discount_lost(timing, discount)
    if timing.exponential:
        return amounts * (1 - _expected(mdp, lost))
    return amounts - _expected(mdp, rate * (timing.duration + lost / math.log(discount)))


def _discount_lost(timing: Timing, discount: float) -> Floats:
    """1 − E[γ^τ] for each outcome, with no cancellation where τ is short."""
    x = -math.log(discount) * timing.duration
    return x / (1 + x) if timing.exponential else -np.expm1(-x)


def _expected(mdp: MDP, of_outcomes: Floats) -> Floats:
    return np.add.reduceat(mdp.probability * of_outcomes, mdp.first_outcome[:-1])


def _with_loops(
    mdp: MDP, weights: Floats, moving: Floats, gamma: float, reward: Floats, measures: dict[str, Floats]
) -> MDP:
    """The model in which γP = moving · weights + (1 − moving) · I."""
    after_last, counts = mdp.first_outcome[1:], np.diff(mdp.first_outcome)
    model = replace(
        mdp,
        reward=reward,
        first_outcome=mdp.first_outcome + np.arange(len(mdp.first_outcome)),
        next_state=np.insert(mdp.next_state, after_last, mdp.state),
        probability=np.insert(weights * np.repeat(moving, counts), after_last, (1 - moving).clip(0)) / gamma,
        outcome_reward=None,
        ends=None if mdp.ends is None else np.insert(mdp.ends, after_last, False),
        given_start=mdp.start,
        measures=measures,
        timing=None,
    )
    return cast(MDP, checked(model))
