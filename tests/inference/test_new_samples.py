"""The saved model on new samples, through the files that a user would give it."""

import io
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from studies import (
    get_metric_value,
    make_counts_cohort,
    make_dataset,
    make_expression_cohort,
    make_study,
    make_table_cohort,
    split_in_half,
    write_cohort_csv,
)

from foldwise.api import evaluate
from foldwise.cli import main
from foldwise.inference.validation import validate_on_cohort

QUICK_CONFIG = {
    "label": "label",
    "models": ["logistic"],
    "evaluation": {"folds": 3, "repeats": 1, "inner_folds": 3},
}
COHORT_OPTIONS = {"feature_count": 1200, "effect": 2.5}


TRAINING_COHORT, NEW_COHORT = split_in_half(make_expression_cohort(class_counts=(40, 40), **COHORT_OPTIONS))


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    study_directory = tmp_path_factory.mktemp("a study")
    result = evaluate(
        data=write_cohort_csv(TRAINING_COHORT, study_directory / "training.csv"),
        features={"top": 20},
        **QUICK_CONFIG,
    )
    result.model.save(study_directory / "model")
    return study_directory


@pytest.fixture
def predict(study_directory, tmp_path, capfd):
    def run(frame, name="new.csv", model=study_directory / "model", **csv_options):
        frame.to_csv(tmp_path / name, **csv_options)
        status = main(["predict", str(model), str(tmp_path / name)])
        output = capfd.readouterr()
        return output.err if status else pd.read_csv(io.StringIO(output.out), sep="\t", index_col="sample")

    return run


def to_values_frame(cohort):
    return pd.DataFrame(cohort.values, cohort.samples.index, cohort.features)


def test_predictions_are_invariant_to_order_file_format_and_scale(predict):
    frame = to_values_frame(NEW_COHORT)
    expected = predict(frame)
    assert (expected["predicted"] == NEW_COHORT.samples["label"]).mean() > 0.95
    assert (expected["unlike_training"] == "yes").sum() <= 1
    pd.testing.assert_frame_equal(predict(frame.iloc[:, ::-1], "new.csv.gz", sep=";", decimal=","), expected)
    pd.testing.assert_frame_equal(predict(frame.T, "new.tsv", sep="\t"), expected)
    pd.testing.assert_frame_equal(predict(2**frame), expected, atol=1e-6)
    pd.testing.assert_frame_equal(predict(frame.iloc[:, :30]), expected)
    pd.testing.assert_frame_equal(predict(frame.iloc[:1]), expected.iloc[:1])


def test_few_missing_features_are_accepted(predict):
    frame = to_values_frame(NEW_COHORT)
    assert len(predict(frame.drop(columns=["g0", "g11"]))) == 40


def test_too_many_missing_features_are_refused(predict):
    frame = to_values_frame(NEW_COHORT)
    assert "of the model's 20 features were found" in predict(frame.iloc[:, 15:30])


def test_noisy_and_incomplete_samples_are_flagged(predict):
    frame = to_values_frame(NEW_COHORT)
    frame.iloc[0] += np.random.default_rng(0).normal(0, 5, 1200)
    frame.iloc[1, :30] = frame.iloc[2, :-10] = np.nan
    assert list(predict(frame)["unlike_training"][:4]) == ["yes", "yes", "yes", "no"]
    assert list(predict(frame)["predicted"].notna()[:4]) == [True, True, False, True]


