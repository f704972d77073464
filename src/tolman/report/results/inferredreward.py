"""Describes an inferred reward."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tolman.api.reward import InferredReward, labels_of
from tolman.report.page import MOST_ROWS, Page
from tolman.report.wording import counted, figures, short, some, without_roundoff
from tolman.report.writing import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 24
_CAUTION = (
    "Many rewards explain the same behaviour. A positive multiple of this one, or this one plus the change in any "
    "potential, has the same best policies; and where the demonstrations never go, the reward is a guess. Read the "
    "weights as one explanation, and check a policy before you trust it in a changed world."
)


def summary(found: InferredReward) -> Summary:
    headline = (
        f"{found.problem.name}: a reward in {counted(len(found.weights), 'feature')} gives a policy within "
        f"{found.feature_gap:.1%} of the feature expectations of {counted(found.demonstrations, 'demonstration')}."
    )
    weights, names = without_roundoff(found.weights), found.feature_names
    order = np.argsort(-weights, kind="stable")

    def listing(chosen: list[int]) -> str:
        return some((f"{names[i]} at {figures(weights[i], 3)}" for i in chosen), len(chosen), 4) or "nothing"

    facts = {
        "Seeks": listing([i for i in order if weights[i] > 0]),
        "Avoids": listing([i for i in order[::-1] if weights[i] < 0]),
        "Method": f"{found.method}, {counted(found.rounds, 'round')}" + ", not converged" * (not found.converged),
        "Discount": f"{found.discount:g}",
    }
    if found.margin is not None:
        facts["Margin"] = f"{figures(found.margin, 3)}, from {figures(found.margins[0], 3)}"
        facts["Policy"] = f"a mixture of {len(found.mixture)}" if len(found.mixture) > 1 else "one policy"
    if found.log_likelihood is not None:
        facts["Log likelihood"] = f"{figures(found.log_likelihood, 4)} a step"
    return headline, facts | {"Caution": "many rewards explain the same behaviour"}


def page(found: InferredReward) -> Page:
    from tolman.core.export import frame
    from tolman.report.maps import draw_states, left_out
    from tolman.report.style import count_along, figure

    settings = {"problem": found.problem.name, "method": found.method, "discount": found.discount, **found.settings}
    made = Page(f"The reward behind demonstrations in {found.problem.name}", *summary(found), settings)
    made.heading("The reward")
    states, actions = labels_of(found.problem)
    if states.finite and actions.finite:
        grid, best = getattr(found.problem, "grid", None), found.mixture[0][1]
        chances = getattr(best, "probabilities", None)
        choice = getattr(best, "choice", None) if chances is None else np.where(chances.any(1), chances.argmax(1), -1)
        reward = found.reward if found.reward.ndim == 1 else found.reward.max(axis=1)
        what = "Each state's reward" if found.reward.ndim == 1 else "The highest reward of any action in each state"
        picture = draw_states(states, reward, grid, choice, actions, "reward")
        made.picture(picture, f"{what}, and the leading policy's action.{left_out(states, grid, choice)}")
    made.text(_CAUTION)

    made.heading("Feature expectations")
    made.picture(_draw_features(found), "The features that the expert or the policy meets most, and their weights.")
    columns: dict[str, Any] = {"feature": found.feature_names, "weight": found.weights, "expert": found.expert_features}
    rows = frame({name: column[:MOST_ROWS] for name, column in (columns | {"policy": found.policy_features}).items()})
    made.table(rows, "Discounted sums over the demonstrations' own horizons.", total=len(found.weights))
    if len(found.margins) > 1:
        made.heading("The margin")
        picture, ax = figure(height=2.6)
        ax.plot(np.arange(1, found.rounds + 1), found.margins, marker="o", markersize=3)
        ax.set(ylabel="margin", ylim=(0, None))
        count_along(ax, "round")
        made.picture(picture, "By how much some reward still puts the expert ahead of the policies found so far.")
    return made


def _draw_features(found: InferredReward) -> "Figure":
    from tolman.report.style import GREY, figure

    size = np.maximum(abs(found.expert_features), abs(found.policy_features))
    shown = np.argsort(-size, kind="stable")[:_MOST_BARS]
    made, (left, right) = figure(1, 2, height=1 + 0.24 * len(shown), sharey=True, width_ratios=[2, 1])
    rows = np.arange(len(shown))
    left.barh(rows - 0.2, found.expert_features[shown], 0.4, label="expert")
    left.barh(rows + 0.2, found.policy_features[shown], 0.4, label="policy")
    left.set_yticks(rows, [short(found.feature_names[i]) for i in shown])
    left.set(xlabel="discounted sum", ylim=(len(shown) - 0.4, -0.6))
    left.legend()
    right.barh(rows, found.weights[shown], 0.6, color=GREY)
    right.set_xlabel("weight")
    return made
