"""A support vector machine with a radial kernel."""

from dataclasses import replace
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import SVC

from foldwise.core.arrays import Floats, Mask
from foldwise.core.parameters import POSITIVE, POSITIVE_INTEGER, define_estimator, make_choice_constraint
from foldwise.models.base import GridStyle, Hyperparameters, PathModel, TrainingSet
from foldwise.models.export import get_pairwise_coefficients
from foldwise.models.held_out import calibrate_linear, compute_out_of_fold_scores
from foldwise.models.predictors.kernel import KernelPredictor, compute_rbf_kernel, compute_squared_distances
from foldwise.models.predictors.linear import LinearPredictor


@define_estimator
class RadialSVM(PathModel):
    """An SVM with the kernel exp(-gamma * squared distance).

    Args:
        C: The inverse penalty strength.
        gamma: A positive number, "scale" (1 / total variance) or "sigest" (kernlab's estimate).
        exact_rows: Up to this many rows, libsvm fits one SVM per pair of classes. Its time and memory are
            quadratic in the rows, so larger tables use a Nystroem approximation, with one least-squares SVM
            per class (Suykens and Vandewalle 1999).
        n_components: The number of landmark rows in the Nystroem approximation.
        random_state: The seed for choosing the landmarks.
    """

    path_parameters = ("C",)
    parameter_rules: ClassVar = {
        "C": POSITIVE,
        "gamma": POSITIVE | make_choice_constraint("scale", "sigest"),
        "exact_rows": POSITIVE_INTEGER,
        "n_components": POSITIVE_INTEGER,
    }

    C: float = 1.0
    gamma: float | str = "scale"
    exact_rows: int = 2000
    n_components: int = 200
    random_state: int | None = None

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            return [{"C": C, "gamma": "sigest"} for C in (0.25, 0.5, 1.0)]
        return [{"C": C} for C in ((0.25, 1.0, 4.0, 16.0) if n_rows <= self.exact_rows else (0.2, 4.0))]

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        values = training.values
        is_exact = len(values) <= self.exact_rows
        rng = np.random.default_rng(self.random_state)
        landmarks = values if is_exact else values[rng.permutation(len(values))[: self.n_components]]
        distances = compute_squared_distances(landmarks, landmarks)
        gamma = self._resolve_gamma(values, distances)
        kernel = np.exp(-gamma * distances)
        if is_exact:
            for model in models:
                linear = _fit_pairwise_svms(kernel, training, model.C)
                support_mask = linear.coef.any(axis=0)
                model.predictor_ = KernelPredictor(
                    values[support_mask],
                    gamma,
                    LinearPredictor(linear.coef[:, support_mask], linear.intercept),
                    is_pairwise=True,
                )
            return
        eigenvalues, eigenvectors = np.linalg.eigh(kernel)
        component_mask = eigenvalues > eigenvalues[-1] * 1e-8
        whitening = eigenvectors[:, component_mask] / np.sqrt(eigenvalues[component_mask])
        features = compute_rbf_kernel(values, landmarks, gamma) @ whitening
        for model in models:
            solver = RidgeClassifier(alpha=1 / (2 * model.C)).fit(
                features, training.classes, training.weights
            )
            linear = LinearPredictor(np.atleast_2d(solver.coef_), solver.intercept_)
            # With at least ten rows per coefficient, in-sample scores are adequate for calibration.
            linear = calibrate_linear(linear, linear.compute_scores(features), training, fit_biases=True)
            model.predictor_ = KernelPredictor(
                landmarks,
                gamma,
                LinearPredictor(linear.coef @ whitening.T, linear.intercept),
                is_pairwise=False,
            )

    def _resolve_gamma(self, values: Floats, distances: Floats) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "sigest":
            # kernlab's estimate as caret uses it, from all row pairs instead of a sample.
            nonzero_distances = distances[distances > 1e-10 * distances.max()]
            if len(nonzero_distances):
                return float(np.mean(1 / np.quantile(nonzero_distances, [0.1, 0.9])))
        return 1 / float(values.var(axis=0).sum() or 1)


def _fit_pairwise_svms(kernel: Floats, training: TrainingSet, C: float) -> LinearPredictor:
    """Fit a predictor that maps rows of `kernel` to the calibrated log-odds of each pair of classes."""
    classes = training.classes
    pairs = np.array(list(combinations(range(training.n_classes), 2)))
    pair_masks = (classes[:, None, None] == pairs).any(axis=2)

    def fit_standardized(train_mask: Mask) -> LinearPredictor:
        with config_context(skip_parameter_validation=True):
            solver = SVC(C=C, kernel="precomputed").fit(
                kernel[np.ix_(train_mask, train_mask)], classes[train_mask], training.weights[train_mask]
            )
        coef = np.zeros((len(pairs), len(kernel)))
        coef[:, np.flatnonzero(train_mask)[solver.support_]] = get_pairwise_coefficients(solver)
        # Fewer rows give smaller scores and another intercept, so each fit's scores are standardised.
        scores = kernel @ coef.T
        mean = scores.mean(axis=0, where=pair_masks)
        std = np.maximum(scores.std(axis=0, where=pair_masks), 1e-9)
        return LinearPredictor(coef / std[:, None], -mean / std)

    linear = fit_standardized(np.ones(len(kernel), dtype=bool))
    scores = compute_out_of_fold_scores(
        training,
        linear.compute_scores(kernel),
        lambda train_mask: fit_standardized(train_mask).compute_scores(kernel),
    )
    pair_predictors = []
    for pair_index, (first_class, _) in enumerate(pairs):
        pair_training = training.take(pair_masks[:, pair_index])
        uncalibrated = LinearPredictor(linear.coef[[pair_index]], linear.intercept[[pair_index]])
        pair_predictors.append(
            calibrate_linear(
                uncalibrated,
                scores[pair_masks[:, pair_index], pair_index, None],
                replace(pair_training, classes=(pair_training.classes == first_class).astype(int)),
                fit_biases=True,
            )
        )
    return LinearPredictor(
        np.vstack([predictor.coef for predictor in pair_predictors]),
        np.hstack([predictor.intercept for predictor in pair_predictors]),
    )
