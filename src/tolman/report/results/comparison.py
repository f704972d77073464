"""Describes a comparison of agents."""

import json
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from tolman.core.arrays import Floats, Ints
from tolman.experiments.comparison import Comparison
from tolman.experiments.statistics import interquartile_mean, with_interval
from tolman.report.page import Page
from tolman.report.wording import counted, figures, short
from tolman.report.writing import Summary

_MOST_NAMED = 3
_FEWEST_EPISODES = 10  # for a curve of their returns
_MEANING = {"policy_value": "the value of the final policy", "total_reward": "the total while learning"}


def summary(found: Comparison) -> Summary:
    failures = f", of which {found.failed:,} failed" * bool(found.failed)
    work = f"{counted(found.n_runs + found.fresh.height, 'run')} of {counted(found.steps, 'step')}{failures}."
    facts = {"Score": f"{_MEANING[found.metric]}: its interquartile mean over seeds, with a 95% interval"}
    for row in found.summary.iter_rows(named=True):
        score, lower, upper = (figures(row[name], 4) for name in ("score", "lower", "upper"))
        name = f"{row['problem']}, {row['agent']} {_settings_text(row['settings'])}".strip()
        facts[name] = "every run failed" if row["failed"] == row["seeds"] else f"{score} ({lower} to {upper})"
    if found.failed:
        facts["First failure"] = pl.concat([found.runs, found.fresh])["error"].drop_nulls()[0]
    if found.out:
        facts["Stored"] = f"in {found.out}; {found.computed:,} new"
    return " ".join([*_leaders(found.beats), work]), facts


def _leaders(beats: pl.DataFrame) -> list[str]:
    """On each problem, the agent that has the highest chance of beating its strongest competitor."""
    if beats.is_empty():
        return []
    closest = beats.sort("chance", maintain_order=True).unique(["problem", "agent"], keep="first", maintain_order=True)
    problems = beats["problem"].unique(maintain_order=True)
    leaders = [closest.filter(problem=problem).row(-1) for problem in problems]
    if len(leaders) > _MOST_NAMED:
        wins = Counter(agent for _, agent, _, chance in leaders if chance > 0.5).most_common()
        return [f"{agent} leads on {count:,} of {len(leaders):,} problems." for agent, count in wins[:_MOST_NAMED]]
    return [
        f"On {problem}, a run of {agent} beats one of {other} {chance:.0%} of the time."
        if chance > 0.5
        else f"On {problem}, no agent leads."
        for problem, agent, other, chance in leaders
    ]


def _settings_text(settings: str) -> str:
    return " ".join(f"{name}={value}" for name, value in json.loads(settings).items())


def _readable(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(settings=pl.Series(map(_settings_text, table["settings"]), dtype=pl.String))


def page(found: Comparison) -> Page:
    seeds = f"{found.runs['seed'].min()!s} to {found.runs['seed'].max()!s}"
    made = Page("Comparing agents", *summary(found), {"steps": found.steps, "seeds": seeds, "metric": found.metric})
    if found.fresh.height:
        made.text(
            "Where several settings were tried, the best were run again on fresh seeds, and only those runs count."
        )
    for (problem,), rows in found.summary.group_by("problem", maintain_order=True):
        made.heading(f"{problem}, at discount {found.runs.filter(problem=problem)['discount'][0]:g}")
        made.picture(
            _draw(rows, found.scored.filter(problem=problem), found.metric),
            "Left: the score of each seed, and their interquartile mean with its interval. "
            "Right: learning curves, with the same statistics and colours.",
        )
        regret = " Regret is exact: the sum over a run's steps of V*(s) − Q*(s, a)." * (rows["mean_regret"].count() > 0)
        best = _readable(rows).select(name for name in rows.columns[1:] if rows[name].count())
        made.table(best, f"Each agent at its best settings.{regret}")
        if (beats := found.beats.filter(problem=problem)).height:
            table = beats.with_columns(pl.col("chance").round(2), other="over " + pl.col("other"))
            made.table(
                table.pivot("other", index="agent", values="chance", sort_columns=True),
                "The chance that a run of one agent does better than a run of another.",
            )
    if found.fresh.height:
        tried = found.runs.group_by("problem", "agent", "settings", maintain_order=True).agg(found.metric)
        scores = [
            interquartile_mean(each.to_numpy()) if each.count() == len(each) else None for each in tried[found.metric]
        ]
        tried = tried.with_columns(pl.Series(found.metric, scores, pl.Float64))
        made.heading("Every setting tried")
        made.table(_readable(tried), "Interquartile means on the first seeds. Empty where a run failed.")
    if found.failed:
        made.heading("Failures")
        failures = _readable(pl.concat([found.runs, found.fresh]).drop_nulls("error"))
        made.table(failures.select("problem", "agent", "settings", "seed", "error"), "Each counts as the worst score.")
    return made


def _draw(rows: pl.DataFrame, runs: pl.DataFrame, metric: str) -> Any:
    from tolman.report.style import GREY, count_along, figure

    made, (scores, curves) = figure(1, 2, height=max(3.4, 1 + 0.3 * rows.height))
    episodic = bool((runs["episodes"] >= _FEWEST_EPISODES).all())
    for k, row in enumerate(rows.iter_rows(named=True)):
        own, colour = runs.filter(agent=row["agent"]), f"C{k}"
        if not own.height:
            continue
        scores.plot(own[metric], k + np.linspace(0.15, 0.35, own.height), ".", color=colour, alpha=0.4, markersize=4)
        scores.plot([row["lower"], row["upper"]], [k, k], color=colour, linewidth=3)
        scores.plot(row["score"], k, "o", color=colour)
        steps = own["curve_steps"][0].to_numpy()
        rates = np.array([_curve(run, steps, episodic) for run in own.head(200).iter_rows(named=True)])
        middle, lower, upper = np.array([with_interval(column) for column in rates.T]).T
        curves.plot(steps, middle, color=colour, marker=".")
        curves.fill_between(steps, lower, upper, color=colour, alpha=0.2, linewidth=0)
    if metric == "policy_value" and rows["optimum"].count():
        scores.axvline(rows["optimum"][0], color=GREY, linestyle="--", label="optimum")
        scores.legend(loc="lower left", bbox_to_anchor=(0, 1))
    scores.set(xlabel=_MEANING[metric], ylim=(rows.height - 0.4, -0.4))
    scores.locator_params(axis="x", nbins=5)
    scores.set_yticks(range(rows.height), [short(agent) for agent in rows["agent"]])
    curves.set_ylabel(f"reward or cost per {'episode' if episodic else 'step'}")
    count_along(curves, "steps", log=True)
    return made


def _curve(run: dict[str, Any], steps: Ints, episodic: bool) -> Floats:
    """The learning curve at `steps`: the mean return per episode if `episodic`, and else the mean reward per step."""
    at, returns = np.array(run["curve_steps"]), np.array(run["curve_return"], float)
    if episodic:
        return np.asarray(np.interp(steps, at[np.isfinite(returns)], returns[np.isfinite(returns)]))
    totals = np.interp(steps, [0, *at], [0, *run["curve_total"]])
    return np.asarray(np.diff(totals, prepend=0) / np.diff(steps, prepend=0))
