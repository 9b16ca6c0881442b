"""The training range of each feature, and checks for values outside it."""

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.core.moments import compute_column_quantiles
from foldwise.core.privacy import MIN_PATIENTS, count_patients, find_disclosive_columns
from foldwise.core.storage import Serializable, require_shape

PERCENTILES = (0.01, 0.25, 0.75, 0.99)
# Distances beyond the training range, in multiples of its width.
EXTREME_MARGIN = 0.25
IMPOSSIBLE_MARGIN = 3
UNIT_MISMATCH_FACTOR = 4  # a larger ratio is attributed to units, not to variation between patients
MIN_VALUES_PER_COLUMN = 10


class FeatureRanges(
    Serializable, tag="Ranges", rename={"lower_quartile": "lower", "upper_quartile": "upper"}
):
    """Training percentiles: the widest over the classes, rounded outward to two significant digits.

    Each array has shape (n_features,). A feature with `low == high`, such as a category, is not checked.

    Attributes:
        low: The 1st percentile.
        lower_quartile: The 25th percentile.
        upper_quartile: The 75th percentile.
        high: The 99th percentile.
    """

    low: Floats
    lower_quartile: Floats
    upper_quartile: Floats
    high: Floats

    def contains(self, values: Floats) -> Mask:
        return (self.low <= values) & (values <= self.high)

    def flag_beyond_margin(self, values: Floats, width_multiple: float, min_margin: float = 0) -> Mask:
        margin = np.where(
            self.high > self.low, np.maximum(width_multiple * (self.high - self.low), min_margin), np.inf
        )
        return (values < self.low - margin) | (values > self.high + margin)

    def flag_extreme(self, values: Floats) -> Mask:
        return self.flag_beyond_margin(values, EXTREME_MARGIN) | (
            (values < self.low / 2) & (self.low > 0) & (self.high > self.low)
        )

    def flag_impossible(self, values: Floats) -> Mask:
        """Mask implausible values.

        A unit mismatch can scale a positive value toward zero, which is only a few range widths away, so the
        lower side is also checked by ratio.
        """
        lower_tail_width = np.maximum(self.lower_quartile - self.low, (self.high - self.low) / 20)
        max_ratio = np.maximum(UNIT_MISMATCH_FACTOR, divide_or_default(self.lower_quartile, self.low, 1) ** 2)
        is_too_small = (values > 0) & (values < self.low / max_ratio)
        is_below_range = is_too_small | (
            values < np.minimum(self.low - lower_tail_width, self.low / UNIT_MISMATCH_FACTOR)
        )
        return self.flag_beyond_margin(values, IMPOSSIBLE_MARGIN) | (
            is_below_range & (self.low >= 0) & (self.high > self.low)
        )

    def flag_shifted_columns(self, values: Floats) -> Mask:
        """Mask the columns whose distribution matches no mixture of the training classes."""
        medians = compute_column_quantiles(values, 0.5)
        magnitudes = np.abs(values)
        quartile_magnitude = np.maximum(np.abs(self.lower_quartile), np.abs(self.upper_quartile))
        is_too_large = (quartile_magnitude > 0) & (
            compute_column_quantiles(magnitudes, 0.5) > UNIT_MISMATCH_FACTOR * quartile_magnitude
        )
        is_too_small = np.where(
            self.lower_quartile >= 0,
            medians < self.lower_quartile / UNIT_MISMATCH_FACTOR,
            compute_column_quantiles(magnitudes, 0.9) < quartile_magnitude / UNIT_MISMATCH_FACTOR**1.5,
        )
        is_checked = (np.isfinite(values).sum(axis=0) >= MIN_VALUES_PER_COLUMN) & (self.high > self.low)
        return is_checked & (~self.contains(medians) | is_too_large | is_too_small)

    def format_range(self, index: int) -> str:
        return f"{self.low[index]:g} to {self.high[index]:g}"

    def validate(self, feature_count: int) -> None:
        require_shape((feature_count,), self.low, self.lower_quartile, self.upper_quartile, self.high)


def fit_ranges(values: Floats, classes: Ints, groups: Ints) -> FeatureRanges:
    """Fit on rows x columns, with each row's class and patient. A column without values gets no range.

    A class with values from fewer than `MIN_PATIENTS` patients contributes no percentile of its own. The
    range is widened by doubling until it covers that class, which reveals only the number of doublings.
    """
    values = np.where(np.isfinite(values) & ~find_disclosive_columns(values, groups), values, np.nan)
    class_masks = [classes == code for code in np.unique(classes)]
    patient_counts = np.array([count_patients(~np.isnan(values[rows]), groups[rows]) for rows in class_masks])
    is_large = patient_counts >= MIN_PATIENTS
    fractions = np.array(PERCENTILES)
    # Negating the lower bounds makes "outward" mean "upward" for all four.
    signs = np.where(fractions < 0.5, -1, 1)[:, None]

    def compute_bounds(rows: Floats) -> Floats:
        return signs * np.array([compute_column_quantiles(rows, fraction) for fraction in fractions])

    by_class = np.array([compute_bounds(values[rows]) for rows in class_masks])
    bounds = np.fmax.reduce(np.where(is_large[:, None], by_class, np.nan))
    if (has_no_large_class := ~is_large.any(axis=0)).any():
        bounds[:, has_no_large_class] = compute_bounds(values[:, has_no_large_class])
    bounds = _round_up(np.nan_to_num(bounds))
    width = bounds[0] + bounds[-1]
    excess = divide_or_default(np.nan_to_num(np.fmax.reduce(by_class) - bounds), width, 0)
    doublings = np.ceil(np.log2(np.maximum(excess, 0.5)))
    widened = _round_up(bounds + np.where(excess > 1e-6, width * 2**doublings, 0))
    return FeatureRanges(*(signs * widened + 0.0))


def _round_up(values: Floats) -> Floats:
    """Round up to two significant digits."""
    step = 10 ** (np.floor(np.log10(np.maximum(np.abs(values), 1e-300))) - 1)
    return np.ceil((values / step).round(9)) * step
