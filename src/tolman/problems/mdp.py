"""The finite Markov decision process: one definition that can be both solved and simulated."""

# ruff: noqa: RUF009 (the calls among the defaults of StepMDP return fields)

import functools
import weakref
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from types import EllipsisType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from tolman.core.aliases import gymnasium, sparse
from tolman.core.arrays import Bools, Floats, Ints, floats
from tolman.core.columns import ColumnUse
from tolman.core.errors import ProblemError, flag, number, pick, unknown, whole
from tolman.problems import matrices
from tolman.problems.constructors import Constructors
from tolman.problems.grid import Grid
from tolman.problems.sampling import model_simulation
from tolman.problems.sparse_model import SparseModel
from tolman.problems.starts import MODEL_OPTIONS, Start, start_distribution
from tolman.problems.timing import Timing, cannot_simulate
from tolman.problems.world import Simulation

if TYPE_CHECKING:  # importing it loads Numba's compiler
    from tolman.problems.steps.process import StepProcess

_ARRAYS = [each.name for each in fields(SparseModel)]


class StagedModel(Protocol):
    """What varies with time. Every stage has the same states and actions, though not always the same pairs."""

    @property
    def count(self) -> int | None:
        """How many stages there are, or None if any t will do."""

    def at(self, t: int) -> "MDP":
        """The stationary model of step t."""


