"""Gridworlds from text maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tolman.core.arrays import Array
from tolman.core.errors import ProblemError, SettingError, number
from tolman.core.labels import Listed
from tolman.problems.grid import Grid, Panel
from tolman.problems.matrices import from_outcomes
from tolman.problems.mdp import MDP

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
_EXITS = {"G": 1.0, "+": 1.0, "-": -1.0, "H": 0.0}


def gridworld(
    text: str,
    *,
    step_reward: float = 0.0,
    slip: float = 0.0,
    exits: Mapping[str, float] | None = None,
    bump_reward: float = 0.0,
    cliff_reward: float = -100.0,
    wind: Sequence[int] | None = None,
    jumps: Mapping[str, float] | None = None,
    **options: Any,
) -> MDP:
    """A gridworld whose states are (row, column) and whose actions are up, right, down and left.

    On the map, `.` is floor, `#` a wall, `S` a start, and `C` a cliff that costs `cliff_reward` and leads back to the
    first start. Entering one of `exits` pays its amount and ends the episode: by default `G` and `+` pay 1, `-` pays
    -1 and `H` nothing. Every move pays `step_reward`, and also `bump_reward` if it meets a wall.

    A move goes to either side with chance `slip` / 2. `wind` pushes so many rows up, by column. With `jumps={"A": 10}`
    every action in `A` leads to `a` and pays 10.
    """
    exits, jumps = {**_EXITS, **(exits or {})}, jumps or {}
    cells = _parse(text, {".", "#", "S", "C", *exits, *jumps, *map(str.lower, jumps)})
    slip, step_reward = number("slip", slip, 0, 1), number("step_reward", step_reward)
    if wind is not None and len(wind) != cells.shape[1]:
        raise SettingError(f"wind needs a strength for each of the map's {cells.shape[1]} columns.")
    is_state = ~np.isin(cells, ["#", "C"])
    state_at = np.where(is_state, is_state.cumsum().reshape(cells.shape) - 1, -1)
    place, mark, starts = np.argwhere(is_state), cells[is_state], state_at[cells == "S"]
    if "C" in cells and not len(starts):
        raise ProblemError("A map with a cliff needs a start, S, to lead back to.")

    acting = np.flatnonzero(~np.isin(mark, list(exits)))
    s, target = acting[:, None], place[acting, None] + np.array(list(MOVES.values()))  # for each cell and direction
    if wind is not None:
        target[..., 0] -= np.asarray(wind)[place[s, 1]]
    row, column = np.moveaxis(target.clip(0, np.array(cells.shape) - 1), 2, 0)
    met = cells[row, column]
    s_next = np.where(met == "#", s, np.where(met == "C", starts[0] if len(starts) else 0, state_at[row, column]))
    r = step_reward + number("bump_reward", bump_reward) * (s_next == s)
    r[met == "C"] = number("cliff_reward", cliff_reward)
    for symbol, amount in exits.items():
        r[met == symbol] += number(f"The reward of exit {symbol}", amount)
    for symbol, amount in jumps.items():
        if len(landings := state_at[cells == symbol.lower()]) != 1:
            raise ProblemError(f"The jump from {symbol} needs exactly one {symbol.lower()} on the map to land on.")
        jumping = mark[acting] == symbol
        s_next[jumping], r[jumping] = landings[0], number(f"The reward of jump {symbol}", amount)

    states = Listed(list(zip(*place.T.tolist(), strict=True)), ("row", "column"))
    a, turn = np.repeat(range(4), 3), np.tile([0, 1, 3], 4)  # as meant, or to either side
    went, chance = (a + turn) % 4, np.where(turn, slip / 2, 1 - slip)
    outcomes = np.broadcast_arrays(s, a, s_next[:, went], chance, r[:, went])
    dynamics = from_outcomes(states, Listed(list(MOVES)), *map(np.ravel, outcomes))
    marks = {states[k]: str(mark[k]) for k in np.flatnonzero(mark != ".").tolist()}
    grid = Grid((Panel(state_at, marks=marks),), tuple("↑→↓←"))
    return MDP.of(dynamics, [states[k] for k in starts.tolist()] or None, grid=grid, **{"name": "gridworld", **options})


def _parse(text: str, symbols: set[str]) -> Array:
    lines = [(n, "".join(line.split())) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    if not lines:
        raise ProblemError("The map is empty.")
    for n, line in lines:
        if strange := sorted(set(line) - symbols):
            raise ProblemError(f"Line {n} of the map has {strange[0]!r}. A map may have {' '.join(sorted(symbols))}")
        if len(line) != len(lines[0][1]):
            raise ProblemError(f"Line {n} of the map has {len(line)} cells, and the first has {len(lines[0][1])}.")
    return np.array([line for _, line in lines]).view("U1").reshape(len(lines), -1)
