"""The errors that a user can cause, and the checks of arguments that most public functions need."""

import difflib
import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

_SYNONYMS = {
    "agent": {"random-search": "ars", "ppo": "a2c trpo maskableppo", "sac": "td3 ddpg tqc crossq", "dqn": "qrdqn"},
    "setting": {
        "activation": "activation_fn",
        "alpha": "lr learning_rate step_size",
        "callback": "tensorboard_log verbose progress_bar",
        "clip": "clip_range",
        "discount": "gamma",
        "entropy": "ent_coef",
        "epochs": "n_epochs",
        "epsilon": "exploration_fraction exploration_initial_eps exploration_final_eps",
        "evaluation_episodes": "n_eval_episodes",
        "every": "n_steps train_freq",
        "hidden": "net_arch policy_kwargs",
        "lam": "gae_lambda",
        "memory": "buffer_size",
        "population": "n_delta",
        "sigma": "delta_std log_std_init target_entropy",
        "start": "learning_starts",
        "steps": "total_timesteps n_timesteps",
        "target": "reward_threshold",
        "target_every": "target_update_interval",
        "updates": "gradient_steps",
    },
}
"""Our name, and other libraries' for the same or the nearest thing. The nearest spelling would be wrong for these."""

_NO_COUNTERPART = {
    "device": "Tolman runs on the CPU.",
    "n_envs": "Pass gymnasium.make_vec(name, n) as the problem.",
    "policy": "Leave it out. A net's layers are set by 'hidden'.",
}
"""Stable-Baselines3's settings that Tolman has no use for."""

_TRAIN_ARGUMENTS = {"callback", "discount", "evaluation_episodes", "steps", "target"}


class TolmanError(ValueError):
    """A mistake that the user can mend. The message names the cause."""


class ProblemError(TolmanError):
    """A model, a simulator or data is not what it must be."""


class SettingError(TolmanError):
    """A name is unknown, or a setting is out of range."""


class FileError(TolmanError):
    """A file cannot be read or written."""


class LimitError(TolmanError):
    """The job is past a stated limit, or would not fit in memory."""


class ConvergenceError(TolmanError):
    """A method diverged, or could not reach the accuracy asked for."""


def unknown(what: str, name: object, known: Iterable[str]) -> SettingError:
    """The error for a wrong name, with the nearest right one."""
    names = list(known)
    by_spelling = {choice.lower(): choice for choice in names}
    near = difflib.get_close_matches(str(name).lower(), by_spelling, n=1, cutoff=0.5)
    synonyms = _SYNONYMS.get(what.rpartition(" ")[2], {})
    meanings = (ours for ours, theirs in synonyms.items() if str(name).lower() in theirs.split())
    meant = next((ours for ours in meanings if ours in names or ours in _TRAIN_ARGUMENTS), None)
    hint = f" Did you mean {meant or by_spelling[near[0]]!r}?" if meant or near else ""
    if what in ("ppo setting", "sac setting", "dqn setting") and name in _NO_COUNTERPART:
        hint = f" {_NO_COUNTERPART[str(name)]}"
    choices = f" The choices are {', '.join(names)}." if 0 < len(names) <= 30 else ""
    return SettingError(f"There is no {what} {name!r}.{hint}{choices}")


def pick(what: str, name: str, choices: Mapping[str, T]) -> T:
    """The choice of that name."""
    if not isinstance(name, str) or name not in choices:
        raise unknown(what, name, choices)
    return choices[name]


def settings_of(function: Callable[..., Any]) -> dict[str, Any]:
    """A function's keyword-only parameters and their defaults."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


def require_function(name: str, function: Any, *arguments: str) -> None:
    """Refuse what cannot be called with so many arguments."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise SettingError(f"{name} must be a function of ({', '.join(arguments)}), not {function!r:.80}.") from None
    except ValueError:  # some built-in functions show no signature
        pass


def with_defaults(owner: str, function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """All of a function's settings, once every given name is known to be one of them."""
    settings = settings_of(function)
    for name in given:
        pick(f"{owner} setting", name, settings)
    settings.update(given)
    for name, value in settings.items():
        if value is inspect.Parameter.empty:
            raise SettingError(f"{owner} needs the setting {name!r}.")
    return settings


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf, *, above: bool = False) -> float:
    """A finite number from `low` to `high`. With `above`, `low` itself is excluded."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        x = float(value)
        if math.isfinite(x) and low <= x <= high and not (above and x == low):
            return x
    limits = []
    if low > -math.inf:
        limits.append(f"{'above' if above else 'at least'} {low:g}")
    if high < math.inf:
        limits.append(f"at most {high:g}")
    wanted = f"a number {' and '.join(limits)}" if limits else "a number"
    raise SettingError(f"{name} must be {wanted}, not {value!r}.")


def whole(name: str, value: object, low: int = 0, high: int = 2**63 - 1) -> int:
    """A whole number from `low` to `high`. A float such as 1e6 is accepted."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        x: Any = value
        if low <= x <= high and x == int(x):
            return int(x)
    top = f" and at most {high:,}" if high < 2**63 - 1 else ""
    raise SettingError(f"{name} must be a whole number, at least {low}{top}, not {value!r}.")


def flag(name: str, value: object) -> bool:
    """True or False. Text such as "no", which Python would count as true, is refused."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise SettingError(f"{name} must be true or false, not {value!r}.")
    return bool(value)
