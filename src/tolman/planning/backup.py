"""The expected backup. Every planner is built from it, whether its model is given or counted."""

from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.core.sorting import ranges
from tolman.jit.compiled import hot_kernel, inline, part, unsigned, vector_kernel
from tolman.jit.prefetching import prefetch
from tolman.problems.mdp import MDP
from tolman.problems.sparse_model import LONG_ROW

ROUNDOFF = 2.0**-53
_Size = TypeVar("_Size", float, Floats)


class Backups(Protocol):
    """A compiled part that maximises reward. A state with no pairs is worth 0."""

    def pairs(self, s: int) -> tuple[int, int]:
        """The range of pair numbers that state s has."""

    def backup(self, k: int, v: Floats, gamma: float) -> float:
        """R(k) + γ Σ P(s′ | k) V(s′), or -∞ if the pair is unavailable."""


@part
class PairRows(NamedTuple):
    """An MDP as planners see it. Outcomes that end the episode lead to one more state, the sink, which is worth 0.

    Every range has its own two ends, so that a model can be narrowed or regrouped without copying its outcomes.
    """

    first_pair: Ints
    last_pair: Ints
    reward: Floats
    first_outcome: Ints
    last_outcome: Ints
    next_state: Array
    probability: Floats
    may_sink: bool
    longest: int  # the most outcomes of any pair in the MDP, which bounds how far a row may sum from 1
    banded: bool = False  # each pair's next states are consecutive numbers

    def pairs(self, s: int) -> tuple[int, int]:
        return self.first_pair[unsigned(s)], self.last_pair[unsigned(s)]

    def outcomes(self, k: int) -> tuple[int, int]:
        return self.first_outcome[unsigned(k)], self.last_outcome[unsigned(k)]

    def expected(self, k: int, v: Floats) -> float:
        """Σ P(s′ | k) V(s′)"""
        first, last = self.outcomes(k)
        if last - first >= LONG_ROW:
            return _long_expectation(self.probability, self.next_state, first, last, v, self.banded)
        return expectation(self.probability, self.next_state, first, last, v)

    def backup(self, k: int, v: Floats, gamma: float) -> float:
        return float(self.reward[unsigned(k)]) + gamma * self.expected(k, v)

    def prefetch_outcomes(self, k: int) -> None:
        """Start fetching a pair's outcomes."""
        first, last = self.outcomes(k)
        for j in (first, last - 1):
            prefetch(self.probability, j)
            prefetch(self.next_state, j)

    def with_pairs(self, pairs: Ints, owners: Ints, n_states: int) -> "PairRows":
        """Plain Python: the model in which pair `pairs[i]` belongs to state `owners[i]`. Owners are in order."""
        first = np.r_[0, np.bincount(owners, minlength=n_states).cumsum()]
        outcomes = self.first_outcome[pairs], self.last_outcome[pairs], self.next_state, self.probability
        return PairRows(first[:-1], first[1:], self.reward[pairs], *outcomes, self.may_sink, self.longest, self.banded)

    def restricted(self, states: Bools, allowed: Bools) -> tuple["PairRows", Ints]:
        """Plain Python: these states, renumbered, with their `allowed` pairs, which must lead to no other state.

        Also returns each pair's former number, and last -1, so that it can translate a policy.
        """
        fewer, pairs, _ = self.only_pairs(allowed)
        model, former = fewer.of_states(np.flatnonzero(states))
        return model, np.append(pairs[former], -1)

    def of_states(self, states: Ints) -> tuple["PairRows", Ints]:
        """Plain Python: these states, which lead to no other, in this order. Also returns each pair's former number."""
        counts, number = self.last_pair[states] - self.first_pair[states], np.empty(len(self.first_pair) + 1, np.uint32)
        pairs, own = ranges(self.first_pair[states], counts), np.arange(len(states))
        number[states], number[-1] = own, len(states)
        model = self.with_pairs(pairs, np.repeat(own, counts), len(states)).packed()
        return model._replace(next_state=number[model.next_state], banded=False), pairs

    def packed(self) -> "PairRows":
        """Plain Python: the same model, with a copy of its outcomes in the order of its pairs."""
        counts = self.last_outcome - self.first_outcome
        j, first = ranges(self.first_outcome, counts), np.r_[0, counts.cumsum()]
        copied = self._replace(next_state=self.next_state[j], probability=self.probability[j])
        return copied._replace(first_outcome=first[:-1], last_outcome=first[1:])

    def under_policy(self, pair: Ints) -> "PairRows":
        """Plain Python: the Markov chain in which state s takes `pair[s]`, or no pair if that is -1.

        In a chain, state s has only pair s, which is empty if the state has no action. No outcome is copied.
        """
        own, acting = np.arange(len(pair)), pair >= 0
        first, last = self.first_outcome[pair] * acting, self.last_outcome[pair] * acting
        reward, outcomes = self.reward[pair] * acting, (first, last, self.next_state, self.probability)
        return PairRows(own, own + acting, reward, *outcomes, self.may_sink, self.longest, self.banded)

    def under_mixed_policy(self, weights: Floats) -> "PairRows":
        """Plain Python: the Markov chain in which pair k is taken with probability `weights[k]`."""
        n, used = len(self.first_pair), np.flatnonzero(weights)
        owners = np.searchsorted(self.first_pair, used, "right") - 1
        lengths = self.last_outcome[used] - self.first_outcome[used]
        j, n_pairs = ranges(self.first_outcome[used], lengths), np.bincount(owners, minlength=n)
        first = np.r_[0, lengths.cumsum()][np.r_[0, n_pairs.cumsum()]]
        reward = np.bincount(owners, weights[used] * self.reward[used], n).astype(float)
        outcomes = first[:-1], first[1:], self.next_state[j], self.probability[j] * np.repeat(weights[used], lengths)
        own, longest = np.arange(n), self.longest * int(n_pairs.max(initial=1))
        return PairRows(own, own + (n_pairs > 0), reward, *outcomes, self.may_sink, longest)

    def size(self) -> int:
        """Plain Python: how many outcomes the pairs have."""
        return _size(self)

    def matrix(self, pairs: Ints) -> Any:
        """Plain Python: these pairs' rows as a SciPy matrix, whose last column is the sink's."""
        from scipy import sparse

        own, shape = self.under_policy(pairs).packed(), (len(pairs), len(self.first_pair) + 1)
        return sparse.csr_array((own.probability, own.next_state.astype(int), np.r_[0, own.last_outcome]), shape)

    def may_lead_to(self, targets: Bools) -> Bools:
        """Plain Python: for each pair, whether some outcome is a target. The last of `targets` is for the sink."""
        count = np.r_[0, targets[self.next_state].cumsum()]
        return np.asarray(count[self.last_outcome] > count[self.first_outcome])

    def only_pairs(self, kept: Bools) -> tuple["PairRows", Ints, Ints]:
        """Plain Python: the model with only the `kept` pairs. Also returns each one's former number, and its state."""
        pairs, owners = self.all_pairs()
        pairs, owners = pairs[kept[pairs]], owners[kept[pairs]]
        return self.with_pairs(pairs, owners, len(self.first_pair)), pairs, owners

    def all_pairs(self) -> tuple[Ints, Ints]:
        """Plain Python: every pair that a state has, and that state."""
        counts = self.last_pair - self.first_pair
        return ranges(self.first_pair, counts), np.repeat(np.arange(len(counts)), counts)


