"""Point masses to be brought to rest: a problem of holding a set point, whose optimum LQR gives."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

import tolman

DT, EFFORT, STEPS = 0.1, 0.1, 50


@tolman.part
class Masses(NamedTuple):
    """The state is each mass's position, and then each one's speed. A push of `unit` is an acceleration of 1."""

    unit: float

    def reset(self, x, rng):
        for i in range(len(x)):
            x[i] = rng.normal()

    def step(self, x, u, x_next, rng):
        n, cost = len(u), 0.0
        for i in range(n):
            x_next[i] = x[i] + DT * x[n + i] + 0.02 * rng.normal()
            x_next[n + i] = x[n + i] + DT * u[i] / self.unit + 0.02 * rng.normal()
            cost += x[i] ** 2 + x[n + i] ** 2 + EFFORT * (u[i] / self.unit) ** 2
        return -cost, False


def make(n, bound, unit=1.0):
    """The problem, and LQR's policy for it."""
    states, pushes = Box(-np.inf, np.inf, (2 * n,)), Box(-bound, bound, (n,))
    A, B = np.eye(2 * n) + DT * np.eye(2 * n, k=n), DT * np.eye(2 * n, n, k=-n)
    gain = tolman.lqr(A, B, 1, EFFORT).gain
    problem = tolman.Simulator(Masses(unit), states, pushes, time_limit=STEPS)
    return problem, lambda x: np.clip(-unit * gain @ x, -bound, bound)
