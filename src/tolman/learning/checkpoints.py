"""Evaluates checkpoints during training and keeps the best, since with function approximation the last is often worse.

The episodes of a race (learning/race.py) are played without exploration, and their steps count among the run's.
"""

import contextlib
import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tolman.core.arrays import Rng, generator
from tolman.core.saved import Saved
from tolman.jit.threads import one_blas_thread
from tolman.learning.acting import Actor
from tolman.learning.agent import Agent, Learned
from tolman.learning.loop import AGE, FINISHED, TOTAL
from tolman.learning.policies import FunctionPolicy
from tolman.learning.race import FIRST_RACE, Race, differences
from tolman.learning.trainer import Algorithm, Trainer
from tolman.problems.world import Simulation

ROLLOUT_TIME_LIMIT = 1000
"""Where a problem has no time limit, an episode that is run for its score stops after so many steps."""

TRAINING_TIME_LIMIT = 10_000
"""The same for a training episode, and for all episodes once an environment has itself ended one between the two."""


def scoring_discount(discount: float) -> float:
    """Episodes are scored by their undiscounted return, unless the discount is strong enough to be part of the goal."""
    return discount if discount < 0.99 else 1.0


class CheckpointedAlgorithm(Algorithm, ABC):
    """An algorithm whose result is its best checkpoint."""

    warmup: int  # the steps before it starts to learn

    @abstractmethod
    def policy(self) -> FunctionPolicy:
        """A copy of the current policy, without exploration."""

    @abstractmethod
    def why_untrained(self) -> str | None:
        """Why it has made no update yet, or None if it has."""

    def trainer(self, simulation: Simulation, rng: Rng) -> "CheckpointTrainer":
        return CheckpointTrainer(simulation, [self], rng)

    def context(self) -> contextlib.AbstractContextManager[Any]:
        return one_blas_thread()  # BLAS results vary with the number of threads

    def learn(self, trainer: "CheckpointTrainer", max_steps: int) -> bool:
        """Learn for at most so many steps. Returns whether a race could start now."""
        until_due = trainer.member.race.due - trainer.steps
        if until_due > 0:
            trainer.play(min(max_steps, until_due))
        else:
            trainer.play(max_steps, episodes=1)
        return trainer.between_rollouts

    def restart_rollout(self) -> None:
        """The open roll-out was lost to an exception."""

    def learned(self) -> Learned:
        return self.policy().learned(self.task)

    def to_saved(self) -> Saved:
        """The state that is not in the part's arrays, which are saved anyway."""
        return {}

    def restore(self, saved: Saved, same_world: bool) -> None:
        pass


class Member:
    """An algorithm in a run, and its best checkpoint."""

    def __init__(self, algorithm: CheckpointedAlgorithm) -> None:
        self.algorithm, self.race = algorithm, Race(due=algorithm.warmup + FIRST_RACE)
        self.best_policy: FunctionPolicy | None = None

    def policy(self) -> FunctionPolicy:
        """The best checkpoint, or the latest until two have scored differently."""
        latest = self.algorithm.policy()  # raises an error if the weights have diverged
        return self.best_policy if self.best_policy and self.race.differed else latest

    def to_saved(self) -> Saved:
        return {
            "approximator": self.algorithm.to_saved(),
            "race": asdict(self.race),
            "best_policy": self.best_policy and self.best_policy.to_saved(),
        }

    def restore(self, saved: Saved, same_world: bool) -> None:
        """Scores from another world are not comparable, so they are dropped."""
        self.algorithm.restore(saved["approximator"], same_world)
        self.race = Race(**copy.deepcopy(saved["race"])) if same_world else Race(saved["race"]["due"] + FIRST_RACE)
        if same_world and saved["best_policy"]:
            self.best_policy = FunctionPolicy.from_saved(saved["best_policy"])


