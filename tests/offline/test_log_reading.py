"""However a log is laid out, the same steps come out of it."""

import datetime

import numpy as np
import polars as pl
import pytest

import tolman
from benchmarks import practices
from tolman.data.roles import Roles
from tolman.offline.reading import LogDesign, read_log

WEAR = practices.maintenance(length=30)._replace(noise=0)
LOG = WEAR._replace(columns=("episode", "time", "state", "action", "next_state")).log(40, 0)
PANEL = LOG.drop("next_state")
GAMES = practices.experts().log(300, 0)


def read(table, bins=None, **options):
    return read_log(table, Roles(**options), LogDesign(bins=bins))


def steps(table, **options):
    log = read(table, **options)
    s, a, r, s_next, ended = log.steps[1:6]
    after = [None if end else log.states[k] for k, end in zip(s_next, ended, strict=True)]
    return list(zip(map(log.states.label, s), map(log.actions.label, a), r.round(9), after, strict=True))


def shuffled(table):
    return table.sample(fraction=1, shuffle=True, seed=1)


ALL_BUT_LAST = steps(LOG.filter(pl.col("time") < 29))
DAYS = np.busday_offset("2023-12-20", np.arange(30)).tolist()


def test_transitions_by_hand():
    table = {"s": ["a", "b", "a"], "a": [1, 2, 1], "r": [0.5, 1, 0], "sp": ["b", "z", "a"], "done": [0, 1, 0]}
    assert steps(table) == [("a", 1, 0.5, "b"), ("b", 2, 1, None), ("a", 1, 0, "a")]


