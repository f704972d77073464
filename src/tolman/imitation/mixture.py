"""A Gaussian mixture over states and actions, conditioned on the state (Billard et al.).

Given x, component k has the responsibility hₖ ∝ πₖ N(x | μₖ, Σₖ), and acts as N(uₖ, Sₖ) with uₖ linear in x.
"""

import functools
import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from tolman.control.alignment.demos import centre_and_spread
from tolman.core.arrays import Floats, Rng
from tolman.core.errors import ProblemError
from tolman.core.saved import Saved
from tolman.imitation.folds import Examples
from tolman.jit.compiled import hot_kernel, inline
from tolman.models import bases
from tolman.models.bases import Regression
from tolman.models.ridge import ridge

ACTS = ("mode", "mean", "sample")
SIZES = (1, 2, 3, 5, 8, 12, 18, 27)

_LEAST_VARIANCE = 1e-5  # as a share of the column's variance
_FARTHEST = 1e100  # a cap on squared distances, which keeps them finite
_RESIDUAL_WEIGHT = 3.0  # its spread in clustering, where a state's coordinates have 1
_ROWS_TO_CHOOSE, _ROWS_TO_FIT = 2000, 20_000
_MOST_CENTRES, _ROWS_PER_CENTRE, _WIDTH = 150, 6, 2.0  # of the trend
_PENALTIES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # for each round of backfitting; they fall as the gap leaves the noise


class GaussianComponents(NamedTuple):
    """In the user's units, with a first axis for the component. A root W of a precision has Wᵀ W = Σ⁻¹."""

    log_share: Floats  # log πₖ + log det of the state's root
    state: Floats
    state_root: Floats
    action: Floats
    slope: Floats
    action_root: Floats
    scatter: Floats  # turns standard normal draws into the action's noise

    def given(self, x: Floats) -> tuple[Floats, Floats]:
        """log hₖ and uₖ, by component and row of x. `_condition` is the compiled form, for one state."""
        away = x - self.state[:, None]
        log_h = self.log_share[:, None] - ((away @ self.state_root.mT) ** 2).sum(axis=2) / 2
        return log_h - np.logaddexp.reduce(log_h), self.action[:, None] + away @ self.slope.mT

    def mean(self, x: Floats) -> Floats:
        """E[u | x]"""
        log_h, means = self.given(x)
        return np.asarray((np.exp(log_h)[..., None] * means).sum(axis=0))

    def log_density(self, x: Floats, u: Floats) -> Floats:
        """log p(u | x) for rows of each, up to a constant."""
        log_h, means = self.given(x)
        missed = (u - means) @ self.action_root.mT
        log_u = np.linalg.slogdet(self.action_root)[1][:, None] - (missed**2).sum(axis=2) / 2
        return np.asarray(np.logaddexp.reduce(log_h + log_u))


class Mixture:
    """With a `trend`, the components are those of the action's difference from that smooth function of the state.

    Two ways that curve alike then need two components. Without it each needs many, and EM merges some across the gap.
    """

    kind = "mixture"

    def __init__(self, components: GaussianComponents, act: str, trend: Regression | None = None) -> None:
        self.components, self.how, self.trend = components, act, trend

    def act(self, x: Floats, t: int, rng: Rng) -> Floats:
        c = self.components
        h, means = np.empty(len(c.action)), np.empty_like(c.action)
        _condition(c.log_share, c.state, c.state_root, c.action, c.slope, x, h, means)
        if self.trend is not None:
            means += bases.predicted(self.trend, x[None])
        if self.how == "mode":
            _keep_dominant_mode(c.action_root, h, means)
        if self.how != "sample":
            return h @ means
        k = min(int(h.cumsum().searchsorted(rng.random())), len(h) - 1)
        draw: Floats = means[k] + c.scatter[k] @ rng.standard_normal(means.shape[1])
        return draw

    def log_density(self, x: Floats, u: Floats) -> Floats:
        return self.components.log_density(x, u if self.trend is None else u - bases.predicted(self.trend, x))

    def has_several_modes(self, states: Floats) -> bool:
        """Whether, in a fair share of these states, the mean action is over two deviations from every component's."""
        c, (log_h, means) = self.components, self.components.given(states)
        distances = np.linalg.norm((c.mean(states) - means) @ c.action_root.mT, axis=2)
        likely = log_h > log_h.max(axis=0) + np.log(0.1)
        return bool(np.mean(distances.min(axis=0, where=likely, initial=np.inf) > 2) > 0.1)

    def describe(self) -> str:
        size = len(self.components.action)
        return f"a mixture of {size} Gaussian{'s' * (size > 1)}, taking its {self.how}"

    def to_saved(self) -> Saved:
        return {
            "components": list(self.components),
            "act": self.how,
            "trend": self.trend and bases.to_saved(self.trend),
        }

    @classmethod
    def from_saved(cls, content: Saved, n: int, m: int) -> "Mixture":
        arrays = [np.ascontiguousarray(array, np.float64) for array in content["components"]]
        shapes = [(len(arrays[0]), *rest) for rest in ((), (n,), (n, n), (m,), (m, n), (m, m), (m, m))]
        if [array.shape for array in arrays] != shapes or not len(arrays[0]):
            raise ValueError("its components do not match its states and actions")
        trend = bases.from_saved(content["trend"]) if content.get("trend") else None
        if trend and (len(content["trend"]["basis"]["mean"]), trend.b.shape[1]) != (n, m):
            raise ValueError("its trend does not match its states and actions")
        return cls(GaussianComponents(*arrays), content["act"], trend)


