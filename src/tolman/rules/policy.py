"""A policy of a few rules in the user's own columns."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tolman.core.advice import is_allowed
from tolman.core.arrays import Array, Floats, Ints
from tolman.core.errors import SettingError, whole
from tolman.core.export import frame
from tolman.core.labels import Labels, Listed, Variables, labels_from_saved
from tolman.core.policy import Policy
from tolman.core.saved import Saved
from tolman.data.labelling import with_booleans
from tolman.data.state_columns import StateColumn, encode_state
from tolman.data.table import Table
from tolman.rules.levels import Amounts, Level
from tolman.rules.tree import Condition, DecisionTree
from tolman.rules.wording import RuleParser, SumColumn, column_text, number_text, quoted, rule_text, simplified

WHEN = "when"
"""The column that has each rule's conditions, in a table of rules."""

POSITION = "position"
"""The column that says what a rule brings up to a level."""

_AMOUNTS = re.compile(r"([1-9]\d{0,6}) from (-?[\d.e+-]+) by ([\d.e+-]+)")


class ListedRule(NamedTuple):
    """If it goes up to a `level`, that decides its action."""

    conditions: list[Condition]
    action: int
    level: Level | None


class RulePolicy(Policy):
    """A small decision tree. Each leaf is a rule, and exactly one rule applies to a state.

    It gives None where a rule has no action, where a mask forbids the action, and for an empty cell that the rules do
    not speak of. Only the columns that the rules use are read. Where actions are amounts, a rule's may be "up to" a
    level: the greatest amount that keeps a variable, or a sum of them, within that level.

    Examples
    --------
    >>> import polars as pl
    >>> rules = pl.DataFrame({"when": ["stock <= 6", "stock > 6"], "action": ["order", "wait"]})
    >>> policy = tolman.load_policy(rules)
    >>> policy({"stock": 2}), policy.act_on({"stock": [2, 9]}).tolist()
    ('order', ['order', 'wait'])
    """

    kind = "rule-policy"

    def __init__(
        self,
        columns: Sequence[StateColumn],
        actions: Labels,
        tree: DecisionTree,
        sums: Sequence[tuple[int, ...]] = (),
        levels: Sequence[Level] = (),
        timed: bool = False,
    ) -> None:
        """The tree numbers `sums` after the columns, and `levels` after the actions. If `timed`, t comes last."""
        self.columns, self.actions, self.tree = list(columns), actions, tree
        self.sums, self.levels, self.timed, self.memoryless = list(sums), list(levels), timed, not timed
        self.amounts = Amounts.of(actions) if levels else None
        self.tested = [*columns, *(SumColumn.of([columns[j] for j in terms]) for terms in sums)]

    def __call__(self, observation: Any, t: int | None = None, mask: ArrayLike | None = None) -> Any:
        n = len(self.columns) - self.timed
        x = encode_state(self.columns[:n], observation, [j for j in self.used if j < n])
        x = np.append(x, self._step(t)) if self.timed else x
        x = self.with_sums(x[None])[0] if self.sums else x
        a = int(self.tree.action[self.tree.leaf_of_one(x)])
        if self.amounts is not None and a >= self.actions.size:
            column, level = self.levels[a - self.actions.size]
            a = int(self.amounts.within(level - x[column]))
        return None if a < 0 or not is_allowed(self.actions, a, mask) else self.actions.label(a)

    def choose(self, x: Floats) -> Ints:
        """The number of each encoded state's action, or -1."""
        x = self.with_sums(x)
        a = self.tree.action[self.tree.leaf_of(x)]
        if self.amounts is not None:
            rows = np.flatnonzero(a >= self.actions.size)
            column, level = np.array(self.levels)[a[rows] - self.actions.size].T
            a[rows] = self.amounts.within(level - x[rows, column.astype(int)])
        return a

    def rule_of(self, x: Floats) -> Ints:
        """The number of each encoded state's rule, or one past the last if an empty cell leaves it with none."""
        node, leaves = self.tree.leaf_of(self.with_sums(x)), self.tree.leaves
        return np.where(self.tree.column[node] < 0, leaves.searchsorted(node), len(leaves))

    def with_sums(self, x: Floats) -> Floats:
        """Encoded states, with a column for each of `tested`."""
        return np.column_stack([x, *(x[:, terms].sum(axis=1) for terms in self.sums)]) if self.sums else x

    def terms(self, column: int) -> tuple[int, ...]:
        """The state's columns that add up to one of `tested`."""
        return (column,) if column < len(self.columns) else self.sums[column - len(self.columns)]

    def with_tree(self, tree: DecisionTree) -> "RulePolicy":
        return RulePolicy(self.columns, self.actions, tree, self.sums, self.levels, self.timed)

    def compact(self) -> "RulePolicy":
        """The same rules, without the levels, the sums and the step t that none of them uses."""
        timed = self.timed and len(self.columns) - 1 in self.used
        n, size = len(self.columns) - (self.timed and not timed), self.actions.size
        options = np.unique(self.tree.action[self.tree.action >= size])
        levels = [self.levels[a - size] for a in options]
        sums = sorted(j for j in {*self.tree.used_columns, *(j for j, _ in levels)} if j >= len(self.columns))
        place = {j: n + k for k, j in enumerate(sums)}
        column = np.array([place.get(j, j) for j in self.tree.column.tolist()])
        action = np.where(self.tree.action >= size, size + np.searchsorted(options, self.tree.action), self.tree.action)
        tree = replace(self.tree, column=column, action=action)
        levels = [Level(place.get(j, j), level) for j, level in levels]
        return RulePolicy(self.columns[:n], self.actions, tree, list(map(self.terms, sums)), levels, timed)

    @functools.cached_property
    def used(self) -> list[int]:
        """The state's columns that the rules read."""
        positions = [rule.level.column for rule in self.listed if rule.level]
        return list(dict.fromkeys(j for column in self.tree.used_columns + positions for j in self.terms(column)))

    @functools.cached_property
    def listed(self) -> list[ListedRule]:
        """The rules in order, without the conditions that others imply."""
        size, actions = self.actions.size, self.tree.action[self.tree.leaves].tolist()
        leaves = zip(self.tree.paths(), actions, strict=True)
        return [ListedRule(simplified(path), a, self.levels[a - size] if a >= size else None) for path, a in leaves]

    @property
    def rules(self) -> pl.DataFrame:
        """A row for each rule: `when` it applies, its `action`, and the `position` if that goes up to a level."""
        return self._table([rule.conditions for rule in self.listed])

    def to_frame(self, most: int | None = None) -> pl.DataFrame:
        """As `rules`, with every test on the way to each. The first row also says what the rules take and give."""
        rules = self._table(list(self.tree.paths()))
        notes = {"columns": ", ".join(quoted(column.name) for column in self.columns)}
        if self.amounts is not None:
            first, step, size = self.amounts
            notes["amounts"] = f"{size} from {number_text(first)} by {number_text(step)}"
        if self.timed:
            notes["step"] = self.columns[-1].name
        blanks = [None] * (rules.height - 1)
        return rules.with_columns(pl.Series(name, [text, *blanks]) for name, text in notes.items())[:most]

    def to_saved(self) -> Saved:
        columns = [column.to_saved() for column in self.columns]
        content = {"columns": columns, "actions": self.actions.to_saved(), "tree": vars(self.tree)}
        return content | {"sums": self.sums, "levels": list(map(tuple, self.levels)), "timed": self.timed}

    @classmethod
    def from_saved(cls, content: Saved) -> Self:
        columns, actions = list(map(StateColumn.from_saved, content["columns"])), labels_from_saved(content["actions"])
        tree, sums = DecisionTree(**content["tree"]), content.get("sums", [])
        levels = [Level(*level) for level in content.get("levels", [])]
        if tree.column.max() >= len(columns) + len(sums) or tree.action.max() >= actions.size + len(levels):
            raise ValueError("its tree does not match its labels")
        return cls(columns, actions, tree, sums, levels, content.get("timed", False))

    @classmethod
    def from_table(cls, table: Table) -> Self:
        """From the columns `when` and `action`, and those others of `to_frame` that the table has."""
        parser = RuleParser(_note(table, "columns"))
        if _note(table, POSITION):
            actions, chosen, levels = _read_levels(table, parser)
        else:
            names = [name for name in table.columns if name == "action" or name.startswith("action_")]
            (actions, (chosen,)), levels = table.labels(names or "action", missing=True), []
            actions = with_booleans(actions)
        for row, (text, a) in enumerate(zip(table.cells(WHEN), chosen.tolist(), strict=True)):
            try:
                parser.add(str(text), a)
            except (ValueError, TypeError):
                form = "always, or conditions such as x <= 2, x > 2, c == 'a' and c not in ['a', 'b'], joined by and"
                raise table.error(row, f"{text!r:.80} is not a rule. A rule is {form}") from None
        columns, tree = parser.finish()
        levels = [Level(parser.place(column), level) for column, level in levels]
        timed = bool(columns) and _note(table, "step") == columns[-1].name
        return cls(columns, actions, tree, parser.sums, levels, timed)

    def _step(self, t: Any) -> int:
        if t is None:
            raise SettingError("These rules depend on time: pass t, from 0.")
        return whole("t", t)

    def _table(self, paths: list[list[Condition]]) -> pl.DataFrame:
        when = [rule_text(path, self.tested) for path in paths]
        if not any(positions := list(map(self._position_text, self.listed))):
            return frame({WHEN: when, **action_columns(self.actions, self.tree.action[self.tree.leaves])})
        return frame({WHEN: when, "action": list(map(self._action_text, self.listed)), POSITION: positions})

    def _position_text(self, rule: ListedRule) -> str | None:
        return column_text(self.tested[rule.level.column]) if rule.level else None

    def _action_text(self, rule: ListedRule) -> str:
        if rule.action < 0:
            return "None"
        amount = f"up to {number_text(rule.level.level)}" if rule.level else str(self.actions.label(rule.action))
        names = self.actions.names if isinstance(self.actions, Variables) else ()
        return f"{names[0]} {amount}" if len(names) == 1 else amount

    def lines(self) -> list[str]:
        """Each rule in words. A position is named unless it is the only variable in use."""
        lines = []
        for rule in self.listed:
            position = f" in {self._position_text(rule)}" if rule.level and len(self.used) > 1 else ""
            lines.append(f"{rule_text(rule.conditions, self.tested)} → {self._action_text(rule)}{position}")
        return lines

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __repr__(self) -> str:
        n, names = len(self.tree.leaves), ", ".join(self.columns[j].name for j in self.used)
        return f"RulePolicy({n} rules on {names})" if n > 1 else f"RulePolicy({self})"


