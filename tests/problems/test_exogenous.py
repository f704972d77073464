"""Exogenous chains, which are applied one at a time, against the same models written out in full."""

import numpy as np
import pytest

import tolman
from tolman import MDP
from tolman.planning import factored_chain
from tolman.problems.steps.process import StepProcess

CRITERIA = [{"discount": 0.9}, {"average": True}, {"horizon": 6}]


@pytest.fixture(autouse=True)
def held_as_large_models_are(monkeypatch):
    monkeypatch.setattr(StepProcess, "is_small", lambda self: False)


def twins(seed, ending=False):
    """Sparse moves, so that some have several closed classes, or a period."""
    rng = np.random.default_rng(seed)
    P = np.eye(3)[rng.integers(3, size=(3, 2))].mean(axis=1)
    after, reward = rng.integers(6, size=(6, 3, 2)), rng.normal(size=(6, 3, 2))
    ends = (rng.random((6, 3, 2)) < 0.2) & ending

    def step(s, a, w):
        return after[s.x, s.z, a.b], reward[s.x, s.z, a.b], ends[s.x, s.z, a.b]

    def outcomes(s, b):
        return [(P[s[1], z], (after[*s, b], z), reward[*s, b], ends[*s, b]) for z in range(3)]

    variables = {"states": {"x": range(6)}, "actions": {"b": range(2)}, "exogenous": {"z": (range(3), P)}}
    model = MDP.from_step(step, **variables, measures={"b": lambda s, a, w: a.b}, start=(0, 0))
    return model, MDP.from_function(lambda s: [0, 1], outcomes, list(model.states)).replace(start=(0, 0))


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("steps", [400, 1], ids=["krylov", "too slow for it"])
def test_the_long_run_is_that_of_the_whole_matrix(monkeypatch, criterion, steps):
    monkeypatch.setattr(factored_chain, "_STEPS", steps)
    for seed in range(12):
        model, plain = twins(seed, ending=seed % 3 == 0)
        ours, theirs = (tolman.evaluate(lambda s: sum(s) % 2, each, **criterion) for each in (model, plain))
        assert ours.value == pytest.approx(theirs.value, abs=1e-5)
        assert ours.long_run == pytest.approx(theirs.long_run, abs=1e-9)
        paid_it = tolman.evaluate(lambda s: sum(s) % 2, plain.replace(reward=plain.action.astype(float)), **criterion)
        assert ours.measures["b"] == pytest.approx(paid_it.value, abs=1e-5)


@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
def test_the_long_run_never_multiplies_them_out(monkeypatch, criterion):
    monkeypatch.setattr("tolman.problems.steps.listing.joint_chain", lambda _: pytest.fail("multiplied out"))
    prices = [1.0, 3.0], [[0.9, 0.1], [0.3, 0.7]]
    store = MDP.from_step(
        lambda s, a, w: (a.keep, s.price * (s.kept - a.keep)),
        states={"kept": range(2)},
        actions={"keep": range(2)},
        exogenous={"price": prices},
        start=(0, 1.0),
    )
    by_price = tolman.solve(store, **criterion).long_run.reshape(2, 2).sum(axis=0)
    dear = np.mean(0.25 - 0.25 * 0.6 ** np.arange(6)) if "horizon" in criterion else 0.25
    assert by_price == pytest.approx([1 - dear, dear])


@pytest.mark.parametrize("horizon", [None, 30])
def test_a_job_is_done_though_prices_go_on_moving(horizon):
    """Waiting is free, so only `must_end` makes it buy: when the price is low, or else at the last step."""
    model = MDP.from_step(
        lambda s, a, w: (True, s.price) if a.buy and not s.bought else (s.bought, 0.0),
        states={"bought": [False, True]},
        actions={"buy": [False, True]},
        exogenous={"price": ([1.0, 3.0], [[0.5, 0.5], [0.5, 0.5]])},
        start=(False, 3.0),
        minimize=True,
    )
    assert model.terminal.tolist() == [False, False, True, True]
    best = tolman.solve(model, must_end=True, horizon=horizon)
    assert best.start_value == pytest.approx(1 + (2 * 0.5 ** (horizon - 1) if horizon else 0), abs=1e-9)
    assert best.long_run[2:].sum() > 0.9


def test_a_state_is_not_terminal_if_a_price_may_come_that_pays():
    model = MDP.from_step(
        lambda s, a, w: (s.x, float(s.price == 2)),
        states={"x": [0]},
        actions={"b": [0]},
        exogenous={"price": (range(4), np.eye(4)[[1, 2, 3, 3]])},
    )
    assert model.terminal.tolist() == [False, False, False, True]