@dataclass(frozen=True, eq=False, repr=False)
class MDP(SparseModel, Constructors):
    """A finite Markov decision process. Build one with `from_step`, or another of the `from_` methods.

    Attributes
    ----------
    states, actions
        The labels, in order. `mdp.states.index(label)` is a state's position in an array of values.
    start
        The probability of starting in each state. It is given as a state, a list of states, a mapping from states to
        probabilities, or a float for each state. By default it is uniform over the feasible states that are not
        terminal.
    discount
        The problem's own discount, which the verbs use unless they are given another.
    time_limit
        The step at which simulated episodes are cut off.
    minimize
        Whether the rewards are costs.
    name
        What reports call it.
    terminal
        For each state, whether it has no actions, or only loops with reward 0.
    feasible_states
        For each state, whether some policy is sure never to meet an infeasible state: one whose every action is -inf.
    measures
        By name, other quantities than the reward: the expected amount for each pair.
    notes
        What was approximated in making the model, such as where a shock's tail was cut, or a row was rescaled.
    columns
        If it was read from a table, the columns that were used and those that were not.
    """

    given_start: Floats | None = None
    discount: float | None = None
    time_limit: int | None = None
    minimize: bool = False
    name: str = "model"
    grid: Grid | None = None
    columns: ColumnUse | None = None  # if it was read from a table
    measures: Mapping[str, Floats] = field(default_factory=dict)
    timing: Timing | None = None  # if its steps differ in length
    stages: StagedModel | None = None  # if it varies with time

    stored = True  # whether the arrays are held as they are, and need not be multiplied out first

    def __post_init__(self) -> None:
        object.__setattr__(self, "minimize", flag("minimize", self.minimize))
        if self.discount is not None:
            object.__setattr__(self, "discount", number("discount", self.discount, 0, 1))
        if self.time_limit is not None:
            object.__setattr__(self, "time_limit", whole("time_limit", self.time_limit, 1))

    @classmethod
    def of(cls, model: SparseModel, start: Start | None = None, **options: Any) -> Self:
        """For Tolman's own use: from arrays that have been checked, and the other fields of this class."""
        for name in options.keys() - {*MODEL_OPTIONS, "grid", "measures", "timing", "stages", "notes"}:
            raise unknown("model option", name, MODEL_OPTIONS)
        arrays = {name: getattr(model, name) for name in _ARRAYS}
        arrays["notes"] += tuple(options.pop("notes", ()))
        return cls(**arrays, given_start=start_distribution(start, model.states), **options)

    @classmethod
    def of_steps(cls, process: "StepProcess", start: Start | None, **options: Any) -> Any:
        """For Tolman's own use: listed in full if that is best, and otherwise a `StepMDP`."""
        f, options = process.functions, {**options, "notes": process.functions.shocks.notes}
        chances = start_distribution(start, f.states)
        if f.chains or f.varies_with_time or not process.is_small():
            process.require_sound()
            return StepMDP(
                f.states, f.actions, given_start=chances, process=process, varies=f.varies_with_time, **options
            )
        model, measures = process.listed(by_reward=True)
        return replace(cls.of(model, measures=measures, **options), given_start=chances)

    def replace(
        self,
        *,
        reward: ArrayLike | None = None,
        start: Start | None = None,
        discount: float | EllipsisType | None = ...,
        time_limit: int | EllipsisType | None = ...,
        minimize: bool | EllipsisType = ...,
        name: str | EllipsisType = ...,
    ) -> "MDP":
        """The same transitions, with other rewards or options. What is left out stays as it is.

        Parameters
        ----------
        reward
            A reward for each state (S,), for each state and action (S, A), or for each pair, as the model's own
            `reward` has them. -inf makes an action unavailable.
        start, discount, time_limit, minimize, name
            As described under `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> tolman.load("forest").replace(discount=0.5).discount
        0.5
        """
        options: dict[str, Any] = {"discount": discount, "time_limit": time_limit, "minimize": minimize, "name": name}
        if start is not None:
            options["given_start"] = start_distribution(start, self.states)
        changed = replace(self, **{option: value for option, value in options.items() if value is not ...})
        return changed if reward is None else changed._with_rewards(floats("reward", reward))

    def _with_rewards(self, R: Floats) -> "MDP":
        of_pairs = matrices.unavailable_marked(matrices.reward_of_pairs(self, R), self.minimize)
        if np.array_equal(of_pairs, self.reward):
            return self
        timing = self.timing and replace(self.timing, reward_rate=0.0)
        changed = replace(self, reward=of_pairs, outcome_reward=None, timing=timing)
        return changed if np.isfinite(of_pairs).all() else changed._with_pairs(of_pairs != -np.inf)

    def _with_pairs(self, kept: Bools) -> "MDP":
        fewer, outcomes = matrices.with_pairs(self, kept), np.repeat(kept, np.diff(self.first_outcome))
        timing = self.timing and _of_outcomes(self.timing, outcomes)
        measures = {name: amounts[kept] for name, amounts in self.measures.items()}
        return replace(self, **{name: getattr(fewer, name) for name in _ARRAYS}, measures=measures, timing=timing)

    def only(self, s: Ints, a: Ints) -> "MDP":
        """For Tolman's own use: the model with only those of the listed pairs that are available.

        A state that is left with none is terminal, unless it was infeasible.
        """
        keys = self.state.astype(np.int64) * self.n_actions + self.action
        kept = np.isin(keys, s.astype(np.int64) * self.n_actions + a)
        return replace(self._with_pairs(kept), infeasible=self.infeasible, given_start=self.start)

    @property
    def acting(self) -> Bools:
        """The states that have an action."""
        return np.diff(self.first_pair) > 0

    @property
    def may_end(self) -> bool:
        """Whether some outcome ends the episode."""
        return self.ends is not None

    @property
    def measure_names(self) -> tuple[str, ...]:
        return tuple(self.measures)

    def penalised(self, prices: Mapping[str, float], weight: float = 1.0) -> "MDP":
        """For Tolman's own use: its reward is `weight` times this one, plus each price times its measure."""
        charges = [price * pick("measure", name, self.measures) for name, price in prices.items()]
        return replace(self, reward=sum(charges, weight * self.reward), outcome_reward=None, given_start=self.start)

    @functools.cached_property
    def start(self) -> Floats:
        """The chance of starting in each state: as given, or else uniform over the feasible ones that go on."""
        if self.given_start is not None:
            return self.given_start
        can_start = self.feasible_states & ~self.terminal
        if not can_start.any():
            can_start = self.acting if self.terminal[self.acting].all() else self.acting & ~self.terminal
        return can_start / np.count_nonzero(can_start)

    @property
    def P(self) -> "sparse.csr_array[np.float64]":
        """A copy of the transitions. Row k is for `state[k]` and `action[k]`, less outcomes that end the episode."""
        continuing = self.probability if self.ends is None else self.probability * ~self.ends
        shape = len(self.action), self.n_states
        return sparse.csr_array((continuing, self.next_state, self.first_outcome), shape, copy=True)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes when anything that a simulation depends on does."""
        arrays = [getattr(self, name) for name in _ARRAYS] + [self.start]
        sums = [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays if isinstance(array, np.ndarray)]
        return "".join(f"{checksum:08x}" for checksum in sums) + f"/{self.time_limit}/{self.minimize}"

    def open(self) -> Simulation:
        """For Tolman's own use: the model, ready to be stepped. It never changes, so all runs share one."""
        if self.timing is not None:
            raise cannot_simulate(self.name)
        if self not in _simulations:
            _simulations[self] = model_simulation(self, self.start, self.time_limit, self.minimize)
        return _simulations[self]

    def to_env(self) -> "gymnasium.Env[int, int]":
        """The model as a Gymnasium environment.

        Returns
        -------
        gymnasium.Env
            Its observations and actions are positions in `states` and `actions`, and costs are negative rewards.
            `info["action_mask"]` marks the available actions. Any other is replaced by the nearest available one.

        Examples
        --------
        >>> observation, info = tolman.load("chain").to_env().reset(seed=0)
        >>> observation
        0
        """
        from tolman.problems.to_gymnasium import ModelEnv  # Gymnasium is slow to import

        return ModelEnv(self.open(), self)

    def __repr__(self) -> str:
        sizes = f"{self.n_states:,} states, {self.n_actions:,} actions, {len(self.probability):,} outcomes"
        return f"MDP({self.name!r}, {sizes})"


