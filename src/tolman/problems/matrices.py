"""Reads a model from arrays and sparse matrices. Sparse input is never made dense."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tolman.core.arrays import Bools, Floats, Ints, floats
from tolman.core.errors import ProblemError
from tolman.core.labels import Labels, Numbered, labels_for
from tolman.core.sorting import stable_order
from tolman.jit.threads import in_parallel
from tolman.problems import dense
from tolman.problems.sparse_model import (
    SparseModel,
    as_int32,
    checked,
    group_pairs,
    indices,
    infeasible_states,
    pair_keys,
)

NOTHING_AVAILABLE = "The model has no available action in any state: every reward is -inf."


class SparseMatrix(Protocol):
    """Any of SciPy's sparse matrices or arrays."""

    def tocsr(self) -> Any: ...


Matrices: TypeAlias = ArrayLike | SparseMatrix | Sequence[SparseMatrix]


def from_outcomes(
    states: Labels, actions: Labels, s: Ints, a: Ints, s_next: Ints, p: Floats, r: Floats, ends: Bools | None = None
) -> SparseModel:
    """From one entry for each outcome, in any order."""
    keys = pair_keys(states, actions, s, a)
    if (keys[1:] < keys[:-1]).any():
        order = stable_order(keys)
        columns: list[Any] = [keys, s_next, p, r]
        keys, s_next, p, r = in_parallel(lambda column: column[order], columns)
        ends = None if ends is None else ends[order]
    first_outcome = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])
    pairs = _grouped(states, actions, keys[first_outcome[:-1]])
    return checked(SparseModel(states, actions, *pairs, np.empty(0), first_outcome, as_int32(s_next), p, r, ends))


def with_pairs(model: SparseModel, kept: Bools) -> SparseModel:
    """The same model with only the `kept` pairs. A state that loses all of its own is infeasible."""
    if not kept.any():
        raise ProblemError(NOTHING_AVAILABLE)
    counts, first_pair = np.diff(model.first_outcome), np.r_[0, kept.cumsum()][model.first_pair]
    j, pairs = np.repeat(kept, counts), (first_pair, model.action[kept], model.reward[kept])
    outcomes = np.r_[0, counts[kept].cumsum()], model.next_state[j], model.probability[j]
    listed = model.state if model.infeasible is None else np.r_[model.state, np.flatnonzero(model.infeasible)]
    ends, infeasible = None if model.ends is None else model.ends[j], infeasible_states(first_pair, listed)
    paid = None if model.outcome_reward is None else model.outcome_reward[j]
    fewer = SparseModel(
        model.states, model.actions, *pairs, *outcomes, ends=ends, infeasible=infeasible, notes=model.notes
    )
    return replace(checked(fewer), outcome_reward=paid)


def from_pairs(
    s: Any, a: Any, P: Any, R: Any, states: Any = None, actions: Any = None, copy: bool = True
) -> SparseModel:
    """From one row of P, and one reward, for each pair. Without `copy`, the model may share P's memory."""
    s, a, P, R = indices("s", s), indices("a", a), _matrix("P", P), floats("R", R)
    if not (len(s) == len(a) == P.shape[0] and R.shape == s.shape):
        raise ProblemError(
            f"s, a, P and R need one entry for each pair, and their shapes are {s.shape}, {a.shape}, {P.shape} and "
            f"{R.shape}."
        )
    labels = (
        _labels("states", states, P.shape[1]),
        _labels("actions", actions, int(a.max(initial=0)) + 1, allow_more=True),
    )
    return checked(_available_rows(*labels, s, a, P, R, copy)[0])


