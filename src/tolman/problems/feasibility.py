"""Propagates infeasibility: a pair that may lead to an infeasible state is one too, as is a state with no other."""

import numpy as np

from tolman.core.arrays import Bools, Ints
from tolman.core.sorting import stable_order
from tolman.jit.compiled import kernel


def feasible_pairs(state: Ints, first_outcome: Ints, next_state: Ints, ends: Bools | None, infeasible: Bools) -> Bools:
    """The pairs after which some policy is sure never to meet an infeasible state. `state` has each pair's."""
    pair = np.repeat(np.arange(len(state), dtype=np.uint32), np.diff(first_outcome))
    if ends is not None:
        pair, next_state = pair[~ends], next_state[~ends]
    first = np.r_[0, np.bincount(next_state, minlength=len(infeasible)).cumsum()]
    feasible, left = np.ones(len(state), np.bool_), np.bincount(state, minlength=len(infeasible))
    incoming = pair[stable_order(next_state.astype(np.int64))]
    _propagate(first, incoming, state.astype(np.int64, copy=False), infeasible, feasible, left)
    return feasible


@kernel
def _propagate(first: Ints, incoming: Ints, state: Ints, infeasible: Bools, feasible: Bools, left: Ints) -> None:
    """The pairs `incoming[first[s]:first[s + 1]]` may lead to s, and s has `left[s]` pairs that are still feasible."""
    waiting = [s for s in range(len(infeasible)) if infeasible[s]]
    while waiting:
        s = waiting.pop()
        for k in incoming[first[s] : first[s + 1]]:
            if feasible[k]:
                feasible[k] = False
                left[state[k]] -= 1
                if left[state[k]] == 0:
                    waiting.append(state[k])
