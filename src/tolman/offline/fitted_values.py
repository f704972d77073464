"""Values and advantages of a log's states, pooled by boosted trees.

Fitted iteration alone needs a fit for each step of the horizon. So after each fit, the remaining Bellman residual is
solved for exactly on cells of similar states (Bertsekas and Castañon, 1989), and a few fits are enough.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.core.errors import LimitError
from tolman.data.roles import option
from tolman.jit.compiled import kernel
from tolman.offline.boosting import BoostedModel, CrossFit
from tolman.offline.chain import fit_chain, later_sums, refined_cells
from tolman.offline.log import Log

ROUNDS = 4
MOST_ACTIONS = 100

_EVALUATION_ROUNDS = 3
_LAMBDA, _LAGS = 0.8, 15  # of the λ-return that is the first target
_POOLED = 5
_MOST_SWEEPS = 300


def require_few_actions(log: Log) -> None:
    if log.actions.size > MOST_ACTIONS:
        raise LimitError(
            f"The log has {log.actions.size:,} different actions, and the most is {MOST_ACTIONS}: each needs a model. "
            f"Round them to a few levels, or group them by naming their column in {option('bins')}."
        )


class AdvantageFit(NamedTuple):
    """The models of the mean target, and of each action's advantage over practice."""

    mean: list[BoostedModel]
    advantages: list[list[BoostedModel]]


def fit_advantages(fitter: CrossFit, y: Floats, a: Ints, chance: Floats, taken: Floats) -> tuple[AdvantageFit, Floats]:
    """The models, and the mean's out-of-fold predictions. `taken` is the chance of the logged action.

    Each advantage is regressed on its score (1{a} / chance − 1) (y − mean), in which errors of the mean cancel
    (Kennedy, 2023), with weights that are low where that is noisy.
    """
    mean = fitter.out_of_fold(mean_models := fitter.regress(y))
    residual = y - mean[: len(y)]
    models = [fitter.regress(((a == b) / taken - 1) * residual, own) for b, own in enumerate(chance.T)]
    return AdvantageFit(mean_models, models), mean


class PooledSteps:
    """Some of a log's steps, with a row for each. Further rows are next states that begin no step."""

    def __init__(self, log: Log, wanted: Ints, discount: float, screened: Sequence[int] = ()) -> None:
        require_few_actions(log)
        steps, n = log.steps.where(wanted), len(wanted)
        follows = steps.follows & np.append(False, np.diff(wanted) == 1)
        loose = ~np.append(follows[1:], False) & ~steps.ended
        s_next = np.where(loose, n + loose.cumsum() - 1, np.arange(n) + ~steps.ended)
        self.steps = steps._replace(s=np.arange(n), s_next=s_next, follows=follows)
        self.states, self.discount = np.r_[steps.s, steps.s_next[loose]], discount
        self.origin = np.r_[np.arange(n), np.flatnonzero(loose)]  # each row's step, or the one that led to it
        columns = [values[self.states] for values in log.x.T]
        has_labels = [variable.labels is not None for variable in log.variables]
        self.fitter = CrossFit(columns, has_labels, log.split.fold[wanted][self.origin], n, screened)

    def targets(self, values: Floats) -> Floats:
        return self.steps.r + self.discount * values[self.steps.s_next] * ~self.steps.ended

    def returns(self) -> Floats:
        """λ-returns under practice, from a constant V."""
        steps = self.steps
        if steps.ended.all():
            return steps.r
        level = steps.r.mean() / max(1 - self.discount * (~steps.ended).mean(), 1e-6)
        delta = self.targets(np.full(len(self.states), level)) - level
        returns: Floats = level + delta + later_sums(delta, steps.follows, steps.ended, _LAMBDA * self.discount, _LAGS)
        return returns

    def evaluate(self, rho: Floats | None, guess: Floats | None = None) -> Floats:
        """Fitted evaluation: each row's value if steps are weighted by `rho`. No `rho` is practice."""
        n, y = len(self.steps.s), self.returns() if guess is None else self.targets(guess)
        for _ in range(_EVALUATION_ROUNDS - (rho is None)):
            values = self.fitter.out_of_fold(self.fitter.regress(y, rho))
            cell = refined_cells(
                np.zeros(len(values), np.int32), [values], np.ones(n) if rho is None else 1.0 * (rho > 0)
            )
            residual = self.targets(values) - values[:n]
            on_cells = self.steps._replace(s=cell[:n], s_next=cell[self.steps.s_next], r=residual)
            fit, _ = fit_chain(on_cells, cell.max() + 1, rho, cell[:n], self.discount, 0.0)
            values += fit.values[cell]
            y = self.targets(values)
        return values

    def iterate(self, chance: Floats, taken: Floats, allowed: Bools, rounds: int, alpha: float = 1.0) -> AdvantageFit:
        """Fitted Q-iteration, among the actions that each row is `allowed`. `alpha` is the step size."""
        steps, n, y = self.steps, len(self.steps.s), self.returns()
        fit, mean = fit_advantages(self.fitter, y, steps.a, chance, taken)
        for _ in range(0 if steps.ended.all() or not self.discount else rounds - 1):
            q = mean[:, None] + np.column_stack([self.fitter.out_of_fold(models) for models in fit.advantages])
            best = np.where(allowed, q, -np.inf)
            keys = [np.where(allowed.any(axis=1), best.max(axis=1), mean), best.argmax(axis=1)]
            cell = refined_cells(np.zeros(len(q), np.int32), keys, np.ones(n))
            sweeps = min(math.ceil(4 / max(1 - self.discount, 1e-9)), _MOST_SWEEPS)
            moves = steps.a.astype(np.int64), steps.r, steps.s_next, steps.ended
            values = _corrected_values(q, mean, allowed, cell, *moves, self.discount, sweeps)
            y = (1 - alpha) * q[np.arange(n), steps.a] + alpha * self.targets(values)
            fit, mean = fit_advantages(self.fitter, y, steps.a, chance, taken)
        return fit


@kernel
def _corrected_values(
    q: Floats,
    mean: Floats,
    allowed: Bools,
    cell: Array,
    a: Ints,
    r: Floats,
    s_next: Ints,
    ended: Bools,
    gamma: float,
    sweeps: int,
) -> Floats:
    """max Q(s, a) + u(cell, a), where u is found by Q-iteration. Each u is drawn towards that of its whole cell."""
    n_cells, n_actions = cell.max() + 1, q.shape[1]
    u, u_cell, v = np.zeros((n_cells, n_actions)), np.zeros(n_cells), np.zeros(len(q))
    for _ in range(sweeps):
        for s in range(len(q)):
            best = -np.inf
            for b in range(n_actions):
                if allowed[s, b]:
                    best = max(best, q[s, b] + u[cell[s], b])
            v[s] = best if best > -np.inf else mean[s] + u_cell[cell[s]]
        total, count = np.zeros((n_cells, n_actions + 1)), np.zeros((n_cells, n_actions + 1))
        for s in range(len(a)):
            delta = r[s] + (0.0 if ended[s] else gamma * v[s_next[s]]) - q[s, a[s]]
            for b in (a[s], n_actions):
                total[cell[s], b] += delta
                count[cell[s], b] += 1
        for c in range(n_cells):
            u_cell[c] = total[c, n_actions] / count[c, n_actions]
            for b in range(n_actions):
                u[c, b] = (total[c, b] + _POOLED * u_cell[c]) / (count[c, b] + _POOLED)
    return v
