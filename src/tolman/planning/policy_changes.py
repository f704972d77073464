"""Compares the best policy of a model with that of an earlier version of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Floats
from tolman.core.choices import Choices
from tolman.core.errors import ConvergenceError, ProblemError, SettingError
from tolman.core.labels import Labels, Variables
from tolman.planning.behaviour import Behaviour
from tolman.planning.chains import choices_in, steps_covered
from tolman.planning.column_generation import FEASIBLE
from tolman.planning.optimise import values_of
from tolman.planning.solution import Solution, start_value

_SAME = 1e-9


class PolicyChanges(NamedTuple):
    """Over a horizon, each state counts once at each step. All are None if the policies have nothing in common."""

    states: int | None = None  # how many have another action
    share: float | None = None  # of the new policy's decisions
    main: str | None = None  # the change that is met most often


def loss_from_keeping(old: Solution, new: Solution) -> float | None:
    """What the old policy forgoes in the new model. None if it cannot be followed there, or is not allowed."""
    try:
        values, bound, gain = values_of(new.mdp, old.policy, new.criterion)
    except (ProblemError, SettingError, ConvergenceError):
        return None
    measures = Behaviour(new.mdp, new.criterion, old.policy).measures if new.limits else {}
    if any(measures[name] > limit + 10 * FEASIBLE * (abs(limit) or 1) for name, limit in new.limits.items()):
        return None
    loss = (new.start_value - start_value(new.mdp, values, gain)) * (-1 if new.minimize else 1)
    if abs(loss) <= bound + new.error_bound:
        return 0.0
    return loss if loss > 0 else None  # only a policy that does not end can beat the best that must


def changes(old: Solution, new: Solution) -> PolicyChanges:
    """Among the states in which both policies act."""
    mdp, count, share, time, main, most = new.mdp, 0, 0.0, 0.0, None, -1.0
    try:
        for t, visits in _visits_by_step(new, steps_covered(old.policy)):
            before, after = choices_in(mdp, old.policy, t), choices_in(mdp, new.policy, t)
            moved = _probability_moved(before, after, mdp.n_states, mdp.n_actions) * ~mdp.terminal
            count += int(np.count_nonzero(moved))
            share, time = share + float(visits @ moved), time + float(visits.sum())
            s = int(np.where(moved > 0, visits * moved, -1).argmax())
            if moved[s] > 0 and visits[s] * moved[s] > most:
                where = described(mdp.states, s) + ("" if t is None else f" at step {t}")
                main = f"{where}: {_actions_in(before, s, mdp.actions)} → {_actions_in(after, s, mdp.actions)}"
                most = visits[s] * moved[s]
    except (ProblemError, ConvergenceError):
        return PolicyChanges()
    return PolicyChanges(count, share / (time or 1), main)


def _visits_by_step(best: Solution, most: int | None) -> Iterator[tuple[int | None, Floats]]:
    if best.horizon is None:
        yield None, best.behaviour.under_way.states
    else:
        for t, (_, x) in zip(range(most or best.horizon), best.behaviour.steps(), strict=False):
            yield t, x * ~best.mdp.terminal


def _probability_moved(before: Choices, after: Choices, n_states: int, n_actions: int) -> Floats:
    """For each state, the total variation between its two distributions of actions."""
    keys = np.r_[before.s, after.s].astype(np.int64) * n_actions + np.r_[before.a, after.a]
    pairs, place = np.unique(keys, return_inverse=True)
    moved = np.bincount(pairs // n_actions, abs(np.bincount(place, np.r_[-before.p, after.p])), n_states) / 2
    both_act = (np.bincount(before.s, minlength=n_states) > 0) & (np.bincount(after.s, minlength=n_states) > 0)
    return np.where(both_act & (moved > _SAME), moved, 0.0)


def described(states: Labels, s: int) -> str:
    return states.describe(s) if isinstance(states, Variables) else str(states[s])


def _actions_in(taken: Choices, s: int, actions: Labels) -> str:
    own = zip(taken.a[taken.s == s].tolist(), taken.p[taken.s == s].tolist(), strict=True)
    return " or ".join(f"{actions[a]}" + f" ({p:.0%})" * (p < 1) for a, p in own)
