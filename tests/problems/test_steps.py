"""`MDP.from_step` against closed forms, published figures and `from_function`, however the model is held."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import tolman
from tolman import MDP
from tolman.problems.steps import compiling, process

HELD = "listed", "tables", "computed"
CRITERIA = {
    "discounted": {"discount": 0.9},
    "total": {"discount": 1},
    "average": {"average": True},
    "horizon": {"horizon": 5, "discount": 0.95},
}


def hold(monkeypatch, how, compiled=True):
    """Make small models be held as large ones are."""
    monkeypatch.setattr(compiling, "WORTH_COMPILING", 0 if compiled else math.inf)
    if not compiled:
        monkeypatch.setattr(compiling, "compile_step", lambda *_: None)
    if how != "listed":
        monkeypatch.setattr(process.StepProcess, "is_small", lambda self: False)
    if how == "computed":
        tables = process.StepProcess.tables.func
        never = property(lambda self: None if self.choices is None else tables(self))
        monkeypatch.setattr(process.StepProcess, "tables", never)


def random_twins(seed, ending, exogenous, shocks=3):
    """One random model by `from_step`, and again by `from_function` with its interpolation written out."""
    rng = np.random.default_rng(seed)
    grid, modes = np.sort(rng.random(4)), ("idle", "busy")
    levels, P = ([1.0, 2.0], rng.dirichlet(np.ones(2), 2)) if exogenous else ([1.0], np.ones((1, 1)))
    shape = 3, 3, 3  # count, action, shock
    counts, rewards = rng.integers(3, size=shape), rng.normal(size=shape)
    targets = np.where(rng.random(shape) < 0.3, grid[2], rng.uniform(grid[0], grid[-1], shape))
    ends, allowed = (rng.random(shape) < 0.3) & ending, (rng.random((3, 3)) < 0.6) | (np.arange(3) == 1)
    ends[..., 0] = ending
    chances = rng.dirichlet(np.ones(shocks), (3, 3))

    def step(s, a, w):
        at = s.count, a.push, w.luck
        mode = "busy" if (s.mode == "idle") == (a.push == w.luck) else "idle"
        return (counts[at], (s.level + targets[at]) / 2, mode), rewards[at] * s.price + s.level, ends[at]

    def outcomes(state, push):
        count, level, mode, price = state
        for luck, (later, moves) in itertools.product(range(shocks), enumerate(P[levels.index(price)])):
            at = count, push, luck
            after = "busy" if (mode == "idle") == (push == luck) else "idle"
            for point, hat in zip(grid, np.eye(4), strict=True):
                p = chances[at] * moves * np.interp((level + targets[at]) / 2, grid, hat)
                yield p, (counts[at], point, after, levels[later]), rewards[at] * price + level, ends[at]

    own = {"count": range(3), "level": grid, "mode": modes}
    stepped = MDP.from_step(
        step if exogenous else lambda s, a, w: step_at_fixed_price(step, s, a, w),
        states=own if exogenous else own | {"price": levels},
        exogenous={"price": (levels, P)} if exogenous else None,
        actions={"push": range(3)},
        shocks={"luck": range(shocks)},
        chance=lambda s, a, w: chances[s.count, a.push, w.luck],
        allowed=lambda s, a: allowed[s.count, a.push],
    )
    every = list(itertools.product(range(3), grid, modes, levels))
    return stepped, MDP.from_function(lambda state: np.flatnonzero(allowed[state[0]]), outcomes, every)


def step_at_fixed_price(step, s, a, w):
    after, reward, ended = step(s, a, w)
    return (after, s.price), reward, ended


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("exogenous", [False, True])
@pytest.mark.parametrize(("how", "compiled"), [*itertools.product(HELD, [True]), ("listed", False)])
def test_random_steps_agree_with_from_function(monkeypatch, how, compiled, exogenous, criterion):
    hold(monkeypatch, how, compiled)
    options = CRITERIA[criterion]
    for seed in range(4):
        stepped, plain = random_twins(seed, criterion == "total" or seed == 3, exogenous)
        ours, theirs = tolman.solve(stepped, **options), tolman.solve(plain, **options)
        assert list(stepped.states) == list(plain.states)
        assert ours.start_value == pytest.approx(theirs.start_value, abs=3e-6)
        if criterion != "average":
            assert ours.values == pytest.approx(theirs.values, abs=3e-6)
            assert ours.q[np.isfinite(ours.q)] == pytest.approx(theirs.q[np.isfinite(theirs.q)], abs=3e-6)
        assert tolman.evaluate(ours.policy, plain, **options).value == pytest.approx(ours.start_value, abs=5e-6)
        for policy in (lambda state: 1), "random":
            expected = tolman.evaluate(policy, plain, **options).value
            assert tolman.evaluate(policy, stepped, **options).value == pytest.approx(expected, abs=3e-6)


@pytest.mark.parametrize(
    ("penalty", "lead_time", "cost"),
    [(4, 2, 4.395), (4, 3, 4.599), (4, 4, 4.729), (9, 2, 6.094), (9, 3, 6.531), (9, 4, 6.836)],
)
def test_zipkins_lost_sales(penalty, lead_time, cost):
    best = tolman.solve("lost-sales", average=True, penalty=penalty, lead_time=lead_time)
    assert best.gain == pytest.approx(cost, abs=5e-4)


def test_growth_with_log_utility_saves_a_fixed_share():
    """Brock and Mirman: with output z k^α, the best next capital is α β of it, and V = c + α log k / (1 − α β)."""
    alpha, beta, grid = 0.4, 0.9, np.geomspace(0.05, 0.6, 120)
    model = MDP.from_step(
        lambda s, a, w: (a.kept, math.log(s.z * s.capital**alpha - a.kept)),
        states={"capital": grid},
        exogenous={"z": ([0.9, 1.1], [[0.8, 0.2], [0.3, 0.7]])},
        actions={"kept": np.geomspace(0.05, 0.6, 1500)},
        allowed=lambda s, a: a.kept < s.z * s.capital**alpha,
    )
    best, output = tolman.solve(model, discount=beta), np.outer(grid**alpha, [0.9, 1.1]).ravel()
    kept = np.array([best.policy(state) for state in model.states])
    assert kept == pytest.approx(alpha * beta * output, rel=0.012)
    share, P = alpha * beta, np.array([[0.8, 0.2], [0.3, 0.7]])
    paid = math.log(1 - share) + (share * math.log(share) + np.log([0.9, 1.1])) / (1 - share)
    exact = np.add.outer(alpha * np.log(grid) / (1 - share), np.linalg.solve(np.eye(2) - beta * P, paid))
    chord_error = np.diff(np.log(grid))[0] ** 2 / 8 * alpha / (1 - share)  # of interpolating V, in one step
    assert best.values == pytest.approx(exact.ravel(), abs=chord_error / (1 - beta))


@pytest.mark.parametrize(("arrivals", "service", "fee"), [(1, 1.25, 10), (2, 1, 25), (0.3, 1, 7.5)])
def test_naors_queue(arrivals, service, fee):
    """Admitting below n makes an M/M/1/n queue. Naor's n is the whole part of the root of his equation."""
    rho = arrivals / service
    n = max(n for n in range(30) if (n * (1 - rho) - rho * (1 - rho**n)) / (1 - rho) ** 2 <= fee * service)
    shares = rho ** np.arange(n + 1) / (rho ** np.arange(n + 1)).sum()
    best = tolman.solve("queue", average=True, arrivals=arrivals, service=service, fee=fee)
    assert [best.policy(present) for present in range(n + 1)] == ["admit"] * n + ["refuse"]
    assert best.gain == pytest.approx(arrivals * fee * (1 - shares[-1]) - shares @ np.arange(n + 1), abs=1e-6)
    assert best.measures["refused"] == pytest.approx(shares[-1], abs=1e-6)


