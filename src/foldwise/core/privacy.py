"""The minimum number of patients behind any value that a saved model or a report holds."""

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.moments import compute_column_quantiles, select_even_indices

MIN_PATIENTS = 5
SCREENING_ROW_COUNT = 32


def count_patients(mask: Mask, groups: Ints) -> Ints:
    """For each column of `mask` (rows x columns), count the distinct `groups` among its true rows."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return np.logical_or.reduceat(mask[order], starts, axis=0).sum(axis=0)


def count_patients_by_code(codes: Ints, groups: Ints, code_count: int) -> Ints:
    """Count the distinct `groups` that have each of the non-negative `codes`."""
    pairs = np.unique(groups.astype(np.int64) * code_count + codes)
    return np.bincount(pairs % code_count, minlength=code_count)


def find_disclosive_columns(values: Floats, groups: Ints) -> Mask:
    """Mark the columns whose mean and standard deviation would reveal individual patients' values.

    A column is disclosive if fewer than `MIN_PATIENTS` patients have a value in it, or if it is constant but
    for fewer than that many: two moments determine two unknown values exactly. A column of zeros and ones is
    exempt from the second rule, since its mean is only a count. Both limits are lowered for the few patients
    of a small inner fold, whose fit is never saved.

    Args:
        values: Rows x columns. NaN is missing, and -inf is below the detection limit.
        groups: Each row's patient, as a non-negative code.
    """
    patient_count = len(np.unique(groups))
    min_observed = min(MIN_PATIENTS, patient_count)
    min_distinct = min(MIN_PATIENTS, (patient_count + 1) // 2)

    # A few rows suffice to clear most columns, which avoids sorting all rows.
    rows = select_even_indices(len(values), SCREENING_ROW_COUNT)
    _, distinct_counts = _count_observed_and_distinct(values[rows], groups[rows])
    disclosive = distinct_counts < 2 * MIN_PATIENTS
    remaining = values[:, disclosive]
    observed_counts, distinct_counts = _count_observed_and_distinct(remaining, groups)
    is_indicator = ((remaining == 0) | (remaining == 1) | np.isnan(remaining)).all(axis=0)
    is_nearly_constant = (distinct_counts > 0) & (distinct_counts < min_distinct) & ~is_indicator
    disclosive[disclosive] = (observed_counts < min_observed) | is_nearly_constant
    return disclosive


def mask_disclosive_columns(values: Floats, groups: Ints) -> Floats:
    """A copy of `values` with NaN in the columns that `find_disclosive_columns` marks."""
    return np.where(find_disclosive_columns(values, groups), np.nan, values)


def _count_observed_and_distinct(values: Floats, groups: Ints) -> tuple[Ints, Ints]:
    """Per column, the patients with a value, and those whose value is not the median."""
    observed = ~np.isnan(values)
    distinct = observed & (values != compute_column_quantiles(values, 0.5))
    return count_patients(observed, groups), count_patients(distinct, groups)
