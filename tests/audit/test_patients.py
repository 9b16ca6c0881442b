"""The audit groups the rows of one patient, and leaves other studies alone."""

import numpy as np
import pandas as pd
import pytest
from audit_helpers import (
    add_columns,
    audit_cohort,
    get_single_finding,
    make_array_cohort,
    make_clinical_cohort,
    parse_remedy,
)
from repeated_patients import (
    KINDS,
    build_cohort,
    simulate_independent_study,
    simulate_repeated_study,
    simulate_scores,
)
from studies import make_study

from foldwise.audit import patients
from foldwise.audit.context import AuditContext
from foldwise.audit.corrections import clean_and_audit
from foldwise.audit.grouping import infer_groups
from foldwise.data.cleaning import clean_cohort
from foldwise.sources.read import read_source

RNG = np.random.default_rng


def test_remeasured_array_is_a_near_duplicate():
    cohort = make_array_cohort()
    cohort.values[[5, 9]] = 1.05 * cohort.values[0] + RNG(0).normal(0, 0.1, (2, 600))
    config = parse_remedy(get_single_finding(cohort, "near_duplicates"))
    assert config == {"exclude": ["S5", "S9"]}
    assert audit_cohort(cohort, **config).empty


@pytest.mark.parametrize("edit", [{"site": "south"}, {"test 2": ""}, {"test 1": "2.5"}, "jitter"])
def test_edited_record_is_a_near_duplicate(edit):
    cohort = make_clinical_cohort()
    row = cohort.samples.iloc[3].to_dict() | {"site": "north"}
    cohort.samples.iloc[3] = list(row.values())
    if edit == "jitter":
        edit = {f"test {index}": str(float(row[f"test {index}"]) + 0.02) for index in range(1, 6)}
    cohort.samples.iloc[200] = list((row | edit).values())
    assert get_single_finding(cohort, "near_duplicates")["subject"] == "'R3', 'R200'"


