"""What every search shares. In each generation its method proposes candidates, and each candidate gets a roll-out."""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from tolman.approximation.function_spec import FunctionSpec
from tolman.core.arrays import Floats, Rng, generator
from tolman.core.errors import whole
from tolman.core.saved import Saved
from tolman.core.snapshots import restored, snapshot
from tolman.jit.compiled import part
from tolman.learning.acting import EPISODES, Actor
from tolman.learning.agent import Task
from tolman.learning.approximator import Approximator
from tolman.learning.checkpoints import CheckpointTrainer, scoring_discount
from tolman.learning.loop import AGE
from tolman.search.workers import RolloutPool


class SearchMethod(Protocol):
    """A dataclass, whose fields are its whole state."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    weights: Floats

    def ask(self, rng: Rng) -> Floats:
        """A row of weights for each candidate. The same state and `rng` must give the same rows."""

    def tell(self, candidates: Floats, rollouts: list[Floats], actor: Actor) -> None:
        """Update `weights`, given the report of each candidate's roll-out."""


@part
class IdleAgent(NamedTuple):
    """A placeholder for `wrap`. A search uses the wrapper only for its warm-up, so this is never called."""

    def begin(self, s: int, rng: Rng) -> None:
        pass

    def act(self, s: int, rng: Rng) -> int:
        return 0

    def observe(self, s: int, a: int, r: float, s_next: int, terminated: bool, rng: Rng) -> None:
        pass


class PolicySearch(Approximator):
    """Searches the weights of a policy. `actor` runs the current candidate."""

    divergence_advice = "Lower alpha or sigma."
    chooses_ahead = False

    def __init__(self, task: Task, design: FunctionSpec, warmup: int | None) -> None:
        super().__init__(task, design, warmup=warmup, outputs_actions=True)
        self.wrap(IdleAgent())
        self.seed, self.generation = int(task.rng.integers(2**62)), 0
        function, gamma, weights = self.function, scoring_discount(task.discount), self.weights.copy()
        self.actor = Actor(
            function, function.n_outputs, self.inputs, weights, self.decoder, task.legal, gamma, np.zeros(3)
        )
        self._pool = RolloutPool()

    def start(self, method: SearchMethod, episodes: int, rollout_agent: Any = None) -> Self:
        """Each candidate gets so many episodes, and is reported by its mean score.

        A method that needs more than a score gives a `rollout_agent`: a part that acts through `actor`, and has a
        plain method `report`.
        """
        self.method, self.episodes = method, whole("episodes", episodes, 1, 10_000)
        self.rollout_agent, self._compares_scores = rollout_agent or self.actor, rollout_agent is None
        self._propose()
        return self

    def _propose(self) -> None:
        self.candidates = self.method.ask(generator(self.seed, self.generation))
        self.rollouts: list[Floats] = []
        self._common_seed = generator(self.seed, self.generation, 0).bit_generator.state
        self.restart_rollout()

    def restart_rollout(self) -> None:
        self.actor.weights[:], self.actor.totals[:] = self.candidates[len(self.rollouts)], 0

    def _record(self, reports: Sequence[Floats]) -> None:
        self.rollouts += reports
        if len(self.rollouts) < len(self.candidates):
            return self.restart_rollout()
        self.tell()
        self.weights[:] = self.method.weights
        self.generation += 1
        self._propose()

    def tell(self) -> None:
        self.method.tell(self.candidates, self.rollouts, self.actor)

    def _rng_state(self, k: int) -> Any:
        """For candidate k's roll-out. Candidates that are compared by their scores get common random numbers."""
        if self._compares_scores:
            return self._common_seed
        return generator(self.seed, self.generation, k + 1).bit_generator.state

    def learn(self, trainer: CheckpointTrainer, max_steps: int) -> bool:
        """Each roll-out has its own seed, so the result is the same in sequence and in parallel."""
        if self.agent.in_warmup():
            trainer.play(max_steps)
            return False
        if (age := trainer.loop_state.counts[AGE]) and not self.actor.totals[EPISODES]:  # the warm-up's last episode
            if trainer.may_end_late and age >= trainer.rollout_limit:
                trainer.run_loop(self.agent.random_agent, trainer.rng, max_steps, 1, trainer.loop_state.time_limit)
                return False
            trainer.loop_state.counts[AGE] = 0
        k = len(self.rollouts)
        if trainer.between_rollouts:
            trainer.close_reward_sum()
            remaining = range(k, len(self.candidates))
            if trainer.simulation.copyable and len(remaining) * self.episodes * trainer.rollout_limit <= max_steps:
                seeds = np.array([self._rng_state(i)["state"]["state"] for i in remaining])
                agents = self.rollout_agent, self.actor
                self._record(self._pool.run(trainer, agents, self.episodes, self.candidates[k:], seeds))
                return True
        if not trainer.roll_out(self.rollout_agent, self.episodes, self._rng_state(k), max_steps):
            return False
        trainer.close_reward_sum()
        self._record([self.rollout_agent.report()])
        return not self.rollouts

    def acting_agent(self, starts: bool) -> Any:
        if self.agent.in_warmup():
            return self.agent
        if not starts and self.actor.totals[EPISODES] == 0:  # the warm-up ended in this episode
            return self.agent.random_agent
        if starts and self.actor.totals[EPISODES] == self.episodes:
            self._record([self.rollout_agent.report()])
        return self.rollout_agent

    def why_untrained(self) -> str | None:
        episodes = len(self.candidates) * self.episodes
        return None if self.generation else f"a generation is {episodes:,} episodes, after a warmup of {self.warmup:,}"

    def to_saved(self) -> Saved:
        state = {"generation": self.generation, "method": asdict(self.method), "rollouts": self.rollouts[:]}
        return state | {"rollout_agent": snapshot(self.rollout_agent)}

    def restore(self, saved: Saved, same_world: bool) -> None:
        self.generation, self.method = saved["generation"], type(self.method)(**copy.deepcopy(saved["method"]))
        self.weights[:] = self.method.weights
        self._propose()
        self.rollouts = list(saved["rollouts"])
        agent = restored(self.rollout_agent, saved["rollout_agent"])  # a new part, if an array had another length
        self.rollout_agent = self.actor if self.rollout_agent is self.actor else agent
        if not same_world:
            self.restart_rollout()
