"""The tables of metrics, paired comparisons and permutations."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from foldwise.core.arrays import MISSING_CLASS, Floats, divide_or_default
from foldwise.core.settings import Experiment, ScoringConfig
from foldwise.data.dataset import Dataset
from foldwise.metrics.diagnostic import compute_predictive_scores
from foldwise.metrics.held_out import KEY_COLUMNS, HeldOutPredictions, format_variant
from foldwise.metrics.intervals import (
    apply_holm_correction,
    compare_paired_estimates,
    compute_confidence_interval,
    compute_mcnemar_test,
    compute_signal_p_value,
)
from foldwise.metrics.jackknife import Estimate, MetricKey, estimate_metrics
from foldwise.metrics.registry import get_metric
from foldwise.metrics.sites import average_over_sites, compare_over_sites

METRIC_COLUMNS = [
    *KEY_COLUMNS,
    *("label", "metric", "value", "ci_low", "ci_high", "positive", "range_low", "range_high"),
    "signal_p_value",
]
COMPARISON_COLUMNS = [
    *KEY_COLUMNS,
    *("other_model", "other_resampling", "label", "metric", "difference", "ci_low", "ci_high", "p_value"),
    *("mcnemar", "mcnemar_p_value"),
]
PERMUTATION_COLUMNS = ["permutation", "metric", "value", "p_value"]
MODEL_KEY_INDEX = KEY_COLUMNS.index("model")  # the columns before it identify a cohort and an experiment

type Scores = dict[MetricKey, tuple[float, ...]]  # value, ci_low, ci_high, range_low, range_high


@dataclass(frozen=True)
class ScoredPredictions:
    """One model's predictions with their metrics: in `sites` if sites were left out, else in `estimates`."""

    predictions: HeldOutPredictions
    estimates: dict[MetricKey, Estimate]
    sites: list[ScoredPredictions]

    @property
    def model(self) -> str:
        return self.predictions.key[3]

    @cached_property
    def scores(self) -> Scores:
        """Each metric's value, confidence interval and prediction interval for a new site."""
        scores: Scores = {}
        for key in dict.fromkeys(key for site in self.sites for key in site.scores):
            _, metric_name = key
            scores[key] = average_over_sites(metric_name, self.get_site_scores(key))
        for key, estimate in self.estimates.items():
            _, metric_name = key
            low, high = compute_confidence_interval(metric_name, estimate, self.predictions.test_train_ratio)
            scores[key] = (estimate.value, low, high, np.nan, np.nan)
        return scores

    def get_site_scores(self, key: MetricKey) -> Floats:
        """Return each site's value and confidence limits, of shape (site_count, 3); NaN where undefined."""
        return np.array([site.scores.get(key, (np.nan,) * 3)[:3] for site in self.sites])

    def compute_signal_p_value(self, label_index: int) -> float:
        """Test the label's AUC against chance. Sites with a single class have no AUC, and are skipped."""
        key = (label_index, "auc")
        aucs = [part.estimates[key] for part in self.sites or [self] if key in part.estimates]
        return compute_signal_p_value(aucs, self.predictions.test_train_ratio)

    def compare_with(self, other: ScoredPredictions, key: MetricKey) -> tuple[float, ...]:
        """Return the difference, its limits and p-value, and McNemar's statistic and p-value."""
        label_index, metric_name = key
        if self.sites:
            values = self.get_site_scores(key)[:, 0]
            other_values = other.get_site_scores(key)[:, 0]
            min_standard_error = 1 / len(np.unique(self.predictions.groups))  # one patient's effect
            return *compare_over_sites(metric_name, values, other_values, min_standard_error), np.nan, np.nan
        comparison = compare_paired_estimates(
            metric_name, self.estimates[key], other.estimates[key], self.predictions.test_train_ratio
        )
        return *comparison, *_compute_patient_mcnemar_test(self.predictions, other.predictions, label_index)


