"""Every use of Numba: its options, and our extensions of it. Nothing here imports the rest of Tolman.

Several modules rely on Numba's internals, so pyproject.toml pins its minor version. What each module buys:

- `compiled`: Methods on named tuples, inlined, so parts compose at no cost. Loops without reference counts, which are
  three times as fast. Relies on `AttributeTemplate`, `BaseNamedTuple`, `TupleModel`, the `_nrt` option, and a
  dispatcher's `_cache` and `_numba_type_`.
- `cache`: A disk cache that notices edits in other files and damage, and loads without importing the compiler.
  Relies on `FunctionCache` and its private members, `serialize.dumps`, `rtsys.initialize`, `magic_tuple`.
- `inlining`: Shorter compilation: a function is optimised once, and not again in each caller. Relies on
  `Compiler.__init__`, `ConfigStack`, the codegen's `_library_class`, the private methods of `JITCodeLibrary`.
- `callback`: Calls to Python from a compiled loop, at a tenth of the cost of `objmode`. Relies on `PythonAPI`,
  `call_conv.return_exc`, how the dispatcher recognises named tuples.
- `c_functions`: Kernels that call a user's function by address, and so stay in the disk cache. Relies on
  `make_array`, `ExternalFunctionPointer`.
- `capture`, `idioms`: A user's plain function compiles together with its helpers, lists and records. Relies on
  `overload`; drop an idiom once Numba has it.
- `words`, `parameters`, `rewriting`, `step_compiler`, `step_loop`: A model's step compiles in a fraction of a second,
  and once for any values of its parameters. Relies on compiler passes and the intermediate code, `flags.noalias`,
  `call_conv`, data models, `populate_array`, `min_vararg`, `ensure_blas`, and CPython's `PyThread_tss_get`.
- `blas`: Matrix products without reference counts or compile time. Relies on the C symbol `numba_xxgemm` and its
  signature.
- `bits`, `prefetching`: Single machine instructions for counting bits, and for cache hints. Relies on llvmlite's
  builder, the name `llvm.prefetch.p0`.
- `diagnostics`: A compiler error as one cause and the user's own line. Relies on the wording of Numba's messages.
- `collector`: Nothing of Numba's. Collections would take a tenth of the time of importing it and of compiling.
- `limits`: Nothing of Numba's. It is here because `threads` needs the container's quota of cores.
- `threads`: Results that do not depend on the number of cores. Relies on `NUMBA_NUM_THREADS`.

When the pin is raised:

1. Delete the compiled code, and run the whole test suite. `tests/jit` covers the cache and the extensions one by one,
   `tests/api/test_checking.py` the diagnostics, and `tests/control` and `tests/problems` users' functions.
2. Run `benchmarks/learning.py` before and after. No test notices if inlining or `_nrt=False` stops having its effect:
   the loop only gets several times slower.
3. Run `python -m benchmarks.everything "train auto"` before and after. Its cold start gets slower if Numba no longer
   calls the methods that `inlining` overrides.
"""
