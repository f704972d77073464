import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tolman

MACHINE = """state,action,next_state,probability,reward
007,run,007,0.75,10
007,run,NA,0.25,10
NA,run,NA,0.5,4
NA,run,é,0.5,4
NA,fix,007,1,-6
"""
# Under run and fix: V(007) = 10 + 0.9 (0.75 V(007) + 0.25 V(NA)) and V(NA) = -6 + 0.9 V(007).
GOOD = 8.65 / 0.1225
VALUES = {"007": GOOD, "NA": -6 + 0.9 * GOOD, "é": 0}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def file(text, name="m.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def values(problem, **options):
    best = tolman.solve(tolman.load(problem, **options), discount=0.9)
    return pytest.approx(dict(zip(best.mdp.states, best.values, strict=True)), abs=1e-5)


def test_a_file_or_a_frame_is_a_problem():
    text = pl.read_csv(file(MACHINE), schema_overrides={"state": pl.String, "next_state": pl.String})
    for source in ("m.csv", Path("m.csv"), text, text.reverse(), pd.DataFrame(text.to_dict(as_series=False))):
        assert values(source) == VALUES
    best = tolman.solve("m.csv", discount=0.9)
    assert [best.policy(state) for state in VALUES] == ["run", "fix", None]
    assert best.mdp.terminal.tolist() == [False, False, True]


@pytest.mark.parametrize(
    "header",
    ["s,a,sp,p,r", "From State,Action,To State,Prob,Reward", "s,a,s',P(s'|s),R", "mode,act,next_mode,p,payoff"],
)
def test_usual_headers_are_recognised(header):
    assert values(file(header + MACHINE[MACHINE.index("\n") :])) == VALUES


def test_options_name_any_other_columns():
    file("Zustand,Wahl,Folge,W,Gewinn" + MACHINE[MACHINE.index("\n") :])
    with pytest.raises(ValueError, match=r"Zustand, Wahl.*--state"):
        tolman.load("m.csv")
    names = {"state": "zustand", "action": "Wahl", "next_state": "Folge", "probability": "W"}
    assert values("m.csv", **names, reward="Gewinn") == VALUES
    assert values("m.csv", **names, cost="-Gewinn") == {state: -value for state, value in VALUES.items()}


@pytest.mark.parametrize(
    "forms", [("75%", "25%", "50%", "100%"), ("75", "25", "50", "100"), ("3/4", "1/4", "1/2", "1")]
)
def test_probabilities_may_be_percentages_or_fractions(forms):
    text = MACHINE
    for old, new in zip(("0.75", "0.25", "0.5", "1"), forms, strict=True):
        text = text.replace(f",{old},", f",{new},")
    assert values(file(text)) == VALUES


def test_rewards_may_come_in_a_second_table():
    file("".join(line.rpartition(",")[0] + "\n" for line in MACHINE.replace("state,a", "from_state,a").splitlines()))
    by_pair = "state,action,reward\nNA,fix,-6\n007,run,10\nNA,run,4\n"
    assert values("m.csv", rewards=file(by_pair, "r.csv")) == VALUES
    assert values("m.csv", rewards=file(MACHINE, "r.csv")) == VALUES
    assert tolman.load("m.csv", rewards=file("state,cost\n007,1\nNA,2\né,0\n", "r.csv")).minimize
    for text, message in [
        (by_pair.replace("NA,run,4\n", ""), "row 4.*no reward"),
        (by_pair + "007,fix,1\n", "row 5.*belongs to no row"),
        (by_pair + "007,run,1\n", "row 3.*another reward"),
    ]:
        with pytest.raises(ValueError, match=message):
            tolman.load("m.csv", rewards=file(text, "r.csv"))


def test_a_state_may_span_columns_and_an_outcome_may_end_the_episode():
    file("x,value,action,next_x,next_value,cost,done\n0,a,go,1,a,1,no\n0,a,jump,,,3,yes\n1,a,go,0,a,1,yes\n2,b,,,,,\n")
    best = tolman.solve(tolman.load("m.csv", start="0,a"), discount=0.9)
    assert (best.start_value, best.policy((0, "a")), best.policy({"x": 1, "value": "a"})) == (
        pytest.approx(1.9),
        "go",
        "go",
    )
    best.policy.save("p.csv")
    assert tolman.evaluate("p.csv", best.mdp, discount=0.9).value == pytest.approx(1.9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NA,0.25", "NA,0.2", r"row 2: the probabilities of state '007', action 'run' sum to 0.95"),
        ("NA,0.25", "NA,-0.25", r"row 3.*not between 0 and 1"),
        ("NA,0.25", "na,0.25", r"row 3: state 'na' looks like a typo for 'NA'"),
        ("NA,fix", "Na,fix", r"row 6: state 'Na' looks like a typo"),
        ("NA,fix", "NA,", r"row 6: there is no 'action'"),
        ("1,-6", "1,", r"row 6: the column 'reward' is empty"),
        ("1,-6\n", "1,-6\nTotal,,,3,22\n", r"row 7"),
        ("probability", "note", r"--probability.*improve"),
        ("reward", "note", r"--reward"),
    ],
)
def test_a_fault_in_a_model_is_named_with_its_row(old, new, message):
    with pytest.raises(ValueError, match=message):
        tolman.load(file(MACHINE.replace(old, new)))


