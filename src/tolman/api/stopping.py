"""The ways in which a user can watch a run and end it early: `seconds`, `target` and `callback`."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from tolman.api.run import Run
from tolman.core.errors import SettingError, number
from tolman.core.policy import Policy
from tolman.core.records import Record
from tolman.learning.checkpoints import CheckpointTrainer, scoring_discount
from tolman.learning.trainer import Trainer
from tolman.problems.mdp import MDP

_RECENT_EPISODES = 100

_FEW_EPISODES = 5
"""So many show whether a policy is near enough to a target to be worth a full evaluation."""

_CONFIDENCE = 1.28
"""In standard errors: 90%, on one side."""


@dataclass(frozen=True, repr=False, eq=False)
class Progress(Record):
    """What `train` gives its `callback`.

    Attributes
    ----------
    steps, episodes : int
        The steps taken and the episodes finished so far.
    seconds : float
        Since this call of `train` began.
    recent_return : float or None
        The mean undiscounted return of the last 100 episodes, exploration included.
    best_return : float or None
        Where checkpoints are raced, the mean return of the best one on the episodes of its races. A discount below 0.99
        counts in it.
    policy : Policy
        What the run would return if it ended now. Read it during the call.

    Examples
    --------
    >>> def until_200_episodes(progress: tolman.Progress):
    ...     return progress.episodes < 200
    >>> tolman.train("cliff", "q-learning", callback=until_200_episodes).stopped_by
    'callback'
    """

    steps: int
    episodes: int
    seconds: float
    recent_return: float | None
    best_return: float | None
    _trainer: Trainer

    @property
    def policy(self) -> Policy:
        return self._trainer.learned().policy


class Stopping:
    def __init__(
        self,
        seconds: float | None = None,
        target: float | None = None,
        callback: Callable[[Progress], object] | None = None,
    ) -> None:
        if callback is not None and not callable(callback):
            raise SettingError(f"callback must be a function of one argument, the progress, not {callback!r:.80}.")
        self.seconds = math.inf if seconds is None else number("seconds", seconds, 0, above=True)
        self.target = None if target is None else number("target", target)
        self.callback, self._began, self._points_checked = callback, time.monotonic(), 0
        self.steps = 0  # of the evaluations that checked the target

    def prepare(self, trainer: Trainer) -> None:
        """Races can check the target only if they neither discount their episodes nor cut them short."""
        scores_are_returns = trainer.simulation.time_limit and scoring_discount(trainer.task.discount) == 1
        if self.target is not None and isinstance(trainer, CheckpointTrainer) and scores_are_returns:
            trainer.target = trainer.loop_state.sign * self.target

    def reason(self, trainer: Trainer, run_so_far: Callable[[], Run]) -> str | None:
        """Why the run should end now, if it should."""
        seconds, history = time.monotonic() - self._began, trainer.history
        if self.callback is not None:
            best = history.best_scores[-1][1] if history.best_scores else None
            recent = history.recent_return(_RECENT_EPISODES)
            answer = self.callback(Progress(trainer.steps, history.episodes, seconds, recent, best, trainer))
            if answer is not None and not answer:
                return "callback"
        if self.target is not None and self._reaches(self.target, trainer, run_so_far):
            return "target"
        return "seconds" if seconds >= self.seconds else None

    def _reaches(self, target: float, trainer: Trainer, run_so_far: Callable[[], Run]) -> bool:
        """Where no race can tell, the policy is evaluated: after each race, or else at each point of the curve."""
        if isinstance(trainer, CheckpointTrainer) and trainer.target < math.inf:
            return trainer.member.race.began is None and trainer.leader.race.reaches(trainer.target)
        points = trainer.history.best_scores if isinstance(trainer, CheckpointTrainer) else trainer.history.curve
        if len(points) == self._points_checked:
            return False
        self._points_checked, run, sign = len(points), run_so_far(), trainer.loop_state.sign
        if isinstance(run.problem, MDP):
            return sign * (run.mean_return - target) >= 0
        trainer.abandon_episode()  # the evaluation steps the same world
        few, many = _FEW_EPISODES, run._state["evaluation_episodes"]
        return self._lead(run, few, target, _CONFIDENCE) >= 0 and self._lead(run, many, target, -_CONFIDENCE) >= 0

    def _lead(self, run: Run, episodes: int | None, target: float, errors: float) -> float:
        """By how much the mean return beats the target, plus so many standard errors. The episodes are new ones."""
        seed, state = run.seed + run.steps + self.steps, run._state | {"evaluation_episodes": episodes}
        trial = replace(run, seed=seed, _state=state)
        self.steps += sum(found.steps or 0 for found in trial._evaluations)
        found, lead = trial.evaluation, trial.mean_return - target
        error = (found.return_deviation or 0) / math.sqrt(found.episodes or 1)
        return (-lead if found.minimize else lead) + errors * error
