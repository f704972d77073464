"""Each fast path gives what the plain sweep, or a direct solve, gives."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import tolman
from benchmarks import models
from tests.planning import oracles
from tests.planning.oracles import random_model
from tolman.planning import graph
from tolman.planning.backup import greedy_pairs, rows_of, sweep
from tolman.planning.evaluation import policy_system
from tolman.planning.gauss_seidel import GaussSeidel, sweep_up_and_down
from tolman.planning.solver_state import SolverState


def test_the_greedy_pair_is_the_first_of_the_best():
    first = np.array([0, 3, 3, 4, 6])
    q = np.array([1.0, 2.0, 2.0, -np.inf, -5.0, -4.0])
    assert greedy_pairs(first[:-1], first[1:], q).tolist() == [1, -1, -1, 5]


@pytest.mark.parametrize(
    "model",
    [lambda: models.garnet(200, 4, 3), lambda: models.garnet(200, 10, 25), lambda: models.inventory(100, 30)],
    ids=["short rows", "action elimination", "duplicate rows"],
)
def test_the_improving_sweep_is_the_plain_sweep(model):
    rows, rng = rows_of(tolman.MDP.from_pairs(*model()[:4])), np.random.default_rng(0)
    solver = SolverState(rows, 0.9, may_centre=False)
    new, pair = np.zeros(solver.n + 1), np.empty(solver.n, np.int64)
    for size in 10.0 ** np.arange(2, -4, -1):
        solver.v[:-1] += size * rng.normal(size=solver.n)
        solver.improve()
        sweep(rows, solver.v, 0.9, new, pair, 0, solver.n)
        assert solver.backed_up == pytest.approx(new, abs=1e-9)
        assert np.array_equal(solver.pair, pair)


def test_small_models_get_the_values_of_the_general_solver():
    for seed in range(20):
        small, general = (
            tolman.solve(random_model(seed), discount=0.99, method=m) for m in ("auto", "policy-iteration")
        )
        assert small.method.startswith("topological")
        assert abs(small.values - general.values).max() <= small.error_bound + general.error_bound


@pytest.mark.parametrize("problem", ["Taxi-v4", "cliff"])
def test_small_deterministic_models_get_them_from_plain_sweeps(problem):
    small, general = (tolman.solve(problem, discount=0.99, method=m) for m in ("auto", "policy-iteration"))
    assert small.method == "gauss-seidel"
    assert abs(small.values - general.values).max() <= small.error_bound + general.error_bound


@pytest.mark.parametrize("relaxation", [1.0, 1.1])
def test_sweeping_only_stale_states_reaches_the_optimal_values(relaxation):
    mdp = tolman.load("cliff", slip=0.2)
    rows, v = rows_of(mdp), np.zeros(mdp.n_states + 1)
    values = GaussSeidel(rows, graph.predecessors(rows), v, np.ones(len(v), np.bool_), 0.9, 1e-10, 0.0, relaxation)
    for _ in range(1000):
        sweep_up_and_down(values)
    assert not values.stale[:-1].any()
    assert v[:-1] == pytest.approx(tolman.solve(mdp, discount=0.9).values, abs=1e-6)


def test_a_deterministic_policy_has_the_same_chain_as_its_weights():
    for seed in range(10):
        mdp = random_model(seed)
        rows, pair, states = rows_of(mdp), oracles.pairs_of(tolman.solve(mdp, discount=0.9)), np.arange(mdp.n_states)
        weights = np.bincount(pair[pair >= 0], minlength=len(mdp.action)).astype(float)
        picked, mixed = rows.under_policy(pair), rows.under_mixed_policy(weights)
        assert np.array_equal(picked.matrix(states).toarray(), mixed.matrix(states).toarray())
        assert np.array_equal(picked.reward, mixed.reward)


def test_values_and_visits_are_those_of_a_direct_solve():
    mdp = tolman.MDP.from_pairs(*models.tandem(12)[:4])
    weights, b = oracles.uniform_weights(mdp), np.random.default_rng(0).random(mdp.n_states)
    P = sparse.csr_array((weights, (mdp.state, np.arange(len(weights))))) @ mdp.P
    system, A = policy_system(mdp, weights, 0.99), sparse.eye_array(mdp.n_states) - 0.99 * P
    assert system.values(b, 1e-10, guess=b) == pytest.approx(spsolve(A.tocsc(), b))
    assert system.visits(b, 1e-10) == pytest.approx(spsolve(A.T.tocsc(), b))
