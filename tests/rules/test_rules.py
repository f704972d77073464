import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tolman
from tolman.core.labels import Listed
from tolman.data.state_columns import StateColumn
from tolman.rules.growing import TreeSearch
from tolman.rules.policy import RulePolicy
from tolman.rules.tree import NO, YES, Condition, DecisionTree, TreeNode
from tolman.rules.wording import rule_text, simplified

RNG = np.random.default_rng(0)
ODD = "it's `odd`, and > 1"
COLUMNS = [StateColumn("age"), StateColumn(ODD, ("=east", "no'rth", "south", "west")), StateColumn("noise")]
CASES = pl.DataFrame(
    {
        "age": pl.Series(np.where(RNG.random(2000) < 0.1, np.nan, RNG.integers(18, 80, 2000)), nan_to_null=True),
        ODD: [[*COLUMNS[1].labels, None][k] for k in RNG.integers(5, size=2000)],
        "noise": RNG.normal(size=2000),
    }
)
X = np.column_stack([column.encode(CASES[column.name]) for column in COLUMNS])
BEST = np.where(X[:, 0] <= 40, 0, np.where(np.isin(X[:, 1], [0, 1]), 1, 2))
ACTIONS = Listed(["wait", "call", "write"])


@pytest.fixture(scope="module")
def policy():
    return RulePolicy(COLUMNS, ACTIONS, TreeSearch(COLUMNS, X, np.eye(3)[BEST], 8).simplest(0).tree)


def numbers(n):
    return [StateColumn(f"x{j}") for j in range(n)]


def test_the_true_rules_are_found_in_the_users_words(policy):
    name = "`it's ``odd``, and > 1`"
    assert policy.rules["when"][0] == "age <= 40"
    assert policy.rules["when"][1].startswith("(age > 40 or age is empty) and ")
    assert (policy.rules.height, name in policy.rules["when"][1]) == (3, True)
    assert policy.act_on(CASES).tolist() == [ACTIONS[a] for a in BEST]


def test_every_form_of_a_state_gets_the_same_action(policy):
    few = CASES.head(100)
    expected = policy.act_on(few).tolist()
    assert list(map(policy, few.rows())) == list(map(policy, few.drop("noise").rows(named=True))) == expected
    for rows in (pd.DataFrame(few.to_dict(as_series=False)), few.rows(), few.rows(named=True), few.cast(pl.String)):
        assert policy.act_on(rows).tolist() == expected
    assert policy.act_on(few.clear()).tolist() == []
    with pytest.raises(ValueError, match="age"):
        policy.act_on(few.drop("age"))


@pytest.mark.parametrize("name", ["rules.tolman", "rules.csv", "rules.parquet"])
def test_rules_are_saved_and_read(policy, name, tmp_path):
    policy.save(tmp_path / name)
    again = tolman.load_policy(tmp_path / name)
    assert again.rules.equals(policy.rules)
    assert again.act_on(CASES).tolist() == list(map(again, CASES.rows())) == policy.act_on(CASES).tolist()


def test_of_typed_rules_the_first_that_applies_decides():
    rules = {"when": ["x > 1e1 and c == 'a'", "x <= -2.5", "c not in ['a', 'b']"], "action": [1, 2, 3]}
    cases = {"x": [11, -3, 0, 0, None], "c": ["a", "z", "z", "b", "a"]}
    assert tolman.load_policy(pl.DataFrame(rules)).act_on(cases).tolist() == [1, 2, 3, None, None]
    for text in ("x < 2", "x <= y", "x <= 2 or y > 1", "x <= 'a'", "x > 1 and x == 'a'", "f(x) > 1", "x >"):
        with pytest.raises(ValueError, match=r"row 0.*not a rule"):
            tolman.load_policy(pl.DataFrame({"when": [text], "action": [1]}))


def random_tree(rng, depth):
    """Tests recur along a path, and each sends empty cells its own way, or nowhere."""
    if not depth:
        return TreeNode(int(rng.integers(3)))
    sides = random_tree(rng, depth - 1), random_tree(rng, depth - 1)
    return TreeNode(
        -1, Condition(int(rng.integers(2)), float(rng.integers(3))), sides, [YES, NO, None][rng.integers(3)]
    )


@pytest.mark.parametrize("seed", range(20))
def test_rules_as_saved_or_as_shown_decide_alike_where_cells_are_empty(seed):
    policy = RulePolicy(numbers(2), ACTIONS, DecisionTree.of(random_tree(np.random.default_rng(seed), 4)))
    cases = pl.DataFrame(list(itertools.product([0, 1, 2, 3, None], repeat=2)), ["x0", "x1"], orient="row")
    for table in policy.to_frame(), policy.rules, policy.rules.reverse():
        assert tolman.load_policy(table).act_on(cases).tolist() == policy.act_on(cases).tolist()


def test_an_empty_cell_goes_on_to_the_next_typed_rule():
    rules = {"when": ["y > 2 and x <= 1", "x > 1", "(y <= 0 or y is empty)"], "action": [1, 2, 3]}
    cases = {"x": [5, 0, None, None], "y": [None, None, None, 3]}
    assert tolman.load_policy(pl.DataFrame(rules)).act_on(cases).tolist() == [2, 3, 3, None]


