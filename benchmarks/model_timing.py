"""Helpers shared by the single-model benchmarks."""

import os
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from foldwise.models.base import TrainingSet
from foldwise.models.registry import create

TIMED_MODELS = ["logistic", "elastic_net", "svm", "random_forest", "gbm"]


def warm_up(names):
    """Load the models' compiled code, compiling it on the first run, and return the CPU seconds."""
    start = process_time()
    values = np.random.default_rng(0).normal(size=(30, 4))
    for name in names:
        create(name).fit(values, np.arange(30) % 3).predict(values)
    return process_time() - start


def time_grid(name, style, values, classes, splits):
    """Return the CPU seconds to run a grid on all (train, test) `splits`, and each grid point's accuracy."""
    model = create(name, random_state=1)
    grid = model.get_param_grid(style, len(splits[0][0]), values.shape[1])
    correct_masks = []
    start = process_time()
    for train_indices, test_indices in splits:
        training = TrainingSet(
            values[train_indices], classes[train_indices], np.ones(len(train_indices)), train_indices
        )
        correct_masks.append(
            np.argmax(model.compute_grid_probabilities(grid, training, values[test_indices]), axis=2)
            == classes[test_indices]
        )
    return process_time() - start, np.hstack(correct_masks).mean(axis=1)


def load_genomes(one_hot):
    """Return the genomes table's labelled rows, standardised, without names or locations, and subclasses."""
    table = pd.read_csv(Path(os.environ["FOLDWISE_TEST_DATA"]) / "genomes" / "train_genetic_disorders.csv")
    labels = ["Genetic Disorder", "Disorder Subclass"]
    table = table.dropna(subset=labels)
    classes = pd.factorize(table[labels[1]])[0]
    table = table.drop(columns=labels)
    table = table.loc[:, table.nunique() > 1]
    numeric = table.select_dtypes("number")
    categorical = table.select_dtypes(exclude="number")
    categorical = categorical.loc[:, categorical.nunique() < 10]
    encoded = (
        pd.get_dummies(categorical, dummy_na=True)
        if one_hot
        else categorical.apply(lambda column: pd.factorize(column)[0])
    )
    values = np.column_stack([numeric.fillna(numeric.median()), encoded]).astype(float)
    values = values[:, values.std(axis=0) > 0]
    return np.ascontiguousarray((values - values.mean(axis=0)) / values.std(axis=0)), classes
