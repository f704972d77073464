"""What `auto` chooses among the agents that api/names.py registers."""

from typing import Any

from tolman.api.names import AGENTS, agent_builder
from tolman.approximation.features import MOST_AXES
from tolman.core.errors import settings_of
from tolman.learning.acting import has_bounds
from tolman.learning.agent import Task
from tolman.search.budgets import settings_for_budget

_EPISODES_FOR_A_SEARCH = 800
"""With fewer episodes in the budget, a search for a linear policy is not worth the steps that it takes."""

_MOST_FOR_DQN_ALONE = 12
"""A state with more coordinates is often a partial view of a grid or an image, which misleads dqn."""


def choose(task: Task, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The agent that suits the task, and its settings. If it lacks a `given` setting, the first that has them all."""
    first, *others = suitable = _suitable(task)
    choices = [(name, settings_for_budget(name, task)) for name in suitable]
    if not task.spaces.actions.finite:
        others.append("linear")
    if others and task.can_evaluate and task.copies == 1:
        choices.insert(0, ("contest", {"favourite": first, "others": others, "needs": _EPISODES_FOR_A_SEARCH}))
    choices += [(name, {}) for name in AGENTS]
    able = (choice for choice in choices if given.keys() <= settings_of(agent_builder(choice[0])).keys())
    name, settings = next(able, choices[0])
    if given.keys() & {"epsilon", "temperature", "base"}:
        settings.pop("hold", None)  # the user's exploration replaces all of ours
    return name, settings | given


def _suitable(task: Task) -> list[str]:
    """The agents that are worth a try, the likeliest first."""
    states, actions = task.spaces.states, task.spaces.actions
    if task.copies > 1:
        return ["sac" if has_bounds(actions) else "ppo"]
    if states.finite:
        return ["budgeted-bonus"]
    fits_a_grid = actions.finite or (has_bounds(actions) and len(actions.low) <= 2)
    tiles = ["q-learning"] if fits_a_grid and _suits_tiles(len(states.low), task.steps or 0) else []
    if actions.finite:
        return ["ppo", "dqn"] if len(states.low) > _MOST_FOR_DQN_ALONE and task.can_evaluate else [*tiles, "dqn"]
    return [*tiles, "sac" if has_bounds(actions) else "ppo"]


def _suits_tiles(coordinates: int, steps: int) -> bool:
    """Tiles learn from each step once. With few steps, replay learns more."""
    return coordinates <= MOST_AXES and steps >= min(2000 * 5**coordinates, 500_000)
