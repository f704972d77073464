"""Gives each column of a log, a recording or demonstrations its role, or none."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from tolman.core.columns import ColumnUse
from tolman.core.errors import ProblemError, SettingError, pick
from tolman.data import clocks, roles
from tolman.data.formulas import Formula
from tolman.data.layout import key, listed
from tolman.data.roles import Roles
from tolman.data.sources import read_table
from tolman.data.table import Table
from tolman.problems.starts import MODEL_OPTIONS

Kind: TypeAlias = Literal["log", "recording", "demonstrations"]
"""What a table holds.

- "log": decisions and their rewards, in states that are labels (`improve`).
- "recording": the states and controls of a system, without rewards (`identify`).
- "demonstrations": states, and perhaps actions (`align`, `imitate`, `infer_reward`).
"""

ENDS = ("ended", "cut-off", "every-row")


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The columns of each role. `also` are read for some other purpose, and `unused` play no part."""

    state: list[str]
    action: list[str]
    next_state: list[str]  # empty if the next state is in the episode's next row
    episode: list[str]
    time: list[str]
    done: str | None
    truncated: str | None
    payoff: Formula | None
    minimize: bool
    propensity: str | None
    negative_control: Formula | None
    also: list[str]
    unused: list[str]

    def use(self, action: str = "action") -> ColumnUse:
        """The roles as a result reports them. `action` is what the verb calls that role: "action" or "control"."""
        used: dict[str, list[str] | str | None] = {
            "state": self.state,
            action: self.action,
            "next_state": self.next_state,
            "cost" if self.minimize else "reward": self.payoff.text if self.payoff else None,
            "episode": self.episode,
            "time": self.time,
            "done": self.done,
            "truncated": self.truncated,
            "propensity": self.propensity,
            "negative_control": self.negative_control.text if self.negative_control else None,
            "also": self.also,
        }
        return ColumnUse.of(self.unused, used)


def assign_roles(table: Table, given: Roles, kind: Kind, also: Sequence[str] = ()) -> ColumnRoles:
    """What the user named comes first. The other roles go to the columns that have usual names for them."""
    if given.ends is not None:
        pick("way that episodes end", given.ends, dict.fromkeys(ENDS))
    is_log = kind == "log"
    reserved = [name for names in (given.ignore, given.episode, given.time) for name in roles.named(table, names)]
    state, action, next_state = (_log_roles if is_log else _recording_roles)(table, given, kind, reserved)
    used = [*state, *action, *next_state]
    if twice := [name for name in used if used.count(name) > 1]:
        raise SettingError(f"The column {twice[0]!r} is named twice among the state, the action and the next state.")
    payoff, minimize = _payoff(table, given, state + action, used + reserved, next_state) if is_log else (None, False)
    used += payoff.columns if payoff else []

    taken = used + reserved
    times = clocks.time_columns(table, taken, is_log=is_log) if given.time is None or not state else []
    time = clocks.chosen_time(times, in_seconds=kind == "recording")
    time = time if given.time is None else roles.named(table, given.time)
    episode = _episode(table, taken + time, time) if given.episode is None else roles.named(table, given.episode)
    # Beside `terminated`, a column called `done` is also true at a time limit.
    terminated = given.done is None and table.find("terminated") not in (None, *taken)
    done = roles.optional(table, "done", "terminated" if terminated else given.done, taken)
    truncated = roles.optional(table, "truncated", None, taken)
    propensity = _propensity(table, given.propensity, taken) if kind == "log" else None
    control = None if given.negative_control is None else Formula(str(given.negative_control), table)
    used += [*episode, *time, *filter(None, (done, truncated, propensity)), *(control.columns if control else ())]

    if not state:
        state, next_state = _state_by_default(table, given, used + reserved + times, has_action=bool(action))
        used += state + next_state
    if episode and not time and given.time is None and not next_state:
        spare = [name for name in table.columns if name not in used + reserved]
        time = clocks.unnamed_time(
            table, episode, [name for name in spare if not roles.TOTAL_REWARD.fullmatch(key(name))]
        )
    extra = [name for names in also for name in table.named(names) if name not in used + time]
    unused = [name for name in table.columns if name not in used + time + extra]
    if kind == "recording" and not action and given.action is None and set(unused) - set(reserved):
        none = "If there is none, say --control '' (control='' in Python)."
        raise ProblemError(f"{roles.missing(table, 'control')} {none}")
    return ColumnRoles(
        state=state,
        action=action,
        next_state=next_state,
        episode=episode,
        time=time,
        done=done,
        truncated=truncated,
        payoff=payoff,
        minimize=minimize,
        propensity=propensity,
        negative_control=control,
        also=list(dict.fromkeys(extra)),
        unused=unused,
    )


