"""Detects whether a sample is in domain, that is, like those of the training laboratory."""

import numpy as np

from foldwise.core.arrays import Floats, Ints, divide_or_default
from foldwise.core.folds import assign_stratified_group_folds
from foldwise.core.moments import Moments, centre_rows, compute_column_quantiles, select_even_indices
from foldwise.core.storage import Serializable, require, require_shape
from foldwise.data.dataset import Dataset
from foldwise.models.portable import MIN_OBSERVED_REFERENCES
from foldwise.models.samples import Samples
from foldwise.steps.base import ConfounderTerms
from foldwise.steps.confounders import ConfounderAdjustment, fit_confounder_adjustment

FOLD_COUNT = 5
MAX_COMPONENTS = 3
ROWS_PER_COMPONENT = 8
MAX_ROWS = 500
DISTANCE_COUNT = 3  # see ReferenceDistribution.compute_distances
IN_DOMAIN_QUANTILE = 0.95  # of the held-out training samples' distances
# In multiples of the median distance: the lowest in-domain limit, and the margin beyond the limit.
MIN_LIMIT_FACTOR = 1.1
MARGIN_FACTOR = 0.25


class ReferenceDistribution(Serializable, tag="Usual", rename={"stds": "spreads", "components": "axes"}):
    """The distribution of the reference genes in the training samples.

    Attributes:
        means: Shape (genes,).
        stds: Shape (genes,).
        components: Principal axes, shape (components, genes). Too few to reconstruct any sample.
    """

    means: Floats
    stds: Floats
    components: Floats

    def compute_distances(self, logs: Floats) -> Floats:
        """Return three distances for each row of `logs`, with shape (samples, 3).

        They are the median absolute z-score, the median absolute residual from `components`, and
        sqrt(1 - correlation with `means`). The last two still detect another laboratory when the training
        samples are heterogeneous.
        """
        observed_mask = ~np.isnan(logs)
        z_scores = (logs - self.means) / self.stds
        grams = np.einsum("sg,ag,bg->sab", observed_mask, self.components, self.components)
        grams = grams + 1e-9 * np.eye(len(self.components))
        projections = np.nan_to_num(z_scores) @ self.components.T
        coordinates = np.linalg.solve(grams, projections[..., None])[..., 0]
        residuals = z_scores - coordinates @ self.components
        medians = [compute_column_quantiles(np.abs(values).T, 0.5) for values in (z_scores, residuals)]
        centred_logs = centre_rows(logs, observed_mask)
        centred_means = centre_rows(self.means, observed_mask)
        norms = np.linalg.norm(centred_logs, axis=1) * np.linalg.norm(centred_means, axis=1)
        correlations = divide_or_default((centred_logs * centred_means).sum(axis=1), norms, 0)
        return np.column_stack([*medians, np.sqrt(np.maximum(1 - correlations, 0))])


