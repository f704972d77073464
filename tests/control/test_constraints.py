import math

import numpy as np
import pytest
from scipy import signal
from scipy.optimize import minimize

import tolman

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SPEED_LIMIT = (None, [None, 2])
TIMES = np.arange(200)
WIND, FORECAST = np.sin(TIMES / 5), np.zeros(200)


def cart(x, u):
    return x[0] + 0.2 * x[1], x[1] + 0.2 * u[0]


def to_five(x, u, t):
    return (x[0] - 5) ** 2 + 0.1 * u[0] ** 2


def power(x, u, t):
    return u[0] * x[1] - 2, x[0] - 4.5


def level(x, u):
    return (0.9 * x[0] + 0.1 * u[0],)


def windy(x, u, t):
    return (x[0] + u[0] + WIND[t] + FORECAST[t],)


def to_one(x, u, t):
    return (x[0] - 1) ** 2


def slsqp(steps, slack, extra=lambda U: 0.0):
    """The least cost of the cart, where slack(X, U) ≥ 0."""

    def states(U):
        X = [(0.0, 0.0)]
        for u in U:
            X.append(cart(X[-1], [u]))
        return np.array(X)

    def total(U):
        return to_five(states(U)[:-1].T, [U], 0).sum() + extra(U)

    keeping = {"type": "ineq", "fun": lambda U: np.ravel(slack(states(U), U))}
    return minimize(total, np.zeros(steps), constraints=keeping, options={"ftol": 1e-11, "maxiter": 500}).fun


def planned(start=(0, 0), **options):
    return tolman.optimize_trajectory(cart, to_five, start, np.zeros(20), **options)


def test_a_speed_limit_costs_what_slsqp_finds():
    plan = planned(bounds=(-3, 3), state_bounds=SPEED_LIMIT)
    assert plan.converged
    assert plan.states[:, 1].max() == pytest.approx(2, abs=1e-6)
    assert plan.cost == pytest.approx(slsqp(20, lambda X, U: np.r_[2 - X[:, 1], 3 - U, 3 + U]), rel=1e-6)


def test_constraints_may_leave_out_the_time():
    timeless, timed = planned(constraints=lambda x, u: x[0] - 2), planned(constraints=lambda x, u, t: x[0] - 2)
    assert timeless.states == pytest.approx(timed.states)
    assert timeless.states[:, 0].max() == pytest.approx(2, abs=1e-4)


def test_bounds_alone_give_the_plan_of_the_constrained_solver():
    """The Riccati step keeps them by active sets. With any other limit, the interior-point method does."""
    alone, general = planned(bounds=(-1, 1)), planned(bounds=(-1, 1), state_bounds=(-100, 100))
    assert abs(alone.controls).max() == 1
    assert general.controls == pytest.approx(alone.controls, abs=1e-3)


@pytest.mark.parametrize("supplied", [False, True])
def test_constraints_and_rates_cost_what_slsqp_finds(supplied):
    def slack(X, U):
        change = np.diff(U, prepend=0.5)
        return np.r_[2 - U * X[:-1, 1], 4.5 - X[:, 0], 1 - change, 1 + change]

    derivatives = {
        "jacobians": lambda x, u: (((1.0, 0.2), (0.0, 1.0)), (0.0, 0.2)),
        "cost_derivatives": lambda x, u, t: ((2 * x[0] - 10, 0.0), 0.2 * u, ((2.0, 0.0), (0.0, 0.0)), 0.2, (0.0, 0.0)),
    }
    rates = {"rate_bounds": (-1, 1), "rate_cost": 0.3, "previous_control": 0.5}
    plan = planned(constraints=power, **rates, **derivatives if supplied else {})
    assert plan.converged
    assert slack(plan.states, plan.controls[:, 0]).min() > -1e-6
    assert plan.cost == pytest.approx(slsqp(20, slack, lambda U: 0.3 * (np.diff(U, prepend=0.5) ** 2).sum()), rel=1e-6)


