"""Exact policy evaluation. A policy turns an MDP into a Markov chain, which is solved as a model with no choices.

A policy is given here as `weights`: the probability with which each pair's state takes that pair.
"""

from typing import NamedTuple, cast

import numpy as np

from tolman.core.arrays import Bools, Floats
from tolman.core.errors import ProblemError
from tolman.planning import graph
from tolman.planning.backup import PairRows, rows_of
from tolman.planning.chains import choices_in, pair_weights
from tolman.planning.criteria import Criterion, SolverResult
from tolman.planning.linear_systems import PolicySystem
from tolman.planning.solver import solve_rows, solve_unlisted
from tolman.problems.mdp import MDP, StepMDP


class PolicyValues(NamedTuple):
    """As in a Solution: with a horizon the first step's values, and for average reward a bound on the gain."""

    values: Floats
    bound: float
    gain: float | Floats | None = None


def policy_values(mdp: MDP, policy: object, criterion: Criterion) -> PolicyValues:
    """The values over an infinite horizon of any policy that `choices_in` takes.

    They are ±∞ where it gains or loses for ever, or may meet an infeasible state. It may lack an action only in states
    that it never reaches from the start, and the values that depend on those are NaN.
    """
    is_random = policy is None and isinstance(mdp, StepMDP)
    if is_random and (found := solve_unlisted(cast(StepMDP, mdp), criterion, mdp.minimize, at_random=True)):
        return _signed(found, mdp.minimize)
    taken = choices_in(mdp, policy)
    model = mdp if mdp.stored else mdp.only(taken.s, taken.a)
    is_unlisted = isinstance(model, StepMDP) and model.process.width == 1
    if is_unlisted and (found := solve_unlisted(cast(StepMDP, model), criterion, mdp.minimize)):
        return _signed(found, mdp.minimize)
    weights = pair_weights(model, taken)
    chain = rows_of(model, mdp.minimize).under_mixed_policy(weights * ~mdp.terminal[model.state])
    undefined, feasible = np.where(_may_lack_an_action(mdp, chain), np.nan, 0.0), None
    if mdp.infeasible is not None:
        avoiding = ~graph.reaching(chain, np.append(mdp.infeasible, False))[:-1]
        feasible = avoiding, avoiding  # in a chain, state s has pair s
    values, bound, gain = _signed(solve_rows(chain, mdp, criterion, feasible=feasible), mdp.minimize)
    return PolicyValues(values + undefined, bound, gain)


def _signed(found: SolverResult, minimize: bool) -> PolicyValues:
    sign = -1 if minimize else 1
    return PolicyValues(sign * found.values + 0.0, found.bound, None if found.gain is None else sign * found.gain + 0.0)


def policy_system(mdp: MDP, weights: Floats, discount: float) -> PolicySystem:
    """I − γP for a policy, to be solved for any reward or start. It keeps the self-loops of absorbing states."""
    return PolicySystem(rows_of(mdp).under_mixed_policy(weights), discount)


def occupancy(mdp: MDP, weights: Floats, discount: float, start: Floats | None = None, tol: float = 1e-9) -> Floats:
    """start (I − γP)⁻¹: the discounted visits to each state, to a residual of `tol` times the largest of `start`."""
    start = mdp.start if start is None else start
    return policy_system(mdp, weights, discount).visits(start, tol * float(abs(start).max()))


def _may_lack_an_action(mdp: MDP, chain: PairRows) -> Bools:
    """The states that may lead to one where the policy has no action. It is an error if a start is among them."""
    lacking = graph.terminal_states(chain) & np.append(~mdp.terminal & mdp.acting, False)
    if not lacking.any():
        return np.zeros(mdp.n_states, np.bool_)
    if (met := lacking[:-1] & graph.reachable(chain, mdp.start > 0)).any():
        raise ProblemError(f"The policy has no available action in state {mdp.states[int(met.argmax())]!r}.")
    return graph.reaching(chain, lacking)[:-1]
