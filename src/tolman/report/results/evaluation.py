"""Describes the value of a policy."""

import math

import numpy as np

from tolman.api.evaluating import Evaluation
from tolman.core.arrays import Floats
from tolman.core.policy import TablePolicy
from tolman.planning.behaviour import Behaviour
from tolman.planning.chains import choices_in
from tolman.report.behaviour import measure_facts, note_facts, per_step, time_shares
from tolman.report.page import Page
from tolman.report.wording import figures
from tolman.report.writing import Summary


def summary(found: Evaluation) -> Summary:
    measures = {} if found.behaviour is None else measure_facts(found.behaviour, {}, {})
    return f"The policy {worth(found)}.", facts(found) | measures | note_facts(found.notes)


def worth(found: Evaluation) -> str:
    value = figures(found.value, 7 if found.exact else 4) + per_step(found.criterion)
    return f"{'costs' if found.minimize else 'is worth'} {value} from the start"


def facts(found: Evaluation) -> dict[str, str]:
    known = {"Criterion": str(found.criterion)}
    if found.exact:
        bound = (
            f"to within {found.upper - found.value:.2g}"
            if math.isfinite(found.value)
            else "and it may never end, or meet an infeasible state"
        )
        return known | {"Scored": f"exactly, {bound}"}
    interval = f"95% interval {figures(found.lower, 4)} to {figures(found.upper, 4)}"
    steps, limit, truncated = found.steps or 0, found.time_limit or 0, found.cut_off or 0
    if steps < truncated * limit:  # they did not run to the limit, which is then only Tolman's own safeguard
        known["Criterion"] = f"discount {found.discount:.12g}, until the environment ends or truncates an episode"
    return known | {"Scored": f"on {found.episodes:,} episodes, {truncated:,} of them truncated; {interval}"}


def page(found: Evaluation) -> Page:
    from tolman.report.style import figure

    settings = {"discount": found.discount, "horizon": found.time_limit, "episodes": found.episodes}
    made = Page("Evaluating a policy", *summary(found), settings)
    picture, ax = figure()
    spread, unit = (np.asarray(found.values), "states") if found.exact else (np.asarray(found.returns), "episodes")
    finite = spread[np.isfinite(spread)]
    alike = len(finite) and np.allclose(finite, finite[0], rtol=1e-9, atol=0)  # bins cannot part rounding errors
    ax.hist(finite, bins=41, range=finite[0] + (1 + abs(finite[0])) * np.array([-0.01, 0.01]) if alike else None)
    if math.isfinite(found.value):
        ax.axvline(found.value, color="C1", label="from the start" if found.exact else "their mean")
        ax.legend()
    ax.set(xlabel="value" if found.exact else "return", ylabel=unit)
    ax.locator_params(axis="y", integer=True)
    infinite = f" Those with no finite value, {len(spread) - len(finite):,}, are left out." * (
        len(finite) < len(spread)
    )
    made.picture(picture, f"How the policy fares over the {unit}.{infinite}")
    if found.behaviour is not None and found.values is not None:
        _show_states(made, found.behaviour, found.values)
    return made


def _show_states(made: Page, behaviour: Behaviour, values: Floats) -> None:
    from tolman.report.maps import show_shares, show_states
    from tolman.report.variable_maps import show_over_variables

    mdp, choice, shares = behaviour.mdp, None, time_shares(behaviour)
    if behaviour.policy is not None:
        s, a, p = choices_in(mdp, behaviour.policy, 0)
        choice, by_chance = np.full(mdp.n_states, -1), np.argsort(p, kind="stable")
        choice[s[by_chance]] = a[by_chance]  # the likeliest is written last
    if not show_over_variables(made, mdp, choice, values, shares):
        if choice is not None:
            table = TablePolicy(mdp.states, mdp.actions, choice, values)
            show_states(made, table, mdp, "The value and the likeliest action of each state")
        show_shares(made, mdp, shares)
