import gymnasium
import numpy as np
import pytest

import tolman
from tests.worlds import Scripted, bandit
from tolman.approximation.table import table
from tolman.learning.td import stores

CONTROL = ["q-learning", "sarsa", "expected-sarsa", "double-q-learning"]
SEEDS = range(10)


@pytest.mark.parametrize(
    ("name", "steps"), [("Taxi-v4", 10**6), ("CliffWalking-v1", 10**6), ("FrozenLake8x8-v1", 5 * 10**6)]
)
def test_default_q_learning_is_within_a_percent_of_the_optimum_for_every_seed(name, steps):
    problem = tolman.load(name)
    best = tolman.solve(problem).start_value
    values = [tolman.train(problem, "q-learning", steps=steps, seed=seed).policy_value for seed in SEEDS]
    assert min(values) >= best - 0.01 * abs(best)


@pytest.mark.parametrize("agent", CONTROL)
@pytest.mark.parametrize("name", ["Taxi-v4", "windy-grid", "inventory", "cliff"])
def test_every_agent_learns_untuned(agent, name):
    problem = tolman.load(name)
    best, random = tolman.solve(problem).start_value, tolman.evaluate(None, problem).value
    for seed in SEEDS:
        assert tolman.train(problem, agent, seed=seed).policy_value > best - 0.02 * (best - random)


def test_on_the_cliff_sarsa_earns_more_and_q_learning_finds_the_shorter_path():
    cliff = tolman.load("cliff")
    for seed in SEEDS:
        sarsa, q = (
            tolman.train(cliff, agent, steps=10**5, epsilon=0.1, alpha=0.1, seed=seed) for agent in CONTROL[1::-1]
        )
        assert sarsa.returns[-1000:].mean() > q.returns[-1000:].mean() + 15
        assert q.policy_value == pytest.approx(-12.247898)
        assert sarsa.policy_value < q.policy_value - 1


def test_expected_sarsa_on_a_deterministic_world_finds_the_best_soft_policy():
    run = tolman.train("cliff", "expected-sarsa", steps=2 * 10**6, epsilon=0.1, alpha=1, discount=1)
    soft = 0.025 + 0.9 * np.eye(4)[run.policy.choice]
    assert tolman.evaluate(soft, "cliff", discount=1).value == pytest.approx(-20.71, abs=0.005)


@pytest.mark.parametrize("agent", CONTROL)
@pytest.mark.parametrize("compiled", [True, False])
def test_a_time_limit_does_not_end_the_world(agent, compiled):
    if compiled:
        problem = tolman.MDP.from_arrays([[[1]]], [[1]], time_limit=5)
    else:
        problem = gymnasium.wrappers.TimeLimit(Scripted(lambda s, a, rng: (0, 1, False)), 5)
    run = tolman.train(problem, agent, steps=5000, discount=0.9, alpha=0.5)
    assert run.q[0, 0] == pytest.approx(10)
    assert run.returns.tolist() == [5] * 1000


def test_one_over_visits_makes_q_the_sample_mean_of_a_fair_coin():
    run = tolman.train(bandit([0, 1]), "q-learning", steps=10**5, alpha="1/(1+n)")
    assert run.q[0, 0] == pytest.approx(run.returns.mean(), abs=1e-12)
    assert set(run.returns) == {0, 1}
    assert tolman.train(bandit([0, 1]), "q-learning").q[0, 0] == pytest.approx(0.5, abs=0.01)


def test_a_step_size_of_one_gives_the_exact_q_of_a_deterministic_world():
    run = tolman.train("five-by-five", "q-learning", alpha=1, epsilon=1, steps=10**6)
    assert run.q == pytest.approx(tolman.solve("five-by-five").q, abs=1e-5)


def test_double_q_learning_does_not_mistake_noise_for_merit():
    """Stopping pays 0. Going on leads to many arms, each noisy and worth -0.1."""

    def outcomes(s, a):
        return [(1, 1 + a, 0)] if s == 0 else [(0.5, 2, 0.9), (0.5, 2, -1.1)]

    trap = tolman.MDP.from_function(lambda s: range((2, 20, 0)[s]), outcomes, [0], discount=1)
    single, double = (
        np.mean([tolman.train(trap, agent, steps=3000, alpha=0.1, epsilon=1, seed=seed).q[0, 0] for seed in range(20)])
        for agent in ("q-learning", "double-q-learning")
    )
    assert single > 0.2
    assert double == pytest.approx(-0.1, abs=0.1)


@pytest.mark.parametrize("lam", [0, 0.8])
@pytest.mark.parametrize("traces", ["replacing", "accumulating"])
def test_td_learns_the_random_walk(lam, traces):
    run = tolman.train("random-walk", "td", lam=lam, traces=traces)
    assert run.values == pytest.approx([0, 1 / 6, 2 / 6, 3 / 6, 4 / 6, 5 / 6, 0], abs=0.02)


