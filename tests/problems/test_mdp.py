import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import sparse

import tolman
from tolman import MDP
from tolman.problems.catalogue import BUILT_IN
from tolman.problems.sampling import alias_table

P = np.array([[[0.5, 0.5, 0], [0, 0.25, 0.75], [1, 0, 0]], [[0, 0, 1], [1, 0, 0], [0, 1, 0]]])
R = np.array([[1, 0], [0, 2], [3, -np.inf]])
S, A = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, 1, 0])


def changed(array, index, value):
    array = np.array(array, float)
    array[index] = value
    return array


def test_every_constructor_makes_the_same_model():
    by_outcome = np.repeat(R.T[:, :, None], 3, axis=2)
    order = [3, 0, 4, 2, 1]
    models = [
        MDP.from_arrays([sparse.coo_matrix(p) for p in P], R),
        MDP.from_arrays(P.tolist(), by_outcome),
        MDP.from_arrays(P, [sparse.csr_array(r) for r in by_outcome]),
        MDP.from_pairs(S, A, P[A, S], R[S, A]),
        MDP.from_pairs(S[order], A[order], sparse.csc_array(P[A, S][order]), R[S, A][order]),
        MDP.from_function(lambda s: A[s == S], lambda s, a: [(P[a, s, t], t, R[s, a]) for t in (2, 1, 0)], [2, 1, 0]),
    ]
    expected = tolman.solve(MDP.from_arrays(P, R)).q
    assert expected[2, 1] == -np.inf
    for mdp in models:
        assert tolman.solve(mdp).q == pytest.approx(expected)


def test_sparse_input_stays_sparse():
    n = 300_000
    mdp = MDP.from_arrays([sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)], [sparse.eye_array(n, k=1)])
    assert (len(mdp.probability), mdp.reward.sum()) == (n, n - 1)


