"""Upgrades the content of a file of format version 1 to version 2, as it is opened."""

from fnmatch import fnmatchcase
from typing import Any

import numpy as np

RENAMED: dict[str, str] = {
    # Training: the loop, evaluations and wrappers
    "*.history.marks": "curve",
    "*.history.tallies": "visits",
    "*.trainer.place": "loop_state",
    "*.trainer.course": "approximator",
    "*.trainer.standings": "race",
    "*.trainer.standings.decided": "differed",
    "*.trainer.champion": "best_policy",
    "*.trainer.tally": "totals",
    "*.trainer.trial_rng": "rollout_rng",
    "*.trainer*.agent.wandering": "random_agent",
    "*.trainer*.agent.gauge": "reward_normaliser",
    "*.trainer*.agent.gauge.frame": "transform",
    "*.trainer*.agent.wandering.hand": "decoder",
    "*.trainer*.trier.actor.hand": "decoder",
    "fit-and-plan.trainer.agent.hand": "decoder",
    "fit-and-plan.trainer.agent.menu": "grid",
    "*.trainer*.agent*.hand.menu": "grid",
    "*.trainer*.agent*.hand.reach": "half_width",
    "*.trainer*.trier.actor.hand.menu": "grid",
    "*.trainer*.trier.actor.hand.reach": "half_width",
    #
    # Temporal-difference agents
    "*.trainer*.agent.agent*.memory.onward": "legal_next",
    "*.trainer*.agent.agent*.memory.tally": "counts",
    #
    # Policy search
    "*.trainer.banked": "earlier_reward",
    "*.trainer.played": "episodes_done",
    "*.trainer*.course.trials": "rollouts",
    "reinforce.trainer.course.method.trials": "rollouts",
    "*.trainer*.course.trier": "rollout_agent",
    "*.trainer*.course.trier.actor.tally": "totals",
    "contest.trainer.waiting.course": "approximator",
    #
    # Worlds
    "*.trainer.host": "adapter",
    #
    # Policies and dynamics models
    "dynamics.recipe": "spec",
    #
    # Function approximation
    "*.function.listed": "n_active",
    "*.function.which": "active",
    "*.function.longest": "max_squared_norm",
    "*.function.features.place": "scaled",
    "*.function.features.height": "amplitude",
    "*.trace.live": "n_active",
    "*.trace.which": "active",
    #
    # Model-based agents
    "dimension-reduction.trainer.agent.hand": "decoder",
    "dimension-reduction.policy.menu": "grid",
    "l*-policy*.menu": "grid",  # a lattice policy, alone or in a lottery
    "*.seen.tally": "counters",
    "*.seen.character": "state_kind",
    "*.seen.counts.paid": "outcome_reward",
    "*.seen.counts.places": "hash_table",
    "*.agent.*values.pull": "count_weight",
    "*.agent.*values.top": "max_q",
    "*.agent.*values.ledger": "counters",
    "*.agent.*dials": "parameters",
    "*.agent.*outlook": "rule",
    "*.agent.reach": "reachability",
    "*.agent.guide.reach": "reachability",
    "*.agent.planner.reach": "reachability",
    "*.reach.beyond": "unreachable",
    "*.reach.tally": "counters",
    "model-based.trainer.agent.chooser": "selector",
    "prioritized-sweeping.trainer.agent.chooser": "selector",
    "bayesian-q.trainer.agent.chooser": "selector",
    "learning-progress.trainer.agent.interest": "intrinsic",
    "psrl.trainer.agent.notes": "counters",
    "psrl.trainer.agent.prior.chances": "weights",
    "bayes-adaptive.trainer.agent.imagined": "simulated",
    "bayes-adaptive.trainer.agent.expected": "rewards",
    "bayes-adaptive.trainer.agent.tree.tries": "visits",
    "kwik-r-max.trainer.agent.clock": "counters",
    "dimension-reduction.trainer.agent.clock": "counters",
}
"""A pattern for the path of a key in version 1 -> the name that version 2 has in place of the path's last name.

A path starts with the run's agent, or else the file's kind, and goes on through keys and the fields of parts, as in
`psrl.trainer.agent.seen.tally`. In a pattern, `*` stands for any text. The first pattern that matches is used.
"""

