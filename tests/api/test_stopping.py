import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import tolman
from tests.vector_worlds import Guess, Reach, judged, sign_game
from tolman.report.writing import summary


def test_seconds_alone_set_no_limit_on_steps(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("tolman.api.stopping.time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    run = tolman.train("cliff", "q-learning", seconds=45)
    assert (run.stopped_by, run.interrupted, next(ticks)) == ("seconds", False, 46)
    assert run.steps > 0
    assert tolman.train("cliff", resume=run).steps == run.steps + 10**6
    assert tolman.train("cliff", "q-learning", seconds=10**4, steps=50).stopped_by is None


def test_a_target_stops_a_run_whose_policy_reaches_it():
    run = tolman.train(Reach(), "ppo", every=256, target=-4)
    assert (run.stopped_by, run.interrupted) == ("target", False)
    assert run.steps < 30_000
    assert judged(run.policy, Reach()) > -4
    assert tolman.train(Reach(), "ppo", steps=3000, target=0).stopped_by is None


class Rent(Reach):
    """Each step costs 1 whatever is done, until the environment itself truncates the episode."""

    def __init__(self, length):
        self.length, self.steps = length, 0

    def step(self, action):
        self.age, self.steps = self.age + 1, self.steps + 1
        return np.zeros(2), -1.0, False, self.age == self.length, {}


@pytest.mark.parametrize(
    ("length", "discount", "target", "score"), [(50, 0.9, -20, -(1 - 0.9**50) / 0.1), (1200, 0.99, -1100, -1200)]
)
def test_a_target_is_a_whole_undiscounted_return_whatever_the_races_score(length, discount, target, score):
    options = {"steps": 9000, "every": 256, "discount": discount, "evaluation_episodes": 2}
    missed = tolman.train(env := Rent(length), "ppo", target=target, **options)
    assert missed.history.best_scores[-1][1] == pytest.approx(score)
    assert missed.stopped_by is None
    assert missed.evaluation_steps == env.steps - 9000 > 4 * length
    assert tolman.train(Rent(length), "ppo", target=-length, **options).stopped_by == "target"


def test_the_mean_return_counts_the_steps_that_the_discount_makes_negligible():
    run = tolman.train(Rent(300), "ppo", steps=300, every=256, discount=0.9, evaluation_episodes=2)
    assert run.mean_return == run.random_return == -300


@pytest.mark.parametrize(
    ("length", "span"), [(300, "-300 an episode"), (10**6, "-197 in an episode's first 197 steps")]
)
def test_a_return_that_was_cut_short_is_not_called_an_episodes(length, span):
    run = tolman.train(Rent(length), "ppo", steps=300, every=256, discount=0.9, evaluation_episodes=2)
    assert f"earns {span}, and" in summary(run)[0]
    assert summary(tolman.evaluate(run, Rent(length), discount=0.9, episodes=2))[1]["With no discount"] == span


def test_a_lead_that_too_few_episodes_cannot_prove_is_not_denied():
    rng = np.random.default_rng(0)
    run = tolman.train(Reach(lambda r: r + rng.normal(0, 0.5)), "ppo", steps=6000, every=256, evaluation_episodes=2)
    assert judged(run.policy, Reach()) > -6
    assert not run.beats_random
    headline, facts = summary(run)
    assert "It may be no better than random" in headline
    assert "more evaluation episodes" in facts["Try next"]


@pytest.mark.parametrize("stepped", [False, True])
def test_a_target_stops_a_table_too(stepped):
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    run = tolman.train(gymnasium.Wrapper(env) if stepped else env, "q-learning", target=1)
    assert (run.stopped_by, run.mean_return) == ("target", 1)
    assert run.steps < 50_000


def test_a_callback_sees_progress_and_changes_nothing():
    seen = []
    watched = tolman.train(Reach(), "ppo", steps=5000, callback=lambda now: seen.append((now, now.policy)))
    last, policy = seen[-1]
    assert np.array_equal(watched.policy.weights, tolman.train(Reach(), "ppo", steps=5000).policy.weights)
    assert np.array_equal(watched.policy.weights, policy.weights)
    assert (last.steps, last.episodes, watched.stopped_by) == (5000, 250, None)
    assert last.recent_return == pytest.approx(watched.returns[-100:].mean())
    assert last.best_return == watched.history.best_scores[-1][1]


def test_a_callback_stops_a_run_which_can_go_on_as_if_unbroken():
    stopped = tolman.train(Reach(), "ppo", steps=6000, callback=lambda now: now.steps < 3000)
    assert (stopped.stopped_by, stopped.steps < 6000) == ("callback", True)
    resumed = tolman.train(Reach(), resume=stopped, steps=6000 - stopped.steps)
    assert np.array_equal(resumed.returns, tolman.train(Reach(), "ppo", steps=6000).returns)


def test_the_summary_leads_with_the_return_beside_random_plays():
    env = sign_game()
    run = tolman.train(env, "ppo", steps=3000, every=128, evaluation_episodes=400)
    headline, facts = summary(run)
    assert (run.mean_return, run.random_return) == (pytest.approx(1, abs=0.1), pytest.approx(0.5, abs=0.1))
    assert f"earns {run.mean_return:g} an episode, and random play {run.random_return:g}." in headline
    assert run.beats_random
    assert "no better" not in headline
    assert run.evaluation_steps == env.steps - 3000 == 800
    assert facts["Cost of scoring"].startswith("800 more steps")


@pytest.mark.parametrize(("noise", "advice"), [(0, "the same return"), (1, "Check that the observation")])
def test_a_policy_no_better_than_random_is_called_that(noise, advice):
    rng = np.random.default_rng(0)
    env = Guess(Box(0, 1, (1,)), Discrete(2), lambda rng: rng.random(1), lambda x, a: noise * rng.normal())
    run = tolman.train(env, "ppo", steps=3000)
    headline, facts = summary(run)
    assert "no better than random" in headline
    assert advice in facts["Try next"]
    assert run.evaluation_steps == env.steps - 3000


@pytest.mark.filterwarnings("ignore:The policy is untrained")
def test_a_rare_reward_that_random_play_missed_is_no_lead():
    """Random play's ten episodes hold no prize two times in three."""
    env = Guess(Box(0, 1, (1,)), Discrete(2), lambda rng: rng.random(1), lambda x, a: x[0] < 0.04)
    runs = [tolman.train(env, "ppo", steps=2, every=2, batch_size=2, seed=seed) for seed in range(40)]
    assert sum(run.mean_return > run.random_return for run in runs) > 20
    assert sum(run.beats_random for run in runs) <= 2


@pytest.mark.parametrize(("episodes", "tolerance"), [(60, 1e-9), (1250, 0.2)])
def test_the_deviation_is_of_undiscounted_returns(episodes, tolerance):
    plain, discounted = (tolman.evaluate(None, Reach(), discount=d, episodes=episodes) for d in (1, 0.9))
    assert discounted.return_deviation == pytest.approx(plain.returns.std(ddof=1), rel=tolerance)


def test_on_a_model_both_returns_are_exact():
    """One step from the goal, with two steps allowed: random play arrives with chance 1/4 + 3/4 × 1/4."""
    run = tolman.train(
        gymnasium.make("FrozenLake-v1", desc=["SG"], is_slippery=False), "q-learning", steps=500, time_limit=2
    )
    assert (run.mean_return, run.random_return, run.evaluation_steps) == (1, pytest.approx(7 / 16), 0)


def test_the_command_line_has_the_same_options(cli):
    done = cli("train CartPole-v1 power --target 400 --seconds 1000 --evaluation-episodes 5 --json")
    assert (done.json["stopped_by"], done.json["beats_random"]) == ("target", True)
    assert done.json["evaluation_steps"] == round(5 * (done.json["mean_return"] + done.json["random_return"]))
