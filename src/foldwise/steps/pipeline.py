"""The fitted pipeline and its steps, applied identically to training, held-out and new samples."""

from functools import reduce
from typing import Any

import numpy as np

from foldwise.core.arrays import Floats, Ints, divide_or_default
from foldwise.core.moments import centre_rows, compute_column_quantiles, compute_fractional_ranks
from foldwise.core.storage import Serializable, require, require_indices, require_shape
from foldwise.data.scale import compute_row_minima, to_log2
from foldwise.models.predictors.class_aligned import ClassAlignedPredictor
from foldwise.steps.base import ConfounderTerms, Step
from foldwise.steps.confounders import ConfounderAdjustment
from foldwise.steps.counts import PRIOR_COUNT, LogCpmNormalizer
from foldwise.steps.encoding import Encoding

ZERO_COUNT = 0.5  # replaces a reference feature's zero, so that its logarithm is finite


class ColumnSelector(Step, tag="select"):
    """Select the input columns with indices `columns`."""

    columns: Ints

    def transform(self, values: Floats, terms: ConfounderTerms) -> Floats:
        return values.take(self.columns, axis=1)

    def validate(self, feature_count: int) -> int:
        return require_indices(self.columns, feature_count)

    def get_source_columns(self, columns: Ints) -> Ints:
        return self.columns[columns]


class DetectionLimitImputer(Step, tag="floor"):
    """Replace values below the detection limit (-inf) by `level`, or by the row minimum if it is None."""

    level: float | None
    clip: bool = False  # also replace finite values below `level`

    def transform(self, values: Floats, terms: ConfounderTerms) -> Floats:
        undetected_mask = values < self.level if self.clip and self.level is not None else values == -np.inf
        if not undetected_mask.any():
            return values
        fill_value = compute_row_minima(values) if self.level is None else self.level
        return np.where(undetected_mask, fill_value, values)


class MedianNormalizer(Step, tag="brightness"):
    """Subtract from each sample its median difference from the training means of the reference features.

    Attributes:
        columns: Indices of the reference features, shape (n_reference_features,).
        levels: Their training means, shape (n_reference_features,).
    """

    columns: Ints
    levels: Floats

    def compute_offsets(self, values: Floats) -> Floats:
        differences = values.take(self.columns, axis=1) - self.levels
        return np.nan_to_num(compute_column_quantiles(differences.T, 0.5), neginf=0)[:, None]

    def transform(self, values: Floats, terms: ConfounderTerms) -> Floats:
        return values - self.compute_offsets(values)

    def validate(self, feature_count: int) -> int:
        require_shape((require_indices(self.columns, feature_count),), self.levels)
        require(len(self.columns), "Expected at least 1 reference feature in columns, got 0")
        return feature_count


class LogCountTransformer(Step, tag="log_counts"):
    """Take log2 of counts plus a prior count, after dividing by the size factor from `normalizer`, if any."""

    normalizer: MedianNormalizer | None

    def transform(self, values: Floats, terms: ConfounderTerms) -> Floats:
        if self.normalizer:
            values = values / np.exp2(
                self.normalizer.compute_offsets(to_log2(np.maximum(values, ZERO_COUNT)))
            )
        return np.log2(np.maximum(values, 0) + PRIOR_COUNT)

    def validate(self, feature_count: int) -> int:
        return self.normalizer.validate(feature_count) if self.normalizer else feature_count


class RankProfile(Step, tag="rank_profile", rename={"reference": "usual"}):
    """Rank the values within each sample, and return the residuals from a regression on reference ranks.

    Ranks are invariant to the measurement scale. The regression is fitted per sample on its observed genes,
    since ranks from another platform correlate only loosely with the reference.

    Attributes:
        reference: Reference rank of each gene, shape (n_features,).
    """

    reference: Floats

    def transform(self, values: Floats, terms: ConfounderTerms = None) -> Floats:
        return self.compute_residuals(rank_within_samples(values))

    def compute_residuals(self, values: Floats) -> Floats:
        observed_mask = ~np.isnan(values)
        values = centre_rows(values, observed_mask)
        reference = centre_rows(self.reference, observed_mask)
        slopes = divide_or_default((values * reference).sum(axis=1), (reference**2).sum(axis=1), 0)
        return np.where(observed_mask, values - slopes[:, None] * reference, np.nan)

    def validate(self, feature_count: int) -> int:
        require_shape((feature_count,), self.reference)
        return feature_count


def rank_within_samples(values: Floats) -> Floats:
    """Return ranks within each row, scaled to mean 0 and standard deviation 1. NaN is preserved."""
    ranks = np.full(values.shape, np.nan)
    for sample, sample_ranks in zip(values, ranks, strict=True):
        observed_indices = np.flatnonzero(~np.isnan(sample))
        sample_ranks[observed_indices] = compute_fractional_ranks(sample[observed_indices]) - 0.5
    return ranks * np.sqrt(12)


class ForestFeatures(Step, tag="forest_features"):
    """Concatenated class probabilities of forests, each averaged over `n_folds` fitted forests."""

    forests: list[ClassAlignedPredictor]
    n_folds: int

    def transform(self, values: Floats, terms: ConfounderTerms = None) -> Floats:
        return (
            reduce(np.add, (forest.compute_probabilities(values) for forest in self.forests)) / self.n_folds
        )

    def validate(self, feature_count: int) -> int:
        (output_count,) = {forest.validate(feature_count) for forest in self.forests}
        require(self.n_folds > 0, f"n_folds must be positive, got {self.n_folds}")
        return output_count


class Float32Cast(Step, tag="single_precision"):
    """Cast to float32, which halves the fold cache. The saved model casts too, to match what was scored."""

    def transform(self, values: Floats, terms: ConfounderTerms) -> Floats:
        return np.ascontiguousarray(values, dtype=np.float32)


class Pipeline(Serializable):
    """A serializable sequence of fitted steps.

    Attributes:
        steps: The steps, in order of application.
    """

    steps: list[
        ColumnSelector
        | MedianNormalizer
        | DetectionLimitImputer
        | LogCpmNormalizer
        | LogCountTransformer
        | RankProfile
        | ConfounderAdjustment
        | Encoding
        | ForestFeatures
        | Float32Cast
    ]

    def transform(self, values: Floats, terms: ConfounderTerms = None) -> Floats:
        """Apply every step.

        Args:
            values: Shape (n_samples, n_input_features).
            terms: The samples' confounders.

        Returns:
            Shape (n_samples, n_output_features).
        """
        for step in self.steps:
            values = step.transform(values, terms)
        return values

    def validate(self, feature_count: int) -> int:
        """Check every step, given `feature_count` input columns, and return the output column count."""
        for step in self.steps:
            feature_count = step.validate(feature_count)
        return feature_count

    def get_source_columns(self, columns: Ints) -> Ints:
        """Map output column indices to the cohort's feature indices."""
        for step in reversed(self.steps):
            columns = step.get_source_columns(columns)
        return columns

    def find_step(self, step_type: type[Step]) -> Any:
        """Return the first step of type `step_type`, or None."""
        return next((step for step in self.steps if isinstance(step, step_type)), None)
