import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tolman
from benchmarks.demonstrations import curve, demonstrations, roughness, uneven_clock
from tolman.control.alignment.warping import stretched, warped_distance
from tolman.core import quaternions

TRUTH = curve(np.linspace(0, 1, 2000))


def rms(difference):
    return np.sqrt((difference**2).sum(axis=-1).mean())


@pytest.mark.parametrize("seed", range(4))
def test_the_trajectory_halves_the_error_and_beats_the_plain_mean(seed):
    demos, _ = demonstrations(np.random.default_rng(seed))
    found = tolman.align(demos)
    error = warped_distance(found.trajectory, TRUTH)
    assert error < np.mean([warped_distance(y, TRUTH) for y in demos]) / 2
    assert error < warped_distance(np.mean([stretched(y, 300) for y in demos], axis=0), TRUTH) / 2
    assert roughness(found.trajectory) < min(map(roughness, demos))


def test_the_warps_agree_on_when_things_happened():
    demos, clocks = demonstrations(np.random.default_rng(0), noise=0.01, drift=0)
    found = tolman.align(demos)
    assert found.length == round(np.mean([len(y) for y in demos]))
    phases = [np.interp(np.arange(found.length), tau, s) for tau, s in zip(found.times, clocks, strict=True)]
    assert np.std(phases, axis=0).max() < 0.003
    for y, warp in zip(demos, found.warps, strict=True):
        assert (warp[0], warp[-1], np.diff(warp).min() >= 0) == (0, found.length - 1, True)
        assert rms(found.trajectory[warp] - y) < 0.04


def test_a_pause_in_one_demonstration_does_not_blur_the_path():
    demos, _ = demonstrations(np.random.default_rng(1), count=4, noise=0.003, drift=0)
    demos[0] = np.insert(demos[0], [100] * 150, demos[0][100], axis=0)
    assert warped_distance(tolman.align(demos).trajectory, TRUTH) < 0.02


def test_a_jump_is_not_taken_for_noise():
    demos = [np.c_[np.arange(100) >= n, np.interp(np.arange(100), [0, n, 99], [0, 1, 2])] for n in (40, 50, 60)]
    assert np.diff(tolman.align(demos).trajectory[:, 0]).max() > 0.4


def test_a_botched_demonstration_counts_for_little():
    rng = np.random.default_rng(0)
    demos, _ = demonstrations(rng, count=5, noise=0.01, drift=0.02)
    found = tolman.align([*demos, demos[0] + np.linspace(0, 2, len(demos[0]))[:, None]])
    assert found.weights[-1] < 0.01
    assert warped_distance(found.trajectory, TRUTH) < 0.03


def test_units_and_constant_columns_change_nothing():
    demos, _ = demonstrations(np.random.default_rng(0), count=4, length=100)
    scale, shift = np.array([1e6, 1, 1e-6]), np.array([1e9, 0, 0])
    other = tolman.align([np.c_[y * scale + shift, np.full(len(y), 0.1)] for y in demos]).trajectory
    assert_allclose((other[:, :3] - shift) / scale, tolman.align(demos).trajectory, atol=1e-3)
    assert_allclose(other[:, 3], 0.1)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("length", [2, 3, 5, 200])
def test_copies_of_a_clean_demonstration_give_it_back(copies, length):
    y = curve(np.linspace(0, length / 200, length))
    assert_allclose(tolman.align([y] * copies).trajectory, y, atol=2e-3)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_q_and_minus_q_are_one_attitude(noise):
    def flip(s):
        return np.column_stack([s, *quaternions.from_rotation_vector([0.3 * np.sin(6 * s), 2 * np.pi * s, 0 * s])])

    rng = np.random.default_rng(0)
    demos, _ = demonstrations(rng, flip, count=5, length=150, noise=noise, drift=0)
    signs = [rng.choice([-1, 1], (len(y), 1)) for y in demos]
    found = tolman.align([np.c_[y[:, :1], sign * y[:, 1:]] for y, sign in zip(demos, signs, strict=True)])
    s, q = found.trajectory[:, 0], found.trajectory[:, 1:]
    assert found.quaternions == (1,)
    assert_allclose(np.linalg.norm(q, axis=1), 1)
    assert rms(np.column_stack(quaternions.turn_between(q.T, flip(s)[:, 1:].T))) < 0.04


def cart(x, u):
    return np.array([x[0] + 0.05 * x[1], x[1] + 0.05 * u[0]])


def cart_demonstrations(rng):
    """The position sensor drifts, and the speed sensor does not."""
    u = np.sin(np.arange(200) / 10)[:, None]
    x = [np.zeros(2)]
    for control in u:
        x.append(cart(x[-1], control))
    states = [x + 0.02 * rng.normal(size=(201, 2)) + [0.03, 0] * rng.normal(size=(201, 1)).cumsum(0) for _ in range(4)]
    return np.array(x), u, states, [u + 0.2 * rng.normal(size=u.shape) for _ in states]


def test_dynamics_remove_drift_that_averaging_cannot_and_the_controls_are_inferred():
    ratios = []
    for seed in range(3):
        x, u, states, controls = cart_demonstrations(np.random.default_rng(seed))
        plain, modelled = tolman.align(states, controls), tolman.align(states, controls, dynamics=cart)
        ratios.append(rms(modelled.trajectory - x) / rms(plain.trajectory - x))
        assert modelled.controls.shape == u.shape
        assert max(rms(modelled.controls - u), rms(plain.controls - u)) < 0.2 / 3
    assert np.mean(ratios) < 0.7


