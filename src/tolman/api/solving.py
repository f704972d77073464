"""`solve` and `look_ahead`: from a model to a policy."""

import warnings
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from tolman.api.loading import load
from tolman.api.terminal import TerminalLike, with_terminal_values
from tolman.core.errors import SettingError, flag, number, unknown
from tolman.core.formats import is_table
from tolman.core.labels import Variables
from tolman.core.policy import TablePolicy
from tolman.planning import solution
from tolman.planning.criteria import Criterion
from tolman.planning.edges import edge_notes
from tolman.planning.optimise import optimise
from tolman.problems.mdp import MDP
from tolman.problems.problem import ProblemLike, discount_for, model_of

_QUICK_STATES, _QUICK_STEPS = 10_000, 100
"""Up to here `solve` looks at once for a range that is too small. Beyond, that waits until `notes` are asked for."""


def solve(
    problem: ProblemLike,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    terminal: TerminalLike | None = None,
    must_end: bool = False,
    subject_to: Mapping[str, float] | None = None,
    minimize: bool | None = None,
    tol: float | None = None,
    method: str = "auto",
    **options: Any,
) -> solution.Solution:
    """The optimal values and policy of a model, with a proven bound on their error.

    Parameters
    ----------
    problem : MDP, name, table or environment
        Anything that `load` takes, and that has a model.
    discount : float, optional
        From 0 to 1, which asks for total reward. By default the problem's own; or else 0.99, or 1 with a horizon.
        In a model with rates or durations, it is for each unit of time.
    horizon : int, optional
        Count only so many steps. The policy then depends on time. For a table with a column of times, all by default.
    average : bool
        Optimise the reward per step or unit of time, in the long run. It takes no discount and no horizon.
    terminal : function, mapping, array or table, optional
        What each state is worth once the horizon is over; -inf, or +inf as a cost, rules it out. By default 0.
    must_end : bool
        Optimise the plain total among the policies that are sure to end the episode, within `horizon` if there is one.
    subject_to : mapping of str to float, optional
        An upper limit for measures of the model, or for columns of a table, added up as the reward is. The policy may
        then choose at random. If none meets the limits, the error is `InfeasibleError`.
    minimize : bool, optional
        Whether the rewards are costs. By default as the problem says.
    tol : float, optional
        The largest error allowed in any value: it is met, or else is an error. By default 1e-6, less in proportion
        where all rewards are below 1 or the answer is tiny, and never less than rounding allows.
    method : str
        "auto", "value-iteration", "q-iteration", "gauss-seidel", "policy-iteration", "modified-policy-iteration",
        "inexact-policy-iteration" or "linear-programming". All give the same guarantee.
    **options
        Passed to `load`: the arguments of whatever makes the problem, a table's columns, or `start`.

    Returns
    -------
    Solution

    Examples
    --------
    >>> import tolman
    >>> best = tolman.solve("forest", discount=0.9)
    >>> best.policy(0), round(best.start_value, 2)
    ('wait', 29.74)
    >>> shop = tolman.solve("inventory", horizon=3)
    >>> [shop.policy(0, t) for t in range(3)]
    [3, 2, 0]
    """
    mdp = load_with_measures(problem, options, subject_to)
    asked: dict[str, Any] = {"discount": discount, "horizon": horizon, "average": average, "terminal": terminal}
    best = solve_model(
        mdp, **asked, must_end=must_end, subject_to=subject_to, minimize=minimize, tol=tol, method=method
    )
    has_variables = isinstance(mdp.states, Variables) or isinstance(mdp.actions, Variables)
    if has_variables and mdp.n_states <= _QUICK_STATES and (best.horizon or 1) <= _QUICK_STEPS:
        for note in edge_notes(best.behaviour):
            warnings.warn(note, stacklevel=2)
    return best


def load_with_measures(problem: ProblemLike, options: Mapping[str, Any], subject_to: Mapping[str, float] | None) -> MDP:
    """The columns of a table that have limits are read as measures."""
    if not isinstance(subject_to, Mapping | None):
        raise SettingError(f"subject_to maps each measure's name to its upper limit, and is not {subject_to!r:.80}.")
    if subject_to and is_table(problem):
        from tolman.data.layout import listed

        given = options.get("measures")
        measures = given if isinstance(given, Mapping) else {name: name for name in listed(given)}
        options = {**options, "measures": {name: name for name in subject_to} | dict(measures)}
    return model_of(load(problem, **options))


def solve_model(
    mdp: MDP,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    terminal: TerminalLike | None = None,
    must_end: bool = False,
    subject_to: Mapping[str, float] | None = None,
    minimize: bool | None = None,
    tol: float | None = None,
    method: str = "auto",
    last: solution.Solution | None = None,
) -> solution.Solution:
    """`solve`, for a model that is loaded. It starts from the `last` solution, if that has the same states."""
    minimize = mdp.minimize if minimize is None else flag("minimize", minimize)
    criterion = Criterion.from_keywords(mdp, discount, horizon, average, must_end)
    criterion = with_terminal_values(criterion, terminal, mdp, minimize)
    tol = None if tol is None else number("tol", tol, 0, above=True)
    initial = last.values if last is not None and last.mdp.states == mdp.states else None
    return optimise(
        mdp, criterion, _limits(mdp, subject_to), tol=tol, minimize=minimize, method=method, initial=initial
    )


def _limits(mdp: MDP, subject_to: Mapping[str, float] | None) -> dict[str, float]:
    for name in (name for name, limit in (subject_to or {}).items() if isinstance(limit, str | tuple | list)):
        raise SettingError(f"The limit on {name} is one number, an upper one. For a lower limit, negate the measure.")
    limits = {name: number(f"The limit on {name}", limit) for name, limit in (subject_to or {}).items()}
    for name in limits.keys() - {*mdp.measure_names}:
        if not mdp.measure_names:
            raise SettingError(f"{mdp.name} has no measure to limit. Give it measures= where it is made or loaded.")
        raise unknown("measure", name, mdp.measure_names)
    return limits


def look_ahead(
    problem: ProblemLike, values: ArrayLike, *, discount: float | None = None, minimize: bool | None = None
) -> TablePolicy:
    """The policy that, given a value for each state, takes the action with the best r + γ E[V(s′)].

    Parameters
    ----------
    problem : MDP, name, table or environment
        Anything that `load` takes, and that has a model.
    values : array of shape (states,)
        In the order of the model's states: estimates, or the values of a model that has changed. -inf, or +inf among
        costs, marks a state to avoid.
    discount : float, optional
        From 0 to 1. By default the problem's own, or else 0.99.
    minimize : bool, optional
        Whether the rewards are costs. By default as the problem says.

    Returns
    -------
    TablePolicy

    Examples
    --------
    >>> import tolman
    >>> tolman.look_ahead("forest", [0, 1, 9], discount=0.9)(1)
    'wait'
    """
    mdp = model_of(load(problem))
    minimize = mdp.minimize if minimize is None else flag("minimize", minimize)
    return solution.look_ahead(mdp, values, discount_for(mdp, discount), minimize)
