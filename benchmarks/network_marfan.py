"""Leak-free balanced accuracy and CPU time on the Marfan data, in ten folds.

Each fold selects the top 100 genes by F-test. `--folds 1` runs only the first, to time a wide network.
"""

import os
from argparse import ArgumentParser
from itertools import islice
from pathlib import Path
from time import process_time

import pandas as pd
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foldwise.models.registry import create

GENE_COUNT = 100


def load_marfan():
    directory = Path(os.environ["FOLDWISE_TEST_DATA"]) / "tables"
    labels = pd.read_csv(directory / "marfan_GDS2960_labels.tsv", sep="\t", index_col="sample")["label"]
    table = pd.read_csv(directory / "marfan_GDS2960_expr.tsv", sep="\t")
    return table[labels.index].to_numpy().T, labels.to_numpy(dtype=str)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--folds", type=int, default=10)
    options = parser.parse_args()
    values, labels = load_marfan()
    splits = list(
        islice(StratifiedKFold(10, shuffle=True, random_state=1).split(values, labels), options.folds)
    )
    models = {
        "logistic": LogisticRegression(),
        "resnet_bilstm": create("resnet_bilstm", width=options.width, random_state=1),
    }
    if options.width == parser.get_default("width"):
        models["resnet_bilstm, stack 1"] = create("resnet_bilstm", stack=1, random_state=1)
        models |= {name: create(name, random_state=1) for name in ["cnn", "alexnet"]}
    for name, model in models.items():
        pipeline = make_pipeline(SelectKBest(k=GENE_COUNT), StandardScaler(), model)
        start = process_time()
        truth, predicted = [], []
        for train, test in splits:
            predicted += list(pipeline.fit(values[train], labels[train]).predict(values[test]))
            truth += list(labels[test])
        score = balanced_accuracy_score(truth, predicted)
        print(f"{name:24} {score:.3f} on {len(truth)} rows, {process_time() - start:5.1f} s with compiling")
