"""config/papers.yaml, complete but scaled down, against loopback mocks of GEO and Kaggle."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from geo_mirror import GeoMirror, KaggleStub, make_platform_table, make_series_matrix

from foldwise.tsv import read_tsv

CONFIG = Path(__file__).parents[2] / "config" / "papers.yaml"
GENOMES_ROW_COUNT = 700
PROBE_COUNT = 300
# Only sizes are reduced. Every study, variant, sweep, protocol, model and resampling is kept.
MAX_EVALUATION_COUNTS = {"repeats": 1, "folds": 2, "inner_folds": 2, "inner_repeats": 1}
FAST_NETWORK_PARAMS = {"width": 2, "max_epochs": 2}
FAST_PARAMS = {
    "random_forest": {"n_estimators": 5},
    "extra_trees": {"n_estimators": 5},
    "xgboost": {"n_estimators": 2},
    "mlp": {"max_iter": 3},
    "cnn": FAST_NETWORK_PARAMS,
    "alexnet": FAST_NETWORK_PARAMS,
    "resnet_bilstm": FAST_NETWORK_PARAMS | {"stack": 1},
}
DATA_PROVENANCE = {
    "copd": "simulated",
    "chain": "own",
    "chain_leukaemia": "simulated",
    "resnet_bilstm": "own",
}


def shrink_study(block):
    block = dict(block)
    if "evaluation" in block:
        evaluation = block["evaluation"]
        block["evaluation"] = {
            key: min(value, MAX_EVALUATION_COUNTS.get(key, value)) for key, value in evaluation.items()
        }
    if "models" in block:
        block["models"] = [shrink_model(entry) for entry in block["models"]]
    if "variants" in block:
        block["variants"] = {name: shrink_study(variant) for name, variant in block["variants"].items()}
    return block


def shrink_model(entry):
    entry = {"model": entry} if isinstance(entry, str) else dict(entry)
    if "search" in entry:
        entry["search"] = entry["search"] | {"budget": 4}
    return entry | {"params": entry.get("params", {}) | FAST_PARAMS.get(entry["model"], {})}


def build_small_config():
    """`qfpi_vnc` is left without a declaration of its data's provenance."""
    config = yaml.safe_load(CONFIG.read_text())
    for name, study in config["studies"].items():
        declared = (
            {"paper": {"name": study["paper"], "data": DATA_PROVENANCE[name]}}
            if name in DATA_PROVENANCE
            else {}
        )
        config["studies"][name] = shrink_study(study) | declared | {"shards": 1}
    return config


