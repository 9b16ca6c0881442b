"""A cut-off for a requested sensitivity or specificity."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.errors import FoldwiseError
from foldwise.core.settings import BiomarkerConfig
from foldwise.data.dataset import Dataset
from foldwise.model_selection.splits import SplitPlans
from foldwise.outcomes.classification import DecisionRule


@dataclass(frozen=True)
class OperatingPoint:
    """The recall that the decision rule must reach for one of two classes.

    Attributes:
        target_class: The positive class for a sensitivity, and the negative one for a specificity.
        target_recall: The fraction of that class to classify correctly.
        classes: The class of every row of the data set, shape (rows,).
        groups: The patient of every row, shape (rows,).
    """

    target_class: int
    target_recall: float
    classes: Ints
    groups: Ints

    def fit_decision_rule(self, probabilities: Floats, rows: Ints) -> DecisionRule:
        """Set the cut-off from the held-out `probabilities` of `rows`, with shape (rows, 2).

        For n patients it is the (n + 1)(1 - `target_recall`)th lowest probability. An exchangeable new
        patient then reaches it with probability `target_recall` or more (Vovk et al. 2005).
        """
        is_target = self.classes[rows] == self.target_class
        sorted_probabilities = np.sort(probabilities[is_target, self.target_class])
        patient_count = len(np.unique(self.groups[rows[is_target]]))
        rank = max(int((patient_count + 1) * (1 - self.target_recall) + 1e-9), 1)
        cut_off = sorted_probabilities[(rank - 1) * len(sorted_probabilities) // patient_count] * (1 - 1e-9)
        return DecisionRule(
            [np.diag(np.where(np.arange(2) == self.target_class, 1 - cut_off, cut_off))], None
        )


def build_operating_point(
    data: Dataset, biomarker: BiomarkerConfig, plans: SplitPlans
) -> OperatingPoint | None:
    if biomarker.operating_point is None:
        return None
    metric, target_recall = biomarker.operating_point
    positive = require_positive_class(data, biomarker.positive, "operating_point")
    target_class = positive if metric == "sensitivity" else 1 - positive
    classes = data.targets[:, 0]
    training_sets = [split.train_indices for splits in plans.values() for split in splits]
    min_patients = min(
        (len(np.unique(data.groups[rows[classes[rows] == target_class]])) for rows in training_sets),
        default=np.inf,
    )
    if min_patients < (required_patients := np.ceil(1 / (1 - target_recall) - 1e-9)):
        raise FoldwiseError(
            f"A {metric} of {target_recall:g} can be set only with {required_patients:.0f} training "
            f"patients of {data.classes[0][target_class]!r}, and a fold has {min_patients}.\n"
            f"Lower it to {np.floor(100 * (1 - 1 / max(min_patients, 1))) / 100:g} or less, or add patients."
        )
    return OperatingPoint(target_class, target_recall, classes, data.groups)


def require_positive_class(data: Dataset, positive: str | None, key: str) -> int:
    """Return the positive class's code. Raise unless there are two classes, as config `key` requires."""
    if (code := data.get_positive_codes(positive)[0]) is None:
        raise FoldwiseError(
            f"`{key}` takes two classes, and this study has {data.class_counts[0]}.\n"
            "Remove it, or set one class against the rest under `classes`."
        )
    return code
