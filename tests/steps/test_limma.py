from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reference_r import run_r
from studies import make_counts_cohort, make_dataset, make_expression_cohort, make_study

from foldwise.core.errors import FoldwiseError
from foldwise.data.cleaning import clean_cohort
from foldwise.inspection.differential import compute_differential_expression
from foldwise.sources.read import read_source
from foldwise.steps.least_squares import FoldMatrix
from foldwise.steps.limma import LimmaRanker
from foldwise.steps.normalization import normalize_cohort

AGE = np.random.default_rng(5).integers(20, 80, 30)
SEX = np.random.default_rng(6).choice(["f", "m"], 30)
SCRIPT = """
values <- t(as.matrix(values)); design <- model.matrix({formula}, samples); blocking <- list()
{blocking}
fit <- do.call(lmFit, c(list(values, design), blocking))
weights <- matrix(0, ncol(design), 2); weights[1:3, ] <- c(1, -1, 0, 1, 0, -1)
fit <- eBayes(contrasts.fit(fit, weights), trend = {trend})
result <- cbind(topTable(fit, 1, Inf, sort.by = "none"), F = fit$F, F.p = fit$F.p.value)
"""


def run_reference_limma(values, samples, formula="~ 0 + label", blocking="", trend="FALSE"):
    script = SCRIPT.format(formula=formula, blocking=blocking, trend=trend)
    return run_r(script, ["limma"], values=values, samples=samples)


def assert_table_equals(table, features, reference):
    actual = table[table["contrast"] == "a vs b"].set_index("feature").loc[features]
    pairs = {
        "log_fc": "logFC",
        "t": "t",
        "p_value": "P.Value",
        "adj_p_value": "adj.P.Val",
        "average": "AveExpr",
    }
    for column, limma_column in pairs.items():
        np.testing.assert_allclose(
            actual[column], reference[limma_column], rtol=1e-8, atol=1e-12, err_msg=column
        )


def add_missing_values(cohort):
    cohort.values[np.random.default_rng(0).random(cohort.values.shape) < 0.1] = np.nan
    cohort.values[:12, 3] = np.nan  # a whole class
    cohort.values[:, 4] = np.nan
    return cohort


@pytest.mark.parametrize("has_missing", [False, True])
def test_cohort_with_covariates_matches_limma(has_missing):
    cohort = make_expression_cohort(age=AGE, sex=SEX)
    cohort = add_missing_values(cohort) if has_missing else cohort
    table = compute_differential_expression(make_dataset(cohort, covariates=["Age", "sex"]))
    reference = run_reference_limma(cohort.values, cohort.samples, "~ 0 + label + age + sex")
    assert_table_equals(table, cohort.features, reference)
    assert list(table["contrast"].unique()) == ["a vs b", "a vs c", "b vs c"]


def test_counts_match_limma_trend():
    data = make_dataset(make_counts_cohort())
    normalized = normalize_cohort(data)
    reference = run_reference_limma(normalized.values, normalized.samples, trend="TRUE")
    assert_table_equals(compute_differential_expression(data), normalized.features, reference)
    ranker = LimmaRanker(contrast=("a", "b"), trend=True).fit(normalized.values, normalized.samples["label"])
    np.testing.assert_allclose(ranker.t_, reference["t"], rtol=1e-8)


