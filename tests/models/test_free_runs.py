"""What `identify` makes of timing, feedback and long simulations."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from scipy import signal

import tolman
from tolman.models.fitting import Fitter, ModelSpec
from tolman.models.recordings import from_arrays
from tolman.models.refinement import SimulationError, _regression, _weights

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def inputs(rows, pole=0.0, seed=0):
    return signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], np.random.default_rng(seed).normal(size=rows))


def noisy(y, share, seed=9):
    return y + share * y.std() * np.random.default_rng(seed).normal(size=y.shape)


def identified(u, y, **options):
    return tolman.identify({"u": u, "y": y}, state="y", control="u", **{"lags": "auto"} | options)


def error(model, u, y):
    return np.sqrt(np.mean((model.free_run({"u": u, "y": y})[:, 0] - y) ** 2)) / y.std()


def lag(u, dead_time=0):
    return signal.lfilter([0] * (1 + dead_time) + [0.2], [1, -0.9], u)


def closed_loop(pole, gain, disturbance, rows=3000, seed=0):
    """x′ = pole x + u + w, under u = dither − gain x."""
    dither, w = np.random.default_rng(seed).normal(size=(2, rows))
    x = signal.lfilter([0, 1], [1, gain - pole], 0.3 * dither + disturbance * w)
    return 0.3 * dither - gain * x, x


def test_refinement_removes_the_bias_of_sensor_noise():
    u = inputs(3000)
    y = noisy(lag(u), 0.3)
    plain, refined = (identified(u, y, lags=0, penalty=penalty).linearize()[0][0, 0] for penalty in (0, None))
    assert plain < 0.85
    assert refined == pytest.approx(0.9, abs=0.01)


def test_the_sensitivities_equal_differences():
    u = inputs(60)
    X = np.c_[lag(u), np.sin(lag(u, 2))]
    fitter = Fitter(from_arrays(X, u), ModelSpec("polynomial", 2, lags=2, delay=1, differences=True, penalty=0.1))
    fit, runs = fitter.fit(), SimulationError(fitter, np.array([3, 20]), 15)
    direction = np.random.default_rng(0).normal(size=_weights(fit).shape)
    up, down = (runs.run(_regression(fit.features, _weights(fit) + h * direction))[1] for h in (1e-7, -1e-7))
    np.testing.assert_allclose(
        runs.jacobian(fit, runs.run(fit)[0]) @ direction, (up - down) / 2e-7, atol=0.02, rtol=1e-3
    )


def test_a_long_dead_time_is_found(tmp_path):
    u, other = inputs(2000, 0.5), inputs(500, seed=1)
    identified(u, noisy(lag(u, 40), 0.01)).save(tmp_path / "model.tolman")
    model = tolman.load_model(tmp_path / "model.tolman")
    assert model.delay == 40
    assert model.parameters["change in y"]["u[t-40]"] == pytest.approx(0.2, abs=0.005)
    assert error(model, other, lag(other, 40)) < 0.01


def test_an_input_that_acts_in_its_own_row():
    u, other = inputs(1000), inputs(200, seed=1)
    y, wanted = (signal.lfilter([0.5, 0.2], [1, -1.2, 0.5], each) for each in (u, other))
    model = identified(u, y)
    assert model.delay == -1
    assert error(model, other, wanted) < 1e-6
    np.testing.assert_allclose(model.simulate(wanted[:3], other)[:-1, 0], wanted, atol=1e-6)
    assert model.parameters["change in y"]["y[t-1]"] == pytest.approx(-0.5)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("pole", "gain", "disturbance"), [(1.1, 0.5, 0.1), (1.1, 0.5, 0), (1.004, 0.3, 0.01), (0.9, 0.5, 1), (1, 0.2, 0.3)]
)
def test_feedback_is_not_taken_for_the_machine(pole, gain, disturbance, seed):
    with warnings.catch_warnings(action="ignore"):  # disturbances make even the true model a poor predictor
        model = identified(*closed_loop(pole, gain, disturbance, seed=seed))
    A, B, _ = model.linearize()
    assert (model.delay, model.lags) == (0, 0)
    assert (A[0, 0], B[0, 0]) == pytest.approx((pole, 1), abs=0.15 * disturbance + 1e-6)


def test_a_stage_with_dry_friction_stays_near_other_recordings():
    def stage(seed):
        wanted, (x, v), rows = 0.5 * inputs(6000, 0.998, seed), (0.0, 0.0), []
        for target in signal.lfilter([0.01], [1, -0.99], wanted):
            rows.append((u := 60 * (target - x) - 8 * v, x))
            v += 0.005 * (u - 2 * v - 0.3 * np.tanh(v / 0.004))
            x += 0.005 * v
        return np.array(rows).T

    model = identified(*stage(0))
    assert model.features == "friction"
    assert error(model, *stage(1)) < 0.1


def test_a_stiffening_spring_is_simulated_beyond_the_recorded_range():
    def spring(u):
        y = np.zeros(len(u))
        for t in range(2, len(u)):
            y[t] = 1.5 * y[t - 1] - 0.85 * y[t - 2] - 0.1 * y[t - 1] ** 3 + 0.12 * u[t - 1]
        return y

    u, harder = inputs(3000), 1.5 * inputs(1000, seed=1)
    assert error(identified(u, noisy(spring(u), 0.002)), harder, spring(harder)) < 0.02


def test_a_tank_that_overflows(tmp_path):
    def tank(u):
        y = np.zeros(len(u))
        for t in range(1, len(u)):
            y[t] = min(0.95 * y[t - 1] + 0.1 * u[t - 1], 1.2)
        return y

    u, other = inputs(1500, 0.9), inputs(1500, 0.9, seed=1)
    identified(u, tank(u)).save(tmp_path / "model.tolman")
    assert error(tolman.load_model(tmp_path / "model.tolman"), other, tank(other)) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_no_model_leaves_its_own_recordings(seed):
    u = inputs(800, 0.95, seed)
    y = noisy(np.tanh(lag(u)), 0.01)
    model = identified(u, y, lags=2, features="polynomial", degree=3)
    assert np.abs(model.free_run({"u": u, "y": y})).max() < 2


def test_many_short_series_without_controls():
    starts, t = np.random.default_rng(0).normal(size=(300, 2)), np.arange(5)
    series = [(0.9**t * (a * np.cos(0.7 * t) + b * np.sin(0.7 * t)))[:, None] for a, b in starts]
    table = pl.DataFrame({"episode": np.arange(300).repeat(5), "y": np.ravel(series)})
    for model in tolman.identify(series, lags="auto"), tolman.identify(table, state="y", lags="auto"):
        np.testing.assert_allclose(model.simulate(series[0][:2], steps=3), series[0], atol=1e-8)
    np.testing.assert_allclose(model.free_run(table)[:, 0], table["y"], atol=1e-8)


def test_chaos_is_no_poor_fit():
    x = [0.3]
    for _ in range(500):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    assert tolman.identify(x).predict(0.5) == pytest.approx(0.975)


def test_a_column_that_may_be_a_control_is_asked_about():
    table = {"y": 0.99 ** np.arange(50), "push": inputs(50)}
    with pytest.raises(tolman.TolmanError, match="control=''"):
        tolman.identify(table, state="y")
    assert tolman.identify(table, state="y", control="").unused_columns == "push"


def test_a_poor_fit_says_what_to_try():
    u = inputs(1000)
    with pytest.warns(UserWarning, match='Try lags="auto"'):
        identified(u, lag(u, 10), lags=0)


@pytest.mark.parametrize("stride", [1, 3])
def test_a_free_run_reads_only_the_first_states_and_keeps_the_order_of_rows(stride, tmp_path):
    u = inputs(500, 0.98)
    table = pl.DataFrame({"t": np.arange(500), "u": u, "y": signal.lfilter([0, 0.01], [1, -1.8, 0.81], u)})
    model = tolman.identify(table, state="y", control="u", lags=1, stride=stride, features="linear")
    whole = model.free_run(table)
    np.testing.assert_allclose(whole[:, 0], table["y"], atol=0.02)
    blanked = table.with_columns(pl.when(pl.col("t") < model.warm_up).then("y"))
    blanked.reverse().write_csv(tmp_path / "run.csv")
    np.testing.assert_allclose(model.free_run(tmp_path / "run.csv"), whole[::-1])
    with pytest.raises(tolman.TolmanError, match="needs the first"):
        model.free_run(blanked[1:])
    with pytest.raises(tolman.TolmanError, match="every control"):
        model.free_run(table.with_columns(pl.when(pl.col("t") != 70).then("u")))


def test_the_command_runs_a_test_recording_freely(cli, tmp_path):
    for seed, name in enumerate(["train.csv", "test.csv"]):
        pl.DataFrame({"u": (u := inputs(300, seed=seed)), "y": lag(u)}).write_csv(name)
    command = "identify train.csv --state y --control u --test test.csv --free-run run.csv --report r.html --json"
    printed = json.loads(cli(command).out)
    assert printed["test_rms"][0] < 1e-8
    np.testing.assert_allclose(pl.read_csv("run.csv")["y"], lag(u), atol=1e-8)
    assert "Free run on the test recordings" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(("pole", "dither"), [(0.3, 0.3), (0.9, 0.03), (1.1, 0.03)])
def test_tight_feedback_is_not_taken_for_an_input_in_its_own_row(pole, dither):
    added, disturbance = dither * inputs(2000), inputs(2000, seed=1)
    y = signal.lfilter([0, 1], [1, 0.5 - pole], added + disturbance)
    with warnings.catch_warnings(action="ignore"):
        model = identified(added - 0.5 * y, y, features="linear")
    assert (model.delay, model.feedback) == (0, True)


def test_two_controls_with_different_dead_times():
    table = {"u": inputs(2000), "v": inputs(2000, seed=1)}
    table["y"] = lag(table["u"]) + lag(table["v"], 12)
    assert tolman.identify(table, state="y", control="u,v", lags="auto").free_run_error < 1e-6


def test_doubtful_readings_are_named():
    with pytest.raises(tolman.TolmanError, match="as many series"):
        tolman.identify([a * 0.9 ** np.arange(8) for a in inputs(100)])


def test_with_fixed_lags_an_effect_in_the_same_row_is_asked_about():
    u, y = inputs(1000), signal.lfilter([0.2], [1, -0.9], inputs(1000))
    with pytest.raises(tolman.SettingError, match=r"its own row.*delay=-1.*delay=0"):
        identified(u, y, lags=0)
    assert identified(u, y, lags=0, delay=-1).free_run_error < 1e-6
    with warnings.catch_warnings(action="ignore"):
        assert identified(u, y, lags=0, delay=0).delay == 0
