"""The default univariate filter for tables: an F-test of equal class means."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc, rel_entr
from sklearn.base import BaseEstimator

from foldwise.core.arrays import Floats
from foldwise.steps.inputs import as_matrix, build_class_indicators, encode_classes

SKEW_THRESHOLD = 0.2  # a column is skewed if its mean is within this fraction of its range from either bound


class FTest(BaseEstimator):
    """One-way analysis of variance of each column. Sets `statistics_`, `p_values_` and `order_` (best first).

    The F approximation fails for a skewed column, such as a rare category: one carrier in a small class can
    give p = 1e-40. Such a column also gets a likelihood-ratio test, and keeps the larger p-value.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        matrix = as_matrix(X, ensure_finite=True)
        class_indicators = build_class_indicators(encode_classes(y, len(matrix)))
        class_counts = class_indicators.sum(axis=1)
        df_between = len(class_counts) - 1
        df_within = len(matrix) - len(class_counts)
        self.n_features_in_ = matrix.shape[1]
        self.statistics_ = np.zeros(matrix.shape[1])
        self.p_values_ = np.ones(matrix.shape[1])
        if df_between and df_within:
            minimum = matrix.min(axis=0)
            mean = matrix.mean(axis=0)
            value_range = matrix.max(axis=0) - minimum
            centred = matrix - mean
            total_ss = np.einsum("ij,ij->j", centred, centred)
            is_variable = (value_range > 0) & (total_ss > 0)
            shifts = (class_indicators @ centred)[:, is_variable] / class_counts[:, None]
            total_ss, value_range = total_ss[is_variable], value_range[is_variable]
            between_ss = class_counts @ shifts**2
            within_ss = np.maximum(total_ss - between_ss, total_ss * np.finfo(float).eps)
            statistics = (between_ss / df_between) / (within_ss / df_within)
            p_values = fdtrc(df_between, df_within, statistics)

            scaled_mean = (mean - minimum)[is_variable] / value_range
            is_skewed = np.abs(scaled_mean - 0.5) > 0.5 - SKEW_THRESHOLD
            variance = total_ss / value_range**2 / len(matrix)
            deviance_p_values = _compute_deviance_p_values(
                scaled_mean[is_skewed],
                (shifts / value_range)[:, is_skewed],
                variance[is_skewed],
                class_counts,
            )
            p_values[is_skewed] = np.maximum(p_values[is_skewed], deviance_p_values)
            self.statistics_[is_variable], self.p_values_[is_variable] = statistics, p_values
        self.order_ = np.lexsort((-self.statistics_, self.p_values_))
        return self


def _compute_deviance_p_values(
    scaled_mean: Floats, shifts: Floats, variance: Floats, class_counts: Floats
) -> Floats:
    """Run the quasi-binomial deviance test on columns scaled to [0, 1]. For an indicator it is the G-test."""
    scaled_mean = np.clip(scaled_mean, 1e-12, 1 - 1e-12)
    class_means = np.clip(scaled_mean + shifts, 0, 1)
    deviance = (
        2 * class_counts @ (rel_entr(class_means, scaled_mean) + rel_entr(1 - class_means, 1 - scaled_mean))
    )
    dispersion = variance / (scaled_mean * (1 - scaled_mean))
    return chdtrc(len(class_counts) - 1, np.maximum(deviance, 0) / dispersion)
