"""Tells the episodes that ended from those that were cut off: as the user says, or else as the data show."""

import numpy as np

from tolman.core.arrays import Bools, Ints
from tolman.core.errors import ProblemError
from tolman.data.labelling import compact
from tolman.data.ordering import ReadingNotes
from tolman.data.roles import option
from tolman.data.steps import Steps
from tolman.data.trajectories import Trajectories

_SIGNIFICANCE = 1e-4  # for the test that episodes always stop in a state by more than chance
_SEVERAL = 5  # episodes
_FEW = 0.05  # as a share of the episodes


def with_endings(found: Trajectories, steps: Steps) -> tuple[Steps, Bools]:
    """The steps, marked where they end an episode, and the rows that only show the state in which one closed."""
    closing = found.last & found.follows & (steps.a < 0)
    before_closing = np.append(closing[1:], False)
    last = (found.last & ~closing) | before_closing
    if (ended := found.ended) is not None:
        ended[:-1] |= (ended & closing)[1:]
    else:
        nowhere = last & (steps.s_next < 0)  # an empty next state tells of an ending only if other episodes have one
        telling = found.columns.next_state and _FEW < nowhere.sum() / last.sum() < 1 - _FEW
        states = found.log_states()  # those that seldom recur say nothing of how episodes end, so they count as alike
        labelled = steps if states.labels is not None else steps.renumbered(np.zeros(len(states.x), np.int32))
        ended = nowhere if telling else infer_endings(found, labelled, last)
    r = steps.r
    if len(final := np.flatnonzero(before_closing & ended)):  # an outcome on the closing row belongs to the last step
        r = r.copy()
        r[final] = np.where(np.isnan(r[final]), r[final + 1], r[final] + np.nan_to_num(r[final + 1]))
    found.notes.episodes, found.notes.ended = int(found.begins.sum()), int((ended & ~closing).sum())
    s_next = np.where(ended & (steps.s_next < 0), steps.s, steps.s_next)  # a step that ends needs no next state
    return steps._replace(r=r, s_next=s_next, ended=ended), closing


def infer_endings(found: Trajectories, steps: Steps, last: Bools) -> Bools:
    """Which of the `last` steps, one for each episode, ended it. Their next states may be unknown."""
    notes = found.notes
    if found.begins.all() and (steps.s_next < 0).all():
        return last
    left = np.bincount(steps.s[steps.a >= 0] + 1, minlength=max(steps.s.max(), steps.s_next.max()) + 2) > 0
    if not found.in_sequence:
        return _among_separate(steps, ~left[steps.s_next + 1] | (steps.s_next < 0), notes)
    at_limit = _at_limit(found, last)
    final = ended = _always_last(steps.s_next + 1, left, last & (steps.s_next >= 0), at_limit)
    if (last & ~ended).any():
        pair = compact((steps.s + 1) * np.int64(steps.a.max() + 2) + steps.a + 1)[1]
        goes_on = np.bincount(pair, ~last & (steps.a >= 0)) > 0
        ended = ended | _always_last(pair, goes_on, last & ~ended, at_limit)
    _note(notes, ended, "ended, in a state or by an action after which no episode goes on")
    for group in (last & ~ended & at_limit, last & ~ended & ~at_limit):
        if group.any() and _pays_terminal_reward(steps, last, group & goes_on[pair]):
            _note(notes, group, "ended, since last rows pay what no other rows do")
            ended = ended | group
    early = last & ~ended & ~at_limit
    if early.sum() >= max(_FEW * last.sum(), 2) and not final.any():
        raise ProblemError(
            f"{early.sum():,} of the {last.sum():,} episodes stop at different times, in states from which others go "
            f"on, and the data cannot tell whether they ended there or were cut off. Name a column that says so with "
            f"{option('done')}, or pass --ends ended or {option('ends', 'cut-off')}. If each row is a decision on "
            f"its own, pass --ends every-row."
        )
    _note(notes, last & ~ended & at_limit, "cut off, at a common length or time")
    _note(notes, early, "cut off, where others go on")
    return ended


def _at_limit(found: Trajectories, last_steps: Bools) -> Bools:
    """The last steps at the greatest length or the latest time, if episodes pile up there as they do at a cut-off."""
    first, last = np.flatnonzero(found.begins), np.flatnonzero(last_steps)
    at_limit = np.zeros(len(found.begins), np.bool_)
    for reach in [last - first] if found.time is None else [last - first, found.time[last]]:
        furthest = reach == reach.max()
        if furthest.all() or furthest.sum() > 2 * (reach == reach[~furthest].max()).sum() + 2:
            at_limit[last[furthest]] = True
    return at_limit


def _always_last(kind: Ints, goes_on: Bools, last: Bools, at_limit: Bools) -> Bools:
    """The last rows whose state or pair, numbered by `kind`, always ends an episode, too often for chance."""
    ordinary = goes_on[kind]
    novel, stops = last & ~ordinary, last & ordinary
    if not stops.any() and novel.sum() >= _SEVERAL:
        return novel
    early = novel & ~at_limit
    hazard = (stops & ~at_limit).sum() / (ordinary.sum() or 1) + _FEW * (early.sum() < _SEVERAL)
    arrivals = np.bincount(kind[early], minlength=len(goes_on))
    terminal: Bools = min(hazard, 1.0) ** arrivals < _SIGNIFICANCE
    return novel & terminal[kind]


def _pays_terminal_reward(steps: Steps, last: Bools, comparable: Bools) -> bool:
    """Whether these last rows pay beyond the range of all others, though their states and actions are usual ones."""
    others, paid = steps.r[~last & ~np.isnan(steps.r) & (steps.a >= 0)], steps.r[comparable]
    beyond = np.count_nonzero((paid < others.min(initial=np.inf)) | (paid > others.max(initial=-np.inf)))
    by_chance = 2 * len(paid) / (len(others) + 1)
    return bool(beyond >= max(_SEVERAL, 0.02 * len(paid), 5 * by_chance))


def _among_separate(steps: Steps, never_left: Bools, notes: ReadingNotes) -> Bools:
    """The endings among transitions in no order. A non-terminal state is left about as often as it is reached."""
    reached = np.bincount(steps.s_next + 1)
    left = np.bincount(steps.s + 1, minlength=len(reached))[: len(reached)]
    whole_episodes = (reached <= left)[left > 0].all()
    ended: Bools = never_left & (whole_episodes | (reached[steps.s_next + 1] >= 2 * _SEVERAL))
    _note(notes, ended, "ended, in a state that is never left")
    return ended


def _note(notes: ReadingNotes, rows: Bools, how: str) -> None:
    if count := int(rows.sum()):
        episodes = f"{count:,} episodes were" if count > 1 else "one episode was"
        notes.assumed.append(f"With no end column, {episodes} read as {how}.")
