"""Numba's pipeline for a user's step, with less work than usual, since the user waits for it in every process."""

import contextlib
import gc
import sys
from collections.abc import Iterator
from typing import Any

from numba.core.compiler import DefaultPassBuilder
from numba.core.untyped_passes import InlineClosureLikes

from tolman.jit.inlining import InlineOnly, QuickCompiler
from tolman.jit.rewriting import RewriteStep


class _StepPasses(QuickCompiler):
    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(RewriteStep, InlineClosureLikes)
        passes.finalize()
        return [passes]


class InlinedStepCompiler(InlineOnly, _StepPasses):
    """For the functions that the loop calls."""


class StepCompiler(_StepPasses):
    """For the loop. The pointers that it takes must not overlap."""

    def define_pipelines(self) -> list[Any]:
        self.state.flags.noalias = True
        return super().define_pipelines()


@contextlib.contextmanager
def compiling_quickly() -> Iterator[None]:
    """Loading the compiler makes many objects that stay, so the garbage collector waits."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        _import_array_functions()
        yield
    finally:
        if was_enabled:
            gc.enable()


def _import_array_functions() -> None:
    """That module would import scipy.linalg, only to learn that it is installed. Code that needs it imports it."""
    if "numba.np.arraymath" not in sys.modules:
        from numba.np import linalg

        ensure_blas, linalg.ensure_blas = linalg.ensure_blas, lambda: None
        try:
            import numba.np.arraymath  # noqa: F401
        finally:
            linalg.ensure_blas = ensure_blas
