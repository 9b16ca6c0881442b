"""Logistic regression, and the base classes of the linear models."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from foldwise.core.arrays import Floats
from foldwise.core.parameters import POSITIVE, POSITIVE_INTEGER, define_estimator
from foldwise.models.base import GridStyle, Hyperparameters, PathModel, TrainingSet
from foldwise.models.predictors.linear import LinearPredictor
from foldwise.models.solvers.coordinate_descent import fit_intercepts, run_coordinate_descent

MAX_COMPONENTS = 1000  # beyond this, computing the principal axes costs more time than it saves


class LinearModel(PathModel):
    predictor_: LinearPredictor

    @property
    def coef_(self) -> Floats:
        return self.predictor_.coef

    @property
    def intercept_(self) -> Floats:
        return self.predictor_.intercept


@define_estimator
class RidgeModel(LinearModel):
    """A linear model with an L2 penalty.

    Args:
        C: The inverse penalty strength.
        tol: The solver's convergence tolerance.
        max_iter: The maximum number of solver iterations.
        random_state: The seed, for subclasses that use one.
    """

    path_parameters = ("C",)
    parameter_rules: ClassVar = {"C": POSITIVE, "tol": POSITIVE, "max_iter": POSITIVE_INTEGER}

    C: float = 1.0
    tol: float = 0.0001
    max_iter: int = 1000
    random_state: int | None = None


class Logistic(RidgeModel):
    """Multinomial, with a ridge penalty. `C` is that of scikit-learn's `LogisticRegression`."""

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            # nnet's decay is 1 / 2C. Separable classes have no optimum at decay 0, so a tiny one stands in.
            return [{"C": 1 / (2 * decay)} for decay in (0.1, 1e-4, 1e-6)]
        return [{"C": C} for C in ((0.01, 0.1, 1.0, 10.0) if n_rows < 5000 else (0.01, 0.1, 1.0))]

    def _fit_path(self, models: list[Self], training: TrainingSet) -> None:
        # Each fit is warm-started from the previous one. Centring decouples the slopes from the intercept.
        centre = training.weights @ training.values / training.weights.sum()
        centred = training.values - centre
        models = sorted(models, key=lambda model: model.C)
        solve = (
            self._solve_by_coordinate_descent
            if min(centred.shape) <= MAX_COMPONENTS
            else self._solve_by_lbfgs
        )
        fits = solve([model.C for model in models], replace(training, values=centred))
        for model, (slopes, intercept) in zip(models, fits, strict=True):
            model.predictor_ = LinearPredictor(slopes, intercept - slopes @ centre)

    def _solve_by_coordinate_descent(
        self, C_values: list[float], training: TrainingSet
    ) -> Iterator[tuple[Floats, Floats]]:
        """Solve in the principal axes, where few cycles suffice. The L2 penalty is rotation-invariant."""
        total_weight = float(training.weights.sum())
        axes = _compute_principal_axes(training.values)
        design = np.vstack([axes @ training.values.T, np.ones(len(training.values))])
        weights = training.weights / total_weight
        targets, coef = fit_intercepts(training.classes, weights, len(design))
        for C in C_values:
            coef = run_coordinate_descent(
                design, targets, weights, 0.0, 1 / (C * total_weight), self.tol, self.max_iter, coef
            )
            yield coef[:, :-1] @ axes, coef[:, -1]

    def _solve_by_lbfgs(
        self, C_values: list[float], training: TrainingSet
    ) -> Iterator[tuple[Floats, Floats]]:
        solver = LogisticRegression(tol=self.tol, max_iter=self.max_iter, warm_start=True)
        for C in C_values:
            solver.set_params(C=C).fit(training.values, training.classes, training.weights)
            yield solver.coef_.copy(), solver.intercept_


def _compute_principal_axes(centred: Floats) -> Floats:
    """Return the principal axes, as orthonormal rows that span the rows of `centred`."""
    basis = np.linalg.qr(centred.T).Q if len(centred) < centred.shape[1] else np.eye(centred.shape[1])
    projected = centred @ basis
    return (basis @ np.linalg.eigh(projected.T @ projected).eigenvectors).T
