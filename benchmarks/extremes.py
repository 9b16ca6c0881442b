"""Measures each capability at a typical size and at ten times that, on simulated data, per interface.

Snakemake and the command line also write the report; the Python interface does not.

python benchmarks/extremes.py [classes] [cohorts] [subgroups] [features] [rows]
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from commands import FOLDWISE, measure_command, run_study

from foldwise.core.package_paths import WORKFLOW

FAST_CONFIG = {"label": "label", "models": ["logistic"], "evaluation": {"repeats": 1}}
RNG = np.random.default_rng(0)


def write_matrix(directory, name, row_count, feature_count, class_count=2):
    codes = np.arange(row_count) % class_count
    values = np.linspace(5, 12, feature_count) + RNG.normal(size=(row_count, feature_count))
    values += np.arange(feature_count) % 100 == codes[:, None]
    ids = [f"{name}_{index}" for index in range(row_count)]
    genes = pd.Index([f"GENE{index}" for index in range(feature_count)], name="gene")
    pd.DataFrame(values.T.round(3), genes, ids).to_parquet(directory / f"{name}.parquet")
    pd.DataFrame({"sample": ids, "label": [f"class {code}" for code in codes]}).to_csv(
        directory / f"{name}.csv", index=False
    )
    return {"data": {"path": f"{name}.parquet", "samples": f"{name}.csv"}}


def make_table(row_count):
    labels = RNG.integers(2, size=row_count)
    frame = pd.DataFrame(RNG.normal(0.3 * labels[:, None], size=(row_count, 12)).round(3)).add_prefix(
        "marker "
    )
    return frame.assign(smoker=RNG.choice(["yes", "no"], row_count), label=np.where(labels, "ill", "well"))


def run_snakemake(directory, study, *targets):
    (directory / "study.yaml").write_text(yaml.safe_dump({"studies": {"study": study}}, sort_keys=False))
    options = "--snakefile", WORKFLOW / "Snakefile", "--configfile", "study.yaml", "--cores", "2"
    return measure_command(directory, sys.executable, "-m", "snakemake", *targets, *options)


def run_python(directory, code):
    return measure_command(directory, sys.executable, "-c", f"import foldwise; {code}")


def measure_training(directory, config):
    yield "Snakemake", run_snakemake(directory, FAST_CONFIG | config)
    shutil.rmtree(directory / "results")
    yield "command line", run_study(directory, FAST_CONFIG | config)
    yield "Python", run_python(directory, f"foldwise.evaluate(**{FAST_CONFIG | config})")


def scale_classes(directory, scale):
    return measure_training(directory, write_matrix(directory, "all", 50 * scale, 5000, 5 * scale))


def scale_cohorts(directory, scale):
    sites = {f"site{index}": write_matrix(directory, f"site{index}", 40, 5000) for index in range(2 * scale)}
    return measure_training(directory, {"cohorts": sites, "evaluation": {}})


def scale_subgroups(directory, scale):
    frame = make_table(3000 * scale)
    wards = [f"ward {index}" for index in RNG.integers(3 * scale, size=len(frame))]
    frame.assign(ward=wards).to_csv(directory / "t.csv", index=False)
    return measure_training(directory, {"data": {"path": "t.csv"}, "subgroups": "ward", "drop": "ward"})


def scale_features(directory, scale):
    return measure_training(directory, write_matrix(directory, "all", 60, 45_000 * scale))


def scale_rows(directory, scale):
    make_table(1000).to_csv(directory / "t.csv", index=False)
    make_table(100_000 * scale).to_csv(directory / "new.csv", index=False)
    study = FAST_CONFIG | {"data": {"path": "t.csv"}, "predict": {"new": {"data": {"path": "new.csv"}}}}
    run_snakemake(directory, study, "results/study/model")
    yield "Snakemake", run_snakemake(directory, study, "results/study/predict/new.tsv")
    yield "command line", measure_command(directory, FOLDWISE, "predict", "results/study/model", "new.csv")
    frame = "__import__('pandas').read_csv('new.csv')"
    yield "Python", run_python(directory, f"foldwise.load('results/study/model').predict({frame})")


if __name__ == "__main__":
    benchmarks = {
        "classes": scale_classes,
        "cohorts": scale_cohorts,
        "subgroups": scale_subgroups,
        "features": scale_features,
        "rows": scale_rows,
    }
    for name in sys.argv[1:] or benchmarks:
        with TemporaryDirectory() as small, TemporaryDirectory() as large:
            baseline = dict(benchmarks[name](Path(small), 1))
            tenfold = dict(benchmarks[name](Path(large), 10))
        for interface, cost in tenfold.items():
            growth = cost.cpu / baseline[interface].cpu
            print(f"{name:10} {interface:13} {baseline[interface]} | {cost} | {growth:.1f} times", flush=True)
