"""Infer the data kind (table, counts or expression) and the scale. No other module decides them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Floats, Mask
from foldwise.core.cohort import Cohort, DataKind, Scale
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.moments import compute_column_quantiles, select_even_indices
from foldwise.sources import names
from foldwise.sources.text_table import TextTable

MIN_ASSAY_COLUMNS = 500  # numeric columns
MAX_CLINICAL_COLUMNS = 2000  # from this many, numeric columns without coded ones are an assay
MIN_NAMED_GENES = 50  # suffices for an assay if the names are gene names
MAX_LOG_VALUE = 50  # 2**50 exceeds any real intensity
MAX_TYPICAL_LOG_VALUE = 25  # exceeded only by mass spectrometry and qPCR, whose values are all high
MIN_QUANTIFIED_INTENSITY = 100  # zeros mean missing if every other value exceeds this
MIN_INFERENCE_FEATURES = 20
MIN_FEATURES_FOR_OUTLIER = 200  # a sample with this many values may have one above `MAX_LOG_VALUE`
MIN_ASSAY_NAME_FRACTION = 0.8  # of the headings, matching `names.ASSAY_FEATURE_PATTERN`
MIN_LINEAR_SLOPE = 0.75  # of log IQR on log median, which is 1 if they are proportional
# The log2 values of arrays and RNA-seq are below these two thresholds.
MIN_CYCLE_QUARTILE = 10
MIN_CYCLE_MEDIAN = 14
MAX_QPCR_TARGETS = 1200  # the largest panels; a larger matrix in the range of cycles is mass spectrometry
FINAL_CYCLES = (40, 45, 50)  # what some software writes for an undetermined well


def are_assay_features(table: TextTable, columns: Sequence[int]) -> bool:
    """Whether the numeric `columns` of a row-per-sample table are assay features, not clinical variables."""
    headings = [table.header[index] for index in columns]
    if len(headings) >= MIN_NAMED_GENES and names.are_gene_names(headings):
        return True
    if len(headings) < MIN_ASSAY_COLUMNS:
        return False
    distinct_cells = [
        set(table.get_texts(columns[index])) for index in select_even_indices(len(columns), 200)
    ]
    coded_fraction = np.mean(
        [
            len(column_cells) < table.row_count / 2
            and all(re.fullmatch(r"-?\d(\.0)?|\D*", cell) for cell in column_cells)
            for column_cells in distinct_cells
        ]
    )
    # Low counts are single digits too, but counts have no missing cells and are mostly integers.
    integer_fraction = np.mean(
        [all(re.fullmatch(r"\d+(\.0)?", cell) for cell in column_cells) for column_cells in distinct_cells]
    )
    is_complete = all(
        re.fullmatch(r"\d[\d.e+-]*", cell) for column_cells in distinct_cells for cell in column_cells
    )
    resembles_counts = is_complete and integer_fraction - coded_fraction > (1 - coded_fraction) / 2
    max_coded_fraction = 0.95 if resembles_counts else 0.1
    if coded_fraction > max_coded_fraction:
        return False
    if len(headings) >= MAX_CLINICAL_COLUMNS:
        return True
    is_assay_name = [bool(names.ASSAY_FEATURE_PATTERN.fullmatch(heading)) for heading in headings]
    if np.mean(is_assay_name) > MIN_ASSAY_NAME_FRACTION:
        return True
    raise FoldwiseError(
        f"{table.path} has {len(headings):,} columns of numbers, such as {format_names(headings, 3)}, "
        "and their names do not say what they are.\n"
        "Add `kind: table` if each has a unit of its own, as in a clinical table. "
        "Add `kind: expression` or `kind: counts` if one assay measured them all."
    )


def infer_kind(values: Floats, declared_kind: DataKind | None) -> tuple[DataKind, list[str]]:
    """Return `declared_kind`, or else the kind inferred from `values` (n_samples, n_features), and notes.

    Counts go down to single reads, and many small ones are integers even if some are estimated.
    """
    if declared_kind == "table":
        raise FoldwiseError("This source is a matrix of genes and samples. Remove `kind: table`.")
    if declared_kind:
        return declared_kind, []
    subset = values[select_even_indices(len(values), 50)]
    small_values = subset[(subset > 0) & (subset < 100)]
    has_low_counts = (
        np.count_nonzero(subset <= 1) > subset.size / 1000
        and np.count_nonzero(small_values <= 10) > subset.size / 1000
    )
    if (
        has_low_counts
        and (subset > 20).any()
        and not (values < 0).any()
        and np.mean(small_values % 1 == 0) > 1 / 3
    ):
        return "counts", [
            "The values are mostly whole numbers from zero up: taken as RNA-seq counts (`kind`)."
        ]
    return "expression", ["The values are taken as expression (`kind`)."]


def is_in_cycle_range(values: Floats) -> bool:
    """Whether the finite `values` could be qPCR cycles. Mass spectrometry's log2 intensities pass too."""
    subset = values[select_even_indices(len(values), 200)]
    finite = subset[np.isfinite(subset)]
    if not finite.size:
        return False
    lower_quartile, median, maximum = np.quantile(finite, [0.25, 0.5, 0.995])
    return bool(
        lower_quartile > MIN_CYCLE_QUARTILE and median > MIN_CYCLE_MEDIAN and maximum <= MAX_LOG_VALUE
    )