@pytest.mark.parametrize(("life", "lead_time", "cost"), [(4, 1, 1512.855), (3, 2, 1576.912)])
def test_perishable_stock_shares_its_rows(life, lead_time, cost):
    model = tolman.load("perishable", life=life, lead_time=lead_time)
    assert tolman.solve(model).start_value == pytest.approx(cost, abs=1e-3)
    assert len(model.process.tables.rows.probability) < model.process.n_pairs


def airline(asked, fares, **options):
    return MDP.from_step(
        lambda s, a, w: (s.seats - 1, fares[w.fare]) if w.fare < a.open and s.seats > 0 else (s.seats, 0),
        states={"seats": range(9)},
        actions={"open": range(4)},
        shocks={"fare": range(4)},
        chance=lambda s, a, w, t: asked[t, w.fare],
        start=8,
        **options,
    )


@pytest.mark.parametrize("compiled", [False, True])
def test_seats_are_sold_when_the_fare_exceeds_their_value(monkeypatch, compiled):
    hold(monkeypatch, "listed", compiled)
    asked, fares, v = np.random.default_rng(0).dirichlet(np.ones(4), 30), np.array([9.0, 5, 2]), np.arange(9.0)
    for chances in asked[::-1]:
        v[1:] += np.maximum(fares - np.diff(v)[:, None], 0) @ chances[:3]
    model = airline(asked, fares, time_limit=30)
    best = tolman.solve(model, horizon=30, terminal=lambda s: s.seats)
    assert best.values == pytest.approx(v)
    assert tolman.evaluate(best.policy, model, horizon=30, terminal=lambda s: s.seats).value == pytest.approx(v[-1])
    with pytest.raises(tolman.TolmanError, match="horizon"):
        tolman.solve(model)
    with pytest.raises(tolman.ProblemError, match="t=30: chance raised IndexError"):
        tolman.solve(model, horizon=31)