class CheckpointTrainer(Trainer):
    """Alternates between an algorithm's `learn` and a race of its checkpoints. A portfolio has several algorithms."""

    algorithm: CheckpointedAlgorithm

    def __init__(self, simulation: Simulation, algorithms: Sequence[CheckpointedAlgorithm], rng: Rng) -> None:
        super().__init__(simulation, algorithms[0], rng)
        self.loop_state = self.loop_state._replace(time_limit=simulation.time_limit or TRAINING_TIME_LIMIT)
        self.ended_late = False  # whether the environment has itself ended an episode after ROLLOUT_TIME_LIMIT
        self.members = [Member(algorithm) for algorithm in algorithms]
        self.member = self.members[0]  # the one whose turn it is
        self.target = math.inf  # a score that the user is waiting for
        self.seed, self.rollout_rng = int(self.task.rng.integers(2**62)), generator(0)
        self.episodes_done = 0  # of the current roll-out
        self.earlier_reward = 0.0  # see `close_reward_sum`

    @property
    def leader(self) -> Member:
        """The member with the best checkpoint."""
        leader, *others = [member for member in self.members if member.race.best] or self.members
        for member in others:
            if differences(member.race.best, leader.race.best).sum() > 0:
                leader = member
        return leader

    @property
    def total_reward(self) -> float:
        return self.earlier_reward + super().total_reward

    def close_reward_sum(self) -> None:
        """Start a new partial sum. With one for each roll-out, rounding is the same in sequence and in parallel."""
        self.earlier_reward += float(self.loop_state.sums[TOTAL])
        self.loop_state.sums[TOTAL] = 0

    @property
    def between_rollouts(self) -> bool:
        return bool(self.episodes_done == 0 and self.loop_state.counts[AGE] == 0)  # no episode is open

    @property
    def rollout_limit(self) -> int:
        return self.loop_state.time_limit if self.simulation.time_limit or self.ended_late else ROLLOUT_TIME_LIMIT

    @property
    def may_end_late(self) -> bool:
        """Whether the environment may have a time limit that it does not declare, beyond that of the roll-outs."""
        return self.simulation.adapter is not None and self.rollout_limit < self.loop_state.time_limit

    def run_loop(self, agent: Agent, rng: Rng, steps: int, episodes: int | None, time_limit: int) -> bool:
        """Watches for a training episode that ends late, since the end of an episode is often what pays."""
        if time_limit == self.rollout_limit or not self.may_end_late:
            return super().run_loop(agent, rng, steps, episodes, time_limit)
        counts, copies, before = self.loop_state.counts, self.task.copies, self.steps
        if (age := int(counts[AGE])) < self.rollout_limit:
            return super().run_loop(agent, rng, min(steps, copies * (self.rollout_limit - age)), episodes, time_limit)
        asked = super().run_loop(agent, rng, steps, 1, time_limit)
        if counts[AGE] == 0 and age + (self.steps - before) // copies < time_limit:
            self.ended_late = True
            for member in self.members:  # their scores are of episodes that were cut
                member.race, member.best_policy = Race(member.race.due), None
        return asked

    def roll_out(self, agent: Agent, episodes: int, rng_state: Any, max_steps: int) -> bool:
        """Start or continue a seeded roll-out, for at most so many steps. Returns whether all its episodes are done."""
        if self.between_rollouts:
            self.rollout_rng.bit_generator.state = rng_state
            if self.simulation.adapter:
                self.simulation.adapter.seed = None
        self.run_loop(agent, self.rollout_rng, max_steps, episodes - self.episodes_done, self.rollout_limit)
        done = self.episodes_done + len(self.returns)
        self.episodes_done = done % episodes
        return done == episodes

    def why_untrained(self) -> str | None:
        return self.leader.algorithm.why_untrained()

    def work(self, max_steps: int) -> None:
        race = self.member.race
        if race.began is not None:
            self._run_race(max_steps)
        elif self.algorithm.learn(self, max_steps) and self.steps >= race.due:
            race.open(self.steps)
            self._load_racers()

    def _load_racers(self) -> None:
        self.candidate = self.algorithm.policy()
        policies = self.candidate, self.member.best_policy or self.candidate
        self._actors = [policy.actor(self.task.spaces, scoring_discount(self.task.discount)) for policy in policies]

    @property
    def _racer(self) -> Actor:
        return self._actors[self.member.race.best_plays]

    def _run_race(self, max_steps: int) -> None:
        race, actor = self.member.race, self._racer
        if self.between_rollouts:
            actor.totals[:] = 0
        if not self.roll_out(actor, 1, generator(self.seed, race.seed).bit_generator.state, max_steps):
            return
        race.record(actor.report().item())
        if race.is_over(self.steps, self.target):
            self.close_race()

    def close_race(self) -> None:
        if self.member.race.close(self.steps, self.task.copies):
            self.member.best_policy = self.candidate
        self.history.best_scores.append((self.steps, self.loop_state.sign * self.leader.race.mean))

    def abandon_episode(self) -> None:
        super().abandon_episode()
        self.episodes_done = 0
        self.algorithm.restart_rollout()

    def learned(self) -> Learned:
        return self.leader.policy().learned(self.task)

    def to_saved(self) -> Saved:
        return {
            **super().to_saved(),
            **self.member.to_saved(),
            "totals": None if self.member.race.began is None else self._racer.totals.copy(),
            "rollout_rng": self.rollout_rng.bit_generator.state,
            "earlier_reward": self.earlier_reward,
            "episodes_done": self.episodes_done,
            **({"ended_late": True} if self.ended_late else {}),
        }

    def rescored(self, saved: Saved) -> Saved:
        """An edit may show only at a goal or at the end, so the best checkpoint plays its best episode again.

        If it twice gets the same new score, that replaces all the old ones, which no candidate might ever match.
        """
        scores, adapter = saved["race"]["best"], self.simulation.adapter
        self.ended_late |= saved.get("ended_late", False)
        if not (adapter and saved["best_policy"]) or self.simulation.vector_env:
            return saved
        policy, seed = FunctionPolicy.from_saved(saved["best_policy"]), max(scores, key=scores.get)
        score = self._score_again(policy, seed)
        if not math.isclose(score, scores[seed]) and score == self._score_again(policy, seed):
            saved = saved | {"race": saved["race"] | {"best": {seed: score}, "candidate": {}}}
        adapter.seed = None
        return saved

    def _score_again(self, policy: FunctionPolicy, seed: int) -> float:
        actor = policy.actor(self.task.spaces, scoring_discount(self.task.discount))
        with self.algorithm.context():
            while not self.roll_out(actor, 1, generator(self.seed, seed).bit_generator.state, self.rollout_limit):
                pass
        self.loop_state.counts[FINISHED] = 0
        return float(actor.report().item())

    def restore(self, saved: Saved, same_world: bool) -> None:
        super().restore(saved, same_world)
        self.member.restore(saved, same_world)
        self.rollout_rng.bit_generator.state, self.earlier_reward = saved["rollout_rng"], saved["earlier_reward"]
        self.episodes_done = saved["episodes_done"] if same_world else 0
        if self.member.race.began is not None:
            self._load_racers()
            self._racer.totals[:] = saved["totals"]
