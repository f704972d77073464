"""Scores policies on held-out demonstrations: by roll-outs if there are dynamics, and otherwise by their actions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tolman.control.alignment.demos import Demos, centre_and_spread
from tolman.control.alignment.dynamics import BatchDynamics
from tolman.control.alignment.warping import stretched, warped_distance
from tolman.core.arrays import Floats, generator
from tolman.imitation.folds import FOLDS, Examples
from tolman.imitation.policy import ControlLaw
from tolman.models.rollout import roll_out_python

ROLL_OUT_ERROR = "distance of roll-outs, in standard deviations"
ACTION_ERROR = "error of actions, in standard deviations"
WRONG_SHARE = "share of actions that differ"

_MOST_STEPS, _MOST_STARTS, _MOST_TESTS = 6000, 12, 1000
_POINTS, _MOST_COMPARED = 200, 20
_PUSHES, _PUSH = (0.3, 0.6), 0.15  # when, of the duration; and how far, of each column's range
_DIVERGED = 1e3  # standard deviations at which a roll-out's states are clipped


class RollOutScore(NamedTuple):
    error: float
    misses_goal: bool
    paths: list[Floats]


class RollOutTest:
    """Rolls policies out from demonstrations' starts: once undisturbed, and twice with a push on the way."""

    def __init__(self, demos: Demos, plant: BatchDynamics, bounds: tuple[Floats, Floats] | None, seed: int) -> None:
        self.demos, self.plant, self.bounds, self.seed = demos, plant, bounds, seed
        rows = np.vstack(demos.states)
        self.centre, self.spread = centre_and_spread(rows)
        self.extent, self.steps = np.ptp(rows, axis=0), _mean_length(demos)
        self.resampled_demos = [self._resampled(x) for x in demos.states]
        ends = np.array([resampled[-1] for resampled in self.resampled_demos])
        scatter = np.linalg.norm(ends - np.median(ends, axis=0), axis=1).max()
        self.goal_tolerance = 0.025 * float((self.extent / self.spread).max()) + 2 * scatter
        self.tested = range(min(len(demos.states), _MOST_STARTS, max(_MOST_STEPS // self.steps, 1)))

    def held_out(self, fit: Callable[[Demos], ControlLaw]) -> RollOutScore:
        """The cross-validated score of a way of fitting. A single demonstration is both fitted and tested."""
        indices, found = np.arange(len(self.demos.states)), []
        for fold in range(min(FOLDS, len(self.tested))):
            fitted = self.demos.only(indices[(indices % FOLDS != fold) | (len(indices) == 1)])
            law, steps = fit(fitted), _mean_length(fitted)
            found += [self.attempt(law, k, steps) for k in self.tested[fold::FOLDS]]
        errors, misses_goal, paths = zip(*found, strict=True)
        return RollOutScore(float(np.mean(errors)), any(misses_goal), [each[0] for each in paths])

    def misses_any_goal(self, law: ControlLaw) -> bool:
        return any(self.attempt(law, k, self.steps).misses_goal for k in self.tested)

    def attempt(self, law: ControlLaw, k: int, steps: int) -> RollOutScore:
        """The mean of its distances from demonstration k and from the nearest one, plus how far it ends from the goal.

        The nearest is included so that following either of two routes scores better than passing between them.
        `steps` is the mean length of the demonstrations that the law was fitted to, which it needs to arrive.
        """
        paths = self._roll_out(law, k, steps)
        own, resampled = self.resampled_demos[k], self._resampled(paths[0])
        distances = [warped_distance(resampled, other) for other in [own, *self.resampled_demos[:_MOST_COMPARED]]]
        misses = np.linalg.norm((paths[:, -1] - self.centre) / self.spread - own[-1], axis=1)
        return RollOutScore(
            (distances[0] + min(distances)) / 2 + misses.mean(), misses.max() > self.goal_tolerance, list(paths)
        )

    def _roll_out(self, law: ControlLaw, k: int, steps: int) -> Floats:
        demo, rng = self.demos.states[k], generator(self.seed, k)
        length = max(len(demo), self.steps, steps)
        pushes = np.zeros((length, 1 + len(_PUSHES), demo.shape[1]))
        for run, when in enumerate(_PUSHES, 1):
            pushes[int(when * (length - 1)), run] = _PUSH * self.extent * rng.choice([-1, 1], demo.shape[1])
        low, high = self.centre - _DIVERGED * self.spread, self.centre + _DIVERGED * self.spread

        def control(X: Floats, t: int) -> Floats:
            U = np.array([law.act(x, t, rng) for x in X])
            return U if self.bounds is None else U.clip(*self.bounds)

        def step(X: Floats, U: Floats, t: int) -> Floats:
            moved: Floats = np.fmin(np.fmax(self.plant(X, U) + pushes[t], low), high)
            return moved

        starts = np.tile(demo[0], (1 + len(_PUSHES), 1))
        return roll_out_python(step, control, starts, length - 1)[0].swapaxes(0, 1)

    def _resampled(self, path: Floats) -> Floats:
        return (stretched(path, _POINTS) - self.centre) / self.spread


def _mean_length(demos: Demos) -> int:
    return round(sum(map(len, demos.states)) / len(demos.states))


def action_error(examples: Examples, fit: Callable[[Examples], ControlLaw], seed: int) -> float:
    """For labels, the share that differ. For vectors, the squared mean of the errors' square roots.

    Unlike the mean square, that prefers one of two demonstrated actions to the point between them.
    """
    errors, rng = [], generator(seed)
    for train, test in examples.splits():
        law, (x, y, _) = fit(train), test.at_most(_MOST_TESTS, seed)
        outputs = np.array([law.act(row, 0, rng) for row in x])
        if y.ndim == 1:
            errors.append(outputs.argmax(axis=1) != y)
        else:
            errors.append(np.linalg.norm((outputs - y) / centre_and_spread(examples.y)[1], axis=1) ** 0.5)
    return float(np.concatenate(errors).mean() ** examples.y.ndim)
