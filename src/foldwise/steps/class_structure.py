"""Class means and their covariance structure, estimated over one or more cohorts."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Floats, Ints, divide_or_default
from foldwise.data.dataset import Dataset
from foldwise.steps.least_squares import append_covariates

HALF_WEIGHT_COHORT_SIZE = 20  # sample count at which a cohort has half the weight of a very large one


@dataclass(frozen=True)
class ClassStructure:
    """Pooled class means and covariance factors. Entries are NaN where a cohort lacks the feature.

    Attributes:
        reference: Unweighted mean of the class means, shape (n_features,).
        effects: Class means minus `reference`, shape (n_classes, n_features).
        within_class: Factor F, shape (n_samples, n_features), where F.T @ F is the within-class covariance.
        between_cohort: The same factor for the cohort offsets, shape (n_cohorts, n_features).
    """

    reference: Floats
    effects: Floats
    within_class: Floats
    between_cohort: Floats


def estimate_class_structure(data: Dataset, rows: Ints, values: Floats) -> ClassStructure:
    """Estimate the structure of the first label, weighting each cohort by its precision.

    Single-class cohorts are excluded, unless there are no others. `values` has one row per entry of `rows`.
    """
    cohort_codes = data.cohort_codes[rows]
    cohort_indices = [np.flatnonzero(cohort_codes == code) for code in np.unique(cohort_codes)]
    fits = [_estimate_class_means(data, rows[indices], values[indices]) for indices in cohort_indices]
    multiclass_fits = [
        (means, residuals) for means, residuals in fits if np.isfinite(means).any(axis=1).sum() > 1
    ]
    fits = multiclass_fits or fits
    weights = np.array([_compute_cohort_weight(residuals) for _, residuals in fits])
    weights /= weights.sum()
    cohort_centres = np.array([_compute_nanmean(means) for means, _ in fits])
    cohort_effects = np.array([means - _compute_nanmean(means) for means, _ in fits])
    reference = _compute_nanmean(cohort_centres, weights)
    scaled_residuals = [
        residuals * np.sqrt(weight / len(residuals))
        for weight, (_, residuals) in zip(weights, fits, strict=True)
    ]
    return ClassStructure(
        reference=reference,
        effects=_compute_nanmean(cohort_effects, weights),
        within_class=np.vstack(scaled_residuals),
        between_cohort=(cohort_centres - reference) * np.sqrt(weights[:, None]),
    )


def _compute_cohort_weight(residuals: Floats) -> float:
    """Return the inverse residual variance, discounted for a small cohort."""
    variance = np.nan_to_num(_compute_nanmean(residuals.ravel() ** 2))
    return float(1 / (variance * (1 + HALF_WEIGHT_COHORT_SIZE / len(residuals)) + 1e-6))


def _compute_nanmean(values: Floats, weights: Floats | None = None) -> Floats:
    """Return the weighted mean along axis 0, ignoring NaN."""
    weights = np.ones(len(values)) if weights is None else weights
    return divide_or_default(
        np.tensordot(weights, np.nan_to_num(values), 1), np.tensordot(weights, ~np.isnan(values), 1)
    )


def _estimate_class_means(data: Dataset, rows: Ints, values: Floats) -> tuple[Floats, Floats]:
    """Return one cohort's class means at its mean covariates and batch, and the residuals from them."""
    present_classes, classes = np.unique(data.targets[rows, 0], return_inverse=True)
    covariates = data.nuisance[rows] - data.nuisance[rows].mean(axis=0)
    design = append_covariates(data.target.take(rows).build_design_matrix(), covariates)
    imputed = np.where(np.isnan(values), _compute_nanmean(values), values)
    means = np.full((data.class_counts[0], values.shape[1]), np.nan)
    means[present_classes] = (np.linalg.pinv(design) @ imputed)[: len(present_classes)]
    return means, imputed - means[present_classes][classes]
