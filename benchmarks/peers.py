"""foldwise against caret and a reference scikit-learn pipeline, on the same data, folds and grids.

foldwise runs through Snakemake on two cores, from the source file to metrics and a saved model. A peer runs
on one core, and receives the cleaned matrix and foldwise's folds, so its time excludes reading. Peers run two
at a time, so both sides are timed with both cores busy.

    FOLDWISE_TEST_DATA=... python benchmarks/peers.py [NAME ...]
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from commands import measure_command, run_study

from foldwise.core.cache import load_artifact
from foldwise.tsv import read_tsv

BENCHMARKS_DIRECTORY = Path(__file__).resolve().parent
DATA_DIRECTORY = Path(os.environ["FOLDWISE_TEST_DATA"]).resolve()
ALL = {
    "data": {"bioconductor": "ALL"},
    "where": {"BT": "^B"},
    "label": "mol.biol",
    "classes": {name: name for name in ("NEG", "BCR/ABL", "ALL1/AF4")},
}
ARTHRITIS = {"classes": {"RA": "rheumatoid", "OA": "osteoarthrit", "healthy": "healthy|normal"}}
PEERS_MODELS = ["logistic", "elastic_net", "svm", "random_forest", "gbm"]
ONE_REPEAT = {"evaluation": {"repeats": 1}}
COPD_TUNING = {
    "features": {"top": 825},
    "resampling": "up",
    "grids": "caret",
    "metric": "accuracy",
    "decision": "likeliest",
    "evaluation": {"holdout": 0.2, "inner_folds": 8, "inner_repeats": 10},
}


def make_data_config(**names):
    return {"data": {key: str(DATA_DIRECTORY / name) for key, name in names.items()}}


STUDIES = {
    "copd_tuning": ALL | COPD_TUNING,
    "simulated": {"data": {"simulated": "expression"}, "label": "label"},
    "ALL": ALL | ONE_REPEAT,
    "bladderbatch": {"data": {"bioconductor": "bladderbatch"}, "label": "cancer", "batch": "none"}
    | ONE_REPEAT,
    "marfan": make_data_config(
        path="tables/marfan_GDS2960_expr.tsv", samples="tables/marfan_GDS2960_labels.tsv"
    )
    | {"label": "label"}
    | ONE_REPEAT,
    "berlin": make_data_config(path="geo/GSE55235_series_matrix.txt.gz")
    | {"label": "source_name"}
    | ARTHRITIS
    | ONE_REPEAT,
    "jena": make_data_config(path="geo/GSE55457_series_matrix.txt.gz")
    | {"label": "clinical status"}
    | ARTHRITIS
    | ONE_REPEAT,
    "genomes": make_data_config(path="genomes/train_genetic_disorders.csv")
    | {"label": "Genetic Disorder", "drop": "Disorder Subclass", "metric": "accuracy"}
    | {"models": ["logistic", "random_forest", "gbm"]},
}


def export_problem(directory, study):
    data = load_artifact(directory / "results/study/work/data.pickle")
    (splits,) = load_artifact(directory / "results/study/work/plans.pickle").values()
    data.cohort.values.astype("<f8").tofile(directory / "values.bin")
    problem = {
        "classes": data.targets[:, 0],
        "categorical": [name in data.cohort.levels for name in data.cohort.features],
        "table": data.cohort.kind == "table",
        "metric": study.get("metric", "balanced_accuracy"),
        "splits": [
            {key.removesuffix("_indices"): value for key, value in vars(split).items()} for split in splits
        ],
    }
    (directory / "problem.json").write_text(json.dumps(problem, default=np.ndarray.tolist))
    return problem["metric"]


def run_foldwise(name, directory):
    directory.mkdir()
    cost = run_study(directory, {"models": PEERS_MODELS} | STUDIES[name], "metrics.tsv", "model")
    metric = export_problem(directory, STUDIES[name])
    metrics = read_tsv(directory / "results/study/metrics.tsv", ["value", "ci_low", "ci_high"])
    row = metrics[(metrics["model"] == "selected") & (metrics["metric"] == metric)].iloc[0]
    score = f"{metric} {row['value']:.3f} ({row['ci_low']:.3f} to {row['ci_high']:.3f})"
    print(f"{name:13} foldwise     {cost}  {score}", flush=True)
    return cost


def run_peer(name, directory, foldwise_cost):
    use_caret = STUDIES[name].get("grids") == "caret"
    command = (
        ["Rscript", BENCHMARKS_DIRECTORY / "peer_caret.R"]
        if use_caret
        else [sys.executable, BENCHMARKS_DIRECTORY / "peer_sklearn.py"]
    )
    peer_cost = measure_command(directory, *command)
    print(
        f"{name:13} {'caret' if use_caret else 'scikit-learn':12} {peer_cost}  "
        f"score {float((directory / 'score.txt').read_text()):.3f}; "
        f"{peer_cost.cpu / foldwise_cost.cpu:.1f} times foldwise's CPU, "
        f"{peer_cost.wall / foldwise_cost.wall:.1f} times its wall time",
        flush=True,
    )


if __name__ == "__main__":
    names = sys.argv[1:] or list(STUDIES)
    with TemporaryDirectory() as root, ThreadPoolExecutor(2) as executor:
        directories = [Path(root, name) for name in names]
        costs = list(map(run_foldwise, names, directories, strict=True))
        list(executor.map(run_peer, names, directories, costs))
