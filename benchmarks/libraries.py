"""CPU cost of replacing each foldwise solver by a well-configured library's. Needs FOLDWISE_TEST_DATA.

Both tune the same grid on a few folds of a study. The difference is scaled to all of its tuning folds.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/libraries.py
"""

import warnings
from time import process_time

import numpy as np
import xgboost
from imblearn.over_sampling import RandomOverSampler
from model_timing import load_genomes, time_grid, warm_up
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale

from foldwise.models.registry import create
from foldwise.sources.read import read_source


def tune_logistic(grid, values, classes, test_values):
    model = LogisticRegression(max_iter=1000, warm_start=True)
    for hyperparameters in grid:
        model.set_params(**hyperparameters).fit(values, classes).predict_proba(test_values)


def tune_elastic_net(grid, values, classes, test_values):
    targets = np.eye(classes.max() + 1)[classes]
    max_gradient = np.abs((targets - targets.mean(axis=0)).T @ values).max()
    for ratio in {hyperparameters["l1_ratio"] for hyperparameters in grid}:
        model = LogisticRegression(solver="saga", l1_ratio=ratio, warm_start=True, tol=1e-3, max_iter=1000)
        for penalty in sorted({point["penalty"] for point in grid if point["l1_ratio"] == ratio})[::-1]:
            model.set_params(C=ratio / (max_gradient * penalty)).fit(values, classes).predict_proba(
                test_values
            )


def tune_random_forest(grid, values, classes, test_values):
    for hyperparameters in grid:
        parameters = {"n_estimators": 300} | hyperparameters | {"max_samples": None}
        RandomForestClassifier(**parameters).fit(values, classes).predict_proba(test_values)


def tune_gbm(grid, values, classes, test_values):
    """XGBoost, with one binned matrix, and one fit for all numbers of rounds."""
    training_matrix = xgboost.QuantileDMatrix(values, classes, max_bin=32, nthread=1)
    paths = {}
    for hyperparameters in grid:
        base_model = create("gbm", **hyperparameters).set_params(n_estimators=1)
        paths.setdefault(repr(base_model), (base_model, []))[1].append(hyperparameters["n_estimators"])
    for base_model, rounds in paths.values():
        parameters = {"objective": "multi:softprob", "num_class": classes.max() + 1, "max_bin": 32}
        parameters |= {
            "max_depth": base_model.max_depth,
            "max_leaves": base_model.max_leaf_nodes,
            "nthread": 1,
        }
        parameters |= {
            "eta": base_model.learning_rate,
            "subsample": base_model.subsample,
            "min_child_weight": 0.3,
        }
        booster = xgboost.train(
            parameters | {"colsample_bytree": base_model.max_features or 1}, training_matrix, max(rounds)
        )
        for count in rounds:
            booster.inplace_predict(test_values, iteration_range=(0, count))


def iter_studies():
    """Yield each study's name, grid style, tuning fold count, matrix per feature set, and classes."""
    cohort = read_source({"bioconductor": "ALL"})
    labels = cohort.samples["mol.biol"]
    rows = (labels.isin(["NEG", "BCR/ABL", "ALL1/AF4"]) & cohort.samples["BT"].str.startswith("B")).to_numpy()
    values = scale(cohort.values[rows])
    classes = labels[rows].factorize()[0]
    ranked = values[:, np.argsort(-f_classif(values, classes)[0])]
    yield "leukaemia", "default", 16 * 5, [ranked[:, :50], ranked[:, :200]], classes
    yield "COPD tuning", "caret", 2 * 80, [ranked[:, :825]], classes
    values, classes = load_genomes(one_hot=True)
    yield (
        "genomes",
        "default",
        6 * 3,
        [values[:, np.argsort(-f_classif(values, classes)[0])[:12]], values],
        classes,
    )


def main():
    warnings.simplefilter("ignore")
    peers = {
        "logistic": tune_logistic,
        "elastic_net": tune_elastic_net,
        "random_forest": tune_random_forest,
        "gbm": tune_gbm,
    }
    warm_up(peers)
    print("study        model           ours s  library s")
    for study, style, fold_count, matrices, classes in iter_studies():
        splits = list(StratifiedKFold(3 if study == "genomes" else 5).split(classes, classes))
        splits = splits[: 1 if study == "genomes" else 3]
        if style == "caret":
            oversample = RandomOverSampler(random_state=0).fit_resample
            splits = [
                (oversample(train_indices[:, None], classes[train_indices])[0][:, 0], test_indices)
                for train_indices, test_indices in splits
            ]
        for name, tune_peer in peers.items():
            seconds = np.zeros(2)
            for values in map(np.ascontiguousarray, matrices):
                seconds[0] += time_grid(name, style, values, classes, splits)[0]
                grid = create(name).get_param_grid(style, len(splits[0][0]), values.shape[1])
                start = process_time()
                with config_context(assume_finite=True, skip_parameter_validation=True):
                    for train_indices, test_indices in splits:
                        tune_peer(grid, values[train_indices], classes[train_indices], values[test_indices])
                seconds[1] += process_time() - start
            foldwise_seconds, library_seconds = seconds * fold_count / len(splits)
            print(f"{study:12} {name:14} {foldwise_seconds:7.1f} {library_seconds:10.1f}", flush=True)


if __name__ == "__main__":
    main()