@part
class StoredBackups(NamedTuple):
    """A model whose backups have been computed already."""

    first_pair: Ints
    last_pair: Ints
    q: Floats

    def pairs(self, s: int) -> tuple[int, int]:
        return self.first_pair[unsigned(s)], self.last_pair[unsigned(s)]

    def backup(self, k: int, v: Floats, gamma: float) -> float:
        return float(self.q[unsigned(k)])


def rows_of(mdp: MDP, minimize: bool = False) -> PairRows:
    """The MDP as a problem of maximising. A state that only loops, with no reward, has no pairs here."""
    next_state = mdp.next_state if mdp.ends is None else np.where(mdp.ends, np.int32(mdp.n_states), mdp.next_state)
    first, last = mdp.first_pair[:-1], np.where(mdp.terminal, mdp.first_pair[:-1], mdp.first_pair[1:])
    outcomes = mdp.first_outcome[:-1], mdp.first_outcome[1:], next_state.view(np.uint32), mdp.probability
    reward, may_sink = -mdp.reward if minimize else mdp.reward, mdp.ends is not None
    return PairRows(first, last, reward, *outcomes, may_sink, mdp.longest, mdp.banded and not may_sink)


@vector_kernel
def _size(rows: PairRows) -> int:
    size = 0
    for k in range(len(rows.reward)):
        size += rows.last_outcome[k] - rows.first_outcome[k]
    return size


