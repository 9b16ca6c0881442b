import argparse
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from geo_mirror import GeoMirror, make_platform_table, make_series_matrix
from platforms import DiseaseSimulator

from foldwise.cli.init import add_arguments, run
from foldwise.config.study import load_studies
from foldwise.core.errors import FoldwiseError
from foldwise.data.labels import assign_classes

VALUES = np.random.default_rng(0).uniform(1, 900, (16, 20))
CLINIC = pd.DataFrame(
    {
        "id": [f"p{i}" for i in range(60)],
        "sex": ["f", "m"] * 30,
        "Diagnosis": ["control"] * 30 + ["asthma"] * 30,
        "subtype": ["none"] * 30 + ["mild", "severe"] * 15,
    }
)
PCOS = pd.DataFrame({"PCOS (Y/N)": [0, 1] * 30, "Blood Group": [11, 12, 13] * 20, "bmi": range(60)})


@pytest.fixture
def run_init(tmp_path, monkeypatch):
    """Return a function that runs the command, validates its config, and returns the config's only study."""
    monkeypatch.chdir(tmp_path)

    def run_init(source, *options):
        if isinstance(source, pd.DataFrame):
            source.to_csv("my clinic.csv", index=False)
            source = "my clinic.csv"
        parser = argparse.ArgumentParser()
        add_arguments(parser)
        run(parser.parse_args([str(argument) for argument in (source, *options)]))
        config = yaml.safe_load((tmp_path / "config/config.yaml").read_text(encoding="utf-8"))
        (name,) = load_studies(config)
        return config["studies"][name]

    return run_init


def test_label_and_group_are_inferred_for_geo_series(run_init, monkeypatch, capsys):
    titles = [f"D{i // 2}_{'left' if i % 2 else 'right'}" for i in range(16)]
    characteristics = {"batch": list("1122") * 4, "disease": ["healthy"] * 8 + ["COPD"] * 8}
    with GeoMirror() as mirror:
        monkeypatch.setenv("FOLDWISE_GEO_MIRROR", mirror.url)
        mirror.add_file(
            "GSE1_series_matrix.txt.gz", make_series_matrix(VALUES, characteristics, titles=titles)
        )
        mirror.add_file("GPL1.annot.gz", make_platform_table({"0_at": "TP53"}))
        study = run_init("gse1")
    assert (study["data"], study["label"]) == ({"geo": "GSE1"}, "disease")
    assert list(pd.Series(titles).str.extract(study["group"]["pattern"])[0][:3]) == ["D0", "D0", "D1"]
    output = capsys.readouterr().out
    assert "16 samples x 20 features. Kind: expression. Scale: linear" in output
    assert "COPD (8), healthy (8)" in output
    assert "(`batch`):\n  1. batch" in output


def test_column_that_leaks_label_is_dropped(run_init):
    expected = {"data": {"path": "my clinic.csv"}, "label": "Diagnosis", "kind": "table", "drop": ["subtype"]}
    assert run_init(CLINIC) == expected


def test_repeated_ids_become_group(run_init):
    assert run_init(CLINIC.assign(id=[f"p{i // 2}" for i in range(60)]))["group"] == "id"


def test_small_classes_are_excluded_with_yaml_safe_patterns(run_init):
    states = pd.Series(["yes"] * 29 + ["t(4;11): #1"] * 29 + ["yes, late"] * 2)
    study = run_init(CLINIC.assign(**{"no": states}), "--label", "no")
    assert study["label"] == "no"
    assert list(assign_classes(states, study["classes"])) == [*states[:58], "", ""]


def test_label_is_prompted_for_in_terminal(run_init, monkeypatch, capsys):
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    responses = iter(["99", "3"])
    monkeypatch.setattr("builtins.input", lambda _: next(responses))
    assert run_init(CLINIC)["label"] == "sex"


def test_existing_config_is_not_overwritten(run_init, tmp_path):
    run_init(CLINIC)
    (tmp_path / "config/config.yaml").write_text("mine")
    with pytest.raises(FoldwiseError, match="--output"):
        run_init(CLINIC)
    assert (tmp_path / "config/config.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (CLINIC, ["--label", "diagnoses"], "Did you mean 'Diagnosis'"),
        (CLINIC[27:33], [], "4 patients or more"),
        (CLINIC[["id"]].assign(x=range(60)), [], "sorts the samples into classes"),
        ("owner/slug", [], "--file"),
        ("absent.csv", [], "There is no file"),
    ],
)
def test_invalid_source_writes_no_config(run_init, tmp_path, source, options, message):
    with pytest.raises(FoldwiseError, match=message):
        run_init(source, *options)
    assert not (tmp_path / "config").exists()


@pytest.mark.parametrize(
    ("files", "label", "grouped"),
    [
        (["geo/GSE55235_series_matrix.txt.gz"], "source_name", False),
        (["geo/GSE7621_series_matrix.txt.gz"], "characteristics", False),
        (["geo/GDS507.soft.gz"], "disease state", True),
        (["tables/rawExpr_GSE128380.csv", "tables/sampleInfo_GSE128380.csv"], "Genotype", True),
        (["genomes/train_genetic_disorders.csv"], "Genetic Disorder", False),
    ],
)
def test_labels_are_inferred_for_real_studies(run_init, real_data, files, label, grouped):
    study = run_init(real_data / files[0], *(f"--samples={real_data / name}" for name in files[1:]))
    assert (study["label"], "group" in study) == (label, grouped)


def test_several_sources_become_cohorts_with_matched_classes(run_init):
    disease = DiseaseSimulator(0, classes=("a", "b", "c"))
    class_names_by_cohort = [
        ("healthy joint", "osteoarthritic joint", "rheumatoid arthritis joint"),
        ("Normal control", "osteoarthritis", "RA"),
        ("HC", "OA", "Rheumatoid Arthritis"),
    ]
    for index, names in enumerate(class_names_by_cohort):
        frame = disease.simulate_cohort().replace(dict(zip("abc", names, strict=True)))
        frame.rename(columns={"label": f"diagnosis {index}"}).to_csv(f"lab{index}.csv")
    study = run_init("lab0.csv", "lab1.csv", "lab2.csv")
    for names, cohort in zip(class_names_by_cohort, study["cohorts"].values(), strict=True):
        assert cohort["classes"] == {
            class_name: f"^{value}$"
            for class_name, value in zip(class_names_by_cohort[0], names, strict=True)
        }


def test_yes_no_column_outranks_blood_group(run_init):
    assert run_init(PCOS)["label"] == "PCOS (Y/N)"


def test_ambiguous_label_raises(run_init, tmp_path):
    with pytest.raises(FoldwiseError, match=r"could be .*PCOS.*Pregnant.*\n.*--label"):
        run_init(PCOS.assign(**{"Pregnant(Y/N)": [0, 0, 1, 1] * 15}))
    assert not (tmp_path / "config").exists()


@pytest.mark.parametrize("source_count", [1, 2])
def test_continuous_label_raises(run_init, tmp_path, source_count):
    table = pd.DataFrame({"age": np.resize(np.arange(30, 72), 300), "crp": np.linspace(1, 9, 300).round(2)})
    table.to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(FoldwiseError, match=r"(?s)'age' is a measurement.*cuts: \["):
        run_init(table, *["other.csv"] * (source_count - 1), "--label", "age")
    assert not (tmp_path / "config").exists()
