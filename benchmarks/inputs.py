"""Writes the files that `everything` times the verbs on."""

from pathlib import Path

import numpy as np
import polars as pl

import tolman


def warehouse(cells):
    """A map of aisles with gaps, and three docks."""
    rng, side = np.random.default_rng(7), int(cells**0.5)
    floor = np.where((np.arange(side) % 3 == 1) & (rng.random((side, side)) < 0.85), "#", ".")
    floor[-1], floor[0, 0] = ".", "S"
    floor[-1, [side // 3, side // 2, side - 1]] = "G"
    Path("warehouse.map").write_text("\n".join(map("".join, floor)))
    return tolman.load("warehouse.map", slip=0.1, step_reward=-0.01)


def model_table(cells):
    mdp = warehouse(cells)
    pair = np.repeat(np.arange(len(mdp.action)), np.diff(mdp.first_outcome))
    columns = {"state": mdp.state[pair], "action": mdp.action[pair], "next_state": mdp.next_state}
    pl.DataFrame(columns | {"probability": mdp.probability, "reward": mdp.outcome_reward}).write_csv("model.csv")


def saved_policy(cells):
    tolman.solve(warehouse(cells)).policy.save("policy.tolman")


def values(cells):
    best = tolman.solve(mdp := warehouse(cells))
    pl.DataFrame(mdp.states.columns("state", np.arange(mdp.n_states)) | {"value": best.values}).write_csv("values.csv")


def shop_log(episodes):
    tolman.sample(tolman.load("inventory", capacity=8), episodes=episodes, time_limit=20).write_csv("log.csv")


def cart_log(episodes):
    tolman.sample("CartPole-v1", episodes=episodes).write_csv("log.csv")


def expert_log(cells):
    mdp = warehouse(cells)
    tolman.sample(mdp, tolman.solve(mdp).policy, episodes=50).write_csv("log.csv")


def recording(rows):
    """A driven Van der Pol oscillator."""
    rng, x, states = np.random.default_rng(8), np.array([1.0, 0.0]), []
    for push in (pushes := rng.normal(size=rows)):
        states.append(x)
        x = x + 0.05 * np.array([x[1], (1 - x[0] ** 2) * x[1] - x[0] + push]) + rng.normal(0, 0.002, 2)
    x, v = np.transpose(states)
    pl.DataFrame({"t": np.arange(rows) / 20, "x": x, "v": v, "push": pushes}).write_csv("run.csv")


def spirals(length):
    rng, demos = np.random.default_rng(9), []
    for pace in (0.8, 0.9, 1.0, 1.1, 1.2, 1.3):
        s = np.linspace(0, 1, int(length * pace)) ** pace
        demos.append((1 - s)[:, None] * np.c_[np.cos(9 * s), np.sin(9 * s)] + rng.normal(0, 0.003, (len(s), 2)))
    np.savez("demos.npz", *demos)


def barge(steps):
    Path("barge.py").write_text(
        "import numpy as np\n"
        "def dynamics(x, u):\n    return x[0] + 0.1 * x[1], x[1] + 0.1 * (u[0] - x[1] * abs(x[1]))\n"
        "def cost(x, u, t):\n    return (x[0] - 5) ** 2 + u[0] ** 2\n"
        f"x0, u_init, bounds = [0, 0], np.zeros(({steps}, 1)), (-1, 1)\n"
        f"states, controls = np.random.default_rng(0).uniform([-5, -2], [15, 2], ({steps}, 2)), [-1, 0, 1]\n"
    )


def springs(n):
    Path("springs.py").write_text(
        f"import numpy as np\nA = np.eye({n}) + 0.1 * (np.eye({n}, k=1) - np.eye({n}, k=-1))\nB = np.eye({n})[:, ::2]\n"
    )
