import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import polars as pl
import pytest

import tolman


def test_help_loads_no_numerical_library():
    for command in ([], ["solve"], ["train"]):
        call = [sys.executable, "-X", "importtime", "-m", "tolman", *command, "--help"]
        imported = {
            line.split("|")[-1].strip()
            for line in subprocess.run(call, capture_output=True, text=True).stderr.splitlines()
        }
        assert "typer" in imported
        assert not imported & {"numpy", "numba", "scipy", "polars", "gymnasium", "matplotlib"}


def test_only_the_first_run_compiles_and_says_so(tmp_path):
    call, environment = (
        [sys.executable, "-m", "tolman", "solve", "forest"],
        {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)},
    )
    first, second = (
        subprocess.run(call, capture_output=True, text=True, env=environment, check=True) for _ in range(2)
    )
    assert "Compiling" in first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")


def test_solve_train_and_evaluate_agree(cli):
    solved = cli("solve Taxi-v4 --json -o best.tolman").json
    assert (solved["start_value"], solved["discount"]) == (pytest.approx(6.327464), 0.99)
    trained = cli("train Taxi-v4 q-learning --steps 1e6 --set epsilon=0.3 --json -o run.tolman").json
    assert trained["policy_value"] == trained["optimal_value"] == pytest.approx(6.327464)
    for name in ("best", "run"):
        assert cli(f"evaluate {name}.tolman Taxi-v4 --json").json["value"] == pytest.approx(6.327464)
    assert cli("train Taxi-v4 --resume run.tolman --steps 5 --json").json["steps"] == 1_000_005


def test_every_criterion_is_an_option(cli):
    assert cli("solve inventory --average --json").json["gain"] == pytest.approx(2.204545)
    assert cli("solve inventory --horizon 3 --discount 1 --json").json["start_value"] == pytest.approx(67 / 16)
    assert cli("solve forest --with size=4 --minimize --method policy-iteration --json").json["minimize"]
    assert "Terminal     0, 100" in cli("solve gambler").out
    assert "The policy costs" in cli("evaluate random forest --with minimize=true").out


def test_a_policy_table_has_the_states_columns(cli):
    cli("solve four-by-three -o policy.csv")
    assert cli("train four-by-three td --set policy=policy.csv --json").json["policy_value"] == pytest.approx(0.705308)
    assert Path("policy.csv").read_text().startswith("row,column,action,value\n0,0,right,0.81155")


def test_looking_ahead_counts_the_reward_as_well_as_the_next_value(cli):
    best = cli("solve four-by-three -o best.csv --json").json["start_value"]
    pl.read_csv("best.csv").select("value", "column", "row").write_csv("best.csv")
    assert cli("look-ahead four-by-three best.csv --json").json["value"] == pytest.approx(best)
    Path("flat.csv").write_text("State,Value\n2,0\n1,0\n0,0\n")
    cli("look-ahead forest flat.csv -o greedy.csv")
    assert [tolman.load_policy("greedy.csv")(age) for age in (1, 2)] == ["cut", "wait"]


def test_users_own_problems(cli):
    Path("mine.py").write_text("import tolman\ndef lane(n=2):\n    return tolman.gridworld('S' + '.' * n + 'G')\n")
    Path("room.map").write_bytes(b"\xef\xbb\xbfS . .\r\n. # G\r\n\r\n")
    assert cli("solve mine.py:lane --with n=3 --discount 0.5 --json").json["start_value"] == pytest.approx(0.125)
    assert cli("solve room.map --discount 0.5 --json").json["start_value"] == pytest.approx(0.25)


def test_what_users_code_prints_stays_out_of_the_json(cli):
    Path("mine.py").write_text("def chatty():\n    print('making it')\n    return 'forest'\n")
    outcome = cli("solve mine.py:chatty --json")
    assert (outcome.json["discount"], "making it" in outcome.err) == (0.99, True)


def test_a_reader_may_close_the_pipe():
    call = [sys.executable, "-m", "tolman", "sample", "forest"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("episode,time")
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()


def test_ctrl_c_saves_a_run_that_resumes(cli):
    cli("train cliff sarsa --steps 10")
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    stopped = cli("train cliff sarsa --steps 1e13 --json")
    assert (stopped.status, "--resume interrupted.tolman" in stopped.err) == (130, True)
    assert cli("train cliff --resume interrupted.tolman --steps 1 --json").json["steps"] == stopped.json["steps"] + 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve clif", "Did you mean 'cliff'"),
        ("solve Blackjack-v1", "Use train"),
        ("solve forest --discount 1", "unbounded"),
        ("solve forest -o missing/policy.csv", "no folder"),
        ("solve nowhere.py:x", "no file"),
        ("train cliff sarsa --set alpah=1", "Did you mean 'alpha'"),
        ("train cliff sarsa --set alpha", "name=value"),
        ("train cliff sarsa --set steps=5", "--steps"),
        ("train cliff --resume missing", "Cannot read"),
        ("list sarse", "Did you mean 'sarsa'"),
    ],
)
def test_a_mistake_gets_one_message_and_status_two(cli, command, message):
    status, out, err = cli(command)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]


def test_list_shows_every_name_and_its_settings(cli):
    listed = cli("list --json").json
    assert {"auto", "q-learning"} <= listed["agents"].keys()
    assert all([*listed["agents"].values(), *listed["problems"].values()])
    assert "lam" in cli("list sarsa").out
    assert cli("list auto").status == 0
    assert tolman.__version__ in cli("--version").out
