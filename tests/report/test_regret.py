from pathlib import Path

import pytest
from matplotlib.figure import Figure

import tolman
from tests.vector_worlds import Reach
from tests.worlds import bandit, in_python
from tolman.report import curves


def test_regret_is_the_gaps_of_the_actions_taken():
    run = tolman.train(bandit([1], [2], [4]), "r-max", steps=100, m=7)
    assert run.visits.sum() == 100
    assert run.regret == pytest.approx(7 * 3 + 7 * 2) == 4 * 100 - run.total_reward
    assert [tally.sum() for tally in run.history.visits] == [16, 31, 62]


def test_without_a_model_there_is_no_regret():
    run = tolman.train(in_python(bandit([1], [2])), "q-learning", steps=10)
    assert (run.visits, run.regret) == (None, None)


@pytest.mark.parametrize("problem", ["dyna-maze", "river-swim"])
def test_the_report_draws_regret_and_visits(cli, problem):
    assert cli(f"train {problem} --steps 3000 --report run.html").status == 0
    page = Path("run.html").read_text(encoding="utf-8")
    assert "The exact regret" in page
    assert "The steps taken from each state" in page


def test_a_sole_checkpoints_score_is_drawn_to_the_end_of_the_run():
    run, ax = tolman.train(Reach(), "ppo", steps=1500, every=256), Figure().subplots()
    curves._draw_earnings(ax, run)
    ((step, score),) = run.history.best_scores
    assert ax.lines[1].get_xydata().tolist() == [[step, score], [1500, score]]
