"""What `MDP.from_step` and `MDP.from_rates` say of users' mistakes."""

import math

import numpy as np
import pytest
from scipy import stats

import tolman
from tests.step_models import SHOP, Turned, by_closure
from tolman import MDP
from tolman.problems.steps import compiling

pytestmark = pytest.mark.filterwarnings("error:The model runs as plain Python")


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


def test_a_rate_must_not_be_negative():
    with pytest.raises(tolman.ProblemError, match="state 0, action 'go', the rate to 1 is -2"):
        MDP.from_rates(lambda s: ["go"], lambda s, a: [(-2, 1)], 0)
