import numpy as np
import pytest

from tolman.learning.race import Race, is_worse


def run_race(race, best, candidate, steps=10**6, length=100, target=np.inf):
    """`best` and `candidate` give the score of each seed. Returns whether the candidate won, and its episodes."""
    race.open(steps)
    while True:
        race.record((best if race.best_plays else candidate)[race.seed])
        if race.is_over(steps := steps + length, target):
            played = len(race.candidate)
            return race.close(steps), played


def started_with(scores, **how):
    run_race(race := Race(0), None, scores, **how)
    return race


def test_only_a_consistent_loser_is_worse():
    best = dict(enumerate([10.0, 50, 20, 40, 30]))
    assert is_worse(dict(enumerate([5.0, 44, 15])), best)
    assert not is_worse(dict(enumerate([19.0, 40, 20])), best)
    assert not is_worse(dict(enumerate([5.0, 44])), best)
    assert not is_worse(best, best)


def test_common_seeds_show_a_small_lead_among_large_noise():
    luck = np.random.default_rng(0).normal(0, 100, 100)
    assert run_race(started_with(luck), luck, luck - 1) == (False, 3)
    assert run_race(started_with(luck), luck, luck + 1) == (True, 100)


def test_a_candidate_that_usually_leads_and_sometimes_crashes_loses():
    steady, reckless = [10.0] * 100, [11.0] * 95 + [-100.0] * 5
    assert not run_race(started_with(steady), steady, reckless)[0]


def test_the_best_checkpoint_is_not_kept_by_its_first_few_episodes():
    lucky, sound = [50.0] * 4 + [0.0] * 96, [10.0] * 100
    assert run_race(started_with(lucky), lucky, sound)[0]


def test_a_few_lucky_episodes_do_not_replace_a_long_record():
    steady, lucky = [10.0] * 100, [50.0] * 10 + [-10.0] * 90
    for steps in range(1000, 1100):
        race = started_with(steady)
        assert not run_race(race, steady, lucky, steps=steps)[0]


def test_the_last_race_ends_within_the_budget():
    race = started_with([1.0] * 100, steps=80_000, length=1000)
    assert race.due > 100_000
    race.finish_by(100_000, 83_000, 1000)
    _, episodes = run_race(race, [1.0] * 100, [2.0] * 100, steps=(began := race.due), length=1000)
    assert 90_000 < began < 100_000 - 1000 * (episodes + 1)


def test_the_best_checkpoint_gets_a_new_seed_in_each_race():
    lucky = [9.0] * 3 + [0.0] * 97
    race = started_with(lucky, steps=1000)
    assert race.mean == 9
    for _ in range(3):
        run_race(race, lucky, [-50.0] * 100, steps=1000)
    assert race.mean == 4.5


@pytest.mark.parametrize(("scores", "reached"), [([5.0] * 100, True), ([6.0] * 3 + [0.0] * 97, False)])
def test_a_target_is_not_reached_by_a_few_good_episodes(scores, reached):
    assert started_with(scores, steps=1000, target=5).reaches(5) == reached
