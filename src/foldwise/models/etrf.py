"""ETRF: the class probabilities of extra trees and of a random forest, as new features."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise.core.arrays import MISSING_CLASS, Floats
from foldwise.core.errors import FoldwiseError
from foldwise.core.folds import assign_stratified_group_folds
from foldwise.core.parameters import (
    BOOLEAN,
    NONE,
    POSITIVE_INTEGER,
    define_estimator,
    make_integer_constraint,
    validate_parameters,
)
from foldwise.models.base import TrainingSet
from foldwise.models.forests import ExtraTrees, RandomForest
from foldwise.models.predictors.class_aligned import ClassAlignedPredictor
from foldwise.steps.pipeline import ForestFeatures

ROWS_PER_MIN_LEAF_SAMPLE = 500
FOREST_TYPES = {"et": ExtraTrees, "rf": RandomForest}
PARAMETER_RULES = {
    "folds": make_integer_constraint(2),
    "out_of_fold": BOOLEAN,
    "n_estimators": POSITIVE_INTEGER,
    "min_samples_leaf": POSITIVE_INTEGER | NONE,
}


@define_estimator
class ETRF(TransformerMixin, BaseEstimator):
    """Transforms rows into one probability column per label, forest type and class, in that order.

    Args:
        folds: The number of patient-grouped folds.
        out_of_fold: If true, each fold has forests trained without its patients. They compute that fold's
            features in `fit_transform`, and `transform` averages over the folds. If false, one set of forests
            predicts its own training rows, so their features leak their labels.
        n_estimators: The number of trees per forest.
        min_samples_leaf: Defaults to n_rows / 500 if `out_of_fold`, and otherwise to 1 (fully grown trees).
        random_state: The seed for the folds and the forests.
    """

    folds: int = 5
    out_of_fold: bool = True
    n_estimators: int = 40
    min_samples_leaf: int | None = None
    random_state: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        self.fit_transform(X, y, groups)
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Floats:
        """Fit the forests, and return the training rows' features, shape (n_rows, n_output_features).

        Args:
            X: Features, shape (n_rows, n_features).
            y: Class codes, shape (n_rows,) or (n_rows, n_labels), with -1 for a missing label.
            groups: Patient identifiers, shape (n_rows,).
        """
        validate_parameters(self, PARAMETER_RULES)
        values, codes = validate_data(self, X, y, dtype=np.float64, order="C", multi_output=True)
        labels = codes.reshape(len(values), -1).T
        group_codes = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
        rng = np.random.default_rng(self.random_state)
        # The folds are not stratified, so that a row's features are independent of its label.
        n_folds = min(self.folds, int(group_codes.max()) + 1) if self.out_of_fold else 1
        folds = assign_stratified_group_folds(np.zeros_like(group_codes), group_codes, n_folds, rng)
        default_leaf_size = max(1, len(values) // ROWS_PER_MIN_LEAF_SAMPLE) if self.out_of_fold else 1
        min_samples_leaf = self.min_samples_leaf or default_leaf_size

        self.classes_ = [np.unique(label[label != MISSING_CLASS]) for label in labels]
        members = []
        features = np.zeros((len(values), len(self.get_feature_names_out())))
        first_column = 0
        for label, label_classes in zip(labels, self.classes_, strict=True):
            for forest_type in FOREST_TYPES.values():
                for fold in range(n_folds):
                    test_mask = folds == fold
                    train_mask = (label != MISSING_CLASS) & (~test_mask if self.out_of_fold else test_mask)
                    if not train_mask.any():
                        raise FoldwiseError(
                            "ETRF found too few labelled patients to train on. Turn ETRF off."
                        )
                    observed_classes, classes = np.unique(label[train_mask], return_inverse=True)
                    training = TrainingSet(
                        values[train_mask], classes, np.ones(len(classes)), group_codes[train_mask]
                    )
                    forest = forest_type(
                        self.n_estimators,
                        min_samples_leaf=min_samples_leaf,
                        random_state=int(rng.integers(2**31)),
                    )
                    predictor = (
                        forest.fit_validated(training).predictor_ if len(observed_classes) > 1 else None
                    )
                    members.append(
                        ClassAlignedPredictor(
                            predictor,
                            first_column + np.searchsorted(label_classes, observed_classes),
                            features.shape[1],
                        )
                    )
                    features[test_mask] += members[-1].compute_probabilities(values[test_mask])
                first_column += len(label_classes)
        self.step_ = ForestFeatures(members, n_folds)
        return features

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.step_.transform(validate_data(self, X, dtype=np.float64, order="C", reset=False))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        names = [
            f"{forest_name}_label{label_number}_class{code}"
            for label_number, codes in enumerate(self.classes_, start=1)
            for forest_name in FOREST_TYPES
            for code in codes
        ]
        return np.array(names, dtype=object)
