"""Every metric of a model's predictions, with its jackknife over patients.

`replicates` are arrays of shape (1 + MAX_BLOCKS, ...): a statistic on all rows, then without each block of
patients in turn.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Mask, divide_or_default
from foldwise.metrics import classification
from foldwise.metrics.base import PatientBasis
from foldwise.metrics.diagnostic import fit_calibration_coefficients
from foldwise.metrics.held_out import HeldOutPredictions
from foldwise.metrics.registry import METRICS, get_metric

MAX_BLOCKS = 200  # with more patients than this, a block holds several
JOINT_LABEL_INDEX = 2  # the label index of the metrics that score both labels together

type MetricKey = tuple[int, str]  # label index and metric name


@dataclass(frozen=True)
class Estimate:
    """A metric's value, and the jackknife statistics that its interval needs.

    Attributes:
        value: The mean over the repeats, each of which pools its folds.
        jackknife_deltas: The change when a block is left out, of shape (repeat_count, MAX_BLOCKS).
        effective_patient_count: The maximum number of independent observations behind `value`.
        block_count: The number of blocks that hold a patient.
    """

    value: float
    jackknife_deltas: Floats
    effective_patient_count: float
    block_count: int

    @property
    def repeat_count(self) -> int:
        return len(self.jackknife_deltas)


def estimate_metrics(
    predictions: HeldOutPredictions, positive_codes: list[int | None], alpha_score_params: dict[str, float]
) -> dict[MetricKey, Estimate]:
    """Estimate every metric that has a jackknife.

    Args:
        predictions: One model's held-out predictions.
        positive_codes: Each label's positive class code, or None if it has no positive class.
        alpha_score_params: The `alpha`, `beta` and `gamma` of the alpha score.
    """
    repeat_results = []
    for repeat in np.unique(predictions.repeats):
        row_indices = np.flatnonzero(predictions.repeats == repeat)
        repeat_results.append(
            list(_score_repeat(predictions, row_indices, positive_codes, alpha_score_params))
        )
    first_repeat_groups = predictions.groups[predictions.repeats == predictions.repeats[0]]
    block_count = len(np.unique(first_repeat_groups % MAX_BLOCKS))
    estimates = {}
    for metric_results in zip(*repeat_results, strict=True):
        keys, repeat_replicates, patient_counts = zip(*metric_results, strict=True)
        replicates = np.array(repeat_replicates)
        deltas = np.nan_to_num(replicates[:, 1:] - replicates[:, :1])
        estimates[keys[0]] = Estimate(replicates[:, 0].mean(), deltas, np.mean(patient_counts), block_count)
    return estimates


@dataclass(frozen=True)
class Jackknife:
    """Computes the replicates of weighted sums over rows.

    Attributes:
        groups: Patient codes, of shape (row_count,).
        weights: Row weights, of shape (row_count,).
    """

    groups: Ints
    weights: Floats

    @property
    def block_indices(self) -> Ints:
        return self.groups % MAX_BLOCKS

    @property
    def effective_patient_count(self) -> float:
        """Kish's (1965) effective sample size, which is the patient count if the weights are equal."""
        row_counts = np.bincount(self.groups)
        patient_weights = np.bincount(self.groups, self.weights)[row_counts > 0] / row_counts[row_counts > 0]
        return float(divide_or_default(patient_weights.sum() ** 2, patient_weights @ patient_weights, 0))

    def compute_sums(self, bin_indices: Ints, bin_count: int, values: Floats | float = 1) -> Floats:
        """Sum the weighted `values` by bin, into replicates of shape (1 + MAX_BLOCKS, bin_count)."""
        flat_indices = self.block_indices * bin_count + bin_indices
        flat_sums = np.bincount(flat_indices, self.weights * values, MAX_BLOCKS * bin_count)
        block_sums = flat_sums.reshape(MAX_BLOCKS, bin_count)
        totals = block_sums.sum(axis=0)
        return np.vstack([totals, (totals - block_sums).round(10)])

    def compute_means(self, values: Floats) -> Floats:
        bin_indices = np.zeros(len(values), dtype=int)
        sums = self.compute_sums(bin_indices, 1, values)
        return divide_or_default(sums, self.compute_sums(bin_indices, 1))[:, 0]

    def compute_confusion_matrices(self, truth: Ints, predicted: Ints, class_count: int) -> Floats:
        sums = self.compute_sums(truth * class_count + predicted, class_count * class_count)
        return sums.reshape(-1, class_count, class_count)

    def select_rows(self, rows: Ints | Mask) -> Jackknife:
        return Jackknife(self.groups[rows], self.weights[rows])


