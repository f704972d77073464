"""Describes a policy that imitates demonstrations."""

from tolman.core.policy import TablePolicy
from tolman.imitation.policy import Imitation
from tolman.report.page import MOST_ROWS, Page
from tolman.report.wording import counted, figures, some
from tolman.report.writing import Summary


def summary(policy: Imitation) -> Summary:
    _, measure, (best, *others), demonstrations, steps = policy.verdict
    interface = policy.interface
    headline = f"The policy imitates {counted(demonstrations, 'demonstration')} by {policy.description}."
    facts = {"Held-out error": f"{figures(best.error, 3)} ({measure})", "Steps": f"{steps:,}"}
    if demonstrations == 1 and policy.roll_outs:
        facts = {"Error": f"{facts.pop('Held-out error')}, on the one demonstration itself"} | facts
    if others:
        facts["Also tried"] = ", ".join(
            f"{t.name} {figures(t.error, 3)}{' (misses the goal)' * t.misses_goal}" for t in others
        )
    if interface.state_names:
        facts["State"] = some(interface.state_names, len(interface.state_names), 16)
    actions = interface.labels or interface.action_names
    facts["Actions" if interface.labels else "Action"] = some(actions, len(actions), 16)
    if isinstance(policy.rule, TablePolicy):
        facts["Unseen states"] = (
            "are treated as the nearest one that was seen" if interface.nearest else "get the most frequent action"
        )
    if best.misses_goal:
        facts["Caution"] = "some roll-outs, with or without a push, end far from where the demonstrations do"
    return headline, facts


def page(policy: Imitation) -> Page:
    from tolman.core.export import frame
    from tolman.report.demonstrations import draw_plane
    from tolman.report.style import GREY, figure

    verdict, demos = policy.verdict, policy.demos
    settings = {"method": verdict.method, "state": ",".join(policy.interface.state_names) or None, "seed": policy.seed}
    made = Page("Imitating demonstrations", *summary(policy), settings)
    if demos is not None and policy.roll_outs:
        made.heading("Roll-outs")
        caption = (
            "The demonstrations in grey, and in blue the method's roll-outs from held-out starts. Dots mark the ends."
        )
        made.picture(draw_plane(demos.states, policy.roll_outs, demos.state_names), caption)
    made.heading("The choice")
    names, errors, misses_goal = zip(*verdict.trials, strict=True)
    if len(names) > 1:
        picture, ax = figure(height=0.8 + 0.35 * len(names))
        cap = 10 * errors[0] or 1
        ax.barh(names, [min(error, cap) for error in errors], 0.6, color=["C0"] + [GREY] * (len(names) - 1))
        ax.set(xlabel=verdict.measure, ylim=(len(names) - 0.5, -0.5))
        made.picture(picture, "Each candidate's held-out error, cut at ten times that of the chosen one.")
    columns = {"candidate": names, "error": list(map(float, errors))}
    missing = {"misses the goal": ["yes" if missed else "no" for missed in misses_goal]} if policy.roll_outs else {}
    made.table(frame(columns | missing), f"The {verdict.measure}.")
    if isinstance(policy.rule, TablePolicy):
        made.heading("The policy as a table")
        made.table(policy.to_frame(MOST_ROWS), total=int((policy.rule.choice >= 0).sum()))
    return made
