import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency
from sklearn.feature_selection import f_classif

from foldwise import evaluate
from foldwise.core.errors import FoldwiseError
from foldwise.steps.f_test import FTest


def test_matches_sklearn_on_unskewed_columns():
    rng = np.random.default_rng(0)
    classes = rng.choice([0, 2, 5], 200)
    values = np.hstack([rng.normal(size=(200, 20)) + 0.1 * classes[:, None], rng.random((200, 5)) < 0.4])
    statistics, p_values = f_classif(values, classes)
    f_test = FTest().fit(values, classes)
    assert_allclose(f_test.statistics_, statistics)
    assert_allclose(f_test.p_values_, p_values)
    assert f_test.order_.tolist() == np.argsort(p_values).tolist()


def test_single_carrier_in_small_class_gets_g_test_p_value():
    classes, carrier = np.arange(1000) < 5, np.eye(1000, 1)
    assert f_classif(carrier, classes)[1][0] < 1e-40
    expected = chi2_contingency([[1, 4], [0, 995]], correction=False, lambda_="log-likelihood").pvalue
    assert_allclose(FTest().fit(np.hstack([carrier, 3 - 7 * carrier]), classes).p_values_, expected)


def test_false_positive_rate_is_controlled_for_rare_indicators():
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], [300, 190, 10])
    values = (rng.random((500, 8000)) < 0.01).astype(float)
    values = values[:, values.any(axis=0)]
    assert (f_classif(values, classes)[1] < 0.001).mean() > 0.01
    assert (FTest().fit(values, classes).p_values_ < 0.001).mean() < 0.002


def test_rare_indicator_of_rare_class_is_significant():
    classes = np.arange(1000) < 10
    assert FTest().fit((np.arange(1000) < 6)[:, None], classes).p_values_[0] < 1e-10


def test_underflowed_p_values_are_ordered_by_the_statistic():
    classes = np.arange(4000) % 2
    values = np.random.default_rng(0).normal(size=(4000, 4)) * [0.2, 0.1, 0, 0.3] + classes[:, None]
    f_test = FTest().fit(np.column_stack([np.full(4000, 0.1), values]), classes)
    assert f_test.p_values_.tolist() == [1, 0, 0, 0, 0]
    assert f_test.order_.tolist() == [3, 2, 1, 4, 0]


@given(arrays(float, (8, 4), elements=st.floats(-1e6, 1e6)), arrays(int, 8, elements=st.integers(0, 7)))
def test_order_sorts_p_values_for_any_matrix(values, classes):
    f_test = FTest().fit(values, classes)
    assert sorted(f_test.order_) == [0, 1, 2, 3]
    assert (np.diff([0, *f_test.p_values_[f_test.order_], 1]) >= 0).all()


def test_rejects_missing_values():
    with pytest.raises(FoldwiseError, match="Encoder first"):
        FTest().fit([[1], [np.nan]], [0, 1])


def test_covariate_adjustment_excludes_proxy_features_in_tables():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    age = rng.normal(size=400) + 1.5 * labels
    frame = pd.DataFrame(
        {"proxy": age + rng.normal(0, 0.1, 400), "marker": rng.normal(size=400) + 0.9 * labels}
    )
    frame = frame.assign(age=age, label=labels)
    config = {"label": "label", "drop": "age", "models": "logistic", "features": {"top": 1}}
    for covariates, expected in (([], "proxy"), (["age"], "marker")):
        input_schema = evaluate(data=frame, covariates=covariates, **config).model.model.input_schema
        assert [input_schema.features[index] for index in input_schema.used_indices] == [expected]
