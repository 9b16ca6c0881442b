"""Probability calibration of class scores."""

import numpy as np
from scipy.optimize import minimize

from foldwise.core.arrays import Floats, Ints


def fit_calibration(
    scores: Floats,
    classes: Ints,
    groups: Ints,
    weights: Floats,
    slopes: tuple[float, float] = (0.05, 100),
    fit_intercept: bool = True,
) -> tuple[float, Floats]:
    """Fit softmax(slope * scores + intercepts) to held-out scores.

    Targets are smoothed as in Platt (1999), so that a few separable patients do not give probabilities
    of 0 or 1.

    Args:
        scores: Held-out scores, shape (n_samples, n_classes).
        classes: Class codes, shape (n_samples,).
        groups: Patient codes, shape (n_samples,).
        weights: Sample weights, shape (n_samples,).
        slopes: Bounds of the slope. It is positive, since a score below chance on few rows is noise.
        fit_intercept: If false, the intercepts are fixed at zero.

    Returns:
        The slope, and the intercepts of shape (n_classes,).
    """
    class_count = scores.shape[1]
    patient_class_pairs = np.unique(groups.astype(np.int64) * class_count + classes)
    patient_counts = np.bincount(patient_class_pairs % class_count, minlength=class_count)
    one_hot = np.eye(class_count)[classes]
    smoothing = 1 / (patient_counts[classes, None] + 2)
    other_classes = (1 - one_hot) * (patient_counts > 0)
    other_class_counts = np.maximum(other_classes.sum(axis=1, keepdims=True), 1)
    targets = (1 - smoothing) * one_hot + smoothing * other_classes / other_class_counts
    targets *= weights[:, None] / weights.sum()
    row_weights = targets.sum(axis=1, keepdims=True)

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        log_proba = parameters[0] * scores + parameters[1:]
        log_proba -= log_proba.max(axis=1, keepdims=True)
        log_proba -= np.log(np.exp(log_proba).sum(axis=1, keepdims=True))
        residuals = np.exp(log_proba) * row_weights - targets
        return -(targets * log_proba).sum(), np.append((residuals * scores).sum(), residuals.sum(axis=0))

    intercept_bounds = (-20, 20) if fit_intercept else (-1e-12, 1e-12)
    bounds = [slopes, *[intercept_bounds] * class_count]
    initial = np.append(1.0, np.zeros(class_count))
    solution = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(solution[0]), solution[1:]
