"""Biomarker analyses: operating points, predictive values, added value, signatures and subgroups."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from platforms import QUICK_CONFIG, DiseaseSimulator
from reference_r import run_r
from scipy.special import expit, logit
from studies import as_frame, get_metric_value, make_dataset, make_expression_cohort, make_table_cohort

from foldwise import FoldwiseError, evaluate
from foldwise.inspection.differential import compute_differential_expression
from foldwise.inspection.enrichment import compute_enrichment
from foldwise.metrics.diagnostic import (
    compute_net_benefit,
    compute_predictive_scores,
    fit_calibration_coefficients,
)

DEFAULT_INNER_FOLDS_CONFIG = QUICK_CONFIG | {"evaluation": {"repeats": 1}}


@pytest.mark.parametrize("metric", ["sensitivity", "specificity"])
def test_stated_cut_off_reaches_the_operating_point_on_new_samples(metric):
    disease = DiseaseSimulator(0, effect=0.2, gene_count=300)
    frame = disease.simulate_cohort(samples_per_class=150, offset_std=0)
    new_samples = disease.simulate_cohort(samples_per_class=400, offset_std=0)
    result = evaluate(
        data=frame,
        operating_point={metric: 0.95},
        validate={"new": {"data": new_samples}},
        **DEFAULT_INNER_FOLDS_CONFIG,
    )
    for model in ("selected", "panel"):
        assert 0.9 < get_metric_value(result.tables, metric, model, cohort="new", variant="") < 0.995
    assert f"At the cut-off for a {metric} of 0.95, new got" in result.headline
    cut_off = float(result.headline.split("is above ")[1][:5])
    predictions = result.model.predict(new_samples).query("reason == ''")
    unambiguous = predictions[(predictions["p_case"] - cut_off).abs() > 1e-3]
    assert abs(cut_off - 0.5) > 0.1
    assert list(unambiguous["predicted"] == "case") == list(unambiguous["p_case"] > cut_off)


@pytest.mark.parametrize(
    ("cohort", "keys", "message"),
    [
        (
            make_expression_cohort((20, 20)),
            {"operating_point": {"sensitivity": 0.95}},
            "only with 20 training patients.*has 16",
        ),
        (
            make_expression_cohort(),
            {"operating_point": {"sensitivity": 0.5}},
            "`operating_point` takes two classes",
        ),
        (make_expression_cohort(), {"prevalence": 0.1}, "`prevalence` takes two classes"),
        (make_expression_cohort(), {"signatures": {"none": ["TP53"]}}, "No gene of the signature 'none'"),
        (make_expression_cohort(), {"signatures": {"logistic": ["g1"]}}, "is a model's"),
        (make_expression_cohort(), {"clinical": "label"}, "names the label"),
        (make_table_cohort(), {"label": ["type", "subtype"], "panel": 5}, "takes one label"),
    ],
)
def test_inapplicable_biomarker_keys_are_refused(cohort, keys, message):
    with pytest.raises(FoldwiseError, match=message):
        evaluate(data=as_frame(cohort), **QUICK_CONFIG | {"kind": cohort.kind} | keys)


def test_predictive_values_on_a_worked_example():
    """Of 1,000 people 100 are ill. The test has 90 true positives and 180 false positives."""
    actual = compute_predictive_scores((0.9, 0.82, 0.95), (0.8, 0.77, 0.83), 0.1)
    expected = {"ppv": 90 / 270, "npv": 720 / 730, "lr_positive": 4.5, "lr_negative": 0.125}
    assert {name: interval[0] for name, interval in actual.items()} == pytest.approx(expected)
    margin = np.exp(1.96 * np.sqrt(1 / 90 - 1 / 100 + 1 / 180 - 1 / 900))  # Simel et al. 1991
    assert actual["lr_positive"][1:] == pytest.approx((4.5 / margin, 4.5 * margin), rel=0.05)


@given(st.integers(1, 20), st.integers(1, 20), st.floats(0.001, 0.9))
def test_predictive_values_lie_in_their_intervals(true_positives, true_negatives, prevalence):
    scores = [
        (hits / 20, *sm.stats.proportion_confint(hits, 20, method="beta"))
        for hits in (true_positives, true_negatives)
    ]
    for name, (estimate, low, high) in compute_predictive_scores(*scores, prevalence).items():
        assert 0 <= low <= estimate + 1e-12
        assert estimate <= high + 1e-12
        assert low < high
        assert high <= 1 or name.startswith("lr")


def test_calibration_equals_statsmodels():
    rng = np.random.default_rng(0)
    risks = expit(rng.normal(0, 2, 200))
    cases = rng.random(200) < expit(0.4 + 0.6 * logit(risks))
    actual = fit_calibration_coefficients(cases, risks, np.ones(200), np.arange(200), 200)
    fits = {
        "calibration_slope": sm.GLM(cases, sm.add_constant(logit(risks)), sm.families.Binomial()),
        "calibration_intercept": sm.GLM(cases, np.ones(200), sm.families.Binomial(), offset=logit(risks)),
    }
    for name, model in fits.items():
        fit = model.fit(cov_type="HC0")
        assert actual[name][0] == pytest.approx(fit.params[-1])
        assert np.linalg.norm(actual[name][1:] - actual[name][0]) == pytest.approx(fit.bse[-1], rel=1e-4)


def test_calibration_slope_is_nan_under_perfect_separation():
    risks = expit(np.random.default_rng(0).normal(0, 2, 200))
    coefficients = fit_calibration_coefficients(risks > 0.5, risks, np.ones(200), np.arange(200), 200)
    assert np.isnan(coefficients["calibration_slope"][0])


def test_net_benefit_on_a_worked_example():
    cases = np.arange(10) < 4
    risks = np.array([0.9, 0.6, 0.3, 0.1, 0.7, 0.25, 0.1, 0.1, 0.1, 0.1])
    result = compute_net_benefit(cases, risks, np.ones(10), np.array([0.2, 0.5]))
    assert result == pytest.approx([3 / 10 - 2 / 10 / 4, 2 / 10 - 1 / 10])


@pytest.mark.parametrize(("effect", "verdict"), [(0, "are not shown to add to"), (0.6, "add to")])
def test_headline_reports_added_value_over_clinical_columns(effect, verdict):
    disease = DiseaseSimulator(1, effect=effect, gene_count=300)
    frame, new_samples = (disease.simulate_cohort(samples_per_class=100, offset_std=0) for _ in range(2))
    frame, new_samples = (
        cohort_frame.assign(
            age=disease.rng.normal(55 + 10 * (cohort_frame["label"] == "case"), 10).round(),
            sex=list("ffmm") * 50,
        )
        for cohort_frame in (frame, new_samples)
    )
    result = evaluate(
        data=frame, clinical=["age", "sex"], validate={"new": {"data": new_samples}}, **QUICK_CONFIG
    )
    assert f"The measurements {verdict} the clinical columns" in result.headline
    clinical_auc, combined_auc = (
        get_metric_value(result.tables, "auc", name, cohort="new") for name in ("clinical", "combined")
    )
    assert combined_auc > clinical_auc - 0.03 > 0.65
    reference_fit = sm.Logit(
        frame["label"] == "case",
        sm.add_constant(pd.DataFrame({"age": frame["age"], "m": 1.0 * (frame["sex"] == "m")})),
    ).fit(disp=0)
    np.testing.assert_allclose(
        result.model.predict(frame, model="clinical")["p_case"], reference_fit.predict(), atol=0.01
    )
    assert (
        (result.model.predict(new_samples, model="combined")["predicted"] == new_samples["label"]).mean()
    ) == pytest.approx(get_metric_value(result.tables, model="combined", cohort="new"))
    with pytest.raises(FoldwiseError, match="lack the clinical column"):
        result.model.predict(new_samples.drop(columns="age"), model="combined")


def test_only_true_signatures_beat_random_lists_at_varying_depth():
    disease = DiseaseSimulator(0, effect=0.7)
    order = np.array(disease.genes)[
        np.argsort(np.diff(disease.effects, axis=0)[0] * (disease.gene_means > 5))
    ].tolist()
    null_genes = [
        gene
        for gene, has_effect, level in zip(
            disease.genes, disease.effects.any(axis=0), disease.gene_means, strict=True
        )
        if not has_effect and level > 6
    ]
    signatures = {
        "both": {"up": [order[-1].lower(), order[-2], "ABSENT"], "down": order[:1]},
        "up": {"up": order[-3:]},
        "plain": order[:3],
        "idle": {"up": null_genes[:3]},
    }
    tables = evaluate(
        normalise=True,
        data=disease.simulate_cohort("counts", 40, depth=3),
        signatures=signatures,
        **QUICK_CONFIG,
    ).tables
    rows = tables["signatures"].set_index("signature")
    assert rows.loc["both", ["genes", "found", "missing"]].tolist() == [4, 3, "ABSENT"]
    assert (rows["p_value"] < 0.05).to_dict() == {"both": True, "up": True, "plain": True, "idle": False}
    assert get_metric_value(tables, "auc", "idle") < 0.68 < 0.9 < get_metric_value(tables, "auc", "both")
    assert len(tables["comparisons"].query("model == 'selected' and other_model == 'both'")) == 2


@pytest.fixture(scope="module")
def subgroup_study():
    """Ward `b` has no signal, and the first sample is mislabelled."""
    disease = DiseaseSimulator(0, gene_count=300)
    frame = disease.simulate_cohort(samples_per_class=60, offset_std=0)
    noise = DiseaseSimulator(0, effect=0, gene_count=300).simulate_cohort(samples_per_class=60, offset_std=0)
    frame.iloc[80:, :-1] = noise.iloc[80:, :-1].to_numpy() + 0.8 * disease.effects.mean(axis=0)
    frame.iloc[0, -1] = "case"
    frame = frame.assign(ward=["a"] * 74 + ["tiny"] * 6 + ["b"] * 40, age=np.arange(120) % 50 + 20)
    return frame, evaluate(data=frame, subgroups=["ward", "age"], batch="none", **QUICK_CONFIG).tables


def test_subgroup_table_scores_only_large_enough_subgroups(subgroup_study):
    _, tables = subgroup_study
    rows = tables["subgroups"].query("metric == 'balanced_accuracy'").set_index("subgroup")
    assert rows.loc["a", "ci_low"] > rows.loc["b", "value"]
    assert np.isnan(rows.loc["tiny", "value"])
    assert rows.loc["tiny", "note"].startswith("too few to conclude: 3 of")
    assert rows.loc[["under 39.5", "39.5 or more"], "patients"].sum() == 120


def test_hard_cases_include_the_mislabelled_sample(subgroup_study):
    frame, tables = subgroup_study
    hard_cases = tables["hard_cases"].set_index("sample")
    assert list(hard_cases.index.intersection(frame.index[:80])) == [frame.index[0]]
    assert hard_cases.loc[frame.index[0], ["truth", "predicted", "share_wrong"]].tolist() == [
        "case",
        "control",
        1,
    ]


def test_table_one_summarizes_patients_by_class(subgroup_study):
    frame, tables = subgroup_study
    case_summary = tables["table_1"].set_index("characteristic")["case"]
    ages = frame.loc[frame["label"] == "case", "age"].quantile([0.5, 0.25, 0.75])
    assert case_summary[["patients", "ward: b", "age"]].tolist() == [
        "61",
        "20 (33%)",
        "{:g} ({:g} to {:g})".format(*ages),
    ]


def test_enrichment_equals_limma_camera(tmp_path):
    cohort = make_expression_cohort(class_counts=(10, 10), feature_count=300, effect=1)
    sets = {"a up": range(10), "b up": range(10, 20), "idle": range(100, 130), "absent": range(900, 910)}
    lines = ["\t".join([name, "", *(f"G{index}" for index in genes)]) for name, genes in sets.items()]
    (tmp_path / "sets.gmt").write_text("\r\n".join(lines))
    data = make_dataset(cohort)
    actual = compute_enrichment(
        data, compute_differential_expression(data, [("b", "a")]), str(tmp_path / "sets.gmt")
    ).sort_values("gene_set")
    script = (
        "result <- camera(t(values), list(1:10, 11:20, 101:130), cbind(1, rep(0:1, each = 10)), sort = "
        "FALSE)[c('PValue', 'FDR')]"
    )
    np.testing.assert_allclose(
        actual[["p_value", "adj_p_value"]], run_r(script, ["limma"], values=cohort.values), rtol=1e-4
    )
    assert list(actual["direction"][:2]) == ["down", "up"]


@pytest.mark.parametrize("positive", ["a", "b"])
def test_signature_is_scored_in_its_given_direction(positive):
    cohort = make_expression_cohort((30, 30), feature_count=200, effect=0.8)
    signatures = {
        "right": {"up": ["g10", "g11"], "down": ["g0", "g1"]},
        "swapped": {"up": ["g0", "g1"], "down": ["g10", "g11"]},
        "one_sided": {"up": ["g0", "g1", "g2"]},
    }
    keys = {"kind": "expression", "models": "logistic", "evaluation": {"repeats": 1}}
    tables = evaluate(
        data=as_frame(cohort), label="label", positive=positive, signatures=signatures, **keys
    ).tables
    aucs = tables["metrics"].query("metric == 'auc'").set_index("model")["value"]
    p_values = tables["signatures"].set_index("signature")["p_value"]
    correct_name, reversed_name = ("right", "swapped") if positive == "b" else ("swapped", "right")
    assert aucs[correct_name] > 0.8
    assert aucs[reversed_name] == pytest.approx(1 - aucs[correct_name], abs=0.01)
    assert (aucs["one_sided"] > 0.5) == (positive == "a")
    assert p_values[correct_name] < 0.05 < 0.95 < p_values[reversed_name]
