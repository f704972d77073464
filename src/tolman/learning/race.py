"""An elitist race between the best checkpoint so far and a candidate (López-Ibáñez et al., 2016).

Both play episodes from the same seeds (common random numbers). The candidate drops out as soon as a paired t-test finds
it worse. If it lasts through all the best's seeds and has the higher mean, it becomes the best.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from tolman.core.arrays import Floats, generator

FIRST_RACE = 1000
"""The steps of learning before the first race, and at least between any two."""

_CONFIDENCE = 0.9
_FEWEST_EPISODES, _MOST_EPISODES = 3, 100

_LENGTH = 1 / 50
"""A race takes this share of the run's steps so far, so that the comparisons grow more precise."""

_LEARNING_PER_RACE = 7
"""Steps of learning for each step of the last race, but no more than the run has had so far."""

_EPISODES_FOR_A_TARGET = 20

Scores = dict[int, float]
"""The score of an episode, by its seed."""


@dataclass
class Race:
    due: int  # the step at which the next race may start
    best: Scores = field(default_factory=dict)
    candidate: Scores = field(default_factory=dict)
    began: int | None = None  # the step at which the current race started, if one is running
    seeds: list[int] = field(default_factory=list)  # in the order in which the current race uses them
    differed: bool = False  # whether any two checkpoints have scored differently yet

    def open(self, steps: int) -> None:
        """A new seed comes first, since the best of several noisy scores is biased upward.

        The best checkpoint's own seeds are shuffled, or a few on which it does well would stop every candidate.
        """
        new = [seed for seed in range(_MOST_EPISODES) if seed not in self.best]
        known = generator(steps).permutation(sorted(self.best)).tolist()
        self.began, self.candidate, self.seeds = steps, {}, new[:1] + known + new[1:]

    @property
    def seed(self) -> int:
        """Of the next episode."""
        return self.seeds[len(self.candidate)]

    @property
    def best_plays(self) -> bool:
        """Whether the next episode is the best checkpoint's, and not the candidate's."""
        return bool(self.best) and self.seed not in self.best

    @property
    def mean(self) -> float:
        """The best checkpoint's mean score."""
        return sum(self.best.values()) / len(self.best)

    def record(self, score: float) -> None:
        (self.best if self.best_plays else self.candidate)[self.seed] = score

    def is_over(self, steps: int, target: float = math.inf) -> bool:
        """A candidate that seems to reach the `target` goes on until that can be told."""
        assert self.began is not None
        n = len(self.candidate)
        if n == _MOST_EPISODES or is_worse(self.candidate, self.best):
            return True
        seems_to_reach = sum(self.candidate.values()) >= n * target
        if n < max(len(self.best), _EPISODES_FOR_A_TARGET if seems_to_reach else _FEWEST_EPISODES):
            return False
        return steps - self.began >= _LENGTH * self.began

    def close(self, steps: int, copies: int = 1) -> bool:
        """Returns whether the candidate won. Of several `copies` of the world, a race uses only one."""
        assert self.began is not None
        lead, cost = differences(self.candidate, self.best), (steps - self.began) // copies
        won = not self.best or lead.mean() > 0 or not (self.differed or lead.any())
        self.differed = self.differed or bool(lead.any())
        self.due = steps + max(min(_LEARNING_PER_RACE * cost, steps), int(_LENGTH * steps), FIRST_RACE)
        self.best, self.candidate, self.began, self.seeds = self.candidate if won else self.best, {}, None, []
        return bool(won)

    def finish_by(self, budget: int, steps: int, episode_length: float) -> None:
        """Bring the next race forward if it would end past the budget, since what is learned after the last is lost."""
        cost = max(_LENGTH * budget, len(self.best) * episode_length) + (_FEWEST_EPISODES + 1) * episode_length
        if steps + cost < budget - cost:
            self.due = min(self.due, int(budget - cost))

    def reaches(self, target: float) -> bool:
        """Whether the best checkpoint's mean score is at least that, with confidence."""
        scores = np.array(list(self.best.values()))
        return len(scores) >= _EPISODES_FOR_A_TARGET and bool(scores.mean() - _margin(scores) >= target)


def differences(scores: Scores, others: Scores) -> Floats:
    """On the seeds that both have."""
    return np.array([scores[seed] - others[seed] for seed in sorted(scores.keys() & others.keys())])


def is_worse(scores: Scores, others: Scores) -> bool:
    """A one-sided, paired t-test."""
    lead = differences(scores, others)
    return len(lead) >= _FEWEST_EPISODES and bool(lead.mean() + _margin(lead) < 0)


def _margin(sample: Floats) -> float:
    """From the mean to its one-sided confidence bound."""
    from scipy.special import stdtrit

    return float(stdtrit(len(sample) - 1, _CONFIDENCE) * sample.std(ddof=1) / math.sqrt(len(sample)))
