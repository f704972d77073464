"""Each export, and `act_on`, agrees with a loop of calls on 10,000 states."""

import datetime
import functools
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tolman
from tolman.core.advice import Advice
from tolman.core.labels import Listed, Numbered, Points, Product, Variables

N = 10_000
AWKWARD = [
    "it's",
    'say "no"',
    "two\nlines",
    "*/ x /*",
    "-- drop",
    "# é ☃",
    "back\\",
    "??/",
    "'); --",
    '"""',
    "{0} %s",
    "\r",
]


def agree(run, policy, names, rows, t=None, states=None):
    states = states or [row if len(row) > 1 else row[0] for row in rows]
    call = functools.cache(policy)
    expected = [call(state, None if t is None else int(t[k])) for k, state in enumerate(states)]
    assert len(set(expected)) > 1
    frame = pl.DataFrame(rows, names, orient="row", infer_schema_length=None)
    assert policy.act_on(frame.select(names[::-1]).with_columns(note=pl.lit("x")), t).tolist() == expected
    assert policy.act_on(states, t).tolist() == expected
    assert run.python(policy, states, t) == expected
    assert run.c(policy, rows, t) == [None if a is None else str(a) for a in expected]
    if t is not None:
        names, rows = [*names, "t"], [(*row, step) for row, step in zip(rows, t.tolist(), strict=True)]
    assert run.sql(policy, names, rows) == expected


def drawn(items, seed=0):
    return [items[k] for k in np.random.default_rng(seed).integers(len(items), size=N)]


def table(states, actions, steps=(), cls=tolman.TablePolicy):
    return cls(states, actions, np.random.default_rng(1).integers(-1, actions.size, (*steps, states.size)))


def test_labels_and_names_stay_text(run):
    names = ['a "b"\n*/ --', "it's # \\"]
    items = list(itertools.product(AWKWARD, [-3, 0.5, 7]))[1:]
    agree(run, table(Listed(items, tuple(names)), Listed(AWKWARD)), names, drawn(items))


def test_variables_with_a_vector_a_grid_and_time(run):
    grid = Points(np.linspace(0, 1, 11).tolist())
    states = Variables(("stock", "due", "price"), (Numbered(5, -2), Product((Numbered(3), Numbered(2))), grid))
    labels = [(stock, due, round(price, 1)) for stock, due, price in drawn(list(states))]
    rows, t = [(stock, *due, price) for stock, due, price in labels], np.random.default_rng(2).integers(4, size=N)
    agree(run, table(states, Numbered(200, 5), [4]), ["stock", "due_0", "due_1", "price"], rows, t, labels)


def test_advice_on_ranges_gives_none_elsewhere(run):
    items = list(itertools.product(["[-inf, 0)", "[0, 2.5)", "(3, 7]", None], ["north", "south"]))[:-1]
    policy = table(Listed(items, ("age", "region")), Listed(["a", "b", "c"]), cls=Advice)
    ages = drawn([None, 0.0, 2.5, 3.0, 7.0, *np.linspace(-3, 9, 40).tolist()])
    agree(run, policy, ["age", "region"], list(zip(ages, drawn(["north", "south", "west"], 3), strict=True)))


def test_rules_on_labels_numbers_and_empty_cells(run):
    name = "it's \"*/\n--"
    when = [f"(`{name}` in {AWKWARD[:3]!r} or `{name}` is empty) and x <= 0.1", f"`{name}` != {AWKWARD[8]!r} and x > 2"]
    policy = tolman.load_policy(pl.DataFrame({"when": [*when, "x > -1"], "action": AWKWARD[1:4]}))
    rows = list(
        zip(drawn([None, *filter(str.strip, AWKWARD)]), drawn([None, -5.0, -1.0, 0.1, 0.11, 2.0, 3.0], 1), strict=True)
    )
    agree(run, policy, [name, "x"], rows)


@pytest.mark.parametrize("as_rules", [True, False])
def test_spaces_round_a_label_make_no_difference_and_blank_text_is_empty(run, as_rules):
    when = ["region == 'north' or region is empty", "region != 'east'"]
    rules = tolman.load_policy(pl.DataFrame({"when": when, "action": [*"ab"]}))
    advice = Advice(Listed(["north", None, "far south"], ("region",)), Listed(["a", "b"]), np.array([0, 0, 1]))
    policy, cells = (
        rules if as_rules else advice,
        ["north", " north", "north  ", "", "  ", None, " far south ", " east"],
    )
    assert list(map(policy, cells)) == [*"aaaaaab", None]
    agree(run, policy, ["region"], list(zip(cells)))


@pytest.mark.parametrize("as_rules", [True, False])
def test_spaces_that_tell_labels_apart_are_kept(run, as_rules):
    boards = ["X  ", " X ", "  X"]
    rules = tolman.load_policy(pl.DataFrame({"when": [f"board == {each!r}" for each in boards], "action": [*"abc"]}))
    policy = rules if as_rules else Advice(Listed(boards, ("board",)), Listed([*"abc"]), np.arange(3))
    assert [policy.act_on([board])[0] for board in [*boards, "X"]] == [*"abc", None]
    agree(run, policy, ["board"], list(zip([*boards, "X"])))