VERSION_1_AGENTS = {
    *("auto", "q-learning", "sarsa", "expected-sarsa", "true-online-sarsa", "double-q-learning", "td", "dqn"),
    *("fitted-q", "fit-and-plan", "cma-es", "reinforce", "power", "random-search", "contest", "model-based", "dyna-q"),
    *("prioritized-sweeping", "r-max", "beb", "mbie-eb", "interval-estimation", "bayesian-q", "psrl"),
    *("bayes-adaptive", "kwik-r-max", "learning-progress", "budgeted-bonus", "dimension-reduction"),
}
_TD_CONTROL = ("q-learning", "sarsa", "expected-sarsa", "true-online-sarsa", "double-q-learning")


def from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    upgraded = renamed(content)
    if content["kind"] == "run":
        _upgrade_run(upgraded)
    return upgraded


def renamed(content: dict[str, Any]) -> dict[str, Any]:
    """A copy, with the keys that `RENAMED` lists."""
    is_run = content["kind"] == "run"
    copy: dict[str, Any] = _with_new_keys(content, content["agent"] if is_run else content["kind"])
    if is_run and content["agent"] not in VERSION_1_AGENTS:
        copy["trainer"]["agent"] = content["trainer"]["agent"]  # the user named these fields
    return copy


def _upgrade_run(run: dict[str, Any]) -> None:
    trainer = run["trainer"]
    run["history"]["best_scores"], run["evaluation_episodes"] = [], None
    if "race" in trainer:
        _upgrade_checkpoint_trainer(trainer)
    elif run["discount"] == 1 and run["agent"] in _TD_CONTROL:
        arrays = {f"agent.{name}": array for name, array in trainer["agent"].items()}
        no_transitions = {"transitions": np.full(1024, -1), "size": np.zeros(1, np.int64)}
        trainer["agent"] = arrays | no_transitions  # version 2 wraps the agent, to keep that set
    if run["agent"] == "contest":
        _upgrade_contest(trainer, run["steps"])
    if run["agent"] == "random-search":
        run["settings"]["normalise"] = False


def _upgrade_checkpoint_trainer(trainer: dict[str, Any]) -> None:
    """Version 1 kept two counters for searches alone, and wrapped the actor of a search that needs only scores."""
    trainer.setdefault("earlier_reward", 0.0)
    trainer.setdefault("episodes_done", 0)
    for owner in (trainer, trainer.get("waiting", {})):
        search = owner.get("approximator", {})
        if "rollout_agent" in search and "log" not in search["rollout_agent"]:
            search["rollout_agent"] = {key.removeprefix("actor."): x for key, x in search["rollout_agent"].items()}
    old = trainer["race"]
    if old["began"] is not None:  # an open evaluation is dropped, with its episode
        trainer["loop_state"]["counts"][1] = 0
    best = dict(zip(old["seeds"], old["best"], strict=True))
    trainer["race"] = _race(old["due"], best, old["differed"])


def _race(due: int, best: dict[int, float], differed: bool) -> dict[str, Any]:
    return {"due": due, "best": best, "candidate": {}, "began": None, "seeds": [], "differed": differed}


def _upgrade_contest(trainer: dict[str, Any], steps: int) -> None:
    """In version 1 the two members shared one best checkpoint. It goes to the one that found it."""
    linear_plays, linear_steps, linear_leads = trainer.pop("rival")
    waiting, due = trainer["waiting"], trainer["race"]["due"]
    waiting |= {"race": _race(due, {}, False), "best_policy": None}
    if linear_leads != linear_plays:
        for key in ("race", "best_policy"):
            trainer[key], waiting[key] = waiting[key], trainer[key]
    trainer["waiting"] = [waiting]
    trainer["turns"] = {"current": int(linear_plays), "steps": [steps - linear_steps, linear_steps]}
    trainer["turns"] |= {"paused_at": [steps, steps], "episodes": 0, "longest": 0.0}


def _with_new_keys(value: Any, path: str) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_with_new_keys(item, path) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {_new_key(key, path): _with_new_keys(item, f"{path}.{key}") for key, item in value.items()}
    return value


def _new_key(key: str, path: str) -> str:
    """The key of an array in a snapshot is a dotted path itself, and any name in it may have changed."""
    names = []
    for name in key.split("."):
        path = f"{path}.{name}"
        matches = (new for pattern, new in RENAMED.items() if pattern.endswith(name) and fnmatchcase(path, pattern))
        names.append(next(matches, name))
    return ".".join(names)
