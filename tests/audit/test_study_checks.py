"""Study-level checks: placeholder zeros, leaking `clinical` columns and shared patients."""

import numpy as np
import pandas as pd
import pytest
from studies import make_study

from foldwise import FoldwiseError
from foldwise.data.reading import read_cohorts
from foldwise.sources.frames import as_source
from foldwise.study.dataset import build_training_dataset


def build_dataset(data=None, cohorts=None, **config):
    if cohorts:
        config["cohorts"] = {name: {"data": as_source(frame)} for name, frame in cohorts.items()}
    else:
        config["data"] = as_source(data)
    study = make_study(**config)
    return build_training_dataset(
        read_cohorts(study.training_sources, False)[0], study.cleaning_by_cohort, study.cleaning
    )


def make_table(seed=0, row_count=120, **columns):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.resize(["case", "control"], row_count))
    noise = {name: rng.normal(50, 9, row_count).round(2) for name in ("a", "b", "c")}
    return pd.DataFrame({"label": labels, **noise, **columns})


def make_cholesterol(zero_count, seed=1):
    values = np.random.default_rng(seed).normal(240, 50, 120).round()
    values[:zero_count] = 0
    return values


def test_placeholder_zeros_raise_with_both_remedies():
    with pytest.raises(FoldwiseError, match=r"(?s)0 in 20 patient.*chol: \{0: null\}.*keep: \[chol\]"):
        build_dataset(make_table(chol=make_cholesterol(20)))


@pytest.mark.parametrize(
    ("config", "zero_count"), [({"encode": {"chol": {0: None}}}, 0), ({"keep": "chol"}, 20)]
)
def test_encode_or_keep_resolves_placeholder_zeros(config, zero_count):
    cohort = build_dataset(make_table(chol=make_cholesterol(20)), **config).cohort
    values = cohort.values[:, cohort.features.index("chol")]
    assert (values == 0).sum() == zero_count
    assert np.isnan(values).sum() == 20 - zero_count


def test_zeros_are_checked_across_joined_cohorts():
    cohorts = {"north": make_table(0, chol=make_cholesterol(0)), "south": make_table(1, chol=0)}
    with pytest.raises(FoldwiseError, match="0 in 120 patient"):
        build_dataset(cohorts=cohorts)


def test_a_single_zero_is_a_finding():
    (finding,) = build_dataset(make_table(chol=make_cholesterol(1))).findings
    assert (finding.check, finding.severity, finding.subject) == ("implausible_value", "medium", "chol")


@pytest.mark.parametrize("seed", range(5))
def test_true_zeros_are_not_reported(seed):
    rng = np.random.default_rng(seed)
    is_exposed = rng.random(120) < 0.6
    table = make_table(
        pack_years=is_exposed * rng.gamma(3, 10, 120).round(1),
        heavy_pack_years=is_exposed * (10 + rng.gamma(3, 10, 120)).round(),
        children=rng.poisson(2, 120),
        change=rng.normal(0, 3, 120).round(),
    )
    assert not [row for row in build_dataset(table).findings if row.check == "implausible_value"]


def make_expression(seed=0, profiles=None, **columns):
    rng = np.random.default_rng(seed)
    values = np.random.default_rng(0).normal(8, 2, 200) + rng.normal(0, 0.5, (60, 200))
    genes = pd.DataFrame(values + (0 if profiles is None else profiles)).add_prefix("GENE")
    sheet = {"sample": [f"cohort{seed}-{row}x" for row in range(60)], "label": ["case", "control"] * 30}
    return pd.DataFrame(sheet | columns).join(genes)


@pytest.mark.parametrize(
    "values", [["treated", "untreated"] * 30, np.arange(60) % 2 * 9 + np.arange(60) / 20]
)
def test_leaking_clinical_column_raises(values):
    with pytest.raises(FoldwiseError, match=r"(?s)therapy.*keep: \[therapy\].*remove it from `clinical`"):
        build_dataset(make_expression(therapy=values), kind="expression", clinical="therapy")


def test_kept_clinical_column_is_reported_and_not_a_feature():
    frame = make_expression(therapy=np.arange(60) % 2 * 9 + np.arange(60) / 20)
    data = build_dataset(frame, kind="expression", clinical="therapy", keep="therapy")
    assert "therapy" not in data.cohort.features
    assert ("giveaway", "info", "therapy") in [finding[:3] for finding in data.findings]


def build_two_cohorts(names, is_similar, **config):
    profiles = np.random.default_rng(9).normal(0, 0.35, (60, 200)) if is_similar else None
    cohorts = {f"visit{seed}": make_expression(seed, profiles, patient=names) for seed in (1, 2)}
    return build_dataset(cohorts=cohorts, kind="expression", id="sample", group="patient", **config)


HOSPITAL_NUMBERS = [f"PT-{7000 + 13 * row}" for row in range(60)]
SERIAL_NUMBERS = [f"P{row + 1:02d}" for row in range(60)]


@pytest.mark.parametrize(("names", "is_similar"), [(HOSPITAL_NUMBERS, False), (SERIAL_NUMBERS, True)])
def test_shared_patient_names_raise_with_both_remedies(names, is_similar):
    with pytest.raises(FoldwiseError, match=r"(?s)shared_patients: true.*shared_patients: false"):
        build_two_cohorts(names, is_similar)


@pytest.mark.parametrize(("shared_patients", "patient_count"), [(True, 60), (False, 120)])
def test_shared_patients_key_determines_groups(shared_patients, patient_count):
    data = build_two_cohorts(HOSPITAL_NUMBERS, False, shared_patients=shared_patients)
    assert len(np.unique(data.groups)) == patient_count


def test_independent_serial_numbers_are_distinct_patients():
    assert len(np.unique(build_two_cohorts(SERIAL_NUMBERS, False).groups)) == 120
