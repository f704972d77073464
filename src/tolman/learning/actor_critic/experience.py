"""The steps that an actor-critic agent learns from, and the running scale of their rewards."""

import math
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints, Rng, require_memory
from tolman.jit.compiled import part

_COUNT, _REWARD, _LEAK, _SQUARES = range(4)

_ALWAYS_RECENT = 500

_LONGEST_HORIZON = 1000
"""Without a discount, and until an episode has ended, values are taken to span so many steps."""


@part
class RewardScale(NamedTuple):
    """A critic learns V′, where V = offset + scale × V′. The order of policies is unchanged.

    A step's leak is 1 − γ, or 1 if the episode ends with it. `offset` is the constant value that fits the steps so far,
    and r − leak × offset is that value's TD error.
    """

    gamma: float
    sums: Floats  # the COUNT of steps, and the sums of their REWARD, their LEAK and the SQUARES of those TD errors

    def add(self, r: float, terminated: bool) -> None:
        self.sums[_COUNT] += 1
        self.sums[_REWARD] += r
        self.sums[_LEAK] += self.leak(terminated)
        self.sums[_SQUARES] += (r - self.leak(terminated) * self.offset()) ** 2

    def leak(self, terminated: bool) -> float:
        return 1.0 if terminated else 1 - self.gamma

    def horizon(self) -> float:
        """The mean number of steps whose rewards count in a value."""
        return float(self.sums[_COUNT] / self.sums[_LEAK]) if self.sums[_LEAK] > 0 else float(_LONGEST_HORIZON)

    def offset(self) -> float:
        return float(self.sums[_REWARD] / self.sums[_COUNT]) * self.horizon()

    def deviation(self) -> float:
        """Of the TD errors. It is 1 while they are no more than rounding errors."""
        deviation = math.sqrt(self.sums[_SQUARES] / self.sums[_COUNT])
        return deviation if deviation > 1e-9 * abs(self.sums[_REWARD] / self.sums[_COUNT]) else 1.0


@part
class StepBuffer(NamedTuple):
    """The latest steps of one or more copies of a world. States and rewards are kept as they came, unscaled."""

    x: Array
    u: Array  # the action as it was drawn: its number, or its coordinates in half-widths of their bounds
    log_p: Floats  # its log-probability at the time
    legal: Bools  # no columns if the actions are vectors
    r: Floats
    x_next: Array
    terminated: Bools
    following: Ints  # the entry of the episode's next step, or −1 if it has none here
    latest: Ints  # for each copy of the world: the entry of the last step of its open episode, or −1
    stored: Ints  # how many steps have been added
    rewards: RewardScale

    def size(self) -> int:
        return int(min(self.stored[0], len(self.r)))

    def add(self, copy: int, x: Floats, r: float, x_next: Floats, terminated: bool) -> int:
        """Returns the entry, whose action the caller fills in. Once all are in use, it is the oldest."""
        k = int(self.stored[0] % len(self.r))
        self.stored[0] += 1
        for i in range(len(x)):
            self.x[k, i], self.x_next[k, i] = x[i], x_next[i]
        if self.latest[copy] >= 0:
            self.following[self.latest[copy]] = k
        self.r[k], self.terminated[k], self.following[k], self.latest[copy] = r, terminated, -1, k
        self.rewards.add(r, terminated)
        return k

    def draw_recent(self, rng: Rng) -> int:
        """An entry from the later half of the run.

        Early steps stray far from any good policy, and their large errors would use up a small net.
        """
        window = min(self.size(), self.stored[0] // 2 + _ALWAYS_RECENT)
        return int((self.stored[0] - 1 - int(rng.random() * window)) % len(self.r))

    def clear(self) -> None:
        self.stored[0] = 0
        for copy in range(len(self.latest)):
            self.latest[copy] = -1

    def centred_reward(self, k: int, offset: float) -> float:
        return float(self.r[k] - self.rewards.leak(self.terminated[k]) * offset)

    def ahead(self, k: int, n: int, offset: float) -> tuple[int, float, float]:
        """Of up to n steps of an episode from entry k: the last entry, their centred return, and the next discount."""
        rewards, discount = self.centred_reward(k, offset), self.discount(k)
        for _ in range(n - 1):
            if self.following[k] >= 0:
                k = self.following[k]
                rewards, discount = rewards + discount * self.centred_reward(k, offset), discount * self.discount(k)
        return k, rewards, discount

    def discount(self, k: int) -> float:
        """Of the value after entry k. An episode that is only cut off keeps its future."""
        return 0.0 if self.terminated[k] else self.rewards.gamma


COLUMNS = StepBuffer._fields[: StepBuffer._fields.index("latest")]
"""The fields that have a row for each step."""


def new_experience(size: int, n_inputs: int, width: int, n_choices: int, copies: int, gamma: float) -> StepBuffer:
    """An action has `width` numbers. `n_choices` is 0 unless the actions are finite."""
    require_memory(f"A memory of {size:,} steps", 2 * size * (8 * n_inputs + 4 * width + n_choices + 25))
    return StepBuffer(
        x=np.zeros((size, n_inputs), np.float32),
        u=np.zeros((size, width), np.float32),
        log_p=np.zeros(size),
        legal=np.zeros((size, n_choices), np.bool_),
        r=np.zeros(size),
        x_next=np.zeros((size, n_inputs), np.float32),
        terminated=np.zeros(size, np.bool_),
        following=np.zeros(size, np.int64),
        latest=np.full(copies, -1),
        stored=np.zeros(1, np.int64),
        rewards=RewardScale(gamma, np.zeros(4)),
    )
