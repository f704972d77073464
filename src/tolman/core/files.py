"""Writes files so that a crash or a full disk never leaves half of one."""

import contextlib
import importlib.util
import itertools
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from tolman.core.errors import FileError
from tolman.core.formats import READ_ONLY, WRITTEN_SUFFIXES, family_of, other_format

PathLike: TypeAlias = str | os.PathLike[str]


def file_at(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise FileError(f"A file's name is text or a path, not {path!r:.80}.")
    return Path(path).expanduser()


def unused_name(path: PathLike) -> Path:
    """The first of name.csv, name-2.csv, name-3.csv, … that does not exist yet."""
    first = Path(path)
    numbered = (first.with_stem(f"{first.stem}-{n}") for n in itertools.count(2))
    return next(name for name in itertools.chain([first], numbered) if not name.exists())


def require_writable(path: PathLike) -> None:
    """Refuse, before the work starts, a path that could not take its result."""
    target = file_at(path)
    if target.is_dir():
        raise FileError(f"Cannot write {path}: it is a folder.")
    if family_of(target) in READ_ONLY:
        raise FileError(f"Cannot write {path}: {target.suffix} files are only read. A spreadsheet opens a .csv file.")
    if not target.parent.is_dir():
        raise FileError(f"Cannot write {path}: there is no folder {target.parent}.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise FileError(f"Cannot write {path}: permission denied.")


def refuse_other_format(path: PathLike) -> None:
    """Refuse a name such as policy.json for a table, or for a file in Tolman's own format."""
    if suffix := other_format(file_at(path)):
        raise FileError(
            f"Cannot write {path}: this is not saved as {suffix}. "
            f"Use .tolman for Tolman's own format, or for a table {WRITTEN_SUFFIXES}."
        )


def require_language(path: PathLike, *, is_arithmetic: bool) -> None:
    """Refuse a language that cannot hold such a policy. A table or rules are not arithmetic."""
    suffix = Path(path).suffix.lower()
    if suffix == ".sql" and is_arithmetic:
        raise FileError(f"Cannot write {path}: SQL holds tables and rules. Export this policy as .py, .c or .onnx.")
    if suffix == ".onnx" and not is_arithmetic:
        raise FileError(
            f"Cannot write {path}: ONNX holds linear features, nets and feedback laws. Export this as .py, .c or .sql."
        )
    if suffix == ".onnx" and importlib.util.find_spec("onnx") is None:
        raise FileError(f"Writing {path} needs the package onnx: pip install 'tolman[onnx]'.")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write under a temporary name, and rename when all is written."""
    require_writable(path)
    target = file_at(path)
    try:
        is_device = target.exists() and not target.is_file()  # or a pipe: a rename would replace it
        with target.open("wb") if is_device else _renamed_when_whole(target.resolve()) as file:
            yield file
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}.") from None


@contextlib.contextmanager
def _renamed_when_whole(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
