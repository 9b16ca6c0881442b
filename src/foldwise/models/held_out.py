"""Validation splits within a model's training rows, for calibration and early stopping."""

from collections.abc import Callable

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.calibration import fit_calibration
from foldwise.core.folds import assign_stratified_group_folds
from foldwise.models.base import TrainingSet
from foldwise.models.predictors.linear import LinearPredictor

NO_FOLD = -1  # the fold of a row that is not held out
CALIBRATION_FOLDS = 3


def assign_validation_folds(training: TrainingSet, n_folds: int, rng: np.random.Generator) -> Ints:
    """Assign groups to stratified folds, never holding out all rows of a class at once."""
    folds = assign_stratified_group_folds(training.classes, training.groups, n_folds, rng)
    for class_index in range(training.n_classes):
        class_mask = training.classes == class_index
        if np.ptp(folds[class_mask]) == 0:
            folds[training.groups == training.groups[class_mask][0]] = NO_FOLD
    return folds


def compute_out_of_fold_scores(
    training: TrainingSet, in_sample_scores: Floats, fit_and_score: Callable[[Mask], Floats]
) -> Floats:
    """Replace `in_sample_scores` (n_rows, n_scores) with out-of-fold scores, for rows that have a fold.

    `fit_and_score` fits on the rows of a mask, and returns scores for all rows.
    """
    scores = in_sample_scores.copy()
    folds = assign_validation_folds(training, CALIBRATION_FOLDS, np.random.default_rng(0))
    for fold in np.unique(folds[folds != NO_FOLD]):
        scores[folds == fold] = fit_and_score(folds != fold)[folds == fold]
    return scores


def calibrate_linear(
    linear: LinearPredictor, scores: Floats, training: TrainingSet, fit_biases: bool
) -> LinearPredictor:
    """Return `linear` calibrated on `scores` (n_rows, n_scores).

    Unless `fit_biases` is true, all scores are scaled by one factor, so the predicted class is unchanged.
    """
    is_binary = scores.shape[1] == 1
    score_std = float(scores.std()) or 1.0
    class_scores = np.hstack([np.zeros_like(scores), scores]) if is_binary else scores
    slope, biases = fit_calibration(
        class_scores / score_std,
        training.classes,
        training.groups,
        training.weights,
        fit_intercept=fit_biases,
    )
    factor = slope / score_std
    return LinearPredictor(
        factor * linear.coef, factor * linear.intercept + (np.diff(biases) if is_binary else biases)
    )
