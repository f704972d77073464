"""`explain`: from any policy to a few rules, and what they cost."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tolman.api.evaluating import LONGEST_EPISODE, Evaluation, evaluate
from tolman.api.loading import as_policy, load
from tolman.api.solving import solve_model
from tolman.api.terminal import TerminalLike
from tolman.core.aliases import PolicyLike, pl
from tolman.core.arrays import Floats
from tolman.core.errors import ConvergenceError, LimitError, ProblemError, SettingError, whole
from tolman.core.files import PathLike
from tolman.core.records import ProblemResult
from tolman.planning.behaviour import Behaviour
from tolman.planning.criteria import Criterion
from tolman.planning.solution import Solution
from tolman.problems.mdp import MDP
from tolman.problems.problem import Problem, ProblemLike, model_of, open_simulation
from tolman.rules.on_model import ModelRuleSearch
from tolman.rules.policy import RulePolicy

_MOST_RULES = 64
_COMPILED, _STEPPED_BY_PYTHON = (30_000_000, 1000), (1_000_000, 200)
"""The default steps of the search, and episodes of each final evaluation."""

_CHOOSING, _ORIGINAL, _RULES = 13, 14, 15
"""The streams of random numbers."""


class RuleCost(NamedTuple):
    """What some rules are worth, and the bounds on their loss."""

    policy: RulePolicy
    value: float
    loss: float
    loss_lower: float
    loss_upper: float


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(ProblemResult):
    """A few rules in place of a policy, which `explain` returns.

    Attributes
    ----------
    policy : RulePolicy
        The fewest rules that lose nothing, or else the best that were found.
    rules : polars.DataFrame
        A row for each rule: `when` it applies, its `action`, and its `share` of the decisions if there is a model.
    n_rules : int
        How many there are.
    value, original_value : float
        What the rules and the given policy are worth from the start, under `criterion`. They are costs if `minimize`.
    loss : float
        How much worse the rules are. It is negative if they are better.
    loss_lower, loss_upper : float
        Proven bounds on `loss` if it is exact, and otherwise a 95% interval from episodes that chose nothing.
    exact : bool
        Whether the values were computed from a model, and not simulated.
    trade_off : polars.DataFrame
        `value`, `loss` and its bounds against the number of `rules`.
    policies : dict of int to RulePolicy
        The rules of each row of `trade_off`.
    measures, original_measures : dict of str to float
        If exact, each of the model's measures under the rules and under the given policy.
    criterion : Criterion
        How the rewards were added up.
    minimize : bool
        Whether the values are costs.
    episodes : int or None
        If simulated, how many each value rests on.
    problem : MDP, Environment or Simulator
        Where the rules were scored.

    Examples
    --------
    >>> simple = tolman.explain(tolman.solve("queue", average=True))
    >>> simple.n_rules, simple.exact
    (2, True)
    """

    policy: RulePolicy
    value: float
    loss: float
    loss_lower: float
    loss_upper: float
    original_value: float
    exact: bool
    criterion: Criterion
    minimize: bool
    problem: Problem
    _costs: list[RuleCost]
    episodes: int | None = None
    _shares: Floats | None = None
    _behaviours: tuple[Behaviour, ...] = ()  # of the rules, and of the given policy

    derived = ("n_rules",)

    @property
    def n_rules(self) -> int:
        return len(self.policy.tree.leaves)

    @property
    def rules(self) -> "pl.DataFrame":
        rules = self.policy.rules
        return rules if self._shares is None else rules.with_columns(share=self._shares)

    @property
    def policies(self) -> dict[int, RulePolicy]:
        return {len(cost.policy.tree.leaves): cost.policy for cost in self._costs}

    @property
    def trade_off(self) -> "pl.DataFrame":
        rows = [(len(policy.tree.leaves), *numbers) for policy, *numbers in self._costs]
        return pl.DataFrame(rows, ["rules", *RuleCost._fields[1:]], orient="row")

    @property
    def measures(self) -> dict[str, float]:
        return self._behaviours[0].measures if self._behaviours else {}

    @property
    def original_measures(self) -> dict[str, float]:
        return self._behaviours[1].measures if self._behaviours else {}

    def save(self, path: PathLike) -> None:
        """Write the rules to a file, as `policy.save` does."""
        self.policy.save(path)


def explain(
    policy: PolicyLike,
    problem: ProblemLike | None = None,
    *,
    max_rules: int = 8,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    terminal: TerminalLike | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Explanation:
    """A few rules in the problem's own variables that earn as much of a policy's value as they can, and their loss.

    The rules are chosen for their value, so they may differ from the policy where that costs little. Where actions are
    amounts, a rule may go "up to" a level. Rules give only allowed actions: in every state of a model, and in every
    state that was met in a simulator.

    Parameters
    ----------
    policy : Policy, result, file, function, mapping or array
        As for `evaluate`. A `Solution` also gives the default problem and criterion. If the policy is the best within
        limits on the model's measures, the rules keep within them too.
    problem : MDP, name, table or environment, optional
        Anything that `load` takes. With a model the loss is exact, and otherwise it is simulated.
    max_rules : int
        The most rules, up to 64. Fewer are returned if they lose nothing.
    discount : float, optional
        From 0 to 1. By default the problem's own; or else 0.99, or 1 with a horizon or a simulator's time limit.
    horizon : int, optional
        Count only so many steps. In a model the rules may then test the step, `t`.
    average : bool
        Score the reward per step, in the long run. It needs a model.
    terminal : function, mapping, array or table, optional
        What each state is worth once the horizon is over, as for `solve`. It needs a model.
    episodes : int, optional
        In a simulator, how many score each final choice. By default 1000, or 200 if Python steps it.
    steps : int, optional
        In a simulator, about how many the search may take. By default 30 million, or 1 million if Python steps it.
    seed : int
        For the simulation.
    **options
        Passed to `load`.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> best = tolman.solve("queue", average=True)
    >>> simple = tolman.explain(best.policy, "queue", max_rules=4, average=True)
    >>> print(simple.policy)
    state <= 4 → admit
    state > 4 → refuse
    >>> simple.loss
    0.0
    """
    max_rules, solution = whole("max_rules", max_rules, 1, _MOST_RULES), policy if type(policy) is Solution else None
    if problem is None and solution is None:
        raise SettingError("Rules are chosen for what they earn, so explain needs the problem as well as the policy.")
    problem = load(problem, **options) if problem is not None else load(_model_of(solution), **options)
    if solution is not None and (discount, horizon, average) == (None, None, False) and terminal is None:
        own = solution.criterion
        discount, horizon, average, terminal = own.discount, own.horizon, own.kind == "average", own.terminal
    if not isinstance(problem, MDP) and not average and terminal is None:
        if discount is None and problem.discount is None and problem.time_limit is not None:
            discount = 1.0
        criterion = Criterion.from_keywords(problem, discount, horizon, False)
        return _in_simulator(as_policy(policy), problem, criterion, max_rules, episodes, steps, whole("seed", seed))
    if episodes is not None or steps is not None:
        raise SettingError("With a model the rules are scored exactly, so explain takes no episodes and no steps.")
    mdp = model_of(problem)
    original = evaluate(policy, mdp, discount=discount, horizon=horizon, average=average, terminal=terminal)
    if not isinstance(original, Evaluation) or original.behaviour is None:
        raise SettingError("This policy has memory or draws at random. Give a table of its probabilities.")
    limits = _limits(solution or _solved_within_limits(original, mdp), mdp)
    search = ModelRuleSearch(mdp, original.criterion, original.behaviour.policy, max_rules, limits)
    search.improve()
    return _in_model(search, mdp, original)


def exact_rules(best: Solution, max_rules: int) -> RulePolicy | None:
    """A few rules that are as good as a solution from the start, if the first fit finds some."""
    try:
        search = ModelRuleSearch(_model_of(best), best.criterion, best.policy, max_rules, {})
    except (ProblemError, ConvergenceError, LimitError):
        return None
    value, tree = search.frontier.at_most(search.frontier.largest_needed) or (-math.inf, None)
    if tree is None or not math.isfinite(value) or value < search.frontier.enough - search.frontier.tie:
        return None
    return search.fitter.policy(tree).compact()


def _solved_within_limits(original: Evaluation, mdp: MDP) -> Solution | None:
    """The solution with limits that is as good as a policy and no better, if there is one.

    A policy does not record the limits that it was solved with, and rules that ignored them would seem to gain.
    """
    if not mdp.measure_names or not math.isfinite(original.value):
        return None

    def is_matched(best: Solution) -> bool:
        return math.isclose(best.start_value, original.value, rel_tol=1e-5, abs_tol=2 * best.error_bound)

    with contextlib.suppress(ProblemError, ConvergenceError, LimitError):
        free = solve_model(mdp, **_keywords(original.criterion))
        if is_matched(free):
            return None
        own = {name: amount + 1e-9 * abs(amount) for name, amount in (original.measures or {}).items()}
        exceeded = tuple(name for name in own if free.measures[name] > own[name])
        for names in dict.fromkeys([*zip(exceeded), exceeded, tuple(own)] if exceeded else []):
            best = solve_model(mdp, subject_to={name: own[name] for name in names}, **_keywords(original.criterion))
            if is_matched(best):
                return best
    return None


def _keywords(criterion: Criterion) -> dict[str, Any]:
    """Those with which `solve` and `evaluate` are asked for this criterion."""
    summed = {"discount": criterion.discount, "horizon": criterion.horizon, "terminal": criterion.terminal}
    return summed | {"average": criterion.kind == "average"}


def _limits(best: Solution | None, mdp: MDP) -> dict[str, tuple[float, float]]:
    if best is None:
        return {}
    for name in best.limits.keys() - {*mdp.measure_names}:
        raise SettingError(f"The solution limits {name}, which {mdp.name} does not measure. Leave the problem out.")
    return {name: (most, best.shadow_prices[name]) for name, most in best.limits.items()}


def _model_of(best: Any) -> MDP:
    mdp: MDP = best.mdp if best.mdp.minimize == best.minimize else best.mdp.replace(minimize=best.minimize)
    return mdp


def _in_model(search: ModelRuleSearch, mdp: MDP, original: Evaluation) -> Explanation:
    """The search's values come from occupancies. Each result is scored again by `evaluate`, which proves its bound."""
    frontier, criterion, costs = search.frontier, original.criterion, []
    sizes = [size for size in frontier.undominated() if size <= frontier.largest_needed]
    if not sizes:
        raise _none_allowed(frontier.max_rules)
    for size in sizes:
        rules = search.fitter.policy(frontier.best[size][1]).compact()
        found: Any = evaluate(search.table(rules), mdp, **_keywords(criterion))
        loss = (found.value - original.value) * (1 if mdp.minimize else -1)
        bound = (found.upper - found.value) + (original.upper - original.value) if math.isfinite(loss) else 0.0
        costs.append(RuleCost(rules, found.value, 0.0 if abs(loss) <= bound else loss, loss - bound, loss + bound))
    assert original.behaviour is not None
    behaviours = found.behaviour, original.behaviour
    return Explanation(
        *costs[-1], original.value, True, criterion, mdp.minimize, mdp, costs, None, search.shares(rules), behaviours
    )


