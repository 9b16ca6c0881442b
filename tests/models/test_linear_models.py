from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_r import run_r
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from foldwise.models.base import TrainingSet
from foldwise.models.elastic_net import ElasticNet
from foldwise.models.linear import Logistic
from foldwise.models.linear_svm import LinearSVM


def make_dataset(n_rows, n_features, n_classes, seed=0):
    """Return correlated features on unequal scales, classes, unequal weights and test rows."""
    rng = np.random.default_rng(seed)
    classes = np.arange(n_rows) % n_classes
    values = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))
    values += rng.normal(0, 0.5, (n_classes, n_features))[classes]
    values = values * rng.uniform(0.5, 2, n_features) + 1
    return (
        values,
        classes,
        rng.uniform(0.5, 2, n_rows),
        values[:20] + rng.normal(size=values[:20].shape),
    )


@pytest.mark.parametrize("shape", [(40, 150, 2), (40, 150, 3), (200, 8, 2), (9000, 8, 4)])
@pytest.mark.parametrize("C", [0.01, 1, 5000])
def test_logistic_matches_the_newton_optimum(shape, C):
    values, classes, weights, test_values = make_dataset(*shape)
    expected = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12).fit(values, classes, weights)
    actual = Logistic(C=C, tol=1e-10, max_iter=10**4).fit(values, classes, weights)
    np.testing.assert_allclose(
        actual.predict_proba(test_values), expected.predict_proba(test_values), atol=2e-3
    )


@pytest.mark.parametrize("max_components", [1000, 0], ids=["coordinate descent", "L-BFGS"])
@given(st.integers(12, 80), st.integers(1, 100), st.integers(2, 4), st.integers(0, 999))
def test_logistic_default_grid_converges_near_the_optimum(
    max_components, n_rows, n_features, n_classes, seed
):
    values, classes, weights, _ = make_dataset(n_rows, n_features, n_classes, seed)
    values[:, -1] = values[:, 0]
    grid = Logistic().get_param_grid("default", n_rows, n_features)
    groups = np.arange(n_rows)
    with patch("foldwise.models.linear.MAX_COMPONENTS", max_components):
        actual = Logistic().compute_grid_probabilities(
            grid, TrainingSet(values, classes, weights, groups), values
        )
    for setting, probabilities in zip(grid, actual, strict=True):
        exact = LogisticRegression(solver="newton-cholesky", tol=1e-7, **setting).fit(
            values, classes, weights
        )
        np.testing.assert_allclose(probabilities, exact.predict_proba(values), atol=0.02)


def test_logistic_converges_on_badly_scaled_features():
    values, classes, weights, _ = make_dataset(300, 6, 3)
    values *= [1e5, 1e3, 1, 1, 1e-2, 0]
    exact = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(values, classes, weights)
    actual = Logistic().fit(values, classes, weights)
    np.testing.assert_allclose(actual.predict_proba(values), exact.predict_proba(values), atol=5e-3)


def test_logistic_agrees_with_nnet_without_decay():
    values, classes, _, test_values = make_dataset(300, 4, 3)
    script = """
        fit <- multinom(factor(y[[1]]) ~ ., x, trace = FALSE, reltol = 1e-12)
        result <- predict(fit, new, type = "probs")
    """
    expected = run_r(script, ["nnet"], x=values, y=classes, new=test_values)
    no_decay = Logistic().get_param_grid("caret", *values.shape)[-1]
    np.testing.assert_allclose(
        Logistic(**no_decay).fit(values, classes).predict_proba(test_values), expected, atol=1e-3
    )


@pytest.mark.parametrize("shape", [(60, 200, 2), (60, 200, 3), (300, 10, 4)])
def test_elastic_net_matches_glmnet_on_the_caret_grid(shape):
    values, classes, weights, test_values = make_dataset(*shape)
    script = """
        y <- factor(y[[1]]); x <- as.matrix(x); two <- nlevels(y) == 2
        net <- function(...) glmnet(x, y, if (two) "binomial" else "multinomial", weights = w[[1]], ...)
        grid <- expand.grid(alpha = c(0.1, 0.55, 1), lambda = net(alpha = 0.5, nlambda = 5)$lambda[2:4])
        result <- t(mapply(function(alpha, lambda) {
            fit <- net(alpha = alpha, lambda = lambda * c(8, 4, 2, 1), thresh = 1e-12, maxit = 1e7)
            p <- predict(fit, as.matrix(new), s = lambda, type = "response")
            c(lambda, if (two) 1 - p, p)
        }, grid$alpha, grid$lambda))
    """
    expected = run_r(script, ["glmnet"], x=values, y=classes, w=weights, new=test_values).to_numpy()
    for setting, row in zip(ElasticNet().get_param_grid("caret", *values.shape), expected, strict=True):
        model = ElasticNet(**setting).fit(values, classes, weights)
        assert model.lambda_ == pytest.approx(row[0])
        np.testing.assert_allclose(model.predict_proba(test_values).T.ravel(), row[1:], atol=2e-3)


@given(
    st.integers(0, 999),
    st.integers(6, 40),
    st.integers(1, 30),
    st.integers(2, 4),
    st.floats(0.05, 1),
    st.floats(1e-3, 1),
)
def test_elastic_net_satisfies_kkt_conditions(seed, n_rows, n_features, n_classes, l1_ratio, penalty):
    values, classes, _, _ = make_dataset(n_rows, n_features, n_classes, seed)
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    model = ElasticNet(l1_ratio, penalty, tol=1e-6).fit(values, classes)
    residuals = (np.eye(n_classes)[classes] - model.predict_proba(values)).T[-len(model.coef_) :]
    negative_gradient = residuals @ values / n_rows - model.lambda_ * (1 - l1_ratio) * model.coef_
    l1_penalty = model.lambda_ * l1_ratio
    subgradient = np.where(
        model.coef_ == 0,
        np.clip(negative_gradient, -l1_penalty, l1_penalty),
        l1_penalty * np.sign(model.coef_),
    )
    np.testing.assert_allclose(negative_gradient, subgradient, atol=2e-5)


def test_penalty_one_is_the_smallest_that_zeroes_all_coefficients():
    values, classes, _, _ = make_dataset(50, 20, 3)
    assert not ElasticNet(penalty=1.001).fit(values, classes).coef_.any()
    assert ElasticNet(penalty=0.99).fit(values, classes).coef_.any()


@pytest.mark.parametrize("shape", [(40, 100, 3), (600, 5, 2)])
def test_linear_svm_scores_are_proportional_to_unpenalized_intercept_scores(shape):
    values, classes, weights, test_values = make_dataset(*shape)
    # A large constant column takes the penalty off the intercept.
    reference = LinearSVC(C=0.1, intercept_scaling=300, dual=False, tol=1e-12, max_iter=10**5)
    expected = reference.fit(values, classes, weights).decision_function(test_values).ravel()
    model = LinearSVM(C=0.1).fit(values, classes, weights)
    scores = (test_values @ model.coef_.T + model.intercept_).ravel()
    np.testing.assert_allclose(
        scores * np.linalg.norm(expected) / np.linalg.norm(scores), expected, atol=0.05
    )
