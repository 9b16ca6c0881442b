"""The types through which the stages handle any kind of outcome."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Mask, Probabilities
from foldwise.core.storage import Serializable

StringArray = NDArray[np.object_]


class Target(ABC):
    """The true outcome of each sample."""

    @abstractmethod
    def take(self, rows: Ints | Mask) -> Self:
        """Select samples by index or mask."""

    @abstractmethod
    def get_strata(self) -> Ints:
        """A non-negative code for each sample. Folds keep the codes' proportions."""

    @abstractmethod
    def check_sample_size(self, groups: Ints, sample_size: int | None = None) -> None:
        """Raise a `FoldwiseError` if too few patients are left for nested cross-validation.

        Args:
            groups: Each sample's patient.
            sample_size: The config's `sample_size`, if that is what reduced the samples.
        """

    @abstractmethod
    def build_design_matrix(self) -> Floats:
        """The outcome's columns in a linear model of each feature, with shape (samples, terms)."""


@dataclass(frozen=True)
class Prediction:
    """One model's output for some samples.

    Attributes:
        predicted: Class codes with shape (samples, labels); `MISSING_CLASS` for a refused sample.
        probabilities: For each label, shape (samples, classes); NaN for a refused sample.
        reasons: Why each sample was refused or is doubtful, or "".
        portable_mask: The samples for which the portable model had half of the weight or more.
    """

    predicted: Ints
    probabilities: Probabilities
    reasons: StringArray
    portable_mask: Mask

    @classmethod
    def from_classes(cls, predicted: Ints, probabilities: Probabilities) -> Self:
        """A prediction that refuses and doubts no sample."""
        sample_count = len(predicted)
        return cls(predicted, probabilities, np.full(sample_count, "", object), np.zeros(sample_count, bool))

    @property
    def unclassified_mask(self) -> Mask:
        return self.predicted[:, 0] == MISSING_CLASS

    @property
    def warning_mask(self) -> Mask:
        return (self.reasons != "") & ~self.unclassified_mask

    def take(self, rows: Ints | Mask) -> Self:
        probabilities = [label_probabilities[rows] for label_probabilities in self.probabilities]
        return type(self)(self.predicted[rows], probabilities, self.reasons[rows], self.portable_mask[rows])

    def add_warnings(self, warnings: StringArray) -> Self:
        """Give each sample that has no reason yet its entry of `warnings`."""
        return replace(self, reasons=np.where(self.reasons == "", warnings, self.reasons))

    def apply_checks(self, errors: StringArray, warnings: StringArray) -> Self:
        """Refuse each sample that has an error, and give the others their warning as the reason."""
        is_valid = errors == ""
        return replace(
            self,
            predicted=np.where(is_valid[:, None], self.predicted, MISSING_CLASS),
            probabilities=[np.where(is_valid[:, None], values, np.nan) for values in self.probabilities],
            reasons=np.where(is_valid, warnings, errors),
            portable_mask=self.portable_mask & is_valid,
        )


class OutputModel(Serializable):
    """Turns a model's uncalibrated output into predictions. It is fitted out of fold, and saved."""

    def transform(self, scores: list[Floats]) -> list[Floats]:
        """Calibrate `scores`, which have a row per sample and an array per label."""
        raise NotImplementedError

    def predict(self, calibrated: list[Floats]) -> Prediction:
        """Decide on the result of `transform`."""
        raise NotImplementedError
