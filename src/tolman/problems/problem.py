"""The kinds of problem that the verbs take, and what they have in common."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

from tolman.core.aliases import TableLike
from tolman.core.errors import ProblemError, number, whole
from tolman.problems.environment import Environment
from tolman.problems.mdp import MDP
from tolman.problems.simulator import Simulator
from tolman.problems.world import Simulation


class GymnasiumEnv(Protocol):
    """A `gymnasium.Env`, described without importing Gymnasium."""

    def reset(self, *, seed: int | None = None) -> Any: ...

    def step(self, action: Any, /) -> Any: ...


Problem: TypeAlias = MDP | Environment | Simulator

ProblemLike: TypeAlias = Problem | GymnasiumEnv | TableLike | Callable[..., Problem | GymnasiumEnv]
"""What `load` takes. Text is a built-in name, a Gymnasium id, a file, or `file.py:name`."""

DEFAULT_DISCOUNT = 0.99


def discount_for(problem: Problem, given: float | None) -> float:
    """The discount that was given, else the problem's own, else 0.99."""
    chosen = next(choice for choice in (given, problem.discount, DEFAULT_DISCOUNT) if choice is not None)
    return number("discount", chosen, 0, 1)


def model_of(problem: Problem) -> MDP:
    if isinstance(problem, Environment) and problem.model is not None:
        return problem.model
    if not isinstance(problem, MDP):
        raise ProblemError(f"{problem.name} has no model to plan on: {problem.why_no_model}. Use train instead.")
    return problem


def open_simulation(problem: Problem, time_limit: int | None = None) -> Simulation:
    """The problem, ready to be stepped. `time_limit` replaces its own."""
    simulation = problem.open()
    if time_limit is None:
        return simulation
    if simulation.adapter:
        simulation.adapter.lifts_time_limit = True
    return replace(simulation, time_limit=whole("time_limit", time_limit, 1))
