"""Learning curves."""

import math
from typing import Any

import numpy as np

from tolman.api.evaluating import evaluate
from tolman.api.run import Run
from tolman.core.arrays import Floats, Ints
from tolman.core.errors import TolmanError
from tolman.core.policy import TablePolicy
from tolman.learning.checkpoints import scoring_discount
from tolman.problems.mdp import MDP
from tolman.report.maps import draw_states, left_out
from tolman.report.page import Page
from tolman.report.style import GREY, count_along, figure
from tolman.report.wording import figures

_POINTS = 200


def show_learning(page: Page, run: Run) -> None:
    values = _policy_values(run) if isinstance(run.problem, MDP) and isinstance(run.policy, TablePolicy) else {}
    scored = any(map(math.isfinite, values.values()))
    made, axes = figure(1, 1 + scored, squeeze=False)
    caption = _draw_earnings(axes[0, -1], run)
    if scored:
        _draw_policy_values(axes[0, 0], values, run.optimal_value)
        caption = (
            f"Left: the exact value of the greedy policy as it was learned. Right: {caption[0].lower()}{caption[1:]}"
        )
    if run.winner:
        caption += " Several learners took turns, so the curve jumps between them."
    page.heading("Learning")
    page.picture(made, caption)


def show_exploration(page: Page, run: Run) -> None:
    """Where the model is known: what exploring cost, and where it went."""
    if run.policy_was_given or run.visits is None or run.optimum is None or not isinstance(run.problem, MDP):
        return
    tallies = [*run.history.visits, run.visits]
    made, ax = figure(height=2.8)
    ax.plot([0, *(tally.sum() for tally in tallies)], [0, *map(run.regret_of, tallies)], marker="o", markersize=3)
    ax.set_ylabel("regret so far")
    count_along(ax, "steps")
    page.heading("Exploration")
    page.picture(
        made,
        f"The exact regret, {figures(run.regret_of(run.visits))} in all: the sum of V*(s) − Q*(s, a) over the steps "
        "taken. It is flat where the agent acted optimally.",
    )
    by_state: Any = run.visits.sum(axis=1)
    page.picture(
        draw_states(run.problem.states, by_state, run.problem.grid, label="visits"),
        f"The steps taken from each state. {np.count_nonzero(by_state):,} of {len(by_state):,} states had any."
        + left_out(run.problem.states, run.problem.grid),
    )


def _policy_values(run: Run) -> dict[int, float]:
    """After so many steps."""
    marks = [mark for mark in run.history.curve if mark.choice is not None and mark.steps < run.steps]
    return {mark.steps: _value(run, mark.choice) for mark in marks} | {run.steps: run.policy_value}


def _draw_policy_values(ax: Any, values: dict[int, float], optimum: float | None) -> None:
    ax.plot(list(values), list(values.values()), marker="o", markersize=3, label="learned policy")
    if optimum is not None:
        ax.axhline(optimum, color=GREY, linestyle="--", label="optimum")
    ax.set_ylabel("value from the start")
    count_along(ax, "steps", log=True)
    ax.legend()


def _value(run: Run, choice: Any) -> float:
    mdp: Any = run.problem
    try:
        return evaluate(TablePolicy(mdp.states, mdp.actions, choice), mdp, discount=run.discount).value
    except TolmanError:  # an early policy may never end, and have no finite value
        return math.nan


def _draw_earnings(ax: Any, run: Run) -> str:
    returns = run.returns
    if len(returns) < 2:
        steps, totals = np.array([(0, 0), *(mark[:2] for mark in run.history.curve), (run.steps, run.total_reward)]).T
        ax.plot(steps, totals, color="C1")
        ax.set_ylabel("total so far")
        count_along(ax, "steps")
        return "What the agent collected while it explored."
    edges = np.unique(np.linspace(0, len(returns), _POINTS + 1).astype(int))
    steps, means = _steps_after(run, edges[1:] * run.history.per_return), np.add.reduceat(returns, edges[:-1])
    ax.plot(steps, means / np.diff(edges), color="C1", linewidth=1, label="while learning")
    caption = "What the agent collected in an episode while it explored, undiscounted."
    if run.history.best_scores and scoring_discount(run.discount) == 1:
        scores = [*run.history.best_scores, (run.steps, run.history.best_scores[-1][1])]  # one point draws no line
        ax.plot(*np.transpose(scores), drawstyle="steps-post", color="C0", label="best checkpoint")
        caption += (
            " The best checkpoint acts without exploration, and these scores chose it, so they are biased upward."
        )
    if not run.evaluation.exact:
        ax.axhline(run.random_return, color=GREY, linestyle="--", label="random play")
        ax.legend()
    ax.set_ylabel("return of an episode")
    count_along(ax, "steps")
    return caption


def _steps_after(run: Run, episodes: Ints) -> Floats:
    """The step by which so many episodes had ended, interpolated between the points of the run's history."""
    points = [(0, 0), *((point.episodes, point.steps) for point in run.history.curve), (run.episodes, run.steps)]
    return np.asarray(np.interp(episodes, *np.transpose(points)))
