import html
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tolman
from tolman.planning.criteria import Criterion
from tolman.report.page import Page
from tolman.report.writing import summary

LABELS = ["<script>x</script>", "=1+1", "$x^$"]


@pytest.fixture
def hostile(cli):
    """A model, a log of it and smooth recordings, with these labels as states, actions and columns."""
    rows = [(s, a, a, float(len(a))) for s in LABELS for a in LABELS]
    pl.DataFrame(rows, ["state", "action", "next_state", "reward"], orient="row").write_csv("model.csv")
    cli("sample model.csv --episodes 30 -o log.csv")
    waves = np.sin(np.outer([1, 2, 3], np.tile(np.linspace(0, 2, 30), 3)))
    pl.DataFrame({"episode": np.arange(90) // 30, **dict(zip(LABELS, waves, strict=True))}).write_csv("demos.csv")


@pytest.mark.usefixtures("hostile")
@pytest.mark.parametrize(
    "command",
    [
        "solve model.csv -o",
        "train model.csv q-learning --steps 1000 -o",
        "improve log.csv --discount 0.5 -o",
        "imitate log.csv -o",
        "infer-reward model.csv log.csv --rounds 2 --reward",
        "align demos.csv -o",
    ],
)
def test_labels_stay_text_in_pages_and_tables(cli, command):
    assert cli(f"{command} out.csv --report out.html").status == 0
    page, cells = Path("out.html").read_text(encoding="utf-8"), Path("out.csv").read_text().replace("\n", ",")
    assert "<script" not in page
    assert html.escape(LABELS[0]) in page
    assert ",=1+1" not in cells
    assert ",'=1+1" in cells


def test_a_page_has_the_command_that_made_it(cli, monkeypatch):
    monkeypatch.setattr("sys.argv", ["tolman", "solve", "forest", "--with", "size=6000"])
    cli("solve forest --with size=6000 --report out.html")
    page = Path("out.html").read_text(encoding="utf-8")
    assert "tolman solve forest --with size=6000" in page
    assert "Only 5,000 evenly spaced states" in page


def test_values_that_differ_only_by_rounding_are_drawn(tmp_path):
    found = tolman.Evaluation(1e3, 1e3, 1e3, True, Criterion.summed(0.9), values=np.array([1e3, np.nextafter(1e3, 0)]))
    tolman.write_report(found, tmp_path / "out.html")
    assert "<img" in (tmp_path / "out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("minimize", [False, True])
def test_a_comparison_names_the_agent_that_leads(minimize):
    arms = tolman.MDP.from_arrays(np.ones((2, 1, 1)), [[1.0, 2.0]], minimize=minimize, name="arms")
    agents = [{"name": "sarsa", "label": "keen", "epsilon": 0.1}, {"name": "sarsa", "label": "wild", "epsilon": 1}]
    found = tolman.compare([arms], agents, seeds=3, steps=2000, metric="total_reward", workers=1)
    assert summary(found)[0].startswith("On arms, a run of keen beats one of wild 100% of the time.")


@pytest.mark.filterwarnings("ignore:.*edge of its range")
def test_a_variable_with_few_values_gets_a_curve_for_each():
    states, actions = {"stock": range(30), "supplier": ["up", "down"]}, {"order": range(30)}
    model = tolman.MDP.from_step(
        lambda s, a, w: (s, -abs(a.order - s.stock * (s.supplier == "up"))), states=states, actions=actions
    )
    curves = {line.get_label(): line.get_ydata().tolist() for line in tolman.solve(model).plot().axes[0].lines}
    assert curves["up"][1:] == list(range(1, 30))
    assert set(curves["down"]) == {0}


def test_roundoff_is_shown_as_zero_only_beside_ordinary_numbers():
    page = Page("", "", {}, {})
    page.table(pl.DataFrame({"value": [1.4e-212, 0.5, None], "tiny": [1e-20, 2e-20, 0], "huge": [1e30, 1, 1e-12]}))
    assert page.blocks[0]["rows"] == [("0", "1e-20", "1e+30"), ("0.5", "2e-20", "1"), ("", "0", "1e-12")]


def test_printing_a_result_gives_the_summary_of_its_command(cli):
    Path("woods.py").write_text("import tolman\nmake = lambda: tolman.MDP.from_arrays([[[1.0]]], [[2.0]])")
    best = tolman.solve("woods.py:make", discount=0.5)
    assert str(best).startswith("woods: the best policy earns 4 from the start.")
    assert f"{best}\n" == cli("solve woods.py:make --discount 0.5").out
