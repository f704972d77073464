"""One strongly connected component as a problem of its own, given the values of the states that it leads to."""

from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Floats
from tolman.jit.compiled import hot_kernel, inline, unsigned
from tolman.planning.backup import PairRows, rounding
from tolman.planning.components import Components


class Exits(NamedTuple):
    """Of the states to which a component may be left: whether there are any, and their largest |value| and error."""

    exist: bool
    size: float
    error: float


@inline
def solve_alone(rows: PairRows, s: int, v: Floats, error: Floats, gamma: float) -> tuple[float, int, float]:
    """For a state that is a component by itself: its value, its best pair, and a bound on the value's error.

    A pair that may loop is repeated until it moves on. The chance of that is a sum, and so is accurate however small.
    """
    best, choice, best_error, highest = -np.inf, -1, 0.0, -np.inf
    first_pair, last_pair = rows.pairs(s)
    for k in range(first_pair, last_pair):
        (first, last), reward = rows.outcomes(k), rows.reward[unsigned(k)]
        future, size, carried, moving, loops = 0.0, abs(reward), 0.0, 0.0, False
        for j in range(unsigned(first), unsigned(last)):
            after, p = rows.next_state[j], rows.probability[j]
            if after == s:
                loops = True
            else:
                future, size = future + p * v[after], size + p * abs(v[after])
                carried, moving = carried + p * error[after], moving + p
        q, q_error = reward + gamma * future, carried + rounding(last - first, size)
        if loops:
            leaving = 1 - gamma + gamma * moving
            q, q_error = q / leaving if q else 0.0, q_error / leaving if leaving else 0.0
        highest = max(highest, q + q_error)
        if q > best:
            best, choice, best_error = q, k, q_error
    return (best, choice, max(best_error, highest - best)) if last_pair > first_pair else (0.0, -1, 0.0)


def empty_model(n_states: int, n_pairs: int, n_outcomes: int, longest: int) -> PairRows:
    """Room for `extract`."""
    first_pair, first_outcome = np.empty(n_states + 1, np.int64), np.empty(n_pairs + 1, np.int64)
    outcomes = first_outcome[:-1], first_outcome[1:], np.empty(n_outcomes, np.uint32), np.empty(n_outcomes)
    return PairRows(first_pair[:-1], first_pair[1:], np.empty(n_pairs), *outcomes, True, longest)


@hot_kernel
def extract(
    rows: PairRows, components: Components, c: int, v: Floats, error: Floats, gamma: float, into: PairRows
) -> Exits:
    """Write component c as a model of its own, with its states in order.

    Leaving ends the episode, and adds the value of the state reached to the reward. It is a pair's last outcome.
    """
    begin, end = components.first[c], components.first[c + 1]
    into.first_pair[0] = into.first_outcome[0] = n_pairs = n_outcomes = 0
    may_leave, size, carried = False, 0.0, 0.0
    for i in range(begin, end):
        components.prefetch(rows, i)
        s = components.order[unsigned(i)]
        for k in range(*rows.pairs(s)):
            (first, last), leaving, future = rows.outcomes(k), 0.0, 0.0
            for j in range(unsigned(first), unsigned(last)):
                after, p = rows.next_state[j], rows.probability[j]
                if components.rank[after] < begin:
                    leaving, future = leaving + p, future + p * v[after]
                    size, carried = max(size, abs(v[after])), max(carried, error[after])
                else:
                    into.next_state[unsigned(n_outcomes)] = components.rank[after] - begin
                    into.probability[unsigned(n_outcomes)] = p
                    n_outcomes += 1
            loops = last - first == 1 and rows.next_state[unsigned(first)] == s
            if gamma == 1 and loops and not rows.reward[unsigned(k)]:
                leaving, n_outcomes = 1.0, n_outcomes - 1  # to loop for nothing is as good as to end
            if leaving:
                into.next_state[unsigned(n_outcomes)], into.probability[unsigned(n_outcomes)] = end - begin, leaving
                n_outcomes, may_leave = n_outcomes + 1, True
            into.reward[unsigned(n_pairs)] = rows.reward[unsigned(k)] + gamma * future
            into.last_outcome[unsigned(n_pairs)] = n_outcomes
            n_pairs += 1
        into.last_pair[unsigned(i - begin)] = n_pairs
    return Exits(may_leave, size, carried)


@inline
def extracted(room: PairRows, n: int, may_leave: bool) -> PairRows:
    """What `extract` wrote into `room`, for a component of n states. No kernel that allocates may call this."""
    first_pair, last_pair = room.first_pair[:n], room.last_pair[:n]
    pairs = last_pair[-1]
    reward, first, last = room.reward[:pairs], room.first_outcome[:pairs], room.last_outcome[:pairs]
    next_state, probability = room.next_state[: last[-1]], room.probability[: last[-1]]
    return PairRows(first_pair, last_pair, reward, first, last, next_state, probability, may_leave, room.longest, False)
