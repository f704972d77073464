import gymnasium
import numpy as np
import pytest

import tolman
from tests.planning import oracles
from tests.planning.oracles import random_model
from tests.worlds import in_python, linear_values
from tolman.planning.evaluation import occupancy


def test_a_random_policy_has_the_values_of_a_direct_solve():
    for seed in range(30):
        mdp = random_model(seed)
        chances = mdp.by_action(np.random.default_rng(seed).random(len(mdp.action)), 0)
        chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)
        found = tolman.evaluate(chances, mdp, discount=0.95)
        assert found.exact
        assert found.values == pytest.approx(linear_values(mdp, chances, 0.95), abs=found.upper - found.value + 1e-12)


def test_a_table_of_actions_has_the_values_of_a_direct_solve():
    for seed in range(30):
        mdp = random_model(seed)
        policy = tolman.solve(mdp, discount=0.5, minimize=True).policy
        found, chances = tolman.evaluate(policy, mdp, discount=0.999), np.eye(mdp.n_actions)[policy.choice]
        assert found.values == pytest.approx(linear_values(mdp, chances, 0.999), abs=found.upper - found.value + 1e-10)


def test_occupancy_is_the_dual_of_value():
    mdp = tolman.load("cliff", slip=0.2)
    visits, weights = occupancy(mdp, oracles.uniform_weights(mdp), 0.99), oracles.uniform_weights(mdp)
    assert visits[mdp.state] @ (weights * mdp.reward) == pytest.approx(tolman.evaluate(None, mdp).value)


def test_a_policy_may_be_a_function_a_mapping_or_a_list():
    values = [tolman.evaluate(rule, "forest", discount=0.9).values for rule in (lambda s: "wait", ["wait"] * 3)]
    values.append(tolman.evaluate(dict.fromkeys(range(3), "wait"), "forest", discount=0.9).values)
    assert np.array(values) == pytest.approx(np.tile([26.244, 29.484, 33.484], (3, 1)))


def test_a_policy_needs_an_action_only_where_it_goes():
    path = {(3, 0): "up", **{(2, column): "right" for column in range(11)}, (2, 11): "down"}
    found = tolman.evaluate(path, "cliff", discount=1)
    assert found.value == pytest.approx(-13)
    assert np.isnan(found.values[0])
    with pytest.raises(ValueError, match=r"no available action in state \(2, 5\)"):
        tolman.evaluate({**path, (2, 5): None}, "cliff")
    with pytest.raises(ValueError, match="no available action in state 1"):
        tolman.evaluate([3, 3, 1, 0], tolman.load("inventory", demand=[0, 0, 1]))


def test_a_policy_that_loses_for_ever_is_worth_minus_infinity():
    found = tolman.evaluate(lambda cell: "down" if cell[1] == 11 else "up", "cliff", discount=1)
    assert (found.value, found.values[11]) == (-np.inf, pytest.approx(-3))


def test_simulation_agrees_with_the_exact_value_under_the_time_limit():
    policy = tolman.solve("FrozenLake-v1").policy
    exact, simulated = (
        tolman.evaluate(policy, "FrozenLake-v1", discount=0.99, **how)
        for how in ({"horizon": 100}, {"episodes": 20000})
    )
    assert simulated.time_limit == exact.time_limit == 100
    assert simulated.lower < exact.value < simulated.upper < exact.value + 0.01
    assert exact.value < tolman.evaluate(policy, "FrozenLake-v1").value - 0.01


def test_a_function_that_draws_at_random_is_simulated():
    rng = np.random.default_rng(0)
    found = tolman.evaluate(lambda s: rng.integers(4), "FrozenLake-v1", seed=1)
    assert not found.exact
    assert found.lower - 0.005 < tolman.evaluate(None, "FrozenLake-v1").value < found.upper + 0.005


def test_the_value_within_the_time_limit_is_the_same_on_a_model_and_an_environment():
    best, stepped = tolman.solve("FrozenLake-v1"), gymnasium.Wrapper(gymnasium.make("FrozenLake-v1"))
    exact, simulated = (
        tolman.train(problem, "td", policy=best, steps=100, time_limit=30, evaluation_episodes=episodes).evaluation
        for problem, episodes in (("FrozenLake-v1", None), (stepped, 1000))
    )
    assert simulated.value_within_time_limit == simulated.value
    assert simulated.lower < exact.value_within_time_limit < simulated.upper < exact.value


def test_a_horizon_replaces_the_time_limit_of_an_environment():
    found = tolman.evaluate(None, in_python("FrozenLake-v1"), horizon=500, episodes=2)
    assert found.time_limit == 500


def test_a_policy_has_an_average_reward():
    assert tolman.evaluate([3, 0, 0, 0], "inventory", average=True).value == pytest.approx(2.204545)


def test_a_run_on_a_model_with_no_finite_optimum_is_still_scored(cli):
    assert cli("train forest sarsa --steps 1000 --discount 1 --time-limit 5 --report r.html").status == 0


def test_look_ahead_counts_the_reward_and_not_only_the_next_value():
    P, R = [[[0, 1, 0]] * 3, [[0, 0, 1]] * 3], [[0, -10], [0, 0], [0, 0]]
    policy = tolman.look_ahead(tolman.MDP.from_arrays(P, R), [0, 1, 5], discount=0.9)
    assert [policy(0), policy(1), policy(0, mask=[0, 1])] == [0, 1, 1]


@pytest.mark.parametrize(
    ("keywords", "criterion"),
    [
        ({"discount": 0.9}, tolman.Criterion("discounted", 0.9)),
        ({"discount": 1}, tolman.Criterion("total")),
        ({"discount": 0.9, "horizon": 4}, tolman.Criterion("finite-horizon", 0.9, 4)),
        ({"average": True}, tolman.Criterion("average")),
    ],
)
def test_solve_and_evaluate_read_the_criterion_alike(keywords, criterion):
    best = tolman.solve("four-by-three", **keywords)
    found = tolman.evaluate(best, "four-by-three", **keywords)
    assert best.criterion == found.criterion == criterion
    assert found.value == pytest.approx(best.start_value, abs=2e-6)
    assert (best.scalars()["horizon"], found.scalars()["time_limit"]) == (criterion.horizon, criterion.horizon)


def test_swapped_arguments_are_named(tmp_path):
    best, log, table = tolman.solve("forest"), tmp_path / "log.csv", tmp_path / "policy.csv"
    best.policy.save(table)
    log.write_text("state,action,reward\n0,wait,1\n")
    for problem, policy in ("forest", table), (best.mdp, None), ("Taxi-v4", best), (log, table), (log, "run.tolman"):
        with pytest.raises(tolman.SettingError, match="the policy first"):
            tolman.evaluate(problem, policy)
