"""QFPI-VNC: drop outlying training rows, keep the most concordant features, fit an SVM with centroids."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from foldwise.core.parameters import BOOLEAN, NONE, POSITIVE_INTEGER
from foldwise.models.base import TrainingSet
from foldwise.models.predictors.linear import LinearPredictor
from foldwise.models.svm_centroid import CentroidSVM
from foldwise.steps.concordance import ConcordanceRanker
from foldwise.steps.outliers import OutlierFilter


class QfpiVnc(CentroidSVM):
    """Outlier filtering, concordance feature selection and a `CentroidSVM`, which takes the other parameters.

    Args:
        filter_outliers: Whether to drop outlying training rows. New rows are always scored.
        n_features: The number of features to keep, or None for all.
        centroid_weight: The weight of the nearest-centroid model; 0 disables it.

    Attributes:
        n_outliers_: The number of training rows dropped.
        selected_features_: The indices of the features in use.
    """

    parameter_rules: ClassVar = CentroidSVM.parameter_rules | {
        "filter_outliers": BOOLEAN,
        "n_features": POSITIVE_INTEGER | NONE,
    }

    def __init__(
        self,
        filter_outliers: bool = True,
        n_features: int | None = 24,
        centroid_weight: float = 0.5,
        C: float = 1.0,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: int | None = None,
    ) -> None:
        super().__init__(C, centroid_weight, tol, max_iter, random_state)
        self.filter_outliers = filter_outliers
        self.n_features = n_features

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        n_rows, n_columns = training.values.shape
        if self.filter_outliers:
            inliers = OutlierFilter(self.random_state).fit(training.values, training.classes).inliers_
            training = training.take(inliers)
        selected_features = np.arange(n_columns)
        if self.n_features is not None:
            ranker = ConcordanceRanker(self.n_features).fit(
                training.values, training.classes, training.weights
            )
            selected_features = selected_features[ranker.get_support()]
            training = replace(training, values=ranker.transform(training.values))
        super()._fit_path(models, training)
        for model in models:
            coef = np.zeros((len(model.coef_), n_columns))
            coef[:, selected_features] = model.coef_
            model.predictor_ = LinearPredictor(coef, model.intercept_)
            model.selected_features_ = selected_features
            model.n_outliers_ = n_rows - len(training.values)
