"""The one vocabulary: what people call the columns of a table, and how the column of each role is found."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from tolman.core.errors import ProblemError, SettingError
from tolman.data.formulas import Formula
from tolman.data.layout import key, listed
from tolman.data.table import Names, Table

SPELLINGS = {
    role: (role, *others.split())
    for role, others in {
        "state": "s from_state current_state state_from state_id from source src origin obs observation s_t",
        "action": "a act actions decision choice treatment control controls order move action_id arm a_t",
        "next_state": "sp s' s2 ns s_next next_s to_state state_to state_next new_state state' next to target dst dest "
        "destination successor next_obs next_observation next_state_id s_t+1 s_tp1",
        "probability": "p prob pr chance probabilities transition_probability transition_prob",
        "reward": "r rew rewards payoff profit utility immediate_reward r_t",
        "cost": "c costs loss penalty",
        "done": "terminated terminal is_terminal is_done end ended ends finished",
        "truncated": "timeout cut_off censored",
        "episode": "episode_id ep trajectory traj trajectory_id traj_id demo demo_id demonstration recording "
        "recording_id flight flight_id run run_id game game_id session session_id trial trial_id take",
        "time": "t step timestep timestamp datetime date period day week month year stage turn frame",
        "rate": "transition_rate intensity",
        "duration": "sojourn_time",
        "reward_rate": "",
        "cost_rate": "",
        "propensity": "action_probability action_prob behaviour_probability behavior_probability pscore",
    }.items()
}
EXPECTED = [spelling for spellings in SPELLINGS.values() for spelling in spellings]
TIMING = ("rate", "duration", "reward_rate", "cost_rate")

_UNIT = r"([mun]?s|secs?|seconds|millis|micros)"
CLOCK = re.compile(rf"(date)?time{_UNIT}?|timestamp{_UNIT}?|t")
MAYBE_A_CLOCK = re.compile(rf"(t|elapsed(time)?|stamp|date){_UNIT}?|secs?|seconds|millis|micros")
STEP_COUNTS = ("step", "timestep", "frame", "period")
STAGES = {*map(key, SPELLINGS["time"]), "age", "epoch", "quarter", "hour", "season"}
"""What the time may be called in a model."""

SUBJECT = re.compile(
    r"(?i:(.*[\W_])?id|patient|customer|user|store|unit|machine|subject|client|account|vehicle|asset|case|player)"
    r"|.*[a-z]I[dD]"
)
"""Names of a column that says who or what was followed, and so may tell episodes apart."""
_NUMBER_OF = "(no|nr|num|number|index|idx)"
EPISODE_NUMBER = re.compile(f"({'|'.join(map(key, SPELLINGS['episode']))}){_NUMBER_OF}")
TOTAL_REWARD = re.compile("(total|cum|cumulative|episode)(reward|return)")
NO_STATE = re.compile(
    rf"next.*|.*(next|prime)|unnamed\d+|index||sample|(frame|step|sample){_NUMBER_OF}|{EPISODE_NUMBER.pattern}"
    rf"|{TOTAL_REWARD.pattern}"
)
"""Columns that are no part of the state by default: next states, counters and running totals of reward."""
COUNTER = re.compile(f"(row|line|record|tick|iter|iteration|counter|idx|level0|[ikn])(id|{_NUMBER_OF})?")
OF_AN_EPISODE = re.compile("(random|rng|env|episode)?seed|return|(is)?success")
EDGE_WORDS = ("from", "source", "src", "origin", "to", "target", "dst", "dest", "destination", "sp", "s2", "ns")
COORDINATES = {"s": "v", "a": "v b", "r": "q c g theta phi angle", "c": "b r", "arm": "wrist elbow hand leg"}
COORDINATES |= {"row": "col column", "i": "j", "k": "j"}
"""Names of roles that are coordinates when one of these stands beside them, as `a` is in `s, v, a`."""

LIKE_A_PROPENSITY = re.compile(
    r"propens|pscore|^(ps|ipw|iptw|prob|probability)$|^log(p|prob)$|^(p|prob|probability)(of)?(action|treat|arm|chosen)"
    r"|(logging|logged|behaviou?r|action|treatment|assignment|policy|selection|inverse).*prob"
)

_NOT_STATES = {"action", "a", "decision", "reward", "r", "cost", "done", "time", "t", "date", "timestamp", "step"}
_EARLY_AND_LATE = (("from", "to"), ("current", "next"), ("before", "after"), ("old", "new"))
_PART = r"(\d+|[\W_](?!prob|next).+(?<!next))"
_PARTS = {  # names of the several columns of one role; obs_id and observation_date are no state
    "state": (f"state{_PART}", r"obs(ervation)?[_ ]?\d+", r"obs(ervation)?[\W_](?!id$|date|time|next).+(?<!next)"),
    "action": (f"actions?{_PART}", rf"controls?{_PART}|u_?\d+"),
}
_BESIDE_A_COST = re.compile(r"revenue|income|sales|earning|benefit|proceeds|profit|reward|expense|cost")
_NOT_OF_THIS_STEP = re.compile(r"^(cum|running|next|prev|last)|togo$")


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The columns that the user names. Those that are None are recognised, and an empty name says there is none."""

    state: Names | None = None
    action: Names | None = None
    next_state: Names | None = None
    reward: str | None = None
    cost: str | None = None
    episode: Names | None = None
    time: Names | None = None
    done: str | None = None
    ends: str | None = None
    lagged: Names | None = None
    propensity: str | None = None
    negative_control: str | None = None
    ignore: Names | None = None


