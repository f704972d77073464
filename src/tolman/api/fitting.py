"""`fit_q`: the learner of `improve` without its rules. It goes from a log to the greedy policy of fitted values."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from tolman.api.improving import baseline_chances, examine
from tolman.core.aliases import PolicyLike, TableLike
from tolman.core.arrays import Floats
from tolman.core.errors import SettingError, number, whole
from tolman.data.table import Names
from tolman.jit.threads import one_blas_thread
from tolman.learning.policies import FunctionPolicy
from tolman.offline.audit import audit
from tolman.offline.binning import Bins
from tolman.offline.boosted_policy import BoostedPolicy
from tolman.offline.greedy import BOOSTED, boosted_fit, regressor_fit
from tolman.offline.reading import HOLDOUT
from tolman.offline.results import Assessment
from tolman.offline.rule_tables import Decisions
from tolman.offline.verdict import judge

_FEWEST_STEPS = 100
"""A smaller log gives no evidence worth having, so by default all of it is fitted."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class FittedQ(Assessment):
    """Action values fitted to a log, and their greedy policy. It has the attributes of an `Assessment` too.

    Attributes
    ----------
    policy : BoostedPolicy or FunctionPolicy
        The greedy policy, whatever the verdict. `policy.q(state)` gives the fitted values.
    mean_value : float
        The mean fitted value of the logged states. Unlike `gain`, it is no evidence that the policy is good.
    agreement : float
        The share of the logged steps in which the policy would have done the same.
    steps, iterations : int
        The log's steps, and the rounds of fitted Q-iteration.
    states : array of shape (steps, n)
        The logged states. Text is given by its place among its column's sorted labels, and an empty cell is NaN.
    """

    regressor: str
    steps: int
    iterations: int
    seed: int
    mean_value: float
    agreement: float
    policy: BoostedPolicy | FunctionPolicy

    @property
    def states(self) -> Floats:
        return self.log.x[self.log.steps.s]

    @property
    def rule_columns(self) -> list[str]:
        return self.policy.important_columns if isinstance(self.policy, BoostedPolicy) else []


def fit_q(
    log: TableLike | Sequence[TableLike],
    regressor: str | object = BOOSTED,
    *,
    discount: float | None = None,
    iterations: int | None = None,
    alpha: float = 1.0,
    baseline: Hashable | PolicyLike | None = None,
    randomized: bool = False,
    cluster: Names | None = None,
    outcomes: Names | None = None,
    holdout: float | None = None,
    seed: int = 0,
    state: Names | None = None,
    action: Names | None = None,
    next_state: Names | None = None,
    reward: str | None = None,
    cost: str | None = None,
    episode: Names | None = None,
    time: Names | None = None,
    done: str | None = None,
    ends: str | None = None,
    lagged: Names | None = None,
    ignore: Names | None = None,
    propensity: str | None = None,
    negative_control: str | None = None,
    bins: Bins | None = None,
) -> FittedQ:
    """Fit action values to a log by fitted Q-iteration, and measure their greedy policy on held-out steps.

    Parameters
    ----------
    log
        A table with a row for each step: a file, a frame, a folder, or a list of them.
    regressor
        "boosted" trees, which take text and empty cells too; or "trees", "knn", "svr" or a scikit-learn regressor.
    discount
        What a reward one step later is worth. By default 0.99.
    iterations
        The rounds of fitting. By default, enough for the discount.
    alpha
        The step size: each round fits (1 − α) Q(s, a) + α [r + γ max Q(s′, ·)].
    baseline, randomized, cluster, outcomes, propensity, negative_control
        What the evidence rests on, as for `improve`.
    holdout
        The share of the log that measures the gain: by default 0.4, or 0 under 100 steps. With 0 there is no evidence.
    seed
        Decides which part is held out, and seeds the regressors.
    state, action, next_state, episode, time
        The columns of each role, one or several, where they lack the usual names. "" says that there is no episode or
        no time. With no next state, it is the state in the episode's next row.
    reward, cost
        One of the two: a column, or a formula over columns.
    done
        The column that is true where an episode ended, and not where it was cut off.
    ends
        With no such column: "ended", "cut-off", or "every-row" for single decisions.
    lagged
        The columns, such as the action's, that are recorded on the following row.
    ignore
        Columns that play no part, whatever their names suggest.
    bins
        A mapping from the action's column to a number of ranges, or to their edges.

    Returns
    -------
    FittedQ
        The greedy policy, a verdict, and its gain over practice with an interval.

    Examples
    --------
    >>> x, push = np.linspace(-1, 1, 400), np.tile([-1, 1], 200)
    >>> found = tolman.fit_q({"state": x, "action": push, "reward": x * push}, ends="every-row")
    >>> found.policy([-0.5]), found.policy([0.5]), found.verdict
    (-1, 1, 'pilot')
    """
    options = dict(locals())
    options["holdout"] = HOLDOUT if holdout is None else number("holdout", holdout, 0, 0.99)
    fewest = _FEWEST_STEPS if holdout is None else 0
    iterations = None if iterations is None else whole("iterations", iterations, 1)
    alpha = number("alpha", alpha, 0, 1, above=True)
    with one_blas_thread():
        evidence, settings = examine(fewest=fewest, **options)
        read, steps = evidence.log, evidence.log.steps
        if read.bins is not None:
            raise SettingError("fit_q pools the states itself, so its bins can only name the action.")
        if regressor == BOOSTED:
            fit = boosted_fit(evidence, iterations, alpha)
        else:
            fit = regressor_fit(evidence, regressor, iterations, alpha, seed)
        decisions = Decisions.of(read, fit.choice)
        fields, found = judge(evidence, audit(evidence), decisions.chances, baseline_chances(baseline, evidence))
    return FittedQ(
        **fields,
        settings=settings,
        _decisions=decisions,
        _gains=found.of_steps,
        regressor=regressor if isinstance(regressor, str) else type(regressor).__name__,
        steps=len(steps.s),
        iterations=fit.iterations,
        seed=seed,
        mean_value=-fit.mean_value if read.minimize else fit.mean_value,
        agreement=float((fit.choice[steps.s] == steps.a).mean()),
        policy=fit.policy,
    )
