"""Finds the table in the first rows of a file: its separator, its header and its columns' names."""

import csv
import fnmatch
import functools
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import polars as pl

Rows: TypeAlias = Sequence[Sequence[str]]

HEAD = 200
"""The number of rows at the top of a file from which its layout is found."""

_SEPARATORS = "\t;,|"
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?%?")
_UNIT = re.compile(
    r"[\[(]\D[^,]*[\])]|[-%°]|([mµuckM]?(s|m|g|N|Nm|V|A|W|Pa|Hz|[$€£¥])|sec|deg|rad|rpm|°[CF])(/\w+(\^\d)?)?"
)
_DASHES = re.compile(r":?-{3,}:?")


class Layout(NamedTuple):
    names: list[str]
    first: int  # the index of the first row of data
    recognised: int  # how many of the names were expected


@functools.lru_cache(maxsize=2**14)
def key(name: str) -> str:
    """What spellings of a name share: `Next State`, `next_state [m]` and `NextState (id)` are all `nextstate`."""
    bare = re.sub(r"(?<=.)(\(.*\)|\s\[\D.*\])\s*$", "", unicodedata.normalize("NFKC", name)).casefold()
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\w)['’′]\s*$", "prime", bare))


def listed(names: object) -> list[str]:
    """The names in an option, which is None, one name, names with commas between them, or any sequence."""
    if isinstance(names, str):
        return names.split(",")
    return [] if names is None else list(map(str, names if isinstance(names, Iterable) else [names]))


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """That name, or else those that match it as a pattern with * and ?."""
    return [pattern] if pattern in names else fnmatch.filter(names, pattern)


def split(text: str, separator: str) -> list[list[str]]:
    """The cells of the first rows."""
    lines = io.StringIO(text, newline="")
    if separator == " ":
        rows = split_at_spaces(pl.Series(list(itertools.islice(lines, HEAD)), dtype=pl.String))
        return [[cell.strip('"') for cell in row] for row in rows.to_list()]
    return list(itertools.islice(csv.reader(lines, delimiter=separator), HEAD))


def split_at_spaces(lines: pl.Series) -> pl.Series:
    """Each line's cells, however many spaces lie between. The # with which NumPy starts a header is no cell."""
    return lines.str.extract_all(r'^#\s+\S+|"(?:[^"]|"")*"|\S+')


def separator_of(text: str) -> str:
    """The separator that gives most rows the same number of cells. Spaces count only if no other will do."""

    def regularity(separator: str, text: str) -> tuple[int, int]:
        try:
            widths = Counter(len(row) for row in split(text, separator) if len(row) > 1)
        except csv.Error:  # an open quote, when cells are split in the wrong places
            return 0, 0
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    lines = list(itertools.islice(io.StringIO(text, newline=""), HEAD))
    text, n_rows = "".join(lines), sum(1 for line in lines if line.strip() and not line.startswith("#"))
    best = max(_SEPARATORS, key=lambda separator: regularity(separator, text))
    outside_cells = re.sub(r'(?<=\d),(?=\d)|"[^"\n]*"', "", text)  # a comma in 0,5 or in quotes separates nothing
    by_spaces = regularity(" ", text)[0]
    if by_spaces > regularity(best, text)[0] and 2 * by_spaces > n_rows > 2 * regularity(best, outside_cells)[0]:
        return " "
    return best


def layout_of(rows: Rows, expected: Iterable[str]) -> Layout:
    """The header is the row with most of the expected names, or else the first that spans the columns in use.

    If that row holds only numbers then there is no header, and the columns are called 1, 2, 3, …
    """
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = Counter(k for row in rows for k, cell in enumerate(row) if cell)
    if not filled:
        return Layout([], 0, 0)
    used = sorted(k for k, count in filled.items() if 2 * count > max(filled.values()))
    wanted = set(map(key, expected))
    hits = [len(wanted.intersection(map(key, row))) for row in rows[:30]]
    # pandas leaves the cell above its index empty, so a row with only that gap counts as full
    widths = (len(row) if used[0] == 0 and len(row) > 2 and all(row[1:]) else sum(map(bool, row)) for row in rows)
    spanning = (i for i, width in enumerate(widths) if width >= max(len(used) - 1, min(len(used), 3)))
    at = hits.index(max(hits)) if max(hits) > 1 else next(spanning, 0)
    header = list(rows[at])
    if all(_NUMBER.fullmatch(cell) for cell in header if cell) and not _counts_up(header):
        return Layout([str(k + 1) for k in range(max(len(header), used[-1] + 1))], at, 0)
    if len(header) == used[-1] and all(row[-1] and len(row) > len(header) for row in rows[at + 1 : -1] if any(row)):
        header.insert(0, "")  # R leaves out the cell above its row names
    while len(header) > used[-1] + 1 and not header[-1]:
        header.pop()
    first = at + 2 if _belongs_to_header(rows[at + 1 :]) else at + 1
    return Layout(_distinct(header), first, len(wanted.intersection(map(key, header))))


def _belongs_to_header(rows: Rows) -> bool:
    """Whether the first row is a line of dashes, as in Markdown, or the units of two or more columns of numbers."""
    cells = {k: cell for k, cell in enumerate(rows[0] if rows else ()) if cell}
    if len(cells) > 1 and all(map(_DASHES.fullmatch, cells.values())):
        return True
    columns = [[row[k] for row in rows[1:] if k < len(row) and row[k]] for k in cells if cells[k] != "-"]
    are_numbers = [bool(column) and all(map(_NUMBER.fullmatch, column)) for column in columns]
    return sum(are_numbers) > 1 and all(map(_UNIT.fullmatch, cells.values()))


def _counts_up(header: list[str]) -> bool:
    """Whether this is what pandas writes above columns that have no names."""
    cells = [cell for cell in header if cell]
    return len(cells) > 2 and cells == [str(k) for k in range(len(cells))]


def _distinct(header: list[str]) -> list[str]:
    """A repeated name gets a number in brackets, which `key` ignores, so that a search for it finds both."""
    seen: Counter[str] = Counter()
    names = []
    for k, cell in enumerate(header):
        name = re.sub(r"^'(?='*\s*[=+\-@])|^#\s+", "", cell.strip('"')) or f"(column {k + 1})"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