def test_a_simulation_keeps_the_time():
    asked = np.eye(4)[[0, 3, 2, 1]]
    env = airline(asked, np.array([9.0, 5, 2]), time_limit=4).to_env()
    for _ in range(2):
        env.reset(seed=0)
        assert [env.step(3)[1] for _ in range(4)] == [9, 0, 2, 5]


@pytest.mark.parametrize("how", HELD)
@pytest.mark.parametrize("criterion", ["discounted", "average"])
def test_what_cannot_avoid_a_state_with_no_action_is_infeasible(monkeypatch, how, criterion):
    hold(monkeypatch, how)
    model = MDP.from_step(
        lambda s, a, w: (max(s.health - a.work - (s.health < 2), 0), -math.inf if a.work > 1 else 1 + 9 * a.work),
        states={"health": range(4)},
        actions={"work": range(3)},
        allowed=lambda s, a: s.health > 0,
    )
    best = tolman.solve(model, **CRITERIA[criterion])
    assert best.values[:2].tolist() == [-math.inf] * 2
    assert best.policy(2) == 0
    assert best.gain == pytest.approx(1) if criterion == "average" else best.values[2:] == pytest.approx([10, 19])


@pytest.mark.parametrize("method", ["auto", "value-iteration", "modified-policy-iteration"])
def test_sweeps_over_nearby_actions_do_not_hide_a_distant_best_one(monkeypatch, method):
    rewards, n = np.random.default_rng(0).random((200, 200)), 200
    exact = tolman.solve(MDP.from_arrays(np.tile(np.eye(n)[:, None], (1, n, 1)), rewards), discount=0.9)
    hold(monkeypatch, "computed")
    model = MDP.from_step(lambda s, a, w: (a.y, rewards[s.x, a.y]), states={"x": range(n)}, actions={"y": range(n)})
    assert tolman.solve(model, discount=0.9, method=method).values == pytest.approx(exact.values, abs=2e-6)
    assert "in_full" not in vars(model.process)


def test_gains_that_differ_between_states_are_found(monkeypatch):
    hold(monkeypatch, "tables", compiled=False)
    model = MDP.from_step(lambda s, a, w: (s.x, s.x + a.y), states={"x": range(3)}, actions={"y": range(2)})
    assert tolman.solve(model, average=True).gain == pytest.approx([1, 2, 3])


def test_two_exogenous_chains_move_independently():
    rng = np.random.default_rng(0)
    P, Q = rng.dirichlet(np.ones(2), 2), rng.dirichlet(np.ones(3), 3)
    exogenous = {"y": ([1, 5], P), "z": ([0.5, 2, 3], Q)}
    model = MDP.from_step(
        lambda s, a, w: (1 - s.x, s.x + s.y * s.z), states={"x": range(2)}, actions={"b": [0]}, exogenous=exogenous
    )
    reward = np.array([x + y * z for x, y, z in model.states])
    exact = np.linalg.solve(np.eye(12) - 0.9 * np.kron([[0, 1], [1, 0]], np.kron(P, Q)), reward)
    assert tolman.solve(model, discount=0.9).values == pytest.approx(exact, abs=1e-6)
    assert "in_full" not in vars(model.process)


@pytest.mark.parametrize("how", HELD)
def test_simulation_agrees_with_the_exact_value(monkeypatch, how):
    hold(monkeypatch, how)
    model, _ = random_twins(0, ending=True, exogenous=how != "listed")
    best = tolman.solve(model, discount=1)
    rewards = tolman.sample(model, best.policy, episodes=20_000, seed=0)["reward"]
    assert rewards.sum() / 20_000 == pytest.approx(best.start_value, abs=0.1)


