"""The portable model and the baseline as candidates."""

from msgspec.structs import replace

from foldwise.core.arrays import Floats, Ints
from foldwise.data.targets import compute_class_priors
from foldwise.model_selection.calibration import fit_balanced_calibration
from foldwise.model_selection.candidate import (
    BASELINE,
    PORTABLE,
    Candidate,
    FixedCandidate,
    InnerScores,
    SplitContext,
)
from foldwise.models.baseline import Baseline
from foldwise.models.portable import PortableModel
from foldwise.outcomes.base import Prediction

OUT_OF_DOMAIN_SLOPE_FACTOR = 0.5  # the fraction of the slope that holds in another laboratory


class PortableCandidate(FixedCandidate[PortableModel]):
    """A linear discriminant on within-sample ranks. It is scored as a part of `selected`."""

    key = PORTABLE
    is_reported = False

    def fit_fold(self, context: SplitContext, fold_index: int) -> PortableModel | None:
        fits = context.portable_fits
        return fits.by_fold[fold_index] if fits else None

    def compute_scores(self, context: SplitContext, model: PortableModel, rows: Ints) -> Floats:
        return model.compute_scores(context.data.cohort.values[rows])

    def needs_inner_scores(self, context: SplitContext) -> bool:
        return context.portable_fits is not None and context.portable_fits.is_used

    def fit_output(
        self, context: SplitContext, model: PortableModel, inner: InnerScores | None
    ) -> PortableModel:
        if not self.needs_inner_scores(context):
            return model
        data = context.data
        split = context.split
        if inner is None:
            # In-sample scores overestimate the slope, but no others are available.
            inner = InnerScores(split.train_indices, self.compute_scores(context, model, split.train_indices))
        slope, biases = fit_balanced_calibration(
            inner.scores, data.targets[inner.rows, 0], data.groups[inner.rows], split.is_tuned_by_cohort
        )
        # A slope from the training laboratory's held-out patients is overconfident in another laboratory.
        factor = 1 if split.is_tuned_by_cohort else OUT_OF_DOMAIN_SLOPE_FACTOR
        return replace(model, slope=factor * slope, biases=factor * biases)

    def predict(self, context: SplitContext, model: PortableModel) -> Prediction:
        probabilities = [model.compute_probabilities(context.test_samples.values)]
        rule = context.scorer.fit_decision_rule(None, context.scorer.class_priors)
        return Prediction.from_classes(rule.predict(probabilities), probabilities)


class BaselineCandidate(Candidate[None, Baseline]):
    """Predicts the training rows' class frequencies, and the whole study's most frequent class.

    Each fold's own most frequent class would be the one that its held-out rows lack. That scores below
    chance, and would inflate every comparison with it.
    """

    key = BASELINE

    def tune(self, context: SplitContext) -> None:
        return None

    def fit(self, context: SplitContext, tuning: None) -> Baseline:
        overall = Baseline.from_priors(
            compute_class_priors(context.labels.targets, context.labels.class_counts)
        )
        return Baseline(context.scorer.class_priors, overall.predicted_classes)

    def predict(self, context: SplitContext, model: Baseline) -> Prediction:
        return model.predict(context.test_samples)
