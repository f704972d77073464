"""Describes a run of learning."""

import math

import numpy as np

from tolman.api.run import Run
from tolman.core.arrays import generator
from tolman.core.policy import StochasticPolicy
from tolman.learning.checkpoints import ROLLOUT_TIME_LIMIT
from tolman.learning.policies import FunctionPolicy
from tolman.learning.rollouts import record
from tolman.problems.problem import open_simulation
from tolman.problems.world import Simulation
from tolman.report.page import Page
from tolman.report.results import evaluation
from tolman.report.wording import counted, figures
from tolman.report.writing import Summary

_EPISODES_SHOWN = 10
_STOPS = {"seconds": "when the time was up", "target": "on reaching the target", "callback": "by the callback"}


def summary(run: Run) -> Summary:
    facts = {
        "Agent": f"{run.agent}, won by {run.winner}" if run.winner else run.agent,
        "Experience": f"{counted(run.steps, 'step')}, {counted(run.episodes, 'finished episode')}",
        "Total while learning": figures(run.total_reward),
    }
    if run.stopped_by:
        facts["Stopped"] = _STOPS[run.stopped_by]
    if not run.evaluation.exact:
        facts["Value"] = f"the policy {evaluation.worth(run.evaluation)}"
    facts |= evaluation.facts(run.evaluation)
    if not run.evaluation.exact:
        facts["Cost of scoring"] = f"{counted(run.evaluation_steps, 'more step')}, random play's included"
    if _has_failed(run):
        facts["Try next"] = _advice(run)
    return _headline(run), facts


def _headline(run: Run) -> str:
    policy = f"{run.problem.name}: the {'given' if run.policy_was_given else 'learned'} policy"
    verdict = f" It {'may be' if _lead_may_be_chance(run) else 'is'} no better than random." * _has_failed(run)
    optimum = "" if run.optimal_value is None else f" The optimum is {figures(run.optimal_value, 7)}."
    worth, random = evaluation.worth(run.evaluation), figures(run.random_return, 4)
    if run.evaluation.exact and not (run.time_limit or run.problem.time_limit):
        baseline = "" if math.isnan(run.random_return) else f" Random play's value is {random}."
        return f"{policy} {worth}.{optimum}{baseline}{verdict}"
    verb = "costs" if run.evaluation.minimize else "earns"
    earnings = f"{policy} {verb} {figures(run.mean_return, 4)} {evaluation.span(run.evaluation)}"
    earnings += f", and random play {random}.{verdict}"
    return f"{earnings} It {worth}.{optimum}" if run.evaluation.exact else earnings


def _has_failed(run: Run) -> bool:
    """Where no policy beats random play, an optimal one has not failed."""
    is_optimal = run.optimal_value is not None and math.isclose(run.policy_value, run.optimal_value)
    return not (run.policy_was_given or is_optimal or run.beats_random)


def _lead_may_be_chance(run: Run) -> bool:
    lead = run.mean_return - run.random_return
    return not run.evaluation.exact and (lead < 0 if run.evaluation.minimize else lead > 0)


def _advice(run: Run) -> str:
    if run.episodes > 1 and np.ptp(run.returns) == 0:
        return (
            "Every episode had the same return, so nothing told good actions from bad. "
            "Reward progress towards the goal, start some episodes near it, or give more steps."
        )
    return "Its lead may be chance, which more evaluation episodes would tell. " * _lead_may_be_chance(run) + (
        "Give more steps, by resuming the run, or compare other agents. "
        "Check that the observation holds all that a good action depends on, and that the reward has the right sign."
    )


def page(run: Run) -> Page:
    from tolman.report.curves import show_exploration, show_learning
    from tolman.report.maps import draw_states, left_out, show_policy

    plan = {"problem": run.problem.name, "agent": run.agent, "steps": run.steps, "discount": run.discount}
    settings = {name: value for name, value in run.settings.items() if value is not None}
    made = Page(f"Learning {run.problem.name}", *summary(run), plan | {"seed": run.seed} | settings)
    show_learning(made, run)
    show_exploration(made, run)
    simulation = open_simulation(run.problem, run.time_limit)
    if not simulation.spaces.states.finite:
        _show_vector_states(made, run, simulation)
    show_policy(made, run.policy, run.problem, "The learned value and action of each state")
    if run.values is not None and isinstance(run.policy, StochasticPolicy):
        states, grid = run.policy.states, getattr(run.problem, "grid", None)
        made.heading("Values")
        made.picture(draw_states(states, run.values, grid), f"The learned value of each state.{left_out(states, grid)}")
    return made


def _show_vector_states(made: Page, run: Run, simulation: Simulation) -> None:
    from tolman.report.surfaces import MOST_COORDINATES, show_episode, show_surfaces

    log = record(simulation, run.policy, _EPISODES_SHOWN, ROLLOUT_TIME_LIMIT, generator(run.seed, 3))
    first = log.episode == 0
    if isinstance(run.policy, FunctionPolicy) and log.s.shape[1] <= MOST_COORDINATES:
        show_surfaces(made, run.policy, log.s)
    show_episode(made, simulation.spaces, log.s[first], log.a[first], log.reward[first])
