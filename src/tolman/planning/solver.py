"""Solves a model under any criterion, or says why the tolerance cannot be met."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.core.errors import ConvergenceError, pick
from tolman.planning.average import solve_average, typical_size
from tolman.planning.backup import PairRows, rows_of
from tolman.planning.chains import actions_of
from tolman.planning.criteria import Criterion, SolverOptions, SolverResult, UnboundedError
from tolman.planning.discounted import solve_discounted
from tolman.planning.finite_horizon import solve_horizon
from tolman.planning.methods import METHODS
from tolman.planning.must_end import solve_proper
from tolman.planning.restriction import solve_among
from tolman.planning.solution import Solution, start_value
from tolman.planning.ties import ending_soonest
from tolman.planning.total import solve_total
from tolman.planning.vectors import max_norm
from tolman.problems.mdp import MDP, StepMDP

DEFAULT_TOL = 1e-6


def solve(
    mdp: MDP,
    criterion: Criterion,
    *,
    tol: float | None = None,
    minimize: bool = False,
    method: str = "auto",
    initial: Floats | None = None,
) -> Solution:
    """`initial` holds values to start from, such as those of a similar model."""
    pick("method", method, METHODS)
    initial = -initial if minimize and initial is not None else initial
    if criterion.kind == "finite-horizon":
        found = solve_horizon(mdp, criterion, minimize)
        if tol is not None and not found.bound <= tol:
            raise ConvergenceError(_shortfall(found.bound, tol, True, method))
        choice, first_values = found.pair, found.values[0]
    elif isinstance(mdp, StepMDP) and (unlisted := solve_unlisted(mdp, criterion, minimize, tol, method, initial)):
        found, choice, first_values = unlisted, unlisted.pair, unlisted.values
    else:
        found = solve_rows(rows_of(mdp, minimize), mdp, criterion, tol, method, initial)
        choice, first_values = actions_of(mdp, found.pair), found.values
    if not max_norm(first_values) < np.inf:
        _require_finite_start(mdp, criterion, first_values)
    values = 0.0 - found.values if minimize else found.values
    gain = 0.0 - found.gain if minimize and found.gain is not None else found.gain
    return Solution(mdp, criterion, found.bound, found.method, found.iterations, minimize, gain, values, choice)


def solve_rows(
    rows: PairRows,
    mdp: MDP,
    criterion: Criterion,
    tol: float | None = None,
    method: str = "auto",
    initial: Floats | None = None,
    feasible: tuple[Bools, Bools] | None = None,
) -> SolverResult:
    """Maximise over an infinite horizon and `rows`, which are those of `mdp` or of a policy's chain in it.

    `feasible` marks the states and the pairs of `rows` that can avoid every infeasible state: by default the model's.
    """
    if feasible is None and mdp.infeasible is not None:
        feasible = mdp.feasible_states, mdp.feasible_pairs

    def solve_with(options: SolverOptions) -> SolverResult:
        solve = functools.partial(_solve_infinite_horizon, criterion, options)
        found = solve(rows, initial) if feasible is None else solve_among(rows, *feasible, solve, initial)
        if criterion.kind == "average" and not isinstance(found.gain, float):
            return found._replace(gain=found.values)
        ties_matter = criterion.kind == "total" and (found.free_loops or mdp.time_limit)
        return ending_soonest(rows, found, options.tol) if ties_matter else found

    return _within_tolerance(
        solve_with, mdp, tol, method, max_norm(rows.reward), lambda pair: rows.reward[pair[pair >= 0]]
    )


def solve_unlisted(
    mdp: StepMDP,
    criterion: Criterion,
    minimize: bool,
    tol: float | None = None,
    method: str = "auto",
    initial: Floats | None = None,
    at_random: bool = False,
) -> SolverResult | None:
    """The same for a model of steps, with actions in place of pairs. None if the job needs it listed in full."""
    from tolman.planning import steps  # which loads Numba's compiler

    def solve_with(options: SolverOptions) -> SolverResult:
        return steps.solve_steps(mdp.process, criterion, options, minimize, initial, at_random)

    best_rewards = mdp.process.survey(minimize).best[mdp.acting]
    try:
        # The best rewards may all be 0 where the others are not.
        return _within_tolerance(solve_with, mdp, tol, method, max_norm(best_rewards) or 1.0, lambda _: best_rewards)
    except steps.NeedsListingError:
        return None


def _within_tolerance(
    solve_with: Callable[[SolverOptions], SolverResult],
    mdp: MDP,
    tol: float | None,
    method: str,
    largest_reward: float,
    rewards_of_policy: Callable[[Ints], Floats],
) -> SolverResult:
    """With no `tol`, a bound that only rounding keeps above the default is accepted, unless it exceeds the answer."""

    def answer() -> float:
        return abs(start_value(mdp, abs(found.values), found.gain))

    wanted = DEFAULT_TOL * min(largest_reward, 1.0) if tol is None else tol
    found = solve_with(SolverOptions(wanted, method))
    if tol is None and 0 < answer() < found.bound <= wanted:
        found = min(found, solve_with(SolverOptions(answer() / 1000, method)), key=lambda each: each.bound)
    if found.bound <= wanted:
        return found
    if not (tol is None and found.rounding_limited and math.isfinite(found.bound)):
        raise ConvergenceError(_shortfall(found.bound, wanted, found.rounding_limited, method))
    # An answer of 0 cannot exceed its bound, so there the policy's typical reward sets the scale.
    if found.bound > max(answer(), DEFAULT_TOL * typical_size(rewards_of_policy(found.pair))):
        raise ConvergenceError(
            f"Rounding allows no better bound than {found.bound:.2g} here, which is larger than the answer. The "
            "process takes too long to settle, or some rewards dwarf the rest. Use a horizon, or a discount further "
            "below 1; and forbid an action by -inf, not by a huge penalty."
        )
    return found


def _solve_infinite_horizon(
    criterion: Criterion, options: SolverOptions, rows: PairRows, initial: Floats | None
) -> SolverResult:
    if initial is not None:
        initial = np.where(np.isfinite(initial), initial, 0.0)
    if criterion.kind == "discounted":
        return solve_discounted(rows, criterion.discount, options, initial)
    if criterion.kind == "average":
        return solve_average(rows, options, initial)
    return (solve_proper if criterion.must_end else solve_total)(rows, options, initial)


def _require_finite_start(mdp: MDP, criterion: Criterion, values: Floats) -> None:
    """Refuse a start whose value is infinite. Where none was given, any one state that lasts a horizon will do."""
    starts = np.flatnonzero(mdp.start)
    infinite = starts[~np.isfinite(values[starts])]
    if not len(infinite) or (criterion.horizon and mdp.given_start is None and len(infinite) < len(starts)):
        return
    s = int(infinite[0])
    if criterion.must_end and values[s] == -np.inf:
        within = f" within {criterion.horizon:,} steps" if criterion.horizon else ""
        advice = " If the process never starts there, give a start." * (mdp.given_start is None)
        raise UnboundedError(f"From state {mdp.states[s]!r} no policy is sure to end{within}.{advice}")
    if criterion.terminal is not None and np.isinf(criterion.terminal).any() and mdp.infeasible is None:
        raise UnboundedError(
            f"No policy is feasible: from state {mdp.states[s]!r}, each may finish on an infinite terminal value."
        )
    if criterion.kind != "total" or not mdp.feasible_states[s]:
        raise UnboundedError(
            f"No policy is feasible: from state {mdp.states[s]!r}, each may meet a state that allows no action, or "
            "only rewards of -inf. If episodes should end in such a state, give it a loop with reward 0."
        )
    if np.isnan(values[s]):
        cause = (
            f"has no limit: from state {mdp.states[s]!r} a policy can gain and lose for ever, and the two may cancel"
        )
    else:
        who = "a policy can gain" if values[s] > 0 else "every policy loses"
        cause = f"is unbounded: from state {mdp.states[s]!r} {who} for ever"
    avoidable = mdp.given_start is None and len(infinite) < len(starts)
    advice = " If the process never starts there, give a start." * avoidable
    raise UnboundedError(f"The total {cause}. Use a discount below 1, a horizon, or average=True.{advice}")


def _shortfall(bound: float, wanted: float, rounding_limited: bool, method: str) -> str:
    if not math.isfinite(bound):
        return (
            "No bound on the error can be proven: some policy that is as good as the best takes too long to end, or "
            "goes round a loop whose cost is lost in rounding. Use a discount below 1."
        )
    if rounding_limited:
        return f"Rounding allows no better bound than {bound:.2g} here, and tol is {wanted:.2g}. Raise or omit tol."
    return f"{method} makes too little progress at a bound of {bound:.2g}; tol is {wanted:.2g}. Try another method."
