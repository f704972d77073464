"""Describes one run of a continuous system under feedback."""

from tolman.api.steering import ClosedLoop
from tolman.report.learned_model import model_facts
from tolman.report.page import Page
from tolman.report.wording import counted, figures, numbers
from tolman.report.writing import Summary


def summary(run: ClosedLoop) -> Summary:
    headline = f"Under feedback, {counted(run.steps, 'step')} cost {figures(run.cost)} in all."
    facts = {"First state": numbers(run.states[0]), "Last state": numbers(run.states[-1])}
    if run.violation is not None:
        facts["Limits"] = run.warnings or "all kept"
    return headline, facts | model_facts(run.model)


def page(run: ClosedLoop) -> Page:
    from tolman.report.trajectories import trajectory

    made = Page("A run under feedback", *summary(run), {"x0": numbers(run.states[0]), "steps": run.steps})
    picture = trajectory(run.states, run.controls, run.model, run.bounds, run.state_bounds)
    made.picture(picture, "Each control was chosen in the state that had been reached. Any dotted lines are bounds.")
    return made