def test_a_saved_plan_keeps_its_rates_and_its_changing_bounds(tmp_path):
    high = np.where(np.arange(20) < 4, 0.7, 3)
    plan = planned(bounds=(-3, high), rate_bounds=(-0.5, 0.5))
    assert plan.cost == planned(bounds=lambda t: (-3, high[t]), rate_bounds=(-0.5, 0.5)).cost
    plan.policy.save(tmp_path / "plan.tolman")
    U = tolman.steer(tmp_path / "plan.tolman", cart, to_five, [-30, 0], steps=20).controls[:, 0]
    assert U[:4].max() <= 0.7 < U.max()
    assert np.abs(np.diff(U, prepend=0)).max() <= 0.5 + 1e-12


def test_an_impossible_plan_says_by_how_much():
    with pytest.warns(UserWarning, match="upper bound on x1 by 1.8 at step 1"):
        plan = planned((0, 4), bounds=(-1, 1), state_bounds=SPEED_LIMIT)
    assert (plan.converged, plan.violation) == (False, pytest.approx(1.8))
    np.testing.assert_allclose(plan.controls[:9], -1)


@pytest.mark.parametrize("speed", [2.5, 3, 5])
@pytest.mark.parametrize("steps", [10, 30])
def test_an_impossible_plan_is_found_however_dear_its_violation(speed, steps):
    with pytest.warns(UserWarning, match="upper bound on x1"):
        plan = tolman.optimize_trajectory(
            cart, to_five, [0, speed], np.zeros(steps), bounds=(-2, 2), state_bounds=(None, [None, 1])
        )
    assert plan.violation == pytest.approx(speed - 1.4)
    with pytest.warns(UserWarning, match="the change of u0"):
        plan = tolman.optimize_trajectory(
            cart, to_five, [0, speed], np.zeros(steps), bounds=(1, 2), rate_bounds=(-0.3, 0.3), previous_control=0
        )
    assert plan.violation == pytest.approx(0.7)


def test_a_closed_loop_that_cannot_keep_its_limits_returns_to_them_at_once():
    policy = tolman.receding_horizon(cart, to_five, [0, 0], np.zeros(15), bounds=(-1, 1), state_bounds=SPEED_LIMIT)
    with pytest.warns(UserWarning, match="No plan was found|The run broke the upper bound on x1 by 0.8"):
        run = tolman.steer(policy, cart, to_five, [-30, 3], steps=30)
    np.testing.assert_allclose(run.states[:, 1], np.maximum(3 - 0.2 * np.arange(31), 2), atol=1e-5)
    assert (run.violation, policy.violation) == pytest.approx((0.8, 0), abs=1e-6)
    assert tolman.steer(policy, cart, to_five, [-9, 0], steps=60).violation < 1e-6


def test_dynamics_see_the_time_and_a_forecast_that_is_revised():
    policy = tolman.receding_horizon(windy, to_one, [1], np.zeros(5))
    np.testing.assert_allclose(tolman.steer(policy, windy, to_one, [1], steps=20).controls[:, 0], -WIND[:20], atol=1e-6)
    FORECAST[20] = 3.0
    assert policy([1.0], 20)[0] == pytest.approx(-WIND[20] - 3)
    FORECAST[20] = 0.0


def test_a_bound_ahead_is_prepared_for():
    policy = tolman.receding_horizon(
        level, to_one, [1], np.ones(15), bounds=(0, 2), state_bounds=lambda t: (None, 0.5 if t >= 20 else None)
    )
    x = tolman.steer(policy, level, to_one, [1], steps=30).states[:, 0]
    assert x[10] == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(x[20:], 0.5, atol=1e-6)


def test_a_wrong_model_leaves_no_steady_offset():
    def true(x, u):
        return (0.88 * x[0] + 0.08 * u[0] - 0.02,)

    def final(offset_free):
        policy = tolman.receding_horizon(level, to_one, [0], np.zeros(15), rate_cost=0.1, offset_free=offset_free)
        return tolman.steer(policy, true, to_one, [0], steps=120).states[-1, 0]

    assert final(False) < 0.95
    assert final(True) == pytest.approx(1, abs=1e-4)


