from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml

from foldwise.metrics.classification import compute_confusion_matrix
from foldwise.metrics.held_out import HeldOutPredictions
from foldwise.metrics.metrics_table import Scorer, build_permutation_table
from foldwise.metrics.registry import METRICS, get_decision_metric, get_metric, list_report_metrics

TUNABLE_NAMES = [metric.name for metric in METRICS.values() if metric.is_tunable]
ROW_COUNT = 60


@pytest.fixture(scope="module")
def predictions():
    """Predictions for a binary label and a three-class label, which together have every metric."""
    rng = np.random.default_rng(0)
    probabilities = [rng.dirichlet(np.ones(class_count), ROW_COUNT) for class_count in (2, 3)]
    return HeldOutPredictions(
        key=("cv", "leak_free", "", "model", "none"),
        repeats=np.ones(ROW_COUNT, dtype=int),
        folds=np.ones(ROW_COUNT, dtype=int),
        samples=pd.RangeIndex(ROW_COUNT),
        groups=np.arange(ROW_COUNT),
        truth=np.arange(ROW_COUNT)[:, None] % [2, 3],
        predicted=np.column_stack([matrix.argmax(axis=1) for matrix in probabilities]),
        probabilities=probabilities,
        weights=np.ones(ROW_COUNT),
        test_train_ratio=0,
    )


@pytest.fixture(scope="module")
def metrics_table(predictions):
    data = SimpleNamespace(
        label_names=["type", "subtype"],
        classes=[["x", "y"], ["a", "b", "c"]],
        get_positive_codes=lambda positive: [1, None],
    )
    scoring = SimpleNamespace(positive=None, prevalence=None, alpha_score={"alpha": 1, "beta": 1, "gamma": 1})
    return Scorer(data, [predictions], scoring).compute_metrics()


def test_registry_has_exactly_the_metrics_of_the_metrics_table(metrics_table):
    assert set(metrics_table["metric"]) == set(METRICS)


def test_values_and_intervals_lie_within_the_registered_bounds(metrics_table):
    for row in metrics_table.itertuples():
        minimum, maximum = get_metric(row.metric).bounds
        assert minimum <= row.ci_low <= row.value <= row.ci_high <= maximum, row.metric


def test_multiclass_label_omits_the_metrics_that_require_a_positive_class(metrics_table):
    names_by_label = metrics_table.groupby("label")["metric"].agg(set)
    expected = {metric.name for metric in METRICS.values() if metric.requires_positive_class}
    assert names_by_label["type"] - names_by_label["subtype"] == expected


def iter_metric_enums(schema):
    if isinstance(schema, dict):
        for key, child in schema.items():
            if key == "metric" and "enum" in child:
                yield child["enum"]
            yield from iter_metric_enums(child)


def test_tunable_metrics_match_the_config_schema(pytestconfig):
    schema_path = pytestconfig.rootpath / "workflow/schemas/config.schema.yaml"
    schema = yaml.safe_load(schema_path.read_text(encoding="utf-8"))
    assert set(map(frozenset, iter_metric_enums(schema))) == {frozenset(TUNABLE_NAMES)}


@pytest.mark.parametrize("name", TUNABLE_NAMES)
def test_tuning_function_matches_the_metrics_table(name, predictions, metrics_table):
    metric = get_metric(name)
    truth = predictions.truth[:, 1]
    if metric.confusion_function:
        actual = metric.compute_from_confusion(
            compute_confusion_matrix(truth, predictions.predicted[:, 1], 3)
        )
    else:
        actual = metric.compute_from_probabilities(truth, predictions.probabilities[1])
    assert actual == pytest.approx(metrics_table.set_index(["label", "metric"])["value"]["subtype", name])


@pytest.mark.parametrize(("name", "expected"), [("mcc", "mcc"), ("brier", "balanced_accuracy")])
def test_decision_metric_is_a_confusion_metric(name, expected):
    assert get_decision_metric(name).name == expected


def test_report_lists_every_metric_once():
    metrics = list_report_metrics(is_diagnostic=False) + list_report_metrics(is_diagnostic=True)
    assert sorted(metric.name for metric in metrics) == sorted(METRICS)


def test_unknown_metric_is_rejected():
    with pytest.raises(ValueError, match="got 'rmse'"):
        get_metric("rmse")


def test_metric_without_a_direction_cannot_be_ranked():
    with pytest.raises(ValueError, match="got 'calibration_slope'"):
        build_permutation_table(1.0, {1: 0.5}, "calibration_slope")
