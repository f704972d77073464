"""The arrays behind an MDP, and the checks that they pass on the way in. Kernels trust them afterwards."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints, require_memory
from tolman.core.errors import LimitError, ProblemError
from tolman.core.labels import Labels
from tolman.jit.compiled import hot_kernel, unsigned, vector_kernel
from tolman.jit.threads import over_ranges
from tolman.problems.feasibility import feasible_pairs

MAX_LABELS = 2**31 - 2
LONG_ROW = 32
"""With this many outcomes or more, a row is summed faster by vector instructions."""

ROUNDING = 1e-5
"""How far from 1 probabilities may sum, as they do in float32. Such rows are rescaled."""

UNNOTICED = 1e-9
"""A sum that is further than this from 1 is named in the model's notes, since an outcome may have been left out."""

_EPSILON = 2.0**-52


@dataclass(frozen=True, eq=False, repr=False)
class SparseModel:
    """Two levels of compressed rows: a state has its available pairs, in order of action, and a pair its outcomes."""

    states: Labels
    actions: Labels
    first_pair: Ints  # int64; state s has the pairs from first_pair[s] to first_pair[s + 1]
    action: Ints  # int32, for each pair
    reward: Floats  # expected, for each pair
    first_outcome: Ints  # int64; pair k has the outcomes from first_outcome[k] to first_outcome[k + 1]
    next_state: Ints  # int32, for each outcome; a pair may repeat one
    probability: Floats  # above zero, for each outcome
    outcome_reward: Floats | None = None  # None if every outcome pays its pair's reward
    ends: Bools | None = None  # whether each outcome ends the episode; None if none does
    longest: int = 0  # the most outcomes that a pair has
    banded: bool = False  # whether the next states of every long row count up by one, as those of a dense one do
    infeasible: Bools | None = None  # the states that have no pair because none is allowed; None if there are none
    notes: tuple[str, ...] = ()  # what was approximated

    @property
    def n_states(self) -> int:
        return self.states.size

    @property
    def n_actions(self) -> int:
        return self.actions.size

    @functools.cached_property
    def state(self) -> Ints:
        """The state of each pair."""
        return np.repeat(np.arange(self.n_states, dtype=np.int32), np.diff(self.first_pair))

    @functools.cached_property
    def terminal(self) -> Bools:
        """The states that have no actions and are not infeasible, or whose actions all loop with reward 0."""
        outcome_reward = np.empty(0) if self.outcome_reward is None else self.outcome_reward
        terminal = np.empty(self.n_states, np.bool_)
        _absorbing(self.first_pair, self.first_outcome, self.next_state, self.reward, outcome_reward, terminal)
        return terminal if self.infeasible is None else terminal & ~self.infeasible

    @functools.cached_property
    def feasible_pairs(self) -> Bools:
        """The pairs after which some policy is sure never to meet an infeasible state."""
        if self.infeasible is None:
            return np.ones(len(self.action), np.bool_)
        return feasible_pairs(self.state, self.first_outcome, self.next_state, self.ends, self.infeasible)

    @functools.cached_property
    def feasible_states(self) -> Bools:
        """The states from which some policy is sure never to meet an infeasible state. The rest are worth −∞."""
        if self.infeasible is None:
            return np.ones(self.n_states, np.bool_)
        return self.terminal | (np.bincount(self.state[self.feasible_pairs], minlength=self.n_states) > 0)

    def by_action(self, of_pairs: Array, missing: Any) -> Array:
        """A value for each pair, laid out as a (states, actions) table."""
        table = np.full((self.n_states, self.n_actions), missing, of_pairs.dtype)
        table[self.state, self.action] = of_pairs
        return table

    def name_pair(self, k: int) -> str:
        s = int(np.searchsorted(self.first_pair, k, "right")) - 1
        return f"state {self.states[s]!r}, action {self.actions[int(self.action[k])]!r}"


def indices(name: str, values: object) -> Ints:
    """The user's indices as integers, not yet known to be in range."""
    array = np.asarray(values)
    if array.ndim == 1 and array.dtype.kind in "iub":
        return array
    if array.ndim == 1 and array.dtype.kind == "f" and (abs(array) < 2**62).all() and (array == array.round()).all():
        return array.astype(np.int64)
    raise ProblemError(f"{name} must be a flat list of whole numbers.")


def as_int32(next_state: Ints) -> Ints:
    """An index that is out of range stays out of range, and does not wrap round."""
    if next_state.dtype != np.int32:
        next_state = np.maximum(np.minimum(next_state.astype(np.int64, copy=False), MAX_LABELS + 1), -1)
    return np.ascontiguousarray(next_state, np.int32)


