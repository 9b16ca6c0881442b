"""End-to-end runs of a minimal study."""

import sys

import pandas as pd
import pytest
import yaml

from foldwise.api import evaluate

KEY_COLUMNS = ["cohort", "protocol", "variant", "model", "resampling"]
EXPECTED_COLUMNS = {
    "samples": ["sample", "label"],
    "folds": ["repeat", "fold", "sample"],
    "differential_expression": ["contrast", "feature", "symbol", "log_fc", "t", "p_value", "adj_p_value"],
    "predictions": [*KEY_COLUMNS, "repeat", "fold", "sample", "label", "truth", "predicted"],
    "metrics": [*KEY_COLUMNS, "label", "metric", "value", "ci_low", "ci_high"],
    "signature": ["feature", "symbol", "selection_frequency", "importance"],
    "audit": ["check", "severity", "subject", "detail"],
}


def test_minimal_config_turns_series_matrix_into_report(workspace, real_data):
    matrix = real_data / "geo" / "GSE55235_series_matrix.txt.gz"
    config_text = f"studies:\n  berlin:\n    data: {{path: '{matrix}'}}\n    label: source_name\n"
    (workspace / "config/config.yaml").write_text(config_text)
    output = workspace.run()
    assert output.rstrip().endswith("Report: results/berlin/report.html")

    tables = {
        name: pd.read_csv(workspace / f"results/berlin/{name}.tsv", sep="\t") for name in EXPECTED_COLUMNS
    }
    for name, columns in EXPECTED_COLUMNS.items():
        assert set(columns) <= set(tables[name].columns), name
    assert len(tables["folds"]) == 3 * len(tables["samples"]) == 90
    assert "high" not in set(tables["audit"]["severity"])
    metrics = tables["metrics"]
    assert metrics["value"].between(metrics["ci_low"], metrics["ci_high"]).all()
    score = metrics.query("model == 'selected' and metric == 'balanced_accuracy'")["value"].item()
    assert score > 0.9
    assert f"{score:.3f}" in output
    assert f"{score:.3f}" in (workspace / "results/berlin/report.html").read_text(encoding="utf-8")


def test_predict_command_matches_workflow_output(reference_run):
    printed = reference_run.run(
        "results/clinic/model", "new.csv", command=(sys.executable, "-m", "foldwise", "predict")
    )
    assert (reference_run / "results/clinic/predict/new.tsv").read_text() in printed


def test_evaluate_matches_workflow_metrics(reference_run, monkeypatch):
    monkeypatch.chdir(reference_run.directory)
    study_config = yaml.safe_load((reference_run / "config/config.yaml").read_text())["studies"]["clinic"]
    del study_config["predict"]
    workflow_metrics = pd.read_csv(reference_run / "results/clinic/metrics.tsv", sep="\t")
    assert list(evaluate("clinic", **study_config).tables["metrics"]["value"]) == pytest.approx(
        list(workflow_metrics["value"]), nan_ok=True
    )


def test_data_errors_are_summarized_in_last_lines(workspace):
    table = pd.read_csv(workspace / "clinic.csv")
    table.assign(same="ill", rare=["odd"] * 2 + ["usual"] * 46).to_csv(workspace / "clinic.csv", index=False)
    studies = {
        label: {"data": {"path": "clinic.csv"}, "label": label} for label in ("statsu", "same", "rare")
    }
    (workspace / "config/config.yaml").write_text(yaml.safe_dump({"studies": studies}))
    last_lines = "\n".join(
        workspace.run(*(f"results/{name}/folds.tsv" for name in studies), expect_failure=True).splitlines()[
            -18:
        ]
    )
    assert "no column 'statsu'. Did you mean 'status'?" in last_lines
    assert "'same' has one class only" in last_lines
    assert "Each class needs at least 4" in last_lines
