"""Finds the part that each column plays in a model's table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tolman.core.columns import ColumnUse
from tolman.core.errors import ProblemError, SettingError
from tolman.data import roles
from tolman.data.formulas import Formula
from tolman.data.layout import key
from tolman.data.model_checks import refuse_grid, refuse_unread, varies_from
from tolman.data.table import Names, Table

MeasureNames: TypeAlias = Names | Mapping[str, str]
"""Columns, or a formula under each name."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The columns that the user names. Those that are None are recognised, and an empty name says there is none."""

    state: Names | None = None
    action: Names | None = None
    next_state: Names | None = None
    probability: str | None = None
    reward: str | None = None
    cost: str | None = None
    done: str | None = None
    time: str | None = None
    rate: str | None = None
    duration: str | None = None
    reward_rate: str | None = None
    cost_rate: str | None = None
    measures: MeasureNames | None = None
    ignore: Names | None = None


@dataclass(frozen=True)
class Amount:
    formula: Formula
    is_cost: bool


@dataclass(frozen=True, kw_only=True)
class ModelColumns:
    """`once` is the reward or cost that is paid once, and `accruing` the one that is paid by the unit of time."""

    state: list[str]
    action: list[str]
    next_state: list[str]
    probability: str | None
    done: str | None
    rate: Formula | None
    duration: Formula | None
    once: Amount | None
    accruing: Amount | None
    measures: dict[str, Formula]
    time: str | None = None

    @property
    def minimize(self) -> bool:
        """Where there is both a reward and a cost, the cost counts against the reward."""
        return all(amount.is_cost for amount in (self.once, self.accruing) if amount)

    def by_role(self) -> dict[str, list[str]]:
        used = {"state": self.state, "action": self.action, "next_state": self.next_state}
        single = {"time": self.time, "probability": self.probability, "done": self.done}
        used |= {role: [name] for role, name in single.items() if name}
        used |= {role: each.columns for role, each in {"rate": self.rate, "duration": self.duration}.items() if each}
        for amount, suffix in (self.once, ""), (self.accruing, "_rate"):
            if amount:
                used[("cost" if amount.is_cost else "reward") + suffix] = amount.formula.columns
        measured = (name for formula in self.measures.values() for name in formula.columns)
        return used | {"measures": list(dict.fromkeys(measured))}


def find_columns(table: Table, paying: Table, given: ModelOptions) -> tuple[ModelColumns, ColumnUse]:
    """`paying` holds the rewards, and is `table` itself unless there is a second one."""
    try:
        state, next_state = roles.states(table, given.state, given.next_state)
        if next_state is None:
            raise roles.missing(table, "next_state")
        action = roles.required(table, "action", given.action, state)
    except ProblemError:
        refuse_grid(table)
        raise
    ignored, measures = roles.named(table, given.ignore), _measures(table, given.measures)
    taken = [*state, *next_state, *action, *ignored, *(name for name in measures if name in table.columns)]
    taken += [found for text in (given.reward, given.cost, given.time) if text and (found := table.find(str(text)))]
    probability = None if given.rate else roles.optional(table, "probability", given.probability, taken)
    if given.rate and (given.probability or given.duration):
        raise SettingError("A model in continuous time has rates alone, and no probabilities or durations.")
    rate = None if probability and not given.rate else _formula(table, "rate", given.rate, taken)
    duration = None if rate else _formula(table, "duration", given.duration, taken)
    accruing = _accruing(table, given, taken, is_timed=bool(rate or duration))
    if duration and not (given.duration or accruing or varies_from(table, duration.columns[0], 1)):
        duration = None
    for formula in filter(None, (rate, duration, accruing.formula if accruing else None)):
        taken += formula.columns
    columns = ModelColumns(
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        done=roles.optional(table, "done", given.done, taken),
        rate=rate,
        duration=duration,
        once=_paid_once(table, paying, given, taken, is_needed=accruing is None),
        accruing=accruing,
        measures=measures,
    )
    columns = replace(columns, time=_time(table, columns, given.time, taken))
    use = ColumnUse.of(dict.fromkeys([*table.columns, *paying.columns]), columns.by_role())
    unread = [name for name in use.unused if name in table.columns and name not in ignored]
    refuse_unread(table, unread, payoff_named=given.reward is not None or given.cost is not None)
    return columns, use


