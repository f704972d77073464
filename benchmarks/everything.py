"""Times each verb through the command line and Python, at a usual size and at ten times it. It needs Linux.

Run: python -m benchmarks.everything [WORD ...] [--all] [--warm] [--cpu]

`--all` adds every other agent and method, and words pick the cases whose names contain them. A cold start has an empty
cache of compiled code, and `--warm` leaves it out. Times are wall seconds, and `--cpu` adds CPU seconds in brackets.
"""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.timing import once, table, versions
from tolman.api.names import AGENTS
from tolman.planning.methods import METHODS

COMMAND = """
import atexit, re
from tolman.cli.main import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""
"""It prints its own peak of memory. The one that `wait` reports starts from its parent's."""

PYTHON = """
import os, runpy, sys, time
import polars as pl
import tolman
from tolman import backgammon
from tolman.jit import notice

def warehouse():
    return tolman.load("warehouse.map", slip=0.1, step_reward=-0.01)

def arguments(path, names):
    return dict(zip(names.split(), map(runpy.run_path(path).get, names.split())))

notice.even_in_a_pipe = True
for n in sys.argv[2:]:
    os.chdir("../" + n)
    wall, cpu = time.perf_counter(), time.process_time()
    exec(sys.argv[1].format(n=n))
    print(time.perf_counter() - wall, time.process_time() - cpu)
"""

MAP = "warehouse.map --with slip=0.1 --with step_reward=-0.01"
BARGE = "dynamics cost x0 u_init bounds"
ON_VECTORS = {"dqn": 2000, "fitted-q": 500, "fit-and-plan": 500, "dimension-reduction": 500, "ppo": 10**4, "sac": 500}
ON_VECTORS |= dict.fromkeys(("true-online-sarsa", "cma-es", "reinforce", "power", "random-search", "contest"), 10**5)
USUAL_AGENTS = "auto", "q-learning", "dqn", "ppo", "sac", "cma-es", "bayes-adaptive"


class Case(NamedTuple):
    """In the command and in the Python, {n} is the size. `prepare` writes the files for a size."""

    name: str
    size: int
    unit: str
    prepare: Callable | None
    command: str
    python: str


def solving(name, size, options, keywords):
    python = f"tolman.solve(warehouse(), {keywords})"
    return Case(f"solve, {name}", size, "cells", inputs.warehouse, f"solve {MAP} {options}", python)


def training(agent):
    steps = ON_VECTORS.get(agent, 300 if agent == "bayes-adaptive" else 10**5)
    world = "MountainCarContinuous-v0" if agent == "sac" else "Acrobot-v1"
    named, loaded = (world, repr(world)) if agent in ON_VECTORS else (MAP, "warehouse()")
    command, python = f"train {named} {agent} --steps {{n}}", f"tolman.train({loaded}, '{agent}', steps={{n}})"
    return Case(f"train {agent}", steps, "steps", lambda n: inputs.warehouse(400), command, python)


def imitating(method):
    command, python = f"imitate demos.npz --method {method}", f"tolman.imitate('demos.npz', method='{method}')"
    return Case(f"imitate, {method}", 100, "samples", inputs.spirals, command, python)


def inferring(method):
    command = f"infer-reward {MAP} log.csv --method {method}"
    python = f"tolman.infer_reward(warehouse(), 'log.csv', method='{method}')"
    return Case(f"infer-reward, {method}", 100, "cells", inputs.expert_log, command, python)


