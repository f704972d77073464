"""A log's trajectories as numbered steps: state, action, reward and next state."""

import re
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.core.errors import ProblemError
from tolman.core.labels import Listed
from tolman.data import roles
from tolman.data.labelling import first_look_alike
from tolman.data.layout import key
from tolman.data.propensities import propensities
from tolman.data.trajectories import Trajectories

_DURATION = re.compile(r"(step|action)?duration([a-z]{0,7})|dt|deltat|steplength|(sojourn|holding)(time)?|sojourn")
_REPEATS = re.compile(r"counts?|n|(sample|row)weights?")


class Steps(NamedTuple):
    """`r` is a reward, or minus a cost. `unit` is what is held out whole: an episode, or a stretch of a long one."""

    unit: Ints
    s: Ints
    a: Ints
    r: Floats
    s_next: Ints
    ended: Bools
    follows: Bools  # whether the step before this one came straight before it
    propensity: Floats | None
    negative_control: Floats | None

    def where(self, wanted: Array | slice) -> "Steps":
        return Steps._make(None if column is None else column[wanted] for column in self)

    def renumbered(self, number: Ints) -> "Steps":
        """With each state s as `number[s]`."""
        return self._replace(s=np.append(number, -1)[self.s], s_next=np.append(number, -1)[self.s_next])

    @property
    def weight(self) -> Floats | float:
        """What a step counts for, as a sample of taking its action on purpose."""
        return 1.0 if self.propensity is None else 1 / self.propensity

    def pairs(self, n_actions: int) -> Ints:
        return self.s * np.int64(n_actions) + self.a


def read_steps(found: Trajectories) -> tuple[Listed, Steps]:
    """The actions, and a step for each row. What is not known is -1 or NaN, and no step has ended yet."""
    table, columns = found.table, found.columns
    assert columns.payoff is not None
    _ask_about_unequal_steps(found)
    states = found.log_states()
    s = states.s[found.rows]
    actions, a = _one_spelling_each(found, *found.labels(columns.action))
    found.notes.warn_of_look_alikes(actions)  # 1.1 and 1.10 may be one price, or two versions
    s_next = found.from_next_row(s, -1) if states.s_next is None else states.s_next[found.rows]
    loose = set(table.columns) - {*columns.state, *columns.next_state}  # states that look alike stay apart
    paid = columns.payoff.values(table, True, found.aligned, loose)
    control = columns.negative_control.values(table, True, found.aligned, loose) if columns.negative_control else None
    r, ended = -paid if columns.minimize else paid, np.zeros(len(s), np.bool_)
    chances = propensities(found, actions, a)
    return actions, Steps(found.unit, s, a, r, s_next, ended, found.follows, chances, control)


def _one_spelling_each(found: Trajectories, actions: Listed, codes: list[Ints]) -> tuple[Listed, Ints]:
    """Actions that differ only in letter case, spacing or the like are one, under its commonest spelling."""
    (a,), first = codes, first_look_alike(actions)
    if (first == np.arange(actions.size)).all():
        return actions, a
    rarest_first = np.argsort(np.bincount(a + 1, minlength=actions.size + 1)[1:], kind="stable")
    usual = dict(zip(first[rarest_first].tolist(), rarest_first.tolist(), strict=True))  # the last one stays
    meant = [usual[k] for k in first.tolist()]
    merged = [f"{actions[b]!r} as {actions[k]!r}" for b, k in enumerate(meant) if b != k]
    found.notes.assumed.append(f"Actions that look alike were read as one: {', '.join(merged):.300}.")
    kept, number = np.unique(meant, return_inverse=True)
    return Listed([actions[k] for k in kept], actions.names), np.append(number, -1).astype(a.dtype)[a]


def complete_steps(found: Trajectories, steps: Steps, closing: Bools) -> tuple[Steps, Bools | slice]:
    """The steps that lack nothing, and which they are. `closing` rows only show an episode's last state."""
    usable = ~closing
    unfinished = (steps.s_next < 0) & ~np.append(found.follows[1:], False)
    lacks = {
        "no state": steps.s < 0,
        "no next state, at a cut-off or before a gap": unfinished,
        "no action": steps.a < 0,
        "no reward or cost": np.isnan(steps.r),
        "no next state": steps.s_next < 0,
        **({} if steps.propensity is None else {"no propensity": np.isnan(steps.propensity)}),
    }
    for cause, lacking in lacks.items():
        if lacking is unfinished:
            found.notes.drop(usable & lacking, cause)
        else:
            remedy = "if an empty cell means 0 or none, write that in it"
            found.notes.drop_incomplete(found.table, found.rows, usable & lacking, cause, remedy)
        usable &= ~lacking
    if not usable.any():
        name = found.table.name
        raise ProblemError(f"No row of {name} has a state, an action, a reward and a next state or an ending.")
    kept: Bools | slice = slice(None) if usable.all() else usable
    steps = steps._replace(follows=steps.follows & np.append(False, usable[:-1])).where(kept)
    return steps._replace(ended=steps.ended | _enters_padding(steps)), kept


def _enters_padding(steps: Steps) -> Bools:
    """The steps into a state that, in several episodes, only ever leads to itself for nothing: a padded ending."""
    size = max(steps.s.max(), steps.s_next.max()) + 1
    idle = np.zeros(size, np.bool_)
    idle[steps.s] = True
    idle[steps.s[(steps.s_next != steps.s) | (steps.r != 0)]] = False
    if idle.any():
        idle &= np.bincount(steps.s_next[idle[steps.s_next] & (steps.s != steps.s_next)], minlength=size) >= 3
    return idle[steps.s_next]


def _ask_about_unequal_steps(found: Trajectories) -> None:
    """Each row counts as one step of one length, so a column that says otherwise cannot be passed over."""
    ignored, single = roles.named(found.table, found.given.ignore), found.in_sequence and found.begins.all()
    for name in (name for name in found.columns.unused if name not in ignored):
        if _REPEATS.fullmatch(key(name)):
            doubt = "may say how many steps a row stands for, but each counts as one. Repeat the rows"
        elif _DURATION.fullmatch(key(name)) and not single:
            doubt = "may be the length of a step, but each is discounted alike. Resample the log to even steps"
        else:
            continue
        if found.table.only([name]).cells(name).drop_nulls().n_unique() > 1:
            answer = roles.option("ignore", name)
            raise ProblemError(f"In {found.table.name}, {name!r} {doubt}, or if it plays no part, pass {answer}.")
