import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from reference_r import run_r
from reloading import reload_component
from scipy.stats import rankdata

from foldwise.core.errors import FoldwiseError
from foldwise.steps.counts import _mask_untrimmed, fit_log_cpm
from foldwise.steps.pipeline import ColumnSelector, Pipeline

EDGER_SCRIPT = """
y <- DGEList(as.matrix(counts), group = groups[[1]])
keep <- filterByExpr(y)
y <- y[keep, , keep.lib.sizes = FALSE]
profile <- rowMeans(cpm(y)) * mean(y$samples$lib.size) / 1e6
factors <- head(calcNormFactors(cbind(y$counts, profile), refColumn = ncol(y) + 1), -1)
y$samples$norm.factors <- factors / exp(mean(log(factors)))
result <- data.frame(gene = which(keep) - 1, cpm(y, log = TRUE))
"""


def simulate_counts(n_rows, seed=0, detected=1.0):
    """Simulate libraries of unequal depth. In half of them, 10% of the genes are upregulated eightfold."""
    rng = np.random.default_rng(seed)
    means = rng.lognormal(3, 2, 3000) * rng.uniform(0.3, 3, (n_rows, 1))
    means[::2, :300] *= 8
    return rng.poisson(means * rng.gamma(8, 1 / 8, means.shape)) * (rng.random(means.shape) < detected) * 1.0


def fit_normalizer(counts, classes=None):
    counts = np.asarray(counts, dtype=float)
    gene_indices, step, values = fit_log_cpm(
        counts, np.zeros(len(counts), dtype=int) if classes is None else np.array(classes)
    )
    return gene_indices, Pipeline([ColumnSelector(gene_indices), step]), values


def assert_equals_edger(counts, classes, tolerance):
    expected = run_r(EDGER_SCRIPT, ["edgeR"], counts=counts.T, groups=classes)
    gene_indices, normalizer, _ = fit_normalizer(counts, classes)
    assert_array_equal(gene_indices, expected.pop("gene"))
    assert_allclose(normalizer.transform(counts), expected.T, atol=tolerance, rtol=0)


@pytest.mark.parametrize(("detected", "smaller_class"), [(1.0, 14), (0.15, 2)])
def test_matches_edger_exactly_without_ties(detected, smaller_class):
    counts = simulate_counts(30, detected=detected)
    counts *= np.random.default_rng(1).uniform(0.9, 1.1, counts.shape)
    assert_equals_edger(counts, (np.arange(30) < smaller_class) * 1, 1e-10)


# edgeR ranks rounded logarithms, which breaks some ties between integers, so a few genes trim differently.
def test_matches_edger_on_integer_counts():
    assert_equals_edger(simulate_counts(13), np.arange(13) % 3, 2e-3)


def test_matches_edger_on_rett_counts(real_data):
    counts = pd.read_csv(real_data / "tables" / "rawExpr_GSE128380.csv", index_col=0).to_numpy().T
    assert_equals_edger(counts, np.arange(16) // 8, 5e-4)


@given(st.lists(st.integers(0, 4), min_size=2, max_size=40), st.sampled_from([0.05, 0.3]))
def test_ties_are_trimmed_by_their_mean_rank(values, trim):
    ranks, trim_count = rankdata(values), int(len(values) * trim)
    assert_array_equal(
        _mask_untrimmed(np.array(values), trim),
        (ranks >= trim_count + 1) & (ranks <= len(values) - trim_count),
    )


def test_row_is_normalized_independently_of_other_rows():
    counts = simulate_counts(12)
    _, normalizer, fitted = fit_normalizer(counts[:8])
    transformed = reload_component(normalizer, 3000).transform(counts)
    assert_array_equal(transformed[:8], fitted)
    assert_array_equal(transformed[11:], normalizer.transform(counts[11:]))
    assert_array_equal(counts, simulate_counts(12))


def test_missing_genes_stay_nan_and_do_not_shift_other_genes():
    counts = simulate_counts(12)
    gene_indices, normalizer, _ = fit_normalizer(counts[:8])
    missing_mask = np.random.default_rng(1).random(3000) < 0.3
    partial = normalizer.transform(np.where(missing_mask, np.nan, counts[8:]))
    assert_array_equal(np.isnan(partial), np.tile(missing_mask[gene_indices], (4, 1)))
    assert np.nanmax(np.abs(partial - normalizer.transform(counts[8:]))) < 0.1  # 0.5 if NaN counted as 0


def test_unlabelled_rows_do_not_count_as_a_class():
    counts, labels = simulate_counts(12), np.array([-1] + [0] * 5 + [1] * 6)
    gene_indices = fit_normalizer(counts, labels)[0]
    assert_array_equal(gene_indices, fit_normalizer(counts, np.abs(labels))[0])


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([[50, -1], [50, 50]], "cannot be negative"),
        ([[50, np.inf], [50, 50]], "infinite"),
        ([[0, 0], [50, 50]], "1 of 2 samples have no reads"),
        ([[1, 2], [2, 1]], "Are these raw counts"),
    ],
)
def test_invalid_counts_raise_with_explanation(counts, message):
    with pytest.raises(FoldwiseError, match=message):
        fit_normalizer(counts)


@given(arrays(float, (5, 7), elements=st.sampled_from([0, 1, 20, 20, 1e9, np.nan])))
def test_output_is_finite_exactly_where_counts_are_observed(counts):
    counts = np.column_stack([counts, np.full(5, 1e9)])
    gene_indices, _, log_cpm = fit_normalizer(counts, [0, 1, 1, 1, 1])
    assert_array_equal(np.isfinite(log_cpm), ~np.isnan(counts[:, gene_indices]))