# fmt: off
def usual_cases():
    yield solving("discounted", 40_000, "", "")
    yield solving("total", 40_000, "--discount 1", "discount=1")
    yield solving("average", 4000, "--average", "average=True")
    yield Case("solve, from CSV", 40_000, "cells", inputs.model_table, "solve model.csv", "tolman.solve('model.csv')")
    yield Case("solve, `from_step`", 4000, "states", inputs.reservoir,
               "solve dam.py:make", "tolman.solve('dam.py:make')")
    yield Case("solve, `from_rates`", 2500, "states", inputs.workshop,
               "solve workshop.py:make --average", "tolman.solve('workshop.py:make', average=True)")
    yield Case("solve, with a limit", 400, "states", inputs.reservoir, "solve dam.py:make --subject-to spill=0.3",
               "tolman.solve('dam.py:make', subject_to=dict(spill=0.3))")
    yield Case("what-if, four values", 400, "states", inputs.reservoir, "what-if dam.py:make --vary head=0,0.2,0.5,1",
               "tolman.what_if('dam.py:make', head=[0, 0.2, 0.5, 1])")
    yield Case("evaluate", 40_000, "cells", inputs.saved_policy,
               f"evaluate policy.tolman {MAP}", "tolman.evaluate('policy.tolman', warehouse())")
    yield Case("explain", 400, "states", inputs.dam_policy,
               "explain policy.tolman dam.py:make", "tolman.explain('policy.tolman', 'dam.py:make')")
    yield Case("act", 100_000, "rows", inputs.dam_cases, "act policy.tolman cases.csv -o acted.csv",
               "tolman.load_policy('policy.tolman').act_on(pl.read_csv('cases.csv'))")
    yield Case("solve, and export as C", 10_000, "cells", inputs.warehouse,
               f"solve {MAP} -o policy.c", "tolman.solve(warehouse()).policy.save('policy.c')")
    yield from map(training, USUAL_AGENTS)
    yield Case("compare", 20, "seeds", None, "compare windy-grid --agent sarsa --seeds {n} --steps 1e5",
               "tolman.compare('windy-grid', 'sarsa', seeds={n}, steps=10**5)")
    yield Case("improve, a table", 5000, "episodes", inputs.shop_log, "improve log.csv", "tolman.improve('log.csv')")
    yield Case("improve, 21 columns", 10_000, "rows", inputs.loans, "improve log.csv --state x*,region",
               "tolman.improve('log.csv', state='x*,region')")
    yield Case("identify, and a free run", 2000, "rows", inputs.recording,
               "identify run.csv --state x,v --control push --test run.csv",
               "tolman.identify('run.csv', state='x,v', control='push').free_run('run.csv')")
    yield Case("lqr, continuous", 10, "states", inputs.springs, "lqr springs.py --Q 1 --R 1 --continuous",
               "tolman.lqr(**arguments('springs.py', 'A B'), Q=1, R=1, continuous=True)")
    yield Case("optimize-trajectory", 500, "steps", inputs.barge,
               "optimize-trajectory barge.py", f"tolman.optimize_trajectory(**arguments('barge.py', '{BARGE}'))")
    yield Case("optimize-trajectory, with limits", 500, "steps", inputs.barge, "optimize-trajectory canal.py",
               f"tolman.optimize_trajectory(**arguments('canal.py', '{BARGE} state_bounds'))")
    yield Case("align", 500, "samples", inputs.spirals, "align demos.npz", "tolman.align('demos.npz')")
    yield imitating("auto")
    yield inferring("max-margin")


