"""What a policy does in a log's states, as tables for people to read."""

from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from tolman.core.arrays import Floats, Ints
from tolman.core.export import frame
from tolman.offline.log import Log
from tolman.rules.policy import WHEN, RulePolicy, action_columns
from tolman.rules.wording import ALWAYS


class Decisions(NamedTuple):
    """Each state's chance of each action. With the chance that is left, practice goes on."""

    chances: Floats
    rules: RulePolicy | None = None  # what made them, if it has the log's own columns or some of them

    @classmethod
    def of(cls, log: Log, choice: Ints, rules: RulePolicy | None = None) -> Self:
        """From each state's action, or -1."""
        return cls((choice[:, None] == np.arange(log.actions.size)).astype(float), rules)

    @property
    def choice(self) -> Ints:
        """Each state's likeliest action, or -1."""
        return np.where(self.chances.any(axis=1), self.chances.argmax(axis=1), -1)


def rule_table(log: Log, decisions: Decisions, gains: Floats) -> pl.DataFrame:
    """A row for each rule that gives an action. `gains` has each held-out step's part of the gain."""
    steps, choice = log.steps, decisions.choice
    rule, conditions = _rules(log, decisions)
    action = np.full(len(conditions), -1)
    own, n = rule[steps.s], len(conditions)
    action[own] = choice[steps.s]
    applies = np.bincount(own, minlength=n)
    actions = action_columns(log.actions, action)
    if decisions.rules is not None and decisions.rules.levels:  # a rule's amount then depends on the state
        actions = {"action": [*decisions.rules.rules["action"].cast(pl.String), None]}
    table = frame(
        {
            WHEN: conditions,
            **actions,
            "steps": applies,
            "share": applies / len(own),
            "action_steps": np.bincount(own[steps.a == choice[steps.s]], minlength=n),
            "gain": np.bincount(own[log.held_out], gains, n),
        }
    )
    return table.filter(action >= 0).sort("gain", descending=True, maintain_order=True)


def _rules(log: Log, decisions: Decisions) -> tuple[Ints, list[str]]:
    """Each state's rule, and when each rule applies. Any other policy gets a rule for each of its actions."""
    choice = decisions.choice
    if (policy := decisions.rules) is not None:
        return policy.rule_of(log.encoded_for(policy.columns, policy.used)), [*policy.rules[WHEN], "a cell is empty"]
    if (choice[log.steps.s] == choice[log.steps.s[0]]).all():
        return np.zeros(len(choice), np.int64), [ALWAYS]
    if log.table is None or not _is_alike(log.table.row[log.steps.s], choice[log.steps.s]):
        return choice + 1, ["the policy chooses it"] * (log.actions.size + 1)
    states, names = log.table.states, log.table.states.names
    labels: Any = states.items if len(names) > 1 else zip(states.items)
    return log.table.row, [" and ".join(map(_condition, names, label)) for label in labels]


def _is_alike(group: Ints, values: Ints) -> bool:
    some = np.zeros(group.max() + 1, values.dtype)
    some[group] = values
    return bool((some[group] == values).all())


def _condition(name: str, label: object) -> str:
    if isinstance(label, str) and label.startswith("[") and label.endswith(")"):
        return f"{name} in {label}"
    return f"{name} is empty" if label is None else f"{name} == {label!r}"


def change_table(log: Log, decisions: Decisions) -> pl.DataFrame:
    """A row for each change in a state of the log's table, with those that alter most decisions first."""
    assert log.table is not None
    (states, row), steps, n_actions = log.table, log.steps, log.actions.size
    pairs = row[steps.s] * np.int64(n_actions) + steps.a
    seen = np.bincount(pairs, minlength=states.size * n_actions).reshape(-1, n_actions)
    s, a = np.nonzero(decisions.chances)
    s, a = np.divmod(np.unique(row[s] * np.int64(n_actions) + a), n_actions)
    altered = seen.sum(axis=1)[s] - seen[s, a]
    order = np.argsort(-altered, kind="stable")[: np.count_nonzero(altered)]
    s, a = s[order], a[order]
    usual, total = seen[s].argmax(axis=1), seen[s].sum(axis=1)
    facts: dict[str, Any] = {
        "action": [log.actions.items[b] for b in a.tolist()],
        "action_steps": seen[s, a],
        "state_steps": total,
        "usual_action": [log.actions.items[b] for b in usual.tolist()],
        "usual_share": seen[s, usual] / total,
    }
    labels = {f"state_{name}" if name in facts else name: x for name, x in states.columns("state", s).items()}
    return frame(labels | facts)
