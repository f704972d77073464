"""How an agent that has action values picks an action."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tolman.approximation.table import ValueTable
from tolman.approximation.values import ActionValues, best_action, best_value, legal_value
from tolman.core.arrays import Ints, Rng
from tolman.core.errors import SettingError, number, whole
from tolman.core.schedules import Formula, Schedule, schedule
from tolman.core.spaces import Legal
from tolman.jit.compiled import either, inline, part
from tolman.learning.agent import Task

LOWEST = -1.7976931348623157e308
_STEPS_LEFT, _ACTION = range(2)


@part
class Explorer(NamedTuple):
    """ε-greedy, with `rate` as ε, or Boltzmann, with `rate` as the temperature."""

    rate: Schedule
    boltzmann: bool
    legal: Legal

    def choose(self, q: ActionValues, s: int, rng: Rng) -> tuple[int, float]:
        """An action, and max Q(s, ·). One draw decides whether to explore, and its bits after the 27th pick how."""
        u = rng.random()
        rate, which = self.rate.tick(s), u * 2**27 - int(u * 2**27)
        greedy, best, alone = self.best_action(q, s)
        if self.boltzmann and rate > 0:
            return self.draw_boltzmann(q, s, best, rate, u), best
        if not alone and u >= rate:
            return any_at_least(q, self.legal, s, best, which), best
        if self.legal.restricted and u < rate:
            return any_at_least(q, self.legal, s, LOWEST, which), best
        return either(u < rate, int(which * q.n_actions), greedy), best

    def best_action(self, q: Any, s: int) -> tuple[int, float, bool]:
        return best_action(q, self.legal, s)

    def draw_boltzmann(self, q: ActionValues, s: int, best: float, temperature: float, u: float) -> int:
        """P(a) ∝ exp(Q(s, a) / T), shifted by the best value so that nothing overflows."""
        total, choice = 0.0, any_at_least(q, self.legal, s, best, 0.0)
        for a in range(q.n_actions):
            total += self.weight(q, s, a, best, temperature)
        left = u * total
        for a in range(q.n_actions):
            left -= self.weight(q, s, a, best, temperature)
            if left < 0:
                return a
        return choice

    def weight(self, q: ActionValues, s: int, a: int, best: float, temperature: float) -> float:
        return math.exp((legal_value(q, self.legal, s, a) - best) / temperature)

    def mean_value(self, q: ActionValues, s: int, best: float) -> float:
        """Σ π(a | s) Q(s, a), where π is what `choose` does."""
        rate, total, weights = self.rate.value(s), 0.0, 0.0
        soft = self.boltzmann and rate > 0
        for a in range(q.n_actions):
            if self.legal.allows(s, a):
                weight = self.weight(q, s, a, best, rate) if soft else 1.0
                total, weights = total + weight * q.value(s, a), weights + weight
        return total / weights if soft else (1 - rate) * best + rate * total / weights


@part
class TableExplorer(Explorer):
    """Asks a table for its best action, which it may remember."""

    def best_action(self, q: ValueTable, s: int) -> tuple[int, float, bool]:
        return q.best_action(self.legal, s)


@part
class EzGreedy(NamedTuple):
    """εz-greedy (Dabney, Ostrovski and Barreto), for short time steps, where single random actions cancel out.

    With probability ε a random action starts. It lasts n steps or more with probability 1/n, up to the `longest`.
    """

    explorer: Explorer
    legal: Legal
    longest: int
    held: Ints  # the STEPS_LEFT of the random ACTION

    def choose(self, q: ActionValues, s: int, rng: Rng) -> tuple[int, float]:
        rate, best = self.explorer.rate.tick(s), best_value(q, self.legal, s)
        if self.held[_STEPS_LEFT] == 0 and rng.random() < rate:
            self.held[_STEPS_LEFT] = int(min(1 / (1 - rng.random()), self.longest))
            self.held[_ACTION] = any_at_least(q, self.legal, s, LOWEST, rng.random())
        if self.held[_STEPS_LEFT] > 0 and self.legal.allows(s, self.held[_ACTION]):
            self.held[_STEPS_LEFT] -= 1
            return self.held[_ACTION], best
        self.held[_STEPS_LEFT] = 0
        return any_at_least(q, self.legal, s, best, rng.random()), best

    def mean_value(self, q: ActionValues, s: int, best: float) -> float:
        if self.held[_STEPS_LEFT] > 0:
            return q.value(s, self.held[_ACTION])
        return self.explorer.mean_value(q, s, best)


Exploration: TypeAlias = Explorer | EzGreedy


@inline
def any_at_least(q: ActionValues, legal: Legal, s: int, floor: float, u: float) -> int:
    """One of the legal actions of value `floor` or more, picked uniformly by `u` in [0, 1), without a branch."""
    count = 0
    for a in range(q.n_actions):
        count += legal_value(q, legal, s, a) >= floor
    if count == 0:  # the values are NaN; the run is about to be stopped, and until then must act legally
        return first_legal(legal, s, q.n_actions)
    to_pass, choice = min(int(u * count), count - 1), 0
    for a in range(q.n_actions):
        to_pass -= legal_value(q, legal, s, a) >= floor
        choice += to_pass >= 0
    return choice


@inline
def first_legal(legal: Legal, s: int, n_actions: int) -> int:
    a = 0
    while a < n_actions - 1 and not legal.allows(s, a):
        a += 1
    return a


def explorer(
    task: Task, default_epsilon: Formula, epsilon: Formula | None, temperature: Formula | None, base: float | None
) -> Explorer:
    """From the one setting that was given. `base` is the c of P(a) ∝ c^Q(s, a), which is a temperature of 1 / ln c."""
    if sum(setting is not None for setting in (epsilon, temperature, base)) > 1:
        raise SettingError("Give only one of epsilon, temperature and base.")
    if base is not None:
        temperature = 1 / math.log(number("base", base, 1, above=True))
    cells = task.spaces.states.n_indices
    if temperature is not None:
        rate = schedule("temperature", temperature, cells)
    else:
        rate = schedule("epsilon", default_epsilon if epsilon is None else epsilon, cells, high=1)
    if not task.spaces.states.finite:  # no state is visited twice, so visits count as steps
        rate = rate._replace(stride=0)
    return Explorer(rate, temperature is not None, task.legal)


def exploration(
    task: Task,
    usual: tuple[Formula, int],
    epsilon: Formula | None,
    hold: int | None,
    temperature: Formula | None = None,
    base: float | None = None,
) -> Exploration:
    """With no settings, εz-greedy with the `usual` ε and hold. Given an ε and no hold, plain ε-greedy."""
    if epsilon is temperature is base is None:
        usual_epsilon, usual_hold = usual
        epsilon, hold = task.setting("epsilon", None, usual_epsilon), task.setting("hold", hold, usual_hold)
    plain, longest = explorer(task, 0.0, epsilon, temperature, base), whole("hold", 1 if hold is None else hold, 1)
    if longest > 1 and plain.boltzmann:
        raise SettingError("The setting hold goes with epsilon, and not with a temperature.")
    return EzGreedy(plain, task.legal, longest, np.zeros(2, np.int64)) if longest > 1 else plain