def _note(table: Table, name: str) -> str:
    """The first text in a column, if there is any."""
    return next(filter(None, _texts(table, name)), "") if table.find(name) else ""


def _texts(table: Table, name: str) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in table.cells(name)]


def _read_levels(table: Table, parser: RuleParser) -> tuple[Labels, Ints, list[Level]]:
    """The amounts, each rule's number among them and the levels, and the levels."""
    if not (match := _AMOUNTS.fullmatch(_note(table, "amounts"))):
        raise table.error(0, "a rule that goes up to a level needs a column amounts, such as '21 from 0 by 1'")
    numbers = float(match[2]) + float(match[3]) * np.arange(int(match[1]))
    actions = Listed((numbers.astype(int) if (numbers % 1 == 0).all() else numbers.round(12)).tolist())
    if Amounts.of(actions) is None:
        raise table.error(0, "amounts must be three or more, in ascending order")
    chosen, levels = [], list[Level]()
    for row, (text, position) in enumerate(zip(_texts(table, "action"), _texts(table, POSITION), strict=True)):
        try:
            word = text.split()[-1]
            if "," in word and word == text:  # a spreadsheet gave the amount a decimal comma
                number = float(table.where(np.arange(len(table)) == row).numbers("action")[0])
            else:
                number = float(word)
            if not position:
                chosen.append(int(np.flatnonzero(np.isclose(numbers, number, rtol=1e-9, atol=1e-12))[0]))
            else:
                chosen.append(actions.size + len(levels))
                levels.append(Level(parser.position(position), number))
        except (ValueError, IndexError):
            raise table.error(row, f"{text!r:.80} is neither an amount, nor 'up to 40' with a position") from None
    return actions, np.array(chosen), levels


