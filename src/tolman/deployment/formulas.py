"""The arithmetic of features, nets and feedback laws, as graphs. Tests tie each to the compiled code."""

from itertools import pairwise
from typing import Any

import numpy as np

from tolman.approximation.features import Fourier, Radial, Tiles
from tolman.approximation.functions import NetFunction
from tolman.approximation.inputs import Inputs
from tolman.approximation.net import RELU, SIGMOID, TANH
from tolman.core.arrays import Array, Floats
from tolman.core.spaces import Spaces
from tolman.deployment.graph import Tensor, constant
from tolman.rules.variables import VectorVariables


def coded(x: Tensor, variables: VectorVariables) -> Tensor:
    """An observation's numbers as its vector, in which a small `Discrete` is one-hot."""
    if not variables.one_hot.any():
        return x.apply("sub", variables.offset) if variables.offset.any() else x
    x = x.take(variables.source)
    indicators: Tensor = x.apply("equal", variables.offset) * variables.one_hot
    return indicators.apply("add", (x - variables.offset) * ~variables.one_hot)


def function_action(policy: Any, x: Tensor) -> Tensor:
    """The number of a finite action, or a vector within its bounds."""
    actor = policy.actor(Spaces.of(policy.states.copy(), policy.actions.copy(), restricted=False))
    function, inputs, decoder = actor.function, actor.inputs, actor.decoder
    z = ((x - inputs.center) * inputs.gain).clip(-inputs.limit, inputs.limit)
    if isinstance(function, NetFunction):
        outputs = _net(function, policy.weights, z)
    else:
        outputs = linear(function.features, policy.weights.reshape(-1, function.n_outputs), z, inputs)
    if decoder.is_continuous():
        u: Tensor = outputs * decoder.half_width + decoder.center
        return u.clip(decoder.low, decoder.high)
    return outputs.argmax().rows_of(decoder.grid) if len(decoder.grid) else outputs.argmax()


def _net(function: NetFunction, weights: Array, y: Tensor) -> Tensor:
    """A net for each output is one wide net, in which no weight crosses from one to another."""
    from scipy.linalg import block_diag

    net, copies = function.net, np.split(weights, function.copies)
    shapes = list(pairwise(np.diff(net.first_unit).tolist()))
    for layer, (n, m) in enumerate(shapes):
        own = [w[net.first_weight[layer] : net.first_weight[layer + 1]] for w in copies]
        is_last = layer == len(shapes) - 1
        matrices = [w[: n * m].reshape(m, n).T if is_last else w[: n * m].reshape(n, m) for w in own]
        matrix = np.hstack(matrices) if layer == 0 else block_diag(*matrices)
        y = _activated(y.affine(matrix, np.concatenate([w[n * m :] for w in own])), net.last if is_last else net.hidden)
    return y


def _activated(y: Tensor, activation: int) -> Tensor:
    if activation == SIGMOID:
        return (y * 0.5).apply("tanh") * 0.5 + 0.5
    return y.apply("relu") if activation == RELU else y.apply("tanh") if activation == TANH else y


def linear(features: Any, weights: Floats, z: Tensor, inputs: Inputs) -> Tensor:
    if not isinstance(features, Tiles | Fourier | Radial):
        return z.affine(weights[:-1], weights[-1])
    within = z.clip(-1, 1)
    if inputs.unbounded.any():
        within = z / (z * z + 1).apply("sqrt") * inputs.unbounded + within * ~inputs.unbounded
    unit = (within + 1) * 0.5
    if isinstance(features, Fourier):
        phi = unit.affine(np.pi * features.frequency.T, 0).apply("cos")
        return phi.affine(features.amplitude[:, None] * weights, 0)
    if isinstance(features, Radial):  # −‖x − c‖² / 2σ², less the term in x alone, which the scaling cancels
        variance = features.sigma**2
        closeness = unit.affine(features.centres.T / variance, -(features.centres**2).sum(axis=1) / (2 * variance))
        phi = (closeness - closeness.largest()).apply("exp")
        return phi.affine(weights, 0) / phi.sums()
    tilings, capacity = len(features.axes), features.capacity
    places = ((unit * features.tiles_per_axis).take(features.axes) + features.shift).apply("floor")
    tile = (places * np.tile(features.stride, tilings)).sums(tilings)
    return (tile - (tile / capacity).apply("floor") * capacity + capacity * np.arange(tilings)).rows_of(weights)


def feedback(policy: Any, x: Tensor) -> Tensor:
    """u = controls[t] − gains[t] (x − states[t]), clipped to any bounds on its rate, and then to its own."""
    law, (steps, m, n), t = policy.law, policy.law.gains.shape, Tensor("time", 1)
    reference = constant(law.states[0]) if policy.stationary else t.rows_of(law.states[:steps])
    if (first := policy.layout.quaternion) is not None:  # q and −q are one rotation: take that nearer the reference
        block = np.isin(np.arange(n), range(first, first + 4))
        x = x - x * block * (x * reference * block).sums().apply("less", 0) * 2
    if policy.stationary:
        u = (x - reference).affine(-law.gains[0].T, law.controls[0])
    else:
        products = t.rows_of(law.gains.reshape(steps, m * n)) * (x - reference).take(np.tile(np.arange(n), m))
        u = t.rows_of(law.controls) - products.sums(m)
    if policy.rate_bounds is not None:
        last = x.take(np.arange(n)[policy.layout.last_control])
        u = (u - last).clip(*policy.rate_bounds) + last
    if law.low.ndim == 2:
        return u.apply("max", t.rows_of(law.low)).apply("min", t.rows_of(law.high))
    return u.clip(law.low, law.high)
