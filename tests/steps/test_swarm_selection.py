import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from foldwise.core.errors import FoldwiseError
from foldwise.core.folds import assign_stratified_group_folds
from foldwise.steps.swarm_selection import SwarmSelector, compute_neighbor_errors


def make_xor_data(n_rows=120, n_features=20):
    """Return data whose class depends only on the interaction of the first two columns."""
    values = np.random.default_rng(0).normal(size=(n_rows, n_features))
    values[:, :2] += np.sign(values[:, :2])
    return values, (values[:, 0] * values[:, 1] > 0).astype(int)


@given(seed=st.integers(0, 999), n_rows=st.integers(6, 40), n_features=st.integers(2, 12))
def test_neighbor_errors_match_sklearn(seed, n_rows, n_features):
    rng = np.random.default_rng(seed)
    values, classes = rng.normal(size=(n_rows, n_features)), rng.integers(3, size=n_rows)
    folds, subsets = np.arange(n_rows) % 3, rng.random((2, n_features)) < 0.5
    subsets[:, :2] = True
    knn, split = KNeighborsClassifier(1), PredefinedSplit(folds)
    expected = [
        (cross_val_predict(knn, values[:, support], classes, cv=split) != classes).mean()
        for support in subsets
    ]
    np.testing.assert_allclose(compute_neighbor_errors(values, classes, folds, subsets), expected)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(2, 10))
def test_folds_keep_groups_intact_and_stratify_classes(class_of_group, n_folds):
    groups = np.repeat(np.arange(len(class_of_group)), 2)
    classes = np.array(class_of_group)[groups]
    folds = assign_stratified_group_folds(classes, 7 * groups, n_folds, np.random.default_rng(0))
    assert (folds[::2] == folds[1::2]).all()
    for code in set(class_of_group):
        assert np.ptp(np.bincount(folds[::2][classes[::2] == code], minlength=n_folds)) <= 1


def test_finds_an_interaction_and_reports_equation_20():
    values, classes = make_xor_data()
    selector = SwarmSelector(random_state=0).fit(values, classes)
    support, curve = selector.get_support(), selector.curves_["best fitness"]
    assert support[:2].all()
    assert support.sum() <= 6
    assert curve[-1] == pytest.approx(0.01 * support.mean())  # zero error leaves only the penalty
    assert curve[0] > curve[-1]
    np.testing.assert_array_equal(selector.transform(values), values[:, support])


def test_replicates_of_a_group_are_not_neighbors():
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(60), 4)
    values, classes = rng.normal(size=(60, 10))[groups], groups % 2
    selector = SwarmSelector(budget=20, random_state=0)
    assert selector.fit(values, classes).curves_["best fitness"][-1] < 0.02
    assert selector.fit(values, classes, groups).curves_["best fitness"][-1] > 0.25


def test_selection_is_deterministic_and_invariant_to_units():
    values, classes = make_xor_data()
    selector = SwarmSelector(budget=90, random_state=3).fit(values, classes)
    rescaled = SwarmSelector(budget=90, random_state=3).fit(1e6 + values * 2.0 ** np.arange(20), classes)
    np.testing.assert_array_equal(selector.get_support(), rescaled.get_support())


@pytest.mark.parametrize("n_features", [1, 3])
def test_selects_one_feature_when_none_is_informative(n_features):
    selector = SwarmSelector(budget=60, charge=1, random_state=0).fit(np.ones((4, n_features)), [0, 0, 0, 1])
    assert selector.get_support().sum() == 1


def test_memory_is_not_quadratic_in_row_count():
    values, classes = make_xor_data(n_rows=30_000, n_features=4)
    tracemalloc.start()
    support = SwarmSelector(budget=40, random_state=0).fit(values, classes).get_support()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert support[:2].all()
    assert peak < 30e6


def test_rejects_single_group():
    values, classes = make_xor_data()
    with pytest.raises(FoldwiseError, match="two or more groups"):
        SwarmSelector().fit(values, classes, groups=np.zeros(len(values)))


def test_rejects_charge_above_one():
    values, classes = make_xor_data()
    with pytest.raises(FoldwiseError, match="charge"):
        SwarmSelector(charge=2).fit(values, classes)


def test_passes_sklearn_estimator_checks():
    check_estimator(SwarmSelector(budget=8), on_skip=None)
