"""Chooses rules by their exact value in a model.

Rules π′ lose Σ d′(s) [V(s) − Q(s, π′(s))] against a policy with values V and Q, where d′ is their own occupancy (Kakade
and Langford, 2002). So trees are fitted to Q, weighted first by the policy's occupancy and then by the rules' own, and
are improved against their own action values. Only the exact value decides which tree is kept.
"""

import contextlib
from collections.abc import Iterable, Mapping

import numpy as np

from tolman.core.arrays import Floats, Ints, generator, require_memory
from tolman.core.errors import ConvergenceError, ProblemError
from tolman.core.policy import TablePolicy
from tolman.data.state_columns import StateColumn
from tolman.planning.action_values import pair_scores
from tolman.planning.behaviour import Behaviour
from tolman.planning.chains import chains_at, choices_in, stage
from tolman.planning.criteria import Criterion
from tolman.planning.finite_horizon import horizon_values
from tolman.planning.optimise import values_of
from tolman.planning.semi_markov import uniformised
from tolman.problems.mdp import MDP, StepMDP
from tolman.rules.fitting import Frontier, RuleFitter
from tolman.rules.policy import RulePolicy
from tolman.rules.tree import DecisionTree
from tolman.rules.variables import finite_variables

_SAMPLE, _UNIFORM_SAMPLE = 2500, 500
_UNVISITED = 1e-3
"""The weight that is spread over all states, so that rules are sensible where the policy seldom goes."""

_EFFORT, _FEWEST_TRIALS, _MOST_TRIALS = 2e6, 24, 400
"""Trees are evaluated until their number times the chain's size is `_EFFORT`, within these limits."""

_TRANSITIONS_IN_A_STATE = 10
"""A chain's size is its states or, if that is more, its transitions over this."""

_MOST_ROUNDS, _MOST_REFITS, _TRIALS_IN_A_ROUND = 16, 8, 2

_MARKUPS = (1.5, 3.0, 10.0)
"""Rules cannot randomise, so to keep within limits they are also fitted at these multiples of the shadow prices."""


