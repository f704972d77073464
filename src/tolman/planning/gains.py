"""The best long-run average reward, where that is the same from every state.

For any v, if Tv − v lies from `low` to `high` at γ = 1, then so do the best gain and the greedy policy's (Odoni).
Such a v is found as the values of a discount close enough to 1, which periodic chains and bad policies also have.
"""

from collections.abc import Iterator

import numpy as np

from tolman.core.arrays import Bools, Ints
from tolman.planning.backup import Rows
from tolman.planning.criteria import Answer, Request
from tolman.planning.methods import converge, linear_programming, policy_iteration
from tolman.planning.search import Search
from tolman.planning.vectors import magnitude

_LEAST_IMPATIENCE = 2.0**-50


def solve_single_gain(rows: Rows, request: Request) -> Answer:
    """The values are relative ones, and the bound is the gain's."""
    search, impatience, method = Search(rows, 1 - 1e-3), 1e-3, request.method
    while True:
        converge(search, method, lambda: request.tol / 2)
        search.change_problem(1.0)
        bound = search.spread + search.noise
        at_floor = bound <= 1e3 * search.noise
        if bound <= max(request.tol, 4 * search.noise) or impatience == _LEAST_IMPATIENCE:
            break
        impatience = max(
            min(impatience / 10, request.tol / (8 * magnitude(search.v))), impatience / 1e4, _LEAST_IMPATIENCE
        )
        search.change_problem(1 - impatience)
        method = policy_iteration if method is linear_programming else method  # HiGHS cannot tell this γ from 1
    gain = (search.low + search.high) / 2 if search.centred else 0.0
    return Answer(search.v[:-1], search.pair, bound, request.name_used(search), search.iterations, at_floor, gain)


def component_gains(
    rows: Rows, component: Ints, inside: Bools, wanted: Ints, request: Request
) -> Iterator[tuple[Ints, Answer]]:
    """For each wanted end component: its states, and the best average that can be had without leaving it."""
    pairs, owners = rows.listed()
    pairs, owners = pairs[inside[pairs]], owners[inside[pairs]]
    by_component = np.argsort(component[owners], kind="stable")
    pairs, owners = pairs[by_component], owners[by_component]
    first = np.searchsorted(component[owners], np.arange(component.max() + 2))
    members = [np.unique(owners[first[c] : first[c + 1]]) for c in wanted]
    local = np.zeros(len(component) + 1, np.uint32)
    for states in members:
        local[states] = np.arange(len(states))
    rows = rows._replace(next_state=local[rows.next_state], may_sink=False, banded=False)
    for c, states in zip(wanted, members, strict=True):
        own = slice(first[c], first[c + 1])
        found = solve_single_gain(rows.taking(pairs[own], local[owners[own]], len(states)), request)
        yield states, found._replace(pair=pairs[own][found.pair])