def is_log(source: Any, options: Mapping[str, Any]) -> bool:
    """Whether a table tells what happened. A model has probabilities or rates, or else one row for each pair."""
    if options.keys() - {"state", "action", "next_state", "reward", "cost", "done", "ignore", "time"}:
        return not options.keys() & {"probability", "rewards", "measures", *roles.TIMING, *MODEL_OPTIONS}
    table = read_table(source, roles.expected(*options.values()))
    state, next_state = roles.states(table, options.get("state"), options.get("next_state"))
    pair = state + roles.required(table, "action", options.get("action"), state)
    if next_state is None or roles.usual(table, "episode", pair):
        return True
    has_rates = table.find(*roles.SPELLINGS["rate"]) not in (None, *pair, *roles.named(table, options.get("ignore")))
    if roles.optional(table, "probability", None, pair) or (has_rates and not roles.usual(table, "time", pair)):
        return False
    if "time" in options:
        return True
    pairs = table.only(pair)
    return bool(roles.usual(table, "time", pair)) or pairs.labels(pair, missing=True)[0].size < len(pairs)


def _log_roles(table: Table, given: Roles, kind: Kind, reserved: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The state, action and next state of a log, which are found as a model's are."""
    state, next_state = roles.states(table, given.state, given.next_state)
    if given.next_state is None and set(next_state or ()) & set(reserved):
        next_state = None
    return state, roles.required(table, "action", given.action, state + reserved), next_state or []


def _recording_roles(
    table: Table, given: Roles, kind: Kind, reserved: list[str]
) -> tuple[list[str], list[str], list[str]]:
    """The same for recordings and demonstrations. Demonstrations may lack an action, and a state with a usual name."""
    state, action = roles.named(table, given.state), roles.named(table, given.action)
    taken = [*state, *action, *reserved, *_coordinates(table)]
    if given.action is None:
        action = roles.several(table, "action", taken)
    state = state or roles.several(table, "state", [*taken, *action, *_edge_columns(table)])
    if kind == "recording" and not state:
        raise roles.missing(table, "state")
    return state, action, _next_state(table, given, state, action + reserved) if state else []


def _state_by_default(table: Table, given: Roles, taken: list[str], has_action: bool) -> tuple[list[str], list[str]]:
    """The state as all the columns that have no role, and its next state."""
    others = ["episode", "done", "propensity", *(["reward", "cost"] if has_action else [])]
    with_role = {name for role in others for name in roles.usual(table, role, _coordinates(table))}
    with_role |= {name for name in table.columns if key(name) in ("reward", "cost", "date") or key(name) == "id"}
    with_role |= {name for name in table.columns if name.startswith("(column ")}  # no header, as in a saved index
    with_role |= {name for name in table.columns if name in taken or roles.NO_STATE.fullmatch(key(name))}
    state = [name for name in table.columns if name not in with_role]
    state = [name for name in state if not _is_bookkeeping(table, name)] or state
    if len(state) == 2 and roles.states(table, state[:1], None)[1] == state[1:] and state == _edge_columns(table):
        return state[:1], state[1:]
    if not state:
        raise roles.missing(table, "state")
    return state, _next_state(table, given, state, taken + state)


def _is_bookkeeping(table: Table, name: str) -> bool:
    """Whether both its name and its values show that a column counts rows or steps, or describes whole episodes."""
    if roles.OF_AN_EPISODE.fullmatch(key(name)):
        return 2 * len(table.cells(name).rle()) <= len(table)
    if not roles.COUNTER.fullmatch(key(name)) or name in _coordinates(table) or not table.is_numeric(name):
        return False
    counts = table.numbers(name, missing=True)
    goes_on = np.diff(counts) == 1
    return bool(2 * goes_on.sum() > len(counts) and (goes_on | (counts[1:] == counts[0])).all())


def _next_state(table: Table, given: Roles, state: list[str], taken: list[str]) -> list[str]:
    """Beside a state such as `temperature`, a column such as `target` is a set point, and no next state."""
    found = roles.states(table, state, given.next_state)[1] or []
    doubtful = taken if state[0] in roles.usual(table, "state") else taken + _edge_columns(table)
    return [] if given.next_state is None and set(found) & set(doubtful) else found


def _coordinates(table: Table) -> list[str]:
    keys = set(map(key, table.columns))
    return [name for name in table.columns if keys.intersection(roles.COORDINATES.get(key(name), "").split())]


def _edge_columns(table: Table) -> list[str]:
    """Columns named like the ends of an edge, such as `from` and `target`. Only in transitions are they states."""
    return [name for name in table.columns if key(name) in roles.EDGE_WORDS]


def _payoff(
    table: Table, given: Roles, pair: list[str], taken: list[str], next_state: list[str]
) -> tuple[Formula, bool]:
    if next_state and _lists_outcomes(table, pair, [*taken, *listed(given.propensity)]):
        raise ProblemError(f"{table.name} is a model, with a probability for each outcome, and not a log. Use solve.")
    if (payoff := roles.payoff(table, given.reward, given.cost, taken)) is None:
        raise ProblemError(f"{roles.missing(table, 'reward')} It may be a formula over columns, and so may --cost.")
    return payoff


def _lists_outcomes(table: Table, pair: list[str], taken: list[str]) -> bool:
    """Whether a column of probabilities sums to 1 for each state and action."""
    with contextlib.suppress(ProblemError):
        if chance := roles.optional(table, "probability", None, taken):
            table = table.only(pair, [chance])
            return np.allclose(np.bincount(table.labels(pair)[1][0], table.numbers(chance)), 1, atol=1e-4)
    return False


def _propensity(table: Table, given: str | None, taken: list[str]) -> str | None:
    """The column that is named or has a usual name. A name that is only like one must be confirmed by its values."""
    if (found := roles.optional(table, "propensity", given, taken)) or given is not None:
        return found
    alike = [name for name in table.columns if name not in taken and roles.LIKE_A_PROPENSITY.search(key(name))]
    if len(alike) > 1:
        doubt = f"In {table.name}, {' or '.join(map(repr, alike))} may be the chance of the logged action"
        raise roles.question(doubt, roles.option("propensity", alike[0]), "an empty propensity for none")
    return alike[0] if alike else None


def _episode(table: Table, taken: list[str], time: list[str]) -> list[str]:
    """The columns with a usual name, and one that names who or what was followed."""
    usual = roles.usual(table, "episode", taken)
    subjects = [name for name in table.columns if roles.SUBJECT.fullmatch(name) and name not in taken + usual]
    if not usual:
        return subjects if len(subjects) == 1 else _episode_number(table, taken)
    others = (subjects if len(subjects) == 1 else []) + usual[1:]
    return [*(name for name in others if _divides(table, usual[0], name, time)), usual[0]]


def _episode_number(table: Table, taken: list[str]) -> list[str]:
    """A column such as `run_number`, if its values come in blocks. One that changes at every row counts steps."""
    for name in table.columns:
        if roles.EPISODE_NUMBER.fullmatch(key(name)) and name not in taken:
            values = table.only([name]).cells(name)
            if 2 * len(values.rle()) <= len(values):
                return [name]
    return []


def _divides(table: Table, episode: str, other: str, time: list[str]) -> bool:
    """Whether `other` also tells episodes apart, as a user does whose sessions are numbered from 1.

    A column that numbers the rows does not. Nor does one, such as who was on duty, that would split episodes with even
    time steps into pieces with gaps.
    """
    table = table.only([episode, other], time)
    (alone, (own,)), (both, (joint,)) = (table.labels(names, missing=True) for names in ([episode], [other, episode]))
    if both.size == alone.size or both.size == len(table):
        return both.size == alone.size
    if (moments := clocks.read_time(table, time)) is None:
        return True
    undivided, divided = (clocks.regularity(clocks.steps_within(unit, moments)) for unit in (own, joint))
    return undivided <= max(clocks.NEARLY_ALL, divided)