class DomainDetector(
    Serializable,
    tag="Home",
    rename={
        "is_counts": "counts",
        "is_centred": "centred",
        "adjustment": "offsets",
        "reference": "usual",
        "in_domain_limits": "near",
        "out_of_domain_limits": "far",
    },
):
    """Separates the training laboratory's samples from others, by genes unrelated to the class.

    Attributes:
        is_counts: Whether the input is read counts, and not log values.
        is_centred: Whether the in-domain model normalises each sample's depth or intensity.
        adjustment: Of the reference genes, if the study has confounders.
        reference: The reference genes' distribution in the training samples.
        in_domain_limits: Shape (3,). A sample with every distance within these has weight 1.
        out_of_domain_limits: Shape (3,). A sample with any distance beyond these has weight 0.
    """

    is_counts: bool
    is_centred: bool
    adjustment: ConfounderAdjustment | None
    reference: ReferenceDistribution
    in_domain_limits: Floats
    out_of_domain_limits: Floats

    def to_log_values(self, references: Floats, terms: ConfounderTerms) -> Floats:
        logs = np.log2(np.maximum(references, 0) + 0.5) if self.is_counts else references
        logs = np.where(logs == -np.inf, np.nan, logs)
        if self.is_centred:
            logs = logs - compute_column_quantiles((logs - self.reference.means).T, 0.5)[:, None]
        return self.adjustment.transform(logs, terms) if self.adjustment else logs

    def weigh_samples(self, samples: Samples, reference_columns: Ints) -> Floats:
        """Each sample's weight from 0 (out of domain) to 1. One that lacks the references is in domain."""
        references = samples.get_columns(reference_columns)
        distances = self.reference.compute_distances(self.to_log_values(references, samples.confounder_terms))
        margins = self.out_of_domain_limits - self.in_domain_limits
        weights = np.clip((self.out_of_domain_limits - distances) / margins, 0, 1).min(axis=1)
        has_references = (~np.isnan(references)).sum(axis=1) >= MIN_OBSERVED_REFERENCES
        return np.where(has_references, np.nan_to_num(weights), 1)

    def validate(self, feature_count: int) -> None:
        require_shape((feature_count,), self.reference.means, self.reference.stds)
        require_shape((len(self.reference.components), feature_count), self.reference.components)
        require_shape((DISTANCE_COUNT,), self.in_domain_limits, self.out_of_domain_limits)
        require(
            (self.in_domain_limits < self.out_of_domain_limits).all() and self.reference.stds.min() > 0,
            f"Expected in_domain_limits < out_of_domain_limits and stds > 0, got {self.in_domain_limits}, "
            f"{self.out_of_domain_limits} and a minimum of {self.reference.stds.min()}",
        )
        if self.adjustment:
            self.adjustment.validate(feature_count)


def fit_domain_detector(
    data: Dataset, rows: Ints, reference_columns: Ints, is_centred: bool
) -> DomainDetector:
    """Fit on the training `rows`. The limits come from distances cross-validated by patient."""
    values = data.cohort.values[np.ix_(rows, reference_columns)]
    groups = data.groups[rows]
    is_counts = data.cohort.kind == "counts"
    initial = _fit_reference(np.log2(values + 0.5) if is_counts else values, max_components=0)
    detector = DomainDetector(
        is_counts, is_centred, None, initial, np.zeros(DISTANCE_COUNT), np.ones(DISTANCE_COUNT)
    )
    logs = detector.to_log_values(values, None)
    if data.confounder_specs:
        terms = data.confounder_terms[rows]
        detector.adjustment = fit_confounder_adjustment(logs, np.zeros_like(rows), terms, groups)
        logs = detector.adjustment.transform(logs, terms)

    subsample = select_even_indices(len(rows), MAX_ROWS)
    logs = logs[subsample]
    folds = assign_stratified_group_folds(
        np.zeros_like(subsample), groups[subsample], FOLD_COUNT, np.random.default_rng(0)
    )
    distances = np.concatenate(
        [
            _fit_reference(logs[folds != fold]).compute_distances(logs[folds == fold])
            for fold in np.unique(folds)
        ]
    )
    medians = np.nan_to_num(compute_column_quantiles(distances, 0.5))
    upper_quantiles = np.nan_to_num(compute_column_quantiles(distances, IN_DOMAIN_QUANTILE))
    detector.reference = _fit_reference(logs)
    detector.in_domain_limits = np.maximum(upper_quantiles, MIN_LIMIT_FACTOR * medians).round(3)
    detector.out_of_domain_limits = detector.in_domain_limits + (MARGIN_FACTOR * medians).round(3) + 0.001
    return detector


def _fit_reference(logs: Floats, max_components: int = MAX_COMPONENTS) -> ReferenceDistribution:
    """Each gene's variance is shrunk halfway to the median, since it is estimated from few rows."""
    # Imported lazily, so that prediction does not import scikit-learn.
    from foldwise.data.principal_axes import compute_principal_axes

    moments = Moments.from_values(logs)
    means = np.nan_to_num(moments.means[0])
    variances = np.nan_to_num(moments.variance)
    stds = np.sqrt((variances + np.median(variances)) / 2 + 1e-12)
    component_count = min(max_components, len(logs) // ROWS_PER_COMPONENT)
    if not component_count:
        return ReferenceDistribution(means, stds, np.empty((0, len(means))))
    components = compute_principal_axes(np.nan_to_num((logs - means) / stds), component_count)
    return ReferenceDistribution(means, stds, components)
