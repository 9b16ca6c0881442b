"""Coverage and width of the 95% confidence intervals, and the rate of signal claims, in simulated studies.

The true score is that of the model fitted on all of a study's patients, on 4,000 new ones. The learner
`pipeline` is foldwise with `logistic`. `ridge` is a fast surrogate with the same outer folds, which gives a
smaller Monte Carlo error. Predictions are cached, so a change to the intervals only repeats the scoring.

Usage: python benchmarks/interval_coverage.py {pipeline,ridge} STUDIES_PER_SETTING CACHE_DIRECTORY
"""

import pickle
import sys
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, special

from foldwise.config.study import load_studies
from foldwise.core.cohort import Cohort
from foldwise.data.cleaning import clean_cohort
from foldwise.inference.new_samples import build_samples
from foldwise.metrics.classification import compute_confusion_matrix
from foldwise.metrics.held_out import HeldOutPredictions
from foldwise.metrics.intervals import ALPHA, compute_confidence_interval, compute_signal_p_value
from foldwise.metrics.jackknife import estimate_metrics
from foldwise.metrics.registry import get_metric
from foldwise.study.final_model import build_final_model
from foldwise.study.in_memory import cross_validate_in_memory, plan_in_memory

FEATURE_COUNT = 300
NEW_PATIENT_COUNT = 4000
FOLD_COUNT = 5
REPEAT_COUNT = 3
RIDGE_FEATURE_COUNT = 50
METRIC_NAMES = ("balanced_accuracy", "auc", "brier", "log_loss")
MODERATE_SIGNAL_RANGE = (0.64, 0.73)  # of the true balanced accuracy


@dataclass(frozen=True)
class Setting:
    """`class_counts` are patients, and `effect` is in standard deviations of one gene."""

    generator: str
    class_counts: tuple[int, ...]
    effect: float
    rows_per_patient: int = 1
    is_holdout: bool = False

    @property
    def name(self):
        name = f"{self.generator} {'+'.join(map(str, self.class_counts))} effect {self.effect}"
        return name + " replicated" * (self.rows_per_patient > 1) + " holdout" * self.is_holdout


SETTINGS = [
    Setting("modules", (20, 20), 0),
    Setting("modules", (20, 20), 0.75),
    Setting("modules", (50, 30), 0.6),
    Setting("modules", (14, 14, 14), 1.2),
    Setting("modules", (20, 20), 0.8, rows_per_patient=3),
    Setting("modules", (80, 40), 0.6, is_holdout=True),
    Setting("autoregressive", (45, 15), 0),
    Setting("autoregressive", (45, 15), 0.9),
    Setting("autoregressive", (60, 60), 0.6),
    Setting("autoregressive", (25, 25), 1.8),
    Setting("subtypes", (60, 60), 0),
    Setting("subtypes", (30, 30), 1.2),
    Setting("subtypes", (70, 30), 1.1),
    Setting("subtypes", (200, 100), 1.1),
]


