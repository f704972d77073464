"""The settings with which `auto` and `contest` fit an agent to the budget."""

from typing import Any

from tolman.learning.actor_critic.ppo import STEPS_PER_COPY
from tolman.learning.agent import Task
from tolman.learning.approximator import WARMUP

_UPDATES_PER_COORDINATE = 25_000
"""In a long run `dqn` updates only so many times for each coordinate of the state, and `sac` about twice as often."""

_MOST_STEPS_PER_UPDATE = 32

_LONGEST_LABEL, _STEPS_TO_FORGET_A_BIAS = 4, 10_000
"""`sac` starts with so many rewards in a label, if it has so many steps to get over the bias of each past the first."""


def settings_for_budget(agent: str, task: Task, share: float = 1.0) -> dict[str, Any]:
    """Exploration fades within the agent's `share` of the budget, and learning starts within a tenth of that."""
    if task.steps is None or task.spaces.states.finite:
        return {}
    steps = max(int(share * task.steps), 10)
    tenth = steps // 10
    every = min(task.steps // (_UPDATES_PER_COORDINATE * len(task.spaces.states.low)), _MOST_STEPS_PER_UPDATE)
    start = min(tenth, WARMUP)
    match agent:
        case "dqn":
            exploration = {"epsilon": f"1 to 0.005 in {tenth} steps", "hold": 20}
            return {"warmup": start, "start": start, "every": max(every, 2), **exploration}
        case "sac":
            n_steps = min(1 + steps // _STEPS_TO_FORGET_A_BIAS, _LONGEST_LABEL)
            fading = {"sigma": f"0.09 to 0.005 in {steps} steps", "n_steps": f"{n_steps} to 1 in {steps} steps"}
            return {"start": start, "every": max((every + 1) // 2, 1), **fading}
        case "ppo":
            return {"every": max(min(task.steps // 100, 2048), STEPS_PER_COPY * max(task.copies, 2))}
    return {}
