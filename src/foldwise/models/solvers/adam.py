"""The network training loop: Adam on shuffled batches, with early stopping that restores the best epoch.

Compiled code depends only on the shapes of the weights and of a batch. It is independent of row counts,
learning rates, dropout and seeds, so folds and searches reuse it.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.special import log_softmax

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.errors import FoldwiseError
from foldwise.models.predictors.architectures.forward import (
    COMPILER_OPTIONS,
    apply_layout,
    compute_raw_outputs,
    flatten_tree,
    forward_pass,
)
from foldwise.models.predictors.architectures.layers import SEQUENCE_LENGTH, Architecture, PyTree
from foldwise.models.predictors.network import TrainedNetwork

ADAM = optax.scale_by_adam()
WEIGHT_DECAY = 0.01
MOMENT_UPDATE_RATE = 0.25  # a small cohort has two steps an epoch, so running moments must follow quickly
INITIAL_GAIN = 0.001
# Outputs are padded to a multiple of this, so that a fold that lacks a class causes no recompilation.
OUTPUT_PADDING_MULTIPLE = 8


@dataclass(frozen=True)
class TrainingConfig:
    architecture: Architecture
    width: int
    max_epochs: int
    patience: int
    learning_rate: float
    dropout: float
    noise: float
    batch_size: int


@dataclass(frozen=True)
class Batch:
    values: Floats
    targets: Floats  # one-hot
    weights: Floats

    def __getitem__(self, indices: Ints | Mask) -> Batch:
        return Batch(self.values[indices], self.targets[indices], self.weights[indices])


@partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options=COMPILER_OPTIONS)
def train_step(
    architecture: Architecture, state: PyTree, batch: PyTree, learning_rate: Array
) -> tuple[PyTree, Array]:
    """Take one optimiser step. Return the new state, and the outputs from before the update."""
    weights, moments, adam_state = state
    inputs, targets, row_weights, class_mask, masks = batch

    def compute_loss(weights: PyTree) -> tuple[Array, PyTree]:
        outputs, batch_moments = forward_pass(architecture, weights, None, inputs, masks)
        if architecture.uses_squared_error:
            losses = (outputs - targets) ** 2 @ class_mask / class_mask.sum()
        else:
            losses = optax.softmax_cross_entropy(outputs - 1e9 * (1 - class_mask), targets)
        return (losses * row_weights).mean(), (outputs, batch_moments)

    gradients, (outputs, batch_moments) = jax.grad(compute_loss, has_aux=True)(weights)
    updates, adam_state = ADAM.update(gradients, adam_state)
    weights = jax.tree.map(
        lambda weight, update: weight - learning_rate * (update + WEIGHT_DECAY * weight), weights, updates
    )
    moments = optax.incremental_update(
        batch_moments, moments, jnp.maximum(1 / adam_state.count, MOMENT_UPDATE_RATE)
    )
    return (weights, moments, adam_state), outputs


def _count_padded_outputs(n_classes: int) -> int:
    return n_classes + -n_classes % OUTPUT_PADDING_MULTIPLE


def init_state(config: TrainingConfig, channels: int, n_classes: int, rng: np.random.Generator) -> PyTree:
    """Return the initial weights, normalisation moments and Adam state."""
    weights, moments = config.architecture.initialize(
        rng, config.width, channels, _count_padded_outputs(n_classes)
    )
    weights["gains"] = np.full((SEQUENCE_LENGTH, channels), INITIAL_GAIN, np.float32)
    # Optax's own `init` would compile a kernel for every shape of weight.
    first_moment, second_moment = (jax.tree.map(np.zeros_like, weights) for _ in range(2))
    return jax.device_put(
        (weights, moments, optax.ScaleByAdamState(np.zeros((), np.int32), first_moment, second_moment))
    )


def make_batch(config: TrainingConfig, rows: Batch, layout: Ints, rng: np.random.Generator) -> PyTree:
    """Return noisy inputs, targets, row weights, the mask of non-padding outputs, and dropout masks."""
    inputs = apply_layout(rows.values, layout)
    inputs += (rng.random(inputs.shape, np.float32) - 0.5) * np.float32(config.noise * 12**0.5)
    n_rows, n_classes = rows.targets.shape
    padding_matrix = np.eye(n_classes, _count_padded_outputs(n_classes))
    draws = rng.random((2, n_rows, config.architecture.count_dropout_units(config.width)), np.float32)
    masks = (draws >= config.dropout) / (1 - config.dropout)
    parts = inputs, rows.targets @ padding_matrix, rows.weights, padding_matrix.sum(axis=0), masks
    return [part.astype(np.float32, copy=False) for part in parts]


def _compute_metrics(
    architecture: Architecture, outputs: Floats, targets: Floats, weights: Floats
) -> list[float]:
    """Return the weighted loss and the unweighted accuracy."""
    outputs = outputs[:, : targets.shape[1]]
    if architecture.uses_squared_error:
        losses = ((outputs - targets) ** 2).mean(axis=1)
    else:
        losses = -(log_softmax(outputs, axis=1) * targets).sum(axis=1)
    is_correct = outputs.argmax(axis=1) == targets.argmax(axis=1)
    return [float(np.average(losses, weights=weights)), float(is_correct.mean())]


def train_network(
    config: TrainingConfig, rows: Batch, validation: Batch, layout: Ints, rng: np.random.Generator
) -> tuple[TrainedNetwork, Floats]:
    """Train one network on `rows`, stopping early on `validation`.

    Returns:
        The network at its lowest validation loss, and the history, shape (n_epochs, 4): training loss,
        training accuracy, validation loss and validation accuracy.
    """
    architecture = config.architecture
    n_rows, n_classes = rows.targets.shape
    state = init_state(config, layout.shape[1], n_classes, rng)
    history: list[list[float]] = []
    best_state = None
    best_loss = np.inf
    best_epoch = 0
    for epoch in range(config.max_epochs):
        # The last batch wraps around to the start of the order, so that all batches have the same shape.
        order = np.resize(rng.permutation(n_rows), n_rows + -n_rows % config.batch_size)
        outputs = []
        for indices in order.reshape(-1, config.batch_size):
            batch = make_batch(config, rows[indices], layout, rng)
            state, output = train_step(architecture, state, batch, np.float32(config.learning_rate))
            outputs.append(np.array(output, dtype=np.float64))
        validation_outputs = compute_raw_outputs(architecture, state, layout, validation.values)
        if not np.isfinite(validation_outputs).all():
            break
        training_metrics = _compute_metrics(
            architecture, np.concatenate(outputs), rows.targets[order], rows.weights[order]
        )
        loss, accuracy = _compute_metrics(
            architecture, validation_outputs, validation.targets, validation.weights
        )
        history.append([*training_metrics, loss, accuracy])
        if loss < best_loss:
            best_state = jax.tree.map(np.array, state[:2])
            best_loss = loss
            best_epoch = epoch
        elif epoch - best_epoch >= config.patience:
            break
    if best_state is None:
        raise FoldwiseError(
            f"The network diverged in the first epoch. Lower its learning_rate, {config.learning_rate}."
        )
    return TrainedNetwork(
        layout, flatten_tree({"weights": best_state[0], "moments": best_state[1]})
    ), np.array(history)
