"""Puts the parts together: propose on one part of a log, measure on the other, and give a verdict."""

import copy
from typing import Any

import numpy as np

from tolman.core.advice import Advice
from tolman.core.arrays import Bools, Floats
from tolman.core.errors import ProblemError
from tolman.offline.adjustment import FEWEST_STEPS
from tolman.offline.audit import audit
from tolman.offline.count_model import CountModel
from tolman.offline.evidence import Evidence, GainEstimate
from tolman.offline.fitted_values import MOST_ACTIONS
from tolman.offline.log import FEW_STATES, Log
from tolman.offline.results import Assessment, Improvement
from tolman.offline.rule_proposal import MAX_RULES, propose_rules
from tolman.offline.rule_tables import Decisions
from tolman.offline.table_proposal import propose
from tolman.offline.verdict import judge
from tolman.rules.policy import RulePolicy
from tolman.rules.tree import DecisionTree, TreeNode

MOST_THIN = 0.1
"""A user's rule is refused if more than this share of its changes go where the log has no support for them."""


def improve(
    evidence: Evidence,
    permitted: Bools | None,
    baseline: Floats | None,
    max_rules: int | None,
    settings: dict[str, Any],
) -> Improvement:
    """`permitted` says for each state which actions may be proposed."""
    log = evidence.log
    if log.held_out.all() or not log.held_out.any():
        raise ProblemError(f"A log needs more than {len(log.held_out):,} usable rows, so that some can be held out.")
    candidate = _proposal(evidence, permitted, max_rules)
    proposed = _decisions(log, candidate)
    fields, found = judge(evidence, audit(evidence), proposed.chances, baseline)
    fields |= {f"candidate_{name}": fields[name] for name in ("gain", "gain_lower", "gain_upper")}
    if isinstance(candidate, Advice):
        candidate.values = _table_values(evidence, found)
    policy = candidate
    if fields["verdict"] == "keep":
        policy = _no_change(candidate)
        fields |= {"gain": 0.0, "gain_lower": 0.0, "gain_upper": 0.0}
        fields["value"] = fields["practice_value" if baseline is None else "baseline_value"]
    return Improvement(
        **fields,
        settings=settings,
        policy=policy,
        candidate=candidate,
        _decisions=_decisions(log, policy),
        _proposed=proposed,
        _gains=found.of_steps,
    )


def assess(evidence: Evidence, rule: Decisions, baseline: Floats | None, settings: dict[str, Any]) -> Assessment:
    """Measure a rule as a proposal would be, if the log has seen enough of what it does."""
    require_support(evidence, rule.chances)
    fields, found = judge(evidence, audit(evidence), rule.chances, baseline)
    return Assessment(**fields, settings=settings, _decisions=rule, _gains=found.of_steps)


def require_support(evidence: Evidence, policy: Floats, what: str = "this rule") -> None:
    log = evidence.log
    if not log.held_out.any():
        raise ProblemError(f"A log needs more than {len(log.held_out):,} usable rows, so that some can be held out.")
    practice = evidence.practice
    found = evidence.measure(practice._replace(policy=policy), practice, evidence.by_state, check=False)
    if found.unsupported > MOST_THIN:
        s = log.steps.s[evidence.held_out[found.missed.argmax()]]
        state = log.state_frame().row(s) if log.states is None else log.states[s]
        raise ProblemError(
            f"The support in {log.name} is too thin to score {what}: {found.unsupported:.0%} of the decisions that it "
            f"changes go to actions that were seen under {FEWEST_STEPS} times, or hardly ever, in such states. One is "
            f"{log.actions[int(policy[s].argmax())]!r} in state {state!r:.200}. Leave such states out of the rule, or "
            "try the action there first."
        )


def _proposal(evidence: Evidence, permitted: Bools | None, max_rules: int | None) -> Advice | RulePolicy:
    """A table for bins, and for the states of one column if they are few or are an MDP's. Otherwise rules, unless a
    table does better in cross-validation."""
    log, training = evidence.log, ~evidence.log.held_out
    if log.table is None or max_rules is not None:
        return propose_rules(evidence, permitted, max_rules or MAX_RULES)
    is_one_column = len(log.variables) == 1 and (log.sequential or len(log.x) <= FEW_STATES)
    if log.bins or is_one_column or log.actions.size > MOST_ACTIONS:
        return _table(evidence, permitted, training)
    rules, lead = propose_rules(evidence, permitted, MAX_RULES), 0.0
    halves = [training & log.split.fold, training & ~log.split.fold]
    for fitted, scored in (halves, halves[::-1]) if all(half.any() for half in halves) else ():
        validation = copy.copy(evidence)
        validation.held_out, validation.starts = np.flatnonzero(scored), log.starts
        table = evidence.target(_decisions(log, _table(evidence, permitted, fitted)).chances)
        reference = evidence.target(_decisions(log, rules).chances)
        lead += validation.measure(table, reference, evidence.adjusted, check=False).gain
    return _table(evidence, permitted, training) if lead > 0 else rules


def _table(evidence: Evidence, permitted: Bools | None, wanted: Bools) -> Advice:
    log = evidence.log
    assert log.table is not None
    states, row = log.table
    steps = log.steps._replace(propensity=evidence.adjusted.taken()) if evidence.confounders else log.steps
    steps = steps.where(wanted).renumbered(row) if log.bins else steps.where(wanted)
    model = CountModel(steps, states.size, log.actions.size, evidence.discount, tol=1e-4)
    allowed = np.ones((states.size, log.actions.size), np.bool_)
    if permitted is not None:
        s, a = np.nonzero(~permitted)
        allowed[row[s], a] = False  # what is forbidden anywhere in a bin is forbidden throughout it
    k, choice = propose(model, allowed[model.state, model.action]), np.full(states.size, -1, np.int32)
    choice[model.state[k]] = model.action[k]
    return Advice(states, log.actions, choice)


def _decisions(log: Log, policy: Advice | RulePolicy) -> Decisions:
    if isinstance(policy, RulePolicy):
        return Decisions.of(log, policy.choose(log.x), policy)
    assert log.table is not None
    return Decisions.of(log, policy.choice[log.table.row])


def _no_change(candidate: Advice | RulePolicy) -> Advice | RulePolicy:
    if isinstance(candidate, RulePolicy):
        return RulePolicy(candidate.columns, candidate.actions, DecisionTree.of(TreeNode()))
    return Advice(candidate.states, candidate.actions, np.full_like(candidate.choice, -1), candidate.values)


def _table_values(evidence: Evidence, found: GainEstimate) -> Floats:
    """Each row's mean value under the proposal, on the held-out steps."""
    log = evidence.log
    assert log.table is not None
    row, size = log.table.row[log.steps.s[evidence.held_out]], log.table.states.size
    steps = np.bincount(row, minlength=size)
    return np.bincount(row, -found.values if log.minimize else found.values, size) / np.where(steps > 0, steps, np.nan)
