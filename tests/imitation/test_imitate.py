from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import tolman
from benchmarks.demonstrations import demonstrations, followed, walks
from tolman.control.alignment.warping import warped_distance
from tolman.core import quaternions

GAIN = np.array([[1.0, 1.8]])


def cart(x, u):
    return np.array([x[0] + 0.1 * x[1], x[1] + 0.1 * u[0]])


def driven(policy, x, steps, dynamics=cart):
    states, actions = [np.array(x, float)], []
    for _ in range(steps):
        actions.append(policy(states[-1]))
        states.append(dynamics(states[-1], actions[-1]))
    return np.array(states), np.array(actions)


def parking(seed=0, noise=0.0):
    rng = np.random.default_rng(seed)
    runs = [driven(lambda x: -GAIN @ x + noise * rng.normal(size=1), rng.normal(size=2), 60) for _ in range(8)]
    return [list(each) for each in zip(*runs, strict=True)]


def figure_of_eight(s):
    """It crosses itself, and ends where it starts."""
    return np.column_stack([np.sin(2 * np.pi * s), np.sin(4 * np.pi * s) / 2])


def two_ways(seed, count=8):
    """From (0, 0) to (1, 0), above or below an obstacle of radius 0.2 at (0.5, 0)."""
    rng, s = np.random.default_rng(seed), np.linspace(0, 1, 60)
    sides = (-1) ** np.arange(count) * rng.uniform(0.38, 0.44, count)
    return [np.column_stack([s, side * np.sin(np.pi * s)]) + 0.002 * rng.normal(size=(60, 2)) for side in sides]


def test_a_table_takes_each_states_commonest_action_and_else_the_commonest_of_all():
    policy = tolman.imitate([["a", "b", "a"], ["a", "c", "c", "c"]], [["up", "up", "down"], ["down", "up", "up"]])
    assert [policy(state) for state in "abcz"] == ["down", "up", "up", "up"]
    assert policy("a", mask=[False, True]) == "up"
    assert policy.to_frame().rows() == [("a", "down"), ("b", "up"), ("c", "up")]


def test_a_table_cloned_from_a_log_is_as_good_as_the_expert():
    taxi = tolman.load("Taxi-v4")
    best = tolman.solve(taxi)
    for demos in [tolman.sample(taxi, best.policy, episodes=2000)], walks(taxi, best.policy, 2000, 50, 0):
        assert tolman.evaluate(tolman.imitate(*demos), taxi).value == pytest.approx(best.start_value, rel=0.03)


@pytest.mark.parametrize("estimator", [None, "trees", "knn", "svr", DecisionTreeClassifier(), SVC()], ids=str)
def test_estimators_clone_labelled_actions(estimator):
    x = np.random.default_rng(0).normal(size=(900, 2)) * [1, 1.5]
    said = np.where(x[:, 0] > 0.5, "right", np.where(x[:, 1] > 0, "up", "wait"))
    policy = tolman.imitate(x[:600], said[:600], estimator=estimator)
    assert np.mean([policy(row) for row in x[600:]] == said[600:]) > 0.93
    assert policy([3, 0], mask=[False, True, True]) != "right"


@pytest.mark.parametrize(
    ("settings", "error"),
    [({}, 0.01), ({"estimator": Ridge(1e-6)}, 1e-4), ({"method": "clone"}, 1e-4), ({"method": "mixture"}, 0.01)],
    ids=str,
)
def test_a_linear_expert_is_recovered(settings, error):
    policy = tolman.imitate(*parking(), **settings)
    assert_allclose([policy(x) for x in np.eye(2)], -GAIN.T, atol=error)


@pytest.mark.parametrize("seed", range(3))
def test_a_mixture_takes_one_of_two_actions_and_not_their_mean(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (900, 1))
    u = np.where(rng.random((900, 1)) < 0.7, 1, -1) + 0.3 * x + 0.05 * rng.normal(size=x.shape)
    default, mean, drawing = (tolman.imitate(x, u, act=act) for act in (None, "mean", "sample"))
    assert default([0.5]) == pytest.approx(1.15, abs=0.03)
    assert mean([0.5]) == pytest.approx(0.55, abs=0.2)
    draws = np.array([drawing([0.5])[0] for _ in range(1000)])
    assert (np.mean(draws > 0), draws[draws > 0].std()) == (pytest.approx(0.7, abs=0.12), pytest.approx(0.05, rel=0.2))
    assert 2 <= len(drawing.rule.components.action) <= 5
    drawing.reset(1)
    first = drawing([0.5])
    drawing.reset(1)
    assert drawing([0.5]) == first


