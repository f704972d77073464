"""The linear-quadratic regulator, over a finite horizon or an infinite one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tolman.control.bounds import limits
from tolman.control.continuous import continuous_law, sampled
from tolman.control.feedback import Feedback, FeedbackPolicy
from tolman.control.modes import without_free_modes
from tolman.control.quadratic import TrackingCost, blocks, matrices, rows, semidefinite, weights
from tolman.control.result import ControlResult
from tolman.control.riccati import Riccati, Stages, backward, new_riccati
from tolman.core.arrays import Floats, floats
from tolman.core.errors import ConvergenceError, ProblemError, SettingError, number, whole
from tolman.models.stepping import StateLayout

_DOUBLINGS, _IMPROVEMENTS = 64, 60
_UNSTABLE = (
    "No feedback can stabilise this system: a mode that does not decay is beyond the controls' reach, and it costs. "
    "Check A and B, or give a horizon or a discount."
)


@dataclass(frozen=True, repr=False, eq=False)
class Regulator(ControlResult):
    """The optimal linear law, as `lqr` returns it.

    Attributes
    ----------
    gain : (m, n) array
    feedforward : (m,) array
        The law is u = feedforward − gain x. Over a finite horizon both have a first axis for time.
    policy : Policy
        That law, clipped to the bounds. Over a finite horizon, call it as `policy(x, t)`.
    cost_to_go : (n, n) array
        P. Without targets or an offset, the least cost from x at the first step is xᵀP x.
    spectral_radius : float or None
        That of A − B K, over an infinite horizon. While no control is clipped, errors shrink by about this factor at
        each step, or in continuous time in each unit of time. None if the bounds do not allow the steady control.
    unclipped_range : (n,) array or None
        With bounds, over an infinite horizon: the largest error in each state alone from which no control is ever
        clipped. Beyond it nothing is promised, and an unstable system may be lost.
    continuous : bool
    dt : float or None
        Whether the law acts in continuous time; or else, if the system does, the time for which a control is held.
    horizon : int or None
    discount : float
    """

    gain: Floats
    feedforward: Floats
    cost_to_go: Floats
    horizon: int | None
    discount: float
    spectral_radius: float | None
    policy: FeedbackPolicy
    stages: Stages  # in continuous time, sampled finely
    unclipped_range: Floats | None = None
    continuous: bool = False
    dt: float | None = None


def regulator(
    A: Any,
    B: Any,
    Q: Any,
    R: Any,
    *,
    N: Any = None,
    offset: Any = None,
    target: Any = None,
    control_target: Any = None,
    horizon: int | None = None,
    final: Any = None,
    discount: float = 1.0,
    bounds: Any = None,
    layout: StateLayout | None = None,
    continuous: bool = False,
    dt: float | None = None,
) -> Regulator:
    """Check a problem as `tolman.lqr` takes it, and solve it."""
    n, m = _sizes(floats("A", A), floats("B", B))
    A, B, c = matrices("A", A, n, n), matrices("B", B, n, m), rows("offset", offset, n)
    Q, R = weights("Q", Q, n), weights("R", R, m)
    cross = np.zeros((1, n, m)) if N is None else matrices("N", N, n, m)
    states, controls = rows("target", target, n), rows("control_target", control_target, m)
    by_step = {"A": A, "B": B, "Q": Q, "R": R, "N": cross, "offset": c, "control_target": controls}
    steps = _horizon(horizon, {name: len(array) for name, array in by_step.items()}, len(states))
    if steps is None and final is not None:
        raise SettingError("final is the cost at the end, so it needs a horizon.")

    H = blocks([[Q, cross], [cross.mT, R]])
    H = H if N is None else semidefinite("[[Q, N], [Nᵀ, R]]", H)
    cost = TrackingCost(H, (Q if final is None else weights("final", final, n))[-1], states, controls)
    length = max(len(H), len(states) - 1, len(controls))
    _, g, P, p = cost.expand(np.zeros((length + 1, n)), np.zeros((length, m)))
    stages = unbounded(blocks([[A, B]]), c, H, g, number("discount", discount, 0, 1, above=continuous))
    layout, allowed = layout or StateLayout(n, m), limits(bounds, m)
    if continuous and dt is None:
        if steps is not None:
            raise SettingError("In continuous time, a horizon or anything that varies with time needs dt.")
        best = _in_continuous_time(stages, layout, allowed, states)
    else:
        discrete = stages if dt is None else sampled(stages, dt)
        best = replace(solved(discrete, layout, allowed, states, steps, (P, p)), dt=dt)
    return _with_unclipped_range(best) if steps is None and np.isfinite(allowed).any() else best


def _in_continuous_time(rates: Stages, layout: StateLayout, bounds: tuple[Floats, Floats], states: Floats) -> Regulator:
    reduced = without_free_modes(rates, continuous=True)
    if (found := continuous_law(reduced or rates)) is None:
        raise ConvergenceError(_UNSTABLE)
    K, k, P = found
    poles = np.linalg.eigvals(rates.F[0] @ np.vstack([np.eye(layout.n), -K]))
    policy = FeedbackPolicy(Feedback(states, k - states @ K.T, K[None], *bounds), layout, stationary=True)
    finely = sampled(rates, 0.02 / (np.abs(poles).max() or 1.0))
    return Regulator(K, k, P, None, rates.discount, float(np.exp(poles.real.max())), policy, finely, continuous=True)


def _with_unclipped_range(best: Regulator) -> Regulator:
    """Follow the linear closed loop from an error in each state, and compare its largest controls with their room."""
    law, F, K = best.policy.law, best.stages.F[0], best.gain
    n = len(F)
    closed = F @ np.vstack([np.eye(n), -K])
    drift = closed @ law.states[0] + F[:, n:] @ best.feedforward + best.stages.c[0] - law.states[0]
    steady = law.controls[0] - K @ np.linalg.lstsq(np.eye(n) - closed, drift, rcond=1e-12)[0]
    room = np.minimum(law.high - steady, steady - law.low)
    if (room < -1e-9 * (np.abs(steady) + np.abs(K).max())).any():
        return replace(best, spectral_radius=None, unclipped_range=np.zeros(best.policy.layout.n))
    response, largest, leap = K, np.abs(K), closed
    with np.errstate(all="ignore"):
        for _ in range(10):  # ever longer leaps, for a closed loop that takes many steps to settle
            for _ in range(200):
                response = response @ leap
                largest = np.fmax(largest, np.abs(response))
            leap = np.linalg.matrix_power(leap, 4)
        reach = np.where(largest > 1e-12 * np.abs(K).max(), np.maximum(room, 0)[:, None] / largest, np.inf)
    return replace(best, unclipped_range=reach.min(axis=0)[: best.policy.layout.n])


def unbounded(F: Floats, c: Floats, H: Floats, g: Floats, discount: float) -> Stages:
    """Stages with no limits on the controls."""
    far = np.full((1, F.shape[2] - F.shape[1]), np.inf)
    F, c, H, g = (np.array(array, order="C") for array in (F, c, H, g))
    return Stages(F, c, H, g, -far, far, discount)


def solved(
    stages: Stages,
    layout: StateLayout,
    bounds: tuple[Floats, Floats],
    reference: Floats,
    horizon: int | None = None,
    final: tuple[Any, Any] = (0.0, 0.0),
) -> Regulator:
    """The best law for some stages. Its policy is written about the `reference` states."""
    n = layout.size
    riccati = new_riccati(n, layout.m, horizon or 1)
    if horizon is None:
        _solve_infinite_horizon(riccati, without_free_modes(stages, continuous=False) or stages)
        radius = float(np.abs(np.linalg.eigvals(stages.F[0] @ np.vstack([np.eye(n), -riccati.K[0]]))).max())
    else:
        riccati.P[:], riccati.p[:] = final
        _recurse(riccati, stages)
    K, k = riccati.K, riccati.k
    states = np.broadcast_to(reference[: len(K)], (len(K), n)).copy()
    law = Feedback(states, k - (K @ states[..., None])[..., 0], K, *bounds)
    policy = FeedbackPolicy(law, layout, stationary=horizon is None)
    if horizon is None:
        return Regulator(K[0], k[0], riccati.P, None, stages.discount, radius, policy, stages)
    return Regulator(K, k, riccati.P, horizon, stages.discount, None, policy, stages)


def _solve_infinite_horizon(riccati: Riccati, stages: Stages) -> None:
    """Solve the algebraic Riccati equation by policy iteration."""
    n, F, H = len(riccati.P), np.sqrt(stages.discount) * stages.F[0], stages.H[0]
    A, B = F[:, :n], F[:, n:]
    diagonal = np.diag(H)
    # Under a positive definite cost the optimal law is stabilising, which policy iteration needs for its start.
    definite = np.where(diagonal > 0, diagonal, 1e-6 * diagonal.max() or 1.0)
    P = _doubling(A, B / definite[n:] @ B.T, np.diag(definite[:n]))
    if P is None:
        raise ConvergenceError(_UNSTABLE)
    riccati.P[:] = P
    _recurse(riccati, stages._replace(H=np.diag(definite)[None]))
    for _ in range(_IMPROVEMENTS):
        law = np.vstack([np.eye(n), -riccati.K[0]])
        before, P = P, _doubling(F @ law, np.zeros((n, n)), law.T @ H @ law)
        if P is None:  # a mode that the cost does not see is within rounding of the unit circle
            break
        riccati.P[:], riccati.p[:] = P, 0.0
        _recurse(riccati, stages)
        if np.abs(P - before).max() <= 1e-13 * np.abs(P).max():
            break
    closed = stages.F[0] @ np.vstack([np.eye(n), -riccati.K[0]])
    # A step maps p to γ (A − B K)ᵀ p + d, and the last one, from p = 0, left d in p. Solve for the fixed point.
    riccati.p[:] = np.linalg.lstsq(np.eye(n) - stages.discount * closed.T, riccati.p)[0]
    _recurse(riccati, stages)


def _doubling(A: Floats, G: Floats, P: Floats) -> Floats | None:
    """The solution X of X = P + AᵀX (I + G X)⁻¹ A, by doubling the horizon; None if it grows without limit."""
    with np.errstate(all="ignore"):
        for _ in range(_DOUBLINGS):
            try:
                ahead, spread = np.hsplit(np.linalg.solve(np.eye(len(A)) + G @ P, np.hstack([A, G])), 2)
            except np.linalg.LinAlgError:
                return None
            A, G, P = A @ ahead, G + A @ spread @ A.T, P + A.T @ P @ ahead
            if np.abs(A).max() < 1e-12 and np.isfinite(P).all():
                return np.asarray((P + P.T) / 2)
    return None


def _recurse(riccati: Riccati, stages: Stages) -> None:
    fall = backward(riccati, stages, 0.0, None)
    if not np.isfinite(riccati.P).all():
        raise ConvergenceError("The cost overflows: an unstable mode is beyond the controls' reach.")
    if np.isnan(fall):
        raise ProblemError("Some control is free to grow without limit: R + BᵀP B must be positive definite. Raise R.")


def _sizes(A: Floats, B: Floats) -> tuple[int, int]:
    if not (A.size and B.size):
        raise ProblemError(f"A and B must not be empty, and have shapes {A.shape} and {B.shape}.")
    n = A.shape[-1] if A.ndim else 1
    return n, B.shape[-1] if B.ndim > 1 else B.size if n == 1 else 1


def _horizon(given: int | None, lengths: dict[str, int], targets: int) -> int | None:
    """The number of steps, on which everything that varies with time must agree."""
    lengths = {name: length for name, length in lengths.items() if length > 1}
    lengths |= {"target (which has one more row, for the end)": targets - 1} if targets > 1 else {}
    lengths |= {} if given is None else {"horizon": whole("horizon", given, 1)}
    if len(set(lengths.values())) > 1:
        raise ProblemError(f"The numbers of steps differ: {', '.join(f'{k} {v:,}' for k, v in lengths.items())}.")
    return next(iter(lengths.values()), None)
