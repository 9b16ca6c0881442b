"""QFPI-VNC and its two component classifiers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import neighbors

from foldwise.models.linear_svm import LinearSVM
from foldwise.models.nearest_centroid import NearestCentroid
from foldwise.models.qfpi_vnc import QfpiVnc
from foldwise.models.svm_centroid import CentroidSVM

CLASS_PRIORS = {2: [0.8, 0.2], 3: [0.6, 0.3, 0.1]}
parametrize_class_counts = pytest.mark.parametrize("n_classes", CLASS_PRIORS)


def make_dataset(n_rows, n_classes, seed=0, n_columns=8):
    """Class k has mean 1.5 in column k."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(n_classes, n_rows, p=CLASS_PRIORS[n_classes])
    return rng.normal(size=(n_rows, n_columns)) + 1.5 * np.eye(n_columns)[classes], classes


@parametrize_class_counts
def test_nearest_centroid_matches_sklearn(n_classes):
    training = make_dataset(200, n_classes)
    test_values = make_dataset(300, n_classes, seed=1)[0]
    expected = neighbors.NearestCentroid().fit(*training).predict(test_values)
    assert_array_equal(NearestCentroid().fit(*training).predict(test_values), expected)


@parametrize_class_counts
@pytest.mark.parametrize("copies", [1, 5])
def test_centroid_probabilities_match_the_posterior_with_repeated_features(n_classes, copies):
    values, classes = make_dataset(5000, n_classes)
    test_values = make_dataset(300, n_classes, seed=1)[0]
    model = NearestCentroid(priors=True).fit(np.tile(values, copies), classes)
    expected = softmax(1.5 * test_values[:, :n_classes] + np.log(CLASS_PRIORS[n_classes]), axis=1)
    assert np.abs(model.predict_proba(np.tile(test_values, copies)) - expected).mean() < 0.015


def test_centroids_have_low_confidence_on_noise_with_duplicate_rows():
    rng = np.random.default_rng(0)
    copies = np.tile(np.arange(40), 3)
    model = NearestCentroid().fit(rng.normal(size=(40, 500))[copies], copies % 2, groups=copies)
    assert model.predict_proba(rng.normal(size=(100, 500))).max(axis=1).mean() < 0.65


def test_sample_weight_moves_a_centroid():
    model = NearestCentroid().fit([[0], [4], [9], [11]], [0, 0, 1, 1], sample_weight=[1, 3, 1, 1])
    assert model.predict([[6.4], [6.6]]).tolist() == [0, 1]  # the centroids are 3 and 10


@parametrize_class_counts
def test_centroid_weight_interpolates_between_svm_and_centroids(n_classes):
    training = make_dataset(200, n_classes)
    test_values = make_dataset(50, n_classes, seed=1)[0]
    svm_probabilities, centroid_probabilities = (
        model.fit(*training).predict_proba(test_values) for model in (LinearSVM(), NearestCentroid(True))
    )
    for weight in (0, 0.3, 1):
        expected = softmax(
            (1 - weight) * np.log(svm_probabilities) + weight * np.log(centroid_probabilities), axis=1
        )
        assert_allclose(
            CentroidSVM(centroid_weight=weight).fit(*training).predict_proba(test_values), expected
        )


def test_qfpi_vnc_with_all_stages_disabled_matches_linear_svm():
    values, classes = make_dataset(200, 3, n_columns=30)
    model = QfpiVnc(filter_outliers=False, n_features=None, centroid_weight=0).fit(values, classes)
    assert_allclose(model.predict_proba(values), LinearSVM().fit(values, classes).predict_proba(values))


def test_only_selected_features_have_nonzero_coefficients():
    values, classes = make_dataset(400, 3, n_columns=40)
    model = QfpiVnc(n_features=3, random_state=0).fit(values[:, ::-1], classes)
    assert (
        model.selected_features_.tolist() == np.flatnonzero(model.coef_.any(axis=0)).tolist() == [37, 38, 39]
    )


@pytest.fixture(scope="module")
def contaminated_fit():
    """A model fitted with outlier filtering, and its training data, in which 20 rows are gross outliers."""
    values, classes = make_dataset(600, 2)
    values[np.flatnonzero(classes == 0)[:20], 1] += 200
    return QfpiVnc(filter_outliers=True, random_state=0).fit(values, classes), values, classes


def test_outlier_filter_improves_accuracy_under_gross_errors(contaminated_fit):
    filtered, values, classes = contaminated_fit
    unfiltered = QfpiVnc(filter_outliers=False, random_state=0).fit(values, classes)
    test_set = make_dataset(1000, 2, seed=1)
    assert 20 <= filtered.n_outliers_ <= 23
    assert filtered.score(*test_set) > unfiltered.score(*test_set) + 0.03


def test_outliers_are_still_scored(contaminated_fit):
    filtered, values, _ = contaminated_fit
    assert np.isfinite(filtered.predict_proba(values)).all(axis=1).sum() == 600
