"""What `improve` returns, and what `evaluate` returns for a log."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tolman.core.advice import Advice
from tolman.core.arrays import Floats
from tolman.core.errors import SettingError
from tolman.core.export import frame
from tolman.core.records import Record
from tolman.core.sorting import commonest
from tolman.data.roles import option
from tolman.offline.audit import Audit
from tolman.offline.count_model import CountModel
from tolman.offline.evidence import Evidence, Target
from tolman.offline.intervals import Placebos
from tolman.offline.log import Log, Tabulation
from tolman.offline.rule_tables import Decisions, change_table, rule_table
from tolman.offline.verdict import estimate
from tolman.problems.mdp import MDP
from tolman.rules.policy import RulePolicy, action_columns

_MOST_ACTIONS = 100


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Assessment(Record):
    """A policy beside current practice or a baseline, on held-out steps. A positive gain is better, for costs too.

    Attributes
    ----------
    verdict, reason : str
        "pilot" if the gain's lower bound is above 0 and no check objects, and otherwise "keep"; and why.
    gain, gain_lower, gain_upper : float
        The gain in an episode, or in a single decision. Each end of its interval holds with 95% confidence.
    value, practice_value : float
        The discounted totals from the log's first states, as rewards or costs. Practice's is the whole log's.
    discount : float or None
        None if each episode is a single decision.
    baseline_value : float or None
        The same for the baseline, if there is one.
    rules : polars.DataFrame
        `when` each rule applies and its `action`; the `steps` of the log that it covers, their `share`, and the
        `action_steps` among them that took its action; and its part of the `gain`.
    rule_columns : list of str
        The columns that the rules depend on, with the first test's first.
    actions : polars.DataFrame
        Each action, taken everywhere: its `steps`, `value`, `gain`, `gain_lower` and `gain_upper`, and the share of
        its changes that are `unsupported`. Only the 100 commonest are listed.
    changes : polars.DataFrame
        Each change from practice, state by state. If states seldom recur, it is `rules`.
    placebos : Placebos or None
        The check of the bound against placebos.
    pilot_episodes, pilot_episodes_at_bound : int or None
        The episodes in each of two randomised arms that would confirm the gain, or its bound.
    erasing_bias, erasing_bias_in_sd : float or None
        How much worse than the log shows each changed decision must turn out for the gain to vanish; and the same in
        standard deviations of its outcome. None if the log is randomised, or has propensities.
    audit : Audit
        The rows dropped and why, thin support, and what the evidence allows for.
    columns, unused_columns, reading : str
        The columns of each role, those that the policy does not use, and what was assumed in reading the log.
    model : MDP
        The count model of the whole log.
    """

    verdict: str
    gain: float
    gain_lower: float
    gain_upper: float
    reason: str
    value: float
    practice_value: float
    baseline_value: float | None = None
    pilot_episodes: int | None = None
    pilot_episodes_at_bound: int | None = None
    erasing_bias: float | None = None
    erasing_bias_in_sd: float | None = None
    discount: float | None
    minimize: bool
    settings: dict[str, Any]
    placebos: Placebos | None
    audit: Audit
    log: Log
    _evidence: Evidence
    _reference: Target
    _decisions: Decisions
    _gains: Floats

    derived = ("changed_states", "columns", "unused_columns", "reading")

    @functools.cached_property
    def rules(self) -> pl.DataFrame:
        return rule_table(self.log, self._decisions, self._gains)

    @property
    def rule_columns(self) -> list[str]:
        return _columns_of(self.log, self._decisions)

    @functools.cached_property
    def changes(self) -> pl.DataFrame:
        return self.rules if self.log.table is None else change_table(self.log, self._decisions)

    @functools.cached_property
    def actions(self) -> pl.DataFrame:
        log, evidence = self.log, self._evidence
        if not log.held_out.any():
            raise SettingError("No steps were held out, so no action can be scored. Pass a holdout above 0.")
        seen = np.bincount(log.steps.a, minlength=log.actions.size)
        listed = np.sort(commonest(log.steps.a, min(_MOST_ACTIONS, int(np.count_nonzero(seen)))))
        targets = (evidence.target(Decisions.of(log, np.full(len(log.x), a)).chances) for a in listed)
        found = [estimate(evidence, target, self._reference).cautious for target in targets]
        gain, lower, upper, unsupported = np.array([(*each[:3], each.unsupported) for each in found]).T
        base = self.practice_value if self.baseline_value is None else self.baseline_value
        figures = {"steps": seen[listed], "value": base - gain if self.minimize else base + gain, "gain": gain}
        figures |= {"gain_lower": lower, "gain_upper": upper, "unsupported": unsupported}
        return frame(action_columns(log.actions, listed) | figures).sort("gain", descending=True, maintain_order=True)

    @property
    def changed_states(self) -> int:
        if self.log.table is None:
            return int((self._decisions.choice[np.unique(self.log.steps.s)] >= 0).sum())
        return self.changes.select(self.changes.columns[: len(self.log.variables)]).n_unique()

    @property
    def columns(self) -> str:
        """The columns that were used, by role."""
        return self.audit.columns

    @property
    def unused_columns(self) -> str:
        return ", ".join(self.log.columns.unused)

    @property
    def reading(self) -> str:
        """How the log was understood, where its columns did not say."""
        return " ".join(self.audit.reading)

    @functools.cached_property
    def model(self) -> MDP:
        """The count model of the whole log. The value that it gives to a policy planned on it is biased upward."""
        log = self.log
        if log.bins is None and log.states is None:
            raise SettingError(
                f"The states of {log.name} seldom recur, so counts are no model. Group them with {option('bins')}."
            )
        states, row = log.bins or Tabulation(log.state_labels, np.arange(len(log.x)))
        steps = log.steps.renumbered(row)
        return CountModel(steps, states.size, log.actions.size, self._evidence.discount).to_mdp(log, states)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Improvement(Assessment):
    """The changes that a log supports. It has the attributes of an `Assessment` too.

    Attributes
    ----------
    policy : RulePolicy or Advice
        A state's action, or None to keep current practice. With the verdict "keep" it changes nothing.
    candidate : RulePolicy or Advice
        The proposal, even if it was rejected.
    candidate_gain, candidate_gain_lower, candidate_gain_upper : float
        The proposal's gain, and its interval.
    candidate_rules, candidate_columns : polars.DataFrame, list of str
        The proposal's `rules` and `rule_columns`.
    """

    policy: RulePolicy | Advice
    candidate: RulePolicy | Advice
    candidate_gain: float
    candidate_gain_lower: float
    candidate_gain_upper: float
    _proposed: Decisions

    @functools.cached_property
    def candidate_rules(self) -> pl.DataFrame:
        return rule_table(self.log, self._proposed, self._gains)

    @property
    def candidate_columns(self) -> list[str]:
        return _columns_of(self.log, self._proposed)


def _columns_of(log: Log, decisions: Decisions) -> list[str]:
    if decisions.rules is not None:
        return [decisions.rules.columns[j].name for j in decisions.rules.used]
    return log.columns.state if np.ptp(decisions.choice[log.steps.s]) else []
