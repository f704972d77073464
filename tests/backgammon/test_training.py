import functools
import signal

import numpy as np
import pytest

import tolman
from benchmarks import gnu
from tolman import TolmanError, backgammon
from tolman.backgammon import Player, SelfPlayRun, match, train, training


@pytest.mark.parametrize(("seed", "lam"), [(0, 0.0), (1, 0.0), (2, 0.7)])
def test_self_play_from_random_weights_beats_pubeval(seed, lam):
    assert match(train(5000, lam=lam, seed=seed, against="none").player, gnu.pubeval, games=300).lower > 0


def test_raw_inputs_learn_and_expert_features_learn_faster():
    raw, expert = (train(4000, encoding=encoding) for encoding in ("raw", "expert"))
    assert [point.games for point in raw.curve] == [1000, 3000, 4000]
    assert raw.curve[0].upper < raw.curve[-1].lower
    assert match(expert.player, raw.player, games=1000).lower > 0


@pytest.mark.parametrize("seed", range(2))
def test_looking_ahead_beats_the_same_net_without(seed):
    player = train(1000, encoding="raw", hidden=16, seed=seed, against="none").player
    assert match(player, player, games=1000, look_ahead=True, seed=seed).lower > 0


@pytest.mark.parametrize("lam", [0.0, 0.5])
def test_resuming_changes_nothing(lam, tmp_path):
    settings = {"hidden": 10, "lam": lam, "against": "none", "seed": 3}
    first = train(130, **settings, out=tmp_path / "run")
    kept = first.player.weights.copy()
    straight = train(300, **settings)
    for resume in (first, tmp_path / "run"):
        assert np.array_equal(train(170, resume=resume).player.weights, straight.player.weights)
    assert np.array_equal(first.player.weights, kept)
    assert not np.array_equal(train(130, **settings | {"seed": 4}).player.weights, kept)


def test_the_default_step_size_follows_a_resumed_runs_new_trace():
    small = {"hidden": 5, "against": "none"}
    default, chosen = train(1, **small), train(1, alpha=0.001, **small)
    assert train(1, resume=default, lam=1).settings == train(1, lam=1, **small).settings
    assert train(1, resume=default, lam=1, alpha=0.002).settings["alpha"] == 0.002
    assert train(1, resume=chosen, lam=1).settings["alpha"] == 0.001


def test_ctrl_c_keeps_the_run_and_resuming_finishes_the_plan(tmp_path, monkeypatch):
    played = training._after_games
    with monkeypatch.context() as patch:
        patch.setattr(training, "_after_games", lambda *given: signal.raise_signal(signal.SIGINT) or played(*given))
        assert train(700, hidden=5, against="none", out=tmp_path / "run").interrupted
    assert SelfPlayRun.load(tmp_path / "run").games == Player.load(tmp_path / "run").games == 500
    assert train(resume=tmp_path / "run").games == 700


def test_divergence_is_an_error():
    with pytest.raises(TolmanError, match="smaller alpha"):
        train(500, alpha=1.0, against="none")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"encoding": "experts"}, "Did you mean 'expert'"),
        ({"hidden": 0}, "hidden must be"),
        ({"lam": 1.5}, "lam must be"),
        ({"alpha": "fast"}, "neither a number nor a schedule"),
        ({"games": 0}, "games must be"),
        ({"against": "nobody"}, "Cannot read nobody"),
        ({"against": gnu.pubeval}, "against is saved with the run"),
        ({"resume": "pretrained", "hidden": 7}, "cannot change"),
        ({"out": "no/such/folder/player"}, "no folder"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(TolmanError, match=cause):
        train(**settings)


def test_arguments_of_the_wrong_kind_are_refused():
    weights = train(1, hidden=4, against="random", callback=None).player.weights
    for wrong in ("x", 4, 1, weights), ("expert", "4", 1, weights), ("expert", 4, None, weights), ("expert", 4, 1, []):
        with pytest.raises(TolmanError):
            Player(*wrong)
    with pytest.raises(TolmanError, match="callback must be a function"):
        train(1, callback=True)


def test_a_run_is_saved_between_test_matches(tmp_path, monkeypatch):
    saves = []
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(SelfPlayRun, "save", lambda run, path: saves.append(run.games))
    train(600, hidden=8, against="none", out=tmp_path / "run")
    assert saves == [500, 600]


def test_a_callback_that_fails_loses_no_games(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(20, hidden=8, against="random", out=tmp_path / "run", callback=lambda point: 1 / 0)
    assert SelfPlayRun.load(tmp_path / "run").games == 20


@pytest.mark.parametrize("wrong", [np.arange(3), [[1], [2, 3]], int, lambda: None, object(), b"x"])
def test_an_argument_of_the_wrong_type_is_named(wrong):
    run = backgammon.train(1, hidden=2, against="none")
    calls = [lambda: backgammon.match(wrong, games=2), lambda: backgammon.train(1, hidden=2, out=wrong)]
    calls += [functools.partial(backgammon.train, 1, resume=run, **{name: wrong}) for name in ("hidden", "seed", "lam")]
    for call in calls:
        with pytest.raises(tolman.TolmanError):
            call()
