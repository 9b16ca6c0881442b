"""Tests whether a sheet column goes with the label, and whether it shows in the data within the classes."""

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import chdtrc

from foldwise.audit.context import AuditContext, EncodedLabel
from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, divide_or_default
from foldwise.core.moments import Moments, select_even_indices
from foldwise.data.confounders import ConfounderColumn
from foldwise.steps.inputs import build_class_indicators

MIN_ASSOCIATION = 0.3  # Cramer's V, or the correlation ratio of ranks
MAX_PERMUTED_PATIENTS = 2000  # with more patients, the chi-squared approximation suffices
PERMUTATION_COUNT = 20_000
PERMUTATION_BATCH_SIZE = 200
MAX_EFFECT_PATIENTS = 300
EFFECT_PERMUTATION_COUNT = 500  # exceeding them all has a chance of 0.2%
MIN_EFFECT_RATIO = 1.25  # of the explained variance to what chance explains


def measure_association(column: ConfounderColumn, label: EncodedLabel) -> tuple[float, float]:
    """The strength and p-value among the patients who have a value. Each patient counts once."""
    rows = label.patient_rows[column.codes[label.patient_rows] != MISSING_CLASS]
    codes = np.unique(column.codes[rows], return_inverse=True)[1]
    classes = np.unique(label.codes[rows], return_inverse=True)[1]
    if not (codes.any() and classes.any()):
        return 0.0, 1.0
    if column.numbers is None:
        return measure_categorical_association(codes, classes)
    return measure_numeric_association(column.numbers[rows], classes)


def measure_categorical_association(codes: Ints, classes: Ints) -> tuple[float, float]:
    """Return the bias-corrected Cramer's V, and the p-value of Pearson's chi-squared statistic."""
    row_count = len(codes)
    shape = (codes.max() + 1, classes.max() + 1)
    expected = np.outer(np.bincount(codes), np.bincount(classes)).ravel() / row_count
    row_offsets = codes * shape[1]

    def compute_chi_squared(labels: Ints) -> Floats:
        cell_indices = row_offsets + labels + len(expected) * np.arange(len(labels))[:, None]
        counts = np.bincount(cell_indices.ravel(), minlength=len(labels) * len(expected)).reshape(
            len(labels), -1
        )
        return counts**2 @ (1 / expected) - row_count

    statistic = compute_chi_squared(classes[None])[0]
    degrees_of_freedom = (shape[0] - 1) * (shape[1] - 1)
    null_mean = degrees_of_freedom * row_count / (row_count - 1)
    strength = float(
        np.sqrt(divide_or_default(max(statistic - null_mean, 0), row_count * (min(shape) - 1) - null_mean, 0))
    )
    if strength < MIN_ASSOCIATION or row_count > MAX_PERMUTED_PATIENTS or expected.min() >= 5:
        return strength, chdtrc(degrees_of_freedom, max(statistic, 0))
    rng = np.random.default_rng(0)
    null_batches = (
        compute_chi_squared(rng.permuted(np.tile(classes, (PERMUTATION_BATCH_SIZE, 1)), axis=1))
        for _ in range(PERMUTATION_COUNT // PERMUTATION_BATCH_SIZE)
    )
    return strength, (1 + sum((batch > statistic - 1e-9).sum() for batch in null_batches)) / (
        1 + PERMUTATION_COUNT
    )


def measure_numeric_association(numbers: Floats, classes: Ints) -> tuple[float, float]:
    """The stronger of the classes' differences in location and in spread, with Bonferroni's correction."""
    ranks = pd.Series(numbers).rank().to_numpy()
    # Distances from the middle rank, as in the Ansari-Bradley test, find a class that was run first and last.
    strength, p_value = max(_compare_scores(scores, classes) for scores in (ranks, abs(ranks - ranks.mean())))
    return strength, min(2 * p_value, 1)


def _compare_scores(scores: Floats, classes: Ints) -> tuple[float, float]:
    """Return the bias-corrected correlation ratio, and its p-value as in the Kruskal-Wallis test."""
    moments = Moments.from_groups(scores[:, None], classes, classes.max() + 1)
    explained = 1 - divide_or_default(moments.variance, moments.pool_groups().variance, 1)[0]
    if not explained > 0:
        return 0, 1
    return float(np.sqrt(explained)), chdtrc(
        classes.max(), classes.max() + explained * moments.degrees_of_freedom[0]
    )


def has_effect_within_classes(context: AuditContext, column: ConfounderColumn) -> bool:
    """Whether the column explains more of the features' variance within the classes than any shuffle of it.

    This is the permutation test of redundancy analysis (Legendre et al. 2011), with shuffles within a class.
    """
    label = context.labels[0]
    rows = label.patient_rows[column.codes[label.patient_rows] != MISSING_CLASS]
    rows = rows[select_even_indices(len(rows), MAX_EFFECT_PATIENTS)]
    classes = label.codes[rows]
    indicators = build_class_indicators(classes).T
    basis = scipy.linalg.orth(_remove_class_means(column.build_design()[rows], indicators), rcond=1e-8)
    residuals = _remove_class_means(context.residuals[rows], indicators)
    kernel = residuals @ residuals.T
    observed = np.sum(basis * (kernel @ basis))
    if observed < 1e-9:
        return False
    rng = np.random.default_rng(0)
    by_class = np.argsort(classes, kind="stable")
    shuffled = np.empty_like(basis)
    total = 0.0
    for _ in range(EFFECT_PERMUTATION_COUNT):
        shuffled[by_class] = basis[np.lexsort((rng.random(len(rows)), classes))]
        explained = np.sum(shuffled * (kernel @ shuffled))
        if explained >= observed * (1 - 1e-9):
            return False
        total += explained
    return bool(observed > MIN_EFFECT_RATIO * total / EFFECT_PERMUTATION_COUNT)


def _remove_class_means(values: Floats, indicators: Floats) -> Floats:
    return values - indicators @ (indicators.T @ values / indicators.sum(axis=0)[:, None])