def test_linear_model_predicts_without_r_or_training_libraries(study_directory, tmp_path):
    to_values_frame(NEW_COHORT).to_csv(tmp_path / "new.csv")
    code = "import sys; sys.modules.update(dict.fromkeys(['rpy2', 'sklearn', 'xgboost', 'jax']))\n"
    code += "from foldwise.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "predict", study_directory, tmp_path / "new.csv"]
    process = subprocess.run(command, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert len(process.stdout.splitlines()) == 41, process.stderr


def test_validation_routes_shifted_samples_and_excludes_shared_samples(study_directory, tmp_path):
    shift = np.random.default_rng(2).normal(0, 2, 1200)
    shift[:10] = 3
    shift[10:20] = -3
    copied = TRAINING_COHORT.take(np.arange(2))
    mixed = replace(
        NEW_COHORT,
        values=np.vstack([NEW_COHORT.values, copied.values]),
        samples=pd.concat([NEW_COHORT.samples, copied.samples.rename(index={"s0": "renamed"})]),
    )
    cohorts = {"shifted": replace(NEW_COHORT, values=NEW_COHORT.values + shift), "mixed": mixed}
    validate = {
        name: {"data": write_cohort_csv(cohort, tmp_path / f"{name}.csv")} for name, cohort in cohorts.items()
    }
    tables = evaluate(
        data={"path": str(study_directory / "training.csv")}, validate=validate, **QUICK_CONFIG
    ).tables
    assert get_metric_value(tables, cohort="shifted", variant="as_cohort") > 0.95
    summary = tables["cohorts"].set_index("cohort")
    assert summary["from_elsewhere"].to_dict() == {"shifted": 40, "mixed": 0}
    assert list(summary.loc["mixed", ["samples", "shared"]]) == [40, 2]


def test_counts_are_normalized_with_training_parameters(predict, tmp_path):
    training, new_samples = split_in_half(make_counts_cohort(class_counts=(24, 24), **COHORT_OPTIONS))
    result = evaluate(data=write_cohort_csv(training, tmp_path / "t.csv"), kind="counts", **QUICK_CONFIG)
    result.model.save(tmp_path / "m")
    scaled_predictions = predict((to_values_frame(new_samples) * 5).astype(int).T, model=tmp_path / "m")
    assert (scaled_predictions["predicted"] == new_samples.samples["label"]).mean() > 0.9
    log_predictions = predict(np.log2(to_values_frame(new_samples) + 1), model=tmp_path / "m")
    assert (log_predictions["predicted"] == new_samples.samples["label"]).mean() > 0.9
    assert log_predictions["reason"].str.contains("portable").all()


@pytest.mark.parametrize("keys", [{}, {"two_level": "chain", "etrf": True}])
def test_two_label_table_predictions_are_invariant_to_spelling(predict, tmp_path, keys):
    training, new_samples = split_in_half(make_table_cohort(300))
    study = QUICK_CONFIG | keys | {"label": ["type", "subtype"], "keep": "dose"}
    evaluate(data=write_cohort_csv(training, tmp_path / "t.csv"), **study).model.save(tmp_path / "m")
    frame = new_samples.samples.drop(columns=["type", "subtype"])
    expected = predict(frame, model=tmp_path / "m")
    assert (expected["predicted_2"] == new_samples.samples["subtype"]).mean() > 0.7
    assert list(expected.columns[:4]) == ["predicted", "predicted_2", "p_x", "p_y"]
    respelled = (
        frame.replace({"yes": "TRUE", "no": "FALSE", "": "-99"}).rename(columns=str.upper).iloc[:, ::-1]
    )
    pd.testing.assert_frame_equal(predict(respelled, model=tmp_path / "m"), expected)


def test_class_without_subclasses_is_predicted(tmp_path):
    cohort = make_table_cohort(300)
    cohort.samples.loc[cohort.samples["subtype"] == "y2", ["type", "subtype"]] = ["healthy", ""]
    training, new_samples = (
        write_cohort_csv(half, tmp_path / f"{index}.csv") for index, half in enumerate(split_in_half(cohort))
    )
    result = evaluate(
        data=training,
        validate={"new": {"data": new_samples}},
        keep="dose",
        **QUICK_CONFIG | {"label": ["type", "subtype"]},
    )
    rows = result.tables["predictions"].query("model == 'selected' and truth.str.startswith('healthy')")
    recall = (rows["truth"] == rows["predicted"]).groupby([rows["cohort"], rows["label"]]).mean()
    assert len(recall) == 4
    assert recall.min() > 0.6


def test_headline_reports_auc_as_undefined_for_one_class(study_directory, tmp_path):
    validate = {"ill": {"data": write_cohort_csv(NEW_COHORT.take(np.arange(3)), tmp_path / "ill.csv")}}
    result = evaluate(
        data={"path": str(study_directory / "training.csv")}, validate=validate, metric="auc", **QUICK_CONFIG
    )
    assert "auc cannot be measured in ill" in result.headline


def test_missing_option_matches_equal_numbers(tmp_path, capfd):
    training, new_samples = split_in_half(make_table_cohort(200))
    study = QUICK_CONFIG | {"label": "subtype", "drop": "type"}
    evaluate(data=write_cohort_csv(training, tmp_path / "t.csv"), **study).model.save(tmp_path)
    output = []
    for code in ("", "7.0"):
        new_samples.samples.assign(dose=[code, *new_samples.samples["dose"][1:]]).to_csv(tmp_path / "new.csv")
        assert main(["predict", str(tmp_path), str(tmp_path / "new.csv"), "--missing", "7"]) == 0
        output.append(capfd.readouterr().out)
    assert output[0] == output[1]


@pytest.mark.parametrize("min_coverage", ["0", "70"])
def test_min_coverage_outside_the_unit_interval_is_refused(study_directory, min_coverage, capfd):
    assert (
        main(
            [
                "predict",
                str(study_directory),
                str(study_directory / "training.csv"),
                "--min-coverage",
                min_coverage,
            ]
        )
        == 1
    )
    assert "is a fraction above 0 and up to 1" in capfd.readouterr().err


def test_training_patients_are_excluded_or_reported_in_validation(tmp_path):
    row_indices = np.arange(48)
    donors = np.where(row_indices < 8, row_indices // 2, row_indices)  # four donors have two rows
    cohort = make_expression_cohort(class_counts=(24, 24), donor=donors, year=2020 + row_indices % 2)
    data = write_cohort_csv(cohort, tmp_path / "all.csv")
    keys = QUICK_CONFIG | {"group": "donor", "kind": "expression", "where": {"year": 2020}}
    result = evaluate(data=data, validate={"later": {"data": data, "where": {"year": 2021}}}, **keys)
    assert list(result.tables["cohorts"].loc[0, ["samples", "shared"]]) == [20, 4]

    # In another file, the same name may be another person.
    block = {"data": write_cohort_csv(split_in_half(cohort)[1], tmp_path / "other.csv"), "group": "donor"}
    config = make_study(validate={"other": block}, **keys).validate["other"]
    validation = validate_on_cohort("other", result.model.model, make_dataset(cohort, **keys).cohort, config)
    assert validation.summary.samples == 24
    assert [finding.detail[:9] for finding in validation.findings if finding.check == "shared_patients"] == [
        "4 samples"
    ]