def test_a_model_does_not_follow_changes_to_its_input():
    rows, rewards = sparse.csr_array(P[A, S]), R[S, A]
    mdp = MDP.from_pairs(S, A, rows, rewards)
    rows.data[:], rewards[:] = 0, 0
    assert (mdp.probability.sum(), mdp.reward.sum()) == (5, 6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MDP.from_arrays(changed(P, (1, 1, 0), 0.9), R), "state 1, action 1.*sum to 0.9"),
        (lambda: MDP.from_arrays(changed(P, (0, 2), [1.5, -0.5, 0]), R), "state 2, action 0.*-0.5"),
        (lambda: MDP.from_arrays(changed(P, (1, 0, 0), np.nan), R), "state 0, action 1.*nan"),
        (lambda: MDP.from_arrays(changed(P, (0, 1), 0), R), "state 1, action 0.*sum to 0"),
        (lambda: MDP.from_arrays(P, changed(R, (1, 1), np.nan)), "state 1, action 1.*nan"),
        (lambda: MDP.from_arrays(P, changed(R, (1, 0), np.inf)), "state 1, action 0.*inf"),
        (lambda: MDP.from_arrays(P, changed(0 * P, (1, 2, 0), np.nan)), "state 2, action 1.*nan"),
        (lambda: MDP.from_arrays(P, R.T), r"shape \(S, A\)"),
        (lambda: MDP.from_arrays(P.transpose(1, 0, 2), R), "transpose"),
        (lambda: MDP.from_arrays("P", R), "array of numbers"),
        (lambda: MDP.from_arrays(P, R, start=[5]), "no state 5"),
        (lambda: MDP.from_arrays(P, R, start={0: 0.5}), "sum to 1"),
        (lambda: MDP.from_arrays(P, R, start=[1, 0, 0]), "give floats"),
        (lambda: MDP.from_arrays(P, R, states="aab"), "distinct"),
        (lambda: tolman.load(MDP.from_arrays(P, R), discont=0.9), "Did you mean 'discount'"),
        (lambda: MDP.from_pairs(S, [0, 1, 1, 1, 0], P[A, S], R[S, A]), "State 1, action 1 is given twice"),
        (lambda: MDP.from_pairs([0, 0, 1, 1, 3], A, P[A, S], R[S, A]), "State 3, action 0.*out of range"),
        (lambda: MDP.from_pairs(S, [0, -1, 0, 1, 0], P[A, S], R[S, A]), "State 0, action -1.*out of range"),
        (lambda: MDP.from_pairs(S, A[:4], P[A, S], R[S, A]), "one entry for each pair"),
        (lambda: MDP.from_pairs([0], [0], sparse.csr_array(([1.0], [2**32], [0, 1]), (1, 1)), [0]), "action 0.*range"),
        (lambda: MDP.from_pairs([0], [0], sparse.csr_array(([1.0], [-1], [0, 1]), (1, 1)), [0]), "action 0.*range"),
        (lambda: MDP.from_pairs([0], [0], sparse.csr_array(([1.0], [0], [0, 1]), (1, 10**12)), [0]), "at most"),
        (lambda: MDP.from_function(lambda s: "ab", lambda s, a: [], ["x"]), "must return a list"),
        (lambda: MDP.from_function(lambda s: ["a", "a"], lambda s, a: [(1, s, 0)], ["x"]), "'x', action 'a'.*twice"),
        (lambda: MDP.from_function(lambda s: ["a"], lambda s, a: [(0.5, s, 0)], ["x"]), "'x', action 'a'.*0.5"),
        (lambda: MDP.from_function(lambda s: ["a"], lambda s, a: [(1, [s], 0)], ["x"]), "'x', action 'a'.*hashable"),
        (lambda: MDP.from_function(lambda s: ["a"], lambda s, a: [(s, 1, 0)], ["x"]), "'x', action 'a'"),
        (lambda: MDP.from_function(lambda s: [0], lambda s, a: [(1, s + 1, 0)], [0], max_states=99), "never end"),
        (lambda: MDP.from_function(lambda s: itertools.count(), lambda s, a: [], [0]), "more than"),
        (lambda: MDP.from_function(lambda s: [0], lambda s, a: [(1, s + "x" * 999, 0)], [""]), "never end"),
        (lambda: tolman.gridworld("S.\n.x"), "Line 2.*'x'"),
        (lambda: tolman.gridworld("S.\n..G"), "Line 2.*3 cells"),
        (lambda: tolman.load("clif"), "Did you mean 'cliff'"),
        (lambda: tolman.load("taxi-v4"), "Did you mean 'Taxi-v4'"),
        (lambda: tolman.load("forest", sise=4), "Did you mean 'size'"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(tolman.TolmanError, match=message):
        build()


def test_a_fair_bet_is_worth_exactly_nothing():
    def outcomes(s, a):
        return [(1, 1, 5)] if a == "stop" else [(0.3, 0, 7), (0.7, 0, -3)]

    best = tolman.solve(MDP.from_function(lambda s: ["bet", "stop"] * (s == 0), outcomes, [0]), discount=1)
    assert (best.start_value, best.policy(0)) == (pytest.approx(5), "stop")


def test_an_infinite_cost_marks_an_unavailable_action():
    assert tolman.solve(MDP.from_arrays(P, -R, minimize=True)).q == pytest.approx(
        -tolman.solve(MDP.from_arrays(P, R)).q
    )


@pytest.mark.parametrize(("minimize", "barred"), [(False, -np.inf), (True, np.inf)])
def test_new_rewards_may_make_an_action_unavailable(minimize, barred):
    rng = np.random.default_rng(0)
    moves, paid = rng.dirichlet(np.ones(4), (3, 4)), np.where(np.eye(4, 3), barred, rng.random((4, 3)))
    changed = MDP.from_arrays(moves, np.zeros(4), minimize=minimize).replace(reward=paid)
    assert changed.fingerprint == MDP.from_arrays(moves, paid, minimize=minimize).fingerprint
    with pytest.raises(ValueError, match="no available action"):
        changed.replace(reward=np.full(4, barred))
    with pytest.raises(ValueError, match="reward is nan"):
        changed.replace(reward=[barred, np.nan, 0, 0])


def test_dense_rows_make_the_same_model_as_sparse_ones():
    rng = np.random.default_rng(1)
    moves = rng.random((5, 400, 400)) * (rng.random((5, 400, 400)) < rng.choice([0.1, 1], (5, 400, 1)))
    moves, paid = moves / moves.sum(axis=2, keepdims=True), rng.normal(size=moves.shape)
    paid[1, :50] = -np.inf
    dense = MDP.from_arrays(moves, paid)
    assert dense.fingerprint == MDP.from_arrays(*([*map(sparse.csr_array, x)] for x in (moves, paid))).fingerprint
    assert dense.by_action(dense.reward, 0)[50:] == pytest.approx((moves[:, 50:] * paid[:, 50:]).sum(axis=2).T)


def test_rows_off_by_float32_rounding_are_rescaled():
    rows = np.random.default_rng(0).dirichlet(np.ones(200), (2, 200)).astype(np.float32)
    assert tolman.solve(MDP.from_arrays(rows, np.ones(200)), discount=0.9999).values == pytest.approx(1e4, abs=1e-6)


@pytest.mark.parametrize(
    ("start", "expected"),
    [(None, [1 / 3] * 3), (1, [0, 1, 0]), ([0, 2], [0.5, 0, 0.5]), ({2: 1}, [0, 0, 1]), ([0.5, 0.5, 0], [0.5, 0.5, 0])],
)
def test_starts(start, expected):
    assert MDP.from_arrays(P, R, start).start == pytest.approx(expected)


def test_the_default_start_leaves_out_terminal_states():
    mdp = MDP.from_arrays([[[0, 1, 0], [0, 1, 0], [0, 0, 1]]], [5, 0, 1])
    assert (mdp.terminal.tolist(), mdp.start.tolist()) == ([False, True, False], [0.5, 0, 0.5])


def test_simulation_pays_the_reward_of_the_outcome_that_happened():
    log = tolman.sample(tolman.load("CliffWalking-v1", is_slippery=True), episodes=300)
    rewards = log.filter(state=36, action=0, next_state=36)["reward"]
    assert set(rewards) == {-1, -100}
    assert (rewards == -100).mean() == pytest.approx(0.5, abs=0.02)


def test_the_alias_table_keeps_every_probability():
    rng = np.random.default_rng(0)
    for size in range(1, 60):
        chances = rng.dirichlet(np.full(size, rng.choice([0.1, 1, 100])))
        keep, alias = alias_table(np.array([0, size]), chances)
        kept = keep.clip(max=1)
        assert (kept + np.bincount(alias, 1 - kept, size)) / size == pytest.approx(chances, abs=1e-12)


@pytest.mark.filterwarnings("ignore:.*(render|Box)")
@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in ("hover", "queue")])
def test_every_built_in_is_a_gymnasium_environment(name):
    check_env(gymnasium.make(f"tolman.envs:tolman/{name}").unwrapped)


