"""What `MDP.from_step` makes of variables, shocks and starts."""

import functools

import numpy as np
import pytest
from scipy import stats

import tolman
from tests.step_models import Turned
from tolman import MDP
from tolman.core.labels import labels_from_saved

pytestmark = pytest.mark.filterwarnings("error:The model runs as plain Python")


def test_vectors_labels_and_ends(either_way):
    def step(s, a, w):
        if s.mode == "off":
            return None, 0, True
        s.ages[0] += w.extra[0] + w.extra[1]
        return (min(s.ages[0], 2), s.ages[:1] * 0, a.mode), a.move[1] * a.fast

    model = MDP.from_step(
        step,
        states={"ages": [range(3), range(2)], "mode": ["on", "off"]},
        actions={"mode": ["off", "on"], "move": [(0, 1), (1, 3)], "fast": [False, True]},
        shocks={"extra": [stats.bernoulli(0.5), {0: 0.5, 1: 0.5}]},
    )
    k = np.flatnonzero((model.state == 0) & (model.action == model.actions.index(("off", (1, 3), True))))[0]
    row = model.P[[k]].tocoo()
    assert {model.states[s]: p for s, p in zip(row.col.tolist(), row.data, strict=True)} == pytest.approx(
        {((0, 0), "off"): 0.25, ((1, 0), "off"): 0.5, ((2, 0), "off"): 0.25}
    )
    best = tolman.solve(model, discount=0.5)
    assert best.values.tolist() == pytest.approx([6, 0] * 6)
    assert best.policy({"ages": [1, 0], "mode": "on"}) == best.policy((1, 0, "on")) == ("on", (1, 3), True)
    assert labels_from_saved(model.states.to_saved()) == model.states


PIPE = {"states": {"stock": range(3), "due": range(3)}, "actions": {"order": range(3)}}


@pytest.mark.parametrize(
    "step",
    [
        lambda s, a, w: (Turned(due=a.order, stock=s.due), 0),
        lambda s, a, w: ({"due": a.order, "stock": s.due}, 0),
        lambda s, a, w: (dict(due=a.order, stock=s.due), 0),  # noqa: C408
    ],
)
def test_a_next_state_that_names_its_variables_is_read_by_name(either_way, step):
    model = MDP.from_step(step, **PIPE)
    assert [model.states[s] for s in model.next_state] == [(due, order) for _, due, order in np.ndindex(3, 3, 3)]


def test_a_start_may_name_its_variables_and_lie_between_points():
    def model(start):
        states = {"stock": range(2), "cash": [0.0, 1.0, 5.0]}
        return MDP.from_step(lambda s, a, w: (s, 1), states=states, actions={"a": [0]}, start=start)

    def start(given):
        return model(given).start.tolist()

    assert start({"cash": 1, "stock": 0}) == [0, 1, 0, 0, 0, 0]
    assert start({"cash": 2, "stock": 1}) == start((1, 2)) == [0, 0, 0, 0, 0.75, 0.25]
    assert start({(0, 0.5): 0.5, (0, 1): 0.5}) == [0.25, 0.75, 0, 0, 0, 0]
    for typed in "cash=2, stock=1", "1,2":
        assert tolman.load(model(None), start=typed).start.tolist() == start((1, 2))
    for given, message in ({"stock": 0}, "A state has stock, cash"), ((1, 6), r"no state \(1, 6\)"):
        with pytest.raises(tolman.TolmanError, match=message):
            start(given)


def test_a_start_with_a_vector_is_read_as_it_is_printed_and_a_fault_names_its_variable():
    states = {"stock": [range(2)] * 2, "cash": [0.0, 4.0]}
    price = {"price": ([1.5, 2.5], np.eye(2))}
    model = MDP.from_step(lambda s, a, w: (s[:2], 1), states=states, actions={"a": [0]}, exogenous=price)
    expected = {((1, 0), 0.0, 2.5): 0.75, ((1, 0), 4.0, 2.5): 0.25}
    for typed in "stock=(1, 0), cash=1, price=2.5", "stock_1=0,stock_0=1,price=2.5,cash=1", "1,0,1,2.5":
        start = tolman.load(model, start=typed).start
        assert {model.states[s]: start[s] for s in np.flatnonzero(start).tolist()} == expected
    for typed, message in ("1,0,1,2", "price=2 lies between"), ("stock=(1,0),cash=1,cash=2,price=2.5", "cash is given"):
        with pytest.raises(tolman.TolmanError, match=message):
            tolman.load(model, start=typed)


