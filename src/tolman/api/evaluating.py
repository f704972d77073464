"""`evaluate` and `sample`: what a given policy does."""

import contextlib
import inspect
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import tolman
from tolman.api.loading import as_policy, load
from tolman.api.terminal import TerminalLike, with_terminal_values
from tolman.core.aliases import PolicyLike, pl
from tolman.core.arrays import Floats, generator
from tolman.core.choices import Choices, NondeterministicRuleError, choices
from tolman.core.errors import SettingError, whole
from tolman.core.formats import is_table
from tolman.core.labels import Variables
from tolman.core.policy import Policy, StochasticPolicy, TablePolicy
from tolman.core.records import ProblemResult
from tolman.learning.rollouts import play_episodes, record
from tolman.planning.behaviour import Behaviour
from tolman.planning.chains import choices_in, stage, steps_covered
from tolman.planning.criteria import Criterion
from tolman.planning.edges import edge_notes
from tolman.planning.optimise import values_of, with_feasible_start
from tolman.planning.solution import start_value
from tolman.problems.catalogue import BUILT_IN
from tolman.problems.mdp import MDP
from tolman.problems.problem import Problem, ProblemLike, model_of, open_simulation

EPISODES = 1000
LONGEST_EPISODE = 10_000
"""The step at which an episode is cut off, where the problem has no time limit."""


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(ProblemResult):
    """A policy's expected return from the start.

    Attributes
    ----------
    value : float
        Under `criterion`; a cost if `minimize`. It is infinite if the policy may meet an infeasible state.
    value_within_time_limit : float
        The same before the problem's time limit. A simulation counts that in `value`, and an exact value does not.
    lower, upper : float
        Proven bounds on `value` if it is exact, and otherwise a 95% interval.
    exact : bool
        Whether it was computed from a model, and not simulated.
    criterion : Criterion
        How the rewards were added up. `discount`, `time_limit` and `average` repeat its attributes.
    problem : MDP, Environment or Simulator
        Where the policy was scored. If that was a table, `columns` and `unused_columns` say how it was read.
    minimize : bool
        Whether the values are costs.
    values : array of shape (states,), or None
        If exact, the value of each state.
    measures : dict of str to float, or None
        If exact, each of the model's measures from the start, added up as the reward is.
    long_run : array of shape (states,), or None
        If exact, each state's share of the time, from the start. An episode that has ended stays in its last state.
    notes : list of str
        If exact, what was approximated in the model, and any variable whose range may be too small.
    returns : array of shape (episodes,), or None
        If simulated, each episode's discounted return.
    mean_return, return_deviation : float or None
        If simulated, the mean return with no discount, and its standard deviation from one episode to another.
        Episodes that were `cut_off` count up to `time_limit`.
    episodes, steps, cut_off : int or None
        If simulated, the number of episodes, of all the steps taken, and of the episodes that met the time limit.

    Examples
    --------
    >>> import tolman
    >>> found = tolman.evaluate(["wait"] * 3, "forest", discount=0.9)
    >>> found.exact, found.values.round(2).tolist()
    (True, [26.24, 29.48, 33.48])
    """

    value: float
    lower: float
    upper: float
    exact: bool
    criterion: Criterion
    minimize: bool = False
    values: Floats | None = None
    returns: Floats | None = None
    mean_return: float | None = None
    return_deviation: float | None = None
    episodes: int | None = None
    steps: int | None = None
    cut_off: int | None = None
    problem: Problem | None = None
    _behaviour: Behaviour | None = None

    derived = ("value", "discount", "time_limit", "average")

    @property
    def discount(self) -> float:
        return self.criterion.discount

    @property
    def time_limit(self) -> int | None:
        return self.criterion.horizon

    @property
    def average(self) -> bool:
        return self.criterion.kind == "average"

    @property
    def value_within_time_limit(self) -> float:
        limited = None if self._behaviour is None else self._behaviour.within_time_limit
        return self.value if limited is None else limited

    @property
    def behaviour(self) -> Behaviour | None:
        return self._behaviour

    @property
    def measures(self) -> dict[str, float] | None:
        return None if self._behaviour is None else self._behaviour.measures

    @property
    def long_run(self) -> Floats | None:
        return None if self._behaviour is None else self._behaviour.long_run

    @property
    def notes(self) -> list[str]:
        return [] if self._behaviour is None else [*self._behaviour.mdp.notes, *edge_notes(self._behaviour)]


