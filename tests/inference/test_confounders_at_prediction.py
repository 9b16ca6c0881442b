import numpy as np
import pandas as pd
import pytest
from confounded_studies import simulate_study
from studies import get_metric_value

from foldwise import FoldwiseError, evaluate, load

QUICK_CONFIG = {
    "models": "logistic",
    "panel": 0,
    "evaluation": {"repeats": 1, "folds": 3, "inner_folds": 2},
}


@pytest.fixture(scope="module")
def study():
    return simulate_study("rin", "table", "single", True, 0) | QUICK_CONFIG


@pytest.fixture(scope="module")
def result(study):
    return evaluate(**study)


def test_one_sample_gets_its_cohort_prediction_after_reloading(study, result, tmp_path):
    result.model.save(tmp_path)
    expected = result.model.predict(study["data"]).iloc[:1]
    pd.testing.assert_frame_equal(load(tmp_path).predict(study["data"].iloc[:1]), expected)
    assert expected["reason"].tolist() == [""]


def test_missing_added_confounder_takes_its_training_mean(study, result):
    sample = study["data"].iloc[:1]
    actual = result.model.predict(sample.drop(columns="RIN"))
    expected = result.model.predict(sample.assign(RIN=study["data"]["RIN"].mean()))
    np.testing.assert_allclose(actual["p_case"], expected["p_case"], atol=1e-6)
    assert "no known value of 'RIN'" in actual["reason"].item()


def test_headline_gives_the_score_without_the_added_confounder(result):
    score = get_metric_value(result.tables, variant="confounders_unknown")
    assert f"without 'RIN', the balanced accuracy is {score:.3f}" in result.headline
    probabilities = result.tables["predictions"].query("model == 'selected'").groupby("variant")["p_case"]
    assert not np.allclose(probabilities.get_group(""), probabilities.get_group("confounders_unknown"))


def test_missing_named_confounder_is_an_error(study):
    model = evaluate(**study, confounders="RIN").model
    with pytest.raises(FoldwiseError, match="The model adjusts for 'RIN'"):
        model.predict(study["data"].drop(columns="RIN"))


def test_adjusted_variant_removes_the_score_that_age_gives():
    study = simulate_study("rin", "table", "single", False, 0) | QUICK_CONFIG
    study["data"] = study["data"].assign(age=lambda frame: (10 * frame["RIN"]).round()).drop(columns="RIN")
    result = evaluate(**study)
    adjusted = get_metric_value(result.tables, variant="adjusted")
    assert get_metric_value(result.tables) > 0.68 > 0.6 > adjusted
    assert f"alike in 'age', the balanced accuracy is {adjusted:.3f}" in result.headline


def test_external_cohort_is_weighted_if_its_confounder_goes_with_the_label():
    study = simulate_study("rin", "table", "external", False, 0) | QUICK_CONFIG
    rows = evaluate(**study).tables["predictions"].query("cohort == 'external' and model == 'selected'")
    rows = rows.join(study["validate"]["external"]["data"]["RIN"], on="sample")
    case_mean, control_mean = (
        np.average(part["RIN"], weights=part["weight"]) for _, part in rows.groupby("truth")
    )
    assert case_mean == pytest.approx(control_mean, abs=0.01)


@pytest.mark.parametrize("seed", range(2))
def test_adjustment_ignores_the_held_out_rows(seed):
    study = simulate_study("rin", "table", "single", True, seed) | QUICK_CONFIG | {"confounders": "RIN"}
    study["evaluation"] = {"holdout": 0.3, "repeats": 1, "inner_folds": 2}
    before = evaluate(**study).tables["predictions"].query("model == 'selected'")
    changed_ids = before["sample"].iloc[1:]
    study["data"].loc[changed_ids, "RIN"] += 0.5
    study["data"].loc[changed_ids, "GENE0"] *= 1.1
    after = evaluate(**study).tables["predictions"].query("model == 'selected'")
    assert after["p_case"].iloc[0] == before["p_case"].iloc[0]
    assert not np.allclose(after["p_case"], before["p_case"])
