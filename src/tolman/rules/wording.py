"""Rules as text, such as `age > 40 and (region in ['north', 'east'] or region is empty)`, and back."""

import ast
import keyword
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from tolman.data.state_columns import StateColumn
from tolman.rules.tree import NO, NO_ACTION, YES, Condition, DecisionTree, TreeNode

ALWAYS = "always"

_TEXT_OR_NAME = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`((?:[^`]|``)+)`|([^\W\d]\w*)""")
_WORDS = ("and", "or", "in", "not", "is", "empty", "True", "False")


@dataclass(frozen=True)
class SumColumn(StateColumn):
    """A sum of a state's variables, such as an inventory position. Its name is already as a rule writes it."""

    @classmethod
    def of(cls, terms: Sequence[StateColumn]) -> "SumColumn":
        return cls(" + ".join(quoted(term.name) for term in terms))


def column_text(column: StateColumn) -> str:
    return column.name if isinstance(column, SumColumn) else quoted(column.name)


def number_text(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def rule_text(path: Sequence[Condition], columns: Sequence[StateColumn]) -> str:
    return " and ".join(_condition_text(condition, columns[condition.column]) for condition in path) or ALWAYS


def simplified(path: Sequence[Condition]) -> list[Condition]:
    """The same rule, column by column, with only the tightest lower and upper bounds, or one test of labels."""
    conditions: list[Condition] = []
    for column in dict.fromkeys(each.column for each in path):
        own = [each for each in path if each.column == column]
        lower, upper = ([each for each in own if not each.members and each.holds == side] for side in (False, True))
        kept = sorted(lower)[-1:] + sorted(upper)[:1] + _joined([each for each in own if each.members])
        or_empty = all(each.or_empty for each in own)
        conditions += dict.fromkeys(each._replace(or_empty=or_empty) for each in kept)
    return conditions


def _joined(tests: list[Condition]) -> list[Condition]:
    """Tests of one column's labels as one, unless no label passes them all."""
    wanted = [set(each.members) for each in tests if each.holds]
    barred = {k for each in tests if not each.holds for k in each.members}
    members = set.intersection(*wanted) - barred if wanted else barred
    return [tests[0]._replace(members=tuple(sorted(members)), holds=bool(wanted))] if members else tests


def quoted(name: str) -> str:
    """A column's name, in backticks unless it is a plain word."""
    is_plain = name.isidentifier() and not keyword.iskeyword(name) and name not in _WORDS
    return name if is_plain else f"`{name.replace('`', '``')}`"


def _condition_text(condition: Condition, column: StateColumn) -> str:
    name = column_text(column)
    if column.labels is None:
        text = f"{name} {'<=' if condition.holds else '>'} {number_text(condition.threshold)}"
    else:
        labels = [column.labels[k] for k in condition.members]
        labels = [label if isinstance(label, int | float | tuple) else str(label) for label in labels]
        if len(labels) == 1:
            text = f"{name} {'==' if condition.holds else '!='} {labels[0]!r}"
        else:
            text = f"{name} {'in' if condition.holds else 'not in'} {labels!r}"
    return f"({text} or {name} is empty)" if condition.or_empty else text


class RuleParser:
    """Reads rules one by one. The tree gives the action of the first rule that applies."""

    def __init__(self, names: str = "") -> None:
        """The state's columns are the `quoted` names in this text, and then any others that the rules name."""
        self._names: list[str] = []
        _TEXT_OR_NAME.sub(self._numbered, names)
        self._labels: dict[int, list[Hashable] | None] = {}
        self.sums: list[tuple[int, ...]] = []
        self._rules: list[tuple[list[Condition], int]] = []

    def add(self, text: str, action: int) -> None:
        """Raises ValueError if the text is no rule."""
        if text.strip() == ALWAYS:
            self._rules.append(([], action))
            return
        whole = self._parsed(text)
        parts = whole.values if isinstance(whole, ast.BoolOp) and isinstance(whole.op, ast.And) else [whole]
        self._rules.append(([self._condition(part) for part in parts], action))

    def position(self, text: str) -> int:
        """The column of a variable or a sum, to be passed through `place` once all the rules are read."""
        return self._numeric(self._parsed(text))

    def place(self, column: int) -> int:
        """Sums come after the variables. Until those are all known, sum k is column -1 - k."""
        return column if column >= 0 else len(self._names) - 1 - column

    def finish(self) -> tuple[list[StateColumn], DecisionTree]:
        labels = (self._labels.get(j) for j in range(len(self._names)))
        columns = [
            StateColumn(name, tuple(own) if own else None) for name, own in zip(self._names, labels, strict=True)
        ]
        rules = [([each._replace(column=self.place(each.column)) for each in path], a) for path, a in self._rules]
        return columns, DecisionTree.of(_subtree(rules))

    def _parsed(self, text: str) -> ast.expr:
        try:
            return ast.parse(_TEXT_OR_NAME.sub(self._numbered, text.strip()), mode="eval").body
        except SyntaxError:
            raise ValueError(text) from None

    def _numeric(self, part: ast.expr) -> int:
        if len(terms := self._terms(part)) == 1:
            return terms[0]
        if terms not in self.sums:
            self.sums.append(terms)
        return -1 - self.sums.index(terms)

    def _terms(self, part: ast.expr) -> tuple[int, ...]:
        match part:
            case ast.BinOp(left, ast.Add(), right):
                return self._terms(left) + self._terms(right)
            case ast.Name(name) if name.startswith("_") and self._labels.setdefault(int(name[1:]), None) is None:
                return (int(name[1:]),)
        raise ValueError(ast.unparse(part))

    def _numbered(self, match: re.Match[str]) -> str:
        """A column's name as `_` and its number, which Python can parse."""
        is_exponent = match.start() > 0 and match.string[match.start() - 1].isdigit()
        if match[1] is None and (match[2] is None or match[2] in _WORDS or is_exponent):
            return match[0]
        if (name := match[2] or match[1].replace("``", "`")) not in self._names:
            self._names.append(name)
        return f"_{self._names.index(name)}"

    def _condition(self, part: ast.expr) -> Condition:
        match part:
            case ast.BoolOp(ast.Or(), [ast.Compare() as test, ast.Compare(tested, [ast.Is()], [ast.Name("empty")])]):
                if ast.dump(tested) == ast.dump(test.left):
                    return self._condition(test)._replace(or_empty=True)
            case ast.Compare(tested, [ast.LtE() | ast.Gt() as sign], [bound]):
                j, threshold = self._numeric(tested), ast.literal_eval(bound)
                if isinstance(threshold, int | float):
                    return Condition(j, float(threshold), holds=isinstance(sign, ast.LtE))
            case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn() as sign], [listing]):
                j, named = int(name[1:]), ast.literal_eval(listing)
                named = named if isinstance(sign, ast.In | ast.NotIn) else [named]
                if (labels := self._labels.setdefault(j, [])) is not None and isinstance(named, list | tuple) and named:
                    labels += [label for label in dict.fromkeys(named) if label not in labels]
                    members = tuple(sorted(map(labels.index, named)))
                    return Condition(j, members=members, holds=isinstance(sign, ast.Eq | ast.In))
        raise ValueError(ast.unparse(part))