def test_a_rule_shows_each_column_once_from_its_lower_bound_to_its_upper():
    path = [Condition(0, 9, or_empty=True), Condition(1, 5), Condition(0, 7), Condition(0, 2, (), False, True)]
    assert rule_text(simplified(path), numbers(2)) == "x0 > 2 and x0 <= 7 and x1 <= 5"


def test_rules_from_a_spreadsheet_may_have_capitals_and_decimal_commas(tmp_path):
    text = "When;Action;Position;Amounts\r\nx <= 1;up to 3.5;x;9 from 0 by 0.5\r\nx > 1;0,5;;\r\n"
    (path := tmp_path / "rules.csv").write_bytes(text.encode("utf-8-sig"))
    assert tolman.load_policy(path).act_on({"x": [1, 2]}).tolist() == [2.5, 0.5]


@pytest.mark.parametrize("last", ['"always","0.5","",""', "always, 0.5, , "])
def test_a_blank_position_is_none(last, tmp_path):
    (path := tmp_path / "rules.csv").write_text(
        f"when,action,position,amounts\nx <= 1,up to 3.5,x,9 from 0 by 0.5\n{last}\n"
    )
    assert tolman.load_policy(path).act_on({"x": [1, 2]}).tolist() == [2.5, 0.5]


def test_a_state_called_when_is_no_rule():
    assert tolman.load_policy(pl.DataFrame({"When": ["<=1 week", ">1 week"], "action": ["a", "b"]}))(">1 week") == "b"


@pytest.mark.parametrize("seed", range(5))
def test_two_leaves_are_as_good_as_any_split_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    x, scores = rng.integers(12, size=(60, 3)).astype(float), rng.normal(size=(60, 4))
    sides = [x[:, j] <= k for j, k in itertools.product(range(3), range(12))]
    best = max(scores[side].sum(axis=0).max() + scores[~side].sum(axis=0).max() for side in sides)
    search = TreeSearch(numbers(3), x, scores, 6)
    assert search.best(2).score == pytest.approx(best)
    for size in range(1, 7):
        tree, score = search.best(size)
        assert len(tree.leaves) <= size
        assert scores[np.arange(60), tree.action[tree.leaf_of(x)]].sum() == pytest.approx(score)


def test_a_gain_that_no_single_test_shows_is_found():
    x = np.random.default_rng(0).integers(10, size=(3000, 4)).astype(float)
    corner = (x[:, 1] > 6) & (x[:, 3] > 6)
    tree, score = TreeSearch(numbers(4), x, np.c_[0 * corner, 2.0 * corner - 1], 3).best(3)
    assert (score, sorted(tree.used_columns)) == (corner.sum(), [1, 3])


def test_no_rule_gives_an_action_that_one_of_its_rows_forbids():
    x = np.arange(100.0)[:, None]
    scores = np.c_[np.zeros(100), np.where(x[:, 0] == 70, -np.inf, 1)]
    search = TreeSearch(numbers(1), x, scores, 3)
    assert [search.best(size).score for size in (1, 2, 3)] == [0, 70, 99]
    scores[5, 0] = -np.inf
    tree, score = TreeSearch(numbers(1), x, scores, 1).best(1)
    assert (tree.action.tolist(), score) == ([-1], -np.inf)


def test_the_command_adds_a_column_and_leaves_the_rest_as_written(cli):
    Path("rules.csv").write_text("when,action\nprice <= 2.5,keep\nprice > 2.5,cut\n")
    Path("cases.csv").write_text("code;price\n007;2,40\n008;1.200\n009;\n")
    assert cli("act rules.csv cases.csv -o out.csv --json").json == {"rows": 3, "decided": 2}
    assert Path("out.csv").read_text() == 'code,price,action\n007,"2,40",keep\n008,1.200,cut\n009,,\n'
    assert "--column" in cli("act rules.csv out.csv -o again.csv").err


@pytest.mark.parametrize("text", ["when;action\nx <= 1;0,5\nalways;2\n", "x;action\n0,25;0,5\n1,5;2\n"])
def test_labels_with_decimal_commas_are_numbers(tmp_path, text):
    (path := tmp_path / "policy.csv").write_text(text)
    assert tolman.load_policy(path).act_on({"x": [0.25, 1.5]}).tolist() == [0.5, 2]


@pytest.mark.parametrize("text", ["when,action\nx <= 1,true\nalways,false\n", "x,action\n1,TRUE\n2,FALSE\n"])
def test_actions_that_spell_truth_values_are_truth_values(tmp_path, text):
    (path := tmp_path / "policy.csv").write_text(text)
    assert tolman.load_policy(path).act_on({"x": [1, 2]}).tolist() == [True, False]


def test_a_rule_tests_a_column_of_labels_once():
    columns = [StateColumn("c", ("a", "b", "c", "d"))]
    not_a, not_b, a_or_c = Condition(0, 0, (0,), False), Condition(0, 0, (1,), False), Condition(0, 0, (0, 2))
    assert rule_text(simplified([not_a, not_b]), columns) == "c not in ['a', 'b']"
    assert rule_text(simplified([not_a, a_or_c]), columns) == "c == 'c'"
    assert rule_text(simplified([not_a, not_a._replace(holds=True)]), columns) == "c != 'a' and c == 'a'"
