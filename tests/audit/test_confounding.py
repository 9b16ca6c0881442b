import numpy as np
import pandas as pd
import pytest
from audit_helpers import add_columns, make_array_cohort, make_clinical_cohort
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from studies import make_study

from foldwise import FoldwiseError
from foldwise.audit.association import measure_categorical_association, measure_numeric_association
from foldwise.audit.corrections import clean_and_audit
from foldwise.audit.overlap import compute_overlap_weights
from foldwise.data.confounders import parse_confounder
from foldwise.sources.read import read_source

RNG = np.random.default_rng
IS_CASE = (make_array_cohort().samples["label"] == "case").to_numpy()
CONFOUNDED = IS_CASE ^ (np.arange(len(IS_CASE)) % 5 == 0)


def audit_columns(config=None, **columns):
    return clean_and_audit(add_columns(make_array_cohort(), **columns), make_study(**config or {}).cleaning)


def list_findings(data):
    return [
        (finding.severity, finding.subject) for finding in data.findings if finding.check == "confounding"
    ]


def make_artefact_cohort(effect):
    """`freezer` goes with the label and moves every gene. The classes differ by `effect` in 40 genes."""
    rng = RNG(0)
    cohort = make_array_cohort(class_size=50)
    is_case = (cohort.samples["label"] == "case").to_numpy()
    is_moved = is_case ^ (np.arange(100) % 5 == 0)
    cohort.values[:] = rng.normal(8, 0.5, (100, 600)) + np.outer(is_moved, rng.normal(0, 0.4, 600))
    cohort.values[is_case, :40] += effect * np.resize([1, -1], 40)
    return add_columns(cohort, freezer=is_moved)


@pytest.mark.parametrize("column", ["batch", "platform_id", "scanDate"])
def test_confounded_batch_is_added(column):
    data = audit_columns(**{column: CONFOUNDED})
    assert (data.batch.name, data.is_overlap_weighted) == (column, True)
    assert list_findings(data) == [("info", column)]


@pytest.mark.parametrize("column", ["RIN", "post-mortem interval", "Injection_Order"])
def test_technical_number_is_added_even_under_covariates(column):
    numbers = (RNG(0).normal(7, 0.8, 40) - 1.2 * IS_CASE).round(2)
    data = audit_columns({"covariates": [column]}, **{column: numbers})
    assert (data.cleaning.confounders, data.is_overlap_weighted) == ((column,), True)
    assert not audit_columns({"confounders": "none"}, **{column: numbers}).is_overlap_weighted


def test_platform_nested_in_class_stops_unless_overruled():
    with pytest.raises(FoldwiseError, match=r"(?s)No score can be honest: 'platform'.*`batch: none`"):
        audit_columns(platform=IS_CASE)
    assert list_findings(audit_columns({"batch": "none"}, platform=IS_CASE)) == [("high", "platform")]


def test_named_confounder_without_overlap_stops():
    with pytest.raises(FoldwiseError, match="No score can be honest: 'dose'"):
        audit_columns({"confounders": ["dose"]}, dose=(IS_CASE * 10 + RNG(0).random(40)).round(3))


def test_unknown_column_that_explains_the_score_stops_until_answered():
    cohort = make_artefact_cohort(0)
    with pytest.raises(FoldwiseError, match=r"`confounders: \[freezer\]`.*`drop: \[freezer\]`"):
        clean_and_audit(cohort, make_study().cleaning)
    assert clean_and_audit(cohort, make_study(confounders=["freezer"]).cleaning).is_overlap_weighted
    assert not clean_and_audit(cohort, make_study(drop=["freezer"]).cleaning).is_overlap_weighted


def test_unknown_column_beside_a_real_signal_is_a_caution():
    data = clean_and_audit(make_artefact_cohort(1), make_study().cleaning)
    assert list_findings(data) == [("medium", "freezer")]


def test_unknown_column_without_an_effect_passes():
    assert list_findings(audit_columns(freezer=CONFOUNDED)) == []


