"""Users' own parts."""

import re
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import tolman
from tests.vector_worlds import Guess
from tolman.report.writing import summary


@tolman.part
class Corridor(NamedTuple):
    length: int

    def reset(self, rng):
        return 0

    def step(self, s, a, rng):
        s = s + 1 if a == 1 else max(s - 1, 0)
        return s, -1, s == self.length


@tolman.part
class Averager(NamedTuple):
    q: np.ndarray
    value: float  # the name of another part's method
    offset: int

    def begin(self, s, rng):
        pass

    def act(self, s, rng):
        return int(rng.random() * self.q.shape[1]) + self.offset

    def observe(self, s, a, r, s_next, terminated, rng):
        self.q[s, a] += self.value * (r - self.q[s, a])

    def action_values(self):
        return self.q


def averager(task, *, offset=0, rows=None):
    return Averager(np.zeros((rows or task.n_states, task.n_actions)), 1.0, offset)


def test_a_users_world_is_checked_learned_and_scored():
    corridor = tolman.Simulator(Corridor(5), states=5, actions=["left", "right"], discount=1)
    assert "repeats" in tolman.check(corridor)
    run = tolman.train(corridor, "q-learning", steps=10_000)
    assert (run.policy(2), run.policy_value) == ("right", -5)


def test_a_users_agent_learns_and_its_slips_are_errors():
    assert "compiles" in tolman.check(averager, "forest")
    assert tolman.train("forest", averager, steps=5000).q.tolist() == [[0, 0], [0, 1], [4, 2]]
    with pytest.raises(ValueError, match=r"chose action .*not available"):
        tolman.check(averager)
    with pytest.raises(ValueError, match=r"chose action .*not available"):
        tolman.train("forest", averager, offset=10**9)
    with pytest.raises(ValueError, match="outside one of its arrays"):
        tolman.train("forest", averager, rows=1)


def world(step, reset=lambda self, rng: 0, size=3):
    cls = tolman.part(type("World", (NamedTuple("World", [("size", int)]),), {"step": step, "reset": reset}))
    return tolman.Simulator(cls(size), states=3, actions=2)


def test_a_class_that_is_defined_again_runs_its_new_code():
    for paid in (1.0, 2.0):
        problem = world(paying(paid))
        assert tolman.train(problem, "td", steps=1).total_reward == paid


def paying(amount):
    return lambda self, s, a, rng: (0, amount, True)


def allocates(self, s, a, rng):
    return 0, np.zeros(3).sum(), True


def misspells(self, s, a, rng):
    return 0, self.sise if a else 0, True


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (world(lambda self, s, a: (0, 0, True)), r"needs a method step\(self, s, a, rng\)"),
        (world(lambda self, s, a, rng: (0, 0)), "must return"),
        (world(paying(0), lambda self, rng: 0.0), "reset must return"),
        (world(paying(0), size=[1, 2]), "field size is a list"),
        (world(lambda self, s, a, rng: (s + 1, 0, False)), "step in state 2.*gave state 3"),
        (world(allocates), r"(?s)test_checking.py, line \d+: return 0, np.zeros.*cannot make"),
        (world(misspells), r"(?s)Unknown attribute 'sise'.*test_checking.py, line"),
    ],
)
def test_the_checker_explains_a_faulty_world(problem, message):
    with pytest.raises(ValueError, match=message):
        tolman.check(problem)


def test_evaluate_explains_a_world_that_cannot_be_compiled():
    with pytest.raises(tolman.ProblemError, match="cannot make"):
        tolman.evaluate(None, world(allocates), episodes=2)


def test_a_function_that_takes_more_than_a_task_is_no_agent():
    for call in (tolman.check, lambda agent: tolman.train("chain", agent)):
        with pytest.raises(ValueError, match="is no agent"):
            call(lambda x, u, t: 0.0)


