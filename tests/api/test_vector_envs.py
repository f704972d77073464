from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import tolman
from tests.vector_worlds import Reach, judged


class Count(gymnasium.Env):
    """Counts up from a random start, and pays the count. An episode ends, or is cut off, after 2 to 5 steps."""

    observation_space, action_space = Dict(n=Box(0, 200, (1,)), age=Discrete(20)), Discrete(2)

    def __init__(self, log):
        self.log = log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.n, self.age, self.length = int(self.np_random.integers(100)), 0, self.np_random.integers(2, 6)
        return self.observe(), {"action_mask": np.array([self.n % 2, 1])}

    def observe(self):
        return {"n": np.float32([self.n]), "age": self.age}

    def step(self, action):
        assert action == 1 or self.n % 2
        self.log.append(self.n)
        self.n, self.age = self.n + 1, self.age + 1
        over, info = self.age == self.length, {"action_mask": np.array([self.n % 2, 1])}
        return self.observe(), float(self.n), over and self.n % 3 == 0, over and self.n % 3 != 0, info


@pytest.mark.filterwarnings("ignore:The policy is untrained")
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_real_step_of_every_copy_is_stored_and_no_reset_is(mode):
    env = SyncVectorEnv([partial(Count, log := [])] * 3, autoreset_mode=mode)
    run = tolman.train(env, "ppo", steps=300)
    seen = {name.removeprefix("experience."): x for name, x in run._state["trainer"]["agent"].items()}
    n, age = seen["x"].T
    assert 300 <= run.steps == len(log) == len(n) < 306
    assert sorted(n) == sorted(log)
    assert run.total_reward == sum(log) + len(log)
    assert np.array_equal(seen["r"], n + 1)
    assert np.array_equal(seen["legal"][:, 0], n % 2 == 1)
    goes_on, linked = ~seen["terminated"], seen["following"] >= 0
    assert np.array_equal(seen["x_next"][goes_on], seen["x"][goes_on] + 1)
    assert np.array_equal(seen["x"][seen["following"][linked]], seen["x"][linked] + 1)
    assert linked.sum() == (age > 0).sum()
    assert (age == 0).sum() - 3 <= run.episodes == len(run.returns) <= (age == 0).sum()


class CountWithMethod(Count):
    """Its masks come from a method, and not in `info`."""

    def action_masks(self):
        return np.array([self.n % 2, 1])

    def reset(self, **options):
        return super().reset(**options)[0], {}

    def step(self, action):
        return *super().step(action)[:-1], {}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_masks_may_come_from_each_copys_method(mode):
    env = SyncVectorEnv([partial(CountWithMethod, log := [])] * 3, autoreset_mode=mode)
    run = tolman.train(env, "ppo", steps=300, every=128, evaluation_episodes=6)
    assert run.steps == len(log)
    assert run.random_return > 0  # an illegal action fails in `step`


def test_ppo_learns_in_batches_and_can_be_resumed(tmp_path):
    env = SyncVectorEnv([Reach] * 4)
    first = tolman.train(env, steps=6000, out=tmp_path / "run.tolman")
    run = tolman.train(env, resume=tmp_path / "run.tolman", steps=6000)
    assert (first.agent, run.interrupted, run.steps // 10) == ("ppo", False, 1200)
    assert run.total_reward < first.total_reward < 0
    assert run.mean_return == pytest.approx(judged(run.policy, Reach()), abs=1)
    assert run.mean_return > -4 > -10 > run.random_return


def test_sac_learns_in_batches():
    run = tolman.train(gymnasium.make_vec("Pendulum-v1", 4), steps=12_000, hidden=(32, 32), batch_size=64)
    assert run.agent == "sac"
    assert judged(run.policy, "Pendulum-v1", 10) > -400  # random play earns −1,200


def test_an_evaluation_uses_all_the_copies_and_counts_their_steps():
    found = tolman.evaluate(None, gymnasium.make_vec("CartPole-v1", 16), episodes=800, discount=1)
    assert found.value == pytest.approx(found.mean_return) == pytest.approx(22.2, abs=1.5)
    assert 800 * found.value < found.steps < 4 * 800 * found.value


@pytest.mark.parametrize(
    ("agent", "options", "cause"),
    [("dqn", {}, "one environment at a time"), ("ppo", {"time_limit": 5}, "keep their own time limit")],
)
def test_what_a_vector_environment_cannot_do_is_refused(agent, options, cause):
    with pytest.raises(ValueError, match=cause):
        tolman.train(SyncVectorEnv([Reach] * 2), agent, **options)