def simulate_expression(classes):
    codes = pd.factorize(np.array(classes))[0]
    values = np.random.default_rng(0).normal(8, 0.5, (len(codes), PROBE_COUNT))
    values[np.arange(PROBE_COUNT) // 8 == codes[:, None]] += 2
    return values


def make_copd_matrix(real_data):
    samples = pd.read_csv(real_data / "tables" / "GSE20257_samples.tsv", sep="\t")
    values = (2 ** simulate_expression(samples["group"])).round(1)
    return make_series_matrix(values, {}, accession="GSE20257", titles=list(samples["title"]))


def make_marfan_matrix(real_data):
    """Real expression values, with synthetic titles that each name a different patient."""
    values = pd.read_csv(real_data / "tables" / "marfan_GDS2960_expr.tsv", sep="\t", index_col=[0, 1])
    labels = pd.read_csv(real_data / "tables" / "marfan_GDS2960_labels.tsv", sep="\t", index_col=0)["label"]
    groups = labels[values.columns].map({"MFS": "Marfan", "non-MFS": "control"})
    sources = "".join(f'\t"cultured skin fibroblasts from {group} subjects"' for group in groups)
    titles = [f"skin fibroblasts of {sample} array" for sample in values.columns]
    matrix = make_series_matrix(values.T.to_numpy(), {}, accession="GSE8759", titles=titles)
    return matrix.replace(
        b"!Sample_platform_id", f"!Sample_source_name_ch1{sources}\n!Sample_platform_id".encode()
    )


def make_genomes_file(real_data):
    """The first rows, plus enough rows of each subclass for a stratified split."""
    table = pd.read_csv(
        real_data / "genomes" / "train_genetic_disorders.csv", dtype=str, keep_default_na=False
    )
    row_mask = (table.index < GENOMES_ROW_COUNT) | (table.groupby("Disorder Subclass").cumcount() < 12)
    return table[row_mask].to_csv(index=False).encode()


def make_cumida_file():
    types = np.repeat(["AML", "Bone_Marrow", "Bone_Marrow_CD34", "PB", "PBSC_CD34"], [26, 10, 8, 10, 10])
    table = pd.DataFrame(
        simulate_expression(types), columns=[f"{1000 + probe}_at" for probe in range(PROBE_COUNT)]
    )
    table.insert(0, "type", types)
    return table.to_csv(index_label="samples").encode()


@pytest.fixture
def runs(real_data, tmp_path_factory):
    """One run while the mirror lacks the COPD series, and a second after it is added."""
    directory = tmp_path_factory.mktemp("papers")
    config = build_small_config()
    (directory / "small.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    studies = config["studies"]
    with GeoMirror() as mirror:
        environment = (
            os.environ | KaggleStub.build_environment(directory) | {"FOLDWISE_GEO_MIRROR": mirror.url}
        )

        def run(*targets):
            command = [Path(sys.executable).with_name("foldwise"), "run", *targets]
            command += ["--cores", "1", "--configfile", "small.yaml"]
            return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)

        # Other tests wait for the stub's port, so it runs only during the downloads.
        with KaggleStub() as kaggle:
            kaggle.add_version(
                studies["chain"]["data"]["kaggle"], {"train.csv": make_genomes_file(real_data)}
            )
            kaggle.add_version(
                studies["chain_leukaemia"]["data"]["kaggle"], {"Leukemia_GSE9476.csv": make_cumida_file()}
            )
            fetch_run = run(
                *(f"results/{name}/work/fetched/training.json" for name in ("chain", "chain_leukaemia"))
            )
            assert fetch_run.returncode == 0, fetch_run.stderr
        mirror.add_file("GPL1.annot.gz", make_platform_table({"0_at": "FBN1"}))
        mirror.add_file("GSE8759_series_matrix.txt.gz", make_marfan_matrix(real_data))
        first_run = run()
        partial_ledger = read_tsv(directory / "results" / "reproduction.tsv")
        reports = {file.parent.name for file in directory.glob("results/*/report.html")}
        mirror.add_file("GSE20257_series_matrix.txt.gz", make_copd_matrix(real_data))
        second_run = run()
    assert second_run.returncode == 0, second_run.stderr[-3000:]
    return {
        "first_run": first_run,
        "partial_ledger": partial_ledger,
        "reports": reports,
        "results": directory / "results",
    }


def test_papers_config_produces_ledger(runs):
    """A single test, so that only one xdist worker executes the slow fixture."""
    ledger = read_tsv(runs["results"] / "reproduction.tsv", ["published", "leak_free"])
    check_failed_download_affects_only_its_study(runs, ledger)
    check_copd_classes_and_split_match_paper(runs)
    check_testable_claims_have_scores(ledger)
    check_verdicts_require_original_data(runs, ledger)
    check_etrf_before_split_leaks_labels(ledger)


def check_failed_download_affects_only_its_study(runs, ledger):
    assert runs["first_run"].returncode == 1
    assert "GEO has no files for GSE20257" in runs["first_run"].stderr
    assert runs["reports"] == {"chain", "chain_leukaemia", "qfpi_vnc", "resnet_bilstm"}
    partial_ledger = runs["partial_ledger"]
    is_failed_study = ledger["study"] == "copd"
    assert set(partial_ledger["reason"][is_failed_study]) == {"The study did not finish."}
    assert partial_ledger["verdict"][~is_failed_study].equals(ledger["verdict"][~is_failed_study])


def check_copd_classes_and_split_match_paper(runs):
    labels = read_tsv(runs["results"] / "copd" / "samples.tsv")["label"]
    assert labels.value_counts().to_dict() == {"non-smoker": 53, "smoker": 59, "COPD": 23}
    assert len(read_tsv(runs["results"] / "copd" / "folds.tsv")) == 25


def check_testable_claims_have_scores(ledger):
    scored = ledger[(ledger["model"] != "") & ~ledger["metric"].str.startswith("training_")]
    assert scored["leak_free"].notna().all()
    assert scored["published"][scored["row"].str.match("(?!AGDPM)")].notna().all()


def check_verdicts_require_original_data(runs, ledger):
    reasons = (
        ledger.query("verdict == 'no verdict'")
        .groupby("study")["reason"]
        .agg(lambda values: "".join(set(values)))
    )
    assert set(reasons.index) == {"copd", "chain_leukaemia", "qfpi_vnc"}
    assert reasons["copd"] == reasons["chain_leukaemia"] == "The study ran on simulated data."
    assert reasons["qfpi_vnc"].startswith("The values did not come from kaggle.com")
    assert set(ledger.query("study == 'resnet_bilstm'")["verdict"]) == {"cannot be tested"}
    assert "simulated" in (runs["results"] / "copd" / "work" / "headline.txt").read_text()


def check_etrf_before_split_leaks_labels(ledger):
    rows = ledger.query("table == 'Table 6' and row == 'ETRF + LR, disorder' and metric == 'accuracy'")
    assert rows["published"].item() > 0.95
    assert rows["leak_free"].item() < 0.7
