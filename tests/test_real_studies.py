"""Whole studies on real data, with default settings unless a key says otherwise."""

import io
from pathlib import Path

import pandas as pd
import yaml
from studies import get_metric_value

from foldwise.api import evaluate
from foldwise.cli import main

DEFAULT_CONFIG = yaml.safe_load((Path(__file__).parents[1] / "config" / "config.yaml").read_text())


def test_default_leukaemia_study_reaches_expected_scores():
    tables = evaluate("leukaemia", DEFAULT_CONFIG["seed"], **DEFAULT_CONFIG["studies"]["leukaemia"]).tables
    assert get_metric_value(tables) >= 0.88
    assert get_metric_value(tables, "auc") >= 0.95


def test_rett_counts_are_held_out_by_donor(real_data):
    files = {"path": "rawExpr_GSE128380.csv", "samples": "sampleInfo_GSE128380.csv"}
    data = {key: str(real_data / "tables" / name) for key, name in files.items()}
    group = {"column": "Title", "pattern": "^[^_]+"}
    rows = evaluate(data=data, label="genotype", group=group, models="logistic").tables["predictions"]
    titles = pd.read_csv(data["samples"], index_col="SampleID")["Title"]
    folds = rows.groupby(["repeat", rows["sample"].map(titles).str.split("_").str[0]])["fold"].nunique()
    assert list(folds) == [1] * 3 * 8


def test_genomes_model_classifies_the_contest_test_file(real_data, tmp_path, capfd):
    result = evaluate(
        data={"path": str(real_data / "genomes" / "train_genetic_disorders.csv")},
        label=["Genetic Disorder", "Disorder Subclass"],
        id="Patient Id",
        metric="macro_f1",
        models="logistic",
    )
    scores = result.tables["metrics"].query("model == 'selected' and metric == 'macro_f1'")
    assert scores["value"].mean() >= 0.46

    result.model.save(tmp_path)
    assert main(["predict", str(tmp_path), str(real_data / "genomes" / "test.csv")]) == 0
    predictions = pd.read_csv(io.StringIO(capfd.readouterr().out), sep="\t")
    assert len(predictions) == 9465
    assert predictions["sample"].str.startswith("PID").all()
    assert (predictions["predicted"].nunique(), predictions["predicted_2"].nunique()) == (3, 9)
    assert predictions["predicted"].notna().mean() > 0.99
