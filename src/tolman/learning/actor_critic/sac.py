"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature and n-step labels.

Labels take the mean of the two target critics. The paper's minimum undervalues whatever is unfamiliar, and compounded
over the horizon, that keeps the agent at a safe local optimum (pessimistic underexploration: Ciosek et al., 2019).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tolman.approximation.adam import Adam, adam, adam_step
from tolman.approximation.inputs import Inputs
from tolman.approximation.trained_net import TrainedNet, forward_batch, track
from tolman.core.arrays import Array, Floats, Ints, Rng
from tolman.core.errors import SettingError, number, whole
from tolman.core.schedules import Formula, Schedule, schedule
from tolman.jit.compiled import hot_kernel, part
from tolman.learning.acting import has_bounds
from tolman.learning.actor_critic.algorithm import ActorCritic
from tolman.learning.actor_critic.distributions import LEAST_LOG_SIGMA, MOST_LOG_SIGMA, log_gaussian, squashed_gaussian
from tolman.learning.actor_critic.experience import StepBuffer
from tolman.learning.agent import Task

_FIRST_TEMPERATURE = 0.1
_LEAST_SIGMA, _MOST_SIGMA = 0.001, 0.45
"""No distribution on ±1 has the entropy of a much wider Gaussian. The default, 0.09, is the paper's −1 a coordinate."""

_POLICY_DELAY = 2
"""The critics make so many updates for each of the actor's, as in TD3."""

_UPDATES_AT_ONCE = 32
"""Updates are made in runs of so many, which keeps the nets in the processor's cache."""


@part
class Temperature(NamedTuple):
    """The weight of entropy in the objective. It rises while the policy's entropy is below the target."""

    log: Array
    gradient: Array
    adam: Adam

    def value(self) -> float:
        return math.exp(self.log[0])

    def adjust(self, entropy: float, target: float) -> None:
        self.gradient[0] = target - entropy
        adam_step(self.adam, self.log, self.gradient, 1.0)


@part
class Sac(NamedTuple):
    actor: TrainedNet
    first: TrainedNet  # the two critics
    second: TrainedNet
    targets: Array  # a row of slowly moving weights for each critic
    average: Array  # the same for the actor, which is the policy without exploration
    temperature: Temperature
    drawn: Ints  # the batch's entries
    label: Floats
    log_p: Floats  # of the actions that `propose` drew,
    shift: Floats  # and their σ × noise
    tau: float

    def propose(self, inputs: Inputs, states: Array, entries: Ints, rng: Rng) -> None:
        """Draw an action in those rows of `states`, and give both to the critics as their inputs."""
        actor, n = self.actor, self.shift.shape[1]
        actor.load(inputs, states, entries)
        actor.forward()
        self.first.load(inputs, states, entries)
        for row in range(len(self.drawn)):
            self.log_p[row] = 0
            for i in range(n):
                u, log_p, shift = squashed_gaussian(
                    actor.output(row, i), actor.output(row, n + i), rng.standard_normal()
                )
                self.first.batch.units[self.action_input(row, i)], self.shift[row, i] = u, shift
                self.log_p[row] += log_p
        self.share_inputs()

    def action_input(self, row: int, i: int) -> int:
        """Where coordinate i of the action is among a critic's units. It follows the state."""
        return int((row + 1) * self.first.batch.net.first_unit[1] - self.shift.shape[1] + i)

    def share_inputs(self) -> None:
        for i in range(self.first.batch.span(0)[1]):
            self.second.batch.units[i] = self.first.batch.units[i]

    def find_labels(self, seen: StepBuffer, inputs: Inputs, n: int, last: Ints, entropy: float, rng: Rng) -> None:
        """r + … + γⁿ [mean Q_target(s′, a′) − temperature × (log π(a′ | s′) + entropy)], with a′ drawn from π.

        `entropy` is the policy's target, so the last term is 0 on average, and no reason to end or prolong an episode.
        `last` is filled with the entries whose next states are the s′.
        """
        offset, scale, temperature = seen.rewards.offset(), seen.rewards.deviation(), self.temperature.value()
        for row, k in enumerate(self.drawn):
            last[row] = seen.ahead(k, n, offset)[0]
        self.propose(inputs, seen.x_next, last, rng)
        forward_batch(self.first.batch, self.targets[0])
        forward_batch(self.second.batch, self.targets[1])
        for row, k in enumerate(self.drawn):
            _, rewards, discount = seen.ahead(k, n, offset)
            q_next = (self.first.output(row, 0) + self.second.output(row, 0)) / 2
            self.label[row] = rewards / scale + discount * (q_next - temperature * (self.log_p[row] + entropy))

    def critic_gradients(self, seen: StepBuffer, inputs: Inputs) -> None:
        """Of −½ (Q(s, a) − label)², averaged over the batch."""
        size = len(self.drawn)
        self.first.load(inputs, seen.x, self.drawn)
        for row in range(size):
            for i in range(seen.u.shape[1]):
                self.first.batch.units[self.action_input(row, i)] = seen.u[self.drawn[row], i]
        self.share_inputs()
        for critic in (self.first, self.second):
            critic.forward()
            for row in range(size):
                critic.set_error(row, 0, (self.label[row] - critic.output(row, 0)) / size)
            critic.backward()

    def actor_gradient(self, seen: StepBuffer, inputs: Inputs, rng: Rng) -> float:
        """Of min Q(s, a) − temperature × log π(a | s), with a = tanh(μ + σ × noise). Returns the policy's entropy."""
        actor, first, second, (size, n) = self.actor, self.first, self.second, self.shift.shape
        self.propose(inputs, seen.x, self.drawn, rng)
        first.forward()
        second.forward()
        for row in range(size):
            first_is_lower = first.output(row, 0) <= second.output(row, 0)
            first.set_error(row, 0, 1.0 if first_is_lower else 0.0)
            second.set_error(row, 0, 0.0 if first_is_lower else 1.0)
        for critic in (first, second):
            critic.batch.propagate(critic.weights, 0)
        temperature, entropy = self.temperature.value(), 0.0
        for row in range(size):
            entropy -= self.log_p[row] / size
            for i in range(n):
                j = self.action_input(row, i)
                u, q_slope = first.batch.units[j], first.batch.errors[j] + second.batch.errors[j]
                mean_slope = q_slope * (1 - u * u) - 2 * temperature * u
                is_free = LEAST_LOG_SIGMA < actor.output(row, n + i) < MOST_LOG_SIGMA
                actor.set_error(row, i, mean_slope / size)
                actor.set_error(row, n + i, is_free * (mean_slope * self.shift[row, i] + temperature) / size)
        actor.backward()
        return entropy


