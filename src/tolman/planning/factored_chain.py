"""Where a Markov chain spends its time, found from its steps forward alone, with no matrix.

This serves a policy's chain in a model with exogenous variables, whose matrix is larger by the number of their levels.
"""

import functools
from collections.abc import Callable

import numpy as np

from tolman.core.arrays import Bools, Floats
from tolman.planning.long_run import ReachedChain

_AIM = 1e-12
"""The total error that is accepted in the balance of flows, for each unit of the solution."""

_SURELY_RECURRENT = 1e-8  # a share of the time that is too large to be an error
_WARM_UP, _STEPS, _RESTARTS = 30, 400, 3


class FactoredChain:
    """As a `ReachedChain`. `forward` is x ↦ x P, and `listed` makes the matrix, for a chain that mixes too slowly."""

    def __init__(self, forward: Callable[[Floats], Floats], start: Floats, listed: Callable[[], ReachedChain]) -> None:
        self._forward, self._start, self._listed = forward, start, functools.cache(listed)

    def discounted_visits(self, gamma: float) -> Floats:
        x = _balanced(lambda x: gamma * self._forward(x), self._start, self._start)
        return self._listed().discounted_visits(gamma) if x is None else x

    @functools.cached_property
    def shares(self) -> Floats:
        return self._listed().shares if self._limit is None else self._limit * self.recurrent

    @functools.cached_property
    def recurrent(self) -> Bools:
        if self._limit is None:
            return self._listed().recurrent
        recurrent, count = self._limit > _SURELY_RECURRENT, -1
        while count < (count := int(recurrent.sum())):
            recurrent |= self._forward(recurrent.astype(np.float64)) > 0
        return recurrent

    @functools.cached_property
    def transient_visits(self) -> Floats:
        start = self._start * ~self.recurrent
        x = _balanced(lambda x: self._forward(x) * ~self.recurrent, start, start)
        return self._listed().transient_visits if x is None else x

    @functools.cached_property
    def _limit(self) -> Floats | None:
        """A Krylov method adds only vectors y (I − P) to the start, so the fixed point that it finds is the start's."""
        x = self._start
        for _ in range(_WARM_UP):
            x = (x + self._forward(x)) / 2
        return _balanced(self._forward, np.zeros(len(x)), x)


def _balanced(forward: Callable[[Floats], Floats], inflow: Floats, x: Floats) -> Floats | None:
    """The solution of x = inflow + forward(x), by BiCGSTAB from the x given. None if that does not converge."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    system = LinearOperator((len(x), len(x)), lambda y: y - forward(y), dtype=np.float64)
    for restart in range(_RESTARTS + 1):
        residual, accepted = inflow + forward(x) - x, _AIM * max(abs(x).sum(), 1.0)
        if (error := abs(residual).sum()) <= accepted:
            return x.clip(0)
        if restart < _RESTARTS and np.isfinite(error):
            x = x + error * bicgstab(system, residual / error, rtol=accepted / error / 10, maxiter=_STEPS)[0]
    return None
