"""Fits rules to action values: which sums and levels they may use, and the trees that score best with them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tolman.core.arrays import Floats, Ints, Rng
from tolman.core.labels import Labels
from tolman.data.state_columns import StateColumn
from tolman.rules.growing import TreeSearch
from tolman.rules.levels import Amounts, Level
from tolman.rules.policy import RulePolicy
from tolman.rules.splits import round_between
from tolman.rules.tree import NO, NO_ACTION, YES, DecisionTree, TreeNode

_MOST_CONSTANTS, _MOST_LEVELS, _MOST_TERMS = 64, 32, 12


class RuleFitter:
    """The tests and the actions that rules may have, chosen from a sample of states.

    `x` has a state in each row, and `q` the value of each action there, or -∞ if it is not allowed.
    """

    def __init__(
        self, columns: Sequence[StateColumn], actions: Labels, x: Floats, q: Floats, weights: Floats, timed: bool
    ) -> None:
        best, amounts = q.argmax(axis=1), Amounts.of(actions)
        sums: list[tuple[int, ...]] = []
        levels: list[Level] = []
        if amounts is not None and (ordering := best > 0).any():
            numeric = [j for j, column in enumerate(columns[: len(columns) - timed]) if column.labels is None]
            amount = amounts.first + amounts.step * best[ordering]
            for terms in _positions(x[ordering], amount, weights[ordering], numeric[:_MOST_TERMS]):
                sums += [terms] * (len(terms) > 1)
                column = terms[0] if len(terms) == 1 else len(columns) + len(sums) - 1
                reached = x[ordering][:, terms].sum(axis=1) + amount
                levels += [Level(column, level) for level in _usual_levels(reached, weights[ordering], amounts.step)]
        self._blank = RulePolicy(columns, actions, DecisionTree.of(TreeNode()), sums, levels, timed)
        self._constants = _usual_actions(q, weights)
        self.options = np.r_[self._constants, actions.size + np.arange(len(levels))]  # what a leaf may hold

    def policy(self, tree: DecisionTree) -> RulePolicy:
        return self._blank.with_tree(tree)

    def fit(
        self, x: Floats, q: Floats, weights: Floats, sizes: Iterable[int], start: DecisionTree | None = None
    ) -> Iterator[DecisionTree]:
        """For each of the sizes, a tree with a high Σ weight × Q. Where it cannot be allowed, a leaf has no action."""
        sizes, blank = list(sizes), self._blank
        x = blank.with_sums(x)
        taken = [np.broadcast_to(self._constants, (len(x), len(self._constants)))]
        if blank.amounts is not None:
            taken += [blank.amounts.within(level - x[:, column])[:, None] for column, level in blank.levels]
        scores = np.take_along_axis(q, np.hstack(taken), axis=1) * weights[:, None]
        scores[(scores == -np.inf).all(axis=1), 0] = 0  # no option is allowed, which the caller's check will find
        search = TreeSearch(blank.tested, x, scores, max(sizes), start=start)
        for size in sizes:
            tree = search.best(size).tree
            if (tree.action[tree.leaves] != NO_ACTION).all():
                tree = _with_exact_thresholds(tree, x, scores)
            yield tree.with_actions(np.where(tree.action == NO_ACTION, NO_ACTION, self.options[tree.action]))

    def neighbour(self, tree: DecisionTree, x: Floats, rng: Rng) -> DecisionTree:
        """A tree that differs in one leaf's action or in one test. `x` has states from which to take thresholds."""
        node = int(rng.integers(len(tree.column)))
        if tree.column[node] < 0:
            now, action = int(np.searchsorted(self.options, tree.action[node])), tree.action.copy()
            shift = rng.choice([-1, 1]) if rng.random() < 0.7 else rng.integers(1, max(len(self.options), 2))
            action[node] = self.options[(now + shift) % len(self.options)]
            return tree.with_actions(action)
        if tree.members[node].any():
            members = tree.members.copy()
            members[node, rng.integers(members.shape[1])] ^= True
            return replace(tree, members=members) if members[node].any() else tree
        x, column, threshold = self._blank.with_sums(x), tree.column.copy(), tree.threshold.copy()
        if rng.random() < 0.15:
            column[node] = rng.choice([j for j, each in enumerate(self._blank.tested) if each.labels is None])
            threshold[node] = rng.choice(x[:, column[node]])
        values = np.unique(x[:, column[node]])
        reach = np.ceil((len(values) / 4) ** rng.random() - 0.5)  # log-uniform, from the next value to a far one
        place = np.searchsorted(values, threshold[node], "right") - 1 + rng.choice([-1, 1]) * max(int(reach), 1)
        place = np.clip(place, 0, max(len(values) - 2, 0))
        threshold[node] = round_between(values[place], values[min(place + 1 + int(reach) // 4, len(values) - 1)])
        return replace(tree, column=column, threshold=threshold)


def _positions(x: Floats, amount: Floats, weights: Floats, numeric: list[int]) -> list[tuple[int, ...]]:
    """The two sets of variables whose sum with the amount varies least, and then all of them."""
    if not numeric:
        return []
    covariance = np.cov(np.c_[x[:, numeric], amount].T, aweights=weights, ddof=0)
    subsets = np.array(list(itertools.product([0, 1], repeat=len(numeric)))[1:])
    terms = np.c_[subsets, np.ones(len(subsets))]
    variance = np.round(((terms @ covariance) * terms).sum(axis=1) / (np.trace(covariance) or 1), 9)
    chosen = [*subsets[np.lexsort((subsets.sum(axis=1), variance))[:2]], subsets[-1]]
    return list(dict.fromkeys(tuple(itertools.compress(numeric, subset)) for subset in chosen))


def _usual_levels(reached: Floats, weights: Floats, step: float) -> list[float]:
    """The levels that are most often reached, and those a step from them."""
    levels, which = np.unique(np.round(np.r_[reached, reached - step, reached + step], 9), return_inverse=True)
    share = np.bincount(which, np.r_[weights, weights / 4, weights / 4])
    return list(np.sort(levels[np.argsort(-share, kind="stable")[:_MOST_LEVELS]]).tolist())


def _usual_actions(q: Floats, weights: Floats) -> Ints:
    """All of them or, if they are many, those that are most often best or allowed, and some spread evenly."""
    n, few = q.shape[1], _MOST_CONSTANTS // 8
    if n <= _MOST_CONSTANTS:
        return np.arange(n)
    often_best = np.argsort(-np.bincount(q.argmax(axis=1), weights, n), kind="stable")[: 6 * few]
    often_allowed = np.argsort((q == -np.inf).sum(axis=0), kind="stable")[:few]
    return np.unique(np.r_[often_best, often_allowed, np.linspace(0, n - 1, few).astype(int)])


def _with_exact_thresholds(tree: DecisionTree, x: Floats, scores: Floats) -> DecisionTree:
    """The search sees only bins of a column with many values, so each threshold is chosen again among all of them."""
    tree, waiting = replace(tree, threshold=tree.threshold.copy()), [(0, np.arange(len(x)))]
    while waiting:
        node, rows = waiting.pop()
        if tree.column[node] < 0 or not len(rows):
            continue
        values, sides = x[rows, tree.column[node]], tree.children[node, [YES, NO]]
        if not tree.members[node].any():
            points, which = np.unique(values, return_inverse=True)
            yes, no = (np.bincount(which, scores[rows, tree.action[tree.leaf_of(x[rows], side)]]) for side in sides)
            total = np.r_[0, yes.cumsum()] + np.r_[no[::-1].cumsum()[::-1], 0]  # if the first so many points pass
            now, best = np.searchsorted(points, tree.threshold[node], "right"), int(total.argmax())
            if 0 < best < len(points) and total[best] > total[now] + 1e-13 * abs(total[best]):
                tree.threshold[node] = round_between(points[best - 1], points[best])
        passes = tree.passes(node, values)
        waiting += zip(sides, (rows[passes], rows[~passes]), strict=True)
    return tree


class Frontier:
    """The best tree so far with each number of rules, and its value. A higher value is better."""

    def __init__(self, max_rules: int, enough: float, tie: float) -> None:
        self.max_rules, self.enough, self.tie = max_rules, enough, tie
        self.best: dict[int, tuple[float, DecisionTree]] = {}

    def offer(self, tree: DecisionTree, value: float) -> None:
        size = len(tree.leaves)
        if size not in self.best or value > self.best[size][0] + self.tie:
            self.best[size] = value, tree

    def at_most(self, size: int) -> tuple[float, DecisionTree] | None:
        sizes = [k for k in self.undominated() if k <= size]
        return self.best[sizes[-1]] if sizes else None

    def undominated(self) -> list[int]:
        """The sizes whose tree beats every smaller one."""
        sizes: list[int] = []
        for size in sorted(self.best):
            if not sizes or self.best[size][0] > self.best[sizes[-1]][0] + self.tie:
                sizes.append(size)
        return sizes

    @property
    def largest_needed(self) -> int:
        """The fewest rules that are worth `enough`, or else `max_rules`."""
        return min(
            (k for k, (value, _) in self.best.items() if value >= self.enough - self.tie), default=self.max_rules
        )
