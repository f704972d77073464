"""`improve`, and `evaluate` on a log: from past decisions to changes worth a pilot, with held-out evidence."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from tolman.api.loading import as_policy
from tolman.core.aliases import PolicyLike, TableLike
from tolman.core.arrays import Floats
from tolman.core.errors import ProblemError, SettingError, number, unknown, whole
from tolman.core.files import file_at
from tolman.core.formats import is_table
from tolman.core.user_code import is_address
from tolman.data.roles import Roles
from tolman.data.table import Names
from tolman.jit.threads import one_blas_thread
from tolman.offline import improvement
from tolman.offline.binning import Bins
from tolman.offline.evidence import Evidence
from tolman.offline.log import Log
from tolman.offline.reading import HOLDOUT, LogDesign, read_log
from tolman.offline.results import Assessment, Improvement
from tolman.offline.rule_tables import Decisions
from tolman.offline.user_rules import decisions, is_action, permitted
from tolman.problems.problem import DEFAULT_DISCOUNT

MOST_RULES = 1000
_ROLES, _DESIGN = list(vars(Roles())), list(vars(LogDesign()))

Forbidden: TypeAlias = Hashable | Mapping[Hashable, object] | TableLike | Callable[[Any, Any], bool]


def improve(
    log: TableLike | Sequence[TableLike],
    *,
    discount: float | None = None,
    baseline: Hashable | PolicyLike | None = None,
    max_rules: int | None = None,
    forbid: Forbidden | Sequence[Forbidden] | None = None,
    randomized: bool = False,
    cluster: Names | None = None,
    outcomes: Names | None = None,
    holdout: float = HOLDOUT,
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
) -> Improvement:
    """A few rules that improve on the practice in a log, measured on steps that played no part in choosing them.

    Parameters
    ----------
    log
        A table with a row for each past decision: a file, a frame, a folder, or a list of them.
    discount
        What a reward one step later is worth. By default 0.99. Single decisions have no use for it.
    baseline
        An action, or any policy that `evaluate` takes. The gain is then over that, and not over practice.
    max_rules
        The most rules. By default 16, or a table with a row for each state where that does better.
    forbid
        What never to propose: an action, a mapping from states to actions, a table of states and actions, a function
        of a state and an action, or a list of these.
    randomized
        Says that the actions were assigned at random, with chances that depend on the state and the time at most.
    cluster
        Columns, such as a clinic's name, within which errors are correlated. Episodes and periods are found without it.
    outcomes
        Columns that came after the decision, and so cannot have caused it.
    holdout
        The share of the log that measures the gain.
    seed
        Decides which part is held out. Trying seeds until one says "pilot" voids the bound.
    state, action, next_state, episode, time
        The columns of each role, one or several, where they lack the usual names. "" says that there is no episode or
        no time. The state may have numbers, text and empty cells. With no next state, it is the state in the
        episode's next row.
    reward, cost
        One of the two: a column, or a formula over columns such as "price * sales".
    done
        The column that is true where an episode ended, and not where it was cut off.
    ends
        With no such column: "ended", "cut-off", or "every-row" for single decisions. By default the data decide.
    lagged
        The columns, such as the action's, that are recorded on the following row.
    ignore
        Columns that play no part, whatever their names suggest.
    propensity
        The column with the chance of the logged action. Steps are weighted by its inverse.
    negative_control
        A column or formula that the action cannot affect. If the action predicts it, the verdict is "keep".
    bins
        How many ranges to group the state's numeric columns into, or a mapping from columns to that or to edges. The
        policy is then a table over them. The mapping may also name the action, such as a price.

    Returns
    -------
    Improvement
        The verdict, the policy and its rules, its gain with an interval, and an audit of the log.

    Examples
    --------
    >>> log = tolman.sample("inventory", episodes=200)
    >>> found = tolman.improve(log, discount=0.9)
    >>> found.verdict, found.gain > found.gain_lower > 0
    ('pilot', True)
    """
    options = dict(locals())
    if number("holdout", holdout, 0, 1, above=True) == 1:
        raise SettingError("holdout must be below 1, to leave episodes to learn from.")
    max_rules = None if max_rules is None else whole("max_rules", max_rules, 1, MOST_RULES)
    with one_blas_thread():
        evidence, settings = examine(**options)
        allowed, reference = permitted(forbid, evidence.log), baseline_chances(baseline, evidence)
        return improvement.improve(evidence, allowed, reference, max_rules, settings)


def assess(
    rule: Hashable | PolicyLike | None,
    log: object,
    *,
    discount: float | None = None,
    baseline: Hashable | PolicyLike | None = None,
    **options: Any,
) -> Assessment:
    """A policy's gain on the steps that `improve` holds out. Where it gives None, practice goes on.

    A policy that was made without sight of this log can be scored on all of it, with `holdout=1`.
    """
    for name in options.keys() - {*_ROLES, *_DESIGN}:
        raise unknown("option for a log called", name, [*_ROLES, *_DESIGN, "baseline", "discount"])
    number("holdout", options.get("holdout", HOLDOUT), 0, 1, above=True)
    with one_blas_thread():
        evidence, settings = examine(log, discount, baseline=baseline, **options)
        scored, reference = _decisions(rule, evidence.log), baseline_chances(baseline, evidence)
        return improvement.assess(evidence, scored, reference, settings)


def examine(log: object, discount: float | None, fewest: int = 0, **options: Any) -> tuple[Evidence, dict[str, Any]]:
    """What the log can say of any policy, given all of a verb's arguments; and the settings that a report shows.

    Of a log with fewer than the `fewest` steps, none is held out.
    """
    given = Roles(**{name: options[name] for name in _ROLES if name in options})
    design = LogDesign(**{name: options[name] for name in _DESIGN if name in options})
    discount = number("discount", DEFAULT_DISCOUNT if discount is None else discount, 0, 1)
    whole("seed", design.seed)
    if not isinstance(design.randomized, bool):
        raise SettingError(f"randomized must be True or False, not {design.randomized!r}.")
    if isinstance(log, str) and not is_table(log) and not Path(log).exists():
        raise ProblemError(f"There is no log {log!r}. A log is a table, such as `tolman sample PROBLEM` writes.")
    shown = {name: x for name, x in (vars(design) | options).items() if x is not None and x is not False}
    return Evidence(read_log(log, given, design, fewest), discount), shown


def baseline_chances(baseline: object, evidence: Evidence) -> Floats | None:
    if baseline is None:
        return None
    chances = _decisions(baseline, evidence.log).chances
    improvement.require_support(evidence, chances, "the baseline")
    return chances


def _decisions(rule: Any, log: Log) -> Decisions:
    if not is_action(rule, log):
        is_word = isinstance(rule, str) and not (rule == "random" or is_address(rule) or file_at(rule).exists())
        if (is_word and not is_table(rule)) or isinstance(rule, int | float):
            raise unknown(f"file, and no action in {log.name}, called", str(rule), list(map(str, log.actions)))
        rule = as_policy(rule, state=log.columns.state, action=log.actions.names)
    if rule is None:
        raise SettingError("On a log, give a policy to score: an action, rules, a table, a mapping or a function.")
    return decisions(rule, log)
