"""The Python side of learning: `Algorithm`, which is all that `train` and `Learner` know of an agent, and `Trainer`."""

import contextlib
import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from tolman.core.arrays import Array, Ints, Rng
from tolman.core.policy import TablePolicy
from tolman.core.saved import Saved
from tolman.core.snapshots import restored, snapshot
from tolman.learning.agent import Agent, Learned, Task, learned
from tolman.learning.history import CurvePoint, History, VisitCounter, next_curve_step
from tolman.learning.interaction import Interaction
from tolman.learning.loop import AGE, FINISHED, RETURN, new_loop_state
from tolman.problems.world import Simulation

_EPISODES_PER_SLICE = 2**15


class Algorithm:
    """A compiled agent, and what it needs from Python.

    An agent's function returns one. If it needs nothing from Python, it may return the bare part, which is put in this
    base class. `Approximator` is the subclass for agents that learn the weights of a function.
    """

    chooses_ahead = True
    """Whether the agent may pick its next action in `observe`, and so must begin again if the mask then changes."""

    takes_copies = False
    """Whether it can learn from all the copies of a vector environment."""

    def __init__(self, task: Task, agent: Any) -> None:
        self.task, self.agent = task, agent

    def trainer(self, simulation: Simulation, rng: Rng) -> "Trainer":
        """What runs it under `train`."""
        return Trainer(simulation, self, rng)

    def acting_agent(self, starts: bool) -> Any:
        """Under a `Learner`: the part that takes the next step, which perhaps `starts` an episode."""
        return self.agent

    def context(self) -> contextlib.AbstractContextManager[Any]:
        """Entered whenever the agent runs."""
        return contextlib.nullcontext()

    def learned(self) -> Learned:
        """The current policy and values, in terms of rewards."""
        return learned(self.agent, self.task)

    def save_arrays(self) -> dict[str, Array]:
        return snapshot(self.agent)

    def restore_arrays(self, arrays: dict[str, Array]) -> None:
        self.agent = restored(self.agent, arrays)


class Trainer(Interaction):
    """Trains an algorithm, and records its history. The result never depends on where `advance` pauses."""

    def __init__(self, simulation: Simulation, algorithm: Algorithm, rng: Rng) -> None:
        self.algorithm, self.task, self.history = algorithm, algorithm.task, History()
        self.visits = np.zeros(simulation.spaces.legal.table.shape, np.int64) if simulation.stateless else None
        if self.visits is not None:
            simulation = replace(simulation, world=VisitCounter(simulation.world, self.visits))
        loop_state = new_loop_state(simulation.time_limit, simulation.minimize, _EPISODES_PER_SLICE)
        super().__init__(simulation, algorithm.agent, loop_state, rng)

    @property
    def agent(self) -> Any:
        return self.algorithm.agent

    @agent.setter
    def agent(self, agent: Agent) -> None:
        self.algorithm.agent = agent

    def advance(self, most: int) -> None:
        """Take at most so many steps. Between two calls, the trainer can be saved or asked what it has learned.

        Recording the policy or the visits scans the whole table, so it waits until the steps outweigh that cost.
        """
        steps, cells, history = self.steps, self.task.legal.table.size, self.history
        per_doubling = 1 if hasattr(self.agent, "learned") else 3  # `learned` may have to solve a model
        point_due = visits_due = next_curve_step(max(steps, cells, 999), per_doubling)
        if records_visits := history.detailed and self.visits is not None:
            visits_due = next_curve_step(max(steps, cells // 8, (self.task.steps or 0) // 32, 15), 1)
        self.work(min(most, point_due - steps, visits_due - steps))
        self._record_returns()
        if (steps := self.steps) == visits_due and records_visits:
            history.visits.append(np.array(self.visits, np.min_scalar_type(steps)))
        if steps >= point_due:
            choice = self._greedy_actions() if history.detailed else None
            history.curve.append(CurvePoint(steps, self.total_reward, choice, history.episodes))

    def _record_returns(self) -> None:
        self.history.add_returns(self.returns)
        self.loop_state.counts[FINISHED] = 0

    def abandon_episode(self) -> None:
        """After an exception in `advance`: keep what was learned, and go on from a new episode if ever resumed."""
        self._record_returns()
        self.loop_state.counts[AGE] = 0
        if self.simulation.adapter:
            self.simulation.adapter.seed = None

    def _greedy_actions(self) -> Ints | None:
        policy, dtype = self.learned().policy, np.min_scalar_type(-self.task.spaces.actions.n_indices)
        return policy.choice.astype(dtype) if isinstance(policy, TablePolicy) else None

    def work(self, most: int) -> None:
        self.play(most)

    def learned(self) -> Learned:
        return self.algorithm.learned()

    def why_untrained(self) -> str | None:
        """Why its policy has had no update yet, or None if it has."""
        return None

    def to_saved(self) -> Saved:
        adapter, spaces = self.simulation.adapter, self.simulation.spaces
        return {
            "agent": self.algorithm.save_arrays(),
            "loop_state": snapshot(self.loop_state._replace(returns=self.returns)),
            "world": {} if adapter or self.simulation.stateless else snapshot(self.simulation.world),
            "adapter": adapter and adapter.to_saved(),
            "legal": np.stack([spaces.legal.table, spaces.offered]) if adapter else None,
            "rng": self.rng.bit_generator.state,
            "visits": None if self.visits is None else self.visits.copy(),
        }

    def rescored(self, saved: Saved) -> Saved:
        """Before `replay`: the saved state, without the scores that an environment in Python no longer gives."""
        return saved

    def replay(self, saved: Saved) -> bool:
        """Before `restore`: bring an environment in Python back to where it was. Returns False if it has changed.

        One that misses its saved state or return has changed if it does the same again, and else ignores its seed.
        """
        adapter, steps = self.simulation.adapter, saved["adapter"]
        if adapter is None or self.simulation.vector_env or steps["seed"] is None:
            return True
        outcome = adapter.replay(steps)
        if outcome.arrived and math.isclose(outcome.episode_return, saved["loop_state"]["sums"][RETURN]):
            return True
        has_changed, adapter.seed = outcome == adapter.replay(steps), None
        if not has_changed:
            warnings.warn("The environment did not repeat from its seed, so a new episode starts.", stacklevel=5)
        return not has_changed

    def restore(self, saved: Saved, same_world: bool) -> None:
        """Go on from a saved state. In another world, the open episode and the counts of visits are dropped."""
        adapter, spaces, state = self.simulation.adapter, self.simulation.spaces, self.loop_state
        state.counts[:], state.sums[:] = saved["loop_state"]["counts"], saved["loop_state"]["sums"]
        self.rng.bit_generator.state = saved["rng"]
        if self.visits is not None and same_world and saved["visits"] is not None:
            self.visits[:] = saved["visits"]
        else:
            self.visits = None
        if self.simulation.vector_env:  # its copies cannot be brought back, so they start new episodes
            same_world = False
        elif same_world and adapter:
            same_world = adapter.seed is not None  # whether `replay` has brought it back
            spaces.legal.table[:], spaces.offered[:] = saved["legal"]
        elif same_world and saved["world"]:
            restored(self.simulation.world, saved["world"])
        if not same_world:
            state.counts[AGE] = 0
        self.algorithm.restore_arrays(saved["agent"])
