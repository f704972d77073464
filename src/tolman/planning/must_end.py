"""The best total among proper policies: those that end the episode with probability 1.

Plain total reward would wait for ever in a free loop, if every way out costs something. Here the pairs that risk never
ending are dropped, and each free loop is merged into one state that has only its ways out.
"""

import numpy as np

from tolman.core.arrays import Bools, Floats
from tolman.planning import graph
from tolman.planning.backup import PairRows
from tolman.planning.criteria import SolverOptions, SolverResult
from tolman.planning.end_components import end_components, surely_reaching
from tolman.planning.restriction import solve_among
from tolman.planning.total import solve_merged, solve_total
from tolman.problems.mdp import MDP


def dead_ends(mdp: MDP) -> Bools:
    """Where a model marks the outcomes that end: the states that only loop for nothing, with no such mark."""
    if mdp.stages is not None or not mdp.may_end or not mdp.terminal.any() or mdp.ends is None:
        return np.zeros(mdp.n_states, np.bool_)
    may_end = np.bincount(mdp.state, np.logical_or.reduceat(mdp.ends, mdp.first_outcome[:-1]), mdp.n_states) > 0
    return mdp.terminal & mdp.acting & ~may_end


def solve_proper(rows: PairRows, options: SolverOptions, initial: Floats | None) -> SolverResult:
    """A state from which no policy is sure to end is worth −∞."""

    def solve(inner: PairRows, start: Floats | None) -> SolverResult:
        free, loops = end_components(inner, inner.reward == 0)
        if loops.any():
            return solve_merged(inner, free, loops, options, may_stay=False)
        return solve_total(inner, options, start)

    sure, safe = surely_reaching(rows, graph.terminal_states(rows))
    return solve_among(rows, sure[:-1], safe, solve, initial)
