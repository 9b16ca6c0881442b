"""Detects drift along the row order of a file that is sorted by class."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtr

from foldwise.audit.context import FALSE_POSITIVE_RATE, AuditContext
from foldwise.core.arrays import divide_or_default
from foldwise.core.finding import Finding
from foldwise.core.moments import Moments, select_even_indices
from foldwise.data.principal_axes import compute_principal_axes

MIN_RANK_CORRELATION = 0.3  # a rank correlation with the order of the rows
MAX_ROWS = 2000
COMPONENT_COUNT = 3


def check_drift(context: AuditContext) -> Iterator[Finding]:
    """Test for drift within classes. Between classes, it is indistinguishable from the class effect."""
    label = context.labels[0]
    rows = label.patient_rows[select_even_indices(len(label.patient_rows), MAX_ROWS)]
    classes = label.codes[rows]
    if np.count_nonzero(np.diff(classes)) > max(len(label.classes) - 1, len(rows) / 20):
        return
    residuals = context.residuals[rows]
    names = [context.cohort.features[index] for index in context.profile_columns]
    if not residuals.any():
        return
    values = context.cohort.values[np.ix_(rows, context.profile_columns)]
    if not context.is_table:
        axes = compute_principal_axes(residuals, COMPONENT_COUNT).T
        stds = np.sqrt(Moments.from_groups(values, classes, classes.max() + 1).variance)
        centred = np.nan_to_num(values - Moments.from_values(values).means)
        values = divide_or_default(centred, np.nan_to_num(stds), 0) @ axes
        residuals = residuals @ axes
        names = ["expression"] * COMPONENT_COUNT
    ranks = pd.DataFrame(np.column_stack([rows, residuals])).groupby(classes).rank(pct=True).to_numpy()
    ranks = ranks - Moments.from_groups(ranks, classes, classes.max() + 1).means[classes]
    norms = np.linalg.norm(ranks, axis=0)
    signed_correlations = divide_or_default(ranks[:, 0] @ ranks[:, 1:], norms[0] * norms[1:], 0)
    correlations = np.abs(signed_correlations)
    best = int(correlations.argmax())
    p_value = 2 * ndtr(-correlations[best] * np.sqrt(max(len(rows) - len(label.classes), 0)))
    if correlations[best] >= MIN_RANK_CORRELATION and p_value < FALSE_POSITIVE_RATE / len(correlations):
        # If the trend continues across classes, it separates them by itself.
        overall_correlation = pd.Series(values[:, best]).rank().corr(pd.Series(rows).rank())
        yield Finding(
            "drift",
            "high" if overall_correlation / signed_correlations[best] > 1 else "medium",
            names[best],
            "The samples are listed class by class, and within the classes it changes along that list "
            f"(correlation {correlations[best]:.2f}). If they were measured in that order, part of the "
            "score may come from a drift of the instrument and not from the disease. Test the model on an "
            "outside cohort, under `validate`.",
        )
