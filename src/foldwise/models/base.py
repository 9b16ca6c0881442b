"""The base classes of all classifiers, and their training data."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.errors import FoldwiseError, suggest_name
from foldwise.core.parameters import Constraint, validate_parameters

Hyperparameters = dict[str, Any]
GridStyle = Literal["default", "caret"]


@dataclass(frozen=True)
class TrainingSet:
    """Validated training data.

    Attributes:
        values: Finite float64 features, shape (n_rows, n_features).
        classes: Class codes 0..K-1, shape (n_rows,). K is at least 2, and every class has a row.
            Before `Learner` splits them by label, shape (n_rows, n_labels), with `MISSING_CLASS` for gaps.
        weights: Positive sample weights, shape (n_rows,).
        groups: Group codes, shape (n_rows,). A patient's rows and their resampled copies share a code.
    """

    values: Floats
    classes: Ints
    weights: Floats
    groups: Ints

    @property
    def n_classes(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def class_priors(self) -> Floats:
        """Each class's fraction of the total weight."""
        return np.bincount(self.classes, self.weights) / self.weights.sum()

    def take(self, rows: Ints | Mask) -> TrainingSet:
        return TrainingSet(self.values[rows], self.classes[rows], self.weights[rows], self.groups[rows])


class Model(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that fits a serializable `Predictor`.

    A subclass takes `random_state` and implements `_fit`.

    Attributes:
        predictor_: The fitted predictor, which is the part that is saved.
        classes_: The class labels, shape (n_classes,).
    """

    parameter_rules: ClassVar[dict[str, Constraint]] = {}  # the constraint on each parameter
    predictor_: Any

    def _fit(self, training: TrainingSet) -> None:
        raise NotImplementedError

    def compute_probabilities(self, values: Floats) -> Floats:
        """Like `predict_proba`, without input validation."""
        return self.predictor_.compute_probabilities(values)

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        """Return the hyperparameter settings to tune, simplest first, since ties go to the earlier one."""
        return [{}]

    def compute_grid_probabilities(
        self, settings: list[Hyperparameters], training: TrainingSet, test_values: Floats
    ) -> list[Floats]:
        """Fit on `training` and predict `test_values` for each setting. Override this to share work.

        Returns:
            One array of shape (n_test_rows, n_classes) per setting.
        """
        models = (clone(self).set_params(**setting) for setting in settings)
        return [model.fit_validated(training).compute_probabilities(test_values) for model in models]

    def fit_validated(self, training: TrainingSet) -> Self:
        """Fit without scikit-learn's input checks, which cost more than a small fit does."""
        self._prepare(training)
        with skip_sklearn_checks():
            self._fit(training)
        return self

    def check_parameters(self) -> None:
        validate_parameters(self, self.parameter_rules)

    def _prepare(self, training: TrainingSet) -> None:
        self.check_parameters()
        self.classes_ = np.arange(training.n_classes)
        self.n_features_in_ = training.values.shape[1]

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the classifier.

        Args:
            X: Features, shape (n_rows, n_features).
            y: Class labels, shape (n_rows,).
            sample_weight: Non-negative weights, shape (n_rows,). Rows of weight zero are dropped.
            groups: Patient identifiers, shape (n_rows,). Internal validation splits keep each group together.
        """
        values, labels = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(labels)
        weights = np.ones(len(values)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        group_codes = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
        if weights.shape != labels.shape or group_codes.shape != labels.shape:
            raise ValueError(
                f"`sample_weight` and `groups` must have shape {labels.shape}, "
                f"got {weights.shape} and {group_codes.shape}."
            )
        is_valid = np.isfinite(weights) & (weights >= 0)
        if not is_valid.all():
            raise ValueError(f"`sample_weight` must be finite and non-negative, got {weights[~is_valid][0]}.")
        has_weight = weights > 0
        if not has_weight.all():
            values = values[has_weight]
            labels = labels[has_weight]
            weights = weights[has_weight]
            group_codes = group_codes[has_weight]
        class_labels, classes = np.unique(labels, return_inverse=True)
        if len(class_labels) < 2:
            raise ValueError("The training rows hold one class only; a classifier needs two or more.")
        with threadpool_limits(1):  # NumPy's and SciPy's thread pools contend with each other
            self.fit_validated(TrainingSet(values, classes, weights, group_codes))
        self.classes_ = class_labels
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Map `X` (n_rows, n_features) to probabilities (n_rows, n_classes), ordered as `classes_`."""
        check_is_fitted(self)
        return self.compute_probabilities(validate_data(self, X, dtype=np.float64, order="C", reset=False))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the most probable class label for each row of `X` (n_rows, n_features)."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class PathModel(Model):
    """A model whose settings share one fit when they differ only in `path_parameters`.

    A subclass implements `_fit_path` instead of `_fit`.
    """

    path_parameters: ClassVar[tuple[str, ...]]

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        """Set the fitted state of each of `models`, which differ from `self` only in `path_parameters`."""
        raise NotImplementedError

    def compute_path_probabilities(self, models: list[Self], values: Floats) -> list[Floats]:
        return [model.compute_probabilities(values) for model in models]

    def _fit(self, training: TrainingSet) -> None:
        self._fit_path([self], training)

    def compute_grid_probabilities(
        self, settings: list[Hyperparameters], training: TrainingSet, test_values: Floats
    ) -> list[Floats]:
        parameter_names = list(self.get_params(deep=False))
        paths: dict[str, dict[int, Self]] = {}
        for index, setting in enumerate(settings):
            if unknown_names := [name for name in setting if name not in parameter_names]:
                hint = suggest_name(unknown_names[0], parameter_names)
                raise FoldwiseError(f"{type(self).__name__} has no parameter {unknown_names[0]!r}. {hint}")
            model = copy(self)  # `clone` and `set_params` cost as much as a small fit
            model.__dict__.update(setting)
            model._prepare(training)
            path_key = repr(
                [getattr(model, name) for name in parameter_names if name not in self.path_parameters]
            )
            paths.setdefault(path_key, {})[index] = model
        probabilities: dict[int, Floats] = {}
        while paths:  # popping frees each path's state before the next is fitted
            path = paths.popitem()[1]
            models = list(path.values())
            with skip_sklearn_checks():
                models[0]._fit_path(models, training)
            probabilities.update(
                zip(path, models[0].compute_path_probabilities(models, test_values), strict=True)
            )
        return [probabilities[index] for index in range(len(settings))]


@contextmanager
def skip_sklearn_checks() -> Iterator[None]:
    """Skip scikit-learn's finiteness checks, and silence its convergence and class count warnings."""
    with config_context(assume_finite=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield
