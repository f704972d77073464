"""Finds labels that differ from others by a typing mistake."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from tolman.core.arrays import Bools
from tolman.core.labels import Listed

_NUMBERING = re.compile(r"-?\d+|(?<![^\W_])[^\W\d_](?![^\W_])")  # a number, or a letter on its own as in `room B`
_LETTERS_OF_A_CODE = 4  # as in HTTH, X.O or AAB
_MOST_EXAMINED = 200
_MOST_TYPOS = 10


def misspellings(labels: Listed, suspects: Bools) -> list[tuple[int, int]]:
    """Pairs of a suspect and a label that is one edit from it: a character added, dropped, changed or swapped.

    Labels that are numbered, such as `s10` and `s1`, make no pair. Nor do codes that differ by a character by design,
    such as the boards of a game, which have few letters, or many such pairs, or as close pairs among the other labels.
    """
    if not suspects.any():
        return []
    several = len(labels.names) > 1
    rows: list[tuple[object, ...]] = list(labels.items) if several else list(zip(labels.items))  # type: ignore[arg-type]
    pairs: list[tuple[int, int]] = []
    for k in (k for k, part in enumerate(rows[0]) if isinstance(part, str)):
        words = pl.Series([row[k] for row in rows])
        stems = words.str.replace_all(r"\d+", "")
        unusual = ~stems.is_in(stems.filter(~suspects).implode()) & stems.str.contains(r"\p{L}.*\p{L}")
        if not unusual.any():
            continue
        trusted = {word.lower(): word for word in words.filter(~suspects)}
        alphabet = set("".join(trusted))
        if len(trusted) > 1 and sum(map(str.isalpha, alphabet)) <= _LETTERS_OF_A_CODE:
            continue
        for odd in np.flatnonzero(unusual)[:_MOST_EXAMINED].tolist():
            for near in _neighbours(words[odd].lower(), trusted, alphabet):
                meant = (*rows[odd][:k], trusted[near], *rows[odd][k + 1 :])
                usual = labels.find(meant if several else meant[0])
                if usual >= 0 and len(_neighbours(near, trusted, alphabet)) < 2:
                    pairs.append((odd, usual))
    return pairs if len(dict(pairs)) <= _MOST_TYPOS else []


def _neighbours(word: str, trusted: dict[str, str], alphabet: set[str]) -> list[str]:
    """The trusted words, of three letters or more, that are one edit away and differ in more than their numbering."""
    near = sorted(trusted.keys() & _edits(word, alphabet))
    stem = _NUMBERING.sub("", word)
    return [other for other in near if sum(map(str.isalpha, other)) > 2 and _NUMBERING.sub("", other) != stem]


def _edits(word: str, alphabet: set[str]) -> Iterator[str]:
    for k in range(len(word) + 1):
        start, rest = word[:k], word[k:]
        yield start + rest[1:]
        yield start + rest[1:2] + rest[:1] + rest[2:]
        for character in alphabet:
            yield start + character + rest
            yield start + character + rest[1:]
