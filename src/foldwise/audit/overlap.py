"""Weights under which the classes have equal values of the confounders (Li and Li 2019)."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Mask
from foldwise.data.confounders import ConfounderColumn, stack_terms
from foldwise.data.similarity import standardise_features
from foldwise.outcomes.classification import MIN_CLASS_PATIENTS

MIN_EFFECTIVE_PATIENTS = 3
INVERSE_PENALTY = (
    1e4  # nearly the maximum-likelihood fit, which balances the means exactly, yet always finite
)


def compute_overlap_weights(classes: Ints, columns: Sequence[ConfounderColumn]) -> Floats:
    """Generalised overlap weights with a mean of one in each class, shape (n_samples,).

    The propensity of each class is a multinomial logistic model of `columns`. A category that lacks a class
    gets no weight. The weights only score held-out rows: no model is fitted with them.
    """
    is_labelled = classes != MISSING_CLASS
    is_used = is_labelled & _find_mixed_rows(classes, columns)
    weights = np.where(is_labelled, 0.0, 1.0)
    if not is_used.any():
        return weights
    codes = np.unique(classes[is_used], return_inverse=True)[1]
    design = stack_terms([np.zeros((len(classes), 1)), *map(_build_propensity_terms, columns)], len(classes))[
        is_used
    ]
    with warnings.catch_warnings(action="ignore"):  # separation and collinear terms are expected here
        model = LogisticRegression(C=INVERSE_PENALTY, solver="newton-cholesky", tol=1e-8).fit(design, codes)
    propensities = np.maximum(model.predict_proba(design), 1e-12)
    weights[is_used] = 1 / (1 / propensities).sum(axis=1) / propensities[np.arange(len(codes)), codes]
    # Without confounding these sum to the size of a class. If the classes are separable they are all near
    # zero, and scaling them up would feign an overlap.
    if weights[is_used].sum() < 1:
        return np.where(is_labelled, 0.0, 1.0)
    for code in np.unique(classes[is_labelled]):
        weights[classes == code] /= weights[classes == code].mean()
    return weights


def _build_propensity_terms(column: ConfounderColumn) -> Floats:
    """A number also enters by its squared rank, which balances its spread, and resists outliers."""
    design = column.build_design()
    if column.numbers is None:
        return design
    percentiles = pd.Series(column.numbers).rank(pct=True).fillna(0.5).to_numpy()
    return np.column_stack([design, standardise_features((percentiles[:, None] - 0.5) ** 2)])


def _find_mixed_rows(classes: Ints, columns: Sequence[ConfounderColumn]) -> Mask:
    """The rows whose every category holds all classes, among those rows themselves."""
    class_indicators = classes[:, None] == np.unique(classes[classes != MISSING_CLASS])
    is_mixed = np.ones(len(classes), dtype=bool)
    while True:
        previous_count = is_mixed.sum()
        for column in columns:
            codes = (
                column.codes + 1 if column.numbers is None else (column.codes == MISSING_CLASS).astype(int)
            )
            counts = np.array([np.bincount(codes, indicator & is_mixed) for indicator in class_indicators.T])
            is_mixed &= (counts > 0).all(axis=0)[codes]
        if is_mixed.sum() == previous_count:
            return is_mixed


def has_overlap(weights: Floats, classes: Ints) -> bool:
    """Whether each class keeps enough patients under `weights`. Both have one entry per patient and class."""
    for code in np.unique(classes):
        class_weights = weights[classes == code]
        if np.count_nonzero(class_weights) < MIN_CLASS_PATIENTS:
            return False
        if class_weights.sum() ** 2 / (class_weights**2).sum() < MIN_EFFECTIVE_PATIENTS:  # Kish (1965)
            return False
    return True