@pytest.mark.parametrize("fourth", [(12.5,), ("no",), (False, 1)])
def test_a_fourth_item_must_be_a_flag(fourth):
    with pytest.raises(tolman.ProblemError, match="four"):
        tolman.MDP.from_function(lambda s: ["wait"], lambda s, a: [(1, 0, 10, *fourth)], 0)


@pytest.mark.parametrize("copy", [True, False])
def test_a_model_shares_a_matrix_only_if_asked(copy):
    n = 1_100_000
    P = sparse.csr_array((np.ones(n), np.arange(n, dtype=np.int32)[::-1].copy(), np.arange(n + 1, dtype=np.int32)))
    model = tolman.MDP.from_pairs(np.arange(n), np.zeros(n, int), P, np.ones(n), copy=copy)
    assert np.shares_memory(model.probability, P.data) != copy
    assert np.shares_memory(model.next_state, P.indices) != copy


def test_replace_takes_a_reward_for_each_pair():
    shop = tolman.load("inventory")
    doubled = shop.replace(reward=2 * shop.reward)
    assert tolman.solve(doubled).values == pytest.approx(2 * tolman.solve(shop).values)


def test_a_reward_that_could_be_by_state_or_by_pair_is_refused():
    model = tolman.MDP.from_pairs([0, 0], [0, 1], [[0, 1], [1, 0]], [5, 1])
    assert model.replace(reward=model.reward).reward.tolist() == [5, 1]
    with pytest.raises(tolman.ProblemError, match="could be for either"):
        model.replace(reward=[1, 2])


def test_a_function_whose_model_cannot_fit_is_refused_early():
    calls = []

    def outcomes(s, a):
        calls.append(s)
        return [(0.001, (s * 1000 + k) % 10**6, 0) for k in range(1000)]

    with pytest.raises(tolman.LimitError, match="from_step"):
        tolman.MDP.from_function(lambda s: range(50), outcomes, range(10**6))
    assert len(calls) < 2000


@pytest.mark.parametrize("sign", [1, -1])
def test_an_infinitely_bad_outcome_makes_its_action_unavailable(sign):
    def outcomes(s, eaten):
        return [(1, s - eaten, sign * (-np.inf if s == 0 else 1 + eaten))]

    model = MDP.from_function(lambda s: range(s + 1), outcomes, 1, minimize=sign < 0)
    assert tolman.solve(model, discount=0.5).values == pytest.approx([-sign * np.inf, sign * 2])


def test_a_rescaled_row_is_named_in_the_result():
    P, R = np.array([[[0.5, 0.499991], [0.1, 0.2 + 0.7]]]), [[1], [0]]
    best = tolman.solve(tolman.MDP.from_arrays(P, R).replace(discount=0.5))
    assert best.notes == ["The probabilities of state 0, action 0 sum to 0.999991, and were rescaled to 1."]
    assert best.mdp.P.sum(axis=1) == pytest.approx(1, abs=1e-15)
    assert not tolman.solve(tolman.MDP.from_arrays(P / P.sum(axis=2, keepdims=True), R)).notes
