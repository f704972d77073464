"""Logs of many columns, with numbers, text and empty cells: a few rules, and the same evidence for every verb."""

import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tolman
from benchmarks import wide_logs
from tolman.report.writing import summary


def trial(n=6000, seed=0):
    """A call gains 1 with the old and loses 1 with the rest. A letter gains 2 where the region is empty."""
    rng = np.random.default_rng(seed)
    age, region, a = rng.integers(18, 80, n), rng.integers(4, size=n), rng.integers(3, size=n)
    means = np.c_[np.zeros(n), np.where(age > 50, 1, -1), np.where(region == 3, 2, -0.5)]
    columns = {
        "age": age,
        "region": [["north", "south", "<b>east", None][k] for k in region],
        "income": pl.Series(np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(10, 1, n).round(2)), nan_to_null=True),
        "offer": np.take(["none", "call", "letter"], a),
        "spend": means[np.arange(n), a] + rng.normal(size=n),
    }
    return pl.DataFrame(columns), means


LOG, MEANS = trial()
ROLES = {"state": "age,region,income", "action": "offer", "reward": "spend"}
BEST_GAIN = MEANS.max(axis=1).mean() - MEANS.mean()


@pytest.fixture(scope="module")
def found():
    return tolman.improve(LOG, randomized=True, **ROLES)


def true_gain(policy):
    chosen = policy.act_on(LOG)[:, None] == np.array(["none", "call", "letter"], object)
    return (MEANS * chosen).sum(axis=1).mean() - MEANS.mean()


def test_the_rules_are_few_and_right_and_their_gains_add_up(found):
    assert (found.verdict, sorted(found.rule_columns), found.rules.height <= 4) == ("pilot", ["age", "region"], True)
    assert found.gain_lower < true_gain(found.policy) < found.gain_upper
    assert true_gain(found.policy) > 0.98 * BEST_GAIN
    assert found.policy({"age": 30, "region": None}) == "letter"
    assert (found.rules["steps"].sum(), found.rules["gain"].sum()) == (6000, pytest.approx(found.gain, rel=0.01))
    assert found.practice_value == pytest.approx(LOG["spend"].mean())
    assert pickle.loads(pickle.dumps(found)).rules.equals(found.rules)


def test_each_single_action_and_a_baseline_agree_with_the_arms_means(found):
    arms = dict(LOG.filter(found.log.held_out).group_by("offer").agg(pl.col("spend").mean()).rows())
    gains = dict(found.actions.select("action", "gain").rows())
    assert gains["letter"] - gains["none"] == pytest.approx(arms["letter"] - arms["none"], abs=0.1)
    over_none = tolman.improve(LOG, baseline="none", **ROLES)
    assert over_none.gain == pytest.approx(found.gain - gains["none"], abs=1e-6)
    assert over_none.value - over_none.baseline_value == pytest.approx(over_none.gain)
    assert tolman.evaluate(found.policy, LOG, baseline=found.policy, **ROLES).gain == pytest.approx(0, abs=1e-9)
    with pytest.raises(ValueError, match="Did you mean 'none'"):
        tolman.improve(LOG, baseline="nonee", **ROLES)


def test_evaluate_takes_any_policy_and_a_harmful_one_reads_as_harmful(found):
    assert tolman.evaluate(found.policy, LOG, randomized=True, **ROLES).gain_lower == found.gain_lower
    harmful = tolman.evaluate(lambda case: "call" if case["age"] <= 50 else None, LOG, holdout=1, **ROLES)
    truth = np.where(LOG["age"] <= 50, MEANS[:, 1] - MEANS.mean(axis=1), 0).mean()
    assert harmful.gain_lower < truth < harmful.gain_upper < 0
    assert "do harm" in harmful.reason
    by_age = tolman.evaluate({"[0, 51)": "call"}, LOG, holdout=1, **ROLES | {"state": "age"})
    assert by_age.gain == pytest.approx(truth, abs=0.05)


def test_with_logged_propensities_the_score_is_that_of_inverse_weighting():
    rng = np.random.default_rng(0)
    x, hidden = rng.normal(size=(2, 8000))
    chance = np.where(hidden > 0, 0.8, 0.3)
    a = 1 * (rng.random(8000) < chance)
    p, reward = np.where(a, chance, 1 - chance), hidden + a * x + rng.normal(size=8000)
    scored = tolman.evaluate(
        lambda x: int(x > 0), pl.DataFrame({"s": x, "a": a, "r": reward, "propensity": p}), holdout=1
    )
    assert scored.value == pytest.approx(np.average(reward, weights=(a == (x > 0)) / p), abs=0.02)


