import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from reloading import reload_component
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from foldwise.core.errors import FoldwiseError
from foldwise.steps.encode import Encoder

nan = np.nan


def test_numeric_columns_match_sklearn_imputer_and_scaler():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((60, 5)) < 0.2, nan, rng.normal(5, 3, (60, 5)))
    for fill, imputer in [(None, SimpleImputer()), (0, SimpleImputer(strategy="constant", fill_value=0))]:
        reference = make_pipeline(imputer, StandardScaler()).fit(values[:40])
        assert_allclose(Encoder(fill=fill).fit(values[:40]).transform(values), reference.transform(values))


def test_categories_match_sklearn_one_hot_encoder():
    codes = np.random.default_rng(0).integers([2, 5, 3], size=(50, 3))
    reference = OneHotEncoder(drop="if_binary", sparse_output=False).fit_transform(codes)
    encoder = Encoder([2, 5, 3], scale=False)
    assert_array_equal(encoder.fit_transform(codes), reference)
    assert_array_equal(encoder.step_.source_columns, [0, 1, 1, 1, 1, 1, 2, 2, 2])


@pytest.mark.parametrize(("fill", "expected"), [(None, [0.5, 0.25, 0.25, 0.75]), (0, [0, 0, 0, 0])])
def test_unseen_category_is_treated_as_missing(fill, expected):
    encoder = Encoder([4, 3], fill, scale=False).fit([[0, 0], [0, 2], [1, 2], [3, 2]])
    assert_allclose(encoder.transform([[2, 1], [nan, nan]]), [expected, expected])


def test_categories_absent_from_training_do_not_affect_encoding():
    expected = Encoder([2]).fit_transform([[0], [1], [1], [nan]])
    assert_array_equal(Encoder([5]).fit_transform([[1], [3], [3], [nan]]), expected)


def test_reports_source_columns_and_categorical_mask():
    encoder = Encoder([0, 0, 2, 4]).fit([[61, 0, 0, 0], [47, 1, 1, 1], [50, nan, 1, 3]])
    assert encoder.step_.source_columns.tolist() == [0, 1, 2, 3, 3, 3]
    assert encoder.categorical_.tolist() == [False, True, True, True, True, True]


@pytest.mark.parametrize("n_rows", [3, 200_000])
def test_constant_and_empty_columns_stay_zero(n_rows):
    values = np.tile([0.1, nan, 2, nan], (n_rows, 1))
    encoder = Encoder([0, 0, 3, 3])
    assert not encoder.fit_transform(values).any()
    assert not encoder.transform([[7, 7, 1, 1]]).any()


@given(arrays(float, (9, 3)), arrays(float, (4, 3)), st.booleans(), st.sampled_from([None, 0]))
def test_arbitrary_numbers_encode_to_finite_independent_rows(training, new_values, scale, fill):
    original = training.copy()
    encoder = Encoder(fill=fill, scale=scale)
    fitted = encoder.fit_transform(training)
    assert_array_equal(training, original)
    assert_allclose(encoder.transform(training), fitted, rtol=1e-9, atol=1e-9)
    assert np.isfinite(encoder.transform(new_values).astype(np.float32)).all()
    assert_array_equal(encoder.transform(new_values)[:1], encoder.transform(new_values[:1]))


def test_encoding_survives_serialization():
    values = [[1.5, 0], [2, 1], [nan, 2]]
    assert_array_equal(
        reload_component(Encoder([0, 3]).fit(values).step_, 2).transform(np.array(values)),
        Encoder([0, 3]).fit_transform(values),
    )


def test_rejects_wrong_column_count():
    with pytest.raises(FoldwiseError, match="Expected 2 columns"):
        Encoder().fit(np.eye(2)).transform(np.eye(3))
