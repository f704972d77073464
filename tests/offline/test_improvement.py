from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tolman
from benchmarks import logs, practices

SHOP = practices.shop()
LOG = SHOP.log(1000, 0)


@pytest.fixture(scope="module")
def found():
    return tolman.improve(LOG, discount=0.9)


def decisions(n, seed, informed=0.0, effect=0.0):
    """Single decisions. Action 1 adds `effect`, and is taken more when a hidden signal raises the reward."""
    rng = np.random.default_rng(seed)
    signal = rng.integers(2, size=n)
    chance = 0.3 + informed * (signal - 0.5)
    action = (rng.random(n) < chance).astype(int)
    columns = {
        "state": rng.integers(3, size=n),
        "action": action,
        "reward": signal + effect * action + rng.normal(size=n),
    }
    return pl.DataFrame(columns | {"before": signal + rng.normal(size=n), "odds": np.where(action, chance, 1 - chance)})


def test_the_gain_is_true_to_within_its_bound(found):
    gain = SHOP.value(found.policy) - SHOP.value()
    assert found.verdict == "pilot"
    assert 0.8 * gain < found.gain_lower < gain
    assert found.practice_value == pytest.approx(-SHOP.value(), rel=0.05)
    assert found.value == pytest.approx(found.practice_value - found.gain)


@pytest.mark.parametrize(("name", "episodes"), [("experts", 2000), ("shortcuts", 1000), ("indifferent", 500)])
def test_the_bound_holds_and_harm_is_rare(name, episodes):
    problem = getattr(practices, name)()
    _, _, held, candidate_held, harmful = np.sum(
        [logs.run(problem, problem.value(), episodes, k) for k in range(20)], 0
    )
    assert min(held, candidate_held) >= 18
    assert harmful <= 1


def test_on_sepsis_it_beats_planning_on_the_counts_and_does_not_flatter_itself():
    sepsis = practices.sepsis()
    runs = [tolman.improve(sepsis.log(30_000, seed), discount=1, seed=seed) for seed in range(2)]
    for run in runs:
        naive = tolman.solve(run.model, discount=0.999)
        policy = lambda s: naive.policy(s) if s in naive.mdp.states else None  # noqa: B023, E731
        assert sepsis.value(policy) < 0.8 < 0.82 < sepsis.value(run.policy) < 0.9 < naive.start_value
        assert run.value == pytest.approx(sepsis.value(run.policy), abs=0.02)


def test_held_out_episodes_have_no_say_in_the_policy(found):
    held_out = pl.col("episode").is_in(np.unique(found.log.steps.unit[found.log.held_out]).tolist())
    spoilt = tolman.improve(
        LOG.with_columns(cost=pl.when(held_out).then(-pl.col("cost")).otherwise("cost")), discount=0.9
    )
    assert (spoilt.candidate.choice == found.policy.choice).all()
    assert (spoilt.verdict, spoilt.gain, spoilt.changed_states) == ("keep", 0, 0)
    assert spoilt.candidate_gain < 0
    assert all(spoilt.policy(state) is None for state in range(40))


@pytest.mark.parametrize(("origin", "rel"), [(0, 1e-5), (1, 1e-3)])
def test_only_the_seed_matters_and_not_the_order_or_the_units(found, origin, rel):
    shuffled = LOG.sample(fraction=1, shuffle=True, seed=0)
    scaled = shuffled.with_columns(reward=origin - 1e-6 * pl.col("cost")).drop("cost")
    other = tolman.improve(scaled, discount=0.9)
    assert (other.policy.choice == found.policy.choice).all()
    assert other.gain_lower == pytest.approx(1e-6 * found.gain_lower, rel=rel)
    assert tolman.improve(LOG, discount=0.9, seed=1).gain != found.gain


