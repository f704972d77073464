import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.spaces import Box, Discrete

import tolman
from tests.vector_worlds import Reach, judged, sign_game, uncompiled  # noqa: F401


def stepped_in_python(name):
    return gymnasium.Wrapper(gymnasium.make(name))


@pytest.mark.filterwarnings("ignore:The policy is untrained")
@pytest.mark.parametrize(
    ("problem", "agent", "parts"),
    [
        (lambda: "Pendulum-v1", "sarsa", [700, 1733, 9000, 9000]),
        (lambda: stepped_in_python("Pendulum-v1"), "sarsa", [700, 1733, 2001, 4000]),
        (lambda: "CartPole-v1", "dqn", [2501, 999, 4000]),
        (lambda: "Pendulum-v1", "cma-es", [500, 13_333, 7777, 40_000]),
        (lambda: "CartPole-v1", "reinforce", [1777, 5000, 9000]),
        (lambda: "CartPole-v1", "power", [1777, 5000, 90_000]),
        (lambda: "MountainCar-v0", "random-search", [5001, 9000]),
        (lambda: "CartPole-v1", "random-search", [1777, 5000, 90_000]),
        (lambda: stepped_in_python("Pendulum-v1"), "ppo", [700, 2433, 4000]),
        (lambda: stepped_in_python("Pendulum-v1"), "sac", [700, 1333, 1000]),
    ],
)
def test_a_run_resumes_bit_for_bit_from_its_file(problem, agent, parts, tmp_path):
    whole, file = tolman.train(problem(), agent, steps=sum(parts)), tmp_path / "run.tolman"
    run = tolman.train(problem(), agent, steps=parts[0])
    for steps in parts[1:]:
        run.save(file)
        run = tolman.train(problem(), resume=file, steps=steps)
    assert (run.steps, run.total_reward) == (whole.steps, whole.total_reward)
    assert np.array_equal(run.returns, whole.returns)
    assert np.array_equal(run.policy.weights, whole.policy.weights)


@pytest.mark.filterwarnings("ignore:The policy is untrained")
def test_so_does_a_contest_within_its_budget(tmp_path):
    whole, file = tolman.train("Pendulum-v1", "contest", steps=60_000), tmp_path / "run.tolman"
    run = tolman.train("Pendulum-v1", "contest", steps=60_000, callback=lambda _: False)
    for until in (2500, 5500, 7501, 15_278, 24_278, 60_000):
        run.save(file)
        run = tolman.train("Pendulum-v1", resume=file, steps=until - run.steps)
    assert (run.steps, run.total_reward) == (whole.steps, whole.total_reward)
    assert np.array_equal(run.returns, whole.returns)
    assert np.array_equal(run.policy.weights, whole.policy.weights)


@pytest.mark.usefixtures("uncompiled")
def test_so_does_fitted_q(tmp_path):
    whole = tolman.train("CartPole-v1", "fitted-q", steps=1500, warmup=50)
    tolman.train("CartPole-v1", "fitted-q", steps=1077, warmup=50).save(tmp_path / "run.tolman")
    run = tolman.train("CartPole-v1", resume=tmp_path / "run.tolman", steps=423)
    assert np.array_equal(run.policy.q([0, 0, 0.1, 0]), whole.policy.q([0, 0, 0.1, 0]))


def test_the_best_policy_outlives_a_collapse():
    """After 8,000 steps, the rewards turn into loud noise whenever the agent explores or learns."""
    env = sign_game()
    honest, noise = env.pay, np.random.default_rng(0)
    first = tolman.train(env, "sarsa", steps=8000, alpha=0.5)
    env.pay = lambda x, a: honest(x, a) - 1000 * noise.random()
    later = tolman.train(env, resume=first, steps=8000)
    last = later._state["trainer"]["agent"]["agent.q.weights"]
    assert judged(later.policy, sign_game()) > 0.9
    later.policy.weights[:] = last
    assert judged(later.policy, sign_game()) < 0.7


