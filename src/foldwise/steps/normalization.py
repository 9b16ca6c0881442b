"""The first pipeline steps, which convert expression values and counts to a finite log scale."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import astuple

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.moments import Moments, select_even_indices
from foldwise.core.privacy import find_disclosive_columns
from foldwise.data.dataset import Dataset
from foldwise.data.genes import find_reference_columns
from foldwise.data.scale import compute_row_minima, to_log2
from foldwise.steps.counts import find_expressed_genes, fit_log_cpm
from foldwise.steps.depth import DepthFilter, DepthMasks, compute_shared_limit
from foldwise.steps.least_squares import FoldMatrix
from foldwise.steps.pipeline import (
    ColumnSelector,
    DetectionLimitImputer,
    LogCountTransformer,
    MedianNormalizer,
    Pipeline,
)

MIN_FEATURES = 1000  # with fewer features, a sample's overall intensity may be biological signal
REFERENCE_FEATURES = 2000
MIN_ZERO_FRACTION = 0.01  # of a sample's values
MIN_BORDERLINE_GENES = 20
DETECTION_LIMIT_STEP = 1 / 8
MAX_SAMPLE_STD = 0.15  # of an intensity statistic between samples, in log2 units
MAX_CLASS_DIFFERENCE = 0.07  # between the class means of an intensity statistic, in log2 units


class NormalizedData:
    """A fitted pipeline and its output `values`, shape (n_rows, n_output_features)."""

    def __init__(self, pipeline: Pipeline, values: Floats, depth_masks: DepthMasks | None = None) -> None:
        self.depth_masks = depth_masks  # by input feature
        self.pipeline = pipeline
        self.values = values

    @cached_property
    def matrix(self) -> FoldMatrix:
        return FoldMatrix(self.values)


class DatasetNormalizer:
    """Fits normalisation on any subset of rows. Splits with equal fitted steps share one output matrix."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.depth_filter = DepthFilter(data)
        self.reference_columns = find_reference_columns(data)
        self.cached_result: NormalizedData | None = None

    def fit(self, rows: Ints) -> tuple[NormalizedData, Ints]:
        """Return the normalised data, and the index of each of `rows` in its matrix."""
        cohort = self.data.cohort
        if cohort.kind == "table":
            return NormalizedData(Pipeline([]), cohort.values), rows
        depth_masks = self.depth_filter.fit(rows)
        excluded_mask = np.zeros(len(cohort.features), dtype=bool)
        excluded_mask[self.reference_columns] = True
        if depth_masks and not (excluded_mask | depth_masks.near_limit).all():
            excluded_mask |= depth_masks.near_limit
        if cohort.kind == "counts":
            return NormalizedData(*self._fit_counts(rows, excluded_mask), depth_masks), np.arange(len(rows))
        steps: list[Any] = []
        limits = self._detection_limits[rows]
        if len(self.reference_columns):
            steps.append(self._fit_reference_normalizer(rows))
        elif self.needs_normalization(rows) or (depth_masks and len(cohort.features) >= MIN_FEATURES):
            # Dropout biases the intensity statistics, so they can agree although the samples' levels differ.
            candidates = np.flatnonzero(~excluded_mask)
            steps.append(_fit_median_normalizer(cohort.values, rows, self.data.groups[rows], candidates))
        if steps:
            limits = limits - steps[0].compute_offsets(cohort.values[rows])
        imputer = self._fit_imputer(rows, limits)
        if excluded_mask.any():
            steps.append(ColumnSelector(np.flatnonzero(~excluded_mask)))
        if steps or depth_masks:
            pipeline = Pipeline([*steps, imputer])
            values = pipeline.transform(cohort.values[rows])
            return NormalizedData(pipeline, values, depth_masks), np.arange(len(rows))
        if self.cached_result is None or astuple(self.cached_result.pipeline.steps[0]) != astuple(imputer):
            values = Pipeline([imputer]).transform(cohort.values)
            if self.cached_result is None or values is not self.cached_result.values:
                self.cached_result = NormalizedData(Pipeline([]), values)
            self.cached_result.pipeline = Pipeline([imputer])
        return self.cached_result, rows

    def _fit_counts(self, rows: Ints, excluded_mask: Mask) -> tuple[Pipeline, Floats]:
        data = self.data
        counts, classes = data.cohort.values[rows], data.targets[rows, 0]
        groups = None if data.cleaning.follows_paper else data.groups[rows]
        if data.cleaning.normalise is not False and not len(self.reference_columns):
            columns, step, values = fit_log_cpm(counts, classes, groups, excluded_mask)
            return Pipeline([ColumnSelector(columns), step]), values
        columns = find_expressed_genes(counts, classes, groups, excluded_mask)
        normalizer = self._fit_reference_normalizer(rows) if len(self.reference_columns) else None
        pipeline = Pipeline([LogCountTransformer(normalizer), ColumnSelector(columns)])
        return pipeline, pipeline.transform(counts)

    def _fit_reference_normalizer(self, rows: Ints) -> MedianNormalizer:
        cohort, columns = self.data.cohort, self.reference_columns
        values = cohort.values[np.ix_(rows, columns)]
        logs = to_log2(values) if cohort.kind == "counts" else values
        logs = np.where(np.isfinite(logs), logs, np.nan)
        if (unusable_mask := find_disclosive_columns(logs, self.data.groups[rows])).all():
            raise FoldwiseError(
                f"`reference_features` names {format_names(cohort.features[index] for index in columns)}, "
                "which too few patients of a training split have values of. Name well-measured genes."
            )
        return MedianNormalizer(columns[~unusable_mask], Moments.from_values(logs).means[0, ~unusable_mask])

    def _fit_imputer(self, rows: Ints, limits: Floats) -> DetectionLimitImputer:
        """Fit one detection limit for all samples, since per-sample limits would reveal sequencing depth.

        When clipping, it is the limit of the shallowest sample that is not a failed library. It is rounded,
        so that it discloses no patient's value and rarely differs between splits.
        """
        limits_differ = (
            self._has_tied_minimum[rows].any()
            and np.nanmax(limits) - np.nanmin(limits) > DETECTION_LIMIT_STEP
        )
        if limits_differ or self._has_zeros[rows].any():
            level = np.ceil(compute_shared_limit(limits) / DETECTION_LIMIT_STEP) * DETECTION_LIMIT_STEP
            return DetectionLimitImputer(float(level + self._estimate_short_gene_offset(rows)), clip=True)
        return DetectionLimitImputer(float(np.floor(np.nanmedian(limits))))

    def _estimate_short_gene_offset(self, rows: Ints) -> float:
        """Estimate how far one read of a short gene lies above a sample's minimum, as in TPM and FPKM.

        For a gene detected in only some samples, the lowest detected value corresponds to a single read.
        """
        if self.depth_filter.is_scaled_counts(rows):
            return 0
        values = self.data.cohort.values
        excess = (
            values[np.ix_(rows, select_even_indices(values.shape[1], REFERENCE_FEATURES))]
            - self._detection_limits[rows]
        )
        # Genes detected in 10% to 90% of the samples.
        borderline = np.abs((excess >= 0).mean(axis=0) - 0.5) < 0.4
        min_excess = np.min(excess[:, borderline], axis=0, where=excess[:, borderline] >= 0, initial=np.inf)
        if len(min_excess) < MIN_BORDERLINE_GENES:
            return 0
        return float(np.round(2 * np.quantile(min_excess, 0.9)) / 2)  # rounded to 0.5 log2 units

    def needs_normalization(self, rows: Ints) -> bool:
        """Return whether all intensity statistics vary, since any prior normalisation equalises one."""
        data = self.data
        if not data.cleaning.allows_normalization or data.scale == "as_is":
            return False
        if len(data.cohort.features) < MIN_FEATURES:
            return data.cleaning.normalise is True and len(data.cohort.features) > 1
        classes = data.targets[rows, 0]
        statistics = self._intensity_statistics[rows]
        statistics = statistics[:, np.isfinite(statistics).all(axis=0)]
        moments = Moments.from_groups(statistics, classes, classes.max() + 1)
        class_difference = np.nanmax(moments.means, axis=0) - np.nanmin(moments.means, axis=0)
        standard_error = np.sqrt(
            moments.variance * 2 / moments.counts[moments.counts.any(axis=1)].min(axis=0)
        )
        differs_by_class = class_difference > np.maximum(MAX_CLASS_DIFFERENCE, 3 * standard_error)
        return bool(statistics.size and (differs_by_class | (statistics.std(axis=0) > MAX_SAMPLE_STD)).all())

    @cached_property
    def _intensity_statistics(self) -> Floats:
        """Median, upper quartile, mean, and log2 of the linear mean and trimmed mean: (n_samples, 5)."""
        statistics = []
        for sample in self.data.cohort.values:
            sorted_values = np.sort(sample[~np.isnan(sample)])
            with np.errstate(all="ignore"):
                linear = np.exp2(sorted_values)
                trim_count = len(sorted_values) // 50  # 2% of each tail
                means = np.log2([linear.mean(), linear[trim_count : len(linear) - trim_count].mean()])
                median = sorted_values[len(sorted_values) // 2]
                upper_quartile = sorted_values[3 * len(sorted_values) // 4]
                statistics.append([median, upper_quartile, sorted_values.mean(), *means])
        return np.array(statistics)

    @cached_property
    def _has_zeros(self) -> Mask:
        """Mask of samples with more than 1% zeros. Isolated zeros, as on arrays, imply no limit."""
        return (self.data.cohort.values == -np.inf).mean(axis=1) > MIN_ZERO_FRACTION

    @cached_property
    def _has_tied_minimum(self) -> Mask:
        """Mask of samples with many ties at the minimum: zeros before a transform like log2(CPM + 1)."""
        values = self.data.cohort.values
        tie_counts = (values == compute_row_minima(values)).sum(axis=1)
        has_many_ties = tie_counts > max(MIN_ZERO_FRACTION * values.shape[1], 10)
        return has_many_ties & ~self._has_zeros & (self.data.scale != "as_is")

    @cached_property
    def _detection_limits(self) -> Floats:
        """Each sample's detection limit, shape (n_samples, 1)."""
        values = self.data.cohort.values
        limits = compute_row_minima(values)
        for row in np.flatnonzero(self._has_tied_minimum):
            limits[row] = compute_row_minima(values[None, row, values[row] > limits[row]])
        return limits


def _fit_median_normalizer(values: Floats, rows: Ints, groups: Ints, features: Ints) -> MedianNormalizer:
    """Fit DESeq's median of ratios (Anders and Huber 2010) on the upper half of `features`."""
    columns = features[select_even_indices(len(features), 4 * REFERENCE_FEATURES)]
    candidates = values[np.ix_(rows, columns)]
    observed_fraction = np.isfinite(candidates).mean(axis=0)
    levels = np.nan_to_num(Moments.from_values(candidates).means[0])
    selected = np.sort(
        np.lexsort((-levels, observed_fraction < 0.9))[: min(REFERENCE_FEATURES, len(columns) // 2)]
    )
    selected = selected[
        ~find_disclosive_columns(
            np.where(np.isinf(candidates[:, selected]), np.nan, candidates[:, selected]), groups
        )
    ]
    return MedianNormalizer(columns[selected], levels[selected])


def normalize_cohort(data: Dataset) -> Cohort:
    """Normalise all samples together, for descriptive tables and figures."""
    if data.is_cross_platform:
        return _standardize_by_cohort(data)
    normalized, _ = DatasetNormalizer(data).fit(np.arange(len(data.targets)))
    feature_indices = normalized.pipeline.get_source_columns(np.arange(normalized.values.shape[1]))
    return replace(
        data.cohort,
        values=normalized.values,
        features=[data.cohort.features[index] for index in feature_indices],
    )


def _standardize_by_cohort(data: Dataset) -> Cohort:
    values = np.full(data.cohort.values.shape, np.nan, dtype=np.float32)
    for code in np.unique(data.cohort_codes):
        rows = np.flatnonzero(data.cohort_codes == code)
        cohort_data, columns = data.subset_cohort(rows)
        normalized, _ = DatasetNormalizer(cohort_data).fit(np.arange(len(rows)))
        feature_indices = normalized.pipeline.get_source_columns(np.arange(normalized.values.shape[1]))
        moments = Moments.from_values(normalized.values)
        values[np.ix_(rows, columns[feature_indices])] = divide_or_default(
            normalized.values - moments.means, np.sqrt(moments.variance)
        )
    return replace(data.cohort, values=values)
