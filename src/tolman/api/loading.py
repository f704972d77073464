"""`load` and `load_policy`: from a name, a file or an object to a problem or a policy."""

import contextlib
import functools
import inspect
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import EllipsisType
from typing import Any, cast

from numpy.typing import ArrayLike

from tolman.api.names import AGENTS, policy_class
from tolman.core import saved
from tolman.core.aliases import PolicyLike, TableLike
from tolman.core.errors import FileError, ProblemError, SettingError, flag, unknown, with_defaults
from tolman.core.files import PathLike
from tolman.core.formats import READ_SUFFIXES, is_table
from tolman.core.policy import Policy
from tolman.core.records import Record
from tolman.core.text import read_text
from tolman.core.user_code import errors_located_in, is_address, resolve, split_address
from tolman.problems.catalogue import BUILT_IN, built_in, maker
from tolman.problems.gridworld import gridworld
from tolman.problems.mdp import MDP
from tolman.problems.problem import Problem, ProblemLike
from tolman.problems.starts import MODEL_OPTIONS, Start, typed_start

_MAP_SUFFIX = ".map"


def load(
    problem: ProblemLike,
    *,
    start: Start | None = None,
    discount: float | EllipsisType | None = ...,
    time_limit: int | EllipsisType | None = ...,
    minimize: bool | None = None,
    name: str | None = None,
    masks: bool | None = None,
    state: str | Sequence[str] | None = None,
    action: str | Sequence[str] | None = None,
    next_state: str | Sequence[str] | None = None,
    probability: str | None = None,
    reward: str | ArrayLike | None = None,
    cost: str | None = None,
    done: str | None = None,
    time: str | None = None,
    rate: str | None = None,
    duration: str | None = None,
    reward_rate: str | None = None,
    cost_rate: str | None = None,
    measures: str | Sequence[str] | Mapping[str, str] | None = None,
    rewards: TableLike | None = None,
    ignore: str | Sequence[str] | None = None,
    **options: Any,
) -> Problem:
    """The problem that a name, a file or an object stands for. Every verb does this to the problem that it is given.

    Parameters
    ----------
    problem
        A built-in name, a Gymnasium id or environment, a table with a row for each outcome (a file or a frame), a
        text map (`room.map`), an `MDP`, a `Simulator`, a function or class that makes one of these, or the
        `file.py:name` of any of them.
    start, discount, time_limit, minimize, name
        If the problem turns out to be an `MDP`, these replace its own, as in `MDP.replace`.
    masks
        Whether to honour an environment's masks of legal actions. They are honoured by default, except Taxi's.
    state, action, next_state, probability, done
        A table's columns, where their names are not the usual ones. A state or an action may have several.
    reward, cost
        A table's column, or a formula of columns such as "price * sales". For an `MDP`, `reward` is an array.
    time
        A table's column of times or ages, if the model varies with them.
    rate, duration, reward_rate, cost_rate
        Columns or formulas: the rates of a model in continuous time, the length of each step, and what is paid by the
        unit of time.
    measures
        A table's columns, or a formula under each name, to add up beside the reward.
    rewards
        A second table, which holds the rewards.
    ignore
        A table's columns that are meant to play no part, though their names suggest one.
    **options
        Passed to whatever makes the problem: the built-in problem, `gymnasium.make`, `gridworld` or your function.

    Returns
    -------
    MDP, Environment or Simulator
        An `MDP` wherever the model is known. Only that can be solved; all three can be trained on.

    Examples
    --------
    >>> tolman.load("forest", size=100, discount=0.9)
    MDP('forest', 100 states, 2 actions, 300 outcomes)
    >>> tolman.load("CartPole-v1")
    Environment('CartPole-v1')
    """
    for option, value in dict(locals()).items():
        left_out = ... if option in ("discount", "time_limit") else None  # for these, None removes the problem's own
        if value is not left_out and option not in ("problem", "options"):
            options[option] = value
    if isinstance(problem, MDP):
        if not options:
            return problem
        with_defaults("model", problem.replace, options)  # refuses an unknown option
        if "start" in options:
            options["start"] = typed_start(options["start"], problem.states)
        return problem.replace(**options)
    if isinstance(problem, Problem):
        if options:
            raise SettingError(f"{problem.name} cannot take {', '.join(options)}: it is already made, and is no MDP.")
        return problem
    if is_table(problem) and not (isinstance(problem, str) and problem in BUILT_IN):
        from tolman.data.models import read_model

        model_options = _take_model_options(options, read_model)
        return load(read_model(cast(TableLike, problem), **options), **model_options)
    if isinstance(problem, str | os.PathLike):
        return _load_by_name(os.fspath(problem), options)
    if inspect.isroutine(problem) or isinstance(problem, type | functools.partial):
        return _load_from_function(problem, options)
    import gymnasium

    from tolman.problems.from_gymnasium import from_env, from_vector_env

    if not isinstance(problem, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise ProblemError(f"A problem is a name, a table, an MDP or a Gymnasium environment, not {problem!r:.80}.")
    options.pop("masks", None)
    masks = None if masks is None else flag("masks", masks)
    made = from_env(problem, masks) if isinstance(problem, gymnasium.Env) else from_vector_env(problem, masks)
    return load(made, **options)


def load_policy(path: TableLike) -> Policy:
    """Read a policy that was saved, or written by hand as a table.

    Parameters
    ----------
    path
        A table with a row for each state (a file or a frame), or a policy or run in Tolman's own format.

    Returns
    -------
    Policy

    Examples
    --------
    >>> tolman.solve("forest").policy.save("forest.csv")
    >>> tolman.load_policy("forest.csv")(0)
    'wait'
    """
    return _read_policy(path)


def _read_policy(path: TableLike, state: Sequence[str] = (), action: Sequence[str] = ()) -> Policy:
    if is_table(path) and not _is_saved(path):
        from tolman.data import roles
        from tolman.data.policies import read_policy
        from tolman.data.sources import read_table
        from tolman.rules.policy import WHEN, RulePolicy, is_table_of_rules

        table = read_table(path, roles.expected(state, action, WHEN))
        return RulePolicy.from_table(table) if is_table_of_rules(table) else read_policy(table, state, action)
    with saved.reading(cast(PathLike, path)) as content:
        content = content["policy"] if content["kind"] == "run" else content
        return policy_class(content["kind"]).from_saved(content)


def as_policy(policy: PolicyLike | None, *, state: Sequence[str] = (), action: Sequence[str] = ()) -> Any:
    """What a verb was given as a policy, taken out of its result or read from its file or `file.py:name`.

    The random policy, None or "random", is None. A function, a mapping or an array is returned as it is.
    `state` and `action` are names that a table's columns may have, besides the usual ones.
    """
    given = resolve(policy)
    if isinstance(given, str) and given == "random":
        return None
    if isinstance(given, str | os.PathLike) or is_table(given):
        return _read_policy(given, state, action)
    if not isinstance(given, Policy) and isinstance(getattr(given, "policy", None), Policy):
        return given.policy
    if isinstance(given, Record) and not callable(given):
        raise SettingError(f"A policy was expected, and this {type(given).__name__} has none.")
    return given


def _load_by_name(name: str, options: dict[str, Any]) -> Problem:
    if name in BUILT_IN:
        model_options = _take_model_options(options, maker(name))
        return load(built_in(name, **options), **model_options)
    if name in AGENTS:
        raise SettingError(f"{name} is an agent, where a problem was expected. `tolman list problems` has some.")
    if is_address(name):
        found = resolve(name)
        return _load_from_function(found, options, name) if callable(found) else load(found, **options)
    path = Path(name).expanduser()
    if path.suffix == ".py":
        raise FileError(f"Name the problem in the file, as in {name}:my_problem.")
    if path.suffix == _MAP_SUFFIX:
        model_options = _take_model_options(options)
        settings = with_defaults("map", gridworld, {"name": path.stem, **options})
        return load(gridworld(read_text(path), **settings), **model_options)
    if path.suffix and path.is_file():
        raise FileError(f"Cannot read {name} as a problem. A table's name ends in {READ_SUFFIXES}.")
    masks, model_options = options.pop("masks", None), _take_model_options(options)
    made = load(_gymnasium_make(name, options), masks=masks)
    if model_options and not isinstance(made, MDP):  # only an MDP takes them, so they must be the environment's own
        return load(_gymnasium_make(name, options | model_options), masks=masks)
    return load(made, **model_options)


def _take_model_options(options: dict[str, Any], make: Callable[..., Any] | None = None) -> dict[str, Any]:
    """Remove and return the options that every MDP has, except those that its maker asks for by name."""
    own = inspect.signature(make).parameters if make else {}
    return {name: options.pop(name) for name in MODEL_OPTIONS if name in options and name not in own}


def _load_from_function(make: Callable[..., Any], options: dict[str, Any], address: str = "") -> Problem:
    """The problem that a user's function or class makes. `address` is its `file.py:name`, if it was given so."""
    later = _take_model_options(options, make) | ({"masks": options.pop("masks")} if "masks" in options else {})
    signature = inspect.signature(make)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise SettingError(f"Cannot call {address or getattr(make, '__name__', '')}{signature}: {error}.") from None
    with errors_located_in(split_address(address)[0]) if address else contextlib.nullcontext():
        made = make(**options)
    if address and isinstance(made, MDP) and made.name == "model":
        later.setdefault("name", Path(split_address(address)[0]).stem)
    return load(made, **later)


def _is_saved(path: object) -> bool:
    """Whether this is in Tolman's own format, which a name such as policy.txt also gets."""
    if not isinstance(path, str | Path) or not zipfile.is_zipfile(file := Path(path).expanduser()):
        return False
    return zipfile.Path(file, "tolman.json").exists()


def _gymnasium_make(name: str, options: dict[str, Any]) -> Any:
    import gymnasium

    try:
        return gymnasium.make(name, **options)
    except (gymnasium.error.DependencyNotInstalled, gymnasium.error.DeprecatedEnv, ImportError, TypeError) as error:
        raise ProblemError(f"Gymnasium cannot make {name}: {error}") from None
    except gymnasium.error.Error:
        raise unknown("problem", name, [*BUILT_IN, *gymnasium.registry]) from None
    except Exception as error:  # an environment refuses a bad option in whatever way it likes
        given = "".join(f", {option}={value!r}" for option, value in options.items())
        raise ProblemError(f"Gymnasium cannot make {name}{given}: {error!r}.") from error
