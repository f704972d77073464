import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from scipy.special import log_softmax
from scipy.stats import norm

import tolman
from tests.vector_worlds import Guess, Reach, judged
from tolman.approximation.moments import moments
from tolman.core.arrays import generator
from tolman.core.spaces import Spaces
from tolman.learning.actor_critic.experience import new_experience
from tolman.learning.actor_critic.ppo import estimate_advantages, ppo
from tolman.learning.actor_critic.sac import sac
from tolman.learning.agent import Task

SIZE, HIDDEN = 8, 5


def with_experience(builder, actions, **settings):
    """An agent with random weights and SIZE random steps, whose inputs are not scaled."""
    rng = generator(1)
    task = Task(Spaces.like(Box(-1, 1, (3,)), actions, restricted=True), 0.9, None, rng)
    algorithm = builder(task, hidden=HIDDEN, activation="tanh", batch_size=SIZE, **settings)
    for net in (field for field in algorithm.method if hasattr(field, "batch")):
        net.weights[:] = rng.normal(0, 0.5, len(net.weights))
    seen = algorithm.agent.experience
    for k in range(SIZE):
        seen.add(0, rng.normal(size=3), rng.normal(), rng.normal(size=3), k == 2)
    seen.u[:SIZE] = rng.uniform(-1, 1, (SIZE, seen.u.shape[1]))
    return algorithm.method, seen, algorithm.inputs


def outputs(weights, x, n):
    """The net's definition, in double precision."""
    first, bias, last, last_bias, _ = np.split(weights, np.cumsum([x.shape[1] * HIDDEN, HIDDEN, HIDDEN * n, n]))
    return np.tanh(x @ first.reshape(-1, HIDDEN) + bias) @ last.reshape(n, HIDDEN).T + last_bias


def finite_differences(objective, net):
    at = net.weights.astype(float)
    return pytest.approx([(objective(at + h) - objective(at - h)) / 2e-6 for h in 1e-6 * np.eye(len(at))], abs=3e-4)


@pytest.mark.parametrize("actions", [Box(-1, 1, (2,)), Discrete(4)], ids=["gaussian", "softmax"])
def test_ppos_gradients_match_finite_differences(actions):
    method, seen, inputs = with_experience(ppo, actions, every=SIZE, entropy=0.3)
    x, drawn, advantage = seen.x[:SIZE], np.arange(SIZE), np.tile([1.5, -0.7], 4)
    if finite := isinstance(actions, Discrete):
        seen.u[:SIZE, 0], seen.legal[:], seen.legal[::2, 3] = drawn % 3, True, False

    def log_p_and_entropy(w):
        if not finite:
            sigma = np.exp(w[-2:])
            return norm.logpdf(seen.u[:SIZE], outputs(w, x, 2), sigma).sum(axis=1), norm.entropy(0, sigma).sum()
        log_p = log_softmax(np.where(seen.legal[:SIZE], outputs(w, x, 4), -1e3), axis=1)
        return log_p[drawn, drawn % 3], -(np.exp(log_p) * log_p).sum() / SIZE

    def objective(w):
        log_p, entropy = log_p_and_entropy(w)
        ratio = np.exp(log_p - seen.log_p[:SIZE])
        return np.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage).mean() + 0.3 * entropy

    ratios = np.repeat([0.6, 0.9, 1.1, 1.4], 2)  # each side of each edge, with each sign of the advantage
    seen.log_p[:SIZE] = log_p_and_entropy(method.actor.weights)[0] - np.log(ratios)
    method.actor_gradient(seen, inputs, drawn, advantage)
    assert method.actor.gradient == finite_differences(objective, method.actor)
    method.critic_gradient(seen, inputs, drawn, advantage)
    loss = finite_differences(lambda w: -0.5 * np.mean((outputs(w, x, 1)[:, 0] - advantage) ** 2), method.critic)
    assert method.critic.gradient == loss


