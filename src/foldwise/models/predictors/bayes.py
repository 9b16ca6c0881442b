"""Naive Bayes: a density for each class and column."""

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.moments import iter_block_slices
from foldwise.core.storage import Serializable, require, require_indices, require_shape
from foldwise.models.predictors.base import Predictor
from foldwise.models.predictors.links import SOFTMAX_LINK, Link


class Density(Serializable):
    """A Gaussian mixture per feature. With several centres it is a kernel estimate on training values."""

    centres: Floats  # (n_components, n_features)
    weights: Floats
    variance: Floats


class NaiveBayesPredictor(Predictor, tag="bayes", rename={"log_class_priors": "log_shares"}):
    columns: Ints
    log_class_priors: Floats
    densities: list[Density]  # one per class

    @property
    def link(self) -> Link:
        return SOFTMAX_LINK

    def compute_scores(self, values: Floats) -> Floats:
        """Return each class's log joint likelihood, up to a constant."""
        scores = np.tile(self.log_class_priors, (len(values), 1))
        for class_index, density in enumerate(self.densities):
            for rows in iter_block_slices(len(values), density.centres.size):
                log_densities = (values[rows, None, self.columns] - density.centres) ** 2 / (
                    -2 * density.variance
                )
                log_densities += np.log(density.weights)[:, None] - np.log(density.variance) / 2
                maximum = log_densities.max(axis=1, keepdims=True)
                scores[rows, class_index] += (
                    maximum[:, 0] + np.log(np.exp(log_densities - maximum).sum(axis=1))
                ).sum(axis=1)
        return scores

    def validate(self, n_features: int) -> int:
        require_shape((len(self.densities),), self.log_class_priors)
        for density in self.densities:
            require_shape((require_indices(self.columns, n_features),), density.variance)
            require_shape((*density.weights.shape, len(self.columns)), density.centres)
            require(
                density.weights.min() > 0, f"Density weights must be positive, got {density.weights.min()}"
            )
            require(
                (density.variance > 0).all(),
                f"Density variances must be positive, got {density.variance.min(initial=np.inf)}",
            )
        return len(self.densities)

    @property
    def has_training_rows(self) -> bool:
        return any(len(density.centres) > 1 for density in self.densities)
