"""`improve` against the exact truth, on real logs, and beside `polars.read_csv`.

python -m benchmarks.logs truth [--seeds N]
python -m benchmarks.logs bins [--seeds N]
python -m benchmarks.logs real --data FOLDER
python -m benchmarks.logs speed
"""

import argparse
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import tolman
from benchmarks import practices
from benchmarks.timing import race, table, versions

UNTUNED = 5000
"""The first seed. The method's constants were chosen on lower ones."""

CASES = {
    "ICU-Sepsis": (practices.sepsis, (1_000, 10_000, 100_000)),
    "maintenance": (practices.maintenance, (5, 30, 300)),
    "shop": (practices.shop, (100, 1_000, 10_000)),
    "experts": (practices.experts, (200, 2_000, 20_000)),
    "shortcuts": (practices.shortcuts, (200, 1_000, 10_000)),
    "indifferent": (practices.indifferent, (100, 1_000, 10_000)),
}


BINNED = {"clinic": (1_000, 20_000), "maintenance": (5, 30, 300), "shop": (100, 1_000, 10_000)}


def run(problem, usual, episodes, seed, bins=None):
    """The true gain, whether the bound held, and whether the verdict was pilot."""
    found = tolman.improve(problem.log(episodes, seed), discount=problem.discount, seed=seed, bins=bins)
    gain = problem.value(found.policy) - usual if found.verdict == "pilot" else 0.0
    proposed = problem.value(found.candidate) - usual
    pilot = found.verdict == "pilot"
    return gain, pilot, found.gain_lower <= gain, found.candidate_gain_lower <= proposed + 1e-9, pilot and gain < 0


def truth(seeds, names):
    runs = []
    for name in names:
        make, sizes = CASES[name]
        usual = (problem := make()).value()
        for episodes in sizes:
            runs += (batch := [run(problem, usual, episodes, seed) for seed in range(UNTUNED, UNTUNED + seeds)])
            gain, *counts = np.sum(batch, axis=0)
            values = np.array([usual, usual + gain / seeds]) * (-1 if problem.costs else 1)
            yield name, f"{episodes:,}", *(f"{value:.4g}" for value in values), seeds, *map(int, counts)
    yield "All", "", "", "", len(runs), *map(int, np.sum(runs, axis=0)[1:])


def binned(seeds):
    """The same, with states grouped more coarsely than they should be."""
    for name, sizes in BINNED.items():
        usual = (problem := getattr(practices, name)()).value()
        for bins in 2, 3, 5:
            runs = [run(problem, usual, n, seed, bins) for n in sizes for seed in range(UNTUNED, UNTUNED + seeds)]
            _, pilots, held, _, harmful = np.sum(runs, axis=0).astype(int)
            yield name, bins, len(runs), pilots, held, harmful


LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def play(policy):
    """X's exact mean result against random replies, and the illegal moves met. With no advice X moves at random."""
    illegal = set()

    @functools.cache
    def worth(board, mover):
        for mark, result in (("X", 1), ("B", -1)):
            if any(all(board[k] == mark for k in line) for line in LINES):
                return result
        moves = [k for k in range(9) if board[k] == "."]
        if moves and mover == "X" and (action := policy(board)) is not None:
            illegal.update({board} if int(action[1]) - 1 not in moves else ())
            moves = [int(action[1]) - 1]
        other = "B" if mover == "X" else "X"
        return np.mean([worth(board[:k] + mover + board[k + 1 :], other) for k in moves]) if moves else 0

    return worth("." * 9, "X"), len(illegal)


