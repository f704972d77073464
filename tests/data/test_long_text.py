import numpy as np
import polars as pl
import pytest

from tolman.data import labelling
from tolman.data.long_text import distinct_by_hash

WORDS = [None, "", " a", "a", "é", "longer than twelve bytes", *(f"s{k}" for k in range(3000))]
CELLS = pl.Series(WORDS).gather(np.random.default_rng(0).integers(len(WORDS), size=30_000))


def test_each_cell_gets_the_position_of_its_text():
    values, codes = distinct_by_hash(CELLS)
    assert values.to_list() == list(dict.fromkeys(CELLS))
    assert [values[int(code)] for code in codes] == CELLS.to_list()


@pytest.mark.parametrize(
    ("method", "faulty"),
    [
        (None, None),
        ("hash", lambda cells: cells.str.len_bytes().fill_null(0).cast(pl.UInt64)),
        ("approx_n_unique", lambda _: 5),
    ],
)
def test_labels_are_those_of_a_short_column_even_if_hashes_collide_or_slots_run_out(method, faulty, monkeypatch):
    labels, (codes,) = labelling.label_column([CELLS])
    monkeypatch.setattr(labelling, "LONG", 1)
    if method:
        monkeypatch.setattr(pl.Series, method, faulty)
    long_labels, (long_codes,) = labelling.label_column([CELLS])
    assert long_labels.equals(labels)
    assert np.array_equal(long_codes, codes)


def test_boards_keep_their_spaces_in_a_long_column_with_an_empty_cell(monkeypatch):
    monkeypatch.setattr(labelling, "LONG", 1)
    labels, (codes,) = labelling.label_column([pl.Series(["  X", " X ", "X  ", None])])
    assert (labels.to_list(), codes.tolist()) == (["  X", " X ", "X  "], [0, 1, 2, -1])