def test_only_actions_that_were_seen_are_chosen(found):
    seen = {(s, a): n for s, a, n in LOG.group_by("state", "action").len().rows()}
    for state, action, steps, *_ in found.changes.rows():
        assert found.policy(state) == action
        assert seen[state, action] == steps >= 5
    assert found.policy(999) is None


@pytest.mark.parametrize(
    "forbid",
    [
        [7, "8", 9, 10, 11],
        lambda state, action: action > 6,
        {"[0, inf)": range(7, 12)},
        pl.DataFrame({"state": list(range(40)) * 5, "action": np.repeat(range(7, 12), 40)}),
    ],
)
def test_forbidden_actions_are_never_chosen(forbid, found):
    assert found.changes["action"].max() > 6
    assert tolman.improve(LOG, discount=0.9, forbid=forbid).changes["action"].max() == 6


def test_the_model_is_the_counts_and_a_state_seen_only_at_a_cut_off_is_not_free():
    rows = [("ok", "run", 1, "ok")] * 3 + [("ok", "run", 3, "bad"), ("bad", "fix", 9, "ok"), ("ok", "push", 1, "new")]
    table = pl.DataFrame(rows * 5, ["state", "action", "cost", "next_state"], orient="row").with_columns(done=False)
    best = tolman.solve(tolman.improve(table, discount=0.9).model)
    mdp = best.mdp
    assert (list(mdp.states), [mdp.actions[a] for a in mdp.action]) == (["bad", "ok"], ["fix", "push", "run"])
    assert (mdp.P.toarray().tolist(), mdp.reward.tolist()) == ([[0, 1], [1, 0], [0.25, 0.75]], [9, 1, 1.5])
    assert best.policy("ok") == "run"
    assert tolman.train(mdp, "q-learning", steps=20_000).policy("bad") == "fix"


def test_a_negative_control_or_the_propensities_catch_hidden_information():
    for seed in range(3):
        misleading = decisions(20_000, seed, informed=0.5, effect=-0.2)
        assert tolman.improve(misleading, ignore="before,odds").policy(0) == 1
        assert tolman.improve(misleading, ignore="odds", negative_control="before").verdict == "keep"
        weighted = tolman.improve(misleading, propensity="odds", negative_control="before")
        assert (weighted.policy(0), weighted.gain) == (0, pytest.approx(0.2 * 0.3, abs=0.04))
        assert tolman.improve(decisions(20_000, seed, effect=0.2), negative_control="before").verdict == "pilot"


def test_the_pilot_and_the_erasing_bias_match_their_closed_forms():
    found = tolman.improve(decisions(200_000, 0, effect=0.2))
    assert (found.gain, found.erasing_bias) == pytest.approx((0.2 * 0.7, 0.2), rel=0.15)
    assert found.pilot_episodes == pytest.approx((1.645 + 0.842) ** 2 * 2 * 1.25 / found.gain**2, rel=0.03)
    standard_error = np.sqrt(1.25 * (1 / 0.3 - 1) / 80_000)
    assert found.gain - found.gain_lower == pytest.approx(1.88 * standard_error, rel=0.05)