def test_sacs_labels_and_gradients_match_their_definitions():
    method, seen, inputs = with_experience(sac, Box(-1, 1, (2,)), memory=SIZE)
    method.drawn[:], method.targets[:] = np.arange(SIZE), generator(2).normal(0, 0.5, method.targets.shape)
    noise, x = generator(3).standard_normal((SIZE, 2)), seen.x[:SIZE]

    def soft_value(actor, critics, states, combine):
        mean, log_sigma = np.hsplit(outputs(actor, states, 4), 2)
        u = np.tanh(z := mean + np.exp(log_sigma) * noise)
        log_p = (norm.logpdf(z, mean, np.exp(log_sigma)) + 2 * np.log(np.cosh(z))).sum(axis=1)
        return combine([outputs(w, np.c_[states, u], 1)[:, 0] for w in critics], axis=0) - 0.1 * log_p

    method.find_labels(seen, inputs, 2, np.zeros(SIZE, int), -2.0, generator(3))
    discount = 0.9 * ~seen.terminated[:SIZE]
    rewards = (seen.r[:SIZE] - (1 - discount) * seen.r.sum() / (1 - discount).sum()) / seen.rewards.deviation()
    last = np.minimum(np.arange(SIZE) + 1, SIZE - 1)  # the newest step has none after it
    future = soft_value(method.actor.weights, method.targets, seen.x_next[last], np.mean) + 0.1 * 2
    labels = rewards + discount * np.r_[(rewards[last] + discount[last] * future)[:-1], future[-1]]
    assert method.label == pytest.approx(labels, abs=1e-3)
    method.critic_gradients(seen, inputs)
    pairs, critics = np.c_[x, seen.u[:SIZE]], [method.first, method.second]
    for critic in critics:
        loss = finite_differences(lambda w: -0.5 * np.mean((outputs(w, pairs, 1)[:, 0] - method.label) ** 2), critic)
        assert critic.gradient == loss
    method.actor_gradient(seen, inputs, generator(3))
    weights = [critic.weights for critic in critics]
    objective = finite_differences(lambda w: soft_value(w, weights, x, np.min).mean(), method.actor)
    assert method.actor.gradient == objective


def test_advantages_match_a_hand_calculation_with_both_kinds_of_ending():
    """Two copies take turns. The first one's episode ends. The second one's is cut off, and then it starts another."""
    seen, x = new_experience(5, 1, 1, 0, copies=2, gamma=0.5), np.zeros(1)
    for copy, r, terminated in (0, 1, False), (1, 1, False), (0, 2, True), (1, 2, False):
        seen.add(copy, x, r, x, terminated)
    seen.latest[1] = -1
    seen.add(1, x, 7, x, False)
    seen.rewards.sums[:] = 1, 0, 1, 1  # no offset, and a scale of 1
    v, v_next, advantage = np.array([1.0, 1, 4, 4, 0]), np.array([4.0, 4, 10, 10, 2]), np.zeros(5)
    estimate_advantages(seen, v, v_next, 0.5, advantage)
    ended, cut_off = 2 - 4, 2 + 0.5 * 10 - 4
    assert advantage.tolist() == [2 + 0.25 * ended, 2 + 0.25 * cut_off, ended, cut_off, 7 + 0.5 * 2]


def test_running_moments_are_those_of_all_the_vectors_so_far():
    vectors, first, second = generator(0).normal([1e6, 0], [1, 50], (30, 2)), moments(2), moments(2)
    for k, vector in enumerate(vectors):
        (first if k < 7 else second).add(vector)
    first.merge(second)
    assert first.mean == pytest.approx(vectors.mean(axis=0))
    assert first.squares / 30 == pytest.approx(vectors.var(axis=0))


class Cart(gymnasium.Env):
    """A double integrator with quadratic costs. It is observed in odd units, and pays a large constant as well."""

    A, B = np.array([[1, 0.3], [0, 1]]), np.array([[0.0], [0.3]])
    ORIGIN, UNIT = np.array([5000, 0]), np.array([100, 0.001])
    observation_space, action_space = Box(-np.inf, np.inf, (2,), np.float64), Box(-3, 3, (1,))

    def __init__(self, wage=0.0):
        self.wage = wage

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.x, self.v), self.age = self.np_random.uniform(-1, 1, 2).tolist(), 0
        return self.ORIGIN + self.UNIT * (self.x, self.v), {}

    def step(self, action):
        u = float(action[0])
        cost = self.x**2 + self.v**2 + u**2
        self.x, self.v, self.age = self.x + 0.3 * self.v, self.v + 0.3 * u, self.age + 1
        return self.ORIGIN + self.UNIT * (self.x, self.v), self.wage - cost, False, self.age == 20, {}