def pair_keys(states: Labels, actions: Labels, s: Ints, a: Ints) -> Ints:
    """A number for each pair that sorts by state and then by action."""
    if not len(s):
        raise ProblemError("The model has no available action in any state.")
    _require_size(states, actions)
    if s.min() < 0 or s.max() >= states.size or a.min() < 0 or a.max() >= actions.size:
        wrong = ((s < 0) | (s >= states.size) | (a < 0) | (a >= actions.size)).argmax()
        raise ProblemError(
            f"State {s[wrong]}, action {a[wrong]} (entry {wrong}) is out of range: states run from 0 to "
            f"{states.size - 1} and actions from 0 to {actions.size - 1}."
        )
    keys = s.astype(np.int64)
    keys *= actions.size
    keys += a.astype(np.int64, copy=False)
    return keys


def group_pairs(states: Labels, actions: Labels, s: Ints, a: Ints) -> tuple[Ints, Ints] | None:
    """`first_pair` and `action`. None unless the pairs are in range, in order and distinct."""
    _require_size(states, actions)
    first_pair, action = np.empty(states.size + 1, np.int64), np.empty(len(s), np.int32)
    s, a = np.ascontiguousarray(s, np.int64), np.ascontiguousarray(a, np.int64)
    return (first_pair, action) if _group(s, a, actions.size, first_pair, action) else None


def infeasible_states(first_pair: Ints, listed: Ints) -> Bools | None:
    """`infeasible`: those of the `listed` states, which were given some action, that are left with no pair."""
    infeasible = np.zeros(len(first_pair) - 1, np.bool_)
    infeasible[listed] = True
    infeasible &= np.diff(first_pair) == 0
    return infeasible if infeasible.any() else None


def _require_size(states: Labels, actions: Labels) -> None:
    if max(states.size, actions.size) > MAX_LABELS:
        raise LimitError(f"A model may have at most {MAX_LABELS:,} states and as many actions.")
    require_memory(f"A model of {states.size:,} states", 40 * states.size)


def checked(model: SparseModel) -> SparseModel:
    """The same process with rows that sum to 1, no impossible outcomes, and expected rewards to match."""
    scan = functools.partial(
        _scan, model.first_outcome, model.next_state.view(np.uint32), model.probability, model.n_states
    )
    faults, sum_errors, lengths, zeros, gaps = zip(
        *over_ranges(scan, len(model.action), len(model.probability)), strict=True
    )
    if (wrong := next((k for k in faults if k >= 0), None)) is not None:
        raise ProblemError(f"In {model.name_pair(wrong)}, {_describe_fault(model, wrong)}.")
    _require_finite_rewards(model)
    has_zeros, rescale = any(zeros), max(sum_errors) > max(lengths) * _EPSILON
    model = replace(model, longest=max(lengths), banded=not (any(gaps) or has_zeros))
    if has_zeros:
        possible = model.probability > 0
        columns = {name: getattr(model, name) for name in ("next_state", "probability", "outcome_reward", "ends")}
        kept = {name: column[possible] for name, column in columns.items() if column is not None}
        model = replace(model, first_outcome=np.r_[0, possible.cumsum()][model.first_outcome], **kept)
    if rescale:
        totals = np.add.reduceat(model.probability, model.first_outcome[:-1])
        probability = model.probability / np.repeat(totals, np.diff(model.first_outcome))
        model = replace(model, probability=probability, notes=model.notes + _rescaling_note(model, totals))
    if model.outcome_reward is not None:
        mean = np.empty(len(model.action))
        means = functools.partial(_mean_rewards, model.first_outcome, model.probability, model.outcome_reward, mean)
        varied = any(over_ranges(means, len(mean), len(model.probability)))
        model = replace(model, reward=mean, outcome_reward=model.outcome_reward if varied else None)
    return model if model.ends is None or model.ends.any() else replace(model, ends=None)


def _rescaling_note(model: SparseModel, totals: Floats) -> tuple[str, ...]:
    off = abs(totals - 1)
    if not (count := int((off > UNNOTICED).sum())):
        return ()
    k = int(off.argmax())
    others = f", as were those of {count - 1:,} more" * (count > 1)
    return (f"The probabilities of {model.name_pair(k)} sum to {totals[k]:.10g}, and were rescaled to 1{others}.",)


def _require_finite_rewards(model: SparseModel) -> None:
    rewards = model.reward if model.outcome_reward is None else model.outcome_reward
    if not (finite := np.isfinite(rewards)).all():
        entry = int(finite.argmin())
        k = entry if model.outcome_reward is None else int(np.searchsorted(model.first_outcome, entry, "right")) - 1
        raise ProblemError(f"In {model.name_pair(k)}, the reward is {rewards[entry]}. It must be a finite number.")