def infer_measurement(cohort: Cohort, table: TextTable, kind: DataKind | None) -> Cohort:
    """Set the `kind` of a cohort read from `table`, and the scale that its cells and headings declare."""
    values = cohort.values
    is_infinite = np.isinf(values)
    cycle_heading_count = sum(bool(names.CYCLE_HEADING.search(heading)) for heading in table.header)
    has_cycle_headings = (
        names.CYCLE_HEADING.search(table.header[0]) or cycle_heading_count > len(table.header) / 2
    )
    has_undetermined = (values[is_infinite] > 0).any()
    declared_scale: Scale | None = None
    if (has_undetermined or has_cycle_headings) and is_in_cycle_range(values):
        declared_scale = "ct"
    elif table.zero_is_missing and is_in_cycle_range(values):
        declared_scale = "log2"
    if not kind and (declared_scale or table.zero_is_missing or is_infinite.any()):
        kind = "expression"
    kind, notes = infer_kind(values, kind)
    if kind == "counts":
        values[is_infinite] = 0
        return replace(cohort, kind=kind).add_notes(*notes)
    return replace(
        cohort, kind=kind, declared_scale=declared_scale, zero_is_missing=table.zero_is_missing
    ).add_notes(*notes)


def detect_linear_samples(values: Floats) -> Mask:
    """Mask of the samples with values above `MAX_LOG_VALUE`, tolerating one outlier in a wide matrix.

    >>> detect_linear_samples(np.array([[3.0, 80, 900], [1.6, 6.3, 9.8]])).tolist()
    [True, False]
    """
    is_finite = np.isfinite(values)
    allowed_outlier_counts = np.where(is_finite.sum(axis=1) >= MIN_FEATURES_FOR_OUTLIER, 1, 0)
    return (is_finite & (values > MAX_LOG_VALUE)).sum(axis=1) > allowed_outlier_counts


def infer_scale(values: Floats) -> tuple[Scale, str]:
    """Return the scale of `values` (n_samples, n_features) and the reason for it.

    Quantiles are aggregated by their median over samples, so that no single sample decides.
    """
    subset = values[select_even_indices(len(values), 200)]
    has_undetermined = np.isposinf(values).any()
    subset = np.where(np.isinf(subset), np.nan, subset)[np.isfinite(subset).any(axis=1)]
    minimum, lower_quartile, median, upper_quartile, maximum = (
        np.median(sample_quantiles)
        for sample_quantiles in np.nanquantile(subset, [0, 0.25, 0.5, 0.75, 1], axis=1)
    )
    if detect_linear_samples(subset).mean() > 0.5:
        return "linear", "they reach higher than logarithms do"
    if has_undetermined:
        if is_in_cycle_range(subset):
            return "ct", "they are in the range of qPCR cycles, and some wells are undetermined"
        raise _build_cycles_error(minimum, maximum)
    if lower_quartile < 0 < upper_quartile:
        is_minimum = subset == np.nanmin(subset, axis=1, keepdims=True)
        if np.median(is_minimum.sum(axis=1)) > max(2, 0.01 * subset.shape[1]) and maximum > -1.2 * minimum:
            return "log2", "they are tied at each sample's minimum, as the zeros of log CPM are"
        return "as_is", "they lie around zero, as log ratios and centred values do"
    if minimum >= 0 and (
        np.median(totals := np.nansum(subset, axis=1)) < 1.02 or np.allclose(totals, 100, rtol=0.02)
    ):
        return "linear", "they are proportions"
    if minimum > -0.1 and maximum < 1.1:
        return "as_is", "they lie from 0 to 1, as methylation betas do"
    medians = compute_column_quantiles(subset, 0.5)
    if abs(median - 2) < 0.1 and np.nanstd(medians) < 0.3:
        return "as_is", "they lie around 2, as copy numbers do"
    if minimum >= 0 and _is_iqr_proportional_to_median(subset, medians):
        return "linear", "their spread grows with their level"
    if maximum > MAX_TYPICAL_LOG_VALUE > 5 * lower_quartile:
        raise FoldwiseError(
            f"A typical sample's values run from {minimum:.3g} to {maximum:.3g}, with a median of "
            f"{median:.3g}, so they may or may not be logarithms.\n"
            "Add `scale: linear`, or `scale: log2` (or log10, ln, ct, as_is)."
        )
    if is_in_cycle_range(subset) and (
        values.shape[1] <= MAX_QPCR_TARGETS or np.isin(subset, FINAL_CYCLES).mean() > 0.01
    ):
        raise _build_cycles_error(minimum, maximum)
    return "log2", "they are in the range of logarithms"


def _build_cycles_error(minimum: float, maximum: float) -> FoldwiseError:
    return FoldwiseError(
        f"A typical sample's values run from {minimum:.3g} to {maximum:.3g}, so they may be qPCR cycles, "
        "where a higher value means a lower abundance.\n"
        "Add `scale: ct` if they are cycles (Ct, Cq or delta Ct). Add `scale: log2` if they are log2 "
        "abundances, as from mass spectrometry, or `scale: linear` if they are not logarithms."
    )


def _is_iqr_proportional_to_median(values: Floats, medians: Floats) -> bool:
    """Whether IQR grows with the median in the upper half of the features, as only on a linear scale."""
    iqr = compute_column_quantiles(values, 0.75) - compute_column_quantiles(values, 0.25)
    is_included = (medians > 0) & (medians >= np.nanmedian(medians)) & (iqr > 0)
    if is_included.sum() < MIN_INFERENCE_FEATURES / 2 or np.ptp(
        log_medians := np.log(medians[is_included])
    ) < np.log(10):
        return False
    return bool(np.polyfit(log_medians, np.log(iqr[is_included]), 1)[0] > MIN_LINEAR_SLOPE)


def are_zeros_missing(values: Floats) -> bool:
    """Whether zeros mean "not quantified", as in MaxQuant: all other values are far above zero."""
    return bool(
        np.min(values, where=(values != 0) & np.isfinite(values), initial=np.inf) > MIN_QUANTIFIED_INTENSITY
        and (values == 0).any()
    )
