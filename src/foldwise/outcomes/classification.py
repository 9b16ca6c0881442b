"""Classification: one label, or a class and its subclass."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats, Ints, Mask, Probabilities
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.storage import Serializable, require, require_shape
from foldwise.models.predictors.links import apply_softmax
from foldwise.outcomes.base import OutputModel, Prediction, Target

MIN_CLASS_PATIENTS = 4  # one held out, one for tuning, and two to estimate a variance from
PROBABILITY_EPSILON = 1e-4  # added before a logarithm: a vote of zero trees is no certainty


@dataclass(frozen=True)
class ClassificationTarget(Target):
    """The classes of each sample.

    Attributes:
        label_names: One label's name, or two.
        classes: The class names of each label.
        codes: Indices into `classes` with shape (samples, labels); `MISSING_CLASS` where there is none.
    """

    label_names: list[str]
    classes: list[list[str]]
    codes: Ints

    @property
    def class_counts(self) -> list[int]:
        """The number of classes of each label."""
        return [len(names) for names in self.classes]

    def take(self, rows: Ints | Mask) -> Self:
        return replace(self, codes=self.codes[rows])

    def get_strata(self) -> Ints:
        shape = [class_count + 1 for class_count in self.class_counts[::-1]]
        return np.ravel_multi_index(tuple(self.codes.T[::-1] + 1), shape)

    def build_design_matrix(self) -> Floats:
        """An indicator for each class of the first label that these samples have."""
        codes = self.codes[:, 0]
        return (codes[:, None] == np.unique(codes)).astype(float)

    def count_patients(self, groups: Ints) -> pd.Series:
        """The number of distinct `groups` in each class, by class name. Two labels may share a name."""
        return pd.concat(
            pd.Series({name: len(np.unique(groups[codes == code])) for code, name in enumerate(names)})
            for names, codes in zip(self.classes, self.codes.T, strict=True)
        )

    def check_sample_size(self, groups: Ints, sample_size: int | None = None) -> None:
        patient_counts = self.count_patients(groups)
        small_classes = patient_counts[patient_counts < MIN_CLASS_PATIENTS]
        if small_classes.empty:
            return
        if sample_size:
            remedy = "Raise `sample_size`."
        elif small_classes.index.isin(self.classes[0]).any():
            remedy = (
                "Merge the class with another under `classes`, or leave it out with `classes` or `where`."
            )
        else:
            remedy = "List the subclass under `missing`, or leave its samples out with `where`."
        if not sample_size and groups.max() + 1 < len(groups):
            remedy += " Samples with the same `group`, or the same values, count as one patient."
        condition = f" at `sample_size: {sample_size}`" if sample_size else ""
        sizes = format_names(f"{name} ({count})" for name, count in small_classes.items())
        raise FoldwiseError(
            f"Too few patients to evaluate{condition}: {sizes}. Each class needs at least "
            f"{MIN_CLASS_PATIENTS}.\n{remedy}"
        )


class Calibration(Serializable):
    """A temperature, and a bias per class (Guo et al. 2017)."""

    slope: float
    biases: Floats

    def apply(self, probabilities: Floats) -> Floats:
        return apply_softmax(self.slope * np.log(probabilities + PROBABILITY_EPSILON) + self.biases)


class DecisionRule(Serializable, rename={"allowed_pairs": "allowed"}):
    """Predicts the class with the highest expected gain.

    Attributes:
        gains: For each label, shape (true classes, predicted classes).
        allowed_pairs: Shape (classes, subclasses), if the two labels' predictions must agree.
    """

    gains: list[Floats]
    allowed_pairs: Mask | None

    def predict(self, probabilities: Probabilities) -> Ints:
        """Class codes with shape (samples, labels)."""
        expected = [values @ gains for values, gains in zip(probabilities, self.gains, strict=True)]
        if self.allowed_pairs is None:
            return np.column_stack([label_gains.argmax(axis=1) for label_gains in expected])
        pairs = np.argwhere(self.allowed_pairs)
        return pairs[(expected[0][:, pairs[:, 0]] + expected[1][:, pairs[:, 1]]).argmax(axis=1)]

    def get_cut_off(self, code: int) -> float:
        """Of two classes, the probability above which the class `code` is predicted."""
        gains = self.gains[0]
        other_code = 1 - code
        false_positive_cost = gains[other_code, other_code] - gains[other_code, code]
        true_positive_gain = gains[code, code] - gains[code, other_code]
        return float(false_positive_cost / (false_positive_cost + true_positive_gain))

    def validate(self, class_counts: list[int]) -> None:
        for gains, class_count in zip(self.gains, class_counts, strict=True):
            require_shape((class_count, class_count), gains)
        if self.allowed_pairs is not None:
            require_shape(tuple(class_counts), self.allowed_pairs)
            require(self.allowed_pairs.any(), "allowed_pairs must allow at least one pair, got none")


class ClassificationOutput(OutputModel):
    """Calibrates a model's class probabilities, and decides on them.

    Attributes:
        calibrations: One for each label, or none without inner folds.
        subclass_membership: Shape (subclasses, classes), if a class's probability is its subclasses' sum.
        rule: The decision rule.
    """

    calibrations: list[Calibration]
    subclass_membership: Floats | None
    rule: DecisionRule

    def transform(self, scores: Probabilities) -> Probabilities:
        if self.calibrations:
            scores = [fit.apply(values) for fit, values in zip(self.calibrations, scores, strict=True)]
        if self.subclass_membership is None:
            return scores
        return [scores[1] @ self.subclass_membership, scores[1]]

    def predict(self, calibrated: Probabilities) -> Prediction:
        return Prediction.from_classes(self.rule.predict(calibrated), calibrated)

    def validate(self, class_counts: list[int]) -> None:
        if self.calibrations:
            for calibration, class_count in zip(self.calibrations, class_counts, strict=True):
                require_shape((class_count,), calibration.biases)
        if self.subclass_membership is not None:
            require_shape(tuple(class_counts[::-1]), self.subclass_membership)
        self.rule.validate(class_counts)
