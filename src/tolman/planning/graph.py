"""The graph of a model's transitions: which states can lead to which, whatever the probabilities."""

from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Ints
from tolman.jit.compiled import hot_kernel, kernel, part, unsigned
from tolman.planning.backup import PairRows


@part
class Predecessors(NamedTuple):
    """For each state, and last the sink: the other states that can lead to it."""

    first: Ints
    source: Array
    loops: Bools  # whether a state can lead to itself

    def entries(self, s: int) -> tuple[int, int]:
        return unsigned(self.first[unsigned(s)]), unsigned(self.first[unsigned(s + 1)])


@part
class Levels(NamedTuple):
    """States in order of the fewest steps in which they may reach a seed. Level d starts at first[d]."""

    order: Array
    first: Ints


def predecessors(rows: PairRows) -> Predecessors:
    n = len(rows.first_pair)
    first, loops = np.zeros(n + 3, np.int64), np.zeros(n + 1, np.bool_)
    _list_predecessors(rows, first[2:], np.empty(0, np.uint32), loops, np.full(n + 1, -1, np.int32))
    source = np.empty(np.cumsum(first, out=first)[-1], np.uint32)
    _list_predecessors(rows, first[1:], source, loops, np.full(n + 1, -1, np.int32))
    return Predecessors(first[:-1], source, loops)


@hot_kernel
def _list_predecessors(rows: PairRows, cursor: Ints, source: Array, loops: Bools, latest: Ints) -> None:
    """Advance a state's cursor for each of its predecessors. The first pass, with no `source` to fill, only counts."""
    for s in range(len(rows.first_pair)):
        for k in range(*rows.pairs(s)):
            first, last = rows.outcomes(k)
            for j in range(unsigned(first), unsigned(last)):
                after = rows.next_state[j]
                if after == s:
                    loops[s] = True
                elif latest[after] != s:
                    if len(source):
                        source[unsigned(cursor[after])] = s
                    latest[after] = s
                    cursor[after] += 1


def levels(incoming: Predecessors, seeds: Ints) -> Levels:
    """Breadth-first search backwards from the seeds. States that can reach no seed are left out."""
    return Levels(*_levels(incoming, seeds))


@kernel
def _levels(incoming: Predecessors, seeds: Ints) -> tuple[Array, Ints]:
    n = len(incoming.loops)
    order, first, found = np.empty(n + 1, np.uint32), np.empty(n + 2, np.int64), np.zeros(n, np.bool_)
    for i in range(len(seeds)):
        order[i], found[seeds[i]] = seeds[i], True
    depth, count, first[0] = 0, len(seeds), 0
    while first[depth] < count:
        first[depth + 1] = count
        for i in range(first[depth], count):
            for j in range(*incoming.entries(order[i])):
                order[count] = s = incoming.source[j]
                count += not found[s]
                found[s] = True
        depth += 1
    return order[:count], first[: depth + 1]


def distances(rows: PairRows, targets: Bools) -> Ints:
    """For each state, and last the sink: the fewest steps in which it may reach a target, or else their number."""
    order, first = levels(predecessors(rows), np.flatnonzero(targets))
    distance = np.full(len(targets), len(targets))
    distance[order] = np.repeat(np.arange(len(first) - 1), np.diff(first))
    return distance


def reaching(rows: PairRows, targets: Bools) -> Bools:
    """The states from which some policy may reach a target."""
    return distances(rows, targets) < len(targets)


@kernel
def reachable(rows: PairRows, starts: Bools) -> Bools:
    """The states that some policy may reach from the starts."""
    reached, waiting = starts.copy(), [s for s in range(len(starts)) if starts[s]]
    while waiting:
        for k in range(*rows.pairs(waiting.pop())):
            for j in range(*rows.outcomes(k)):
                s = np.int64(rows.next_state[j])
                if s < len(reached) and not reached[s]:
                    reached[s] = True
                    waiting.append(s)  # type: ignore[arg-type]
    return reached


def terminal_states(rows: PairRows) -> Bools:
    """The states that have no pairs, and last the sink."""
    return np.append(rows.first_pair == rows.last_pair, True)


def policy_towards(rows: PairRows, targets: Bools, allowed: Bools | None = None) -> Ints:
    """For each state, the pair likeliest to bring it a step closer to the targets; -1 if none can, or in a target."""
    if allowed is None:
        return _likeliest_closer(rows, distances(rows, targets))
    fewer, pairs, _ = rows.only_pairs(allowed)
    return np.append(pairs, -1)[policy_towards(fewer, targets)]


@kernel
def _likeliest_closer(rows: PairRows, distance: Ints) -> Ints:
    pair = np.empty(len(rows.first_pair), np.int64)
    for s in range(len(pair)):
        pair[s], best = -1, 0.0
        for k in range(*rows.pairs(s)):
            chance = 0.0
            for j in range(*rows.outcomes(k)):
                chance += rows.probability[j] * (distance[rows.next_state[j]] < distance[s])
            if chance > best:
                pair[s], best = k, chance
    return pair