def test_a_saved_policy_acts_as_it_did_and_the_compiled_actor_agrees(tmp_path):
    run = tolman.train("Pendulum-v1", "sarsa", steps=200_000)
    run.policy.save(tmp_path / "policy.tolman")
    loaded = tolman.load_policy(tmp_path / "policy.tolman")
    compiled, asked = (tolman.sample("Pendulum-v1", rule, episodes=1) for rule in (run.policy, loaded))
    assert compiled.equals(asked)
    states = compiled.select("^state.*$").to_numpy()
    assert [loaded(state)[0] for state in states] == compiled["action"].to_list()
    assert np.array_equal(states[1:], compiled.select("^next.*$").to_numpy()[:-1])
    assert gymnasium.make("Pendulum-v1").action_space.contains(loaded(states[0]))
    with pytest.raises(ValueError, match="4 numbers in place of 3"):
        tolman.evaluate(loaded, "CartPole-v1")


def test_a_function_is_a_policy():
    found = tolman.evaluate(lambda x: int(x[2] + x[3] > 0), "CartPole-v1", episodes=5)
    assert found.mean_return > 5 * tolman.evaluate(None, "CartPole-v1").mean_return > 100


@pytest.mark.parametrize(("agent", "settings"), [("sarsa", {}), ("power", {"population": 8, "episodes": 8})])
def test_a_learner_takes_vectors(agent, settings):
    env = sign_game(center=100)
    live = tolman.Learner(agent, env.observation_space, env.action_space, warmup=100, **settings)
    for episode in range(3000):
        observation, reward, terminated, *_ = env.step(live.act(env.reset(seed=episode)[0]))
        live.observe(reward, observation, terminated)
    assert judged(live.policy, env) > 0.85


@pytest.mark.parametrize(
    ("states", "actions", "steps", "agent"),
    [
        (Box(0, 1, (3,)), Discrete(2), 10**6, "q-learning"),
        (Box(0, 1, (3,)), Discrete(2), 10**4, "dqn"),
        (Box(0, 1, (30,)), Box(0, 1, (1,)), 10**6, "sac"),
        (Box(0, 1, (3,)), Box(0, 1, (6,)), 10**6, "sac"),
        (Box(0, 1, (3,)), Box(0, np.inf, (1,)), 10**6, "ppo"),
    ],
)
def test_auto_goes_by_the_spaces_and_the_budget(states, actions, steps, agent):
    assert tolman.Learner("auto", states, actions, steps=steps).agent == agent


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.filterwarnings("error:The policy is untrained")
def test_auto_learns_from_a_thousand_steps():
    runs = (tolman.train(sign_game(), steps=1000, seed=seed) for seed in range(3))
    assert min(judged(run.policy, sign_game()) for run in runs) > 0.85


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    ("agent", "steps", "cause"),
    [
        ("sarsa", 50, "the warmup takes 100"),
        ("dqn", 150, "take 1,100"),
        ("fitted-q", 150, "the first fit"),
        ("power", 150, "a generation is 80 episodes"),
    ],
)
def test_a_run_too_short_to_learn_says_so(agent, steps, cause):
    with pytest.warns(UserWarning, match=f"untrained after {steps} steps.*{cause}"):
        tolman.train(Reach(), agent, steps=steps, warmup=100)


def test_a_heavy_tail_does_not_crowd_the_rest_into_one_tile():
    env = sign_game()
    env.show = lambda rng: rng.standard_cauchy(2) * abs(rng.standard_cauchy())
    runs = (tolman.train(env, "sarsa", steps=8000, seed=seed) for seed in range(3))
    assert min(judged(run.policy, env, 300) for run in runs) > 0.8


def test_bounds_that_the_states_leave_are_ignored():
    assert judged(tolman.train(sign_game(60, 10, bound=1), "sarsa", steps=8000).policy, sign_game(60, 10)) > 0.9


def test_a_reward_may_be_an_array_of_one_number():
    plain, boxed = (tolman.train(Reach(pay), "sarsa", steps=3000) for pay in (float, np.atleast_1d))
    assert np.array_equal(plain.policy.weights, boxed.policy.weights)
    with pytest.raises(ValueError, match="a finite reward"):
        tolman.train(Reach(lambda r: np.array([r, r])), "sarsa", steps=3000)


