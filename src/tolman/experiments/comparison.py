"""`compare`: problems × agents × settings × seeds."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from tolman.core.arrays import Floats, require_memory
from tolman.core.columns import column_account
from tolman.core.errors import SettingError, TolmanError, flag, pick, whole
from tolman.core.files import PathLike
from tolman.core.progress import progress
from tolman.core.records import Record
from tolman.experiments.dispatch import dispatch
from tolman.experiments.fingerprints import digest
from tolman.experiments.jobs import Grid, Job, make_jobs, settings_key
from tolman.experiments.statistics import interquartile_mean, probability_of_improvement, with_interval
from tolman.experiments.store import ResultStore
from tolman.experiments.worker import RunRequest
from tolman.problems.problem import ProblemLike

FRESH_SEED_OFFSET = 10**9
"""Added to the seeds on which the best settings are scored again."""

_METRICS = ("policy_value", "total_reward")

AgentLike: TypeAlias = str | Callable[..., Any]
ProblemEntry: TypeAlias = ProblemLike | tuple[ProblemLike, Mapping[str, Any]] | Mapping[str, Any]
AgentEntry: TypeAlias = AgentLike | tuple[AgentLike, Mapping[str, Any]] | Mapping[str, Any]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Record):
    """The result of `compare`.

    The best of several noisy scores is biased upward. So where an agent had a grid of settings, the best ones were run
    again on new seeds, and `summary` and `beats` use only those runs. A run that failed ranks last.

    Attributes
    ----------
    summary
        A row for each agent on each problem, at its best `settings`: the interquartile mean `score` over seeds, the
        `lower` and `upper` ends of its 95% bootstrap interval, and given a model the `optimum` and `mean_regret`.
    beats
        For each `problem`, the `chance` that a run of `agent` does better than a run of `other`.
    runs
        A row for each problem, agent, choice of settings and seed.
    fresh
        The runs of the best settings on new seeds. It is empty if no agent had a grid.
    scored
        The runs that `summary` is based on, without those that failed.
    metric, steps, out
        As given to `compare`.
    n_runs
        The number of rows in `runs`.
    computed
        How many runs were done now, and not found in `out`.
    failed
        How many runs raised an error, which is in their `error` column.
    columns, unused_columns
        Of the problems that were read from tables, the columns of each role and those that played no part.
    """

    metric: str
    steps: int
    n_runs: int
    computed: int
    failed: int
    out: str | None
    runs: pl.DataFrame
    fresh: pl.DataFrame
    scored: pl.DataFrame
    summary: pl.DataFrame
    beats: pl.DataFrame
    columns: str | None = None
    unused_columns: str | None = None


def compare(
    problems: ProblemEntry | Sequence[ProblemEntry],
    agents: AgentEntry | Sequence[AgentEntry],
    *,
    seeds: int | Iterable[int] = 30,
    steps: int = 10**6,
    out: PathLike | None = None,
    reuse: bool = False,
    seed: int = 0,
    discount: float | None = None,
    time_limit: int | None = None,
    metric: str = "policy_value",
    workers: int | None = None,
    cluster: str | None = None,
) -> Comparison:
    """Train every agent on every problem from many seeds, and say which agent is better.

    Parameters
    ----------
    problems
        One problem, a list of them, or a mapping from labels to them. Each is what `train` takes, or a pair of that and
        its options, such as `("forest", {"size": 10})`, or a mapping with a `name`, options and perhaps a `label`.
    agents
        Agents in the same forms, with their settings. A list of values is a grid: `("sarsa", {"lam": [0, 0.9]})`.
    seeds
        How many seeds to run, or the seeds themselves.
    steps
        The steps of each run.
    out
        A folder for the results. Runs that are already in it, and can be shown to be current, are not repeated.
    reuse
        Your word that the files and other inputs which a simulator reads are unchanged, so that its runs count too.
    seed
        The first seed, if `seeds` is a count.
    discount
        By default each problem's own, or else 0.99.
    time_limit
        The most steps in an episode. By default each problem's own.
    metric
        "policy_value", the value of the final policy, or "total_reward", the reward earned while learning.
    workers
        The number of local processes. By default one for each core.
    cluster
        The address of a Dask scheduler to run on instead.

    Returns
    -------
    Comparison
        The summary for each agent and problem, and every run.

    Examples
    --------
    >>> found = tolman.compare("cliff", ["q-learning", "sarsa"], seeds=3, steps=2000, workers=1)
    >>> found.summary["agent"].to_list(), found.n_runs
    (['q-learning', 'sarsa'], 6)
    """
    pick("metric", metric, dict.fromkeys(_METRICS))
    steps, workers = whole("steps", steps, 1), None if workers is None else whole("workers", workers, 1, 1024)
    jobs, numbers = make_jobs(problems, agents, steps, discount, time_limit), _seeds(seeds, whole("seed", seed))
    require_memory("This many runs", 2000 * len(numbers) * sum(len(job.agent_spec.grid) for job in jobs))
    if not isinstance(out, str | os.PathLike | None):
        raise SettingError(f"out must be the name of a folder, not {out!r}.")
    folder = None if out is None else Path(out).expanduser()
    grids = {job: job.agent_spec.grid for job in jobs}
    command = digest(numbers, metric, [(job.key, [*map(settings_key, grid)]) for job, grid in grids.items()])
    store = ResultStore(folder, command, flag("reuse", reuse))
    runs, computed = _complete(grids, numbers, store, workers, cluster)

    if all(frame["error"].count() == frame.height for frame in runs.values()):
        raise TolmanError(f"Every run failed. The first said: {runs[jobs[0]]['error'][0]}")

    best = {job: _best_settings(job, runs[job], metric) for job in jobs if len(grids[job]) > 1}
    fresh_store = ResultStore(folder / "_fresh" if folder and best else None, command, store.reuse)
    fresh, more = _complete(best, [FRESH_SEED_OFFSET + number for number in numbers], fresh_store, workers, cluster)
    store.close()
    fresh_store.close()
    scored = {job: fresh.get(job, runs[job]) for job in jobs}

    all_runs, all_fresh = pl.concat(runs.values()), pl.concat([runs[jobs[0]].clear(), *fresh.values()])
    counts = all_runs.height, computed + more, all_runs["error"].count() + all_fresh["error"].count()
    tables = pl.concat(scored.values()).drop_nulls(metric), _summary(scored, metric), _beats(scored, metric)
    stored = None if out is None else str(out)
    return Comparison(metric, steps, *counts, stored, all_runs, all_fresh, *tables, **_column_accounts(jobs))


def _column_accounts(jobs: list[Job]) -> dict[str, Any]:
    """Among several problems, each table's account follows its name."""
    accounts = {job.problem_spec.name: column_account(job.problem_spec.problem) for job in jobs}
    if len(accounts) == 1:
        return accounts.popitem()[1]
    keys = {key for account in accounts.values() for key in account}
    return {key: ". ".join(f"{name}: {own[key]}" for name, own in accounts.items() if own.get(key)) for key in keys}


