"""What `train` returns."""

import contextlib
import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tolman.api.evaluating import Evaluation, evaluate
from tolman.api.solving import solve
from tolman.core import saved
from tolman.core.arrays import Floats, Ints
from tolman.core.errors import ConvergenceError
from tolman.core.files import PathLike
from tolman.core.formats import holds_policy_only
from tolman.core.policy import Policy
from tolman.core.records import ProblemResult
from tolman.core.saved import Saved
from tolman.learning.checkpoints import scoring_discount
from tolman.learning.history import History
from tolman.planning.criteria import UnboundedError
from tolman.planning.solution import Solution
from tolman.problems.mdp import MDP
from tolman.problems.problem import Problem

_EPISODES, _RANDOM_EPISODES, _STEPS = 100, 10, 20_000
"""A simulated evaluation has so many episodes, or if they are short, enough of them for about so many steps."""


@dataclass(frozen=True, repr=False, eq=False)
class Run(ProblemResult):
    """A policy that was learned, and all that is needed to go on learning.

    Attributes
    ----------
    policy : Policy
        The learned policy, without exploration.
    policy_value, optimal_value : float
        The policy's expected return from the start, and the best possible, which is None without a model.
        On a model they count no time limit, and in a simulator `policy_value` does.
        `evaluation.value_within_time_limit` counts it on both.
    evaluation : Evaluation
        How `policy_value` was found, with its bounds.
    mean_return, random_return : float
        The mean undiscounted return of an episode: the policy's, and random play's. On a model both are exact, and if
        it has no time limit they are values under `discount`, as `policy_value` is.
    beats_random : bool
        Whether the policy is better than random play: where they are simulated, with 95% confidence.
    evaluation_steps : int
        The steps that it took to find `evaluation` and `random_return`, and to check a `target`.
        They are not among `steps`.
    optimum : Solution or None
        The exact solution, where the model is known.
    q, values : array or None
        The learned value of each state and action, and of each state, where states are finite.
    model : MDP or None
        The model that a model-based agent has learned.
    returns : array
        Each finished episode's undiscounted return. Past 2²⁰ episodes, an entry is the mean of `history.per_return`.
    history : History
        The learning curve.
    steps, episodes : int
        The steps taken and the episodes finished, races of checkpoints included.
    total_reward : float
        The sum over all steps.
    regret : float or None
        Where the model is known, the sum over all steps of V*(s) − Q*(s, a).
    visits : array or None
        Where the model is known, how often each action was taken in each state.
    interrupted : bool
        Whether Ctrl-C, a signal or an exception ended the run early.
    stopped_by : str or None
        "seconds", "target" or "callback", if that ended the run.
    agent : str
        The agent's name: under "auto", the one that was chosen.
    settings : dict
        The agent's settings, defaults included.
    winner : str or None
        Where several methods shared the run, the one that found the policy.
    policy_was_given : bool
        Whether the agent only learned the values of a policy that it was given.
    problem, discount, seed
        As they were used.
    time_limit : int or None
        The limit that was given in place of the problem's own.
    path : Path or None
        Where `train` wrote the run, if it was given `out`.

    Examples
    --------
    >>> run = tolman.train("cliff", "q-learning", steps=1000)
    >>> run.agent, run.steps, run.q.shape
    ('q-learning', 1000, (38, 4))
    """

    agent: str
    steps: int
    episodes: int
    total_reward: float
    discount: float
    seed: int
    interrupted: bool
    stopped_by: str | None
    problem: Problem
    settings: dict[str, Any]
    policy: Policy
    q: Floats | None
    values: Floats | None
    model: MDP | None
    history: History
    winner: str | None
    _state: Saved
    _path: Path | None = None
    _target_steps: int = 0  # of the evaluations that checked a target

    @property
    def policy_was_given(self) -> bool:
        """Only prediction learns state values without action values."""
        return self.values is not None and self.q is None

    @property
    def path(self) -> Path | None:
        return self._path

    @property
    def time_limit(self) -> int | None:
        limit: int | None = self._state["time_limit"]
        return limit

    @functools.cached_property
    def returns(self) -> Floats:
        return self.history.returns

    @property
    def evaluation(self) -> Evaluation:
        """The policy's value: exact where the model is known, and else from fresh episodes."""
        return self._evaluations[-1]

    @functools.cached_property
    def mean_return(self) -> float:
        if isinstance(self.problem, MDP) and self._horizon:
            return self._evaluate(self.policy, 1, horizon=self._horizon).value
        return self.evaluation.value if self.evaluation.mean_return is None else self.evaluation.mean_return

    @functools.cached_property
    def random_return(self) -> float:
        """NaN in a model where random play's value cannot be found."""
        if isinstance(self.problem, MDP) and self._horizon:
            return self._evaluate(None, 1, horizon=self._horizon).value
        if not self._random_evaluations:
            return math.nan
        found = self._random_evaluations[-1]
        return found.value if found.mean_return is None else found.mean_return

    @property
    def beats_random(self) -> bool:
        """Judged by the plain return, unless the discount is a part of the goal."""
        if not self._random_evaluations:
            return math.isfinite(self.policy_value)
        ours, theirs = self.evaluation, self._random_evaluations[-1]
        lead = (self.mean_return if theirs.discount == 1 and not ours.exact else ours.value) - theirs.value
        margin = ours.upper - ours.value + theirs.upper - theirs.value if math.isfinite(lead) else 0.0
        if not (ours.exact or theirs.exact):
            margin = _margin_of_chance(ours, theirs)
        return bool((-lead if ours.minimize else lead) > margin + 1e-12 * min(abs(theirs.value), 1e300))

    @property
    def evaluation_steps(self) -> int:
        return self._target_steps + sum(found.steps or 0 for found in self._evaluations + self._random_evaluations)

    @property
    def _horizon(self) -> int | None:
        return self.time_limit or self.problem.time_limit

    @functools.cached_property
    def _evaluations(self) -> list[Evaluation]:
        return self._score(self.policy, self.discount, self.time_limit, _EPISODES)

    @functools.cached_property
    def _random_evaluations(self) -> list[Evaluation]:
        discount = self.discount if self.evaluation.exact else scoring_discount(self.discount)
        with contextlib.suppress(UnboundedError, ConvergenceError):
            return self._score(None, discount, self.evaluation.time_limit, _RANDOM_EPISODES)
        return []

    def _score(self, policy: Policy | None, discount: float, horizon: int | None, fewest: int) -> list[Evaluation]:
        """The last evaluation is the one that counts. Any before it only showed how short the episodes are."""
        if isinstance(self.problem, MDP):
            return [self._evaluate(policy, discount)]
        asked_for = self._state["evaluation_episodes"]
        first = self._evaluate(policy, discount, horizon=horizon, episodes=asked_for or fewest)
        times = min(self.steps, _STEPS) // (first.steps or 1)
        if asked_for or times < 2:
            return [first]
        return [first, self._evaluate(policy, discount, horizon=horizon, episodes=times * fewest)]

    def _evaluate(self, policy: Policy | None, discount: float, **how: Any) -> Evaluation:
        problem = self.problem
        if isinstance(problem, MDP) and self.time_limit:
            problem = problem.replace(time_limit=self.time_limit)
        found = evaluate(policy, problem, discount=discount, seed=self.seed, **how)
        assert isinstance(found, Evaluation)  # a run's problem is never a log
        return found

    @functools.cached_property
    def optimum(self) -> Solution | None:
        """The exact solution, where the model is known and has one."""
        with contextlib.suppress(UnboundedError, ConvergenceError):
            if isinstance(self.problem, MDP):
                return solve(self.problem, discount=self.discount)
        return None

    @property
    def policy_value(self) -> float:
        return self.evaluation.value

    @property
    def optimal_value(self) -> float | None:
        return None if self.optimum is None else self.optimum.start_value

    @property
    def visits(self) -> Ints | None:
        """Where the model is known, how often each action was taken in each state."""
        visits: Ints | None = self._state["trainer"].get("visits")
        return visits

    @property
    def regret(self) -> float | None:
        """Where the model is known, what learning cost: the sum over its steps of V*(s) − Q*(s, a)."""
        return None if self.visits is None or self.optimum is None else self.regret_of(self.visits)

    def regret_of(self, visits: Ints) -> float:
        best: Any = self.optimum
        s, a = visits.nonzero()
        worse = best.values[s] != best.q[s, a]  # both are infinite in a state that loses for ever
        s, a = s[worse], a[worse]
        return float(visits[s, a] @ abs(best.values[s] - best.q[s, a]))

    def save(self, path: PathLike) -> None:
        """Write the run, which `train` can resume and `load_policy` can open. A table or an export gets the policy."""
        if holds_policy_only(path):
            self.policy.save(path)
        else:
            saved.write(path, self.to_saved())

    def to_saved(self) -> Saved:
        return {"kind": "run", "policy": {"kind": self.policy.kind, **self.policy.to_saved()}, **self._state}


def _margin_of_chance(ours: Evaluation, theirs: Evaluation) -> float:
    """The lead that two equal policies exceed one time in 20, by a t-test.

    Both get the larger deviation, since a few episodes of random play may hold no rare reward at all.
    """
    from scipy.special import stdtrit

    own, random = np.asarray(ours.returns), np.asarray(theirs.returns)
    own_deviation = (ours.return_deviation or 0) if theirs.discount == 1 else own.std(ddof=1)
    error = max(own_deviation, random.std(ddof=1)) * math.sqrt(1 / len(own) + 1 / len(random))
    return float(stdtrit(len(random) - 1, 0.95) * error)