def _describe_fault(model: SparseModel, k: int) -> str:
    row = slice(model.first_outcome[k], model.first_outcome[k + 1])
    for s_next, p in zip(model.next_state[row].tolist(), model.probability[row].tolist(), strict=True):
        if not 0 <= s_next < model.n_states:
            return f"next state {s_next} is out of range: states run from 0 to {model.n_states - 1}"
        if not 0 <= p < np.inf:
            return f"the probability of next state {model.states[s_next]!r} is {p}. It must be between 0 and 1"
    return f"the probabilities sum to {model.probability[row].sum():.8g}, not 1"


@vector_kernel
def _scan(
    first_outcome: Ints, next_state: Array, probability: Floats, n_states: int, begin: int, end: int
) -> tuple[int, float, int, bool, bool]:
    """Check the rows of the pairs from `begin` to `end`.

    Returns the first faulty pair or -1, the largest error of a sum, the longest row's length, whether any
    probability is 0, and whether any long row skips a state.
    """
    sum_error, longest, has_zeros, gaps = 0.0, 0, False, False
    for k in range(begin, end):
        first, last = unsigned(first_outcome[unsigned(k)]), unsigned(first_outcome[unsigned(k + 1)])
        total, suspect = 0.0, 0
        if last - first < LONG_ROW:
            for j in range(first, last):
                total += probability[j]
                suspect += (probability[j] <= 0) | (next_state[j] >= n_states)
        else:  # a loop for each array, so that the indices fill twice as many lanes
            for j in range(first, last):
                total += probability[j]
                suspect += probability[j] <= 0
            highest, skipped, expected = np.uint32(0), np.uint32(0), next_state[first]
            for j in range(first, last):
                highest, skipped = max(highest, next_state[j]), np.uint32(skipped | (next_state[j] ^ expected))
                expected = np.uint32(int(np.int64(expected)) + 1)
            suspect, gaps = suspect + int(highest >= n_states), gaps or bool(skipped)
        faulty = not abs(total - 1) <= ROUNDING
        if suspect:
            has_zeros = True
            for j in range(first, last):
                faulty |= (probability[j] < 0) | (next_state[j] >= n_states)
        if faulty:
            return k, sum_error, longest, has_zeros, gaps
        sum_error, longest = max(sum_error, abs(total - 1)), max(longest, int(first_outcome[k + 1] - first_outcome[k]))
    return -1, sum_error, longest, has_zeros, gaps


@vector_kernel
def _mean_rewards(
    first_outcome: Ints, probability: Floats, outcome_reward: Floats, mean: Floats, begin: int, end: int
) -> bool:
    """Fill in each pair's expected reward. Returns whether any pair's outcomes differ in reward."""
    varied = False
    for k in range(begin, end):
        first, last = first_outcome[k], first_outcome[k + 1]
        total, magnitude, differing = 0.0, 0.0, 0
        for j in range(unsigned(first), unsigned(last)):
            total += probability[j] * outcome_reward[j]
            magnitude += probability[j] * abs(outcome_reward[j])
            differing += outcome_reward[j] != outcome_reward[first]
        # A fair bet must be worth exactly 0, or repeating it for ever would seem to gain or lose without limit.
        fair = abs(total) <= (last - first) * _EPSILON * magnitude
        mean[k], varied = outcome_reward[first] if differing == 0 else 0.0 if fair else total, varied or differing > 0
    return varied


@hot_kernel
def _group(s: Ints, a: Ints, n_actions: int, first_pair: Ints, action: Ints) -> bool:
    """Fill in `first_pair` and `action`. Returns whether the pairs were in range, in order and distinct."""
    k = 0
    for state in range(len(first_pair) - 1):
        first_pair[state], last = k, -1
        while k < len(s) and s[k] == state and last < a[k] < n_actions:
            action[k] = last = a[k]
            k += 1
    first_pair[-1] = k
    return 0 < k == len(s)


@hot_kernel
def _absorbing(
    first_pair: Ints, first_outcome: Ints, next_state: Ints, reward: Floats, outcome_reward: Floats, out: Bools
) -> None:
    """Mark the states whose actions all loop with reward 0. `outcome_reward` has each outcome's reward, or is empty."""
    for s in range(len(out)):
        k, j = first_pair[s], first_outcome[first_pair[s]]
        while k < first_pair[s + 1] and reward[k] == 0:
            k += 1
        while j < first_outcome[k] and next_state[j] == s and not (len(outcome_reward) and outcome_reward[j]):
            j += 1
        out[s] = j == first_outcome[first_pair[s + 1]]
