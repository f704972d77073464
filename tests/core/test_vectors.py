import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from tolman.core.errors import ProblemError
from tolman.core.spaces import Spaces
from tolman.core.vectors import Vectors, coding, coding_from_saved

MIXED = spaces.Dict(
    gear=spaces.Discrete(4, start=-1),
    stock=spaces.Discrete(500),
    pose=spaces.Box(-np.inf, np.inf, (2, 2)),
    pair=spaces.Tuple([spaces.MultiBinary(3), spaces.MultiDiscrete([5, 7], start=[1, -2])]),
)


def test_members_come_back_as_they_went_in():
    vectors = Vectors(coding_from_saved(coding(MIXED).to_saved()))
    MIXED.seed(0)
    for _ in range(20):
        first, second = MIXED.sample(), MIXED.sample()
        s, s_next = vectors.index(first), vectors.index(second)
        assert ((vectors.low <= vectors.rows) & (vectors.rows <= vectors.high)).all()
        for row, member in ((s, first), (s_next, second)):
            assert data_equivalence(spaces.flatten(MIXED, vectors.label(row)), spaces.flatten(MIXED, member))


@pytest.mark.parametrize(
    ("space", "member", "cause"),
    [
        (spaces.Box(0, 1, (3,)), [1, 2], "2 numbers in place of 3"),
        (spaces.Box(0, 1, (2,)), [1, np.nan], "not all finite"),
        (spaces.Box(0, 1, (2,)), ["a", "b"], "convert"),
        (spaces.Dict(a=spaces.Box(0, 1, ())), {"b": 0}, "lacks 'a'"),
        (spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, ())]), (3, 0.5), "not one of the 3"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_cause(space, member, cause):
    with pytest.raises(ProblemError, match=cause):
        Vectors(coding(space)).index(member)


@pytest.mark.parametrize(
    ("space", "vectors"),
    [
        (spaces.MultiBinary(8), False),
        (spaces.MultiBinary(100), True),
        (spaces.MultiDiscrete([100] * 5), True),
        (spaces.Dict(a=spaces.Discrete(3), b=spaces.Discrete(2)), False),
        (MIXED, True),
    ],
)
def test_states_are_vectors_only_where_a_table_will_not_do(space, vectors):
    assert isinstance(Spaces.like(space, 4, restricted=False).states, Vectors) == vectors


def test_text_is_refused():
    with pytest.raises(ProblemError, match=r"cannot be made a vector.*FilterObservation"):
        Spaces.like(spaces.Text(5), 2, restricted=False)
