import numpy as np
import pytest
from reference_r import run_r
from sklearn.datasets import make_circles
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from foldwise.models.linear_svm import LinearSVM
from foldwise.models.svm import RadialSVM


def make_dataset(n_rows, n_features, shift, seed):
    classes = np.arange(n_rows) % 3
    values = np.random.default_rng(seed).normal(size=(n_rows, n_features))
    values[np.arange(n_rows), classes] += shift
    return values, classes


@pytest.mark.parametrize("C", [0.1, 1, 30])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_pairwise_log_odds_are_linear_in_libsvm_scores(C, n_classes):
    values, classes = make_dataset(120, 5, 1.5, seed=0)
    test_values = make_dataset(50, 5, 1.5, seed=1)[0]
    classes = classes % n_classes
    weights = 1 + np.arange(120) % 4 / 2
    reference = SVC(C=C, gamma=0.2, decision_function_shape="ovo").fit(values, classes, weights)
    expected = (
        reference.decision_function(test_values).T
        if n_classes > 2
        else [-reference.decision_function(test_values)]
    )
    predictor = RadialSVM(C, 0.2).fit(values, classes, weights).predictor_
    actual = predictor.linear.compute_scores(rbf_kernel(test_values, predictor.rows, gamma=0.2)).T
    for pair_scores, expected_scores in zip(actual, expected, strict=True):
        assert np.corrcoef(pair_scores, expected_scores)[0, 1] > 0.9999


def test_sigest_gamma_matches_kernlab():
    values, classes = make_dataset(200, 10, 1, seed=0)
    script = "set.seed(1); result <- mean(sigest(as.matrix(x), frac = 200, scaled = FALSE)[-2])"
    expected = run_r(script, ["kernlab"], x=values).iloc[0, 0]
    assert RadialSVM(gamma="sigest").fit(values, classes).predictor_.gamma == pytest.approx(
        expected, rel=0.02
    )


@pytest.mark.parametrize(
    "model", [RadialSVM(), RadialSVM(exact_rows=100, n_components=40, random_state=0), LinearSVM()]
)
def test_log_loss_is_near_the_bayes_optimum(model):
    test_values, test_classes = make_dataset(3000, 4, 1.5, seed=1)
    odds = np.exp(1.5 * test_values[:, :3])
    bayes_loss = log_loss(test_classes, odds / odds.sum(axis=1, keepdims=True))
    assert (
        log_loss(test_classes, model.fit(*make_dataset(600, 4, 1.5, seed=0)).predict_proba(test_values))
        < bayes_loss + 0.06
    )


@pytest.mark.parametrize("model", [RadialSVM(C=10), LinearSVM()])
@pytest.mark.parametrize("copies", [1, 3])
def test_overfitted_noise_gives_low_confidence(model, copies):
    values, classes = make_dataset(90, 200, 0, seed=0)
    rows = np.arange(90).repeat(copies)
    test_values, test_classes = make_dataset(600, 200, 0, seed=1)
    model.fit(values[rows], classes[rows], groups=rows)
    assert log_loss(test_classes, model.predict_proba(test_values)) < np.log(3) + 0.05


@pytest.fixture(scope="module")
def nystroem_fit():
    """A model fitted on the first 3,000 rows, which exceeds `exact_rows`, and all 3,500 rows."""
    values, classes = make_circles(3500, noise=0.1, factor=0.5, random_state=0)
    return RadialSVM(random_state=0).fit(values[:3000], classes[:3000]), values, classes


def test_nystroem_approximation_stores_only_its_landmarks(nystroem_fit):
    model, _, _ = nystroem_fit
    assert len(model.predictor_.rows) == model.n_components


def test_nystroem_approximation_matches_the_exact_nonlinear_boundary(nystroem_fit):
    model, values, classes = nystroem_fit
    exact = SVC().fit(values[:3000], classes[:3000])
    assert (model.predict(values[3000:]) == exact.predict(values[3000:])).mean() > 0.98
