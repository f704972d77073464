"""The folder of results. Each batch is a Parquet file of its own, written whole or not at all."""

import uuid
import warnings
from pathlib import Path
from typing import Any

import polars as pl

from tolman.core.errors import FileError
from tolman.core.export import write_table
from tolman.core.files import replacing
from tolman.experiments.jobs import Job

SCHEMA = pl.Schema(
    {
        "problem": pl.String(),
        "agent": pl.String(),
        "settings": pl.String(),
        "seed": pl.Int64(),
        "steps": pl.Int64(),
        "discount": pl.Float64(),
        "time_limit": pl.Int64(),
        "total_reward": pl.Float64(),
        "episodes": pl.Int64(),
        "policy_value": pl.Float64(),
        "optimal_value": pl.Float64(),
        "regret": pl.Float64(),
        "curve_steps": pl.List(pl.Int64),
        "curve_total": pl.List(pl.Float64),
        "curve_return": pl.List(pl.Float64),
        "error": pl.String(),
    }
)


class ResultStore:
    """With no folder, results are kept in memory only. `command` is a digest of what was asked."""

    def __init__(self, folder: Path | None, command: str, reuse: bool) -> None:
        self.folder, self.command, self.reuse = folder, command, reuse
        self._markers: list[Path] = []
        if folder is not None:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise FileError(f"Cannot make the folder {folder}: {error.strerror}.") from None

    def finished(self, job: Job) -> pl.DataFrame:
        """The job's stored runs. Those of another version move to _superseded, and failed ones are deleted."""
        frames = [SCHEMA.to_frame()]
        if self.folder is None:
            return frames[0]
        superseded = self.folder / "_superseded"
        if job.unknown_input:
            self._begin_or_resume(job, self.folder, superseded)
        for path in [*self.folder.glob(f"{job.key}-*.parquet"), *superseded.glob(f"{job.key}-*.parquet")]:
            if path.stem.endswith("-failed"):
                path.unlink()
            elif path.name.startswith(f"{job.key}-{job.version}-"):
                frames.append(_read(path.replace(self.folder / path.name)))
            else:
                superseded.mkdir(exist_ok=True)
                path.replace(superseded / path.name)
        return pl.concat(frames).unique(["settings", "seed"])

    def _begin_or_resume(self, job: Job, folder: Path, superseded: Path) -> None:
        """Results that may be out of date are set aside for good, unless the user vouches for them.

        A marker stands while the command is unfinished, so that the same command goes on from its own results.
        """
        marker, stem = folder / f".{job.key}.unfinished", f"{job.key}-{job.version}-"
        self._markers.append(marker)
        content = f"{self.command} {job.version}".encode()
        if not self.reuse and not (marker.exists() and marker.read_bytes() == content):
            if doubtful := [*folder.glob(f"{stem}*.parquet"), *superseded.glob(f"{stem}*.parquet")]:
                superseded.mkdir(exist_ok=True)
                warnings.warn(
                    f"{job.agent_spec.name} on {job.problem_spec.name} is run again, since it uses "
                    f"{job.unknown_input}, whose inputs may have changed. If not, pass reuse=True or --reuse.",
                    stacklevel=5,
                )
            for path in doubtful:
                path.replace(superseded / f"unverified-{path.name}")
        with replacing(marker) as file:
            file.write(content)

    def close(self) -> None:
        """The command has finished."""
        for marker in self._markers:
            marker.unlink(missing_ok=True)

    def add(self, job: Job, rows: list[dict[str, Any]]) -> pl.DataFrame:
        shared: dict[str, Any] = {"problem": job.problem_spec.name, "agent": job.agent_spec.name}
        shared |= {"steps": job.steps, "discount": job.discount, "time_limit": job.time_limit}
        frame = pl.DataFrame([shared | row for row in rows], SCHEMA)
        if self.folder is not None:
            stem, failed = f"{job.key}-{job.version}-{uuid.uuid4().hex[:12]}", pl.col("error").is_not_null()
            for name, part in (stem, frame.filter(~failed)), (f"{stem}-failed", frame.filter(failed)):
                if part.height:
                    write_table(self.folder / f"{name}.parquet", part)
        return frame


def _read(path: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(path.read_bytes()).select(SCHEMA.names())
    except (pl.exceptions.PolarsError, OSError) as error:
        raise FileError(f"{path} is damaged ({error}). Delete it, and its runs will be done again.") from None
