"""Runs a given policy in a simulation for a number of episodes, each of limited length."""

from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints, Rng, require_memory
from tolman.core.policy import TablePolicy
from tolman.core.progress import progress
from tolman.jit.compiled import hot_kernel, part
from tolman.learning.agent import Agent
from tolman.learning.custom import compile_errors_explained
from tolman.learning.fixed_policies import agent_for_policy
from tolman.learning.interaction import Interaction
from tolman.learning.loop import CUT_OFF, new_loop_state
from tolman.learning.policies import FunctionPolicy
from tolman.problems.vector_env import VectorEnvironment
from tolman.problems.world import Simulation

_BATCHES = 100
"""The deviation of undiscounted returns is found from the means of at most so many batches of episodes."""

_STEPS, _EPISODES = range(2)
_EPISODE, _S, _A, _S_NEXT, _TERMINATED = range(5)


class RecordedSteps(NamedTuple):
    """An entry for each step. Finite states and actions are their numbers, and vectors are rows."""

    episode: Ints
    s: Array
    a: Array
    s_next: Array
    reward: Floats
    terminated: Bools


@part
class Recorder(NamedTuple):
    """Wraps an agent, and logs its steps."""

    agent: Agent
    counts: Ints  # the STEPS and EPISODES so far
    integers: Array  # for each step: EPISODE, S, A, S_NEXT and TERMINATED
    floats: Floats  # for each step: the coordinates of s, a and s′, if they have any, and last the reward
    states: Floats  # the `rows` of the two spaces
    actions: Floats

    def begin(self, s: int, rng: Rng) -> None:
        self.counts[_EPISODES] += 1
        self.agent.begin(s, rng)

    def act(self, s: int, rng: Rng) -> int:
        return self.agent.act(s, rng)

    def observe(self, s: int, a: int, r: float, s_next: int, terminated: bool, rng: Rng) -> bool:
        k, log, column = self.counts[_STEPS], self.integers, 0
        log[k, _EPISODE], log[k, _TERMINATED] = self.counts[_EPISODES] - 1, terminated
        log[k, _S], log[k, _A], log[k, _S_NEXT] = s, a, s_next
        for vector in (self.states[s % 2], self.actions[a % 2], self.states[s_next % 2]):  # finite: two empty rows
            for x in vector:
                self.floats[k, column] = x
                column += 1
        self.floats[k, column] = r
        self.counts[_STEPS] += 1
        return bool(k + 1 == len(log))

    def tend(self, rng: Rng) -> "Recorder":
        """The log is full, so double it."""
        require_memory(f"A log of over {len(self.floats):,} steps", 200 * len(self.floats) + 6 * self.floats.nbytes)
        return self._replace(integers=np.vstack([self.integers] * 2), floats=np.vstack([self.floats] * 2))


def roll_out(
    simulation: Simulation, policy: Any, episodes: int, cap: int, rng: Rng, discount: float = 1.0, log: bool = False
) -> Interaction:
    """Episodes stop at the simulation's time limit, or else at `cap`, and at the horizon of a policy that has one."""
    interaction = _prepared(simulation, policy, episodes, cap, rng, discount, log)
    _play_until(interaction, [episodes])
    return interaction


def _prepared(
    simulation: Simulation, policy: Any, episodes: int, cap: int, rng: Rng, discount: float, log: bool = False
) -> Interaction:
    require_memory(f"{episodes:,} episodes", 24 * episodes)
    limit, spaces = simulation.time_limit or cap, simulation.spaces
    if isinstance(policy, TablePolicy) and policy.choice.ndim == 2:
        limit = min(limit, len(policy.choice))
    agent = agent_for_policy(policy, spaces, fixed_masks=simulation.adapter is None)
    if log:
        states, actions = spaces.states.rows, spaces.actions.rows
        integers, floats = np.zeros((4096, 5), np.int32), np.zeros((4096, 2 * states.shape[1] + actions.shape[1] + 1))
        agent = Recorder(agent, np.zeros(2, int), integers, floats, states, actions)
    return Interaction(simulation, agent, new_loop_state(limit, False, episodes, discount), rng)


