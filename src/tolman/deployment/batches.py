"""`act_on` for each kind of policy. Kinds are told apart by their saved names, so none is imported needlessly."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tolman.core.arrays import Array, Floats, Ints
from tolman.core.errors import ProblemError, SettingError
from tolman.core.labels import why_absent
from tolman.core.policy import Policy, StochasticPolicy, TablePolicy
from tolman.core.vectors import ArrayCoding, Coding, Vectors
from tolman.deployment.rows import StateRows
from tolman.deployment.table_index import TableIndex
from tolman.rules.policy import action_labels
from tolman.rules.variables import nesting_of, vector_variables

_indexes: weakref.WeakKeyDictionary[Policy, TableIndex] = weakref.WeakKeyDictionary()


def act_on(policy: Policy, rows: Any, t: Any) -> Array:
    if policy.kind not in _DECIDERS:
        raise _has_memory(policy)
    return _DECIDERS[policy.kind](policy, StateRows(rows, t))


def _has_memory(policy: Policy) -> SettingError:
    return SettingError(f"{policy!r} remembers earlier steps, so it acts on one state at a time. Call it in a loop.")


def _state_numbers(policy: TablePolicy | StochasticPolicy, rows: StateRows, strict: bool) -> Ints:
    """A state that the table lacks is -1, or if `strict` an error."""
    index = _indexes.get(policy) or _indexes.setdefault(policy, TableIndex(policy.states))
    cells = rows.columns([column.name for column in index.columns], nesting_of(policy.states))
    if index.is_usable:
        s = index.find(cells)
    else:
        labels = zip(*cells, strict=True) if len(cells) > 1 else cells[0]
        s = np.fromiter(map(policy.states.find, labels), np.int64, len(rows))
    if strict and s.min(initial=0) < 0:
        row = int(s.argmin())
        state = [(column.name, column.labels, own[row]) for column, own in zip(index.columns, cells, strict=True)]
        faults = (why_absent(name, labels, cell) for name, labels, cell in state if cell not in labels)
        cause = next(faults, ", ".join(f"{name}={cell!r}" for name, _, cell in state))
        raise ProblemError(f"Row {row} has a state that the policy does not know: {cause:.300}.")
    return s


def _by_table(policy: TablePolicy, rows: StateRows) -> Array:
    s, choice = _state_numbers(policy, rows, strict=policy.kind != "advice"), policy.choice
    if not choice.size:
        return action_labels(policy.actions, s)
    a = choice.take(s) if choice.ndim == 1 else choice[rows.steps(len(choice)), s]
    return action_labels(policy.actions, np.where(s < 0, -1, a) if policy.kind == "advice" else a)


def _by_drawing(policy: StochasticPolicy, rows: StateRows) -> Array:
    s, table = _state_numbers(policy, rows, strict=True), policy.probabilities
    total = (table[s] if table.ndim == 2 else table[rows.steps(len(table)), s]).cumsum(axis=1)
    a = np.count_nonzero(total <= policy.rng.random((len(s), 1)) * total[:, -1:], axis=1)
    return action_labels(policy.actions, np.where(total[:, -1] > 0, a, -1))


def _by_columns(policy: Any, rows: StateRows) -> Array:
    """Rules, or boosted trees."""
    names = [column.name for column in policy.columns[: len(policy.columns) - policy.timed]]
    x, used = np.zeros((len(rows), len(policy.columns)), order="F"), [j for j in policy.used if j < len(names)]
    for j, cells in zip(used, rows.columns(names, used=used) if used else (), strict=True):
        x[:, j] = rows.encoded(policy.columns[j], cells)
    if policy.timed:
        x[:, -1] = rows.steps(None, policy.columns[-1].name)
    return action_labels(policy.actions, policy.choose(x))


def _vectors(states: Vectors, rows: StateRows) -> Floats:
    variables = vector_variables(states)
    x = variables.vectors(numbers := rows.numbers(variables.names, nesting_of(states)))
    if variables.one_hot.any() and (wrong := x @ variables.inverse[0] + variables.inverse[1] != numbers).any():
        row, j = np.argwhere(wrong)[0]
        raise ProblemError(f"In row {row}, {variables.names[j]} is {numbers[row, j]:g}, which is not in its space.")
    return x


def _members(coding: Coding, vectors: Floats) -> Array:
    """Vector actions, as the problem takes them."""
    if not isinstance(coding, ArrayCoding):
        return np.fromiter(map(coding.read, vectors), object, len(vectors))
    return (vectors if coding.dtype.kind == "f" else vectors.round()).astype(coding.dtype).reshape(-1, *coding.shape)


def _by_function(policy: Any, rows: StateRows) -> Array:
    from tolman.deployment.outputs import outputs_of

    if policy.states.finite:
        return _by_table(tabulated(policy), rows)
    outputs = outputs_of(policy, _vectors(policy.states, rows))
    if policy.actions.finite:
        return action_labels(policy.actions, outputs.argmax(axis=1))
    return _members(policy.actions.coding, policy.vectors(outputs))


def tabulated(policy: Any) -> TablePolicy:
    """A function of finitely many states, as a table."""
    return TablePolicy(policy.states, policy.actions, policy.outputs().argmax(axis=1))


def _by_lattice(policy: Any, rows: StateRows) -> Array:
    from scipy.spatial import KDTree

    lattice, x = policy.lattice, _vectors(policy.states, rows)
    nearest: Any = np.zeros(len(x), np.int64)
    if len(lattice.dimensions):
        points = KDTree(lattice.gain * lattice.points.reshape(len(lattice.q), -1))
        nearest = points.query(lattice.gain * x[:, lattice.dimensions])[1]
    a = lattice.q.argmax(axis=1)[nearest]
    return (
        action_labels(policy.actions, a) if policy.actions.finite else _members(policy.actions.coding, policy.grid[a])
    )


def _coordinates(rows: StateRows, n: int) -> Floats:
    return rows.numbers([f"x{i}" for i in range(n)])


def _by_feedback(policy: Any, rows: StateRows) -> Array:
    law, layout = policy.law, policy.layout
    if layout.lags:
        raise _has_memory(policy)
    t = 0 if policy.stationary else rows.steps(len(law.controls))
    error = layout.signed(_coordinates(rows, layout.n), law.states[t]) - law.states[t]
    correction = error @ law.gains[0].T if policy.stationary else np.einsum("rai,ri->ra", law.gains[t], error)
    low, high = (bound[t] if bound.ndim == 2 else bound for bound in (law.low, law.high))
    return np.asarray(np.clip(law.controls[t] - correction, low, high))


def _by_least_cost(policy: Any, rows: StateRows) -> Array:
    from tolman.models.bases import predicted

    x = _coordinates(rows, len(policy.q.features.mean))
    blocks = np.array_split(x, len(x) // 4096 + 1)
    a = np.concatenate([predicted(policy.q, block).argmin(axis=1) for block in blocks])
    controls: Any = policy.controls
    return controls[a] if isinstance(controls, np.ndarray) else action_labels(controls, a)


def _by_plan(policy: Any, rows: StateRows) -> Array:
    actions = policy.plain.act_on(_vectors(policy.states, rows))
    return actions if policy.actions is None else _members(policy.actions, actions)


def _by_imitation(policy: Any, rows: StateRows) -> Array:
    rule, interface = policy.rule, policy.interface
    if rule.kind == "tracker":
        raise _has_memory(policy)
    if isinstance(rule, TablePolicy):
        return _by_imitated_table(policy, rule, rows)
    x, labels = rows.numbers(list(interface.state_names)), interface.labels
    outputs = rule.predict(x) if hasattr(rule, "predict") else None
    if outputs is None:
        return np.array([policy(state) for state in x])
    if labels is not None:
        return action_labels(labels, outputs.argmax(axis=1))
    u: Floats = outputs if interface.bounds is None else outputs.clip(*interface.bounds)
    return u[:, 0] if interface.scalar else u


def _by_imitated_table(policy: Policy, table: TablePolicy, rows: StateRows) -> Array:
    """The policy is called once for each state that it knows, and for each row with another."""
    s, actions = _state_numbers(table, rows, strict=False), table.actions
    seen, which = np.unique(s, return_inverse=True)
    a = np.array([actions.find(policy(table.states.label(k))) if k >= 0 else -1 for k in seen.tolist()], int)[which]
    cells = [own.filter(s < 0) for own in rows.columns([column.name for column in _indexes[table].columns])]
    a[s < 0] = [actions.find(policy(state)) for state in (zip(*cells, strict=True) if len(cells) > 1 else cells[0])]
    return action_labels(actions, a)


_DECIDERS: dict[str, Callable[[Any, StateRows], Array]] = {
    "table-policy": _by_table,
    "advice": _by_table,
    "stochastic-policy": _by_drawing,
    "rule-policy": _by_columns,
    "boosted-policy": _by_columns,
    "function-policy": _by_function,
    "lattice-policy": _by_lattice,
    "feedback-policy": _by_feedback,
    "cheapest-control-policy": _by_least_cost,
    "planned-policy": _by_plan,
    "imitation": _by_imitation,
}