def test_one_gaussian_conditions_as_least_squares_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3)) * [1e-3, 1, 1e3] + 5
    u = x @ rng.normal(size=(3, 2)) / 1e3 + rng.normal(size=(200, 2))
    line = np.linalg.lstsq(np.c_[x, np.ones(200)], u)[0]
    assert_allclose(tolman.imitate(x, u, components=1)(x[0]), np.r_[x[0], 1] @ line, rtol=1e-3)


@pytest.mark.parametrize("act", ["mode", "mean", "sample"])
def test_constant_columns_and_far_queries_give_no_nan(act):
    x = np.c_[np.linspace(-1, 1, 200), np.full(200, 0.1)]
    policy = tolman.imitate(x, np.c_[abs(x[:, 0]), np.full(200, 7.0)], components=3, act=act)
    assert_allclose(policy([0.8, 55]), [0.8, 7], atol=0.02)
    for far in 1e3, -1e12, 1e140:
        assert np.isfinite(policy([far, far])).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_default_draws_a_closed_figure_and_recovers_from_a_push(seed):
    (held_out, *demos), _ = demonstrations(np.random.default_rng(seed), figure_of_eight, 6, 100, 0.001, 0.03)
    policy, goal = tolman.imitate(demos), np.mean([y[-1] for y in demos], axis=0)
    assert policy.method == "track"
    assert warped_distance(followed(policy, held_out[0], 130), held_out) < 0.08
    for when in 10, 50, 85:
        assert np.linalg.norm(followed(policy, held_out[0], 130, {when: [0.5, -0.4]})[-1] - goal) < 0.01


@pytest.mark.parametrize("method", ["auto", "track", "mixture"])
@pytest.mark.parametrize("seed", range(2))
def test_two_ways_round_an_obstacle_are_not_averaged(method, seed):
    path = followed(tolman.imitate(two_ways(seed), method=method), [0, 0], 59)
    assert np.linalg.norm(path - [0.5, 0], axis=1).min() > 0.2
    assert path[-1, 0] > 0.9


def unicycle(x, u):
    return x + 0.05 * np.array([u[0] * np.cos(x[2]), u[0] * np.sin(x[2]), u[1]])


def pendulum(x, u):
    return x + 0.05 * np.array([x[1], u[0] - 4 * np.sin(x[0]) - 0.3 * x[1]])


WAVE = np.sin(np.linspace(0, 7, 80))[:, None]


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(
    ("dynamics", "plan", "start"), [(unicycle, np.c_[np.ones(80), WAVE], [0, 0.2, 0.2]), (pendulum, 3 * WAVE, [0.4, 0])]
)
def test_tracking_through_dynamics_beats_replaying_the_controls(dynamics, plan, start, told):
    rng = np.random.default_rng(0)

    def replayed(controls, start):
        rows = iter(controls)
        return driven(lambda x: next(rows), start, 80, dynamics)

    runs = [replayed(plan + 0.1 * rng.normal(size=plan.shape), 0.03 * rng.normal(size=len(start))) for _ in range(6)]
    states, actions = map(list, zip(*runs, strict=True))
    policy = tolman.imitate(states, actions, method="track", dynamics=dynamics if told else None)
    goal = np.mean([x[-1] for x in states], axis=0)
    misses = [np.linalg.norm(run[0][-1] - goal) for run in (driven(policy, start, 80, dynamics), replayed(plan, start))]
    assert misses[0] < 0.05 * misses[1]


def test_tracking_takes_either_sign_of_a_quaternion_and_keeps_its_bounds():
    def turn(s):
        return np.column_stack(quaternions.from_rotation_vector([0 * s, 0 * s, 3 * s]))

    demos, _ = demonstrations(np.random.default_rng(0), turn, 3, 50, 0, 0)
    policy = tolman.imitate([demos[0], -demos[1], demos[2]], method="track", bounds=(-0.1, 0.1))
    assert_allclose(followed(policy, -demos[0][0], 80)[-1], -demos[0][-1], atol=0.01)
    assert abs(policy([0, 1, 0, 0], t=500)).max() == 0.1


@pytest.mark.parametrize(
    "settings", [{"method": "track"}, {"act": "sample"}, {"estimator": "trees"}, {"estimator": "linear"}], ids=str
)
def test_a_saved_policy_acts_the_same(settings, tmp_path):
    policy = tolman.imitate(*parking(noise=0.2), **settings)
    policy.save(tmp_path / "policy.tolman")
    again = tolman.load_policy(tmp_path / "policy.tolman")
    assert_allclose(driven(again, [1, 0], 70)[0], driven(policy, [1, 0], 70)[0])
    assert again.scalars() == policy.scalars()


def test_a_scikit_learn_estimator_is_never_pickled_into_a_file(tmp_path):
    with pytest.raises(tolman.TolmanError, match="holds no code"):
        tolman.imitate(*parking(), estimator=Ridge()).save(tmp_path / "policy.tolman")


