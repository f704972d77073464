"""The quotient of a model: each end component becomes one state, since a policy can move freely within it."""

from dataclasses import dataclass

import numpy as np

from tolman.core.arrays import Bools, Floats, Ints
from tolman.planning import graph
from tolman.planning.backup import PairRows


@dataclass(frozen=True)
class Quotient:
    """A model whose merged states keep only the pairs that may leave them, and gain some that stay for good."""

    rows: PairRows
    merged: Ints  # for each original state
    _original: PairRows
    _inside: Bools
    _pair: Ints  # for each pair here: the original one, or -1 for staying,
    _owner: Ints  # and the original state in which it is taken

    def expand(self, pair: Ints, staying: Ints) -> Ints:
        """The original policy: head for the state that has the chosen pair. To stay is to take the pairs `staying`."""
        chosen = pair[pair >= 0]
        full = np.full(len(self.merged), -1)
        full[self._owner[chosen]] = self._pair[chosen]
        stays = np.isin(self.merged, self.merged[self._owner[chosen[self._pair[chosen] < 0]]]) & (staying >= 0)
        full[stays] = staying[stays]
        heading = graph.policy_towards(self._original, np.append(full >= 0, False), self._inside)
        return np.where(heading >= 0, heading, full)


def quotient_model(rows: PairRows, component: Ints, inside: Bools, stay_reward: Floats | None) -> Quotient:
    """To stay in a component pays its first state's `stay_reward` once, and leads to the sink. None bars it."""
    n, may_stay = len(component), np.unique(component, return_index=True)[1][int(component.min() < 0) :]
    if stay_reward is None:
        may_stay, stay_reward = may_stay[:0], np.zeros(0)
    _, merged = np.unique(np.where(component < 0, np.arange(n), n + component), return_inverse=True)
    n_merged = int(merged.max()) + 1
    leaving, pairs, owners = rows.only_pairs(~inside)
    moves = leaving.packed()
    first = np.r_[0, moves.last_outcome, len(moves.probability) + 1 + np.arange(len(may_stay))]
    flat = rows._replace(
        reward=np.r_[rows.reward[pairs], stay_reward[may_stay]],
        first_outcome=first[:-1],
        last_outcome=first[1:],
        next_state=np.append(merged, n_merged)[np.r_[moves.next_state, np.full(len(may_stay), n)]].astype(np.uint32),
        probability=np.r_[moves.probability, np.ones(len(may_stay))],
        may_sink=True,
        banded=False,
    )
    pairs, owners = np.r_[pairs, np.full(len(may_stay), -1)], np.r_[owners, may_stay]
    order = np.argsort(merged[owners], kind="stable")
    merged_rows = flat.with_pairs(order, merged[owners[order]], n_merged)
    return Quotient(merged_rows, merged, rows, inside, pairs[order], owners[order])
