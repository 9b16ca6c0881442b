import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

from foldwise.core.errors import FoldwiseError
from foldwise.steps.encode import Encoder
from foldwise.steps.outliers import OutlierFilter


def make_normal_values(n_rows=2000, n_columns=10):
    return np.random.default_rng(0).normal(size=(n_rows, n_columns))


def detect_outliers(values, classes=None):
    return ~OutlierFilter(0).fit(values, classes).inliers_


@pytest.mark.parametrize("shift", [6, 1e6])
def test_detects_outliers_in_any_units(shift):
    values, outlier_mask = make_normal_values(), np.arange(2000) < 100
    values[outlier_mask, :2] += shift
    detected = detect_outliers(values * np.geomspace(1e-3, 1e3, 10) + 50)
    assert outlier_mask[detected].mean() > 0.95
    assert detected[outlier_mask].mean() > 0.98


def test_false_positive_rate_is_near_alpha():
    assert 0.005 < 1 - OutlierFilter(0, alpha=0.01).fit(make_normal_values(10_000)).inliers_.mean() < 0.015


def test_correlated_missing_and_imputed_values_give_few_false_positives():
    values, rng = make_normal_values(n_columns=30), np.random.default_rng(1)
    assert detect_outliers(values + rng.normal(size=(2000, 1))).mean() < 0.03
    incomplete = np.where(rng.random(values.shape) < 0.7, np.nan, values)
    assert detect_outliers(incomplete).mean() < 0.005
    assert detect_outliers(Encoder().fit_transform(incomplete)).mean() < 0.005


def test_rare_category_is_not_an_outlier():
    codes = np.where(np.arange(2000) % 4 == 0, np.nan, np.arange(2000) < 40)
    assert not detect_outliers(Encoder([2]).fit_transform(codes[:, None])).any()


def test_distant_rare_class_is_retained():
    classes = np.arange(2000) < 50
    values = make_normal_values() + 6 * classes[:, None]
    assert detect_outliers(values)[classes].all()
    assert not detect_outliers(values, classes)[classes].any()


def test_pipeline_trains_on_inliers_and_predicts_every_row():
    values, classes = make_normal_values(300), np.arange(300) % 2
    values[:5] += 30
    inlier_values, _ = OutlierFilter(0).fit_resample(values, classes)
    assert 290 < len(inlier_values) <= 295
    assert inlier_values.max() < 10
    pipeline = make_pipeline(OutlierFilter(0), LogisticRegression()).fit(values, classes)
    assert len(pipeline.predict(values)) == 300


@given(arrays(float, (24, 3), elements=st.floats(width=32)), arrays(int, 24, elements=st.integers(-1, 2)))
def test_fit_is_deterministic_and_respects_max_share(values, classes):
    original = values.copy()
    first, second = (OutlierFilter(1, max_share=0.3).fit(values, classes) for _ in range(2))
    assert_array_equal(values, original)
    assert_array_equal(first.scores_, second.scores_)
    assert all(first.inliers_[classes == code].mean() >= 0.7 for code in set(classes))


def test_rejects_max_share_of_one():
    with pytest.raises(FoldwiseError, match="max_share"):
        OutlierFilter(max_share=1).fit(make_normal_values())
