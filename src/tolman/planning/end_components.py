"""End components: the largest sets of states in which some policy can stay for ever and reach every member."""

import numpy as np

from tolman.core.arrays import Bools, Ints
from tolman.jit.compiled import hot_kernel, kernel
from tolman.planning.backup import PairRows
from tolman.planning.components import strong_components
from tolman.problems.feasibility import feasible_pairs


def end_components(rows: PairRows, allowed: Bools | None = None) -> tuple[Ints, Bools]:
    """Using only `allowed` pairs: a number for each state's component, or -1, and which pairs stay within theirs."""
    n, (pairs, owners) = len(rows.first_pair), rows.all_pairs()
    inside, owner = np.zeros(len(rows.reward), np.bool_), np.zeros(len(rows.reward), np.int64)
    inside[pairs], owner[pairs] = True if allowed is None else allowed[pairs], owners
    loops = inside & _staying(rows, owner, np.arange(n + 1))  # set aside, as they join no states together
    inside &= ~loops
    all_leave = _drop_leaving_pairs(rows, inside, np.bincount(owner[inside], minlength=n + 1))
    component = np.arange(n + 1) if all_leave else _split(rows, owner, inside)
    inside |= loops
    used = np.bincount(component[owner[inside]], minlength=n + 1) > 0
    return np.where(used, used.cumsum() - 1, -1)[component[:-1]], inside


def surely_reaching(rows: PairRows, targets: Bools) -> tuple[Bools, Bools]:
    """The states from which some policy reaches a target with probability 1, and the pairs that keep to them.

    With each end component as one state, the others are those that cannot avoid a component that has no way out.
    """
    n, (pairs, owners) = len(rows.first_pair), rows.all_pairs()
    onward = np.zeros(len(rows.reward), np.bool_)
    onward[pairs] = ~targets[owners]
    component, inside = end_components(rows, onward)
    group = np.append(np.where(component < 0, np.arange(n), n + 1 + component), n)
    leaving, _, owners = rows.only_pairs(onward & ~inside)
    moves, owners = leaving.packed(), group[owners]
    is_target = np.bincount(group[targets], minlength=group.max() + 1) > 0
    trapped = ~is_target & (np.bincount(owners, minlength=len(is_target)) == 0)
    kept = feasible_pairs(owners, np.r_[0, moves.last_outcome], group[moves.next_state], None, trapped)
    sure = (is_target | (np.bincount(owners[kept], minlength=len(is_target)) > 0))[group]
    return sure, ~rows.may_lead_to(~sure)


def may_be_inside(rows: PairRows) -> Bools:
    """A superset of the pairs of the end components, found quickly."""
    inside = np.zeros(len(rows.reward), np.bool_)
    inside[rows.all_pairs()[0]] = True
    _drop_leaving_pairs(rows, inside, np.append(rows.last_pair - rows.first_pair, 0))
    return inside


def _split(rows: PairRows, owner: Ints, inside: Bools) -> Ints:
    """Drop the pairs that may leave their strongly connected component, until none does. Returns those components."""
    n = len(rows.first_pair)
    while True:
        pairs = np.flatnonzero(inside)
        components = strong_components(rows.with_pairs(pairs, owner[pairs], n))
        assert components is not None
        component = components.numbers()
        if (staying := _staying(rows, owner, component)[pairs]).all():
            return component
        inside[pairs], pairs = False, pairs[staying]
        moves = rows.with_pairs(pairs, owner[pairs], n).packed()
        emptied = moves.first_pair == moves.last_pair
        inside[pairs] = feasible_pairs(owner[pairs], np.r_[0, moves.last_outcome], moves.next_state, None, emptied)


@kernel
def _staying(rows: PairRows, owner: Ints, group: Ints) -> Bools:
    """The pairs that surely lead to their own state's group."""
    staying = np.empty(len(owner), np.bool_)
    for k in range(len(owner)):
        j, last = rows.outcomes(k)
        while j < last and group[rows.next_state[j]] == group[owner[k]]:
            j += 1
        staying[k] = j == last
    return staying


@hot_kernel
def _drop_leaving_pairs(rows: PairRows, inside: Bools, left: Ints) -> bool:
    """Drop pairs that may lead to a state with none left, for a few sweeps. Returns whether all are gone.

    In most models that always end this looks at each pair about once, and spares building the graph.
    """
    n = len(rows.first_pair)
    for sweep in range(4):
        remaining = 0
        for i in range(n):
            s = n - 1 - i if sweep % 2 == 0 else i
            for k in range(*rows.pairs(s)):
                first, last = rows.outcomes(k)
                while inside[k] and last > first:
                    last -= 1
                    if left[rows.next_state[last]] == 0:
                        inside[k] = False
                        left[s] -= 1
            remaining += left[s]
        if remaining == 0:
            return True
    return False
