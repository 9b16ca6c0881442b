"""ResNet-34 in one dimension, two BiLSTM layers and two dense layers."""

from typing import Any

import jax
import numpy as np
from jax import Array
from jax.nn import relu

from foldwise.models.predictors.architectures.layers import (
    Architecture,
    PyTree,
    apply_average_pool,
    apply_batch_norm,
    apply_bilstm,
    apply_dense,
    apply_max_pool,
    convolve,
    convolve_by_tap,
    draw_he_weights,
    flatten,
    init_layer,
)

BLOCKS_PER_STAGE = (3, 4, 6, 3)  # two convolutions per block, plus the stem: 33
LSTM_INPUTS = 64
LSTM_UNITS = 32  # in each direction
DENSE_UNITS = 32
# From this many channels, scanning over identical blocks costs more in copying than it saves in compilation.
MIN_UNROLLED_CHANNELS = 256
INITIAL_STEM_SHIFT = 2  # keeps most stem activations positive, so the network starts close to linear


def _init_unit(
    rng: np.random.Generator, kernel_size: int, n_inputs: int, n_outputs: int, scale: float
) -> PyTree:
    """Initialise a convolution and its batch normalisation."""
    kernel = draw_he_weights(rng, kernel_size * n_inputs, n_outputs)
    affine = np.outer([scale, 0], np.ones(n_outputs)).astype(np.float32)
    return {
        "kernel": np.split(kernel, kernel_size) if n_inputs >= MIN_UNROLLED_CHANNELS else kernel,
        "affine": affine,
    }


def _init_block(rng: np.random.Generator, n_inputs: int, n_outputs: int) -> PyTree:
    # A zero scale makes the block start as the identity, which lets few rows train many layers.
    return [
        _init_unit(rng, 3, n_inputs, n_outputs, scale=1),
        _init_unit(rng, 3, n_outputs, n_outputs, scale=0),
    ]


def _initialize(rng: np.random.Generator, width: int, channels: int, n_outputs: int) -> tuple[PyTree, PyTree]:
    runs = []
    for stage, block_count in enumerate(BLOCKS_PER_STAGE):
        n_filters = width << stage
        identical_count = block_count
        if stage > 0:
            runs.append(_init_block(rng, n_filters // 2, n_filters))
            identical_count -= 1
        identical_blocks = [_init_block(rng, n_filters, n_filters) for _ in range(identical_count)]
        if n_filters >= MIN_UNROLLED_CHANNELS:
            runs += identical_blocks
        else:
            runs.append(jax.tree.map(lambda *parts: np.stack(parts), *identical_blocks))
    stem = _init_unit(rng, 7, channels, width, scale=1)
    stem["affine"][1] = INITIAL_STEM_SHIFT
    weights = {
        "stem": stem,
        "runs": runs,
        "bilstm": [init_layer(rng, n_filters, 6 * LSTM_UNITS) for n_filters in (LSTM_INPUTS, 2 * LSTM_UNITS)],
        "dense": [
            init_layer(rng, 2 * LSTM_UNITS, DENSE_UNITS),
            init_layer(rng, DENSE_UNITS, n_outputs, gain=0.1),
        ],
    }
    moments = {
        "stem": np.zeros_like(stem["affine"]),
        "runs": [[np.zeros_like(unit["affine"]) for unit in run] for run in runs],
    }
    return weights, moments


def _apply_unit(signal: Array, unit: PyTree, moments: Array | None, stride: int = 1) -> tuple[Array, Array]:
    convolution: Any = convolve_by_tap if isinstance(unit["kernel"], list) else convolve
    return apply_batch_norm(convolution(signal, unit["kernel"], stride), unit["affine"], moments)


def _apply_block(signal: Array, state: PyTree) -> tuple[Array, PyTree]:
    (first, second), moments = state
    length, n_rows, channels = signal.shape
    stride = first["affine"].shape[1] // channels
    inner, first_moments = _apply_unit(signal, first, moments[0], stride)
    inner, second_moments = _apply_unit(relu(inner), second, moments[1])
    # When the length halves the channels double, so the shortcut concatenates adjacent positions.
    shortcut = signal.reshape(length // stride, stride, n_rows, channels).transpose(0, 2, 1, 3)
    return relu(inner + shortcut.reshape(inner.shape)), [first_moments, second_moments]


# A scan copies every residual that the gradient needs, so save only the matrix products, which are expensive
# to recompute.
_apply_checkpointed_block = jax.checkpoint(
    _apply_block, prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable
)


def _forward(weights: PyTree, moments: PyTree, signal: Array, masks: Array) -> tuple[Array, PyTree]:
    moments = moments or {"stem": None, "runs": [[None, None]] * len(weights["runs"])}
    signal, stem_moments = _apply_unit(signal, weights["stem"], moments["stem"], stride=2)
    signal = apply_max_pool(relu(signal))
    run_moments = []
    for run in zip(weights["runs"], moments["runs"], strict=True):
        is_stacked = run[0][0]["affine"].ndim == 3
        signal, block_moments = (
            jax.lax.scan(_apply_checkpointed_block, signal, run) if is_stacked else _apply_block(signal, run)
        )
        run_moments.append(block_moments)
    hidden = apply_average_pool(flatten(signal), LSTM_INPUTS)
    for layer, mask in zip(weights["bilstm"], masks, strict=True):
        hidden = apply_bilstm(hidden, layer) * mask
    outputs = apply_dense(relu(apply_dense(hidden, weights["dense"][0])), weights["dense"][1])
    return outputs, {"stem": stem_moments, "runs": run_moments}


RESNET_BILSTM = Architecture(_initialize, _forward, lambda _: 2 * LSTM_UNITS, uses_squared_error=True)
