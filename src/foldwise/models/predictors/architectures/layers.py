"""Network layers. A signal has shape (positions, rows, channels), so a positional shift is a slice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foldwise.core.arrays import Floats

PyTree = Any  # arrays in nested lists and dicts

SEQUENCE_LENGTH = 64  # positions in the sequence that every network reads
EPSILON = 1e-5


def draw_he_weights(rng: np.random.Generator, *shape: int, gain: float = 2) -> Floats:
    """Draw He-initialised weights. The last two axes of `shape` are (n_inputs, n_outputs)."""
    return rng.standard_normal(shape, dtype=np.float32) * np.float32(np.sqrt(gain / shape[-2]))


def init_layer(rng: np.random.Generator, n_inputs: int, n_outputs: int, gain: float = 2) -> PyTree:
    return {
        "kernel": draw_he_weights(rng, n_inputs, n_outputs, gain=gain),
        "bias": np.zeros(n_outputs, np.float32),
    }


def apply_dense(signal: Array, layer: PyTree) -> Array:
    return signal @ layer["kernel"] + layer["bias"]


def _slice_windows(signal: Array, kernel_size: int, stride: int, fill_value: float) -> list[Array]:
    padded = jnp.pad(
        signal, ((kernel_size // 2, kernel_size // 2), (0, 0), (0, 0)), constant_values=fill_value
    )
    return [jax.lax.slice_in_dim(padded, tap, tap + len(signal), stride) for tap in range(kernel_size)]


def convolve(signal: Array, kernel: Array, stride: int = 1) -> Array:
    """Apply a zero-padded convolution as one matrix product; XLA's is many times slower on a CPU.

    `kernel` has shape (kernel size * input channels, output channels).
    """
    windows = jnp.concatenate(_slice_windows(signal, len(kernel) // signal.shape[2], stride, 0), axis=2)
    return (windows.reshape(-1, len(kernel)) @ kernel).reshape(*windows.shape[:2], -1)


def convolve_by_tap(signal: Array, taps: list[Array], stride: int = 1) -> Array:
    """Convolve with one product per tap. Skipping the padding saves a third of the work at length 2."""
    length, n_rows, channels = signal.shape
    output_length = length // stride
    parts = []
    for offset, tap in enumerate(taps, -(len(taps) // 2)):
        valid_positions = [
            position for position in range(output_length) if 0 <= position * stride + offset < length
        ]
        first = valid_positions[0]
        last = valid_positions[-1]
        window = jax.lax.slice_in_dim(signal, first * stride + offset, last * stride + offset + 1, stride)
        product = window.reshape(-1, channels) @ tap
        parts.append(jnp.pad(product, ((first * n_rows, (output_length - 1 - last) * n_rows), (0, 0))))
    return sum(parts[1:], parts[0]).reshape(output_length, n_rows, -1)


def apply_max_pool(signal: Array) -> Array:
    """Halve the length with windows of three."""
    left, middle, right = _slice_windows(signal, 3, 2, -np.inf)
    return jnp.maximum(jnp.maximum(left, middle), right)


def apply_average_pool(rows: Array, size: int) -> Array:
    """Average adjacent columns of `rows` to produce `size` columns."""
    columns = np.arange(rows.shape[1])[:, None]
    edges = np.linspace(0, rows.shape[1], size + 1)
    window_mask = (columns >= np.floor(edges[:-1])) & (columns < np.ceil(edges[1:]))
    return rows @ (window_mask / window_mask.sum(axis=0)).astype(np.float32)


def flatten(signal: Array) -> Array:
    return signal.transpose(1, 0, 2).reshape(signal.shape[1], -1)


def apply_batch_norm(signal: Array, affine: Array, moments: Array | None) -> tuple[Array, Array]:
    """Normalise by `moments` (mean, variance), or by batch statistics if None. Also return those used."""
    if moments is None:
        return _normalise_batch(signal, affine)
    mean, variance = moments
    scale, shift = affine
    return (signal - mean) * (scale * jax.lax.rsqrt(variance + EPSILON)) + shift, moments


def _compute_channel_means(signal: Array) -> Array:
    rows = signal.reshape(-1, signal.shape[2])
    return jnp.full(len(rows), 1 / len(rows)) @ rows


@jax.custom_vjp
def _normalise_batch(signal: Array, affine: Array) -> tuple[Array, Array]:
    mean = _compute_channel_means(signal)
    return apply_batch_norm(signal, affine, jnp.stack([mean, _compute_channel_means((signal - mean) ** 2)]))


def _normalise_batch_forward(signal: Array, affine: Array) -> PyTree:
    normalised, moments = _normalise_batch(signal, affine)
    return (normalised, moments), (signal, affine[0], moments)


def _normalise_batch_backward(residuals: PyTree, gradients: PyTree) -> tuple[Array, Array]:
    """Compute the gradient in closed form, in fewer passes than autodiff. Moments get no gradient."""
    signal, scale, (mean, variance) = residuals
    inverse_std = jax.lax.rsqrt(variance + EPSILON)
    standardized = (signal - mean) * inverse_std
    scale_gradient = _compute_channel_means(gradients[0] * standardized)
    shift_gradient = _compute_channel_means(gradients[0])
    count = signal.shape[0] * signal.shape[1]
    return (gradients[0] - shift_gradient - standardized * scale_gradient) * (
        scale * inverse_std
    ), count * jnp.stack([scale_gradient, shift_gradient])


_normalise_batch.defvjp(_normalise_batch_forward, _normalise_batch_backward)


def apply_bilstm(inputs: Array, layer: PyTree) -> Array:
    """Both directions of an LSTM over one time step.

    The state starts at zero, so the forget gate and the recurrent weights cannot reach the output.
    """
    input_gate, candidate, output_gate = jnp.split(apply_dense(inputs, layer), 3, axis=1)
    return jax.nn.sigmoid(output_gate) * jnp.tanh(jax.nn.sigmoid(input_gate) * jnp.tanh(candidate))


@dataclass(frozen=True)
class Architecture:
    """The functions and the loss that define a network."""

    # (generator, width, input channels, outputs) -> weights, normalisation moments
    initialize: Callable[[np.random.Generator, int, int, int], tuple[PyTree, PyTree]]
    # (weights, moments or None for batch statistics, signal, two dropout masks) -> outputs, moments used
    forward: Callable[[PyTree, PyTree, Array, Array], tuple[Array, PyTree]]
    count_dropout_units: Callable[[int], int]  # from the width
    uses_squared_error: bool  # otherwise softmax and cross-entropy
