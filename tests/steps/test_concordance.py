import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from foldwise.core.errors import FoldwiseError
from foldwise.steps.concordance import ConcordanceRanker, compute_concordance


def make_informative_data(n_classes):
    rng = np.random.default_rng(0)
    classes = np.arange(300) % n_classes
    values = rng.normal(size=(300, 60))
    for column, effect in zip(range(10, 16), [1, -1] * 3, strict=True):
        values[:, column] += effect * (classes == column % n_classes)
    return values, classes


def test_concordance_matches_worked_example():
    # Means 3 and 4, variances 2 and 6/5, covariance 6/5: 2 x 1.2 / (2 + 1.2 + 1) = 4/7.
    a, b = np.array([[1.0, 2, 3, 4, 5]]).T, np.array([[2.0, 4, 5, 4, 5]]).T
    assert_allclose(compute_concordance(a, np.hstack([b, a, 6 - a])), [[4 / 7, 1, -1]])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_selects_informative_features_of_either_sign(n_classes):
    values, classes = make_informative_data(n_classes)
    ranker = ConcordanceRanker(6).fit(values, classes)
    assert np.flatnonzero(ranker.get_support()).tolist() == list(range(10, 16))
    assert_array_equal(ranker.transform(values), values[:, 10:16])
    assert sorted(ranker.order_) == list(range(60))
    assert ConcordanceRanker().fit_transform(values, classes).shape == (300, 24)


def test_scores_are_min_max_scaled_correlations():
    values, classes = make_informative_data(2)
    ranker = ConcordanceRanker().fit(values, classes)
    expected = np.abs(np.corrcoef(classes, values.T)[0, 1:])
    assert_allclose(ranker.concordance_, expected)
    assert_allclose(ranker.scores_, np.interp(expected, [expected.min(), expected.max()], [0, 1]), atol=1e-12)


@given(st.floats(1e-3, 1e3), st.sampled_from([-1, 1]), st.floats(-1e3, 1e3))
def test_concordance_is_invariant_to_feature_units(scale, sign, shift):
    values, classes = make_informative_data(3)
    expected = ConcordanceRanker().fit(values, classes).concordance_
    assert_allclose(
        ConcordanceRanker().fit(sign * scale * values + shift, classes).concordance_, expected, 1e-5
    )


def test_sample_weights_are_equivalent_to_repeated_rows():
    values, classes = make_informative_data(3)
    weights = np.arange(300) % 4 + 1
    repeated = ConcordanceRanker().fit(values.repeat(weights, axis=0), classes.repeat(weights))
    assert_allclose(ConcordanceRanker().fit(values, classes, weights).concordance_, repeated.concordance_)


def test_constant_feature_ranks_last():
    ranker = ConcordanceRanker().fit([[0.1, 1], [0.1, 2], [0.1, 3]], [0, 0, 1])
    assert (ranker.order_.tolist(), ranker.concordance_[0]) == ([1, 0], 0)


def test_selects_all_features_when_fewer_than_n_features():
    ranker = ConcordanceRanker().fit([[0.1, 1], [0.1, 2], [0.1, 3]], [0, 0, 1])
    assert ranker.get_support().all()


def test_rejects_zero_n_features():
    with pytest.raises(FoldwiseError, match="1 or more"):
        ConcordanceRanker(0).fit([[1], [2]], [0, 1])
