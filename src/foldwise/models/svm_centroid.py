"""A linear support vector machine blended with a nearest-centroid classifier."""

from typing import ClassVar, Self

from foldwise.core.parameters import make_number_constraint
from foldwise.models.base import TrainingSet
from foldwise.models.linear_svm import LinearSVM
from foldwise.models.nearest_centroid import NearestCentroid
from foldwise.models.predictors.linear import LinearPredictor


class CentroidSVM(LinearSVM):
    """A weighted mean of two linear models' log-odds, which is still one hyperplane per class.

    Args:
        centroid_weight: From 0 (`LinearSVM`) to 1 (`NearestCentroid`). See `RidgeModel` for other parameters.
    """

    parameter_rules: ClassVar = LinearSVM.parameter_rules | {
        "centroid_weight": make_number_constraint("a number from 0 to 1", lambda value: 0 <= value <= 1)
    }

    def __init__(
        self,
        C: float = 1.0,
        centroid_weight: float = 0.5,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: int | None = None,
    ) -> None:
        super().__init__(C, tol, max_iter, random_state)
        self.centroid_weight = centroid_weight

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        super()._fit_path(models, training)
        # The SVM's scores include the class priors. Omitting them here would bias the mean towards rare
        # classes.
        centroid_model = NearestCentroid(priors=True).fit_validated(training)
        for model in models:
            weight = model.centroid_weight
            model.predictor_ = LinearPredictor(
                (1 - weight) * model.coef_ + weight * centroid_model.coef_,
                (1 - weight) * model.intercept_ + weight * centroid_model.intercept_,
            )
