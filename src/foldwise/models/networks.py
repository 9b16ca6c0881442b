"""The three deep networks as estimators."""

from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace

from foldwise.core.arrays import Ints
from foldwise.core.parameters import (
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    POSITIVE_INTEGER,
    Constraint,
    define_estimator,
    make_integer_constraint,
    make_number_constraint,
)
from foldwise.models.base import Model, TrainingSet
from foldwise.models.held_out import NO_FOLD, assign_validation_folds
from foldwise.models.predictors.architectures.forward import ARCHITECTURES
from foldwise.models.predictors.architectures.layers import SEQUENCE_LENGTH
from foldwise.models.predictors.network import NetworkPredictor
from foldwise.models.solvers.adam import Batch, TrainingConfig, train_network

CURVE_NAMES = ("training loss", "training accuracy", "validation loss", "validation accuracy")
VALIDATION_FOLDS = 5
RIDGE_PENALTY = 0.1
MIN_CHANNELS = 4


def build_input_layout(n_features: int, rng: np.random.Generator) -> Ints:
    """Return the feature index at each input position, shape (positions, channels).

    The features appear once in order, then in random permutations until the input is full. Any feature count
    up to 256 thus has the same shape, and needs no padding.
    """
    channels = max(MIN_CHANNELS, 1 << ((n_features - 1) // SEQUENCE_LENGTH).bit_length())
    repeats = [rng.permutation(n_features) for _ in range(SEQUENCE_LENGTH * channels // n_features)]
    return (
        np.concatenate([np.arange(n_features), *repeats])[: SEQUENCE_LENGTH * channels]
        .reshape(channels, SEQUENCE_LENGTH)
        .T
    )


def build_weighted_batch(training: TrainingSet) -> Batch:
    weights = training.weights / training.weights.mean()
    return Batch(training.values, np.eye(training.n_classes)[training.classes], weights)


@define_estimator
class NetworkModel(Model):
    """A network trained on four fifths of the rows, with early stopping on the remainder.

    Args:
        width: The number of filters in the first convolution.
        max_epochs: The maximum number of epochs.
        patience: Epochs without improvement before early stopping. None means 30 or, on a large table, about
            1,000 steps and at least 3 epochs.
        learning_rate: Adam's learning rate.
        dropout: The dropout rate.
        noise: The standard deviation of the noise added to training inputs, which should be standardised.
            None means 2 * sqrt(n_features / n_rows), and at most 1.
        batch_size: Rows per step.
        random_state: The seed for splits, layouts, initial weights and batches.

    Attributes:
        curves_: The first network's per-epoch losses and accuracies, keyed by `CURVE_NAMES`.
    """

    architecture: ClassVar[Any]  # a key of `ARCHITECTURES`
    parameter_rules: ClassVar[dict[str, Constraint]] = {
        "width": make_integer_constraint(1, 128),
        "max_epochs": POSITIVE_INTEGER,
        "patience": POSITIVE_INTEGER | NONE,
        "learning_rate": POSITIVE,
        "dropout": make_number_constraint("a fraction from 0 and below 1", lambda value: 0 <= value < 1),
        "noise": NON_NEGATIVE | NONE,
        "batch_size": make_integer_constraint(2, 4096),
    }

    width: int = 8
    max_epochs: int = 300
    patience: int | None = None
    learning_rate: float = 0.003
    dropout: float = 0.2
    noise: float | None = None
    batch_size: int = 50
    random_state: int | None = None

    def _fit(self, training: TrainingSet) -> None:
        self.predictor_ = self._train_members(training, 1)[0]

    def _build_training_config(self, n_rows: int, n_features: int) -> TrainingConfig:
        return TrainingConfig(
            ARCHITECTURES[self.architecture],
            self.width,
            self.max_epochs,
            self.patience or int(np.clip(1000 * self.batch_size // n_rows, 3, 30)),
            self.learning_rate,
            self.dropout,
            min(1, 2 * (n_features / n_rows) ** 0.5) if self.noise is None else self.noise,
            self.batch_size,
        )

    def _train_members(self, training: TrainingSet, max_members: int) -> tuple[NetworkPredictor, Ints]:
        """Train up to `max_members` networks, each with a different validation fold.

        Returns:
            The ensemble, and per row the index of the member that held it out, or `NO_FOLD`.
        """
        config = self._build_training_config(*training.values.shape)
        rng = np.random.default_rng(self.random_state)
        folds = assign_validation_folds(training, max_members if max_members > 1 else VALIDATION_FOLDS, rng)
        batch = build_weighted_batch(training)
        members = []
        member_indices = np.full(len(folds), NO_FOLD)
        validation_masks = [folds == fold for fold in np.unique(folds[folds != NO_FOLD])[:max_members]]
        # With one group per class nothing can be held out, so one network validates on its training rows.
        for index, validation_mask in enumerate(validation_masks or [np.zeros(len(folds), bool)]):
            layout = build_input_layout(training.values.shape[1], rng)
            member, history = train_network(
                config,
                batch[~validation_mask],
                batch[validation_mask] if validation_mask.any() else batch,
                layout,
                rng,
            )
            members.append(member)
            member_indices[validation_mask] = index
            if index == 0:
                self.curves_: dict[str, list[float]] = dict(zip(CURVE_NAMES, history.T.tolist(), strict=True))
        return NetworkPredictor(self.architecture, members, training.n_classes), member_indices


class ConvolutionalNetwork(NetworkModel):
    """`width` is the first convolution's number of filters."""

    architecture = "cnn"


class AlexNet(NetworkModel):
    """`width=64` gives the usual 64, 192, 384, 256 and 256 filters, and dense layers of 4,096."""

    architecture = "alexnet"


@define_estimator
class ResNetBiLSTM(NetworkModel):
    """Stacked by linear regression. `width=64` is the full ResNet-34; `stack=1` is one network alone."""

    architecture = "resnet_bilstm"
    parameter_rules: ClassVar[dict[str, Constraint]] = NetworkModel.parameter_rules | {
        "stack": make_integer_constraint(1, 100)
    }

    stack: int = 5

    def _fit(self, training: TrainingSet) -> None:
        network, member_indices = self._train_members(training, self.stack)
        regression = np.eye(training.n_classes + 1, training.n_classes)
        if self.stack > 1:
            outputs = np.empty((len(member_indices), training.n_classes))
            for index in np.unique(member_indices):
                predictor = (
                    network if index == NO_FOLD else replace(network, members=[network.members[index]])
                )
                outputs[member_indices == index] = predictor.compute_outputs(
                    training.values[member_indices == index]
                )
            # Outputs sum to about one and so are collinear. A small ridge penalty towards the identity
            # stabilises the fit.
            design = np.column_stack([outputs, np.ones(len(outputs))])
            batch = build_weighted_batch(training)
            weighted_design = design.T * batch.weights
            gram = weighted_design @ design + RIDGE_PENALTY * np.eye(len(weighted_design))
            regression += np.linalg.solve(gram, weighted_design @ (batch.targets - outputs))
        self.predictor_ = replace(network, regression=regression)
