"""The base class and parameter handling of forests and boosting."""

from typing import Self

import numpy as np
from msgspec.structs import replace

from foldwise.core.arrays import Floats
from foldwise.core.parameters import FRACTION, NONE, POSITIVE_INTEGER, make_choice_constraint
from foldwise.models.base import PathModel, TrainingSet
from foldwise.models.predictors.trees import TreePredictor

MAX_FEATURES_RULE = POSITIVE_INTEGER | FRACTION | make_choice_constraint("sqrt", "log2") | NONE


def resolve_max_features(max_features: float | str | None, n_features: int) -> int:
    """Interpret `max_features` as scikit-learn does: a count, a fraction, "sqrt", "log2", or None for all."""
    if isinstance(max_features, str):
        return max(1, int({"sqrt": np.sqrt, "log2": np.log2}[max_features](n_features)))
    return resolve_count(max_features, n_features)


def resolve_count(count_or_fraction: float | None, total: int) -> int:
    """Convert a count, a fraction of `total`, or None for all, into a count from 1 to `total`."""
    if count_or_fraction is None:
        return total
    count = (
        count_or_fraction
        if isinstance(count_or_fraction, int | np.integer)
        else count_or_fraction * total + 1e-9
    )
    return int(min(total, max(1, count)))


class TreeModel(PathModel):
    """A sum of trees. A smaller ensemble is a prefix of a larger one, so all `n_estimators` share a fit."""

    path_parameters = ("n_estimators",)
    n_estimators: int
    predictor_: TreePredictor

    def grow_trees(self, n_estimators: int, training: TrainingSet) -> TreePredictor:
        raise NotImplementedError

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        max_estimators = max(model.n_estimators for model in models)
        trees = self.grow_trees(max_estimators, training)
        trees_per_round = (len(trees.nodes.starts) - 1) // max_estimators
        for model in models:
            model.predictor_ = replace(
                trees, nodes=trees.nodes.take_first_trees(trees_per_round * model.n_estimators)
            )

    def compute_path_probabilities(self, models: list[Self], values: Floats) -> list[Floats]:
        tree_counts = [len(model.predictor_.nodes.starts) - 1 for model in models]
        largest = models[tree_counts.index(max(tree_counts))].predictor_
        return [largest.link.inverse(scores) for scores in largest.compute_staged_scores(values, tree_counts)]
