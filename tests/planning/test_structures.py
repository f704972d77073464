"""Models large or awkward enough to take each of the planner's fast paths, against direct solves."""

import numba
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse
from scipy.sparse.linalg import spsolve

import tolman
from benchmarks import models
from tests.planning import oracles
from tolman.planning.backup import rows_of
from tolman.planning.linear_systems import LinearSolver, PolicySystem

FAMILIES = {
    "packed": lambda: models.garnet(1100, 40, 25),
    "tangled": lambda: models.garnet(1500, 3, 2, 0.9999),
    "grid": lambda: models.grid(40),
    "dense": lambda: models.dense(150, 4),
    "shared": lambda: models.inventory(150, 40),
    "forest": lambda: models.forest(3000),
    "queue": lambda: models.queue(1000),
    "tandem": lambda: models.tandem(25),
    "maintenance": lambda: models.maintenance(1000),
    "maze": lambda: models.maze(40, 5),
    "meadow": lambda: models.meadow(30, 0.999),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("arrange", [lambda model: model, models.shuffled], ids=["ordered", "shuffled"])
def test_values_and_policy_are_within_the_bound(family, arrange):
    s, a, P, R, discount = arrange(FAMILIES[family]())
    best = tolman.solve(tolman.MDP.from_pairs(s, a, P, R), discount=discount, tol=1e-6)
    earned = spsolve((sparse.eye(P.shape[1]) - discount * P[oracles.pairs_of(best)]).tocsc(), R[oracles.pairs_of(best)])
    assert abs(best.values - earned).max() <= best.error_bound + 1e-8
    assert (R + discount * P @ earned - earned[s]).max() <= 2 * best.error_bound * (1 - discount) + 1e-10


@pytest.mark.parametrize("linear_solver", LinearSolver)
@pytest.mark.parametrize(("centred", "transposed"), [(False, False), (True, False), (False, True)])
def test_every_linear_solver_solves_the_system(linear_solver, centred, transposed):
    mdp = tolman.MDP.from_pairs(*models.tandem(12)[:4])
    followed = rows_of(mdp).under_mixed_policy(oracles.uniform_weights(mdp))
    P = sparse.csr_array((oracles.uniform_weights(mdp), (mdp.state, np.arange(len(mdp.state))))) @ mdp.P
    solver = PolicySystem(followed, 0.999, centred, transposed)
    x, used = solver.solve(np.append(followed.reward, 0), 1e-10, linear_solver)
    assert used <= max(linear_solver, LinearSolver.ILU)
    residual = followed.reward + 0.999 * (P.T if transposed else P) @ x[:-1] - x[:-1]
    assert abs(residual - centred * residual.mean()).max() < 1e-9


def test_the_result_is_the_same_on_any_number_of_threads(monkeypatch):
    model, found = models.garnet(70_000, 4, 10), []
    for threads in (1, 2, 5):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(tolman.solve(tolman.MDP.from_pairs(*model[:4])))
    assert all(np.array_equal(found[0].values, other.values) for other in found)
    assert all(np.array_equal(found[0].policy.choice, other.policy.choice) for other in found)


@pytest.mark.parametrize("method", ["policy-iteration", "inexact-policy-iteration", "modified-policy-iteration"])
def test_policy_iteration_does_not_take_a_round_for_each_step_to_the_goal(method):
    corridor = tolman.gridworld("." * 300 + "G", slip=0.1)
    assert tolman.solve(corridor, method=method).iterations < 40


@pytest.mark.parametrize("criterion", [{"discount": 0.99}, {"discount": 1}, {"average": True}])
def test_banded_rows_are_solved_as_any_others(criterion):
    """Each half of the states has a free loop, which is merged and renumbered. Leaving the second half pays."""
    rng, n = np.random.default_rng(0), 80
    P = rng.random((2, n, n))
    P[:, :40, 40:] = P[1, 40:, :40] = 0
    R = rng.random((n, 2)) * (1 if "average" in criterion else np.c_[np.arange(n) >= 40, np.zeros(n)])
    P, new = P / P.sum(axis=2, keepdims=True), rng.permutation(n)
    banded, mixed = tolman.MDP.from_arrays(P, R), tolman.MDP.from_arrays(P[:, new][:, :, new], R[new])
    assert (banded.banded, mixed.banded) == (True, False)
    found, truth = (tolman.solve(mdp, **criterion) for mdp in (banded, mixed))
    assert found.start_value == pytest.approx(truth.start_value, abs=2e-6)


def ring(n, rewards):
    return tolman.MDP.from_arrays([np.roll(np.eye(n), 1, axis=1)], rewards)


@pytest.mark.parametrize("method", ["auto", "value-iteration", "modified-policy-iteration"])
def test_a_periodic_chain_has_its_mean_as_gain(method):
    assert tolman.solve(ring(7, np.arange(7.0)), average=True, method=method).gain == pytest.approx(3, abs=1e-6)


def test_a_method_that_would_take_for_ever_says_so():
    sticky = tolman.MDP.from_arrays([[[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]]], [0, 1])
    assert tolman.solve(sticky, average=True).gain == pytest.approx(0.5, abs=1e-5)
    with pytest.raises(ValueError, match="too little progress"):
        tolman.solve(sticky, average=True, method="value-iteration")


def test_gains_that_differ_are_given_by_state():
    P = [[[0, 0.25, 0.75], [0, 1, 0], [0, 0, 1]]]
    best = tolman.solve(tolman.MDP.from_arrays(P, [100, 4, 8], start=0), average=True)
    assert (best.gain, best.start_value) == (pytest.approx([7, 4, 8]), pytest.approx(7))


def test_a_small_residual_is_not_taken_for_a_bound():
    """Each step has one chance in a billion of paying 1 and ending."""
    rare = tolman.MDP.from_function(lambda s: [0] * (s == 0), lambda s, a: [(1 - 2**-30, 0, 0), (2**-30, 1, 1)], [0])
    best = tolman.solve(rare, discount=1)
    assert abs(best.values[0] - 1) <= best.error_bound < 1e-4


def test_a_free_loop_is_kept_only_where_leaving_costs():
    def outcomes(s, a):
        return [(1, 1 - s, 0)] if a == "idle" else [(1, 2, prize * (s == 1) - 5 * (s == 0))]

    for prize, action in (3, "leave"), (-3, "idle"):
        best = tolman.solve(tolman.MDP.from_function(lambda s: ["idle", "leave"] * (s < 2), outcomes, [0]), discount=1)
        assert (best.values.tolist(), best.policy(0), best.policy(1)) == ([max(prize, 0)] * 2 + [0], "idle", action)


@pytest.mark.parametrize(
    ("rewards", "message"), [([2, -1], "state 0 a policy can gain"), ([1, -2], "loses for ever"), ([1, -1], "cancel")]
)
def test_an_endless_total_is_refused_with_a_state(rewards, message):
    with pytest.raises(ValueError, match=message):
        tolman.solve(ring(2, rewards), discount=1)


@pytest.mark.parametrize("criterion", [{"discount": 0.99}, {"discount": 1}, {"horizon": 5}, {"average": True}])
def test_a_tolerance_that_cannot_be_met_is_an_error(criterion):
    with pytest.raises(ValueError, match="Rounding allows no better"):
        tolman.solve("inventory" if "average" in criterion else "FrozenLake-v1", tol=1e-18, **criterion)


def test_a_huge_penalty_on_an_action_never_taken_costs_no_accuracy():
    best = tolman.solve(tolman.load("forest").replace(reward=[[0, -1e15], [0, 1], [4, 2]]), discount=0.999, tol=1e-6)
    assert best.values[0] == pytest.approx(3233.52324, abs=2e-6)


@pytest.mark.parametrize("criterion", [{}, {"discount": 1}, {"horizon": 2}, {"average": True}])
@pytest.mark.parametrize("P", [[[[1]]], [[[0, 1], [1, 0]]]])
def test_a_model_that_pays_nothing_is_worth_nothing(P, criterion):
    best = tolman.solve(tolman.MDP.from_arrays(P, np.zeros(len(P[0]))), **criterion)
    assert (best.start_value, best.policy(0, t=0)) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "policy_iteration"}, "Did you mean 'policy-iteration'"),
        ({"average": True, "horizon": 3}, "one criterion"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**13}, "GB"),
        ({"tol": 0}, "tol"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        tolman.solve("forest", **arguments)


@pytest.mark.parametrize(("side", "frozen"), [(20, 0.9), (30, 0.93), (40, 0.92), (50, 0.88)])
def test_the_chance_of_crossing_a_wide_lake_is_proven_and_earned(side, frozen):
    """Policies that tie with the best can wander here for 1e14 steps and more."""
    lake = tolman.load("FrozenLake-v1", desc=generate_random_map(side, frozen, seed=1))
    best = tolman.solve(lake, discount=1, tol=1e-6)
    P = sparse.diags_array(1.0 * ~lake.terminal) @ lake.P[oracles.pairs_of(best)]
    earned = spsolve((sparse.eye(lake.n_states) - (1 - 1e-13) * P).tocsc(), lake.reward[oracles.pairs_of(best)])
    assert abs(best.values - earned).max() <= best.error_bound + 1e-8
    assert (tolman.solve(lake, horizon=3000, discount=1).values <= best.values + best.error_bound).all()


@pytest.mark.parametrize("method", ["auto", "policy-iteration", "inexact-policy-iteration"])
def test_a_policy_too_slow_to_evaluate_does_not_spoil_the_answer(method):
    """Every action steps back with chance 0.01, and all but the first otherwise go forward, away from the end."""
    n, s = 150, np.arange(150)
    for seed in range(3):
        P, R = np.zeros((6, n, n)), -abs(np.random.default_rng(seed).normal(size=(n, 6))) * (s > 0)[:, None]
        for a in range(6):
            P[a, s, np.minimum(s + a, n - 1)] += 0.99
            P[a, s[1:], s[:-1]] += 0.01
        P[:, 0] = s == 0
        mdp = tolman.MDP.from_arrays(P, R)
        found, near = tolman.solve(mdp, discount=1, method=method), tolman.solve(mdp, discount=1 - 1e-9)
        assert found.values == pytest.approx(near.values, rel=1e-3)


def test_a_loop_that_costs_less_than_rounding_is_still_left():
    def outcomes(s, a):
        return [(1, 1 - s, -1e-9)] if a == "loop" else [(1, 2, -1e9)]

    best = tolman.solve(tolman.MDP.from_function(lambda s: ["loop", "leave"] * (s < 2), outcomes, [0]), discount=1)
    assert "leave" in (best.policy(0), best.policy(1))
    assert abs(best.values[0] + 1e9) <= best.error_bound < 1e-3
