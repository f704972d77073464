"""`check`: tries a user's own world or agent, and explains what is wrong with it."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from tolman.api.agents import needed_arguments
from tolman.api.loading import load
from tolman.api.training import train
from tolman.core.arrays import Floats, generator
from tolman.core.errors import ProblemError, SettingError
from tolman.core.user_code import resolve
from tolman.core.vectors import Vectors
from tolman.jit.compiled import is_part
from tolman.learning.custom import explained, require_world
from tolman.learning.rollouts import RecordedSteps, record
from tolman.problems.mdp import MDP
from tolman.problems.problem import Problem, ProblemLike, open_simulation
from tolman.problems.simulator import Simulator

_STEPS = 2000


def check(subject: ProblemLike | Callable[..., Any], problem: ProblemLike | None = None) -> str:
    """Try your own problem or agent for 2,000 steps, and raise an error that explains the first mistake found.

    Parameters
    ----------
    subject : ProblemLike or callable
        A problem, a function that makes one, an agent's function, or the `file.py:name` of any of these.
    problem : ProblemLike, optional
        The problem to try an agent on. By default a small inventory model in which some actions are unavailable.

    Returns
    -------
    str
        What was checked.

    Examples
    --------
    >>> tolman.check("cliff")
    'cliff is a valid model of 38 states and 4 actions.'
    """
    subject = resolve(subject)
    if is_part(subject):
        raise SettingError("Pass tolman.Simulator(world, states, actions), or the function that makes your agent.")
    if callable(subject) and needed_arguments(subject):
        problem = load("inventory" if problem is None else problem)
        runs = (train(_fresh(problem), subject, steps=_STEPS) for _ in range(2))
        _require_same("agent", *([run.total_reward, run.values] for run in runs))
        return f"The agent compiles, keeps to the legal actions and repeats from its seed, over {_STEPS:,} steps."
    problem = load(subject)
    if isinstance(problem, MDP):
        return f"{problem.name} is a valid model of {problem.n_states:,} states and {problem.n_actions:,} actions."
    first, second = (_random_play(_fresh(problem)) for _ in range(2))
    _require_same("world", *([column for batch in batches for column in batch] for batches in (first, second)))
    verdict = (
        f"{problem.name} keeps to its spaces, gives finite rewards and repeats from its seed, over {_STEPS:,} steps."
    )
    if problem.time_limit is None and len(first) == 1 and not first[0].terminated.any():
        verdict += " No episode ended in that time. If none ever does, give train and evaluate a time limit."
    return verdict


def _random_play(problem: Problem) -> list[RecordedSteps]:
    """Batches of episodes, each twice as many as the last, until there are enough steps."""
    simulation, rng = open_simulation(problem, min(problem.time_limit or _STEPS, _STEPS)), generator(0)
    if isinstance(problem, Simulator):
        require_world(problem.world, simulation.spaces, generator(0))
    batches: list[RecordedSteps] = []
    while sum(len(batch.reward) for batch in batches) < _STEPS:
        with explained():
            batches.append(record(simulation, None, 2 ** len(batches), _STEPS, rng))
        if isinstance(states := simulation.spaces.states, Vectors):
            _require_within(states, batches[-1].s)
    return batches


def _require_within(space: Vectors, states: Floats) -> None:
    """An episode's last state is not among `states`, since it often lies outside the space."""
    outside = ~np.isclose(states, states.clip(space.low, space.high), rtol=1e-6, atol=1e-9)
    if outside.any():
        i = outside.any(axis=0).argmax()
        raise ProblemError(
            f"The observations leave their space: {space.names('state')[i]} went from {states[:, i].min():.4g} to "
            f"{states[:, i].max():.4g}, and its bounds are {space.low[i]:.4g} and {space.high[i]:.4g}. "
            "Widen them, or make them infinite."
        )


def _require_same(role: str, first: list[Any], second: list[Any]) -> None:
    if len(first) != len(second) or not all(map(np.array_equal, first, second)):
        raise ProblemError(
            f"The {role} does not repeat from its seed. Draw every random number from the generator that it is given "
            "(`rng`, or an environment's `self.np_random` after `super().reset(seed=seed)`), and not from np.random."
        )


def _fresh(problem: Problem) -> Problem:
    return copy.deepcopy(problem) if isinstance(problem, Simulator) else problem
