"""Values kept in a table."""

from typing import Any, NamedTuple

import numpy as np

from tolman.approximation.values import Trace, best_two
from tolman.core.arrays import Array, Floats
from tolman.core.errors import number
from tolman.core.schedules import Formula, Schedule, schedule
from tolman.core.spaces import Legal
from tolman.jit.compiled import part, unsigned


@part
class LastBest(NamedTuple):
    """For each state, the action that was best at the last search, and an upper bound on the values of the others."""

    action: Array
    bound: Floats
    holds: bool  # whether masks are fixed, and values change only by `nudge`

    @property
    def is_derived(self) -> bool:
        """It is not saved: a resumed run searches again."""
        return True


@part
class ValueTable(NamedTuple):
    weights: Floats
    n_actions: int
    alpha: Schedule
    last_best: LastBest

    def load_state(self, s: int) -> None:
        pass

    def recompute(self, s: int) -> None:
        pass

    def value(self, s: int, a: int) -> float:
        return float(self.weights[unsigned(s * self.n_actions + a)])

    def nudge(self, s: int, a: int, delta: float) -> None:
        cell, row, (action, bound, _) = s * self.n_actions + a, unsigned(s), self.last_best
        self.weights[unsigned(cell)] = value = self.value(s, a) + self.alpha.tick(cell) * delta
        bound[row] = value if (a != action[row]) & (value > bound[row]) else bound[row]

    def best_action(self, legal: Legal, s: int) -> tuple[int, float, bool]:
        """`values.best_action`, with no search while the last best action stays above the bound on the others."""
        row, (action, bound, holds) = unsigned(s), self.last_best
        if holds:
            a: Any = np.int64(action[row])
            best = self.value(s, a)
            if best > bound[row]:
                return a, best, True
        a, best, second = best_two(self, legal, s)
        if holds:
            action[row], bound[row] = a, second
        return a, best, second < best

    def add_to_trace(self, trace: Trace, s: int, a: int) -> None:
        cell = s * self.n_actions + a
        trace.add(cell, 1.0, self.alpha.tick(cell))

    def array(self) -> Floats:
        return self.weights.reshape(-1, self.n_actions)


def table(
    n_states: int, n_actions: int, alpha: Formula, initial: float = 0.0, *, remembers: bool = False
) -> ValueTable:
    weights = np.full(n_states * n_actions, number("initial", initial))
    last_best = LastBest(np.zeros(n_states, np.int32), np.full(n_states, np.inf), remembers)
    return ValueTable(weights, n_actions, schedule("alpha", alpha, len(weights), high=1), last_best)
