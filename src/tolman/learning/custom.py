"""Checks the actions of a user's own agent, and explains the mistakes in a user's parts."""

import contextlib
import copy
import inspect
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tolman.core.arrays import Rng
from tolman.core.errors import ProblemError
from tolman.core.spaces import Legal, Spaces
from tolman.jit.callback import Callback, call
from tolman.jit.compiled import is_part, part
from tolman.jit.diagnostics import COMPILE_ERRORS, explain
from tolman.learning.agent import Learned, Task, learned
from tolman.problems import adapter

WORLD_METHODS = {"reset": "self, rng", "step": "self, s, a, rng"}
VECTOR_WORLD_METHODS = {"reset": "self, x, rng", "step": "self, x, a, x_next, rng"}
AGENT_METHODS = {"begin": "self, s, rng", "act": "self, s, rng", "observe": "self, s, a, r, s_next, terminated, rng"}

_RULES = (
    "A part's methods are compiled by Numba. They may use numbers, tuples, loops, `math`, the part's fields, "
    "rng.random(), rng.normal() and functions decorated with @tolman.inline. They cannot make lists, dicts or "
    "arrays, call rng.integers (use int(rng.random() * n)), or assign to a field (keep what changes in an array)."
)


@part
class CheckedAgent(NamedTuple):
    """Checks the actions of a user's agent, since no kernel checks an index."""

    agent: Any
    legal: Legal
    raise_error: Callback

    def begin(self, s: int, rng: Rng) -> None:
        self.agent.begin(s, rng)

    def act(self, s: int, rng: Rng) -> int:
        a: int = self.agent.act(s, rng)
        if not (0 <= a < self.legal.table.shape[1] and self.legal.table[s, a]):
            call(self.raise_error, (s, a), 0)
        return a

    def observe(self, s: int, a: int, r: float, s_next: int, terminated: bool, rng: Rng) -> bool:
        return bool(self.agent.observe(s, a, r, s_next, terminated, rng))

    def tend(self, rng: Rng) -> "CheckedAgent":
        if not hasattr(self.agent, "tend"):
            raise ProblemError("The agent's observe returned a true value, which calls for a method tend(self, rng).")
        return self._replace(agent=self.agent.tend(rng))

    def learned(self, task: Task) -> Learned:
        return learned(self.agent, task)


def checked_agent(agent: Any, task: Task) -> CheckedAgent:
    require_shape(agent, "agent", AGENT_METHODS)

    def raise_error(s: int, a: int) -> int:
        raise ProblemError(
            f"In state {task.spaces.states.label(s)!r} the agent chose action {a}, which is not available. "
            f"Actions run from 0 to {task.spaces.actions.n_indices - 1}, and task.legal.allows(s, a) tells which are."
        )

    return CheckedAgent(agent, task.legal, Callback(raise_error))


def require_shape(candidate: Any, role: str, methods: dict[str, str]) -> None:
    """Require a part that has these methods, and only fields that can be compiled."""
    if not is_part(candidate):
        raise ProblemError(
            f"The {role} must be an instance of a NamedTuple decorated with @tolman.part, not {candidate!r:.80}."
        )
    for name, parameters in methods.items():
        method = getattr(type(candidate), name, None)
        if not inspect.isfunction(method) or len(inspect.signature(method).parameters) != parameters.count(",") + 1:
            raise ProblemError(f"The {role} needs a method {name}({parameters}).")
    _require_fields(candidate, f"The {role}'s field ")


def _require_fields(candidate: Any, prefix: str) -> None:
    for name, field in candidate._asdict().items():
        is_numeric_array = isinstance(field, np.ndarray) and field.dtype.kind in "biuf"
        if is_part(field):
            _require_fields(field, f"{prefix}{name}.")
        elif not (is_numeric_array or isinstance(field, int | float | np.generic | tuple | Callback | None)):
            raise ProblemError(
                f"{prefix}{name} is a {type(field).__name__}. Fields are numbers, tuples, NumPy arrays of numbers, "
                "or other parts."
            )


def require_world(world: Any, spaces: Spaces, rng: Rng) -> None:
    """Refuse a user's world whose methods are missing or return the wrong things. It is tried on a copy."""
    states, actions = spaces.states, spaces.actions
    require_shape(world, "world", WORLD_METHODS if states.finite else VECTOR_WORLD_METHODS)
    world, (x, x_next) = copy.deepcopy(world), states.rows.copy()
    with explained():
        if states.finite:
            s = world.reset(rng)
            if not isinstance(s, int | np.integer):
                raise ProblemError(f"The world's reset must return a state's number, an int, and returned {s!r}.")
            result = world.step(s, 0, rng)
            valid = isinstance(result, tuple) and len(result) == 3 and isinstance(result[0], int | np.integer)
            duty = "return (an int s_next, reward, terminated)"
        else:
            world.reset(x, rng)
            result = world.step(x, 0 if actions.finite else actions.rows[0].copy(), x_next, rng)
            valid, duty = isinstance(result, tuple) and len(result) == 2, "fill x_next and return (reward, terminated)"
    if not valid:
        raise ProblemError(f"The world's step must {duty}, and returned {result!r}.")


@contextlib.contextmanager
def compile_errors_explained() -> Iterator[None]:
    try:
        yield
    except COMPILE_ERRORS as error:
        raise ProblemError(f"A part could not be compiled: {explain(error)}\n{_RULES}") from None


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn what goes wrong in compiling or running a user's part into a message about their own line."""
    try:
        with compile_errors_explained():
            yield
    except (IndexError, AttributeError) as error:
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_globals is vars(adapter) for frame, _ in frames):  # from a Gymnasium environment, not a part
            raise
        if isinstance(error, AttributeError):
            raise ProblemError(f"A part failed: {error}.\n{_RULES}") from error
        raise ProblemError(
            f"A part read or wrote outside one of its arrays ({error}). Set NUMBA_DISABLE_JIT=1 to see the line."
        ) from error