@pytest.mark.parametrize("column", ["cohort", "study group", "smoking status"])
def test_column_that_restates_the_label_never_stops(column):
    data = audit_columns(**{column: "a " + make_array_cohort().samples["label"]})
    assert not data.is_overlap_weighted


def test_column_filled_for_one_class_never_stops():
    cohort = make_artefact_cohort(0)
    is_case = cohort.samples["label"] == "case"
    cohort = add_columns(cohort, freezer=cohort.samples["freezer"].where(is_case, ""))
    assert list_findings(clean_and_audit(cohort, make_study().cleaning)) == []


def test_age_gets_weights_of_its_own_and_leaves_the_headline_alone():
    ages = (RNG(0).normal(50, 7, 40) + 10 * IS_CASE).round()
    data = audit_columns(age=[f"{age:.0f} years" for age in ages])
    assert (data.is_overlap_weighted, data.demographic_names) == (False, ("age",))
    means = [np.average(ages[mask], weights=data.demographic_weights[mask]) for mask in (IS_CASE, ~IS_CASE)]
    assert means[0] == pytest.approx(means[1], abs=0.01)
    assert data.findings[0].detail.startswith(
        f"The case patients are older than the control patients: a median of {np.median(ages[IS_CASE]):g} "
    )


def test_site_feature_of_a_table_becomes_its_batch():
    cohort = make_clinical_cohort()
    cohort.samples.loc[(cohort.samples["label"] == "case") & (np.arange(300) % 4 > 0), "site"] = "south"
    data = clean_and_audit(cohort, make_study().cleaning)
    assert data.batch.name == "site"
    assert "site" not in data.cohort.features


def test_bladderbatch_is_confounded(real_data):
    with pytest.raises(FoldwiseError, match="No score can be honest: 'batch'"):
        clean_and_audit(read_source({"bioconductor": "bladderbatch"}), make_study(label="cancer").cleaning)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 10_000))
def test_overlap_weights_balance_a_number_and_a_category(seed):
    rng = RNG(seed)
    classes = np.arange(120) % 2
    numbers = (rng.normal(size=120) + classes).round(3)
    is_north = rng.random(120) < 0.3 + 0.4 * classes
    columns = [parse_confounder(pd.Series(values).astype(str)) for values in (numbers, is_north)]
    weights = compute_overlap_weights(classes, columns)
    for values in (numbers, is_north):
        means = [np.average(values[classes == code], weights=weights[classes == code]) for code in (0, 1)]
        assert means[0] == pytest.approx(means[1], abs=1e-3)


def test_class_that_was_run_first_and_last_is_associated_with_the_order():
    order = np.arange(80.0)
    strength, p_value = measure_numeric_association(order, (abs(order - 39.5) > 20).astype(int))
    assert strength > 0.8
    assert p_value < 1e-6


@pytest.fixture(scope="module")
def random_columns():
    rng = RNG(0)
    return {
        name: rng.integers(0, high, 200) for name, high in (("classes", 3), ("codes", 4), ("numbers", 30))
    }


def test_categorical_p_value_matches_chi_squared_test(random_columns):
    codes, classes = random_columns["codes"], random_columns["classes"]
    expected = stats.chi2_contingency(pd.crosstab(codes, classes)).pvalue
    assert measure_categorical_association(codes, classes)[1] == pytest.approx(expected)


def test_numeric_p_value_is_kruskal_wallis_corrected_for_two_tests(random_columns):
    classes = random_columns["classes"]
    numbers = random_columns["numbers"] + 3.0 * classes
    expected = stats.kruskal(*(numbers[classes == code] for code in range(3))).pvalue
    assert measure_numeric_association(numbers, classes)[1] == pytest.approx(2 * expected)


def test_small_sample_p_value_approximates_fisher_exact_test():
    codes = np.repeat([0, 1, 0, 1], [6, 1, 1, 6])
    classes = np.repeat([0, 1], 7)
    expected = stats.fisher_exact([[6, 1], [1, 6]])[1]
    assert measure_categorical_association(codes, classes)[1] == pytest.approx(expected, rel=0.15)
