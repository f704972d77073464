"""A learned function's outputs at many states, on all cores. Nets go through BLAS, a block of rows at a time."""

from typing import Any

import numpy as np

from tolman.approximation.approximate_values import outputs_at
from tolman.approximation.batches import Batch, batch
from tolman.approximation.functions import NetFunction
from tolman.approximation.inputs import Inputs
from tolman.approximation.regressors import Ensemble
from tolman.core.arrays import Array, Floats
from tolman.core.spaces import Spaces
from tolman.deployment.formulas import linear
from tolman.deployment.graph import Tensor, evaluated
from tolman.jit.compiled import hot_kernel
from tolman.jit.threads import one_blas_thread, over_ranges
from tolman.learning.policies import FunctionPolicy

_FEWEST_ROWS, _MOST_ROWS, _WEIGHTS_PER_ROW = 96, 1024, 128
"""Few rows in a block keep a small net's units in the cache. Many repay the packing of a large net's weights."""

_CLOSE = 1e-4
"""Outputs are close if they differ by less than this share of the norm of their weights."""


def outputs_of(policy: FunctionPolicy, x: Floats) -> Floats:
    if policy.design.name == "features":  # the user's own function, which Python calls
        return policy.outputs(x)
    if isinstance(policy.design.kind, Ensemble):
        center, gain, _ = policy.scaling
        return policy.design.kind.predict(np.ascontiguousarray((x - center) * gain, np.float32))

    def of_rows(begin: int, end: int) -> Floats:
        actor = policy.actor(Spaces.of(policy.states.copy(), policy.actions.copy(), restricted=False))
        function, inputs = actor.function, actor.inputs._replace(rows=x[begin:end])
        if policy.design.name in ("fourier", "rbf") and not actor.decoder.is_continuous():
            return _to_choose_by(function, inputs, policy.weights)
        if not isinstance(function, NetFunction):
            return outputs_at(function, inputs, policy.weights)
        size = int(np.clip(function.net.first_weight[-1] // _WEIGHTS_PER_ROW, _FEWEST_ROWS, _MOST_ROWS))
        outputs, block = np.empty((end - begin, function.n_outputs)), batch(function.net, size)
        for copy, weights in enumerate(np.split(policy.weights, function.copies)):
            _run(block, inputs, weights, outputs, copy)
        return outputs

    with one_blas_thread():
        return np.concatenate(over_ranges(of_rows, len(x), 50 * len(x)))


def _to_choose_by(function: Any, inputs: Inputs, weights: Floats) -> Floats:
    """Cosines and exponentials are many times faster in float32. Rows with a close call are redone exactly."""
    weights_by_output = weights.reshape(-1, function.n_outputs)
    outputs = np.empty((len(inputs.rows), function.n_outputs))
    graph = linear(function.features, weights_by_output, Tensor("input", len(inputs.z)), inputs)
    z = ((inputs.rows - inputs.center) * inputs.gain).clip(-1e6, 1e6)
    for begin in range(0, len(z), size := 2**18 // len(weights_by_output) + 1):
        outputs[begin : begin + size] = evaluated(graph, z[begin : begin + size])
    margin = _CLOSE * np.linalg.norm(weights_by_output, axis=0).max()
    close = np.count_nonzero(outputs >= outputs.max(axis=1, keepdims=True) - margin, axis=1) != 1
    outputs[close] = outputs_at(function, inputs._replace(rows=inputs.rows[close]), weights)
    return outputs


@hot_kernel
def _run(block: Batch, inputs: Inputs, weights: Array, outputs: Floats, first_output: int) -> None:
    n, m = len(inputs.z), block.net.first_unit[-1] - block.net.first_unit[-2]
    for begin in range(0, len(outputs), block.size):
        count = min(block.size, len(outputs) - begin)
        for row in range(count):
            inputs.scale(begin + row)
            for i in range(n):
                block.units[row * n + i] = inputs.z[i]
        block.forward(weights)
        for row in range(count):
            for k in range(m):
                outputs[begin + row, first_output + k] = block.units[block.output(row, k)]
