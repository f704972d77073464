"""What planning returns."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tolman.core.aliases import pl
from tolman.core.arrays import Floats, Ints, floats, require_memory
from tolman.core.errors import ProblemError, SettingError
from tolman.core.files import PathLike, file_at
from tolman.core.formats import writes_table
from tolman.core.labels import Variables
from tolman.core.policy import Ranking, StochasticPolicy, TablePolicy
from tolman.core.records import ProblemResult
from tolman.planning.action_values import pair_scores
from tolman.planning.backup import greedy_pairs
from tolman.planning.behaviour import Behaviour
from tolman.planning.chains import actions_of, stage
from tolman.planning.criteria import Criterion
from tolman.planning.edges import edge_notes
from tolman.problems.mdp import MDP, StepMDP


@dataclass(frozen=True, repr=False, eq=False)
class Solution(ProblemResult):
    """The optimal values and policy of a model, which `solve` returns.

    Neither the optimum nor what the policy earns is further than `error_bound` from `values`, in any state. With
    limits on measures, that holds of `start_value`, and `values` are what the policy earns.

    Attributes
    ----------
    policy : TablePolicy
        Call it with a state, and with the step `t` if there is a horizon. With limits on measures it may be a
        `StochasticPolicy`, which draws its action.
    values : array of shape (states,)
        With a horizon, those of the first step; `policy.values` has a row for each step. For average reward they
        are relative (the bias), or are the gains if those differ between states. A state that cannot avoid an
        infeasible one is worth -∞, or +∞ when minimising. A total with no bound is ±∞, and one with no limit NaN.
    q : array of shape (states, actions)
        The action values. An unavailable action is -∞, or +∞ when minimising.
    start_value : float
        The mean of `values` over the start; for average reward, the gain from the start.
    gain : float, array or None
        For average reward, the reward per step, or per unit of time: an array if it differs between feasible states.
    error_bound : float
        A proven bound on the error of `values`; for average reward, of `gain`.
    measures : dict of str to float
        Each of the model's measures from the start, added up as the reward is.
    long_run : array of shape (states,)
        Each state's share of the time, from the start. An episode that has ended stays in its last state.
    limits, shadow_prices : dict of str to float
        For each measure in `subject_to`: its limit, and how much `start_value` improves for each unit more.
    notes : list of str
        What was approximated in the model, and any variable whose range may be too small.
    value_within_time_limit : float or None
        If the problem has a time limit that the criterion ignores, what the policy earns before it.
    criterion : Criterion
        What was optimised. `discount` and `horizon` repeat its attributes.
    minimize : bool
        Whether the values are costs.
    method : str
        The method that was used.
    iterations : int
        How many improving sweeps it took; with limits, how many solves.
    mdp : MDP
        The model that was solved.

    Examples
    --------
    >>> import tolman
    >>> best = tolman.solve("forest", discount=0.9)
    >>> best.policy(0), best.values.round(2).tolist(), best.criterion.kind
    ('wait', [26.24, 29.48, 33.48], 'discounted')
    """

    mdp: MDP
    criterion: Criterion
    error_bound: float
    method: str
    iterations: int
    minimize: bool
    gain: float | Floats | None
    _values: Floats
    _choice: Ints  # each state's action, or -1; with a horizon, a row for each step
    _randomised: StochasticPolicy | None = None
    limits: dict[str, float] = field(default_factory=dict)
    shadow_prices: dict[str, float] = field(default_factory=dict)

    derived = ("start_value", "discount", "horizon", "value_within_time_limit")

    @property
    def problem(self) -> MDP:
        """The same as `mdp`, under the name that other results have for it."""
        return self.mdp

    @property
    def discount(self) -> float:
        return self.criterion.discount

    @property
    def horizon(self) -> int | None:
        return self.criterion.horizon

    @property
    def values(self) -> Floats:
        return self._values[0, :] if self.criterion.kind == "finite-horizon" else self._values

    @property
    def start_value(self) -> float:
        return start_value(self.mdp, self.values, self.gain)

    @functools.cached_property
    def policy(self) -> TablePolicy | StochasticPolicy:
        return self._randomised or self.deterministic_policy

    @property
    def deterministic_policy(self) -> TablePolicy:
        """The policy; or if it chooses at random, its likeliest action in each state."""
        mdp, stationary = self.mdp, self.criterion.kind != "finite-horizon"
        ranking = self._ranking if stationary else None
        return TablePolicy(mdp.states, mdp.actions, self._choice, self._values, ranking)

    @functools.cached_property
    def q(self) -> Floats:
        require_memory("Q as a full table", 8 * self.mdp.n_states * self.mdp.n_actions)
        model = stage(self.mdp, 0)
        if isinstance(model, StepMDP) and not isinstance(self.gain, np.ndarray):
            sign = -1 if self.minimize else 1
            q = model.process.action_values(sign * self._after(), self.discount, self.minimize)
            q -= sign * (self.gain or 0)
        else:
            q = model.by_action(self._scores(), -np.inf)
        return 0.0 - q if self.minimize else q

    @functools.cached_property
    def behaviour(self) -> Behaviour:
        return Behaviour(self.mdp, self.criterion, self.policy)

    @property
    def measures(self) -> dict[str, float]:
        return self.behaviour.measures

    @property
    def long_run(self) -> Floats:
        return self.behaviour.long_run

    @property
    def notes(self) -> list[str]:
        return [*self.mdp.notes, *edge_notes(self.behaviour)]

    @property
    def value_within_time_limit(self) -> float | None:
        return self.behaviour.within_time_limit

    def to_frame(self) -> "pl.DataFrame":
        """The policy as a table, with a column for each variable.

        Returns
        -------
        polars.DataFrame
            `t` if there is a horizon, the state's columns, the action's, and `value`; or `probability` and then
            `value`, if the policy chooses at random. A table's own column of times comes last.

        Examples
        --------
        >>> tolman.solve("forest", discount=0.9).to_frame().columns
        ['state', 'action', 'value']
        """
        table, actions = self.policy.to_frame(), self.mdp.actions
        if self._randomised is not None:
            *where, _ = np.nonzero(self._randomised.probabilities)
            table = table.with_columns(value=self._values[tuple(where)])
        if isinstance(actions, Variables):
            free = (each.name for each in actions.components if each.name not in table.columns)
            table = table.rename({f"action_{name}": name for name in free}, strict=False)
        return with_times(table, self.mdp)

    def save(self, path: PathLike) -> None:
        """Write the policy to a file, as `policy.save` does. A table also gets the model's own column of times."""
        from tolman.core.export import write_table

        if writes_table(file_at(path)):
            write_table(path, with_times(self.policy.to_frame(), self.mdp))
        else:
            self.policy.save(path)

    def _ranking(self) -> Ranking:
        if self.mdp.stored:
            return Ranking(self.mdp.first_pair, self.mdp.action, self._scores())
        return Ranking.of(-self.q if self.minimize else self.q)

    def _scores(self) -> Floats:
        return pair_scores(stage(self.mdp, 0), self.criterion, self.minimize, self._after(), self.gain)

    def _after(self) -> Floats:
        """The values after the first step."""
        if self.criterion.kind != "finite-horizon":
            return self._values
        if len(self._values) > 1:
            return self._values[1, :]
        return np.zeros(self.mdp.n_states) if self.criterion.terminal is None else self.criterion.terminal


