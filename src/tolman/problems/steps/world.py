"""Simulates a model of steps by calling its functions, so that no outcome need be stored."""

from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints, Rng
from tolman.core.errors import ProblemError
from tolman.core.spaces import Legal, Spaces
from tolman.jit.compiled import hot_kernel, inline, part
from tolman.problems.sampling import AliasTable, alias_table
from tolman.problems.steps.outcomes import StepOutcomes
from tolman.problems.steps.process import StepProcess
from tolman.problems.world import Simulation


@part
class StepWorld(NamedTuple):
    """`moves` has the rows of each exogenous chain in turn, the last chain first."""

    source: StepOutcomes
    starts: Ints
    start_chances: AliasTable
    n_levels: Ints
    moves: AliasTable
    terminal: Bools
    clock: Ints  # the step of the episode, or empty if the model does not vary with time
    t: int

    def reset(self, rng: Rng) -> int:
        for i in range(len(self.clock)):
            self.clock[i] = 0
        return int(self.starts[self.start_chances.draw(0, len(self.starts), rng)])

    def step(self, s: int, a: int, rng: Rng) -> tuple[int, float, bool, bool]:
        s_next, r = _draw(self.source, s, a, self.clock[0] if len(self.clock) else self.t, rng.random())
        for i in range(len(self.clock)):
            self.clock[i] += 1
        ended = s_next < 0
        s_next = self.move_exogenous(~s_next if ended else s_next, rng)
        return s_next, r, ended or self.terminal[s_next], False

    def move_exogenous(self, s: int, rng: Rng) -> int:
        stride, first = 1, 0
        for n in self.n_levels:
            level = s // stride % n
            row = first + level * n
            s += (self.moves.draw(row, n, rng) - row - level) * stride
            stride, first = stride * n, first + n * n
        return int(s)


@hot_kernel
def _draw(source: StepOutcomes, s: int, a: int, t: int, u: float) -> tuple[int, float]:
    """The outcome at which the cumulative probability passes u."""
    source.set_time(t)
    i = _passing(source.row.probability, source.merge(s, a, True)[0], u)
    return source.row.next_state[i], source.row.reward[i]


@inline
def _passing(probability: Floats, count: int, u: float) -> int:
    i = 0
    while i < count - 1 and u >= probability[i]:
        u, i = u - probability[i], i + 1
    return i


def step_simulation(
    process: StepProcess, start: Floats | None, time_limit: int | None, minimize: bool, has_clock: bool
) -> Simulation:
    """With no `start`, episodes begin in any state that has a feasible action."""
    f = process.functions
    process.runner.prepare(np.inf)
    available = _available_throughout(process, time_limit) if has_clock else process.leading_to(process.feasible)
    feasible = np.asarray(available.any(axis=1))
    if start is None:
        start = feasible / feasible.sum() if feasible.any() else np.ones(len(feasible))
    starts = np.flatnonzero(start)
    if len(stuck := starts[~feasible[starts]]):
        raise ProblemError(
            f"An episode cannot start in state {f.states[int(stuck[0])]!r}: no policy is feasible there."
        )
    chains = f.chains[::-1]
    n_levels = np.array([len(P) for P in chains], np.int64)
    moves = alias_table(np.r_[0, np.repeat(n_levels, n_levels).cumsum()], np.concatenate([np.zeros(0), *chains], None))
    begin = starts, alias_table(np.array([0, len(starts)]), start[starts])
    terminal, clock = (
        np.zeros(f.states.size, np.bool_) if has_clock else process.terminal,
        np.zeros(int(has_clock), int),
    )
    world = StepWorld(process.source(one_action=True), *begin, n_levels, moves, terminal, clock, process.t)
    return Simulation(
        world, Spaces(f.states, f.actions, Legal(available, not available.all()), available), time_limit, minimize
    )


def _available_throughout(process: StepProcess, time_limit: int | None) -> Bools:
    """The legal actions of a model that varies with time. A simulation has one table of them for all times."""
    if time_limit is None:
        raise ProblemError("The model varies with time, so simulating it needs its time_limit.")
    feasible, available = np.ones(process.n_states, np.bool_), None
    for t in reversed(range(time_limit)):
        now = StepProcess(process.runner, t, process.pricing).leading_to(feasible)
        if available is not None and not np.array_equal(now, available):
            raise ProblemError(
                f"The feasible actions differ between t={t} and t={t + 1}, and a simulation cannot follow that. "
                "Make the time a variable of the state, or use solve and evaluate, which need no simulation."
            )
        feasible, available = np.asarray(now.any(axis=1)), now
    assert available is not None
    return available
