"""The named methods of inverse RL. Each takes a world and gives a `Fit`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Floats
from tolman.core.errors import SettingError
from tolman.core.policy import Policy
from tolman.imitation.rewards import apprenticeship, entropy, luck, programme
from tolman.imitation.rewards.apprenticeship import Rule, World, apprentice, closest_mixture
from tolman.imitation.rewards.planned import Planned


class Settings(NamedTuple):
    rounds: int
    tol: float
    penalty: float
    patience: int


class Fit(NamedTuple):
    weights: Floats
    policy: Callable[[], Policy]  # mixing costs as much as the search, so it waits until it is wanted
    mixture: list[tuple[float, Policy]]
    features: Floats  # the policy's μ
    margins: Floats
    rounds: int
    converged: bool
    log_likelihood: float | None = None


def max_margin(world: World, settings: Settings) -> Fit:
    return _apprenticed(world, apprenticeship.max_margin, settings)


def projection(world: World, settings: Settings) -> Fit:
    return _apprenticed(world, apprenticeship.projection, settings)


def linear_programme(world: World, settings: Settings) -> Fit:
    """From the whole policy where the demonstrations show it and some reward explains it; else from trajectories."""
    if isinstance(world, Planned) and world.mdp.n_states <= programme.MOST_STATES:
        pair = programme.whole_policy(world.mdp, world.seen)
        w = None if pair is None else programme.widest_lead(world.rewards, world.chances(pair), settings.penalty)
        if pair is not None and w is not None:
            policy = world.policy(pair)
            return Fit(w, lambda: policy, [(1.0, policy)], world.expected(world.chances(pair)), np.empty(0), 1, True)
    return _apprenticed(world, apprenticeship.linear_programme, settings)


def max_entropy(world: World, settings: Settings) -> Fit:
    if not isinstance(world, Planned) or world.learn:
        raise SettingError("max-entropy plans on a model, with no agent. Give a model, or None to count one.")
    best = entropy.likeliest(world.rewards, world.seen, settings.penalty, settings.rounds)
    policy, features = world.drawing(best.chances), world.expected(best.chances)
    return Fit(best.weights, lambda: policy, [(1.0, policy)], features, np.empty(0), *best[2:])


METHODS: dict[str, Callable[[World, Settings], Fit]] = {
    "max-margin": max_margin,
    "projection": projection,
    "linear-programme": linear_programme,
    "max-entropy": max_entropy,
}


def _apprenticed(world: World, rule: Rule, settings: Settings) -> Fit:
    """Where luck matters, a first fit only supplies the expert's choices in the states that were never shown."""
    if isinstance(world, Planned) and luck.matters(world):
        guess = world.chances(world.respond(_matched(world, apprenticeship.max_margin, settings).weights).policy)
        world.expert = world.expected(luck.choices(world.mdp, world.seen, guess))
    return _matched(world, rule, settings)


def _matched(world: World, rule: Rule, settings: Settings) -> Fit:
    """The last round's weights mostly point along the demonstrations' noise. Better are the mixture's own, averaged.

    Where those cancel out, so that their best policy is far from the expert, the nearest policy's are taken.
    """
    found = apprentice(world, rule, settings.rounds, settings.tol, settings.patience)
    shares, distances = closest_mixture(found.gaps), np.linalg.norm(found.gaps, axis=1)
    weights = shares @ found.weights
    if np.linalg.norm(world.expert - world.respond(weights).features) > 2 * distances.min():
        weights = found.weights[distances.argmin()]
    used = [k for k in np.argsort(-shares, kind="stable") if shares[k] > 1e-12]
    policy = functools.partial(world.mixed, shares[used], [found.policies[k] for k in used])
    mixture = [(float(shares[k]), world.policy(found.policies[k])) for k in used]
    weights, features = weights / (np.linalg.norm(weights) or 1), world.expert - shares @ found.gaps
    return Fit(weights, policy, mixture, features, found.margins, len(found.margins), found.converged)
