import math
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import minimize

import tolman
from tolman.control.riccati import AnySizes, FixedSizes, Stages, backward, new_riccati

rng = np.random.default_rng(0)
A, B, X0 = np.eye(3) + 0.2 * rng.normal(size=(3, 3)), rng.normal(size=(3, 2)), np.array([3.0, -2.0, 1.0])
CART = SimpleNamespace(mass=1.0, pole=0.3, length=0.5, dt=0.03)


def linear(x, u):
    return A @ x + B @ u


def quadratic(x, u, t):
    return x @ x + 0.5 * u @ u


def last(x):
    return 4 * x @ x


def add(x, u):
    return (x[0] + u[0],)


def explosive(x, u):
    return (1.5 * x[0] + x[0] ** 3 + u[0],)


def effort(x, u, t):
    return x[0] ** 2 + u[0] ** 2


def accelerations(angle, spin, force):
    s, c = math.sin(angle), math.cos(angle)
    cart = (force + CART.pole * s * (CART.length * spin**2 + 9.81 * c)) / (CART.mass + CART.pole * s**2)
    return cart, -(cart * c + 9.81 * s) / CART.length


def cart_pole(x, u):
    """The angle is 0 when the pole hangs."""
    cart, pole = accelerations(x[1], x[3], u[0])
    x[2] += CART.dt * cart  # changes its argument, as users do
    x[3] += CART.dt * pole
    x[0] += CART.dt * x[2]
    x[1] += CART.dt * x[3]
    return x


def upright(x, u, t):
    return 1 + math.cos(x[1]) + 0.1 * x[0] ** 2 + 0.01 * x[3] ** 2 + 0.002 * u[0] ** 2


def at_rest(x):
    return 100 * (1 + math.cos(x[1])) + 10 * (x[0] ** 2 + x[2] ** 2 + x[3] ** 2)


def plain(function):
    """The same function, behind something that Numba cannot compile."""
    table = {"f": function}
    return lambda *arguments: table["f"](*arguments)


@pytest.mark.parametrize("supplied", [False, True])
def test_equals_lqr_on_a_linear_problem(supplied):
    derivatives = {
        "jacobians": lambda x, u: (A, B),
        "cost_derivatives": lambda x, u, t: (2 * x, u, 2 * np.eye(3), ((1, 0.0), (0, 1)), np.zeros((2, 3))),
    }
    with warnings.catch_warnings(action="error"):  # every function compiles
        plan = tolman.optimize_trajectory(
            linear, quadratic, X0, np.zeros((25, 2)), last, **derivatives if supplied else {}
        )
    best = tolman.lqr(A, B, 1, 0.5, horizon=25, final=4)
    assert plan.converged
    assert plan.iterations == 2
    assert plan.cost == pytest.approx(X0 @ best.cost_to_go @ X0, rel=1e-10)
    np.testing.assert_allclose(plan.gains, best.gain, atol=1e-5)


def test_bounded_optimum_equals_scipy():
    def total(U):
        x, paid = X0, 0.0
        for u in U.reshape(-1, 2):
            x, paid = linear(x, u), paid + quadratic(x, u, 0)
        return paid + last(x)

    plan = tolman.optimize_trajectory(linear, quadratic, X0, np.zeros((8, 2)), last, ([-0.3, -0.5], 0.4))
    peer = minimize(total, np.zeros(16), bounds=[(-0.3, 0.4), (-0.5, 0.4)] * 8, options={"ftol": 1e-15})
    assert plan.cost == pytest.approx(peer.fun, rel=1e-8)
    assert np.isin(plan.controls, [-0.3, -0.5, 0.4]).sum() >= 3


def test_swings_up_a_cart_pole_from_dead_rest_within_its_bounds(tmp_path):
    plan = tolman.optimize_trajectory(cart_pole, upright, np.zeros(4), np.zeros(130), at_rest, (-6, 6))
    assert plan.converged
    assert np.abs(plan.controls).max() == 6
    assert math.cos(plan.states[-1, 1]) < -0.999
    assert (np.diff(plan.costs[1:]) < 0).all()

    plan.policy.save(tmp_path / "plan.tolman")
    policy, held, blind = tolman.load_policy(tmp_path / "plan.tolman"), np.full(4, 0.02), np.full(4, 0.02)
    for t, u in enumerate(plan.controls):
        held, blind = cart_pole(held, policy(held, t)), cart_pole(blind, u)
    assert at_rest(held) < 1 < at_rest(blind)


