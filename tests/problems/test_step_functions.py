"""How `MDP.from_step` compiles users' functions, and keeps what they read."""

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
from tests.step_models import SHOP, by_closure
from tolman import MDP
from tolman.jit import step_loop

pytestmark = pytest.mark.filterwarnings("error:The model runs as plain Python")


@dataclasses.dataclass
class Costs:
    holding: float
    by_day: list

    def step(self, s, a, w):
        return s.stock, self.holding * s.stock + self.by_day[a.order]


def scaled(x, factor):
    return x * factor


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
