"""Puts expression values on the log2 scale."""

import numpy as np

from foldwise.core.arrays import Floats
from foldwise.core.cohort import Scale

LOG2_FACTORS = {"log10": np.log2(10), "ln": np.log2(np.e), "ct": -1}  # one more cycle halves the amount


def to_log2(values: Floats, scale: Scale = "linear") -> Floats:
    """Convert from `scale` to log2, with -inf below the detection limit (see `DetectionLimitImputer`).

    A linear zero or less is below the limit, and so is -inf on any scale. +inf is a qPCR well without a
    signal: below the limit among cycles, and missing on any other scale.
    """
    if np.isinf(values).any():
        is_undetected = np.isinf(values) if scale == "ct" else values == -np.inf
        return np.where(is_undetected, -np.inf, to_log2(np.where(np.isinf(values), np.nan, values), scale))
    if scale != "linear":
        return np.ascontiguousarray(values * LOG2_FACTORS[scale] if scale in LOG2_FACTORS else values)
    with np.errstate(divide="ignore"):
        log_values = np.maximum(values, 0, order="C")
        return np.log2(log_values, out=log_values)


def to_log2_cpm(counts: Floats, library_sizes: Floats) -> Floats:
    """Convert to log2 counts per million by voom's formula (Law et al. 2014).

    Args:
        counts: Shape (n_samples, n_genes).
        library_sizes: Each sample's total count over all genes, shape (n_samples,).
    """
    return np.log2((counts + 0.5) / (library_sizes[:, None] + 1) * 1e6)


def compute_row_minima(log_values: Floats) -> Floats:
    """Each sample's smallest measured value, as a column."""
    minima = np.min(log_values, axis=1, where=np.isfinite(log_values), initial=np.inf, keepdims=True)
    return np.where(np.isfinite(minima), minima, np.nan)


def impute_sample_limits(log_values: Floats) -> Floats:
    """Replace each value below the detection limit by its own sample's lowest measured value."""
    return np.where(log_values == -np.inf, compute_row_minima(log_values), log_values)
