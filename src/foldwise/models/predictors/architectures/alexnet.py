"""AlexNet in one dimension: five convolutions, three poolings and three dense layers."""

import numpy as np
from jax import Array
from jax.nn import relu

from foldwise.models.predictors.architectures.layers import (
    SEQUENCE_LENGTH,
    Architecture,
    PyTree,
    apply_dense,
    apply_max_pool,
    convolve,
    flatten,
    init_layer,
)

# Kernel size, filter count as a multiple of the width, stride, and whether pooling follows.
CONVOLUTIONS = ((11, 1, 4, True), (5, 3, 1, True), (3, 6, 1, False), (3, 4, 1, False), (3, 4, 1, True))
FINAL_LENGTH = SEQUENCE_LENGTH // 32


def _count_hidden_units(width: int) -> int:
    return max(width**2, 64)


def _initialize(rng: np.random.Generator, width: int, channels: int, n_outputs: int) -> tuple[PyTree, PyTree]:
    convolutions = []
    for kernel_size, multiple, _, _ in CONVOLUTIONS:
        convolutions.append(init_layer(rng, kernel_size * channels, multiple * width))
        channels = multiple * width
    n_hidden = _count_hidden_units(width)
    layers = [init_layer(rng, n_inputs, n_hidden) for n_inputs in (FINAL_LENGTH * channels, n_hidden)]
    return {
        "convolutions": convolutions,
        "dense": [*layers, init_layer(rng, n_hidden, n_outputs, gain=0.01)],
    }, {}


def _forward(weights: PyTree, moments: PyTree, signal: Array, masks: Array) -> tuple[Array, PyTree]:
    for layer, (_, _, stride, has_pooling) in zip(weights["convolutions"], CONVOLUTIONS, strict=True):
        signal = relu(convolve(signal, layer["kernel"], stride) + layer["bias"])
        signal = apply_max_pool(signal) if has_pooling else signal
    hidden = flatten(signal)
    for layer, mask in zip(weights["dense"][:2], masks, strict=True):
        hidden = relu(apply_dense(hidden, layer)) * mask
    return apply_dense(hidden, weights["dense"][2]), {}


ALEXNET = Architecture(_initialize, _forward, _count_hidden_units, uses_squared_error=False)
