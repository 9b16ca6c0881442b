"""Finds the features whose values reveal a sample's depth, where depth is associated with the class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Mask
from foldwise.core.moments import Moments
from foldwise.core.privacy import MIN_PATIENTS
from foldwise.data.dataset import Dataset
from foldwise.data.genes import find_reference_columns
from foldwise.data.scale import compute_row_minima, to_log2
from foldwise.steps.association import compute_rank_p_value

MAX_P_VALUE = 0.05
MIN_READS = 20  # in the shallowest library; with fewer, the Poisson variance reveals depth
MAX_TESTED_MULTIPLE = 10
INTEGER_TOLERANCE = 0.05
MIN_FEATURES = 100  # with fewer, the number of undetected features may be biological signal
MIN_TIE_COUNT = 3  # values at a sample's minimum, for them to be transformed zeros
MIN_OUTLIER_COUNT = 2
OUTLIER_FRACTION = 0.05
OUTLIER_MARGIN = 1  # log2 units
MIN_AFFECTED_FRACTION = 0.25  # of the features at one level, for that level to be near the detection limit
MIN_Z_SCORE = 3
# Added to the level at which dropout ends, in log2 units. Zeros imply reads, whose variance reaches further.
MISSING_LEVEL_MARGIN = 1
ZERO_LEVEL_MARGIN = 2
MAX_LOCALIZED_FRACTION = 0.8  # of the detected features
MIN_LIMIT_DIFFERENCE = 0.5  # between the classes' detection limits, in log2 units
MIN_RETAINED_FRACTION = 0.05
MAX_UNDETECTED_FRACTION = 0.05


@dataclass(frozen=True)
class DepthMasks:
    """The features that depth affects. Both masks have shape (n_features,).

    Attributes:
        near_limit: Features whose detected values lie near the shallower samples' detection limit.
        sparse_or_near_limit: Also those that are often undetected. Ranks and formulas need this mask, since
            they have no common floor: a zero's distance from the other features is the sample's depth.
    """

    near_limit: Mask
    sparse_or_near_limit: Mask


def count_possible_outliers(sample_count: int) -> int:
    """Return how many of the shallowest samples may be failed libraries."""
    return min(max(MIN_OUTLIER_COUNT, int(OUTLIER_FRACTION * sample_count)), (sample_count - 1) // 2)


def compute_shared_limit(limits: Floats) -> float:
    """Return the highest of the samples' log2 detection `limits`, excluding those of failed libraries."""
    ordered = np.sort(limits[~np.isnan(limits)])
    fence = ordered[-1 - count_possible_outliers(len(ordered))] + OUTLIER_MARGIN
    return float(ordered[ordered <= fence][-1])