def test_copies_of_one_straight_line_are_followed():
    line = np.c_[np.linspace(0, 1, 40), np.zeros(40)]
    assert_allclose(followed(tolman.imitate([line] * 3), [0, 0.1], 39)[-1], [1, 0], atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, lambda a: a.astype(float), lambda a: a[:, None], pl.Series])
def test_a_few_whole_numbers_are_labels_however_they_are_stored(form):
    x = np.random.default_rng(0).normal(size=(100, 2))
    action = tolman.imitate(pl.DataFrame(x), form(1 * (x[:, 0] > 0)), estimator="linear")([1, 0])
    assert (action, type(action)) == (1, int)


def test_scattered_whole_numbers_are_readings_and_no_labels():
    x = np.random.default_rng(0).integers(0, 200, (400, 3))
    said = 1 * (x[:, 0] > 100)
    for demos in (x[:300], said[:300]), [pl.DataFrame(x[:300]).with_columns(action=said[:300])]:
        policy = tolman.imitate(*demos)
        assert np.mean([policy(row) for row in x[300:]] == said[300:]) > 0.95
    walked = tolman.imitate(x, 1 * (x > 100))  # 400 demonstrations of three numbered states
    assert (walked(7), walked(150)) == (0, 1)


def thermostat(heat):
    return np.where(heat < 190, "heat", np.where(heat > 235, "cool", "off"))


@pytest.mark.parametrize("rows", [200, 5000])
@pytest.mark.parametrize("columns", [1, 2])
def test_whole_numbers_that_are_measurements_carry_over_to_unseen_values(rows, columns, tmp_path):
    x = np.random.default_rng(0).integers(150, 260, (rows, columns))
    for demos in (x.squeeze(), thermostat(x[:, 0])), [pl.DataFrame(x).with_columns(action=thermostat(x[:, 0]))]:
        tolman.imitate(*demos).save(tmp_path / "policy.tolman")
        policy = tolman.load_policy(tmp_path / "policy.tolman")
        assert [policy([heat, 200][:columns]) for heat in (100, 210.5, 300)] == ["heat", "off", "cool"]


def test_whole_numbers_that_only_name_states_do_not():
    rng = np.random.default_rng(0)
    actions = rng.choice(["usual", "rare"], 200, p=[0.7, 0.3])
    policy = tolman.imitate(2 * np.arange(200), actions)
    assert {policy(s) for s in range(1, 400, 2)} == {"usual"}


@pytest.mark.parametrize("blank", [None, np.nan])
def test_padding_and_missing_steps_are_left_out_of_labelled_demonstrations(blank):
    states = [[0, 1, 2, 3, 4, 5], [0, blank, 2, 3, blank, blank], [0, 1, 2, 3, 4, blank]]
    actions = [[1, 0, 1, 0, 1, 0], [1, 1, 1, 0, blank, blank], [1, 0, blank, 0, 1, blank]]
    rows = {"episode": np.repeat(range(3), 6), "state": np.ravel(states).tolist(), "action": np.ravel(actions).tolist()}
    for demos in (states, actions), [pl.DataFrame(rows)]:
        policy = tolman.imitate(*demos)
        assert policy.to_frame().rows() == [(s, 1 - s % 2) for s in range(6)]
        assert policy.verdict.steps == 13
        assert "missing state or action: 2" in policy.reading


def test_a_missing_value_is_no_example_for_a_classifier():
    x = np.random.default_rng(0).normal(size=(3, 100, 2))
    said = np.where(x[..., 0] > 0, "up", "down").astype(object)
    x[0, 90:], said[0, 90:], x[1, 5, 1], said[2, 7] = np.nan, None, np.nan, None
    policy = tolman.imitate(x, said, estimator="linear")
    assert (policy.verdict.steps, policy([1, 0]), policy([-1, 0])) == (288, "up", "down")
    assert "missing state or action: 2" in policy.reading
    x[:, 1:-1:2] = np.nan
    with pytest.raises(tolman.TolmanError, match="lack a state or an action"):
        tolman.imitate(x, said, estimator="linear")


def test_padded_paths_give_the_same_policy():
    paths = [y[:n] for y, n in zip(two_ways(0)[::2], (60, 58, 55, 60), strict=True)]
    padded = np.array([np.pad(y, ((0, 60 - len(y)), (0, 0)), constant_values=np.nan) for y in paths])
    assert_allclose(*(followed(tolman.imitate(each, method="track"), [0, 0], 50) for each in (paths, padded)))


