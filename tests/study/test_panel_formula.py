"""The panel's formula table reproduces its predictions."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from audit_helpers import make_clinical_cohort
from hypothesis import given
from hypothesis import strategies as st
from platforms import QUICK_CONFIG, DiseaseSimulator
from studies import as_frame, get_metric_value

from foldwise import FoldwiseError, evaluate
from foldwise.cli import main


@cache
def evaluate_study(platform="log array", classes=("control", "case")):
    disease = DiseaseSimulator(0, classes=classes)
    result = evaluate(data=disease.simulate_cohort(platform, 30, offset_std=0), **QUICK_CONFIG)
    return result, disease.simulate_cohort(platform, 30, offset_std=0)


def compute_margins(formula, values):
    """Return each class's linear score minus its cut-off."""
    weights = formula.pivot(index="term", columns="class", values="weight")
    terms = weights.drop(["intercept", "cut_off"])
    return values[terms.index] @ terms + weights.loc["intercept"] - weights.loc["cut_off"]


def get_panel_terms(result):
    return list(
        dict.fromkeys(
            term for term in result.tables["formula"]["term"] if term not in ("intercept", "cut_off")
        )
    )


@pytest.mark.parametrize("platform", ["log array", "counts", "linear array"])
def test_formula_table_reproduces_predictions_from_panel_genes(platform):
    result, new_samples = evaluate_study(platform)
    formula = result.tables["formula"]
    panel_values = new_samples[get_panel_terms(result)].copy()
    assert panel_values.shape[1] == 10
    assert formula["weight"][:10].sum() == pytest.approx(0, abs=1e-12)
    if platform != "log array":
        panel_values.iloc[0, 0] = 0
    log_values = (
        panel_values if platform == "log array" else np.log2(panel_values.where(panel_values > 0, 0.5))
    )
    margins = compute_margins(formula, log_values)["case"]
    predictions = result.model.predict(panel_values, model="panel")
    np.testing.assert_allclose(predictions["score"], margins + formula["weight"].iloc[-1], atol=1e-6)
    assert list(predictions["predicted"] == "case") == list(margins > 0)
    assert (predictions["predicted"] == new_samples["label"]).mean() > 0.9
    assert get_metric_value(result.tables, model="panel") > 0.9


def test_multiclass_panel_predicts_the_largest_margin():
    result, new_samples = evaluate_study(classes=("a", "b", "c"))
    predicted = result.model.predict(new_samples, model="panel")["predicted"]
    assert list(predicted) == list(compute_margins(result.tables["formula"], new_samples).idxmax(axis=1))
    assert (predicted == new_samples["label"]).mean() > 0.85


@given(st.floats(-3, 3))
def test_panel_score_is_invariant_to_a_sample_offset(log_offset):
    result, new_samples = evaluate_study()
    panel_values = new_samples[get_panel_terms(result)]
    np.testing.assert_allclose(
        *(result.model.predict(panel_values + offset, model="panel")["score"] for offset in (0, log_offset)),
        atol=1e-5,
    )


def test_panel_adds_reference_genes_if_all_markers_are_upregulated():
    disease = DiseaseSimulator(0)
    disease.effects[:] = 0
    disease.effects[1, :60] = 1.2
    frame = disease.simulate_cohort(samples_per_class=40, offset_std=0)
    result = evaluate(data=frame, features={"top": 30}, **QUICK_CONFIG)
    weights = result.tables["formula"].set_index("term")["weight"][:10]
    assert list(weights > 0) == list(weights.index.isin(disease.genes[:60]))
    assert get_metric_value(result.tables, model="panel") > 0.93


def test_qpcr_needs_a_cut_off_to_predict_classes(tmp_path, capfd):
    result, new_samples = evaluate_study()
    result.model.save(tmp_path)
    (35 - new_samples[get_panel_terms(result)] + np.arange(10)).to_csv(tmp_path / "ct.csv")

    def predict(*options):
        arguments = ["predict", str(tmp_path), str(tmp_path / "ct.csv"), "--model", "panel", "--scale", "ct"]
        assert main([*arguments, *options]) == 0
        return pd.read_csv(io.StringIO(capfd.readouterr().out), sep="\t", index_col=0)

    scores = predict()
    assert scores[["predicted", "p_case"]].isna().all(axis=None)
    assert (scores["score"] - result.model.predict(new_samples, model="panel")["score"]).std() < 1e-4
    assert (
        predict(f"--cut-off={scores['score'].median()}")["predicted"] == new_samples["label"]
    ).mean() > 0.9


def test_missing_panel_genes_give_a_warning_or_a_refusal():
    result, new_samples = evaluate_study()
    panel_values = new_samples[get_panel_terms(result)].copy()
    panel_values.iloc[0, 4] = np.nan
    panel_values.iloc[1, :6] = np.nan
    predictions = result.model.predict(panel_values, model="panel")
    assert list(predictions["predicted"][:2] != "") == [True, False]
    assert panel_values.columns[4] in predictions["reason"].iloc[0]


def test_table_formula_applies_to_raw_values():
    frame = as_frame(make_clinical_cohort(0, 400)).assign(
        ward=lambda rows: np.where(rows["test 1"].astype(float) > 1, "icu", rows["site"])
    )
    result = evaluate(data=frame, drop="test 1", panel=8, **QUICK_CONFIG)
    complete = frame[frame["test 0"] != ""]
    numbers = complete.apply(pd.to_numeric, errors="coerce")
    indicators = pd.get_dummies(complete.filter(regex="ward|site|sign"), prefix_sep=" = ")
    margins = compute_margins(result.tables["formula"], numbers.join(indicators).astype(float))["case"]
    assert len(get_panel_terms(result)) <= 8
    assert "sign 1 = yes" in get_panel_terms(result)
    assert list(result.model.predict(complete, model="panel")["predicted"] == "case") == list(margins > 0)


@pytest.mark.parametrize(("name", "offsets"), [("panel", 0), ("selected", 0.7), ("selected", 0)])
def test_adds_up_column_reports_additivity_of_contributions(name, offsets):
    result, _ = evaluate_study()
    disease = DiseaseSimulator(0)
    disease.rng = np.random.default_rng(5)
    predictions = result.model.predict(
        disease.simulate_cohort(samples_per_class=5, offset_std=offsets), model=name, explain=True
    )
    total = predictions.filter(like="push_").sum(axis=1) + predictions["log_odds_usual"]
    assert list((total - predictions["log_odds"]).abs() < 0.01) == list(predictions["adds_up"] == "yes")
    assert (predictions["adds_up"] == "yes").all() or (name, offsets) == ("selected", 0)
    sign = np.where(predictions["predicted"] == "case", 1, -1)
    np.testing.assert_allclose(
        1 / (1 + np.exp(-sign * predictions["log_odds"])), predictions["p_case"], atol=1e-5
    )
    assert (
        np.ptp(disease.effects, axis=0)[pd.Index(disease.genes).get_indexer(predictions["feature_1"])] > 0
    ).mean() > 0.7


def test_unknown_model_error_lists_available_models():
    result, new_samples = evaluate_study()
    with pytest.raises(FoldwiseError, match="It has 'selected', 'panel'"):
        result.model.predict(new_samples, model="combined")
