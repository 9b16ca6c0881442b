from dataclasses import replace

import numpy as np
import pytest
import yaml
from audit_helpers import (
    add_columns,
    audit_cohort,
    get_single_finding,
    make_array_cohort,
    make_clinical_cohort,
    parse_remedy,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from foldwise.audit.context import format_config_list
from foldwise.sources.read import read_source

RNG = np.random.default_rng


def get_case_mask(cohort):
    return (cohort.samples["label"] == "case").to_numpy()


@pytest.mark.parametrize("make_cohort", [make_array_cohort, make_clinical_cohort])
def test_clean_data_has_no_findings(make_cohort):
    audit_tables = [audit_cohort(make_cohort(seed)) for seed in range(25)]
    assert [findings.to_numpy() for findings in audit_tables if len(findings)] == []
    assert audit_tables[0].columns.tolist() == ["check", "severity", "subject", "detail"]


@pytest.mark.parametrize(("copy", "severity"), [(1, "info"), (39, "high")])
def test_duplicate_array_is_reported(copy, severity):
    cohort = make_array_cohort()
    cohort.values[copy] = cohort.values[0]
    assert get_single_finding(cohort, "duplicates")[["severity", "subject"]].tolist() == [
        severity,
        f"'S0', 'S{copy}'",
    ]


LEAKS = {
    "category": lambda is_case, rng: np.where(is_case ^ (rng.random(300) < 0.01), "treated", "untreated"),
    "number": lambda is_case, rng: is_case + rng.normal(0, 0.15, 300),
    "middle range": lambda is_case, rng: (
        np.where(is_case, 0, rng.choice([-1, 1], 300)) + rng.normal(0, 0.1, 300)
    ),
    "absence": lambda is_case, rng: np.where(is_case, rng.normal(size=300).astype(str), ""),
    "partial absence": lambda is_case, rng: np.where(
        is_case & (rng.random(300) < 0.7), rng.choice(["I", "II"], 300), ""
    ),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_leaking_feature_is_reported(leak):
    cohort = add_columns(
        make_clinical_cohort(), later=LEAKS[leak](get_case_mask(make_clinical_cohort()), RNG(0))
    )
    finding = get_single_finding(cohort, "giveaway")
    assert ("missing" in finding["detail"]) == ("absence" in leak)
    assert parse_remedy(finding) == {"drop": ["later"]}
    assert audit_cohort(cohort, drop=["later"]).empty


def test_matrix_leakage_covers_label_codes_and_missingness_only():
    cohort = make_array_cohort()
    cohort.values[:, 0] += 8 * get_case_mask(cohort)
    cohort.values[:, 1] = get_case_mask(cohort)
    cohort.values[get_case_mask(cohort), 2] = np.nan
    assert audit_cohort(cohort)[["check", "subject"]].to_numpy().tolist() == [
        ["giveaway", "g2"],
        ["giveaway", "g1"],
    ]


def test_id_column_is_reported_whether_excluded_or_forced():
    cohort = add_columns(make_clinical_cohort(), number=np.arange(300) * 7)
    assert get_single_finding(cohort, "id_column")["severity"] == "info"
    assert parse_remedy(get_single_finding(cohort, "id_column", types={"number": "numeric"})) == {
        "drop": ["number"]
    }


ARRAY_DEFECTS = {
    "noisy": lambda row: row + RNG(0).normal(0, 1, 600),
    "scrambled": lambda row: RNG(0).permutation(row),
    "bright": lambda row: row + 2,
    "mostly empty": lambda row: np.where(np.arange(600) % 4, np.nan, row),
}


@pytest.mark.parametrize("defect", ARRAY_DEFECTS)
def test_outlier_array_suggests_exclude(defect):
    cohort = make_array_cohort()
    cohort.values[7] = ARRAY_DEFECTS[defect](cohort.values[7])
    assert parse_remedy(get_single_finding(cohort, "outlying_array")) == {"exclude": ["S7"]}


def test_small_classes_are_counted_in_patients():
    cohort = add_columns(
        make_array_cohort(),
        person=np.where(get_case_mask(make_array_cohort()), np.arange(40) // 5, 100 + np.arange(40)),
    )
    finding = get_single_finding(cohort, "small_class", group="person")
    assert finding[["severity", "subject"]].tolist() == ["high", "label: case"]
    assert f"{stats.binomtest(4, 4).proportion_ci().low:.0%}" in finding["detail"]


@given(st.lists(st.text(st.characters(min_codepoint=32, max_codepoint=126)), max_size=5))
def test_config_lines_read_back_as_the_same_names(names):
    assert yaml.safe_load(format_config_list("drop", names)[1:-1]) == {"drop": names}


@settings(max_examples=20)
@given(st.integers(0, 99), st.integers(2, 6), st.sampled_from([1, 5, 150]), st.floats(0, 0.5), st.booleans())
def test_audit_handles_tiny_studies_with_missing_values(
    seed, class_size, gene_count, missing_fraction, is_discretized
):
    cohort = make_array_cohort(seed, class_size, gene_count)
    cohort.values[:, 1:][RNG(seed).random(cohort.values[:, 1:].shape) < missing_fraction] = np.nan
    findings = audit_cohort(replace(cohort, values=cohort.values // 4) if is_discretized else cohort)
    assert "small_class" in findings["check"].tolist()
    assert findings["severity"].map(["high", "medium", "info"].index).is_monotonic_increasing


@pytest.mark.parametrize(
    ("series", "label", "checks"),
    [("GSE55235", "source_name", ["drift"]), ("GSE55457", "clinical status", [])],
)
def test_arthritis_cohorts_have_expected_findings(real_data, series, label, checks):
    """Berlin's arrays are sorted by class, and within the classes a main axis follows that order."""
    cohort = read_source({"path": str(real_data / f"geo/{series}_series_matrix.txt.gz")})
    assert audit_cohort(cohort, label=label)["check"].tolist() == checks
