"""Describes the solution of a model."""

from typing import Any

import numpy as np

from tolman.core.policy import StochasticPolicy
from tolman.planning.policy_changes import described
from tolman.planning.solution import Solution, with_times
from tolman.report.behaviour import measure_facts, note_facts, per_step
from tolman.report.page import MOST_ROWS, Page
from tolman.report.wording import counted, figures, some
from tolman.report.writing import Summary

_FEW_RULES, _MOST_EXPLAINED = 4, 200_000
"""The report looks for so many exact rules, in a table of up to so many rows."""


def summary(best: Solution) -> Summary:
    mdp = best.mdp
    verb, within = "costs" if best.minimize else "earns", " within the limits" * bool(best.limits)
    value = figures(best.start_value, 7) + per_step(best.criterion)
    headline = f"{mdp.name}: the best policy{within} {verb} {value} from the start."
    bounded = "on the gain" if best.criterion.kind == "average" else "from the start" if best.limits else "in any state"
    facts = {"Criterion": _criterion(best)}
    if (limited := best.value_within_time_limit) is not None:
        facts["Time limit"] = (
            f"this policy {verb} {figures(limited, 7)} within the problem's {counted(mdp.time_limit or 0, 'step')}; "
            f"to plan for those, give them as the horizon"
        )
    facts |= measure_facts(best.behaviour, best.limits, best.shadow_prices)
    if isinstance(best.policy, StochasticPolicy):
        drawing = np.count_nonzero(np.count_nonzero(best.policy.probabilities, axis=-1) > 1)
        facts["Randomises"] = f"in {counted(int(drawing), 'state')}"
    facts |= {
        "Error bound": f"{best.error_bound:.2g} {bounded}",
        "Method": f"{best.method}, {counted(best.iterations, 'solve' if best.limits else 'iteration')}",
        "Model": f"{counted(mdp.n_states, 'state')}, {counted(mdp.n_actions, 'action')}",
    }
    stages: Any = mdp.stages
    if hasattr(stages, "times") and best.horizon:
        first, last = stages.times[0], stages.times[best.horizon - 1]
        facts["Time"] = f"{stages.column} {first} to {last} are the policy's steps 0 to {best.horizon - 1}"
    starts = np.flatnonzero(mdp.start)
    facts["Start"] = described(mdp.states, int(starts[0])) if len(starts) == 1 else f"drawn from {len(starts):,} states"
    if len(terminal := np.flatnonzero(mdp.terminal)):
        facts["Terminal"] = some(map(mdp.states.label, terminal[:8].tolist()), len(terminal))
    if len(infinite := np.flatnonzero(~np.isfinite(best.values))) and not hasattr(stages, "times"):
        facts["No finite value"] = some(map(mdp.states.label, infinite[:8].tolist()), len(infinite))
        if len(infinite) > 8:
            facts["No finite value"] = f"{len(infinite):,} states, such as {described(mdp.states, int(infinite[0]))}"
    return headline, facts | note_facts(best.notes)


def _criterion(best: Solution) -> str:
    if best.criterion.kind != "average":
        return str(best.criterion)
    if isinstance(best.gain, np.ndarray):
        return f"{best.criterion}, which is from {figures(best.gain.min())} to {figures(best.gain.max())} by state"
    return f"{best.criterion}; the values are relative to each other"


def page(best: Solution) -> Page:
    from tolman.report.maps import show_behaviour

    settings = {"problem": best.mdp.name, "discount": best.discount, "horizon": best.horizon}
    settings |= {"average": best.criterion.kind == "average", "minimize": best.minimize}
    settings |= {"must_end": best.criterion.must_end or None, "subject_to": best.limits or None}
    made = Page(f"Solving {best.mdp.name}", *summary(best), settings)
    _show_exact_rules(made, best)
    table = best.deterministic_policy
    assert table.values is not None
    show_behaviour(made, best.behaviour, table.choice, table.values, "The optimal value and action of each state")
    if isinstance(best.policy, StochasticPolicy):
        rows = best.to_frame()
        made.heading("Where the policy randomises")
        made.table(rows.filter(rows["probability"] < 1), "The pictures show the likeliest action in these states.")
    made.heading("The policy as a table")
    made.table(with_times(best.policy.to_frame(MOST_ROWS), best.mdp), total=int(np.count_nonzero(table.choice >= 0)))
    return made


def _show_exact_rules(made: Page, best: Solution) -> None:
    from tolman.api.explaining import exact_rules

    is_sought = not best.limits and _FEW_RULES < best.mdp.n_states <= _MOST_EXPLAINED // (best.horizon or 1)
    if is_sought and (rules := exact_rules(best, _FEW_RULES)) is not None:
        made.heading("The policy as rules")
        made.table(rules.rules, "From the start, these rules are worth as much as the whole table.")