def simulate_values(setting, classes, rng):
    """Return log expression of shape (patient_count, FEATURE_COUNT)."""
    genes = np.arange(FEATURE_COUNT)
    shape = (len(classes), FEATURE_COUNT)
    match setting.generator:
        case "modules":  # 25 co-expressed modules, and 10 marker genes for each class
            noise = 0.5 * rng.normal(size=shape)[:, genes % 25] + 0.85 * rng.normal(size=shape)
            shifts = (genes // 10 == classes[:, None]) * np.sqrt(0.5)
        case "autoregressive":  # heavy tails, neighbours correlated at 0.8, and 20 adjacent marker genes
            noise = signal.lfilter([0.6], [1, -0.8], rng.standard_t(5, shape) * np.sqrt(0.6))
            shifts = (genes // 20 == 1) * classes[:, None]
        case "subtypes":  # 5 dense latent factors; a case shifts one of three sets of 8 genes, or none
            loadings = np.random.default_rng(0).normal(size=(5, FEATURE_COUNT)) / np.sqrt(5)
            noise = 0.6 * rng.normal(size=(len(classes), 5)) @ loadings + 0.8 * rng.normal(size=shape)
            subtypes = rng.choice([0, 1, 2, -1], len(classes), p=[0.4, 0.3, 0.15, 0.15])
            shifts = (genes // 8 == subtypes[:, None]) * classes[:, None]
    return 8 + noise + setting.effect * shifts


def simulate_cohort(setting, class_counts, rows_per_patient, rng):
    classes = np.repeat(np.arange(len(class_counts)), class_counts)
    patients = np.repeat(np.arange(len(classes)), rows_per_patient)
    values = simulate_values(setting, classes, rng)[patients]
    values += 0.2 * rng.normal(size=values.shape)
    samples = pd.DataFrame({"label": classes[patients], "patient": patients}).astype(str).rename(index=str)
    return Cohort("expression", values, [f"g{number}" for number in range(FEATURE_COUNT)], samples)


@lru_cache(len(SETTINGS))
def simulate_new_cohort(setting):
    """Return the new patients and their class codes, which all studies of `setting` share."""
    class_counts = np.array(setting.class_counts) * NEW_PATIENT_COUNT // sum(setting.class_counts)
    cohort = simulate_cohort(setting, class_counts, 1, np.random.default_rng(SETTINGS.index(setting)))
    return cohort, cohort.samples["label"].to_numpy().astype(int)


def run_pipeline(setting, cohort, new_cohort, rng):
    """Return the held-out predictions, and the final model's classes and probabilities for `new_cohort`."""
    config = {
        "data": {"simulated": "noise"},
        "label": "label",
        "models": ["logistic"],
        "panel": 0,
        "normalise": False,
        "evaluation": {"holdout": 1 / FOLD_COUNT} if setting.is_holdout else {},
    }
    if setting.rows_per_patient > 1:
        config["group"] = "patient"
    study = load_studies({"seed": int(rng.integers(2**30)), "studies": {"coverage": config}})["coverage"]
    data = clean_cohort(cohort, study.cleaning)
    plans = plan_in_memory(study, data)
    result, cache = cross_validate_in_memory(study, data, plans)
    model = build_final_model(data, study.main_experiment, plans, result.models, cache, {}, None, {})
    prediction, _ = model.predict(build_samples(model, new_cohort, np.full(len(new_cohort.values), ""), None))
    return result.held_out[0], prediction.predicted[:, 0], prediction.probabilities[0]


def predict_with_ridge(values, classes, new_values):
    """Fit ridge regression on the genes with the largest class differences, and return probabilities."""
    means = values.mean(axis=0)
    deviations = values.std(axis=0)
    indicators = np.eye(classes.max() + 1)[classes]
    targets = indicators / indicators.mean(axis=0) - 1
    standardized = (values - means) / deviations
    genes = np.argsort(-((targets.T @ standardized) ** 2).sum(axis=0))[:RIDGE_FEATURE_COUNT]
    design = standardized[:, genes]
    slopes = np.linalg.solve(design.T @ design + 100 * np.eye(len(genes)), design.T @ targets)
    return special.softmax((new_values[:, genes] - means[genes]) / deviations[genes] @ slopes, axis=1)


def run_ridge(setting, cohort, new_cohort, rng):
    """The surrogate for `run_pipeline`, with stratified folds of patients."""
    classes, patients = cohort.samples[["label", "patient"]].to_numpy().astype(int).T
    repeat_count, fold_count = (1, 1) if setting.is_holdout else (REPEAT_COUNT, FOLD_COUNT)
    parts = []
    for repeat in range(repeat_count):
        sort_keys = classes[:: setting.rows_per_patient] + rng.random(patients.max() + 1)
        folds = (sort_keys.argsort().argsort() % FOLD_COUNT)[patients]
        for fold in range(fold_count):
            is_test = folds == fold
            output = predict_with_ridge(cohort.values[~is_test], classes[~is_test], cohort.values[is_test])
            parts.append((np.full(len(output), repeat), np.flatnonzero(is_test), output))
    repeats, rows, probabilities = map(np.concatenate, zip(*parts, strict=True))
    held_out = HeldOutPredictions(
        key=("cv", "leak_free", "", "ridge", "none"),
        repeats=repeats,
        folds=np.zeros_like(rows),
        samples=pd.Index(rows),
        groups=patients[rows],
        truth=classes[rows, None],
        predicted=probabilities.argmax(axis=1)[:, None],
        probabilities=[probabilities],
        weights=np.ones(len(rows)),
        test_train_ratio=fold_count / (FOLD_COUNT - 1),
    )
    new_probabilities = predict_with_ridge(cohort.values, classes, new_cohort.values)
    return held_out, new_probabilities.argmax(axis=1), new_probabilities


LEARNERS = {"pipeline": run_pipeline, "ridge": run_ridge}


def load_study(learner, setting, seed, cache_directory):
    """Return a study's held-out predictions and its true scores by metric name."""
    path = cache_directory / f"{learner} {setting.name} {seed}.pickle"
    if not path.exists():
        rng = np.random.default_rng([seed, SETTINGS.index(setting), 1])
        cohort = simulate_cohort(setting, setting.class_counts, setting.rows_per_patient, rng)
        new_cohort, truth = simulate_new_cohort(setting)
        held_out, predicted, probabilities = LEARNERS[learner](setting, cohort, new_cohort, rng)
        confusion = compute_confusion_matrix(truth, predicted, probabilities.shape[1])
        true_scores = {
            metric.name: float(metric.compute_from_confusion(confusion))
            if metric.confusion_function
            else metric.compute_from_probabilities(truth, probabilities)
            for metric in map(get_metric, METRIC_NAMES)
        }
        path.write_bytes(pickle.dumps((held_out, true_scores)))
    return pickle.loads(path.read_bytes())


def apply_overlap_weights(held_out, seed):
    """Weight a binary label's rows for a confounder that is 2 standard deviations higher in cases.

    The confounder does not affect the genes, so the true balanced accuracy and AUC are unchanged.
    """
    classes = held_out.truth[:, 0]
    noise = np.random.default_rng(seed).normal(size=held_out.groups.max() + 1)[held_out.groups]
    propensities = special.expit(2 * (2 * classes + noise - 1) + special.logit(classes.mean()))
    return replace(held_out, weights=np.abs(classes - propensities))


def iter_designs(setting, held_out, seed):
    """Yield the name, predictions and metric names of each way to score one study."""
    yield "default", held_out, METRIC_NAMES
    if not setting.is_holdout:
        yield (
            "one repeat",
            held_out.take(np.flatnonzero(held_out.repeats == held_out.repeats[0])),
            METRIC_NAMES,
        )
        if len(setting.class_counts) == 2:
            yield "weighted", apply_overlap_weights(held_out, seed), ("balanced_accuracy", "auc")


def score_study(setting, held_out, true_scores, seed):
    for design, predictions, metric_names in iter_designs(setting, held_out, seed):
        estimates = estimate_metrics(predictions, [None], {})
        p_value = compute_signal_p_value([estimates[0, "auc"]], predictions.test_train_ratio)
        for name in metric_names:
            low, high = compute_confidence_interval(name, estimates[0, name], predictions.test_train_ratio)
            yield {
                "design": design,
                "metric": name,
                "setting": setting.name,
                "true": true_scores[name],
                "squared_error": (estimates[0, name].value - true_scores[name]) ** 2,
                "coverage": low <= true_scores[name] <= high,
                "width": high - low,
                "claims_signal": p_value < ALPHA if name == "auc" else np.nan,
                "is_null": not setting.effect,
                "is_moderate": 40 <= sum(setting.class_counts) <= 120
                and len(setting.class_counts) == 2
                and not setting.is_holdout
                and MODERATE_SIGNAL_RANGE[0] <= true_scores["balanced_accuracy"] <= MODERATE_SIGNAL_RANGE[1],
            }


def print_summary(table):
    """`width_ratio` is the mean width divided by 3.92 root mean squared errors."""
    table = table.astype({"claims_signal": float})
    columns = ["true", "coverage", "width", "squared_error", "claims_signal"]
    summary = table.groupby(["design", "metric", "setting"])[columns].mean()
    summary["width_ratio"] = summary["width"] / (3.92 * np.sqrt(summary.pop("squared_error")))
    print(summary.round(3).to_string(), end="\n\n")
    ranges = summary.groupby(["design", "metric"])[["coverage", "width_ratio"]].agg(["min", "mean", "max"])
    print(ranges.round(3).to_string())
    for subset in ("is_null", "is_moderate"):
        claims = table[table[subset]].groupby("design")["claims_signal"].agg(["mean", "count"])
        print(f"\nSignal claims where {subset}:\n{claims.round(3).to_string()}")


def main(learner, study_count, cache_directory):
    cache_directory.mkdir(parents=True, exist_ok=True)
    rows = [
        row
        for seed in range(study_count)
        for setting in SETTINGS
        for row in score_study(setting, *load_study(learner, setting, seed, cache_directory), seed)
    ]
    print_summary(pd.DataFrame(rows))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
