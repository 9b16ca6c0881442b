"""Classification metrics as functions of sums over rows, so that a jackknife replicate costs a subtraction.

`confusion` has the shape (..., class_count, class_count), with true classes in rows and predicted classes in
columns. A `positive_code` of None gives the macro average over the classes that have a row. `truth` holds
class codes of shape (row_count,), and `probabilities` has the shape (row_count, class_count).
"""

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default

MIN_PROBABILITY = 1e-15


def compute_confusion_matrix(
    truth: Ints, predicted: Ints, class_count: int, weights: Floats | None = None
) -> Floats:
    cell_totals = np.bincount(truth * class_count + predicted, weights, minlength=class_count * class_count)
    return cell_totals.reshape(class_count, class_count).astype(float)


def _compute_marginals(confusion: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each class's true positives, true row count and predicted row count."""
    return np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(axis=-1), confusion.sum(axis=-2)


def _reduce_class_scores(class_scores: Floats, confusion: Floats, positive_code: int | None) -> Floats:
    """Return the positive class's score, or the macro average if `positive_code` is None."""
    if positive_code is not None:
        return class_scores[..., positive_code]
    is_present = confusion.sum(axis=-1) > 0
    return divide_or_default(np.where(is_present, class_scores, 0).sum(axis=-1), is_present.sum(axis=-1))


def compute_accuracy(confusion: Floats, positive_code: int | None = None) -> Floats:
    true_positives, true_counts, _ = _compute_marginals(confusion)
    return divide_or_default(true_positives.sum(axis=-1), true_counts.sum(axis=-1))


def compute_sensitivity(confusion: Floats, positive_code: int | None = None) -> Floats:
    true_positives, true_counts, _ = _compute_marginals(confusion)
    return _reduce_class_scores(divide_or_default(true_positives, true_counts), confusion, positive_code)


def compute_balanced_accuracy(confusion: Floats, positive_code: int | None = None) -> Floats:
    """The macro-averaged sensitivity. `positive_code` is ignored."""
    return compute_sensitivity(confusion)


def compute_specificity(confusion: Floats, positive_code: int | None = None) -> Floats:
    true_positives, true_counts, predicted_counts = _compute_marginals(confusion)
    negative_counts = true_counts.sum(axis=-1, keepdims=True) - true_counts
    true_negatives = negative_counts - (predicted_counts - true_positives)
    return _reduce_class_scores(divide_or_default(true_negatives, negative_counts), confusion, positive_code)


def compute_precision(confusion: Floats, positive_code: int | None = None) -> Floats:
    true_positives, _, predicted_counts = _compute_marginals(confusion)
    class_scores = divide_or_default(true_positives, predicted_counts, 0)
    return _reduce_class_scores(class_scores, confusion, positive_code)


def compute_f1(confusion: Floats, positive_code: int | None = None) -> Floats:
    true_positives, true_counts, predicted_counts = _compute_marginals(confusion)
    class_scores = divide_or_default(2 * true_positives, true_counts + predicted_counts, 0)
    return _reduce_class_scores(class_scores, confusion, positive_code)


def compute_macro_f1(confusion: Floats, positive_code: int | None = None) -> Floats:
    """The macro-averaged F1. `positive_code` is ignored."""
    return compute_f1(confusion)


def compute_mcc(confusion: Floats, positive_code: int | None = None) -> Floats:
    true_positives, true_counts, predicted_counts = _compute_marginals(confusion)
    total = true_counts.sum(axis=-1)
    covariance = true_positives.sum(axis=-1) * total - (true_counts * predicted_counts).sum(axis=-1)
    true_variance = total**2 - (true_counts**2).sum(axis=-1)
    predicted_variance = total**2 - (predicted_counts**2).sum(axis=-1)
    return divide_or_default(covariance, np.sqrt(true_variance * predicted_variance), 0)


def compute_jaccard_scores(confusion: Floats) -> Floats:
    """The classifier chain paper's equation 6 per class; NaN for one that is neither true nor predicted."""
    true_positives, true_counts, predicted_counts = _compute_marginals(confusion)
    return divide_or_default(true_positives, true_counts + predicted_counts - true_positives)


def compute_brier_losses(truth: Ints, probabilities: Floats) -> Floats:
    """Half the squared distance to the one-hot true class: in [0, 1], and the binary Brier score."""
    return ((probabilities**2).sum(axis=1) - 2 * probabilities[np.arange(len(truth)), truth] + 1) / 2


def compute_log_losses(truth: Ints, probabilities: Floats) -> Floats:
    return -np.log(np.clip(probabilities[np.arange(len(truth)), truth], MIN_PROBABILITY, 1))


def compute_alpha_scores(truth: Ints, predicted: Ints, alpha: float, beta: float, gamma: float) -> Floats:
    """Score each row on its class indicators, from codes of shape (row_count, label_count).

    Each wrong label is one false negative, weighted by `beta`, and one false positive, weighted by `gamma`.
    """
    error_counts = (truth != predicted).sum(axis=1)
    base_scores = 1 - (beta + gamma) * error_counts / (truth.shape[1] + error_counts)
    return np.maximum(base_scores, 0) ** alpha


def compute_placement_values(truth: Ints, probabilities: Floats, weights: Floats) -> Floats:
    """Each row's fraction of correctly ranked pairs with the rows of other classes (DeLong et al. 1988).

    The mean over classes of the classes' mean placement values is Hand and Till's (2001) AUC.
    """
    class_rows = {code: np.flatnonzero(truth == code) for code in np.unique(truth[weights > 0])}
    if len(class_rows) < 2:
        return np.full(len(truth), np.nan)
    placement_sums = np.zeros(len(truth))
    for case_code in class_rows:
        sorted_rows = {
            code: rows[np.argsort(probabilities[rows, case_code])] for code, rows in class_rows.items()
        }
        scores = {code: probabilities[rows, case_code] for code, rows in sorted_rows.items()}
        cumulative_weights = {
            code: np.append(0, weights[rows].cumsum()) / weights[rows].sum()
            for code, rows in sorted_rows.items()
        }
        for control_code in class_rows.keys() - {case_code}:
            placement_sums[sorted_rows[case_code]] += _compute_fraction_below(
                scores[control_code], cumulative_weights[control_code], scores[case_code]
            )
            placement_sums[sorted_rows[control_code]] += 1 - _compute_fraction_below(
                scores[case_code], cumulative_weights[case_code], scores[control_code]
            )
    return placement_sums / (2 * (len(class_rows) - 1))


def _compute_fraction_below(sorted_scores: Floats, cumulative_weights: Floats, values: Floats) -> Floats:
    """The weighted fraction of `sorted_scores` below each of `values`. A tie counts half."""
    excluding_ties = cumulative_weights[np.searchsorted(sorted_scores, values, "left")]
    including_ties = cumulative_weights[np.searchsorted(sorted_scores, values, "right")]
    return (excluding_ties + including_ties) / 2


def compute_auc(truth: Ints, probabilities: Floats, weights: Floats | None = None) -> float:
    weights = np.ones(len(truth)) if weights is None else weights
    class_weights = np.bincount(truth, weights)
    placement_sums = np.bincount(truth, weights * compute_placement_values(truth, probabilities, weights))
    is_present = class_weights > 0
    return float((placement_sums[is_present] / class_weights[is_present]).mean())


def compute_case_precisions(is_case: Mask, scores: Floats, weights: Floats) -> Floats:
    """The precision with each case's score as the threshold. Their mean is the average precision (PR AUC)."""
    order = np.argsort(-scores)
    last_indices = np.searchsorted(-scores[order], -scores[is_case], "right") - 1
    true_positives = (weights * is_case)[order].cumsum()[last_indices]
    return divide_or_default(true_positives, weights[order].cumsum()[last_indices], 0)