def from_arrays(P: Any, R: Any, states: Any = None, actions: Any = None) -> SparseModel:
    """From a matrix for each action, and rewards by state, by pair or by outcome."""
    P = _stacked("P", P)
    n_states = P.shape[1]
    n_actions = P.shape[0] // n_states
    labels = _labels("states", states, n_states), _labels("actions", actions, n_actions)
    a, s = np.divmod(np.arange(P.shape[0]), n_states)
    if not holds_sparse(R):
        R = floats("R", R.toarray() if hasattr(R, "toarray") else R)
        if R.shape in ((n_states,), (n_states, n_actions)):
            return checked(_available_rows(*labels, s, a, P, R[s] if R.ndim == 1 else R[s, a])[0])
    if (not holds_sparse(R) and R.ndim != 3) or (R := _stacked("R", R)).shape != P.shape:
        raise ProblemError(
            f"R must have shape (S, A) = {n_states, n_actions} or (A, S, S) = {n_actions, n_states, n_states}, "
            f"to match P, and has {R.shape}."
        )
    model, rows = _available_rows(*labels, s, a, P, _non_finite_rewards(R, P))
    if not np.isfinite(model.reward).all() or not len(model.next_state):
        return checked(model)
    rows, columns = np.arange(len(s))[rows], model.next_state.clip(0, n_states - 1)
    if isinstance(R, np.ndarray):
        rewards = dense.entries(R, rows, model.first_outcome, columns)
    else:
        rewards = floats("R", R[np.repeat(rows, np.diff(model.first_outcome)), columns]).ravel()
    return checked(replace(model, outcome_reward=rewards.clip(-np.finfo(float).max, out=rewards)))


def _non_finite_rewards(R: Any, P: Any) -> Floats:
    """For each row: 0, or the sum of its non-finite rewards. -∞ counts if it has probability, or P's row is empty."""
    if np.isfinite(R if isinstance(R, np.ndarray) else R.data).all():
        return np.zeros(R.shape[0])
    from scipy import sparse

    flags: Any = sparse.csr_array(R, copy=True)
    flags.data[np.isfinite(flags.data)] = 0
    marked = (flags == -np.inf).astype(float)
    can_happen = marked.multiply(P != 0).sum(axis=1) > 0
    in_empty_row = (marked.sum(axis=1) > 0) & (abs(P).sum(axis=1) == 0)
    flags.data[flags.data == -np.inf] = 0
    return np.where(can_happen | in_empty_row, -np.inf, 0.0) + floats("R", flags.sum(axis=1))


def _available_rows(
    states: Labels, actions: Labels, s: Ints, a: Ints, P: Any, R: Floats, copy: bool = False
) -> tuple[SparseModel, Any]:
    """The rows whose reward is not -∞, in order of state and action, and the index that picks them."""
    rows: Any = slice(None)
    infeasible = None
    if (pairs := group_pairs(states, actions, s, a)) is None or not R.min() > -np.inf:
        keys = pair_keys(states, actions, s, a)
        order = stable_order(keys)
        if len(repeats := order[1:][np.diff(keys[order]) == 0]):
            raise ProblemError(f"State {states[s[repeats[0]]]!r}, action {actions[a[repeats[0]]]!r} is given twice.")
        if not len(rows := order[R[order] != -np.inf]):
            raise ProblemError(NOTHING_AVAILABLE)
        pairs = _grouped(states, actions, keys[rows])
        infeasible = infeasible_states(pairs[0], s.astype(np.int64))
    first_pair, action = pairs
    outcomes = _outcomes(P, rows, copy)
    return SparseModel(states, actions, first_pair, action, R[rows].copy(), *outcomes, infeasible=infeasible), rows


def _outcomes(P: Any, rows: Any, copy: bool) -> tuple[Ints, Ints, Floats]:
    """`first_outcome`, `next_state` and `probability`."""
    if isinstance(P, np.ndarray):
        return dense.nonzero(P, np.arange(len(P))[rows])
    P = P if isinstance(rows, slice) else P[rows]
    n = P.indptr[-1]
    outcomes: tuple[Any, Any] = as_int32(P.indices[:n]), floats("P", P.data[:n])

    def owned(x: Any) -> Any:
        return x.copy() if not x.flags.writeable or (copy and isinstance(rows, slice) and not x.flags.owndata) else x

    next_state, probability = in_parallel(owned, outcomes) if n > 10**6 else map(owned, outcomes)
    return P.indptr.astype(np.int64), next_state, probability


