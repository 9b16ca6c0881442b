"""Balanced accuracy in held-out cohorts, against ridge baselines. Needs FOLDWISE_TEST_DATA.

A refusal counts as chance. Scores are averaged over a family's cohorts, and then over the families.

    python benchmarks/cohorts.py [FAMILY ...]
"""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score

from foldwise import evaluate

COHORTS_DIRECTORY = Path(os.environ["FOLDWISE_TEST_DATA"]) / "cohorts"
PREDICTION_MODES = {"": "each sample alone", "as_cohort": "as a cohort"}


def get_mean_scores(result, names, model="selected"):
    rows = result.tables["metrics"].query("model == @model and metric == 'balanced_accuracy'")
    scores = rows.set_index(["cohort", "variant"])["value"]
    return {
        mode: np.mean([scores.get((name, variant), 0.5) for name in names])
        for variant, mode in PREDICTION_MODES.items()
    }


def score_single_cohort_training(files):
    scores = []
    for name, file in files.items():
        others = {other: {"data": path} for other, path in files.items() if other != name}
        # The saved model does not depend on the outer folds, so one is enough.
        result = evaluate(data=file, label="label", validate=others, evaluation={"holdout": 0.2})
        scores.append(get_mean_scores(result, others))
    return pd.DataFrame(scores).mean()


def score_leave_one_cohort_out(files):
    """Return the scores of `selected`, and of `panel`, which predicts each sample independently."""
    result = evaluate(cohorts={name: {"data": file} for name, file in files.items()}, label="label")
    return get_mean_scores(result, files), get_mean_scores(result, files, "panel") | {
        PREDICTION_MODES["as_cohort"]: np.nan
    }


def score_ridge(training, test_cohort):
    """Score ridge on the family's common genes: the top 1,000 as ranks, or 200 standardised per cohort."""

    def standardize(values):
        return ((values - values.mean()) / values.std()).fillna(0)

    effects = sum(standardize(values).groupby(labels).mean().diff().iloc[1] for values, labels in training)
    labels = pd.concat([labels for _, labels in training])
    scores = {}
    for mode, gene_count, prepare in zip(
        PREDICTION_MODES.values(),
        (1000, 200),
        (lambda values: values.rank(axis=1, pct=True), standardize),
        strict=True,
    ):
        top_genes = effects.abs().nlargest(gene_count).index
        rows = pd.concat([prepare(values)[top_genes] for values, _ in training])
        model = RidgeClassifier(alpha=rows.var().sum(), class_weight="balanced").fit(rows, labels)
        scores[mode] = balanced_accuracy_score(
            test_cohort[1], model.predict(prepare(test_cohort[0])[top_genes])
        )
    return scores


def score_ridge_baselines(files):
    frames = [pd.read_csv(file, index_col=0) for file in files.values()]
    genes = sorted(set.intersection(*map(set, frames)) - {"label"})
    cohorts = []
    for frame in frames:
        values = frame[genes].fillna(frame[genes].median())
        if values.max(axis=None) > 100:
            values = np.log2(values.clip(lower=0).div(values.sum(axis=1), axis=0) * 1e6 + 1)
        cohorts.append((values, frame["label"]))
    single_cohort_scores = [
        score_ridge([train_cohort], test_cohort)
        for train_cohort in cohorts
        for test_cohort in cohorts
        if train_cohort is not test_cohort
    ]
    leave_one_out_scores = [
        score_ridge(
            [train_cohort for train_cohort in cohorts if train_cohort is not test_cohort], test_cohort
        )
        for test_cohort in cohorts
    ]
    return pd.DataFrame(single_cohort_scores).mean(), pd.DataFrame(leave_one_out_scores).mean()


def main():
    logging.disable(logging.WARNING)
    columns = {}
    for family in sys.argv[1:] or sorted(directory.name for directory in COHORTS_DIRECTORY.iterdir()):
        files = {
            file.name.split(".")[0]: str(file)
            for file in sorted((COHORTS_DIRECTORY / family).glob("*.csv.gz"))
        }
        ridge_single, ridge_pooled = score_ridge_baselines(files)
        selected, panel = score_leave_one_cohort_out(files)
        scores = {
            ("all the others", "foldwise"): selected,
            ("all the others", "panel"): panel,
            ("all the others", "ridge"): ridge_pooled,
            ("one cohort", "foldwise"): score_single_cohort_training(files),
            ("one cohort", "ridge"): ridge_single,
        }
        columns[family] = pd.Series(
            {
                (training_set, mode, method): mode_scores[mode]
                for (training_set, method), mode_scores in scores.items()
                for mode in PREDICTION_MODES.values()
            }
        )
        print(family, columns[family].round(3).to_list(), file=sys.stderr, flush=True)
    table = pd.DataFrame(columns).dropna().sort_index()
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
