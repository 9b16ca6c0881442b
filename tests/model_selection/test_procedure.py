import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from studies import (
    get_metric_value,
    make_dataset,
    make_expression_cohort,
    make_study,
    make_table_cohort,
    run_study,
)

from foldwise.config.study import load_studies
from foldwise.core.errors import FoldwiseError
from foldwise.metrics.metrics_table import build_permutation_table
from foldwise.model_selection.calibration import fit_probability_calibration
from foldwise.model_selection.fold_building import collect_preparation_findings
from foldwise.model_selection.folds import get_nested_folds_key
from foldwise.model_selection.learner import Learner
from foldwise.model_selection.planning import plan_splits
from foldwise.models.base import TrainingSet
from foldwise.models.registry import create
from foldwise.papers.published.training import TrueLinkLearner
from foldwise.study.features import prepare_features
from foldwise.study.in_memory import cross_validate_in_memory, plan_in_memory
from foldwise.study.inspection import inspect_folds
from foldwise.study.permutation import compute_permutation_scores

QUICK_EVALUATION = {"evaluation": {"folds": 3, "repeats": 1, "inner_folds": 2}}
TWO_LABELS = {"label": ["type", "subtype"], **QUICK_EVALUATION}


def test_selected_outperforms_baseline():
    tables = run_study(
        make_expression_cohort(effect=2.5), models=["logistic", "naive_bayes"], **QUICK_EVALUATION
    )
    assert get_metric_value(tables) > 0.9
    assert get_metric_value(tables, model="baseline") == pytest.approx(1 / 3)
    assert get_metric_value(tables, "accuracy", "baseline") == pytest.approx(12 / 30)
    assert (tables["selection"].groupby("fold")["weight"].sum() == 1).all()
    comparison = tables["comparisons"].query("model == 'selected' and other_model == 'baseline'")
    assert comparison["adj_p_value"].item() < 0.01


def test_baseline_scores_at_chance_when_folds_differ_in_majority_class():
    tables = run_study(make_expression_cohort(class_counts=(11, 11)), **QUICK_EVALUATION)
    assert get_metric_value(tables, model="baseline") == 0.5


def test_results_are_independent_of_model_order_and_other_models():
    def get_predictions(models, requested_models):
        rows = run_study(make_expression_cohort(), models=models, resampling="smote", **QUICK_EVALUATION)[
            "predictions"
        ]
        return (
            rows[rows["model"].isin(requested_models)].sort_values(["model", "sample"]).reset_index(drop=True)
        )

    model_names = ["random_forest", "logistic"]
    pd.testing.assert_frame_equal(
        get_predictions(model_names, ["selected"]), get_predictions(model_names[::-1], ["selected"])
    )
    pd.testing.assert_frame_equal(
        get_predictions(model_names, model_names[:1]), get_predictions(model_names[:1], model_names[:1])
    )


@pytest.mark.parametrize(
    ("model", "grid", "expected_members"),
    [
        ("sklearn.linear_model.RidgeClassifier", {"alpha": [1, 10]}, {"logistic", "foreign"}),
        ("sklearn.ensemble.AdaBoostClassifier", {"n_estimators": [5, 10]}, {"logistic"}),
    ],
)
def test_foreign_classifier_is_tuned_and_selected_only_if_serializable(model, grid, expected_members):
    tables = run_study(
        make_expression_cohort(effect=3),
        models=[{"model": model, "name": "foreign", "grid": grid}],
        **QUICK_EVALUATION,
    )
    assert get_metric_value(tables, model="foreign") > 0.6
    assert tables["tuning"].query("model == 'foreign'")["setting"].nunique() == 2
    assert set(tables["selection"].query("weight > 0")["model"]) == expected_members


@pytest.mark.parametrize(
    ("make_cohort", "keys", "booster"),
    [(make_expression_cohort, {}, "gbm"), (make_table_cohort, TWO_LABELS, "xgboost")],
)
def test_default_booster_depends_on_data_kind(make_cohort, keys, booster):
    tables = run_study(make_cohort(), models="booster", **QUICK_EVALUATION | keys)
    assert set(tables["metrics"]["model"]) == {"selected", "baseline", booster}


def test_seed_is_independent_of_study_name():
    keys = {"data": {"simulated": "noise"}, "label": "label"}
    first, renamed = load_studies({"studies": {"berlin": keys, "jena": keys}}).values()
    assert first.seed == renamed.seed != load_studies({"seed": 2, "studies": {"berlin": keys}})["berlin"].seed


def test_fixed_parameters_are_removed_from_grid():
    tables = run_study(
        make_expression_cohort(), models=[{"model": "logistic", "params": {"C": 3}}], **QUICK_EVALUATION
    )
    assert set(tables["tuning"]["setting"]) == {""}


