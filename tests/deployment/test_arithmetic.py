"""Exports of features, nets and feedback laws, and `act_on`, agree with the compiled policy on 10,000 states."""

import dataclasses
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from gymnasium import spaces

import tolman
from tolman.approximation.function_spec import FunctionSpec
from tolman.control.feedback import Feedback, FeedbackPolicy
from tolman.core.labels import Listed
from tolman.core.vectors import Vectors, coding
from tolman.learning.acting import action_decoder
from tolman.learning.policies import FunctionPolicy
from tolman.models.stepping import StateLayout

N = 10_000
BOX = spaces.Box(np.float32([-1, 100, -np.inf]), np.float32([1, 300, np.inf]))
LABELS, FORCES = (
    Listed(["it's", "*/\n--", 'say "é"']),
    Vectors(coding(spaces.Box(np.float32([-2, 0]), np.float32([2, 1])))),
)


def random_policy(kind, actions, space=BOX, levels=None, **options):
    rng, states, design = np.random.default_rng(0), Vectors(coding(space)), FunctionSpec(kind, options)
    function, inputs = design.build(states, action_decoder(actions, levels).n_outputs(actions))
    blank = function.initial_weights(rng)
    weights = 2 * blank if blank.any() else rng.normal(0, 0.3, len(blank))
    return FunctionPolicy(
        states, actions, design, weights, np.array([inputs.center, inputs.gain, inputs.unbounded]), levels
    )


def observations():
    return np.random.default_rng(1).normal([0, 200, 0], [0.8, 80, 3], (N, 3)).astype(np.float32)


def everywhere(run, policy, x, t=None, outputs=0):
    yield "act_on", policy.act_on(x, t)
    yield "python", run.python(policy, list(x), t, numpy=True)
    yield "c", run.c(policy, x.tolist(), t, outputs)
    yield "onnx", run.onnx(policy, x, t)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("linear", {}),
        ("tiles", {"tilings": 4}),
        ("tiles", {"tilings": 2, "tiles": 40}),  # hashed
        ("fourier", {"order": 3}),
        ("rbf", {"centres": 64}),
        ("net", {"hidden": [32, 16]}),
        ("nets", {"hidden": [8, 8], "activation": "sigmoid"}),
    ],
)
def test_finite_actions(run, kind, options):
    policy, x = random_policy(kind, LABELS, **options), observations()
    expected, outputs = np.array([policy(state) for state in x]), np.sort(policy.outputs(x))
    clear = outputs[:, -1] - outputs[:, -2] > 1e-4
    assert clear.mean() > 0.99
    assert len(set(expected)) > 1 or kind == "nets"
    for language, actions in everywhere(run, policy, x):
        assert (np.array(actions) == expected)[clear].all(), language


@pytest.mark.parametrize(
    ("kind", "options"), [("net", {"activation": "tanh"}), ("nets", {}), ("linear", {"levels": 3})]
)
def test_vector_actions_keep_their_bounds(run, kind, options):
    policy, x = random_policy(kind, FORCES, **options), observations()
    expected = np.array([policy(state) for state in x])
    assert (abs(expected[:, 0]) == 2).any()
    for language, actions in everywhere(run, policy, x, outputs=2):
        assert np.array(actions) == pytest.approx(expected, abs=1e-4), language


def test_clipped_inputs_and_squashed_outputs_as_in_sac(run):
    free, x = random_policy("net", FORCES, hidden=[16], last="tanh"), observations()
    policy = dataclasses.replace(free, design=dataclasses.replace(free.design, input_limit=1.5))
    expected = np.array([policy(state) for state in x])
    assert abs(expected - free.act_on(x)).max() > 0.1
    for language, actions in everywhere(run, policy, x, outputs=2):
        assert np.array(actions) == pytest.approx(expected, abs=1e-4), language


def test_an_observation_with_named_and_discrete_parts(run):
    space = spaces.Dict(
        gear=spaces.Discrete(4, start=1), on=spaces.Discrete(2, start=5), speed=spaces.Box(0, 9, ()), seed=0
    )
    policy, states = random_policy("net", LABELS, space), [dict(reversed(space.sample().items())) for _ in range(500)]
    expected, rows = list(map(policy, states)), [[float(state[key]) for key in space] for state in states]
    assert len(set(expected)) > 1
    assert policy.act_on(states).tolist() == run.python(policy, states, numpy=True) == expected
    assert (
        policy.act_on(pl.DataFrame(rows, list(space), orient="row").select("speed", "on", "gear")).tolist() == expected
    )
    assert run.c(policy, rows) == run.onnx(policy, rows).tolist() == expected
    with pytest.raises(tolman.ProblemError, match="gear is 7"):
        policy.act_on([[7, 5, 1.0]])


