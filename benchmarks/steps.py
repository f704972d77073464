"""Whole jobs from a script to an answer, each in a new process, beside the peer that does the same job.

`python -m benchmarks.steps [JOB ...] [--alone]`. Tolman's own kernels come from its disk cache, as after any first use,
and its modules from bytecode, as after `pip install`. The model is compiled in every run.
"""

import argparse
import compileall
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tolman
from benchmarks import step_models, step_peers
from benchmarks.timing import race, table

JOBS = {  # our call, the peer, and the peer's call
    "life-4": ("perishable(4, 1)", "mdpax", "perishable(4, 1)"),
    "life-5": ("perishable(5, 1)", "mdpax", "perishable(5, 1, double=True)"),
    "life-3-lead-2": ("perishable(3, 2)", "mdpax", "perishable(3, 2)"),
    "life-5-lead-2": ("perishable(5, 2)", None, None),
    "savings": ("savings()", "JAX, by broadcasting", "savings(broadcast=True)"),
    "savings-by-products": ("savings()", "JAX, by matrix products", "savings()"),
    "platelets-8": ("platelets(8)", "mdpax", "platelets(8)"),
    "platelets-13": ("platelets(13)", "mdpax", "platelets(13)"),
    "platelets": ("platelets()", None, None),
    "two-products": ("two_products()", "mdpax", "two_products()"),
}
FIXED_COSTS = {  # each process also runs the lines before its own
    "Python": "pass",
    "NumPy": "import numpy",
    "Numba": "import numba",
    "Tolman": "from tolman import MDP, solve; import tolman.planning.steps",
    "Compiling and solving a trivial model": (
        "solve(MDP.from_step(lambda s, a, w: (a.x, 1.0), states={'x': range(250)}, actions={'x': range(250)}))"
    ),
    "scipy.special": "import scipy.special",
    "scipy.stats": "import scipy.stats",
}


def run(code):
    """Wall seconds, CPU seconds and peak GB of a new process, to its exit."""
    began = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-W", "ignore", "-c", code]).pid, 0)
    wall = time.perf_counter() - began
    if status:
        sys.exit(f"This failed: {code}")
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def whole_process(module, call, runs=1):
    """The figures of the quickest run, and the policy."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.npy")
        code = f"import numpy; from benchmarks.{module} import *; numpy.save({str(answer)!r}, {call})"
        return *min(run(code) for _ in range(runs)), np.load(answer)


def row(name, alone):
    call, peer, their_call = JOBS[name]
    *ours, policy = whole_process("step_models", call, runs=3 if peer else 2)
    if alone or not peer:
        return name, *ours, "", "", "", "", "", ""
    *theirs, their_policy = whole_process("step_peers", their_call)
    return name, *ours, peer, *theirs, theirs[0] / ours[0], int((policy != their_policy).sum())


def fixed_costs():
    scripts = itertools.accumulate(FIXED_COSTS.values(), "{}\n{}".format)
    totals = [round(1000 * min(run(script) for _ in range(3))[0]) for script in scripts]
    table(["Fixed cost", "ms", "ms in all"], zip(FIXED_COSTS, np.diff(totals, prepend=0), totals, strict=True))


def airline():
    times = race({"Tolman": step_models.airline, "NumPy": step_peers.airline})
    table(
        ["Airline, once compiled", "s", "Revenue"], ([who, t.wall, f"{t.result[-1]:.4f}"] for who, t in times.items())
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[*JOBS, "airline", "fixed-costs"])
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    arguments = parser.parse_args()
    for name in set(arguments.jobs) - set(parser.get_default("jobs")):
        parser.error(f"There is no job {name}.")
    compileall.compile_dir(Path(tolman.__file__).parent, quiet=1)
    header = ["Job", "s", "CPU s", "GB", "Peer", "s", "CPU s", "GB", "Ratio", "States whose actions differ"]
    table(header, (row(name, arguments.alone) for name in arguments.jobs if name in JOBS))
    if "airline" in arguments.jobs:
        airline()
    if "fixed-costs" in arguments.jobs:
        fixed_costs()
