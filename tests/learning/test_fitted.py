import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression

import tolman
from tests.vector_worlds import judged, sign_game, uncompiled  # noqa: F401


def corridor(copies=6):
    """Five places. Right from the last pays 1 and ends, so Q(x, right) = γ^(4 − x)."""
    rows = [
        (x, move, float(x == 4 and move == "right"), max(x + (1 if move == "right" else -1), 0))
        for x in range(5)
        for move in ("left", "right")
    ] * copies
    log = pl.DataFrame(rows, ["state", "action", "reward", "next_state"], orient="row")
    return log.with_columns(done=pl.col("next_state") == 5)


@pytest.mark.parametrize(("regressor", "error"), [("knn", 1e-9), ("trees", 1e-9), ("svr", 0.03)])
def test_a_log_gives_the_closed_form_and_the_policy_saves_as_arrays(regressor, error, tmp_path):
    tolman.fit_q(corridor(), regressor, discount=0.8).policy.save(tmp_path / "policy.tolman")
    policy = tolman.load_policy(tmp_path / "policy.tolman")
    assert [policy.q([x])[1] for x in range(5)] == pytest.approx(0.8 ** np.arange(4, -1, -1), abs=error)
    assert policy({"state": 2}) == "right"


def test_the_label_is_the_lectures():
    """y = (1 − α) Q + α [r + γ max Q′], twice from Q = 0."""
    q = tolman.fit_q(corridor(), "knn", discount=0.8, alpha=0.5, iterations=2).policy.q
    assert (q([4])[1], q([3])[1]) == pytest.approx((0.5 * 0.5 + 0.5, 0.5 * 0.8 * 0.5))


def test_costs_own_column_names_and_shuffled_rows_without_next_states():
    log = tolman.sample("CartPole-v1", episodes=30)
    whole = tolman.fit_q(log, "knn", discount=0.9)
    names = {f"state_{i}": name for i, name in enumerate(["x", "v", "angle", "spin"])}
    bare = (
        log.drop("^next.*$").rename(names).with_columns(loss=-pl.col("reward")).sample(fraction=1, shuffle=True, seed=0)
    )
    other = tolman.fit_q(bare, "knn", discount=0.9, state="x,v,angle,spin", cost="loss")
    assert other.mean_value == pytest.approx(-whole.mean_value)


@pytest.mark.parametrize("kept", ["truncated", "time"])
def test_no_step_gets_the_first_state_of_the_next_episode(kept):
    log = tolman.sample("CartPole-v1", episodes=30, time_limit=15).drop("^next.*$")
    flagged = log.with_columns(truncated=(pl.col("time") == 14) & ~pl.col("done"))
    bare = flagged.select("^state.*$", "action", "reward", "done", kept).rename(
        lambda name: name.replace("state_", "obs")
    )
    whole, found = (tolman.fit_q(each, "knn", discount=0.9, reward="2 * reward") for each in (log, bare))
    assert (found.steps, found.mean_value) == (whole.steps, pytest.approx(whole.mean_value))


def test_measurements_that_never_repeat_are_no_sign_of_an_ending():
    x = np.random.default_rng(0).random((20, 11))
    log = {"episode": np.arange(200) // 10, "x": x[:, :-1].ravel(), "next_x": x[:, 1:].ravel(), "a": [0, 1] * 100}
    found = tolman.fit_q(log | {"reward": np.ones(200)}, "knn", discount=0.5, iterations=30)
    assert found.mean_value == pytest.approx(2)
    assert "cut off" in found.reading


def test_a_random_log_is_enough_to_beat_its_maker():
    log = tolman.sample("CartPole-v1", episodes=300)
    found = tolman.fit_q(log, discount=0.95)
    assert judged(found.policy, "CartPole-v1", 5) > 5 * log.height / 300


@pytest.mark.parametrize(
    ("log", "options", "cause"),
    [
        (corridor().rename({"state": "x"}), {}, "state is not found"),
        (corridor().with_columns(cost=1), {}, "both a reward, .* and a cost"),
        (corridor(20).with_columns(action=pl.int_range(200)), {}, "Round them"),
        (corridor().with_columns(episode=pl.Series(["a"] * 59 + ["Total"])), {}, "sums up the other rows"),
        (corridor(), {"regressor": "forest"}, "knn, trees, svr"),
        (corridor(), {"regressor": LinearRegression}, "scikit-learn regressor"),
    ],
)
def test_mistakes_are_named(log, options, cause):
    with pytest.raises(ValueError, match=cause):
        tolman.fit_q(log, **options)


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.filterwarnings("ignore:This run will stay")
@pytest.mark.parametrize("regressor", ["knn", "trees", "svr", LinearRegression()], ids=str)
def test_each_regressor_learns_online(regressor):
    run = tolman.train(sign_game(), "fitted-q", regressor=regressor, steps=900, warmup=100, epsilon=0.5)
    assert judged(run.policy, sign_game()) > 0.9
