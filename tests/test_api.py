"""The Python interface, with DataFrames in and out."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from studies import as_frame, get_metric_value, make_expression_cohort, make_table_cohort, write_cohort_csv

import foldwise

QUICK_CONFIG = {
    "label": "label",
    "models": "logistic",
    "evaluation": {"folds": 3, "repeats": 1, "inner_folds": 2},
}
COHORT = make_expression_cohort(feature_count=600)


def test_frame_matrix_and_file_give_equal_predictions(tmp_path):
    frame = as_frame(COHORT)
    matrix = frame.drop(columns="label").T
    sources = [
        {"data": frame},
        {"data": frame.reset_index()},
        {"data": matrix, "samples": COHORT.samples[::-1]},
        {"data": matrix.T, "samples": COHORT.samples.reset_index()},
    ]
    expected = foldwise.evaluate(data=write_cohort_csv(COHORT, tmp_path / "rows.csv"), **QUICK_CONFIG).tables[
        "predictions"
    ]
    for source in sources:
        pd.testing.assert_frame_equal(
            foldwise.evaluate(**source, **QUICK_CONFIG).tables["predictions"], expected
        )


def test_loaded_model_preserves_the_frame_index(tmp_path):
    frame = as_frame(COHORT).reset_index(drop=True)
    foldwise.evaluate(data=frame, **QUICK_CONFIG).model.save(tmp_path)
    model = foldwise.load(tmp_path)
    new_samples = frame.iloc[[20, 3, 3, 29]]
    probabilities = model.predict_proba(new_samples)
    assert (list(probabilities.index), list(probabilities.columns)) == ([20, 3, 3, 29], ["a", "b", "c"])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert list(model.predict(new_samples)["predicted"]) == list(new_samples["label"])
    by_column = model.predict_proba(as_frame(COHORT).drop(columns="label").T)
    np.testing.assert_allclose(by_column.loc[["s20", "s3", "s3", "s29"]], probabilities)


def test_typed_columns_are_equivalent_to_strings():
    text = as_frame(make_table_cohort())
    typed = text.replace("", None).astype({"dose": float, "age": "Int64", "site": "category"})
    typed["marker"] = text["marker"] == "yes"
    keys = QUICK_CONFIG | {"label": ["type", "subtype"]}
    actual, expected = (foldwise.evaluate(data=frame, **keys) for frame in (typed, text))
    pd.testing.assert_frame_equal(actual.tables["metrics"], expected.tables["metrics"])
    assert list(actual.model.predict_proba(text).columns[[0, -1]]) == [("type", "x"), ("subtype", "y2")]


def test_row_index_is_not_used_as_a_feature():
    rng = np.random.default_rng(0)
    parts = [
        pd.DataFrame({"x": rng.normal(size=size), "label": name}) for name, size in (("a", 20), ("b", 200))
    ]
    result = foldwise.evaluate(data=pd.concat(parts), **QUICK_CONFIG)
    assert result.model.model.input_schema.features == ["x"]
    assert get_metric_value(result.tables) < 0.7


def test_evaluate_audits_for_target_leakage():
    frame = as_frame(make_table_cohort()).assign(ward=lambda frame: frame["type"] + " ward")
    keys = QUICK_CONFIG | {"label": "type", "drop": "subtype"}
    with pytest.raises(foldwise.FoldwiseError, match=r"`keep: \[ward\]`.*`drop: \[ward\]`"):
        foldwise.evaluate(data=frame, **keys)
    assert "ward" in set(foldwise.evaluate(data=frame, keep="ward", **keys).tables["audit"]["subject"])


@pytest.mark.parametrize(("data", "message"), [(np.eye(9), "not as ndarray"), (pd.DataFrame(), "needs rows")])
def test_invalid_data_argument_is_refused(data, message):
    with pytest.raises(foldwise.FoldwiseError, match=message):
        foldwise.evaluate(data=data, **QUICK_CONFIG)


def test_importing_the_package_imports_no_library():
    code = "import sys, foldwise; assert not {'numpy', 'pandas', 'yaml'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_failing_model_is_left_out_and_named():
    models = ["logistic", {"model": "knn", "params": {"no_such_parameter": 1}}]
    result = foldwise.evaluate(data=as_frame(COHORT), **QUICK_CONFIG | {"models": models})
    assert list(result.failed_models) == ["knn"]
    assert "The model knn failed" in result.headline
    assert set(result.tables["metrics"]["model"]) == {"selected", "baseline", "logistic", "panel"}


def test_save_writes_every_table_the_model_and_the_report(tmp_path):
    result = foldwise.evaluate(data=as_frame(COHORT), **QUICK_CONFIG)
    result.save(tmp_path)
    assert {path.stem for path in tmp_path.glob("*.tsv")} == set(result.tables)
    assert len(result.tables["differential_expression"]["feature"].unique()) == 600
    assert result.tables["signature"]["importance"].max() > 0
    assert "balanced accuracy" in (tmp_path / "report.html").read_text()
    assert len(foldwise.load(tmp_path).predict(as_frame(COHORT))) == 30
