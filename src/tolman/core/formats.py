"""The one list of table formats, for reading and for writing.

To add a format, list its suffix in `FORMATS`, and give it a reader in `data/sources.py` and, if it is written, a
writer in `core/export.py`; if not, list it in `READ_ONLY`. This module does not import Polars, which is slow to start.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".gz"), "text"),
    ".parquet": "parquet",
    **dict.fromkeys((".arrow", ".feather"), "arrow"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), "excel"),
}
"""Each suffix's family, which is the key of its reader and its writer."""

READ_ONLY = {"excel"}

EXPORTS = (".py", ".c", ".onnx", ".sql")
"""The languages in which a policy runs without Tolman."""

OTHER_SUFFIXES = {
    *(".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".toml", ".xml", ".ini", ".md", ".html", ".htm", ".tex"),
    *(".npy", ".npz", ".mat", ".h5", ".hdf5", ".nc", ".pkl", ".pickle", ".joblib", ".rds", ".rdata", ".dta", ".sav"),
    *(".onnx", ".pt", ".pth", ".safetensors", ".keras", ".pb", ".tflite", ".pmml"),
    *(".py", ".ipynb", ".c", ".h", ".cpp", ".js", ".m", ".r", ".jl", ".sql"),
    *(".db", ".sqlite", ".duckdb", ".orc", ".avro", ".pq", ".ipc", ".ods", ".xlsb", ".docx"),
    *(".pdf", ".png", ".jpg", ".jpeg", ".svg", ".gif", ".mp4", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"),
}
"""Other programs would take a file with such a name for their own, so it never gets a table or Tolman's format."""


def _in_words(suffixes: Iterable[str]) -> str:
    *others, last = suffixes
    return f"{', '.join(others)} or {last}"


READ_SUFFIXES = _in_words(FORMATS)
WRITTEN_SUFFIXES = _in_words(suffix for suffix, family in FORMATS.items() if family not in READ_ONLY)
"""For messages and help: ".csv, .tsv, … or .feather"."""


def family_of(path: str | os.PathLike[str]) -> str | None:
    """The family of formats that a file's name shows, or None if it is not named like a table."""
    name = os.fspath(path).lower()
    return None if name.endswith(".tar.gz") else FORMATS.get(Path(name).suffix)


def other_format(path: str | os.PathLike[str]) -> str | None:
    """The end of a file's name, if it promises what is neither a table that we write nor Tolman's own format."""
    name = Path(os.fspath(path).lower())
    if name.suffix != ".gz":
        return name.suffix if name.suffix in OTHER_SUFFIXES and not writes_table(name) else None
    inner = Path(name.stem).suffix  # only text is compressed
    is_known = inner in OTHER_SUFFIXES or inner in FORMATS or inner == ".tolman"
    return f"{inner}.gz" if is_known and family_of(name.stem) != "text" else None


def split_sheet(name: str) -> tuple[str, str | None]:
    """The file and the sheet in `book.xlsx:Sheet2`. Any other name has no sheet."""
    file, _, sheet = name.rpartition(":")
    return (file, sheet) if family_of(file) == "excel" and re.fullmatch(r"[^/\\]+", sheet) else (name, None)


def is_table(source: object) -> bool:
    """Whether this is a data frame, a folder of Parquet files, or the name of a table file."""
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        return family_of(split_sheet(name)[0]) is not None or is_parquet_folder(name)
    frames = ("DataFrame", "LazyFrame", "Table", "RecordBatch", "RecordBatchReader", "DuckDBPyRelation")
    return any(cls.__name__ in frames for cls in type(source).__mro__)


def is_parquet_folder(path: str | os.PathLike[str]) -> bool:
    """Whether this is one table in parts: a folder of nothing but Parquet files, or partitions such as `year=2024`."""
    try:
        names = os.listdir(os.path.expanduser(path))  # noqa: PTH111, PTH208
    except (OSError, ValueError):
        return False
    parts = [name for name in names if not name.startswith((".", "_"))]
    return bool(parts) and all(family_of(name) == "parquet" or re.fullmatch(r"\w[^=]*=.*", name) for name in parts)


def writes_table(path: str | os.PathLike[str]) -> bool:
    """Whether a result saved under this name becomes a table, and not a file of Tolman's own format."""
    return family_of(path) not in (None, *READ_ONLY)


def is_export(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in EXPORTS


def holds_policy_only(path: str | os.PathLike[str]) -> bool:
    """Whether a run that is saved under this name leaves only its policy, and so cannot be resumed."""
    return writes_table(path) or is_export(path)
