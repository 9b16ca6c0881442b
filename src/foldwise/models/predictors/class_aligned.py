"""Aligns a predictor's classes with the full set of classes of a label."""

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.storage import Serializable, require, require_indices
from foldwise.models.predictors.bayes import NaiveBayesPredictor
from foldwise.models.predictors.kernel import KernelPredictor, NeighborsPredictor
from foldwise.models.predictors.linear import LinearPredictor, MLPPredictor
from foldwise.models.predictors.network import NetworkPredictor
from foldwise.models.predictors.trees import TreePredictor

MAX_COLUMNS = 1000


class ClassAlignedPredictor(
    Serializable,
    tag="Spread",
    rename={"predictor": "function", "class_indices": "present", "class_count": "size"},
):
    """Wraps a predictor so that classes absent from its training rows get probability zero.

    Attributes:
        predictor: The fitted predictor, or None if the training rows had only one class.
        class_indices: The output column of each of the predictor's classes.
        class_count: The number of output columns.
    """

    predictor: (
        LinearPredictor
        | MLPPredictor
        | TreePredictor
        | KernelPredictor
        | NeighborsPredictor
        | NaiveBayesPredictor
        | NetworkPredictor
        | None
    )
    class_indices: Ints
    class_count: int

    def compute_probabilities(self, values: Floats) -> Floats:
        if self.predictor is None:
            return self.expand_classes(np.ones((len(values), 1)))
        return self.expand_classes(self.predictor.compute_probabilities(values))

    def expand_classes(self, probabilities: Floats) -> Floats:
        expanded = np.zeros((len(probabilities), self.class_count))
        expanded[:, self.class_indices] = probabilities
        return expanded

    def validate(self, n_features: int) -> int:
        n_classes = 1 if self.predictor is None else self.predictor.validate(n_features)
        index_count = require_indices(self.class_indices, self.class_count)
        require(index_count == n_classes, f"Expected {n_classes} class_indices, got {index_count}")
        require(
            self.class_count <= MAX_COLUMNS,
            f"class_count must be at most {MAX_COLUMNS}, got {self.class_count}",
        )
        return self.class_count