def test_unknown_parameter_error_suggests_a_name():
    with pytest.raises(FoldwiseError, match=r"no parameter 'c'\. Did you mean 'C'"):
        run_study(
            make_expression_cohort(), models=[{"model": "logistic", "params": {"c": 3}}], **QUICK_EVALUATION
        )


def test_search_respects_budget_and_bounds():
    entry = {"model": "knn", "search": {"budget": 7, "space": {"n_neighbors": [1, 6]}}}
    tables = run_study(make_expression_cohort(), models=[entry], features={"top": 20}, **QUICK_EVALUATION)
    trials = tables["tuning"]
    curve = tables["curves"].query("fold == 1")["value"]
    assert list(curve) == list(trials.query("fold == 1")["score"].cummax())
    assert trials.groupby("fold").size().max() <= 7
    assert set(trials["setting"]) <= {f"n_neighbors={count}" for count in range(1, 7)}


def test_too_few_significant_features_are_padded_and_reported():
    keys = {"features": {"p_value": 1e-9}, **QUICK_EVALUATION}
    study = make_study(**keys)
    data = make_dataset(make_expression_cohort(effect=0))
    recipe = study.main_experiment.recipe
    plans = {recipe.design: plan_splits(data, recipe.design, 0)}
    prepared = dict(prepare_features(data, plans, [recipe], 0))
    assert {
        prepared[get_nested_folds_key(recipe, split.name)][0].outer.values.shape[1]
        for split in plans[recipe.design]
    } == {5}
    ((check, _, _, detail),) = collect_preparation_findings(prepared, plans, [recipe])
    assert check == "too_few_features"
    assert "In 3 of 3 training splits" in detail


def test_tuned_decision_rule_favours_rare_class():
    cohort = make_expression_cohort(class_counts=(270, 30), feature_count=20, effect=0.3)
    tuned, likeliest = (
        run_study(cohort, decision=rule, **QUICK_EVALUATION) for rule in ("tuned", "likeliest")
    )
    assert get_metric_value(tuned, "sensitivity") > get_metric_value(likeliest, "sensitivity") + 0.2
    tuned_for_accuracy = run_study(cohort, metric="accuracy", **QUICK_EVALUATION)
    assert get_metric_value(tuned_for_accuracy, "accuracy") > get_metric_value(tuned, "accuracy")


def test_calibration_corrects_overconfidence_with_positive_slope():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    overconfident = softmax(2 * logits + [1, 0, 0], axis=1)
    assert (
        abs(
            fit_probability_calibration(overconfident, truth).apply(overconfident) - softmax(logits, axis=1)
        ).mean()
        < 0.015
    )
    assert fit_probability_calibration(softmax(-logits, axis=1), truth).slope > 0


def test_only_published_undersampling_balances_the_test_set():
    keys = {"resampling": "down", "protocols": "published", "published": {"resampling": "before_split"}}
    rows = run_study(make_expression_cohort(class_counts=(30, 9)), **keys, **QUICK_EVALUATION)[
        "predictions"
    ].query("model == 'logistic'")
    assert list(rows.groupby(["protocol", "truth"]).size()) == [30, 9, 9, 9]


def test_batch_correction_recovers_signal_under_batch_noise():
    runs = np.arange(60) % 6
    cohort = make_expression_cohort(class_counts=(30, 30), effect=1, run=runs)
    cohort.values[:, :20] += np.repeat([-1, 1], 10) * runs[:, None]  # along the signal
    assert (
        get_metric_value(run_study(cohort, batch="run", **QUICK_EVALUATION))
        > get_metric_value(run_study(cohort, **QUICK_EVALUATION)) + 0.1
    )


@pytest.mark.parametrize("strategy", ["hierarchical", "chain", "separate"])
def test_both_labels_are_learnt_and_scored_on_labelled_rows(strategy):
    cohort = make_table_cohort()
    tables = run_study(cohort, two_level=strategy, **TWO_LABELS)
    rows = tables["predictions"].query("model == 'selected'")
    assert (
        rows.groupby("label").size().to_dict() == (cohort.samples[["type", "subtype"]] != "").sum().to_dict()
    )
    assert get_metric_value(tables, label="type") > 0.8
    assert get_metric_value(tables, label="subtype") > 0.7
    assert 0 < get_metric_value(tables, "hamming_loss") < 0.15


def test_hierarchical_predictions_agree_unless_agree_is_false():
    cohort = make_table_cohort(400)
    cohort.samples["dose"] = np.random.default_rng(0).normal(size=400).round(2).astype(str)

    def count_disagreements(**keys):
        rows = run_study(cohort, **TWO_LABELS, **keys)["predictions"].query("model != 'baseline'")
        predicted = rows.pivot(index=["model", "sample"], columns="label", values="predicted").dropna()
        return (predicted["subtype"].str[0] != predicted["type"]).sum()

    assert count_disagreements() == 0
    assert count_disagreements(agree=False) > 0


