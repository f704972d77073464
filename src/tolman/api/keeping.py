"""Keeps a run's work: checkpoints on a timer, and a clean stop when the process is told to end."""

import contextlib
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from tolman.api.run import Run
from tolman.core import saved
from tolman.core.errors import FileError
from tolman.core.files import PathLike, file_at, unused_name
from tolman.core.formats import holds_policy_only

INTERRUPTED = "interrupted.tolman"
CHECKPOINT_SECONDS = 25.0
GRACE_SECONDS = 5.0
"""How long a step may go on after SIGTERM or SIGHUP, before it is given up."""

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class CheckpointWriter:
    """Writes an unfinished run to `out`. If that holds only a policy, it writes interrupted.tolman beside it."""

    def __init__(self, out: PathLike) -> None:
        self.out = file_at(out).absolute()  # the environment may change the working folder
        self._spare: Path | None = None
        self._due = time.monotonic() + CHECKPOINT_SECONDS
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    @property
    def path(self) -> Path:
        if not holds_policy_only(self.out):
            return self.out
        self._spare = self._spare or unused_name(self.out.with_name(INTERRUPTED))
        return self._spare

    def write_if_due(self, run_so_far: Callable[[], Run]) -> None:
        """Learning waits only while its arrays are copied. A failed write does not end it."""
        if self._writing and self._writing.done():
            writing, self._writing = self._writing, None
            try:
                writing.result()
            except FileError as error:
                warnings.warn(f"No checkpoint was written. {error}", stacklevel=2)
        if time.monotonic() >= self._due and self._writing is None:
            self._due = time.monotonic() + CHECKPOINT_SECONDS
            self._writing = self._thread.submit(saved.write, self.path, run_so_far().to_saved())

    def write_last(self, run: Run) -> Path:
        self._thread.shutdown()
        path = self.path if run.interrupted else self.out
        try:
            run.save(path)
        except FileError as error:
            if path == self.path:
                raise
            run.save(self.path)  # the policy has no such form, and the work is kept
            raise FileError(f"{error} The run is in {self.path}.") from None
        if self._spare and not run.interrupted:
            self._spare.unlink(missing_ok=True)
        return path


class DeferredTermination(contextlib.AbstractContextManager["DeferredTermination"]):
    """Turns SIGTERM and SIGHUP into a `SystemExit`, which is raised at a clean place or else after a few seconds.

    A signal that the program ignores or handles itself is left alone.
    """

    def __init__(self) -> None:
        self._received = 0  # the signal's number
        self._deadline = float("inf")
        self._timer = threading.Timer(GRACE_SECONDS, lambda: os.kill(os.getpid(), self._received))
        self._taken_over: list[signal.Signals] = []

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._taken_over = [number for number in _ENDING_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
        for number in self._taken_over:
            signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_timer()
        for number in self._taken_over:
            signal.signal(number, signal.SIG_DFL)

    def _handle(self, number: int, _: Any) -> None:
        if not self._received:
            self._received, self._deadline = number, time.monotonic() + GRACE_SECONDS / 2
            self._timer.start()  # sends the signal again, which also wakes a step that is blocked
        elif time.monotonic() > self._deadline:
            raise SystemExit(128 + self._received)

    def stop_timer(self) -> None:
        """From now on no signal interrupts, so that the run can be written."""
        self._timer.cancel()
        self._deadline = float("inf")

    @property
    def exit(self) -> SystemExit | None:
        """What to raise, if a signal has come. Its status is the one that a shell would show."""
        return SystemExit(128 + self._received) if self._received else None
