import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from foldwise.steps.association import compute_anova_p_values, compute_rank_p_value
from foldwise.steps.imputation import impute_informative_missing

RNG = np.random.default_rng
CLASSES = np.arange(200) % 2
GROUPS = np.arange(200)


def impute_values(values):
    return impute_informative_missing(values, CLASSES[:, None], GROUPS, RNG(0))


def test_informative_missing_values_take_observed_values_of_their_column():
    values = np.column_stack([RNG(0).normal(size=200), RNG(1).integers(3, size=200), np.full(200, np.nan)])
    values[1:120:2] = np.nan
    imputed = impute_values(values)
    assert np.isnan(values[1]).all()
    assert np.isnan(imputed[:, 2]).all()
    assert_array_equal(imputed[::2], values[::2])
    assert len(np.unique(imputed[1:120:2, 0])) == 60
    for column in range(2):
        assert np.isin(imputed[:, column], values[:, column]).all()


def test_missing_values_that_are_independent_of_the_class_are_unchanged():
    values = RNG(0).normal(size=(200, 3))
    values[:60] = np.nan
    assert_array_equal(impute_values(values), values)


def test_columns_with_opposite_associations_are_both_imputed():
    values = RNG(0).normal(size=(200, 2))
    values[0:100:2, 0] = values[1:100:2, 1] = np.nan
    assert np.isfinite(impute_values(values)).all()


def test_anova_matches_scipy_and_ignores_unlabelled_rows():
    values, classes = RNG(0).normal(size=(40, 4)), np.arange(40) % 4 - 1
    expected = stats.f_oneway(*(values[classes == code] for code in range(3))).pvalue
    assert_allclose(compute_anova_p_values(values, classes), expected)


def test_replicates_do_not_lower_the_rank_p_value():
    statistic, rows = RNG(0).normal(size=200), np.repeat(GROUPS, 2)
    expected = compute_rank_p_value(statistic, CLASSES, GROUPS)
    assert_allclose(compute_rank_p_value(statistic[rows], CLASSES[rows], rows), expected)
