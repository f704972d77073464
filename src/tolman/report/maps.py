"""Draws a number and an action for each state: on the problem's map if it has one, and else along the states."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tolman.core.arrays import Floats, Ints
from tolman.core.labels import Labels, Numbered
from tolman.core.policy import Policy, TablePolicy
from tolman.problems.grid import Grid, Panel
from tolman.problems.mdp import MDP
from tolman.problems.problem import Problem
from tolman.report.page import MOST_ROWS, Page
from tolman.report.style import VALUE_COLOURS, figure
from tolman.report.wording import short, without_roundoff

_MAX_POINTS = 5000
_MAX_TICK_LABELS = 30
_MIN_CELL_INCHES = 0.2  # a smaller cell has no room for text
_COUNT_FORMAT = "{x:,.0f}"


def show_policy(page: Page, policy: Policy, problem: Problem, what: str) -> None:
    """A picture of a table policy's values and actions, and then its rows."""
    if not isinstance(policy, TablePolicy):
        return
    show_states(page, policy, problem, what)
    page.heading("The policy as a table")
    page.table(policy.to_frame(MOST_ROWS), total=int(np.count_nonzero(policy.choice >= 0)))


def show_states(page: Page, policy: TablePolicy, problem: Problem, what: str) -> None:
    if policy.values is None:
        return
    choice, values, grid = policy.at(0), policy.values.reshape(-1, policy.states.size)[0], None
    if isinstance(problem, MDP):
        choice, grid = np.where(problem.terminal, -1, choice), problem.grid
    caption = f"{what}{' at the first step' * (policy.choice.ndim == 2)}.{left_out(policy.states, grid, choice)}"
    page.heading("Values and policy")
    page.picture(draw_states(policy.states, values, grid, choice, policy.actions), caption)


def show_shares(page: Page, mdp: MDP, shares: Floats | None) -> None:
    if shares is not None and shares.any():
        page.heading("Where the time is spent")
        page.picture(
            draw_states(mdp.states, (100 * shares).round(6), mdp.grid, label="% of the time"),
            f"Each state's share of the time, from the start until any end.{left_out(mdp.states, mdp.grid)}",
        )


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
        return _along_states(states, values, choice, actions, label)
    return _on_grid(grid, without_roundoff(values), choice, label)


def left_out(states: Labels, grid: Grid | None, choice: Ints | None = None) -> str:
    """A sentence for the caption, if `draw_states` cannot show everything."""
    if grid is None:
        return f" Only {_MAX_POINTS:,} evenly spaced states are drawn." * (states.size > _MAX_POINTS)
    return " The cells are too small to show the actions." * (
        choice is not None and _layout(grid)[2] <= _MIN_CELL_INCHES
    )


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
    fig.colorbar(image, ax=axes, label=label, shrink=0.85, format=_COUNT_FORMAT if values.dtype.kind == "i" else None)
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
            ax.text(
                column,
                row - 0.05 * fits_value,
                glyph,
                size=min(points / (2 if len(glyph) < 3 else 3.2), 16),
                **text_style,
            )
        if fits_value:
            shown = _COUNT_FORMAT.format(x=values[s]) if values.dtype.kind == "i" else f"{values[s]:.3g}"
            ax.text(column, row + 0.32, shown, size=min(points / 5.5, 9), **text_style)
        if mark := panel.marks.get((row, column)):
            ax.text(column - 0.33, row - 0.32, mark, size=min(points / 3.6, 10), weight="bold", **text_style)


def _along_states(states: Labels, values: Floats, choice: Ints | None, actions: Labels | None, label: str) -> Figure:
    s = np.unique(np.linspace(0, states.size - 1, min(states.size, _MAX_POINTS)).astype(int))
    x = s + (states.start if isinstance(states, Numbered) else 0)
    fig, axes = figure(1 + (choice is not None), height=3 + 2 * (choice is not None), sharex=True, squeeze=False)
    dots = {"marker": "o", "linestyle": "", "markersize": 6 if len(s) <= _MAX_TICK_LABELS else 2.5}
    axes[0, 0].plot(x, values[s], **dots)
    axes[0, 0].set_ylabel(label)
    if values.dtype.kind == "i":
        axes[0, 0].set(yscale="symlog", ylim=(-0.2, 2 * values.max()))
        axes[0, 0].yaxis.set_major_formatter(_COUNT_FORMAT)
    bottom = axes[-1, 0]
    if choice is not None and actions is not None:
        acting = choice[s] >= 0
        bottom.plot(x[acting], choice[s][acting], color="C1", **dots)
        bottom.set_ylabel("action")
        _name_ticks(bottom.yaxis, actions, 0)
    bottom.set_xlabel(
        "state" if isinstance(states, Numbered) or len(s) <= _MAX_TICK_LABELS else "state, in the table's order"
    )
    if isinstance(states, Numbered) or len(s) > _MAX_TICK_LABELS:
        bottom.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        _name_ticks(bottom.xaxis, states, 45)
    return fig


def _name_ticks(axis: Any, labels: Labels, rotation: int) -> None:
    ticks = range(0, labels.size, math.ceil(labels.size / (_MAX_TICK_LABELS if rotation else 8)))
    axis.set_ticks(ticks, [short(labels[k]) for k in ticks], rotation=rotation, ha="right")
