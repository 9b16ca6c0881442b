"""Feature binning for the tree solvers."""

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.jit import compile_jit, int64, uint64

Bins = tuple[Ints, Floats, Floats]

# The factor by which a split must beat the best so far. Ties are common among few rows, and would otherwise
# be decided by rounding, which differs between processors and compilations.
MIN_IMPROVEMENT_FACTOR = 1 + 1e-9


def bin_features(values: Floats, max_bins: int) -> Bins:
    """Bin each feature: by distinct value if it has at most `max_bins` of them, otherwise by quantile.

    Args:
        values: Shape (n_rows, n_features).
        max_bins: At most 256.

    Returns:
        The bin codes (n_features, n_rows), then each bin's minimum and maximum (n_features, n_bins).
    """
    columns = np.ascontiguousarray(values.T)
    codes = np.empty(columns.shape, np.uint8)
    bin_minima, bin_maxima = np.full((2, len(columns), min(max_bins, len(values))), np.inf)
    _fill_bins(columns, np.sort(columns, axis=1), codes, bin_minima, bin_maxima)
    return codes, bin_minima, bin_maxima


@compile_jit
def _fill_bins(
    columns: Floats, sorted_columns: Floats, codes: Ints, bin_minima: Floats, bin_maxima: Floats
) -> None:
    n_rows = columns.shape[1]
    max_bins = bin_minima.shape[1]
    for j in range(len(columns)):
        n_distinct = 1
        for i in range(1, n_rows):
            n_distinct += sorted_columns[j, i] != sorted_columns[j, i - 1]
        last_bin = 0
        bin_start = 0
        bin_minima[j, 0] = bin_maxima[j, 0] = sorted_columns[j, 0]
        for i in range(1, n_rows):
            if sorted_columns[j, i] != sorted_columns[j, i - 1]:
                target_size = (n_rows - bin_start + max_bins - last_bin - 1) // (max_bins - last_bin)
                is_frequent = (
                    i + target_size <= n_rows
                    and sorted_columns[j, i + target_size - 1] == sorted_columns[j, i]
                )
                if n_distinct <= max_bins or is_frequent or i - bin_start >= target_size:
                    last_bin = last_bin + 1
                    bin_start = i
                    bin_minima[j, last_bin] = sorted_columns[j, i]
                bin_maxima[j, last_bin] = sorted_columns[j, i]
        for i in range(n_rows):
            code = 0
            span = last_bin + 1
            while span > 1:
                half = span // 2
                code += half * (bin_minima[j, code + half] <= columns[j, i])
                span -= half
            codes[j, i] = code


@compile_jit
def partition_rows(rows: Ints, codes: Ints, last_bin: int, buffer: Ints) -> int:
    """Stably move the `rows` whose code is at most `last_bin` to the front, and return their count."""
    n_left = uint64(0)
    n_right = uint64(0)
    for row in rows:
        rows[n_left] = buffer[n_right] = row
        n_left += uint64(codes[row] <= last_bin)
        n_right += uint64(codes[row] > last_bin)
    for i in range(n_right):
        rows[n_left + i] = buffer[i]
    return int64(n_left)
