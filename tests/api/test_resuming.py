from typing import NamedTuple

import gymnasium
import numpy as np
import pytest

import tolman
from tests.vector_worlds import Reach, judged


@tolman.part
class Shop(NamedTuple):
    prices: np.ndarray
    sales: np.ndarray

    def reset(self, rng):
        return 0

    def step(self, s, a, rng):
        self.sales[0] += 1
        return 0, self.prices[a], True


def shop(*prices):
    return tolman.Simulator(Shop(np.array(prices), np.zeros(1)), 1, 2)


@pytest.mark.filterwarnings("error")
def test_a_compiled_world_is_restored_only_if_it_is_the_same_one():
    used, fresh, dearer = shop(1.0, 0), shop(1.0, 0), shop(0, 9.0)
    run = tolman.train(used, resume=tolman.train(used, "q-learning", steps=100), steps=100)
    tolman.train(fresh, resume=run, steps=1)
    assert fresh.world.sales[0] == 201
    with pytest.warns(UserWarning, match="differs"):
        assert tolman.train(dearer, resume=run, steps=1000).policy(0) == 1
    assert dearer.world.prices.tolist() == [0, 9]


def test_a_run_goes_on_from_a_stock_environment_to_a_changed_one():
    run = tolman.train("Pendulum-v1", "sarsa", steps=1500)
    with pytest.warns(UserWarning, match="differs"):
        assert tolman.train(gymnasium.make("Pendulum-v1", g=5.0), resume=run, steps=10).steps == 1510


def test_after_the_reward_is_edited_no_old_score_stays_in_the_races():
    run = tolman.train(Reach(lambda r: r + 100), "ppo", steps=3000, every=256)
    with pytest.warns(UserWarning, match="differs"):
        resumed = tolman.train(Reach(), resume=run, steps=4000)
    assert resumed.history.best_scores[-1][1] < 0 < run.history.best_scores[-1][1]


def test_an_environment_that_ignores_its_seed_keeps_its_best_checkpoint():
    rng = np.random.default_rng(0)
    env = Reach(lambda r: r + rng.normal())
    run = tolman.train(env, "ppo", steps=5000, every=256)
    with pytest.warns(UserWarning, match="did not repeat"):
        resumed = tolman.train(env, resume=run, steps=1)
    assert resumed._state["trainer"]["race"]["best"] == run._state["trainer"]["race"]["best"] != {}


class Prize(Reach):
    """Pays a prize at the last step, and nothing before, for ending on one side of the start."""

    def __init__(self, prize):
        self.prize = prize

    def step(self, action):
        self.x, self.age = self.x + 0.2 * (action - 1), self.age + 1
        return np.array([self.x, self.goal]), self.prize(self.x) * (self.age == 20), self.age == 20, False, {}


@pytest.mark.parametrize("agent", [{"agent": "ppo", "every": 256}, {"agent": "contest", "others": ["dqn"]}])
def test_an_edit_that_the_open_episode_does_not_show_leaves_no_old_score_either(agent):
    run = tolman.train(Prize(lambda x: 5 + x), **agent, steps=6010)
    resumed = tolman.train(edited := Prize(lambda x: -x), resume=run, steps=20_000)
    assert judged(run.policy, edited) < -2
    assert judged(resumed.policy, edited) > 2
    assert resumed.history.best_scores[-1][1] < 5
