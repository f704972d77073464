"""A model's rows, with their labels numbered: checked for typos, and joined to a second table of rewards."""

import re
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.core.labels import Listed
from tolman.data import roles
from tolman.data.formulas import Formula
from tolman.data.labelling import compact, look_alikes
from tolman.data.misspellings import misspellings
from tolman.data.model_columns import ModelColumns
from tolman.data.table import Table
from tolman.problems.timing import OutcomeList


class OutcomeRows(NamedTuple):
    """A table's rows, each of which is one outcome."""

    table: Table
    states: Listed
    actions: Listed
    s: Ints
    a: Ints
    s_next: Ints
    ends: Bools | None

    def name_pair(self, k: int) -> str:
        return f"state {self.states[self.s[k]]!r}, action {self.actions[self.a[k]]!r}"

    def transitions(self, which: Ints | slice = slice(None)) -> OutcomeList:
        ends = None if self.ends is None else self.ends[which]
        return OutcomeList(self.states, self.actions, self.s[which], self.a[which], self.s_next[which], ends)


def outcome_rows(table: Table, columns: ModelColumns) -> OutcomeRows:
    """A row with a state and nothing else says that the state is terminal. One that is `done` needs no next state."""
    before, acts, after, ending = columns.state, columns.action, columns.next_state, columns.done
    (states, (s, s_next)), (actions, (a,)) = table.labels(before, after, missing=True), table.labels(acts, missing=True)
    ends = None if ending is None else table.flags(ending)
    declared = s[:0]
    if min(s.min(), a.min(), s_next.min()) < 0:
        real = (s < 0) | table.has_more_than(before)
        declared, table = s[~real], table.where(real)
        s, a, s_next, ends = s[real], a[real], s_next[real], None if ends is None else ends[real]
        s_next = s_next if ends is None else np.where(ends & (s_next < 0), s, s_next)
        for codes, names in ((s, before), (a, acts), (s_next, after)):
            if (codes < 0).any():
                if codes.argmin() == len(s) - 1 and re.search("total|sum", str(table.cells(before[0])[-1]), re.I):
                    raise table.error(len(s) - 1, "this sums up the other rows, and is no outcome. Remove it")
                raise table.error(int(codes.argmin()), f"there is no {' or no '.join(map(repr, names))}")
    rows = OutcomeRows(table, states, actions, s, a, s_next, ends)
    _refuse_typos(rows, declared)
    return rows


def _refuse_typos(rows: OutcomeRows, declared: Ints) -> None:
    """A misspelt state would quietly be terminal, or would take an action away from the state that was meant."""
    acts, reached = np.zeros((2, rows.states.size), np.bool_)
    acts[rows.s] = reached[rows.s_next] = True
    suspects = acts != reached
    suspects[declared] = False
    if not suspects.any():
        return
    pairs = [pair for twins in look_alikes(rows.states) for pair in (twins, twins[::-1])]
    pairs += misspellings(rows.states, suspects & ~acts) + misspellings(rows.states, suspects & acts)
    for odd, usual in pairs:
        if not suspects[odd] or not acts[usual]:
            continue
        if acts[odd]:
            is_typo = not suspects[usual] and not np.isin(rows.a[rows.s == odd], rows.a[rows.s == usual]).any()
        else:
            is_typo = rows.ends is None or not rows.ends[rows.s_next == odd].all()
        if is_typo:
            raise rows.table.error(
                int(((rows.s == odd) | (rows.s_next == odd)).argmax()),
                f"state {rows.states[odd]!r} looks like a typo for {rows.states[usual]!r}. "
                f"If it is a state of its own, add a row with only its name",
            )


def joined_rewards(rows: OutcomeRows, columns: ModelColumns, table: Table, formula: Formula) -> Floats:
    """Each outcome's reward, from a table with a row for each state, each pair or each outcome, and perhaps time."""
    before, acts, after = columns.state, columns.action, columns.next_state
    parts = [(_counterparts(table, before, "state") or roles.required(table, "state", None), rows.states, rows.s)]
    if names := _counterparts(table, acts, "action"):
        parts.append((names, rows.actions, rows.a))
    if names := _counterparts(table, after, "next_state"):
        parts.append((names, rows.states, rows.s_next))
    if columns.time and (time := table.find(columns.time)):
        times, (t,) = rows.table.labels([columns.time])
        parts.append(([time], times, t))
    table = table.only([name for names, _, _ in parts for name in names], formula.columns)
    paid, n = formula.values(table), len(rows.s)
    keys: Ints = np.zeros(n + len(table), np.int64)
    for names, labels, codes in parts:
        own, (theirs,) = table.labels(names)
        renumbering = np.arange(own.size) if own.items == labels.items else np.array(list(map(labels.find, own)))
        keys = compact(keys * np.int64(labels.size + 1) + np.r_[codes, renumbering[theirs]] + 1)[1]
    source = np.full(keys.max() + 1, -1)
    source[keys[n:]] = np.arange(len(table))
    if (repeated := paid[source[keys[n:]]] != paid).any():
        raise table.error(int(repeated.argmax()), "a later row gives the same thing another reward")
    if (unused := (np.bincount(keys[:n], minlength=len(source))[keys[n:]] == 0) & (paid != 0)).any():
        raise table.error(int(unused.argmax()), f"this reward belongs to no row of {rows.table.name}")
    if (unpaid := source[keys[:n]] < 0).any():
        k = int(unpaid.argmax())
        raise rows.table.error(k, f"{table.name} has no reward for this outcome of {rows.name_pair(k)}")
    return paid.take(source[keys[:n]])


def _counterparts(table: Table, names: list[str], role: str) -> list[str]:
    """The second table's columns for those of the first."""
    if all(map(table.find, names)):
        return table.named(names)
    return [*filter(None, [roles.optional(table, role, None)])]