def _in_simulator(
    policy: Any, problem: Problem, criterion: Criterion, max_rules: int, episodes: Any, steps: Any, seed: int
) -> Explanation:
    """The number of rules is chosen on new episodes, and the values are measured on yet others."""
    from tolman.rules.on_simulator import SimulatorRuleSearch

    simulation, gamma = open_simulation(problem, criterion.horizon), criterion.discount
    usual_steps, usual_episodes = _COMPILED if simulation.adapter is None else _STEPPED_BY_PYTHON
    steps = whole("steps", usual_steps if steps is None else steps, 1)
    episodes = whole("episodes", usual_episodes if episodes is None else episodes, 2)
    cap = min(math.ceil(math.log(1e-9) / math.log(gamma)), LONGEST_EPISODE) if 0 < gamma < 1 else LONGEST_EPISODE
    search = SimulatorRuleSearch(simulation, policy, gamma, cap, max_rules, steps, seed)
    search.improve()
    original, sign = search.returns(policy, episodes, _ORIGINAL), -1 if simulation.minimize else 1
    assert original is not None
    costs, choosing = list[RuleCost](), list[Floats]()
    for _, (_, tree) in sorted(search.frontier.best.items()):
        rules = search.fitter.policy(tree).compact()
        first = search.returns(rules, max(episodes // 2, 2), _CHOOSING)
        if first is None or (choosing and sign * first.mean() <= choosing[-1].mean()):
            continue
        if (returns := search.returns(rules, episodes, _RULES)) is not None:
            choosing.append(sign * first)
            loss, margin = sign * float(original.mean() - returns.mean()), _welch_margin(original, returns)
            costs.append(RuleCost(rules, float(returns.mean()), loss, loss - margin, loss + margin))
    if not costs:
        raise _none_allowed(max_rules)
    enough = choosing[-1].mean() - choosing[-1].std() / math.sqrt(len(choosing[-1]))  # the one-standard-error rule
    chosen = next(cost for cost, returns in zip(costs, choosing, strict=True) if returns.mean() >= enough)
    criterion = Criterion.summed(gamma, simulation.time_limit or cap)
    return Explanation(*chosen, float(original.mean()), False, criterion, simulation.minimize, problem, costs, episodes)


def _welch_margin(first: Floats, second: Floats) -> float:
    """Half the width of a 95% interval for the difference of two means."""
    from scipy.special import stdtrit

    variances = np.array([first.var(ddof=1), second.var(ddof=1)]) / len(first)
    if not variances.any():
        return 0.0
    freedom = (len(first) - 1) * variances.sum() ** 2 / (variances**2).sum()
    return float(stdtrit(freedom, 0.975) * math.sqrt(variances.sum()))


def _none_allowed(max_rules: int) -> ProblemError:
    return ProblemError(
        f"With max_rules={max_rules}, no rules were found that give an allowed action in every state and keep within "
        "any limits. Raise max_rules."
    )
