"""Loads an object from the user's own Python file, by an address of the form `file.py:name`."""

import contextlib
import os
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tolman.core.errors import FileError, ProblemError, TolmanError, unknown


def is_address(value: object) -> bool:
    """Whether this is text of the form `file.py:name`."""
    return isinstance(value, str | os.PathLike) and ".py:" in str(value)


def split_address(address: str) -> tuple[str, str]:
    filename, _, name = address.rpartition(":")
    return filename, name


def resolve(value: object) -> Any:
    """The object that `file.py:name` names, which runs the file. Any other value is returned as it is."""
    if not is_address(value):
        return value
    filename, name = split_address(str(value))
    defined = run_file(filename)
    if name not in defined:
        raise unknown(f"name in {filename}", name, [each for each in defined if not each.startswith("_")])
    return defined[name]


def run_file(filename: str) -> dict[str, Any]:
    """Run a Python file as a module, and return the names that it defines. It may import the files beside it."""
    path = Path(filename).expanduser().resolve()
    if not path.is_file():
        raise FileError(f"There is no file {filename}.")
    module = types.ModuleType(f"_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with errors_located_in(filename):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # cached bytecode can miss an edit in one second
    return vars(module)


@contextlib.contextmanager
def errors_located_in(filename: str) -> Iterator[None]:
    """Turn an exception into a ProblemError that names the line of the user's file. The original is its cause."""
    try:
        yield
    except TolmanError:
        raise
    except Exception as error:
        path = str(Path(filename).expanduser().resolve())
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        where = f", line {lines[-1]}" if lines else ""
        raise ProblemError(f"In {filename}{where}: {type(error).__name__}: {error}") from error
