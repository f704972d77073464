"""A portfolio: several algorithms race in one run, since neither the spaces nor the budget tell which will do best.

Values on a grid of actions find distant rewards, a net fits sharp rules, and a linear policy holds a set point. The
members take turns, and share the steps in proportion to their weights. A learning curve can stay flat for long and
then rise, so no member is dropped for being behind.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from tolman.core.arrays import Rng
from tolman.core.errors import SettingError, pick, whole
from tolman.core.saved import Saved
from tolman.learning.actor_critic.ppo import ppo
from tolman.learning.actor_critic.sac import sac
from tolman.learning.agent import Learned, Task
from tolman.learning.checkpoints import CheckpointedAlgorithm, CheckpointTrainer
from tolman.learning.race import is_worse
from tolman.learning.td.agents import q_learning
from tolman.learning.td.dqn import dqn
from tolman.learning.trainer import Algorithm
from tolman.problems.world import Simulation
from tolman.search.agents import cma_es
from tolman.search.budgets import settings_for_budget

_MEMBERS: dict[str, Callable[..., Any]] = {
    "q-learning": q_learning,
    "dqn": dqn,
    "ppo": ppo,
    "sac": sac,
    "cma-es": cma_es,
    "linear": functools.partial(cma_es, policy="linear", sigma=0.3, population=10, episodes=1),
}

_AHEAD = 2
"""The weight of a leader that a paired t-test finds better than the favourite. The usual weight is 1."""

_REPLAYING = "dqn", "sac"
_REPLAYING_WEIGHT, _REPLAYING_BESIDE_TILES = 1 / 2, 1 / 8
"""A net that replays its steps needs fewer to challenge the favourite, and each takes it far longer than tiles."""


def contest(
    task: Task, *, favourite: str = "q-learning", others: Sequence[str] | str = ("linear",), needs: int = 0
) -> Algorithm:
    """A race among q-learning, dqn, ppo, sac, cma-es, or "linear", which is CMA-ES on a linear policy.

    The favourite starts, and wins ties. The linear search gets turns only while the budget holds as many
    episodes as it `needs`, at the length that they have reached.
    """
    if task.spaces.states.finite:
        raise SettingError("contest is for states that are vectors, and these fit a table. Use auto.")
    if not task.can_evaluate:
        raise SettingError("contest compares policies by evaluations, which only train runs. Use auto.")
    names = [favourite, *(others if isinstance(others, list | tuple) else [others])]
    return Portfolio(task, names, whole("needs", needs))


class Portfolio(Algorithm):
    def __init__(self, task: Task, names: list[Any], needs: int) -> None:
        own = replace(task, chosen_defaults={})  # the members' settings are not the portfolio's
        self.algorithms: list[CheckpointedAlgorithm] = []
        for k, name in enumerate(names):
            builder = pick("member of a contest", name, _MEMBERS)
            share = (_REPLAYING_WEIGHT if k and name in _REPLAYING else 1) / len(names)
            self.algorithms.append(builder(own, **settings_for_budget(name, task, share)))
        self.names, self.needs = names, needs
        super().__init__(task, self.algorithms[0].agent)

    def trainer(self, simulation: Simulation, rng: Rng) -> CheckpointTrainer:
        return PortfolioTrainer(simulation, self, rng)


@dataclass
class Turns:
    current: int  # the member whose turn it is
    steps: list[int]  # that each member has taken
    paused_at: list[int]  # the run's step at which each member's last turn ended
    episodes: int = 0  # that had finished when the last turn ended
    longest: float = 0.0  # the greatest mean length of a turn's episodes


class PortfolioTrainer(CheckpointTrainer):
    def __init__(self, simulation: Simulation, portfolio: Portfolio, rng: Rng) -> None:
        super().__init__(simulation, portfolio.algorithms, rng)
        n = len(self.members)
        self.portfolio, self.turns = portfolio, Turns(0, [0] * n, [0] * n)

    def close_race(self) -> None:
        """The next turn goes to the member that has had the fewest steps for its weight."""
        super().close_race()
        episode_length, turns = self._end_turn(), self.turns
        self._give_turn_to(min(self._entered(), key=lambda k: turns.steps[k] / self._weight(k)))
        self.member.race.due += self.steps - turns.paused_at[turns.current]
        self.member.race.finish_by(self.task.steps or 0, self.steps, episode_length)

    def _end_turn(self) -> float:
        """Returns the mean length of the turn's episodes."""
        turns, episodes = self.turns, self.history.episodes + len(self.returns)
        steps = self.steps - sum(turns.steps)
        episode_length = min(steps / (episodes - turns.episodes), self.rollout_limit)
        turns.steps[turns.current] += steps
        turns.paused_at[turns.current], turns.episodes = self.steps, episodes
        turns.longest = max(turns.longest, episode_length)
        return episode_length

    @property
    def _budget(self) -> int:
        """A resumed run may have gone past the first."""
        return max(self.task.steps or 0, self.steps)

    def _entered(self) -> list[int]:
        has_episodes = self._budget >= self.portfolio.needs * self.turns.longest
        return [k for k, name in enumerate(self.portfolio.names) if k == 0 or name != "linear" or has_episodes]

    def _weight(self, k: int) -> float:
        """An early lead shows only who starts fast, so it counts for nothing in the first half of the budget."""
        names, leader = self.portfolio.names, self.leader
        favourite_trails = is_worse(self.members[0].race.best, leader.race.best)
        if favourite_trails and self.members[k] is leader and 2 * self.steps >= self._budget:
            return _AHEAD
        if k == 0 or names[k] not in _REPLAYING:
            return 1
        return _REPLAYING_BESIDE_TILES if names[0] == "q-learning" and not favourite_trails else _REPLAYING_WEIGHT

    def _give_turn_to(self, k: int) -> None:
        self.turns.current, self.member, self.algorithm = k, self.members[k], self.members[k].algorithm

    def learned(self) -> Learned:
        name = self.portfolio.names[self.members.index(self.leader)]
        return super().learned()._replace(winner="a linear policy" if name == "linear" else name)

    def to_saved(self) -> Saved:
        waiting = [member for member in self.members if member is not self.member]
        return super().to_saved() | {
            "turns": asdict(self.turns),
            "waiting": [{"agent": member.algorithm.save_arrays(), **member.to_saved()} for member in waiting],
        }

    def rescored(self, saved: Saved) -> Saved:
        return super().rescored(saved) | {"waiting": list(map(super().rescored, saved["waiting"]))}

    def restore(self, saved: Saved, same_world: bool) -> None:
        self.turns = Turns(**copy.deepcopy(saved["turns"]))
        self._give_turn_to(self.turns.current)
        waiting = [member for member in self.members if member is not self.member]
        for member, state in zip(waiting, saved["waiting"], strict=True):
            member.algorithm.restore_arrays(state["agent"])
            member.restore(state, same_world)
        super().restore(saved, same_world)
