"""Describes the rules that stand in for a policy."""

import math

import numpy as np

from tolman.api.explaining import Explanation
from tolman.report.behaviour import per_step
from tolman.report.page import Page
from tolman.report.wording import counted, figures
from tolman.report.writing import Summary


def summary(simple: Explanation) -> Summary:
    rules = {f"Rule {k}": line for k, line in enumerate(simple.policy.lines(), 1)}
    losses = simple.trade_off.select("rules", "loss").rows()
    by_size = {"Loss by rules": ", ".join(f"{n}: {figures(loss, 3)}" for n, loss in losses)}
    return _headline(simple), rules | _facts(simple) | by_size


def _headline(simple: Explanation) -> str:
    subject, s = f"{simple.problem.name}: {counted(simple.n_rules, 'rule')}", "s" * (simple.n_rules == 1)
    if simple.loss == 0:
        return f"{subject} lose{s} nothing against the policy{' in these episodes' * (not simple.exact)}."
    if not math.isfinite(simple.loss):
        return f"{subject} cannot be compared with the policy, since a total has no bound. Try a discount."
    share = f" ({abs(simple.loss / simple.original_value):.2%})" if simple.original_value else ""
    amount = figures(abs(simple.loss), 4) + per_step(simple.criterion)
    return f"{subject} {'lose' if simple.loss > 0 else 'gain'}{s} {amount}{share} against the policy."


def _facts(simple: Explanation) -> dict[str, str]:
    digits = 7 if simple.exact else 4
    both = f"{figures(simple.value, digits)} with the rules, {figures(simple.original_value, digits)} with the policy"
    facts = {"Cost" if simple.minimize else "Value": both, "Criterion": str(simple.criterion)}
    for name, amount in simple.measures.items():
        before = figures(simple.original_measures[name], 4)
        facts[f"Measure: {name}"] = f"{figures(amount, 4)} with the rules, {before} with the policy"
    if simple.exact:
        return facts | {"Scored": "exactly"}
    interval = f"95% interval of the loss {figures(simple.loss_lower, 4)} to {figures(simple.loss_upper, 4)}"
    return facts | {"Scored": f"on {simple.episodes:,} new episodes each; {interval}"}


def page(simple: Explanation) -> Page:
    from tolman.report.style import figure

    criterion = simple.criterion
    settings = {"problem": simple.problem.name, "discount": criterion.discount, "horizon": criterion.horizon}
    settings |= {"average": criterion.kind == "average", "episodes": simple.episodes}
    made = Page(f"Rules for {simple.problem.name}", _headline(simple), _facts(simple), settings)
    made.heading("The rules")
    caption = "Exactly one rule applies to a state." + " The share is of the time, under these rules." * simple.exact
    if simple.policy.levels:
        caption += " Up to a level means the greatest amount that keeps the position within it."
    made.table(simple.rules, caption)
    made.heading("Loss against the number of rules")
    rules, _, loss, lower, upper = (column.to_numpy() for column in simple.trade_off)
    picture, ax = figure(height=3.0)
    shown = np.isfinite(loss)
    margins = None if simple.exact else [(loss - lower)[shown], (upper - loss)[shown]]
    ax.errorbar(rules[shown], loss[shown], margins, marker="o", capsize=3)
    ax.plot(simple.n_rules, simple.loss, "o", markersize=12, fillstyle="none", label="the rules above")
    ax.axhline(0, color="C5", linewidth=0.8)
    ax.set(xlabel="rules", ylabel=f"loss{per_step(criterion)}", xticks=rules)
    ax.legend()
    made.picture(picture, "The best rules that were found of each number. A number that gains nothing is left out.")
    made.table(simple.trade_off.drop(["loss_lower", "loss_upper"] if simple.exact else []))
    return made
