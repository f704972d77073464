"""Compiles a model's functions once there is enough work to repay it, and checks the result against Python."""

import copy
import math
import warnings
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tolman.core.arrays import Floats, Ints, generator
from tolman.core.errors import ProblemError
from tolman.core.labels import Labels, Numbered, Points, Product, Variables, is_numeric_vector
from tolman.jit.callback import Callback
from tolman.jit.compiled import JIT_DISABLED, hot_kernel
from tolman.jit.parameters import NotCompilableError, scalar_layout, word_of
from tolman.jit.step_loop import BARRED, ENDED, OUTSIDE, StepLoop, StepSpec, compile_step
from tolman.jit.words import thread_key
from tolman.problems.sparse_model import ROUNDING
from tolman.problems.steps import outcomes
from tolman.problems.steps.functions import Place, StepFunctions, StepResult
from tolman.problems.steps.outcomes import SHOCKS, Axes, LoopCall, MergedRow, OutcomeBuffer, ShockTable, StepOutcomes

WORTH_COMPILING = 50_000
"""Python takes as long over this many outcomes as Numba does to compile a step."""

_SECONDS_IN_PYTHON = 6e-6  # for each outcome
_ROOM = 1024  # outcomes at a time, which then stay in the processor's cache
_CHECKED_PAIRS, _CHECKED_SHOCKS = 48, 6
_SLOTS = 2**16
_NONE: Ints = np.zeros(0, np.int64)
_NO_TABLES = _NONE, _NONE, _NONE, _NONE[None]


class Pricing(NamedTuple):
    """The reward is `weight` times the step's, plus each price times its measure. No prices means no change."""

    weight: float = 1.0
    prices: Floats = np.empty(0)


