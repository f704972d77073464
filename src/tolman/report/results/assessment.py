"""Describes a policy's gain on a log: its rules, the gain, each single action, the checks, assumptions and pilot."""

import math

import polars as pl

from tolman.offline.adjustment import FEWEST_STEPS
from tolman.offline.audit import Audit
from tolman.offline.results import Assessment, Improvement
from tolman.report.gains import draw_intervals, draw_placebos
from tolman.report.page import MOST_ROWS, Page
from tolman.report.wording import counted, figures, short, some
from tolman.report.writing import Summary

_MOST_SHOWN, _FEW_SHOWN = 16, 5
_MOST_DRAWN = 12


def summary(found: Assessment) -> Summary:
    headline, facts = verdict(found)
    rules, kind = _rules(found), "Rejected rule" if _is_rejected(found) else "Rule"
    shown = rules if rules.height <= _MOST_SHOWN else rules.head(_FEW_SHOWN)
    listed = {f"{kind} {k + 1}": _rule_line(row) for k, row in enumerate(shown.rows())}
    if rules.height > shown.height:
        listed["Other rules"] = f"{rules.height - shown.height:,} more"
    return headline, listed | facts | log_facts(found)


def page(found: Assessment) -> Page:
    made = new_page(found, "Improving on" if isinstance(found, Improvement) else "Scoring a policy on")
    made.heading("The rejected proposal" if _is_rejected(found) else "The rules")
    if (rules := _rules(found)).is_empty():
        made.text("None. Current practice goes on in every state.")
    else:
        shown = _rounded(rules.head(MOST_ROWS)).with_columns(share=_percent(rules["share"].head(MOST_ROWS)))
        caption = (
            "Where no rule applies, practice goes on. Steps are those of the whole log that a rule covers, and "
            "action_steps those of them that took its action. Gain is the rule's part of the held-out gain."
        )
        made.table(shown, caption, rules.height)
    return with_evidence(made, found)


def new_page(found: Assessment, title: str) -> Page:
    discount = {} if found.discount is None else {"discount": found.discount}
    made = Page(f"{title} {found.log.name}", *verdict(found), {"log": found.log.name} | discount | found.settings)
    if found.audit.warnings:
        made.bullets(found.audit.warnings)
    return made


def with_evidence(made: Page, found: Assessment) -> Page:
    if found.log.held_out.any():
        made.heading("The gain, beside each single action")
        actions = found.actions
        names = [short(", ".join(map(str, row[:-6]))) for row in actions.head(_MOST_DRAWN).rows()]
        rows = [(f"always {name}", row[-4], row[-3], row[-2]) for name, row in zip(names, actions.rows(), strict=False)]
        own = "the rejected proposal" if _is_rejected(found) else "the policy"
        picture = draw_intervals(
            [(own, *_measured(found)), *rows], f"gain over {_reference(found)}", found.verdict == "pilot"
        )
        made.picture(picture, f"Measured on the {found.log.held_out.mean():.0%} of the log that was held out.")
        caption = "Unsupported is the share of an action's changes where the log has no overlap. They count as no gain."
        made.table(_rounded(actions).with_columns(unsupported=_percent(actions["unsupported"])), caption)
    made.heading("The checks")
    made.bullets(_checks(found))
    if found.placebos is not None:
        made.picture(draw_placebos(found.placebos.scores), "Placebos to the right of the line would have passed.")
    made.heading("The audit")
    made.bullets(_audit(found.audit))
    made.heading("The assumptions")
    made.bullets(_assumptions(found))
    made.heading("The pilot")
    made.text(_pilot(found))
    return made


