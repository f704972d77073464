"""A model's functions as the user wrote them: runs them as Python, and says in the user's names what is wrong."""

import functools
import math
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tolman.core.arrays import Floats
from tolman.core.errors import ProblemError
from tolman.core.labels import Component, Labels, Numbered, Points, Variables, is_numeric_vector
from tolman.jit.capture import Call, bound_call
from tolman.jit.step_loop import BARRED, ENDED, OUTSIDE, float_of, order_by_name
from tolman.problems.records import record_reader
from tolman.problems.steps.variables import Shocks

_NUMBER = numbers.Real, np.bool_
_RESULT = "step must return (next state, reward), or those and whether the episode ends, as True or False"


class Place(NamedTuple):
    """A state, an action, a combination of shocks and a time, by number. `w` is -1 for none in particular."""

    s: int
    a: int
    w: int
    t: int


class StepResult(NamedTuple):
    """One outcome, as the compiled loop would write it."""

    probability: float
    next_state: int = 0
    reward: float = 0.0
    uncounted: tuple[float, ...] | None = None
    measures: tuple[float, ...] | None = None


def read_function(name: str, function: Callable[..., Any], arguments: str = "s, a, w") -> Call:
    try:
        return bound_call(function, arguments.count(",") + 1, only_t=True)
    except (TypeError, ValueError) as error:
        fault = str(error).replace("too many positional arguments", "it takes too few, though it need not use them all")
        hint = " Call it t if it is the time. Give a parameter a default, or bind it with functools.partial."
        forms = f"{name} must be a function of ({arguments}), or of ({arguments}, t)"
        raise ProblemError(f"{forms}: {fault}.{hint * fault.startswith('missing')}") from None


@dataclass(frozen=True, eq=False)
class StepFunctions:
    """All that defines a model of steps. A reward of `unavailable`, which is -∞ or a cost of +∞, bars its action."""

    states: Variables
    chains: tuple[Floats, ...]  # the transition matrix of each exogenous variable
    actions: Variables
    shocks: Shocks
    step: Call
    allowed: Call | None
    chance: Call | None
    measures: Mapping[str, Call]
    unavailable: float

    @property
    def varies_with_time(self) -> bool:
        return any(call and call.takes_time for call in (self.step, self.allowed, self.chance, *self.measures.values()))

    @functools.cached_property
    def chance_by_state(self) -> bool:
        """Whether `chance` ignores the action, so that it is needed only once in each state."""
        return self.chance is not None and not self.chance.may_read(1)

    @property
    def returned_names(self) -> tuple[str, ...]:
        return self.states.names[: len(self.states.names) - len(self.chains)]

    @property
    def n_shocks(self) -> int:
        return self.shocks.variables.size

    @functools.cached_property
    def n_exogenous(self) -> int:
        """How many combinations the exogenous variables have. They are the last digits of a state's number."""
        return math.prod(map(len, self.chains))

    @functools.cached_property
    def returned(self) -> list[tuple[Component, int]]:
        """The components of a state that `step` returns, each with its stride."""
        stride, found = self.states.size, []
        for component in self.states.components:
            stride //= component.values.size
            found += [] if component.exogenous else [(component, stride)]
        return found

    @functools.cached_property
    def uncounted(self) -> dict[str, Floats]:
        """For each of those that is no range of integers, the float that stands for each of its values."""
        return {name: _keys(values) for (name, values, _), _ in self.returned if not isinstance(values, Numbered)}

    @property
    def most_outcomes(self) -> int:
        """Of a pair, before any exogenous variable moves. Each grid of floats may double them."""
        grids = sum(isinstance(component.values, Points) for component, _ in self.returned)
        return self.n_shocks << grids

    def probability(self, place: Place) -> float:
        return float(self.shocks.chances[place.w]) * (self._number("chance", self.chance, place) if self.chance else 1)

    def state_chances(self, s: int, t: int) -> list[float]:
        """The probability of each shock, if `chance_by_state`. They need not exist where no action is allowed."""
        a = next((a for a in range(self.actions.size) if self.is_allowed(s, a, t)), None)
        return [0.0 if a is None else self.probability(Place(s, a, w, t)) for w in range(self.n_shocks)]

    def outcome(self, place: Place, measuring: bool) -> StepResult:
        if not (p := self.probability(place)) > 0:
            return StepResult(p)
        entries, reward, ended = self._result(place)
        number, uncounted = self._located(entries)
        calls = self.measures.items() if measuring else ()
        measures = tuple(self._number(name, call, place) for name, call in calls)
        return StepResult(p, number | (ENDED * ended), reward, uncounted, measures or None)

    def outcomes(self, s: int, a: int, shocks: Iterable[int], t: int, measuring: bool) -> Iterator[StepResult]:
        available = self.is_allowed(s, a, t)
        for w in shocks:
            yield self.outcome(Place(s, a, w, t), measuring) if available else StepResult(0.0, BARRED)

    def is_allowed(self, s: int, a: int, t: int) -> bool:
        return not self.allowed or bool(self._number("allowed", self.allowed, Place(s, a, -1, t)))

    def refuse(self, place: Place, fault: str) -> NoReturn:
        parts = [f"In state {self.states.describe(place.s)}", f"action {self.actions.describe(place.a)}"]
        if place.w >= 0 and self.shocks.variables.names:
            parts.append(f"shock {self.shocks.variables.describe(place.w)}")
        when = f", at t={place.t}" * self.varies_with_time
        raise ProblemError(f"{'; '.join(parts)}{when}: {fault}.")

    def refuse_next_state(self, place: Place) -> NoReturn:
        entries, names = self._result(place)[0], [component.name for component, _ in self.returned]
        if len(entries) != len(names):
            hint = " Exogenous variables are left out" * bool(self.chains)
            gave = f"step gave {tuple(entries)!r:.200} as the next state, which is ({', '.join(names)})"
            self.refuse(place, f"{gave}{hint and '.' + hint}")
        for ((name, values, _), _), value in zip(self.returned, entries, strict=True):
            if fault := _fault(values, value):
                self.refuse(place, f"the next {name} is {value!r}, {fault}")
        self.refuse(place, "step gave two answers for the same arguments. Make what is random a shock")

    @functools.cached_property
    def _arguments(self) -> tuple[Callable[[int], Any], ...]:
        return tuple(map(_named, (self.states, self.actions, self.shocks.variables)))

    def _call(self, name: str, call: Call, place: Place) -> Any:
        state, action, shock = self._arguments
        arguments = (state(place.s), action(place.a)) + ((shock(place.w),) if place.w >= 0 else ())
        try:
            return call.of(arguments, place.t)
        except Exception as error:
            fault = f"{name} raised {type(error).__name__}: {str(error).rstrip('.')}"
            if isinstance(error, TypeError | AttributeError) and re.search(r"'record\w*'|'tuple'|^tuple", str(error)):
                fields = (f"{x}.{field}" for x, each in zip("saw", arguments, strict=False) for field in each._fields)
                fault += f". Its arguments are named tuples, to be read as {', '.join(fields)}"
            try:
                self.refuse(place, fault)
            except ProblemError as refusal:
                raise refusal from error

    def _number(self, name: str, call: Call, place: Place) -> float:
        if type(value := self._call(name, call, place)) not in (float, int, bool) and not isinstance(value, _NUMBER):
            wanted = "True or False" if call is self.allowed else "a number"
            self.refuse(place, f"{name} must return {wanted}, and gave {value!r:.200}")
        return float(value)

    def _result(self, place: Place) -> tuple[list[Any], float, bool]:
        """The entries of the next state, the reward, and whether the episode ends."""
        result = self._call("step", self.step, place)
        is_sound = isinstance(result, tuple) and len(result) in (2, 3) and isinstance(result[1], _NUMBER)
        if not is_sound or (len(result) == 3 and not isinstance(result[2], bool | np.bool_)):
            self.refuse(place, f"{_RESULT}. It gave {result!r:.200}")
        return _flattened(self._in_order(result[0], place)), float(result[1]), len(result) == 3 and bool(result[2])

    def _in_order(self, after: Any, place: Place) -> Any:
        """A next state that names its variables is read by those names."""
        is_tuple = isinstance(after, tuple)
        if not (hasattr(after, "_fields") if is_tuple else hasattr(after, "keys")):
            return after
        fields = list(after._fields if is_tuple else after.keys())
        if (order := order_by_name(fields, self.returned_names, is_tuple)) is None:
            given, wanted = ", ".join(map(str, fields)), ", ".join(self.returned_names)
            self.refuse(place, f"step gave a next state that names ({given}). It must name ({wanted})")
        return [after[i if is_tuple else fields[i]] for i in order]

    def _located(self, entries: list[Any]) -> tuple[int, tuple[float, ...] | None]:
        """The next state's number from its counted components, and the floats that stand for the others."""
        if len(entries) != len(self.returned):
            return OUTSIDE, None
        number, uncounted = 0, []
        for ((name, values, _), stride), value in zip(self.returned, entries, strict=True):
            if isinstance(values, Points):
                uncounted.append(float(value) if isinstance(value, _NUMBER) else math.nan)
            elif (digit := _digit(values, value)) < 0:
                return OUTSIDE, None
            elif name in self.uncounted:
                uncounted.append(self.uncounted[name][digit])
            else:
                number += digit * stride
        return number, tuple(uncounted) or None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_arguments"}


