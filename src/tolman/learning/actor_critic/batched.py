"""Learning from a vector environment. The loop drives the first copy, and the collector drives the others with it.

So the other copies go on collecting while the first plays the episodes of a race.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Ints, Rng
from tolman.core.saved import Saved
from tolman.jit.compiled import part
from tolman.learning.checkpoints import CheckpointedAlgorithm, CheckpointTrainer
from tolman.learning.loop import FINISHED, STEPS
from tolman.problems.vector_env import Copies
from tolman.problems.world import Simulation, World


@part
class BatchedWorld(NamedTuple):
    """Wraps the first copy. `collector` reads the states of `copies`, and has a buffer of its own for actions."""

    first: World
    copies: Copies
    collector: Any
    counts: Ints  # the loop's, to which the other copies' steps are added

    def reset(self, rng: Rng) -> int:
        takes_a_step = self.copies.moved[0] and not self.copies.acts[0]
        if takes_a_step:
            self.act(rng)
        s = self.first.reset(rng)
        if takes_a_step:
            self.observe(rng)
        return s

    def step(self, s: int, a: int, rng: Rng) -> tuple[int, float, bool, bool]:
        self.act(rng)
        outcome = self.first.step(s, a, rng)
        self.observe(rng)
        return outcome

    def act(self, rng: Rng) -> None:
        copies, collector = self.copies, self.collector
        for copy in range(1, len(copies.s)):
            if copies.acts[copy]:
                if copies.starts[copy]:
                    collector.begin_in(copy)
                copies.actions[copy, 0] = collector.act_in(copy, copies.s[copy], rng)
                for i in range(collector.decoder.rows.shape[1]):
                    copies.actions[copy, i] = collector.decoder.rows[0, i]

    def observe(self, rng: Rng) -> None:
        copies = self.copies
        for copy in range(1, len(copies.s)):
            if copies.moved[copy]:
                before, after = copies.before[copy], copies.after[copy]
                self.collector.observe_in(copy, before, copies.r[copy], after, copies.terminated[copy])
                self.counts[STEPS] += 1
        self.collector.update_if_due(rng)


class BatchedTrainer(CheckpointTrainer):
    """Returns and rewards are counted by the vector environment, for all copies."""

    def __init__(self, simulation: Simulation, algorithm: CheckpointedAlgorithm, rng: Rng) -> None:
        super().__init__(simulation, [algorithm], rng)
        assert simulation.vector_env is not None
        self.env, own = simulation.vector_env, algorithm.agent
        copies = self.env.copies
        collector = own._replace(
            inputs=own.inputs if simulation.spaces.states.finite else own.inputs._replace(rows=copies.rows),
            decoder=own.decoder._replace(rows=np.zeros_like(own.decoder.rows)),
            legal=own.legal._replace(table=copies.legal),
        )
        world = BatchedWorld(simulation.world, copies, collector, self.loop_state.counts)
        self.simulation = replace(simulation, world=world)

    @property
    def total_reward(self) -> float:
        return self.env.total_reward

    def _record_returns(self) -> None:
        self.history.add_returns(np.array(self.env.returns))
        self.env.returns.clear()
        self.loop_state.counts[FINISHED] = 0

    def abandon_episode(self) -> None:
        super().abandon_episode()
        self.env.ended[0] = False  # so all the copies start afresh

    def to_saved(self) -> Saved:
        return super().to_saved() | {"earlier_reward": self.total_reward}

    def restore(self, saved: Saved, same_world: bool) -> None:
        super().restore(saved, same_world)
        self.env.total_reward = self.earlier_reward