def test_a_wrong_model_does_little_harm():
    x, _, states, controls = cart_demonstrations(np.random.default_rng(0))
    wrong = tolman.align(states, controls, dynamics=lambda x, u: cart(x, -3 * u))
    assert rms(wrong.trajectory - x) < 1.3 * rms(tolman.align(states, controls).trajectory - x)


def test_memory_is_linear_in_the_length():
    def peak(length):
        demos, _ = demonstrations(np.random.default_rng(0), count=1, length=length)
        tracemalloc.start()
        tolman.align(demos, rounds=1)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(100)
    assert peak(16_000) < 10 * peak(2000)


def table_of(demos):
    frames = [
        pl.DataFrame({"Demo": k, "t": np.arange(len(y)) / 50, "x": y[:, 0], "y": y[:, 1]}) for k, y in enumerate(demos)
    ]
    return pl.concat(frames)


@pytest.fixture
def flat():
    return [y[:, :2] for y in demonstrations(np.random.default_rng(0), count=3, length=60, noise=0.002)[0]]


def test_every_form_of_the_same_demonstrations_gives_one_answer(flat, tmp_path):
    table, expected = table_of(flat), tolman.align(flat).trajectory
    (tmp_path / "folder").mkdir()
    for k in range(3):
        table.filter(Demo=k).drop("Demo").write_csv(tmp_path / "folder" / f"{k}.csv", separator=";", decimal_comma=True)
    np.savez(tmp_path / "all.npz", *flat)
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)
    for form in (
        shuffled,
        table.drop("Demo"),
        table.select("x", "y", terminated=False, truncated=pl.col("Demo").diff(-1).fill_null(1) != 0),
        tmp_path / "folder",
        str(tmp_path / "all.npz"),
        [y.tolist() for y in flat],
    ):
        assert_allclose(tolman.align(form).trajectory, expected, atol=1e-9)
    assert_array_equal(tolman.align(table.rename({"Demo": "who"}), episode="who").trajectory, expected)


def test_saved_actions_are_not_taken_for_demonstrations(flat, tmp_path):
    np.savez(tmp_path / "run.npz", states=flat[0], actions=flat[0])
    with pytest.raises(tolman.TolmanError, match="holds 'actions'"):
        tolman.align(tmp_path / "run.npz")


def test_missing_samples_are_not_taken_for_speed():
    clock = uneven_clock(np.random.default_rng(0), 200)
    table = table_of([curve(clock)])
    gappy = tolman.align(table.filter(~pl.col("t").is_between(1, 1.07)))
    assert_allclose(gappy.trajectory, curve(clock)[:, :2], atol=0.03)


def test_the_command_saves_and_reports(flat, cli):
    table_of(flat).with_columns(u0=pl.col("t").sin()).write_csv("demos.csv")
    outcome = cli("align demos.csv -o path.csv --report page.html --json")
    assert outcome.json["deviation"] < outcome.json["unaligned_deviation"]
    saved = pl.read_csv("path.csv")
    assert (saved.columns, saved.height) == (["step", "x", "y", "u0"], outcome.json["length"])
    assert Path("page.html").read_text().count("<img") == 4
    assert "overwrite" in cli("align . -o demos.csv").err
    assert ".npy" in cli("align demos.csv -o path.tolman").err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"demos": []}, "no demonstrations"),
        ({"demos": [np.ones((5, 2)), np.ones((5, 3))]}, "3 columns"),
        ({"demos": [np.ones((5, 2)), np.full((5, 2), np.nan)]}, "demonstration 1 have nan in row 0"),
        ({"demos": [np.ones((5, 2)), np.ones((1, 2))]}, "one step"),
        ({"demos": [np.ones((3, 500))] * 2}, "must be a row"),
        ({"demos": [np.ones((5, 2))] * 2, "controls": [np.ones((3, 1))] * 2}, "4 or 5 controls"),
        ({"demos": [np.ones((5, 5))] * 2, "quaternion": 1}, "not a quaternion"),
        ({"demos": [np.ones((5, 2))] * 2, "dynamics": lambda x, u: x[0]}, "2 finite numbers"),
        ({"demos": [np.ones((5, 2))] * 2, "state": "x"}, "are arrays"),
        ({"demos": "nowhere.npy"}, "Cannot read"),
        ({"demos": pl.DataFrame({"who": [10] * 20 + [20] * 20, "x": [*range(20)] * 2})}, "'who' seems to number"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(tolman.TolmanError, match=cause):
        tolman.align(**arguments)


@pytest.mark.parametrize(("clock", "run"), [("time_ms", "flight"), ("seconds", "run_id"), ("Elapsed (s)", "demo")])
def test_a_clock_and_a_run_are_never_part_of_the_state(clock, run):
    y = curve(np.linspace(0, 1, 30))[:, 0]
    found = tolman.align(pl.DataFrame({run: np.repeat([1, 2], 30), clock: np.tile(np.arange(30), 2), "y": [*y, *y]}))
    assert (found.demonstrations, found.demos.state_names) == (2, ("y",))
