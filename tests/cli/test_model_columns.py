import re
from pathlib import Path

import tolman


def test_solve_names_the_columns_that_it_used_and_those_that_it_did_not(cli):
    Path("m.csv").write_text("from,action,to,cost,duration\na,go,a,1,2\n")
    found = cli("solve m.csv --ignore duration --json").json
    assert found["columns"] == "state = from; action; next_state = to; cost"
    assert found["unused_columns"] == "duration"


def test_every_verb_on_a_models_table_names_its_unused_columns(cli):
    Path("m.csv").write_text("state,action,next_state,reward,note\na,go,a,1,x\n")
    best, race = tolman.solve("m.csv"), {"seeds": 2, "steps": 10, "workers": 1}
    results = [best, tolman.train("m.csv", "q-learning", steps=10), tolman.explain(best)]
    results += [tolman.evaluate(best, "m.csv", episodes=n) for n in (None, 2)]
    for result in [*results, tolman.compare("m.csv", "q-learning", **race)]:
        assert (result.columns, result.unused_columns) == ("state; action; next_state; reward", "note")
        assert "unused_columns='note'" in repr(result)
    assert tolman.compare(["m.csv", "cliff"], "q-learning", **race).unused_columns == "m.csv: note"
    assert re.search("Not used +note", cli("compare m.csv --agent q-learning --seeds 2 --steps 10 --workers 1").out)
    tolman.write_report(results[1], "run.html")
    assert "Not used" in Path("run.html").read_text(encoding="utf-8")
