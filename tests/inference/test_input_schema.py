"""New samples that differ from the training data get a correct prediction or a reason for refusal."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import as_frame, get_metric_value, make_counts_cohort, make_expression_cohort, split_in_half

from foldwise import FoldwiseError, evaluate
from foldwise.cli import main

QUICK_CONFIG = {
    "label": "label",
    "models": "logistic",
    "evaluation": {"folds": 3, "repeats": 1, "inner_folds": 2},
}


def get_used_features(model):
    schema = model.model.input_schema
    return [schema.features[index] for index in schema.used_indices]


def test_counts_need_normalization_genes_besides_the_model_features():
    training, new_samples = map(
        as_frame, split_in_half(make_counts_cohort(class_counts=(32, 32), feature_count=1500, effect=2))
    )
    model = evaluate(data=training, kind="counts", features={"top": 20}, **QUICK_CONFIG).model
    used_features = get_used_features(model)
    predictions = model.predict(new_samples[used_features])
    assert (predictions["predicted"] == "").all()
    assert predictions["reason"].str.contains("give the values of all genes").all()
    subset_predictions = model.predict(
        new_samples[list(dict.fromkeys([*used_features, *new_samples.columns[1:1000]]))]
    )
    assert (
        list(subset_predictions["predicted"])
        == list(model.predict(new_samples)["predicted"])
        == list(new_samples["label"])
    )


@cache
def fit_low_intensity_model():
    """The model's probes have linear intensities low enough to be mistaken for logarithms."""
    cohort = make_expression_cohort(class_counts=(30, 30), feature_count=1200, effect=2)
    cohort.values[:, :20] -= 6
    cohort.values[:] = np.where(cohort.values < 0.8, 0, 2**cohort.values)
    training, new_samples = map(as_frame, split_in_half(cohort))
    return evaluate(data=training, features={"top": 15}, **QUICK_CONFIG).model, new_samples


@given(st.sets(st.integers(0, 29), min_size=1), st.booleans())
def test_linear_scale_detection_is_invariant_to_row_and_feature_subsets(rows, model_features_only):
    model, new_samples = fit_low_intensity_model()
    expected = model.predict(new_samples)
    subset = new_samples.iloc[sorted(rows) if model_features_only else sorted(rows)[:1]]
    assert (expected["predicted"] == new_samples["label"]).mean() > 0.9
    assert (new_samples[get_used_features(model)] == 0).any(axis=None)
    pd.testing.assert_frame_equal(
        model.predict(subset[get_used_features(model)] if model_features_only else subset),
        expected.loc[subset.index],
    )


def test_model_trained_on_linear_values_accepts_log_values():
    model, new_samples = fit_low_intensity_model()
    log_values = np.log2(new_samples.drop(columns="label").clip(lower=1))
    pd.testing.assert_frame_equal(model.predict(log_values), model.predict(2**log_values))


def test_impossible_log_value_is_refused():
    model, new_samples = fit_low_intensity_model()
    log_values = np.log2(new_samples.drop(columns="label").clip(lower=1))
    log_values.loc[log_values.index[0], get_used_features(model)[0]] = 1e6
    assert list(model.predict(log_values)["reason"].str.contains("impossibly")[:2]) == [True, False]


@cache
def evaluate_batched_study():
    runs = np.arange(180) // 2 % 3
    cohort = make_expression_cohort(
        class_counts=(90, 90), feature_count=600, effect=1, run=np.array(["Mon", "Tue", "Wed"])[runs]
    )
    cohort.values[:] += np.random.default_rng(1).normal(0, 1, (3, 600))[runs]
    cohort.values[:, :10] += 2 * runs[:, None]  # a batch effect on the class markers
    training, new_samples = map(as_frame, split_in_half(cohort))
    result = evaluate(
        data=training,
        batch="run",
        features={"top": 20},
        validate={"new": {"data": new_samples}},
        **QUICK_CONFIG,
    )
    return result, new_samples


def test_training_batches_get_their_offsets():
    result, new_samples = evaluate_batched_study()
    predictions = result.model.predict(new_samples)
    assert (predictions["predicted"] == new_samples["label"]).mean() == pytest.approx(
        get_metric_value(result.tables, cohort="new", variant="")
    )
    assert (
        get_metric_value(result.tables, cohort="new", variant="")
        > get_metric_value(result.tables, cohort="cv") - 0.04
    )
    pd.testing.assert_frame_equal(
        result.model.predict(new_samples.assign(run=new_samples["run"].str.upper())), predictions
    )
    wrong_batch_predictions = result.model.predict(
        new_samples.assign(run=new_samples["run"].map({"Mon": "Tue", "Tue": "Wed", "Wed": "Mon"}))
    )
    assert wrong_batch_predictions["reason"].str.contains("portable").all()


def test_batch_name_is_required_without_a_batch_column():
    result, new_samples = evaluate_batched_study()
    monday = new_samples[new_samples["run"] == "Mon"]
    with pytest.raises(FoldwiseError, match=r"no column 'run'\.\n.*--batch-name.*'mon', 'tue', 'wed'"):
        result.model.predict(monday.drop(columns="run"))
    predictions = result.model.predict(monday.drop(columns="run"), batch_name="Mon")
    pd.testing.assert_frame_equal(predictions, result.model.predict(monday))