def _score_repeat(
    predictions: HeldOutPredictions,
    row_indices: Ints,
    positive_codes: list[int | None],
    alpha_score_params: dict[str, float],
) -> Iterator[tuple[MetricKey, Floats, float]]:
    """Yield each metric's key, replicates and effective patient count."""
    for label_index, positive_code in enumerate(positive_codes):
        labeled_rows = row_indices[predictions.truth[row_indices, label_index] != MISSING_CLASS]
        jackknife = Jackknife(predictions.groups[labeled_rows], predictions.weights[labeled_rows])
        truth = predictions.truth[labeled_rows, label_index]
        predicted = predictions.predicted[labeled_rows, label_index]
        probabilities = predictions.probabilities[label_index][labeled_rows]
        patient_counts = _count_effective_patients(jackknife, truth, probabilities.shape[1], positive_code)
        for name, replicates in _score_label(jackknife, truth, predicted, probabilities, positive_code):
            yield (label_index, name), replicates, patient_counts[get_metric(name).patient_basis]
    if len(positive_codes) == 2:
        labeled_rows = row_indices[(predictions.truth[row_indices] != MISSING_CLASS).all(axis=1)]
        jackknife = Jackknife(predictions.groups[labeled_rows], predictions.weights[labeled_rows])
        truth = predictions.truth[labeled_rows]
        predicted = predictions.predicted[labeled_rows]
        class_counts = [probabilities.shape[1] for probabilities in predictions.probabilities]
        for name, replicates in _score_label_pair(
            jackknife, truth, predicted, class_counts, alpha_score_params
        ):
            yield (JOINT_LABEL_INDEX, name), replicates, jackknife.effective_patient_count


def _count_effective_patients(
    jackknife: Jackknife, truth: Ints, class_count: int, positive_code: int | None
) -> dict[PatientBasis, float]:
    class_sizes = np.array(
        [jackknife.select_rows(truth == code).effective_patient_count for code in range(class_count)]
    )
    is_present = class_sizes > 0
    balanced_count = float(divide_or_default(is_present.sum() ** 2, (1 / class_sizes[is_present]).sum(), 0))
    return {
        "all": jackknife.effective_patient_count,
        "balanced": balanced_count,
        "positive": balanced_count if positive_code is None else class_sizes[positive_code],
        "negative": balanced_count if positive_code is None else class_sizes[1 - positive_code],
    }


def _score_label(
    jackknife: Jackknife, truth: Ints, predicted: Ints, probabilities: Floats, positive_code: int | None
) -> Iterator[tuple[str, Floats]]:
    """Yield the name and replicates of each single-label metric."""
    confusion = jackknife.compute_confusion_matrices(truth, predicted, probabilities.shape[1])
    metrics = [
        metric
        for metric in METRICS.values()
        if positive_code is not None or not metric.requires_positive_class
    ]
    for metric in metrics:
        if metric.confusion_function:
            yield metric.name, metric.confusion_function(confusion, positive_code)
    yield "auc", _compute_auc_replicates(jackknife, truth, probabilities, confusion.sum(axis=2))
    if positive_code is not None:
        is_case = truth == positive_code
        risks = probabilities[:, positive_code]
        precisions = classification.compute_case_precisions(is_case, risks, jackknife.weights)
        yield "pr_auc", jackknife.select_rows(is_case).compute_means(precisions)
        yield from fit_calibration_coefficients(
            is_case, risks, jackknife.weights, jackknife.block_indices, MAX_BLOCKS
        ).items()
    for metric in metrics:
        if metric.row_loss_function:
            yield metric.name, jackknife.compute_means(metric.row_loss_function(truth, probabilities))


def _compute_auc_replicates(
    jackknife: Jackknife, truth: Ints, probabilities: Floats, class_weights: Floats
) -> Floats:
    """`class_weights` holds the replicates of each class's total weight."""
    placements = classification.compute_placement_values(truth, probabilities, jackknife.weights)
    placement_sums = jackknife.compute_sums(truth, probabilities.shape[1], placements)
    is_present = class_weights[0] > 0
    class_means = divide_or_default(placement_sums, class_weights)[:, is_present]
    mean_placements = divide_or_default(class_means.sum(axis=1), is_present.sum())
    # A row is one side of each of its pairs, so it changes the AUC twice as much as the mean placement.
    return 2 * mean_placements - mean_placements[0]


def _score_label_pair(
    jackknife: Jackknife,
    truth: Ints,
    predicted: Ints,
    class_counts: list[int],
    alpha_score_params: dict[str, float],
) -> Iterator[tuple[str, Floats]]:
    """Yield the name and replicates of each multi-label metric, on the class indicators of both labels."""
    confusions = map(jackknife.compute_confusion_matrices, truth.T, predicted.T, class_counts, strict=True)
    jaccard_scores = np.hstack([classification.compute_jaccard_scores(confusion) for confusion in confusions])
    defined_counts = np.isfinite(jaccard_scores).sum(axis=1)
    yield "macro_accuracy", divide_or_default(np.nansum(jaccard_scores, axis=1), defined_counts)
    yield "hamming_loss", jackknife.compute_means(2 * (truth != predicted).sum(axis=1) / sum(class_counts))
    alpha_scores = classification.compute_alpha_scores(truth, predicted, **alpha_score_params)
    yield "alpha_score", jackknife.compute_means(alpha_scores)
