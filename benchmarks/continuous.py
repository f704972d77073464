"""Learning among vectors: how reliably, and how fast beside MushroomRL, Stable-Baselines3 and SBX.

    python -m benchmarks.continuous [PART ...] [--peers PYTHON]

Policies are judged in Gymnasium's own environments. PYTHON is an interpreter that has stable-baselines3 and sbx-rl.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import gymnasium
import numba
import numpy as np

import tolman
from benchmarks import lock, masses
from benchmarks.timing import once, race, table, versions

BARS = {
    "CartPole-v1": 475,
    "MountainCar-v0": -105,
    "Acrobot-v1": -80,
    "MountainCarContinuous-v0": 93,
    "Pendulum-v1": -170,
    "LunarLander-v3": 200,
    "lock": lock.OPTIMUM - 0.3,
}
ZOO_DQN = {
    "alpha": 2.3e-3,
    "epsilon": "1 to 0.04 in 8000 steps",
    "hidden": [256, 256],
    "every": 256,
    "updates": 128,
    "target_every": 10,
    "n_steps": 1,
    "double": False,
    "warmup": 0,
}


def judge(policy, env, episodes=100, first_seed=10_000):
    """The mean return of fresh episodes."""
    total = 0.0
    for episode in range(episodes):
        observation, over = env.reset(seed=first_seed + episode)[0], False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            total, over = total + reward, terminated or truncated
    return total / episodes


def reliability(cases, seeds):
    """Each case is a problem, an agent, a number of steps, and settings."""

    def row(name, agent, steps, settings):
        make = lock.make if name == "lock" else lambda: gymnasium.make(name)
        tolman.train(make(), agent, steps=3000, **settings)
        runs = [once(lambda s=seed: tolman.train(make(), agent, steps=steps, seed=s, **settings)) for seed in seeds]
        scores = np.array([judge(run.result.policy, make(), first_seed=1000 * (k + 10)) for k, run in enumerate(runs)])
        what = " ".join([runs[0].result.agent, *(f"{key}={value}" for key, value in settings.items())])
        passed = f"{(scores >= BARS[name]).sum()} of {len(seeds)}"
        spread = [f"{x:.1f}" for x in (scores.min(), np.median(scores), scores.max())]
        return name, what, f"{steps:,}", BARS[name], passed, *spread, statistics.median(run.cpu for run in runs)

    header = ["Problem", "Agent", "Steps", "Bar", "Seeds that reach it", "Worst", "Median", "Best", "CPU s a run"]
    table(header, (row(*case) for case in cases))


def auto(options):
    reliability([(name, "auto", 2_000_000, {}) for name in list(BARS)[:5]], range(options.seeds))


def methods(options):
    cases = [("CartPole-v1", agent, 500_000, {}) for agent in ("power", "cma-es", "reinforce")]
    reliability([("CartPole-v1", "dqn", 100_000, {}), *cases], range(options.seeds))


def regressors(options):
    cases = [
        ("CartPole-v1", "fitted-q", 20_000, {"regressor": "svr"}),
        ("Pendulum-v1", "fitted-q", 80_000, {"regressor": "trees", "levels": 3}),
        ("Pendulum-v1", "fitted-q", 80_000, {"regressor": "knn", "levels": 3}),
    ]
    reliability(cases, range(options.seeds))


def locks(options):
    reliability([("lock", "q-learning", 250_000, {"values": "net", "hidden": 100})], range(options.seeds))


def lander(options):
    reliability([("LunarLander-v3", "auto", 250_000, {})], range(options.seeds))


def set_points(options):
    """Costs as multiples of LQR's, over the same 1,000 episodes."""

    def row(n, bound, unit, single):
        problem, best = masses.make(n, bound, unit)

        def cost(policy):
            return tolman.evaluate(policy, problem, discount=1, episodes=1000).value

        def ratios(agent):
            found = [cost(tolman.train(problem, agent, seed=seed).policy) / least for seed in range(options.seeds)]
            return f"{np.median(found):.2f} ({max(found):.2f})"

        least = cost(best)
        return n, bound, unit, ratios("auto"), single, ratios(single)

    cases = [(1, 5, 1.0, "q-learning"), (1, 100, 1.0, "q-learning"), (2, 5, 1.0, "q-learning")]
    cases += [(2, np.inf, 0.01, "cma-es"), (4, 5, 1.0, "cma-es")]
    header = ["Masses", "Bound", "Unit", "auto: median (worst)", "One agent", "alone"]
    table(header, (row(*case) for case in cases))


def cores(options):
    """Whole runs of 4 million steps, with their evaluations and updates, which one thread does."""

    def row(name, agent, settings):
        def job(threads):
            numba.config.NUMBA_NUM_THREADS = threads
            tolman.train(name, agent, steps=4 * 10**6, **settings)

        one, two = (timing.wall for timing in race({n: lambda n=n: job(n) for n in (1, 2)}, rounds=3).values())
        return name, " ".join([agent, *(f"{key}={value}" for key, value in settings.items())]), one, two, one / two

    cases = [("Pendulum-v1", "power", {}), ("Pendulum-v1", "cma-es", {}), ("Acrobot-v1", "cma-es", {"episodes": 20})]
    table(["Problem", "Agent", "One thread, s", "Two", "Ratio"], (row(*case) for case in cases))


