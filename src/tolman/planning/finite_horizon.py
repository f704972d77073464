"""A finite horizon, by backward induction. The only error is rounding.

After the last step each state is worth its terminal value, or 0. A terminal state waits for that value, and an outcome
that ends the episode forgoes it.
"""

import functools

import numpy as np

from tolman.core.arrays import Floats, require_memory
from tolman.core.errors import ProblemError, SettingError
from tolman.core.progress import progress
from tolman.jit.threads import over_ranges
from tolman.planning.backup import rounding, rows_of, sweep
from tolman.planning.behaviour import Behaviour
from tolman.planning.chains import actions_of, chains_at, stage, steps_covered
from tolman.planning.criteria import Criterion, SolverResult
from tolman.planning.vectors import max_norm
from tolman.problems.mdp import MDP, StepMDP


def solve_horizon(mdp: MDP, criterion: Criterion, minimize: bool) -> SolverResult:
    """Maximises. The result has a row for each step, and in place of pairs their actions, since pairs may vary.

    After the last step no action is needed, so a state is then infeasible only if its terminal value says so.
    """
    if isinstance(mdp, StepMDP):
        from tolman.planning.steps import induct  # which loads Numba's compiler

        return induct(mdp.process, mdp.varies, criterion, minimize)
    n, gamma, horizon = mdp.n_states, criterion.discount, criterion.horizon
    assert horizon is not None
    require_memory(f"A policy for {horizon:,} steps and {n:,} states", 40 * horizon * n)
    v, pair, bound = np.zeros((horizon + 1, n + 1)), np.empty((horizon, n), np.int64), 0.0
    if criterion.terminal is not None:
        v[-1, :n] = -criterion.terminal if minimize else criterion.terminal
    model, size = stage(mdp, horizon - 1), _finite_size(v[-1])
    rows, waiting = rows_of(model, minimize), np.flatnonzero(model.terminal)
    may_be_stuck = mdp.stages is not None or mdp.infeasible is not None or np.isinf(v[-1]).any()
    with progress("Solving", horizon) as show:
        for t in reversed(range(horizon)):
            if stage(mdp, t) is not model:
                model = stage(mdp, t)
                rows, waiting = rows_of(model, minimize), np.flatnonzero(model.terminal)
            over_ranges(functools.partial(sweep, rows, v[t + 1], gamma, v[t], pair[t]), n, len(rows.probability))
            size_after, size = size, max_norm(v[t])
            bound = gamma * bound + rounding(rows.longest, max(size, size_after))
            if may_be_stuck:
                v[t, :n][pair[t] < 0] = -np.inf
            if len(waiting):
                v[t, waiting] = gamma * v[t + 1, waiting] if gamma else 0.0
                size = max(size, _finite_size(v[t, waiting]))
            show(horizon - t)
    if mdp.stages is None:
        choice = actions_of(mdp, pair)
    else:
        choice = np.array([actions_of(stage(mdp, t), pair[t]) for t in range(horizon)])
        v[0, :n][model.terminal & ~mdp.terminal & (choice[0] < 0)] = np.nan  # states that arise only later
    return SolverResult(v[:-1, :-1], choice, bound, "backward-induction", horizon, True)


def horizon_values(mdp: MDP, policy: object, criterion: Criterion, every_step: bool = False) -> tuple[Floats, float]:
    """A policy's values at the first step or at each, and their bound. They are NaN where it may lack an action."""
    gamma, horizon = criterion.discount, criterion.horizon
    assert horizon is not None
    if horizon > (covered := steps_covered(policy) or horizon):
        raise SettingError(f"The policy covers {covered:,} steps, and the horizon is {horizon:,}.")
    v, bound = np.append(np.zeros(mdp.n_states) if criterion.terminal is None else criterion.terminal, 0.0), 0.0
    steps, kept = range(horizon - 1, -1, -1), []
    for t, chain in zip(steps, chains_at(mdp, policy, steps), strict=True):
        after = v if gamma else np.zeros(len(v))
        v = chain.backed_up(after, gamma)
        bound = gamma * bound + rounding(chain.longest, max(_finite_size(v), _finite_size(after)))
        if len(idle := np.flatnonzero(~chain.acting)):
            model = stage(mdp, t)
            v[idle] = np.where(model.terminal[idle], gamma * after[idle], np.nan)
            if chain.model.infeasible is not None:
                v[:-1][chain.model.infeasible] = np.inf if mdp.minimize else -np.inf
        if every_step:
            kept.append(v[:-1])
    if np.isnan(v[:-1][mdp.start > 0]).any():
        raise _lacking_an_action(mdp, policy, horizon)
    return np.array(kept[::-1]) if every_step else v[:-1], bound


def _finite_size(v: Floats) -> float:
    return float(abs(v).max(initial=0.0, where=np.isfinite(v)))


def _lacking_an_action(mdp: MDP, policy: object, horizon: int) -> ProblemError:
    """Names the first state that the policy reaches and has no action for."""
    for t, (chain, x) in enumerate(Behaviour(mdp, Criterion.summed(1.0, horizon), policy).steps()):
        if (lacking := (x > 0) & ~chain.acting & ~stage(mdp, t).terminal).any():
            state = mdp.states[int(lacking.argmax())]
            return ProblemError(f"The policy has no available action in state {state!r}, which it reaches at step {t}.")
    return ProblemError("The policy has no available action in some state that it reaches.")
