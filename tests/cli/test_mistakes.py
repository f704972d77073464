"""What new users get wrong: one message, status 2, and every file as it was."""

from pathlib import Path

import pytest

FILES = {
    "model.csv": "state,action,next_state\na,go,b\nb,go,a\n",
    "pay.csv": "state,reward\na,1\nb,2\n",
    "rule.csv": "state,action,value\n0,wait,1\n1,wait,2\n2,wait,3\n",
    "book.xlsx": "",
    "syntax.py": "def f(:\n",
    "fails.py": "def f():\n    return 1 / 0\n",
}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve model.csv -o ./model.csv --json", "would overwrite"),
        ("solve forest -o a.html --report a.html", "would overwrite"),
        ("train model.csv --with rewards=pay.csv -o pay.csv", "would overwrite"),
        ("train forest td --set policy=rule.csv -o rule.csv", "would overwrite"),
        ("solve fails.py:f -o fails.py", "would overwrite"),
        ("solve book.xlsx:Sheet2 -o book.xlsx", "only read"),
        ("solve forest --report pay.csv", "Name it pay.html"),
        ("sample forest -o log.json", "saved as a table"),
        ("identify pay.csv --state a --control b -o model.csv", "Name it model.tolman"),
        ("backgammon train -o pay.csv", "Name it pay.tolman"),
        ("identify pay.csv --state a --state=b --control c", "Give --state once"),
        ("improve pay.csv --state a --state b", "Give --state once"),
        ("improve pay.csv --bins 3 --bins a=2", "not both"),
        ("solve syntax.py:f", "In syntax.py: SyntaxError"),
        ("solve fails.py:f", "In fails.py, line 2: ZeroDivisionError"),
        ("solve forest --with problem=cliff", "not the problem itself"),
        ("train sarsa cliff", "sarsa is an agent"),
        ("train cliff sarsa --agent td", "one agent"),
        ("train cliff sarsa --set gamma=0.9", "Did you mean 'discount'"),
        ("compare cliff --agent sarsa --set discount=0.5,0.9", "Use --discount"),
        ("study --copy mine.py", "Name a study"),
        ("look-ahead forest rule.csv --with size=4", "has 0 for 3"),
        ("look-ahead cliff rule.csv", "does not name a state"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(cli, command, message):
    for name, text in FILES.items():
        Path(name).write_text(text)
    status, out, err = cli(command)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
    assert {path.name: path.read_text() for path in Path().iterdir()} == FILES