def test_hierarchy_rejects_labels_that_are_not_nested():
    with pytest.raises(FoldwiseError, match="broader label first"):
        run_study(make_table_cohort(), label=["subtype", "type"], **QUICK_EVALUATION)


def test_separate_strategy_accepts_labels_that_are_not_nested():
    tables = run_study(
        make_table_cohort(), label=["site", "type"], two_level="separate", keep="subtype", **QUICK_EVALUATION
    )
    assert get_metric_value(tables, label="type") > 0.8


def test_rows_without_subclass_train_the_hierarchy():
    # The rows with both labels all lie at zero on the second feature, so only the others can teach it.
    rng = np.random.default_rng(0)
    classes = np.arange(300) % 2
    values = np.column_stack([rng.normal(size=300), (2 * classes - 1) * (np.arange(300) >= 40)])
    targets = np.column_stack(
        [classes, np.where(np.arange(300) < 40, 2 * classes + rng.integers(2, size=300), -1)]
    )
    fitted = Learner(create("logistic"), [2, 4], "hierarchical", 0).fit(
        {}, TrainingSet(values, targets, np.ones(300), np.arange(300))
    )
    assert fitted.compute_probabilities(np.array([[0.0, 1.0]]))[0][0, 1] > 0.85


def test_chain_ignores_unpredictable_first_label():
    rng = np.random.default_rng(0)
    classes = np.arange(300) % 2
    rows = TrainingSet(
        rng.normal(size=(300, 3)), np.column_stack([classes, classes]), np.ones(300), np.arange(300)
    )

    def compute_mean_confidence(learner):
        fitted = learner(create("logistic"), [2, 2], "chain", 0).fit({}, rows)
        return fitted.compute_probabilities(rng.normal(size=(50, 3)))[1].max(axis=1).mean()

    assert compute_mean_confidence(Learner) < 0.62
    assert compute_mean_confidence(TrueLinkLearner) > 0.9


def test_permutation_scores_are_at_chance_and_independent_of_sharding():
    study = make_study(features={"top": 10}, **QUICK_EVALUATION)
    data = make_dataset(make_expression_cohort(effect=2.5))
    scores = compute_permutation_scores(
        data, study.main_experiment, study.scoring, range(1, 10), 0, study.biomarker
    )
    shard_scores = compute_permutation_scores(
        data, study.main_experiment, study.scoring, range(2, 10, 4), 0, study.biomarker
    )
    assert shard_scores == {2: scores[2], 6: scores[6]}
    assert 0.2 < np.mean(list(scores.values())) < 0.47
    assert build_permutation_table(0.95, scores, "balanced_accuracy")["p_value"][0] == 0.1


def test_learning_curve_increases_with_training_size():
    tables = run_study(
        make_expression_cohort(class_counts=(60, 60), effect=0.6), learning_curve=[0.1], **QUICK_EVALUATION
    )
    assert get_metric_value(tables, variant="") > get_metric_value(tables, variant="train_share=0.1") + 0.1


def compute_signature_tables(data, study):
    plans = plan_in_memory(study, data)
    result, cache = cross_validate_in_memory(study, data, plans)
    tables = inspect_folds(
        data, study.main_experiment, plans, result.models, cache, study.scoring, study.seed
    )
    return tables["signature"], tables["panel"]


def test_signature_recovers_informative_features_and_directions():
    study = make_study(features={"top": 30}, positive="b", **QUICK_EVALUATION)
    data = make_dataset(make_expression_cohort(class_counts=(30, 30), effect=1.2))
    signature, panel = compute_signature_tables(data, study)
    signature = signature.set_index("feature")
    is_informative = signature.index.isin([f"g{number}" for number in range(20)])
    assert is_informative[:12].all()
    assert signature["selection_frequency"].iloc[0] == 1
    assert signature["importance"][is_informative].mean() > 3 * abs(
        signature["importance"][~is_informative].mean()
    )
    assert (signature.loc["g1", "direction"], signature.loc["g11", "direction"]) == ("down in b", "up in b")
    assert list(panel["n_features"]) == ["1", "2", "5", "10", "20"]
    assert panel["value"].iloc[-1] > panel["value"].iloc[0] + 0.1


def test_signature_handles_fold_without_subclass_labels():
    cohort = make_table_cohort()
    cohort.samples.loc[cohort.samples["site"] == "west", "subtype"] = ""
    keys = TWO_LABELS | {"batch": "site", "evaluation": {"leave_one_batch_out": True, "inner_folds": 2}}
    study = make_study(**keys)
    data = make_dataset(cohort, **keys)
    signature, _ = compute_signature_tables(data, study)
    assert signature["feature"].iloc[0] == "dose"
