"""Turns a Gymnasium environment into a problem: its own model or a compiled copy where that is safe, else itself."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from tolman.core.errors import ProblemError
from tolman.core.labels import Numbered
from tolman.problems.classic_control import SYSTEMS, SystemSpec
from tolman.problems.environment import Environment
from tolman.problems.grid import Grid, Panel
from tolman.problems.mdp import MDP
from tolman.problems.stock import difference_from_stock
from tolman.problems.to_gymnasium import ModelEnv, SimulationEnv

_WITH_MODELS = (TaxiEnv, FrozenLakeEnv, CliffWalkingEnv, ModelEnv)


def from_env(env: gymnasium.Env[Any, Any], masks: bool | None = None) -> MDP | Environment:
    """The environment's model if that is known to be the same process, and else the environment itself.

    Masks are honoured by default, except Taxi's `info`: it marks the useful actions, and the others are legal too.
    """
    unwrapped: Any = env.unwrapped
    name = env.spec.id if env.spec else type(unwrapped).__name__
    try:
        inspect.signature(unwrapped.reset).bind(seed=0)
    except TypeError:
        raise ProblemError(
            f"The reset of {name} takes no seed. Define it as reset(self, *, seed=None, options=None), call "
            "super().reset(seed=seed) in it, and return (observation, info)."
        ) from None
    if masks is None:
        masks = not isinstance(unwrapped, TaxiEnv) or env.has_wrapper_attr("action_masks")
    layers: list[Any] = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    timers = [each for each in layers if isinstance(each, wrappers.TimeLimit | SimulationEnv)]
    limit = min((timer._max_episode_steps for timer in timers if timer._max_episode_steps), default=None)
    stepped = partial(Environment, env, name, masks=masks, time_limit=limit, timers=tuple(timers))
    if reason := _why_no_model(layers, masks):
        return stepped(reason, system=_compiled_system(layers))
    model = _model(unwrapped, name, masks, limit)
    return stepped("it renders its steps", model=model) if unwrapped.render_mode else model


def from_vector_env(env: gymnasium.vector.VectorEnv[Any, Any, Any], masks: bool | None = None) -> Environment:
    name = env.spec.id if env.spec else type(env.unwrapped).__name__
    masks = not name.startswith("Taxi-") if masks is None else masks
    return Environment(env, name, "it is a vector environment", masks, copies=env.num_envs)


def _model(unwrapped: Any, name: str, masks: bool, time_limit: int | None) -> MDP:
    if isinstance(unwrapped, ModelEnv):
        return replace(_as_numbered_rewards(unwrapped.mdp), time_limit=time_limit)
    table = unwrapped.P
    if masks and isinstance(unwrapped, TaxiEnv):
        table = {s: {a: row[a] for a in np.flatnonzero(unwrapped.action_mask(s)).tolist()} for s, row in table.items()}
    start = np.asarray(unwrapped.initial_state_distrib, float)
    return replace(MDP.from_table(table, start, time_limit=time_limit, name=name), grid=_grid(unwrapped))


def _as_numbered_rewards(mdp: MDP) -> MDP:
    """The model as its environment shows it: positions in place of labels, and costs as negative rewards."""
    numbered = replace(mdp, states=Numbered(mdp.n_states), actions=Numbered(mdp.n_actions))
    if not mdp.minimize:
        return numbered
    outcome_reward = None if mdp.outcome_reward is None else 0.0 - mdp.outcome_reward
    return replace(numbered, reward=0.0 - mdp.reward, outcome_reward=outcome_reward, minimize=False)


def _why_no_model(layers: list[Any], masks: bool) -> str | None:
    unwrapped = layers[-1]
    known = next((cls for cls in _WITH_MODELS if isinstance(unwrapped, cls)), None)
    if known is None and hasattr(unwrapped, "P"):
        return "its table P may not be what its step does (if it is, pass MDP.from_table(env.unwrapped.P, start))"
    if known is None:
        return "it has no table of transitions"
    if difference := difference_from_stock(layers, known):
        return f"{difference}, so its table may not hold"
    if getattr(unwrapped, "fickle_passenger", False):
        return "its table leaves out the fickle passenger"
    if known is ModelEnv and not masks:
        return "without its masks, it replaces unavailable actions"
    return None


def _compiled_system(layers: list[Any]) -> SystemSpec | None:
    """The compiled system that is known to be the same process, if there is one."""
    unwrapped, cls = layers[-1], type(layers[-1])
    found = SYSTEMS.get(f"{cls.__module__}.{cls.__name__}".removeprefix("gymnasium.envs.classic_control."))
    if found is None or unwrapped.render_mode or difference_from_stock(layers, cls):
        return None
    fresh = cls()
    same_spaces = (layers[0].observation_space, layers[0].action_space) == (fresh.observation_space, fresh.action_space)
    same = all(np.array_equal(getattr(unwrapped, name, ()), value) for name, value in found.constants.items())
    return found if same and same_spaces else None


def _grid(unwrapped: Any) -> Grid:
    if isinstance(unwrapped, TaxiEnv):
        return _taxi_grid(unwrapped)
    if isinstance(unwrapped, FrozenLakeEnv):
        lake = np.asarray(unwrapped.desc).astype(str)
        marks = {(row, column): str(lake[row, column]) for row, column in np.argwhere(lake != "F").tolist()}
        return Grid((Panel(np.arange(lake.size).reshape(lake.shape), marks=marks),), tuple("←↓→↑"))
    states = np.where(unwrapped._cliff, -1, np.arange(unwrapped.nS).reshape(unwrapped.shape))
    return Grid((Panel(states, marks={(3, 0): "S", (3, 11): "G"}),), tuple("↑→↓←"))


def _taxi_grid(taxi: Any) -> Grid:
    """Eight maps: with the passenger waiting at each stand, and aboard for each destination."""
    stands, marks = "RGYB", dict(zip(taxi.locs, "RGYB", strict=True))
    rows, columns = np.indices((5, 5))
    fetching = [(f"Waiting at {stands[k]}, for {stands[3 - k]}", k, 3 - k) for k in range(4)]
    riding = [(f"Aboard, for {stands[k]}", 4, k) for k in range(4)]
    panels = (Panel(taxi.encode(rows.copy(), columns, at, to), title, marks) for title, at, to in fetching + riding)
    fences = [(row, column) for row in range(5) for column in range(4) if taxi.desc[row + 1, 2 * column + 2] == b"|"]
    return Grid(tuple(panels), ("↓", "↑", "→", "←", "pick", "drop"), tuple(fences))
