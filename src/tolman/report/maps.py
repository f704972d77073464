"""Draws a number and an action for each state: on the problem's map if it has one, and else along the states."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.figure import Figure

from tolman.core.arrays import Floats, Ints
from tolman.core.errors import ConvergenceError, LimitError
from tolman.core.labels import Labels
from tolman.core.policy import Policy, TablePolicy
from tolman.planning.behaviour import Behaviour
from tolman.problems.grid import Grid, Panel
from tolman.problems.mdp import MDP
from tolman.problems.problem import Problem
from tolman.report.page import MOST_ROWS, Page
from tolman.report.style import VALUE_COLOURS, figure
from tolman.report.variable_maps import COUNT_FORMAT, MOST_POINTS, along_states, show_over_variables
from tolman.report.wording import without_roundoff

_MIN_CELL_INCHES = 0.2  # a smaller cell has no room for text


def show_policy(page: Page, policy: Policy, problem: Problem, what: str) -> None:
    """A picture of a table policy's values and actions, and then its rows."""
    if not isinstance(policy, TablePolicy):
        return
    _show_states(page, policy, problem, what)
    page.heading("The policy as a table")
    page.table(policy.to_frame(MOST_ROWS), total=int(np.count_nonzero(policy.choice >= 0)))


def show_behaviour(page: Page, behaviour: Behaviour, choice: Ints | None, values: Floats, what: str) -> None:
    """A policy's actions and values in a model, and each state's share of the time unless that is out of reach."""
    try:
        mdp, shares = behaviour.mdp, behaviour.under_way.states
    except (ConvergenceError, LimitError):
        mdp, shares = behaviour.mdp, None
    if show_over_variables(page, mdp, choice, values, shares):
        return
    if choice is not None:
        _show_states(page, TablePolicy(mdp.states, mdp.actions, choice, values), mdp, what)
    if shares is not None and shares.any():
        page.heading("Where the time is spent")
        page.picture(
            draw_states(mdp.states, (100 * shares).round(6), mdp.grid, label="% of the time"),
            f"Each state's share of the time, from the start until any end.{left_out(mdp.states, mdp.grid)}",
        )


def _show_states(page: Page, policy: TablePolicy, problem: Problem, what: str) -> None:
    if policy.values is None:
        return
    choice, values, grid = policy.at(0), policy.values.reshape(-1, policy.states.size)[0], None
    if isinstance(problem, MDP):
        choice, grid = np.where(problem.terminal, -1, choice), problem.grid
    caption = f"{what}{' at the first step' * (policy.choice.ndim == 2)}.{left_out(policy.states, grid, choice)}"
    page.heading("Values and policy")
    page.picture(draw_states(policy.states, values, grid, choice, policy.actions), caption)


def draw_states(
    states: Labels,
    values: Floats,
    grid: Grid | None = None,
    choice: Ints | None = None,
    actions: Labels | None = None,
    label: str = "value",
) -> Figure:
    """`choice` is the number of each state's action, or -1. Whole numbers are counts, and get a logarithmic scale."""
    if grid is None:
        return along_states(states, values, choice, actions, label)
    return _on_grid(grid, without_roundoff(values), choice, label)


def left_out(states: Labels, grid: Grid | None, choice: Ints | None = None) -> str:
    """A sentence for the caption, if `draw_states` cannot show everything."""
    if grid is None:
        return f" Only {MOST_POINTS:,} evenly spaced states are drawn." * (states.size > MOST_POINTS)
    is_too_small = choice is not None and _layout(grid)[2] <= _MIN_CELL_INCHES
    return " The cells are too small to show the actions." * is_too_small


def _layout(grid: Grid) -> tuple[int, int, float]:
    """How many panels go down and across, and the side of a cell in inches."""
    across = min(len(grid.panels), 4)
    down = math.ceil(len(grid.panels) / across)
    rows, columns = grid.panels[0].states.shape
    return down, across, min(7.4 / across / columns, 7 / down / rows, 0.8)


def _on_grid(grid: Grid, values: Floats, choice: Ints | None, label: str) -> Figure:
    (down, across, cell), (rows, columns) = _layout(grid), grid.panels[0].states.shape
    square = cell > _MIN_CELL_INCHES or min(rows, columns) * cell > 1  # a long, thin map is stretched, to stay visible
    height, width = (side * cell if square else max(side * cell, 1.5) for side in (rows, columns))
    size = {"height": down * (height + 0.4) + 0.1, "width": across * width + 1.2}
    fig, axes = figure(down, across, **size, squeeze=False)
    shown = values[np.concatenate([panel.states[panel.states >= 0] for panel in grid.panels])]
    shown = shown[np.isfinite(shown)] if np.isfinite(shown).any() else np.zeros(1)
    scale = SymLogNorm(1, 0.3, 0, shown.max()) if values.dtype.kind == "i" else Normalize(shown.min(), shown.max())
    for ax, panel in zip(axes.flat, grid.panels, strict=False):
        ax.set(xticks=[], yticks=[], title=panel.title, facecolor="#3a3f47")
        ax.spines[:].set_visible(True)
        image = ax.imshow(np.where(panel.states >= 0, values[panel.states], np.nan), cmap=VALUE_COLOURS, norm=scale)
        ax.set_aspect("equal" if square else "auto")
        for row, column in grid.fences:
            ax.plot([column + 0.5] * 2, [row - 0.5, row + 0.5], color="#111", linewidth=2.5, scalex=False, scaley=False)
        if cell > _MIN_CELL_INCHES:
            _annotate(ax, panel, grid.glyphs, values, choice, scale, 72 * cell)
    fig.colorbar(image, ax=axes, label=label, shrink=0.85, format=COUNT_FORMAT if values.dtype.kind == "i" else None)
    return fig


def _annotate(
    ax: Any, panel: Panel, glyphs: tuple[str, ...], values: Floats, choice: Ints | None, scale: Normalize, points: float
) -> None:
    fits_value = points > 36
    for (row, column), s in np.ndenumerate(panel.states):
        if s < 0:
            continue
        text_style = {"color": "white" if scale(values[s]) > 0.55 else "#111", "ha": "center", "va": "center"}
        if choice is not None and choice[s] >= 0:
            glyph = glyphs[choice[s]]
            size = min(points / (2 if len(glyph) < 3 else 3.2), 16)
            ax.text(column, row - 0.05 * fits_value, glyph, size=size, **text_style)
        if fits_value:
            shown = COUNT_FORMAT.format(x=values[s]) if values.dtype.kind == "i" else f"{values[s]:.3g}"
            ax.text(column, row + 0.32, shown, size=min(points / 5.5, 9), **text_style)
        if mark := panel.marks.get((row, column)):
            ax.text(column - 0.33, row - 0.32, mark, size=min(points / 3.6, 10), weight="bold", **text_style)