class ModelRuleSearch:
    """A *row* is a state or, with a horizon, a step and a state. Values are signed so that higher is better.

    `limits` has the upper limit and the shadow price of each measure that the rules must keep within.
    """

    def __init__(
        self, mdp: MDP, criterion: Criterion, policy: object, max_rules: int, limits: Mapping[str, tuple[float, float]]
    ) -> None:
        if mdp.timing is not None:
            even = uniformised(mdp, criterion)
            mdp, criterion, policy = even.mdp, even.criterion, even.by_time(choices_in(mdp, policy))
        self.mdp, self.criterion, self._limits, self._rng = mdp, criterion, limits, generator(0)
        steps, timed = criterion.horizon or 1, (criterion.horizon or 1) > 1
        require_memory("The value of every action in every state", 40 * steps * mdp.n_states * mdp.n_actions)
        columns, self.x = finite_variables(mdp.states)
        if timed:
            name = next(name for name in ("t", "step", "t_") if name not in [each.name for each in columns])
            columns.append(StateColumn(name))
            self.x = np.c_[np.tile(self.x, (steps, 1)), np.repeat(np.arange(steps), mdp.n_states)]
        self._q = self._action_values(policy)
        going_on = np.concatenate([~stage(mdp, t).terminal for t in range(steps)])
        self._deciding = np.flatnonzero(going_on & (self._q > -np.inf).any(axis=1))
        if not len(self._deciding):
            raise ProblemError(f"{mdp.name} has no state with an action to take, so there is nothing to explain.")
        self._always_sampled = self._rng.choice(
            self._deciding, min(len(self._deciding), _UNIFORM_SAMPLE), replace=False
        )
        value, self._visits = self._occupancy(policy)
        (chain,) = chains_at(mdp, policy, range(1))
        self._size = steps * max(mdp.n_states, chain.rows.size() / _TRANSITIONS_IN_A_STATE)
        rows, weights = self._sample(self._visits)
        self.fitter = RuleFitter(columns, mdp.actions, self.x[rows], self._q[rows], weights, timed)
        self.frontier = Frontier(max_rules, value, 1e-8 * abs(value) if np.isfinite(value) else 0.0)
        self._tried: set[int] = set()
        self._fit(self._q, self._visits, range(1, max_rules + 1))
        for markup in _MARKUPS if limits else ():
            self._fit(self._action_values(policy, markup), self._visits, range(1, max_rules + 1))

    def improve(self) -> None:
        """Refit, from the most rules to the fewest, and then try small changes."""
        frontier, trials = self.frontier, int(np.clip(_EFFORT / self._size, _FEWEST_TRIALS, _MOST_TRIALS))
        seen = self._visits
        for turn in range(_MOST_ROUNDS):
            size = frontier.largest_needed - (turn // 2 % frontier.largest_needed) * (turn % 2)
            if (known := frontier.at_most(size)) is None:
                continue
            if len(self._tried) >= (trials := trials - _TRIALS_IN_A_ROUND):
                return
            table = self.table(self.fitter.policy(known[1]))
            with contextlib.suppress(ConvergenceError, ProblemError):
                visits = self._occupancy(table)[1]
                sizes = range(max(size - 1, 1), min(size + 1, frontier.max_rules) + 1)
                self._fit(self._action_values(table), visits, sizes, known[1])
                seen = (2 * seen + visits + self._visits) / 4
                self._fit(self._q, seen, [size])
        x = self.x[self._sample(seen)[0]]
        for turn in range(2 * trials):
            sizes_left = [size for size in frontier.undominated() if frontier.best[size][0] < frontier.enough]
            if len(self._tried) >= trials or not sizes_left:
                return
            size = sizes_left[-1] if turn % 2 else sizes_left[turn // 2 % len(sizes_left)]
            self._try(self.fitter.neighbour(frontier.best[size][1], x, self._rng))

    def table(self, rules: RulePolicy) -> TablePolicy:
        """What the rules do in each row, as the planner takes it."""
        choice = np.full(len(self.x), -1)
        choice[self._deciding] = rules.choose(self.x[self._deciding, : len(rules.columns)])
        shape = (-1, self.mdp.n_states) if self.criterion.horizon else (-1,)
        return TablePolicy(self.mdp.states, self.mdp.actions, choice.reshape(shape))

    def shares(self, rules: RulePolicy) -> Floats:
        """The share of the time that each rule applies, under these rules."""
        visits = self._occupancy(self.table(rules))[1][self._deciding]
        rule = rules.rule_of(self.x[self._deciding, : len(rules.columns)])
        return np.bincount(rule, visits, len(rules.listed)).astype(np.float64)

    def _fit(self, q: Floats, visits: Floats, sizes: Iterable[int], start: DecisionTree | None = None) -> None:
        """Fit on a sample. States where a tree's action is not allowed join the sample, and it is fitted again."""
        left = list(sizes)
        for _ in range(_MOST_REFITS):
            rows, weights = self._sample(visits)
            trees, failed = self.fitter.fit(self.x[rows], q[rows], weights, left, start), []
            for size, tree in zip(left, trees, strict=True):
                if size > self.frontier.largest_needed:
                    break
                if len(forbidden := self._try(tree)) and not np.isin(forbidden, rows).any():
                    self._always_sampled = np.union1d(self._always_sampled, self._rng.choice(forbidden, 100))
                    failed.append(size)
            if not (left := failed):
                return

    def _try(self, tree: DecisionTree) -> Ints:
        """Offer a tree to the frontier, unless there are rows where its action is not allowed. Returns those."""
        table = self.table(self.fitter.policy(tree))
        rows, a = self._deciding, table.choice.ravel()[self._deciding]
        forbidden: Ints = rows[(a < 0) | (self._q[rows, a] == -np.inf)]
        key = hash((a.tobytes(), len(tree.leaves)))
        if not len(forbidden) and key not in self._tried:
            self._tried.add(key)
            with contextlib.suppress(ConvergenceError):
                behaviour = Behaviour(self.mdp, self.criterion, table)
                if all(behaviour.measures[name] <= most + 1e-9 * abs(most) for name, (most, _) in self._limits.items()):
                    self.frontier.offer(tree, self._value(behaviour))
        return forbidden

    def _value(self, behaviour: Behaviour) -> float:
        value = float(behaviour.sums[0]) * (-1 if self.mdp.minimize else 1)
        return -np.inf if np.isnan(value) else value

    def _occupancy(self, policy: object) -> tuple[float, Floats]:
        """A policy's value from the start, and each row's share of its visits."""
        behaviour, gamma = Behaviour(self.mdp, self.criterion, policy), self.criterion.discount
        if self.criterion.horizon:
            visits = np.concatenate([gamma**t * x for t, (_, x) in enumerate(behaviour.steps())])
        else:
            visits = behaviour.discounted_visits if gamma < 1 else behaviour.under_way.states
        return self._value(behaviour), visits / (visits[self._deciding].sum() or 1)

    def _sample(self, visits: Floats) -> tuple[Ints, Floats]:
        """Rows and their weights: a priority sample (Duffield, Lund and Thorup, 2007), and `_always_sampled`."""
        rows, floor = self._deciding, _UNVISITED / len(self._deciding)
        weights = visits[rows] + floor
        if len(rows) <= _SAMPLE + _UNIFORM_SAMPLE:
            return rows, weights
        priority = weights / (1 - self._rng.random(len(rows)))
        cut, *kept = np.argpartition(priority, -_SAMPLE - 1)[-_SAMPLE - 1 :]
        extra = np.setdiff1d(self._always_sampled, rows[kept])
        return np.r_[rows[kept], extra], np.r_[np.maximum(weights[kept], priority[cut]), np.full(len(extra), floor)]

    def _action_values(self, policy: object, markup: float = 1.0) -> Floats:
        """A policy's advantages in each row. They are -∞ for an action that is not allowed, or risks infeasibility."""
        mdp, criterion, sign = self.mdp, self.criterion, 1 if self.mdp.minimize else -1
        if self._limits:
            mdp = mdp.penalised({name: sign * markup * abs(price) for name, (_, price) in self._limits.items()})
        if criterion.horizon:
            last = np.zeros(mdp.n_states) if criterion.terminal is None else criterion.terminal
            after = [*horizon_values(mdp, policy, criterion, every_step=True)[0][1:], last]
        else:
            after = [values_of(mdp, policy, criterion).values]
        q = np.vstack([self._backed_up(stage(mdp, t), values) for t, values in enumerate(after)])
        best = q.max(axis=1, keepdims=True)
        return q - np.where(best > -np.inf, best, 0)

    def _backed_up(self, model: MDP, values: Floats) -> Floats:
        """A state from which the policy has no finite value counts as somewhat worse than any other."""
        gamma, minimize = self.criterion.discount, self.mdp.minimize
        v = -values if minimize else values
        finite = v[np.isfinite(v)] if np.isfinite(v).any() else np.zeros(1)
        ruled_out = v == -np.inf if self.criterion.horizon else ~model.feasible_states
        v = np.where(ruled_out, -np.inf, np.where(np.isfinite(v), v, finite.min() - np.ptp(finite) - 1))
        if isinstance(model, StepMDP):
            return model.process.action_values(v, gamma, minimize)
        return model.by_action(pair_scores(model, self.criterion, minimize, -v if minimize else v, None), -np.inf)
