"""The TD agents by name. Each picks parts."""

from dataclasses import replace
from typing import Any

import numpy as np

from tolman.approximation.table import table
from tolman.core.aliases import PolicyLike
from tolman.core.errors import SettingError
from tolman.core.labels import Numbered
from tolman.core.schedules import Formula
from tolman.core.spaces import Spaces
from tolman.learning.agent import Agent, Task
from tolman.learning.approximator import Approximator, levels_for
from tolman.learning.exploration import Explorer, TableExplorer, exploration, explorer
from tolman.learning.fixed_policies import table_sampler
from tolman.learning.td.control import Control, Double, Expected, Greedy, Rule, Sampled, TablePair
from tolman.learning.td.prediction import TdPrediction
from tolman.learning.td.stores import TABLE_ALPHA, Updates, design_for, dutch_settings, function_store, table_store
from tolman.learning.td.true_online import TrueOnline
from tolman.learning.td.undiscounted import undiscounted

OFF_POLICY = TABLE_ALPHA, 0.4
"""The default α and ε with a table."""
ON_POLICY = "100/(400+n)", "1000/(2500+n)"
"""An on-policy learner's values include its exploration, so ε must decay. α decays slowly, for rarely tried actions."""
DOUBLE_ALPHA, DOUBLE_EPSILON = "50/(200+n)", "1 to 0.4 in 1000 visits"
"""Double Q-learning underestimates, so it needs smaller first steps and more exploration."""
VECTOR_EXPLORATION = "10000/(100000+t)", 30
"""ε, and the longest hold of a random action."""


def _control(rule: Rule, defaults: tuple[Formula, Formula], name: str, summary: str, true_online: bool = False) -> Any:
    table_alpha, table_epsilon = defaults

    def build(
        task: Task,
        *,
        alpha: Formula | None = None,
        epsilon: Formula | None = None,
        temperature: Formula | None = None,
        base: float | None = None,
        hold: int | None = None,
        lam: float | None = None,
        traces: str | None = None,
        initial: float = 0.0,
        values: Any = None,
        tilings: int | None = None,
        tiles: int | None = None,
        order: int | None = None,
        centres: int | None = None,
        width: float | None = None,
        hidden: Any = None,
        activation: str | None = None,
        levels: int | None = None,
        warmup: int | None = None,
    ) -> Agent | Approximator:
        shape = {"tilings": tilings, "tiles": tiles, "order": order, "centres": centres, "width": width}
        design = design_for(task, values, **shape, hidden=hidden, activation=activation)
        levels = levels_for(task, levels)
        if true_online:
            design, alpha, traces = dutch_settings(task, design, alpha, traces)
        updates = Updates(alpha, lam, traces, initial, table_alpha)
        if design is None:
            approximator, (q, trace) = None, table_store(task, updates)
        else:
            approximator = Approximator(task, design, levels=levels, warmup=warmup)
            q, trace = function_store(approximator, updates)
        finite = task.spaces.states.finite
        usual = (table_epsilon, 1) if finite else VECTOR_EXPLORATION
        exploring = exploration(approximator.inner if approximator else task, usual, epsilon, hold, temperature, base)
        if design is None and isinstance(exploring, Explorer):
            exploring = TableExplorer(*exploring)
        control = Control(q, trace, rule, exploring, task.discount, np.zeros(1, np.int64))
        agent = TrueOnline(control) if true_online and trace.decay else control  # at λ = 0 the two are the same
        if finite or approximator is None:
            return undiscounted(agent, task) if task.discount == 1 else agent
        return approximator.wrap(agent, shift_rewards=not initial, scale_rewards=approximator.design.is_net)

    build.__name__ = build.__qualname__ = name
    build.__doc__ = summary
    return build


q_learning = _control(Greedy(), OFF_POLICY, "q_learning", "Learns Q* off-policy. With lam, Watkins' Q(λ).")
sarsa = _control(Sampled(), ON_POLICY, "sarsa", "Learns the values of what it does. With lam, Sarsa(λ).")
expected_sarsa = _control(Expected(), ON_POLICY, "expected_sarsa", "Sarsa, averaged over the next action.")
true_online_sarsa = _control(
    Sampled(), ON_POLICY, "true_online_sarsa", "Sarsa(λ) with dutch traces, for linear features.", True
)


def double_q_learning(
    task: Task,
    *,
    alpha: Formula = DOUBLE_ALPHA,
    epsilon: Formula | None = None,
    temperature: Formula | None = None,
    base: float | None = None,
    initial: float = 0.0,
) -> Agent:
    """Q-learning without its bias towards noisy actions."""
    first, second = (table(task.n_states, task.n_actions, alpha, initial) for _ in range(2))
    exploring = explorer(task, DOUBLE_EPSILON, epsilon, temperature, base)
    agent = Double(TablePair(first, second, task.n_actions), exploring, task.discount)
    return undiscounted(agent, task) if task.discount == 1 else agent


def td(
    task: Task,
    *,
    policy: PolicyLike | None = None,
    alpha: Formula | None = None,
    lam: float | None = None,
    traces: str | None = None,
    initial: float = 0.0,
    values: Any = None,
) -> Agent:
    """Learns the state values of a given policy, by default the random one. With lam, TD(λ)."""
    if not task.spaces.states.finite:
        raise SettingError("td needs finitely many states. To score a policy on vector states, use evaluate.")
    updates = Updates(alpha, lam, traces, initial)
    single = replace(task, spaces=Spaces.of(task.spaces.states, Numbered(1), restricted=False))  # V(s) is Q(s, 0)
    design = design_for(task, values)
    store = table_store(single, updates) if design is None else function_store(Approximator(single, design), updates)
    return TdPrediction(*store, table_sampler(policy, task.spaces), task.discount)
