"""Reads the variables of a model: the values of states and actions, and the distributions of shocks."""

import keyword
import math
import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from tolman.core.arrays import Floats, floats
from tolman.core.errors import LimitError, ProblemError
from tolman.core.labels import Labels, Listed, Numbered, Points, Product, Variables, labels_for
from tolman.problems.sparse_model import MAX_LABELS, ROUNDING, UNNOTICED


class SciPyDistribution(Protocol):
    """Such as `scipy.stats.poisson(5)`."""

    def support(self) -> Any: ...


Values: TypeAlias = Iterable[Hashable] | Sequence[Iterable[Hashable]]
"""Whole numbers, a grid of floats or labels; or else a list of those, for a vector."""

Shock: TypeAlias = SciPyDistribution | Mapping[Any, float] | Values | Sequence[SciPyDistribution | Mapping[Any, float]]

TAIL = 1e-12
"""An unbounded shock is cut where no more than this much probability lies beyond."""

SLICES = 64
"""A continuous shock becomes this many values."""

MAX_SHOCKS = 2**24


class Shocks(NamedTuple):
    """`chances` has the probability of each combination, or just the factor for those that have a distribution."""

    variables: Variables
    chances: Floats
    notes: tuple[str, ...]


def read_states(states: Mapping[str, Values], exogenous: Mapping[str, Any]) -> tuple[Variables, tuple[Floats, ...]]:
    """The states, and the transition matrix of each exogenous variable."""
    variables = [_variable(name, values) for name, values in _named("states", states).items()]
    chains = [_chain(name, chain) for name, chain in _named("exogenous", exogenous).items()]
    found = _variables("states", [*states, *exogenous], variables + [levels for levels, _ in chains], len(chains))
    for name, values, is_exogenous in found.components:
        if is_exogenous or not isinstance(values, Listed) or isinstance(values, Points):
            continue
        if all(isinstance(value, float) for value in values):
            raise ProblemError(f"The grid of {name} must be finite and in ascending order.")
        if any(isinstance(value, tuple) for value in values):
            raise ProblemError(f"The values of {name} are tuples. Give a variable for each entry, or a list of ranges.")
    return found, tuple(P for _, P in chains)


def read_actions(actions: Mapping[str, Values]) -> Variables:
    variables = [_variable(name, values) for name, values in _named("actions", actions).items()]
    return _variables("actions", list(actions), variables)


def read_shocks(shocks: Mapping[str, Shock], has_chance: bool) -> Shocks:
    """Shocks are independent. `chance` is for those whose values alone are listed."""
    variables: list[Labels] = []
    factors: list[Floats | None] = []
    notes: list[str] = []
    for name, shock in _named("shocks", shocks).items():
        given: Any = shock
        entries = [_shock(name, each, notes) for each in (given if _is_vector(shock) else [shock])]
        variables.append(Product(tuple(values for values, _ in entries)) if _is_vector(shock) else entries[0][0])
        factors += [chances for _, chances in entries]
        if not has_chance and any(chances is None for _, chances in entries):
            raise ProblemError(
                f"The shock {name} has values and no probabilities. Give a distribution, a mapping from values to "
                "probabilities, or the function `chance`."
            )
    if has_chance and all(factor is not None for factor in factors):
        raise ProblemError("`chance` gives the probabilities of shocks whose values alone are listed, and none is.")
    found, chances = _variables("shocks", list(shocks), variables, most=MAX_SHOCKS), np.ones(1)
    for component, factor in zip(found.components, factors, strict=True):
        chances = np.outer(chances, np.ones(component.values.size) if factor is None else factor).ravel()
    return Shocks(found, chances, tuple(dict.fromkeys(notes)))