class DepthFilter:
    """Fits `DepthMasks` on any subset of a dataset's rows."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    def fit(self, rows: Ints) -> DepthMasks | None:
        """Return None if depth is independent of the first label in `rows`, or the config rules it out."""
        data = self.data
        if data.cohort.kind == "table" or not data.cleaning.allows_normalization:
            return None
        if data.is_cross_platform:
            return self._fit_cohorts(rows)
        is_counts = data.cohort.kind == "counts"
        if not is_counts and (data.scale == "as_is" or len(data.cohort.features) < MIN_FEATURES):
            return None
        rows = rows[data.targets[rows, 0] != MISSING_CLASS]
        has_read_sizes = is_counts or self.is_scaled_counts(rows)
        depths = self._depths[rows] if is_counts or not has_read_sizes else -self._minima[rows]
        if compute_rank_p_value(depths, data.targets[rows, 0], data.groups[rows]) >= MAX_P_VALUE:
            return None

        typical_rows = np.sort(rows[np.argsort(depths, kind="stable")[count_possible_outliers(len(rows)) :]])
        classes = np.unique(data.targets[typical_rows, 0], return_inverse=True)[1]
        moments = Moments.from_groups(self._get_detected_logs(typical_rows), classes, int(classes.max()) + 1)
        class_sizes = np.bincount(classes)[:, None]
        undetected_fractions = 1 - moments.counts / class_sizes
        # The mean of the detected values in the highest class, so that an on/off marker counts as high.
        has_level = moments.counts >= np.minimum(MIN_PATIENTS, (class_sizes + 1) // 2)
        levels = np.max(moments.means, axis=0, where=has_level, initial=-np.inf)
        levels = np.where(
            ~has_level.any(axis=0) & (moments.counts.sum(axis=0) >= MIN_PATIENTS),
            moments.pool_groups().means[0],
            levels,
        )
        if has_read_sizes:
            threshold = np.log2(MIN_READS) + compute_shared_limit(-depths)
        else:
            threshold = _estimate_dropout_threshold(levels, undetected_fractions)
            missing_count = np.isnan(data.cohort.values[rows]).sum()
            is_mostly_missing = 2 * missing_count > self._undetected_mask[rows].sum()
            threshold += MISSING_LEVEL_MARGIN if is_mostly_missing else ZERO_LEVEL_MARGIN
            detected_levels = levels[levels > -np.inf]
            is_widespread = (detected_levels < threshold).sum() > MAX_LOCALIZED_FRACTION * len(
                detected_levels
            )
            if threshold == -np.inf:
                return None
            if is_widespread and not is_mostly_missing and self._has_constant_floor(typical_rows, classes):
                return None
        max_threshold = np.quantile(levels, 1 - MIN_RETAINED_FRACTION, method="lower")
        near_limit = (levels < min(threshold, max_threshold)) | (levels == -np.inf)
        if near_limit.all():
            return None
        return DepthMasks(near_limit, near_limit | self._mask_sparse_features(typical_rows))

    def find_formula_exclusions(self, rows: Ints) -> Ints:
        """Return the indices of the features that a formula fitted on `rows` must not use."""
        masks = self.fit(rows)
        return np.flatnonzero(masks.sparse_or_near_limit if masks else [])

    def is_scaled_counts(self, rows: Ints) -> bool:
        """Return whether expression is counts times a factor per sample, as CPM and proportions are.

        A sample's minimum is then one read. Rounded TPM has integer multiples too, but of a common minimum.
        """
        has_distinct_minima = 2 * len(np.unique(self._minima[rows])) > len(rows)
        return has_distinct_minima and bool(self._has_integer_multiples[rows].mean() > 0.5)

    def _fit_cohorts(self, rows: Ints) -> DepthMasks | None:
        """Mask the features that depth affects in any cohort."""
        codes = self.data.cohort_codes[rows]
        masks = np.zeros((2, len(self.data.cohort.features)), dtype=bool)
        for code in np.unique(codes):
            cohort_data, columns = self.data.subset_cohort(rows[codes == code])
            if cohort_masks := DepthFilter(cohort_data).fit(np.arange(len(cohort_data.targets))):
                masks[:, columns] |= [cohort_masks.near_limit, cohort_masks.sparse_or_near_limit]
        return DepthMasks(*masks) if masks.any() else None

    def _has_constant_floor(self, rows: Ints, classes: Ints) -> bool:
        """Return whether values are censored at a level that is independent of depth, as on older arrays.

        `DetectionLimitImputer` corrects that. With reads, a shallower sample's lowest value is higher.
        """
        limits = compute_row_minima(self._get_detected_logs(rows))
        means = Moments.from_groups(
            np.hstack([limits, self._depths[rows, None]]), classes, classes.max() + 1
        ).means
        limit_difference = means[means[:, 1].argmin(), 0] - means[means[:, 1].argmax(), 0]
        p_value = compute_rank_p_value(limits[:, 0], classes, self.data.groups[rows])
        return bool(limit_difference < MIN_LIMIT_DIFFERENCE or p_value >= MAX_P_VALUE)

    def _mask_sparse_features(self, rows: Ints) -> Mask:
        zero_mask = self._undetected_mask[rows] & ~np.isnan(self.data.cohort.values[rows])
        return zero_mask.mean(axis=0) > MAX_UNDETECTED_FRACTION

    def _get_detected_logs(self, rows: Ints) -> Floats:
        """Return log2 values, relative to the library size for counts, with NaN where undetected."""
        values = self.data.cohort.values[rows]
        if self.data.cohort.kind == "counts":
            values = to_log2(values) - self._depths[rows, None]
        return np.where(self._undetected_mask[rows], np.nan, values)

    @cached_property
    def _depths(self) -> Floats:
        """Log2 total of the counts or their references. For expression, the number of detected features."""
        values = self.data.cohort.values
        if self.data.cohort.kind != "counts":
            return (~self._undetected_mask).sum(axis=1).astype(float)
        references = find_reference_columns(self.data)
        totals = np.nansum(values[:, references] if len(references) else values, axis=1)
        return np.log2(np.maximum(totals, 1))

    @cached_property
    def _minima(self) -> Floats:
        return compute_row_minima(self.data.cohort.values)[:, 0]

    @cached_property
    def _has_integer_multiples(self) -> Mask:
        """Mask of the samples with zeros whose lowest values are integer multiples of their minimum."""
        mask = np.zeros(len(self._minima), dtype=bool)
        for row, sample in enumerate(self.data.cohort.values):
            if (sample == -np.inf).any():
                excess = sample[np.isfinite(sample)] - self._minima[row]
                multiples = np.exp2(excess[excess < np.log2(MAX_TESTED_MULTIPLE)])
                is_integer = np.abs(multiples - multiples.round()) < INTEGER_TOLERANCE
                mask[row] = len(multiples) >= MIN_TIE_COUNT and is_integer.all()
        return mask

    @cached_property
    def _undetected_mask(self) -> Mask:
        """Missing values and zeros. After a transform like voom's, zeros are ties at a sample's minimum."""
        values = self.data.cohort.values
        if self.data.cohort.kind == "counts":
            return ~(values > 0)
        is_minimum = values == np.fmin.reduce(values, axis=1, keepdims=True)
        return ~np.isfinite(values) | (is_minimum & (is_minimum.sum(axis=1, keepdims=True) >= MIN_TIE_COUNT))


def _estimate_dropout_threshold(levels: Floats, undetected_fractions: Floats) -> float:
    """Return the level below which features are undetected more often in the shallowest class, or -inf.

    It is the change point of a sign test's cumulative sum, so it needs no knowledge of the scale.

    Args:
        levels: Log2 level of each feature, shape (n_features,).
        undetected_fractions: Shape (n_classes, n_features).
    """
    order = np.argsort(levels, kind="stable")[np.count_nonzero(levels == -np.inf) :]
    if not len(order):
        return -np.inf
    class_means = undetected_fractions.mean(axis=1)
    excess = (undetected_fractions[class_means.argmax()] - undetected_fractions[class_means.argmin()])[order]
    # An excess in the highest quarter too is independent of the level, so no detection limit causes it.
    signs = np.sign(excess - np.median(excess[3 * len(excess) // 4 :]))
    last = int(np.cumsum(signs - MIN_AFFECTED_FRACTION).argmax())
    if signs[: last + 1].sum() <= MIN_Z_SCORE * np.sqrt(last + 1):
        return -np.inf
    return float(levels[order[last]])
