"""Runs each case in examples/ at a small size, and uses what it leaves behind."""

import ctypes
import runpy
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import tolman

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(name):
    return runpy.run_path(str(EXAMPLES / name))


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_is_short_and_listed(path):
    assert len(path.read_text(encoding="utf-8").splitlines()) < 60
    assert f"({path.name})" in (EXAMPLES / "README.md").read_text(encoding="utf-8")


def test_the_table_of_orders_keeps_the_service_level():
    stock = example("stock.py")
    best = stock["main"](mean_demand=2, shelf=12)
    saved = tolman.evaluate("orders.csv", stock["make_shop"](2, 12), average=True)
    assert saved.measures["stockout"] == pytest.approx(0.05, abs=1e-5)
    assert saved.value == pytest.approx(best.gain, abs=1e-5)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE states (stock, due)")
        database.executemany("INSERT INTO states VALUES (?, ?)", [(i, j) for i in range(13) for j in range(13 - i)])
        rows = database.execute(Path("orders.sql").read_text(encoding="utf-8")).fetchall()
    rules = tolman.evaluate({(i, j): order for i, j, order in rows}, stock["make_shop"](2, 12), average=True)
    assert rules.measures["stockout"] <= 0.05
    assert rules.value < 1.1 * best.gain


def test_the_household_saves_in_good_years_and_spends_in_bad_ones():
    example("savings.py")["main"](points=61)
    act = runpy.run_path("savings_rule.py")["act"]
    assert act((2.0, 0.3)) < act((2.0, 1.0)) <= 2.0 < act((2.0, 1.6))


def test_the_query_makes_each_offer_to_those_that_it_works_on():
    found = example("offers.py")["main"](customers=6000)
    assert found.verdict == "pilot"
    assert found.gain_lower < 0.5 * 6 + 0.5 * 4 / 3 < found.gain_upper  # the gain of the best rules
    customers = [(10, 4, "city", 30), (2, 4, "rural", None), (2, 4, "city", 50)]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE states (months_away, orders, area, age)")
        database.executemany("INSERT INTO states VALUES (?, ?, ?, ?)", customers)
        rows = database.execute(Path("offers.sql").read_text(encoding="utf-8")).fetchall()
    assert [row[-1] for row in rows] == ["voucher", "free delivery", "nothing"]


def test_the_battery_buys_cheap_and_sells_dear():
    profits = example("battery.py")["main"](steps=30_000)
    assert profits["Learned"] > 0.5 * profits["By the clock"] > 0
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "battery.so", "battery.c", "-lm"], check=True)
    act, state = ctypes.CDLL(str(Path("battery.so").resolve())).policy_act, ctypes.c_double * 3
    assert (act(state(6, 2, 15)), act(state(18, 2, 90))) == (2, 0)


def test_the_lower_tank_fills_and_the_upper_does_not_overflow():
    upper, lower = example("tank.py")["main"](rows=1000)
    assert 1.25 < upper.max() < 1.3
    assert lower[-1] == pytest.approx(1.0, abs=0.01)
