"""Naive Bayes with scikit-learn's normal densities, or with kernel densities as caret tunes them."""

from typing import ClassVar

import numpy as np
from sklearn.naive_bayes import GaussianNB

from foldwise.core.arrays import Floats
from foldwise.core.parameters import BOOLEAN, POSITIVE, define_estimator
from foldwise.models.base import GridStyle, Hyperparameters, Model, TrainingSet
from foldwise.models.predictors.bayes import Density, NaiveBayesPredictor

MAX_KERNELS = 128  # a class with more rows is summarised by this many quantiles


@define_estimator
class NaiveBayes(Model):
    """Naive Bayes with Gaussian or kernel densities.

    Args:
        kernel: Whether to use kernel density estimates instead of one Gaussian per class and feature.
        var_smoothing: The fraction of a feature's variance added to each class's, so that none is zero.
        random_state: Unused, since the fit is deterministic.
    """

    parameter_rules: ClassVar = {"kernel": BOOLEAN, "var_smoothing": POSITIVE}

    kernel: bool = False
    var_smoothing: float = 0.01
    random_state: int | None = None

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            return [{"kernel": kernel, "var_smoothing": 1e-9} for kernel in (False, True)]
        return [{"var_smoothing": fraction} for fraction in (1.0, 0.1, 0.01)]

    def _fit(self, training: TrainingSet) -> None:
        varying_columns = np.flatnonzero(np.ptp(training.values, axis=0))
        values = training.values[:, varying_columns]
        weights = training.weights
        added_variance = self.var_smoothing * _compute_weighted_variance(values, weights)
        if self.kernel or not len(varying_columns):
            class_masks = (training.classes == class_index for class_index in range(training.n_classes))
            mixtures = [_fit_kernel_density(values[mask], weights[mask]) for mask in class_masks]
        else:
            solver = GaussianNB(var_smoothing=0).fit(values, training.classes, weights)
            mixtures = [
                (mean[None], np.ones(1), class_variance)
                for mean, class_variance in zip(solver.theta_, solver.var_, strict=True)
            ]
        densities = [
            Density(centres, mixture_weights, variance + added_variance)
            for centres, mixture_weights, variance in mixtures
        ]
        self.predictor_ = NaiveBayesPredictor(varying_columns, np.log(training.class_priors), densities)


def _compute_weighted_variance(values: Floats, weights: Floats) -> Floats:
    return weights @ (values - weights @ values / weights.sum()) ** 2 / weights.sum()


def _fit_kernel_density(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return kernel centres, weights and variances. The bandwidth is Silverman's rule (R's `bw.nrd0`)."""
    n_rows = len(values)
    std = np.sqrt(_compute_weighted_variance(values, weights) * n_rows / max(n_rows - 1, 1))
    robust_std = np.subtract(*np.quantile(values, [0.75, 0.25], axis=0)) / 1.34
    bandwidth = 0.9 * np.where(robust_std > 0, np.minimum(std, robust_std), std) * n_rows**-0.2
    if n_rows > MAX_KERNELS:
        levels = (np.arange(MAX_KERNELS) + 0.5) / MAX_KERNELS
        values = np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")
        weights = np.ones(MAX_KERNELS)
    return values, weights / weights.sum(), bandwidth**2