def is_table_of_rules(table: Table) -> bool:
    """And not a table of states, one of whose columns happens to be called `when`."""
    if not table.find(WHEN) or table.is_empty():
        return False
    return bool(table.cells(WHEN).cast(pl.String).str.contains(r"^always$|[\w`)]\s*!?[<>=]| in [\[(]").any())


def action_labels(actions: Labels, a: Ints) -> Array:
    """The labels of these actions, with None for -1."""
    labels = list(actions)
    if all(isinstance(label, int | float | np.ndarray) for label in labels) and a.min(initial=0) >= 0:
        return np.array(labels).take(a, axis=0)
    return np.fromiter([*labels, None], object)[a]


def action_columns(actions: Labels, a: Ints) -> dict[str, list[Any]]:
    """These actions as `action`, or as several columns `action_…`. They are empty for -1."""
    columns = actions.columns("action", np.arange(actions.size))
    if all(isinstance(label, tuple) and len(label) == 1 for label in actions):  # vectors of one number
        columns = {"action": [label[0] for label in actions]}
    names = [f"action_{name.removeprefix('action_')}" for name in columns] if len(columns) > 1 else ["action"]
    values = (np.fromiter([*(x.tolist() if isinstance(x, np.ndarray) else x), None], object) for x in columns.values())
    return {name: own[a].tolist() for name, own in zip(names, values, strict=True)}
