"""Turns the arguments of `compare` into jobs, one for each agent on each problem."""

import functools
import itertools
import json
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tolman.api.loading import load
from tolman.api.names import agent_builder
from tolman.core.errors import FileError, SettingError, pick, settings_of
from tolman.core.files import PathLike, file_at
from tolman.core.text import read_text
from tolman.core.user_code import is_address, resolve
from tolman.experiments.copying import copier
from tolman.experiments.fingerprints import Fingerprint, digest, file_digest, fingerprint, probe
from tolman.jit.cache import is_ours
from tolman.problems.environment import Environment
from tolman.problems.mdp import MDP
from tolman.problems.problem import Problem, discount_for

_FILE_KEYS = ("problems", "agents", "seeds", "seed", "steps", "discount", "time_limit", "metric", "out")

Grid = list[dict[str, Any]]
"""The combinations of an agent's settings to try."""


@dataclass(frozen=True, eq=False)
class ProblemSpec:
    """A loaded problem. `source` is the name and the options that it was loaded from, if it was given by name."""

    name: str
    problem: Problem
    source: tuple[str, dict[str, Any]] | None

    @functools.cached_property
    def _copy(self) -> Callable[[], Problem] | None:
        return (lambda: self.problem) if isinstance(self.problem, MDP) else copier(self.problem)

    @property
    def can_be_copied(self) -> bool:
        return self._copy is not None

    @property
    def runs_in_place(self) -> bool:
        """Whether all runs must share the one environment, and so take turns."""
        return not self.can_be_copied and self.source is None

    def for_a_run(self) -> Problem:
        """The problem as it was given, untouched by other runs unless it `runs_in_place`."""
        if self._copy:
            return self._copy()
        return self.problem if self.source is None else load(self.source[0], **self.source[1])

    @functools.cached_property
    def probe(self) -> list[float] | None:
        """The returns of a few seeded episodes in a simulator, if they repeat."""
        first = None if isinstance(self.problem, MDP) else probe(self.for_a_run())
        return first if first is not None and first == probe(self.for_a_run()) else None

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        """A model's arrays. For a simulator: its code, its attributes and its `probe`."""
        problem = self.problem
        if isinstance(problem, MDP):
            return fingerprint(problem.fingerprint)
        if isinstance(problem, Environment):
            found = fingerprint([problem.env, problem.masks, problem.time_limit])
        else:
            found = fingerprint([problem.world, problem.states, problem.actions, problem.time_limit])
        unseeded = None if self.probe else "chance that no seed fixes"
        return Fingerprint(digest(found.digest, self.source, self.probe), found.unknown or unseeded)


@dataclass(frozen=True, eq=False)
class AgentSpec:
    name: str
    agent: Any
    builder: Any  # the function that `agent` names, or None for "auto"
    grid: Grid

    @property
    def is_ours(self) -> bool:
        """Whether neither it nor its settings can involve the user's code."""
        values = [value for settings in self.grid for value in settings.values()]
        is_plain = all(isinstance(value, int | float | str | None) and not is_address(value) for value in values)
        return is_plain and (self.builder is None or is_ours(self.builder))

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        """Its code, and the files that its settings name. Other settings are in each run's `settings_key`."""
        values = [value for settings in self.grid for value in settings.values()]
        files = sorted({found for value in values if (found := file_digest(value))})
        own = fingerprint([self.builder, files, [resolve(value) for value in values if is_address(value)]])
        return own._replace(unknown=own.unknown or fingerprint(values).unknown)


@dataclass(frozen=True, eq=False)
class Job:
    """One agent on one problem."""

    problem_spec: ProblemSpec
    agent_spec: AgentSpec
    steps: int
    discount: float
    time_limit: int | None

    @property
    def key(self) -> str:
        """Identifies the job by its names, so it stays the same when the problem or the code behind them changes."""
        return digest(self.problem_spec.name, self.agent_spec.name, self.steps, self.discount, self.time_limit)

    @property
    def version(self) -> str:
        """Changes whenever the problem, the agent's code or Tolman does."""
        return digest(self.problem_spec.fingerprint.digest, self.agent_spec.fingerprint.digest)

    @property
    def unknown_input(self) -> str | None:
        """Something that the job uses, and that could change its results while `version` stays the same."""
        return self.problem_spec.fingerprint.unknown or self.agent_spec.fingerprint.unknown