@hot_kernel
def _train(
    sac: Sac, seen: StepBuffer, inputs: Inputs, n: int, last: Ints, updates: int, entropy: float, rng: Rng
) -> None:
    for update in range(updates):
        for row in range(len(sac.drawn)):
            sac.drawn[row] = seen.draw_recent(rng)
        sac.find_labels(seen, inputs, n, last, entropy, rng)
        sac.critic_gradients(seen, inputs)
        for k, critic in enumerate((sac.first, sac.second)):
            critic.ascend(math.inf)
            track(sac.targets[k], critic.weights, sac.tau)
        if update % _POLICY_DELAY == 0:
            sac.temperature.adjust(sac.actor_gradient(seen, inputs, rng), entropy)
            sac.actor.ascend(math.inf)
            track(sac.average, sac.actor.weights, sac.tau)


class SacAlgorithm(ActorCritic):
    every: int
    updates: int
    sigma: Schedule  # the policy's entropy is held at that of a Gaussian with this deviation
    n_steps: Schedule  # more rewards in a label carry news faster, but bias it towards earlier policies

    def update(self, rng: Rng, new_steps: int) -> None:
        seen = self.agent.experience
        self.sigma.counts[0] = self.n_steps.counts[0] = seen.stored[0]
        entropy = -self.n_outputs * log_gaussian(1.0, math.log(max(self.sigma.value(0), _LEAST_SIGMA)))
        last, updates = np.zeros(self.batch_size, np.int64), new_steps * self.updates // self.every
        _train(self.method, seen, self.inputs, max(round(self.n_steps.value(0)), 1), last, updates, entropy, rng)

    def policy_weights(self) -> Array:
        """The averaged actor, without its outputs for log σ."""
        body, last_layer = np.split(self.method.average, [self.agent.net.first_weight[-2]])
        matrix, biases = np.split(last_layer, [-2 * self.n_outputs])
        return np.concatenate([body, matrix[: len(matrix) // 2], biases[: self.n_outputs]])


def sac(
    task: Task,
    *,
    alpha: float = 0.001,
    hidden: Any = (64, 64),
    activation: str = "relu",
    batch_size: int = 64,
    memory: int | None = None,
    start: int = 1000,
    every: int = 1,
    updates: int = 1,
    n_steps: Formula = 1,
    tau: float = 0.01,
    sigma: Formula = 0.09,
) -> ActorCritic:
    """Soft actor-critic, for bounded vector actions. It replays its steps, and so needs the fewest."""
    if not has_bounds(task.spaces.actions):
        kind = "are finite. Use ppo or dqn" if task.spaces.actions.finite else "lack bounds. Give them some, or use ppo"
        raise SettingError(f"sac needs actions that are vectors with bounds, and these {kind}.")
    algorithm = SacAlgorithm(task, hidden, activation, batch_size, alpha, last="tanh")
    algorithm.every, algorithm.updates = whole("every", every, 1), whole("updates", updates, 1)
    n, size = algorithm.n_outputs, algorithm.batch_size
    actor, first, second = algorithm.new_actor(2 * n, np.zeros(0)), algorithm.new_critic(n), algorithm.new_critic(n)
    log_temperature = np.array([math.log(_FIRST_TEMPERATURE)], np.float32)
    algorithm.sigma = schedule("sigma", sigma, 1, high=_MOST_SIGMA)
    algorithm.n_steps = schedule("n_steps", n_steps, 1, high=1000)
    method = Sac(
        actor,
        first,
        second,
        targets=np.array([first.weights, second.weights]),
        average=actor.weights.copy(),
        temperature=Temperature(log_temperature, np.zeros(1, np.float32), adam(log_temperature, algorithm.rate)),
        drawn=np.zeros(size, np.int64),
        label=np.zeros(size),
        log_p=np.zeros(size),
        shift=np.zeros((size, n)),
        tau=number("tau", tau, 0, 1, above=True),
    )
    memory = task.setting("memory", memory, min(300_000, 2**25 // len(algorithm.inputs.z)))
    between_updates = algorithm.every * math.ceil(_UPDATES_AT_ONCE / algorithm.updates)
    return algorithm.start(method, whole("memory", memory, 1), whole("start", start, 1), between_updates)
