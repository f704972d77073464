"""How often `imitate` acts between two demonstrated ways: python -m benchmarks.two_ways

Each demonstration acts at a fixed distance above or below a curve. An action is between the two ways if it is nearer
to the curve than to either. The curves of `HELD_OUT` were written after the method's constants were fixed.
"""

import numpy as np

import tolman
from benchmarks.timing import table

# Each has the number of states, the curve, the distance, the noise, and the share of demonstrations that are above it.
TUNED = {"cone": (4, lambda x: np.linalg.norm(x, axis=1), 0.4, 0.05, 0.6)}
HELD_OUT = {
    "ring": (3, lambda x: abs(np.linalg.norm(x, axis=1) - 0.8), 0.3, 0.04, 0.5),
    "softmax": (6, lambda x: np.log(np.exp(2 * x).sum(axis=1)), 0.5, 0.06, 0.35),
    "hinge": (5, lambda x: np.maximum(x[:, 0] + x[:, 1] - x[:, 2], 0), 0.4, 0.05, 0.55),
    "ripple": (2, lambda x: np.sin(4 * x[:, 0]) * np.cos(2 * x[:, 1]), 0.5, 0.08, 0.7),
    "pursuit": (4, lambda x: np.arctan2(x[:, 0] - x[:, 1], 1.5 + x[:, 2] * x[:, 3]), 0.25, 0.03, 0.45),
    "triple product": (8, lambda x: 1.5 * x[:, :3].prod(axis=1), 0.5, 0.05, 0.5),
}
SEEDS, QUERIES = 4, 300


def between(size, curve, distance, noise, above, seed):
    rng = np.random.default_rng(seed)
    states = [rng.uniform(-1, 1, (60, size)) for _ in range(20)]
    sides = np.where(np.arange(20) * 7 % 20 < 20 * above, distance, -distance)
    actions = [(curve(x) + side + rng.normal(0, noise, 60))[:, None] for x, side in zip(states, sides, strict=True)]
    policy, x = tolman.imitate(states, actions), rng.uniform(-0.9, 0.9, (QUERIES, size))
    return int((abs(np.array([policy(row)[0] for row in x]) - curve(x)) < distance / 2).sum())


if __name__ == "__main__":
    families = TUNED | HELD_OUT
    rows = ((name, sum(between(*family, seed) for seed in range(SEEDS))) for name, family in families.items())
    table(["Curve", f"Between, of {SEEDS * QUERIES:,}"], rows)
