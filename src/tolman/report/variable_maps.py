"""Draws a policy, its values and where it spends its time, over the variables of a model's states."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tolman.core.arrays import Floats, Ints
from tolman.core.labels import Labels, Numbered, Variables
from tolman.problems.mdp import MDP
from tolman.report.coordinates import Coordinate, coordinates
from tolman.report.page import Page
from tolman.report.style import VALUE_COLOURS, figure
from tolman.report.wording import figures, short

MOST_POINTS = 5000
COUNT_FORMAT = "{x:,.0f}"
_MOST_SLICES = 3
_MOST_CURVES = 7
_MOST_MARGINALS = 9
_MOST_NAMED, _MOST_ACROSS_A_PAGE = 20, 30
_MOST_CELLS = 500  # along an axis
_LARGEST_MAP = 4 * 10**6


class _Layer(NamedTuple):
    """A number for each state, or NaN. If there are `names`, the numbers are positions among them."""

    label: str
    numbers: Floats
    colours: str
    names: list[str] | None = None
    is_share: bool = False


def show_over_variables(page: Page, mdp: MDP, choice: Ints | None, values: Floats, shares: Floats | None) -> bool:
    """Returns whether the states have variables to draw over. `choice` and `values` may have a row for each step."""
    variables = coordinates(mdp.states, "state")
    axes = [each for each in variables if len(each.values) > 1]
    is_long_list = len(axes) == 1 and not axes[0].is_numeric and len(axes[0].values) > _MOST_NAMED
    if not axes or is_long_list or mdp.grid is not None:
        return False
    by_step = values.ndim == 2 and len(values) > 1
    if len(axes) == 1 and not by_step and not isinstance(mdp.states, Variables):
        return False
    when = " at the first step" * (by_step and len(axes) > 1)
    if len(axes) == 1 and by_step:
        picture = _over_time(mdp, axes[0], choice, values)
        caption = "The action and the value of each state, at each step."
    else:
        first = None if choice is None else choice.reshape(-1, mdp.n_states)[0]
        layers = _layers(mdp, first, values.reshape(-1, mdp.n_states)[0])
        if shares is not None:
            layers.append(_Layer("share of the time", shares, "Purples", is_share=True))
        if len(axes) == 1:
            picture, caption = _along(axes[0], layers), "The action, the value and the share of the time in each state."
        elif curves := _as_curves(axes, layers):
            x, by = curves
            picture = _along(x, layers, by)
            caption = f"The action and the value{when}, and the share of the time, over {x.name} for each {by.name}."
        else:
            x, y, *others = _by_interest(axes, shares)
            if len(x.values) * len(y.values) > _LARGEST_MAP:
                return False
            picture = _maps(x, y, _slices(others, mdp.n_states, shares), layers)
            caption = f"The action and the value{when}, and the share of the time, over {x.name} and {y.name}."
            caption += " Each column fixes the other variables, at values that are met most often." * bool(others)
    page.heading("Values and policy")
    page.picture(picture, f"{caption} States with no action or no finite value are grey, or left out.")
    if (len(axes) > 1 or by_step) and shares is not None:
        page.heading("Where the time is spent")
        caption = (
            "Each variable's distribution, from the start. Time in a terminal state, or after an end, is left out."
        )
        page.picture(_marginals(axes[:_MOST_MARGINALS], shares), caption)
    return True


def along_states(states: Labels, values: Floats, choice: Ints | None, actions: Labels | None, label: str) -> Figure:
    """For states that have no variables to draw over. Whole numbers are counts."""
    s = np.unique(np.linspace(0, states.size - 1, min(states.size, MOST_POINTS)).astype(int))
    x = Coordinate("state, in the table's order", s.tolist(), np.arange(len(s)))
    if isinstance(states, Numbered) or states.size <= _MOST_ACROSS_A_PAGE:
        x = x._replace(name="state", values=list(map(states.label, s.tolist())))
    acting = [] if choice is None or actions is None else _action_layers(actions, choice[s])
    return _along(x, [_Layer(label, values[s], VALUE_COLOURS), *acting])


def _layers(mdp: MDP, choice: Ints | None, values: Floats) -> list[_Layer]:
    finite = np.isfinite(values)
    acting = [] if choice is None else _action_layers(mdp.actions, np.where(finite & ~mdp.terminal, choice, -1))
    return [*acting, _Layer("value", np.where(finite, values, np.nan), VALUE_COLOURS)]


def _action_layers(actions: Labels, choice: Ints) -> list[_Layer]:
    layers = []
    for action in coordinates(actions, "action")[:3]:
        numbers = np.where(choice >= 0, action.places[action.position[choice]], np.nan)
        names = None if action.is_numeric else [short(value) for value in action.values]
        layers.append(_Layer(action.name, numbers, "YlOrBr", names))
    return layers


def _as_curves(axes: list[Coordinate], layers: list[_Layer]) -> tuple[Coordinate, Coordinate] | None:
    """A variable to draw along, and one whose few values each get a curve. A map would be a few stripes."""
    by, x, *others = sorted(axes, key=lambda axis: len(axis.values))
    if others or not x.is_numeric or any(layer.names for layer in layers):
        return None
    return (x, by) if len(by.values) <= _MOST_CURVES and len(x.values) > _MOST_NAMED else None


def _by_interest(axes: list[Coordinate], shares: Floats | None) -> list[Coordinate]:
    """First the two variables that take the most values in practice, in their own order."""

    def spread(axis: Coordinate) -> tuple[int, int]:
        met = 0 if shares is None else np.count_nonzero(np.bincount(axis.position, shares) > 1e-4)
        return int(met), len(axis.values)

    chosen = sorted(sorted(range(len(axes)), key=lambda k: spread(axes[k]), reverse=True)[:2])
    return [axes[k] for k in chosen] + [axis for k, axis in enumerate(axes) if k not in chosen]


def _slices(others: list[Coordinate], n_states: int, shares: Floats | None) -> list[tuple[str, Ints]]:
    """A title and the states, for the combinations of the other variables that have the most time."""
    if not others:
        return [("", np.arange(n_states))]
    group = np.zeros(n_states, np.int64)
    for axis in others:
        group = np.unique(group * len(axis.values) + axis.position, return_inverse=True)[1]
    time = np.bincount(group, shares)
    slices: list[tuple[str, Ints]] = []
    for chosen in np.sort(np.argsort(-time, kind="stable")[:_MOST_SLICES]):
        states = np.flatnonzero(group == chosen)
        fixed = [f"{short(axis.name, 14)} = {_text(axis.values[axis.position[states[0]]])}" for axis in others]
        lines = [", ".join(fixed[k : k + 2]) for k in range(0, len(fixed), 2)]
        if shares is not None:
            lines.append(f"{time[chosen]:.1%} of the time")
        slices.append(("\n".join(lines), states))
    return slices


def _maps(x: Coordinate, y: Coordinate, slices: list[tuple[str, Ints]], layers: list[_Layer]) -> Figure:
    """A row for each layer and a column for each slice; or with one slice, the layers side by side."""
    shown = np.concatenate([states for _, states in slices])
    if len(slices) > 1:
        fig, axes = figure(len(layers), len(slices), 2.3 * len(layers) + 0.6, sharex=True, sharey=True, squeeze=False)
    else:
        columns = 3 if len(layers) == 3 and layers[0].names is None else 2  # named actions need a wider colour bar
        rows = math.ceil(len(layers) / columns)
        fig, axes = figure(rows, columns, rows * (2.3 if columns == 3 else 3.1), squeeze=False)
        axes = axes.reshape(-1, 1)
        for unused in axes[len(layers) :, 0]:
            unused.remove()
    for layer, row in zip(layers, axes, strict=False):
        colours = _colours(layer, layer.numbers[shown])
        for ax, (title, states) in zip(row, slices, strict=True):
            cells = np.full((len(y.values), len(x.values)), np.nan)
            cells[y.position[states], x.position[states]] = layer.numbers[states]
            mesh = _mesh(ax, x, y, cells, colours)
            if len(slices) > 1:
                ax.set_title(title * (layer is layers[0]))
                ax.label_outer()
        if len(slices) == 1:  # on its colour bar, the label would run into that of the next map's axis
            row[0].set_title(short(layer.label))
        _colour_bar(fig, mesh, row, layer if len(slices) > 1 else layer._replace(label=""))
    return fig


def _over_time(mdp: MDP, axis: Coordinate, choice: Ints | None, values: Floats) -> Figure:
    steps = np.unique(np.linspace(0, len(values) - 1, _MOST_CELLS).astype(int))
    clock = Coordinate("step", steps.tolist(), np.arange(len(steps)))
    stages: Any = mdp.stages
    if hasattr(stages, "times"):
        clock = clock._replace(name=stages.column, values=[stages.times[t] for t in steps])
    layers = _layers(mdp, None if choice is None else choice[steps], values[steps])
    fig, axes = figure(len(layers), 1, 2.6 * len(layers), sharex=True, squeeze=False)
    for layer, (ax,) in zip(layers, axes, strict=True):
        cells = layer.numbers.T[np.argsort(axis.position)]
        _colour_bar(fig, _mesh(ax, clock, axis, cells, _colours(layer, cells)), ax, layer)
        ax.label_outer()
    return fig


def _colours(layer: _Layer, shown: Floats) -> dict[str, Any]:
    if layer.names is not None:
        count = len(layer.names)
        palette: Any = colormaps["tab10" if count <= 10 else "tab20" if count <= _MOST_NAMED else "turbo"]
        cmap = ListedColormap(palette.colors[:count]) if count <= _MOST_NAMED else palette
        return {"cmap": cmap, "norm": Normalize(-0.5, count - 0.5)}
    shown = shown[~np.isnan(shown)] if not np.isnan(shown).all() else np.zeros(1)
    norm = PowerNorm(0.5, 0, shown.max() or 1) if layer.is_share else Normalize(shown.min(), shown.max())
    return {"cmap": layer.colours, "norm": norm}


def _mesh(ax: Any, x: Coordinate, y: Coordinate, cells: Floats, colours: dict[str, Any]) -> Any:
    across, up = np.argsort(x.places), np.argsort(y.places)
    mesh = ax.pcolormesh(x.places[across], y.places[up], cells[np.ix_(up, across)], shading="nearest", **colours)
    ax.set_facecolor("#d9dde3")
    _label(ax.xaxis, x)
    _label(ax.yaxis, y)
    return mesh


def _colour_bar(fig: Figure, mesh: Any, axes: Any, layer: _Layer) -> None:
    bar = fig.colorbar(mesh, ax=axes, label=short(layer.label))
    _scale(bar.ax.yaxis, layer)


def _scale(axis: Any, layer: _Layer) -> None:
    if layer.names is not None:
        _name_ticks(axis, layer.names)
    elif layer.is_share:
        axis.set_major_locator(MaxNLocator(4))
        axis.set_major_formatter(PercentFormatter(1))
    elif layer.numbers.dtype.kind == "i":
        axis.axes.set(yscale="symlog", ylim=(-0.2, 2 * layer.numbers.max()))
        axis.set_major_formatter(COUNT_FORMAT)
    elif not (layer.numbers[np.isfinite(layer.numbers)] % 1).any():
        axis.set_major_locator(MaxNLocator(6, integer=True))


def _along(x: Coordinate, layers: list[_Layer], by: Coordinate | None = None) -> Figure:
    fig, axes = figure(len(layers), 1, 1.9 * len(layers) + 0.8, sharex=True, squeeze=False)
    places, size = x.places[x.position], 5 if len(x.values) <= 60 else 2
    for number, (layer, (ax,)) in enumerate(zip(layers, axes, strict=True)):
        if by is None:
            ax.plot(places, layer.numbers, "o", color=f"C{number}", markersize=size)
        else:
            for k, value in enumerate(by.values):
                states = np.flatnonzero(by.position == k)
                states = states[np.argsort(places[states])]
                ax.plot(places[states], layer.numbers[states], ".-", markersize=size, label=_text(value))
        ax.set_ylabel(short(layer.label))
        _scale(ax.yaxis, layer)
    if by is not None:
        fig.legend(*axes[0, 0].get_legend_handles_labels(), title=short(by.name), loc="outside right upper")
    _label(axes[-1, 0].xaxis, x, _MOST_ACROSS_A_PAGE)
    return fig


def _marginals(variables: list[Coordinate], shares: Floats) -> Figure:
    across = min(len(variables), 3)
    down = math.ceil(len(variables) / across)
    fig, axes = figure(down, across, 2.2 * down, squeeze=False)
    for unused in axes.flat[len(variables) :]:
        unused.remove()
    for ax, variable in zip(axes.flat, variables, strict=False):
        marginal = np.bincount(variable.position, shares, len(variable.values))
        ax.vlines(variable.places, 0, marginal, color="C4", linewidth=max(min(300 / across / len(marginal), 12), 1))
        ax.set_ylim(0)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        _label(ax.xaxis, variable)
    return fig


def _label(axis: Any, variable: Coordinate, most: int = 10) -> None:
    axis.set_label_text(short(variable.name))
    if not variable.is_numeric:
        _name_ticks(axis, [short(value, 12 if most <= 10 else 24) for value in variable.values], most)
    elif not (variable.places % 1).any():
        axis.set_major_locator(MaxNLocator(6, integer=True))


def _name_ticks(axis: Any, names: list[str], most: int = 10) -> None:
    ticks = range(0, len(names), math.ceil(len(names) / most))
    is_crowded = axis.axis_name == "x" and sum(len(names[k]) + 1 for k in ticks) > 24
    axis.set_ticks(ticks, [names[k] for k in ticks], **({"rotation": 45, "ha": "right"} if is_crowded else {}))


def _text(value: object) -> str:
    return figures(value, 4) if isinstance(value, float) else short(value, 12)
