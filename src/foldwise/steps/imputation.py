"""Random imputation of training rows, so that no model can learn which values were missing."""

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.steps.association import compute_anova_p_values, compute_rank_p_value

# Both are liberal: an unnecessary draw only adds noise, whereas an omitted one leaks the label.
MAX_COLUMN_P_VALUE = 0.1
MAX_ROW_P_VALUE = 0.05


def impute_informative_missing(
    values: Floats, targets: Ints, groups: Ints, rng: np.random.Generator
) -> Floats:
    """Replace the missing values that are associated with the class by observed values of their column.

    A constant fill value marks the imputed rows, and trees split on it. Donors come from all classes, so an
    imputed value is independent of the class. Other missing values stay NaN, for the mean to fill.

    Args:
        values: Training rows of numbers and category codes, shape (n_samples, n_features). Not modified.
        targets: Class codes or `MISSING_CLASS`, shape (n_samples, n_labels).
        groups: Patient codes, shape (n_samples,).
        rng: Source of the draws.
    """
    missing_mask = ~np.isfinite(values)
    columns = np.flatnonzero(missing_mask.any(axis=0) & ~missing_mask.all(axis=0))
    if not len(columns):
        return values
    indicators = missing_mask[:, columns].astype(float)
    is_informative = np.zeros(len(columns), dtype=bool)
    for classes in targets.T[(targets != MISSING_CLASS).any(axis=0)]:
        is_informative |= compute_rank_p_value(indicators.sum(axis=1), classes, groups) < MAX_ROW_P_VALUE
        is_informative |= compute_anova_p_values(indicators, classes) < MAX_COLUMN_P_VALUE
    imputed = values.copy()
    for column in columns[is_informative]:
        row_mask = missing_mask[:, column]
        donors = rng.permutation(values[~row_mask, column])
        imputed[row_mask, column] = rng.permutation(np.resize(donors, row_mask.sum()))
    return imputed
