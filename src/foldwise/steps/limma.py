"""Ranks features by limma's moderated statistics."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise.core.arrays import Floats, Ints
from foldwise.core.errors import FoldwiseError
from foldwise.core.parameters import define_estimator
from foldwise.steps.least_squares import (
    FoldMatrix,
    average_replicates,
    build_design_matrix,
    moderate_variances,
)


@define_estimator
class LimmaRanker(TransformerMixin, BaseEstimator):
    """Select features by the moderated F over all classes, or by the moderated t of one contrast.

    Least squares are computed as matrix products; variances are moderated by limma's `squeezeVar`.

    Args:
        top: Number of features to select.
        contrast: The (case, reference) class labels to compare. None tests all classes.
        trend: Whether the prior variance depends on the feature mean, as it should for log counts.
        expressed: Fraction of the features to test, taken in descending order of mean.

    Attributes:
        effects_: Contrast estimates, shape (n_contrasts, n_features).
        statistic_: Moderated F, shape (n_features,); NaN for untested features.
        degrees_of_freedom_: Residual plus prior degrees of freedom, shape (n_features,).
        order_: Feature indices, most significant first, shape (n_features,).
    """

    top: int = 200
    contrast: tuple[object, object] | None = None
    trend: bool = False
    expressed: float = 1.0

    def fit(
        self, X: ArrayLike, y: ArrayLike, covariates: Floats | None = None, groups: Ints | None = None
    ) -> Self:
        """Rank the features.

        Args:
            X: Log-scale values, shape (n_samples, n_features). NaN is allowed.
            y: Class labels, shape (n_samples,).
            covariates: Terms to adjust for, shape (n_samples, n_covariates).
            groups: Patient ids, shape (n_samples,). Rows of the same patient and class are averaged.
        """
        values, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        if groups is None:
            return self.fit_rows(FoldMatrix(values), np.arange(len(values)), labels, covariates)
        class_names, classes = np.unique(labels, return_inverse=True)
        group_codes = np.unique(groups, return_inverse=True)[1]
        values, merged_classes, _, covariates = average_replicates(values, classes, group_codes, covariates)
        return self.fit_rows(
            FoldMatrix(values), np.arange(len(values)), class_names[merged_classes], covariates
        )

    def fit_rows(self, matrix: FoldMatrix, rows: Ints, labels: Ints, covariates: Floats | None) -> Self:
        """Fit on `rows` of a shared matrix without copying. `labels` and `covariates` align with `rows`."""
        class_names, classes = np.unique(labels, return_inverse=True)
        # Centre the covariates: a large offset, as in a date, makes the normal equations ill-conditioned.
        design = build_design_matrix(
            classes, None if covariates is None else covariates - covariates.mean(axis=0)
        )
        if len(class_names) < 2 or len(rows) <= design.shape[1]:
            raise FoldwiseError(
                f"limma cannot rank features on a training split of {len(rows)} patients, {len(class_names)} "
                f"classes and {design.shape[1] - len(class_names)} terms for `covariates` and `batch`.\n"
                "Use fewer such terms, leave more samples for training, or set `inner_folds: 0`."
            )
        contrasts = self._build_contrasts(list(class_names), design.shape[1])
        fit = matrix.fit(rows, design, contrasts)

        tested_mask = ~np.isnan(fit.mean)
        if self.expressed < 1:
            tested_mask &= fit.mean >= np.quantile(fit.mean[tested_mask], 1 - self.expressed)
        variance = np.full(len(tested_mask), np.nan)
        variance[tested_mask], prior_degrees_of_freedom = moderate_variances(
            fit.variance[tested_mask],
            fit.degrees_of_freedom[tested_mask],
            fit.mean[tested_mask] if self.trend else None,
        )

        self.n_features_in_ = len(tested_mask)
        self.effects_ = fit.effects
        self.statistic_ = np.divide(
            fit.contrast_mean_square, variance, out=np.full(len(tested_mask), np.nan), where=variance > 0
        )
        self.degrees_of_freedom_ = np.minimum(
            fit.degrees_of_freedom + prior_degrees_of_freedom, fit.degrees_of_freedom[tested_mask].sum()
        )
        # The degrees of freedom vary only with missing values. Otherwise F and p give the same order.
        if matrix.incomplete_columns.size:
            self.order_ = np.lexsort((-self.statistic_, self.p_values_))
        else:
            self.order_ = np.argsort(-self.statistic_, kind="stable")
        return self

    @property
    def p_values_(self) -> Floats:
        """Unadjusted p-values, shape (n_features,)."""
        return special.fdtrc(len(self.effects_), self.degrees_of_freedom_, self.statistic_)

    @property
    def t_(self) -> Floats:
        """The moderated t, for two classes or a `contrast`."""
        (effects,) = self.effects_
        return np.sign(effects) * np.sqrt(self.statistic_)

    def transform(self, X: ArrayLike) -> Floats:
        """Return the `top` columns of `X` (n_samples, n_features), most significant first."""
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        return values[:, self.order_[: self.top]]

    def _build_contrasts(self, class_names: list[object], term_count: int) -> Floats:
        basis = np.eye(term_count)
        if self.contrast is None:
            return basis[:, 1 : len(class_names)] - basis[:, :1]
        if not set(self.contrast) <= set(class_names):
            raise FoldwiseError("A training split lacks a class of `features.contrast`. Remove that key.")
        case, reference = map(class_names.index, self.contrast)
        return basis[:, [case]] - basis[:, [reference]]
