"""The featureless model that every other is compared with."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Floats
from foldwise.models.samples import Samples
from foldwise.outcomes.base import Prediction


@dataclass(frozen=True)
class Baseline:
    """Predicts the same classes and probabilities for every sample.

    Attributes:
        class_priors: For each label, shape (classes,).
        predicted_classes: The class code to predict for each label.
    """

    class_priors: list[Floats]
    predicted_classes: list[int]

    @classmethod
    def from_priors(cls, class_priors: list[Floats]) -> Baseline:
        """Predict the most frequent classes."""
        return cls(class_priors, [int(priors.argmax()) for priors in class_priors])

    def predict(self, samples: Samples) -> Prediction:
        shape = (len(samples), 1)
        probabilities = [np.tile(priors, shape) for priors in self.class_priors]
        return Prediction.from_classes(np.tile(self.predicted_classes, shape), probabilities)
