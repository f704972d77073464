"""Draws states and controls against time."""

import numpy as np
from matplotlib.figure import Figure

from tolman.core.arrays import Floats
from tolman.models.dynamics import Dynamics
from tolman.report.style import count_along, figure
from tolman.report.wording import short

_MOST_NAMED = 6


def trajectory(
    X: Floats, U: Floats, model: Dynamics | None, bounds: tuple[Floats, ...] = (), state_bounds: tuple[Floats, ...] = ()
) -> Figure:
    fig, (above, below) = figure(2, height=5, sharex=True)
    states = model.state_names if model else [f"x{i}" for i in range(X.shape[1])]
    controls = model.control_names if model else [f"u{a}" for a in range(U.shape[1])]
    above.plot(X, label=list(map(short, states)))
    below.plot(np.vstack([U, U[-1:]]), drawstyle="steps-post", label=list(map(short, controls)))
    for axes, sides in ((above, state_bounds), (below, bounds)):
        for side in sides:
            rows = np.atleast_2d(side)[np.minimum(np.arange(len(X)), len(np.atleast_2d(side)) - 1)]
            for i in np.flatnonzero(np.isfinite(rows).any(axis=0)):
                axes.plot(rows[:, i], ":", color=f"C{i}", drawstyle="steps-post")
    for axes, name, count in ((above, "state", X.shape[1]), (below, "control", U.shape[1])):
        axes.set_ylabel(name)
        if count <= _MOST_NAMED:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    count_along(below, "step")
    return fig