def evaluate(
    policy: PolicyLike | None,
    problem: ProblemLike,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    terminal: TerminalLike | None = None,
    episodes: int | None = None,
    seed: int = 0,
    **options: Any,
) -> "Evaluation | tolman.Assessment":
    """How good a policy is: exactly, given a model, and else as the mean of simulated episodes.

    Parameters
    ----------
    policy : Policy, result, file, function, mapping, array or None
        A Policy, a result that has one, or its file; a function or mapping from states to actions; an action for
        each state; (states, actions) probabilities; or None for the random policy. With a model and a horizon, a
        function may take the step `t` as well.
    problem : MDP, name, table, environment or log
        Anything that `load` takes, or a log as `improve` takes it.
    discount : float, optional
        From 0 to 1. By default the problem's own; or else 0.99, or 1 with a horizon.
    horizon : int, optional
        Count only so many steps. An exact value counts no other time limit.
    average : bool
        Find the reward per step, in the long run. It needs a model, and takes no discount and no horizon.
    terminal : function, mapping, array or table, optional
        What each state is worth once the horizon is over, as for `solve`. It needs a model.
    episodes : int, optional
        Simulate so many, even where there is a model. Where there is none, 1000 by default.
    seed : int
        For the simulation, or for the split of a log.
    **options
        Passed to `load`. For a log, `holdout` and the options with which `improve` reads one.

    Returns
    -------
    Evaluation or Assessment
        An Assessment for a log: the policy's gain over the logged practice.

    Examples
    --------
    >>> import tolman
    >>> best = tolman.solve("forest", discount=0.9)
    >>> round(tolman.evaluate(best, "forest", discount=0.9).value, 2)
    29.74
    >>> tolman.evaluate(lambda age: "cut", "forest", horizon=5, episodes=100).exact
    False
    """
    _refuse_swapped(policy, problem, options)
    several_logs = isinstance(problem, list) and all(map(is_table, problem))
    if several_logs or is_table(problem):
        from tolman.api.improving import assess
        from tolman.data.columns import is_log

        if several_logs or is_log(problem, options):
            if horizon is not None or episodes is not None or terminal is not None or average:
                raise SettingError(
                    "A log is scored as it stands, so it takes no horizon, terminal, average or episodes."
                )
            return assess(policy, problem, discount=discount, seed=seed, **options)
    problem = load(problem, **options)
    rule = as_policy(policy, action=_action_variables(problem))
    if horizon is None and not average and isinstance(problem, MDP):
        horizon = steps_covered(rule)  # it has no action for later steps
    criterion = Criterion.from_keywords(problem, discount, horizon, average)
    if isinstance(problem, MDP) and criterion.horizon and _takes_the_step(rule):
        rule = _tabulated_by_step(rule, problem, criterion.horizon)
    if criterion.kind == "average" or terminal is not None:
        if episodes is not None:
            what = "Average reward" if average else "A sum with terminal values"
            raise SettingError(f"{what} is found exactly, so it takes no episodes.")
        mdp = model_of(problem)
        return _exact(rule, mdp, with_terminal_values(criterion, terminal, mdp, mdp.minimize))
    tabular = not isinstance(rule, Policy) or rule.memoryless or isinstance(rule, TablePolicy | StochasticPolicy)
    if isinstance(problem, MDP) and tabular and (episodes is None or problem.infeasible is not None):
        with contextlib.suppress(NondeterministicRuleError):  # a function whose answer in a state varies is simulated
            exact = _exact(rule, problem, criterion)
            if episodes is None or math.isinf(exact.value):  # a simulation offers no action that risks infeasibility
                return exact
    return _simulated(rule, problem, criterion, whole("episodes", EPISODES if episodes is None else episodes, 2), seed)


