"""Numba's pipeline for a user's step, with less work than usual, since the user waits for it in every process."""

import sys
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


def import_array_functions() -> None:
    """Numba's module would import scipy.linalg, only to learn that it is installed. Code that uses it imports it."""
    if "numba.np.arraymath" not in sys.modules:
        from numba.np import linalg

        ensure_blas, linalg.ensure_blas = linalg.ensure_blas, lambda: None
        try:
            import numba.np.arraymath  # noqa: F401
        finally:
            linalg.ensure_blas = ensure_blas