def test_the_audit_sees_a_state_that_leaves_something_out(found):
    assert found.audit.memory_p > 0.01
    coarse = tolman.improve(practices.maintenance().log(50, 0).with_columns(pl.col("state") // 8))
    assert coarse.audit.memory_p < 0.001
    assert "earlier actions" in coarse.audit.remembered


def test_a_total_that_never_ends_is_refused():
    with pytest.raises(ValueError, match="discount below 1"):
        tolman.improve(LOG, discount=1)


def test_a_rule_is_scored_as_a_proposal_is(found):
    again = tolman.evaluate(found.policy, LOG, discount=0.9)
    assert (again.verdict, again.gain, again.gain_lower) == ("pilot", found.gain, found.gain_lower)
    for rule in ({0: 8, 1: 7, 2: None}, {0: 3, 1: 3}):
        scored = tolman.evaluate(rule, LOG, discount=0.9, holdout=1)
        gain = SHOP.value(rule.get) - SHOP.value()
        assert scored.gain_lower < gain == pytest.approx(scored.gain, abs=1)
        assert scored.verdict == ("pilot" if gain > 0 else "keep")
        assert tolman.evaluate(rule.get, LOG, discount=0.9, holdout=1).gain == scored.gain


@pytest.mark.parametrize(
    ("rule", "message"), [({0: 12}, "never seen"), ({"x": 1}, "None of"), (lambda s: 11, "too thin")]
)
def test_a_rule_without_support_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        tolman.evaluate(rule, LOG, discount=0.9)


@pytest.mark.parametrize("problem", ["inventory", "four-by-three", "gambler", "FrozenLake-v1", "Blackjack-v1"])
def test_a_sampled_log_reads_back_with_no_options(problem, cli):
    assert cli(f"sample {problem} --episodes 300 -o log.csv").status == 0
    audit, rows = tolman.improve("log.csv").audit, pl.read_csv("log.csv")
    assert (audit.steps, audit.episodes, audit.gaps, audit.reading) == (len(rows), 300, 0, [])
    assert audit.ended == rows["done"].sum()


def test_the_command_line_from_a_panel_to_a_rule_and_back(cli):
    panel = practices.maintenance().log(100, 0).rename({"state": "<b>wear"})
    panel.with_columns(action=pl.col("action").replace_strict([0, 1, 2], ["=run", "mend", "new"])).write_csv("log.csv")
    reading = "--state '<b>wear' --bins '<b>wear=2,4,6,8,10,13,16' --discount 0.98 --json"
    found = cli(f"improve log.csv {reading} --forbid mend -o rule.csv --report r.html").json
    assert found["verdict"] == "pilot"
    assert cli(f"evaluate rule.csv log.csv {reading}").json["gain_lower"] == found["gain_lower"]
    assert tolman.load_policy("rule.csv")(14.5) == "new"
    page = Path("r.html").read_text()
    places = [
        page.index(text)
        for text in ("Run a pilot", "95%", "The rules<", "The checks", "The audit", "The assump", "The pilot")
    ]
    assert places == sorted(places)
    assert "<b>" not in page
    assert cli("improve log.csv").status == 2


def test_a_policy_that_changes_nothing_is_saved_and_read(cli):
    decisions(50, 0).write_csv("log.csv")
    assert "Keep current practice" in cli("improve log.csv -o p.csv --report r.html").out
    cli("improve log.csv -o p.tolman")
    assert tolman.load_policy("p.csv")(0) is tolman.load_policy("p.tolman")(0) is None


def promotions(seed, later, episodes=500, weeks=30):
    """Action 1 pays 1 now and `later` a week on. The state shows nothing of it."""
    rng, shape = np.random.default_rng(seed), (episodes, weeks)
    action = (rng.random(shape) < 0.3).astype(int)
    reward = action + later * np.c_[np.zeros(episodes), action[:, :-1]] + rng.normal(size=shape)
    episode, time = np.indices(shape)
    columns = {"episode": episode, "time": time, "state": rng.integers(3, size=shape), "action": action}
    return pl.DataFrame({name: column.ravel() for name, column in (columns | {"reward": reward}).items()})


@pytest.mark.parametrize(("later", "verdict"), [(-2, "keep"), (-0.5, "pilot")])
def test_a_later_loss_that_the_state_does_not_show_comes_off_the_gain(later, verdict):
    truth = 0.7 * (1 + 0.9 * later) / (1 - 0.9)
    for seed in range(3):
        found = tolman.improve(promotions(seed, later), discount=0.9, ends="cut-off")
        assert found.verdict == verdict
        assert found.candidate_gain == pytest.approx(truth, abs=1.5)


def test_with_bins_a_ban_and_a_rule_speak_of_raw_numbers():
    log, reading = practices.maintenance().log(100, 0), {"discount": 0.98, "bins": {"state": [4, 8, 12, 16]}}
    assert tolman.improve(log, **reading).policy(13) == 2
    for forbid in ({"[0, 14)": 2}, {13: 2}, lambda wear, action: wear < 14 and action == 2):
        assert tolman.improve(log, forbid=forbid, **reading).candidate(13) != 2
    scored = tolman.evaluate(lambda wear: 2 * (wear >= 12), log, **reading)
    assert scored.gain == tolman.evaluate({"[0, 12)": 0, "[12, inf)": 2}, log, **reading).gain > 0
    within_a_bin = {"[14, inf)": 2}
    assert tolman.evaluate(within_a_bin, log, **reading).gain == tolman.evaluate(within_a_bin, log, discount=0.98).gain


def test_a_time_without_a_usual_name_is_found_or_asked_for():
    log = practices.maintenance(length=50).log(40, 0)
    clean, shuffled = tolman.improve(log).practice_value, log.sample(fraction=1, shuffle=True, seed=0)
    day = pl.date(2020, 1, 1) + pl.duration(days="time")
    for created in (day, day.cast(pl.String)):
        dated = shuffled.with_columns(created=created, born=pl.date(1990, 1, 1), note=pl.lit("ok")).drop("time")
        assert tolman.improve(dated).practice_value == clean
    assert tolman.improve(shuffled.cast({"time": pl.Decimal(5, 2)})).practice_value == clean
    receipts = log.with_columns(receipt="TX" + pl.int_range(len(log)).shuffle(0).cast(pl.String))
    assert tolman.improve(receipts.rename({"time": "visit"})).practice_value == clean
    with pytest.raises(ValueError, match="--time visit"):
        tolman.improve(shuffled.rename({"time": "visit"}))


def test_an_id_splits_episodes_only_if_it_owns_them(found):
    on_duty = LOG.with_columns(clerk_id=np.random.default_rng(0).integers(5, size=len(LOG)))
    owned = LOG.with_columns(store=pl.col("episode") // 10, episode=pl.col("episode") % 10)
    for log in (on_duty, owned):
        assert tolman.improve(log, discount=0.9).gain == found.gain


def test_bins_do_not_credit_an_action_with_whom_it_was_given_to():
    clinic = practices.clinic()
    for seed in range(3):
        found = tolman.improve(clinic.log(10_000, seed), discount=1, bins=2)
        assert found.verdict == "keep"
        assert found.candidate_gain == pytest.approx(clinic.value(found.candidate) - clinic.value(), abs=0.05)


@pytest.mark.parametrize(("episodes", "bins", "pilots"), [(100, 2, 1), (5000, 2, 0), (1000, 5, 6)])
def test_the_bound_holds_where_a_policy_crowds_into_one_end_of_a_bin(episodes, bins, pilots):
    shop = practices.shop()
    found = [tolman.improve(shop.log(episodes, seed), discount=0.9, seed=seed, bins=bins) for seed in range(6)]
    assert all(each.gain_lower <= shop.value(each.policy) - shop.value() for each in found)
    assert sum(each.verdict == "pilot" for each in found) >= pilots


def test_a_model_is_not_taken_for_a_log():
    model = {"state": [0, 0, 1], "action": [0] * 3, "next_state": [0, 1, 0], "p": [0.9, 0.1, 1], "cost": [0, 1, 2]}
    with pytest.raises(ValueError, match="is a model"):
        tolman.improve(pl.DataFrame(model))


@pytest.mark.parametrize("name", ["obs_id", "observation_date"])
def test_a_column_about_the_observation_is_not_taken_for_the_state(name):
    with pytest.raises(tolman.TolmanError, match="--state"):
        tolman.improve(pl.DataFrame({name: [1, 2], "stock": [0, 1], "action": [0, 1], "reward": [0, 1]}))