def test_td_learns_the_values_of_the_policy_that_it_is_given():
    shop = tolman.load("inventory", demand=[0.5, 0.5], capacity=2)
    rule = {0: 2, 1: 0, 2: 0}
    run = tolman.train(shop, "td", policy=rule, discount=0.9)
    assert run.values == pytest.approx(tolman.evaluate(rule, shop, discount=0.9).values, abs=0.3)


def test_traces_learn_a_long_walk_sooner():
    walk = tolman.load("random-walk", size=19)
    truth = np.r_[0:20, 0] / 20

    def error(lam):
        runs = (tolman.train(walk, "td", steps=2000, alpha=0.2, lam=lam, seed=seed) for seed in SEEDS)
        return np.mean([np.sqrt(np.mean((run.values - truth) ** 2)) for run in runs])

    assert error(0.9) < 0.6 * error(0)


@pytest.mark.parametrize("agent", ["sarsa", "q-learning"])
@pytest.mark.parametrize("lam", [0, 0.6])
@pytest.mark.parametrize("traces", ["replacing", "accumulating"])
def test_updates_equal_the_textbook_with_dense_traces(agent, lam, traces):
    alpha, gamma, rng = 0.2, 0.9, np.random.default_rng(0)
    live = tolman.Learner(agent, 4, 3, discount=gamma, alpha=alpha, epsilon=0.3, lam=lam, traces=traces)
    q, e = np.zeros((2, 4, 3))
    for _ in range(40):
        s, a, e[:] = 0, live.act(0), 0
        while True:
            s_next, r, ended = int(rng.integers(4)), rng.normal(), rng.random() < 0.1
            live.observe(r, s_next, ended, False)
            a_next = 0 if ended else live.act(s_next)
            worth = q[s_next, a_next] if agent == "sarsa" else q[s_next].max()
            strays = q[s_next, a_next] < worth
            e[s, a] = 1 + e[s, a] * (traces == "accumulating")
            q += alpha * (r + gamma * worth * (not ended) - q[s, a]) * e
            e *= gamma * lam * (not strays)
            s, a = s_next, a_next
            if ended:
                break
    assert live.q == pytest.approx(q, abs=1e-3 if lam else 1e-12)


@pytest.mark.parametrize("agent", CONTROL)
def test_with_no_discount_the_policy_does_not_wait_for_ever_on_a_tie(agent):
    room = tolman.gridworld("S...\n.##.\n...G", discount=1)
    for seed in range(3):
        assert tolman.train(room, agent, steps=300_000, seed=seed).policy_value == pytest.approx(1, abs=1e-5)


def test_costs_are_minimised_and_reported_as_costs():
    run = tolman.train(bandit([3], [1], [2]).replace(minimize=True), "q-learning", steps=1000)
    assert (run.policy(0), run.q[0].tolist(), run.policy_value, run.optimal_value) == (1, [3, 1, 2], 1, 1)
    assert run.total_reward > 1000


def test_divergence_is_an_error_that_names_the_settings():
    loop = tolman.MDP.from_arrays([[[0.9, 0.1], [0.1, 0.9]]], [[1], [-1]])
    with pytest.raises(ValueError, match=r"diverged.*alpha"):
        tolman.train(loop, "sarsa", alpha=1, lam=1, traces="accumulating", steps=10**5)


def test_with_no_discount_noise_does_not_put_a_cycle_ahead():
    """Going up along FrozenLake's top row is safe and pays nothing, so it ties with the way to the goal."""
    for seed in range(8):
        run = tolman.train("FrozenLake-v1", "q-learning", steps=300_000, discount=1, seed=seed)
        assert run.policy_value == pytest.approx(14 / 17)


@pytest.mark.parametrize(("wait", "leave", "best"), [(0, -1, 0), (1, 5, 0), (0, 5, 1)])
def test_with_no_discount_a_cycle_is_kept_where_it_is_best(wait, leave, best):
    room = tolman.MDP.from_function(lambda s: [0, 1], lambda s, a: [(1, 0, leave if a else wait, a == 1)], [0])
    assert tolman.train(room, "q-learning", steps=2000, discount=1, time_limit=10).policy(0) == best


@pytest.mark.parametrize("agent", CONTROL[:3])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "cliff", "inventory"])
def test_remembering_the_best_action_changes_no_result(agent, name, monkeypatch):
    remembering = tolman.train(name, agent, steps=20_000)
    monkeypatch.setattr(stores, "table", lambda *arguments, remembers: table(*arguments))
    assert np.array_equal(tolman.train(name, agent, steps=20_000).q, remembering.q)
