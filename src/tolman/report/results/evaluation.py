"""Describes the value of a policy."""

import math

import numpy as np

from tolman.api.evaluating import Evaluation
from tolman.core.arrays import Ints
from tolman.planning.behaviour import Behaviour
from tolman.planning.chains import choices_in
from tolman.report.behaviour import measure_facts, note_facts, per_step
from tolman.report.page import Page
from tolman.report.wording import counted, figures
from tolman.report.writing import Summary


def summary(found: Evaluation) -> Summary:
    measures = {} if found.behaviour is None else measure_facts(found.behaviour, {}, {})
    plain = {}
    if found.mean_return is not None and found.discount < 1:
        plain["With no discount"] = f"{figures(found.mean_return, 4)} {span(found)}"
    return f"The policy {worth(found)}.", facts(found) | plain | measures | note_facts(found.notes)


def span(found: Evaluation) -> str:
    """What an undiscounted return covers: less than an episode, if some ran into a limit that is not the problem's."""
    limit = found.time_limit
    if _ran_to_the_limit(found) and found.cut_off and limit != getattr(found.problem, "time_limit", None):
        return f"in an episode's first {counted(limit or 0, 'step')}"
    return "an episode"


def _ran_to_the_limit(found: Evaluation) -> bool:
    """Whether truncated episodes met `time_limit`. If not, that is only Tolman's own safeguard."""
    return (found.steps or 0) >= (found.cut_off or 0) * (found.time_limit or 0)


def worth(found: Evaluation) -> str:
    value = figures(found.value, 7 if found.exact else 4) + per_step(found.criterion)
    return f"{'costs' if found.minimize else 'is worth'} {value} from the start"


def facts(found: Evaluation) -> dict[str, str]:
    known = {"Criterion": str(found.criterion)}
    if found.exact:
        bound, endless = (
            f"to within {found.upper - found.value:.2g}",
            "and it may never end, or meet an infeasible state",
        )
        return known | {"Scored": f"exactly, {bound if math.isfinite(found.value) else endless}"}
    interval = f"95% interval {figures(found.lower, 4)} to {figures(found.upper, 4)}"
    if not _ran_to_the_limit(found):
        known["Criterion"] = f"discount {found.discount:.12g}, until the environment ends or truncates an episode"
    return known | {"Scored": f"on {found.episodes:,} episodes, {found.cut_off:,} of them truncated; {interval}"}


def page(found: Evaluation) -> Page:
    from tolman.report.maps import show_behaviour
    from tolman.report.style import figure

    settings = {"discount": found.discount, "horizon": found.time_limit, "episodes": found.episodes}
    made = Page("Evaluating a policy", *summary(found), settings)
    picture, ax = figure()
    spread, unit = (np.asarray(found.values), "states") if found.exact else (np.asarray(found.returns), "episodes")
    finite = spread[np.isfinite(spread)]
    alike = len(finite) and np.allclose(finite, finite[0], rtol=1e-9, atol=0)  # bins cannot part rounding errors
    ax.hist(finite, bins=41, range=finite[0] + (1 + abs(finite[0])) * np.array([-0.01, 0.01]) if alike else None)
    is_relative = found.exact and found.criterion.kind == "average"  # the gain has no place among such values
    if math.isfinite(found.value) and not is_relative:
        ax.axvline(found.value, color="C1", label="from the start" if found.exact else "their mean")
        ax.legend()
    ax.set(xlabel="relative " * is_relative + "value" if found.exact else "return", ylabel=unit)
    ax.locator_params(axis="y", integer=True)
    infinite = f" Those with no finite value, {n:,}, are left out." if (n := len(spread) - len(finite)) else ""
    made.picture(picture, f"How the policy fares over the {unit}.{infinite}")
    if found.behaviour is not None and found.values is not None:
        what = "The value and the likeliest action of each state"
        show_behaviour(made, found.behaviour, _likeliest(found.behaviour), found.values, what)
    return made


def _likeliest(behaviour: Behaviour) -> Ints | None:
    """Each state's likeliest action, or -1. The random policy has none."""
    if behaviour.policy is None:
        return None
    s, a, p = choices_in(behaviour.mdp, behaviour.policy, 0)
    choice, by_probability = np.full(behaviour.mdp.n_states, -1), np.argsort(p, kind="stable")
    choice[s[by_probability]] = a[by_probability]  # the likeliest is written last
    return choice
