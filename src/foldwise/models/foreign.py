"""Any scikit-learn classifier, named by its import path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import has_fit_parameter

from foldwise.core.arrays import Floats
from foldwise.core.errors import FoldwiseError
from foldwise.core.moments import select_even_indices
from foldwise.core.parameters import define_estimator
from foldwise.models.base import Model, TrainingSet
from foldwise.models.export import export_predictor
from foldwise.models.predictors.base import Predictor
from foldwise.models.predictors.links import LOGIT_LINK
from foldwise.models.registry import import_class

EXPORT_CHECK_ROWS = 200


@define_estimator
class Foreign(Model):
    """Wraps a scikit-learn classifier. It can be saved if it exports to an equivalent `Predictor`.

    If the classifier lacks `predict_proba`, probabilities are a softmax of `decision_function`, or else
    one-hot predictions. If it lacks `sample_weight`, unequal weights are approximated by repeating rows.

    Args:
        path: The import path of the classifier's class.
        parameters: Keyword arguments for its constructor.
        random_state: Passed to the classifier if it takes one and `parameters` does not set it.

    Attributes:
        estimator_: The fitted classifier.
        predictor_: The exported predictor, or this model itself if there is no equivalent one.
    """

    path: str
    parameters: dict[str, Any] | None = None
    random_state: int | None = None

    def check_parameters(self) -> None:
        self._build_estimator()

    def _build_estimator(self) -> Any:
        try:
            estimator_class = import_class(self.path)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise FoldwiseError(
                f"The model {self.path!r} cannot be imported: {error}.\n"
                "Give a full path, such as sklearn.linear_model.RidgeClassifier, and install its package."
            ) from error
        not_classifier_error = FoldwiseError(
            f"{self.path!r} is not a scikit-learn classifier. Name a classifier's class."
        )
        # Checked before the call, so that a config cannot run an arbitrary function.
        if not (isinstance(estimator_class, type) and issubclass(estimator_class, BaseEstimator)):
            raise not_classifier_error
        parameters = self.parameters or {}
        with self._wrap_errors("be built"):
            estimator = estimator_class(**parameters)
        if not is_classifier(estimator):
            raise not_classifier_error
        if "random_state" in estimator.get_params(deep=False) and "random_state" not in parameters:
            estimator.set_params(random_state=self.random_state)
        return estimator

    @contextmanager
    def _wrap_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError) as error:
            raise FoldwiseError(
                f"The model {self.path!r} could not {action}: {error}\n"
                f"Check its parameters: {self.parameters or {}}."
            ) from error

    def _fit(self, training: TrainingSet) -> None:
        self.estimator_ = self._build_estimator()
        values = training.values
        classes = training.classes
        weights = training.weights
        with self._wrap_errors("be fitted"):
            if (weights == 1).all():
                self.estimator_.fit(values, classes)
            elif has_fit_parameter(self.estimator_, "sample_weight"):
                self.estimator_.fit(values, classes, sample_weight=weights)
            else:
                # Rounding the cumulative sum preserves the class priors; rounding each weight would not.
                order = np.argsort(classes, kind="stable")
                repeat_counts = np.maximum(weights[order] / max(weights.min(), weights.mean() / 10), 1)
                rows = np.sort(order.repeat(np.diff(repeat_counts.cumsum().round(), prepend=0).astype(int)))
                training = training.take(rows)
                self.estimator_.fit(training.values, training.classes)
        self.predictor_ = self._export_predictor(training) or self

    def _export_predictor(self, training: TrainingSet) -> Predictor | None:
        predictor = export_predictor(self.estimator_, training)
        rows = training.values[select_even_indices(len(training.values), EXPORT_CHECK_ROWS)]
        if predictor is None:
            return None
        probabilities = predictor.compute_probabilities(rows)
        if probabilities.shape[1] != training.n_classes:
            return None
        return (
            predictor
            if np.allclose(probabilities, self._compute_estimator_probabilities(rows), atol=1e-5)
            else None
        )

    def compute_probabilities(self, values: Floats) -> Floats:
        if self.predictor_ is self:
            return self._compute_estimator_probabilities(values)
        return super().compute_probabilities(values)

    def _compute_estimator_probabilities(self, values: Floats) -> Floats:
        with self._wrap_errors("predict"):
            if hasattr(self.estimator_, "predict_proba"):
                return np.asarray(self.estimator_.predict_proba(values), dtype=float)
            is_one_vs_one = getattr(self.estimator_, "decision_function_shape", None) == "ovo"
            if hasattr(self.estimator_, "decision_function") and not is_one_vs_one:
                return LOGIT_LINK.inverse(self.estimator_.decision_function(values).reshape(len(values), -1))
            return np.eye(len(self.classes_))[self.estimator_.predict(values)]
