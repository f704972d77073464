"""Quicker ways for Numba to compile.

Numba optimises every function and turns it into machine code, and does both again in each caller, all the way up. A
part's methods nest six deep and are never called from Python, so here that work is left to the kernel at the top.
"""

import gc
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.targetconfig import ConfigStack


class QuickCompiler(Compiler):  # type: ignore[misc]
    """Numba's usual pipeline, with less work for LLVM and none for the garbage collector."""

    def compile_extra(self, function: Any) -> Any:
        """The library's class also serves what Numba compiles on the way, such as `min`. It holds a lock meanwhile."""
        codegen, collecting = self.state.targetctx.codegen(), gc.isenabled()
        usual, codegen._library_class = codegen._library_class, _Library
        gc.disable()  # compiling makes many objects, but little garbage
        try:
            return super().compile_extra(function)
        finally:
            codegen._library_class = usual
            if collecting:
                gc.enable()

    def define_pipelines(self) -> Any:
        """Numba compiles a helper again for each set of its callers' flags. Callees see only those that matter."""
        seen_by_callees = ConfigStack().top()
        seen_by_callees.release_gil, seen_by_callees.no_cpython_wrapper = False, True
        seen_by_callees.forceinline = not seen_by_callees.nrt
        return super().define_pipelines()


class InlineOnly(QuickCompiler):
    """For a function that only compiled code calls. It stops at LLVM's intermediate code."""

    def __init__(self, typing_context: Any, context: Any, library: None, *rest: Any) -> None:
        super().__init__(typing_context, context, _UnoptimisedLibrary(context.codegen(), "inlined"), *rest)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Leave out declarations, and the wrappers that unpack Python's arguments.

        Any other function is simplified both here and in the finished module. With less, some loops are not vectorised.
        """
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not (function.is_declaration or function.name.startswith(("_ZN7cpython", "cfunc."))):
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _UnoptimisedLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> "_UnoptimisedLibrary":
        """Numba uses this only to call `set_env`, which is needless since no machine code is made."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass
