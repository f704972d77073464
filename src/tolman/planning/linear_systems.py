"""Solves (I − γP) x = b, where P is one policy's transitions, by the cheapest linear solver that converges."""

import functools
import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from tolman.core.arrays import Floats
from tolman.jit.compiled import hot_kernel, unsigned
from tolman.jit.threads import over_ranges
from tolman.planning.backup import PairRows, add_step_forward
from tolman.planning.incomplete_lu import Factors, factorise, substitute, substitute_transposed
from tolman.planning.vectors import add_scaled, centre, dot, max_norm, update_direction

_LARGEST_DIRECT = 10**6
_FACTORISING, _SUBSTITUTING = 40, 3  # about what they cost, in products with P


class LinearSolver(IntEnum):
    """In the order in which they are tried."""

    NEUMANN_SERIES = 0  # b + γPb + (γP)²b + …, for chains that mix or end quickly
    KRYLOV = 1  # BiCGSTAB
    ILU = 2  # the same, preconditioned by an incomplete LU factorisation
    LONG_KRYLOV = 3  # BiCGSTAB for longer, for chains whose factors fill in
    DIRECT = 4  # SuperLU


class PolicySystem:
    """Vectors have a last entry for the sink, which stays 0. If `centred`, x and b count only up to a constant.

    If `transposed`, the system is x (I − γP) = b, whose solution is the visits that follow from a start.
    """

    def __init__(self, rows: PairRows, gamma: float, centred: bool = False, transposed: bool = False) -> None:
        """State s has pair s of `rows`, which is empty if the state has no action."""
        self.rows, self.n, self.gamma, self.centred = rows, len(rows.first_outcome), gamma, centred
        self.size, self.transposed = rows.size() + self.n, transposed
        self.products = 0  # with P: the work done so far
        self._factors: dict[LinearSolver, Any] = {}
        self._last_solver = LinearSolver.NEUMANN_SERIES

    def values(self, reward: Floats, accuracy: float, guess: Floats | None = None) -> Floats:
        """(I − γP)⁻¹ reward, to a residual of `accuracy`. These vectors have no entry for the sink."""
        x, residual = np.zeros(self.n + 1) if guess is None else np.append(guess, 0.0), np.zeros(self.n + 1)
        self._multiply(-1.0, self.gamma, x, residual)
        residual[:-1] += reward
        correction, self._last_solver = self.solve(residual, accuracy, self._last_solver)
        return (x + correction)[:-1]

    def visits(self, start: Floats, accuracy: float, gamma: float | None = None) -> Floats:
        """start (I − γP)⁻¹: the discounted visits to each state, with no entry for the sink."""
        transposed = PolicySystem(self.rows, self.gamma if gamma is None else gamma, transposed=True)
        transposed._factors = self._factors  # they only precondition, so they serve for another γ too
        return transposed.solve(np.append(start, 0.0), accuracy, max(self._last_solver, LinearSolver.KRYLOV))[0][:-1]

    def solve(self, b: Floats, accuracy: float, linear_solver: LinearSolver) -> tuple[Floats, LinearSolver]:
        """x, and the last solver tried. b becomes the residual, which is at most `accuracy` if any solver converged."""
        x = np.zeros(len(b))
        self._centre(b)
        if linear_solver == LinearSolver.NEUMANN_SERIES and self.add_series(x, b, accuracy):
            return x, linear_solver
        for tried in list(LinearSolver)[max(linear_solver, LinearSolver.KRYLOV) :]:
            # Give each solver about as many steps as setting up the next would cost.
            patience = 15 + self.size // self.n // 2 if tried == LinearSolver.KRYLOV else 30 * (tried - 1)
            if (precondition := self._preconditioner(tried)) and self._bicgstab(x, b, accuracy, precondition, patience):
                break
        return x, tried

    def add_series(self, x: Floats, r: Floats, accuracy: float, most: int | None = None) -> bool:
        """Add terms to x, keeping r as its residual: `most` of them, or else for as long as they shrink quickly."""
        term, after, sizes = r, np.zeros(len(r)), [max_norm(r)]
        while sizes[-1] > accuracy and (len(sizes) <= most if most else len(sizes) < 5 or sizes[-1] < sizes[-5] / 2):
            add_scaled(x, 1.0, term)
            self._multiply(0.0, self.gamma, term, after)
            term, after = after, term
            sizes.append(max_norm(term))
        r[:] = term
        return sizes[-1] <= accuracy

    def _bicgstab(
        self, x: Floats, r: Floats, accuracy: float, precondition: Callable[[Floats], Floats], patience: int
    ) -> bool:
        """Van der Vorst's method. It gives up if `patience` steps gain little, and never leaves x and r worse."""
        r_before, step = r.copy(), np.zeros(len(r))
        shadow, p, v, t = r.copy(), r.copy(), *np.zeros((2, len(r)))
        rho, sizes = dot(shadow, r), [max_norm(r)]
        while (
            sizes[-1] > accuracy
            and rho != 0
            and (len(sizes) <= patience or min(sizes[-patience:]) < min(sizes[:-patience]) / 4)
        ):
            self._multiply(1.0, -self.gamma, direction := precondition(p), v)
            alpha = rho / (dot(shadow, v) or math.inf)
            add_scaled(step, alpha, direction)
            add_scaled(r, -alpha, v)
            sizes.append(max_norm(r))
            if not sizes[-1] > accuracy:
                break
            self._multiply(1.0, -self.gamma, direction := precondition(r), t)
            omega = dot(t, r) / (dot(t, t) or math.inf)
            add_scaled(step, omega, direction)
            add_scaled(r, -omega, t)
            rho, rho_before, sizes[-1] = dot(shadow, r), rho, max_norm(r)
            update_direction(p, r, rho / rho_before * alpha / (omega or math.inf), omega, v)
        if sizes[-1] < sizes[0] and math.isfinite(dot(step, step)):
            add_scaled(x, 1.0, step)
        else:
            r[:] = r_before
        return sizes[-1] <= accuracy

    def _multiply(self, a: float, b: float, x: Floats, out: Floats) -> None:
        self.products += 1
        if self.transposed:
            np.multiply(a, x, out=out)
            add_step_forward(self.rows, x, b, out)
            out[-1] = 0.0
        else:
            over_ranges(functools.partial(_multiply, self.rows, a, b, x, out), self.n, self.size)
        self._centre(out)

    def _centre(self, x: Floats) -> None:
        if self.centred:
            centre(x)

    def _preconditioner(self, linear_solver: LinearSolver) -> Callable[[Floats], Floats] | None:
        if linear_solver in (LinearSolver.KRYLOV, LinearSolver.LONG_KRYLOV):
            return lambda b: b
        if linear_solver not in self._factors:
            incomplete = linear_solver == LinearSolver.ILU
            self._factors[linear_solver] = factorise(self.rows, self.gamma) if incomplete else self._superlu()
            self.products += _FACTORISING
        factors, x = self._factors[linear_solver], np.zeros(self.n + 1)

        def precondition(b: Floats) -> Floats:
            if isinstance(factors, Factors):
                (substitute_transposed if self.transposed else substitute)(factors, b, x)
            else:
                x[:-1] = factors.solve(b[:-1], "T" if self.transposed else "N")
            self._centre(x)
            self.products += _SUBSTITUTING
            return x

        return None if factors is None else precondition

    def _superlu(self) -> Any:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        if self.n > _LARGEST_DIRECT:
            return None
        P = self.rows.matrix(np.arange(self.n))[:, :-1]
        try:
            return splu((sparse.eye_array(self.n) - self.gamma * P).tocsc())
        except RuntimeError:  # singular to within rounding
            return None


@hot_kernel
def _multiply(chain: PairRows, a: float, b: float, x: Floats, out: Floats, begin: int, end: int) -> None:
    """out ← a x + b P x"""
    for s in range(unsigned(begin), unsigned(end)):
        out[s] = a * x[s] + b * chain.expected(s, x)
