"""Naive Bayes, k-nearest neighbours, the MLP and XGBoost, compared with reference implementations."""

import numpy as np
import pytest
from reference_r import run_r
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from xgboost import XGBClassifier

from foldwise.models import naive_bayes
from foldwise.models.base import TrainingSet
from foldwise.models.knn import NearestNeighbours
from foldwise.models.mlp import MLP
from foldwise.models.naive_bayes import NaiveBayes
from foldwise.models.xgb import XGBoost


def make_dataset(n_rows, n_classes=3):
    values, classes = make_classification(
        n_rows + 300, 5, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0
    )
    return scale(values[:n_rows]), classes[:n_rows], scale(values[n_rows:]), classes[n_rows:]


def test_gaussian_naive_bayes_matches_sklearn():
    values, classes, test_values, _ = make_dataset(90)
    weights = 1.0 + np.arange(90) % 4
    expected = GaussianNB().fit(values, classes, weights).predict_proba(test_values)
    actual = NaiveBayes(var_smoothing=1e-9).fit(values, classes, weights).predict_proba(test_values)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_kernel_naive_bayes_matches_r():
    values, classes, test_values, _ = make_dataset(90)
    script = """
        joint <- sapply(split(x, y[[1]]), function(class_rows) apply(new, 1, function(row)
            nrow(class_rows) * prod(mapply(
                function(column, value) mean(dnorm(value, column, bw.nrd0(column))), class_rows, row))))
        result <- joint / rowSums(joint)
    """
    expected = run_r(script, x=values, y=classes, new=test_values[:30])
    actual = NaiveBayes(kernel=True, var_smoothing=1e-9).fit(values, classes).predict_proba(test_values[:30])
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_quantile_kernels_approximate_a_large_class(monkeypatch):
    values, classes, test_values, _ = make_dataset(1500)
    approximate = NaiveBayes(kernel=True).fit(values, classes).predict_proba(test_values)
    monkeypatch.setattr(naive_bayes, "MAX_KERNELS", 1500)
    assert (
        0
        < np.abs(NaiveBayes(kernel=True).fit(values, classes).predict_proba(test_values) - approximate).mean()
        < 0.01
    )


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_matches_sklearn(weights):
    values, classes, test_values, _ = make_dataset(200)
    expected = KNeighborsClassifier(7, weights=weights).fit(values, classes).predict_proba(test_values)
    np.testing.assert_allclose(
        NearestNeighbours(7, weights).fit(values, classes).predict_proba(test_values), expected, atol=1e-5
    )


@pytest.fixture(scope="module")
def tied_neighbors():
    """A training set with many duplicate rows, and its grid probabilities for 5 and 45 neighbours."""
    values = np.random.default_rng(0).integers(2, size=(600, 2)).astype(float)
    classes = np.arange(600) // 300
    training = TrainingSet(values, classes, np.ones(600), np.arange(600))
    settings = [{"n_neighbors": 5}, {"n_neighbors": 45}]
    return training, NearestNeighbours().compute_grid_probabilities(settings, training, values)


def test_neighbor_tie_breaking_is_independent_of_the_grid(tied_neighbors):
    training, (probabilities, _) = tied_neighbors
    expected = NearestNeighbours(5).fit(training.values, training.classes).predict_proba(training.values)
    np.testing.assert_array_equal(probabilities, expected)


def test_neighbor_tie_breaking_favors_no_class(tied_neighbors):
    _, (_, probabilities) = tied_neighbors
    assert probabilities[:, 0].mean() == pytest.approx(0.5, abs=0.15)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("n_classes", "layers", "alpha"), [(2, 50, 1e-4), (3, (30, 30), 1e-4), (3, 50, 3.0)])
def test_mlp_log_loss_matches_sklearn(n_classes, layers, alpha):
    values, classes, test_values, test_classes = make_dataset(1000, n_classes)
    parameters = {"hidden_layer_sizes": layers, "alpha": alpha, "max_iter": 150, "random_state": 0}
    actual, expected = (
        log_loss(test_classes, model_class(**parameters).fit(values, classes).predict_proba(test_values))
        for model_class in (MLP, MLPClassifier)
    )
    assert actual == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_xgboost_matches_xgbclassifier(n_classes):
    values, classes, test_values, _ = make_dataset(200, n_classes)
    weights = 1.0 + classes
    parameters = {"n_estimators": 20, "max_depth": 300, "max_bin": 32}
    reference = XGBClassifier(n_jobs=1, **parameters).fit(values, classes, sample_weight=weights)
    model = XGBoost(**parameters).fit(values, classes, weights)
    np.testing.assert_allclose(model.predict_proba(values), reference.predict_proba(values), atol=1e-6)
    # Test rows may fall between XGBoost's threshold, which is a training value, and the midpoint below it.
    assert np.abs(model.predict_proba(test_values) - reference.predict_proba(test_values)).mean() < 0.02