@pytest.mark.parametrize(
    "panel",
    [
        PANEL,
        shuffled(PANEL),
        PANEL.drop("episode"),
        PANEL.drop("time"),
        PANEL.with_columns(next_state=pl.col("state").shift(-1).over("episode")),
        shuffled(PANEL).rename({"episode": "Bus_ID"}).with_columns(pl.col("Bus_ID") * 10**12),
        shuffled(PANEL).with_columns(time=pl.col("time").replace_strict(range(30), DAYS)),
        shuffled(PANEL).with_columns(time=pl.col("time").replace_strict(range(30), DAYS).dt.strftime("%d/%m/%Y")),
        shuffled(PANEL).with_columns(year=2020 + pl.col("time") // 12, month=pl.col("time") % 12 + 1).drop("time"),
        PANEL.with_columns(pl.col("action", "cost").shift().over("episode")),
        PANEL.with_columns(pl.col("action").shift().over("episode")),
        pl.concat([PANEL, PANEL.head(50)]),
    ],
)
def test_a_panel_gives_its_transitions(panel):
    assert steps(panel) == ALL_BUT_LAST


def test_an_action_on_the_following_row_goes_into_a_formula_with_the_state_before_it():
    late = PANEL.with_columns(pl.col("action").shift(fill_value=0).over("episode")).drop("cost")
    formula = "6 * (action == 1) + 14 * (action == 2) + (state / 10) ** 2"
    assert steps(late, lagged="action", cost=formula) == steps(PANEL, cost=formula)


def test_episodes_are_recovered_by_chaining():
    chained, named = read(GAMES.drop("episode", "time", "done")), read(GAMES)
    assert (chained.steps.unit == named.steps.unit).all()
    assert (chained.steps.ended == named.steps.ended).all()
    assert "chaining" in chained.notes.assumed[0]


@pytest.mark.parametrize("order", [shuffled, lambda table: table.sort("state")])
def test_separate_transitions_still_show_where_episodes_began_and_ended(order):
    separate, named = read(order(GAMES).drop("episode", "time", "done")), read(GAMES)
    assert sorted(separate.steps.s[separate.starts]) == sorted(named.steps.s[named.starts])
    assert separate.steps.ended.sum() == 300


def test_endings_are_told_from_cut_offs():
    limited = GAMES.filter(pl.col("time") < 10)
    ragged = GAMES.filter(pl.col("time") <= pl.col("episode") % 17)
    for table in (limited, ragged):
        assert steps(table.drop("done")) == steps(table)
        assert 0 < read(table).notes.ended < 300


def test_a_panel_may_show_its_ending_in_a_closing_row_or_by_an_outcome():
    outcome = GAMES.with_columns(reward=pl.col("done") * (pl.col("episode") % 2))
    closing = outcome.filter(pl.col("done") == 1).with_columns(time=pl.col("time") + 1, state="next_state", action=None)
    closed = pl.concat([outcome.with_columns(reward=0 * pl.col("reward")), closing], how="vertical_relaxed")
    for panel in (outcome, closed):
        assert steps(panel.drop("next_state", "done")) == steps(outcome)


def test_where_the_data_cannot_tell_the_option_is_asked_for():
    panel = GAMES.drop("next_state", "done")
    with pytest.raises(ValueError, match=r"cannot tell.*--done.*--ends"):
        read(panel)
    assert steps(panel, ends="ended") == steps(GAMES)
    assert steps(panel, ends="cut-off") == steps(GAMES.filter(pl.col("done") == 0))


def test_a_coarse_time_or_a_row_of_totals_changes_nothing():
    assert steps(LOG.with_columns(time=pl.col("time") % 12)) == steps(LOG)
    assert steps(PANEL.with_columns(time=pl.col("time") % 12), time="") == ALL_BUT_LAST
    totals = pl.concat([PANEL, pl.DataFrame({"episode": ["Total"], "cost": [1e6]})], how="diagonal_relaxed")
    assert tolman.improve(totals).candidate_gain == tolman.improve(PANEL).candidate_gain


def test_a_truncated_column_overrules_done():
    flagged = LOG.with_columns(done=pl.col("time") == 29, truncated=pl.col("time") == 29)
    assert steps(flagged) == steps(LOG)


def test_single_decisions_are_told_from_one_long_episode():
    assert read(shuffled(PANEL).select("state", "action", "cost")).steps.ended.all()
    long = WEAR._replace(length=3000).log(1, 0)
    assert steps(long.drop("episode", "time")) == steps(long)
    assert read(long).held_out.mean() == pytest.approx(0.4, abs=0.02)
    dated = shuffled(PANEL).drop("episode").with_columns(time=datetime.date(2024, 1, 1))
    with pytest.raises(ValueError, match=r"--episode.*every-row"):
        read(dated)
    assert read(dated, ends="every-row").steps.ended.all()


def test_the_audit_counts_what_was_dropped():
    row = pl.int_range(pl.len())
    dirty = PANEL.with_columns(
        cost=pl.when(row != 3).then("cost"), action=pl.when(row != 7).then("action").otherwise(pl.lit("NA"))
    ).filter(row != 12)
    audit = tolman.improve(pl.concat([dirty, dirty.tail(2)])).audit
    assert (audit.gaps, audit.duplicates, audit.steps) == (1, 2, len(ALL_BUT_LAST) - 4)
    assert audit.dropped["no action"] == audit.dropped["no reward or cost"] == 1
    assert audit.rows == audit.steps + sum(audit.dropped.values())


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (PANEL.with_columns(cost=pl.when(pl.col("action") > 0).then("cost")), {}, "no reward or cost.*means 0"),
        (PANEL.with_columns(time=pl.col("time") // 2), {}, "row .*episode and time of row"),
        (PANEL.drop("cost"), {}, "--reward"),
        (PANEL.with_columns(reward=1), {}, "both a reward"),
        (PANEL, {"bins": {"cost": 3}}, "columns of the state"),
        (PANEL, {"ends": "cutoff"}, "Did you mean 'cut-off'"),
        (PANEL.with_columns(propensity=0), {}, "row 0.*not above 0"),
    ],
)
def test_a_fault_in_a_log_is_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        read(table, **options)


def test_bins_come_from_the_training_part_alone():
    noisy = LOG.select("episode", "time", "action", "cost", miles=pl.col("state") + np.linspace(0, 0.9, len(LOG)))
    log = read(noisy, state="miles", bins=4)
    assert np.bincount(log.bins.row[log.steps.s[~log.held_out]]) == pytest.approx((~log.held_out).sum() / 4, rel=0.25)
    held_out = pl.col("episode").is_in(np.unique(log.steps.unit[log.held_out]).tolist())
    moved = read(noisy.with_columns(miles=pl.col("miles") + 100 * held_out), state="miles", bins=4)
    assert list(moved.bins.states) == list(log.bins.states)
    given = read(noisy, state="miles", bins={"miles": [2, 4.5]})
    assert list(given.bins.states) == ["[-inf, 2)", "[2, 4.5)", "[4.5, inf)"]


def single_decisions(**states):
    return read(pl.DataFrame(states).with_columns(action=pl.int_range(400) % 2, reward=1), state=list(states))


@pytest.mark.parametrize("written", [str, lambda pair: str(np.array(pair)), list])
def test_a_vector_in_one_cell_is_refused_unless_it_recurs(written):
    cells = [written(pair) for pair in np.random.default_rng(0).normal(size=(400, 2)).round(2).tolist()]
    with pytest.raises(tolman.ProblemError, match=r"row 0: the column 'obs' .* Give each coordinate a column"):
        single_decisions(obs=cells)
    assert single_decisions(obs=cells[:4] * 100).states.size == 4


@pytest.mark.parametrize("gap", ["?", "NA"])
def test_numbers_are_numbers_even_if_the_first_are_missing(gap):
    income = np.r_[np.full(250, np.nan), np.arange(150) * 10.5]
    log = single_decisions(income=[gap if np.isnan(x) else f"{x:.2f}" for x in income], age=np.arange(400) % 60)
    np.testing.assert_array_equal(log.x[log.steps.s, 0], income)


def test_a_word_that_turns_numbers_into_labels_is_named():
    age = ["unknown", *map(str, np.arange(399) % 60)]
    (warning,) = single_decisions(age=age, visits=np.arange(400) % 7).notes.warnings
    assert "'age' count as labels" in warning
    assert "'unknown'" in warning


def test_actions_with_decimal_commas_are_numbers(tmp_path):
    rows = [f"{k % 3};{action};{k % 5},25\n" for k, action in enumerate(["0,5", "1,5"] * 50)]
    (path := tmp_path / "log.csv").write_text("state;action;reward\n" + "".join(rows))
    assert list(tolman.improve(path, ends="every-row").log.actions) == [0.5, 1.5]