@pytest.mark.parametrize(
    ("column", "template"),
    [
        ("donor", "{0}"),
        ("code", "k{0}"),
        ("title", "{0}_biopsy_{1}"),
        ("title", "liver, patient {0}, visit {1}"),
        ("title", "P{0}{2}"),
        ("title", "TCGA-AB-{0:04}-0{1}A"),
    ],
)
def test_suggested_group_resolves_repeated_patients(column, template):
    cohort = make_array_cohort()
    patient = np.arange(40) // 2
    cohort.values[:] += RNG(0).normal(0, 0.3, (20, 600))[patient]
    cohort = add_columns(
        cohort, **{column: [template.format(row // 2, row % 2, "ab"[row % 2]) for row in range(40)]}
    )
    finding = get_single_finding(cohort, "repeated_patients")
    assert finding["subject"] == column
    assert audit_cohort(cohort, **parse_remedy(finding)).empty


def test_patient_id_column_is_detected_without_similar_rows():
    findings = audit_cohort(add_columns(make_clinical_cohort(), patient_id=np.arange(300) // 3))
    assert findings["check"].tolist() == ["repeated_patients", "id_column"]
    assert parse_remedy(findings.iloc[0]) == {"group": "patient_id"}


def test_processing_order_is_reported_as_drift_not_patients():
    cohort = make_array_cohort()
    cohort.values[:] += np.outer(np.arange(40) % 20 // 5, RNG(0).normal(0, 0.3, 600))
    get_single_finding(cohort, "drift")


def test_rett_donor_ids_are_detected_in_titles(real_data):
    files = {"path": "rawExpr_GSE128380.csv", "samples": "sampleInfo_GSE128380.csv"}
    cohort = read_source({key: str(real_data / "tables" / name) for key, name in files.items()})
    config = parse_remedy(audit_cohort(cohort, label="Genotype").iloc[0])
    findings = audit_cohort(cohort, label="Genotype", **config)
    assert findings["check"].tolist() == ["small_class"] * 2
    assert findings["detail"].str.contains("has 4 patients").all()


def test_the_parkinsons_recordings_are_grouped_by_speaker(real_data):
    cohort = read_source({"path": str(real_data / "clinical/parkinsons.data")})
    groups = clean_and_audit(cohort, make_study(label="status").cleaning).groups
    np.testing.assert_array_equal(groups, pd.factorize(cohort.samples.index.str[:12])[0])


def infer_patient_codes(cohort, **config):
    data = clean_cohort(cohort, make_study(**config).cleaning)
    return infer_groups(cohort, data, AuditContext.from_dataset(data))[0].groups


DILUTION_SERIES = {"row_count": 15, "trend": 1.5, "noise": 0.3}
REPEATED_DESIGNS = {
    "dilution series": ("{number}_{visit}", None, DILUTION_SERIES),
    "dilution series with a signal": ("{number}", "tube", DILUTION_SERIES | {"effect": 2}),
    "dilution series without ids": ("", "note", DILUTION_SERIES | {"noise": 0.2}),
    "dissimilar visits": ("p{number}t{visit}", None, {"noise": 5}),
    "visit in the last digits": ("{number}{visit:02}", None, {"noise": 5}),
    "visit first": ("t{visit}p{number}", None, {}),
    "keyword in the values": ("Patient {number}", "description", {"noise": 5, "row_count": 5}),
    "names": ("{name}", "owner", {"noise": 2}),
    "few names with many rows": ("{name}", "owner", {"patient_count": 12, "row_count": 12}),
    "technical header": ("{number}", "clinic_ref", {}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("design", REPEATED_DESIGNS)
def test_repeated_patients_are_grouped(design, kind):
    template, column, options = REPEATED_DESIGNS[design]
    cohort, expected = simulate_repeated_study(0, kind, template, column, **options)
    np.testing.assert_array_equal(infer_patient_codes(cohort), pd.factorize(expected)[0])


def test_score_drop_alone_adds_grouping(monkeypatch):
    monkeypatch.setattr(patients, "_has_similar_rows", lambda *_: False)
    cohort, expected = simulate_repeated_study(0, "expression", "{name}", "owner", noise=3)
    np.testing.assert_array_equal(infer_patient_codes(cohort), pd.factorize(expected)[0])


def test_each_class_may_have_its_own_id_column():
    cohort, expected = simulate_repeated_study(0, "expression", "{number}", "donor", noise=5)
    ids, is_case = cohort.samples["donor"], cohort.samples["label"] == "case"
    cohort = add_columns(cohort, donor=ids.mask(is_case, ""), patient=ids.where(is_case, ""))
    np.testing.assert_array_equal(infer_patient_codes(cohort), pd.factorize(expected)[0])


@pytest.mark.parametrize(
    ("column", "template", "expected_count"),
    [
        ("line_id", "{letter}x_1", 4),
        ("title", "No{number}{condition}", 4),
        ("title", "{condition}_{number}", 8),
        ("title", "rep{number}_{condition}", 8),
        ("replicate", "{number}", 8),
        ("well", "A0{number}", 8),
    ],
)
def test_pairs_are_told_from_numbering_within_classes(column, template, expected_count):
    pairs, classes = np.divmod(np.arange(8), 2)
    texts = [
        template.format(letter="abcd"[pair], number=pair + 1, condition=["pre", "post"][code])
        for pair, code in zip(pairs, classes, strict=True)
    ]
    scores = simulate_scores("expression", classes, 0, RNG(0))
    cohort = build_cohort("expression", scores, classes, {column: texts}, list("stuvwxyz"), RNG(1))
    assert infer_patient_codes(cohort).max() + 1 == expected_count


def test_pairs_without_ids_are_grouped():
    pairs, classes = np.divmod(RNG(0).permutation(60), 2)
    scores = RNG(1).normal(size=(30, 400))[pairs] + simulate_scores("expression", classes, 2, RNG(2))
    cohort = build_cohort("expression", scores, classes, {}, [f"S{row}" for row in range(60)], RNG(3))
    groups = pd.Series(infer_patient_codes(cohort))
    assert (groups.groupby(pairs).nunique() == 1).all()
    assert groups.nunique() >= 28  # without ids, two similar patients may be merged


@pytest.mark.parametrize("seed", range(12))
def test_batches_subtypes_and_serial_ids_are_not_patients(seed):
    cohort = simulate_independent_study(seed)
    assert infer_patient_codes(cohort).max() + 1 == len(cohort.samples)


def test_suffixes_added_to_repeated_ids_are_not_patients(tmp_path):
    sample_codes, assays = np.divmod(np.arange(480), 20)
    frame = pd.DataFrame(
        {
            "SampleID": [f"S{code:02}" for code in sample_codes],
            "assay": [f"OID{assay}" for assay in assays],
            "level": (assays + RNG(0).normal(0, 0.3, 480)).round(3),
            "label": np.where(sample_codes % 2, "case", "control"),
        }
    )
    frame.to_csv(tmp_path / "long.csv", index=False)
    cohort = read_source({"path": str(tmp_path / "long.csv")}, annotations=["SampleID"])
    np.testing.assert_array_equal(infer_patient_codes(cohort, group="SampleID"), sample_codes)


def test_macrophage_lines_are_paired(real_data):
    directory = real_data / "lab/salmon_macrophage"
    cohort = read_source({"files": f"{directory}/*/quant.sf*", "samples": str(directory / "coldata.csv")})
    groups = infer_patient_codes(cohort, label="condition_name")
    np.testing.assert_array_equal(groups, pd.factorize(cohort.samples["line_id"])[0])