def _subtree(rules: list[tuple[list[Condition], int]]) -> TreeNode:
    """Test the first rule's first condition, and go on with what remains of each rule on either side."""
    if not rules or not rules[0][0]:
        return TreeNode(rules[0][1] if rules else NO_ACTION)
    first = rules[0][0][0]
    test = first._replace(holds=True, or_empty=False)

    def is_same(condition: Condition) -> bool:
        return condition._replace(holds=True, or_empty=False) == test

    def takes_empty(path: list[Condition]) -> bool:
        return all(each.or_empty for each in path if each.column == test.column)

    def given(answer: bool) -> TreeNode:
        """Where empty cells go this way too, a condition that tells them from the other cases is still open."""
        remaining = []
        for path, action in rules:
            settled = [each for each in path if is_same(each)]
            if answer == empty_answer:
                settled = [each for each in settled if each.or_empty == (each.holds == answer)]
            if all(each.holds == answer for each in settled):
                remaining.append(([each for each in path if each not in settled], action))
        return _subtree(remaining)

    empty_answer = (
        first.holds == first.or_empty if first.or_empty or any(takes_empty(path) for path, _ in rules) else None
    )
    empty_side = None if empty_answer is None else YES if empty_answer else NO
    return TreeNode(NO_ACTION, test, (given(True), given(False)), empty_side)
