"""Flags samples that are unlike the training data."""

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.core.folds import assign_stratified_group_folds
from foldwise.core.moments import iter_block_slices
from foldwise.core.storage import Serializable, require, require_indices, require_shape

FOLD_COUNT = 5
MAX_COMPONENTS = 5
MAX_CELLS = 4_000_000  # a random subset of this size suffices to estimate the limits
MIN_ROWS = 200
LIMIT_QUANTILE = 0.99
MIN_LIMIT_FACTOR = 1.5


class NoveltyDetector(Serializable, tag="Novelty", rename={"components": "axes"}):
    """Thresholds a sample's squared distances from the training mean and from the principal subspace.

    The first detects extreme values, the second an atypical combination of typical values.

    Attributes:
        columns: Indices into the encoded matrix, shape (n_columns,).
        scale: The divisor of each column, shape (n_columns,).
        centre: The mean of the scaled training rows, shape (n_columns,).
        components: Unit principal axes, shape (n_components, n_columns).
        limits: The thresholds of the two distances, shape (2,).
    """

    columns: Ints
    scale: Floats
    centre: Floats
    components: Floats
    limits: Floats

    def flag_novel_samples(self, encoded: Floats) -> Mask:
        blocks = (encoded[rows, self.columns] / self.scale for rows in iter_block_slices(*encoded.shape))
        distances = np.concatenate(
            [_compute_distances(block, self.centre, self.components) for block in blocks]
        )
        return np.any(distances > self.limits, axis=1)

    def validate(self, feature_count: int) -> None:
        require_shape((require_indices(self.columns, feature_count),), self.scale, self.centre)
        require_shape((len(self.components), len(self.columns)), self.components)
        require_shape((2,), self.limits)
        require(self.scale.min() > 0, f"scale must be positive, got {self.scale.min()}")


def fit_novelty_detector(encoded: Floats, columns: Ints, groups: Ints) -> NoveltyDetector:
    """Fit on `columns` of `encoded`. Both limits are cross-validated, with folds grouped by `groups`."""
    values = encoded[:, columns]
    rng = np.random.default_rng(0)
    # Standardising gives a rare category a huge value, which would dominate every other feature.
    # Rounding keeps the most extreme patient's value out of the saved model.
    scale = np.maximum(np.ceil(np.abs(values - values.mean(axis=0)).max(axis=0) / 4), 1)
    rows = rng.permutation(len(values))[: max(MIN_ROWS, MAX_CELLS // values.shape[1])]
    scaled = values[rows] / scale
    folds = assign_stratified_group_folds(np.zeros_like(rows), groups[rows], FOLD_COUNT, rng)
    held_out_distances = [
        _compute_distances(scaled[folds == fold], *_fit_subspace(scaled[folds != fold]))
        for fold in np.unique(folds)
    ]
    # Feature selection favours a low within-class variance in these rows, so new rows vary more. The
    # inflation is the factor by which one feature in 1,000 underestimates its variance at this sample size.
    from scipy.special import chdtri  # imported lazily, so that prediction does not import SciPy

    degrees_of_freedom = max(len(scaled) - 2, 1)
    inflation = degrees_of_freedom / chdtri(degrees_of_freedom, 0.999)
    quantiles = np.quantile(np.concatenate(held_out_distances), LIMIT_QUANTILE, axis=0, method="higher")
    limits = quantiles * np.maximum([np.sqrt(inflation), inflation], MIN_LIMIT_FACTOR)
    limits = np.maximum(limits, 1e-6 * limits[0] + 1e-12)  # tolerate rounding error
    return NoveltyDetector(columns, scale, *_fit_subspace(scaled), limits)


def _fit_subspace(values: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the leading principal axes, too few to reconstruct any row."""
    # Imported lazily, so that prediction does not import scikit-learn.
    from foldwise.data.principal_axes import compute_principal_axes

    centre = values.mean(axis=0)
    components = compute_principal_axes(
        values - centre, min(MAX_COMPONENTS, len(values) // 5, values.shape[1] // 2)
    )
    return centre, divide_or_default(components, np.linalg.norm(components, axis=1, keepdims=True), 0)


def _compute_distances(values: Floats, centre: Floats, components: Floats) -> Floats:
    """Return the squared distances from `centre` and from the subspace, shape (n_samples, 2)."""
    centred = values - centre
    squared_norms = (centred**2).sum(axis=1)
    return np.column_stack([squared_norms, squared_norms - ((centred @ components.T) ** 2).sum(axis=1)])
