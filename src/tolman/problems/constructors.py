"""The ways in which a user makes an `MDP`."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from tolman.core.errors import ProblemError, flag, whole
from tolman.problems import enumeration, matrices, rates
from tolman.problems.sparse_model import SparseModel
from tolman.problems.starts import Start, is_listing
from tolman.problems.steps.variables import Shock, Values


class Constructors:
    """The class methods of `MDP`. Each reads one form of model, and passes it to `of`."""

    @classmethod
    def of(cls, model: SparseModel, start: Start | None = None, **options: Any) -> Self:
        raise NotImplementedError

    @classmethod
    def of_steps(cls, process: Any, start: Start | None, **options: Any) -> Self:
        raise NotImplementedError

    @classmethod
    def from_step(
        cls,
        step: Callable[..., tuple[Any, ...]],
        *,
        states: Mapping[str, Values],
        actions: Mapping[str, Values],
        shocks: Mapping[str, Shock] | None = None,
        exogenous: Mapping[str, tuple[Iterable[Hashable], ArrayLike]] | None = None,
        allowed: Callable[..., Any] | None = None,
        chance: Callable[..., Any] | None = None,
        measures: Mapping[str, Callable[..., Any]] | None = None,
        start: Start | None = None,
        discount: float | None = None,
        time_limit: int | None = None,
        minimize: bool = False,
        name: str = "model",
    ) -> Self:
        """A model from named variables and a plain Python function for one step, which is compiled if that pays.

        The functions get the state `s`, the action `a` and the shocks `w` as named tuples. A vector is an array, which
        they may change. Any of them may take a last argument `t`, the step from 0: such a model needs a horizon.

        Parameters
        ----------
        step
            `step(s, a, w)` gives (next state, reward), or those and whether the episode ends. The next state has the
            variables of `states` in order, in any nesting of tuples, lists and arrays. A value between two points of
            a grid of floats goes to both, in proportion. A reward of -inf, or a cost of +inf, bars the action.
        states, actions
            The values of each variable, by name: whole numbers, an ascending grid of floats, or labels. A list of
            ranges, lists or arrays is a vector, as in `[range(11)] * 5`.
        shocks
            Independent random variables, by name: SciPy distributions, mappings from values to probabilities, or lists
            of those for vectors. An unbounded tail is cut where 1e-12 is left, and a continuous distribution becomes
            the means of 64 slices, finer in the tails. The model's `notes` say so.
        exogenous
            Variables that follow their own Markov chains, by name: (levels, transition matrix). `s` has them, `step`
            does not return them, and they come last in a state.
        allowed
            `allowed(s, a)` says whether an action may be taken. A state that allows none is infeasible.
        chance
            `chance(s, a, w)` gives the probability of those shocks whose values alone are listed.
        measures
            Other quantities to report or constrain, by name. Each is a function of (s, a, w).
        start, discount, time_limit, minimize, name
            As described under `MDP`.

        Returns
        -------
        MDP
            A state or action of one variable is that value, and otherwise a tuple. The first variable is the slowest.

        Examples
        --------
        >>> def step(s, a, w):
        ...     sold = min(s.stock + a.order, w.demand)
        ...     return s.stock + a.order - sold, 5 * sold - 2 * a.order
        >>> shop = tolman.MDP.from_step(
        ...     step,
        ...     states={"stock": range(4)},
        ...     actions={"order": range(4)},
        ...     shocks={"demand": {0: 0.3, 1: 0.7}},
        ...     allowed=lambda s, a: s.stock + a.order < 4,
        ... )
        >>> tolman.solve(shop).policy(0)
        1
        """
        from tolman.problems.steps.building import step_process  # which loads Numba's compiler

        minimize = flag("minimize", minimize)
        process = step_process(step, states, actions, shocks, exogenous, allowed, chance, measures, minimize)
        return cls.of_steps(process, start, discount=discount, time_limit=time_limit, minimize=minimize, name=name)

    @classmethod
    def from_arrays(
        cls,
        P: matrices.Matrices,
        R: matrices.Matrices,
        start: Start | None = None,
        *,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
        discount: float | None = None,
        time_limit: int | None = None,
        minimize: bool = False,
        name: str = "model",
    ) -> Self:
        """A model with a transition matrix for each action.

        Parameters
        ----------
        P
            An (A, S, S) array, or a list of sparse (S, S) matrices.
        R
            Rewards of shape (S,) or (S, A), or like `P`. -inf marks an unavailable action, as +inf does among costs.
            A state with no other action is infeasible, and is worth as much.
        states, actions
            Labels, in place of 0, 1, 2, …
        start, discount, time_limit, minimize, name
            As described under `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> P = [[[0.9, 0.1], [0, 1]], [[1, 0], [1, 0]]]
        >>> R = [[1, -np.inf], [0, -3]]
        >>> machine = tolman.MDP.from_arrays(P, R, states=["good", "broken"], actions=["run", "mend"])
        >>> tolman.solve(machine).policy("broken")
        'mend'
        """
        model = matrices.from_arrays(P, matrices.unavailable_marked(R, minimize), states, actions)
        return cls.of(model, start, discount=discount, time_limit=time_limit, minimize=minimize, name=name)

    @classmethod
    def from_pairs(
        cls,
        s: ArrayLike,
        a: ArrayLike,
        P: matrices.Matrices,
        R: ArrayLike,
        start: Start | None = None,
        *,
        copy: bool = True,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
        discount: float | None = None,
        time_limit: int | None = None,
        minimize: bool = False,
        name: str = "model",
    ) -> Self:
        """A model with a row for each available state-action pair. A state with no row is terminal.

        Parameters
        ----------
        s, a
            The number of each row's state, and of its action.
        P
            A dense or sparse matrix of each row's probabilities of the next states.
        R
            Each row's reward. -inf is as in `from_arrays`.
        copy
            If false, the model shares the memory of a CSR matrix `P`. You must then leave `P` alone: SciPy sorts a
            matrix in place even when it is only summed.
        states, actions
            Labels, in place of 0, 1, 2, …
        start, discount, time_limit, minimize, name
            As described under `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> tolman.MDP.from_pairs([0, 1, 1], [0, 0, 1], [[0.9, 0.1], [0, 1], [1, 0]], [1, 0, -3])
        MDP('model', 2 states, 2 actions, 4 outcomes)
        """
        model = matrices.from_pairs(
            s, a, P, matrices.unavailable_marked(R, minimize), states, actions, flag("copy", copy)
        )
        return cls.of(model, start, discount=discount, time_limit=time_limit, minimize=minimize, name=name)

    @classmethod
    def from_function(
        cls,
        actions: enumeration.ActionFunction,
        outcomes: enumeration.OutcomeFunction,
        start: Start,
        *,
        max_states: int = enumeration.MAX_STATES,
        discount: float | None = None,
        time_limit: int | None = None,
        minimize: bool = False,
        name: str = "model",
    ) -> Self:
        """A model of the states that can be reached from `start`. States and actions are any hashable labels.

        Parameters
        ----------
        actions
            `actions(state)` gives a state's actions, and none if it is terminal.
        outcomes
            `outcomes(state, action)` gives tuples (probability, next_state, reward). A fourth item is True or False:
            whether the episode ends there. A reward of -inf is as in `from_arrays`.
        start
            A state, a list of states, or a mapping from states to probabilities.
        max_states
            A model with more states than this is refused.
        discount, time_limit, minimize, name
            As described under `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> def outcomes(stock, order):
        ...     for demand, chance in (0, 0.3), (1, 0.7):
        ...         sold = min(stock + order, demand)
        ...         yield chance, stock + order - sold, 5 * sold - 2 * order
        >>> tolman.MDP.from_function(lambda stock: range(4 - stock), outcomes, start=0, name="shop")
        MDP('shop', 4 states, 4 actions, 20 outcomes)
        """
        start = _start_chances(start)
        model = enumeration.enumerate_states(actions, outcomes, start, whole("max_states", max_states, 1), minimize)
        return cls.of(model, start, discount=discount, time_limit=time_limit, minimize=minimize, name=name)

    @classmethod
    def from_table(
        cls,
        table: Mapping[Any, Mapping[Any, Iterable[tuple[Any, ...]]]],
        start: Start | None = None,
        *,
        discount: float | None = None,
        time_limit: int | None = None,
        minimize: bool = False,
        name: str = "model",
    ) -> Self:
        """A model from nested dicts, in the form of a Gymnasium environment's `P`. For a file or frame, use `load`.

        Parameters
        ----------
        table
            `table[state][action]` lists tuples (probability, next_state, reward, terminated).
        start, discount, time_limit, minimize, name
            As described under `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> coin = {"in": {"flip": [(0.5, "in", 1, False), (0.5, "in", 0, True)]}}
        >>> round(tolman.solve(tolman.MDP.from_table(coin, discount=1)).start_value, 3)
        1.0
        """
        if not isinstance(table, Mapping) or not all(isinstance(row, Mapping) for row in table.values()):
            raise ProblemError("The table must be a dict from states to dicts from actions to lists of outcomes.")
        model = enumeration.enumerate_states(table.get, lambda s, a: table[s][a], table, 2**31, minimize)
        return cls.of(model, start, discount=discount, time_limit=time_limit, minimize=minimize, name=name)

    @classmethod
    def from_rates(
        cls,
        actions: enumeration.ActionFunction,
        transitions: enumeration.OutcomeFunction,
        start: Start,
        *,
        reward_rate: Callable[[Any, Any], float] | None = None,
        measures: Mapping[str, Callable[[Any, Any], float]] | None = None,
        max_states: int = enumeration.MAX_STATES,
        discount: float | None = None,
        minimize: bool = False,
        name: str = "model",
    ) -> Self:
        """A model in continuous time, of the states that can be reached from `start`.

        An action holds until the next transition. The gain and the discount are per unit of time.

        Parameters
        ----------
        actions
            `actions(state)` gives a state's actions, and none if it is terminal.
        transitions
            `transitions(state, action)` gives tuples (rate, next_state), or (rate, next_state, reward) with a reward
            that is paid once, at the jump. A fourth item, if true, ends the episode. With none, the state stays.
        start
            A state, a list of states, or a mapping from states to probabilities.
        reward_rate
            `reward_rate(state, action)` is paid for each unit of time in the state.
        measures
            Other quantities to report or constrain, by name. Each is a function like `reward_rate`.
        max_states
            A model with more states than this is refused.
        discount, minimize, name
            As described under `MDP`.

        Returns
        -------
        MDP

        Examples
        --------
        >>> def transitions(waiting, admit):
        ...     yield 1.0 * admit, waiting + 1, 5  # an arrival, which pays 5
        ...     yield 2.0 * (waiting > 0), waiting - 1  # a departure
        >>> actions = lambda waiting: [False, True] if waiting < 9 else [False]
        >>> tolman.MDP.from_rates(actions, transitions, 0, reward_rate=lambda waiting, admit: -waiting)
        MDP('model', 10 states, 2 actions, 27 outcomes)
        """
        start, limit = _start_chances(start), whole("max_states", max_states, 1)
        model, timing, means = rates.enumerate_rates(actions, transitions, start, limit, reward_rate, measures or {})
        return cls.of(model, start, timing=timing, measures=means, discount=discount, minimize=minimize, name=name)


def _start_chances(start: Any) -> Mapping[Hashable, float]:
    """The start of a model whose states are not known yet."""
    if isinstance(start, Mapping):
        return start
    roots = list(start) if is_listing(start) else [start]
    if not roots:
        raise ProblemError("start must name at least one state.")
    for state in roots:
        if not isinstance(state, Hashable):
            raise ProblemError(f"A state must be hashable, and the start {state!r} is not. Use a tuple.")
    return dict.fromkeys(roots, 1 / len(roots))
