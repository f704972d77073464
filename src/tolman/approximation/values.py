"""The interfaces between TD rules and value representations, so that one rule serves tables, features and nets."""

from typing import Protocol

import numpy as np

from tolman.core.arrays import Array, Floats
from tolman.core.spaces import Legal
from tolman.jit.compiled import inline


class Trace(Protocol):
    """Eligibilities: how much each weight shares in the next TD error."""

    @property
    def decay(self) -> float:
        """γλ. At 0 the trace is not used."""

    def add(self, i: int, gradient: float, alpha: float) -> None:
        """Weight i has just been used, with this gradient and step size."""

    def update_weights(self, weights: Array, delta: float) -> None:
        """w ← w + α δ e, and then e ← γλ e."""

    def clear(self) -> None: ...


class ActionValues(Protocol):
    """Read-only Q(s, a), which is enough to choose an action."""

    @property
    def n_actions(self) -> int: ...

    def value(self, s: int, a: int) -> float: ...


class Values(ActionValues, Protocol):
    """Q(s, a), or V(s) as its single action. It holds its own step size."""

    @property
    def weights(self) -> Array: ...

    def load_state(self, s: int) -> None:
        """Compute the features and values of a state that has just been reached. Call it before `value`."""

    def recompute(self, s: int) -> None:
        """Compute the values of a loaded state again, after the weights have changed."""

    def nudge(self, s: int, a: int, delta: float) -> None:
        """w ← w + α δ ∇Q(s, a)"""

    def add_to_trace(self, trace: Trace, s: int, a: int) -> None:
        """e ← e + ∇Q(s, a)"""

    def array(self) -> Floats:
        """Plain Python: the value of every state and action."""


@inline
def legal_value(q: ActionValues, legal: Legal, s: int, a: int) -> float:
    """Q(s, a), or -∞ if the action is not allowed."""
    return q.value(s, a) if legal.allows(s, a) else -np.inf


@inline
def best_two(q: ActionValues, legal: Legal, s: int) -> tuple[int, float, float]:
    """The first legal action that attains max Q(s, ·), that value, and the highest value of any other."""
    choice, best, second = 0, -np.inf, -np.inf
    for a in range(q.n_actions):
        value = legal_value(q, legal, s, a)
        loser = value if value < best else best
        second = loser if loser > second else second
        choice = a if value > best else choice
        best = value if value > best else best
    return choice, best, second


@inline
def best_action(q: ActionValues, legal: Legal, s: int) -> tuple[int, float, bool]:
    """The first legal action that attains max Q(s, ·), that value, and whether the action is alone in attaining it."""
    choice, best, second = best_two(q, legal, s)
    return choice, best, second < best


@inline
def best_value(q: ActionValues, legal: Legal, s: int) -> float:
    """max Q(s, ·) over the legal actions."""
    return best_two(q, legal, s)[1]


@inline
def td_update(q: Values, trace: Trace, s: int, a: int, target: float) -> float:
    """Move Q(s, a), and whatever is still eligible, towards the target. Returns the TD error δ."""
    delta = target - q.value(s, a)
    if trace.decay == 0:
        q.nudge(s, a, delta)
    else:
        q.add_to_trace(trace, s, a)
        trace.update_weights(q.weights, delta)
    return delta