@pytest.fixture(scope="module")
def documented_agent():
    """The agent on vector states that the docs show."""
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")
    names = {"__name__": "example"}
    exec(re.search(r"file: semi_gradient.py -->\n```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names["semi_gradient_q"]


def test_a_users_agent_learns_on_vector_states_and_resumes(documented_agent, tmp_path):
    """Random play earns −200."""
    runs = [tolman.train("MountainCar-v0", documented_agent, steps=200_000, seed=seed) for seed in range(3)]
    assert min(run.evaluation.mean_return for run in runs) > -160
    tolman.train("MountainCar-v0", documented_agent, steps=70_001).save(tmp_path / "run.tolman")
    resumed = tolman.train("MountainCar-v0", documented_agent, resume=tmp_path / "run.tolman", steps=129_999)
    assert np.array_equal(resumed.policy.weights, runs[0].policy.weights)


def test_the_same_agent_takes_vector_actions_in_a_learner(documented_agent):
    live = tolman.Learner(documented_agent, Box(0, 1, (1,)), Box(-1, 1, (1,)), epsilon=0.5)
    for x in np.random.default_rng(0).random(3000):
        live.observe(-abs(live.act([x])[0] - 0.5), [x], terminated=True)
    assert live.policy([0.3]).tolist() == [0.5]


@tolman.part
class GaussianBandit(NamedTuple):
    """The policy gradient for one-step episodes."""

    function: tuple
    inputs: tuple
    weights: np.ndarray
    decoder: tuple
    noise: np.ndarray

    def begin(self, s, rng):
        pass

    def act(self, s, rng):
        self.inputs.scale(s)
        self.function.set_input(0, self.inputs)
        self.function.run(self.weights, 0)
        self.noise[0] = rng.normal()
        self.decoder.set_coordinate(0, self.function.output(0, 0) + 0.2 * self.noise[0])
        return 0

    def observe(self, s, a, r, s_next, terminated, rng):
        self.function.add_gradient(self.weights, 0, 0, 0.05 * r * self.noise[0], self.weights)


def test_a_users_agent_may_output_the_actions_themselves():
    def gaussian(task):
        made = tolman.Approximator(task, "linear", outputs_actions=True)
        return made.wrap(GaussianBandit(made.function, made.inputs, made.weights, made.decoder, np.zeros(1)))

    env = Guess(Box(0, 1, (1,)), Box(-1, 1, (1,)), lambda rng: rng.random(1), lambda x, u: -((u[0] - x[0] / 2) ** 2))
    policy = tolman.train(env, gaussian, steps=10_000).policy
    assert [policy([x])[0] for x in (0.2, 0.8)] == pytest.approx([0.1, 0.4], abs=0.07)


def test_slips_on_vector_states_are_errors():
    def out_of_range(task):
        return tolman.Approximator(task, warmup=5).wrap(Averager(np.zeros((2, 2)), 1.0, 7))

    with pytest.raises(ValueError, match=r"chose action .*not available"):
        tolman.check(out_of_range, "CartPole-v1")
    with pytest.raises(ValueError, match="not the approximator alone"):
        tolman.check(lambda task: tolman.Approximator(task), "CartPole-v1")
    with pytest.raises(ValueError, match=r"build it on a tolman\.Approximator"):
        tolman.check(lambda task: Averager(np.zeros((2, 2)), 1.0, 0), "CartPole-v1")


def test_a_setting_that_wants_a_policy_takes_a_result():
    best = tolman.solve("forest", discount=0.9)
    from_result, from_policy = (tolman.train("forest", "td", policy=given, steps=500) for given in (best, best.policy))
    assert from_result.policy_was_given
    assert np.array_equal(from_result.values, from_policy.values)


class Soil(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, high=100, days=5):
        self.observation_space, self.days = Box(0, high, (1,)), days

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return np.array([50.0]), {}

    def step(self, action):
        self.day += 1
        return self.np_random.uniform(40, 60, 1), 1.0, False, self.day == self.days, {}


class OldSoil(Soil):
    def reset(self):
        return np.array([50.0])


class UnseededSoil(Soil):
    def step(self, action):
        return np.random.default_rng().random(1), 1.0, False, False, {}


def test_the_checker_finds_the_slips_of_a_first_environment():
    assert tolman.check(Soil).endswith("over 2,000 steps.")
    assert "No episode ended" in tolman.check(Soil(days=None))
    for env, message in (Soil(high=1), "bounds are 0 and 1"), (OldSoil, "takes no seed"), (UnseededSoil, "not repeat"):
        with pytest.raises(tolman.ProblemError, match=message):
            tolman.check(env)


def test_a_class_or_function_stands_for_the_problem_that_it_makes():
    found = tolman.evaluate(None, Soil, days=7, discount=1, episodes=3)
    assert found.value == 7
    assert "until the environment" in summary(found)[1]["Criterion"]
    assert tolman.load(lambda size: tolman.load("forest", size=size), size=9, discount=0.5).n_states == 9
    with pytest.raises(tolman.SettingError, match=r"Cannot call Soil\(high=100, days=5\)"):
        tolman.load(Soil, day=7)