def _named(variables: Variables) -> Callable[[int], Any]:
    """From a number to the named tuple. One that holds an array is made afresh, since a function may change it."""
    named = functools.lru_cache(2**12)(record_reader(variables))
    if not any(map(is_numeric_vector, variables.variables)):
        return named
    record = type(named(0))
    return lambda number: record._make([x.copy() if isinstance(x, np.ndarray) else x for x in named(number)])


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return [entry for item in value for entry in _flattened(item)] if isinstance(value, tuple | list) else [value]


def _keys(values: Labels) -> Floats:
    if all(isinstance(value, str | int | float) for value in values):
        return np.array([float_of(value) for value in values])
    return np.arange(values.size, dtype=float)


def _digit(values: Labels, value: Any) -> int:
    """The position of a value that cannot be interpolated, or -1."""
    if isinstance(value, float) and math.isfinite(value) and abs(value - round(value)) <= 1e-9:
        value = round(value)
    digit = values.find(value)
    if digit < 0 and isinstance(value, int) and isinstance(values.label(0), bool):
        digit = values.find(bool(value)) if value in (0, 1) else -1
    return digit if digit >= 0 and values.label(digit) == value else -1


def _fault(values: Labels, value: Any) -> str:
    """Why a variable cannot take this value, if it cannot."""
    if not isinstance(values, Points) and _digit(values, value) >= 0:
        return ""
    if not isinstance(values.label(0), str | bool) and all(isinstance(x, _NUMBER) for x in (value, *values)):
        low, high = min(values), max(values)
        slack = values.tolerance if isinstance(values, Points) else 0
        if not low - slack <= value <= high + slack:
            return f"outside its range of {low!r} to {high!r}. Widen the range, or keep within it by min and max"
        return "" if isinstance(values, Points) else "between two of its values. Only a grid of floats is interpolated"
    shown = ", ".join(repr(values.label(i)) for i in range(min(values.size, 8)))
    return f"which is none of its values: {shown}{', …' * (values.size > 8)}"