def test_limits_on_the_rules_hold():
    assert tolman.improve(LOG, max_rules=2, **ROLES).rules.height == 2
    careful = tolman.improve(LOG, forbid=lambda case, offer: offer == "call" and case.age > 70, **ROLES)
    assert 51 <= LOG.filter(careful.policy.act_on(LOG) == "call")["age"].max() <= 70


def test_practice_goes_on_where_the_log_has_no_overlap():
    """Above 1, the action was never tried. The trend below would have it gain there."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 6000)
    a = (x < 1) * rng.integers(2, size=6000)
    log = pl.DataFrame({"state": x, "action": a, "reward": a * x + 0.5 * rng.normal(size=6000)})
    policy = tolman.improve(log).policy
    assert (policy(-1), policy(0.6), policy(1.5) != 1) == (0, 1, True)
    with pytest.raises(ValueError, match="too thin"):
        tolman.evaluate(1, log)


def test_one_action_for_everyone_is_one_rule():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=2000)
    log = pl.DataFrame(rng.integers(2, size=(2000, 10))).with_columns(action=a, reward=0.5 * a + rng.normal(size=2000))
    assert tolman.improve(log, state="column*").rules.select("when", "action").rows() == [("always", 1)]


def test_a_table_is_returned_where_it_does_better_than_rules():
    rng = np.random.default_rng(0)
    (row, column), a, best = rng.integers(8, size=(2, 8000)), rng.integers(3, size=8000), rng.integers(3, size=(8, 8))
    log = pl.DataFrame({"row": row, "column": column, "action": a, "reward": 1 * (a == best[row, column])})
    policy = tolman.improve(log, state="row,column").policy
    assert [policy(cell) for cell in np.ndindex(8, 8)] == best.ravel().tolist()


def test_prices_are_grouped():
    rng = np.random.default_rng(0)
    price = rng.uniform(1, 5, 3000).round(2)
    log = pl.DataFrame({"state": rng.integers(2, size=3000), "price": price, "reward": -((price - 3) ** 2)})
    assert tolman.improve(log, action="price", bins={"price": [2.5, 3.5]}).policy(0) == "[2.5, 3.5)"
    found = tolman.improve(log, action="price")
    assert (found.audit.actions, "grouped into 5 ranges" in found.reading) == (5, True)
    assert tolman.evaluate(3.0, log, action="price").gain == pytest.approx(found.gain)


def test_sequential_rules_come_near_the_optimum():
    case = wide_logs.wear(np.random.default_rng(0), episodes=500)
    found = tolman.improve(case.log, **case.options)
    gain = case.true_gain(found.policy.act_on)
    assert found.gain_lower < gain < found.gain_upper
    assert (gain > 0.9 * 8.8, found.rules.height <= 16) == (True, True)


def test_fit_q_reads_the_same_log_and_gives_the_same_evidence(tmp_path):
    fitted = tolman.fit_q(LOG, **ROLES)
    fitted.policy.save(tmp_path / "policy.tolman")
    policy = tolman.load_policy(tmp_path / "policy.tolman")
    assert fitted.gain_lower < true_gain(policy) < fitted.gain_upper
    assert (fitted.verdict, true_gain(policy) > 0.95 * BEST_GAIN) == ("pilot", True)
    assert tolman.evaluate(policy, LOG, **ROLES).gain_lower == fitted.gain_lower
    assert policy.q((60, "north", None)) == pytest.approx([1, -0.5, 0], abs=0.4)
    with pytest.raises(ValueError, match="'region' has text"):
        tolman.fit_q(LOG, "knn", **ROLES)


def test_from_a_file_to_rules_to_decisions_on_the_command_line(cli, found):
    LOG.write_csv("log.csv")
    reading = "--state age,region,income --action offer --reward spend --randomized"
    shown = cli(f"improve log.csv {reading} -o rules.csv --report r.html").out
    page = Path("r.html").read_text()
    assert shown.splitlines()[1].startswith("  Rule 1")
    assert [word for word in ("discount", "idden bias", "<b>") if word in shown.replace("<b>", "") + page] == []
    assert cli(f"evaluate rules.csv log.csv {reading} --json").json["gain_lower"] == pytest.approx(found.gain_lower)
    cli("act rules.csv log.csv -o decided.csv")
    assert pl.read_csv("decided.csv")["action"].to_list() == found.policy.act_on(LOG).tolist()


def test_a_rejected_proposal_is_shown():
    spoilt = LOG.with_columns(spend=np.random.default_rng(1).normal(size=6000))
    rejected = tolman.improve(spoilt, **ROLES)
    assert (rejected.verdict, rejected.rules.height, set(rejected.policy.act_on(LOG))) == ("keep", 0, {None})
    assert {"Rejected rule 1", "Rejected gain"} <= summary(rejected)[1].keys()


@pytest.mark.parametrize("verb", [tolman.improve, tolman.fit_q])
def test_new_cases_in_a_file_are_read_as_the_log_was(verb, tmp_path):
    rng = np.random.default_rng(0)
    code, dose, a = rng.choice(["1.1", "1.10", "V45"], 2000), rng.uniform(0, 2, 2000), rng.integers(2, size=2000)
    log = {"code": code, "dose": dose, "action": a, "reward": a * np.where((code == "1.10") & (dose > 1), 1, -1)}
    policy = verb(log, state="code,dose").policy
    (cases := tmp_path / "cases.csv").write_text("code;dose\n1.10;1,5\n1.1;1,5\n1.10;0,5\n")
    assert policy.act_on(cases).tolist() == [1, 0, 0]
    cases.write_text("code,dose\nV45,1.5\n\nV45,lots\n")
    with pytest.raises(tolman.ProblemError, match=r"cases\.csv, row 4: the column 'dose' has 'lots'"):
        policy.act_on(cases)


def test_a_column_of_many_labels_is_in_the_rules_only_if_it_matters():
    shop = np.random.default_rng(1).integers(100, size=len(LOG))
    log, roles = LOG.with_columns(shop=np.char.add("shop ", shop.astype(str))), ROLES | {"state": "age,region,shop"}
    noise = np.random.default_rng(2).normal(0, 4, len(LOG))
    assert set(tolman.improve(log.with_columns(pl.col("spend") + noise), **roles).rule_columns) == {"age", "region"}
    bonus = 4 * (LOG["offer"] == "letter").to_numpy() * (shop % 2)
    assert "shop" in tolman.improve(log.with_columns(pl.col("spend") + bonus), **roles).rule_columns


@pytest.mark.parametrize("verb", [tolman.improve, tolman.fit_q])
def test_actions_that_look_alike_are_one_action(verb):
    typed = LOG.with_columns(
        pl.when(pl.int_range(pl.len()) % 25 == 0).then(pl.col("offer").str.to_titlecase()).otherwise("offer")
    )
    messy, clean = verb(typed, **ROLES), verb(LOG, **ROLES)
    assert (list(messy.log.actions), messy.gain) == (["call", "letter", "none"], clean.gain)
    assert "'None' as 'none'" in messy.reading


@pytest.mark.filterwarnings("ignore:.*'1.1' and '1.10'")
@pytest.mark.parametrize("actions", [["<down>", "<up>"], ["1 12", "11 2"], ["1.1", "1.10"]])
def test_actions_that_may_differ_in_meaning_stay_apart(actions):
    a = np.random.default_rng(0).integers(2, size=400)
    found = tolman.improve({"state": [0] * 400, "action": np.take(actions, a), "reward": a}, ends="every-row")
    assert (list(found.log.actions), found.policy(0)) == (actions, actions[1])


def test_a_column_that_may_be_an_outcome_has_both_gains_in_the_headline():
    rng = np.random.default_rng(0)
    call = rng.random(6000) < 0.5
    renewed = rng.random(6000) < 0.3 + 0.3 * call
    log = {
        "x": rng.integers(2, size=6000),
        "action": call,
        "renewed": renewed,
        "reward": 10 * renewed + 2 * call + rng.normal(size=6000),
    }
    unsure, told = (tolman.improve(log, state="x", outcomes=named) for named in (None, "renewed"))
    assert (unsure.gain, told.gain) == pytest.approx((1, 2.5), abs=0.3)
    assert f"{told.gain:.3g} if 'renewed' came after the decision, and {unsure.gain:.3g} if known" in summary(unsure)[0]
    assert "renewed" not in told.reason


def test_rules_that_go_up_to_a_level_are_scored_on_a_log():
    rng = np.random.default_rng(0)
    stock, due, order = rng.integers(3, size=(3, 3000))
    reward = rng.normal(size=3000) - abs(stock + due + order - 3)
    log = pl.DataFrame({"stock": stock, "due": due, "action": order, "reward": reward})
    rules = {"when": ["stock + due <= 2", "always"], "action": ["up to 3", "0"], "position": ["stock + due", None]}
    policy = tolman.load_policy(pl.DataFrame(rules | {"amounts": ["3 from 0 by 1", None]}))
    scored, as_function = (tolman.evaluate(each, log, state="stock,due") for each in (policy, lambda s: policy(s)))
    assert scored.gain == as_function.gain > 0.5
    assert scored.rules["action"].to_list() == ["up to 3", "0"]


def test_a_table_with_a_row_for_empty_cells_is_saved_and_read(tmp_path):
    found = tolman.improve(LOG, **ROLES | {"state": "age,region"}, bins={"age": [50]})
    found.policy.save(tmp_path / "changes.csv")
    assert found.policy((30, None)) == "letter"
    assert tolman.load_policy(tmp_path / "changes.csv").act_on(LOG).tolist() == found.policy.act_on(LOG).tolist()


def fleet(rule, practice, n, seed=0, unit=0.1):
    """Vans and lorries wear until they are serviced or break down. Wear is logged in tenths, each worth `unit`."""
    rng, rows = np.random.default_rng(seed), []
    wear, is_van = rng.uniform(0, 30, n), np.arange(n) % 2 == 0
    for t in range(60):
        states = pl.DataFrame({"wear": (10 * wear).round() * unit, "van": is_van})
        service = rng.random(n) < practice(wear)
        if rule is not None:
            chosen = rule(states)
            service = np.where(np.equal(chosen, None), service, chosen == 1)
        broken = rng.random(n) < (wear * ~service / np.where(is_van, 90, 60)) ** 2
        rows.append(
            states.with_columns(episode=np.arange(n), t=t, action=1 * service, cost=300 * service + 2000 * broken)
        )
        wear = wear * ~(service | broken) + rng.uniform(2, 6, n)
    return pl.concat(rows)


def saving(rule, practice, unit=0.1):
    before, after = (fleet(each, practice, 2000, seed=99, unit=unit) for each in (None, rule))
    return ((before["cost"] - after["cost"]) * 0.95 ** before["t"]).sum() / 2000


@pytest.mark.parametrize("unit", [0.1, 100.0])
def test_measurements_that_recur_only_by_rounding_are_pooled(unit):
    """Counted state by state, they gave ragged rules with a sixth of the gain."""

    def haphazard(wear):
        return 0.04 + wear / 300

    found = tolman.improve(fleet(None, haphazard, 400, unit=unit), state="wear,van", discount=0.95)
    gain = saving(found.policy.act_on, haphazard, unit)
    assert gain > 0.9 * saving(lambda states: states["wear"].to_numpy() > 170 * unit, haphazard, unit)
    assert found.gain == pytest.approx(gain, rel=0.2)


@pytest.mark.parametrize(("n", "seed"), [(200, 7), (200, 9), (300, 29), (300, 145), (300, 150)])
def test_no_pilot_for_a_rule_that_drifts_out_of_the_log(n, seed):
    """Practice always services a worn vehicle, so the log cannot show that never servicing one loses over 1,000."""

    def careful(wear):
        return 1 / (1 + np.exp((18 - wear) / 2))

    found = tolman.improve(fleet(None, careful, n, seed), state="wear,van", discount=0.95)
    assert saving(found.policy.act_on, careful) >= 0
    assert saving(found.candidate.act_on, careful) > -700


@pytest.mark.filterwarnings("ignore:.*'Aa' and 'aa'")
def test_a_formula_counts_every_spelling_of_an_action_or_a_result():
    rows = [("aa", "call", "Yes"), ("aa", "Call", "yes"), ("Aa", "call", "No"), ("Aa", "wait", "YES")]
    log = pl.DataFrame(rows * 100, ["state", "action", "renewed"], orient="row")
    reward = "100 * (renewed == 'Yes') - 10 * (action == 'call') + (state == 'aa')"
    found = tolman.improve(log, reward=reward, ends="every-row")
    assert found.practice_value == pytest.approx(100 * 3 / 4 - 10 * 3 / 4 + 1 / 2)


def test_a_list_of_files_gives_the_log_its_name(tmp_path):
    LOG.write_csv(path := tmp_path / "offers.csv")
    assert tolman.fit_q([path], **ROLES).log.name == "offers.csv"
