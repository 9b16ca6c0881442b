"""Counts, means and variances per group of rows, for wide matrices that may contain NaN."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default

BLOCK_CELLS = 1_000_000


def iter_block_slices(length: int, cells_per_item: int) -> Iterator[slice]:
    """Yield slices of `range(length)` that cover about `BLOCK_CELLS` cells, to bound temporary arrays."""
    step = max(1, BLOCK_CELLS // max(cells_per_item, 1))
    return (slice(start, start + step) for start in range(0, length, step))


def select_even_indices(length: int, max_count: int) -> Ints:
    """Return at most `max_count` evenly spaced indices into `range(length)`.

    >>> select_even_indices(9, 3).tolist()
    [0, 4, 8]
    """
    return np.linspace(0, length - 1, min(length, max_count)).astype(int)


@dataclass(frozen=True)
class Moments:
    """Counts, sums and sums of squares of the finite values, each of shape (n_groups, n_features)."""

    counts: Floats
    sums: Floats
    sums_of_squares: Floats

    @classmethod
    def from_groups(cls, values: Floats, groups: Ints, n_groups: int) -> Self:
        membership = (groups == np.arange(n_groups)[:, None]).astype(float)
        counts, sums, squares = np.empty((3, n_groups, values.shape[1]))
        for block in iter_block_slices(values.shape[1], len(values)):
            is_finite = np.isfinite(values[:, block])
            block_values = np.where(is_finite, values[:, block], 0).astype(float, copy=False)
            counts[:, block] = (
                membership.sum(axis=1, keepdims=True) if is_finite.all() else membership @ is_finite
            )
            sums[:, block] = membership @ block_values
            squares[:, block] = membership @ (block_values * block_values)
        return cls(counts, sums, squares)

    @classmethod
    def from_values(cls, values: Floats) -> Self:
        return cls.from_groups(values, np.zeros(len(values), dtype=int), 1)

    def subtract(self, subset: Self) -> Self:
        return type(self)(
            self.counts - subset.counts,
            self.sums - subset.sums,
            self.sums_of_squares - subset.sums_of_squares,
        )

    def pool_groups(self) -> Self:
        """Merge all groups into one."""
        return type(self)(
            *(
                statistic.sum(axis=0, keepdims=True)
                for statistic in (self.counts, self.sums, self.sums_of_squares)
            )
        )

    @property
    def means(self) -> Floats:
        return divide_or_default(self.sums, self.counts)

    @property
    def degrees_of_freedom(self) -> Floats:
        return np.maximum(self.counts - 1, 0).sum(axis=0)

    @property
    def variance(self) -> Floats:
        """Within the groups, pooled; NaN where no group has two values."""
        within_squares = (self.sums_of_squares - divide_or_default(self.sums**2, self.counts, 0)).sum(axis=0)
        rounding_error = 1e-13 * self.sums_of_squares.sum(axis=0)
        return divide_or_default(
            np.where(within_squares > rounding_error, within_squares, 0), self.degrees_of_freedom
        )


def compute_column_quantiles(values: Floats, quantile: float) -> Floats:
    """Return each column's midpoint `quantile`, ignoring NaN. `np.nanquantile` loops in Python."""
    position = quantile * np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    ordered = np.sort(values, axis=0)
    columns = np.arange(values.shape[1])
    return (
        ordered[np.floor(position).astype(int), columns] + ordered[np.ceil(position).astype(int), columns]
    ) / 2


def centre_rows(values: Floats, observed_mask: Mask) -> Floats:
    """Subtract from each row the mean of its observed values, and set the other values to zero."""
    values = np.where(observed_mask, values, 0)
    return (
        values - divide_or_default(values.sum(axis=1), observed_mask.sum(axis=1), 0)[:, None]
    ) * observed_mask


def compute_fractional_ranks(values: Floats) -> Floats:
    """Return the ranks of one-dimensional `values` without NaN, from 0 to 1. Ties share their mean rank."""
    _, unique_indices, tie_counts = np.unique(values, return_inverse=True, return_counts=True)
    return (tie_counts.cumsum() - tie_counts / 2)[unique_indices] / len(values)