def test_a_model_written_out_in_any_order_solves_alike():
    mdp = tolman.load("inventory")
    pair = np.repeat(np.arange(len(mdp.action)), np.diff(mdp.first_outcome))
    columns = {"s": mdp.state[pair], "a": mdp.action[pair], "sp": mdp.next_state, "p": mdp.probability}
    pl.DataFrame(columns | {"r": mdp.reward[pair]}).sample(fraction=1, shuffle=True, seed=0).write_csv("m.csv")
    best, read = tolman.solve(mdp, discount=0.9), tolman.solve("m.csv", discount=0.9)
    assert read.values == pytest.approx(best.values, abs=1e-5)
    assert read.policy(0) == read.policy("0") == best.policy(0)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "txt"])
@pytest.mark.parametrize(
    "labels", [["007", "7", "NA"], ["=1+1", "-x", "é, è"], [10, -3, 2**40], [(0, 1), (1, "a"), (2, 2)], ["1", "2", "3"]]
)
def test_a_saved_policy_reads_back(labels, suffix):
    first, second, last = labels
    following = {first: second, second: last}
    mdp = tolman.MDP.from_function(
        lambda s: labels if s in following else [], lambda s, a: [(1, following[s], float(a == s))], [first]
    )
    tolman.solve(mdp, discount=0.5).policy.save(f"p.{suffix}")
    policy = tolman.load_policy(f"p.{suffix}")
    assert [str(policy(label)) for label in labels] == [str(first), str(second), "None"]
    assert labels[0] == "1" or policy(first) == first
    assert tolman.evaluate(f"p.{suffix}", mdp, discount=0.5).value == pytest.approx(1.5)


def spread(chances):
    states = range(len(chances))
    return file("s,a,sp,p,r\n" + "".join(f"{s},go,{t},{chances[t]},3\n" for s in states for t in states))


@pytest.mark.parametrize(
    "chances",
    ["0.33 0.33 0.33", "33% 33% 33%", "33.3 33.3 33.3", "0.13 0.88", "0.5 0.167 0.167 0.167", "3.33e-01 " * 3],
)
def test_probabilities_within_their_rounding_are_rescaled(chances):
    with pytest.warns(UserWarning, match="rescaled.*row 2"):
        assert tolman.solve(spread(chances.split()), discount=0.9).start_value == pytest.approx(30)


@pytest.mark.parametrize(
    "chances", ["0.7 0.1 0.1", "0.330 0.330 0.330", "0.99 0 0", "0.5 0.333 0.162", "1/3 1/3 1/4", "50 30 10"]
)
def test_probabilities_beyond_their_rounding_are_refused(chances):
    with pytest.raises(ValueError, match=r"row 2: .* sum to"):
        tolman.load(spread(chances.split()))


def chain(*states):
    return {
        "state": states[:-1],
        "action": ["go"] * (len(states) - 1),
        "next_state": states[1:],
        "reward": [1] * (len(states) - 1),
    }


@pytest.mark.parametrize("slip", ["wron 1", "wor 1", "worrn 1", "w0rn 1", "Wirn 1", "worn_1"])
def test_a_slip_of_the_keys_is_refused_until_it_is_declared(slip):
    text = pl.DataFrame(chain("good", "worn 1", "worn 2", slip)).write_csv()
    with pytest.raises(ValueError, match=f"row 4: state '{slip}' looks like a typo for 'worn 1'"):
        tolman.load(file(text))
    assert tolman.load(file(f"{text}{slip}\n")).terminal.sum() == 1


