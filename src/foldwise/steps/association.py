"""Tests whether a technical property of the samples is associated with the class."""

import numpy as np
from scipy import special

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, divide_or_default
from foldwise.core.moments import Moments


def compute_anova_p_values(values: Floats, classes: Ints) -> Floats:
    """Return the one-way ANOVA p-value of each column of `values`; 1 for a constant column."""
    moments = Moments.from_groups(values, classes, classes.max() + 1)
    total = moments.pool_groups()
    between_dof = total.degrees_of_freedom - moments.degrees_of_freedom
    within_fraction = divide_or_default(
        moments.variance * moments.degrees_of_freedom, total.variance * total.degrees_of_freedom, 1
    )
    p_values = special.betainc(
        moments.degrees_of_freedom / 2, between_dof / 2, np.clip(within_fraction, 0, 1)
    )
    return np.where(between_dof > 0, np.nan_to_num(p_values, nan=1), 1)


def compute_rank_p_value(statistic: Floats, classes: Ints, groups: Ints) -> float:
    """Test a per-sample `statistic` for a class difference by an ANOVA of ranks.

    Rows of one patient and class are averaged first. Unlabelled rows and non-finite values are ignored.
    """
    mask = (classes != MISSING_CLASS) & np.isfinite(statistic)
    if not mask.any():
        return 1.0
    class_count = classes.max() + 1
    keys, codes = np.unique(groups[mask].astype(np.int64) * class_count + classes[mask], return_inverse=True)
    means = np.bincount(codes, statistic[mask]) / np.bincount(codes)
    _, indices, tie_counts = np.unique(means, return_inverse=True, return_counts=True)
    ranks = (tie_counts.cumsum() - tie_counts / 2)[indices]
    return float(compute_anova_p_values(ranks[:, None], keys % class_count)[0])
