import pickle
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp

import tolman
from benchmarks.demonstrations import regions, slippery_grid, sparse_weights, walks
from tolman.imitation.rewards import apprenticeship
from tolman.imitation.rewards.indexed import transitions

METHODS = ["max-margin", "projection", "linear-programme", "max-entropy"]
GRID, FEATURES = slippery_grid(24), regions(24, 4)
ROOM = "S....\n.#-#.\n.....\n-...G"


def share_of_best(policy, mdp):
    return tolman.evaluate(policy, mdp).value / tolman.solve(mdp).start_value


def instance(seed, episodes=10):
    truth = GRID.replace(reward=FEATURES @ sparse_weights(np.random.default_rng(seed), 16))
    return truth, *walks(truth, tolman.solve(truth).policy, episodes, 40, seed)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_nears_the_expert_and_beats_cloning(method):
    scores = []
    for truth, states, actions in map(instance, range(3)):
        found = tolman.infer_reward(GRID, states, FEATURES, method=method)
        clone = tolman.imitate([list(map(str, demo)) for demo in states], actions)  # names: a plain look-up table
        scores.append([share_of_best(each, truth) for each in (found.policy, tolman.solve(found.on()).policy, clone)])
    policy, reward, cloning = np.mean(scores, axis=0)
    assert min(policy, reward) > max(0.9, cloning + 0.15)


def test_the_margin_is_that_of_the_lectures_quadratic_programme():
    gaps = np.random.default_rng(0).normal(1, 1, (6, 4))
    limits = [{"type": "ineq", "fun": lambda x: np.r_[gaps @ x[1:] - x[0], 1 - x[1:] @ x[1:]]}]
    best = minimize(lambda x: -x[0], np.zeros(5), constraints=limits, tol=1e-12).x
    w, margin = apprenticeship.max_margin(gaps)
    assert_allclose(np.r_[margin, w], best, atol=1e-5)


def test_projection_drops_a_perpendicular():
    w, margin = apprenticeship.projection(np.array([[2.0, 1], [-1, 1]]))
    assert_allclose(np.r_[w, margin], [0, 1, 1], atol=1e-12)


@pytest.mark.parametrize("method", METHODS[:2])
def test_margins_fall_and_the_policy_is_worth_its_mixture(method):
    truth, states, _ = instance(0)
    found = tolman.infer_reward(GRID, states, FEATURES, method=method)
    assert np.diff(found.margins).max() <= 1e-9
    assert np.linalg.norm(found.expert_features - found.policy_features) <= found.margin + 1e-9 < found.margins[0]
    worth = sum(share * tolman.evaluate(policy, truth).value for share, policy in found.mixture)
    assert len(found.mixture) > 1
    assert tolman.evaluate(found.policy, truth).value == pytest.approx(worth, rel=1e-5)


def test_the_problems_own_reward_and_the_features_units_play_no_part():
    truth, states, _ = instance(1)
    units = np.geomspace(1e-3, 1e3, 16)
    blind, told = tolman.infer_reward(GRID, states, FEATURES), tolman.infer_reward(truth, states, FEATURES * units)
    assert_allclose(told.weights * units, blind.weights, atol=1e-6)


def test_the_linear_programme_makes_a_fully_shown_policy_strictly_optimal():
    world = tolman.gridworld(ROOM, slip=0.2, step_reward=-0.04, discount=0.9)
    expert = tolman.solve(world).policy
    shown = [s for s in world.states if expert(s) is not None]
    found = tolman.infer_reward(
        world, [[s] for s in shown], actions=[[expert(s)] for s in shown], method="linear-programme"
    )
    assert found.rounds == 1
    assert share_of_best(tolman.solve(found.on()).policy, world) == pytest.approx(1)


@pytest.mark.parametrize("counted", [False, True])
def test_max_entropy_recovers_the_costs_of_an_erring_expert(counted):
    """A machine wears out, and may be replaced."""
    n, weights = 6, np.array([-0.6, -3.0])
    wear = 0.5 * np.eye(n) + 0.5 * np.eye(n)[np.minimum(np.arange(n) + 1, n - 1)]
    P = np.array([wear, np.tile(wear[0], (n, 1))])
    features = np.stack([np.c_[np.arange(n), np.zeros(n)], np.tile([0, 1], (n, 1))], axis=1)
    v = np.zeros(n)
    for _ in range(300):
        v = logsumexp(q := features @ weights + 0.9 * (P @ v).T, axis=1)
    mdp = tolman.MDP.from_arrays(P, np.zeros(n), discount=0.9)
    states, actions = walks(mdp, np.exp(q - v[:, None]), 200, 50, 0)
    found = tolman.infer_reward(
        None if counted else mdp, states, features, actions=actions, method="max-entropy", discount=0.9
    )
    assert_allclose(found.weights, weights, rtol=0.08)
    assert_allclose(found.policy.probabilities, np.exp(q - v[:, None]), atol=0.03)