def _named(what: str, given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise ProblemError(f"{what} must be a dict from the names of variables to their values, not {given!r:.80}.")
    for name in given:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            raise ProblemError(f"{name!r} in {what} must be a name that Python can take after a dot, as in s.stock.")
    return given


def _variables(
    what: str, names: list[str], variables: list[Labels], n_exogenous: int = 0, most: int = MAX_LABELS
) -> Variables:
    found = Variables(tuple(names), tuple(variables), n_exogenous)
    if not found.components and what != "shocks":
        raise ProblemError(f"{what} must name at least one variable.")
    for name, count in Counter(component.name for component in found.components).items():
        if count > 1:
            raise ProblemError(f"Two variables of the {what} are called {name}.")
    if found.size > most:
        sizes = " × ".join(f"{component.values.size:,}" for component in found.components)
        raise LimitError(f"There are {sizes} = {found.size:,} {what}, and a model may have at most {most:,}.")
    return found


def _is_vector(given: Any) -> bool:
    """Whether this lists the entries of a vector. A list of tuples is one of labels."""
    entries = list, range, np.ndarray, Mapping
    return isinstance(given, list | tuple) and all(isinstance(x, entries) or _is_distribution(x) for x in given)


def _is_distribution(given: Any) -> bool:
    return hasattr(given, "support")


def _variable(name: str, given: Any) -> Labels:
    return Product(tuple(_values(name, entry) for entry in given)) if _is_vector(given) else _values(name, given)


def _values(name: str, given: Any) -> Labels:
    if isinstance(given, range) and given.step == 1 and given:
        return Numbered(given.stop - given.start, given.start)
    if isinstance(given, str | Mapping | Set) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) != 1:
        raise ProblemError(f"{name} must list its values in order, as range(10) or ['on', 'off'] do: {given!r:.80}.")
    items = [item.item() if isinstance(item, np.generic) else item for item in given]
    if not items:
        raise ProblemError(f"{name} has no values.")
    if all(type(item) is int for item in items):
        if items == list(range(items[0], items[0] + len(items))):
            return Numbered(len(items), items[0])
    elif all(type(item) in (int, float) for item in items):
        items = [float(item) for item in items]
        if np.isfinite(items).all() and (np.diff(items) > 0).all():
            return Points(items)
    try:
        return labels_for(items)
    except (ProblemError, TypeError) as error:
        raise ProblemError(f"In {name}: {error}") from None


def _chain(name: str, chain: Any) -> tuple[Labels, Floats]:
    if not isinstance(chain, tuple | list) or len(chain) != 2:
        raise ProblemError(f"The exogenous variable {name} must be a pair: its levels, and their transition matrix.")
    levels, P = _values(name, chain[0]), chain[1]
    P = floats(f"The transition matrix of {name}", P.toarray() if hasattr(P, "toarray") else P)
    if P.shape != (levels.size, levels.size):
        raise ProblemError(f"{name} has {levels.size:,} levels, and its transition matrix has shape {P.shape}.")
    return levels, np.array([_normalised(f"{name} after {level!r}", row) for level, row in zip(levels, P, strict=True)])


def _normalised(what: str, chances: Floats) -> Floats:
    if not (chances >= 0).all():
        raise ProblemError(f"The probabilities of {what} include {chances[~(chances >= 0)][0]}.")
    if not abs(chances.sum() - 1) <= ROUNDING:
        raise ProblemError(f"The probabilities of {what} sum to {chances.sum():.8g}, not 1.")
    return chances / float(chances.sum())


def _shock(name: str, given: Any, notes: list[str]) -> tuple[Labels, Floats | None]:
    """The values that can occur, and their probabilities if those are given."""
    if isinstance(given, Mapping):
        values, chances = list(given), floats(f"The probabilities of {name}", list(given.values()))
    elif _is_distribution(given):
        try:
            low, high = map(float, given.support())
        except TypeError:
            low = high = math.nan
        if not low <= high:
            raise ProblemError(f"The distribution of {name} lacks its parameters, or one of them is out of range.")
        is_continuous = hasattr(given, "pdf") and "Discrete" not in str(type(given).__mro__)
        is_continuous = is_continuous and not hasattr(getattr(given, "dist", None), "pmf")
        values, chances = (_sliced if is_continuous else _cut)(name, given, notes)
    elif isinstance(given, list | tuple | np.ndarray) and np.iterable(given) and len(set(map(str, given))) < len(given):
        raise ProblemError(
            f"The shock {name} lists a value twice. For a sample, give each value's share: "
            "{x: n / len(sample) for x, n in collections.Counter(sample).items()}."
        )
    else:
        return _values(name, given), None
    chances, total = _normalised(name, chances), float(chances.sum())
    if abs(total - 1) > UNNOTICED:
        notes.append(f"The probabilities of {name} sum to {total:.10g}, and were rescaled to 1.")
    return _values(name, [value for value, p in zip(values, chances, strict=True) if p > 0]), chances[chances > 0]


