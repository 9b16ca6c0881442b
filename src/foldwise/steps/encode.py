"""The pipeline's encoding, as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from foldwise.core.arrays import Floats
from foldwise.core.parameters import define_estimator
from foldwise.steps.encoding import fit_encoding
from foldwise.steps.inputs import as_matrix


@define_estimator
class Encoder(TransformerMixin, BaseEstimator):
    """Impute, one-hot encode and standardise numbers and category codes, with NaN for missing values.

    Each category seen in training gets an indicator column; a binary feature gets a single one.

    Args:
        n_levels: Category count of each input column, 0 for a numeric one. None means all are numeric.
        fill: Value for a missing number; a missing or unseen category then sets no indicator. If None, both
            are imputed with the output column's training mean.
        scale: Whether to standardise the output columns.

    Attributes:
        step_: The fitted, serializable `Encoding`.
        categorical_: Mask of output columns that contain only 0 and 1 before imputation and scaling.

    >>> from numpy import nan
    >>> Encoder(n_levels=[0, 3], scale=False).fit_transform([[1, 0], [3, 2], [nan, nan]])
    array([[1. , 0. ],
           [3. , 1. ],
           [2. , 0.5]])
    """

    n_levels: Sequence[int] | None = None
    fill: float | None = None
    scale: bool = True

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit on `X`, shape (n_samples, n_features). `y` is ignored."""
        matrix = as_matrix(X, None if self.n_levels is None else len(self.n_levels))
        self.n_features_in_ = matrix.shape[1]
        self.step_, self.categorical_ = fit_encoding(matrix, self.n_levels, self.fill, self.scale)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Encode `X` (n_samples, n_features) as a finite matrix (n_samples, n_output_features)."""
        return self.step_.transform(as_matrix(X, self.n_features_in_))
