"""The EM of Coates, Abbeel and Ng: find the hidden trajectory given the warps, and the warps given the trajectory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tolman.control.alignment import priors
from tolman.control.alignment.plant import Step
from tolman.control.alignment.views import TINY, Errors, Views, mean_square, retimed, white_noise
from tolman.core.arrays import Floats
from tolman.core.progress import progress

Prior = Callable[[Floats, Errors], Floats]

_SEARCHES = 3  # rounds that search all warps by dynamic programming; later ones only refine them
_SETTLED = 1e-3  # a root mean square change, in spreads


class Estimate(NamedTuple):
    z: Floats
    tau: Floats  # the hidden time of each sample
    aligned: Floats  # (K, T, n): the demonstrations on the hidden clock
    weights: Floats
    errors: Errors
    rounds: int = 0
    change: float = np.inf


def infer(views: Views, step: Step | None, rounds: int) -> Estimate:
    """The trajectory behind demonstrations whose columns have unit spread. A model joins once the warps are found."""
    smoothness = priors.Smoothness(views.y.shape[1])
    with progress("Aligning", rounds * (1 + (step is not None))) as show:
        estimate = _settled(views, _first_estimate(views, smoothness), smoothness, rounds, show)
        if step is not None:
            estimate = _settled(views, estimate, priors.Dynamics(step, estimate.z), rounds, show)
    return estimate


def _settled(views: Views, now: Estimate, prior: Prior, rounds: int, show: Callable[[float], None]) -> Estimate:
    for done in range(rounds):
        now = _round(views, now, prior)
        show(now.rounds)
        if done >= _SEARCHES and now.change < _SETTLED:
            break
    return now


def _round(views: Views, now: Estimate, prior: Prior) -> Estimate:
    tau, errors = now.tau, now.errors
    if now.rounds < _SEARCHES:
        tau = views.searched(now.z, 1 / np.sqrt(mean_square(views.residuals(now.z, tau)) + 1e-4))
        errors = Errors.guess(views, errors.noise, views.residuals(now.z, tau))._replace(rate_step=errors.rate_step)
    tau, errors = retimed(views, now.z, tau, errors)
    weights = _weights(views, views.residuals(now.z, tau), errors)
    tau = _on_mean_clock(views, tau, weights)
    aligned = views.aligned(tau)
    z = prior(np.einsum("k,ktn->tn", weights, aligned), _of_mean(errors, weights))
    return Estimate(z, tau, aligned, weights, errors, now.rounds + 1, float(np.sqrt(np.mean((z - now.z) ** 2))))


def _first_estimate(views: Views, prior: Prior) -> Estimate:
    """The most central demonstration. A mean would blur whatever they do at different times."""
    even = views.aligned(views.even)
    central = even[((even - even.mean(axis=0)) ** 2).sum(axis=(1, 2)).argmin()]
    errors = Errors.guess(views, white_noise(views.each(views.y)), views.residuals(central, views.even))
    return Estimate(prior(central, errors), views.even, even, np.full(len(even), 1 / len(even)), errors)


def _weights(views: Views, residuals: Floats, errors: Errors) -> Floats:
    """Equal, except that a demonstration over twice as far off as the median one counts by its inverse variance."""
    misfit = np.bincount(views.demo, residuals**2 @ (1 / (errors.noise + errors.drift))) / views.lengths + TINY
    weights: Floats = np.minimum(4 * np.median(misfit) / misfit, 1)
    return weights / float(weights.sum())


def _on_mean_clock(views: Views, tau: Floats, weights: Floats) -> Floats:
    """Any warp of the trajectory explains the data as well. Take the one whose timing is the demonstrations' mean."""
    done: Floats = (weights / (views.lengths - 1)) @ (views.inverse(tau) - views.first[:-1, None])
    return np.interp(tau, np.arange(views.T), done * (views.T - 1))


def _of_mean(errors: Errors, weights: Floats) -> Errors:
    """The variances of the weighted mean. Drift was measured about that mean, which hides a share of it."""
    share = float(np.sum(weights**2))
    unbiased = share / max(1 - share, 0.5)
    return errors._replace(
        noise=errors.noise * share, drift=errors.drift * unbiased, drift_step=errors.drift_step * unbiased
    )