def _refuse_swapped(policy: Any, problem: Any, options: dict[str, Any]) -> None:
    are_files = all(isinstance(each, str | os.PathLike) and is_table(each) for each in (policy, problem))
    if are_files and not options.keys() & {"reward", "cost", "rewards"}:
        swapped = not _has_rewards(problem) and _has_rewards(policy)
    else:
        is_built_in = isinstance(policy, str) and policy in BUILT_IN
        is_saved = isinstance(problem, str | os.PathLike) and os.fspath(problem).endswith(".tolman")
        is_policy = isinstance(getattr(problem, "policy", problem), Policy) or is_saved
        swapped = is_built_in or is_policy or isinstance(policy, Problem) or hasattr(policy, "unwrapped")
    if swapped:
        raise SettingError("evaluate takes the policy first, and then the problem or log.")


def _has_rewards(source: Any) -> bool:
    from tolman.data import roles
    from tolman.data.sources import read_table

    table = read_table(source, roles.EXPECTED)
    return bool(roles.usual(table, "reward") or roles.usual(table, "cost"))


def sample(
    problem: ProblemLike,
    policy: PolicyLike | None = None,
    *,
    episodes: int = EPISODES,
    time_limit: int | None = None,
    seed: int = 0,
) -> "pl.DataFrame":
    """A log of simulated episodes, with a row for each step.

    Parameters
    ----------
    problem : MDP, name, table or environment
        Anything that `load` takes.
    policy : Policy, result, file, function, mapping or array, optional
        As for `evaluate`. By default the random policy.
    episodes : int
        How many to simulate.
    time_limit : int, optional
        The step at which an episode is cut off. By default the problem's own; or else 10,000, or 100 in a model
        that never ends.
    seed : int
        The same seed gives the same log.

    Returns
    -------
    polars.DataFrame
        `done` marks the steps that ended an episode, and not those at which it was cut off.

    Examples
    --------
    >>> import tolman
    >>> log = tolman.sample("forest", episodes=2, time_limit=3)
    >>> log.height, log.columns
    (6, ['episode', 'time', 'state', 'action', 'reward', 'next_state', 'done'])
    """
    from tolman.core.export import frame

    problem = load(problem)
    simulation = open_simulation(problem, time_limit)
    endless = isinstance(problem, MDP) and not problem.may_end and not problem.terminal.any()
    cap, rng = 100 if endless else LONGEST_EPISODE, generator(whole("seed", seed))
    log = record(simulation, as_policy(policy), whole("episodes", episodes, 1), cap, rng)
    episode, s, a, s_next, reward, terminated = log
    states = simulation.spaces.states
    return frame(
        {
            "episode": episode,
            "time": np.arange(len(episode)) - np.searchsorted(episode, episode),
            **states.columns("state", s),
            **simulation.spaces.actions.columns("action", a),
            "cost" if simulation.minimize else "reward": reward,
            **{f"next_{name}": column for name, column in states.columns("state", s_next).items()},
            "done": terminated,
        }
    )


def _action_variables(problem: Problem) -> list[str]:
    """The columns that a policy's table may have in place of `action`."""
    if not isinstance(problem, MDP) or not isinstance(problem.actions, Variables):
        return []
    names = [component.name for component in problem.actions.components]
    taken = {"t", "value", "probability", *problem.states.columns("state", np.arange(0))}
    return [] if taken.intersection(names) else names


def _takes_the_step(rule: object) -> bool:
    """Whether this is a user's function of a state and `t`, or rules that test `t`."""
    if not inspect.isfunction(rule):
        return getattr(rule, "timed", False)
    return rule.__code__.co_argcount - len(rule.__defaults__ or ()) == 2