class StepRunner:
    """Makes the parts through which kernels call a model's functions."""

    def __init__(self, functions: StepFunctions) -> None:
        self.functions, self.loop, self.why_python = functions, None, "NUMBA_DISABLE_JIT is set" * JIT_DISABLED
        self._tables = _NO_TABLES
        n = functions.n_shocks
        self._shocks = ShockTable(np.arange(n), np.zeros((0, n), np.int64), functions.shocks.chances)
        self._work, self._looked = 0.0, False

    loop: StepLoop | None

    def __reduce__(self) -> tuple[Any, ...]:
        return StepRunner, (self.functions,)

    def prepare(self, n_outcomes: float) -> None:
        """Get ready to compute so many outcomes."""
        self._work += n_outcomes
        is_worth_it = self._work > WORTH_COMPILING
        if self.loop or self.why_python or (self._looked and not is_worth_it):
            return
        self._looked = True
        try:
            self._compile(only_if_known=not is_worth_it)
        except NotCompilableError as error:
            if is_worth_it:
                self.why_python, seconds = str(error), n_outcomes * _SECONDS_IN_PYTHON
                cost = f", and will take about {seconds / 60:,.0f} minutes" if 120 < seconds < math.inf else ""
                warnings.warn(f"The model runs as plain Python, which is slower{cost}: {error}", stacklevel=2)

    def _compile(self, only_if_known: bool) -> None:
        f = self.functions
        counted = [
            (values.start, values.size, stride) if isinstance(values, Numbered) else None
            for (_, values, _), stride in f.returned
        ]
        values, actions, shocks = _words(f.states), _table(f.actions), _table(f.shocks.variables)
        examples = f.states.named(0), f.actions.named(0), f.shocks.variables.named(0)
        calls = f.step, f.allowed, f.chance, tuple(f.measures.values())
        spec = StepSpec(*calls, *examples, counted, f.returned_names, f.chance_by_state)
        try:
            loop = compile_step(spec, only_if_known)
        except RecursionError:
            raise NotCompilableError("It reads objects or modules that refer to each other.") from None
        if loop is None:
            return
        sizes = np.array([len(words) for words in values])
        if any(words.shape[1] != 1 for words in values):
            raise NotCompilableError("A level of an exogenous variable is a tuple.")
        self._tables = np.concatenate(values).ravel(), sizes.cumsum() - sizes, sizes, actions
        self._shocks = self._shocks._replace(words=shocks)
        self._require_agreement(loop)
        self.loop = loop

    @np.errstate(all="ignore")
    def _require_agreement(self, loop: StepLoop) -> None:
        """Compiled integers overflow, and lists become arrays, so compare some outcomes with Python's."""
        f, rng = self.functions, generator(0)
        source = self._outcomes(loop, 0, Pricing(), measuring=True, together=1)
        states = rng.integers(f.states.size, size=_CHECKED_PAIRS).tolist()
        actions = rng.integers(f.actions.size, size=_CHECKED_PAIRS).tolist()
        for s, a in [(0, 0), (f.states.size - 1, f.actions.size - 1), *zip(states, actions, strict=True)]:
            _fill(source, s, a)
            buffer, count = source.buffer, source.window[SHOCKS]
            possible = np.flatnonzero((buffer.probability[:count] > 0) & np.isfinite(buffer.reward[:count]))
            agree = f.is_allowed(s, a, 0) == (buffer.next_state[0] != BARRED)
            for j in possible[:: 1 + len(possible) // _CHECKED_SHOCKS].tolist():
                agree = agree and _agree(_repeatable(f, Place(s, a, int(source.possible.number[j]), 0)), buffer, j)
            if not agree:
                where = f"{f.states.describe(s)}, {f.actions.describe(a)}"
                raise NotCompilableError(f"compiled, it gave another answer at {where}.")

    @np.errstate(all="ignore")
    def require_repeatable(self) -> None:
        """Refuse a step that draws random numbers of its own."""
        f, rng = self.functions, generator(1)
        sizes = f.states.size, f.actions.size, f.n_shocks
        for s, a, w in rng.integers(sizes, size=(_CHECKED_PAIRS, 3)).tolist():
            place = Place(s, a, w, 0)
            try:
                answers = {repr(f.outcome(place, True)) for _ in range(3) if f.is_allowed(s, a, 0)}
            except ProblemError:  # it is reported in its turn, unless the action proves to be unavailable
                continue
            if len(answers) > 1:
                f.refuse(place, _RANDOM)

    def outcomes(self, t: int, pricing: Pricing, measuring: bool, one_action: bool) -> StepOutcomes:
        """A part for one thread. It computes several actions of a state together, unless `one_action`."""
        together = 1 if one_action else min(max(_ROOM // self.functions.n_shocks, 1), self.functions.actions.size)
        return self._outcomes(self.loop, t, pricing, measuring or len(pricing.prices) > 0, together)

    def _outcomes(
        self, loop: StepLoop | None, t: int, pricing: Pricing, measuring: bool, together: int
    ) -> StepOutcomes:
        f = self.functions
        room, longest, n_measures = together * f.n_shocks, f.most_outcomes, len(f.measures) * measuring
        buffer = outcomes.empty_buffer(room, len(f.uncounted), n_measures)
        possible = copy.deepcopy(self._shocks) if f.chance_by_state else self._shocks
        window, ends = np.array([-1, 0, 0, t, 0, f.n_shocks]), np.zeros(1, np.bool_)

        @np.errstate(all="ignore")  # as in compiled code
        def in_python(s: int, begin: int, end: int, t: int) -> int:
            if begin == end:
                buffer.probability[: f.n_shocks] = f.state_chances(s, t)
            shocks = possible.number[: window[SHOCKS]].tolist()
            for a in range(begin, end):
                for j, result in enumerate(f.outcomes(s, a, shocks, t, measuring), (a - begin) * len(shocks)):
                    buffer.probability[j], buffer.next_state[j], buffer.reward[j] = result[:3]
                    if result.uncounted:
                        buffer.uncounted[:, j] = result.uncounted
                    if result.measures:
                        buffer.measured[:, j] = result.measures
            return 0

        def refuse(fault: int, s: int, a: int, j: int, t: int) -> int:
            shocks = possible.number[: window[SHOCKS]].tolist()
            if fault == outcomes.NO_SUCH_STATE:
                f.refuse_next_state(Place(s, a, shocks[j % len(shocks)], t))
            _refuse_numbers(f, buffer, Place(s, a, -1, t), shocks, j)

        # With no loop there is no row of words for a state, though a loop that was rejected has left its tables.
        address, words, tables = (loop.address, loop.words.copy(), self._tables) if loop else (0, _NONE, _NO_TABLES)
        call = LoopCall(address, thread_key(), words, *tables, Callback(in_python))
        slots = np.zeros(min(1 << f.states.size.bit_length(), _SLOTS), np.int64)
        row = MergedRow(np.zeros(longest, np.int64), np.zeros(longest), np.zeros(longest), slots)
        shocks, sizes = (self._shocks, possible, f.chance_by_state), (f.actions.size, f.n_exogenous, together)
        return StepOutcomes(
            call, buffer, _axes(f), row, *shocks, *sizes, *pricing, f.unavailable, window, ends, Callback(refuse)
        )


_RANDOM = "the functions gave two answers for the same arguments. Make what is random a shock"


@hot_kernel
def _fill(source: StepOutcomes, s: int, a: int) -> None:
    source.fill(s, a, a + 1)


def _repeatable(f: StepFunctions, place: Place) -> StepResult:
    if repr(result := f.outcome(place, True)) != repr(f.outcome(place, True)):
        f.refuse(place, _RANDOM)
    return result


def _agree(result: StepResult, buffer: OutcomeBuffer, j: int) -> bool:
    if result.next_state & OUTSIDE:  # the search for an uncounted component has not happened yet in compiled code
        result = result._replace(next_state=result.next_state & ENDED | int(buffer.next_state[j]) & ~ENDED)
    ours = [result.probability, result.reward, *(result.measures or ()), *(result.uncounted or ())]
    compiled = [buffer.probability[j], buffer.reward[j], *buffer.measured[:, j], *buffer.uncounted[:, j]]
    close = (math.isclose(x, y, rel_tol=1e-9, abs_tol=1e-9) or x != x for x, y in zip(ours, compiled, strict=False))
    return bool(result.next_state == buffer.next_state[j]) and all(close)


def _refuse_numbers(f: StepFunctions, buffer: OutcomeBuffer, place: Place, shocks: list[int], first: int) -> NoReturn:
    """Raise the error for a bad number that a kernel found, in the pair whose outcomes start at `first`."""
    for j, w in enumerate(shocks, first):
        p, at = buffer.probability[j], place._replace(w=w)
        if not 0 <= p < math.inf:
            f.refuse(at, f"chance is {p / f.shocks.chances[w]:g}. It must be from 0 to 1")
        paid = {"the reward": buffer.reward[j], **dict(zip(f.measures, buffer.measured[:, j], strict=False))}
        for name, value in paid.items() if p > 0 else ():
            if not math.isfinite(value) and (name, value) != ("the reward", f.unavailable):
                f.outcome(at, True)  # Python may raise, and so name the cause
                hint = f". To rule the action out, use `allowed`, or pay {f.unavailable}" * (name == "the reward")
                f.refuse(at, f"{name} is {value}. It must be a finite number{hint}")
    total = buffer.probability[first : first + len(shocks)].sum()
    fault_of_pair = f"the chances sum to {total:.8g}, not 1" if abs(total - 1) > ROUNDING else "the rewards overflow"
    f.refuse(place, fault_of_pair)


def _axes(f: StepFunctions) -> Axes:
    listed = [(values, stride, f.uncounted[name]) for (name, values, _), stride in f.returned if name in f.uncounted]
    orders = [np.argsort(keys) for _, _, keys in listed]
    points = np.concatenate([np.zeros(0), *(np.sort(keys) for _, _, keys in listed)])
    offsets = [order * stride for order, (_, stride, _) in zip(orders, listed, strict=True)]
    first = np.cumsum([0, *map(len, orders)])
    tolerance = np.array([values.tolerance if isinstance(values, Points) else 1e-9 for values, _, _ in listed], float)
    is_grid = np.array([isinstance(values, Points) for values, _, _ in listed], np.bool_)
    corners = np.zeros(1 << int(is_grid.sum()), np.int64), np.zeros(1 << int(is_grid.sum()))
    offset = np.concatenate([np.zeros(0, np.int64), *offsets])
    return Axes(points, offset, first, tolerance, is_grid, first[:-1].copy(), *corners)


def _words(variables: Variables) -> list[Ints]:
    """For each component, a table of the words of its values."""
    tables = []
    for name, variable in zip(variables.names, variables.variables, strict=True):
        as_floats = is_numeric_vector(variable) and np.array(variable.label(0)).dtype.kind == "f"
        entries = variable.factors if isinstance(variable, Product) else (variable,)
        tables += [_words_of(name, values, as_floats) for values in entries]
    return tables


def _words_of(name: str, values: Labels, as_floats: bool) -> Ints:
    if isinstance(values, Numbered | Points) or as_floats:
        numbers = np.arange(values.size) + values.start if isinstance(values, Numbered) else np.array(list(values))
        return (numbers.astype(float) if as_floats else numbers).view(np.int64)[:, None]
    rows = [value if isinstance(value, tuple) else (value,) for value in values]
    layouts = {(isinstance(value, tuple), *map(scalar_layout, row)) for value, row in zip(values, rows, strict=True)}
    if len(layouts) > 1 or any(layout is None for layout in layouts.pop()):
        raise NotCompilableError(f"The values of {name} are not all integers, all floats, all flags or all text.")
    return np.array([[word_of(entry) for entry in row] for row in rows], np.int64)


def _table(variables: Variables) -> Ints:
    """The words of every combination, one to a column."""
    tables = _words(variables)
    digits = np.indices([len(table) for table in tables]).reshape(len(tables), variables.size)
    columns = [table[digit] for table, digit in zip(tables, digits, strict=True)]
    return np.hstack([np.zeros((variables.size, 0), np.int64), *columns]).T.copy()
