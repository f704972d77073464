"""What `MDP.from_step` makes of users' functions and variables, and what it says of their mistakes."""

import collections
import dataclasses
import functools
import math
import threading
import types
import warnings

import cloudpickle
import numpy as np
import pytest
from scipy import stats

import tolman
from tolman import MDP
from tolman.core.labels import labels_from_saved
from tolman.jit import step_loop
from tolman.problems.steps import compiling

pytestmark = pytest.mark.filterwarnings("error:The model runs as plain Python")

SHOP = {"states": {"stock": range(4)}, "actions": {"order": range(2)}, "shocks": {"demand": {0: 0.25, 1: 0.75}}}


@pytest.fixture(params=["compiled", "python"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(compiling, "WORTH_COMPILING", 0 if request.param == "compiled" else math.inf)


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(compiling, "WORTH_COMPILING", 0)


@dataclasses.dataclass
class Costs:
    holding: float
    by_day: list

    def step(self, s, a, w):
        return s.stock, self.holding * s.stock + self.by_day[a.order]


def scaled(x, factor):
    return x * factor


def by_closure(c):
    return lambda s, a, w: (s.stock, c * s.stock + (1, 2.5)[1] * a.order + 1 - a.order)


def by_partial(c):
    def step(s, a, w, *, holding, fixed=(1.0, 2.5)):
        return [s.stock], scaled(s.stock, holding) + fixed[a.order]

    return functools.partial(step, holding=c)


def by_method(c):
    return Costs(c, [1, 2.5]).step


def by_dict(c):
    costs, fixed, policy = {"holding": c, "n": 1}, {"hold": 1, "buy": 2.5}, "hold"

    def step(s, a, w):
        return s.stock * costs["n"], costs["holding"] * s.stock + fixed["buy" if a.order else policy]

    return step


@pytest.mark.parametrize("make", [by_closure, by_partial, by_method, by_dict])
def test_a_changed_parameter_compiles_nothing_again(compiled, make):
    for c in 1.5, 7.0, -2.0:
        before = len(step_loop._compiled)
        model = MDP.from_step(make(c), **SHOP)
        assert model.reward.tolist() == [c * stock + fixed for stock in range(4) for fixed in (1, 2.5)]
    assert len(step_loop._compiled) == before


def test_models_that_share_code_keep_their_own_parameters_in_threads(compiled):
    def make(c):
        chain = [0], [[1.0]]
        return MDP.from_step(by_closure(c), **SHOP, exogenous={"z": chain}, start=(3, 0)).to_env()

    def run(env, seen):
        env.reset(seed=0)
        seen.update(env.step(0)[1] for _ in range(3000))

    seen = [set(), set()]
    threads = [threading.Thread(target=run, args=(make(c), own)) for c, own in zip((1.0, 2.0), seen, strict=True)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [{4.0}, {7.0}]


def test_a_model_keeps_the_values_that_its_functions_read(either_way):
    prices, factor = np.array([1.0, 2, 3]), 1
    model = MDP.from_step(lambda s, a, w, t: (s.stock, factor * prices[t]), **SHOP)
    prices[:], factor = 0, 5
    for each in model, cloudpickle.loads(cloudpickle.dumps(model)):
        assert tolman.solve(each, horizon=3).start_value == pytest.approx(6)


def test_a_model_keeps_what_it_reads_through_classes_methods_and_collections(either_way):
    class Settings:
        fee = 1.0

    table = np.ones(2)

    def first(held=table):
        return held[0]

    class Tariff:
        base = 1.0

        def __init__(self):
            self.rates = np.ones(2)

        def price(self):
            return self.base * self.rates[0] * level

    tariff, level, days, fares = Tariff(), 1.0, {0}, collections.defaultdict(float, low=1.0)
    steps = [
        lambda s, a, w, t: (s.stock, Settings.fee * tariff.base * len(days)),
        lambda s, a, w, t: (s.stock, tariff.price() * first() * fares["low"]),
    ]
    with warnings.catch_warnings(action="ignore"):  # the second does not compile
        before = [MDP.from_step(step, **SHOP) for step in steps]
        Settings.fee = Tariff.base = tariff.rates[0] = level = table[0] = fares["low"] = 2.0
        days.add(1)
        after = [MDP.from_step(step, **SHOP) for step in steps]
        models = *before, *cloudpickle.loads(cloudpickle.dumps(before)), *after
        assert [tolman.solve(model, horizon=1).start_value for model in models] == [1, 1, 1, 1, 8, 32]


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


FEES = {0: 1, 3: 4}


@pytest.mark.parametrize(
    ("step", "after", "reward"),
    [
        (lambda s, a, w: ((a.q, *s.v[::-1]), (s.x + 1) ** -a.q), (1, 0, 2), 0.25),
        (lambda s, a, w: (s._replace(x=a.q), (4, 5, 6)[2**a.q] + (s.x in {2, 3})), (1, 2, 0), 7),
        (lambda s, a, w: (s, float(s.x > 2) + float(s.x) + float(FEES[0]) + 1 if s.x else float("-inf")), (3, 2, 0), 6),
        (lambda s, a, w: (s, FEES.get(s.x, 0) + FEES.get(a.q, 0.5) + 10 * (s.x in FEES)), (3, 2, 0), 14.5),
    ],
)
def test_idioms_that_numba_lacks_or_gets_wrong(either_way, step, after, reward):
    model = MDP.from_step(step, states={"x": range(4), "v": [range(3)] * 2}, actions={"q": [1]})
    k = model.state.tolist().index(model.states.index((3, 2, 0)))
    assert (model.next_state[k], model.reward[k]) == (model.states.index(after), reward)


Turned = collections.namedtuple("Turned", "due stock")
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


def test_the_action_may_be_the_next_state(either_way):
    assert MDP.from_step(lambda s, a, w: (a, 0), **SHOP).next_state.tolist() == [0, 1] * 4


def test_sums_of_vectors_and_of_tables(compiled):
    table = np.arange(6.0).reshape(3, 2)

    def step(s, a, w):
        return s.v, max(s.v[::2].sum(), 0.5, -1) + sum(table[:, 1]) * np.sum(s.v > 0) + 100 * table.sum()

    model = MDP.from_step(step, states={"v": [range(2)] * 3}, actions={"a": [0]})
    assert model.reward.tolist() == [max(x + z, 0.5) + 9 * (x + y + z) + 1500 for x, y, z in np.ndindex(2, 2, 2)]


def test_chances_by_state_need_not_exist_where_nothing_is_allowed(either_way):
    table = np.array([[0, 1, 0], [0.25, 0, 0.75], [0, 0, 1]])
    options = {"shocks": {"d": range(3)}, "chance": lambda s, a, w: table[s.stock, w.d]}
    model = MDP.from_step(lambda s, a, w: (w.d, 0), **SHOP | options, allowed=lambda s, a: s.stock < 3 * a.order)
    assert model.P.toarray()[:, :3].tolist() == table.tolist()


def stock(s, a, w):
    return s.stock, s.stock


def test_a_step_may_have_the_name_of_a_variable(compiled):
    assert MDP.from_step(stock, **SHOP).reward[-1] == 3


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


def raises(s, a, w):
    if s.stock == 2 and w.demand:
        raise ValueError(f"no {s.stock}")
    return s.stock, 0


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (
            lambda s, a, w: (s.stock + a.order, 0),
            {},
            "stock=3; action order=1; shock demand=0: the next stock is 4, out",
        ),
        (lambda s, a, w: (s.stock / 2, 0), {}, "stock=1; .* is 0.5, between two"),
        (
            lambda s, a, w: (s.stock * 1.5, 0),
            {"states": {"stock": [0.0, 1.0]}},
            "is 1.5, outside its range of 0.0 to 1.0",
        ),
        (lambda s, a, w: ("of", 0), {"states": {"m": ["on", "off"]}}, "next m is 'of', which is none of its values"),
        (lambda s, a, w: ((0, 0), 0), {}, r"gave \(0, 0\) as the next state, which is \(stock\)"),
        (lambda s, a, w: (0, 6 // s.stock), {}, "stock=0; .*ZeroDivisionError"),
        (lambda s, a, w: (0, math.nan if w.demand else 0), {}, "demand=1: the reward is nan"),
        (lambda s, a, w: (0, 1 if w else 0), {}, r"Write \.demand after it"),
        (lambda s, a, w: ({"stok": 0}, 0), {}, r"names \(stok\). It must name \(stock\)"),
        (lambda s, a, w: (Turned(0, 1), 0), {"states": {"stock": [0, 1], "x": [0, 1]}}, r"must name \(stock, x\)"),
        (lambda s, a, w: (w.d, 0), {"shocks": {"d": [0, 9]}, "chance": lambda s, a, w: w.d / 9}, "d=9: the next"),
        (raises, {}, "stock=2; action order=0; shock demand=1: step raised ValueError: no 2"),
        (by_closure(1.0), {"shocks": {"d": [0, 1]}, "chance": lambda s, a, w: 0.4}, "order=0: the chances sum to 0.8"),
        (by_closure(1.0), {"shocks": {"d": [0, 1]}, "chance": lambda s, a, w: 3.0 * w.d - 1}, "d=0: chance is -1"),
    ],
)
def test_a_mistake_is_reported_in_the_users_names(either_way, step, options, message):
    with pytest.raises(tolman.ProblemError, match=message):
        MDP.from_step(step, **SHOP | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": lambda s, a: 0}, r"step must be a function of \(s, a, w\)"),
        ({"step": lambda s, a, w, price: (0, price)}, "'price'. Call it t if it is the time"),
        ({"step": lambda s, a, t: (0, t == 0)}, "t is in the place of another"),
        ({"allowed": lambda s, a, w: True}, r"allowed must be a function of \(s, a\)"),
        ({"step": lambda s, a, w: (s - w, 0)}, "to be read as s.stock, a.order, w.demand"),
        ({"shocks": {"demand": [1, 3, 1]}}, "For a sample, give each value's share"),
        ({"step": lambda s, a, w: (0, 1, 12.5)}, "as True or False"),
        ({"step": lambda s, a, w: (s.stok, 1)}, "no attribute 'stok'"),
        ({"step": lambda s, a, w: (0, np.random.default_rng().random())}, "Make what is random a shock"),
        ({"step": lambda s, a, w: (0, a == "sell"), "actions": {"do": ["keep", "sell"]}}, r"Write \.do after it"),
        ({"allowed": lambda s, a: None}, "allowed must return True or False"),
        ({"allowed": lambda s, a: False}, "no available action in any state"),
        ({"states": {"stock": 4}}, "stock must list its values"),
        ({"states": {"stock": [1.0, 0.5]}}, "ascending"),
        ({"states": {"my stock": range(4)}}, "after a dot"),
        ({"states": {"stock": [range(100)] * 6}}, "at most 2,147,483,646"),
        ({"shocks": {"demand": range(3)}}, "values and no probabilities"),
        ({"shocks": {"demand": {0: 0.5}}}, "sum to 0.5"),
        ({"shocks": {"demand": stats.poisson}}, "lacks its parameters"),
        ({"shocks": {"demand": stats.zipf(1.5)}}, "too long to cut"),
        ({"exogenous": {"z": ([0, 1], [[1, 0], [0.5, 0.4]])}}, "z after 1 sum to 0.9"),
    ],
)
def test_bad_input_is_refused(monkeypatch, options, message):
    monkeypatch.setattr(compiling, "compile_step", lambda *_: None)
    with pytest.raises(tolman.TolmanError, match=message):
        MDP.from_step(**{"step": by_closure(1.0), **SHOP, **options})


def test_a_model_that_cannot_fit_is_refused_at_once():
    with pytest.raises(tolman.LimitError, match="2,000,000,000 states needs about"):
        MDP.from_step(lambda s, a, w: (s.x, 0), states={"x": range(2 * 10**9)}, actions={"a": [0]})


RING = types.SimpleNamespace(fee=2)
RING.next = RING


@pytest.mark.parametrize(
    ("step", "reason", "reward"),
    [
        (lambda s, a, w: (0, stats.poisson.pmf(0, s.stock)), "poisson", math.exp(-3)),
        (lambda s, a, w: (0, (s.stock + 1) ** 40 / 4.0**40), "another answer", 1),
        (lambda s, a, w: (0, RING.next.next.fee), "refer to each other", 2),
    ],
)
def test_a_step_that_cannot_be_compiled_runs_as_python_and_says_why(compiled, step, reason, reward):
    with pytest.warns(UserWarning, match=f"(?s)runs as plain Python.*{reason}"):
        assert MDP.from_step(step, **SHOP).reward[-1] == pytest.approx(reward)


def test_a_rejected_loop_leaves_kernels_no_state_to_write_beyond_their_words(compiled):
    with pytest.warns(UserWarning, match="another answer"):
        model = MDP.from_step(lambda s, a, w, t: (0, (s.stock + 1) ** 40 / 4.0**40), **SHOP)
    call = model.process.source().loop
    assert not call.address
    assert len(call.n_values) <= len(call.words)


def test_a_rate_must_not_be_negative():
    with pytest.raises(tolman.ProblemError, match="state 0, action 'go', the rate to 1 is -2"):
        MDP.from_rates(lambda s: ["go"], lambda s, a: [(-2, 1)], 0)


def test_a_simulation_with_time_and_no_start_begins_where_it_is_feasible():
    model = MDP.from_step(
        lambda s, a, w, t: (s.x, t), states={"x": range(4)}, actions={"a": [0]}, allowed=lambda s, a: s.x > 1
    )
    env = model.replace(time_limit=2).to_env()
    assert {env.reset(seed=seed)[0] for seed in range(20)} == {2, 3}
