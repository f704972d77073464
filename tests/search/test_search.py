from typing import NamedTuple

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import tolman
from tests.vector_worlds import Guess, Reach, judged, uncompiled  # noqa: F401
from tolman.core.arrays import generator
from tolman.jit import threads
from tolman.learning.agent import Task
from tolman.learning.loop import interact, new_loop_state
from tolman.problems.problem import open_simulation
from tolman.search.agents import reinforce
from tolman.search.evolution import reward_weights

HORIZON, SIGMA = 4, 0.5


@tolman.part
class Drift(NamedTuple):
    """x′ = 0.9 x + u at a cost of x² + u², from x ~ N(1, 1)."""

    keep: float

    def reset(self, x, rng):
        x[0] = 1 + rng.normal()

    def step(self, x, u, x_next, rng):
        x_next[0] = self.keep * x[0] + u[0]
        return -(x[0] ** 2) - u[0] ** 2, False


def exact_value(gain, bias, gamma):
    mean, variance, value = 1.0, 1.0, 0.0
    for t in range(HORIZON):
        value -= gamma**t * (mean**2 + variance + (gain * mean + bias) ** 2 + gain**2 * variance + SIGMA**2)
        mean, variance = (0.9 + gain) * mean + bias, (0.9 + gain) ** 2 * variance + SIGMA**2
    return value


def gradients(problem, weights, gamma, batches, **settings):
    simulation, rng, found = open_simulation(problem), generator(0), []
    search = reinforce(
        Task(simulation.spaces, gamma, None, rng, simulation.time_limit), episodes=1000, warmup=0, **settings
    )
    search.method.weights[:] = search.candidates[:] = weights
    for _ in range(batches + 1):
        search.restart_rollout()
        loop = interact if isinstance(problem, tolman.Simulator) else getattr(interact, "py_func", interact)
        loop(simulation.world, search.rollout_agent, new_loop_state(simulation.time_limit, False, 500), rng, 10**6)
        found.append(search.method.gradient(search.actor, search.rollout_agent.report()))
    return np.array(found[1:])


def test_reinforces_mean_gradient_is_the_exact_one_and_the_baseline_steadies_it():
    line, weights, spreads = Box(-np.inf, np.inf, (1,)), np.array([-0.2, 0.3]), {}
    problem = tolman.Simulator(Drift(0.9), line, line, time_limit=HORIZON)
    exact = [(exact_value(*weights + h, 0.8) - exact_value(*weights - h, 0.8)) / 2e-6 for h in 1e-6 * np.eye(2)]
    for baseline in (False, True):
        found = gradients(problem, weights, 0.8, 400, sigma=SIGMA, baseline=baseline)
        spreads[baseline] = found.std(axis=0)
        assert (np.abs(found.mean(axis=0) - exact) < 4 * spreads[baseline] / 20).all()
        assert found.mean(axis=0) == pytest.approx(exact, rel=0.05)
    assert (spreads[True] < 0.7 * spreads[False]).all()


def test_so_is_the_softmaxs():
    """On a bandit, ∂V/∂θₐ = π(a) (r(a) − V)."""
    pays, theta = np.array([1.0, 3.0, -2.0]), np.array([0.5, 0.0, -0.5])
    problem = tolman.load(Guess(Discrete(1), Discrete(3), lambda rng: 0, lambda x, a: pays[a]))
    chance = np.exp(theta) / np.exp(theta).sum()
    found = gradients(problem, theta, 1.0, 12, policy=np.ones((1, 1)))
    assert found.mean(axis=0) == pytest.approx(chance * (pays - chance @ pays), abs=0.04)


@pytest.mark.parametrize("scores", [[-9.0, -7, -3, -1, -2, -8, -5, -4], [0.0, 5, 5, 5, 5, 5, 5, 5]])
def test_powers_weights_are_never_negative_and_ignore_the_rewards_sign(scores):
    shares = reward_weights(np.array(scores))
    assert shares.min() == 0
    assert (shares.sum(), shares.argmax()) == (pytest.approx(1), np.argmax(scores))
    assert reward_weights(3 * np.array(scores) + 1000) == pytest.approx(shares)