def mushroom_sarsa(steps):
    for unused in ("cv2", "torch", "torch.nn", "torch.nn.functional", "torch.nn.parameter", "torch.optim"):
        sys.modules.setdefault(unused, MagicMock(Module=object, Tensor=MagicMock))  # linear Sarsa calls none of them
    from mushroom_rl.algorithms.value import SARSALambdaContinuous
    from mushroom_rl.approximators.parametric import LinearApproximator
    from mushroom_rl.core import Core, Environment, MDPInfo
    from mushroom_rl.features import Features
    from mushroom_rl.features.tiles import Tiles
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.parameters import Parameter
    from mushroom_rl.utils.spaces import Box, Discrete

    class Car(Environment):
        env = gymnasium.make("MountainCar-v0").unwrapped

        def reset(self, state=None):
            return self.env.reset()[0]

        def step(self, action):
            observation, reward, terminated, _, info = self.env.step(int(action[0]))
            return observation, reward, terminated, info

        def stop(self):
            pass

    low, high = Car.env.low, Car.env.high
    car = Car(MDPInfo(Box(low, high), Discrete(3), 0.99, 200))
    features = Features(tilings=Tiles.generate(10, [10, 10], low, high))
    shape = {"input_shape": (features.size,), "output_shape": (3,), "n_actions": 3}
    agent = SARSALambdaContinuous(
        car.info, EpsGreedy(Parameter(0.1)), LinearApproximator, Parameter(0.01), 0.9, features, shape
    )
    Core(agent, car).learn(n_steps=steps, n_steps_per_fit=1, quiet=True)


def tiles(options):
    """Evaluations are quicker than learning, so Tolman is credited only with the steps from which it learned."""
    settings = {"tilings": 10, "tiles": 10, "epsilon": 0.1, "lam": 0.9, "traces": "accumulating"}
    jobs = {
        "MushroomRL": lambda: mushroom_sarsa(5000),
        "Tolman": lambda: tolman.train("MountainCar-v0", "sarsa", steps=2_000_000, **settings),
    }
    times = race(jobs, rounds=3)
    theirs, ours = 5000 / times["MushroomRL"].wall, 0.8 * 2_000_000 / times["Tolman"].wall
    table(
        ["Sarsa(λ) steps/s: MushroomRL", "Tolman", "Ratio"], [(f"{theirs:,.0f}", f"{ours:,.0f}", round(ours / theirs))]
    )


def peer(options, *arguments):
    script = Path(__file__).with_name("continuous_peers.py")
    done = subprocess.run([options.peers, script, *map(str, arguments)], capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def dqn(options, steps=10_240):
    """All make the same updates. Tolman's evaluations come on top of its steps, and count in its time."""

    def learned(run):
        return int(run._state["trainer"]["agent"]["agent.replay.memory.counts"][0])

    start = tolman.train("CartPole-v1", "dqn", steps=1536, **ZOO_DQN)
    timing = race({"": lambda: tolman.train("CartPole-v1", resume=start, steps=2 * steps)}, rounds=3)[""]
    ours = (learned(timing.result) - learned(start)) / timing.wall
    theirs = {
        name: min((peer(options, name, "speed", steps) for _ in range(3)), key=lambda found: found["seconds"])
        for name in options.libraries
    }
    rows = [
        (f"{name} {x['version']}", round(steps / x["seconds"]), ours * x["seconds"] / steps)
        for name, x in theirs.items()
    ]
    table(["DQN at RL Zoo's settings", "Steps/s", "Tolman is faster by"], [("Tolman", round(ours), ""), *rows])


def solved(options):
    """Tolman's budget doubles until a run solves it, and all those runs are charged."""
    env, seeds = gymnasium.make("CartPole-v1"), range(5)

    def ours(agent, seed):
        steps, seconds = 8192, 0.0
        while True:
            timing = once(lambda steps=steps: tolman.train("CartPole-v1", agent, steps=steps, seed=seed))
            if judge(timing.result.policy, env, 20) >= BARS["CartPole-v1"]:
                return {"seconds": seconds + timing.wall, "steps": steps, "solved": True}
            steps, seconds = 2 * steps, seconds + timing.wall

    def row(name, runs):
        times = ", ".join(f"{run['seconds']:.3g}" + "+" * (not run["solved"]) for run in runs)
        return name, times, *(statistics.median(run[key] for run in runs) for key in ("seconds", "steps"))

    def rows():
        for agent in ("power", "q-learning"):
            judge(tolman.train("CartPole-v1", agent, steps=10**6).policy, env, 1)  # compiles
            yield row(f"Tolman {agent}", [ours(agent, seed) for seed in seeds])
        for name in options.libraries:
            yield row(f"{name} PPO", [peer(options, name, "ppo", seed) for seed in seeds])

    table(["To a solved CartPole", "Seconds, seeds 0 to 4", "Median", "Median steps"], rows())


PARTS = {
    part.__name__: part for part in (auto, methods, regressors, locks, lander, set_points, cores, tiles, dqn, solved)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--peers", help="without it, Tolman is timed alone")
    parser.add_argument("--libraries", nargs="*", default=["sb3", "sbx"])
    options = parser.parse_args()
    options.libraries *= bool(options.peers)
    versions("gymnasium")
    for name in options.parts or PARTS:
        PARTS[name](options)
