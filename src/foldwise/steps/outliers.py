"""Removes outlying training rows, with location and scale estimated by a Kalman and a particle filter."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import erf, ndtri
from sklearn.base import BaseEstimator

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.core.errors import FoldwiseError
from foldwise.core.moments import Moments, compute_column_quantiles, iter_block_slices
from foldwise.core.parameters import define_estimator
from foldwise.steps.inputs import as_matrix, encode_classes
from foldwise.steps.state_space import run_kalman_filter, run_particle_filter

N_STEPS = 10
N_PARTICLES = 64
GATE_THRESHOLD = 3.0  # in robust standard deviations; cells beyond it are excluded from the estimates
PROCESS_VARIANCE = 1e-4  # rows are shuffled, so the state is nearly constant
LOG_STD_PRIOR_VARIANCE = 0.3**2
STD_QUANTILE = 0.8
MAX_INDICATOR_VALUES = 3  # 0, 1 and the imputed mean
SPIKE_FRACTION = 0.25


@define_estimator
class OutlierFilter(BaseEstimator):
    """Flag rows that are outliers within their class. `docs/papers/qfpi_vnc.md` gives the method.

    There is no `transform`: new rows are never dropped.

    Args:
        random_state: Seed for the row order and the particle filter.
        alpha: False positive rate for normally distributed rows, in (0, 0.5).
        max_share: Maximum fraction of each class to drop, in [0, 1).

    Attributes:
        scores_: Outlier scores as standard normal deviates, shape (n_samples,); larger is more extreme.
        inliers_: Mask of retained rows, shape (n_samples,).
    """

    random_state: int | None = None
    alpha: float = 0.001
    max_share: float = 0.1

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Score the rows of `X` (n_samples, n_features) within classes `y` (n_samples,). NaN is allowed."""
        if not (0 < self.alpha < 0.5 and 0 <= self.max_share < 1):
            raise FoldwiseError(
                "The outlier filter needs 0 < `alpha` < 0.5 and 0 <= `max_share` < 1, "
                f"got alpha={self.alpha} and max_share={self.max_share}."
            )
        matrix = as_matrix(X)
        classes = np.zeros(len(matrix), dtype=int) if y is None else encode_classes(y, len(matrix))
        rng = np.random.default_rng(self.random_state)
        step_indices = rng.permutation(len(matrix)) % N_STEPS
        sums_of_squares, cell_counts = np.zeros((2, len(matrix)))
        for block in iter_block_slices(matrix.shape[1], max(len(matrix), N_PARTICLES)):
            deviations = _compute_z_scores(_scale_robustly(matrix[:, block], classes), step_indices, rng)
            sums_of_squares += np.nansum(deviations**2, axis=1)
            cell_counts += (~np.isnan(deviations)).sum(axis=1)
        self.n_features_in_ = matrix.shape[1]
        self.scores_ = _compute_normal_scores(sums_of_squares, cell_counts)
        self.inliers_ = self._select_inliers(classes, scored_mask=cell_counts > 0)
        return self

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the inlier rows of `X` (n_samples, n_features) and `y` (n_samples,)."""
        inliers = self.fit(X, y).inliers_
        return np.asarray(X)[inliers], np.asarray(y)[inliers]

    def _select_inliers(self, classes: Ints, scored_mask: Mask) -> Mask:
        inliers = np.ones(len(classes), dtype=bool)
        if not scored_mask.any():
            return inliers
        # Correlated or skewed columns inflate the variance of the scores, so the threshold scales with it.
        median = np.median(self.scores_[scored_mask])
        robust_std = np.median(np.abs(self.scores_[scored_mask] - median)) / ndtri(0.75)
        threshold = max(median, 0) + max(robust_std, 1) * ndtri(1 - self.alpha)
        for code in range(classes.max() + 1):
            class_rows = np.flatnonzero(classes == code)
            outlier_rows = class_rows[self.scores_[class_rows] > threshold]
            ranked_rows = outlier_rows[np.argsort(-self.scores_[outlier_rows], kind="stable")]
            inliers[ranked_rows[: int(self.max_share * len(class_rows))]] = False
        return inliers


def _scale_robustly(matrix: Floats, classes: Ints) -> Floats:
    """Return the non-indicator columns, centred on class medians and scaled. Excluded cells are NaN."""
    sorted_values = np.sort(matrix, axis=0)
    # Exclude indicator columns: a rare category is not an outlier.
    values = matrix[:, (sorted_values[1:] > sorted_values[:-1]).sum(axis=0) >= MAX_INDICATOR_VALUES]
    # Exclude a point mass at the median (imputed values or zeros), which would shrink the scale estimate.
    median_mask = values == compute_column_quantiles(values, 0.5)
    values[(median_mask & (median_mask.mean(axis=0) > SPIKE_FRACTION)) | np.isinf(values)] = np.nan
    for code in range(classes.max() + 1):
        values[classes == code] -= compute_column_quantiles(values[classes == code], 0.5)
    robust_std = compute_column_quantiles(np.abs(values), STD_QUANTILE) / ndtri(0.5 + STD_QUANTILE / 2)
    return np.clip(divide_or_default(values, robust_std), -1e100, 1e100)  # squares stay finite


def _compute_z_scores(values: Floats, step_indices: Ints, rng: np.random.Generator) -> Floats:
    """Standardise each cell by the Kalman filter's mean and the particle filter's standard deviation."""

    def compute_gated_moments(cells: Floats) -> Moments:
        return Moments.from_groups(
            np.where(np.abs(cells) < GATE_THRESHOLD, cells, np.nan), step_indices, N_STEPS
        )

    moments = compute_gated_moments(values)
    noise = 1 / np.maximum(moments.counts, 1)
    levels, _ = run_kalman_filter(
        divide_or_default(moments.sums, moments.counts), noise, 1.0, PROCESS_VARIANCE
    )
    deviations = values - levels[-1]
    deviation_moments = compute_gated_moments(deviations)

    def compute_log_likelihood(step: int, log_std: Floats) -> Floats:
        """Return the normal log-likelihood of this step's cells, truncated at `GATE_THRESHOLD`."""
        precision = np.exp(-log_std)
        gate_probability = erf(GATE_THRESHOLD * precision / np.sqrt(2))
        return (
            deviation_moments.counts[step] * np.log(precision / gate_probability)
            - deviation_moments.sums_of_squares[step] * precision**2 / 2
        )

    log_stds, _ = run_particle_filter(
        compute_log_likelihood, levels.shape, LOG_STD_PRIOR_VARIANCE, PROCESS_VARIANCE, N_PARTICLES, rng
    )
    return deviations / np.exp(log_stds[-1])


def _compute_normal_scores(sums_of_squares: Floats, cell_counts: Floats) -> Floats:
    """Convert chi-squared sums to z-scores (Wilson-Hilferty), comparable across rows with missing cells."""
    degrees_of_freedom = np.maximum(cell_counts, 1)
    variance = 2 / (9 * degrees_of_freedom)
    return (np.cbrt(sums_of_squares / degrees_of_freedom) - (1 - variance)) / np.sqrt(variance)