@pytest.mark.parametrize("agent", ["reinforce", "power", "random-search", "cma-es"])
def test_each_search_balances_the_pole(agent):
    runs = (tolman.train("CartPole-v1", agent, steps=500_000, seed=seed) for seed in range(3))
    assert np.median([judged(run.policy, "CartPole-v1", 5) for run in runs]) >= 475


def test_power_climbs_the_hill_where_every_reward_is_negative():
    runs = (tolman.train("MountainCar-v0", "power", steps=10**6, seed=seed) for seed in range(3))
    assert np.median([judged(run.policy, "MountainCar-v0", 10) for run in runs]) > -130


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("agent", ["reinforce", "power", "random-search", "cma-es"])
def test_actions_keep_to_their_bounds_and_raw_observations_are_no_obstacle(agent):
    """The best action is at one bound in its first coordinate, and follows the observation in its second."""
    env = Guess(
        Box(-np.inf, np.inf, (1,), np.float64),
        Box(np.float32([2, -50]), np.float32([3, 50])),
        lambda rng: rng.normal(3000, 100, 1),
        lambda x, u: u[0] - 3 - ((u[1] - (x[0] - 3000) / 5) / 20) ** 2,
    )
    runs = [tolman.train(env, agent, steps=4000, warmup=200, policy="linear", episodes=4, seed=k) for k in range(3)]
    assert env.steps == 3 * 4000
    assert np.median([judged(run.policy, env) for run in runs]) > -0.3  # the middle action earns -1.5


@pytest.mark.usefixtures("uncompiled")
def test_reinforce_is_not_thrown_by_a_constant_in_the_rewards():
    runs = (tolman.train(Reach(lambda r: r + 100), "reinforce", steps=15_000, seed=seed) for seed in range(3))
    assert np.median([judged(run.policy, Reach(), 30) for run in runs]) > -5


@pytest.mark.parametrize("agent", ["cma-es", "reinforce", "random-search"])
def test_threads_do_not_change_the_result(monkeypatch, agent):
    monkeypatch.setattr(threads, "_MIN_OPERATIONS_PER_THREAD", 1)
    runs = []
    for n in (1, 3):
        monkeypatch.setattr(threads, "n_threads", lambda n=n: n)
        runs.append(tolman.train("Pendulum-v1", agent, steps=200_000))
    assert runs[0].total_reward == runs[1].total_reward
    assert np.array_equal(runs[0].policy.weights, runs[1].policy.weights)


@pytest.mark.parametrize("bound", [100, np.inf])
def test_auto_holds_a_set_point_as_well_as_lqr_does(bound):
    """A grid of five actions cannot. The exact cost from x ~ N(1, 1) is 2 P."""
    problem = tolman.Simulator(Drift(0.9), Box(-np.inf, np.inf, (1,)), Box(-bound, bound, (1,)), time_limit=20)
    gain = tolman.lqr([[0.9]], [[1.0]], 1, 1).gain

    def cost(policy):
        return -tolman.evaluate(policy, problem, discount=1, episodes=200).value

    runs = [tolman.train(problem, steps=100_000, seed=seed) for seed in range(3)]
    best = cost(lambda x: -gain @ x)
    assert {(run.agent, run.steps) for run in runs} == {("contest", 100_000)}
    assert max(cost(run.policy) for run in runs) < 1.02 * best
    assert bound == np.inf or cost(tolman.train(problem, "q-learning", steps=100_000).policy) > 1.5 * best


def test_a_contest_goes_to_values_where_no_linear_policy_will_do():
    runs = [tolman.train("Pendulum-v1", steps=400_000, seed=seed) for seed in range(3)]
    assert {(run.agent, run.winner) for run in runs} <= {("contest", "q-learning"), ("contest", "sac")}
    assert min(tolman.evaluate(run.policy, "Pendulum-v1", episodes=300).mean_return for run in runs) > -200


