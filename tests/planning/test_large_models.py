"""Random models that are too large for the direct solver, against the linear programmes of the small ones they copy."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import tolman
from tests.planning import oracles
from tolman.planning.backup import rows_of
from tolman.planning.components import strong_components

COPIES = 150
every_shape = pytest.mark.parametrize(("spread", "reach"), [(1, 1), (1, 3), (1, COPIES), (8, 8), (8, COPIES)])


def copied(mdp, spread, reach, seed, start=None):
    """Each state has many copies, in a random order. Returns the model, and which state each one copies.

    An outcome goes to `spread` copies, drawn from the `reach` that follow its own. Every copy has its state's value.
    """
    rng, n = np.random.default_rng(seed), mdp.n_states
    P, place = mdp.P.tocoo(), rng.permutation(n * COPIES).reshape(n, COPIES)
    copy = np.arange(COPIES)[:, None, None]
    to = (copy + rng.integers(reach, size=(COPIES, P.nnz, spread))) % COPIES
    entries = np.broadcast_arrays(
        P.data[:, None] / spread, copy * P.shape[0] + P.row[:, None], place[P.col[:, None], to]
    )
    p, row, column = (each.ravel() for each in entries)
    pairs = place[mdp.state].T.ravel(), np.tile(mdp.action, COPIES)
    rows = sparse.csr_array((p, (row, column)), (COPIES * P.shape[0], n * COPIES))
    start = None if start is None else int(place[start, 0])
    return tolman.MDP.from_pairs(*pairs, rows, np.tile(mdp.reward, COPIES), start), place.ravel().argsort() // COPIES


def assert_optimal_and_earned(best, truth, seed, **criterion):
    earned = tolman.evaluate(best, best.mdp, **criterion)
    if "average" in criterion:
        assert np.abs(best.gain - truth).max() <= best.error_bound + 1e-8, f"seed {seed}"
        assert earned.value == pytest.approx(best.start_value, abs=2e-6), f"seed {seed}"
    else:
        assert best.values == pytest.approx(truth, abs=best.error_bound + 1e-8, rel=0), f"seed {seed}"
        assert earned.values == pytest.approx(best.values, abs=2e-6), f"seed {seed}"
    assert best.error_bound <= 1e-6


@every_shape
def test_discounted(spread, reach):
    methods = set()
    for seed in range(24):
        small, discount = oracles.random_model(seed), (0.5, 0.9, 0.99, 0.999)[seed % 4]
        mdp, copies = copied(small, spread, reach, seed)
        best = tolman.solve(mdp, discount=discount)
        assert_optimal_and_earned(best, oracles.programme(small, discount)[copies], seed, discount=discount)
        methods.update(best.method.split(" and "))
    assert ("topological policy-iteration" if spread == 1 else "inexact-policy-iteration") in methods


@every_shape
@pytest.mark.parametrize("signs", [(-2, -1), (0, 0, -1), (0, 0, 0, 0, 0, 1), (-3, -3, -3, 0, 1)])
def test_total(spread, reach, signs):
    solved = 0
    for seed in range(20):
        small = oracles.random_model(seed, signs=signs)
        truth = oracles.programme(small, 1, floor=[0 if idle else None for idle in oracles.may_idle(small)])
        mdp, copies = copied(small, spread, reach, seed)
        if truth is None:
            with pytest.raises(tolman.UnboundedError):
                tolman.solve(mdp, discount=1)
        else:
            assert_optimal_and_earned(tolman.solve(mdp, discount=1), truth[copies], seed, discount=1)
            solved += 1
    assert solved >= 3


@every_shape
@pytest.mark.parametrize("terminals", [False, True])
def test_average(spread, reach, terminals):
    for seed in range(12):
        small = oracles.random_model(seed, terminals=terminals)
        mdp, copies = copied(small, spread, reach, seed)
        assert_optimal_and_earned(tolman.solve(mdp, average=True), oracles.gains(small)[copies], seed, average=True)


def test_the_components_are_scipys_and_come_after_their_successors():
    for seed in range(20):
        mdp, _ = copied(oracles.random_model(seed), 1, 2, seed)
        moves, found = mdp.P.tocoo(), strong_components(rows_of(mdp)).numbers()[:-1]
        tails, heads = mdp.state[moves.row], moves.col
        graph = sparse.csr_array((moves.data, (tails, heads)), (mdp.n_states,) * 2)
        count, theirs = connected_components(graph, connection="strong")
        assert found.max() + 1 == count == len(set(zip(found, theirs, strict=True)))
        assert (found[heads] <= found[tails]).all()


def ladder(n, rewards, loop=0.5):
    """Rungs of two states. Action 0 crosses the rung, and action 1 does so with chance `loop`, or else steps down."""
    s = np.arange(2, 2 * n + 2)
    across, down = (sparse.csr_array((np.ones(2 * n), (s - 2, to)), (2 * n, 2 * n + 2)) for to in (s ^ 1, s - 2))
    P = sparse.vstack([across, loop * across + (1 - loop) * down])
    return tolman.MDP.from_pairs(np.r_[s, s], np.repeat([0, 1], 2 * n), P, np.concatenate(rewards), 2 * n)


def test_the_bound_is_carried_through_many_components():
    """A rung takes 1 / (1 − 0.625) steps that cost 0.1 each, which is not exact in binary, so rounding adds up."""
    n = 20_000
    best = tolman.solve(ladder(n, [np.full(2 * n, -1.0), np.full(2 * n, -0.1)], 0.625), discount=1)
    error = abs(Fraction(best.start_value) + n * Fraction(0.1) / Fraction(3, 8))
    assert 1e-15 * abs(best.start_value) < error <= best.error_bound < 1e-9 * abs(best.start_value)


def test_many_free_loops_are_each_left_or_kept():
    n = 20_000
    best = tolman.solve(ladder(n, [np.zeros(2 * n), np.r_[4.0, 4.0, np.full(2 * n - 2, -0.5)]], 0.0), discount=1)
    assert best.values[2::2] == pytest.approx(np.maximum(4 - 0.5 * np.arange(n), 0), abs=best.error_bound)


def test_each_of_many_components_gets_the_best_gain_that_it_can_reach():
    n, rng = 20_000, np.random.default_rng(0)
    crossing = rng.random(2 * n) + np.arange(2 * n) / n
    best = tolman.solve(ladder(n, [crossing, np.full(2 * n, -9.0)]), average=True)
    truth = np.maximum.accumulate(crossing.reshape(n, 2).mean(axis=1)).repeat(2)
    assert abs(best.gain[2:] - truth).max() <= best.error_bound <= 1e-6


def test_a_trap_at_the_foot_of_a_long_ladder_spoils_every_rung():
    """Each step ends the episode or goes down, and a search that found one state a pass would take minutes."""
    n, s = 100_000, np.arange(100_000)
    P = sparse.csr_array((np.full(2 * n, 0.5), (np.r_[s, s], np.r_[(s - 1).clip(0), np.where(s, n, 0)])), (n, n + 1))
    best = tolman.solve(tolman.MDP.from_pairs(s, 0 * s, P, np.full(n, -1.0), n), discount=1)
    assert np.isneginf(best.values[:-1]).all()


def fewest_steps(mdp):
    """The least expected steps to the end, by a second linear programme over the pairs that tie in the first."""
    truth = oracles.programme(mdp, 1, floor=[0] * mdp.n_states)
    tied = mdp.reward + mdp.P @ truth > truth[mdp.state] - 1e-9
    counting = mdp.only(mdp.state[tied], mdp.action[tied])
    return -oracles.programme(counting.replace(reward=np.where(mdp.terminal, 0.0, -1.0)), 1)


@pytest.mark.parametrize("asked", [{"discount": 1}, {"must_end": True}])
def test_of_tied_policies_the_one_that_ends_soonest_is_chosen(asked):
    lake = tolman.load("FrozenLake8x8-v1")
    counting = lake.replace(reward=np.where(lake.terminal, 0.0, 1.0))
    steps = tolman.evaluate(tolman.solve(lake, **asked), counting, discount=1).values
    assert steps == pytest.approx(fewest_steps(lake), abs=0.02)


@pytest.mark.parametrize("chance", [1e-2, 1e-5])
def test_a_tie_is_broken_however_long_episodes_are(chance):
    """Both actions reach the goal in the end, and the second three times as soon."""
    P = np.array([[[1 - p, p], [0, 1]] for p in (chance, 3 * chance)])
    mdp = tolman.MDP.from_arrays(P, P[:, :, 1].T * [[1], [0]], 0, time_limit=10)
    assert tolman.solve(mdp, discount=1, tol=1e-6).policy(0) == 1


def test_a_free_walk_to_a_goal_takes_the_shortest_way():
    side = 60
    lake = tolman.load(
        "FrozenLake-v1",
        desc=["S" + "F" * (side - 1), *["F" * side] * (side - 2), "F" * (side - 1) + "G"],
        is_slippery=False,
    )
    best = tolman.solve(lake.replace(time_limit=None), discount=1)
    assert tolman.evaluate(best, lake, horizon=2 * (side - 1)).value == 1


def test_under_a_time_limit_a_tie_goes_to_the_shorter_way():
    """From each state, action 0 takes one step towards the goal, and action 1 goes straight there."""
    n, s = 50, np.arange(50)
    P = sparse.csr_array((np.ones(2 * n), (np.arange(2 * n), np.r_[s + 1, np.full(n, n)])))
    mdp = tolman.MDP.from_pairs(np.r_[s, s], np.repeat([0, 1], n), P, P @ np.eye(n + 1)[n], 0, time_limit=10)
    assert tolman.solve(mdp, discount=1).value_within_time_limit == 1
