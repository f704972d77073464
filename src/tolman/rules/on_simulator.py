"""Chooses rules by their mean return in a simulator.

Trees are fitted to the policy's preferences in the states that it and they visit (Bastani, Pu and Solar-Lezama, 2018),
and are then changed a test or an action at a time. All are scored on the same random numbers, and the best is kept.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints, Rng, generator
from tolman.core.choices import with_names
from tolman.core.labels import Labels, Listed
from tolman.core.policy import Policy, TablePolicy
from tolman.core.spaces import Legal
from tolman.data.state_columns import StateColumn
from tolman.jit.compiled import part
from tolman.learning.acting import ActionDecoder, action_decoder
from tolman.learning.exploration import first_legal
from tolman.learning.policies import FunctionPolicy
from tolman.learning.rollouts import RecordedSteps, record, roll_out
from tolman.problems.world import Simulation
from tolman.rules.fitting import Frontier, RuleFitter
from tolman.rules.levels import ROUNDING, Amounts
from tolman.rules.policy import RulePolicy
from tolman.rules.tree import NO, YES, DecisionTree
from tolman.rules.variables import finite_variables, vector_variables

_SAMPLE, _ROUNDS = 2000, 6
_LEVELS, _MOST_VECTORS = 9, 48
_FULL_TRIALS, _MOST_EPISODES, _MOST_CHANGES = 150, 256, 3000
_FITTING, _SCORING = 11, 12
"""The streams of random numbers."""


@part
class RuleFollower(NamedTuple):
    """Rules as a compiled agent. At each node the tested variable, or the position, is rows[s] · weights + bias."""

    rows: Floats
    weights: Floats
    bias: Floats
    threshold: Floats  # or, at a leaf that goes up to a level, the level less the least amount
    members: Bools
    on_labels: Bools
    children: Ints
    action: Ints
    step: float
    n_actions: int
    decoder: ActionDecoder
    legal: Legal
    forbidden: Ints  # how often the action was not allowed

    def variable(self, s: int, node: int) -> float:
        total: float = self.bias[node]
        for i in range(self.rows.shape[1]):
            total += self.rows[s, i] * self.weights[node, i]
        return total

    def passes(self, s: int, node: int) -> bool:
        x = self.variable(s, node)
        if self.on_labels[node]:
            return bool(x < self.members.shape[1] and self.members[node, int(x)])
        return bool(x <= self.threshold[node])

    def begin(self, s: int, rng: Rng) -> None:
        pass

    def act(self, s: int, rng: Rng) -> int:
        node = 0
        while self.children[node, YES] >= 0:
            node = self.children[node, YES if self.passes(s, node) else NO]
        a = self.action[node]
        if a >= self.n_actions:
            steps = (self.threshold[node] - self.variable(s, node)) / self.step + ROUNDING
            a = int(min(max(steps, 0.0), self.n_actions - 1.0))
        if not self.legal.allows(s, a):
            self.forbidden[0] += 1
            a = first_legal(self.legal, s, self.n_actions)
        return self.decoder.pick(a)

    def observe(self, s: int, a: int, r: float, s_next: int, terminated: bool, rng: Rng) -> None:
        pass


class SimulatorRuleSearch:
    """Episodes stop at the simulation's time limit, or else at `cap`. The search takes about so many `steps`."""

    def __init__(
        self, simulation: Simulation, policy: Any, discount: float, cap: int, max_rules: int, steps: int, seed: int
    ) -> None:
        self.simulation, self._policy, self._discount, self._cap = simulation, policy, discount, cap
        self._seed, self._rng, self._steps_left = seed, generator(seed, _FITTING), steps
        states = simulation.spaces.states
        if states.finite:
            columns, self._rows = finite_variables(states)
            self._W, self._b = np.eye(len(columns)), np.zeros(len(columns))
        else:
            variables = vector_variables(states)
            columns, self._rows = list(map(StateColumn, variables.names)), states.rows
            self._W, self._b = variables.inverse
        length = len(record(simulation, policy, 4, cap, self._rng).s) / 4
        self._episodes = int(np.clip(steps / (_FULL_TRIALS * length), 8, _MOST_EPISODES))
        log = self._record(policy)
        self._actions, self._grid = self._choices(log)
        self._x, self._q = self._variables(log), self._preferences(log, taken=True)
        self.fitter = RuleFitter(columns, self._actions, self._x, self._q, np.ones(len(self._x)), timed=False)
        self.frontier = Frontier(max_rules, self._signed(self.returns(policy, self._episodes, _SCORING)), 0.0)
        self._scores: dict[tuple[bytes, int], float] = {}

    def improve(self) -> None:
        frontier, half = self.frontier, self._steps_left / 2
        for turn in range(_ROUNDS):
            sizes = range(1, frontier.max_rules + 1)
            trees = list(self.fitter.fit(self._x, self._q, np.ones(len(self._x)), sizes))
            for tree in trees:
                self._try(tree)
            if self._steps_left < half or not _can_be_asked(self._policy):
                break
            if (tree := trees[-1 - turn % len(trees)]).action[tree.leaves].min() >= 0:
                log = self._record(self.follower(self.fitter.policy(tree)))
                self._x, self._q = np.r_[self._x, self._variables(log)], np.r_[self._q, self._preferences(log)]
        for turn in range(_MOST_CHANGES):
            needed = [size for size in sorted(frontier.best) if size <= frontier.largest_needed]
            if self._steps_left <= 0 or not needed:
                return
            size = needed[turn // 2 % len(needed)] if turn % 2 else max(needed, key=lambda k: frontier.best[k][0])
            self._try(self.fitter.neighbour(frontier.best[size][1], self._x[::4], self._rng))

    def returns(self, policy: Any, episodes: int, stream: int) -> Floats | None:
        """Each episode's return, or None if these are rules that gave an action that was not allowed."""
        agent = self.follower(policy) if isinstance(policy, RulePolicy) and policy is not self._policy else policy
        done = roll_out(self.simulation, agent, episodes, self._cap, generator(self._seed, stream), self._discount)
        self._steps_left -= done.steps
        return None if isinstance(agent, RuleFollower) and agent.forbidden[0] else done.returns

    def follower(self, rules: RulePolicy) -> RuleFollower:
        tree, n, spaces = rules.tree, rules.actions.size, self.simulation.spaces
        amounts, column, threshold = rules.amounts or Amounts(0.0, 1.0, n), tree.column.copy(), tree.threshold.copy()
        for leaf in np.flatnonzero(tree.action >= n):
            column[leaf], level = rules.levels[tree.action[leaf] - n]
            threshold[leaf] = level - amounts.first
        weights, bias = rules.with_sums(self._W).T[column].copy(), rules.with_sums(self._b[None])[0, column]
        tests = threshold, tree.members, np.asarray(tree.members.any(axis=1)), tree.children, tree.action
        decoder = action_decoder(spaces.actions)._replace(grid=self._grid)
        rows = np.ascontiguousarray(self._rows)
        return RuleFollower(rows, weights, bias, *tests, amounts.step, n, decoder, spaces.legal, np.zeros(1, np.int64))

    def _try(self, tree: DecisionTree) -> None:
        """A tree runs all the episodes only if it does no worse than the best of its size in the first few."""
        if tree.action[tree.leaves].min() < 0:
            return
        few, incumbent = max(self._episodes // 8, 3), self.frontier.best.get(len(tree.leaves))
        if incumbent is not None and self._score(tree, few) < self._score(incumbent[1], few):
            return
        if (score := self._score(tree, self._episodes)) > -np.inf:
            self.frontier.offer(tree, score)

    def _score(self, tree: DecisionTree, episodes: int) -> float:
        key = b"".join(array.tobytes() for array in vars(tree).values()), episodes
        if key not in self._scores:
            self._scores[key] = self._signed(self.returns(self.fitter.policy(tree), episodes, _SCORING))
        return self._scores[key]

    def _signed(self, returns: Floats | None) -> float:
        return -math.inf if returns is None else float(returns.mean()) * (-1 if self.simulation.minimize else 1)

    def _record(self, policy: Any) -> RecordedSteps:
        """A sample of its steps."""
        log = record(self.simulation, policy, max(self._episodes // 4, 6), self._cap, self._rng)
        self._steps_left -= len(log.s)
        kept = self._rng.permutation(len(log.s))[:_SAMPLE]
        return RecordedSteps._make(column[kept] for column in log)

    def _variables(self, log: RecordedSteps) -> Floats:
        x: Floats = self._rows[log.s] if self.simulation.spaces.states.finite else log.s @ self._W + self._b
        return x

    def _choices(self, log: RecordedSteps) -> tuple[Labels, Floats]:
        """The actions that rules choose among. If they are vectors: the policy's commonest, on a coarse grid."""
        actions = self.simulation.spaces.actions
        if actions.finite:
            return actions, np.zeros((0, 0))
        low, step = log.a.min(axis=0), np.maximum(np.ptp(log.a, axis=0), 1e-12) / (_LEVELS - 1)
        vectors, counts = np.unique(low + step * np.round((log.a - low) / step), axis=0, return_counts=True)
        grid = vectors[np.argsort(-counts, kind="stable")[:_MOST_VECTORS]]
        unit = 10.0 ** -np.floor(np.log10(step / 10))
        grid = np.unique(np.clip(np.round(grid * unit) / unit + 0.0, actions.low, actions.high), axis=0)
        return Listed(list(map(tuple, grid.tolist())), tuple(actions.names("action"))), grid

    def _preferences(self, log: RecordedSteps, taken: bool = False) -> Floats:
        """How the policy ranks the actions in these states. `taken` says that the log's actions are its own."""
        policy, spaces = self._policy, self.simulation.spaces
        states, actions = spaces.states, spaces.actions
        if isinstance(policy, FunctionPolicy) and policy.fits(spaces) and not states.finite:
            outputs = policy.outputs(log.s)
            if actions.finite and not spaces.legal.restricted:
                return np.asarray(outputs - outputs.max(axis=1, keepdims=True))
            a = log.a if taken else outputs.argmax(axis=1) if actions.finite else policy.vectors(outputs)
        elif taken:
            a = log.a
        else:
            read = states.label if states.finite else states.coding.read
            answers = [policy(with_names(states, read(s))) for s in log.s]
            a = np.array([actions.find(each) if actions.finite else actions.vector(each) for each in answers])
        if not actions.finite:
            scale = np.maximum(np.ptp(self._grid, axis=0), 1e-12)
            return np.asarray(-(((a[:, None] - self._grid) / scale) ** 2).sum(axis=2))
        distance = abs(a[:, None] - np.arange(actions.size))
        q = -1.0 * (distance if Amounts.of(actions) and actions.size > 6 else distance > 0) * (a >= 0)[:, None]
        return np.where(spaces.legal.table[log.s], q, -np.inf) if states.finite else q


def _can_be_asked(policy: Any) -> bool:
    """Whether a policy answers for a state apart from the episode that led there."""
    if isinstance(policy, TablePolicy):
        return policy.choice.ndim == 1
    return isinstance(policy, FunctionPolicy) or policy.memoryless if isinstance(policy, Policy) else callable(policy)
