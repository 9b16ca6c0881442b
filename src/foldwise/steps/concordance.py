"""Ranks features by Lin's concordance with the classes."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.core.errors import FoldwiseError
from foldwise.core.parameters import define_estimator
from foldwise.steps.inputs import as_matrix, build_class_indicators, encode_classes


def compute_concordance(a: Floats, b: Floats, weights: Floats | None = None) -> Floats:
    """Return Lin's coefficient of each column of `a` with each column of `b`.

    Args:
        a: Shape (n_samples, n_a).
        b: Shape (n_samples, n_b).
        weights: Sample weights, shape (n_samples,); uniform if None.

    Returns:
        Shape (n_a, n_b).

    >>> a = np.array([[1.0], [2.0], [3.0]])
    >>> compute_concordance(a, np.hstack([a, a + 1])).round(3)
    array([[1.   , 0.571]])
    """
    normalized_weights = np.full(len(a), 1 / len(a)) if weights is None else weights / weights.sum()
    mean_a, mean_b = normalized_weights @ a, normalized_weights @ b
    a, b = a - mean_a, b - mean_b
    denominator = (
        _compute_variances(a, normalized_weights)[:, None]
        + _compute_variances(b, normalized_weights)
        + (mean_a[:, None] - mean_b) ** 2
    )
    return divide_or_default(a.T @ (2 * normalized_weights[:, None] * b), denominator, default=0)


@define_estimator
class ConcordanceRanker(TransformerMixin, BaseEstimator):
    """Select the features with the highest absolute concordance with any class indicator.

    Features and indicators are standardised first; otherwise a feature's unit would determine its rank.

    Args:
        n_features: Number of features to select.

    Attributes:
        concordance_: Maximum absolute concordance over the classes, shape (n_features_in_,).
        scores_: `concordance_` min-max scaled to [0, 1].
        order_: Feature indices by descending score, shape (n_features_in_,).
    """

    n_features: int = 24

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Rank the columns of finite `X` (n_samples, n_features_in_). `y` and weights are (n_samples,)."""
        if self.n_features < 1:
            raise FoldwiseError(f"`n_features` must be 1 or more, not {self.n_features}.")
        matrix = as_matrix(X, ensure_finite=True)
        class_indicators = build_class_indicators(encode_classes(y, len(matrix))).T
        weights = np.ones(len(matrix)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        class_concordance = compute_concordance(
            _standardize(matrix, weights), _standardize(class_indicators, weights), weights
        )
        self.n_features_in_ = matrix.shape[1]
        self.concordance_ = np.abs(class_concordance).max(axis=1)
        minimum, maximum = self.concordance_.min(), self.concordance_.max()
        self.scores_ = divide_or_default(self.concordance_ - minimum, maximum - minimum, default=1)
        self.order_ = np.argsort(-self.scores_, kind="stable")
        return self

    def get_support(self, indices: bool = False) -> Ints | Mask:
        """Return the mask of selected features, or their sorted indices if `indices` is true."""
        selected = np.sort(self.order_[: self.n_features])
        return selected if indices else np.isin(np.arange(self.n_features_in_), selected)

    def transform(self, X: ArrayLike) -> Floats:
        """Return the selected columns of `X` (n_samples, n_features_in_), in their original order."""
        return as_matrix(X, self.n_features_in_).take(self.get_support(indices=True), axis=1)


def _compute_variances(centred: Floats, normalized_weights: Floats) -> Floats:
    return np.einsum("i,ij,ij->j", normalized_weights, centred, centred)


def _standardize(values: Floats, weights: Floats) -> Floats:
    normalized_weights = weights / weights.sum()
    centred = values - values[weights.argmax()]  # a constant column becomes exactly zero
    centred -= normalized_weights @ centred
    centred *= divide_or_default(1, np.sqrt(_compute_variances(centred, normalized_weights)), default=0)
    return centred
