"""Training on several cohorts, and reporting metrics for each."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from audit_helpers import make_clinical_cohort
from platforms import QUICK_CONFIG, DiseaseSimulator, make_joined_dataset
from reference_r import run_r
from scipy import stats
from statsmodels.stats.meta_analysis import combine_effects
from studies import as_frame, get_metric_value, make_study

from foldwise import FoldwiseError, evaluate
from foldwise.inspection.differential import compute_differential_expression
from foldwise.model_selection.planning import plan_splits
from foldwise.steps.meta_analysis import ClassEffects, pool_effects

STUDY_KEYS = {"label": "label", "models": "logistic"}


@cache
def evaluate_four_cohorts():
    simulator = DiseaseSimulator(0, effect=0.6)
    cohorts = simulator.simulate_cohorts(4)
    cohorts["site1"] = {"data": cohorts["site1"]["data"].iloc[:, 100:]}
    relabelled = (
        cohorts["site2"]["data"].rename(columns={"label": "state"}).replace({"case": "TB", "control": "well"})
    )
    cohorts["site2"] = {"data": relabelled, "label": "state", "classes": {"Case": "TB", "control": "well"}}
    return simulator, cohorts, evaluate(cohorts=cohorts, **STUDY_KEYS)


def test_cv_metric_is_mean_of_held_out_cohorts_with_interval():
    _, cohorts, result = evaluate_four_cohorts()
    rows = result.tables["metrics"].query("model == 'selected' and variant == '' and metric == 'log_loss'")
    rows = rows.set_index("cohort")
    cohort_scores = rows.loc[list(cohorts), "value"]
    low, high = stats.ttest_1samp(cohort_scores, 0).confidence_interval()
    assert rows.loc["cv", "value"] == pytest.approx(cohort_scores.mean())
    assert rows.loc["cv", "ci_low"] <= max(low, 0) + 1e-9
    assert rows.loc["cv", "ci_high"] >= high - 1e-9
    assert rows.loc["cv", "range_high"] > rows.loc["cv", "ci_high"]
    assert get_metric_value(result.tables, cohort="cv", variant="") > 0.75
    assert get_metric_value(result.tables, cohort="cv", variant="as_cohort") > 0.85
    assert "as the mean of 4 held-out cohorts" in result.headline


def test_held_out_predictions_match_model_trained_on_other_cohorts():
    _, cohorts, result = evaluate_four_cohorts()
    others = {name: cohort_config for name, cohort_config in cohorts.items() if name != "site3"}
    expected = evaluate(cohorts=others, **STUDY_KEYS).model.predict(cohorts["site3"]["data"])
    scored = result.tables["predictions"].query("model == 'selected' and variant == ''").set_index("sample")
    np.testing.assert_allclose(expected["p_case"], scored.loc[expected.index, "p_case"], atol=1e-4)


@pytest.mark.parametrize(("count", "by_cohort"), [(3, False), (4, True)])
def test_tuning_is_by_cohort_from_three_training_cohorts(count, by_cohort):
    data = make_joined_dataset(DiseaseSimulator(0).simulate_cohorts(count))
    split = plan_splits(data, make_study().main_experiment.recipe.design, 1)[0]
    assert set(data.sample_cohorts.iloc[split.test_indices]) == {"site0"}
    assert {data.sample_cohorts.iloc[test].nunique() == 1 for _, test in split.inner} == {by_cohort}


def test_cohorts_with_different_priors_and_no_signal_score_at_chance():
    cohorts = DiseaseSimulator(0, effect=0).simulate_cohorts(4)
    for index, cohort_config in enumerate(cohorts.values()):
        frame = DiseaseSimulator(index, effect=0).simulate_cohort(samples_per_class=60)
        cohort_config["data"] = frame[
            (frame["label"] == ("case", "control")[index % 2]) | (np.arange(120) < 30)
        ]
    for keys in ({}, {"evaluation": {"folds": 3, "repeats": 1}}):
        assert (
            get_metric_value(evaluate(cohorts=cohorts, **STUDY_KEYS, **keys).tables, cohort="cv", variant="")
            < 0.6
        )


def test_sample_duplicated_across_cohorts_counts_once():
    simulator = DiseaseSimulator(0)
    first = simulator.simulate_cohort()
    second = simulator.simulate_cohort()
    copies = 2 ** first.iloc[:3, :-1].set_axis(["x", "y", "z"])
    second = pd.concat([2 ** second.iloc[:, :-1], copies]).assign(
        label=[*second["label"], *first["label"][:3]]
    )
    data = make_joined_dataset({"a": {"data": first}, "b": {"data": second}})
    assert data.sample_cohorts.value_counts().to_dict() == {"a": 30, "b": 30}


def test_equal_row_numbers_in_two_cohorts_are_distinct_samples():
    simulator = DiseaseSimulator(0)
    numbered = {name: {"data": simulator.simulate_cohort().reset_index(drop=True)} for name in "ab"}
    assert make_joined_dataset(numbered).ids[[0, 30]].tolist() == ["a:1", "b:1"]


def test_single_class_cohort_reports_sensitivity_without_balanced_accuracy():
    simulator = DiseaseSimulator(0)
    cohorts = simulator.simulate_cohorts(2) | {
        "ward": {"data": simulator.simulate_cohort().query("label == 'case'")}
    }
    tables = evaluate(cohorts=cohorts, **STUDY_KEYS).tables
    assert get_metric_value(tables, "sensitivity", cohort="ward", variant="") > 0.7
    assert "balanced_accuracy" not in set(tables["metrics"].query("cohort == 'ward'")["metric"])
    assert get_metric_value(tables, model="baseline", cohort="cv") == 0.5


def test_mismatched_class_names_raise():
    cohorts = DiseaseSimulator(0).simulate_cohorts(2)
    cohorts["site1"]["data"] = cohorts["site1"]["data"].replace({"case": "TB"})
    with pytest.raises(FoldwiseError, match=r"site1: 'TB', 'control'\n.*`classes`"):
        make_joined_dataset(cohorts)


@pytest.mark.parametrize(("count", "kind"), [(2, "fe"), (5, "re")])
def test_pooled_effects_match_statsmodels(count, kind):
    effects = np.array([1.9, 0.1, 0.8, -0.3, 1.2])[:count]
    class_sizes = np.array([10, 25, 14, 40, 8])[:count]
    ones = np.ones(1)
    cohorts = [
        ClassEffects(
            np.array([[-effect / 2], [effect / 2]]),
            np.array([[1, -1], [-1, 1]]) / (2 * class_size),
            ones,
            2 * class_size - 2,
            ones,
            ones > 0,
            ones < 0,
        )
        for effect, class_size in zip(effects, class_sizes, strict=True)
    ]
    hedges = effects * (1 - 3 / (8 * class_sizes - 9))
    expected = combine_effects(hedges, 2 / class_sizes + hedges**2 / (4 * class_sizes), method_re="dl")
    actual = pool_effects(cohorts, np.array([-1.0, 1]))
    assert actual.effect[0] == pytest.approx(getattr(expected, f"mean_effect_{kind}"))
    assert actual.effect[0] / actual.z[0] == pytest.approx(getattr(expected, f"sd_eff_w_{kind}"))
    assert actual.heterogeneity[0] == pytest.approx(expected.i2)


def test_effect_of_gene_in_one_cohort_matches_limma():
    simulator = DiseaseSimulator(0)
    first = simulator.simulate_cohort()
    data = make_joined_dataset(
        {"a": {"data": first}, "b": {"data": simulator.simulate_cohort().iloc[:, 50:]}}
    )
    actual = compute_differential_expression(data).set_index("feature").loc[first.columns[:50]]
    script = "result <- topTable(eBayes(lmFit(t(values), cbind(1, ill[[1]]))), 2, Inf, sort.by = 'none')"
    expected = run_r(
        script, ["limma"], values=first.iloc[:, :-1].to_numpy(), ill=(first["label"] == "case").to_numpy(int)
    )[:50]
    np.testing.assert_allclose(actual["log_fc"], expected["logFC"], atol=1e-8)
    np.testing.assert_allclose(actual["effect"], expected["t"] * np.sqrt(2 / 15) * (1 - 3 / 111), atol=1e-8)
    assert (actual["cohorts"] == 1).all()


def make_hospital_frames():
    frames = [as_frame(make_clinical_cohort(seed, 150)).drop(columns="site") for seed in range(4)]
    frames[1] = frames[1].rename(columns=str.upper).drop(columns="AGE")
    tests = [f"test {index}" for index in range(1, 6)]
    frames[3][tests] = frames[3][tests].astype(float) - 3
    frames[3][[f"sign {index}" for index in range(5)]] = "no"
    return frames


def test_headline_names_hospital_with_lowest_sensitivity():
    result = evaluate(
        cohorts={f"h{index}": {"data": frame} for index, frame in enumerate(make_hospital_frames())},
        drop="age",
        **STUDY_KEYS,
    )
    assert get_metric_value(result.tables, "sensitivity", cohort="h3") < 0.2
    assert get_metric_value(result.tables, "sensitivity", cohort="cv") > 0.45
    assert re.search(r"Lowest sensitivity: .*, in h3", result.headline)
    assert get_metric_value(result.tables, "auc", cohort="h1") > 0.65
    assert set(result.tables["metrics"]["variant"]) == {"", "adjusted"}


def test_leave_one_batch_out_reports_metrics_by_batch():
    simulator = DiseaseSimulator(0)
    frame = pd.concat([simulator.simulate_cohort().assign(run=name) for name in "xyz"])
    keys = QUICK_CONFIG | {"batch": "run", "evaluation": {"leave_one_batch_out": True}}
    tables = evaluate(data=frame, **keys).tables
    cohort_scores = [get_metric_value(tables, cohort=name, variant="") for name in "xyz"]
    assert get_metric_value(tables, cohort="cv", variant="") == pytest.approx(np.mean(cohort_scores))
    assert get_metric_value(tables, cohort="cv", variant="as_cohort") > 0.9


def test_heart_disease_hospitals_are_joined_and_scored(real_data):
    columns = [
        "age",
        "sex",
        "cp",
        "bp",
        "chol",
        "fbs",
        "ecg",
        "rate",
        "angina",
        "depression",
        "slope",
        "vessels",
        "thal",
        "disease",
    ]
    cohorts = {
        name: {"data": {"path": str(real_data / f"clinical/heart/processed.{name}.data"), "columns": columns}}
        for name in ("cleveland", "hungarian", "switzerland", "va")
    }
    study = {"label": "disease", "classes": {"ill": "[1-4]", "well": "0"}, "models": "logistic"}
    with pytest.raises(FoldwiseError, match="chol: It is 0 in 172 patient"):
        evaluate(cohorts=cohorts, **study)
    result = evaluate(cohorts=cohorts, encode={"chol": {0: None}}, **study)
    assert min(get_metric_value(result.tables, "auc", cohort=name) for name in cohorts) > 0.65
    assert result.tables["predictions"]["sample"].nunique() == 920


def test_many_cohorts_are_grouped_into_five_inner_folds():
    simulator = DiseaseSimulator(0, gene_count=200)
    data = make_joined_dataset(
        {f"site{index}": {"data": simulator.simulate_cohort(samples_per_class=5)} for index in range(10)}
    )
    for split in plan_splits(data, make_study().main_experiment.recipe.design, 1):
        test_cohorts = [set(data.cohort_codes[test]) for _, test in split.inner]
        assert len(test_cohorts) == 5
        assert sorted(code for codes in test_cohorts for code in codes) == sorted(
            set(data.cohort_codes[split.train_indices])
        )
        assert all(
            codes.isdisjoint(data.cohort_codes[train])
            for codes, (train, _) in zip(test_cohorts, split.inner, strict=True)
        )
