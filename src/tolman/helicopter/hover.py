"""Learning to hover from one recorded flight."""

from collections.abc import Callable

import numpy as np

from tolman.api.controlling import lqr
from tolman.api.evaluating import sample
from tolman.api.identifying import identify
from tolman.core.arrays import Floats, generator
from tolman.core.policy import Policy
from tolman.core.quaternions import rotate
from tolman.problems.builtin.helicopter import hover

DT = 0.1


def baseline(noise: float = 0.0, seed: int = 0) -> Callable[[Floats], Floats]:
    """The RL Competition's weak controller, with so much Gaussian noise on each control."""
    rng = generator(seed, 7)

    def control(observation: Floats) -> Floats:
        u, v, w, x, y, z, _, _, _, qx, qy, qz = observation
        aileron, elevator = -0.0196 * y - 0.0367 * v - 0.7475 * qx + 0.02, -0.0185 * x - 0.0322 * u + 0.7904 * qy
        rudder, collective = -0.1969 * qz, 0.0513 * z + 0.1348 * w + 0.23
        return rng.normal([aileron, elevator, rudder, collective], noise).clip(-1, 1)

    return control


def record(noise: float = 0.02, seed: int = 0) -> tuple[Floats, Floats]:
    """The observations and controls of one flight of the baseline."""
    log = sample(hover(), baseline(noise, seed), episodes=1, seed=seed)
    return log.select(r"^state_\d+$").to_numpy(), log.select(r"^action_\d+$").to_numpy()


def learn_to_hover(observations: Floats, controls: Floats) -> Policy:
    """LQR on a linear model with one lag. The last step's residual shows the gust, which will mostly last."""
    model = identify(observations, controls, features="linear", lags=1, delay=0, dt=DT)
    return lqr(model, Q=1, R=1e-6, bounds=(-1, 1)).policy


def as_rigid_body(observations: Floats) -> Floats:
    """The states behind some observations, as `identify` takes them with `rigid_body`."""
    velocity, position, rates, axis = np.split(observations.T, 4)
    q = np.vstack([np.sqrt(1 - (axis**2).sum(axis=0)), axis])
    return np.column_stack([*rotate(q, position), *q, *rotate(q, velocity), *rates])