def make_jobs(problems: Any, agents: Any, steps: int, discount: float | None, time_limit: int | None) -> list[Job]:
    problem_specs, agent_specs = _problem_specs(problems), _agent_specs(agents)
    return [Job(p, a, steps, discount_for(p.problem, discount), time_limit) for p in problem_specs for a in agent_specs]


def settings_key(settings: Mapping[str, Any]) -> str:
    """Settings as canonical JSON, which identifies them in the results."""
    return json.dumps(settings, sort_keys=True, ensure_ascii=False, default=lambda x: f"<{fingerprint(x).digest[:8]}>")


def read_file(path: PathLike) -> dict[str, Any]:
    """The arguments of `compare` from a TOML file."""
    try:
        arguments = tomllib.loads(read_text(file_at(path)))
    except tomllib.TOMLDecodeError as error:
        raise FileError(f"Cannot read {path} as TOML: {error}.") from None
    for key in arguments:
        pick(f"key in {path}", key, dict.fromkeys(_FILE_KEYS))
    return arguments


def _problem_specs(problems: Any) -> list[ProblemSpec]:
    problem_specs: dict[str, ProblemSpec] = {}
    for label, given, options in _entries("problem", problems):
        problem, named = load(given, **options), isinstance(given, str | Path)
        name = label or (str(given) if named else problem.name) + f" {settings_key(options)}" * bool(options)
        name = next(n for n in (name + f" ({k})" * (k > 1) for k in itertools.count(1)) if n not in problem_specs)
        source = (str(given), options) if named else None
        problem_specs[name] = ProblemSpec(name, problem, source)
    return list(problem_specs.values())


def _agent_specs(agents: Any) -> list[AgentSpec]:
    agent_specs: dict[str, AgentSpec] = {}
    for label, agent, settings in _entries("agent", agents):
        name = label or (agent if isinstance(agent, str) else getattr(agent, "__name__", "custom"))
        builder = resolve(agent)
        if not callable(builder):
            builder = None if agent == "auto" else agent_builder(agent)
        defaults = dict.fromkeys(settings) if builder is None else settings_of(builder)
        choices = [_values_to_try(value, pick(f"{name} setting", key, defaults)) for key, value in settings.items()]
        if not all(choices):
            raise SettingError(f"A setting of {name} has an empty list of values to try.")
        grid = [dict(zip(settings, values, strict=True)) for values in itertools.product(*choices)]
        if name in agent_specs and agent_specs[name].agent != agent:
            raise SettingError(f"Two agents are called {name!r}. Give one a `label`.")
        merged = {settings_key(each): each for each in (agent_specs[name].grid if name in agent_specs else []) + grid}
        agent_specs[name] = AgentSpec(name, agent, builder, list(merged.values()))
    return list(agent_specs.values())


def _entries(what: str, given: Any) -> Iterator[tuple[str | None, Any, dict[str, Any]]]:
    """Each entry's label, problem or agent, and options. `given` is one entry, a list or a mapping."""
    if isinstance(given, Mapping) and "name" not in given:
        entries = [_labelled(what, key, value) for key, value in given.items()]
    else:
        many = isinstance(given, list | tuple) and not _is_pair(given)
        entries = [_as_mapping(what, entry) for entry in (given if many else [given] * (given is not None))]
    if not entries:
        raise SettingError(f"Name at least one {what} to compare.")
    for entry in entries:
        yield entry.pop("label", None), entry.pop("name"), entry


def _labelled(what: str, key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping) and "name" not in value:
        return {"name": key, **value}
    return {"label": key, **_as_mapping(what, value)}


def _as_mapping(what: str, entry: Any) -> dict[str, Any]:
    """An entry as a mapping of its options, with the problem or agent itself under `name`."""
    if _is_pair(entry):
        return {**entry[1], "name": entry[0]}
    if isinstance(entry, list | tuple) or (isinstance(entry, Mapping) and "name" not in entry):
        raise SettingError(f"Each {what} is a name, a pair (name, {{options}}) or a table with `name`, not {entry!r}.")
    return dict(entry) if isinstance(entry, Mapping) else {"name": entry}


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], Mapping)


def _values_to_try(value: Any, default: Any) -> list[Any]:
    """A list is a grid. So is a tuple, a range or a flat array, where the setting itself is one number or word."""
    flat = isinstance(value, tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)
    if flat and (isinstance(default, int | float | str) or all(isinstance(item, float) for item in value)):
        return value.tolist() if isinstance(value, np.ndarray) else list(value)
    return value if isinstance(value, list) else [value]
