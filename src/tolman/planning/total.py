"""Undiscounted total reward.

Loops that pay nothing are merged into one state each, which may stay for good and earn 0. Every other loop must lose
on average, or the total is unbounded. What is left is a stochastic shortest path.
"""

from dataclasses import replace

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.planning import graph
from tolman.planning.backup import Rows
from tolman.planning.bracketing import Bracket, bracket
from tolman.planning.collapsing import collapse
from tolman.planning.components import end_components, may_be_inside
from tolman.planning.criteria import Answer, Request, UnboundedError
from tolman.planning.discounted import solve_discounted
from tolman.planning.gains import component_gains
from tolman.planning.methods import Method, converge
from tolman.planning.search import Search

_ADVICE = "Use a discount below 1, a horizon, or average=True."


def solve_total(rows: Rows, request: Request, initial: Floats | None = None) -> Answer:
    if not (rows.reward[suspects := may_be_inside(rows)] >= 0).any():
        return shortest_path(rows, request, initial, may_loop=bool(suspects.any()))
    component, inside = end_components(rows, suspects)
    if not inside.any():
        return shortest_path(rows, request, initial, may_loop=False)
    free, idling = end_components(rows, inside & (rows.reward == 0))
    if not idling.any():
        _require_bounded(rows, component, inside, request)
        return shortest_path(rows, request, initial)
    may_stay = np.unique(free, return_index=True)[1][int(free.min() < 0) :]
    collapsed = collapse(rows, free, idling, may_stay, np.zeros(len(may_stay)))
    inner = replace(request, state_name=lambda s: request.state_name(int((collapsed.merged == s).argmax())))
    component, inside = end_components(collapsed.rows)
    _require_bounded(collapsed.rows, component, inside, inner)
    found = shortest_path(collapsed.rows, inner, may_loop=bool(inside.any()))
    pairs, owners = rows.listed()
    staying = np.full(len(free), -1)
    staying[owners[idling[pairs]]] = pairs[idling[pairs]]
    return found._replace(values=found.values[collapsed.merged], pair=collapsed.expand(found.pair, staying))


def _require_bounded(rows: Rows, component: Ints, inside: Bools, request: Request) -> None:
    """Refuse a model in which some loop does not lose."""
    pairs, owners = rows.listed()
    paying = np.unique(component[owners[inside[pairs] & (rows.reward[pairs] > 0)]])
    for states, found in component_gains(
        rows, component, inside, paying, replace(request, method_name="auto", tol=0.0)
    ):
        gain, name = float(found.gain or 0), request.state_name(int(states[rows.reward[found.pair].argmax()]))
        if gain > found.bound:
            raise UnboundedError(f"The total is unbounded: from state {name} a policy can gain for ever. {_ADVICE}")
        if gain >= -found.bound:
            raise UnboundedError(
                f"The total has no limit: from state {name} a policy can go round a loop whose gains and losses "
                f"cancel. {_ADVICE}"
            )


def shortest_path(rows: Rows, request: Request, initial: Floats | None = None, may_loop: bool = True) -> Answer:
    """For a model in which every policy that may not end loses without limit.

    A policy met on the way may take too long to end to be evaluated, and leave nonsense behind. Then it starts again
    from the values under a slight discount, where no policy can.
    """
    found = _bracketed(rows, request, initial, may_loop)
    if found.bound < np.inf:
        return found
    near = solve_discounted(rows, 1 - 1e-8, replace(request, method_name="auto"))
    return _bracketed(rows, request, near.values, may_loop)


def _bracketed(rows: Rows, request: Request, initial: Floats | None, may_loop: bool) -> Answer:
    search = Search(rows, 1.0, initial, may_centre=False)
    if may_loop:
        search.safe_pair = graph.approach(rows, resting := graph.resting(rows))
        if (stuck := (search.safe_pair < 0) & ~resting[:-1]).any():
            name = request.state_name(int(stuck.argmax()))
            raise UnboundedError(f"The total is unbounded: from state {name} every policy loses for ever. {_ADVICE}")
    steps = max(1000, 10 * search.n**0.5)  # a guess: the toll of a whole episode must fit within tol
    toll, best = max(request.tol / steps, 8 * search.noise), Bracket(np.inf, search.v[:-1], search.pair)
    while True:
        toll = _converge_with_toll(search, rows.reward, request.method, toll)
        noise = search.noise
        at_floor, last = toll <= 4e3 * noise, toll <= 16 * noise or search.spread > toll / 4
        best = min(bracket(search, rows.reward, toll, request.tol), best, key=lambda found: found.bound)
        if best.bound <= request.tol or last:
            return Answer(best.values, best.pair, best.bound, request.name_used(search), search.iterations, at_floor)
        toll = max(toll * min(0.25, request.tol / best.bound / 4), toll / 1000, 8 * noise)


def _converge_with_toll(search: Search, reward: Floats, method: Method, toll: float) -> float:
    """Solve the model with a toll on every step, which is raised if rounding would swamp it. Returns the toll.

    Without one, a policy that ties with the best but takes an astronomical time to end would do as well as any.
    """
    while True:
        search.change_problem(1.0, reward - toll)
        converge(search, method, lambda: toll / 4)  # noqa: B023
        if toll >= 4 * search.noise:
            return toll
        toll = 8 * search.noise
