"""Out-of-domain prediction with the portable model, across platforms."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from platforms import PLATFORMS, QUICK_CONFIG, DiseaseSimulator
from scipy.stats import rankdata
from studies import as_frame, get_metric_value, make_expression_cohort, make_table_cohort

from foldwise import FoldwiseError, evaluate, load
from foldwise.steps.pipeline import rank_within_samples


@cache
def train_model(platform="log array"):
    return evaluate(
        data=DiseaseSimulator(0).simulate_cohort(platform, 25, offset_std=0), **QUICK_CONFIG
    ).model


def make_test_simulator(seed=1):
    """The training disease, with a new random stream for sampling."""
    simulator = DiseaseSimulator(0)
    simulator.rng = np.random.default_rng(seed)
    return simulator


def compute_balanced_accuracy(model, frame, **options):
    is_correct = model.predict(frame, **options)["predicted"] == frame["label"]
    return is_correct.groupby(frame["label"]).mean().mean()


@given(st.lists(st.sampled_from([1.0, 2, 2.5, 7, -np.inf, np.nan]), min_size=1, max_size=30))
def test_ranks_match_scipy(values):
    expected = (rankdata(values, nan_policy="omit") - 0.5) / max((~np.isnan(values)).sum(), 1) - 0.5
    np.testing.assert_allclose(rank_within_samples(np.array([values]))[0], expected * 12**0.5, atol=1e-12)


@pytest.mark.parametrize("training", PLATFORMS[:3])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_predictions_are_accurate_on_every_platform(training, platform):
    assert (
        compute_balanced_accuracy(train_model(training), make_test_simulator().simulate_cohort(platform, 30))
        > 0.85
    )


@cache
def make_mixed_platform_frame():
    frames = [
        make_test_simulator(seed).simulate_cohort(platform, 3) for seed, platform in enumerate(PLATFORMS)
    ]
    frame = pd.concat(
        [
            *frames,
            make_test_simulator().simulate_cohort(samples_per_class=3, offset_std=0),
            make_test_simulator(9).simulate_cohort(samples_per_class=3, offset_std=0.25),
        ]
    )
    frame.iloc[1, :400] = np.nan
    return frame.set_axis([f"s{index}" for index in range(len(frame))])


@given(st.lists(st.integers(0, 35), min_size=1, unique=True), st.sampled_from(PLATFORMS[:3]))
def test_prediction_is_independent_of_other_samples(rows, training):
    expected = train_model(training).predict(make_mixed_platform_frame())
    pd.testing.assert_frame_equal(
        train_model(training).predict(make_mixed_platform_frame().iloc[rows]), expected.iloc[rows]
    )


def test_router_detects_another_laboratory_but_not_severe_cases():
    def compute_portable_fraction(frame):
        return train_model().predict(frame)["reason"].str.contains("portable").mean()

    assert (
        compute_portable_fraction(
            make_test_simulator().simulate_cohort(samples_per_class=30, offset_std=0, severity=4)
        )
        < 0.1
    )
    assert compute_portable_fraction(make_test_simulator().simulate_cohort(samples_per_class=30)) == 1


def test_ranks_are_insensitive_to_sequencing_depth():
    scores = []
    for seed in range(3):
        simulator = DiseaseSimulator(seed, effect=0, gene_count=4000)
        simulator.gene_means -= 3
        first, second = (simulator.simulate_cohort("counts", 40, depth=3) for _ in range(2))
        tables = evaluate(data=first, validate={"new": {"data": second}}, **QUICK_CONFIG).tables
        assert tables["cohorts"]["from_elsewhere"].item() == 80
        scores.append(get_metric_value(tables, "auc", cohort="new", variant=""))
    assert abs(np.mean(scores) - 0.5) < 0.1


def test_accuracy_degrades_gradually_with_missing_genes():
    frame = make_test_simulator().simulate_cohort("counts", 40)
    for gene_fraction, min_accuracy in ((0.6, 0.85), (0.3, 0.75)):
        subset = frame.drop(columns="label").sample(frac=gene_fraction, axis=1, random_state=0)
        assert (
            compute_balanced_accuracy(train_model(), subset.assign(label=frame["label"]), as_cohort=True)
            > min_accuracy
        )


def test_predict_rejects_too_few_genes():
    frame = make_test_simulator().simulate_cohort("counts", 40)
    with pytest.raises(FoldwiseError, match="of what the model relies on"):
        train_model().predict(frame.iloc[:, :20])


def add_confounded_offsets(frame):
    """Add laboratory offsets that are parallel to the disease effect."""
    return frame.assign(
        **(frame.drop(columns="label") + 1.2 * np.diff(make_test_simulator().effects, axis=0))
    )


def test_as_cohort_recovers_shifted_cut_off_with_imbalanced_classes():
    frame = add_confounded_offsets(make_test_simulator().simulate_cohort(samples_per_class=60))
    assert compute_balanced_accuracy(train_model(), frame) < 0.7
    assert compute_balanced_accuracy(train_model(), frame, as_cohort=True) > 0.95
    for rare in ("case", "control"):
        skewed = frame[(frame["label"] != rare) | (np.arange(120) < 24)]
        assert compute_balanced_accuracy(train_model(), skewed, as_cohort=True) > 0.9


def test_as_cohort_is_accurate_on_single_class_in_domain_cohort():
    cases = make_test_simulator().simulate_cohort(samples_per_class=20, offset_std=0).query("label == 'case'")
    assert compute_balanced_accuracy(train_model(), cases, as_cohort=True) > 0.9


def test_portable_model_supports_three_classes():
    simulator = DiseaseSimulator(0, classes=("a", "b", "c"))
    model = evaluate(data=simulator.simulate_cohort(samples_per_class=20), **QUICK_CONFIG).model
    frame = simulator.simulate_cohort("counts", 20)
    assert (
        min(compute_balanced_accuracy(model, frame), compute_balanced_accuracy(model, frame, as_cohort=True))
        > 0.85
    )


def test_as_cohort_works_without_portable_model():
    model_directory = Path(__file__).parents[1] / "inference/saved/format-1-every-model"
    frame = as_frame(make_expression_cohort(feature_count=40, seed=0)).drop(columns="label")
    model = load(model_directory)
    cohort_probabilities = model.predict_proba(frame, as_cohort=True)
    pd.testing.assert_frame_equal(
        model.predict_proba(1.2 * frame - 1, as_cohort=True), cohort_probabilities, atol=1e-4
    )
    assert (cohort_probabilities.idxmax(axis=1) == model.predict(frame)["predicted"]).mean() > 0.8


def test_as_cohort_rejects_table():
    frame = as_frame(make_table_cohort()).drop(columns="type")
    with pytest.raises(FoldwiseError, match="takes a table"):
        evaluate(data=frame, **QUICK_CONFIG | {"label": "subtype", "keep": "dose"}).model.predict(
            frame, as_cohort=True
        )


def test_as_cohort_rejects_too_few_samples():
    with pytest.raises(FoldwiseError, match="5 samples or more"):
        train_model().predict(make_test_simulator().simulate_cohort(samples_per_class=2), as_cohort=True)


def test_failed_validation_cohort_does_not_block_other_scores():
    simulator = DiseaseSimulator(0)
    cohorts = {
        "good": {"data": simulator.simulate_cohort()},
        "bad": {"data": simulator.simulate_cohort().iloc[:, -6:]},
    }
    result = evaluate(data=simulator.simulate_cohort(), validate=cohorts, **QUICK_CONFIG)
    assert get_metric_value(result.tables, cohort="good", variant="") > 0.8
    assert "bad could not be scored: The data have" in result.headline
