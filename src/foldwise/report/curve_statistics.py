"""ROC and precision-recall curves on a fixed grid, and the ROC curve's confidence band."""

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats, Mask
from foldwise.metrics import classification as metrics

Z_95 = 1.96
RATE_GRID = np.linspace(0, 1, 401)


def compute_curves(is_case: Mask, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the sensitivity by false-positive rate and the precision by recall, on `RATE_GRID`."""
    order = np.argsort(-scores, kind="stable")
    threshold_indices = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    true_positives = np.cumsum((is_case * weights)[order])[threshold_indices]
    predicted_positives = np.cumsum(weights[order])[threshold_indices]
    recall = true_positives / true_positives[-1]
    false_positive_rate = (predicted_positives - true_positives) / (
        predicted_positives[-1] - true_positives[-1]
    )
    recall_indices = np.searchsorted(recall, np.maximum(RATE_GRID - 1e-12, 1e-12))
    sensitivity = np.interp(RATE_GRID, np.r_[0, false_positive_rate], np.r_[0, recall])
    precision = true_positives / predicted_positives
    return sensitivity, precision[recall_indices]


def compute_mean_curves(rows: pd.DataFrame, classes: list[str]) -> tuple[Floats, Floats] | None:
    """Average the one-vs-rest ROC and precision-recall curves over the repeats and `classes`.

    Returns:
        The curves, of shape (2, len(RATE_GRID)), and their areas, of shape (2,). None if no class has
        both cases and controls.
    """
    curves = []
    areas = []
    for _, repeat in rows[rows["weight"] > 0].groupby("repeat"):
        weights = repeat["weight"].to_numpy()
        for name in classes:
            is_case = (repeat["truth"] == name).to_numpy()
            scores = repeat[f"p_{name}"].to_numpy()
            if is_case.any() and not is_case.all():
                curves.append(compute_curves(is_case, scores, weights))
                area = metrics.compute_auc(is_case.astype(int), np.column_stack([-scores, scores]), weights)
                precision = np.average(
                    metrics.compute_case_precisions(is_case, scores, weights), weights=weights[is_case]
                )
                areas.append((area, float(precision)))
    return (np.mean(curves, axis=0), np.mean(areas, axis=0)) if curves else None


def compute_roc_band(curve: Floats, case_count: float, control_count: float) -> tuple[Floats, Floats]:
    """Return pointwise 95% limits that combine the Wilson intervals of sensitivity and specificity.

    The margins are squared and added. This is Newcombe's method (1998, Stat Med 17:873), whose width
    stays positive when the classes are perfectly separated.
    """
    low, high = _compute_wilson_interval(curve, case_count)
    fpr_margin = Z_95 * np.sqrt(RATE_GRID * (1 - RATE_GRID) / control_count)
    # The observed false-positive rate can differ from the true one by up to `fpr_margin`.
    left_curve = np.interp(RATE_GRID - fpr_margin - 1e-9, RATE_GRID, curve, left=0)
    right_curve = np.interp(RATE_GRID + fpr_margin, RATE_GRID, curve)
    lower = curve - np.hypot(curve - low, curve - left_curve)
    upper = curve + np.hypot(high - curve, right_curve - curve)
    return np.minimum.accumulate(lower.clip(0)[::-1])[::-1], np.maximum.accumulate(upper.clip(max=1))


def _compute_wilson_interval(proportion: Floats, count: float) -> tuple[Floats, Floats]:
    center = (proportion + Z_95**2 / (2 * count)) / (1 + Z_95**2 / count)
    margin = (
        Z_95
        * np.sqrt(proportion * (1 - proportion) / count + (Z_95 / (2 * count)) ** 2)
        / (1 + Z_95**2 / count)
    )
    return center - margin, center + margin
