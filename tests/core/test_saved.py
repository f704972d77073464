import datetime
import enum
import io
import zipfile

import numpy as np
import pytest

import tolman
from tolman.core import saved
from tolman.core.files import replacing

LABELS = ["007", 7, (1, ("a", None)), frozenset({1}), 2.5, datetime.date(2020, 1, 2), "=1+1", "é", b"x"]


def cycle(labels):
    following = dict(zip(labels, [*labels[1:], labels[0]], strict=True))
    return tolman.MDP.from_function(
        lambda s: [following[s], "stay"], lambda s, a: [(1, following[s], a != "stay")], labels
    )


def test_a_policy_keeps_its_labels_and_second_choices(tmp_path):
    tolman.solve(cycle(LABELS)).policy.save(tmp_path / "p")
    policy = tolman.load_policy(tmp_path / "p")
    assert [policy(label) for label in LABELS] == [*LABELS[1:], LABELS[0]]
    assert policy("007", mask=[action == "stay" for action in policy.actions]) == "stay"


def test_labels_that_need_code_are_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(ValueError, match="holds no code"):
        tolman.solve(cycle(list(enum.Enum("Colour", "red green")))).policy.save(tmp_path / "p")
    assert not list(tmp_path.iterdir())


def test_damage_anywhere_is_an_error_or_harmless(tmp_path):
    path, policy = tmp_path / "p", tolman.solve("forest").policy
    policy.save(path)
    whole = path.read_bytes()
    for at in range(0, len(whole), 3):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            try:
                loaded = tolman.load_policy(path)
            except tolman.TolmanError:
                continue
            assert np.array_equal(loaded.values, policy.values)


def test_a_newer_format_is_named(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved, "VERSION", saved.VERSION + 1)
        tolman.solve("forest").policy.save(tmp_path / "p")
    with pytest.raises(ValueError, match="newer Tolman"):
        tolman.load_policy(tmp_path / "p")


def test_a_pickle_inside_is_not_opened(tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    with zipfile.ZipFile(tmp_path / "p", "w") as archive:
        archive.writestr("tolman.json", '{"version": 1, "content": {"$array": 0}}')
        archive.writestr("0.npy", pickled.getvalue())
    with pytest.raises(ValueError, match="allow_pickle"):
        tolman.load_policy(tmp_path / "p")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write_half():
        with replacing(tmp_path / "p") as file:
            file.write(b"new")
            raise OSError(28, "No space left on device")

    (tmp_path / "p").write_text("old")
    with pytest.raises(ValueError, match="No space"):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "items", [[(1, "a"), (2, (3, 4))], [(1,), (2, 3)], [(), ()], [(1, 2), [3, 4]], ((1, 2), (3, 4))]
)
def test_lists_of_tuples_come_back_as_they_were(items, tmp_path):
    saved.write(tmp_path / "file", {"items": items})
    with saved.reading(tmp_path / "file") as content:
        assert content["items"] == items
