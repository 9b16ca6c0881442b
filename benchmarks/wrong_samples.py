"""The fraction of samples that `predict` refuses as the wrong ones. Needs FOLDWISE_TEST_DATA.

Each cohort's gene profile checks every other cohort, and corrupted copies of its own samples. The profiles
are those that a saved model holds, but no classifier is trained. A sample with too few genes in common with
the profile is left out of `refused` and `warned`, and counted under `unchecked`.

    python benchmarks/wrong_samples.py
"""

import logging
import os
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise.core.settings import CleaningConfig
from foldwise.data.cleaning import clean_cohort
from foldwise.data.scale import to_log2_cpm
from foldwise.inference.gene_profiles import MIN_GENES, check_gene_profiles, fit_gene_profiles
from foldwise.sources.frames import as_source
from foldwise.sources.read import read_source

DATA_DIRECTORY = Path(os.environ["FOLDWISE_TEST_DATA"])
FILE_PATTERNS = ("cohorts/*/*.csv.gz", "survival/ovarian/*.csv.gz", "survival/pancreatic/*.csv.gz")
BLOOD_FAMILIES = ("lupus", "tuberculosis")
CLINICAL_COLUMNS = ["time", "age", "sex", "stage", "grade", "debulking", "histology"]


def read_dataset(file):
    frame = pd.read_csv(file, index_col=0).rename(columns={"event": "label"})
    source = as_source(frame.drop(columns=CLINICAL_COLUMNS, errors="ignore"), None)
    return clean_cohort(read_source(source, annotations=["label"]), CleaningConfig(labels=("label",)))


def get_log_values(data):
    values = data.cohort.values
    is_counts = data.cohort.kind == "counts"
    return to_log2_cpm(values, values.sum(axis=1)) if is_counts else values


def iter_inputs(training_file, datasets, rng):
    """Yield the name of each kind of input, its file, and its values on the training features."""
    training = datasets[training_file]
    family = training_file.parent.name
    for file, data in datasets.items():
        is_same_tissue = (file.parent.name in BLOOD_FAMILIES) == (family in BLOOD_FAMILIES)
        if file == training_file or (is_same_tissue and file.parent.name != family):
            continue
        columns = pd.Index(data.cohort.features).get_indexer(training.cohort.features)
        values = np.where(columns >= 0, get_log_values(data)[:, columns], np.nan)
        yield "right tissue" if is_same_tissue else "blood for solid, or the reverse", file, values
    values = get_log_values(training)
    yield "own samples", training_file, values
    yield "noise", training_file, rng.normal(8, 2, values.shape)
    yield "shuffled", training_file, rng.permuted(values, axis=1)
    yield "shifted by a row", training_file, np.roll(values, 1, axis=1)


def main():
    logging.disable(logging.WARNING)
    rng = np.random.default_rng(0)
    files = sorted(file for pattern in FILE_PATTERNS for file in DATA_DIRECTORY.glob(pattern))
    datasets = {file: read_dataset(file) for file in files}
    records = []
    for training_file, data in datasets.items():
        profiles = fit_gene_profiles(data, np.arange(len(data.ids)))
        if not profiles:
            print(f"{training_file.name} has no gene profile.")
            continue
        for name, file, values in iter_inputs(training_file, datasets, rng):
            errors, warnings = check_gene_profiles(profiles, values)
            checked_count = ((~np.isnan(values[:, profiles[0].columns])).sum(axis=1) >= MIN_GENES).sum()
            counts = (checked_count, len(values) - checked_count, sum(errors != ""), sum(warnings != ""))
            records.append((name, training_file.parent.name, f"{file.parent.name}/{file.name}", *counts))
    count_columns = ["checked", "unchecked", "refused", "warned"]
    table = pd.DataFrame(records, columns=["input", "model", "file", *count_columns])
    right_tissue = table.query("input == 'right tissue'")
    for groups in (table.groupby(["input", "model"]), table.groupby("input"), right_tissue.groupby("file")):
        totals = groups[count_columns].sum()
        totals[["refused", "warned"]] = totals[["refused", "warned"]].div(totals["checked"], axis=0)
        print(totals.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