class Scorer:
    """Builds the tables of metrics and comparisons.

    Args:
        data: The study's dataset, for its label and class names.
        held_out: The predictions of each model, in each cohort and experiment.
        scoring: The positive class, the prevalence and the alpha score's parameters.
    """

    def __init__(self, data: Dataset, held_out: Sequence[HeldOutPredictions], scoring: ScoringConfig) -> None:
        self.positive_codes = data.get_positive_codes(scoring.positive)
        self.alpha_score_params = scoring.alpha_score
        self.label_names = data.label_names
        self.prevalence = scoring.prevalence
        self.positive_classes = [
            "" if code is None else class_names[code]
            for class_names, code in zip(data.classes, self.positive_codes, strict=True)
        ]
        self.scored_predictions = [self._score_predictions(predictions) for predictions in held_out]

    def _score_predictions(self, predictions: HeldOutPredictions) -> ScoredPredictions:
        if predictions.sites is not None:
            site_names = dict.fromkeys(predictions.sites.tolist())
            sites = [self._score_site(predictions.select_site(name)) for name in site_names]
            return ScoredPredictions(predictions, {}, sites)
        estimates = estimate_metrics(predictions, self.positive_codes, self.alpha_score_params)
        return ScoredPredictions(predictions, estimates, [])

    def _score_site(self, predictions: HeldOutPredictions) -> ScoredPredictions:
        estimates = estimate_metrics(predictions, self.positive_codes, self.alpha_score_params)
        has_contrast = [len(set(truth) - {MISSING_CLASS}) > 1 for truth in predictions.truth.T]
        has_contrast.append(all(has_contrast))  # for the metrics of both labels together
        estimates = {
            (label_index, metric_name): estimate
            for (label_index, metric_name), estimate in estimates.items()
            if has_contrast[label_index] or get_metric(metric_name).supports_single_class
        }
        return ScoredPredictions(predictions, estimates, [])

    def _compute_predictive_scores(self, scored: ScoredPredictions) -> Scores:
        """Derive the predictive values and likelihood ratios of each label that has a positive class."""
        scores: Scores = {}
        for label_index, positive_code in enumerate(self.positive_codes):
            if positive_code is None:
                continue
            truth = scored.predictions.truth[:, label_index]
            weights = scored.predictions.weights * (truth != MISSING_CLASS)
            sample_prevalence = float(divide_or_default(weights @ (truth == positive_code), weights.sum()))
            predictive_scores = compute_predictive_scores(
                scored.scores[label_index, "sensitivity"],
                scored.scores[label_index, "specificity"],
                self.prevalence or sample_prevalence,
            )
            for metric_name, score in predictive_scores.items():
                scores[label_index, metric_name] = (*score, np.nan, np.nan)
        return scores

    def compute_metrics(self) -> pd.DataFrame:
        """Build `metrics.tsv`. The rows of individual sites come last."""
        label_names = [*self.label_names, " + ".join(self.label_names)]
        sites = [site for scored in self.scored_predictions for site in scored.sites]
        rows = []
        for scored in (*self.scored_predictions, *sites):
            scores = scored.scores | self._compute_predictive_scores(scored)
            for (label_index, metric_name), (value, low, high, *site_range) in scores.items():
                metric = get_metric(metric_name)
                positive_class = self.positive_classes[label_index] if metric.refers_to_positive_class else ""
                row_key = (*scored.predictions.key, label_names[label_index], metric_name)
                p_value = scored.compute_signal_p_value(label_index) if metric_name == "auc" else np.nan
                rows.append((*row_key, value, low, high, positive_class, *site_range, p_value))
        decimals = {column: 10 for column in METRIC_COLUMNS if column != "signal_p_value"}
        return pd.DataFrame(rows, columns=METRIC_COLUMNS).round(decimals)

    def _iter_comparable_pairs(self) -> Iterator[tuple[ScoredPredictions, ScoredPredictions]]:
        """Yield the pairs of models that predicted the same samples in the same cohort and experiment."""
        models_by_experiment = defaultdict(list)
        for scored in self.scored_predictions:
            models_by_experiment[scored.predictions.key[:MODEL_KEY_INDEX]].append(scored)
        for models in models_by_experiment.values():
            for first, second in combinations(models, 2):
                if first.predictions.samples.equals(second.predictions.samples):
                    yield first, second

    def compare_models(self, main_metric: str, formula_names: Collection[str] = ()) -> pd.DataFrame:
        """Build `comparisons.tsv` for `main_metric`, with Holm's correction within each experiment.

        Pairs among `selected` and `formula_names` are also compared by AUC. `selected` against the baseline
        is the study's one planned comparison, so it is not corrected.
        """
        rows = []
        for first, second in self._iter_comparable_pairs():
            metric_names = [main_metric]
            if {first.model, second.model} <= {"selected", *formula_names}:
                metric_names.append("auc")
            pair_key = (*first.predictions.key, *second.predictions.key[MODEL_KEY_INDEX:])
            for metric_name in dict.fromkeys(metric_names):
                for label_index, label in enumerate(self.label_names):
                    comparison = first.compare_with(second, (label_index, metric_name))
                    rows.append((*pair_key, label, metric_name, *comparison))
        table = pd.DataFrame(rows, columns=COMPARISON_COLUMNS)
        is_planned = (table["model"] == "selected") & (table["other_model"] == "baseline")
        test_families = table.groupby([*KEY_COLUMNS[:MODEL_KEY_INDEX], "label", "metric", is_planned])
        for column in ("p_value", "mcnemar_p_value"):
            table[f"adj_{column}"] = test_families[column].transform(
                lambda p_values: apply_holm_correction(p_values.to_numpy())
            )
        return table


