"""Fits calibrations on the inner folds' predictions."""

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.calibration import fit_calibration
from foldwise.data.targets import compute_balanced_weights
from foldwise.outcomes.classification import PROBABILITY_EPSILON, Calibration

PROBABILITY_SLOPE_BOUNDS = (0.02, 10.0)
SCORE_SLOPE_BOUNDS = (1e-4, 10.0)


def fit_probability_calibration(probabilities: Floats, truth: Ints) -> Calibration:
    """For probabilities with shape (rows, classes), at the rows' own class frequencies."""
    rows = np.flatnonzero(truth != MISSING_CLASS)
    logs = np.log(probabilities[rows] + PROBABILITY_EPSILON)
    return Calibration(
        *fit_calibration(logs, truth[rows], rows, np.ones(len(rows)), PROBABILITY_SLOPE_BOUNDS)
    )


def fit_balanced_calibration(
    scores: Floats, classes: Ints, groups: Ints, by_cohort: bool
) -> tuple[float, Floats]:
    """The slope and biases that turn raw held-out `scores` into log odds for equally frequent classes."""
    # Folds of patients would only add their noise to the midpoint between two classes.
    fit_biases = by_cohort or scores.shape[1] > 2
    score_std = max(float((scores - scores.mean(axis=1, keepdims=True)).std()), 1e-9)
    slope, biases = fit_calibration(
        scores / score_std, classes, groups, compute_balanced_weights(classes), SCORE_SLOPE_BOUNDS, fit_biases
    )
    return slope / score_std, biases
