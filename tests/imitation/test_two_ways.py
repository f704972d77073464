"""The default of `imitate` takes one of two demonstrated actions, and never the point between them."""

import numpy as np
import pytest

import tolman


@pytest.mark.parametrize(
    ("sides", "dimensions", "slope"),
    [([1, -1] * 10, 2, 0.1), ([1, -1, -1] * 4, 6, 0.1), ([1, -1], 2, 5)],
    ids=["in turn", "one way in each fold", "one of each"],
)
@pytest.mark.parametrize("seed", range(2))
def test_two_ways_round_are_not_averaged(sides, dimensions, slope, seed):
    rng = np.random.default_rng(seed)
    states = [rng.uniform(-1, 1, (100, dimensions)) for _ in sides]
    actions = [side + slope * x[:, :1] + rng.normal(0, 0.03, (100, 1)) for side, x in zip(sides, states, strict=True)]
    policy = tolman.imitate(states, actions)
    assert min(abs(policy(x)[0] - slope * x[0]) for x in rng.uniform(-0.9, 0.9, (50, dimensions))) > 0.8


def test_one_demonstration_on_each_side_of_an_obstacle():
    s = np.linspace(0, 1, 60)
    policy, x = tolman.imitate([np.c_[2 * s - 1, side * np.sin(np.pi * s)] for side in (1, -1)]), np.array([-1.0, 0])
    for t in range(59):
        x = x + policy(x, t)
        assert np.linalg.norm(x) > 0.7


def test_two_ways_that_curve_alike_share_a_trend(tmp_path):
    """Each side of a cone would need more Gaussians than these steps can fit."""
    rng = np.random.default_rng(0)
    states = rng.uniform(-1, 1, (20, 60, 4))
    sides = np.where(np.arange(20) * 7 % 20 < 12, 0.4, -0.4)[:, None]
    actions = np.linalg.norm(states, axis=2) + sides + rng.normal(0, 0.05, (20, 60))
    tolman.imitate(list(states), list(actions[..., None])).save(tmp_path / "cone.tolman")
    policy = tolman.load_policy(tmp_path / "cone.tolman")
    assert min(abs(policy(x)[0] - np.linalg.norm(x)) for x in rng.uniform(-0.9, 0.9, (300, 4))) > 0.2


def test_the_compiled_mean_is_that_of_the_arrays():
    x = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    policy = tolman.imitate(x, np.c_[abs(x[:, 0]), x[:, 1] ** 2], components=3, act="mean")
    assert np.array([policy(row) for row in x]) == pytest.approx(policy.rule.components.mean(x))


def test_two_ways_round_a_corner():
    """From a single start, EM leaves components across the corner, whose actions lie between the two ways."""
    rng = np.random.default_rng(0)
    states = [rng.uniform(-1, 1, (60, 4)) for _ in range(20)]
    sides = [0.5 if k * 7 % 20 < 9 else -0.5 for k in range(20)]
    actions = [
        abs(x[:, :1]) - x[:, 1:2] + side + rng.normal(0, 0.06, (60, 1)) for side, x in zip(sides, states, strict=True)
    ]
    policy = tolman.imitate(states, actions)
    assert min(abs(policy(x)[0] - abs(x[0]) + x[1]) for x in rng.uniform(-0.9, 0.9, (300, 4))) > 0.25