def _play_until(interaction: Interaction, ends: list[int]) -> Floats:
    """Returns the total reward of each batch of episodes. A batch is over when so many have finished in all."""
    totals = [0.0]
    with progress("Rolling out", ends[-1]) as show, compile_errors_explained():
        for end in ends:
            while len(interaction.returns) < end:
                interaction.play(episodes=end)
                show(len(interaction.returns))
            totals.append(interaction.total_reward)
    return np.diff(totals)


class PlayedEpisodes(NamedTuple):
    returns: Floats  # discounted
    total_reward: float
    deviation: float  # of an episode's undiscounted return
    steps: int  # in a vector environment, of all its copies
    cut_off: int  # how many episodes met a time limit
    time_limit: int


def play_episodes(
    simulation: Simulation, policy: Any, episodes: int, cap: int, rng: Rng, discount: float
) -> PlayedEpisodes:
    """The outcome of a `roll_out`. A policy without memory plays in all the copies of a vector environment at once."""
    env = simulation.vector_env
    is_stationary = isinstance(policy, TablePolicy) and policy.choice.ndim == 1
    if env and (policy is None or is_stationary or isinstance(policy, FunctionPolicy)):
        agent = agent_for_policy(policy, simulation.spaces, fixed_masks=False)
        return _play_in_batches(env, agent, episodes, simulation.time_limit or cap, rng, discount)
    done = _prepared(simulation, policy, episodes, cap, rng, discount)
    edges = np.linspace(0, episodes, min(episodes, _BATCHES) + 1).round().astype(int)
    deviation = _deviation(_play_until(done, edges[1:].tolist()), np.diff(edges))
    steps, cut_off = done.steps * (env.n if env else 1), int(done.loop_state.counts[CUT_OFF])
    return PlayedEpisodes(done.returns, done.total_reward, deviation, steps, cut_off, done.loop_state.time_limit)


def _deviation(totals: Floats, sizes: Ints) -> float:
    """Of one episode's return, from the totals of batches of these sizes."""
    squares = sizes * (totals / sizes - totals.sum() / sizes.sum()) ** 2
    return float(np.sqrt(squares.sum() / max(len(sizes) - 1, 1)))


def _play_in_batches(
    env: VectorEnvironment, agent: Agent, episodes: int, time_limit: int, rng: Rng, discount: float
) -> PlayedEpisodes:
    """In rounds of one episode for each copy. Taking the first episodes to end would favour short ones."""
    copies, actions = env.copies, env.spaces.actions
    returns, totals, steps, terminated = np.zeros(episodes), np.zeros(episodes), 0, 0
    for first in range(0, episodes, env.n):
        env.reset_all(int(rng.integers(2**31)))
        playing = np.arange(min(env.n, episodes - first))
        for t in range(time_limit):
            for copy in playing.tolist():
                a = _act(agent, env.show(copy), rng)
                copies.actions[copy] = a if actions.finite else actions.rows[a]
            env.advance()
            returns[first + playing] += discount**t * copies.r[playing]
            totals[first + playing] += copies.r[playing]
            steps += env.n
            terminated += int(copies.terminated[playing].sum())
            if not len(playing := playing[~env.ended[playing]]):
                break
    deviation = _deviation(totals, np.ones(episodes, int))
    return PlayedEpisodes(returns, float(totals.sum()), deviation, steps, episodes - terminated, time_limit)


@hot_kernel
def _act(agent: Agent, s: int, rng: Rng) -> int:
    return agent.act(s, rng)


def record(simulation: Simulation, policy: Any, episodes: int, cap: int, rng: Rng) -> RecordedSteps:
    """Every step of a `roll_out`."""
    log: Any = roll_out(simulation, policy, episodes, cap, rng, log=True).agent
    n, state_width, action_width = log.counts[_STEPS], log.states.shape[1], log.actions.shape[1]
    episode, *numbers, terminated = np.ascontiguousarray(log.integers[:n].T)
    *vectors, reward = np.hsplit(log.floats[:n], np.cumsum([state_width, action_width, state_width]))
    s, a, s_next = (vector if vector.shape[1] else number for vector, number in zip(vectors, numbers, strict=True))
    if simulation.adapter and not (actions := simulation.spaces.actions).finite:
        for row in a:
            actions.coding.write(actions.coding.read(row), row)  # rounded to the space's type, as it was sent
    return RecordedSteps(episode, s, a, s_next, reward.ravel(), terminated.astype(bool))