def test_functions_that_cannot_compile_give_the_same_plan():
    with pytest.warns(UserWarning, match="plain Python"):
        slow = tolman.optimize_trajectory(plain(linear), plain(quadratic), X0, np.zeros((5, 2)))
    assert slow.cost == pytest.approx(tolman.optimize_trajectory(linear, quadratic, X0, np.zeros((5, 2))).cost)


def test_a_changed_value_is_never_served_stale():
    goal = np.array([1.0])

    def miss(x, u, t):
        return (u[0] - goal[0] * (t > 0)) ** 2

    for goal[0] in (1.0, 2.0):
        assert tolman.optimize_trajectory(add, miss, [0], [0, 0]).controls[1, 0] == pytest.approx(goal[0])


def test_an_index_out_of_range_is_the_users_own_error():
    path = np.zeros(3)
    with pytest.raises(IndexError, match="index 3"):
        tolman.optimize_trajectory(linear, lambda x, u, t: (x[0] - path[t]) ** 2, X0, np.zeros((5, 2)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dynamics": lambda x, u: x[:2]}, r"shape \(3,\)"),
        ({"dynamics": lambda x, u: x + rng.normal()}, "two answers"),
        ({"cost": lambda x: 0.0}, r"cost\(x, u, t\) failed"),
        ({"bounds": [(0, 100), (0, 200)]}, r"a pair for each variable. If so, give \(\[0.0, 0.0\], \[100.0, 200.0\]"),
        ({"bounds": {"u0": (0, 1)}}, "by name only with a model"),
        ({"cost": lambda x, u, t: x}, "one number"),
        ({"jacobians": lambda x, u: (A.T, B)}, r"A\[0, 1\] is"),
        ({"bounds": (1, -1)}, "low ≤ high"),
        ({"x0": [1, np.nan, 0]}, "x0 must be finite"),
        ({"u_init": []}, "u_init"),
        ({"u_init": np.full((5, 2), 1e308)}, "finite"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_mistakes_are_named(change, message):
    problem = {"dynamics": linear, "cost": quadratic, "x0": X0, "u_init": np.zeros((5, 2))}
    with pytest.raises(tolman.TolmanError, match=message):
        tolman.optimize_trajectory(**problem | change)


def test_a_cost_may_leave_out_the_time():
    plans = (
        tolman.optimize_trajectory(linear, cost, X0, np.zeros((5, 2)))
        for cost in (lambda x, u: (x[0] - 1) ** 2 + u[0] ** 2, lambda x, u, k=1: (x[0] - 1 + 0 * k) ** 2 + u[0] ** 2)
    )
    assert next(plans).cost == pytest.approx(next(plans).cost)


def test_a_third_argument_with_a_default_is_not_given_the_time():
    def cost(x, u, goal=3.0):
        return (u[0] - goal) ** 2

    def derivatives(x, u, goal=3.0):
        return np.zeros(1), 2 * (u - goal), np.zeros((1, 1)), 2 * np.eye(1), np.zeros((1, 1))

    for more, best in ({"cost_derivatives": derivatives}, 3), ({"constraints": lambda x, u, most=2.0: u[0] - most}, 2):
        plan = tolman.optimize_trajectory(lambda x, u: x + u, cost, [0], np.zeros((4, 1)), **more)
        assert plan.controls == pytest.approx(best, abs=1e-4)


def test_everyday_numpy_compiles_and_a_clip_at_the_bounds_is_no_kink():
    weights, goal = np.diag([2, 1]), [1, 0]

    def step(x, u):
        return np.concatenate([x[:1] + 0.1 * x[1:], x[1:] + 0.1 * np.clip(u[0], -1, 1)])

    def cost(x, u, t):
        return (x - goal) @ weights @ (x - goal) + 0.01 * math.sqrt(1 - u[0]) ** 4

    with warnings.catch_warnings(action="error"):
        plan = tolman.optimize_trajectory(step, cost, [-3, 0], np.zeros(60), bounds=(-1, 1))
    assert plan.controls.max() == 1
    assert plan.iterations < 30


def test_scale_does_not_matter():
    small, large = (tolman.optimize_trajectory(linear, quadratic, size * X0, np.zeros((9, 2))) for size in (1e-7, 1e7))
    assert large.converged
    assert large.cost == pytest.approx(1e28 * small.cost)


def test_a_guess_tames_an_unstable_start():
    with pytest.raises(tolman.TolmanError, match="guess"):
        tolman.optimize_trajectory(explosive, effort, [0.3], np.zeros(60))
    assert tolman.optimize_trajectory(explosive, effort, [0.3], np.zeros(60), guess=np.zeros(61)).cost < 0.27


@pytest.mark.parametrize(
    "cost",
    [
        lambda x, u, t: 1e6 + 1e-3 * u[0],
        lambda x, u, t: -(x[0] ** 2) - u[0] ** 2,
        lambda x, u, t: (u[0] - 1) ** 2 if t == 0 else -(u[0] ** 2),
    ],
    ids=["a slope", "a reward, from its peak", "a saddle"],
)
@pytest.mark.filterwarnings("ignore:.*plain Python")
def test_a_cost_without_a_floor_is_refused(cost):
    with pytest.raises(tolman.TolmanError, match="falls without limit"):
        tolman.optimize_trajectory(add, plain(cost), [0], np.zeros(3))


def test_a_saddle_is_left_for_a_minimum():
    def cost(x, u, t):
        return (u[0] - 1) ** 2 + u[1] ** 4 - 2 * u[1] ** 2

    plan = tolman.optimize_trajectory(add, cost, [0], np.zeros((3, 2)))
    assert (plan.converged, plan.initial_cost, plan.cost) == (True, 3, pytest.approx(-3))


def test_receding_horizon_can_start_at_an_unstable_optimum():
    policy = tolman.receding_horizon(explosive, effort, [0], np.zeros(60))
    assert [policy([0])[0], policy([0])[0]] == pytest.approx([0, 0], abs=1e-9)


def test_receding_horizon_is_the_first_lqr_gain():
    policy = tolman.receding_horizon(linear, quadratic, X0, np.zeros((6, 2)), last)
    gain = tolman.lqr(A, B, 1, 0.5, horizon=6, final=4).gain[0]
    for x in rng.normal(size=(3, 3)):
        np.testing.assert_allclose(policy(x), -gain @ x, atol=1e-5)


def test_receding_horizon_swings_up_through_pushes():
    policy = tolman.receding_horizon(cart_pole, upright, np.zeros(4), np.zeros(70), at_rest, (-10, 10))
    x, pushes = np.zeros(4), np.random.default_rng(1).normal(size=200)
    for push in pushes:
        x = cart_pole(x, policy(x) + push)
    assert math.cos(x[1]) < -0.98


def test_unrolled_sizes_change_nothing():
    far = np.full((1, 2), 0.2)
    stages = Stages(np.hstack([A, B])[None], np.ones((1, 3)), np.eye(5)[None], rng.normal(size=(9, 5)), -far, far)
    both = [new_riccati(3, 2, 9, shape) for shape in (AnySizes(3, 2), FixedSizes((0,) * 3, (0,) * 2))]
    assert backward(both[0], stages, 0.0, None) == pytest.approx(backward(both[1], stages, 0.0, None))
    np.testing.assert_allclose(both[0].K, both[1].K, atol=1e-12)


def test_receding_horizon_leaves_a_saddle():
    def pendulum(x, u):
        spin = x[1] + 0.05 * (u[0] - 9.81 * math.sin(x[0]))
        return x[0] + 0.05 * spin, spin

    def hanging(x, u, t):
        return 1 + math.cos(x[0]) + 0.01 * u[0] ** 2

    def unfinished(x):
        return 50 * (1 + math.cos(x[0])) + x[1] ** 2

    policy, x = tolman.receding_horizon(pendulum, hanging, [0, 0], np.zeros(60), unfinished, (-5, 5)), (0, 0)
    for _ in range(150):
        x = pendulum(x, policy(x))
    assert math.cos(x[0]) < -0.99


def test_steer_takes_a_result_and_a_saved_model(tmp_path):
    u = np.random.default_rng(0).normal(size=100)
    tolman.identify(np.r_[0, u.cumsum()], u, features="linear").save(tmp_path / "model.tolman")
    best = tolman.lqr(1, 1, 1, 1)
    run = tolman.steer(best, tmp_path / "model.tolman", lambda x, u, t: x[0] ** 2 + u[0] ** 2, [2.0], steps=40)
    assert run.cost == pytest.approx(4 * best.cost_to_go.item())


def test_results_have_a_learned_models_names_and_the_length_of_its_step():
    u = np.random.default_rng(0).normal(size=100).repeat(2)
    recording = {"time": 5.0 * np.arange(200), "level": np.r_[0, u.cumsum()][:-1], "pump": u}
    model = tolman.identify(recording, state="level", control="pump", features="linear", stride=2)

    def cost(x, u, t):
        return x[0] ** 2 + u[0] ** 2

    law, plan = tolman.lqr(model, Q=1, R=1), tolman.optimize_trajectory(model, cost, [1], np.zeros(5))
    for result in law, plan, tolman.steer(law, model, cost, [1], steps=5):
        assert "2 rows of the recordings, a time of 10" in str(result)
        assert [axes.lines[0].get_label() for axes in result.plot().axes] == ["level", "pump"]
