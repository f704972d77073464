"""Reading a large CSV into a model, beside `polars.read_csv`.

python -m benchmarks.tables [--rows N]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import tolman
from benchmarks.timing import race, table, versions


def model(n_rows, n_actions=4, branching=5):
    rng, k = np.random.default_rng(0), np.arange(n_rows)
    chances = rng.random((n_rows // branching, branching))
    return pl.DataFrame(
        {
            "state": k // (n_actions * branching),
            "action": k // branching % n_actions,
            "next_state": rng.integers(n_rows // (n_actions * branching), size=n_rows),
            "probability": (chances / chances.sum(axis=1, keepdims=True)).ravel(),
            "reward": rng.normal(size=n_rows).round(4),
        }
    )


FORMS = {
    "numbers": lambda rows: rows,
    "numbers, rows shuffled": lambda rows: rows.sample(fraction=1, shuffle=True, seed=0),
    "text labels": lambda rows: rows.with_columns(
        ("s" + pl.col("state", "next_state", "action").cast(pl.String)).name.keep()
    ),
}


def measured(n_rows, path):
    rows = model(n_rows)
    for form, change in FORMS.items():
        change(rows).write_csv(path)
        peer, ours = race(
            {"polars": lambda: len(pl.read_csv(path)), "tolman": lambda: tolman.load(path).n_states}, 3
        ).values()
        yield form, ours.result, peer.wall, ours.wall, ours.wall / peer.wall, ours.cpu / peer.cpu


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    versions("polars")
    with tempfile.TemporaryDirectory() as folder:
        header = ["File", "States", "read_csv (s)", "load (s)", "Ratio", "Ratio of CPU time"]
        table(header, measured(parser.parse_args().rows, Path(folder) / "model.csv"))
