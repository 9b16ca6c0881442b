import numpy as np
import pandas as pd
import pytest
from studies import make_dataset, make_expression_cohort

from foldwise.core.errors import FoldwiseError
from foldwise.sources.frames import as_source
from foldwise.sources.measurement import are_zeros_missing, infer_kind, infer_scale
from foldwise.sources.read import read_source
from foldwise.steps.normalization import DatasetNormalizer, normalize_cohort

RNG = np.random.default_rng(0)
LOG_VALUES = RNG.normal(7, 2, 2000) + RNG.normal(0, 0.5, (12, 2000))
COUNTS = RNG.poisson(2 ** (1.5 * LOG_VALUES - 6)).astype(float)
CPM = COUNTS / COUNTS.sum(axis=1, keepdims=True) * 1e6
INTENSITIES = np.where(RNG.random(LOG_VALUES.shape) < 0.3, 0, 2 ** (LOG_VALUES + 18)).round()
MEASUREMENT_CASES = {
    "intensities": (2**LOG_VALUES, "expression", "linear"),
    "whole intensities": ((50 + 2**LOG_VALUES).round(), "expression", "linear"),
    "logs": (LOG_VALUES, "expression", "log2"),
    "logs, one sample linear": (np.vstack([LOG_VALUES, 2 ** LOG_VALUES[:1]]), "expression", "log2"),
    "log ratios": (LOG_VALUES - LOG_VALUES.mean(axis=0), "expression", "as_is"),
    "FPKM, mostly low": (CPM / 400, "expression", "linear"),
    "CPM": (CPM, "expression", "linear"),
    "log CPM": (np.log2(CPM + 1), "expression", "log2"),
    "proportions": (CPM / 1e6, "expression", "linear"),
    "percentages": (CPM / 1e4, "expression", "linear"),
    "betas": (RNG.beta(0.4, 0.4, LOG_VALUES.shape), "expression", "as_is"),
    "copy numbers": (RNG.normal(2, 0.2, LOG_VALUES.shape), "expression", "as_is"),
    "MaxQuant": (INTENSITIES, "expression", "linear"),
    "logs of MaxQuant": (LOG_VALUES + 18, "expression", "log2"),
    "counts": (COUNTS, "counts", None),
    "estimated counts": (COUNTS * np.where(RNG.random(2000) < 0.25, 0.93, 1), "counts", None),
}


@pytest.mark.parametrize("name", MEASUREMENT_CASES)
def test_kind_and_scale_are_inferred_from_values(name):
    values, kind, scale = MEASUREMENT_CASES[name]
    assert infer_kind(values, None)[0] == kind
    assert scale is None or infer_scale(values)[0] == scale
    assert are_zeros_missing(values) == (name == "MaxQuant")


def test_ambiguous_scale_requires_scale_key():
    cohort = make_expression_cohort(feature_count=300)
    cohort.values[:] = np.abs(cohort.values - 8) + 40 * (np.arange(300) % 5 == 0)
    with pytest.raises(FoldwiseError, match="scale: linear"):
        make_dataset(cohort)
    for scale, expected in (
        ("linear", np.log2(cohort.values)),
        ("ct", -cohort.values),
        ("log10", np.log2(10**cohort.values)),
    ):
        np.testing.assert_allclose(make_dataset(cohort, scale=scale).cohort.values, expected)


def test_only_non_positive_values_are_imputed_with_highest_training_limit():
    cohort = make_expression_cohort(feature_count=40)
    cohort.values[:] = 2**cohort.values + 100
    cohort.values[:, 0] = 4
    cohort.values[20:, 0] = 64
    cohort.values[0, 1:4] = [0, -5, np.nan]
    data = make_dataset(cohort)
    np.testing.assert_array_equal(normalize_cohort(data).values[0, :4], [6, 6, 6, np.nan])
    np.testing.assert_array_equal(DatasetNormalizer(data).fit(np.arange(10))[0].values[0, :3], [2, 2, 2])
    assert any("2 values of zero or less" in note for note in data.cohort.notes)


def read_wide_table(names, values):
    frame = pd.DataFrame(values, columns=names).assign(label=["a", "b"] * (len(values) // 2))
    return read_source(as_source(frame, None), annotations=["label"])


def test_wide_table_requires_kind_unless_it_has_binary_columns():
    names = [f"item {index}" for index in range(600)]
    numbers = RNG.normal(50, 9, (40, 600)).round(1)
    assert read_wide_table(names, np.where(np.arange(600) % 3, numbers, numbers > 50)).kind == "table"
    with pytest.raises(FoldwiseError, match=r"kind: table.*kind: expression"):
        read_wide_table(names, numbers)


def test_clinical_columns_in_protein_matrix_are_not_features():
    names = [*(f"P{index:05}" for index in range(600)), "_age at collection", "CRP [mg/L]", "creatinine"]
    cohort = read_wide_table(names, RNG.lognormal(6, 1, (40, 603)))
    assert (cohort.kind, cohort.features) == ("expression", names[:600])
    assert any("'creatinine'" in note for note in cohort.notes)
