"""`what_if`: how the best policy and its value depend on a parameter."""

import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tolman.api.solving import load_with_measures, solve_model
from tolman.api.terminal import TerminalLike
from tolman.core.aliases import pl
from tolman.core.errors import SettingError
from tolman.core.formats import is_table
from tolman.core.progress import progress
from tolman.core.user_code import resolve
from tolman.planning.constrained import InfeasibleError
from tolman.planning.edges import edge_notes
from tolman.planning.policy_changes import changes, loss_from_keeping
from tolman.planning.solution import Solution
from tolman.problems.mdp import MDP
from tolman.problems.problem import ProblemLike
from tolman.problems.starts import MODEL_OPTIONS

_COLUMNS = ("value", "loss", "changed", "changed_share", "main_change")
_LISTS_OF_COLUMNS = ("state", "action", "next_state", "measures", "ignore")


def what_if(
    problem: Callable[..., ProblemLike] | ProblemLike,
    /,
    *,
    discount: float | Sequence[float] | None = None,
    horizon: int | Sequence[int] | None = None,
    average: bool = False,
    terminal: TerminalLike | None = None,
    must_end: bool = False,
    subject_to: Mapping[str, float | Sequence[float]] | None = None,
    minimize: bool | None = None,
    tol: float | None = None,
    method: str = "auto",
    **parameters: Any,
) -> "pl.DataFrame":
    """Solve a model for each value of a parameter, and compare each best policy with that of the first value.

    Parameters
    ----------
    problem : function, name or anything else that `load` takes
        What makes the model from the parameters: your own function, `file.py:name`, or a built-in name.
    discount, horizon, subject_to
        As for `solve`. A discount, a horizon or a limit may also be a list of values to try.
    average, terminal, must_end, minimize, tol, method
        As for `solve`.
    **parameters
        The model's arguments. A list, a range or an array holds values to try, and several give every combination.
        To pass a list as it is, put it in a list of its own. A list for `start` is one start, as for `load`.

    Returns
    -------
    polars.DataFrame
        A row for each case: the parameters that vary; the best `value` from the start; the `loss` from keeping the
        first row's policy; in how many states the action has `changed` from that one, the `changed_share` of the time
        spent in those, and the `main_change`; then each measure, and each limit's shadow price. `loss` is empty where
        the first policy cannot be followed or breaks a limit, and a whole row where no policy meets the limits.

    Examples
    --------
    >>> import tolman
    >>> cases = tolman.what_if("forest", discount=[0.1, 0.9])
    >>> cases["loss"].round(1).to_list(), cases["main_change"].to_list()
    ([0.0, 18.8], [None, '1: cut → wait'])
    """
    from tolman.core.export import frame

    if not isinstance(subject_to, Mapping | None):
        raise SettingError(f"subject_to maps each measure's name to its upper limit, and is not {subject_to!r:.80}.")
    limit_names = {f"{name}_limit": name for name in subject_to or {}}
    given = {**parameters, "discount": discount, "horizon": horizon}
    given |= {column: (subject_to or {})[name] for column, name in limit_names.items()}
    varied, cases = _cases(given, _LISTS_OF_COLUMNS if is_table(problem) else ())
    fixed: dict[str, Any] = {"average": average, "terminal": terminal, "must_end": must_end, "minimize": minimize}
    make, rows = resolve(problem), []
    first: Solution | None = None
    last: Solution | None = None
    with progress("Solving each case", len(cases)) as show:
        for case in cases:
            row = {f"given_{name}" if name in _COLUMNS else name: case[name] for name in varied}
            limits = {name: case.pop(column) for column, name in limit_names.items()}
            criterion = {name: case.pop(name) for name in ("discount", "horizon")}
            mdp = _made(make, case, criterion, limits)
            try:
                last = solve_model(mdp, **criterion, **fixed, subject_to=limits, tol=tol, method=method, last=last)
            except InfeasibleError as error:
                warnings.warn(f"With {_described(row)}: {error}", stacklevel=2)
            else:
                first = first or last
                for note in edge_notes(last.behaviour):
                    warnings.warn(f"With {_described(row)}: {note}", stacklevel=2)
                row |= dict(_compared(last, first, taken=row))
            rows.append(row)
            show(len(rows))
    names = dict.fromkeys([*list(rows[0])[: len(varied)], *_COLUMNS, *(name for row in rows for name in row)])
    return frame({name: [row.get(name) for row in rows] for name in names})


def _cases(given: Mapping[str, Any], fixed: Sequence[str]) -> tuple[list[str], list[dict[str, Any]]]:
    """The names that have values to try, and every combination. A list for `start` or a `fixed` name is one value."""
    varied = {
        name: values.tolist() if isinstance(values, np.ndarray) else list(values)
        for name, values in given.items()
        if isinstance(values, list | range | np.ndarray) and name not in (*fixed, "start")
    }
    if not varied or not all(varied.values()):
        raise SettingError("Give some parameter a list of values to try, as in penalty=[4, 9, 19].")
    combinations = itertools.product(*varied.values())
    return list(varied), [{**given, **dict(zip(varied, values, strict=True))} for values in combinations]


def _made(make: Any, parameters: dict[str, Any], criterion: dict[str, Any], limits: dict[str, float]) -> MDP:
    """A function that asks for the discount or the horizon is given it too."""
    if not callable(make):
        return load_with_measures(make, parameters, limits)
    signature = inspect.signature(make)
    later = {name: parameters.pop(name) for name in MODEL_OPTIONS if name in parameters.keys() - signature.parameters}
    parameters |= {name: value for name, value in criterion.items() if name in signature.parameters and value}
    try:
        signature.bind(**parameters)
    except TypeError as error:
        raise SettingError(f"Cannot call {getattr(make, '__name__', 'the function')}{signature}: {error}.") from None
    return load_with_measures(make(**parameters), later, limits)


def _compared(best: Solution, first: Solution, taken: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The columns of one case. A measure gets a prefix if its name is `taken`."""
    yield "value", best.start_value
    yield "loss", 0.0 if best is first else loss_from_keeping(first, best)
    yield from zip(_COLUMNS[2:], (0, 0.0, None) if best is first else changes(first, best), strict=True)
    for name, amount in best.measures.items():
        yield f"measure_{name}" if name in (*taken, *_COLUMNS) else name, amount
    for name, price in best.shadow_prices.items():
        yield f"{name}_price", price


def _described(row: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in row.items())