def make_clinical_frame(row_count, seed):
    """Glucose is a strong predictor, age a weak one, and the other columns are noise."""
    rng = np.random.default_rng(seed)
    is_case = rng.random(row_count) < 0.5
    columns = {
        "glucose": rng.lognormal(4.55 + 0.5 * is_case, 0.18).round(),
        "age": rng.normal(55 + 3 * is_case, 10).round(),
    }
    columns |= {f"test {index}": rng.lognormal(1, 0.5, row_count).round(2) for index in range(8)}
    return pd.DataFrame(columns | {"label": np.where(is_case, "ill", "well")})


@cache
def fit_clinical_model():
    return evaluate(data=make_clinical_frame(300, 0), features={"method": "none"}, **QUICK_CONFIG).model


NEW_PATIENTS = make_clinical_frame(200, 1)


@pytest.mark.parametrize("factor", [1 / 18, 1 / 5, 2.2, 10, 1000])
def test_unit_mismatch_in_the_top_feature_is_refused(factor):
    with pytest.raises(FoldwiseError, match=r"'glucose' is typically .* check its unit"):
        fit_clinical_model().predict(NEW_PATIENTS.assign(glucose=NEW_PATIENTS["glucose"] * factor))


def test_unit_mismatch_error_suggests_a_working_min_coverage():
    shifted = NEW_PATIENTS.assign(glucose=NEW_PATIENTS["glucose"] * 2.2)
    with pytest.raises(FoldwiseError) as refusal:
        fit_clinical_model().predict(shifted)
    predictions = fit_clinical_model().predict(
        shifted, min_coverage=float(str(refusal.value).split()[-1].rstrip("."))
    )
    assert (predictions["predicted"] == "ill").mean() > 0.9


def test_missing_top_feature_is_refused():
    with pytest.raises(FoldwiseError, match=r"Missing: 'glucose'\."):
        fit_clinical_model().predict(NEW_PATIENTS.rename(columns={"glucose": "sugar"}))


def test_missing_minor_features_are_accepted():
    predictions = fit_clinical_model().predict(NEW_PATIENTS[["glucose", "age", "test 0", "test 1", "test 2"]])
    assert (predictions["predicted"] == NEW_PATIENTS["label"]).mean() > 0.85


@pytest.mark.parametrize(
    ("column", "cell", "is_classified", "reason"),
    [
        ("glucose", np.nan, False, "lacks .* 'glucose'"),
        ("glucose", 5.5, False, "'glucose' is 5.5, impossibly far from its usual"),
        ("glucose", 0, False, "'glucose' is 0, impossibly"),
        ("glucose", 1800, False, "'glucose' is 1800, impossibly"),
        ("age", 450, False, "'age' is 450, impossibly"),
        ("glucose", 400, True, "'glucose' is 400, beyond its usual"),
        ("test 3", np.nan, True, "^$"),
    ],
)
def test_samples_are_validated_independently(column, cell, is_classified, reason):
    changed = NEW_PATIENTS.copy()
    changed.loc[0, column] = cell
    predictions, single_prediction = (fit_clinical_model().predict(rows) for rows in (changed, changed[:1]))
    assert (predictions["predicted"][0] != "", predictions["p_ill"].notna()[0]) == (
        is_classified,
        is_classified,
    )
    assert predictions["reason"].str.contains(reason)[0]
    assert (predictions["unlike_training"][0] == "yes") == (predictions["reason"][0] != "")
    pd.testing.assert_frame_equal(predictions[:1], single_prediction)
    pd.testing.assert_frame_equal(predictions[1:], fit_clinical_model().predict(NEW_PATIENTS)[1:])


@given(st.integers(2, 999), st.integers(1, 60), st.sampled_from(["ill", "well", "."]))
def test_typical_samples_are_classified_at_any_class_ratio(seed, row_count, label_pattern):
    new_samples = make_clinical_frame(200, seed)
    predictions = fit_clinical_model().predict(
        new_samples[new_samples["label"].str.fullmatch(f"{label_pattern}+")][:row_count]
    )
    assert (predictions["predicted"] == "").sum() <= 1


def test_predict_command_fails_if_no_sample_is_classified(tmp_path, capfd):
    fit_clinical_model().save(tmp_path)
    NEW_PATIENTS.assign(glucose=np.nan).to_csv(tmp_path / "new.csv")
    assert main(["predict", str(tmp_path), str(tmp_path / "new.csv")]) == 1
    assert "No sample could be classified" in capfd.readouterr().err


def test_refused_samples_lower_the_validation_score():
    incomplete = NEW_PATIENTS.assign(glucose=NEW_PATIENTS["glucose"].where(NEW_PATIENTS.index % 2 == 0))
    tables = evaluate(
        data=make_clinical_frame(300, 0), validate={"gapped": {"data": incomplete}}, **QUICK_CONFIG
    ).tables
    assert list(tables["cohorts"].loc[0, ["samples", "unanswered"]]) == [200, 100]
    assert get_metric_value(tables, cohort="gapped") < 0.76
    assert "unanswered" in set(tables["audit"]["check"])


def test_out_of_domain_batch_with_a_training_name_is_treated_as_new():
    result, new_samples = evaluate_batched_study()
    external = new_samples[new_samples["run"] == "Tue"].copy()
    external.iloc[:, 2:] += np.random.default_rng(2).normal(0, 4, 600)
    pd.testing.assert_frame_equal(
        result.model.predict(external), result.model.predict(external, batch_name="abroad")
    )