def _quantiles(distribution: Any) -> tuple[Any, Any]:
    """The inverses of the distribution function and of its complement, under SciPy's old names or its new ones."""
    old = hasattr(distribution, "ppf")
    return (distribution.ppf, distribution.isf) if old else (distribution.icdf, distribution.iccdf)


def _cut(name: str, distribution: Any, notes: list[str]) -> tuple[list[Any], Floats]:
    """A discrete distribution, whose far tails are moved to the last values that are kept."""
    if hasattr(listed := getattr(distribution, "dist", distribution), "xk"):  # rv_discrete(values=...)
        return (listed.xk + (distribution.support()[0] - listed.xk.min())).tolist(), listed.pk
    (least, most), (from_below, from_above) = distribution.support(), _quantiles(distribution)
    beyond = distribution.sf if hasattr(distribution, "sf") else distribution.ccdf
    if least > -np.inf and most == np.inf and not beyond(least + 10**6) <= TAIL:
        raise LimitError(f"The tail of {name} is too long to cut. Give a mapping from values to probabilities.")
    bounded = most - least < 100
    low, high = (least, most) if bounded else (from_below(TAIL), from_above(TAIL))
    if not high - low < MAX_SHOCKS:
        raise LimitError(f"{name} has too many likely values. Give a mapping from values to probabilities.")
    values = low + np.arange(int(high - low) + 1)
    chances = floats(name, distribution.pmf(values)).copy()
    chances[0] += distribution.cdf(low - 1)
    chances[-1] += beyond(high)
    if ends := [f"{end:g}" for end, was_cut in ((low, low > least), (high, high < most)) if was_cut]:
        moved = distribution.cdf(low - 1) + beyond(high)
        notes.append(
            f"{name} is cut at {' and '.join(ends)}. What lies beyond, with probability {moved:.1g}, is put there."
        )
    return [int(value) if value == int(value) else value for value in values.tolist()], chances


def _sliced(name: str, distribution: Any, notes: list[str]) -> tuple[list[Any], Floats]:
    """A continuous distribution, as the means of slices. Its own mean is kept.

    The slices have the probabilities that quantise a Gaussian best, by Panter and Dite's cube-root rule. Equally likely
    ones would lose every event rarer than one of them, and those decide a high service level or a large penalty.
    """
    from scipy.special import ndtr, ndtri

    if not isinstance(mean := distribution.mean(), numbers.Real) or not math.isfinite(mean):
        raise ProblemError(f"{name} has no finite mean. Give a mapping from values to probabilities.")
    edges = ndtr(math.sqrt(3) * ndtri(np.arange(SLICES // 2 + 1) / SLICES))  # from either end to the median
    chances = np.diff(edges)
    # The tanh-sinh rule, since the quantile function is unbounded at the outer ends of the first and last slices.
    x = np.linspace(-3, 3, 61)
    u, weights = 1 / (1 + np.exp(np.pi * np.sinh(x))), np.cosh(x) / np.cosh(np.pi / 2 * np.sinh(x)) ** 2
    levels = edges[:-1, None] + chances[:, None] * u
    means = [quantile(levels) @ weights / weights.sum() for quantile in _quantiles(distribution)]
    values, which = np.unique(np.ravel(means), return_inverse=True)  # next to a bound, several may round alike
    notes.append(
        f"{name} is continuous, and is taken as {len(values)} values from {values[0]:.4g} to {values[-1]:.4g}: "
        f"the means of slices of its distribution, the outermost with probability {chances[0]:.1g}."
    )
    return values.tolist(), floats(name, np.bincount(which, np.tile(chances, 2)))
