"""Linear and multi-layer perceptron predictors."""

import numpy as np

from foldwise.core.arrays import Floats
from foldwise.core.storage import require_shape
from foldwise.models.predictors.base import Predictor, count_classes
from foldwise.models.predictors.links import LOGIT_LINK, Link


class LinearPredictor(Predictor, tag="linear"):
    """An affine function of the features.

    Attributes:
        coef: Shape (n_classes, n_features), or (1, n_features) for two classes.
        intercept: One entry per row of `coef`.
    """

    coef: Floats
    intercept: Floats

    @property
    def link(self) -> Link:
        return LOGIT_LINK

    def compute_scores(self, values: Floats) -> Floats:
        return values @ self.coef.T + self.intercept

    def validate(self, n_features: int) -> int:
        require_shape((len(self.coef), n_features), self.coef)
        require_shape((len(self.coef),), self.intercept)
        return count_classes(len(self.coef))


class MLPPredictor(Predictor, tag="perceptron"):
    """Linear layers with ReLU between them."""

    layers: list[LinearPredictor]

    @property
    def link(self) -> Link:
        return LOGIT_LINK

    def compute_scores(self, values: Floats) -> Floats:
        for layer in self.layers[:-1]:
            values = np.maximum(layer.compute_scores(values), 0)
        return self.layers[-1].compute_scores(values)

    def validate(self, n_features: int) -> int:
        layer_sizes = [n_features, *(len(layer.coef) for layer in self.layers)]
        class_counts = [
            layer.validate(input_size) for layer, input_size in zip(self.layers, layer_sizes, strict=False)
        ]
        return class_counts[-1]