def test_the_reward_survives_new_walls_and_a_new_start():
    walls = np.zeros((24, 24), bool)
    walls[11, 2:], walls[3:20, 8] = True, True
    scores = []
    for seed in range(3):
        truth, states, _ = instance(seed, 30)
        changed = slippery_grid(24, walls).replace(reward=truth.reward[::4], start=[0, 23, 575])
        found = tolman.infer_reward(GRID, states, FEATURES)
        scores.append([share_of_best(each, changed) for each in (tolman.solve(found.on(changed)).policy, found.policy)])
    replanned, copied = np.mean(scores, axis=0)
    assert replanned > max(0.9, copied + 0.1)


def kind_of_cell(text):
    cells = text.split()
    return lambda s: {"step": 1, "goal": cells[s[0]][s[1]] == "G", "pit": cells[s[0]][s[1]] == "-"}


@pytest.mark.parametrize("method", METHODS)
def test_episodes_that_end_teach_which_exit_is_wanted(method):
    other = "G.-..\n..#..\n.-...\n....S"
    world, changed = (tolman.gridworld(text, slip=0.1, step_reward=-0.02) for text in (ROOM, other))
    log = tolman.sample(world, tolman.solve(world).policy, episodes=50)
    found = tolman.infer_reward(world, log, kind_of_cell(ROOM), method=method)
    assert share_of_best(tolman.solve(found.on(changed, kind_of_cell(other))).policy, changed) > 0.9


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("lake", [True, False])
def test_bad_luck_is_not_taken_for_intent(lake, recorded):
    world = tolman.load("FrozenLake-v1") if lake else tolman.gridworld(ROOM, slip=0.1, step_reward=-0.02)
    expert = tolman.solve(world).policy
    for seed in range(8):
        log = tolman.sample(world, expert, episodes=3, seed=seed)
        found = tolman.infer_reward(world, log if recorded else log.drop("action"))
        assert min(share_of_best(each, world) for each in (found.policy, tolman.solve(found.on()).policy)) > 0.95


def test_done_at_a_time_limit_is_no_ending():
    states = instance(0)[1]
    plain, flagged = (tolman.infer_reward(GRID, states, FEATURES, ended=flag, rounds=4) for flag in (None, True))
    assert_allclose(flagged.policy_features, plain.policy_features)
    log = tolman.sample("chain", episodes=20, time_limit=30).with_columns(done=pl.col("time") == 29)
    assert tolman.infer_reward(None, log, rounds=1).problem.ends is None


def test_shuffled_steps_are_counted_as_they_happened():
    log = tolman.sample(tolman.gridworld(ROOM, slip=0.1), episodes=30)
    steps = log.drop("episode", "time").sample(fraction=1, shuffle=True, seed=0)
    ordered, shuffled = (tolman.infer_reward(None, each, rounds=1).problem for each in (log, steps))
    assert_allclose(transitions(shuffled).toarray(), transitions(ordered).toarray())


def test_a_missing_row_is_a_gap_and_no_jump():
    world = tolman.gridworld(ROOM, step_reward=-0.02)
    log = tolman.sample(world, tolman.solve(world).policy, episodes=10).drop("^next.*$", "terminated", strict=False)
    lost = (pl.col("episode") == 3) & (pl.col("time") == 2)
    for damaged in log.filter(~lost), log.with_columns(row=pl.when(~lost).then("row")):
        found = tolman.infer_reward(world, damaged.with_columns(note=pl.lit("x")), state=["row", "column"])
        assert found.demonstrations == 11
        assert "note" in found.unused_columns
        assert "state = row, column" in found.columns


def test_a_new_feature_never_inherits_anothers_weight():
    world = tolman.gridworld(ROOM)
    found = tolman.infer_reward(world, tolman.sample(world, episodes=3), kind_of_cell(ROOM), rounds=1)
    with pytest.raises(tolman.TolmanError, match="no weight for the feature 'lava'"):
        found.on(world, lambda s: {"goal": 0, "lava": 0, "step": 1})


def test_the_changed_world_takes_the_same_options(cli):
    Path("room.map").write_text(ROOM)
    world = tolman.load("room.map", slip=0.4, step_reward=-0.02)
    tolman.sample(world, tolman.solve(world).policy, episodes=30).write_csv("demos.csv")
    cli("infer-reward room.map demos.csv --with slip=0.4 --on room.map -o p.tolman")
    assert share_of_best(tolman.load_policy("p.tolman"), world) > 0.98


def test_a_counted_model_serves_when_the_expert_sometimes_strays():
    world = tolman.gridworld(ROOM, slip=0.1, step_reward=-0.02)
    best = tolman.solve(world)
    straying = 0.8 * np.eye(4)[best.policy.choice] + 0.05
    found = tolman.infer_reward(
        None, tolman.sample(world, straying, episodes=300), kind_of_cell(ROOM), method="max-entropy"
    )
    assert share_of_best(tolman.solve(found.on(world)).policy, world) > share_of_best(straying, world) + 0.2


