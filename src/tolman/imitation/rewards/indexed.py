"""Demonstrations as indices of a model's states and actions. The model is given, or estimated from their counts."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints, Sparse
from tolman.core.errors import ProblemError
from tolman.core.labels import Labels
from tolman.imitation.labelled import LabelledDemos, distinct, numbered, seem_terminated
from tolman.models.counts import count_transitions
from tolman.planning import graph
from tolman.planning.backup import rows_of
from tolman.problems.mdp import MDP


class IndexedDemos(NamedTuple):
    """For each demonstration its states, with the terminal one if any; its actions; and whether it terminated."""

    s: list[Ints]
    a: list[Ints] | None
    ended: Bools


class PossiblePairs(NamedTuple):
    """The state-action pairs that may have made each demonstrated step: pair[j] is a candidate for step[j]."""

    step: Ints
    pair: Ints
    probability: Floats  # P(the observed next state | pair)


def outcome_columns(mdp: MDP) -> Ints:
    """For each outcome: s′ if the episode continues in s′, and S + s′ if it terminates there."""
    return mdp.next_state if mdp.ends is None else mdp.next_state + np.int32(mdp.n_states) * mdp.ends


def transitions(mdp: MDP) -> Sparse:
    """The transition matrix, with a row for each pair and the columns of `outcome_columns`."""
    from scipy import sparse

    shape = len(mdp.action), 2 * mdp.n_states
    return sparse.csr_array((mdp.probability, outcome_columns(mdp), mdp.first_outcome), shape, copy=True)


def absorbing(mdp: MDP) -> Bools:
    """The states where an episode goes on for ever: they have actions, none leaves, and nothing ends there."""
    leaves = mdp.next_state != np.repeat(mdp.state, np.diff(mdp.first_outcome))
    exits = np.bincount(mdp.state, np.logical_or.reduceat(leaves, mdp.first_outcome[:-1]), mdp.n_states)
    endings = 0 if mdp.ends is None else np.bincount(mdp.next_state, mdp.ends, mdp.n_states)
    return np.asarray(mdp.acting & (exits + endings == 0))


def final(mdp: MDP) -> Bools:
    """The states that are reached only as an episode terminates. Gymnasium gives them actions that are never taken."""
    ended_in = np.bincount(mdp.next_state, mdp.ends, mdp.n_states) > 0 if mdp.may_end else False
    return ~mdp.acting | (ended_in & ~graph.reachable(rows_of(mdp), mdp.start > 0))


def index_demos(mdp: MDP, labelled: LabelledDemos) -> IndexedDemos:
    """The model decides which demonstrations terminated, because many recorders also set `done` at a time limit.

    The recorded flags count only where the model allows both.
    """
    s = numbered(labelled.states, mdp.states, "state")
    a = None if labelled.actions is None else numbered(labelled.actions, mdp.actions, "action")
    last, stays = final(mdp), absorbing(mdp)
    ended = np.zeros(len(s), bool) if labelled.ended is None else labelled.ended.copy()
    if labelled.ended is None and a is not None:
        ended = _ended_by_last_action(mdp, s, a, last)
    for k, demo in enumerate(s):
        if last[demo[-1]]:  # drop any repeats of the terminal state
            s[k], ended[k] = demo[: np.flatnonzero(np.r_[True, demo != demo[-1]])[-1] + 1], True
            if a is not None:
                a[k] = a[k][: len(s[k]) - 1]
        elif a is not None and len(a[k]) == len(demo):  # where the last action led is not recorded
            s_next, probability, ends = _outcomes(mdp, demo[-1], a[k][-1])
            ends = ends | last[s_next]
            ended[k] = ends.any() and (ends.all() or ended[k])
            if ended[k]:
                s[k] = np.r_[demo, s_next[np.argmax(probability * ends)]]
        elif mdp.ends is not None and len(demo) > 1:
            s_next, probability, ends = _outcomes(mdp, demo[-2], None if a is None else a[k][-1])
            ending, going_on = (probability @ ((s_next == demo[-1]) & way) for way in (ends, ~ends))
            ended[k] = ending > going_on if labelled.ended is None else ending > 0 and (ended[k] or not going_on)
        else:
            ended[k] = False
        ended[k] |= stays[s[k][-1]]
    return IndexedDemos(s, a, ended)


def _ended_by_last_action(mdp: MDP, s: list[Ints], a: list[Ints], last: Bools) -> Bools:
    """For each that stops at an action: whether that more likely ended the episode than the recording was cut off.

    Those that cannot have ended give the chance of a cut-off at any one step. A longest one may have met a time limit.
    """
    lengths, chance = np.array(list(map(len, s))), np.full(len(s), np.nan)
    for k, (demo, taken) in enumerate(zip(s, a, strict=True)):
        if len(taken) == len(demo):
            s_next, probability, ends = _outcomes(mdp, demo[-1], taken[-1])
            chance[k] = probability @ (ends | last[s_next])
    longest = lengths == lengths.max()
    cut_off = np.sum((chance == 0) & ~longest) / lengths.sum()
    ended: Bools = chance > np.where(longest & (longest.sum() > 1), 0.5, cut_off)
    return ended


def possible_pairs(mdp: MDP, demos: IndexedDemos) -> PossiblePairs:
    """The pairs that could have made each step. A step that none could have made is an error."""
    counts = [len(demo) - 1 for demo in demos.s] if demos.a is None else list(map(len, demos.a))
    s = np.concatenate([demo[:count] for demo, count in zip(demos.s, counts, strict=True)])
    s_next = np.concatenate([np.r_[demo[1:], -1][:count] for demo, count in zip(demos.s, counts, strict=True)])
    if not len(s):
        raise ProblemError("The demonstrations show no step: each has only one state.")
    options = np.diff(mdp.first_pair)[s]
    step = np.repeat(np.arange(len(s)), options)
    pair = (mdp.first_pair[s + 1] - options.cumsum())[step] + np.arange(len(step))
    if demos.a is not None:
        taken = mdp.action[pair] == np.concatenate(demos.a)[step]
        step, pair = step[taken], pair[taken]
    P, S = transitions(mdp), mdp.n_states
    probability = np.ones(len(step))
    if (known := s_next[step] >= 0).any():
        rows, columns = pair[known], s_next[step[known]]
        probability[known] = P[rows, columns] + P[rows, S + columns]
    if not (possible := np.bincount(step, probability, len(s)) > 0).all():
        k = int(np.searchsorted(np.cumsum(counts), possible.argmin(), "right"))
        raise _impossible(mdp, demos, k, int(possible.argmin()) - sum(counts[:k]))
    return PossiblePairs(step[probability > 0], pair[probability > 0], probability[probability > 0])


def counted_model(labelled: LabelledDemos, states: Labels) -> tuple[MDP, IndexedDemos]:
    """The model that demonstrations with actions imply. It offers only the actions that they tried."""
    if labelled.actions is None:
        raise ProblemError("Counting a model takes the demonstrations' actions. Give them, or give a problem.")
    actions = distinct(labelled.actions)
    s, a = numbered(labelled.states, states, "state"), numbered(labelled.actions, actions, "action")
    ended = seem_terminated(s, list(map(len, a)), shared_stops=True) if labelled.ended is None else labelled.ended
    s = [np.r_[demo, demo[-1]] if ended[k] and len(a[k]) == len(demo) else demo for k, demo in enumerate(s)]
    steps = _steps_that_lead_on(s, ended)
    if not steps.any():
        raise ProblemError("No state comes twice in the demonstrations, so no model can be counted from them.")
    kept = np.flatnonzero(steps)
    s, a, ended = [s[k][: steps[k] + 1] for k in kept], [a[k][: steps[k]] for k in kept], ended[kept]
    before, after = np.concatenate([demo[:-1] for demo in s]), np.concatenate([demo[1:] for demo in s])
    ends = np.isin(np.arange(len(before)), steps[kept].cumsum()[ended] - 1)
    counts = count_transitions(states.size, actions.size, before, np.concatenate(a), np.zeros(len(ends)), after, ends)
    start = {states[first]: n / len(s) for first, n in Counter(int(demo[0]) for demo in s).items()}
    mdp = counts.outcomes().to_mdp(states, actions, start, name="the counted model")
    if np.diff(mdp.first_pair).max() < 2:
        raise ProblemError(
            "The demonstrations never try two actions in one state, so a model counted from them offers no choice "
            "for a reward to explain. Give a problem, or use imitate."
        )
    return mdp, IndexedDemos(s, a, ended)


def _outcomes(mdp: MDP, s: int, a: int | None) -> tuple[Ints, Floats, Bools]:
    """The next states of an action, or of any; their probabilities; and whether they end the episode."""
    pairs = [k for k in range(*mdp.first_pair[s : s + 2]) if a in (None, mdp.action[k])]
    row = slice(mdp.first_outcome[pairs[0]], mdp.first_outcome[pairs[-1] + 1]) if pairs else slice(0)
    s_next = mdp.next_state[row]
    return s_next, mdp.probability[row], np.zeros(len(s_next), bool) if mdp.ends is None else mdp.ends[row]


def _impossible(mdp: MDP, demos: IndexedDemos, k: int, t: int) -> ProblemError:
    here, *there = (repr(mdp.states[s]) for s in demos.s[k][t : t + 2])
    by = "no action" if demos.a is None else f"no action {mdp.actions[demos.a[k][t]]!r}"
    cause = f"has {by} that leads from state {here} to {there[0]}" if there else f"has {by} in state {here}"
    return ProblemError(f"Demonstration {k} cannot happen: at its step {t}, {mdp.name} {cause}.")


def _steps_that_lead_on(s: list[Ints], ended: Bools) -> Ints:
    """The steps to keep of each. A truncated tail in states that were never left would look terminal, so it goes."""
    steps = np.array([len(demo) - 1 for demo in s])
    left = Counter(state for demo in s for state in demo[:-1].tolist())
    while dangling := [k for k, demo in enumerate(s) if steps[k] and not ended[k] and not left[demo[steps[k]]]]:
        for k in dangling:
            steps[k] -= 1
            left[s[k][steps[k]]] -= 1
    return steps