@inline
def rounding(longest: int, size: _Size) -> _Size:
    """The most error in a backup of `longest` outcomes on values up to `size`, with rows that sum to 1 as floats do."""
    return (4 * longest + 6) * ROUNDOFF * size


@inline
def expectation(weight: Array, next_state: Array, first: int, last: int, v: Floats) -> float:
    """Σ weight · V(next state) over a run of outcomes."""
    total = 0.0
    for j in range(unsigned(first), unsigned(last)):
        total += weight[j] * v[next_state[j]]
    return total


@vector_kernel
def _long_expectation(weight: Array, next_state: Array, first: int, last: int, v: Floats, banded: bool) -> float:
    total, shift = 0.0, int(np.int64(next_state[first])) - first
    if banded:  # a plain dot product, which reads no index
        for j in range(first, last):
            total += weight[unsigned(j)] * v[unsigned(j + shift)]
    else:
        for j in range(unsigned(first), unsigned(last)):
            total += weight[j] * v[next_state[j]]
    return total


@inline
def scatter(weight: Array, next_state: Array, first: int, last: int, amount: float, x: Floats) -> None:
    """The transpose of `expectation`: x(next state) grows by weight · amount."""
    for j in range(unsigned(first), unsigned(last)):
        x[next_state[j]] += weight[j] * amount


@hot_kernel
def add_step_forward(chain: PairRows, x: Floats, weight: float, out: Floats) -> None:
    """out ← out + weight · x P, where state s has pair s. What ends the episode goes to the sink."""
    for s in range(len(chain.first_outcome)):
        if x[s] != 0:
            first, last = chain.outcomes(s)
            scatter(chain.probability, chain.next_state, first, last, weight * x[s], out)


@inline
def best_backup(model: Backups, s: int, v: Floats, gamma: float) -> tuple[float, int]:
    """max over a state's pairs, and the first pair that attains it. With no pair available, 0 and -1."""
    first, last = model.pairs(s)
    best, choice = -np.inf, -1
    for k in range(first, last):
        value = model.backup(k, v, gamma)
        best, choice = (value, k) if value > best else (best, choice)
    return (best, choice) if choice >= 0 else (0.0, -1)


@hot_kernel
def sweep(
    model: Backups, v: Floats, gamma: float, new: Floats, choice: Ints, begin: int, end: int
) -> tuple[float, float]:
    """Back up the states from `begin` to `end`, upward or downward, into `new`. Returns the changes' range.

    If `new` is `v` itself, this is a Gauss-Seidel sweep.
    """
    low, high = np.inf, -np.inf
    for s in range(begin, end, 1 if begin <= end else -1):
        value, choice[s] = best_backup(model, s, v, gamma)
        change = value - v[s]
        new[s], low, high = value, min(low, change), max(high, change)
    return low, high


def greedy_pairs(first_pair: Ints, last_pair: Ints, q: Floats) -> Ints:
    """For each state, the first of its pairs with the highest q; -1 if it has none above -∞."""
    v, pair = np.zeros(len(first_pair)), np.empty(len(first_pair), np.int64)
    sweep(StoredBackups(first_pair, last_pair, q), v, 0.0, v, pair, 0, len(pair))
    return pair


@hot_kernel
def back_up_pairs(model: Backups, v: Floats, gamma: float, q: Floats) -> None:
    """Q ← R + γ P V, for every pair."""
    for k in range(len(q)):
        q[k] = model.backup(k, v, gamma)