@pytest.mark.parametrize("how", HELD)
def test_measures_and_their_prices(monkeypatch, how):
    hold(monkeypatch, how)
    shop = tolman.load("lost-sales")
    best = tolman.solve(shop, average=True)
    stock = np.array([state[0] for state in shop.states])
    assert best.measures["stockout"] == pytest.approx(best.long_run @ stats.poisson(5).sf(stock))
    priced = shop.penalised({"stockout": 3}, weight=2)
    expected = 2 * best.gain + 3 * best.measures["stockout"]
    assert tolman.evaluate(best.policy, priced, average=True).value == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("how", HELD)
def test_a_policy_that_draws_may_list_its_actions_in_any_order(monkeypatch, tmp_path, how):
    hold(monkeypatch, how, compiled=False)
    model = MDP.from_step(
        lambda s, a, w: (s.x, 1 + (a.do == "run")), states={"x": range(2)}, actions={"do": ["run", "fix"]}, start=0
    )
    (path := tmp_path / "rule.csv").write_text("x,action,probability\n0,run,0.25\n0,fix,0.75\n1,fix,1\n")
    assert tolman.evaluate(path, model, discount=0.5).value == pytest.approx(2.5)


def test_a_model_that_varies_with_time_may_end_in_a_terminal_state():
    def step(s, a, w, t):
        return (0, t - 3) if a.sell and s.owned else (s.owned, 0)

    model = MDP.from_step(step, states={"owned": range(2)}, actions={"sell": [False, True]}, start=1)
    assert [tolman.solve(model, horizon=h, must_end=True).start_value for h in (1, 3)] == [-3, -1]
    for terminal in lambda s: 5 if s == 0 else 0, lambda s: 0.5 * s, lambda s: -s, lambda s: max(s, 1):
        with pytest.raises(TypeError, match=r"Write \.owned after it"):
            tolman.solve(model, horizon=1, terminal=terminal)


@pytest.mark.parametrize("how", HELD)
@pytest.mark.parametrize("horizon", [None, 3])
def test_a_free_loop_is_not_the_end_where_ends_are_marked(monkeypatch, how, horizon):
    def step(s, a, w):
        return (True, 0, False) if s.stuck or a.wait else (False, -1, True)

    hold(monkeypatch, how, compiled=False)
    model = MDP.from_step(step, states={"stuck": [False, True]}, actions={"wait": [False, True]}, start=False)
    assert tolman.solve(model, must_end=True, horizon=horizon).start_value == pytest.approx(-1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("how", "compiled"), [("tables", True), ("computed", True), ("tables", False)])
def test_rows_that_differ_by_a_shift_with_chances_by_state(monkeypatch, how, compiled):
    """An order is carried over, which shifts a row, unless it is the largest. Some demands are impossible."""
    hold(monkeypatch, how, compiled)
    rng, P = np.random.default_rng(0), [[0.7, 0.3], [0.4, 0.6]]
    chances = rng.random((4, 9)) * (rng.random((4, 9)) < 0.7)
    chances /= chances.sum(axis=1, keepdims=True)

    def step(s, a, w):
        left = max(s.stock + (a.order == 3) - w.demand // 3, 0)
        reward = s.price * min(s.stock, w.demand) - 0.7 * a.order
        return (min(left + s.due, 3), a.order), reward, s.due == 3 and w.demand > 6

    def outcomes(state, order):
        s, a = SimpleNamespace(stock=state[0], due=state[1], price=state[2]), SimpleNamespace(order=order)
        for demand, price in itertools.product(range(9), (1, 2)):
            after, *rest = step(s, a, SimpleNamespace(demand=demand))
            yield chances[s.stock, demand] * P[s.price - 1][price - 1], (*after, price), *rest

    stepped = MDP.from_step(
        step,
        states={"stock": range(4), "due": range(4)},
        exogenous={"price": ([1, 2], P)},
        actions={"order": range(4)},
        shocks={"demand": range(9)},
        chance=lambda s, a, w: chances[s.stock, w.demand],
    )
    plain = MDP.from_function(lambda state: range(4), outcomes, list(stepped.states))
    assert tolman.solve(stepped, discount=0.9).q == pytest.approx(tolman.solve(plain, discount=0.9).q, abs=3e-6)