def _grouped(states: Labels, actions: Labels, sorted_keys: Ints) -> tuple[Ints, Ints]:
    pairs = group_pairs(states, actions, *np.divmod(sorted_keys, actions.size))
    assert pairs is not None
    return pairs


def _labels(name: str, given: Any, count: int, allow_more: bool = False) -> Labels:
    labels = Numbered(count) if given is None else labels_for(given)
    if labels.size < count or (labels.size > count and not allow_more):
        raise ProblemError(f"The model has {count:,} {name}, and {labels.size:,} labels were given for them.")
    return labels


def reward_of_pairs(model: SparseModel, R: Floats) -> Floats:
    """A copy of the user's rewards, with an entry for each pair."""
    if R.shape == (model.n_states, model.n_actions):
        return R[model.state, model.action]
    either = R.shape == model.reward.shape == (model.n_states,)
    if either and not np.array_equal(R, model.reward) and not np.array_equal(R[model.state], R):
        raise ProblemError(
            f"The model has {model.n_states:,} states and as many pairs, so this reward could be for either. "
            f"Give it the shape {model.n_states, model.n_actions}, by state and action."
        )
    if R.shape == model.reward.shape:
        return R.copy()
    if R.shape == (model.n_states,):
        return R[model.state]
    raise ProblemError(
        f"reward must have shape ({model.n_states},) or {model.n_states, model.n_actions}, or else "
        f"{model.reward.shape} with an entry for each pair."
    )


def unavailable_marked(R: Any, minimize: bool) -> Any:
    """The rewards with -inf for every unavailable action, which costs may also mark with +inf."""
    if not minimize or not isinstance(R, np.ndarray | list) or holds_sparse(R):
        return R
    costs = floats("R", R)
    return np.where(costs == np.inf, -np.inf, costs)


def holds_sparse(matrices: Any) -> bool:
    listed = isinstance(matrices, Sequence) or (isinstance(matrices, np.ndarray) and matrices.dtype.hasobject)
    return listed and any(hasattr(matrix, "tocsr") for matrix in matrices)


def _matrix(name: str, matrix: Any) -> Any:
    """A dense array, or CSR."""
    matrix = matrix if hasattr(matrix, "tocsr") else floats(name, matrix)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ProblemError(f"{name} must be a matrix with a column for each state, and has shape {matrix.shape}.")
    if isinstance(matrix, np.ndarray):
        return matrix
    matrix = matrix.tocsr()
    first = matrix.indptr
    if first[0] != 0 or first[-1] > min(len(matrix.data), len(matrix.indices)) or (first[1:] < first[:-1]).any():
        raise ProblemError(f"{name} is not a valid sparse matrix: its row pointers are out of order or out of range.")
    return matrix


def _stacked(name: str, matrices: Any) -> Any:
    """One row for each action and state."""
    if not holds_sparse(matrices):
        shape = matrices.shape if hasattr(matrices, "tocsr") else (matrices := floats(name, matrices)).shape
        if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
            hint = " If it is (S, A, S), pass P.transpose(1, 0, 2)." * (len(shape) == 3 and shape[0] == shape[2])
            raise ProblemError(f"{name} must have shape (A, S, S) or be a list of (S, S) matrices, not {shape}.{hint}")
        return _matrix(name, matrices.reshape(-1, shape[2]))
    from scipy import sparse

    blocks = [sparse.csr_array(_matrix(name, matrix)) for matrix in matrices]
    for a, block in enumerate(blocks):
        if block.shape != (blocks[0].shape[1],) * 2:
            raise ProblemError(f"{name}[{a}] has shape {block.shape}. Every action needs the same square shape.")
    return sparse.vstack(blocks, format="csr")
