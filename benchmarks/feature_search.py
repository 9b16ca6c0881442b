"""Equation 20's error for a population of feature subsets, against a loop over scikit-learn's KNN."""

from time import process_time

import numpy as np
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from foldwise.core.folds import assign_stratified_group_folds
from foldwise.steps.swarm_selection import FOLD_COUNT, MAX_ROWS, compute_neighbor_errors

POPULATION = 30
REPEATS = 10


def compare_with_sklearn(n_rows, n_features):
    rng = np.random.default_rng(0)
    classes = np.arange(n_rows) % 2
    values = rng.normal(size=(n_rows, n_features)) + 0.3 * classes[:, None]
    folds = assign_stratified_group_folds(classes, np.arange(n_rows), FOLD_COUNT, rng)
    subsets = rng.random((POPULATION, n_features)) < 0.5

    start = process_time()
    for _ in range(REPEATS):
        errors = compute_neighbor_errors(values, classes, folds, subsets)
    seconds = (process_time() - start) / REPEATS

    start = process_time()
    knn = KNeighborsClassifier(n_neighbors=1)
    split = PredefinedSplit(folds)
    sklearn_errors = [
        (cross_val_predict(knn, values[:, subset], classes, cv=split) != classes).mean() for subset in subsets
    ]
    sklearn_seconds = process_time() - start
    print(
        f"{n_rows} x {n_features}: {1000 * seconds:.1f} ms against {1000 * sklearn_seconds:.0f} ms, "
        f"x{sklearn_seconds / seconds:.0f}; "
        f"errors differ by at most {np.abs(errors - sklearn_errors).max():.3f}"
    )


if __name__ == "__main__":
    for shape in [(90, 200), (300, 200), (MAX_ROWS, 50)]:
        compare_with_sklearn(*shape)
