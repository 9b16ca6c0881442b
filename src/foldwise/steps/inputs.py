"""Lightweight input validation, for steps that run faster than scikit-learn's own validation."""

import numpy as np
from numpy.typing import ArrayLike

from foldwise.core.arrays import Floats, Ints
from foldwise.core.errors import FoldwiseError


def as_matrix(X: ArrayLike, n_columns: int | None = None, ensure_finite: bool = False) -> Floats:
    """Return `X` as a 2-D float64 array, copying only if necessary."""
    matrix = np.asarray(X, dtype=np.float64)
    if matrix.ndim != 2:
        raise FoldwiseError(f"Expected a matrix with a row per sample, but its shape is {matrix.shape}.")
    if n_columns is not None and matrix.shape[1] != n_columns:
        raise FoldwiseError(f"Expected {n_columns:,} columns, but the matrix has {matrix.shape[1]:,}.")
    if ensure_finite and not np.isfinite(matrix).all():
        raise FoldwiseError("The matrix has missing or infinite values. Pass it through Encoder first.")
    return matrix


def encode_classes(y: ArrayLike, n_rows: int) -> Ints:
    """Encode the K distinct labels in `y`, shape (n_rows,), as 0..K-1."""
    labels = np.asarray(y)
    if labels.shape != (n_rows,):
        raise FoldwiseError(
            f"Expected a label for each of {n_rows:,} rows, but their shape is {labels.shape}."
        )
    return np.unique(labels, return_inverse=True)[1]


def build_class_indicators(classes: Ints) -> Floats:
    """Return one-hot indicators, shape (n_present_classes, n_samples). `indicators @ X` gives class sums."""
    return (classes == np.unique(classes)[:, None]).astype(np.float64)