def law(steps, size, rng):
    bounds = np.array([-1, -np.inf]), np.array([2, np.inf])
    if steps > 1:
        bounds = [bound * rng.uniform(0.5, 1, (steps, 2)) for bound in bounds]
    return Feedback(
        rng.normal(size=(steps, size)), rng.normal(size=(steps, 2)), rng.normal(size=(steps, 2, size)), *bounds
    )


@pytest.mark.parametrize(("steps", "quaternion"), [(1, None), (7, 1)])
def test_feedback_laws(run, steps, quaternion):
    rng = np.random.default_rng(0)
    policy = FeedbackPolicy(law(steps, 5, rng), StateLayout(5, 2, quaternion=quaternion), stationary=steps == 1)
    x, t = rng.normal(size=(N, 5)).astype(np.float32), None if steps == 1 else rng.integers(steps, size=N)
    expected = np.array([policy(state, None if t is None else int(t[k])) for k, state in enumerate(x)])
    for language, actions in everywhere(run, policy, x, t, outputs=2):
        assert np.array(actions) == pytest.approx(expected, abs=1e-5), language


def test_a_law_with_lags_is_exported_on_its_full_state_and_refuses_act_on(run, tmp_path):
    policy = FeedbackPolicy(law(1, 4, np.random.default_rng(0)), StateLayout(1, 2, lags=1), stationary=True)
    first, second = policy([0.3], 0), policy([-0.2], 1)
    assert run.python(policy, [[-0.2, 0.3, *first]], numpy=True)[0] == pytest.approx(second)
    with pytest.raises(tolman.SettingError, match="remembers"):
        policy.act_on([[0.0]])
    with pytest.raises(tolman.FileError, match="SQL holds tables and rules"):
        policy.save(tmp_path / "policy.sql")


def test_a_law_keeps_its_rate_bounds_when_exported(run):
    rng, rates = np.random.default_rng(0), (np.array([-0.3, -np.inf]), np.array([0.1, 0.2]))
    policy = FeedbackPolicy(law(20, 4, rng), StateLayout(1, 2, lags=1), stationary=False, rate_bounds=rates)
    x, t = rng.normal(size=(20, 1)), np.arange(1, 20)
    u = np.array([policy(state, step) for step, state in enumerate(x)])
    assert np.isclose(np.diff(u[:, 1]), 0.2).any()
    assert policy.to_frame().columns[:5] == ["t", "x0", "x0_lag1", "u0_lag1", "u1_lag1"]
    inputs = np.hstack([x[1:], x[:-1], u[:-1]]).astype(np.float32)
    for actions in run.c(policy, inputs, t, 2), run.onnx(policy, inputs, t):
        assert np.array(actions) == pytest.approx(u[1:], rel=1e-5, abs=1e-5)


def test_fitted_values_planned_policies_and_imitations_act_on_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (300, 2))
    demos = pl.DataFrame({"episode": np.arange(300) // 30, "a": x[:, 0], "b": x[:, 1], "action": x @ [1.0, -2.0]})
    cloned = tolman.imitate(demos, state=["a", "b"], action="action", method="clone")
    assert cloned.act_on(demos) == pytest.approx(np.array([cloned(state) for state in x]))
    for name, size in [("cheapest-control", 2), ("planned", 3), ("lattice", 2)]:
        policy = tolman.load_policy(Path(__file__).parents[1] / f"fixtures/version-1/{name}-policy.tolman")
        x = rng.normal(0, 0.3, (100, size))
        assert np.ravel(policy.act_on(x).tolist()) == pytest.approx(np.ravel([policy(state) for state in x]))


def test_a_net_can_be_rebuilt_as_the_formats_page_says():
    policy, x = random_policy("net", LABELS, hidden=[5]), observations()[:50]
    hidden, hidden_bias, last, last_bias = np.split(policy.to_saved()["weights"], np.cumsum([3 * 5, 5, 3 * 5]))
    z = (x - policy.scaling[0]) * policy.scaling[1]
    outputs = np.maximum(z @ hidden.reshape(3, 5) + hidden_bias, 0) @ last.reshape(3, 5).T + last_bias
    assert outputs == pytest.approx(policy.outputs(x), abs=1e-5)


def test_a_run_that_cannot_be_exported_is_kept(tmp_path):
    with pytest.raises(tolman.FileError, match="SQL holds"):
        tolman.train("CartPole-v1", "cma-es", steps=10**9, out=tmp_path / "policy.sql")
    with pytest.raises(tolman.FileError, match=r"cannot be exported.*interrupted\.tolman"):
        tolman.train("CartPole-v1", "fitted-q", steps=1300, out=tmp_path / "policy.c")
    policy, x = tolman.load_policy(tmp_path / "interrupted.tolman"), np.random.default_rng(0).normal(0, 0.1, (200, 4))
    assert policy.act_on(x).tolist() == list(map(policy, x))
