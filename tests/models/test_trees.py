import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from reference_r import run_r
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from foldwise.models import forests
from foldwise.models.forests import DecisionTree, ExtraTrees, RandomForest
from foldwise.models.gbm import GradientBoosting
from foldwise.models.solvers.bins import bin_features


def make_dataset(n_rows, n_classes):
    values, classes = make_classification(
        n_rows, 8, n_informative=5, n_classes=n_classes, flip_y=0.1, random_state=0
    )
    values[:, 0] = values[:, 0] > 0.5
    return values, classes, np.random.default_rng(0).uniform(0.5, 2, n_rows)


@given(
    arrays(float, st.tuples(st.integers(1, 60), st.just(2)), elements=st.floats(-1e9, 1e9)),
    st.integers(2, 20),
)
def test_bins_are_ordered_and_contain_their_values(values, max_bins):
    for column, codes, bin_minima, bin_maxima in zip(values.T, *bin_features(values, max_bins), strict=True):
        n_bins = codes.max() + 1
        assert len(set(codes)) == n_bins <= max_bins
        assert ((bin_minima[codes] <= column) & (column <= bin_maxima[codes])).all()
        assert (bin_maxima[: n_bins - 1] < bin_minima[1:n_bins]).all()
        if len(set(column)) <= max_bins:
            assert n_bins == len(set(column))


@pytest.mark.parametrize("frequent_value", [-9, 0, 9])
def test_frequent_value_leaves_bins_for_other_values(frequent_value):
    column = np.append(np.full(5000, frequent_value), np.random.default_rng(0).normal(size=1000))
    codes = bin_features(column[:, None], 32)[0][0]
    assert len(set(codes[5000:])) >= 5
    assert (codes == codes[0]).sum() == 5000


@pytest.mark.parametrize("limits", [{"max_depth": 3}, {"min_samples_leaf": 12}])
def test_decision_tree_matches_sklearn(limits):
    values, classes, weights = make_dataset(250, 3)
    expected = DecisionTreeClassifier(random_state=0, **limits).fit(values, classes, weights)
    actual = DecisionTree(random_state=0, **limits).fit(values, classes, weights)
    np.testing.assert_allclose(actual.predict_proba(values), expected.predict_proba(values))
    thresholds = actual.predictor_.nodes.number[actual.predictor_.nodes.feature >= 0]
    np.testing.assert_allclose(
        np.sort(thresholds), np.sort(expected.tree_.threshold[expected.tree_.feature >= 0]), atol=1e-5
    )


@pytest.mark.parametrize("model_class", [DecisionTree, ExtraTrees])
@given(
    arrays(float, (20, 3), elements=st.sampled_from([-1e300, 0, 1, np.nextafter(1, 2), 2])),
    st.integers(0, 99),
)
def test_fully_grown_trees_predict_class_frequencies_of_duplicate_rows(model_class, values, seed):
    classes = np.random.default_rng(seed).permutation(20) % 3
    is_duplicate = (values[:, None] == values).all(axis=2)
    expected = is_duplicate @ np.eye(3)[classes] / is_duplicate.sum(axis=1, keepdims=True)
    actual = model_class(max_features=1, random_state=seed).fit(values, classes).predict_proba(values)
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(
    ("model_class", "reference_class"),
    [(RandomForest, ensemble.RandomForestClassifier), (ExtraTrees, ensemble.ExtraTreesClassifier)],
)
def test_forest_matches_sklearn_within_seed_variation(model_class, reference_class):
    values, classes, _ = make_dataset(900, 3)
    actual, expected, reseeded = (
        model.fit(values[:600], classes[:600]).predict_proba(values[600:])
        for model in (
            model_class(200, random_state=0),
            reference_class(200, random_state=0),
            reference_class(200, random_state=1),
        )
    )
    assert np.abs(actual - expected).mean() < 1.15 * np.abs(reseeded - expected).mean()


@pytest.mark.parametrize("model_class", [DecisionTree, RandomForest, ExtraTrees, GradientBoosting])
@pytest.mark.parametrize("seed", range(6))
def test_splits_are_robust_to_rounding(model_class, seed):
    rng = np.random.default_rng(seed)
    classes = np.arange(60) % (2 + seed % 2)
    values = rng.normal(0.7 * classes[:, None], size=(60, 80))
    test_values = rng.normal(0.5, size=(40, 80))
    weights = np.array([1, 1.7, 0.3])[classes]
    exact, rounded = (
        model_class(random_state=0).fit(values, classes, sample_weight).predict_proba(test_values)
        for sample_weight in (weights, weights * rng.normal(1, 1e-15, 60))
    )
    np.testing.assert_allclose(rounded, exact, atol=1e-9)


def test_forest_is_independent_of_batch_size(monkeypatch):
    values, classes, weights = make_dataset(100, 3)
    single_batch = RandomForest(20, random_state=0).fit(values, classes, weights).predict_proba(values)
    monkeypatch.setattr(forests, "BATCH_ROWS", 250)
    np.testing.assert_array_equal(
        RandomForest(20, random_state=0).fit(values, classes, weights).predict_proba(values), single_batch
    )


@pytest.mark.parametrize(
    ("n_features", "expected"), [(1, [1]), (3, [2, 3]), (50, [2, 26, 50]), (825, [2, 40, 825])]
)
def test_caret_forest_grid_max_features(n_features, expected):
    assert [
        setting["max_features"] for setting in RandomForest().get_param_grid("caret", 100, n_features)
    ] == expected


def build_exact_boosting(**parameters):
    return GradientBoosting(subsample=1.0, l2_regularization=0, max_bins=256, random_state=0, **parameters)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("shape", [{"max_depth": 2}, {"max_depth": None, "max_leaf_nodes": 5}])
def test_boosting_matches_sklearn(n_classes, shape):
    values, classes, weights = make_dataset(250, n_classes)
    parameters = {"n_estimators": 15, **shape}
    # For several classes, scikit-learn shortens each step by (K - 1) / K, which R's gbm does not.
    learning_rate = 0.1 * (1.5 if n_classes == 3 else 1)
    expected = ensemble.GradientBoostingClassifier(
        learning_rate=learning_rate, min_weight_fraction_leaf=10 / 250, **parameters
    ).fit(values, classes, weights)
    actual = build_exact_boosting(min_samples_leaf=10, **parameters).fit(values, classes, weights)
    np.testing.assert_allclose(actual.predict_proba(values), expected.predict_proba(values), atol=1e-9)


def test_weighted_boosting_matches_r_gbm():
    values, classes, weights = make_dataset(250, 2)
    script = """
        fit <- gbm.fit(x, y[[1]], w = w[[1]], distribution = "bernoulli", n.trees = 20, interaction.depth = 1,
                       shrinkage = 0.1, bag.fraction = 1, n.minobsinnode = 1, verbose = FALSE)
        result <- predict(fit, x, n.trees = 20, type = "response")
    """
    expected = run_r(script, ["gbm"], x=values, y=classes, w=weights).iloc[:, 0]
    actual = build_exact_boosting(n_estimators=20, max_leaf_nodes=2, min_samples_leaf=1).fit(
        values, classes, weights
    )
    np.testing.assert_allclose(actual.predict_proba(values)[:, 1], expected, atol=1e-6)


def test_caret_boosting_grid_splits_twelve_rows():
    values = np.arange(12.0)[:, None]
    classes = np.arange(12) // 6
    model = GradientBoosting(random_state=0, **GradientBoosting().get_param_grid("caret", 12, 1)[0])
    assert list(model.fit(values, classes).predict([[1], [10]])) == [0, 1]