def _derived(value: Callable[[Any], Any]) -> Any:
    """A field that is a property, which `dataclasses.replace` passes over."""
    return field(init=False, default=property(value))


def _listed(name: str) -> Any:
    return _derived(lambda mdp: getattr(mdp._in_full()[0], name))


@dataclass(frozen=True, eq=False, repr=False)
class StepMDP(MDP):
    """A model of steps that is not listed in full. Its arrays of pairs and outcomes are made when first read."""

    first_pair: Ints = _listed("first_pair")
    action: Ints = _listed("action")
    reward: Floats = _listed("reward")
    first_outcome: Ints = _listed("first_outcome")
    next_state: Ints = _listed("next_state")
    probability: Floats = _listed("probability")
    ends: Bools | None = _listed("ends")
    longest: int = _listed("longest")
    banded: bool = _listed("banded")
    measures: Mapping[str, Floats] = _derived(lambda mdp: mdp._in_full()[1] if mdp.measure_names else {})
    infeasible: Bools | None = _derived(lambda mdp: None if mdp.acting.all() else ~mdp.acting)
    stages: StagedModel | None = _derived(lambda mdp: SimpleNamespace(count=None, at=mdp.at) if mdp.varies else None)
    process: "StepProcess" = field(kw_only=True)
    varies: bool = field(kw_only=True)  # with time; if not, the process may be one stage of a model that does

    stored = False

    def _in_full(self) -> tuple[SparseModel, dict[str, Floats]]:
        if self.varies:
            raise ProblemError(f"{self.name} varies with time, so it has no one table of transitions. Give a horizon.")
        return self.process.in_full

    def _with_arrays(self, model: SparseModel, measures: dict[str, Floats]) -> MDP:
        options = {name: getattr(self, name) for name in ("discount", "time_limit", "minimize", "name", "notes")}
        return replace(MDP.of(model, measures=measures, **options), given_start=self.given_start)

    def _with_rewards(self, R: Floats) -> MDP:
        return self._with_arrays(*self._in_full())._with_rewards(R)

    def at(self, t: int) -> MDP:
        return replace(self, process=replace(self.process, t=t), varies=False, given_start=self.start)

    def only(self, s: Ints, a: Ints) -> MDP:
        process = self.process.only(s, a)
        if not process.is_small() and np.array_equal(process.feasible, self.feasible_states):
            return replace(self, process=process, given_start=self.start)
        model, measures = process.listed(by_reward=False)
        model = replace(model, infeasible=None if model.infeasible is None else self.infeasible)
        return replace(self._with_arrays(model, measures), given_start=self.start)

    def held_still(self) -> MDP:
        """The model in full, as it would be if its exogenous variables never moved."""
        return self._with_arrays(*self.process.listed(by_reward=False, moving=False))

    @property
    def measure_names(self) -> tuple[str, ...]:
        return tuple(self.process.functions.measures)

    def penalised(self, prices: Mapping[str, float], weight: float = 1.0) -> MDP:
        for name in prices:
            pick("measure", name, self.process.functions.measures)
        charges = np.array([prices.get(name, 0.0) for name in self.measure_names], float)
        return replace(self, process=self.process.repriced(charges, weight), given_start=self.start)

    @functools.cached_property
    def terminal(self) -> Bools:
        return np.zeros(self.n_states, np.bool_) if self.varies else self.process.terminal

    @functools.cached_property
    def feasible_states(self) -> Bools:
        return np.ones(self.n_states, np.bool_) if self.varies else self.process.feasible

    @property
    def acting(self) -> Bools:
        return np.ones(self.n_states, np.bool_) if self.varies else self.process.survey().choice >= 0

    @property
    def may_end(self) -> bool:
        return self.varies or self.process.survey().may_end

    @functools.cached_property
    def fingerprint(self) -> str:
        times = range(self.time_limit or 1) if self.varies else [self.process.t]
        sums = np.array([self.process.checksum(t) for t in times])
        return f"{zlib.crc32(sums.data):08x}{zlib.crc32(self.start.data):08x}/{self.time_limit}/{self.minimize}"

    def open(self) -> Simulation:
        from tolman.problems.steps.world import step_simulation

        start = self.given_start if self.varies else self.start
        return step_simulation(self.process, start, self.time_limit, self.minimize, self.varies)

    def __repr__(self) -> str:
        sizes = f"{self.n_states:,} states, {self.n_actions:,} actions"
        return f"MDP({self.name!r}, {sizes}{', varying with time' * self.varies})"


def _of_outcomes(timing: Timing, kept: Bools) -> Timing:
    rates = {name: rate[kept] for name, rate in timing.measure_rates.items()}
    reward_rate = np.broadcast_to(timing.reward_rate, kept.shape)[kept]
    return replace(timing, duration=timing.duration[kept], reward_rate=reward_rate, measure_rates=rates)


_simulations: weakref.WeakKeyDictionary[MDP, Simulation] = weakref.WeakKeyDictionary()
"""Kept outside the models, so that copying or pickling one leaves its simulation behind."""
