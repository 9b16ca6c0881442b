"""The chain paper's grid in foldwise, against a scikit-learn reference script. Needs FOLDWISE_TEST_DATA.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/chain_grid.py [HOLDOUT ...]

Both sides start from the typed genomes table and run 8 models x ETRF or not x balanced or not x both
protocols, at each hold-out fraction (0.2 by default). Both fit ETRF once per split, with the same forests,
and train the second link on out-of-fold classes under `leak_free`. Only foldwise computes intervals.
"""

import sys
import warnings
from dataclasses import replace
from itertools import product
from time import process_time

import numpy as np
import pandas as pd
from chain_models import TABLE_3
from model_timing import warm_up
from papers import build_local_config
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_predict, train_test_split

from foldwise.config.study import load_studies
from foldwise.data.cleaning import clean_cohort
from foldwise.data.targets import impute_parent_classes
from foldwise.metrics.metrics_table import Scorer
from foldwise.sources.read import read_source
from foldwise.study.in_memory import cross_validate_in_memory, plan_in_memory

KEY_COLUMNS = ["variant", "protocol", "resampling", "model"]


def compute_etrf_features(values, targets, train, allow_leakage):
    columns = []
    for label, forest_type in product(targets.T, (ExtraTreesClassifier, RandomForestClassifier)):
        if allow_leakage:
            columns.append(
                forest_type(40, random_state=1)
                .fit(values[label >= 0], label[label >= 0])
                .predict_proba(values)
            )
            continue
        features = np.zeros((len(values), label.max() + 1))
        test = np.setdiff1d(np.arange(len(values)), train)
        for fit_indices, validation_indices in KFold(5, shuffle=True, random_state=1).split(train):
            rows = train[fit_indices][label[train[fit_indices]] >= 0]
            forest = forest_type(40, min_samples_leaf=len(train) // 500, random_state=1).fit(
                values[rows], label[rows]
            )
            features[train[validation_indices]] = forest.predict_proba(values[train[validation_indices]])
            features[test] += forest.predict_proba(values[test]) / 5
        columns.append(features)
    return np.hstack(columns)


def undersample_rows(rows, classes):
    rows_by_class = [rows[classes[rows] == code] for code in range(classes.max() + 1)]
    rng = np.random.default_rng(1)
    min_class_size = min(map(len, rows_by_class))
    return np.concatenate(
        [rng.choice(class_rows, min_class_size, replace=False) for class_rows in rows_by_class]
    )


def predict_with_chain(name, values, targets, test_values, allow_leakage):
    def create_model():
        estimator_type, parameters = TABLE_3[name]
        estimator = estimator_type(**parameters)
        return estimator.set_params(random_state=1) if "random_state" in estimator.get_params() else estimator

    disorder, subclass = targets.T
    predicted_disorder = create_model().fit(values, disorder).predict(test_values)
    links = disorder if allow_leakage else cross_val_predict(create_model(), values, disorder, cv=3)
    linked = np.hstack([values, np.eye(3)[links]])
    labelled_mask = subclass >= 0
    predicted_subclass = (
        create_model()
        .fit(linked[labelled_mask], subclass[labelled_mask])
        .predict(np.hstack([test_values, np.eye(3)[predicted_disorder]]))
    )
    return predicted_disorder, predicted_subclass


def run_reference_grid(data, holdouts):
    """Yield each cell's accuracy on the subclass."""
    values = np.nan_to_num(data.cohort.values)
    all_rows = np.arange(len(data.targets))
    targets = impute_parent_classes(data.targets, data.class_counts)
    for holdout, stacked, protocol in product(holdouts, (False, True), ("leak_free", "published")):
        allow_leakage = protocol == "published"
        split = train_test_split(all_rows, test_size=holdout, stratify=targets[:, 1], random_state=1)
        features = compute_etrf_features(values, data.targets, split[0], allow_leakage) if stacked else values
        for resampling in ("none", "down"):
            train, test = split
            if resampling == "down":
                retained_rows = undersample_rows(all_rows if allow_leakage else train, targets[:, 0])
                train = np.intersect1d(train, retained_rows)
                if allow_leakage:
                    test = np.intersect1d(test, retained_rows)
            test = test[targets[test, 1] >= 0]
            for name in TABLE_3:
                _, predicted_subclass = predict_with_chain(
                    name, features[train], targets[train], features[test], allow_leakage
                )
                variant = f"grid, holdout={holdout}, etrf={str(stacked).lower()}"
                yield variant, protocol, resampling, name, (predicted_subclass == targets[test, 1]).mean()


def main(holdouts):
    warnings.simplefilter("ignore", ConvergenceWarning)  # the paper caps the iterations
    study = load_studies(build_local_config())["chain"]
    data = clean_cohort(read_source(**vars(study.training_sources[""])), study.cleaning)
    experiments = [
        replace(experiment, main=False)
        for experiment in study.experiments
        if any(f"holdout={holdout}," in experiment.variant for holdout in holdouts)
    ]
    warm_up(TABLE_3)
    start = process_time()
    study = replace(study, experiments=tuple(experiments))
    result, _ = cross_validate_in_memory(study, data, plan_in_memory(study, data))
    metrics = Scorer(data, result.held_out, study.scoring).compute_metrics()
    foldwise_seconds = process_time() - start
    table = pd.DataFrame(run_reference_grid(data, holdouts), columns=[*KEY_COLUMNS, "reference"])
    reference_seconds = process_time() - start - foldwise_seconds

    subclass = metrics[(metrics["label"] == data.label_names[1]) & (metrics["metric"] == "accuracy")]
    table = table.merge(subclass[[*KEY_COLUMNS, "value"]].rename(columns={"value": "foldwise"}))
    print("Accuracy on the subclass, each implementation on a separate split:")
    print(table.round(3).to_string(index=False))
    print(
        f"{len(table)} cells. CPU seconds: reference {reference_seconds:.0f}, "
        f"foldwise {foldwise_seconds:.0f}, ratio {foldwise_seconds / reference_seconds:.2f}"
    )


if __name__ == "__main__":
    main([float(holdout) for holdout in sys.argv[1:]] or [0.2])
