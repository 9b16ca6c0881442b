"""`selected` as it is saved: the ensemble, the router to the portable model, and the novelty detector."""

from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Floats, Mask, Probabilities, divide_or_default
from foldwise.core.storage import Serializable
from foldwise.inference.novelty import NoveltyDetector
from foldwise.model_selection.ensemble import Ensemble
from foldwise.model_selection.router import DomainRouter
from foldwise.models.portable import require_cohort_size
from foldwise.models.samples import SampleChecks, Samples
from foldwise.outcomes.base import Prediction
from foldwise.steps.encoding import Encoding

NOVELTY_REASON = "its values together are unlike the training samples'"
COHORT_TAIL_QUANTILES = (0.1, 0.9)


class SelectedModel(Serializable, rename={"novelty_detector": "novelty"}):
    ensemble: Ensemble
    router: DomainRouter
    novelty_detector: NoveltyDetector

    @property
    def needs_selected(self) -> bool:
        return False

    def predict(self, samples: Samples, checks: SampleChecks, as_cohort: bool = False) -> Prediction:
        """Predict each sample from its own row alone, unless `as_cohort`."""
        pipeline = self.ensemble.pipeline
        is_novel = np.zeros(len(samples), dtype=bool)

        def predict_in_domain(mask: Mask) -> Probabilities:
            encoded = samples.encode(pipeline, mask)
            if as_cohort and self.router.portable is None:
                encoded = _standardize_as_cohort(encoded, pipeline.find_step(Encoding))
            is_novel[mask] = self.novelty_detector.flag_novel_samples(encoded)
            return self.ensemble.compute_probabilities(encoded)

        prediction = self.router.predict(samples, checks, predict_in_domain, self.ensemble.output, as_cohort)
        is_unexplained = is_novel & ~prediction.portable_mask & (prediction.reasons == "")
        return replace(prediction, reasons=np.where(is_unexplained, NOVELTY_REASON, prediction.reasons))

    def validate(self, feature_count: int, class_counts: list[int]) -> None:
        self.novelty_detector.validate(self.ensemble.validate(feature_count, class_counts))
        self.router.validate(feature_count, class_counts)


def _standardize_as_cohort(encoded: Floats, encoding: Encoding) -> Floats:
    """Match each feature's std to training, and the midpoint of its tail quantiles to the training mean."""
    require_cohort_size(len(encoded))
    centred = encoded - np.quantile(encoded, COHORT_TAIL_QUANTILES, axis=0).mean(axis=0)
    standardized = divide_or_default(centred, encoded.std(axis=0).round(9), 0)
    return standardized if encoding.scale else encoding.mean + encoding.std * standardized
