"""The nearest-centroid classifier."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from foldwise.core.arrays import Floats
from foldwise.core.parameters import BOOLEAN, define_estimator
from foldwise.models.base import GridStyle, Hyperparameters, TrainingSet
from foldwise.models.held_out import calibrate_linear, compute_out_of_fold_scores
from foldwise.models.linear import LinearModel
from foldwise.models.predictors.linear import LinearPredictor
from foldwise.steps.inputs import build_class_indicators


@define_estimator
class NearestCentroid(LinearModel):
    """Probabilities decay with the squared Euclidean distance, at a rate calibrated on held-out rows.

    Args:
        priors: Whether to multiply probabilities by the weighted class priors. If false, they are equal, so
            sample weights move a centroid within its class but do not favour that class.
        random_state: Unused, since the fit is deterministic.
    """

    path_parameters = ("priors",)
    parameter_rules: ClassVar = {"priors": BOOLEAN}

    priors: bool = False
    random_state: int | None = None

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        return [{"priors": False}] if style == "caret" else [{"priors": True}, {"priors": False}]

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        values = training.values
        linear = _fit_centroid_scores(training)
        scores = compute_out_of_fold_scores(
            training,
            linear.compute_scores(values),
            lambda mask: _fit_centroid_scores(training.take(mask)).compute_scores(values),
        )
        balanced = replace(training, weights=training.weights / training.class_priors[training.classes])
        linear = calibrate_linear(linear, scores, balanced, fit_biases=False)
        log_priors = _compute_contrasts(np.log(training.class_priors))
        for model in models:
            intercept = linear.intercept + log_priors if model.priors else linear.intercept
            model.predictor_ = LinearPredictor(linear.coef, intercept)


def _fit_centroid_scores(training: TrainingSet) -> LinearPredictor:
    """Score by minus half the squared distance to each centroid, omitting the term common to all classes."""
    class_weights = build_class_indicators(training.classes) * training.weights
    centroids = class_weights @ training.values / class_weights.sum(axis=1, keepdims=True)
    return LinearPredictor(_compute_contrasts(centroids), _compute_contrasts(-(centroids**2).sum(axis=1) / 2))


def _compute_contrasts(by_class: Floats) -> Floats:
    """Return the second class minus the first for two classes, and otherwise centre over the classes."""
    return np.diff(by_class, axis=0) if len(by_class) == 2 else by_class - by_class.mean(axis=0)
