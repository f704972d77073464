import math

import pytest

from tolman.problems.steps import compiling


@pytest.fixture(params=["compiled", "python"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(compiling, "WORTH_COMPILING", 0 if request.param == "compiled" else math.inf)


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(compiling, "WORTH_COMPILING", 0)
