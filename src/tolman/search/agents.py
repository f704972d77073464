"""The policy searches by name. Each picks a kind of policy and a search method."""

import math
from typing import Any

import numpy as np

from tolman.approximation.adam import adam
from tolman.approximation.function_spec import FunctionSpec
from tolman.core.arrays import require_memory
from tolman.core.errors import flag, number, whole
from tolman.learning.agent import Task
from tolman.learning.checkpoints import TRAINING_TIME_LIMIT
from tolman.search.evolution import Cma, Power, RandomSearch
from tolman.search.gradients import SCORE, Reinforce, SamplingAgent
from tolman.search.normalised import NormalisedSearch
from tolman.search.policy_search import PolicySearch

_REINFORCE_ROLLOUTS = 2


def reinforce(
    task: Task,
    *,
    policy: Any = "linear",
    hidden: Any = None,
    alpha: float | None = None,
    sigma: float = 0.3,
    episodes: int = 10,
    baseline: bool = True,
    warmup: int | None = None,
) -> PolicySearch:
    """Policy gradients, with reward-to-go and a baseline. The policy is Gaussian for vectors, and else a softmax."""
    search = PolicySearch(task, _design(task, policy, hidden), warmup)
    each = math.ceil(whole("episodes", episodes, 1, 10_000) / _REINFORCE_ROLLOUTS)
    rows = each * (task.time_limit or TRAINING_TIME_LIMIT) + 1
    columns = SCORE + search.function.n_outputs + len(search.inputs.z)
    require_memory(f"The log of {episodes:,} episodes", 100 * rows * columns)
    sigma = number("sigma", sigma, 0, above=True)
    sampler = SamplingAgent(search.actor, sigma, np.zeros((rows, columns)), np.zeros(2, int))
    weights = search.weights.astype(np.float64)
    rate = number("alpha", task.setting("alpha", alpha, 0.01 if search.design.is_net else 0.05), 0)
    fitted = np.zeros(0) if flag("baseline", baseline) else None
    method = Reinforce(weights, tuple(adam(weights, rate)), task.discount, _REINFORCE_ROLLOUTS, fitted)  # type: ignore[arg-type]
    return search.start(method, each, sampler)


def power(
    task: Task,
    *,
    policy: Any = "linear",
    hidden: Any = None,
    sigma: float = 1.0,
    population: int = 40,
    episodes: int = 2,
    warmup: int | None = None,
) -> PolicySearch:
    """Moves the weights to the mean of noisy candidates, each weighted by its return."""
    search = PolicySearch(task, _design(task, policy, hidden), warmup)
    spread = np.full(len(search.weights), number("sigma", sigma, 0, above=True))
    method = Power(search.weights.astype(np.float64), spread, _population(search, population))
    return search.start(method, episodes)


def random_search(
    task: Task,
    *,
    policy: Any = "linear",
    hidden: Any = None,
    alpha: float = 1.0,
    sigma: float = 0.5,
    population: int = 16,
    episodes: int = 1,
    normalise: bool = True,
    warmup: int | None = None,
) -> PolicySearch:
    """Augmented random search: tries random directions both ways, and steps along those that raise the return."""
    design = _design(task, policy, hidden)
    can_normalise = not task.spaces.states.finite and (design.is_net or design.name == "linear")
    search = (NormalisedSearch if flag("normalise", normalise) and can_normalise else PolicySearch)(
        task, design, warmup
    )
    sizes = number("sigma", sigma, 0, above=True), number("alpha", alpha, 0)
    method = RandomSearch(search.weights.astype(np.float64), *sizes, _population(search, population) // 2)
    return search.start(method, episodes)


def cma_es(
    task: Task,
    *,
    policy: Any = "net",
    hidden: Any = None,
    sigma: float = 0.5,
    population: int = 24,
    episodes: int = 2,
    warmup: int | None = None,
) -> PolicySearch:
    """Evolves a Gaussian over the weights of a small policy. It needs no values, so any actions will do."""
    search = PolicySearch(task, _design(task, policy, hidden), warmup)
    first, seed = search.weights.astype(np.float64), int(task.rng.integers(2**62))
    method = Cma(first, first, number("sigma", sigma, 0, above=True), _population(search, population), seed)
    return search.start(method, episodes)


def _design(task: Task, policy: Any, hidden: Any) -> FunctionSpec:
    is_net = isinstance(policy, str) and policy in ("net", "nets")
    shape = {"hidden": task.setting("hidden", hidden, 8), "activation": "tanh"} if is_net else {"hidden": hidden}
    return FunctionSpec.of("policy", policy, **shape)


def _population(search: PolicySearch, population: int) -> int:
    population = whole("population", population, 4, 10**6)
    require_memory(f"A population of {population:,}", 40 * population * len(search.weights))
    return population
