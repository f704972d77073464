"""`train` on other people's environments: what `auto` earns, and `ppo`'s speed beside Stable-Baselines3 and SBX.

    python -m benchmarks.outside [auto held_out speed to_2000] [--only NAME ...] [--seeds SEED ...]

It needs mujoco, minigrid, box2d, pygame-ce, and for the last two parts stable-baselines3 and sbx-rl. Each run prints
a line as it ends. Policies are judged on fresh episodes, by a plain loop that shares nothing with Tolman's evaluation.
"""

import argparse
import functools
import importlib
import time

import gymnasium

import tolman
from benchmarks.battery import Battery
from benchmarks.continuous import judge

TUNED_ON = [
    ("LunarLanderContinuous-v3", 300_000),
    ("Swimmer-v5", 10**6),
    ("Reacher-v5", 300_000),
    ("Hopper-v5", 10**6),
    ("MiniGrid-DoorKey-5x5-v0", 100_000),
    *(("Battery", steps) for steps in (100_000, 300_000, 10**6)),
    ("BipedalWalker-v3", 300_000),
]
HELD_OUT = [(name, 300_000) for name in ("HalfCheetah-v5", "Walker2d-v5", "Pusher-v5")]
LONG_EPISODES = "Hopper-v5", "Swimmer-v5", "BipedalWalker-v3", "HalfCheetah-v5", "Walker2d-v5"
STABLE_BASELINES_DEFAULTS = {"sigma": 1.0}
"""All of `ppo`'s other defaults are that library's already."""

OURS_ON_HOPPER = {"ppo": {"discount": 0.995, **STABLE_BASELINES_DEFAULTS}, "sac": {"every": 3}}
ZOO_PPO = {"n_steps": 512, "batch_size": 32, "n_epochs": 5, "gamma": 0.999, "gae_lambda": 0.99, "max_grad_norm": 0.7}
ZOO_PPO |= {"learning_rate": 9.80828e-5, "ent_coef": 0.00229519, "vf_coef": 0.835671}
PEERS_ON_HOPPER = {"ppo": ("PPO", {"gamma": 0.995}), "zoo-ppo": ("PPO", ZOO_PPO)}
PEERS_ON_HOPPER["zoo-sac"] = "SAC", {"learning_starts": 10_000}
"""The first has the settings of our `ppo`. The others have RL Baselines3 Zoo's for Hopper."""


def make(name):
    if name.startswith("MiniGrid"):
        from minigrid.wrappers import ImgObsWrapper

        return ImgObsWrapper(gymnasium.make(name))
    return Battery() if name == "Battery" else gymnasium.make(name)


def score(policy, name):
    """Cheap episodes are played more often, and those of a thousand steps less."""
    return judge(policy, make(name), 1000 if name == "Battery" else 20 if name in LONG_EPISODES else 100)


def returns(cases, options):
    for seed in options.seeds:
        for name, steps in cases:
            if not options.only or name in options.only:
                began = time.process_time()
                run = tolman.train(make(name), steps=steps, seed=seed)
                seconds, found = time.process_time() - began, score(run.policy, name)
                print(f"{name} {steps:,} seed {seed}: {found:.2f} by {run.winner}, {seconds:.0f} CPU s", flush=True)


def auto(options):
    returns(TUNED_ON, options)


def held_out(options):
    returns(HELD_OUT, options)


def peer(library, algorithm, env, seed, **settings):
    import torch

    torch.set_num_threads(1)
    return getattr(importlib.import_module(library), algorithm)("MlpPolicy", env, seed=seed, device="cpu", **settings)


def speed(options):
    """Compiling is left out. Tolman is credited only with the steps from which it learned, and not with its races."""
    steps = options.steps // 2048 * 2048
    for seed in options.seeds:
        for library in options.libraries:
            if library == "tolman":
                tolman.train(make("Hopper-v5"), "ppo", steps=5000)
                began = time.process_time()
                run = tolman.train(make("Hopper-v5"), "ppo", steps=steps, seed=seed, **STABLE_BASELINES_DEFAULTS)
                learned, policy = run._state["trainer"]["agent"]["states.n"][0], run.policy
            else:
                model = peer(library, "PPO", make("Hopper-v5"), seed).learn(2048)
                began = time.process_time()
                model.learn(steps, reset_num_timesteps=False)
                learned, policy = steps, lambda x, model=model: model.predict(x, deterministic=True)[0]
            pace = learned / (time.process_time() - began)
            found = judge(policy, make("Hopper-v5"), 10)
            print(f"{library} seed {seed}: {pace:,.0f} steps a CPU second, and a return of {found:.0f}", flush=True)


def to_2000(options):
    """Compiling is left out. Tolman is charged for its races, and the peers are not charged for their checks."""
    for seed in options.seeds:
        for library in options.libraries:
            for name in OURS_ON_HOPPER if library == "tolman" else PEERS_ON_HOPPER:
                if not options.only or name in options.only:
                    timed = tolman_to_2000 if library == "tolman" else functools.partial(peer_to_2000, library)
                    seconds, steps, found = timed(name, seed, options.limit)
                    print(f"{library} {name} seed {seed}: {found:.0f} after {seconds:.1f} CPU s and {steps:,} steps")


def tolman_to_2000(agent, seed, limit):
    def in_time(_):
        return time.process_time() - began < limit

    tolman.train(make("Hopper-v5"), agent, steps=5000)
    began, settings = time.process_time(), OURS_ON_HOPPER[agent]
    run = tolman.train(make("Hopper-v5"), agent, target=2000, callback=in_time, seed=seed, **settings)
    return time.process_time() - began, run.steps, judge(run.policy, make("Hopper-v5"), 10)


def peer_to_2000(library, name, seed, limit):
    """It is checked about every five seconds."""
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    algorithm, settings = PEERS_ON_HOPPER[name]
    if name == "zoo-ppo":
        relu = importlib.import_module("jax.nn").relu if library == "sbx" else importlib.import_module("torch.nn").ReLU
        net = {"net_arch": [256, 256], "activation_fn": relu, "log_std_init": -2, "ortho_init": False}
        settings = settings | {"policy_kwargs": net}
    is_ppo, judging = algorithm == "PPO", make("Hopper-v5")
    env = DummyVecEnv([lambda: make("Hopper-v5")])
    env = VecNormalize(env, gamma=settings["gamma"]) if is_ppo else env
    model, seconds, found = peer(library, algorithm, env, seed, **settings).learn(2048 if is_ppo else 10_010), 0.0, 0.0

    def policy(x):
        return model.predict(env.normalize_obs(x) if is_ppo else x, deterministic=True)[0]

    while seconds < limit and found < 2000:
        began = time.process_time()
        model.learn(8192 if is_ppo else 1000, reset_num_timesteps=False)
        seconds += time.process_time() - began
        if (found := judge(policy, judging, 1)) >= 2000:
            found = judge(policy, judging, 10)
    return seconds, model.num_timesteps, found


PARTS = {part.__name__: part for part in (auto, held_out, speed, to_2000)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
    parser.add_argument("--only", nargs="*", help="the names of environments, or for to_2000, of settings")
    parser.add_argument("--seeds", nargs="*", type=int, default=[201, 202, 203])
    parser.add_argument("--steps", type=int, default=100_000, help="for speed")
    parser.add_argument("--limit", type=float, default=120, help="for to_2000: the CPU seconds after which a run stops")
    parser.add_argument("--libraries", nargs="*", default=["tolman", "stable_baselines3", "sbx"])
    options = parser.parse_args()
    for name in options.parts or PARTS:
        PARTS[name](options)
