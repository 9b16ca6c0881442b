"""Fits the portable model on one training split."""

from collections.abc import Sequence

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.core.moments import select_even_indices
from foldwise.core.privacy import find_disclosive_columns, mask_disclosive_columns
from foldwise.data.dataset import Dataset
from foldwise.data.targets import compute_class_priors
from foldwise.models.portable import PortableModel
from foldwise.steps.class_structure import estimate_class_structure
from foldwise.steps.meta_analysis import ClassEffects, pool_effects
from foldwise.steps.pipeline import RankProfile, rank_within_samples

SIGNAL_GENES = 1000
MAX_REFERENCES = 1000
MIN_REFERENCES = 50
# The variance that another platform adds to a gene's rank. Ranks have variance 1 within a sample.
PLATFORM_NOISE = 0.25
RIDGE_PENALTY = 2


def compute_class_z_scores(cohorts: Sequence[ClassEffects]) -> Floats:
    """Absolute z-scores of each class against the mean of all, shape (classes, features)."""
    return np.abs(
        np.nan_to_num([pool_effects(cohorts, row).z for row in np.eye(len(cohorts[0].means))])
    ).round(8)


def get_rankable_mask(cohorts: Sequence[ClassEffects]) -> Mask:
    """Mask of the genes measured in at least half of the cohorts, and expressed in half of those.

    A gene whose rank would reveal depth in any cohort is excluded.
    """
    measured_counts = np.sum([~np.isnan(cohort.mean_expression) for cohort in cohorts], axis=0)
    expressed_counts = np.sum([cohort.expressed_mask for cohort in cohorts], axis=0)
    return (
        (2 * measured_counts >= sum(cohort.expressed_mask.any() for cohort in cohorts))
        & (2 * expressed_counts >= np.maximum(measured_counts, 1))
        & ~np.any([cohort.depth_mask for cohort in cohorts], axis=0)
    )


def fit_portable(
    data: Dataset, rows: Ints, z_scores: Floats, rankable_mask: Mask, in_domain_features: Ints
) -> PortableModel | None:
    """Fit the uncalibrated portable model. None if too few genes remain as references.

    Args:
        data: The data set.
        rows: The training rows.
        z_scores: From `compute_class_z_scores`, shape (classes, features).
        rankable_mask: From `get_rankable_mask`, shape (features,).
        in_domain_features: Those that the in-domain model may read, which cannot be references.
    """
    genes = np.flatnonzero(rankable_mask)
    if len(genes) < 2 * MIN_REFERENCES:
        return None
    # Soft thresholds, as in Tibshirani et al. (2002): a gene's weight grows with its excess z-score.
    genes_per_class = max(min(SIGNAL_GENES, len(genes) // 2) // (len(z_scores) - 1), 1)
    thresholds = np.partition(z_scores[:, genes], -genes_per_class - 1, axis=1)[:, -genes_per_class - 1, None]
    shrinkage = (1 - divide_or_default(thresholds, np.maximum(z_scores[:, genes], thresholds), 1)).max(axis=0)
    signal_genes = genes[shrinkage > 1e-9]
    shrinkage = shrinkage[shrinkage > 1e-9]
    references = np.setdiff1d(genes, np.concatenate([signal_genes, in_domain_features]))
    references = np.sort(
        references[np.argsort(z_scores[:, references].max(axis=0), kind="stable")][: len(genes) // 2]
    )
    columns = np.concatenate([signal_genes, references[select_even_indices(len(references), MAX_REFERENCES)]])
    values = data.cohort.values[np.ix_(rows, columns)]
    is_kept = ~find_disclosive_columns(values, data.groups[rows])
    columns = columns[is_kept]
    shrinkage = shrinkage[is_kept[: len(signal_genes)]]
    signal_genes = signal_genes[is_kept[: len(signal_genes)]]
    if len(columns) - len(signal_genes) < MIN_REFERENCES or not len(signal_genes):
        return None

    ranks = rank_within_samples(values[:, is_kept])
    for code in np.unique(data.targets[rows, 0]):  # `effects` are the classes' means
        class_rows = np.flatnonzero(data.targets[rows, 0] == code)
        ranks[class_rows] = mask_disclosive_columns(ranks[class_rows], data.groups[rows[class_rows]])
    structure = estimate_class_structure(data, rows, ranks)
    profile = RankProfile(np.nan_to_num(structure.reference))
    effects, within, between = (
        np.nan_to_num(profile.compute_residuals(component)[:, : len(signal_genes)])
        for component in (structure.effects, structure.within_class, structure.between_cohort)
    )
    noise = np.vstack([within, between])
    weights = _solve_discriminant(
        effects, noise, np.sqrt(shrinkage / ((within**2).sum(axis=0) + PLATFORM_NOISE))
    )
    (class_priors,) = compute_class_priors(data.targets[rows], data.class_counts)
    return PortableModel(columns, profile, effects, weights, 1.0, np.zeros(len(class_priors)), class_priors)


def _solve_discriminant(effects: Floats, noise: Floats, scales: Floats) -> Floats:
    """Fisher's weights for the covariance `noise.T @ noise` plus a ridge that models a platform change."""
    effects = effects * scales
    noise = noise * scales
    if len(noise) > noise.shape[1]:
        noise = np.linalg.qr(noise).R
    dual_coefficients = np.linalg.solve(
        noise @ noise.T + RIDGE_PENALTY * np.eye(len(noise)), noise @ effects.T
    )
    return (effects - dual_coefficients.T @ noise) * scales / RIDGE_PENALTY
