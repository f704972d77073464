"""The registry of agents, and of the kinds of saved policy. Each is imported only when it is used."""

from collections.abc import Callable
from typing import Any

from tolman.core.deferred import imported
from tolman.core.errors import FileError, pick
from tolman.core.policy import Policy

_FAMILIES = {
    "tolman.learning.td.agents": (
        "q-learning",
        "sarsa",
        "expected-sarsa",
        "true-online-sarsa",
        "double-q-learning",
        "td",
    ),
    "tolman.learning.td.dqn": ("dqn",),
    "tolman.learning.td.fitted": ("fitted-q",),
    "tolman.learning.actor_critic.ppo": ("ppo",),
    "tolman.learning.actor_critic.sac": ("sac",),
    "tolman.control.planner.agent": ("fit-and-plan",),
    "tolman.search.agents": ("cma-es", "reinforce", "power", "random-search"),
    "tolman.search.portfolio": ("contest",),
    "tolman.learning.model_based.agents": (
        *("model-based", "dyna-q", "prioritized-sweeping", "r-max", "beb", "mbie-eb", "interval-estimation"),
        *("bayesian-q", "bayes-adaptive", "learning-progress", "budgeted-bonus"),
    ),
    "tolman.learning.model_based.posterior_sampling": ("psrl",),
    "tolman.learning.model_based.kwik": ("kwik-r-max",),
    "tolman.learning.model_based.dimension_reduction": ("dimension-reduction",),
}
AGENTS = {name: f"{module}:{name.replace('-', '_')}" for module, names in _FAMILIES.items() for name in names}
"""To add an agent, list it under its module. Its function has the same name, with underscores for hyphens."""

POLICIES = {
    "function-policy": "tolman.learning.policies:FunctionPolicy",
    "feedback-policy": "tolman.control.feedback:FeedbackPolicy",
    "cheapest-control-policy": "tolman.control.fitted_values:GreedyControl",
    "planned-policy": "tolman.control.planner.policy:PlannedPolicy",
    "lattice-policy": "tolman.learning.model_based.lattice:LatticePolicy",
    "table-policy": "tolman.core.policy:TablePolicy",
    "imitation": "tolman.imitation.policy:Imitation",
    "lottery-policy": "tolman.api.mixed_policy:MixedPolicy",
    "rule-policy": "tolman.rules.policy:RulePolicy",
    "boosted-policy": "tolman.offline.boosted_policy:BoostedPolicy",
    "advice": "tolman.core.advice:Advice",
    "stochastic-policy": "tolman.core.policy:StochasticPolicy",
}


def agent_builder(name: str) -> Callable[..., Any]:
    pick("agent", name, {"auto": "", **AGENTS})
    builder: Callable[..., Any] = imported(AGENTS[name])
    return builder


def policy_class(kind: str) -> type[Policy]:
    if kind not in POLICIES:
        raise FileError(f"The file is of the kind {kind!r}, which is not a policy that this version of Tolman knows.")
    cls: type[Policy] = imported(POLICIES[kind])
    return cls
