"""One linear model per feature, for any subset of rows, as matrix products over the whole matrix."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from foldwise.core import r
from foldwise.core.arrays import Floats, Ints
from foldwise.core.moments import iter_block_slices
from foldwise.core.r_values import get_r_field, to_r
from foldwise.steps.inputs import build_class_indicators


def build_design_matrix(classes: Ints, covariates: Floats | None) -> Floats:
    """Return class indicators, then the linearly independent columns of `covariates`."""
    design = build_class_indicators(classes).T
    return design if covariates is None else append_covariates(design, covariates)


def append_covariates(design: Floats, covariates: Floats) -> Floats:
    """Append each column of `covariates` that is linearly independent of the columns before it."""
    for column in covariates.T:
        residual = column - design @ np.linalg.lstsq(design, column)[0]
        if np.linalg.norm(residual) > 1e-8 * np.linalg.norm(column):
            design = np.column_stack([design, column])
    return design


def average_replicates(
    values: Floats, classes: Ints, groups: Ints, covariates: Floats | None
) -> tuple[Floats, Ints, Ints, Floats | None]:
    """Average the rows of each (group, class) pair, since replicates are not independent observations.

    Returns:
        The values, classes, groups and covariates, with one row per pair.
    """
    pair_codes, _ = pd.factorize(groups * (classes.max() + 1) + classes)
    first_indices = np.unique(pair_codes, return_index=True)[1]
    membership = sparse.csr_array((np.ones(len(pair_codes)), (pair_codes, np.arange(len(pair_codes)))))

    def average_rows(matrix: Floats) -> Floats:
        observed_mask = ~np.isnan(matrix)
        with np.errstate(invalid="ignore"):
            return (membership @ np.where(observed_mask, matrix, 0)) / (
                membership @ observed_mask.astype(float)
            )

    return (
        average_rows(values),
        classes[first_indices],
        groups[first_indices],
        None if covariates is None else average_rows(covariates),
    )


@dataclass(frozen=True)
class LinearFit:
    """Per-feature least-squares results. Arrays have shape (n_features,) unless stated otherwise.

    Attributes:
        effects: Contrast estimates, shape (n_contrasts, n_features).
        contrast_mean_square: NaN where missing values make the contrasts non-estimable.
        variance: Residual variance.
        degrees_of_freedom: Residual degrees of freedom.
        mean: Mean of the observed values.
    """

    effects: Floats
    contrast_mean_square: Floats
    variance: Floats
    degrees_of_freedom: Floats
    mean: Floats


class FoldMatrix:
    """A matrix and its elementwise squares, shared by all splits. Held-out rows get zero weight."""

    def __init__(self, values: Floats) -> None:
        missing_mask = np.isnan(values)
        self.incomplete_columns = np.flatnonzero(missing_mask.any(axis=0))
        self.observed_mask = (~missing_mask[:, self.incomplete_columns]).astype(float)
        self.values = np.where(missing_mask, 0, values) if self.incomplete_columns.size else values
        self.squares = self.values**2

    def fit(self, rows: Ints, design: Floats, contrasts: Floats) -> LinearFit:
        """Fit a full-rank `design` to `rows`, and test the columns of `contrasts` together."""
        weights = np.zeros((design.shape[1] + 1, len(self.values)))
        weights[:-1, rows] = design.T
        weights[-1, rows] = 1
        sums = weights @ self.values
        products, totals = sums[:-1], sums[-1]

        inverse = np.linalg.inv(design.T @ design)
        coefficients = inverse @ products
        effects = contrasts.T @ coefficients
        contrast_ss = (effects * (np.linalg.inv(contrasts.T @ inverse @ contrasts) @ effects)).sum(axis=0)
        counts = np.full(len(totals), float(len(rows)))
        degrees_of_freedom = counts - design.shape[1]

        for block in iter_block_slices(len(self.incomplete_columns), design.shape[1] ** 2):
            observed_mask = self.observed_mask[rows, block]
            columns = self.incomplete_columns[block]
            counts[columns] = observed_mask.sum(axis=0)
            refit = _fit_incomplete_columns(observed_mask, design, contrasts, products[:, columns])
            coefficients[:, columns], effects[:, columns], contrast_ss[columns], rank = refit
            degrees_of_freedom[columns] = counts[columns] - rank

        residual = np.maximum(weights[-1] @ self.squares - (coefficients * products).sum(axis=0), 0)
        variance = np.divide(
            residual, degrees_of_freedom, out=np.zeros_like(residual), where=degrees_of_freedom > 0
        )
        mean = np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)
        return LinearFit(effects, contrast_ss / contrasts.shape[1], variance, degrees_of_freedom, mean)


def _fit_incomplete_columns(
    observed_mask: Floats, design: Floats, contrasts: Floats, products: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Solve separate normal equations for each feature with missing values.

    Returns:
        The coefficients, contrast effects, contrast sums of squares and design ranks.
    """
    term_count = design.shape[1]
    column_norms = np.linalg.norm(design, axis=0)
    norms = np.outer(column_norms, column_norms)
    row_products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    grams = (observed_mask.T @ row_products).reshape(-1, term_count, term_count)
    inverses = _compute_pseudo_inverses(grams / norms) / norms
    projections = grams @ inverses
    coefficients = np.einsum("fij,jf->if", inverses, products)
    estimable = np.isclose(projections @ contrasts, contrasts, atol=1e-6).all(axis=(1, 2))
    effects = np.where(estimable, contrasts.T @ coefficients, np.nan)
    precisions = np.linalg.pinv(contrasts.T @ inverses @ contrasts, hermitian=True)
    contrast_ss = np.einsum("if,fij,jf->f", effects, precisions, effects)
    return coefficients, effects, contrast_ss, np.rint(np.einsum("fii->f", projections))


def _compute_pseudo_inverses(grams: Floats) -> Floats:
    """Invert Gram matrices whose diagonals are at most 1. Only near-singular ones need the slower `pinv`."""
    inverses = np.linalg.inv(grams + 1e-14 * np.eye(grams.shape[1]))
    singular = np.abs(inverses).max(axis=(1, 2)) > 1e4
    inverses[singular] = np.linalg.pinv(grams[singular], rcond=1e-11, hermitian=True)
    return inverses


def moderate_variances(
    variance: Floats, degrees_of_freedom: Floats, mean: Floats | None
) -> tuple[Floats, float]:
    """Return the posterior variances and the prior degrees of freedom, from limma's `squeezeVar`."""
    trend = {} if mean is None else {"covariate": to_r(mean)}
    squeezed = r.load_quiet_function("limma", "squeezeVar")(to_r(variance), to_r(degrees_of_freedom), **trend)
    return get_r_field(squeezed, "var.post"), float(get_r_field(squeezed, "df.prior")[0])