class MixtureSpec(NamedTuple):
    size: int
    has_trend: bool = False

    def fit(self, examples: Examples, seed: int, act: str = "mode", restarts: int = 1) -> Mixture:
        x, u, _ = examples.at_most(_ROWS_TO_FIT, seed)
        if len(x) < max(self.size, 2):
            raise ProblemError(f"A mixture of {self.size} Gaussians needs more than {len(x)} demonstrated steps.")
        if not self.has_trend:
            return Mixture(_components(x, u, self.size, seed, restarts), act)
        trend = _trend(x, u)
        return Mixture(_components(x, u - bases.predicted(trend, x), self.size, seed, restarts), act, trend)


def _trend(x: Floats, u: Floats) -> Regression:
    """The ridge regression of the actions on a cubic in each state, and on wide radial features.

    The gap between two ways would act as noise. So in each round of backfitting, the residuals are split in two across
    their first principal axis, and the mean of each half is taken off its actions.
    """
    basis = bases.radial(x, min(_MOST_CENTRES, len(x) // _ROWS_PER_CENTRE + 1))
    powers = np.array([[i, i, last] for i in range(x.shape[1]) for last in (-1, i)])
    basis, unit = basis._replace(products=powers, width=_WIDTH * basis.width), centre_and_spread(u)[1]
    Phi, offsets = bases.design(basis, x), np.zeros_like(u)
    for penalty in _PENALTIES:
        line = ridge(Phi, u - offsets, penalty=penalty)
        residual = u - line(Phi)
        side = (residual / unit) @ np.linalg.svd(residual / unit, full_matrices=False)[2][0] > 0
        for half in (half for half in (side, ~side) if half.any()):
            offsets[half] = residual[half].mean(axis=0)
    return bases.regression(basis, line.slope, line.intercept)


def _components(x: Floats, u: Floats, size: int, seed: int, restarts: int) -> GaussianComponents:
    """By scikit-learn's EM, on scaled columns. A state that never varied is ignored, and such an action is repeated."""
    from sklearn.exceptions import ConvergenceWarning

    rows, n = np.hstack([x, u]), x.shape[1]
    centre, spread = centre_and_spread(rows)
    varies = np.ptp((rows - centre) / spread, axis=0) > 1
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), _openmp().limit(limits=1):
        scaled = (rows - centre) / spread * varies
        optima = [_best_of_two_starts(scaled, n, size, (seed + k) % 2**32) for k in range(restarts)]
    c = _conditional(max(optima, key=lambda optimum: optimum.lower_bound_), n)
    per_x, per_u = varies[:n] / spread[:n], spread[n:, None]
    in_users_units = (
        c.log_share,
        centre[:n] + spread[:n] * c.state,
        c.state_root * per_x,
        centre[n:] + spread[n:] * c.action,
        per_u * c.slope * per_x,
        c.action_root / per_u.T,
        per_u * c.scatter * varies[n:, None],
    )
    return GaussianComponents(*map(np.ascontiguousarray, in_users_units))


def _conditional(joint: Any, n: int) -> GaussianComponents:
    """From one of scikit-learn's mixtures, on n states and then actions."""
    C, (state, action) = joint.covariances_, np.hsplit(joint.means_, [n])
    slope = np.linalg.solve(C[:, :n, :n], C[:, :n, n:]).mT
    states, actions = np.linalg.cholesky(C[:, :n, :n]), np.linalg.cholesky(C[:, n:, n:] - slope @ C[:, :n, n:])
    log_share = np.log(joint.weights_) - np.linalg.slogdet(states)[1]
    return GaussianComponents(log_share, state, np.linalg.inv(states), action, slope, np.linalg.inv(actions), actions)


def _best_of_two_starts(rows: Floats, n: int, size: int, seed: int) -> Any:
    """EM on rows of n states and then actions. It only climbs to the nearest optimum, so its start matters.

    k-means tends to split the states, which leaves each component with both of two ways round, and their average as its
    action. So the second start clusters mainly on the part of the actions that the first fit left unexplained.
    """
    from sklearn.cluster import KMeans
    from sklearn.mixture import GaussianMixture

    mixture = functools.partial(GaussianMixture, size, reg_covar=_LEAST_VARIANCE, tol=0.01, random_state=seed)
    first = mixture().fit(rows)
    if size == 1:
        return first
    residual = rows[:, n:] - _conditional(first, n).mean(rows[:, :n])
    weight = _RESIDUAL_WEIGHT / (np.sqrt(np.mean(residual**2)) or 1)
    labels = KMeans(size, n_init=1, random_state=seed).fit_predict(np.hstack([rows[:, :n], weight * residual]))
    clusters = [rows[labels == k] for k in range(size)]
    if min(map(len, clusters)) <= rows.shape[1]:  # its covariance would be singular
        return first
    floor = _LEAST_VARIANCE * np.eye(rows.shape[1])
    precisions = np.linalg.inv([np.cov(cluster.T, bias=True) + floor for cluster in clusters])
    second = mixture(
        weights_init=np.bincount(labels) / len(rows),
        means_init=[cluster.mean(axis=0) for cluster in clusters],
        precisions_init=(precisions + precisions.mT) / 2,
    ).fit(rows)
    return second if second.lower_bound_ > first.lower_bound_ else first


@functools.cache
def _openmp() -> Any:
    """Used to run k-means on one thread, so that its rounding is repeatable. Cached, as finding the pools is slow."""
    import sklearn.cluster  # noqa: F401  (loads OpenMP)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def best_spec(examples: Examples, seed: int, trends: tuple[bool, ...] = (False,)) -> MixtureSpec:
    """The one with the highest held-out log p(u | x). Sizes grow until two in a row are no better than the best.

    Each density has 1% of the single Gaussian's mixed in, so that a few outliers cannot decide.
    """
    splits = list(examples.at_most(_ROWS_TO_CHOOSE, seed).splits())
    most = min(len(train.x) for train, _ in splits) // (examples.x.shape[1] + examples.y.shape[1] + 1)
    if most < 2:
        return MixtureSpec(1)

    @functools.cache
    def density(spec: MixtureSpec) -> Floats:
        return np.concatenate([spec.fit(train, seed).log_density(test.x, test.y) for train, test in splits])

    def score(spec: MixtureSpec) -> float:
        return float(np.logaddexp(density(spec) + np.log(0.99), density(MixtureSpec(1)) + np.log(0.01)).mean())

    def with_best_size(has_trend: bool) -> MixtureSpec:
        ladder, best = [MixtureSpec(size, has_trend) for size in SIZES if size <= most], 0
        for k, spec in enumerate(ladder):
            best = k if score(spec) > score(ladder[best]) + 0.01 else best
            if k >= best + 2:
                break
        return ladder[best]

    return max(map(with_best_size, trends), key=score)


@hot_kernel
def _condition(
    log_share: Floats, state: Floats, root: Floats, action: Floats, slope: Floats, x: Floats, h: Floats, means: Floats
) -> None:
    """Fill in each component's responsibility hₖ and mean action uₖ. Log-sum-exp keeps a far state from giving 0/0."""
    top = -np.inf
    for k in range(len(h)):
        h[k] = log_share[k] - min(_distance(root[k], x, state[k]), _FARTHEST) / 2
        top = max(top, h[k])
        for a in range(means.shape[1]):
            means[k, a] = action[k, a] + _row_product(slope[k, a], x, state[k])
    for k in range(len(h)):
        h[k] = np.exp(h[k] - top)
    _normalise(h)


@hot_kernel
def _keep_dominant_mode(root: Floats, h: Floats, means: Floats) -> None:
    """Reweight h to the dominant mode: the component with the most weight near its action, and those that agree."""
    best, most = 0, 0.0
    for k in range(len(h)):
        if h[k] > 1e-3 / len(h):
            support = 0.0
            for j in range(len(h)):
                support += h[j] * _agreement(root, means, j, k) if h[j] > 1e-6 else 0.0
            best, most = (k, support) if support > most else (best, most)
    for j in range(len(h)):
        h[j] *= _agreement(root, means, j, best)
    _normalise(h)


@inline
def _agreement(root: Floats, means: Floats, j: int, k: int) -> float:
    """A Gaussian kernel on two components' mean actions: 1 if they are equal, 0 if far apart for either's variance."""
    return math.exp(-(_distance(root[j], means[j], means[k]) + _distance(root[k], means[j], means[k])) / 8)


@inline
def _distance(root: Floats, a: Floats, b: Floats) -> float:
    """|W (a − b)|²"""
    total = 0.0
    for i in range(len(root)):
        total += _row_product(root[i], a, b) ** 2
    return total


@inline
def _row_product(row: Floats, a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(row)):
        total += row[j] * (a[j] - b[j])
    return total


@inline
def _normalise(h: Floats) -> None:
    total = 0.0
    for share in h:
        total += share
    for k in range(len(h)):
        h[k] /= total