@pytest.mark.parametrize(("agent", "steps", "settings"), [("ppo", 40_000, {"every": 512}), ("sac", 12_000, {})])
def test_it_comes_near_lqrs_cost_whatever_the_units(agent, steps, settings):
    gain = tolman.lqr(Cart.A, Cart.B, 1, 1).gain
    best = judged(lambda x: -gain @ ((x - Cart.ORIGIN) / Cart.UNIT), Cart())
    small = {"hidden": (32, 32), "batch_size": 64} | settings
    runs = [tolman.train(Cart(wage=1000), agent, steps=steps, seed=seed, **small) for seed in range(3)]
    assert judged(lambda x: [0.0], Cart()) / best > 5
    assert np.median([judged(run.policy, Cart()) for run in runs]) / best < 1.05


def test_ppo_takes_only_legal_actions():
    class Masked(Guess):
        def action_masks(self):
            return np.array([True, self.seen[0] > 0, True])

    def pay(x, a):
        assert a != 1 or x[0] > 0
        return [0, 1, 0.5][a]

    env = Masked(Box(-1, 1, (1,), np.float64), Discrete(3), lambda rng: rng.uniform(-1, 1, 1), pay)
    policy = tolman.train(env, "ppo", steps=4000, every=128).policy
    assert (policy([0.5]), policy([-0.5], mask=[True, False, True])) == (1, 2)


def test_ppo_on_finite_states_gives_a_table():
    run = tolman.train(tolman.gridworld("S...G"), "ppo", steps=5000, every=256, discount=0.9)
    assert run.policy_value == pytest.approx(run.optimal_value)


def test_a_saved_policy_keeps_its_scale_and_clips_far_inputs(tmp_path):
    run = tolman.train(Cart(), "sac", steps=3000, hidden=8)
    run.save(tmp_path / "run.tolman")
    loaded, far = tolman.load_policy(tmp_path / "run.tolman"), Cart.ORIGIN + 1e3 * Cart.UNIT
    assert loaded(Cart.ORIGIN + Cart.UNIT) == run.policy(Cart.ORIGIN + Cart.UNIT) != run.policy(Cart.ORIGIN)
    assert loaded(far) == loaded(10 * far)
    assert (tmp_path / "run.tolman").stat().st_size < 300_000  # the memory's unused part is left out


def test_a_learner_takes_ppo():
    env = Reach()
    live = tolman.Learner("ppo", env.observation_space, env.action_space, every=256, alpha=0.002)
    for episode in range(200):
        observation, truncated = env.reset(seed=episode)[0], False
        while not truncated:
            observation, reward, _, truncated, _ = env.step(live.act(observation))
            live.observe(reward, observation, truncated=truncated)
    assert judged(live.policy, env) > -5


@pytest.mark.parametrize(
    ("problem", "agent", "settings", "cause"),
    [
        ("CartPole-v1", "sac", {}, "are finite. Use ppo"),
        ("CartPole-v1", "ppo", {"sigma": 1}, "sigma is for actions that are vectors"),
        ("CartPole-v1", "ppo", {"every": 32}, "batch_size is 64"),
        ("Pendulum-v1", "sac", {"sigma": 2}, "sigma must be"),
        ("Pendulum-v1", "ars", {}, "Did you mean 'random-search'"),
        ("Pendulum-v1", "PPO", {}, "Did you mean 'ppo'"),
        ("Pendulum-v1", "TD3", {}, "Did you mean 'sac'"),
        ("Pendulum-v1", "auto", {"total_timesteps": 10}, "Did you mean 'steps'"),
        ("Pendulum-v1", "ppo", {"n_steps": 128}, "Did you mean 'every'"),
        ("Pendulum-v1", "sac", {"buffer_size": 128}, "Did you mean 'memory'"),
        ("Pendulum-v1", "ppo", {"policy": "MlpPolicy"}, "Leave it out"),
        ("CartPole-v1", "auto", {"n_envs": 4}, "gymnasium.make_vec"),
    ],
)
def test_a_mistake_is_named(problem, agent, settings, cause):
    with pytest.raises(ValueError, match=cause):
        tolman.train(problem, agent, steps=10, **settings)