@pytest.mark.parametrize(
    "states",
    ["s0 s1 s10", "level1 level2 level12", "room-a room-b room-c", "H HT HTH HTHH", "XOX.. XOXO. XOXOX", "A B C"],
)
def test_numbered_labels_and_codes_are_no_slips(states):
    assert tolman.load(pl.DataFrame(chain(*states.split()))).terminal.sum() == 1


def test_a_slip_is_found_in_one_of_several_columns():
    with pytest.raises(ValueError, match=r"'wron'.*typo"):
        tolman.load(file("x,y,action,next_x,next_y,reward\n1,good,go,1,worn,1\n1,worn,go,1,wron,1\n"))


@pytest.mark.parametrize(
    ("state", "next_state"),
    [
        (pl.Series([1 / 3]), pl.Series([1 / 3], dtype=pl.Float32)),
        ([0.0], [0.1 + 0.2 - 0.3]),
        ([1], [0.1 * 3 / 0.3]),
        (["0.3"], ["0.30000000000000004"]),
        (["007"], [7]),
        ([0], [False]),
        ([float(np.float32(0.1))], [0.1]),
        ([datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)], [datetime.datetime(2024, 1, 1)]),
        ([datetime.datetime(2024, 1, 1)], ["2024-01-01"]),
        (pl.Series([datetime.datetime(2024, 1, 1, 9)], dtype=pl.Datetime("ms")), [datetime.datetime(2024, 1, 1, 9)]),
    ],
)
def test_a_label_is_the_same_in_another_type(state, next_state):
    model = pl.DataFrame({"state": state, "action": ["stay"], "next_state": next_state, "reward": [1]})
    assert tolman.solve(model, discount=0.9).start_value == pytest.approx(10)


def test_close_floats_that_both_have_rows_stay_apart():
    assert tolman.load(pl.DataFrame(chain(0.3, 0.1 + 0.2, 0.5))).n_states == 3


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("hazard", "1"),
        ("cost rate", "1"),
        ("Delay (h)", "2"),
        ("holdingTime", "3 days"),
        ("discount", "0.9"),
        ("allowed", "no"),
        ("Bonus", "2"),
    ],
)
def test_a_column_that_bears_on_the_answer_is_refused_until_it_is_ignored(name, cell):
    file(f"state,action,next_state,reward,{name}\na,go,a,1,{cell}\n")
    with pytest.raises(ValueError, match=r"looks like.*--ignore"):
        tolman.load("m.csv")
    assert tolman.load("m.csv", ignore=name).columns.unused == [name]


def test_a_model_names_the_columns_that_it_used():
    columns = tolman.load(file("s,action,sp,cost,duration,update time\na,go,a,1,1,2024-01-01\n")).columns
    assert columns.used == {"state": ["s"], "action": ["action"], "next_state": ["sp"], "cost": ["cost"]}
    assert columns.unused == ["duration", "update time"]


@pytest.mark.parametrize(
    "text",
    [
        ",good,worn\ngood,0.9,0.1\nworn,0,1\n",
        "state,action,good,worn,reward\ngood,run,0,1,5\nworn,run,1,0,2\n",
        "0.9 0.1\n0.5 0.5\n",
        ",1,2\n1,0.9,0.1\n2,0.5,0.5\n",
    ],
)
def test_a_matrix_is_shown_the_form_that_is_needed(text):
    with pytest.raises(ValueError, match=r"(?s)transition matrix.*state,action,next_state,probability"):
        tolman.load(file(text))


def test_a_text_map_is_decoded_like_a_table():
    for encoding in ("utf-8", "utf-16"):
        Path(f"{encoding}.map").write_text("S . .\n. # +\n", encoding=encoding)
    assert tolman.load("utf-16.map").fingerprint == tolman.load("utf-8.map").fingerprint


def test_pandas_intervals_are_states_and_its_durations_are_noticed():
    bins = pd.interval_range(0, 2)
    frame = pd.DataFrame({"state": bins, "action": "go", "next_state": bins[::-1], "reward": 1})
    for source in (frame, frame.set_index(["state", "action"]), pa.Table.from_pandas(frame)):
        assert tolman.solve(source, discount=0.9).start_value == pytest.approx(10)
    with pytest.raises(ValueError, match="plain number, such as of hours"):
        tolman.load(frame.assign(duration=pd.to_timedelta([1, 2], "h")))
