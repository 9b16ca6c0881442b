"""XGBoost (Chen and Guestrin 2016)."""

from typing import ClassVar

import numpy as np
import xgboost

from foldwise.core.parameters import (
    FRACTION,
    NON_NEGATIVE,
    POSITIVE_INTEGER,
    define_estimator,
    make_integer_constraint,
)
from foldwise.models.base import GridStyle, Hyperparameters, TrainingSet
from foldwise.models.export import center_thresholds, from_booster
from foldwise.models.predictors.trees import TreePredictor
from foldwise.models.trees import TreeModel


@define_estimator
class XGBoost(TreeModel):
    """The parameters and defaults are `XGBClassifier`'s, except for a smaller `max_bin`."""

    parameter_rules: ClassVar = {
        "n_estimators": POSITIVE_INTEGER,
        "max_depth": POSITIVE_INTEGER,
        "learning_rate": FRACTION,
        "subsample": FRACTION,
        "colsample_bytree": FRACTION,
        "min_child_weight": NON_NEGATIVE,
        "gamma": NON_NEGATIVE,
        "reg_alpha": NON_NEGATIVE,
        "reg_lambda": NON_NEGATIVE,
        "max_bin": make_integer_constraint(2, 65536),
    }

    n_estimators: int = 100
    max_depth: int = 6
    learning_rate: float = 0.3
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    min_child_weight: float = 1.0
    gamma: float = 0.0
    reg_alpha: float = 0.0
    reg_lambda: float = 1.0
    max_bin: int = 32
    random_state: int | None = None

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            return [
                {"n_estimators": rounds, "max_depth": depth, "learning_rate": rate}
                | {"colsample_bytree": column_fraction, "subsample": row_fraction}
                for rounds in (50, 100, 150)
                for depth in (1, 2, 3)
                for rate in (0.3, 0.4)
                for column_fraction in (0.6, 0.8)
                for row_fraction in (0.5, 0.75, 1.0)
            ]
        depths: tuple[int, ...]
        if n_rows < 1000:
            fixed = {"learning_rate": 0.1, "subsample": 0.8, "colsample_bytree": 0.3, "min_child_weight": 0.3}
            depths = (2,)
        else:
            fixed = {"min_child_weight": 5.0}
            depths = (2, 5)
        return [
            fixed | {"max_depth": depth, "n_estimators": rounds}
            for depth in depths
            for rounds in (25, 50, 100)
        ]

    def grow_trees(self, n_estimators: int, training: TrainingSet) -> TreePredictor:
        parameters = {name: getattr(self, name) for name in self.parameter_rules if name != "n_estimators"}
        parameters |= {"nthread": 1, "seed": int(np.random.default_rng(self.random_state).integers(2**31))}
        if training.n_classes > 2:
            parameters |= {"objective": "multi:softprob", "num_class": training.n_classes}
        else:
            parameters |= {"objective": "binary:logistic"}
        matrix = xgboost.QuantileDMatrix(
            training.values, training.classes, weight=training.weights, max_bin=self.max_bin, nthread=1
        )
        return center_thresholds(
            from_booster(xgboost.train(parameters, matrix, n_estimators)), training.values
        )