@pytest.mark.parametrize("simulated", [False, True])
def test_an_agent_can_be_the_inner_solver(simulated, tmp_path):
    lake = tolman.load("FrozenLake-v1", is_slippery=False)
    problem = gymnasium.Wrapper(gymnasium.make("FrozenLake-v1", is_slippery=False)) if simulated else lake
    states, _ = walks(lake, tolman.solve(lake).policy, 3, 100, 0)
    found = tolman.infer_reward(problem, states, agent="q-learning", steps=20_000)
    found.policy.save(tmp_path / "policy.tolman")
    for policy in (
        tolman.load_policy(tmp_path / "policy.tolman"),
        tolman.train(found.on(), "q-learning", steps=30_000).policy,
    ):
        assert tolman.evaluate(policy, problem, episodes=50).value > 0.85


def test_vector_states_take_a_function_for_features():
    def expert(x):
        return int(x[2] + 0.5 * x[3] + 0.02 * x[0] + 0.1 * x[1] > 0)

    log = tolman.sample("CartPole-v1", expert, episodes=5, time_limit=100)
    found = tolman.infer_reward(
        "CartPole-v1", log, lambda x: {"up": 1, "lean": x[2] ** 2}, agent="cma-es", steps=20_000, rounds=3
    )
    assert found.weights[0] > 0
    assert tolman.evaluate(found.policy, "CartPole-v1", discount=1, episodes=20).value > 100


def test_the_command_reads_a_log_and_a_table_of_features(cli):
    Path("room.map").write_text(ROOM)
    Path("moved.map").write_text(ROOM.replace("S....", "....S"))
    world = tolman.gridworld(ROOM)
    tolman.sample(world, tolman.solve(world).policy, episodes=5).write_csv("demos.csv")
    rows = [{"row": s[0], "column": s[1], **kind_of_cell(ROOM)(s)} for s in world.states]
    pl.DataFrame(rows[::-1]).cast(pl.Int64).write_csv("features.csv")
    outcome = cli(
        "infer-reward room.map demos.csv --features features.csv --on moved.map -o p.tolman "
        "--reward r.csv --report r.html --json"
    )
    weights = dict(zip(outcome.json["features"], outcome.json["weights"], strict=True))
    assert weights["goal"] > weights["pit"]
    assert share_of_best(tolman.load_policy("p.tolman"), tolman.load("moved.map")) == pytest.approx(1)
    assert pl.read_csv("r.csv").filter(row=3, column=4)["reward"].item() == pytest.approx(
        weights["step"] + weights["goal"]
    )
    assert "Many rewards explain" in Path("r.html").read_text()
    assert "Name the demonstrations" in cli("infer-reward room.map").err
    assert "no choice" in cli("infer-reward demos.csv").err


def test_the_result_can_cross_to_another_process():
    found = tolman.infer_reward(GRID, instance(0)[1], FEATURES, rounds=3)
    assert_allclose(pickle.loads(pickle.dumps(found)).policy.probabilities, found.policy.probabilities)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"demos": []}, "no demonstrations"),
        ({"demos": [[0, 1], []]}, "Demonstration 1 is empty"),
        ({"demos": [[0, 1], [0, 999]]}, "demonstration 1, step 1: There is no state 999"),
        ({"demos": [[0, 1], [0, 1, 300]]}, "Demonstration 1 cannot happen: at its step 1"),
        ({"demos": [[0]]}, "no step"),
        ({"features": FEATURES.T}, r"shape \(576, k\)"),
        ({"features": FEATURES * np.nan}, "not all finite"),
        ({"features": np.ones((576, 4, 2))}, "need the actions"),
        ({"discount": 1}, "between 0 and 1"),
        ({"method": "maxent"}, "max-entropy"),
        ({"problem": None}, "takes the demonstrations' actions"),
        ({"ended": [True, False]}, "one for each"),
        ({"alpha": 0.1}, "no setting 'alpha'"),
        ({"method": "max-entropy", "agent": "sarsa"}, "plans on a model"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(tolman.TolmanError, match=cause):
        tolman.infer_reward(**{"problem": GRID, "demos": [[0, 1, 2]], "features": FEATURES} | arguments)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_features_can_express_what_actions_cost(seed):
    shop = tolman.load("inventory")
    best = tolman.solve(shop, discount=0.95)
    found = tolman.infer_reward(shop, tolman.sample(shop, best, episodes=50, time_limit=50, seed=seed), discount=0.95)
    assert found.reward.shape == (shop.n_states, shop.n_actions)
    for policy in (found.policy, tolman.solve(found.on(shop))):
        assert tolman.evaluate(policy, shop, discount=0.95).value > 0.95 * best.start_value


def test_the_summary_lists_no_weight_that_is_only_rounding_error():
    room = tolman.gridworld(ROOM, slip=0.1)
    found = tolman.infer_reward(room, tolman.sample(room, tolman.solve(room).policy, episodes=5))
    found.weights[:] = np.r_[2, -1, np.resize([1e-16, -1e-16], len(found.weights) - 2)]
    assert "Seeks     (0, 0) at 2\n  Avoids    (0, 1) at -1\n" in str(found)
