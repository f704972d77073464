"""Weighs the evidence for one policy. Where the log can be read in several ways, the gain must hold in all of them."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from tolman.core.arrays import Floats
from tolman.data.roles import option
from tolman.offline.audit import Audit
from tolman.offline.context import EPISODE
from tolman.offline.evidence import Evidence, GainEstimate, Target

MOST_UNSUPPORTED = 0.5
"""A pilot is ruled out if more than this share of the changes go where the log has no overlap."""

_PILOT_LEVEL, _PILOT_POWER = 0.95, 0.8
_UNMEASURED = GainEstimate(math.nan, -math.inf, math.inf, 0, 0, 0, 0, np.zeros(0), np.zeros(0), np.zeros(0), None)


class Estimates(NamedTuple):
    """The gain given the state and the time; with the past in the state; and allowing for the suspect columns."""

    main: GainEstimate
    with_past: GainEstimate | None
    with_suspects: GainEstimate | None

    @property
    def cautious(self) -> GainEstimate:
        """The least gain, with an interval that spans all the others."""
        made = [each for each in self if each is not None]
        lower, upper = min(each.lower for each in made), max(each.upper for each in made)
        return min(made, key=lambda each: each.gain)._replace(lower=lower, upper=upper, placebos=self.main.placebos)


def estimate(evidence: Evidence, target: Target, reference: Target) -> Estimates:
    return Estimates(
        evidence.measure(target, reference, evidence.adjusted),
        evidence.measure(target, reference, evidence.adjusted, with_past=True) if evidence.memory else None,
        evidence.measure(target, reference, evidence.with_suspects) if evidence.suspects else None,
    )


def judge(
    evidence: Evidence, checked: Audit, policy: Floats, baseline: Floats | None
) -> tuple[dict[str, Any], GainEstimate]:
    """The fields of an `Assessment`, and the estimate behind them."""
    objection: str | None
    doubt = ""
    log, reference = evidence.log, evidence.target(baseline)
    sign, base = -1 if log.minimize else 1, evidence.practice_value
    if not log.held_out.any():
        found, objection = _UNMEASURED, "No steps were held out, so there is no evidence of a gain."
    else:
        estimates = estimate(evidence, evidence.target(policy), reference)
        found, objection = estimates.cautious, _objection(estimates, checked, baseline is not None)
        doubt = _two_readings(estimates, checked.suspects)
        base += 0 if baseline is None else estimate(evidence, reference, evidence.practice).cautious.gain
    hidden = "" if log.unconfounded else " Only a randomised pilot can rule out hidden bias."
    fields: dict[str, Any] = {
        "verdict": "keep" if objection else "pilot",
        "reason": objection or f"The changes gain on held-out {plural(checked.unit)}.{doubt}{hidden}",
        "gain": found.gain,
        "gain_lower": found.lower,
        "gain_upper": found.upper,
        "value": sign * (base + found.gain),
        "practice_value": sign * evidence.practice_value,
        "baseline_value": None if baseline is None else sign * base,
        "placebos": found.placebos,
        "discount": evidence.discount if log.sequential else None,
        "minimize": log.minimize,
        "audit": checked,
        "log": log,
        "_evidence": evidence,
        "_reference": reference,
    }
    if not objection:
        bias = None if log.unconfounded or not found.exposure else found.gain / found.exposure
        fields |= {
            "pilot_episodes": _pilot_episodes(found, found.gain),
            "pilot_episodes_at_bound": _pilot_episodes(found, found.lower),
            "erasing_bias": bias,
            "erasing_bias_in_sd": bias / found.outcome_spread if bias and found.outcome_spread else None,
        }
    return fields, found


def plural(unit: str) -> str:
    plurals = {"stretch": "stretches", "episode": "episodes", "decision": "decisions", "period": "periods"}
    return plurals.get(unit, f"groups by {unit}")


def _objection(estimates: Estimates, checked: Audit, has_baseline: bool) -> str | None:
    main, with_past, with_suspects = estimates
    allowing = f", once {' and '.join(checked.adjusted_for)} are allowed for" if checked.adjusted_for else ""
    if checked.confounded:
        return "The action predicts the negative control, so past decisions used information that the log lacks."
    if main.lower == main.upper == 0:
        return f"There is no change from {'the baseline' if has_baseline else 'practice'} that the log supports."
    if main.unsupported > MOST_UNSUPPORTED:
        return f"{main.unsupported:.0%} of the changes go where the log has hardly tried them{allowing}."
    if with_suspects and _erases(with_suspects, main):
        return _naming(checked.suspects)
    if main.upper < 0:
        return f"The changes do harm on held-out {plural(checked.unit)}."
    if main.lower <= 0:
        return f"The held-out {plural(checked.unit)} do not show that the changes gain anything{allowing}."
    if with_past and with_past.lower <= 0:
        past = " and ".join(checked.remembered)
        return f"The result depends on {past}, which the state does not show, and the gain does not survive that."
    return None


def _erases(adjusted: GainEstimate, main: GainEstimate) -> bool:
    had_gain = main.lower > 0 or main.gain > max(adjusted.upper, 0)
    return had_gain and (adjusted.lower <= 0 or adjusted.unsupported > MOST_UNSUPPORTED)


def _two_readings(estimates: Estimates, suspects: list[str]) -> str:
    """Adjusting for a mediator hides the gain that passes through it, and no data tell that from a confounder."""
    (main, _, adjusted), columns = estimates, _columns_among(suspects)
    if adjusted is None or not columns or main.lower <= adjusted.gain <= main.upper:
        return ""
    return (
        f" The gain is {main.gain:.3g} if {' and '.join(map(repr, columns))} came after the decision, and "
        f"{adjusted.gain:.3g} if known before it. The lesser is used until you add that to the state, or name it with "
        f"{option('outcomes', ','.join(columns))}."
    )


def _columns_among(suspects: list[str]) -> list[str]:
    return [name for name in suspects if not name.startswith((EPISODE, "the order of"))]


def _naming(suspects: list[str]) -> str:
    columns = _columns_among(suspects)
    named = " and ".join(name if name not in columns else repr(name) for name in suspects)
    reason = f"The gain is gone after allowing for {named}, on which both the action and the result depend."
    if not columns:
        return f"{reason} If the actions were assigned at random, pass --randomized (randomized=True in Python)."
    return (
        f"{reason} Add to the state what was known before the decision, and name what came after it with "
        f"{option('outcomes', ','.join(columns))}."
    )


def _pilot_episodes(found: GainEstimate, gain: float) -> int:
    """For each of two arms, to confirm such a gain at the one-sided 5% level with a power of 80%."""
    return max(math.ceil((ndtri(_PILOT_LEVEL) + ndtri(_PILOT_POWER)) ** 2 * found.return_variance / gain**2), 10)
