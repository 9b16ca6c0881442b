"""Converts RNA-seq counts to log2 counts per million by edgeR's rules, fitted on the training rows only."""

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Mask
from foldwise.core.errors import FoldwiseError
from foldwise.core.privacy import MIN_PATIENTS, count_patients
from foldwise.core.storage import require, require_shape
from foldwise.steps.base import ConfounderTerms, Step

# The defaults of edgeR's filterByExpr, calcNormFactors and cpm.
MIN_COUNT = 10
MIN_TOTAL_COUNT = 15
LARGE_CLASS_SIZE = 10
LARGE_CLASS_FRACTION = 0.7
RATIO_TRIM = 0.3
ABUNDANCE_TRIM = 0.05
PRIOR_COUNT = 2

MIN_ABSENT_FRACTION = 0.25  # of the samples, for a feature to be sparse


def _validate_counts(matrix: Floats) -> None:
    if (minimum := np.fmin.reduce(matrix, axis=None, initial=0)) < 0:
        raise FoldwiseError(
            f"Counts cannot be negative, but one is {minimum:g}.\n"
            "If the values are already normalised, set `kind: expression`."
        )


def _fill_nan_with_zero(row: Floats) -> Floats:
    missing_mask = np.isnan(row)
    return np.where(missing_mask, 0, row) if missing_mask.any() else row


def _compute_library_sizes(matrix: Floats) -> Floats:
    totals = np.array([_fill_nan_with_zero(row).sum() for row in matrix])
    if np.isinf(totals).any():
        raise FoldwiseError("The counts include an infinite value. Check the file that they came from.")
    if not totals.all():
        raise FoldwiseError(
            f"{np.sum(totals == 0):,} of {len(totals):,} samples have no reads in any expressed gene.\n"
            "Remove the empty samples."
        )
    return totals


def find_expressed_genes(
    matrix: Floats, labels: Ints, groups: Ints | None = None, excluded_mask: Mask | None = None
) -> Ints:
    """Return the indices of genes with enough reads in about as many samples as the smallest class has.

    Args:
        matrix: Counts, shape (n_samples, n_features).
        labels: Class codes, shape (n_samples,).
        groups: Patient codes. If given, a sparse feature needs enough reads in only `MIN_PATIENTS` patients,
            since it may mark a part of one class.
        excluded_mask: Features to omit in any case.
    """
    _validate_counts(matrix)
    class_counts = np.unique(labels[labels != MISSING_CLASS], return_counts=True)[1]
    min_class_size = min(class_counts, default=len(matrix))
    min_sample_count = min(
        min_class_size, LARGE_CLASS_SIZE + (min_class_size - LARGE_CLASS_SIZE) * LARGE_CLASS_FRACTION
    )
    totals = _compute_library_sizes(matrix)
    min_counts = MIN_COUNT * (totals / np.median(totals))
    sample_counts = np.zeros(matrix.shape[1], dtype=np.int32)
    read_counts = np.zeros(matrix.shape[1])
    for row, min_count in zip(matrix, min_counts, strict=True):
        sample_counts += row >= min_count
        read_counts += _fill_nan_with_zero(row)
    expressed_mask = (sample_counts >= min_sample_count - 1e-9) & (read_counts >= MIN_TOTAL_COUNT)
    if groups is not None:
        columns = np.flatnonzero(~expressed_mask & (sample_counts >= MIN_PATIENTS))
        counts = matrix[:, columns]
        is_sparse = (counts <= 1).mean(axis=0) >= MIN_ABSENT_FRACTION
        patient_counts = count_patients(counts >= min_counts[:, None], groups)
        expressed_mask[columns] = is_sparse & (patient_counts >= MIN_PATIENTS)
    if excluded_mask is not None:
        expressed_mask &= ~excluded_mask
    gene_indices = np.flatnonzero(expressed_mask)
    if not len(gene_indices):
        raise FoldwiseError(
            f"No gene has {MIN_COUNT} reads in {np.ceil(min_sample_count):.0f} samples. "
            "Are these raw counts?\n"
            "If the values are already normalised, set `kind: expression`."
        )
    return gene_indices


