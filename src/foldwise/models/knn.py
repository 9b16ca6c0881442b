"""The k-nearest-neighbours classifier."""

from typing import ClassVar, Self

from foldwise.core.arrays import Floats
from foldwise.core.parameters import POSITIVE_INTEGER, define_estimator, make_choice_constraint
from foldwise.models.base import GridStyle, Hyperparameters, PathModel, TrainingSet
from foldwise.models.predictors.kernel import NeighborsPredictor


@define_estimator
class NearestNeighbours(PathModel):
    """Euclidean neighbours vote by sample weight. The fitted model stores the training rows.

    Args:
        n_neighbors: The number of neighbours.
        weights: "uniform", or "distance" to divide each vote by its distance.
        random_state: Unused, since the fit is deterministic.
    """

    path_parameters = ("n_neighbors", "weights")
    parameter_rules: ClassVar = {
        "n_neighbors": POSITIVE_INTEGER,
        "weights": make_choice_constraint("uniform", "distance"),
    }

    n_neighbors: int = 5
    weights: str = "uniform"
    random_state: int | None = None

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            return [{"n_neighbors": count} for count in (9, 7, 5)]
        counts = [count for count in (101, 45, 21, 9, 5, 3) if count <= max(3, 2 * n_rows**0.5)]
        return [{"n_neighbors": count} for count in counts]

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        rows = training.values, training.classes, training.weights
        for model in models:
            model.predictor_ = NeighborsPredictor(*rows, model.n_neighbors, model.weights == "distance")

    def compute_path_probabilities(self, models: list[Self], values: Floats) -> list[Floats]:
        path_scores = self.predictor_.compute_path_scores(values, [model.predictor_ for model in models])
        return [self.predictor_.link.inverse(scores) for scores in path_scores]
