"""Values a policy from logged steps, doubly robustly, with no product of importance weights over time.

States are grouped into *cells*. Steps weighted by ρ = π(a | s) / practice(a | s) make a Markov chain on the cells. Its
rewards are the TD residuals of any fitted V, so the chain only has to correct that V, and its discounted visits stand
for the policy's. This is double reinforcement learning (Kallus and Uehara, 2022), with state aggregation for the
density ratio. With a cell for each state and V = 0 it is the count model, and with one step it is AIPW.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tolman.core.arrays import Array, Bools, Floats, Ints
from tolman.data.labelling import compact
from tolman.data.steps import Steps
from tolman.offline.count_model import CountModel, PolicyChain

_PRIOR_STEPS = 2
"""Each cell has so many more steps on which practice goes on, so a change that was seen little counts for little."""

_FEWEST_IN_A_CELL, _FEWEST_FOLLOWED, _MOST_HALVINGS = 20, 10, 8


class ChainFit(NamedTuple):
    """`values` and `visits` are for each cell, and the other arrays for each step."""

    chain: PolicyChain
    values: Floats
    visits: Floats
    share: Floats  # how far the step's cell follows the policy, and not the prior
    ratio: Floats  # ρ, mixed with the prior, and with a mean of 1 in each cell
    occupancy: Floats  # the cell's discounted visits, shared among its steps
    residual: Floats


def cell_means(cell: Ints, values: Array, n_cells: int = 0) -> Floats:
    return np.bincount(cell, values, n_cells) / np.maximum(np.bincount(cell, minlength=n_cells), 1)


def fit_chain(
    steps: Steps, n_cells: int, rho: Floats | None, starts: Ints, discount: float, unknown: float | None = None
) -> tuple[ChainFit, float]:
    """The states of `steps` are cells. No `rho` is practice. Also returns the value given to `unknown` cells."""
    cell, sizes = steps.s, np.bincount(steps.s, minlength=n_cells)
    share, ratio = np.zeros(n_cells), np.ones(len(cell))
    if rho is not None:
        total = np.bincount(cell, rho, n_cells)
        followed = total**2 / np.maximum(np.bincount(cell, rho**2, n_cells), 1e-300)  # Kish's effective number
        share = followed / (followed + _PRIOR_STEPS)
        ratio = (share * sizes / np.maximum(total, 1e-300))[cell] * rho + (1 - share)[cell]
    alike = steps._replace(a=np.zeros(len(cell), np.int32), propensity=None)
    model = CountModel(alike, n_cells, 1, discount, weight=None if rho is None else ratio)
    chain = model.practice
    values, unknown = model.practice_values if unknown is None else (chain.values(unknown), unknown)
    visits = chain.visits(np.bincount(starts, minlength=n_cells) / len(starts), discount)
    residual = steps.r + discount * values[steps.s_next] * ~steps.ended - values[cell]
    occupancy = (visits * model.known / np.maximum(sizes, 1))[cell]
    return ChainFit(chain, values, visits, share[cell], ratio, occupancy, residual), unknown


def refined_cells(cell: Ints, keys: Sequence[Array], followed: Array) -> Ints:
    """Finer cells: each is cut at its mean of each key in turn, while both halves keep √N / 2 of the N steps.

    The first entries are the steps. Each half must also keep some of those that `followed` the policy.
    """
    n, cell = len(followed), compact(cell)[1]
    fewest = max(math.sqrt(n) / 2, _FEWEST_IN_A_CELL)
    for _ in range(_MOST_HALVINGS):
        before = cell.max()
        for key in keys:
            n_cells = cell.max() + 1
            half = 2 * cell + (key > cell_means(cell[:n], key[:n], n_cells)[cell])
            sizes, matches = (np.bincount(half[:n], w, 2 * n_cells).reshape(-1, 2) for w in (None, followed))
            is_cut = (sizes.min(axis=1) >= fewest) & (matches.min(axis=1) >= _FEWEST_FOLLOWED)
            cell = compact(np.where(is_cut[cell], half, 2 * cell))[1]
        if cell.max() == before:
            break
    return cell


def later_sums(delta: Floats, follows: Bools, ended: Bools, decay: float, lags: int) -> Floats:
    """Σₖ decayᵏ δₜ₊ₖ for k from 1 to `lags`. Each term is scaled up for the episodes that were cut off before it."""
    total, goes_on, has_ended = np.zeros(len(delta)), np.ones(len(delta), np.bool_), ended.copy()
    for k in range(1, min(lags, len(delta) - 1) + 1):
        goes_on[:-k] &= follows[k:] & ~has_ended[:-k]
        goes_on[-k:] = False
        if not goes_on.any() or (observed := (goes_on | has_ended).mean()) < 0.2:
            break
        total[:-k] += decay**k / observed * delta[k:] * goes_on[:-k]
        has_ended[:-k] |= goes_on[:-k] & ended[k:]
    return total
