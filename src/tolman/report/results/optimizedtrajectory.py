"""Describes an optimised trajectory."""

import numpy as np

from tolman.control.ddp import OptimizedTrajectory
from tolman.report.learned_model import model_facts
from tolman.report.page import Page
from tolman.report.wording import counted, figures, numbers
from tolman.report.writing import Summary


def summary(plan: OptimizedTrajectory) -> Summary:
    law, (steps, m) = plan.policy.law, plan.controls.shape
    state = "a local optimum" if plan.converged else "which has not converged"
    facts = {
        "Passes": f"{plan.iterations:,}",
        "Size": f"{counted(steps, 'step')}, {counted(plan.states.shape[1], 'state')}, {counted(m, 'control')}",
        "Last state": numbers(plan.states[-1]),
    }
    if np.isfinite([law.low, law.high]).any():
        is_bounded = np.isclose(plan.controls, law.low) | np.isclose(plan.controls, law.high)
        facts["At a bound"] = f"{is_bounded.mean():.0%} of the controls"
    if plan.state_bounds:
        facts["Limits"] = "all kept" if plan.converged else f"broken by at most {plan.violation:.3g}"
    facts |= model_facts(plan.model)
    if plan.warnings:
        facts["Beware"] = plan.warnings
    return f"The plan costs {figures(plan.cost)}, {state}. The first guess cost {figures(plan.initial_cost)}.", facts


def page(plan: OptimizedTrajectory) -> Page:
    from tolman.report.style import count_along, figure
    from tolman.report.trajectories import trajectory

    law = plan.policy.law
    settings = {"x0": plan.states[0], "low": np.atleast_2d(law.low)[0], "high": np.atleast_2d(law.high)[0]}
    made = Page("An optimised trajectory", *summary(plan), {name: numbers(x) for name, x in settings.items()})
    dotted = " Dotted lines are bounds." * bool(np.isfinite([law.low, law.high]).any() or plan.state_bounds)
    made.picture(
        trajectory(plan.states, plan.controls, plan.model, (law.low, law.high), plan.state_bounds), f"The plan.{dotted}"
    )
    drawn, axes = figure(height=2.6)
    axes.plot(plan.costs, marker=".")
    axes.set_ylabel("cost")
    count_along(axes, "passes")
    made.picture(drawn, "The cost as the search went on.")
    return made