def _compute_patient_mcnemar_test(
    first: HeldOutPredictions, second: HeldOutPredictions, label_index: int
) -> tuple[float, float]:
    """Test each patient's first row, since pairs must be independent. Unequal weights give NaN."""
    if np.ptp(first.weights):
        return np.nan, np.nan
    labeled_rows = np.flatnonzero(first.truth[:, label_index] != MISSING_CLASS)
    rows = labeled_rows[np.unique(first.groups[labeled_rows], return_index=True)[1]]
    return compute_mcnemar_test(
        first.predicted[rows, label_index] == first.truth[rows, label_index],
        second.predicted[rows, label_index] == second.truth[rows, label_index],
    )


def select_headline_rows(
    metrics: pd.DataFrame,
    experiment: Experiment,
    model: str = "selected",
    cohort: str = "cv",
    suffix: str = "",
) -> pd.DataFrame:
    """Return the leak-free rows of `metrics` for the experiment's tuning metric, one per label."""
    variant = experiment.variant if cohort == "cv" else ""
    required_values = {
        "cohort": cohort,
        "protocol": "leak_free",
        "variant": format_variant(variant, suffix),
        "model": model,
        "metric": experiment.tuning.metric,
    }
    return metrics[(metrics[list(required_values)] == pd.Series(required_values)).all(axis=1)]


def compute_headline_score(metrics: pd.DataFrame, experiment: Experiment) -> float:
    """Return the cross-validated tuning metric of `selected`, averaged over the labels."""
    return float(select_headline_rows(metrics, experiment)["value"].mean())


def build_permutation_table(
    observed_score: float, permuted_scores: dict[int, float], metric_name: str
) -> pd.DataFrame:
    """Build a row per permutation number. Permutation 0 is the true labels, and carries the p-value."""
    if not permuted_scores:
        return pd.DataFrame(columns=PERMUTATION_COLUMNS)
    sign = get_metric(metric_name).sign
    extreme_count = sum(sign * score >= sign * observed_score for score in permuted_scores.values())
    p_value = (1 + extreme_count) / (1 + len(permuted_scores))
    rows = [(0, metric_name, observed_score, p_value)]
    rows += [(number, metric_name, score, np.nan) for number, score in sorted(permuted_scores.items())]
    return pd.DataFrame(rows, columns=PERMUTATION_COLUMNS)
