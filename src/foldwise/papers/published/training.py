"""A classifier chain whose second predictor is trained on the first label's true classes."""

from foldwise.core.arrays import MISSING_CLASS, Ints
from foldwise.model_selection.learner import Learner
from foldwise.models.base import Hyperparameters, TrainingSet
from foldwise.models.predictors.class_aligned import ClassAlignedPredictor


class TrueLinkLearner(Learner):
    def predict_chain_classes(
        self, hyperparameters: Hyperparameters, training: TrainingSet, first_predictor: ClassAlignedPredictor
    ) -> Ints:
        classes = training.classes[:, 0].copy()
        if (is_unlabelled := classes == MISSING_CLASS).any():
            classes[is_unlabelled] = first_predictor.compute_probabilities(
                training.values[is_unlabelled]
            ).argmax(axis=1)
        return classes
