"""Finds zeros that stand for "not measured" in a table's continuous columns."""

from collections.abc import Iterator, Sequence

import numpy as np

from foldwise.audit.context import format_config_list, is_name_in, quote_yaml_string
from foldwise.core.arrays import Floats, Ints
from foldwise.core.cohort import Cohort
from foldwise.core.finding import Finding
from foldwise.core.settings import CleaningConfig

MIN_DISTINCT_VALUES = 15  # fewer are a score or a count
MIN_DISTANCE = 3.5  # from zero to the median, in robust standard deviations
MIN_LOW_END = 0.25  # the first percentile, as a fraction of the median
IQR_PER_STD = 1.349
# From this many patients, or this fraction of them, the zeros bias a model enough to stop the study.
MIN_ZERO_COUNT = 5
MIN_ZERO_FRACTION = 0.02


def find_placeholder_zeros(
    table: Cohort, groups: Ints, cleanings: Sequence[CleaningConfig]
) -> Iterator[Finding]:
    """Report each column whose other values lie tightly and far from its zeros, unless the config decides."""
    decided = [name for cleaning in cleanings for name in cleaning.keep]
    decided += [
        name
        for cleaning in cleanings
        for name, codes in cleaning.encode.items()
        if {"0", "0.0"} & set(map(str, codes))
    ]
    for name, values in zip(table.features, table.values.T, strict=True):
        is_zero = values == 0
        if name in table.levels or not is_zero.any() or is_name_in(name, decided):
            continue
        measured = values[np.isfinite(values) & ~is_zero]
        if not _is_far_from_zero(measured):
            continue
        zero_count = len(np.unique(groups[is_zero]))
        is_frequent = zero_count >= min(MIN_ZERO_COUNT, max(2, MIN_ZERO_FRACTION * (groups.max() + 1)))
        lower, upper = np.quantile(measured, [0.25, 0.75])
        yield Finding(
            "implausible_value",
            "high" if is_frequent else "medium",
            name,
            f"It is 0 in {zero_count:,} patient(s), far from its other values, whose quartiles are "
            f"{lower:.3g} and {upper:.3g}. If 0 means that it was not measured, add "
            f"`encode: {{{quote_yaml_string(name)}: {{0: null}}}}`. If the zeros are real, add "
            f"{format_config_list('keep', [name])}.",
        )


def _is_far_from_zero(measured: Floats) -> bool:
    if len(np.unique(measured)) < MIN_DISTINCT_VALUES:
        return False
    oriented = measured * np.sign(np.median(measured))
    low_end, lower, median, upper = np.quantile(oriented, [0.01, 0.25, 0.5, 0.75])
    return bool(median > MIN_DISTANCE * (upper - lower) / IQR_PER_STD and low_end > MIN_LOW_END * median)
