"""Lists the outcomes of a model of steps in full, as a stored model has them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Floats, Ints
from tolman.core.sorting import ranges
from tolman.jit.compiled import hot_kernel
from tolman.problems.sparse_model import SparseModel, checked, infeasible_states
from tolman.problems.steps.exogenous import joint_chain
from tolman.problems.steps.functions import StepFunctions
from tolman.problems.steps.outcomes import StepOutcomes


class Listing(NamedTuple):
    """Some pairs, with their outcomes in order. One that ends the episode has the complement of its next state."""

    s: Ints
    a: Ints
    length: Ints
    reward: Floats
    measures: Floats  # a column for each
    next_state: Ints
    probability: Floats
    outcome_reward: Floats  # empty unless outcomes were kept apart by their rewards


def list_pairs(source: StepOutcomes, s: Ints, a: Ints, by_reward: bool) -> Listing:
    """Those of the pairs that are available. Their exogenous variables have not moved."""
    s, a, n, room = s.astype(np.int32), a.astype(np.int32), len(s), len(s) * len(source.row.reward)
    pairs = np.empty(n, np.int64), np.empty(n), np.empty((n, len(source.buffer.measured)))
    found = Listing(s, a, *pairs, np.empty(room, np.int32), np.empty(room), np.empty(room * by_reward))
    size = _list(source, found, by_reward)
    available = found.length > 0
    columns: list[Array] = [column[available] for column in found[:5]] + [column[:size].copy() for column in found[5:]]
    return Listing(*columns)


@hot_kernel
def _list(source: StepOutcomes, out: Listing, by_reward: bool) -> int:
    j, row = 0, source.row
    for k in range(len(out.s)):
        s, a = np.int64(out.s[k]), np.int64(out.a[k])
        out.length[k], out.reward[k] = source.merge(s, a, by_reward)  # type: ignore[arg-type]
        for i in range(out.length[k]):
            out.next_state[j], out.probability[j] = row.next_state[i], row.probability[i]
            if by_reward:
                out.outcome_reward[j] = row.reward[i]
            j += 1
        for m in range(out.measures.shape[1] if out.length[k] else 0):
            out.measures[k, m] = source.measure(m, a)  # type: ignore[arg-type]
    return j


def exogenous_mover(chains: tuple[Floats, ...]) -> Callable[[Listing], Listing]:
    """A function that multiplies each outcome of a listing by the moves of the exogenous variables."""
    if not chains:
        return lambda listing: listing
    P = joint_chain(chains)

    def moved(listing: Listing) -> Listing:
        level = np.repeat(listing.s % P.shape[0], listing.length)
        counts = np.diff(P.indptr)[level]
        moves, before = ranges(P.indptr[level], counts), np.repeat(listing.next_state, counts)
        shift = P.indices[moves] - np.repeat(level, counts)
        return listing._replace(
            length=listing.length * np.diff(P.indptr)[listing.s % P.shape[0]],
            next_state=np.where(before < 0, before - shift, before + shift).astype(np.int32),
            probability=np.repeat(listing.probability, counts) * P.data[moves],
            outcome_reward=np.repeat(listing.outcome_reward, counts if len(listing.outcome_reward) else 0),
        )

    return moved


def stored_model(functions: StepFunctions, pieces: list[Listing]) -> tuple[SparseModel, dict[str, Floats]]:
    """The model of these pairs, and its measures. A state with no pair is infeasible. `pieces` is used up."""
    columns: list[tuple[Array, ...]] = list(zip(*pieces, strict=True))
    pieces.clear()
    whole = Listing(*(np.concatenate(columns.pop(0)) for _ in Listing._fields))  # only one is ever held twice
    n = functions.states.size
    first_pair, first_outcome = np.searchsorted(whole.s, np.arange(n + 1)), np.r_[0, whole.length.cumsum()]
    ends = whole.next_state < 0
    np.invert(whole.next_state, out=whole.next_state, where=ends)
    paid = whole.outcome_reward if len(whole.outcome_reward) else None
    arrays = first_pair, whole.a, whole.reward, first_outcome, whole.next_state, whole.probability, paid, ends
    infeasible = infeasible_states(first_pair, np.arange(n))
    model = SparseModel(functions.states, functions.actions, *arrays, infeasible=infeasible)
    return checked(model), {name: whole.measures[:, m].copy() for m, name in enumerate(functions.measures)}
