"""Runs the examples in the docs: each page's Python blocks and `tolman` commands, in order, in an empty folder.

A block that follows `<!-- file: NAME -->` is saved under that name, and one that follows `<!-- not run -->` is skipped.
One that follows `<!-- output -->` is what the block before it must print, where … stands for any text.
"""

import re
from pathlib import Path

import pytest

from tolman.api.names import AGENTS
from tolman.studies import STUDIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (not run|output|file: \S+) -->\n+)?```(\w*)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, cli, capsys):
    names, printed = {"__name__": "example"}, ""
    for mark, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if mark.startswith("file: "):
            Path(mark.removeprefix("file: ")).write_text(code, encoding="utf-8")
        elif mark == "output":
            assert re.fullmatch(".*".join(map(re.escape, code.split("…"))), printed, re.DOTALL), printed
        elif language == "python" and not mark:
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out
        elif language == "sh" and not mark:
            for command in re.findall(r"^tolman (.*)", code.replace("\\\n", " "), re.MULTILINE):
                outcome = cli(command)
                assert outcome.status == 0, f"tolman {command}\n{outcome.err}"
                printed = outcome.out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_table_of_methods_has_every_agent_and_study():
    methods = (ROOT / "docs/methods.md").read_text(encoding="utf-8")
    commands = " ".join(re.findall(r"`tolman (?:train|study) (.*?)`", methods)).split()
    assert {*AGENTS, *STUDIES} - set(commands) == {"budgeted-bonus"}  # which is what `auto` picks