def _formula(table: Table, role: str, given: str | None, taken: list[str]) -> Formula | None:
    """The column or formula that the user gave for a role, or else the column with a usual name for it."""
    if given is None and (found := table.find(*roles.SPELLINGS[role])) not in taken:
        given = found
    return Formula(str(given), table) if given else None


def _measures(table: Table, given: MeasureNames | None) -> dict[str, Formula]:
    texts = given if isinstance(given, Mapping) else {name: name for name in roles.named(table, given)}
    return {name: Formula(str(text), table) for name, text in texts.items()}


def _paid_once(table: Table, paying: Table, given: ModelOptions, taken: list[str], is_needed: bool) -> Amount | None:
    if (payoff := roles.payoff(paying, given.reward, given.cost, taken)) is None:
        if is_needed or paying is not table:
            raise ProblemError(f"{roles.missing(paying, 'reward')} There are also --cost and --rewards SECOND_TABLE.")
        return None
    if paying is not table and given.reward is None and given.cost is None and roles.payoff(table, None, None, taken):
        raise ProblemError(f"There are rewards in both {table.name} and {paying.name}. Keep them in one.")
    return Amount(*payoff)


def _accruing(table: Table, given: ModelOptions, taken: list[str], is_timed: bool) -> Amount | None:
    if given.reward_rate and given.cost_rate:
        raise SettingError("Give a reward rate or a cost rate, not both. Either may be a formula.")
    if not is_timed:
        if given.reward_rate or given.cost_rate:
            raise SettingError("What is paid by the unit of time needs a column of rates, or one of durations.")
        return None
    reward = None if given.cost_rate else _formula(table, "reward_rate", given.reward_rate, taken)
    cost = None if given.reward_rate else _formula(table, "cost_rate", given.cost_rate, taken)
    if reward and cost:
        names = (each.text if each.text.isidentifier() else f"`{each.text}`" for each in (reward, cost))
        net = roles.option("reward_rate", "-".join(names))
        doubt = f"In {table.name}, {cost.text!r} may be part of {reward.text!r} already, or not"
        raise roles.question(doubt, net, roles.option("ignore", cost.text))
    return Amount(formula, formula is cost) if (formula := reward or cost) else None


def _time(table: Table, columns: ModelColumns, given: str | None, taken: list[str]) -> str | None:
    """The column of times, if a state and action have a whole set of outcomes under each of several."""
    if given is None:
        used = {name for names in columns.by_role().values() for name in names}
        clocks = [name for name in table.columns if key(name) in roles.STAGES and name not in {*taken, *used}]
        clocks = [name for name in clocks if _repeats_pairs(table, columns, name)]
        if len(clocks) > 1:
            doubt = f"In {table.name}, the outcomes may depend on {' or on '.join(map(repr, clocks))}"
            raise roles.question(doubt, *(roles.option("time", name) for name in clocks))
        given = clocks[0] if clocks else ""
    if not given:
        return None
    if (time := table.column(given)) in columns.state:
        raise SettingError(f"{time!r} is part of the state, since the table has its next value. Leave out the time.")
    if columns.rate or columns.duration:
        raise ProblemError(
            f"In {table.name}, the outcomes depend on {time!r}, and a model with rates or durations cannot vary with "
            f"time. Make it part of the state, with a column next_{time}, or say {roles.option('ignore', time)}."
        )
    return time


def _repeats_pairs(table: Table, columns: ModelColumns, clock: str) -> bool:
    """A log has no probabilities, and a column of durations does not make a pair's probabilities sum to 2."""
    if table.is_empty() or not (columns.probability or columns.rate):
        return False
    pair = [*columns.state, *columns.action]
    table = table.only([*pair, clock], filter(None, [columns.probability]))
    (pairs, (k,)), (timed_pairs, _) = table.labels(pair, missing=True), table.labels([*pair, clock], missing=True)
    if columns.probability is None or timed_pairs.size <= pairs.size:
        return timed_pairs.size > pairs.size
    p = np.nan_to_num(table.numbers(columns.probability, missing=True))
    return bool(np.bincount(k + 1, p).max() > 1.5 * (100 if p.max() > 1.5 else 1))
