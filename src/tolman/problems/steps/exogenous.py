"""Exogenous Markov chains, applied one at a time to a vector over the states, and never multiplied out."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tolman.core.arrays import Bools, Floats, Sparse
from tolman.jit.compiled import vector_kernel
from tolman.jit.threads import over_ranges


def expected_next(chains: Sequence[Floats], v: Floats) -> Floats:
    """In each state, the mean of v once the exogenous variables have moved. It is ±∞ or NaN if that may happen."""
    if not chains or (finite := np.isfinite(v)).all():
        return apply_chains(chains, v)
    mean = apply_chains(chains, np.where(finite, v, 0.0))
    for value, where in (-np.inf, v == -np.inf), (np.inf, v == np.inf), (np.nan, np.isnan(v)):
        if where.any():
            with np.errstate(invalid="ignore"):
                mean[apply_chains(chains, where.astype(float)) > 0] += value
    return mean


def always(chains: Sequence[Floats], holds: Bools) -> Bools:
    """The states in which something holds, and will hold however the exogenous variables move."""
    count = len(holds)
    while chains and count > (count := int(holds.sum())) > 0:
        holds = holds & (apply_chains(chains, np.where(holds, 0.0, 1.0)) == 0)
    return holds


def apply_chains(chains: Sequence[Floats], v: Floats) -> Floats:
    """(I ⊗ P₁ ⊗ P₂ ⊗ …) v, for a finite v."""
    for i, P in enumerate(chains):
        inner = math.prod(map(len, chains[i + 1 :]))
        rows = np.ascontiguousarray(v.reshape(-1, len(P), inner).swapaxes(1, 2)).reshape(-1, len(P))
        out = np.empty_like(rows)
        over_ranges(functools.partial(_multiply_rows, P, rows, out), (len(rows) + 3) // 4, rows.size * len(P) // 16)
        v = out.reshape(-1, inner, len(P)).swapaxes(1, 2).ravel()
    return v


def joint_chain(chains: Sequence[Floats]) -> Sparse:
    """The transitions of all the exogenous variables together."""
    from scipy import sparse

    joint: Any = sparse.eye_array(1)
    for P in chains:
        joint = sparse.kron(joint, sparse.csr_array(P), format="csr")
    joint = sparse.csr_array(joint)
    joint.eliminate_zeros()
    return joint


@vector_kernel
def _multiply_rows(P: Floats, x: Floats, out: Floats, begin: int, end: int) -> None:
    """out[k] ← P x[k], for the groups of four rows from `begin` to `end`. Four at once share each reading of P."""
    last = len(x) - 1
    for k in range(4 * begin, 4 * end, 4):
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        x0, x1, x2, x3 = x[k], x[k1], x[k2], x[k3]
        for i in range(len(P)):
            row, y0, y1, y2, y3 = P[i], 0.0, 0.0, 0.0, 0.0
            for j in range(len(row)):
                y0, y1, y2, y3 = y0 + row[j] * x0[j], y1 + row[j] * x1[j], y2 + row[j] * x2[j], y3 + row[j] * x3[j]
            out[k, i], out[k1, i], out[k2, i], out[k3, i] = y0, y1, y2, y3
