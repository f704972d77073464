"""Reads one state, in whatever form it is given. A policy that is exported to Python carries a copy of this code."""

from typing import Any

from tolman.core.errors import ProblemError


def cells_of(state: Any, names: list[str], nesting: Any = None, used: Any = None) -> list[Any]:
    """A value for each of the `names`, from a mapping by name or from the state as the problem gives it.

    In a mapping, the entries of a vector `v` also go by `v_0`, `v_1`, …, and only the names at the positions in `used`
    are needed. `nesting` has a key and a nesting for each part of the problem's states, if those have named parts.
    """
    if not hasattr(state, "keys"):
        if len(cells := flattened(state, nesting)) == len(names):
            return cells
        if isinstance(state, (list, tuple)) and len(names) in (1, len(state)):  # some labels are tuples themselves
            return [state] if len(names) == 1 else list(state)
        raise ProblemError(f"A state has a value for each of {', '.join(names):.200}; not {state!r:.80}.")
    named, needed = dict(state), names if used is None else [names[j] for j in used]
    if any(name not in named for name in needed):
        named = {f"{key}_{k}": x for key in named for k, x in enumerate(flattened(named[key]))} | named
    if absent := [name for name in needed if name not in named]:
        try:
            if nesting and len(cells := flattened(state, nesting)) == len(names):
                return cells
        except KeyError as error:
            absent = list(error.args)
        raise ProblemError(f"The state has no {absent[0]!r}, which the policy needs.")
    cells = list(map(named.get, names))
    return [cell.item() if getattr(cell, "shape", None) in ((), (1,)) else cell for cell in cells]


def flattened(observation: Any, nesting: Any = None) -> list[Any]:
    """The numbers and labels in an observation, in order."""
    if hasattr(observation, "keys"):
        parts = [(observation[key], inner) for key, inner in nesting or [(key, None) for key in observation]]
    elif isinstance(observation, (list, tuple)):
        parts = [(part, nesting[k][1] if k < len(nesting or ()) else None) for k, part in enumerate(observation)]
    else:
        return flattened(observation.tolist(), nesting) if hasattr(observation, "tolist") else [observation]
    return [value for part, inner in parts for value in flattened(part, inner)]