def test_python_takes_rows_of_text_and_vectors_by_name(run):
    advice = Advice(Listed([(1, "[0, 5)"), (2, "[5, 9)")], ("n", "x")), Listed([*"ab"]), np.arange(2))
    rows = [{"n": "1", "x": " 4.5"}, {"n": "2.0", "x": "5"}, {"n": "", "x": "5"}]
    assert run.python(advice, rows) == advice.act_on(rows).tolist() == ["a", "b", None]
    rules = tolman.load_policy(pl.DataFrame({"when": ["due_1 <= 2", "always"], "action": [*"ab"]}))
    rows = [{"due": (9, 1)}, {"due": [0, 3], "note": "x"}]
    assert run.python(rules, rows) == rules.act_on(rows).tolist() == [*map(rules, rows)] == ["a", "b"]


def test_a_label_that_was_saved_with_an_apostrophe_is_found_in_a_file(tmp_path):
    policy = tolman.TablePolicy(Listed(["+1 day", "=now"]), Listed([*"ab"]), np.arange(2))
    policy.save(path := tmp_path / "policy.csv")
    assert policy.act_on(path).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ((1.234, "low"), "assets=1.234 lies between 1.21 and 1.24"),
        ({"assets": 7, "wage": "low"}, "assets=7 is outside its range, from 1 to 1.24"),
        ((1.0, "mid"), "wage='mid' is not one of 'low', 'high'"),
        ((1.0,), "a value for each of assets, wage"),
        ({"assets": 1.0}, "wage"),
    ],
)
def test_a_state_that_is_refused_has_its_variable_named(state, cause):
    policy = table(Variables(("assets", "wage"), (Points([1.0, 1.21, 1.24]), Listed(["low", "high"]))), Numbered(2))
    for act in (policy, lambda state: policy.act_on([state])):
        with pytest.raises(tolman.ProblemError, match=cause):
            act(state)


def test_rules_that_go_up_to_a_level(run):
    rules = {"when": ["stock + due <= 6", "always"], "action": ["up to 23", "0"], "position": ["stock + due", None]}
    policy = tolman.load_policy(pl.DataFrame(rules | {"amounts": ["7 from 0 by 5", None]}))
    assert [policy(state) for state in [(1, 2), (2, 2), (-20, 0), (4, 3)]] == [20, 15, 30, 0]
    agree(run, policy, ["stock", "due"], list(zip(drawn([None, *range(-15, 12)]), drawn(range(4), 1), strict=True)))


def test_python_keeps_dates_and_tuples_and_refuses_an_unknown_state(run):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
    policy = tolman.TablePolicy(Listed(days), Listed([(1, "a"), (2, "b")]), np.array([1, 0, 1]))
    assert run.python(policy, days) == policy.act_on(pl.DataFrame({"state": days})).tolist() == [*map(policy, days)]
    with pytest.raises(AssertionError, match="does not know the state"):
        run.python(policy, [datetime.date(2025, 1, 1)])


def test_act_on_names_what_is_wrong():
    policy = table(Variables(("x", "y"), (Numbered(3), Numbered(3))), Numbered(2))
    assert policy.act_on(np.zeros((0, 2))).shape == (0,)
    assert policy.act_on(pd.DataFrame({"y": [1.0], "x": [2]})).tolist() == [policy((2, 1))]
    for rows, cause in [([(0, 0), (1, 3)], "Row 1 .* y=3"), (np.zeros((2, 3)), "each of x, y"), ({"x": [0]}, "'y'")]:
        with pytest.raises(tolman.TolmanError, match=cause):
            policy.act_on(rows)
    with pytest.raises(tolman.SettingError, match="depends on time"):
        table(Numbered(3), Numbered(2), [4]).act_on([0])


def test_a_policy_that_draws_acts_in_proportion_and_is_not_exported(tmp_path):
    policy = tolman.StochasticPolicy(Numbered(2), Numbered(3), np.array([[0.2, 0, 0.8], [0, 1, 0]]))
    actions = policy.act_on(np.arange(2 * N) % 2)
    assert np.bincount(actions[::2]) / N == pytest.approx([0.2, 0, 0.8], abs=0.015)
    assert (actions[1::2] == 1).all()
    with pytest.raises(tolman.FileError, match="cannot be exported"):
        policy.save(tmp_path / "policy.py")
    with pytest.raises(tolman.FileError, match="ONNX holds"):
        table(Numbered(9), Numbered(2)).save(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_commands_export_and_act(cli):
    for command in ("solve forest -o a.sql", "train forest q-learning --steps 500 -o a.c", "solve lost-sales -o a.csv"):
        assert cli(command).status == 0
    assert "LEFT JOIN" in Path("a.sql").read_text()
    assert "policy_act" in Path("a.c").read_text()
    Path("today.csv").write_text("shop;due_0;stock\nA;2;3\nB;0;0\n")
    assert cli("act a.csv today.csv -o decided.csv").status == 0
    best = tolman.solve("lost-sales").policy
    assert pl.read_csv("decided.csv")["action"].to_list() == [best((3, 2)), best((0, 0))]
