"""Routes each sample between the in-domain ensemble and the portable model, in scoring and in prediction."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from foldwise.core.arrays import Floats, Mask, Probabilities
from foldwise.core.storage import Serializable, require
from foldwise.model_selection.domain_detector import DomainDetector
from foldwise.models.portable import PortableModel
from foldwise.models.samples import SampleChecks, Samples
from foldwise.outcomes.base import Prediction, StringArray
from foldwise.outcomes.classification import ClassificationOutput, DecisionRule

OUT_OF_DOMAIN_REASON = "is not like the training laboratory's samples"
MAX_PORTABLE_WEIGHT = 0.5  # up to this in-domain weight, a sample counts as the portable model's


@dataclass(frozen=True)
class Routing:
    """Each array has shape (samples,).

    Attributes:
        weights: The in-domain model's weight in each prediction.
        errors: Why neither model can classify a sample, or "".
        causes: Why the portable model would take a sample, or "" if it cannot.
    """

    weights: Floats
    errors: StringArray
    causes: StringArray


class DomainRouter(Serializable):
    """Decides how much of each prediction is the portable model's, and mixes the two.

    Attributes:
        portable: None if the study has no portable model.
        in_domain: The detector of the training laboratory's samples, or a fixed in-domain weight. With
            `cohorts`, no laboratory is in domain, and the weight is 0 or 0.5.
        portable_rule: Decides for the portable model's samples, since the ensemble's rule was tuned on
            the ensemble's own probabilities.
    """

    portable: PortableModel | None
    in_domain: DomainDetector | float
    portable_rule: DecisionRule

    @property
    def is_portable_primary(self) -> bool:
        """Whether the portable model has half of the weight or more for every sample."""
        return self.portable is not None and not isinstance(self.in_domain, DomainDetector)

    def flag_out_of_domain(self, samples: Samples) -> Mask:
        """Mark the samples that the detector, if there is one, assigns to another laboratory."""
        detector = self.in_domain
        if self.portable is None or not isinstance(detector, DomainDetector):
            return np.zeros(len(samples), dtype=bool)
        if detector.adjustment and samples.confounder_terms is None:  # a batch would look like a laboratory
            return np.zeros(len(samples), dtype=bool)
        return detector.weigh_samples(samples, self.portable.reference_columns) <= MAX_PORTABLE_WEIGHT

    def route(self, samples: Samples, checks: SampleChecks, as_cohort: bool = False) -> Routing:
        """A sample that the in-domain model refuses goes to the portable model, if that can take it."""
        if self.portable is None:
            return Routing(np.ones(len(samples)), checks.errors, np.full(len(samples), "", dtype=object))
        if isinstance(self.in_domain, DomainDetector):
            weights = self.in_domain.weigh_samples(samples, self.portable.reference_columns)
        else:
            weights = np.full(len(samples), self.in_domain)
        is_out_of_domain = weights <= MAX_PORTABLE_WEIGHT
        coverage = self.portable.compute_coverage(~np.isnan(samples.values))
        is_covered = coverage >= checks.min_portable_coverage

        errors = checks.errors.copy()
        for row in np.flatnonzero(is_out_of_domain & ~is_covered & ~checks.mismatch_mask):
            errors[row] = (
                f"{OUT_OF_DOMAIN_REASON}, and has only {coverage[row]:.0%} of the portable model's signal"
            )
        is_routable = is_covered & ~checks.mismatch_mask & (is_out_of_domain | ~checks.impossible_mask)
        causes = np.where(is_out_of_domain | (errors == ""), OUT_OF_DOMAIN_REASON, errors)
        causes = np.where(is_routable, causes, "")
        weights = np.where(is_routable, np.where(errors == "", weights, 0), 1)
        errors[is_routable] = ""
        if as_cohort:
            # A cohort is in domain only if most of it is. Otherwise the portable model takes all of it.
            valid_weights = weights[errors == ""]
            is_cohort_in_domain = len(valid_weights) > 0 and np.median(valid_weights) == 1
            weights = np.where(is_routable, is_cohort_in_domain & (causes == OUT_OF_DOMAIN_REASON), 1.0)
        return Routing(weights, errors, causes)

    def predict(
        self,
        samples: Samples,
        checks: SampleChecks,
        predict_in_domain: Callable[[Mask], Probabilities],
        output: ClassificationOutput,
        as_cohort: bool = False,
    ) -> Prediction:
        """Predict each sample from its own row alone, unless `as_cohort`.

        Args:
            samples: The samples.
            checks: Their validation for the in-domain model.
            predict_in_domain: Gives the calibrated in-domain probabilities of the samples under a mask.
            output: The in-domain model's output model.
            as_cohort: Whether to align the samples as one cohort.
        """
        routing = self.route(samples, checks, as_cohort)
        is_valid = routing.errors == ""
        probabilities: Probabilities = [np.zeros((len(samples), len(gains))) for gains in output.rule.gains]
        if (in_domain_mask := is_valid & (routing.weights > 0)).any():
            for target, values in zip(probabilities, predict_in_domain(in_domain_mask), strict=True):
                target[in_domain_mask] = values

        prediction = output.predict(probabilities)
        warnings = checks.warnings
        if self.portable and (is_valid & (routing.weights < 1)).any():
            portable_probabilities = np.zeros_like(probabilities[0])
            portable_probabilities[is_valid] = self.portable.compute_probabilities(
                samples.values[is_valid], as_cohort
            )
            mixed = mix_probabilities(probabilities[0], portable_probabilities, routing.weights)
            portable_mask = routing.weights <= MAX_PORTABLE_WEIGHT
            predicted = np.where(
                portable_mask[:, None], self.portable_rule.predict(mixed), output.rule.predict(mixed)
            )
            prediction = replace(
                prediction, predicted=predicted, probabilities=mixed, portable_mask=portable_mask
            )
            notices = "" if self.is_portable_primary else routing.causes + ", so the portable model answered"
            warnings = np.where(portable_mask, notices, warnings)
        return prediction.apply_checks(routing.errors, warnings)

    def validate(self, feature_count: int, class_counts: list[int]) -> None:
        self.portable_rule.validate(class_counts)
        if not isinstance(self.in_domain, DomainDetector):
            require(0 <= self.in_domain <= 1, f"in_domain must be in [0, 1], got {self.in_domain}")
        if self.portable is None:
            return
        require(len(class_counts) == 1, f"Expected 1 label for a portable model, got {len(class_counts)}")
        self.portable.validate(feature_count, class_counts[0])
        if isinstance(self.in_domain, DomainDetector):
            self.in_domain.validate(len(self.portable.reference_columns))


def mix_probabilities(in_domain: Floats, portable: Floats, in_domain_weights: Floats) -> Probabilities:
    weights = in_domain_weights[:, None]
    return [weights * in_domain + (1 - weights) * portable]