def expected(*options: object) -> list[str]:
    """The names that a header may have, given the user's options."""
    return EXPECTED + [name for option in options for name in listed(option)]


def named(table: Table, names: Names | None) -> list[str]:
    """The columns that an option names. An empty name, or an empty list, says that there are none."""
    return table.named(names) if names is not None and any(listed(names)) else []


def usual(table: Table, role: str, taken: Collection[str] = ()) -> list[str]:
    """All the columns with a usual name for a role, the likeliest first."""
    keys = map(key, SPELLINGS[role])
    return [name for wanted in keys for name in table.columns if key(name) == wanted and name not in taken]


def optional(table: Table, role: str, given: str | None, taken: Collection[str] = ()) -> str | None:
    """The column that the user named for a role, or else the one with a usual name for it."""
    if given is not None:
        return table.column(given) if given != "" else None
    keys = set(map(key, taken))
    return table.find(*(spelling for spelling in SPELLINGS[role] if key(spelling) not in keys))


def several(table: Table, role: str, taken: Collection[str] = ()) -> list[str]:
    """The column with a usual name for the state or the action, or else its parts, such as `action_0`, `action_1`."""
    if found := optional(table, role, None, taken):
        return [found]
    for pattern in _PARTS[role]:
        if parts := [name for name in table.columns if re.fullmatch(pattern, name, re.I) and name not in taken]:
            return parts
    return []


def required(table: Table, role: str, given: Names | None, taken: Collection[str] = ()) -> list[str]:
    """The columns of the state or the action, which must be there."""
    if not (found := several(table, role, taken) if given is None else table.named(given)):
        raise missing(table, role)
    return found


def question(doubt: str, *answers: str) -> ProblemError:
    """The error for a guess that would change the result, where the data cannot decide. Each answer is an `option`."""
    return ProblemError(f"{doubt}. Settle it with {', or '.join(answers)}.")


def missing(table: Table, role: str) -> ProblemError:
    have = "has no header, so its columns are called" if table.columns[0] == "1" else "has the columns"
    return ProblemError(
        f"The {role.replace('_', ' ')} is not found: {table.name} {have} {', '.join(table.columns[:30])}. "
        f"Name it with {option(role)}."
    )


def option(name: str, value: str = "") -> str:
    """An option as it is written on the command line and in Python."""
    flag = f"--{name.replace('_', '-')} {value}".rstrip()
    return f"{flag} ({name}={repr(value) if value else ''} in Python)"


def states(table: Table, state: Names | None, next_state: Names | None) -> tuple[list[str], list[str] | None]:
    """The state's columns, and the next state's if there are any. Each `x` that has a `next_x` is part of the state."""
    after = None if next_state is None else table.named(next_state)
    if state is not None:
        before = table.named(state)
    else:
        twins = {name: _next(table, name) for name in table.columns if key(name) not in _NOT_STATES}
        paired = [name for name, twin in twins.items() if twin and (after is None or twin in after)]
        before = paired or required(table, "state", None)
        after = None if after is None or len(paired) == len(after) else after
    if after is None:
        found = [twin for name in before if (twin := _next(table, name))]
        if not found and len(before) == 1 and (twin := optional(table, "next_state", None, before)):
            found = [twin]
        after = found if len(found) == len(before) else None
    return before, after


def payoff(table: Table, reward: str | None, cost: str | None, taken: Collection[str]) -> tuple[Formula, bool] | None:
    """What each row pays, if the table says, and whether that is a cost."""
    if reward is not None and cost is not None:
        raise SettingError("Give a reward or a cost, not both. Either may be a formula, such as 'price - cost'.")
    if reward is None and cost is None:
        reward, cost = (optional(table, role, None, taken) for role in ("reward", "cost"))
        if reward is None and cost is not None:
            _require_whole_cost(table, cost, taken)
    if reward is not None and cost is not None:
        raise ProblemError(
            f"There is both a reward, {reward!r}, and a cost, {cost!r}, in {table.name}. "
            f"Choose one, or combine them with {option('reward', f'{reward}-{cost}')}."
        )
    text = reward if cost is None else cost
    return None if text is None else (Formula(str(text), table), cost is not None)


def _require_whole_cost(table: Table, cost: str, taken: Collection[str]) -> None:
    """Minimising a cost alone gives the wrong policy if the table also has revenue, or further costs."""
    for name in table.columns:
        if name not in (cost, *taken) and _BESIDE_A_COST.search(key(name)) and not _NOT_OF_THIS_STEP.search(key(name)):
            other, own = (text if text.isidentifier() else f"`{text}`" for text in (name, cost))
            is_cost = re.search("cost|expense", key(name))
            both = option("cost", f"{own}+{other}") if is_cost else option("reward", f"{other}-{own}")
            raise question(f"In {table.name}, {name!r} may count beside {cost!r}, or not", both, option("cost", cost))


def _next(table: Table, name: str) -> str | None:
    """The column that holds the same thing one step later."""
    own = key(name)
    if own in map(key, SPELLINGS["state"]) and name == optional(table, "state", None):
        return optional(table, "next_state", None)
    opposites = (re.sub(f"^{early}|{early}$", late, own) for early, late in _EARLY_AND_LATE)
    return table.find(f"next{own}", f"{own}next", f"{own}prime", *(twin for twin in opposites if twin != own))
