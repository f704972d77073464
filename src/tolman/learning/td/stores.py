"""Where a TD agent keeps its values, as its settings ask: the store, its trace, and the defaults that suit them."""

from typing import Any, NamedTuple

import numpy as np

from tolman.approximation.function_spec import FunctionSpec
from tolman.approximation.table import table
from tolman.approximation.traces import dense_trace, sparse_trace
from tolman.approximation.values import Trace, Values
from tolman.core.arrays import require_memory
from tolman.core.errors import SettingError, number, pick
from tolman.core.schedules import Formula
from tolman.learning.agent import Task
from tolman.learning.approximator import Approximator

TABLE_ALPHA = "30/(30+n)"
MOST_TILED = 12
"""Wider states than this get a net by default."""


class Updates(NamedTuple):
    """The settings as they were given, and the step size that suits the agent in a table."""

    alpha: Formula | None
    lam: float | None
    traces: Any
    initial: float
    table_alpha: Formula = TABLE_ALPHA


def design_for(task: Task, values: Any, **shape: Any) -> FunctionSpec | None:
    """The function that the settings ask for, or None for a table."""
    states = task.spaces.states
    if not states.finite:
        values = task.setting("values", values, "tiles" if len(states.low) <= MOST_TILED else "net")
    if values is not None and not (isinstance(values, str) and values == "table"):
        return FunctionSpec.of("values", values, **shape)
    FunctionSpec.of("values", None, **shape)  # refuses settings that a table has no use for
    return None


def dutch_settings(
    task: Task, design: FunctionSpec | None, alpha: Any, traces: Any
) -> tuple[FunctionSpec, Formula, str]:
    """True online Sarsa has one step size for all weights, and a table only as one-hot features."""
    if traces is not None or (design is not None and design.is_net):
        raise SettingError("true-online-sarsa needs linear features, such as values='tiles', and has its own traces.")
    if design is None:
        require_memory(f"One feature for each of {task.n_states:,} states", 40 * task.n_states**2)
    return design or FunctionSpec(np.eye(task.n_states)), task.setting("alpha", alpha, 0.1), "accumulating"


def table_store(task: Task, updates: Updates) -> tuple[Values, Trace]:
    alpha, lam, traces, initial, table_alpha = updates
    alpha, legal = task.setting("alpha", alpha, table_alpha), task.legal
    decay = task.discount * number("lam", task.setting("lam", lam, 0.0), 0, 1)
    fixed_masks = not legal.restricted or legal.table is task.spaces.offered  # as they are in a model
    q = table(task.n_states, task.n_actions, alpha, initial, remembers=fixed_masks and not decay)
    return q, sparse_trace(q.weights.size, decay, task.setting("traces", traces, "replacing"))


def function_store(approximator: Approximator, updates: Updates) -> tuple[Values, Trace]:
    """Binary features get replacing traces by default, as a table does. Others get accumulating traces."""
    task, design, inputs, weights = approximator.task, approximator.design, approximator.inputs, approximator.weights
    alpha, lam, traces, initial, table_alpha = updates
    finite, tiled, given = task.spaces.states.finite, design.name == "tiles", design.name == "features"
    binary = tiled or (finite and given and bool(np.isin(inputs.rows, (0, 1)).all()))
    many_tiles = tiled and len(inputs.z) > 4  # each tile is then rarely active, so it needs a larger step
    usual_alpha = table_alpha if finite and binary else 0.3 if design.is_net else 0.2 if many_tiles else 0.1
    q = approximator.action_values(task.setting("alpha", alpha, usual_alpha))
    usual_lam = 0.0 if finite else 0.5 if design.is_net else 0.9
    decay = task.discount * number("lam", task.setting("lam", lam, usual_lam), 0, 1)
    traces = task.setting("traces", traces, "replacing" if binary else "accumulating")
    if pick("kind of trace", traces, {"replacing": True, "accumulating": False}) and not (tiled or given):
        raise SettingError("Replacing traces need features of 0 and 1, such as tiles. Use traces='accumulating'.")
    if number("initial", initial) and not tiled:
        raise SettingError("The setting initial needs a table or values='tiles'.")
    if tiled:
        weights[:] = initial / len(approximator.function.features.axes)  # type: ignore[attr-defined]
    return q, sparse_trace(len(weights), decay, traces) if tiled or given else dense_trace(weights, decay)