@pytest.mark.filterwarnings("ignore:fuel is at the edge")
def test_the_default_start_of_a_model_with_time_is_where_it_lasts_the_horizon():
    burning = MDP.from_step(
        lambda s, a, w, t: (s.fuel - 1, s.fuel),
        states={"fuel": range(5)},
        actions={"a": [0]},
        allowed=lambda s, a: s.fuel > 0,
        measures={"steps": lambda s, a, w: 1},
    )
    for horizon, value in (1, 2.5), (3, 7.5):
        best = tolman.solve(burning, horizon=horizon)
        assert best.start_value == tolman.evaluate(best.policy, burning).value == pytest.approx(value)
        assert best.measures["steps"] == pytest.approx(horizon)
    assert tolman.solve(burning, horizon=3, subject_to={"steps": 3}).start_value == pytest.approx(7.5)


def test_a_saved_policy_knows_its_variables(tmp_path):
    policy = tolman.solve("savings", assets=5, incomes=2).policy
    policy.save(tmp_path / "policy.tolman")
    again = tolman.load_policy(tmp_path / "policy.tolman")
    assert [again(state) for state in policy.states] == [policy(state) for state in policy.states]


def test_two_grids_are_interpolated_together(either_way):
    states = {"x": [0.0, 1.0, 3.0], "y": np.linspace(0, 1, 3)}
    model = MDP.from_step(lambda s, a, w: ((1.5, 0.1), 0), states=states, actions={"b": [0]})
    expected = np.outer([0, 0.75, 0.25], [0.8, 0.2, 0]).ravel()
    assert model.P.toarray() == pytest.approx(np.tile(expected, (9, 1)))


@pytest.mark.parametrize(
    "shock",
    [
        stats.poisson(5),
        stats.geom(0.1),
        stats.binom(9, 0.3),
        stats.skellam(3, 1),
        stats.poisson(10000.0, loc=0.5),
        stats.norm(1, 2),
        stats.lognorm(0.8),
        stats.uniform(2, 3),
        stats.beta(0.1, 0.1),
        stats.Normal(mu=1, sigma=2),
        stats.rv_discrete(values=([1, 5], [0.3, 0.7])),
    ],
)
def test_a_distribution_keeps_its_mean(shock):
    model = MDP.from_step(lambda s, a, w: (0, w.x), states={"s": [0]}, actions={"a": [0]}, shocks={"x": shock})
    assert model.reward[0] == pytest.approx(shock.mean(), rel=1e-9)
    assert bool(model.notes) == (hasattr(shock, "pdf") or np.isinf(shock.support()).any())


@pytest.mark.parametrize("penalty", [1, 9, 99, 999])
def test_a_continuous_shock_keeps_the_tail_that_a_large_penalty_depends_on(penalty):
    """The newsvendor's best order is the quantile penalty / (penalty + 1) of the demand."""
    demand = stats.lognorm(0.4, scale=50)

    def cost(order, demand):
        return max(order - demand, penalty * (demand - order))

    model = MDP.from_step(
        lambda s, a, w: (0, cost(a.order, w.demand)),
        states={"s": [0]},
        actions={"order": range(300)},
        shocks={"demand": demand},
        minimize=True,
    )
    best = tolman.solve(model, average=True)
    orders = demand.ppf(penalty / (penalty + 1)), best.policy(0)
    least, paid = (demand.expect(functools.partial(cost, order)) for order in orders)
    assert best.gain == pytest.approx(least, rel=0.03)
    assert paid == pytest.approx(least, rel=0.01)


def test_the_notes_say_where_a_tail_was_cut():
    assert tolman.solve("lost-sales", average=True).notes[0].startswith("demand is cut at 27.")


def test_a_simulation_with_time_and_no_start_begins_where_it_is_feasible():
    model = MDP.from_step(
        lambda s, a, w, t: (s.x, t), states={"x": range(4)}, actions={"a": [0]}, allowed=lambda s, a: s.x > 1
    )
    env = model.replace(time_limit=2).to_env()
    assert {env.reset(seed=seed)[0] for seed in range(20)} == {2, 3}
