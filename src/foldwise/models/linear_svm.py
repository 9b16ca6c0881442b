"""A one-vs-rest linear support vector machine."""

from typing import Self

import numpy as np
from sklearn.svm import LinearSVC

from foldwise.models.base import GridStyle, Hyperparameters, TrainingSet
from foldwise.models.held_out import calibrate_linear, compute_out_of_fold_scores
from foldwise.models.linear import RidgeModel
from foldwise.models.predictors.linear import LinearPredictor

# With this many patients per feature, in-sample scores are close enough to held-out ones to calibrate on.
MIN_PATIENTS_PER_FEATURE = 50


class LinearSVM(RidgeModel):
    """scikit-learn's `LinearSVC`. See `RidgeModel` for parameters.

    Calibration scales all scores by one fitted factor, so the most probable class is the SVM's prediction.
    """

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            return [{"C": 1.0}]
        return [{"C": C} for C in ((0.001, 0.01, 0.1, 1.0) if n_rows < 5000 else (0.01, 1.0))]

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        values = training.values
        centre = training.values.mean(axis=0)

        def fit_svm(C: float, subset: TrainingSet) -> LinearPredictor:
            # liblinear penalises the intercept as an extra column. Scaling that column up makes its penalty
            # negligible.
            solver = LinearSVC(C=C, dual=False, tol=self.tol, max_iter=self.max_iter, intercept_scaling=10)
            solver.fit(subset.values - centre, subset.classes, subset.weights)
            return LinearPredictor(solver.coef_, solver.intercept_ - solver.coef_ @ centre)

        def fit_calibrated(C: float) -> LinearPredictor:
            linear = fit_svm(C, training)
            scores = linear.compute_scores(values)
            if len(np.unique(training.groups)) < MIN_PATIENTS_PER_FEATURE * values.shape[1]:
                scores = compute_out_of_fold_scores(
                    training, scores, lambda mask: fit_svm(C, training.take(mask)).compute_scores(values)
                )
            return calibrate_linear(linear, scores, training, fit_biases=False)

        for model in models:
            model.predictor_ = fit_calibrated(model.C)
