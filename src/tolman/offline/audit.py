"""What a reader should know of a log before trusting anything learned from it."""

from dataclasses import dataclass

import numpy as np

from tolman.core.errors import ProblemError
from tolman.core.records import Record
from tolman.core.sorting import commonest
from tolman.data.association import group_effect, linear_effect, ranks, smallest
from tolman.data.roles import option
from tolman.offline.adjustment import FEWEST_STEPS
from tolman.offline.chain import cell_means
from tolman.offline.context import Finding
from tolman.offline.evidence import Evidence

CONTROL_LEVEL = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Record):
    """What a reader should know of a log before trusting anything learned from it.

    Attributes
    ----------
    rows, steps, episodes, ended : int
        The table's rows, the complete steps among them, the episodes, and those that ended and were not cut off.
    dropped : dict of str to int
        The rows that were left out, by cause.
    gaps, duplicates : int
        The places where a step is missing, and the rows that repeat another.
    pooled : bool
        Whether the evidence pools the states by boosted trees. If not, it rests on each state's own counts.
    states, actions, pairs, states_never_left : int
        How many were seen. A state that was never left was seen only at a cut-off.
    thin_share : float
        The share of the steps whose action has too little support in their state.
    unit, units : str, int
        What was held out whole, such as "episode" or "period", and how many of them the log has.
    clusters : list of str
        By what the standard errors are clustered.
    adjusted_for : list of str
        What of the time and the past predicts the action, and was allowed for.
    suspects : list of str
        The unnamed columns and the groups that predict both the action and the result. The gain must hold with and
        without allowing for them.
    remembered : list of str
        What predicts the result beyond the state and the action. The gain must also hold with it in the state.
    memory_p : float or None
        The p-value for the past predicting a step beyond its state and action, against the Markov property.
    control_p : float or None
        The p-value for the action predicting the negative control beyond the state.
    reading, warnings : list of str
        What was assumed in reading the log, and what may make the result wrong.
    """

    rows: int
    steps: int
    episodes: int
    ended: int
    gaps: int
    duplicates: int
    pooled: bool
    states: int
    actions: int
    pairs: int
    thin_share: float
    states_never_left: int
    unit: str
    units: int
    clusters: list[str]
    adjusted_for: list[str]
    suspects: list[str]
    remembered: list[str]
    memory_p: float | None
    control_p: float | None
    columns: str
    dropped: dict[str, int]
    reading: list[str]
    warnings: list[str]

    @property
    def confounded(self) -> bool:
        return self.control_p is not None and self.control_p < CONTROL_LEVEL


def audit(evidence: Evidence) -> Audit:
    log, by_state = evidence.log, evidence.by_state
    steps, notes = log.steps, log.notes
    left = np.bincount(steps.s, minlength=len(log.x)) > 0
    reached = np.bincount(steps.s_next[~steps.ended], minlength=len(log.x)) > 0
    thin_share = 1 - float(by_state.supported[by_state.row, steps.a].mean())
    warnings = list(notes.warnings)
    if thin_share > 0.5:
        warnings.append(
            f"{thin_share:.0%} of the steps have a state and action that were seen under {FEWEST_STEPS} times. If the "
            f"state or the action is made of numbers, give those columns, or group them with {option('bins')}."
        )
    past = [each.result_p for each in evidence.findings if each.covariate.source in ("past", "past actions")]
    return Audit(
        rows=log.rows,
        steps=len(steps.s),
        episodes=notes.episodes,
        ended=notes.ended,
        gaps=notes.gaps,
        duplicates=notes.dropped.get("a duplicate", 0),
        pooled=not log.by_counts,
        states=int(left.sum()),
        actions=log.actions.size,
        pairs=len(steps.s) if log.states is None else int(np.count_nonzero(log.seen)),
        thin_share=thin_share,
        states_never_left=int((reached & ~left).sum()) * log.by_counts,
        unit=log.split.unit_name,
        units=int(log.split.unit.max()) + 1,
        clusters=list(evidence.clusters),
        adjusted_for=names(evidence.confounders),
        suspects=names(evidence.suspects),
        remembered=names(evidence.memory),
        memory_p=smallest(past) if past else None,
        control_p=_control(evidence),
        columns=log.columns.use().account()["columns"],
        dropped=notes.dropped,
        reading=notes.assumed,
        warnings=warnings,
    )


def names(findings: list[Finding]) -> list[str]:
    """Each once, with the clearest first."""
    ordered = sorted(findings, key=lambda each: max(each.action_p, each.result_p))
    return list(dict.fromkeys(each.covariate.name for each in ordered))


def _control(evidence: Evidence) -> float | None:
    """Whether the action predicts the negative control, beyond all that the evidence allows for."""
    log, steps = evidence.log, evidence.log.steps
    if steps.negative_control is None:
        return None
    usable = ~np.isnan(steps.negative_control)
    if not usable.any() or np.ptp(steps.negative_control[usable]) == 0:
        raise ProblemError("The negative control is the same in every row, or empty, so it can show nothing.")
    control, s = ranks(steps.negative_control), steps.s[usable]
    if evidence.pooled is None:
        control = control[usable] - cell_means(s, control[usable])[s]
    else:
        fitter = evidence.pooled.fitter
        control = (control - fitter.out_of_fold(fitter.regress(control, 1.0 * usable))[: len(control)])[usable]
    if steps.propensity is None:
        action = evidence.adjusted.action_residuals()[usable].astype(float)
    else:
        action = ((steps.a[:, None] == commonest(steps.a, FEWEST_STEPS)) / steps.propensity[:, None] - 1)[usable]
    in_each_state = group_effect(s, action * control[:, None]).tolist() if log.by_counts else []
    return smallest([*linear_effect(control, action).tolist(), *in_each_state])
