"""The custom layers, compared with XLA's operations and the textbook formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from foldwise.models.predictors.architectures import layers


def draw_normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


@pytest.mark.parametrize(("length", "taps", "stride"), [(2, 3, 1), (4, 3, 2), (16, 7, 2), (64, 11, 4)])
def test_convolutions_match_xla(length, taps, stride):
    signal = draw_normal(length, 5, 3)
    kernel = draw_normal(taps, 3, 4)
    expected = jax.lax.conv_general_dilated(
        signal, kernel, [stride], [(taps // 2, taps // 2)], dimension_numbers=("WNC", "WIO", "WNC")
    )
    single_product = jax.jit(layers.convolve, static_argnums=2)(signal, np.vstack(kernel), stride)
    by_tap = jax.jit(layers.convolve_by_tap, static_argnums=2)(signal, list(kernel), stride)
    np.testing.assert_allclose(single_product, expected, atol=1e-5)
    np.testing.assert_allclose(by_tap, expected, atol=1e-5)


def test_max_pooling_matches_xla():
    signal = draw_normal(8, 5, 3) - 2
    expected = jax.lax.reduce_window(
        signal, -np.inf, jax.lax.max, (3, 1, 1), (2, 1, 1), [(1, 1), (0, 0), (0, 0)]
    )
    np.testing.assert_array_equal(jax.jit(layers.apply_max_pool)(signal), expected)


@pytest.mark.parametrize(("size", "expected"), [(2, [2, 8]), (3, [2, 4, 8]), (8, [1, 1, 3, 3, 5, 5, 11, 11])])
def test_average_pooling_supports_any_output_size(size, expected):
    np.testing.assert_allclose(layers.apply_average_pool(np.array([[1.0, 3, 5, 11]]), size), [expected])


def test_batch_norm_value_and_gradient_match_the_formula():
    signal = 3 + 2 * draw_normal(4, 6, 3)
    affine = draw_normal(2, 3)
    upstream = draw_normal(4, 6, 3, seed=1)

    def compute_reference_loss(signal, affine):
        standardized = (signal - signal.mean(axis=(0, 1))) / jnp.sqrt(signal.var(axis=(0, 1)) + 1e-5)
        return (upstream * (standardized * affine[0] + affine[1])).sum()

    def compute_layer_loss(signal, affine):
        return (upstream * layers.apply_batch_norm(signal, affine, None)[0]).sum()

    actual, expected = (
        jax.jit(jax.value_and_grad(loss, (0, 1)))(signal, affine)
        for loss in (compute_layer_loss, compute_reference_loss)
    )
    for actual_leaf, expected_leaf in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(actual_leaf, expected_leaf, atol=2e-5)


def test_bilstm_matches_two_full_cells_run_for_one_step():
    inputs = draw_normal(5, 6)
    kernel = draw_normal(6, 3, 2, 4)
    bias = draw_normal(3, 2, 4)
    directions = []
    for direction in range(2):
        hidden = cell = np.zeros((5, 4))
        input_gate, candidate, output_gate = (
            inputs @ kernel[:, gate, direction]
            + hidden @ draw_normal(4, 4, seed=gate)
            + bias[gate, direction]
            for gate in range(3)
        )
        cell = expit(inputs @ draw_normal(6, 4)) * cell + expit(input_gate) * np.tanh(candidate)
        directions.append(expit(output_gate) * np.tanh(cell))
    actual = jax.jit(layers.apply_bilstm)(inputs, {"kernel": kernel.reshape(6, -1), "bias": bias.ravel()})
    np.testing.assert_allclose(actual, np.hstack(directions), atol=1e-6)
