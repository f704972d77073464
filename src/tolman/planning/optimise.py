"""Solves any model that a user can give: with steps of one length or not, and with limits on its measures or none."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tolman.core.arrays import Floats
from tolman.core.policy import StochasticPolicy
from tolman.planning import solver
from tolman.planning.chains import choices_in
from tolman.planning.constrained import solve_constrained
from tolman.planning.criteria import Criterion
from tolman.planning.evaluation import PolicyValues, policy_values
from tolman.planning.finite_horizon import horizon_values, solve_horizon
from tolman.planning.must_end import dead_ends
from tolman.planning.semi_markov import uniformised
from tolman.planning.solution import Solution
from tolman.problems.mdp import MDP


def optimise(
    mdp: MDP,
    criterion: Criterion,
    limits: Mapping[str, float],
    *,
    tol: float | None,
    minimize: bool,
    method: str,
    initial: Floats | None = None,
) -> Solution:
    """`initial` holds values to start from, such as those of a similar model."""
    if criterion.must_end and (trapped := dead_ends(mdp)).any():
        kept = ~trapped[mdp.state]
        infeasible = trapped if mdp.infeasible is None else trapped | mdp.infeasible
        model = replace(mdp.only(mdp.state[kept], mdp.action[kept]), infeasible=infeasible)
        if criterion.terminal is not None:
            worst = np.inf if minimize else -np.inf
            criterion = replace(criterion, terminal=np.where(trapped, worst, criterion.terminal))
        return replace(optimise(model, criterion, limits, tol=tol, minimize=minimize, method=method), mdp=mdp)
    if mdp.timing is None:
        if limits:
            mdp = with_feasible_start(mdp, criterion, minimize)
            return solve_constrained(mdp, criterion, limits, tol, minimize, method)
        best = solver.solve(mdp, criterion, tol=tol, minimize=minimize, method=method, initial=initial)
        return replace(best, mdp=with_feasible_start(mdp, criterion, minimize, best.values)) if mdp.stages else best
    even = uniformised(mdp, criterion)
    initial = None if initial is None else initial / even.step
    best = optimise(even.mdp, even.criterion, limits, tol=tol, minimize=minimize, method=method, initial=initial)
    randomised = None
    if isinstance(best.policy, StochasticPolicy):
        randomised = StochasticPolicy(mdp.states, mdp.actions, np.zeros((mdp.n_states, mdp.n_actions)))
        s, a, p = even.by_decision(choices_in(even.mdp, best.policy))
        randomised.probabilities[s, a] = p
    values = best.values * even.step if isinstance(best.gain, float) else best.values
    return replace(best, mdp=mdp, criterion=criterion, _values=values, _randomised=randomised)


def with_feasible_start(mdp: MDP, criterion: Criterion, minimize: bool, optimal: Floats | None = None) -> MDP:
    """Where a model varies with time, the horizon decides which states are feasible, and so its default start."""
    if mdp.stages is None or mdp.given_start is not None:
        return mdp
    start = mdp.start * np.isfinite(solve_horizon(mdp, criterion, minimize).values[0] if optimal is None else optimal)
    return replace(mdp, given_start=start / start.sum()) if start.any() and (start != mdp.start).any() else mdp


def values_of(mdp: MDP, policy: object, criterion: Criterion) -> PolicyValues:
    """Exact evaluation, of any policy that `chains.choices_in` takes."""
    if criterion.kind == "finite-horizon":
        return PolicyValues(*horizon_values(mdp, policy, criterion))
    if mdp.timing is None:
        return policy_values(mdp, policy, criterion)
    even = uniformised(mdp, criterion)
    found = policy_values(even.mdp, even.by_time(choices_in(mdp, policy)), even.criterion)
    return found._replace(values=found.values * even.step) if isinstance(found.gain, float) else found
