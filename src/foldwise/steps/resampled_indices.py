"""The result type of resampling."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Floats, Ints


@dataclass(frozen=True)
class ResampledIndices:
    """A resampled training set, stored as row indices plus the synthetic rows to keep the cache small.

    Attributes:
        copied_indices: Indices of original rows, possibly repeated, shape (n_copied,).
        base_indices: Index of the original row that each synthetic row derives from, shape (n_synthetic,).
        synthetic_values: Shape (n_synthetic, n_features).
        is_weighted: Whether the model should use balanced class weights.
    """

    copied_indices: Ints
    base_indices: Ints
    synthetic_values: Floats
    is_weighted: bool = False

    @property
    def source_indices(self) -> Ints:
        """The original row index of every resampled row, shape (n_copied + n_synthetic,)."""
        return np.concatenate([self.copied_indices, self.base_indices])

    def build_values(self, original_values: Floats) -> Floats:
        """Return the resampled matrix, shape (n_copied + n_synthetic, n_features)."""
        return np.concatenate([original_values[self.copied_indices], self.synthetic_values], dtype=np.float64)