def test_replicates_are_averaged_by_patient():
    cohort = make_expression_cohort(donor=np.arange(30) // 2)
    means = (cohort.values[::2] + cohort.values[1::2]) / 2
    reference = run_reference_limma(means, cohort.samples.iloc[::2])
    assert_table_equals(
        compute_differential_expression(make_dataset(cohort, group="donor")), cohort.features, reference
    )
    ranker = LimmaRanker().fit(cohort.values, cohort.samples["label"], groups=np.arange(30) // 2)
    np.testing.assert_allclose(ranker.statistic_, reference["F"], rtol=1e-8)


def test_patients_in_several_classes_are_modelled_as_blocks():
    donors = np.arange(30) % 12
    cohort = make_expression_cohort(class_counts=(10, 10, 10), donor=donors)
    cohort.values[:] += np.random.default_rng(1).normal(size=(12, 120))[donors]
    blocking = """estimate <- duplicateCorrelation(values, design, block = samples$donor)
    blocking <- list(block = samples$donor, correlation = estimate$consensus.correlation)"""
    reference = run_reference_limma(cohort.values, cohort.samples, blocking=blocking)
    assert_table_equals(
        compute_differential_expression(make_dataset(cohort, group="donor")), cohort.features, reference
    )


@pytest.mark.parametrize(("has_missing", "covariate"), [(False, False), (False, True), (True, False)])
def test_fit_rows_matches_limma_on_the_same_rows(has_missing, covariate):
    cohort = (
        add_missing_values(make_expression_cohort(age=AGE))
        if has_missing
        else make_expression_cohort(age=AGE)
    )
    rows = np.flatnonzero(np.arange(30) % 5)
    formula = "~ 0 + label + age" if covariate else "~ 0 + label"
    reference = run_reference_limma(cohort.values[rows], cohort.samples.iloc[rows], formula)
    fold = FoldMatrix(cohort.values), rows, cohort.samples["label"].to_numpy()[rows]
    covariates = AGE[rows, None].astype(float) if covariate else None

    ranker = LimmaRanker(contrast=("a", "b")).fit_rows(*fold, covariates)
    np.testing.assert_allclose(ranker.effects_[0], reference["logFC"], rtol=1e-8)
    np.testing.assert_allclose(ranker.t_, reference["t"], rtol=1e-8)
    np.testing.assert_allclose(ranker.p_values_, reference["P.Value"], rtol=1e-8)
    assert list(ranker.order_[:30]) == list(reference["P.Value"].sort_values().index[:30])
    if not has_missing:  # with NaN, limma's F reuses the complete design's correlations, and ours is exact
        overall = LimmaRanker().fit_rows(*fold, covariates)
        np.testing.assert_allclose(overall.statistic_, reference["F"], rtol=1e-8)
        np.testing.assert_allclose(overall.p_values_, reference["F.p"], rtol=1e-8)


def test_many_batches_with_missing_values_match_limma(monkeypatch):
    monkeypatch.setattr("foldwise.core.moments.BLOCK_CELLS", 5000)
    cohort = add_missing_values(make_expression_cohort(run=[f"r{row % 10}" for row in range(30)]))
    cohort.values[::10, 5] = np.nan  # a whole batch
    reference = run_reference_limma(cohort.values, cohort.samples, "~ 0 + label + run")
    terms = make_dataset(cohort, batch="run").nuisance
    ranker = LimmaRanker(contrast=("a", "b")).fit(cohort.values, cohort.samples["label"], terms)
    # With NaN, limma's contrasts reuse the complete design's correlations, so its t is no reference.
    np.testing.assert_allclose(ranker.effects_[0, 5:], reference["logFC"][5:], rtol=1e-8)


def test_statistic_is_invariant_to_covariate_offset():
    cohort, day = make_expression_cohort(), (np.arange(30.0) % 7)[:, None]
    without_offset, with_offset = (
        LimmaRanker().fit(cohort.values, cohort.samples["label"], day + offset) for offset in (0, 20200101)
    )
    np.testing.assert_allclose(with_offset.statistic_, without_offset.statistic_, rtol=1e-8)


def test_duplicate_array_with_two_labels_is_not_a_block():
    cohort = make_expression_cohort()
    cohort.values[15] = cohort.values[0]
    reference = run_reference_limma(cohort.values, cohort.samples)
    assert_table_equals(compute_differential_expression(make_dataset(cohort)), cohort.features, reference)


def test_expressed_excludes_low_expression_features():
    cohort = make_expression_cohort()
    cohort.values[:, :5] -= 6
    labels = cohort.samples["label"]
    assert set(LimmaRanker().fit(cohort.values, labels).order_[:30]) & set(range(5))
    assert not set(LimmaRanker(expressed=0.9).fit(cohort.values, labels).order_[:100]) & set(range(5))


def test_binary_contrast_is_disease_versus_control():
    cohort = make_expression_cohort(class_counts=(8, 14))
    samples = cohort.samples.replace({"a": "Healthy", "b": "Tumour"})
    table = compute_differential_expression(make_dataset(replace(cohort, samples=samples))).set_index(
        "feature"
    )
    assert set(table["contrast"]) == {"Tumour vs Healthy"}
    assert table.loc["g12", "log_fc"] > 0.5


def test_many_classes_use_one_versus_rest_contrasts():
    cohort = make_expression_cohort(class_counts=(4,) * 5)
    table = compute_differential_expression(make_dataset(cohort)).set_index(["contrast", "feature"])
    means = pd.Series(cohort.values[:, 0]).groupby(cohort.samples["label"].to_numpy()).mean()
    assert table.loc[("a vs rest", "g0"), "log_fc"] == pytest.approx(means["a"] - means[1:].mean())


def test_unknown_contrast_class_error_lists_the_classes():
    with pytest.raises(FoldwiseError, match="'z', but the classes are 'a', 'b', 'c'"):
        compute_differential_expression(make_dataset(make_expression_cohort()), [("a", "z")])


def test_rett_genes_are_significant_only_when_donors_are_ignored(real_data):
    files = {"path": "rawExpr_GSE128380.csv", "samples": "sampleInfo_GSE128380.csv"}
    cohort = read_source({key: str(real_data / "tables" / name) for key, name in files.items()})

    def count_significant_genes(**config):
        table = compute_differential_expression(
            clean_cohort(cohort, make_study(label="Genotype", **config).cleaning)
        )
        return (table["adj_p_value"] < 0.05).sum()

    assert count_significant_genes() > 100
    assert count_significant_genes(group={"column": "Title", "pattern": "^[^_]+"}) == 0
