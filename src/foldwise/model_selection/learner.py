"""One model fitted to one label, or to two in any of three ways."""

from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.base import clone

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Probabilities
from foldwise.core.folds import assign_stratified_group_folds
from foldwise.data.targets import compute_subclass_membership
from foldwise.model_selection.ensemble import LabelModels, append_one_hot_class
from foldwise.models.base import Hyperparameters, Model, TrainingSet
from foldwise.models.predictors.class_aligned import ClassAlignedPredictor

CHAIN_FOLDS = 3


@dataclass
class Learner:
    """Fits one estimator to one label or two.

    Attributes:
        model: The unfitted estimator.
        class_counts: The number of classes of each label.
        two_level: The strategy for two labels: "hierarchical", "chain" or "separate".
        seed: The `random_state` of an estimator that has none.
        curves: The training curves of the first predictor of the last `fit`.
    """

    model: Model
    class_counts: list[int]
    two_level: str
    seed: int
    curves: dict[str, list[float]] = field(default_factory=dict)

    @property
    def strategy(self) -> str:
        return self.two_level if len(self.class_counts) > 1 else "separate"

    def fit(self, hyperparameters: Hyperparameters, training: TrainingSet) -> LabelModels:
        self.curves = {}
        if (membership := self._compute_membership(training)) is not None:
            return LabelModels(
                [self._fit_subclass_predictor(hyperparameters, training, membership)], False, membership
            )
        first_predictor = self._fit_predictor(hyperparameters, training, 0)
        if self.strategy == "chain":
            classes = self.predict_chain_classes(hyperparameters, training, first_predictor)
            training = replace(
                training, values=append_one_hot_class(training.values, classes, self.class_counts[0])
            )
        other_predictors = [
            self._fit_predictor(hyperparameters, training, level)
            for level in range(1, len(self.class_counts))
        ]
        return LabelModels([first_predictor, *other_predictors], self.strategy == "chain", None)

    def compute_grid_probabilities(
        self, grid: list[Hyperparameters], training: TrainingSet, test_values: Floats
    ) -> list[Probabilities]:
        """Predict `test_values` at each point of `grid`, sharing work between points except in a chain."""
        if self.strategy == "chain":
            return [
                self.fit(hyperparameters, training).compute_probabilities(test_values)
                for hyperparameters in grid
            ]
        if (membership := self._compute_membership(training)) is not None:
            return [
                [subclasses @ membership, subclasses]
                for subclasses in self._predict_grid(grid, training, 1, test_values)
            ]
        by_level = [
            self._predict_grid(grid, training, level, test_values) for level in range(len(self.class_counts))
        ]
        return [list(probabilities) for probabilities in zip(*by_level, strict=True)]

    def _compute_membership(self, training: TrainingSet) -> Floats | None:
        if self.strategy != "hierarchical":
            return None
        return compute_subclass_membership(training.classes, self.class_counts)

    def _select_labelled_rows(
        self, training: TrainingSet, level: int
    ) -> tuple[TrainingSet, ClassAlignedPredictor]:
        """Return the rows labelled at `level`, with consecutive codes, and an unfitted predictor for them."""
        is_labelled = training.classes[:, level] != MISSING_CLASS
        training = training if is_labelled.all() else training.take(is_labelled)
        present_classes, classes = np.unique(training.classes[:, level], return_inverse=True)
        groups = np.unique(training.groups, return_inverse=True)[1]
        predictor = ClassAlignedPredictor(None, present_classes, self.class_counts[level])
        return TrainingSet(training.values, classes, training.weights, groups), predictor

    def _clone_with_seed(self) -> Model:
        model = clone(self.model)
        if model.get_params().get("random_state") is None:
            return model.set_params(random_state=self.seed)
        return model

    def _fit_predictor(
        self, hyperparameters: Hyperparameters, training: TrainingSet, level: int
    ) -> ClassAlignedPredictor:
        labelled, predictor = self._select_labelled_rows(training, level)
        if len(predictor.class_indices) < 2:
            return predictor
        model = self._clone_with_seed().set_params(**hyperparameters).fit_validated(labelled)
        self.curves = self.curves or getattr(model, "curves_", {})
        return ClassAlignedPredictor(model.predictor_, predictor.class_indices, predictor.class_count)

    def _predict_grid(
        self, grid: list[Hyperparameters], training: TrainingSet, level: int, test_values: Floats
    ) -> list[Floats]:
        labelled, predictor = self._select_labelled_rows(training, level)
        if len(predictor.class_indices) < 2:
            return [predictor.compute_probabilities(test_values)] * len(grid)
        return [
            predictor.expand_classes(probabilities)
            for probabilities in self._clone_with_seed().compute_grid_probabilities(
                grid, labelled, test_values
            )
        ]

    def _fit_subclass_predictor(
        self, hyperparameters: Hyperparameters, training: TrainingSet, membership: Floats
    ) -> ClassAlignedPredictor:
        """A row that has only its class gets a subclass drawn from a first fit (stochastic EM)."""
        predictor = self._fit_predictor(hyperparameters, training, 1)
        unlabelled_rows = np.flatnonzero(training.classes[:, 1] == MISSING_CLASS)
        if not len(unlabelled_rows):
            return predictor
        weights = (predictor.compute_probabilities(training.values[unlabelled_rows]) + 1e-9) * membership.T[
            training.classes[unlabelled_rows, 0]
        ]
        # The argmax of weights divided by exponential variates is a draw in proportion to the weights.
        variates = np.random.default_rng(self.seed).exponential(size=weights.shape)
        targets = training.classes.copy()
        targets[unlabelled_rows, 1] = np.where(
            weights.any(axis=1), (weights / variates).argmax(axis=1), MISSING_CLASS
        )
        return self._fit_predictor(hyperparameters, replace(training, classes=targets), 1)

    def predict_chain_classes(
        self, hyperparameters: Hyperparameters, training: TrainingSet, first_predictor: ClassAlignedPredictor
    ) -> Ints:
        """Predict the first label out of fold, so that the second predictor learns its error rate."""
        classes = training.classes[:, 0].copy()
        folds = assign_stratified_group_folds(
            classes - MISSING_CLASS, training.groups, CHAIN_FOLDS, np.random.default_rng(self.seed)
        )
        for fold in np.unique(folds):
            predictor = self._fit_predictor(hyperparameters, training.take(folds != fold), 0)
            classes[folds == fold] = predictor.compute_probabilities(training.values[folds == fold]).argmax(
                axis=1
            )
        return classes