def with_times(table: "pl.DataFrame", mdp: MDP) -> "pl.DataFrame":
    """A policy's table, with the time or age of each step if the model was read from a table that has those."""
    from tolman.core.export import series

    stages: Any = mdp.stages
    if not hasattr(stages, "times") or (stages.column, stages.times) == ("t", list(range(stages.count))):
        return table
    name = f"table_{stages.column}" if stages.column in table.columns else stages.column
    return table.with_columns(series(name, stages.times).gather(table["t"]))


def start_value(mdp: MDP, values: Floats, gain: float | Floats | None) -> float:
    """The gain if all states share one, and else the mean over the start. Other states' values may be NaN or ±∞."""
    (starts,) = (mdp.start > 0).nonzero()
    with np.errstate(invalid="ignore"):  # ∞ − ∞
        mean = float((mdp.start[starts] * values[starts]).sum())
    return gain if isinstance(gain, float) and np.isfinite(mean) else mean


def look_ahead(mdp: MDP, values: object, discount: float, minimize: bool) -> TablePolicy:
    """The policy that takes the action with the best r + γ E[V(s′)]."""
    v, worst = floats("values", values).copy(), np.inf if minimize else -np.inf
    if v.shape != (mdp.n_states,) or not (np.isfinite(v) | (v == worst)).all():
        raise ProblemError(
            f"values must be {mdp.n_states:,} finite numbers, one for each state, or {worst} to avoid it."
        )
    v[~mdp.feasible_states] = worst
    if mdp.stages is not None:
        raise SettingError(f"{mdp.name} varies with time, so one value for each state gives no policy. Use solve.")
    criterion = Criterion.from_keywords(mdp, discount, None, False)
    if isinstance(mdp, StepMDP):
        choice = mdp.process.greedy(-v if minimize else v, discount, minimize)
    else:
        scores = pair_scores(mdp, criterion, minimize, v, None)
        choice = actions_of(mdp, greedy_pairs(mdp.first_pair[:-1], mdp.first_pair[1:], scores))
    return Solution(mdp, criterion, np.inf, "look-ahead", 1, minimize, None, v, choice).deterministic_policy