@pytest.mark.parametrize("column", ["x", "action"])
def test_text_among_measurements_is_pointed_to(column):
    x = np.random.default_rng(0).normal(size=200).round(4).astype(str)
    x[17] = "1.2O"
    with pytest.raises(tolman.TolmanError, match=r"1\.2O"):
        tolman.imitate(pl.DataFrame({"x": np.linspace(0, 1, 200), "action": ["up", "down"] * 100} | {column: x}))


@pytest.mark.parametrize("style", [{}, {"separator": ";", "decimal_comma": True}])
def test_fractional_actions_in_a_text_file_are_numbers(style, tmp_path):
    x = np.random.default_rng(0).normal(size=30)
    pl.DataFrame({"x": x, "action": 2 * x}).write_csv(tmp_path / "demos.csv", **style)
    assert_allclose(tolman.imitate(tmp_path / "demos.csv", estimator="linear")([5]), [10], rtol=1e-4)


@pytest.mark.parametrize("state", [np.linspace(0, 1, 40), ["low", "high"] * 20])
def test_actions_that_look_alike_are_pointed_to(state):
    policy = tolman.imitate(pl.DataFrame({"state": state, "action": ["UP", "down"] + ["up", "down"] * 19}))
    assert "different labels: 'UP' and 'up'" in policy.reading


@pytest.mark.parametrize("action", [np.linspace(1, 2, 200), ["up", "down"] * 100])
def test_remarks_beside_measurements_are_asked_about(action):
    demos = pl.DataFrame({"x": np.linspace(0, 1, 200), "remarks": "checked", "action": action})
    with pytest.raises(tolman.TolmanError, match="--ignore remarks"):
        tolman.imitate(demos)
    assert tolman.imitate(demos, ignore="remarks", estimator="linear").unused_columns == "remarks"


def test_the_command_says_which_columns_it_used(cli):
    Path("log.csv").write_text("session,stock,act,clerk\n1,low,buy,a\n1,high,wait,b\n2,low,buy,c\n2,high,wait,c\n")
    found = cli("imitate log.csv --ignore clerk --json").json
    assert (found["columns"], found["unused_columns"]) == ("state = stock; action = act; episode = session", "clerk")
    assert "clerk" in cli("imitate log.csv --ignore clerk").out


def test_the_command_follows_positions_and_clones_a_log(cli):
    frames = [pl.DataFrame({"demo": k, "x": y[:, 0], "y": y[:, 1]}) for k, y in enumerate(two_ways(0))]
    pl.concat(frames).write_csv("paths.csv")
    assert cli("imitate paths.csv -o paths.tolman --report paths.html --json").json["method"] == "track"
    assert_allclose(tolman.load_policy("paths.tolman")({"y": 0, "x": 1}, t=99), 0, atol=0.01)
    assert Path("paths.html").read_text().count("<img") == 2
    Path("log.csv").write_text("day;stock;order\n1;low;buy\n2;high;wait\n3;low;buy\n4;low;\n")
    assert cli("imitate log.csv --action order --time day -o table.csv --report log.html").status == 0
    assert pl.read_csv("table.csv").rows() == [("high", "wait"), ("low", "buy")]


STATES, ACTIONS = parking()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"states": []}, "no demonstrations"),
        ({"actions": ACTIONS[:3]}, "states for 8 demonstrations, and actions for 3"),
        ({"actions": [u[:5] for u in ACTIONS]}, "60 or 61 actions"),
        ({"actions": [u * np.nan for u in ACTIONS]}, "demonstration 0, 'u0' is missing in 60 of 60 rows"),
        ({"method": "mixtures"}, "Did you mean 'mixture'"),
        ({"method": "track", "components": 2}, "setting of the method mixture"),
        ({"estimator": Ridge}, "scikit-learn"),
        ({"estimator": "forest"}, "trees"),
        ({"components": 10_000}, "needs more than"),
        ({"dynamics": lambda x, u: u}, "next state of 2"),
        ({"actions": None, "dynamics": cart}, "actions too"),
        ({"bounds": (1, 0)}, "low ≤ high"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(tolman.TolmanError, match=cause):
        tolman.imitate(**{"states": STATES, "actions": ACTIONS} | arguments)


@pytest.mark.parametrize("observation", [[1], [1, np.nan], "left", {"x0": 1}])
def test_a_bad_observation_is_refused(observation):
    with pytest.raises(tolman.TolmanError, match="observation"):
        tolman.imitate(STATES, ACTIONS, estimator="linear")(observation)


def test_a_held_out_roll_out_has_time_to_arrive_when_demonstrations_differ_in_length():
    arcs = [np.c_[s, np.sin(np.pi * s)] for s in (np.linspace(0, 1, n) for n in [60, 100, 100, 60, 100, 100])]
    (trial,) = tolman.imitate(arcs, method="track").verdict.trials
    assert not trial.misses_goal
