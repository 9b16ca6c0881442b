"""Logistic regression with glmnet's elastic-net penalty (Friedman, Hastie and Tibshirani 2010)."""

from dataclasses import field
from typing import ClassVar, Self

import numpy as np

from foldwise.core.parameters import POSITIVE, POSITIVE_INTEGER, define_estimator, make_number_constraint
from foldwise.models.base import GridStyle, Hyperparameters, TrainingSet
from foldwise.models.linear import LinearModel
from foldwise.models.predictors.linear import LinearPredictor
from foldwise.models.solvers.coordinate_descent import fit_intercepts, run_coordinate_descent

# No finite penalty zeroes pure ridge coefficients, so lambda_max uses this ratio, as in glmnet.
MIN_L1_RATIO = 1e-3


@define_estimator
class ElasticNet(LinearModel):
    """Logistic regression with an elastic-net penalty on standardised features.

    Args:
        l1_ratio: glmnet's alpha: 0 for ridge, 1 for lasso.
        penalty: glmnet's lambda, as a fraction of the smallest lambda that zeroes all coefficients.
        tol: The solver's convergence tolerance.
        max_iter: The maximum number of solver cycles.
        random_state: Unused, since the fit is deterministic.

    Attributes:
        lambda_: The absolute penalty strength.
    """

    path_parameters = ("penalty",)
    parameter_rules: ClassVar = {
        "l1_ratio": make_number_constraint("a number from 0 to 1", lambda value: 0 <= value <= 1),
        "penalty": POSITIVE,
        "tol": POSITIVE,
        "max_iter": POSITIVE_INTEGER,
    }

    l1_ratio: float = 0.5
    penalty: float = 0.03
    tol: float = 0.0001
    max_iter: int = 1000
    random_state: int | None = None

    lambda_: float = field(init=False)

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            # The inner three of a five-step path at alpha 0.5; the same lambdas serve every alpha.
            lambda_min_ratio = 0.01 if n_rows < n_features else 1e-4
            steps = [lambda_min_ratio ** (step / 4) for step in (1, 2, 3)]
            return [
                {"l1_ratio": ratio, "penalty": step * ratio / 0.5}
                for step in steps
                for ratio in (0.1, 0.55, 1.0)
            ]
        if n_rows >= 5000:
            return [{"l1_ratio": 0.9, "penalty": penalty} for penalty in (0.03, 0.01, 0.003)]
        return [
            {"l1_ratio": ratio, "penalty": penalty}
            for penalty in (0.3, 0.1, 0.03, 0.01)
            for ratio in (0.7, 0.2)
        ]

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        weights = training.weights / training.weights.sum()
        centre = weights @ training.values
        design = np.ones((len(centre) + 1, len(weights)))
        columns = np.subtract(training.values.T, centre[:, None], out=design[:-1])
        scale = np.sqrt(np.einsum("pn,pn,n->p", columns, columns, weights))
        scale[np.ptp(columns, axis=1) == 0] = np.inf
        columns /= scale[:, None]
        targets, coef = fit_intercepts(training.classes, weights, len(design))
        max_gradient = np.abs((targets - (targets @ weights)[:, None]) * weights @ columns.T).max()
        lambda_max = max_gradient / max(self.l1_ratio, MIN_L1_RATIO)
        for model in sorted(models, key=lambda model: -model.penalty):
            model.lambda_ = strength = lambda_max * model.penalty
            l1_penalty = strength * self.l1_ratio
            l2_penalty = strength * (1 - self.l1_ratio)
            coef = run_coordinate_descent(
                design, targets, weights, l1_penalty, l2_penalty, self.tol, self.max_iter, coef
            )
            slopes = coef[:, :-1] / scale
            model.predictor_ = LinearPredictor(slopes, coef[:, -1] - slopes @ centre)
