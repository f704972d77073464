"""What `auto` chooses."""

from typing import Any

from tolman.approximation.features import MOST_AXES
from tolman.approximation.inputs import HUGE
from tolman.core.vectors import Vectors
from tolman.learning.agent import Task
from tolman.learning.course import WARMUP
from tolman.learning.examining import LONGEST_TRIAL

_EPISODES_FOR_A_CONTEST = 500
"""With fewer in the budget, its rival would not get far enough to repay the steps that it takes from values."""


def choices(task: Task, exams: bool) -> list[tuple[str, dict[str, Any]]]:
    """The agents that suit these spaces and this budget, with their settings, best first."""
    name = _single(task)
    alone = name, _head_start(task) if name == "dqn" else {}
    affords = (task.steps or 0) >= _EPISODES_FOR_A_CONTEST * (task.time_limit or LONGEST_TRIAL)
    if exams and isinstance(task.spaces.actions, Vectors) and (affords or name == "cma-es"):
        return [("contest", {"favourite": name}), alone]
    return [alone]


def _single(task: Task) -> str:
    states, actions = task.spaces.states, task.spaces.actions
    if not isinstance(states, Vectors):
        return "budgeted-bonus"
    if isinstance(actions, Vectors) and not _fits_a_menu(actions):
        return "cma-es"
    tiled = len(states.low) <= MOST_AXES and (task.steps or 0) >= _enough_for_tiles(len(states.low))
    return "q-learning" if tiled else "dqn"


def _fits_a_menu(actions: Vectors) -> bool:
    """A grid needs bounds, and grows too large past two coordinates."""
    return len(actions.low) <= 2 and bool((actions.high <= actions.low + HUGE).all())


def _enough_for_tiles(coordinates: int) -> int:
    """Tiles learn from each step once. With fewer steps than this, replay makes more of them."""
    return int(min(2000 * 5**coordinates, 500_000))


def _head_start(task: Task) -> dict[str, int]:
    """Settings that leave most of a small budget for learning, where dqn's preliminaries would use it up."""
    if task.steps is None or task.steps >= 10 * WARMUP:
        return {}
    return dict.fromkeys(("warmup", "start"), max(task.steps // 10, 1))