def test_a_plan_says_when_it_leaves_the_recordings():
    u = np.random.default_rng(0).uniform(-1, 1, 300)
    model = tolman.identify(signal.lfilter([0, 0.1], [1, -0.9], np.r_[u, 0]), u)
    with pytest.warns(UserWarning, match="recordings' range.*x0 reaches"):
        assert "untested" in tolman.optimize_trajectory(model, to_one, [0], np.zeros(30), bounds=(-1, 1)).warnings
    assert not tolman.optimize_trajectory(model, to_one, [0], np.zeros(30), bounds=(-0.1, 0.1)).warnings
    by_name = tolman.optimize_trajectory(model, to_one, [0], np.zeros(30), bounds={"u0": (None, 0.1)})
    assert by_name.controls.max() == 0.1
    with pytest.raises(tolman.SettingError, match="x0"):
        tolman.optimize_trajectory(model, to_one, [0], np.zeros(30), state_bounds={"x": (0, 1)})


@pytest.mark.parametrize("hard", [False, True])
def test_neither_the_origin_nor_the_units_matter(hard):
    """The frame travels in the state, so that one compiled function serves for all."""

    def car(x, u):
        travel = 0.8 * x[4]
        return (
            x[0] + travel * math.cos(x[2]),
            x[1] + travel * math.sin(x[2]),
            x[2] + 0.3 * u[0] / x[5],
            x[3],
            x[4],
            x[5],
        )

    def inside(x, u, t):
        return 4 - ((x[0] - x[3]) / x[4] - 12) ** 2 - ((x[1] - x[3]) / x[4] - 0.5) ** 2

    def cost(x, u, t):
        return (u[0] / x[5]) ** 2 + 0.1 * ((x[1] - x[3]) / x[4]) ** 2 + 8 * math.exp(inside(x, u, t) / 4) * (not hard)

    def total(origin, metre, radian):
        start, limit = [origin, origin, 0, origin, metre, radian], 0.5 * radian
        options = {"bounds": (-limit, limit), "constraints": inside if hard else None}
        plan = tolman.optimize_trajectory(car, cost, start, np.zeros(30), **options)
        assert plan.converged
        return plan.cost

    usual = total(0, 1, 1)
    for frame in [(5e6, 1, 1), (0, 1e-6, 1), (0, 1e6, 1e-5), (3e5, 1e3, 1e7)]:
        assert total(*frame) == pytest.approx(usual, rel=1e-4), frame


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state_bounds": ([0, 0, 0], None)}, "each of the 2 states"),
        ({"state_bounds": (np.zeros((20, 2)), None)}, "20 rows, and the plan has 21"),
        ({"rate_bounds": (1, -1)}, "low ≤ high"),
        ({"constraints": lambda x: x[0]}, r"constraints\(x, u, t\) failed"),
        ({"previous_control": 1}, "plays a part only"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tolman.TolmanError, match=message):
        planned(**options)


def point(x, u):
    return x[0] + u[0], x[1] + u[1]


def to_ten(x, u, t):
    return (x[0] - 10) ** 2 + x[1] ** 2 + u[0] ** 2 + u[1] ** 2


def test_an_obstacle_dead_ahead_is_passed_under_a_round_limit():
    def limits(x, u, t):
        return 4 - (x[0] - 5) ** 2 - x[1] ** 2, u[0] ** 2 + u[1] ** 2 - 1

    plan = tolman.optimize_trajectory(point, to_ten, [0, 0], np.zeros((25, 2)), constraints=limits)
    assert plan.states[-1] == pytest.approx([10, 0], abs=1e-3)
    assert plan.iterations < 100
    policy = tolman.receding_horizon(point, to_ten, [-10, 0], np.zeros((10, 2)), constraints=limits)
    assert tolman.steer(policy, point, to_ten, [-10, 0], steps=50).states[-1] == pytest.approx([10, 0], abs=1e-3)


def test_the_picture_of_a_run_has_the_policys_bounds():
    def cost(x, u):
        return (x[0] - 10) ** 2 + u[0] ** 2

    policy = tolman.receding_horizon(cart, cost, [0, 0], np.zeros((5, 1)), bounds=(-1, 3), state_bounds=SPEED_LIMIT)
    panels = tolman.steer(policy, cart, cost, [0, 0], steps=8).plot().axes
    dotted = [[line.get_ydata()[-1] for line in axes.lines if line.get_linestyle() == ":"] for axes in panels]
    assert dotted == [[2], [-1, 3]]
