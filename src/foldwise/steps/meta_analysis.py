"""Class effects within each cohort, and their meta-analysis across cohorts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.data.dataset import Dataset
from foldwise.steps.depth import compute_shared_limit
from foldwise.steps.least_squares import (
    FoldMatrix,
    average_replicates,
    build_design_matrix,
    moderate_variances,
)
from foldwise.steps.normalization import DatasetNormalizer, NormalizedData
from foldwise.steps.pipeline import DetectionLimitImputer

PRIOR_DEGREES_OF_FREEDOM = 4  # shrinkage toward the median variance when `use_limma` is false
MIN_COHORTS_FOR_RANDOM_EFFECTS = 3
EXPRESSED_GENE_COUNT = 5000  # or the upper half, if that is more
DETECTION_MARGIN = 2  # above the detection limit, in log2 units
MIN_READS = 10  # in the smallest library that has not failed


@dataclass(frozen=True)
class ClassEffects:
    """One cohort's class effects on all study features. NaN where it lacks the feature or the class.

    Attributes:
        means: Class means centred over the classes, shape (n_classes, n_features).
        covariance: Covariance of `means` for a unit-variance feature, shape (n_classes, n_classes).
        std: Moderated residual standard deviation, shape (n_features,).
        degrees_of_freedom: Residual degrees of freedom.
        mean_expression: Shape (n_features,).
        expressed_mask: Features far enough above the detection limit that their rank is independent of
            sequencing depth, shape (n_features,).
        depth_mask: Features whose rank would reveal a depth that is associated with the class, shape
            (n_features,).
    """

    means: Floats
    covariance: Floats
    std: Floats
    degrees_of_freedom: int
    mean_expression: Floats
    expressed_mask: Mask
    depth_mask: Mask


def estimate_class_effects(
    data: Dataset, rows: Ints, normalized: NormalizedData, matrix_rows: Ints, use_limma: bool
) -> ClassEffects:
    """Estimate the first label's effects, adjusted for covariates and batches.

    `rows` index `data`, and `matrix_rows` index the same samples in `normalized`.
    """
    classes: Ints
    present_classes, classes = np.unique(data.targets[rows, 0], return_inverse=True)
    groups = data.groups[rows]
    nuisance: Floats | None = data.nuisance[rows] - data.nuisance[rows].mean(axis=0)
    if len(np.unique(groups)) < len(groups):
        values, classes, _, nuisance = average_replicates(
            normalized.values[matrix_rows], classes, groups, nuisance
        )
        matrix = FoldMatrix(values)
        matrix_rows = np.arange(len(values))
    else:
        matrix = normalized.matrix
    design = build_design_matrix(classes, nuisance)
    class_count = data.class_counts[0]
    feature_count = len(data.cohort.features)
    columns = normalized.pipeline.get_source_columns(np.arange(normalized.values.shape[1]))
    means = np.full((class_count, feature_count), np.nan)
    std = np.full(feature_count, np.nan)
    mean_expression = np.full(feature_count, np.nan)
    covariance = np.zeros((class_count, class_count))
    degrees_of_freedom = len(design) - design.shape[1]
    empty_mask = np.zeros(feature_count, dtype=bool)
    if len(present_classes) < 2 or degrees_of_freedom < 1:
        return ClassEffects(means, covariance, std, 1, mean_expression, empty_mask, empty_mask)

    basis = np.eye(design.shape[1])[:, : len(present_classes)]
    fit = matrix.fit(matrix_rows, design, basis[:, 1:] - basis[:, :1])
    observed_mask = ~np.isnan(fit.mean)
    variance = np.full(len(columns), np.nan)
    if use_limma:
        trend = fit.mean[observed_mask] if data.cohort.kind == "counts" else None
        variance[observed_mask] = moderate_variances(
            fit.variance[observed_mask], fit.degrees_of_freedom[observed_mask], trend
        )[0]
    else:
        prior = PRIOR_DEGREES_OF_FREEDOM * np.median(fit.variance[observed_mask])
        variance = (fit.variance * fit.degrees_of_freedom + prior) / (
            fit.degrees_of_freedom + PRIOR_DEGREES_OF_FREEDOM
        )
    differences = np.vstack([np.zeros(len(columns)), fit.effects])
    means[np.ix_(present_classes, columns)] = differences - differences.mean(axis=0)
    centring = basis - basis.mean(axis=1, keepdims=True)
    covariance[np.ix_(present_classes, present_classes)] = (
        centring.T @ np.linalg.inv(design.T @ design) @ centring
    )
    std[columns] = np.sqrt(np.where(variance > 0, variance, np.nan))
    mean_expression[columns] = fit.mean
    expressed_mask = _mask_expressed_features(data, rows, normalized, mean_expression)
    depth_mask = normalized.depth_masks.sparse_or_near_limit if normalized.depth_masks else empty_mask
    return ClassEffects(
        means, covariance, std, degrees_of_freedom, mean_expression, expressed_mask, depth_mask
    )


def _mask_expressed_features(
    data: Dataset, rows: Ints, normalized: NormalizedData, mean_expression: Floats
) -> Mask:
    if data.cohort.kind == "counts":
        library_sizes = np.nansum(data.cohort.values[rows], axis=1)
        limit = compute_shared_limit(np.log2(MIN_READS * 1e6 / library_sizes))
    elif data.scale == "as_is":  # on this scale the mean does not indicate measurement quality
        return ~np.isnan(mean_expression)
    else:
        imputer = normalized.pipeline.find_step(DetectionLimitImputer)
        limit = imputer.level + DETECTION_MARGIN if imputer.clip else -np.inf
    filled_means = np.nan_to_num(mean_expression, nan=-np.inf)
    top_count = min(max(EXPRESSED_GENE_COUNT, len(filled_means) // 2), len(filled_means))
    rank_threshold = np.sort(filled_means)[-top_count]
    return (filled_means >= rank_threshold) & (filled_means > limit)


def estimate_cohort_effects(data: Dataset, rows: Ints) -> ClassEffects:
    """Normalise `rows` of one joined cohort independently of the other cohorts, and run limma on them."""
    cohort_data, columns = data.subset_cohort(rows)
    all_rows = np.arange(len(rows))
    effects = estimate_class_effects(
        cohort_data, all_rows, *DatasetNormalizer(cohort_data).fit(all_rows), use_limma=True
    )

    def expand_features(values: np.ndarray, fill_value: float = np.nan) -> np.ndarray:
        expanded = np.full((*values.shape[:-1], len(data.cohort.features)), fill_value, values.dtype)
        expanded[..., columns] = values
        return expanded

    means, std, mean_expression = map(expand_features, (effects.means, effects.std, effects.mean_expression))
    return ClassEffects(
        means,
        effects.covariance,
        std,
        effects.degrees_of_freedom,
        mean_expression,
        expand_features(effects.expressed_mask, False),
        expand_features(effects.depth_mask, False),
    )


@dataclass(frozen=True)
class PooledEffects:
    """One contrast pooled over the cohorts. Every array has shape (n_features,)."""

    effect: Floats  # Hedges' g
    z: Floats
    log_fc: Floats
    cohort_counts: Ints
    heterogeneity: Floats  # Higgins' I squared

    @property
    def p_values(self) -> Floats:
        return 2 * special.ndtr(-np.abs(self.z))


def pool_effects(cohorts: Sequence[ClassEffects], contrast: Floats) -> PooledEffects:
    """Pool standardised effects by DerSimonian and Laird's (1986) random-effects model.

    Features observed in fewer than `MIN_COHORTS_FOR_RANDOM_EFFECTS` cohorts use fixed effects. A cohort that
    lacks a class of `contrast`, shape (n_classes,), is excluded.
    """
    contrast_mask = contrast != 0
    log_fold_changes = np.array([contrast[contrast_mask] @ cohort.means[contrast_mask] for cohort in cohorts])
    degrees_of_freedom = np.array([[cohort.degrees_of_freedom] for cohort in cohorts])
    hedges_correction = 1 - 3 / (4 * degrees_of_freedom - 1)
    effects = log_fold_changes / [cohort.std for cohort in cohorts] * hedges_correction
    variances = np.array([[contrast @ cohort.covariance @ contrast] for cohort in cohorts])
    variances = variances + effects**2 / (2 * degrees_of_freedom + 4)
    observed_mask = np.isfinite(effects)
    effects = np.where(observed_mask, effects, 0)
    cohort_counts = observed_mask.sum(axis=0)

    def average(values: Floats, weights: Floats) -> Floats:
        return divide_or_default((weights * values).sum(axis=0), weights.sum(axis=0))

    weights = np.divide(1, variances, out=np.zeros_like(effects), where=observed_mask & (variances > 0))
    cochran_q = (weights * (effects - average(effects, weights)) ** 2).sum(axis=0)
    excess = np.maximum(np.nan_to_num(cochran_q) - (cohort_counts - 1), 0) * (cohort_counts > 1)
    tau_squared = divide_or_default(excess, np.nan_to_num(weights.sum(axis=0) - average(weights, weights)), 0)
    weights /= 1 + weights * tau_squared * (cohort_counts >= MIN_COHORTS_FOR_RANDOM_EFFECTS)
    effect = average(effects, weights)
    log_fc = average(np.where(observed_mask, log_fold_changes, 0), weights)
    return PooledEffects(
        effect,
        effect * np.sqrt(weights.sum(axis=0)),
        log_fc,
        cohort_counts,
        divide_or_default(excess, cochran_q, 0),
    )
