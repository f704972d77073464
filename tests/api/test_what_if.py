"""What an answer means, on a shop with lost sales: its table, its ranges, its report, and what if things differed."""

import re
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tolman

SHOP = """
import tolman

DEMAND = {0: 0.1, 1: 0.2, 2: 0.4, 3: 0.2, 4: 0.1}


def make(penalty=4, most=14, capped=False):
    def step(s, a, w):
        left = max(s.stock - w.demand, 0)
        return (min(left + s.due, most - 1), a.order), left + penalty * max(w.demand - s.stock, 0)

    return tolman.MDP.from_step(
        step,
        states={"stock": range(most), "due": range(most)},
        actions={"order": range(most)},
        shocks={"demand": DEMAND},
        allowed=lambda s, a: not capped or s.stock + s.due + a.order < most,
        measures={"stockout": lambda s, a, w: w.demand > s.stock},
        start=(0, 0),
        minimize=True,
    )
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.py"
    path.write_text(SHOP)
    return f"{path}:make"


def test_each_case_is_solved_and_compared_with_the_first(shop):
    cases = tolman.what_if(shop, penalty=[2, 9, 40], average=True)
    assert cases.columns == ["penalty", "value", "loss", "changed", "changed_share", "main_change", "stockout"]
    first = tolman.solve(shop, penalty=2, average=True)
    for case in cases.iter_rows(named=True):
        best = tolman.solve(shop, penalty=case["penalty"], average=True)
        kept = tolman.evaluate(first, best.mdp, average=True).value
        differs = best.policy.choice != first.policy.choice
        expected = best.gain, kept - best.gain, best.long_run @ differs, best.measures["stockout"]
        assert [case[name] for name in ("value", "loss", "changed_share", "stockout")] == pytest.approx(
            expected, abs=1e-5
        )
    assert cases["loss"][2] > cases["loss"][1] > 0
    assert re.fullmatch(r"stock=\d, due=\d: \d → \d", cases["main_change"][2])


def test_a_function_and_every_combination():
    def make(size, discount):
        return tolman.load("forest", size=size, discount=discount)

    cases = tolman.what_if(make, size=[3, 5], discount=np.array([0.5, 0.9]))
    assert cases["value"].to_list() == pytest.approx([tolman.solve(make(*x)).start_value for x in cases[:, :2].rows()])
    assert cases["loss"].is_null().to_list() == [False, False, True, True]  # the first policy knows no older forest
    with pytest.raises(tolman.SettingError, match="a list of values"):
        tolman.what_if(make, size=3)
    with pytest.raises(tolman.SettingError, match=r"Cannot call make.*'size'"):
        tolman.what_if(make, sise=[3])


def test_a_shadow_price_is_the_slope_of_the_value(shop):
    with pytest.warns(UserWarning, match="No policy is feasible"):
        cases = tolman.what_if(shop, average=True, subject_to={"stockout": [0.03, 0.02999, -1]})
    assert cases["stockout"].to_list() == [pytest.approx(0.03), pytest.approx(0.02999), None]
    assert cases["stockout_price"][0] == pytest.approx((cases["value"][1] - cases["value"][0]) / 1e-5, rel=1e-3)
    assert cases["loss"].to_list() == [0, None, None]


@pytest.mark.parametrize(("capped", "message"), [(False, "stock is at the edge of its range, 4,"), (True, "together")])
@pytest.mark.filterwarnings("ignore:.*at the edge")
def test_a_range_that_is_too_small_is_noticed(shop, capped, message):
    with pytest.warns(UserWarning, match=f"{message}.*may be too small"):
        narrow = tolman.solve(shop, penalty=40, most=5, capped=capped, average=True)
    with warnings.catch_warnings(action="error"):
        wide = tolman.solve(shop, penalty=40, capped=capped, average=True)
    assert (abs(wide.gain - narrow.gain) > 0.1, wide.notes) == (True, [])
    assert tolman.evaluate(narrow, narrow.mdp, average=True).notes == narrow.notes != []


@pytest.mark.filterwarnings("ignore:.*at the edge")
def test_a_weekday_is_no_range_though_an_age_with_the_same_cycle_is():
    model = tolman.MDP.from_step(
        lambda s, a, w: (((s.day + 1) % 7, 0 if a.renew else s.age + 1), -a.renew),
        states={"day": range(7), "age": range(7)},
        actions={"renew": range(2)},
        allowed=lambda s, a: a.renew == 1 or s.age < 6,
        start=(0, 0),
    )
    assert [note.split()[0] for note in tolman.solve(model, discount=0.9).notes] == ["age"]


def test_terminal_values_and_rules_see_the_variables_by_name(shop):
    model = tolman.load(shop)
    best = tolman.solve(model, horizon=2, terminal=lambda s: 0.5 * s.stock)
    grid = 0.5 * np.indices((14, 14))[0]
    assert best.values == pytest.approx(tolman.solve(model, horizon=2, terminal=grid).values)
    assert best.to_frame().columns == ["t", "stock", "due", "order", "value"]
    base_stock = tolman.evaluate(lambda s: max(7 - s.stock - s.due, 0), model, average=True)
    assert base_stock.value == tolman.evaluate(lambda s: max(7 - sum(s), 0), model, average=True).value


@pytest.mark.parametrize("limit", ["", "--subject-to stockout=0.03"])
def test_a_policy_file_has_each_variable_and_reads_back(cli, shop, limit):
    best = cli(f"solve {shop} --average {limit} -o best.csv --json").json
    assert pl.read_csv("best.csv").columns == ["stock", "due", "order", "probability" if limit else "value"]
    assert tolman.load_policy("best.csv")((0, 0)) in range(1, 14)
    again = cli(f"evaluate best.csv {shop} --average --json").json
    assert (again["value"], again["measures"]) == (
        pytest.approx(best["gain"], abs=1e-5),
        pytest.approx(best["measures"]),
    )
    assert (best["shadow_prices"].get("stockout", 0) > 0) == bool(limit)


def test_vectors_grids_and_several_actions_read_back(tmp_path):
    model = tolman.MDP.from_step(
        lambda s, a, w: ((a.move, s.queue[0], a.level), s.queue[1] * s.a - a.level - 0.1 * a.move),
        states={"queue": [range(2)] * 2, "a": np.linspace(0, 0.9, 4)},
        actions={"level": np.linspace(0, 0.9, 4), "move": range(2)},
    )
    best = tolman.solve(model, discount=0.9)
    assert best.to_frame().columns == ["queue_0", "queue_1", "a", "level", "move", "value"]
    best.policy.save(tmp_path / "best.csv")
    typed = pl.read_csv(tmp_path / "best.csv").with_columns(pl.col(pl.Float64).round(3))
    for table in tmp_path / "best.csv", typed, best.to_frame():
        assert tolman.evaluate(table, model, discount=0.9).values == pytest.approx(best.values, abs=1e-5)
    policy = tolman.load_policy(tmp_path / "best.csv")
    assert [policy(state) for state in model.states] == [best.policy(state) for state in model.states]


def test_the_commands_and_their_pages(cli, shop):
    out = cli(f"solve {shop} --average --subject-to 'stockout<=0.03' --report best.html -o best.csv").out
    assert re.search(r"stockout +0.03 on average; limit 0.03, shadow price", out)
    cli(f"evaluate best.csv {shop} --average --report again.html")
    for page in "best.html", "again.html":
        assert "over stock and due" in Path(page).read_text()
    cases = cli(f"what-if {shop} --vary penalty=100,200 --with most=13 --average --json -o cases.csv").json["cases"]
    assert [case["penalty"] for case in cases] == pl.read_csv("cases.csv")["penalty"].to_list() == [100, 200]
    assert "Say what to vary" in cli("what-if forest").err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve --subject-to stockout=0.03 --subject-to stockout=0.3", "stockout is given twice"),
        ("solve --horizon 2 --terminal 0,0=1 --terminal 0,0=2", "0,0 is given twice"),
        ("solve --subject-to 'stockout>=0.03'", "is a lower limit"),
        ("what-if --vary penalty=100,200 --vary start=0,1", "start cannot be varied"),
    ],
)
def test_no_option_is_dropped_or_read_as_another(cli, shop, command, message):
    assert message in cli(f"{command} {shop}").err


def test_a_terminal_value_may_name_the_variables(cli, shop):
    paid = ("", "--terminal 0,0=-1000", "--terminal due=0,stock=0=-1000")
    none, by_position, by_name = (cli(f"solve {shop} --horizon 1 {each} --json").json["start_value"] for each in paid)
    assert by_name == by_position < none


def test_a_saved_plan_and_its_page_have_the_ages(cli):
    rows = [
        f"{age},well,{action},well,{int((age == 60) == (action == 'wait'))}"
        for age in (60, 61)
        for action in ("wait", "test")
    ]
    Path("m.csv").write_text("\n".join(["age,state,action,next_state,reward", *rows]))
    cli("solve m.csv --time age -o plan.csv --report plan.html")
    assert pl.read_csv("plan.csv").select("t", "age", "action").rows() == [(0, 60, "wait"), (1, 61, "test")]
    assert ">age</th>" in Path("plan.html").read_text()
    assert cli("evaluate plan.csv m.csv --time age --start well --json").json["value"] == 2


def test_options_for_time_and_ends(cli):
    Path("m.csv").write_text("state,action,next_state,cost,hours\na,wait,a,0,1\na,go,b,3,2\nb,go,end,1,4\n")
    assert cli("solve m.csv --must-end --ignore hours --start a --json").json["start_value"] == pytest.approx(4)
    timed = cli("solve m.csv --duration hours --discount 0.5 --maximize --start a --measure 'n=action==\"go\"' --json")
    assert (timed.json["start_value"], timed.json["measures"]) == (pytest.approx(3.25), {"n": pytest.approx(1.25)})
    options = "m.csv --ignore hours --start a --horizon 1 --terminal a=9 --terminal b=2 --json"
    assert cli(f"solve {options} -o p.csv").json["start_value"] == cli(f"evaluate p.csv {options}").json["value"] == 5
    assert re.search(r"Time limit .* 0.52026\d* within .* 100 steps", cli("solve FrozenLake-v1").out)
