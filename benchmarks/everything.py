"""Times every verb, agent and method, through the command line and Python, at a usual size and ten times it.

Run: python -m benchmarks.everything [WORD ...] [--warm]

A cold start has an empty cache of compiled code; `--warm` leaves it out. The Python time is that of a second call.
Peak memory is the command's, at the larger size. Words pick the cases whose names contain them.
"""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from runpy import run_path
from typing import NamedTuple

import polars as pl

import tolman
from benchmarks import inputs
from benchmarks.timing import once, table, versions
from tolman import backgammon
from tolman.api.names import AGENTS
from tolman.planning.methods import METHODS


class Case(NamedTuple):
    name: str
    size: int
    unit: str
    command: str
    call: Callable
    prepare: Callable = lambda n: None


LAUNCHER = """
import atexit, re, sys
from tolman.cli.main import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""
"""A child's own peak of memory. The one that `wait` reports starts from its parent's."""

MAP = "warehouse.map --with slip=0.1 --with step_reward=-0.01"
ON_VECTORS = {"dqn": 2000, "fitted-q": 500, "fit-and-plan": 500, "dimension-reduction": 500, "true-online-sarsa": 10**5}
ON_VECTORS |= dict.fromkeys(("cma-es", "reinforce", "power", "random-search", "contest"), 10**5)


def warehouse():
    return tolman.load("warehouse.map", slip=0.1, step_reward=-0.01)


def solving(name, size, options, **arguments):
    return Case(
        f"solve, {name}",
        size,
        "cells",
        f"solve {MAP} {options}",
        lambda n: tolman.solve(warehouse(), **arguments),
        inputs.warehouse,
    )


def training(agent):
    vectors = agent in ON_VECTORS
    steps = ON_VECTORS.get(agent, 1000 if agent == "bayes-adaptive" else 10**5)

    def call(n):
        return tolman.train("Acrobot-v1" if vectors else warehouse(), agent, steps=n)

    command = f"train {'Acrobot-v1' if vectors else MAP} {agent} --steps {{n}}"
    return Case(f"train {agent}", steps, "steps", command, call, lambda n: inputs.warehouse(400))


def optimize(n):
    barge = run_path("barge.py")
    return tolman.optimize_trajectory(*map(barge.get, ("dynamics", "cost", "x0", "u_init")), bounds=barge["bounds"])


def recede(n):
    dynamics, cost, x0, u_init = map(run_path("barge.py").get, ("dynamics", "cost", "x0", "u_init"))
    return tolman.steer(
        tolman.receding_horizon(dynamics, cost, x0, u_init, bounds=(-1, 1)), dynamics, cost, x0, steps=n
    )


def fit_values(n):
    return tolman.fit_values(*map(run_path("barge.py").get, ("dynamics", "cost", "states", "controls")))


def imitating(method):
    def call(n):
        return tolman.imitate("demos.npz", method=method)

    return Case(f"imitate, {method}", 100, "samples", f"imitate demos.npz --method {method}", call, inputs.spirals)


def inferring(method):
    def call(n):
        return tolman.infer_reward(warehouse(), "log.csv", method=method)

    command = f"infer-reward {MAP} log.csv --method {method}"
    return Case(f"infer-reward, {method}", 100, "cells", command, call, inputs.expert_log)


def cases():
    yield solving("auto", 40_000, "")
    yield solving("total", 40_000, "--discount 1", discount=1)
    yield solving("average", 4000, "--average", average=True)
    yield solving("100 steps", 10_000, "--horizon 100", horizon=100)
    for method in list(METHODS)[1:]:
        yield solving(method, 400 if method == "linear-programming" else 4000, f"--method {method}", method=method)
    yield Case(
        "solve, from CSV", 40_000, "cells", "solve model.csv", lambda n: tolman.solve("model.csv"), inputs.model_table
    )
    yield Case(
        "solve, with a report",
        40_000,
        "cells",
        f"solve {MAP} --report r.html",
        lambda n: tolman.write_report(tolman.solve(warehouse()), "r.html"),
        inputs.warehouse,
    )
    yield Case(
        "evaluate",
        40_000,
        "cells",
        f"evaluate policy.tolman {MAP}",
        lambda n: tolman.evaluate("policy.tolman", warehouse()),
        inputs.saved_policy,
    )
    yield Case(
        "look-ahead",
        40_000,
        "cells",
        f"look-ahead {MAP} values.csv",
        lambda n: tolman.look_ahead(warehouse(), pl.read_csv("values.csv")["value"]),
        inputs.values,
    )
    yield Case(
        "sample",
        1000,
        "episodes",
        "sample inventory --episodes {n} -o log.csv",
        lambda n: tolman.sample("inventory", episodes=n),
    )
    yield from map(training, ["auto", *AGENTS])
    yield Case(
        "compare",
        20,
        "seeds",
        "compare windy-grid --agent sarsa --seeds {n} --steps 1e5",
        lambda n: tolman.compare("windy-grid", "sarsa", seeds=n, steps=10**5),
    )
    yield Case("improve", 5000, "episodes", "improve log.csv", lambda n: tolman.improve("log.csv"), inputs.shop_log)
    yield Case("fit-q", 50, "episodes", "fit-q log.csv", lambda n: tolman.fit_q("log.csv"), inputs.cart_log)
    yield Case(
        "identify",
        2000,
        "rows",
        "identify run.csv --state x,v --control push",
        lambda n: tolman.identify("run.csv", state="x,v", control="push"),
        inputs.recording,
    )
    yield Case(
        "lqr",
        10,
        "states",
        "lqr springs.py --Q 1 --R 1",
        lambda n: tolman.lqr(*map(run_path("springs.py").get, "AB"), 1, 1),
        inputs.springs,
    )
    yield Case("optimize-trajectory", 500, "steps", "optimize-trajectory barge.py", optimize, inputs.barge)
    yield Case(
        "receding-horizon", 100, "steps", "receding-horizon barge.py --steps {n}", recede, lambda n: inputs.barge(30)
    )
    yield Case("fit-values", 1000, "states", "fit-values barge.py", fit_values, inputs.barge)
    yield Case("align", 500, "samples", "align demos.npz", lambda n: tolman.align("demos.npz"), inputs.spirals)
    yield from map(imitating, ["auto", "clone", "mixture", "track"])
    yield from map(inferring, ["max-margin", "projection", "linear-programme", "max-entropy"])
    yield Case("airshow", 10, "flights", "airshow --flights {n}", lambda n: tolman.airshow(flights=n))
    yield Case(
        "backgammon train",
        500,
        "games",
        "backgammon train --games {n} --against none -o p.tolman",
        lambda n: backgammon.train(n),
    )
    yield Case(
        "backgammon match",
        200,
        "games",
        "backgammon match pretrained random --games {n}",
        lambda n: backgammon.match(backgammon.Player.pretrained(), "random", games=n),
    )
    yield Case("study", 5, "runs", "study cliff --set runs={n}", None)


def command(text, **environment):
    """Its seconds, and its peak memory in MB."""

    def run():
        call = [sys.executable, "-c", LAUNCHER, *shlex.split(text)]
        environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
        child = subprocess.run(call, env=os.environ | environment, capture_output=True, text=True)
        if child.returncode:
            raise RuntimeError(f"failed: {child.stderr.splitlines()[-1]}")
        return int(child.stdout.split()[-1]) / 1024

    timing = once(run)
    return timing.wall, timing.result


def measured(case, cold):
    row = [case.name, f"{case.size:,} {case.unit}"]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for n in (case.size, 10 * case.size):
            case.prepare(n)
            text = case.command.format(n=n)
            if n == case.size:
                with ThreadPoolExecutor(1) as other_core:
                    other_core.submit(command, text)  # fills the usual cache meanwhile
                    row.append(command(text, NUMBA_CACHE_DIR=folder)[0] if cold else "")
                if case.call:
                    case.call(n)
            seconds, megabytes = command(text)
            row += [seconds, once(lambda: case.call(n)).wall if case.call else ""]  # noqa: B023
    return [*row, round(megabytes)]


def attempted(case, cold):
    try:
        return measured(case, cold)
    except (RuntimeError, ValueError) as error:
        return [case.name, error]


def single_calls():
    def row(name, policy, observation):
        with tempfile.TemporaryDirectory() as folder:
            policy.save(f"{folder}/p")
            loading = once(lambda: tolman.load_policy(f"{folder}/p"))
        loading.result(observation)
        return [name, 1e3 * loading.wall, 1e3 * once(lambda: [loading.result(observation) for _ in range(1000)]).wall]

    yield row("a table of a million states", tolman.solve(tolman.load("forest", size=10**6)).policy, 5)
    for agent in ("sarsa", "dqn", "cma-es"):
        yield row(f"{agent} on Acrobot", tolman.train("Acrobot-v1", agent, steps=5000).policy, [1, 0, 1, 0, 0, 0])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    versions()
    words = [word for word in sys.argv[1:] if word != "--warm"]
    chosen = [case for case in cases() if not words or any(word in case.name for word in words)]
    header = ["Case", "Size", "cold, s", "command, s", "Python, s", "× 10: command", "× 10: Python", "peak MB"]
    table(header, (attempted(case, "--warm" not in sys.argv) for case in chosen))
    if not words or "policy" in words:
        table(["Policy", "load, ms", "one call, µs"], single_calls())
