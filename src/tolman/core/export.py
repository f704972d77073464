"""Turns labelled columns into data frames and table files."""

import datetime
import gzip
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from tolman.core.arrays import Array
from tolman.core.files import PathLike, refuse_other_format, replacing
from tolman.core.formats import family_of

_FORMULA = r"^('*\s*[=+\-@\t\r])"
_BINARY_WRITERS: dict[str | None, Callable[[pl.DataFrame, BinaryIO], object]] = {
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
}


def frame(columns: Mapping[str, Sequence[Any] | Array]) -> pl.DataFrame:
    """A data frame, in which labels of mixed or compound types are text."""
    return pl.DataFrame([series(name, values) for name, values in columns.items()])


def write_table(path: PathLike, table: pl.DataFrame) -> None:
    """Write the format that the name shows, or else CSV."""
    name = Path(path).name.lower()
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    refuse_other_format(path)
    with replacing(path) as file:
        if write := _BINARY_WRITERS.get(family_of(path)):
            write(table, content := io.BytesIO())  # Polars would report a full disk as an error of its own
            file.write(content.getbuffer())
        elif name.endswith(".gz"):
            write_csv(text := io.BytesIO(), table, separator)
            file.write(gzip.compress(text.getbuffer(), 6, mtime=0))
        else:
            write_csv(file, table, separator)


def write_csv(file: BinaryIO, table: pl.DataFrame, separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
    safe.columns = pl.Series(table.columns).str.replace(_FORMULA, "'$1").to_list()
    safe.write_csv(file, separator=separator)


def unescaped(cells: pl.Series) -> pl.Series:
    """Text without the apostrophes that `write_csv` adds."""
    return cells.str.replace(f"^'{_FORMULA[1:]}", "$1")


def series(name: str, values: Sequence[Any] | Array) -> pl.Series:
    """A column of the values' own type if they share one that Polars holds exactly, and otherwise of text."""
    if isinstance(values, np.ndarray) and not values.dtype.hasobject:
        return pl.Series(name, values)
    kinds = set(map(type, values)) - {type(None)}
    too_long = int in kinds and any(
        type(value) is int and abs(value) >= 2 ** (53 if float in kinds else 63) for value in values
    )
    if (kinds <= {int, float} and not too_long) or (
        len(kinds) == 1 and kinds <= {bool, str, datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
    ):
        return pl.Series(name, list(values), strict=False)
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)
