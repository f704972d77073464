"""Learns a policy tree: the tree of few leaves whose actions have the highest total score (Athey and Wager, 2021).

Greedy splits miss gains that take two tests to reach. So two trees are grown past the limit, one by score and one by
the variance of the scores, and are pruned optimally. Alternating optimisation (Carreira-Perpiñán and Tavallali, 2018)
then chooses each test again, given all the others.
"""

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Floats, Ints
from tolman.data.state_columns import StateColumn
from tolman.rules.splits import BinnedStates, BinSplit
from tolman.rules.tree import EMPTY, NO_ACTION, DecisionTree, TreeNode

_OVERGROWTH = 2
_PASSES = 4


@dataclass(eq=False)
class _Subtree:
    """`score` is the total over the rows that reach it."""

    score: float
    action: int
    split: BinSplit | None = None
    sides: tuple["_Subtree", ...] = ()


class ScoredTree(NamedTuple):
    """`score` is -∞ if some leaf has no action that all its rows allow. That leaf has NO_ACTION."""

    tree: DecisionTree
    score: float


class TreeSearch:
    """The best trees of up to `max_leaves` leaves, each of which has at least the `fewest` rows.

    `x` has a state in each row. `scores[i, a]` is what action a earns in row i, times any weight of that row, and is
    -∞ if a is not allowed there. Where actions tie, the first is taken. The trees grow from the tests of `start`.
    """

    def __init__(
        self,
        columns: Sequence[StateColumn],
        x: Floats,
        scores: Floats,
        max_leaves: int,
        fewest: int = 1,
        start: DecisionTree | None = None,
    ) -> None:
        self._states, self._fewest, self._rows = BinnedStates(columns, x), fewest, np.arange(len(x))
        self._given, allowed = scores, scores > -np.inf
        regret = np.subtract(scores, scores.max(axis=1, keepdims=True), where=allowed, out=np.zeros(scores.shape))
        worst = regret.min(axis=1, keepdims=True)
        scale = float(-worst.sum()) or 1.0
        self._tie = 1e-9 * scale
        self._scores = np.where(allowed, regret, -2 * scale)  # one row that is not allowed outweighs all else
        self._centred = np.where(allowed, regret, worst)
        self._centred -= self._centred.mean(axis=1, keepdims=True)
        grown = [self._grow(_OVERGROWTH * max_leaves, by_variance, start) for by_variance in (False, True)]
        self._pruned = [self._prune(root, max_leaves) for root in grown]

    def best(self, max_leaves: int) -> ScoredTree:
        """The best tree that is found with at most so many leaves."""
        roots = (self._refined(by_size[min(max_leaves, len(by_size)) - 1]) for by_size in self._pruned)
        return self._finished(max(roots, key=lambda root: root.score - self._tie * _n_leaves(root)))

    def simplest(self, loss: float) -> ScoredTree:
        """The smallest tree whose score is within `loss` of that of the largest."""
        enough = max(by_size[-1].score for by_size in self._pruned) - loss - self._tie
        sizes = (size for by_size in self._pruned for size, root in enumerate(by_size, 1) if root.score >= enough)
        return self.best(min(sizes))

    def _leaf(self, rows: Ints) -> _Subtree:
        totals = np.ones(len(rows)) @ self._scores[rows]
        action = int((totals >= totals.max() - self._tie).argmax())
        return _Subtree(float(totals[action]), action)

    def _partition(self, split: BinSplit, rows: Ints) -> tuple[Ints, Ints]:
        passes = self._states.passes(split, rows)
        return rows[passes], rows[~passes]

    def _copied(self, tree: DecisionTree | None, k: int, rows: Ints, leaves: list[tuple[_Subtree, Ints]]) -> _Subtree:
        """The tests from node k down, with the best action for each node. Adds each leaf and its rows to `leaves`."""
        node = self._leaf(rows)
        if tree is not None and tree.column[k] >= 0:
            split = self._states.nearest_split(int(tree.column[k]), tree.threshold[k], tree.members[k])
            if split is not None and all(map(len, parts := self._partition(split, rows))):
                sides = zip(tree.children[k, :EMPTY], parts, strict=True)
                node.split, node.sides = split, tuple(self._copied(tree, side, own, leaves) for side, own in sides)
                return node
        leaves.append((node, rows))
        return node

    def _grow(self, n_leaves: int, by_variance: bool, start: DecisionTree | None) -> _Subtree:
        """Split first the leaf that loses most against the best action of each of its rows."""
        leaves: list[tuple[_Subtree, Ints]] = []
        root, turn = self._copied(start, 0, self._rows, leaves), itertools.count()
        waiting = sorted((leaf.score, next(turn), leaf, rows) for leaf, rows in leaves)
        n_leaves -= len(leaves) - 1
        while n_leaves > 1 and waiting and waiting[0][0] < -self._tie:
            _, _, node, rows = heapq.heappop(waiting)
            split = None if by_variance else self._states.best_split(rows, self._scores[rows], False, self._fewest)
            if split is None or split.merit <= node.score + self._tie:
                split = self._states.best_split(rows, self._centred[rows], True, self._fewest)
            if split is not None:
                parts = self._partition(split, rows)
                node.split, node.sides, n_leaves = split, tuple(map(self._leaf, parts)), n_leaves - 1
                for side, part in zip(node.sides, parts, strict=True):
                    heapq.heappush(waiting, (side.score, next(turn), side, part))
        return root

    def _prune(self, node: _Subtree, max_leaves: int) -> list[_Subtree]:
        """The best subtree with at most 1, 2, … leaves, by dynamic programming."""
        best = [_Subtree(node.score, node.action)]
        if node.sides:
            yes, no = (self._prune(side, max_leaves) for side in node.sides)
            for size in range(2, min(len(yes) + len(no), max_leaves) + 1):
                pairs = [(yes[k - 1], no[size - k - 1]) for k in range(max(size - len(no), 1), min(size, len(yes) + 1))]
                sides = max(pairs, key=lambda pair: pair[0].score + pair[1].score)
                joined = _Subtree(sides[0].score + sides[1].score, node.action, node.split, sides)
                best.append(joined if joined.score > best[-1].score + self._tie else best[-1])
        return best

    def _refined(self, root: _Subtree) -> _Subtree:
        for _ in range(_PASSES):
            before, root = root, self._reoptimised(root, self._rows)
            if root.score <= before.score + self._tie:
                break
        return root

    def _reoptimised(self, node: _Subtree, rows: Ints) -> _Subtree:
        """Send each row to the side that serves it better, as far as one test can, and then do the same below."""
        leaf = self._leaf(rows)
        if node.split is None or not len(rows):
            return leaf
        split, sides = node.split, node.sides
        earned = np.column_stack([self._scores[rows, self._actions(side, rows)] for side in sides])
        now = np.where(self._states.passes(split, rows), earned[:, 0], earned[:, 1]).sum()
        other = self._states.best_split(rows, earned, False, self._fewest)
        if other is not None and other.merit > now + self._tie:
            first, second = earned[self._states.passes(other, rows)].sum(axis=0)
            split, sides = other, sides if first >= second else sides[::-1]
        parts = self._partition(split, rows)
        sides = tuple(map(self._reoptimised, sides, parts))
        if min(map(len, parts)) < self._fewest:
            return self._reoptimised(sides[len(parts[1]) > len(parts[0])], rows)
        joined = _Subtree(sides[0].score + sides[1].score, leaf.action, split, sides)
        return joined if joined.score > leaf.score + self._tie else leaf

    def _actions(self, node: _Subtree, rows: Ints) -> Ints:
        actions = np.full(len(rows), node.action)
        if node.split is not None:
            passes = self._states.passes(node.split, rows)
            for side, own in zip(node.sides, (passes, ~passes), strict=True):
                actions[own] = self._actions(side, rows[own])
        return actions

    def _finished(self, root: _Subtree) -> ScoredTree:
        def linked(node: _Subtree, rows: Ints) -> TreeNode:
            if node.split is None:
                return TreeNode(node.action if (self._given[rows, node.action] > -np.inf).all() else NO_ACTION)
            test, empty_side = self._states.condition(node.split)
            return TreeNode(
                NO_ACTION, test, tuple(map(linked, node.sides, self._partition(node.split, rows))), empty_side
            )

        score = float(self._given[self._rows, self._actions(root, self._rows)].sum())
        return ScoredTree(DecisionTree.of(linked(root, self._rows)), score)


def _n_leaves(node: _Subtree) -> int:
    return sum(map(_n_leaves, node.sides)) or 1