@pytest.mark.parametrize(
    ("agent", "settings", "cause"),
    [
        ("double-q-learning", {}, "keeps a table"),
        ("sarsa", {"values": "table"}, "keeps a table"),
        ("sarsa", {"values": "tile"}, "Did you mean 'tiles'"),
        ("sarsa", {"hidden": 10}, "needs values='net'"),
        ("sarsa", {"levels": 3}, "actions that are vectors"),
        ("sarsa", {"values": "net", "traces": "replacing"}, "Replacing traces"),
        ("sarsa", {"values": lambda x: [np.nan]}, "finite numbers"),
        ("true-online-sarsa", {"values": "net"}, "linear features"),
        ("dqn", {"hidden": [64, 0]}, "hidden must be"),
        ("dqn", {"memory": 10**12}, "GB of memory"),
        ("cma-es", {"population": 1}, "population must be"),
    ],
)
def test_bad_settings_are_named(agent, settings, cause):
    with pytest.raises(ValueError, match=cause):
        tolman.train("CartPole-v1", agent, steps=10, **settings)


def test_a_long_run_needs_no_more_memory():
    run = tolman.train("CartPole-v1", "dqn", steps=5000, hidden=8, batch_size=4, every=1)
    run = tolman.train("CartPole-v1", resume=run, steps=100_000)
    before = psutil.Process().memory_info().rss
    run = tolman.train("CartPole-v1", resume=run, steps=500_000)
    assert psutil.Process().memory_info().rss - before < 25e6


def test_the_command_line_reports_surfaces_and_refuses_a_table(cli, tmp_path):
    done = cli("train MountainCar-v0 --steps 3e5 --json -o car.tolman --report car.html")
    assert (done.status, done.json["agent"], done.json["winner"]) == (0, "contest", "q-learning")
    page = (tmp_path / "car.html").read_text(encoding="utf-8")
    assert "Values and policy" in page
    assert "One episode" in page
    refused = cli("train MountainCar-v0 -o car.csv")
    assert (refused.status, "no table" in refused.err) == (2, True)


class Day(gymnasium.Env):
    """Saving costs 1 a step, and pays 2 for each at the day's end, which the environment does not declare."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, length, terminates=False):
        self.length, self.terminates = length, terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = self.saved = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age, self.saved = self.age + 1, self.saved + int(action)
        over = self.age == self.length
        reward = 2 * self.saved * over - int(action)
        return np.zeros(1, np.float32), reward, over and self.terminates, over and not self.terminates, {}


@pytest.mark.parametrize("terminates", [False, True])
def test_a_search_sees_the_end_of_an_episode_whose_limit_is_not_declared(terminates):
    options = {"policy": "linear", "population": 6, "episodes": 1}
    for seed in range(3):
        run = tolman.train(Day(1440, terminates), "cma-es", steps=50_000, seed=seed, **options)
        assert judged(run.policy, Day(1440), 1) == 1440


@pytest.mark.filterwarnings("ignore:The policy is untrained")
@pytest.mark.parametrize(("agent", "length"), [("sarsa", 1440), ("sarsa", 2000), ("reinforce", 1440)])
def test_races_play_whole_episodes_once_one_has_ended_late_and_resume_so(agent, length, tmp_path):
    whole = tolman.train(Day(length), agent, steps=30_000)
    assert whole.history.best_scores
    assert {score for _, score in whole.history.best_scores} <= {0, length}
    assert whole.episodes == 30_000 // length
    for first in 1200, 21_111:
        tolman.train(Day(length), agent, steps=first).save(tmp_path / "run.tolman")
        resumed = tolman.train(Day(length), resume=tmp_path / "run.tolman", steps=30_000 - first)
        assert resumed.returns.tolist() == whole.returns.tolist()


def test_races_in_an_endless_environment_stay_short():
    run = tolman.train(Day(10**9), "sarsa", steps=15_000)
    assert [steps for steps, _ in run.history.best_scores] == [13_000]