def verdict(found: Assessment) -> Summary:
    what, each = "cost" if found.minimize else "reward", "an episode" if found.log.sequential else "a decision"
    headline = f"{'Run a pilot' if found.verdict == 'pilot' else 'Keep current practice'}. {found.reason}"
    gain, lower, upper = _measured(found)
    columns = found.candidate_columns if isinstance(found, Improvement) else found.rule_columns
    facts = {"Columns that matter": some(columns, len(columns))} if columns and len(found.log.variables) > 1 else {}
    facts["Verdict"] = found.verdict
    if (lower or upper) and not math.isnan(gain):
        amount = f"{figures(gain, 3)} {each} over {_reference(found)}, in {what}{' saved' * found.minimize}"
        ends = f"from {figures(lower, 3)} to {figures(upper, 3)}, each end with 95% confidence"
        interval = ends if math.isfinite(upper - lower) else "no bound can be had"
        trust = " if there were no hidden bias" * found.audit.confounded
        facts["Rejected gain" if _is_rejected(found) else "Gain"] = f"{amount}; {interval}{trust}"
    discount = "" if found.discount is None else f", at discount {found.discount:g}"
    facts["Practice"] = f"a {what} of {figures(found.practice_value, 4)} {each}{discount}"
    if found.baseline_value is not None:
        facts["Baseline"] = f"a {what} of {figures(found.baseline_value, 4)} {each}"
    if allowed := found.audit.adjusted_for + found.audit.remembered + found.audit.suspects:
        facts["Allowed for"] = ", ".join(dict.fromkeys(allowed))
    if (placebos := found.placebos) is not None:
        widened = f", so the interval was widened by {placebos.widening - 1:.0%}" * (placebos.widening >= 1.005)
        facts["Placebos"] = f"{placebos.false_pilots} of {placebos.runs} passed the same bound{widened}"
    if found.verdict == "pilot":
        facts["Pilot"] = f"{found.pilot_episodes:,} {_cases(found)} in each of two arms"
    if found.erasing_bias:
        facts["Hidden bias"] = f"{_bias(found)} in each changed decision would erase the gain"
    return headline, facts


def log_facts(found: Assessment) -> dict[str, str]:
    facts = {"Log": _extent(found.audit)}
    facts |= {"Dropped": _dropped(found.audit)} if found.audit.dropped else {}
    return facts | {f"Warning {k + 1}": text for k, text in enumerate(found.audit.warnings)}


def _is_rejected(found: Assessment) -> bool:
    return isinstance(found, Improvement) and found.verdict == "keep"


def _rules(found: Assessment) -> pl.DataFrame:
    return found.candidate_rules if isinstance(found, Improvement) else found.rules


def _measured(found: Assessment) -> tuple[float, float, float]:
    if isinstance(found, Improvement):
        return found.candidate_gain, found.candidate_gain_lower, found.candidate_gain_upper
    return found.gain, found.gain_lower, found.gain_upper


def _rule_line(row: tuple[object, ...]) -> str:
    when, *action, _, share, taken, gain = row
    assert isinstance(gain, float)
    return (
        f"{when} → {', '.join(map(str, action))} ({share:.0%} of steps, tried {taken:,} times, gain {figures(gain, 2)})"
    )


def _rounded(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col("^gain.*$").round_sig_figs(3), pl.col("^value$").round_sig_figs(4))


def _percent(shares: pl.Series) -> pl.Series:
    return pl.Series([f"{share:.0%}" for share in shares])


def _reference(found: Assessment) -> str:
    return "practice" if found.baseline_value is None else "the baseline"


def _cases(found: Assessment) -> str:
    return "episodes" if found.log.sequential else "decisions"


def _bias(found: Assessment) -> str:
    spread = f" ({figures(found.erasing_bias_in_sd, 2)} standard deviations)" if found.erasing_bias_in_sd else ""
    return figures(found.erasing_bias or 0, 2) + spread


def _extent(audit: Audit) -> str:
    if audit.ended >= audit.steps:
        return counted(audit.steps, "single decision")
    return f"{counted(audit.steps, 'step')} in {counted(audit.episodes, 'episode')}, of which {audit.ended:,} ended"


def _dropped(audit: Audit) -> str:
    return "; ".join(f"{counted(count, 'row')}: {cause}" for cause, count in audit.dropped.items())


