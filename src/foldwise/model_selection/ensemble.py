"""`selected` as one fitted object: the pipeline, the blended models and the decision rule."""

import numpy as np

from foldwise.core.arrays import Floats, Ints, Probabilities
from foldwise.core.storage import Serializable, require, require_shape
from foldwise.models.predictors.class_aligned import ClassAlignedPredictor
from foldwise.outcomes.classification import ClassificationOutput
from foldwise.steps.pipeline import ColumnSelector, Pipeline


class LabelModels(
    Serializable, rename={"predictors": "links", "is_chained": "chained", "subclass_membership": "sums"}
):
    """One classifier's fits for one label or two.

    Attributes:
        predictors: One for each label, or only the subclass's if `subclass_membership` is set.
        is_chained: Whether the second predictor also reads the first one's predicted class.
        subclass_membership: Shape (subclasses, classes). Sums subclass probabilities into classes.
    """

    predictors: list[ClassAlignedPredictor]
    is_chained: bool
    subclass_membership: Floats | None

    def compute_probabilities(self, values: Floats) -> Probabilities:
        values = np.ascontiguousarray(values, dtype=float)
        first_probabilities = self.predictors[0].compute_probabilities(values)
        if self.subclass_membership is not None:
            return [first_probabilities @ self.subclass_membership, first_probabilities]
        if self.is_chained:
            values = append_one_hot_class(
                values, first_probabilities.argmax(axis=1), first_probabilities.shape[1]
            )
        return [
            first_probabilities,
            *(predictor.compute_probabilities(values) for predictor in self.predictors[1:]),
        ]

    def validate(self, feature_count: int) -> list[int]:
        """Check the shapes, and return the number of classes of each label."""
        class_count = self.predictors[0].validate(feature_count)
        if self.subclass_membership is not None:
            require_shape((class_count, self.subclass_membership.shape[-1]), self.subclass_membership)
            return [self.subclass_membership.shape[1], class_count]
        if self.is_chained:
            feature_count += class_count
        return [class_count, *(predictor.validate(feature_count) for predictor in self.predictors[1:])]


def append_one_hot_class(values: Floats, classes: Ints, class_count: int) -> Floats:
    return np.column_stack([values, np.eye(class_count)[classes]])


def average_by_label(by_member: list[Probabilities]) -> Probabilities:
    return [np.mean(label, axis=0) for label in zip(*by_member, strict=True)]


class EnsembleMember(Serializable, tag="Member", rename={"view_index": "view"}):
    view_index: int
    models: LabelModels


class Ensemble(Serializable):
    """The mean of its members' probabilities, calibrated.

    Attributes:
        pipeline: From the raw features to the encoded matrix, which all members share.
        views: From the encoded matrix to a member's input. Each starts with a `ColumnSelector`.
        members: The fitted classifiers, each with its index into `views`.
        output: The calibration and the decision rule.
    """

    pipeline: Pipeline
    views: list[Pipeline]
    members: list[EnsembleMember]
    output: ClassificationOutput

    @property
    def columns(self) -> Ints:
        """The encoded columns that any member reads, in rank order."""
        by_view = [view.find_step(ColumnSelector).columns.tolist() for view in self.views]
        return np.array(list(dict.fromkeys(column for columns in by_view for column in columns)))

    @property
    def has_training_rows(self) -> bool:
        return any(
            aligned.predictor and aligned.predictor.has_training_rows
            for member in self.members
            for aligned in member.models.predictors
        )

    def compute_probabilities(self, encoded: Floats) -> Probabilities:
        inputs = [view.transform(encoded) for view in self.views]
        by_member = [
            member.models.compute_probabilities(inputs[member.view_index]) for member in self.members
        ]
        return self.output.transform(average_by_label(by_member))

    def validate(self, feature_count: int, class_counts: list[int]) -> int:
        """Check the shapes, and return the number of encoded columns."""
        encoded_count = self.pipeline.validate(feature_count)
        view_widths = dict(enumerate(view.validate(encoded_count) for view in self.views))
        actual_counts = {
            tuple(member.models.validate(view_widths[member.view_index])) for member in self.members
        }
        require(
            actual_counts == {tuple(class_counts)},
            f"Expected members with class counts {tuple(class_counts)}, got {sorted(actual_counts)}",
        )
        self.output.validate(class_counts)
        return encoded_count