class LogCpmNormalizer(Step, tag="log_cpm", rename={"mean_library_size": "mean_size"}):
    """Compute log2 CPM with TMM library sizes. A row's result is independent of the other rows.

    NaN is preserved and excluded from the scaling. Rows are processed singly to fit the CPU cache.

    Attributes:
        reference: Mean training profile at the mean depth, shape (n_genes,).
        mean_factor: Geometric mean of the training TMM factors.
        mean_library_size: Mean effective library size in training.
    """

    reference: Floats
    mean_factor: float
    mean_library_size: float

    def transform(self, values: Floats, terms: ConfounderTerms) -> Floats:
        return self.to_log_cpm(
            values.astype(float), _compute_tmm_sizes(values, self.reference) / self.mean_factor
        )

    def to_log_cpm(self, counts: Floats, library_sizes: Floats) -> Floats:
        """Convert `counts` in place. The prior count scales with library size, so zeros map to one value."""
        for row, library_size in zip(counts, library_sizes, strict=True):
            prior = PRIOR_COUNT * library_size / self.mean_library_size
            row += prior
            row *= 1e6 / (library_size + 2 * prior)
            np.log2(row, out=row)
        return counts

    def validate(self, feature_count: int) -> int:
        require_shape((feature_count,), self.reference)
        require(self.reference.min() >= 0, f"reference must be non-negative, got {self.reference.min()}")
        scales = float(self.reference.sum()), self.mean_factor, self.mean_library_size
        require(
            min(scales) > 0,
            f"reference.sum(), mean_factor and mean_library_size must each be positive, got {scales}",
        )
        return feature_count


def fit_log_cpm(
    matrix: Floats, classes: Ints, groups: Ints | None = None, excluded_mask: Mask | None = None
) -> tuple[Ints, LogCpmNormalizer, Floats]:
    """Return the result of `find_expressed_genes`, the normalizer fitted on those genes, and their log2 CPM.

    The reference is the mean profile at the mean depth. edgeR takes one sample, which would put a patient's
    counts into the saved model.
    """
    gene_indices = find_expressed_genes(matrix, classes, groups, excluded_mask)
    counts = matrix.take(gene_indices, axis=1)
    totals = _compute_library_sizes(counts)
    proportions = (_fill_nan_with_zero(row) / total for row, total in zip(counts, totals, strict=True))
    reference: Floats = sum(proportions, np.zeros(len(gene_indices)))
    reference *= totals.mean() / len(totals)
    library_sizes = _compute_tmm_sizes(counts, reference)
    mean_factor = float(np.exp(np.log(library_sizes / totals).mean()))
    step = LogCpmNormalizer(reference, mean_factor, float(library_sizes.mean() / mean_factor))
    return gene_indices, step, step.to_log_cpm(counts, library_sizes / mean_factor)


def _compute_tmm_sizes(counts: Floats, reference: Floats) -> Floats:
    return np.array(
        [
            _compute_tmm_size(row, total, reference)
            for row, total in zip(counts, _compute_library_sizes(counts), strict=True)
        ]
    )


def _compute_tmm_size(row: Floats, total: float, reference: Floats) -> float:
    """Return the row's library size times its TMM factor (Robinson and Oshlack, 2010)."""
    reference_total = float(reference.sum())
    missing_mask = np.isnan(row)
    if missing_mask.any() and (observed_total := float(reference[~missing_mask].sum())):
        total *= reference_total / observed_total
    # Ratios and products have the same ranks as their logarithms, and integer counts give exact ties.
    products = row * reference
    positive_mask = products > 0
    if not positive_mask.all():
        row, reference, products = row[positive_mask], reference[positive_mask], products[positive_mask]
    if len(row) < 2:
        return total
    ratios = row / reference
    untrimmed_indices = np.flatnonzero(
        _mask_untrimmed(ratios, RATIO_TRIM) & _mask_untrimmed(products, ABUNDANCE_TRIM)
    )
    if not len(untrimmed_indices):
        return total
    weights = 1 / (
        1 / row[untrimmed_indices] + 1 / reference[untrimmed_indices] - (1 / total + 1 / reference_total)
    )
    return reference_total * float(np.exp(weights @ np.log(ratios[untrimmed_indices]) / weights.sum()))


def _mask_untrimmed(values: Floats, trim: float) -> Mask:
    """Mask the values left after trimming the fraction `trim` from each tail. Ties get their mean rank."""
    sorted_values = np.sort(values)
    first = int(len(values) * trim)
    last = len(values) - 1 - first
    low, high = bounds = sorted_values[[first, last]]
    low_rank, high_rank = (
        sorted_values.searchsorted(bounds, "left") + sorted_values.searchsorted(bounds, "right") - 1
    ) / 2
    above = values >= low if low_rank >= first else values > low
    return above & (values <= high if high_rank <= last else values < high)
