"""A multi-layer perceptron: ReLU layers trained by Adam."""

from typing import ClassVar

import numpy as np
from sklearn.neural_network import MLPClassifier

from foldwise.core.parameters import NON_NEGATIVE, POSITIVE, POSITIVE_INTEGER, Constraint, define_estimator
from foldwise.models.base import GridStyle, Hyperparameters, Model, TrainingSet
from foldwise.models.export import from_mlp

LAYER_SIZES_RULE = Constraint(
    "a list of them",
    lambda value: isinstance(value, list | tuple) and all(map(POSITIVE_INTEGER.is_satisfied_by, value)),
)


@define_estimator
class MLP(Model):
    """scikit-learn's `MLPClassifier`, in single precision."""

    parameter_rules: ClassVar = {
        "hidden_layer_sizes": POSITIVE_INTEGER | LAYER_SIZES_RULE,
        "alpha": NON_NEGATIVE,
        "learning_rate_init": POSITIVE,
        "batch_size": POSITIVE_INTEGER,
        "max_iter": POSITIVE_INTEGER,
        "tol": NON_NEGATIVE,
    }

    hidden_layer_sizes: int | tuple[int, ...] | list[int] = 100
    alpha: float = 0.0001
    learning_rate_init: float = 0.001
    batch_size: int = 200
    max_iter: int = 200
    tol: float = 0.0001
    random_state: int | None = None

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            return [{"hidden_layer_sizes": n_units, "learning_rate_init": 0.01} for n_units in (1, 3, 5)]
        epochs = int(np.clip(400_000 // n_rows, 10, 200))
        fixed = {"hidden_layer_sizes": 64, "learning_rate_init": 0.003, "max_iter": epochs}
        return [fixed | {"alpha": alpha} for alpha in (1.0, 0.03)]

    def _fit(self, training: TrainingSet) -> None:
        parameters = self.get_params() | {"batch_size": min(self.batch_size, len(training.values))}
        solver = MLPClassifier(**parameters)
        solver.fit(
            training.values.astype(np.float32), training.classes, training.weights / training.weights.mean()
        )
        self.predictor_ = from_mlp(solver)