def _checks(found: Assessment) -> list[str]:
    audit = found.audit
    lines = [
        f"The log was split at random by {audit.unit}, of which it has {audit.units:,}. Standard errors are clustered "
        f"by {' and by '.join(audit.clusters)}."
    ]
    if audit.adjusted_for:
        lines.append(f"The action depends on {', '.join(audit.adjusted_for)}. Only steps alike in that are compared.")
    elif found.log.time is not None or found.log.sequential:
        lines.append("Neither the time nor the past is seen to predict the action beyond the state.")
    if audit.remembered:
        lines.append(
            f"The result depends on {' and '.join(audit.remembered)}, so the gain was measured given that too."
        )
    if audit.suspects:
        lines.append(
            f"Both the action and the result depend on {', '.join(audit.suspects)}. The gain is the lesser of those "
            "with and without allowing for that, and the interval spans both."
        )
    elif found.log.others and not found.log.unconfounded:
        lines.append("No column outside the state is seen to predict both the action and the result.")
    if audit.control_p is not None:
        verb = "predicts" if audit.confounded else "is not seen to predict"
        lines.append(f"The action {verb} the negative control (p = {max(audit.control_p, 1e-300):.2g}).")
    if found.placebos is not None:
        lines.append(
            f"In {found.placebos.runs} placebos the actions were moved to other steps, where they can gain nothing. "
            f"{found.placebos.false_pilots} passed the bound; if over one in 20 do, on either side, it is widened."
        )
    return lines


def _audit(audit: Audit) -> list[str]:
    lines = [f"{counted(audit.rows, 'row')} gave {_extent(audit)}.", *audit.reading]
    lines.append(f"Dropped: {_dropped(audit)}." if audit.dropped else "No row was dropped.")
    if audit.gaps or audit.duplicates:
        lines.append(f"Episodes have {counted(audit.gaps, 'gap')} and {counted(audit.duplicates, 'duplicate row')}.")
    if audit.pooled:
        lines.append("States were pooled by boosted trees.")
    else:
        lines.append(
            f"Of the {audit.states * audit.actions:,} combinations of state and action, {audit.pairs:,} were seen. "
            f"Those seen under {FEWEST_STEPS} times hold {audit.thin_share:.1%} of the steps."
        )
    if audit.states_never_left:
        lines.append(f"Seen only at a cut-off, and so valued cautiously: {counted(audit.states_never_left, 'state')}.")
    return lines


def _assumptions(found: Assessment) -> list[str]:
    if found.log.steps.propensity is not None:
        lines = ["The propensities are the true chances of the logged actions."]
    elif found.log.randomized:
        lines = ["The actions were assigned at random."]
    else:
        lines = ["Past decisions used nothing that bears on the outcome beyond what is logged. No log can show that."]
    if found.erasing_bias:
        lines.append(
            f"The gain is gone if a changed action, taken where practice would not have taken it, turns out worse than "
            f"the log shows by {_bias(found)}."
        )
    if found.discount is None:
        return [*lines, "Decisions do not affect one another, and new cases are like the logged ones."]
    return [
        *lines,
        "The state, with what was allowed for, holds all that matters of the past.",
        "Episodes do not affect one another, new ones start as the logged ones did, and a cut-off is not an outcome.",
        f"Value is the total at discount {found.discount:g}, with no time limit.",
    ]


def _pilot(found: Assessment) -> str:
    if found.verdict == "keep":
        advice = "" if found.log.unconfounded else ", and choose some of their actions at random"
        return f"None is called for. To learn more, log more {_cases(found)}{advice}."
    return (
        f"Assign {_cases(found)} at random, half to the changes and half to {_reference(found)}, and compare their "
        f"{'discounted totals' if found.log.sequential else 'results'}. {found.pilot_episodes:,} in each arm confirm a "
        f"gain of {figures(found.gain, 3)} at the one-sided 5% level, four times in five. To confirm as little as "
        f"{figures(found.gain_lower, 3)} takes {found.pilot_episodes_at_bound:,} in each."
    )