def other_cases():
    yield solving("100 steps", 10_000, "--horizon 100", "horizon=100")
    for method in list(METHODS)[1:]:
        size = 400 if method == "linear-programming" else 4000
        yield solving(method, size, f"--method {method}", f"method='{method}'")
    yield Case("solve, with a report", 40_000, "cells", inputs.warehouse,
               f"solve {MAP} --report r.html", "tolman.write_report(tolman.solve(warehouse()), 'r.html')")
    for suffix in "py", "sql":
        yield Case(f"solve, and export as .{suffix}", 10_000, "cells", inputs.warehouse,
                   f"solve {MAP} -o policy.{suffix}", f"tolman.solve(warehouse()).policy.save('policy.{suffix}')")
    yield Case("train, and export as .onnx", 2000, "steps", None, "train Acrobot-v1 dqn --steps {n} -o policy.onnx",
               "tolman.train('Acrobot-v1', 'dqn', steps={n}).policy.save('policy.onnx')")
    yield Case("look-ahead", 40_000, "cells", inputs.values, f"look-ahead {MAP} values.csv",
               "tolman.look_ahead(warehouse(), pl.read_csv('values.csv')['value'])")
    yield Case("sample", 1000, "episodes", None,
               "sample inventory --episodes {n} -o log.csv", "tolman.sample('inventory', episodes={n})")
    yield from (training(agent) for agent in AGENTS if agent not in USUAL_AGENTS)
    yield Case("fit-q", 50, "episodes", inputs.cart_log, "fit-q log.csv", "tolman.fit_q('log.csv')")
    yield Case("lqr, discrete", 10, "states", inputs.springs,
               "lqr springs.py --Q 1 --R 1", "tolman.lqr(**arguments('springs.py', 'A B'), Q=1, R=1)")
    yield Case("receding-horizon", 100, "steps", lambda n: inputs.barge(30), "receding-horizon barge.py --steps {n}",
               f"given = arguments('barge.py', '{BARGE}')\n"
               "tolman.steer(tolman.receding_horizon(**given), *list(given.values())[:3], steps={n})")
    yield Case("fit-values", 1000, "states", inputs.barge, "fit-values barge.py",
               "tolman.fit_values(*arguments('barge.py', 'dynamics cost states controls').values())")
    yield from map(imitating, ["clone", "mixture", "track"])
    yield from map(inferring, ["projection", "linear-programme", "max-entropy"])
    yield Case("airshow", 10, "flights", None, "airshow --flights {n}", "tolman.airshow(flights={n})")
    yield Case("backgammon train", 500, "games", None,
               "backgammon train --games {n} --against none -o p.tolman", "backgammon.train({n})")
    yield Case("backgammon match", 200, "games", None, "backgammon match pretrained random --games {n}",
               "backgammon.match(backgammon.Player.pretrained(), 'random', games={n})")
# fmt: on


def child(folder, cache, *arguments, may_compile=False):
    """Run Python in a new process, and again if it compiled. Returns its wall and CPU seconds, and its output."""
    environment = os.environ | cache | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    call, before = [sys.executable, "-c", *map(str, arguments)], os.times()
    wall, _, done = once(lambda: subprocess.run(call, cwd=folder, env=environment, capture_output=True, text=True))
    if done.returncode:
        raise RuntimeError(f"failed: {done.stderr.splitlines()[-1]}")
    if "Compiling" in done.stderr and not may_compile:
        return child(folder, cache, *arguments, may_compile=True)
    return (wall, sum(os.times()[2:4]) - sum(before[2:4])), done.stdout.splitlines()


def measured(case, cold, root):
    """The times of a cold command, and of a warm command and a second call at each size. Then the peak in MB."""
    small, large = sizes = case.size, 10 * case.size
    cache = {"NUMBA_CACHE_DIR": str(root)} if cold else {}
    for n in sizes:
        (root / str(n)).mkdir()
        with contextlib.chdir(root / str(n)):
            case.prepare and case.prepare(n)

    def command(n, **options):
        return child(root / str(n), cache, COMMAND, *shlex.split(case.command.format(n=n)), **options)

    first = command(small, may_compile=True)[0] if cold else None
    (small_command, _), (large_command, lines) = command(small), command(large)
    calls = child(root / str(small), cache, PYTHON, case.python, small, small, large)[1]
    small_call, large_call = (tuple(map(float, line.split())) for line in calls[-2:])
    return [first, small_command, small_call, large_command, large_call], round(int(lines[-1]) / 1024)


def row(case, options):
    try:
        with tempfile.TemporaryDirectory() as root:
            times, megabytes = measured(case, not options.warm, Path(root))
    except RuntimeError as error:
        return [case.name, error]
    form = "{:.2g} ({:.2g})" if options.cpu else "{:.2g}"
    return [case.name, f"{case.size:,} {case.unit}", *(form.format(*t) if t else "" for t in times), megabytes]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    for flag in "--all", "--warm", "--cpu":
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    cases = [*usual_cases(), *(other_cases() if options.all else ())]
    chosen = [case for case in cases if not options.words or any(word in case.name for word in options.words)]
    warnings.simplefilter("ignore")
    versions()
    header = ["Case", "Size", "Cold", "Command", "Python", "× 10: command", "× 10: Python", "Peak MB"]
    table(header, (row(case, options) for case in chosen))