def _seeds(seeds: int | Iterable[int], first: int) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(first, first + whole("seeds", seeds, 1, 10**7)))
    if first:
        raise SettingError("seed is the first of a count of seeds, so it cannot go with a list of them.")
    if not (numbers := sorted({whole("A seed", number, 0, FRESH_SEED_OFFSET - 1) for number in seeds})):
        raise SettingError("seeds is empty.")
    return numbers


def _complete(
    grids: dict[Job, Grid], seeds: list[int], store: ResultStore, workers: int | None, cluster: str | None
) -> tuple[dict[Job, pl.DataFrame], int]:
    """Do the runs that the store lacks. Returns each job's runs, sorted, and how many were done now."""
    frames, missing = {}, {}
    for job, grid in grids.items():
        wanted = {settings_key(settings): settings for settings in grid}
        stored = store.finished(job).filter(pl.col("settings").is_in(list(wanted)), pl.col("seed").is_in(seeds))
        have, frames[job] = set(stored.select("settings", "seed").iter_rows()), [stored]
        missing[job] = [RunRequest(wanted[text], seed) for seed in seeds for text in wanted if (text, seed) not in have]
    total, done = sum(map(len, missing.values())), 0
    with progress("Comparing", total) as show:

        def record(job: Job, rows: list[dict[str, Any]]) -> None:
            nonlocal done
            frames[job].append(store.add(job, rows))
            show(done := done + len(rows))

        dispatch(missing, record, workers, cluster)
    return {job: pl.concat(parts).sort("settings", "seed") for job, parts in frames.items()}, total


def _sign(job: Job) -> int:
    return -1 if getattr(job.problem_spec.problem, "minimize", False) else 1


def _signed_scores(job: Job, runs: pl.DataFrame, metric: str) -> Floats:
    """Scores for which higher is better. A run that failed is worst."""
    return (_sign(job) * runs[metric]).fill_nan(None).fill_null(float("-inf")).to_numpy()


def _best_settings(job: Job, runs: pl.DataFrame, metric: str) -> Grid:
    scores = {key: _signed_scores(job, own, metric) for (key,), own in runs.group_by("settings")}
    return [max(job.agent_spec.grid, key=lambda settings: float(interquartile_mean(scores[settings_key(settings)])))]


def _summary(scored: dict[Job, pl.DataFrame], metric: str) -> pl.DataFrame:
    rows = []
    for job, runs in scored.items():
        score, *ends = (_sign(job) * x for x in with_interval(_signed_scores(job, runs, metric)))
        row = runs.select("problem", "agent", "settings").row(0, named=True)
        row |= {"seeds": runs.height, "failed": runs["error"].count(), "score": score}
        row |= {"lower": min(ends), "upper": max(ends)}
        rows.append(row | {"optimum": runs["optimal_value"].max(), "mean_regret": runs["regret"].mean()})
    return pl.DataFrame(rows, infer_schema_length=None)


def _beats(scored: dict[Job, pl.DataFrame], metric: str) -> pl.DataFrame:
    """For each ordered pair of agents on a problem, the chance that a run of the first does better."""
    scores = {job: _signed_scores(job, runs, metric) for job, runs in scored.items()}
    rows = []
    for one, other in itertools.permutations(scores, 2):
        if one.problem_spec is other.problem_spec:
            chance = probability_of_improvement(scores[one], scores[other])
            rows.append((one.problem_spec.name, one.agent_spec.name, other.agent_spec.name, chance))
    return pl.DataFrame(rows, ["problem", "agent", "other", "chance"], orient="row")
