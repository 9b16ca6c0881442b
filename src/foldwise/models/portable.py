"""The portable model, which needs only the ranks within a sample."""

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.core.errors import FoldwiseError
from foldwise.core.storage import Serializable, require, require_indices, require_shape
from foldwise.models.predictors.links import apply_softmax
from foldwise.steps.pipeline import RankProfile

MIN_OBSERVED_REFERENCES = 20
MIN_SIGNAL_COVERAGE = 0.1
MIN_COHORT_SIZE = 5


class PortableModel(Serializable, tag="Portable", rename={"class_priors": "shares"}):
    """A linear discriminant on within-sample ranks.

    Attributes:
        columns: The features that are ranked: the signal genes, then the reference genes.
        profile: Converts their values to ranks relative to the training samples'.
        effects: Centred class means, shape (classes, signal genes).
        weights: Shape (classes, signal genes).
        slope: The calibration's factor on the scores.
        biases: The calibration's offsets, shape (classes,).
        class_priors: Of the training rows, shape (classes,).
    """

    columns: Ints
    profile: RankProfile
    effects: Floats
    weights: Floats
    slope: float
    biases: Floats
    class_priors: Floats

    @property
    def reference_columns(self) -> Ints:
        return self.columns[self.weights.shape[1] :]

    @property
    def feature_importance(self) -> Floats:
        """Each gene's fraction of the signal."""
        signal = np.maximum((self.effects * self.weights).sum(axis=0), 0)
        return divide_or_default(signal, signal.sum(), 0)

    def compute_profiles(self, values: Floats) -> Floats:
        return self.profile.transform(values[:, self.columns])[:, : self.weights.shape[1]]

    def compute_scores(self, values: Floats) -> Floats:
        profiles = self.compute_profiles(values)
        return (
            np.nan_to_num(profiles) @ self.weights.T
            - ~np.isnan(profiles) @ (self.effects * self.weights).T / 2
        )

    def compute_probabilities(self, values: Floats, as_cohort: bool = False) -> Floats:
        return self.convert_scores(self.compute_scores(values), as_cohort)

    def convert_scores(self, scores: Floats, as_cohort: bool = False) -> Floats:
        """Convert `scores` with shape (samples, classes) to probabilities.

        `as_cohort` centres each class's logits on the midpoint of a lower and an upper quantile. Unlike the
        mean, that midpoint stays near the cut-off when the classes are imbalanced.
        """
        logits = self.slope * scores + self.biases
        if as_cohort:
            require_cohort_size(len(scores))
            logits -= logits.mean(axis=1, keepdims=True)
            tail = 0.2 / len(self.class_priors)
            logits -= np.quantile(logits, [tail, 1 - tail], axis=0).mean(axis=0)
        return apply_softmax(logits + np.log(np.maximum(self.class_priors, 1e-12)))

    def compute_coverage(self, observed_mask: Mask) -> Floats:
        """The fraction of the signal in each row's observed features, or 0 with too few references."""
        fractions = observed_mask[:, self.columns[: self.weights.shape[1]]] @ self.feature_importance
        return fractions * (observed_mask[:, self.reference_columns].sum(axis=1) >= MIN_OBSERVED_REFERENCES)

    def validate(self, feature_count: int, class_count: int) -> None:
        self.profile.validate(require_indices(self.columns, feature_count))
        require_shape((class_count, self.weights.shape[-1]), self.effects, self.weights)
        require_shape((class_count,), self.biases, self.class_priors)
        require(
            len(self.reference_columns),
            f"Expected more than {self.weights.shape[1]} columns (signal genes), got {len(self.columns)}",
        )


def require_cohort_size(sample_count: int) -> None:
    if sample_count < MIN_COHORT_SIZE:
        raise FoldwiseError(
            f"`as_cohort` takes {MIN_COHORT_SIZE} samples or more, of every class, "
            f"and these are {sample_count}. Leave it out, and each sample is classified alone."
        )