def _tabulated_by_step(rule: Callable[[Any, int], Any], mdp: MDP, horizon: int) -> TablePolicy:
    choice = np.full((horizon, mdp.n_states), -1, np.int32)
    for t in range(horizon):
        taken = choices_in(stage(mdp, t), lambda state, t=t: rule(state, t))
        choice[t, taken.s] = taken.a
    return TablePolicy(mdp.states, mdp.actions, choice)


def _require_repeatable(rule: Callable[[Any], Any], taken: Choices, mdp: MDP, criterion: Criterion) -> None:
    """Ask again in the states that matter. A rule that draws in one state of thousands would pass for a table."""
    early = Behaviour(mdp, Criterion.summed(1.0, min(criterion.horizon or 100, 100)), taken)
    visits = sum(x for _, x in early.steps()) * np.isin(np.arange(mdp.n_states), taken.s) * ~mdp.terminal
    if visits.any():
        often = generator(0).choice(mdp.n_states, 1000, p=visits / visits.sum())
        choices(rule, mdp.states, mdp.actions, often)


def _exact(policy: object, mdp: MDP, criterion: Criterion) -> Evaluation:
    mdp = with_feasible_start(mdp, criterion, mdp.minimize)
    if policy is not None and not (steps_covered(policy) and criterion.horizon):
        rule, policy = policy, choices_in(mdp, policy)  # now, since a function may change before measures are asked for
        if callable(rule) and not isinstance(rule, Policy):
            _require_repeatable(rule, policy, mdp, criterion)
    values, bound, gain = values_of(mdp, policy, criterion)
    value, behaviour = start_value(mdp, values, gain), Behaviour(mdp, criterion, policy)
    lower, upper = value - float(bound), value + float(bound)
    return Evaluation(value, lower, upper, True, criterion, mdp.minimize, values, problem=mdp, _behaviour=behaviour)


def _simulated(policy: object, problem: Problem, criterion: Criterion, episodes: int, seed: int) -> Evaluation:
    from scipy.special import stdtrit

    discount, simulation = criterion.discount, open_simulation(problem, criterion.horizon)
    negligible_after = math.ceil(math.log(1e-9) / math.log(discount)) if 0 < discount < 1 else LONGEST_EPISODE
    cap = min(negligible_after, 100 * LONGEST_EPISODE)
    done = play_episodes(simulation, policy, episodes, cap, generator(whole("seed", seed), 1), discount)
    spare_steps = 0  # of episodes that were played and not used
    if simulation.time_limit is None and done.cut_off and cap < 100 * LONGEST_EPISODE:
        # An undiscounted return needs whole episodes. One more shows whether they are long, or endless.
        longer = max(10 * cap, LONGEST_EPISODE)
        trial = play_episodes(simulation, policy, 1, longer, generator(seed, 2), discount)
        spare_steps = trial.steps
        length = trial.steps // (simulation.vector_env.n if simulation.vector_env else 1)
        if not trial.cut_off or cap < length < longer:  # the environment itself ended it, or truncated it late
            spare_steps += done.steps
            done = play_episodes(simulation, policy, episodes, longer, generator(seed, 1), discount)
    mean = float(done.returns.mean())
    margin = float(stdtrit(episodes - 1, 0.975) * done.returns.std(ddof=1)) / math.sqrt(episodes)
    return Evaluation(
        value=mean,
        lower=mean - margin,
        upper=mean + margin,
        exact=False,
        criterion=Criterion.summed(discount, done.time_limit),
        problem=problem,
        minimize=simulation.minimize,
        returns=done.returns,
        mean_return=done.total_reward / episodes,
        return_deviation=done.deviation,
        episodes=episodes,
        steps=done.steps + spare_steps,
        cut_off=done.cut_off,
    )
