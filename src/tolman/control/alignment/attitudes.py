"""Finds the quaternions among demonstrations' columns, and signs them so that they can be averaged as plain numbers."""

from collections.abc import Sequence

import numpy as np

from tolman.core.arrays import Floats
from tolman.core.errors import ProblemError, whole
from tolman.core.quaternions import continuous

_ROUNDED, _NOISY = 2e-3, 0.3  # how far from 1 a length may be


def find(demos: list[Floats], given: int | Sequence[int] | None) -> list[slice]:
    """The columns of each quaternion. `given` has the first column of each, or is None to look for them."""
    rows = np.concatenate(demos)
    blocks = [slice(first, first + 4) for first in range(rows.shape[1] - 3)]
    off = [float(abs(np.linalg.norm(rows[:, block], axis=1) - 1).max()) for block in blocks]
    if given is None:
        found: list[slice] = []
        for k in np.argsort(off, kind="stable"):
            likely = off[k] < _ROUNDED or (off[k] < _NOISY and _flips([y[:, blocks[k]] for y in demos]))
            if likely and all(abs(k - block.start) >= 4 for block in found):
                found.append(blocks[k])
        return found
    firsts = [whole("quaternion", first) for first in np.ravel(given).tolist()]
    for first in firsts:
        if first >= len(blocks) or off[first] > _NOISY:
            raise ProblemError(f"Columns {first} to {first + 3} are not a quaternion: four numbers of length 1.")
    return [blocks[first] for first in firsts]


def signed_alike(demos: list[Floats], blocks: list[slice]) -> list[Floats]:
    """Copies in which no quaternion jumps to its negative, and all start on the side of the first."""
    signed = [y.copy() for y in demos]
    for y in signed:
        for block in blocks:
            y[:, block] = continuous(y[:, block], near=demos[0][0, block])
    return signed


def normalized(rows: Floats, blocks: list[slice]) -> Floats:
    rows = rows.copy()
    for block in blocks:
        rows[..., block] /= np.linalg.norm(rows[..., block], axis=-1, keepdims=True)
    return rows


def _flips(paths: list[Floats]) -> bool:
    """Whether some sample is nearly the negative of the one before it, or of another demonstration's start."""
    starts = np.array([path[0] for path in paths])
    return any(((path[1:] * path[:-1]).sum(axis=1) < -0.7).any() for path in [*paths, starts])
