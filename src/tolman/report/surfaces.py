"""Pictures of a policy whose states are vectors: its values and actions over two coordinates, and one episode."""

import itertools
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import BoundaryNorm

from tolman.core.arrays import Floats
from tolman.core.spaces import Spaces
from tolman.core.vectors import Vectors
from tolman.learning.acting import has_bounds
from tolman.learning.policies import FunctionPolicy
from tolman.report.page import Page
from tolman.report.style import VALUE_COLOURS, figure
from tolman.report.wording import short

MOST_COORDINATES = 8
"""Past this, lines cannot be told apart, and a slice through two coordinates shows too little of a policy."""

_SIDE = 60
_MOST_SLICES = 3
_MOST_DOTS = 1500
_MOST_NAMED = 12


def show_surfaces(page: Page, policy: FunctionPolicy, visited: Floats) -> None:
    """Slices through the states, around those `visited`. Other coordinates are held at their medians."""
    assert not policy.states.finite
    names, valued = _names(policy.states), policy.unit is not None
    middle, slices = np.median(visited, axis=0), _slices(policy, visited)
    made, axes = figure(len(slices), 1 + valued, height=3.1 * len(slices), squeeze=False)
    dots = visited[:: -(-len(visited) // _MOST_DOTS)]
    for row, pair in zip(axes, slices, strict=True):
        spans = [_span(policy.states, visited, i) for i in pair]
        grid = np.tile(middle, (_SIDE ** len(pair), 1))
        grid[:, pair] = np.stack(np.meshgrid(*spans), axis=-1).reshape(len(grid), -1)
        outputs = policy.outputs(grid)
        if policy.unit is not None:
            _draw(row[0], spans, policy.offset + policy.unit * outputs.max(axis=1), "value", cmap=VALUE_COLOURS)
        _draw_actions(row[-1], spans, policy, outputs)
        for ax in row:
            ax.set_xlabel(names[pair[0]])
            if len(pair) == 2:
                ax.set_ylabel(names[pair[1]])
                ax.plot(*dots[:, pair].T, ".", color="black", markersize=1.5, alpha=0.4)
    page.heading("Values and policy" if valued else "The policy")
    held = " The other coordinates are held at their medians." * (len(names) > 2)
    seen = " Dots are visited states. Far from them, the picture is extrapolation." * (len(names) > 1)
    page.picture(made, f"The {'learned value and the ' * valued}action in each state.{held}{seen}")


def show_episode(page: Page, spaces: Spaces, states: Floats, actions: Any, rewards: Floats) -> None:
    assert not spaces.states.finite
    series = {"state": states, "action": actions.reshape(len(actions), -1), "return so far": rewards.cumsum()[:, None]}
    shown = {label: values for label, values in series.items() if values.shape[1] <= MOST_COORDINATES}
    heights = [1 + (label == "state") for label in shown]
    made, column = figure(
        len(shown), 1, height=1 + 1.1 * sum(heights), sharex=True, height_ratios=heights, squeeze=False
    )
    axes = dict(zip(shown, column[:, 0], strict=True))
    if "state" in axes:
        axes["state"].plot(states, label=_names(spaces.states), linewidth=1.2)
        axes["state"].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    if "action" in axes:
        axes["action"].plot(actions, drawstyle="steps-post", linewidth=1)
    if spaces.actions.finite and spaces.actions.size <= _MOST_NAMED:
        axes["action"].set_yticks(range(spaces.actions.size), list(map(short, spaces.actions)))
    axes["return so far"].plot(rewards.cumsum(), color="C1")
    axes["return so far"].set_xlabel("step")
    for label, ax in axes.items():
        ax.set_ylabel(label)
    widths = {label: values.shape[1] for label, values in series.items() if label not in shown}
    left_out = "".join(f" The {label}'s {n:,} coordinates are too many to draw." for label, n in widths.items())
    page.heading("One episode")
    page.picture(made, f"A fresh episode of the policy, without exploration.{left_out}")


def _names(states: Vectors) -> list[str]:
    return list(map(short, states.own_names)) or states.names("state")


def _slices(policy: FunctionPolicy, visited: Floats) -> list[list[int]]:
    """Pairs of the coordinates that matter most: those whose shuffling changes the outputs most."""
    sample = visited[:: -(-len(visited) // 100)]
    usual, effects = policy.outputs(sample), []
    for i in range(visited.shape[1]):
        shuffled = sample.copy()
        shuffled[:, i] = np.roll(sample[:, i], len(sample) // 3)
        effects.append(np.abs(policy.outputs(shuffled) - usual).mean())
    ranked = np.argsort(effects)[::-1][: 2 * _MOST_SLICES].tolist()
    if len(ranked) <= 3:
        return [sorted(pair) for pair in itertools.combinations(ranked, min(len(ranked), 2))]
    return [sorted(pair) for pair in zip(ranked[::2], ranked[1::2], strict=False)]


def _span(states: Vectors, visited: Floats, i: int) -> Floats:
    low, high = visited[:, i].min(), visited[:, i].max()
    margin = 0.15 * (high - low) or 1.0
    low, high = max(low - margin, states.low[i]), min(high + margin, states.high[i])
    return np.linspace(low, max(high, low + 1e-6), _SIDE)


def _draw_actions(ax: Any, spans: list[Floats], policy: FunctionPolicy, outputs: Floats) -> None:
    if not policy.actions.finite:
        low, high = (policy.actions.low[0], policy.actions.high[0]) if has_bounds(policy.actions) else (None, None)
        name = policy.actions.names("action")[0]
        _draw(ax, spans, policy.vectors(outputs)[:, 0], name, cmap="RdBu_r", vmin=low, vmax=high)
        return
    n = policy.actions.size
    colours = {
        "cmap": colormaps["RdBu_r" if n <= 3 else "Spectral_r"],
        "norm": BoundaryNorm(np.arange(n + 1) - 0.5, 256),
    }
    bar = _draw(ax, spans, outputs.argmax(axis=1), "action", **(colours if n <= 256 else {}), alpha=0.55)
    if bar is not None and n <= _MOST_NAMED:
        bar.set_ticks(range(n), labels=list(map(short, policy.actions)))
        bar.minorticks_off()


def _draw(ax: Any, spans: list[Floats], heights: Any, label: str, **style: Any) -> Any:
    """A curve or a surface, and then its colour bar."""
    if len(spans) == 1:
        ax.plot(spans[0], heights)
        ax.set_ylabel(label)
        return None
    extent = (spans[0][0], spans[0][-1], spans[1][0], spans[1][-1])
    image = ax.imshow(heights.reshape(_SIDE, _SIDE), origin="lower", extent=extent, aspect="auto", **style)
    return ax.figure.colorbar(image, ax=ax, label=label)
