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
    text = (
        "import numpy as np\n"
        "def dynamics(x, u):\n    return x[0] + 0.1 * x[1], x[1] + 0.1 * (u[0] - x[1] * abs(x[1]))\n"
        "def cost(x, u, t):\n    return (x[0] - 5) ** 2 + u[0] ** 2\n"
        f"x0, u_init, bounds = [0, 0], np.zeros(({steps}, 1)), (-1, 1)\n"
        f"states, controls = np.random.default_rng(0).uniform([-5, -2], [15, 2], ({steps}, 2)), [-1, 0, 1]\n"
    )
    Path("barge.py").write_text(text)
    Path("canal.py").write_text(text + "state_bounds = [-np.inf, -0.4], [4.9, 0.4]\n")


def springs(n):
    Path("springs.py").write_text(
        f"import numpy as np\nA = np.eye({n}) + 0.1 * (np.eye({n}, k=1) - np.eye({n}, k=-1))\nB = np.eye({n})[:, ::2]\n"
    )


def reservoir(states):
    """A dam that sells its releases at a price that wanders, and must seldom spill."""
    Path("dam.py").write_text(f"""
from scipy.stats import binom
import tolman

def make(head=0.5):
    top = {states // 4 - 1}
    def step(s, a, w):
        return min(s.level - a.release + w.rain, top), s.price * a.release**0.7 * (1 + head * s.level / top)
    prices = [1, 2, 3, 5], [[.7, .3, 0, 0], [.2, .6, .2, 0], [0, .2, .6, .2], [0, 0, .5, .5]]
    return tolman.MDP.from_step(
        step, states=dict(level=range(top + 1)), exogenous=dict(price=prices), actions=dict(release=range(25)),
        shocks=dict(rain=binom(20, 0.4)), allowed=lambda s, a: a.release <= s.level, start=(top, 2),
        measures=dict(spill=lambda s, a, w: s.level - a.release + w.rain > top),
    )
""")


def dam_policy(states):
    reservoir(states)
    tolman.solve("dam.py:make").policy.save("policy.tolman")


def dam_cases(rows):
    dam_policy(4000)
    rng = np.random.default_rng(10)
    pl.DataFrame({"level": rng.integers(1000, size=rows), "price": rng.choice([1, 2, 3, 5], rows)}).write_csv(
        "cases.csv"
    )


def workshop(states):
    """One mechanic, and two kinds of machine that break down in continuous time."""
    Path("workshop.py").write_text(f"""
import tolman

n = {int(states**0.5) - 1}
def transitions(down, mend):
    yield (n - down[0]) / n, (down[0] + 1, down[1])
    yield 0.7 * (n - down[1]) / n, (down[0], down[1] + 1)
    yield (1.5, 2.0)[mend] * (down[mend] > 0), (down[0] - (mend == 0), down[1] - (mend == 1))

def make():
    return tolman.MDP.from_rates(lambda s: [0, 1], transitions, start=(0, 0), reward_rate=lambda s, a: -3 * s[0] - s[1])
""")


def loans(rows):
    """A wide log of single decisions, with text and gaps, in which the choice of reminder depends on the case."""
    rng = np.random.default_rng(11)
    x, region = rng.normal(size=(rows, 20)).round(3), rng.choice(["north", "east", "south", "west"], rows)
    reminder = np.where(rng.random(rows) < 0.3 + 0.3 * (x[:, 0] > 0), "call", rng.choice(["text", "none"], rows))
    paid = x[:, 0] + (reminder == "call") * (x[:, 1] - 0.2) + 0.5 * (reminder == "text") * (region == "east")
    x[rng.random(x.shape) < 0.02] = np.nan
    log = pl.DataFrame(x, [f"x{i}" for i in range(20)]).fill_nan(None)
    log.with_columns(region=region, action=reminder, reward=paid + rng.normal(size=rows)).write_csv("log.csv")
