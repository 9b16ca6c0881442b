"""A plain convolutional network in one dimension: two convolutions with pooling, then two dense layers."""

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


def _count_hidden_units(width: int) -> int:
    return 8 * width


def _initialize(rng: np.random.Generator, width: int, channels: int, n_outputs: int) -> tuple[PyTree, PyTree]:
    n_hidden = _count_hidden_units(width)
    weights = {
        "convolutions": [init_layer(rng, 3 * channels, width), init_layer(rng, 3 * width, 2 * width)],
        "dense": [
            init_layer(rng, SEQUENCE_LENGTH // 4 * 2 * width, n_hidden),
            init_layer(rng, n_hidden, n_outputs, gain=0.01),
        ],
    }
    return weights, {}


def _forward(weights: PyTree, moments: PyTree, signal: Array, masks: Array) -> tuple[Array, PyTree]:
    for layer in weights["convolutions"]:
        signal = apply_max_pool(relu(convolve(signal, layer["kernel"]) + layer["bias"]))
    hidden = relu(apply_dense(flatten(signal), weights["dense"][0])) * masks[0]
    return apply_dense(hidden, weights["dense"][1]), {}


CNN = Architecture(_initialize, _forward, _count_hidden_units, uses_squared_error=False)
