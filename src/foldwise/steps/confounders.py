"""Removes the effects of batches and other confounders, as estimated on the training rows."""

import numpy as np

from foldwise.core.arrays import Floats, Ints, divide_or_default
from foldwise.core.moments import Moments
from foldwise.core.privacy import mask_disclosive_columns
from foldwise.core.storage import require_shape
from foldwise.steps.base import ConfounderTerms, Step
from foldwise.steps.inputs import build_class_indicators

# Ridge penalty, in units of rows. It stabilises small batches, and removes nothing where a confounder
# coincides with the class.
SHRINKAGE = 0.5
MAX_DEVIATIONS = 4  # a number further from the training mean, such as a later date, is not extrapolated to
INDICATOR_LIMIT = 2.0  # beyond any indicator's distance from its mean


class ConfounderAdjustment(Step, tag="confounder_adjustment"):
    """Moves each row to the training mean of every confounder, without using its label.

    Attributes:
        means: Of the terms, shape (n_terms,).
        limits: The distance from its mean beyond which a term counts as unknown, shape (n_terms,).
        coefficients: Shape (n_terms, n_features).
    """

    means: Floats
    limits: Floats
    coefficients: Floats

    def transform(self, values: Floats, terms: ConfounderTerms) -> Floats:
        if terms is None:
            return values
        deviations = terms - self.means
        return values - np.where(np.abs(deviations) <= self.limits, deviations, 0) @ self.coefficients

    def validate(self, feature_count: int) -> int:
        require_shape((len(self.means),), self.means, self.limits)
        require_shape((len(self.means), feature_count), self.coefficients)
        return feature_count


def fit_confounder_adjustment(
    values: Floats, classes: Ints, terms: Floats, groups: Ints, shrinkage: float = SHRINKAGE
) -> ConfounderAdjustment:
    """Regress as limma's `removeBatchEffect` does, with the classes in the design so that they stay apart.

    Args:
        values: Shape (n_rows, n_features); NaN is missing.
        classes: Class codes, shape (n_rows,).
        terms: Numbers and indicators with shape (n_rows, n_terms); NaN is unknown.
        groups: Patient codes, shape (n_rows,).
        shrinkage: The ridge penalty on indicators and on standardised numbers.
    """
    terms = mask_disclosive_columns(terms, groups)
    moments = Moments.from_values(terms)
    means = np.nan_to_num(moments.means[0])
    is_indicator = (np.isin(terms, (0, 1)) | np.isnan(terms)).all(axis=0)
    scales = np.where(is_indicator, 1, np.sqrt(np.nan_to_num(moments.variance)))
    standardized = divide_or_default(np.nan_to_num(terms - means), scales, 0)

    # A batch's coefficient is nearly its mean, which must not rest on a few patients' values.
    values = values.copy()
    for indicator in terms.T[is_indicator]:
        if len(rows := np.flatnonzero(indicator == 1)):
            values[rows] = mask_disclosive_columns(values[rows], groups[rows])
    feature_means = np.nan_to_num(Moments.from_values(values).means[0])
    imputed = np.where(np.isnan(values), feature_means, values)

    design = build_class_indicators(classes).T
    residualized = standardized - design @ np.linalg.lstsq(design, standardized)[0]
    gram = residualized.T @ residualized + shrinkage * np.eye(len(means))
    coefficients = np.linalg.lstsq(gram, residualized.T @ imputed, rcond=1e-10)[0]
    limits = np.where(is_indicator, INDICATOR_LIMIT, MAX_DEVIATIONS * scales)
    return ConfounderAdjustment(means, limits, divide_or_default(coefficients, scales[:, None], 0))