def real(data, seeds):
    def row(name, path, note=lambda found: "", **options):
        found = [tolman.improve(data / path, seed=seed, **options) for seed in range(seeds)]
        pilots = f"{sum(each.verdict == 'pilot' for each in found)} of {seeds}"
        return name, pilots, *np.mean([(each.gain, each.gain_lower) for each in found], axis=0).tolist(), note(found)

    def in_play(found):
        results, illegal = zip(*(play(each.policy) for each in found), strict=True)
        return f"true gain {np.mean(results) - play(lambda _: None)[0]:.3f}; {sum(illegal)} illegal moves"

    def replacements(found):
        bins = [state for each in found for state in range(200) if each.candidate(state) == 1]
        return f"{sum(state < 24 for state in bins)} replacements proposed below bin 24"

    def control(found):
        return f"control p = {found[0].audit.control_p:.2g}"

    sales = {"discount": 0.9, "negative_control": "min(stock + order - next_stock, stock)"}
    yield row("Tic-tac-toe", "tictactoe/tictactoe.csv.gz", in_play, discount=1)
    yield row("Inventory, ordinary", "inventory/ordinary.csv", control, **sales)
    yield row("Inventory, hidden signal", "inventory/hidden_signal.csv", control, **sales)
    yield row("Bus engines", "bus_engines/group4.csv", replacements, cost="10.075*decision + 0.002293*state")


def sprawling(n_rows=10**7, n_states=100_000, length=50):
    """Many states, with text labels and dates."""
    rng, shape = np.random.default_rng(0), (n_rows // length, length)
    action = rng.integers(3, size=shape)
    state = (
        rng.integers(n_states, size=(shape[0], 1))
        + np.cumsum(action * 1000 + rng.integers(3, size=shape), 1)
        - action * 1000
    ) % n_states
    rows = {"episode": np.arange(n_rows) // length, "date": np.datetime64("2024-01-01") + np.arange(n_rows) % length}
    rows |= {
        "state": state.ravel(),
        "action": action.ravel(),
        "reward": (np.sin(state) * action + rng.normal(size=shape)).round(3).ravel(),
    }
    return pl.DataFrame(rows).with_columns(("x" + pl.col("episode", "state", "action").cast(pl.String)).name.keep())


LARGE = {
    "ICU-Sepsis, transitions": lambda: practices.sepsis().log(1_100_000, 0),
    "maintenance, a shuffled panel": lambda: (
        practices.maintenance().log(33_400, 0).sample(fraction=1, shuffle=True, seed=0)
    ),
    "sprawling, a panel of 100,000 states with text labels and dates": sprawling,
}


def speed(folder):
    peak = "import sys, tolman; tolman.improve(sys.argv[1]); print(open('/proc/self/status').read())"
    for name, make in LARGE.items():
        if not (path := folder / f"{name.partition(',')[0]}.csv").exists():
            make().write_csv(path)
        jobs = {
            "polars": lambda path=path: len(pl.read_csv(path)),
            "tolman": lambda path=path: tolman.improve(path).verdict,
        }
        peer, ours = race(jobs, 2).values()
        kilobytes = int(subprocess.check_output([sys.executable, "-c", peak, path]).partition(b"VmHWM:")[2].split()[0])
        yield name, f"{peer.result:,}", peer.wall, ours.wall, ours.wall / peer.wall, kilobytes * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["truth", "bins", "real", "speed"])
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--data", type=Path, help="for real, the data; for speed, where to keep the logs it makes")
    asked = parser.parse_args()
    versions("polars")
    if asked.part == "truth":
        counts = ["Runs", "Pilots", "Bound held", "Candidate's bound held", "Harmful pilots"]
        table(["Problem", "Episodes", "Practice", "Returned", *counts], truth(asked.seeds, asked.only))
    elif asked.part == "bins":
        table(["Problem", "Bins", "Runs", "Pilots", "Bound held", "Harmful pilots"], binned(asked.seeds))
    elif asked.part == "real":
        table(["Log", "Pilots", "Gain", "Bound", "Check"], real(asked.data, asked.seeds))
    else:
        with tempfile.TemporaryDirectory() as folder:
            table(
                ["Log", "Rows", "read_csv (s)", "improve (s)", "Ratio", "Peak (GB)"], speed(asked.data or Path(folder))
            )