@pytest.mark.usefixtures("uncompiled")
def test_the_rival_plays_by_the_episodes_seen_and_not_by_a_declared_limit():
    dose = Guess(Box(0, 1, (1,)), Box(0, 100, (1,)), lambda rng: rng.random(1), lambda x, u: -abs(u[0] - 7 - 40 * x[0]))
    assert judged(tolman.train(dose, steps=30_000, seed=1).policy, dose) > -1  # the best on a grid is near -6
    assert tolman.train("Pendulum-v1", steps=4000)._state["trainer"]["turns"]["steps"][-1] == 0


def test_a_net_that_is_behind_tiles_gets_few_steps_and_no_member_is_dropped():
    turns = tolman.train("Pendulum-v1", steps=10**6)._state["trainer"]["turns"]
    tiles, net, linear = turns["steps"]
    assert net < tiles / 3
    assert linear == pytest.approx(tiles, rel=0.3)
    assert turns["paused_at"][2] > 750_000


@pytest.mark.filterwarnings("ignore:The policy is untrained")
def test_a_leader_gains_steps_only_in_the_second_half_and_leaves_the_favourite_a_third():
    """With pushes so coarse, tiles stay far behind the linear policy."""
    problem = tolman.Simulator(Drift(0.9), Box(-np.inf, np.inf, (1,)), Box(-100, 100, (1,)), time_limit=20)
    half = tolman.train(problem, "contest", steps=200_000, callback=lambda progress: progress.steps < 1)
    half = tolman.train(problem, resume=half, steps=100_000 - half.steps)
    whole = tolman.train(problem, resume=half, steps=100_000)
    assert (half.winner, whole.winner) == ("a linear policy",) * 2
    assert half._state["trainer"]["turns"]["steps"] == pytest.approx([50_000, 50_000], rel=0.3)
    assert whole._state["trainer"]["turns"]["steps"] == pytest.approx([66_667, 133_333], rel=0.15)


def test_random_search_scales_its_inputs_by_the_states_of_its_own_policies():
    """Random play, which the warm-up sees, lets the pole fall. A good policy keeps it within a narrower range."""
    fixed, running = (tolman.train("CartPole-v1", "random-search", steps=300_000, normalise=n) for n in (False, True))
    states = running._state["trainer"]["approximator"]["states"]
    assert states["n"] > 200_000
    assert min(tolman.evaluate(run.policy, "CartPole-v1", episodes=20).mean_return for run in (fixed, running)) > 450
    assert running._state["trainer"]["agent"]["inputs.gain"][2] > 3 * fixed.policy.scaling[1, 2]
    assert running.policy.scaling[1, 2] > fixed.policy.scaling[1, 2]  # the best checkpoint keeps its own scale


@tolman.part
class Terse(NamedTuple):
    """Writes only what changes: a goal at the start, and a count at each step."""

    def reset(self, x, rng):
        x[0] = rng.random()

    def step(self, x, u, x_next, rng):
        x_next[1] = x[1] + 1
        return 0.0, False


def test_what_a_world_does_not_write_starts_at_zero_and_stays_as_it_was():
    log = tolman.sample(tolman.Simulator(Terse(), Box(0, 9, (2,)), 2, time_limit=4), episodes=3)
    assert log["state_1"].to_list() == [0, 1, 2, 3] * 3
    assert log.unique(["episode", "state_0"]).height == 3


def test_a_contest_needs_vectors_and_exams():
    with pytest.raises(ValueError, match="fit a table"):
        tolman.train("chain", "contest")
    with pytest.raises(ValueError, match="evaluations"):
        tolman.Learner("contest", Box(0, 1, (2,)), Box(0, 1, (1,)))


@tolman.part
class Tiring(NamedTuple):
    """Pays less in each episode than in the last."""

    episodes: np.ndarray

    def reset(self, x, rng):
        x[0], self.episodes[0] = rng.random(), self.episodes[0] + 1

    def step(self, x, u, x_next, rng):
        return -self.episodes[0], True


def test_a_world_that_remembers_is_never_copied():
    run = tolman.train(tolman.Simulator(Tiring(np.zeros(1)), Box(0, 1, (1,)), 2, time_limit=1), "power", steps=5000)
    assert np.array_equal(run.returns, -np.arange(1, 5001))


def test_cma_leaves_numpys_global_generator_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    tolman.train("CartPole-v1", "cma-es", steps=20_000)
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002
