from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_r import run_r
from scipy.special import softmax
from scipy.stats import binomtest, norm
from sklearn import metrics as sklearn_metrics
from statsmodels.stats.contingency_tables import mcnemar as statsmodels_mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from foldwise.metrics.held_out import HeldOutPredictions
from foldwise.metrics.intervals import (
    apply_holm_correction,
    compare_paired_estimates,
    compute_confidence_interval,
    compute_mcnemar_test,
    compute_signal_p_value,
)
from foldwise.metrics.jackknife import JOINT_LABEL_INDEX, estimate_metrics
from foldwise.metrics.sites import average_over_sites

ALPHA_SCORE_PARAMS = {"alpha": 1, "beta": 1, "gamma": 1}


def make_held_out(truth, predicted, probabilities, groups=None, repeats=None, weights=None):
    row_count = len(truth)
    ones = np.ones(row_count, dtype=int)
    return HeldOutPredictions(
        key=("cv", "leak_free", "", "model", "none"),
        repeats=ones if repeats is None else repeats,
        folds=ones,
        samples=pd.Index(range(row_count)),
        groups=np.arange(row_count) if groups is None else groups,
        truth=np.reshape(truth, (row_count, -1)),
        predicted=np.reshape(predicted, (row_count, -1)),
        probabilities=probabilities,
        weights=np.ones(row_count) if weights is None else weights,
        test_train_ratio=0,
    )


def simulate_predictions(class_count, row_count=60, seed=0, signal=1.0):
    """Return the true classes, which are imbalanced, the predicted classes and the probabilities."""
    rng = np.random.default_rng(seed)
    class_priors = softmax(np.arange(class_count) / 2)
    random_classes = rng.choice(class_count, row_count - class_count, p=class_priors)
    truth = np.concatenate([np.arange(class_count), random_classes])
    logits = rng.normal(size=(row_count, class_count)) + signal * np.eye(class_count)[truth]
    probabilities = softmax(logits.round(), axis=1)  # rounding creates ties
    return truth, probabilities.argmax(axis=1), probabilities


def estimate_by_name(truth, predicted, probabilities, positive_code=None, **row_attributes):
    held_out = make_held_out(truth, predicted, [probabilities], **row_attributes)
    estimates = estimate_metrics(held_out, [positive_code], ALPHA_SCORE_PARAMS)
    return {name: estimate for (_, name), estimate in estimates.items()}


def estimate_with_correct_count(correct_count, row_count=20):
    """Estimate the metrics of a binary label whose first `correct_count` rows are predicted correctly."""
    truth = np.arange(row_count) % 2
    predicted = np.where(np.arange(row_count) < correct_count, truth, 1 - truth)
    return estimate_by_name(truth, predicted, np.eye(2)[predicted], 1)


@given(st.integers(2, 5), st.integers(0, 999))
def test_metrics_match_scikit_learn(class_count, seed):
    truth, predicted, probabilities = simulate_predictions(class_count, seed=seed)
    is_binary = class_count == 2
    estimates = estimate_by_name(truth, predicted, probabilities, 1 if is_binary else None)
    averaging = {"average": "binary" if is_binary else "macro", "zero_division": 0}
    confusions = sklearn_metrics.multilabel_confusion_matrix(truth, predicted)
    specificities = confusions[:, 0, 0] / confusions[:, 0].sum(axis=1)
    expected = {
        "accuracy": sklearn_metrics.accuracy_score(truth, predicted),
        "balanced_accuracy": sklearn_metrics.balanced_accuracy_score(truth, predicted),
        "macro_f1": sklearn_metrics.f1_score(truth, predicted, average="macro"),
        "sensitivity": sklearn_metrics.recall_score(truth, predicted, **averaging),
        "precision": sklearn_metrics.precision_score(truth, predicted, **averaging),
        "specificity": specificities[1] if is_binary else specificities.mean(),
        "mcc": sklearn_metrics.matthews_corrcoef(truth, predicted),
        "log_loss": sklearn_metrics.log_loss(truth, probabilities),
        "brier": sklearn_metrics.brier_score_loss(truth, probabilities, scale_by_half=True),
    }
    if is_binary:
        expected["f1"] = sklearn_metrics.f1_score(truth, predicted)
        expected["pr_auc"] = sklearn_metrics.average_precision_score(truth, probabilities[:, 1])
    assert {name: estimates[name].value for name in expected} == pytest.approx(expected)


@given(st.integers(2, 5), st.integers(0, 999))
def test_interval_has_positive_width_and_contains_the_estimate(class_count, seed):
    positive_code = 1 if class_count == 2 else None
    estimates = estimate_by_name(*simulate_predictions(class_count, seed=seed), positive_code)
    for name, estimate in estimates.items():
        low, high = compute_confidence_interval(name, estimate, 0.25)
        assert low <= estimate.value <= high
        assert low < high


def test_auc_and_its_variance_match_proc():
    binary_truth, binary_predicted, binary_probabilities = simulate_predictions(2)
    multiclass_truth, multiclass_predicted, multiclass_probabilities = simulate_predictions(4)
    binary_probabilities = binary_probabilities.round(12)
    multiclass_probabilities = multiclass_probabilities.round(12)
    script = """
    colnames(multiclass_probabilities) <- 0:3
    curve <- roc(binary_truth[[1]], binary_probabilities[[2]], direction = "<", quiet = TRUE)
    multiclass <- multiclass.roc(multiclass_truth[[1]], as.matrix(multiclass_probabilities))
    result <- data.frame(auc(curve)[1], var(curve), multiclass$auc[1])"""
    expected_auc, expected_variance, expected_multiclass_auc = run_r(
        script,
        ["pROC"],
        binary_truth=binary_truth,
        binary_probabilities=binary_probabilities,
        multiclass_truth=multiclass_truth,
        multiclass_probabilities=multiclass_probabilities,
    ).iloc[0]
    binary_auc = estimate_by_name(binary_truth, binary_predicted, binary_probabilities, 1)["auc"]
    multiclass_auc = estimate_by_name(multiclass_truth, multiclass_predicted, multiclass_probabilities)["auc"]
    assert binary_auc.value == pytest.approx(expected_auc, abs=1e-12)
    assert (binary_auc.jackknife_deltas**2).sum() == pytest.approx(expected_variance, rel=0.1)
    assert multiclass_auc.value == pytest.approx(expected_multiclass_auc, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "alpha_score_params", "expected"),
    [
        ("macro_accuracy", ALPHA_SCORE_PARAMS, (2 / 3 + 0 + 1 / 2 + 0 + 0) / 5),
        ("hamming_loss", ALPHA_SCORE_PARAMS, (0 + 2 + 4) / (3 * 5)),
        ("alpha_score", ALPHA_SCORE_PARAMS, (1 + 1 / 3 + 0) / 3),
        (
            "alpha_score",
            {"alpha": 2, "beta": 1, "gamma": 0.5},
            (1 + (1 - 1.5 / 3) ** 2 + (1 - 3 / 4) ** 2) / 3,
        ),
    ],
)
def test_multi_label_metric_matches_a_worked_example(name, alpha_score_params, expected):
    # Classes A, B; subclasses a1, a2, b1. Rows 1 to 3 have zero, one and two wrong labels.
    truth = [[0, 0], [0, 1], [1, 2]]
    predicted = [[0, 0], [0, 0], [0, 1]]
    held_out = make_held_out(truth, predicted, [np.full((3, 2), 1 / 2), np.full((3, 3), 1 / 3)])
    estimates = estimate_metrics(held_out, [1, None], alpha_score_params)
    assert estimates[JOINT_LABEL_INDEX, name].value == pytest.approx(expected)


@pytest.mark.parametrize("signal", [1, 20])
def test_accuracy_on_independent_rows_has_the_exact_binomial_interval(signal):
    truth, predicted, probabilities = simulate_predictions(2, row_count=200, signal=signal)
    estimate = estimate_by_name(truth, predicted, probabilities, 1)["accuracy"]
    expected = proportion_confint((truth == predicted).sum(), 200, method="beta")
    assert compute_confidence_interval("accuracy", estimate, 0) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("name", ["balanced_accuracy", "auc", "brier"])
def test_interval_narrows_with_more_patients_but_not_with_replicates_or_identical_repeats(name):
    def compute_interval(arrays, **row_attributes):
        return compute_confidence_interval(name, estimate_by_name(*arrays, **row_attributes)[name], 0)

    original = simulate_predictions(3)
    tripled = [np.concatenate([array] * 3) for array in original]
    groups = np.tile(np.arange(60), 3)
    repeats = np.repeat([1, 2, 3], 60)
    original_interval = compute_interval(original)
    assert compute_interval(tripled, groups=groups) == pytest.approx(original_interval)
    # Only the continuity correction, which is at most half a patient, depends on the repeat count.
    assert compute_interval(tripled, groups=groups, repeats=repeats) == pytest.approx(
        original_interval, abs=0.5 / 60
    )
    low, high = compute_interval(tripled)
    assert high - low < 0.75 * (original_interval[1] - original_interval[0])


def estimate_repeated_accuracy(is_correct):
    """`is_correct` has the shape (repeat_count, patient_count)."""
    repeats, groups = np.indices(is_correct.shape).reshape(2, -1)
    truth = groups % 2
    predicted = np.where(is_correct.ravel(), truth, 1 - truth)
    return estimate_by_name(truth, predicted, np.eye(2)[predicted], groups=groups, repeats=repeats)[
        "accuracy"
    ]


def test_repeats_that_disagree_have_the_bouckaert_frank_correction():
    """With four repeats of five folds, 180 patients count as 180 / (1 / 4 + 5 / 4) = 120."""
    estimate = estimate_repeated_accuracy(np.arange(180) % 4 != np.arange(4)[:, None])
    low, high = compute_confidence_interval("accuracy", estimate, 5 / 4)
    exact_low, exact_high = proportion_confint(90, 120, method="beta")
    assert high == pytest.approx(exact_high, abs=0.001)
    assert exact_low < low < proportion_confint(90, 120, method="jeffreys")[0]


def test_many_identical_repeats_have_a_jeffreys_lower_limit_and_an_exact_upper_limit():
    estimate = estimate_repeated_accuracy(np.tile(np.arange(180) < 135, (50, 1)))
    expected = proportion_confint(60, 80, method="jeffreys")[0], proportion_confint(60, 80, method="beta")[1]
    assert compute_confidence_interval("accuracy", estimate, 5 / 4) == pytest.approx(expected, abs=0.001)


def test_repeats_narrow_only_the_lower_limit_of_auc():
    estimate = estimate_repeated_accuracy(np.arange(180) % 4 != np.arange(4)[:, None])
    low, high = compute_confidence_interval("auc", estimate, 5 / 4)
    assert low == compute_confidence_interval("accuracy", estimate, 5 / 4)[0]
    assert high == pytest.approx(proportion_confint(60, 80, method="beta")[1], abs=0.001)


def test_interval_of_a_loss_mirrors_that_of_a_score():
    accuracy = estimate_repeated_accuracy(np.random.default_rng(0).random((3, 40)) < 0.8)
    low, high = compute_confidence_interval("accuracy", accuracy, 5 / 4)
    loss = replace(accuracy, value=1 - accuracy.value)
    assert compute_confidence_interval("hamming_loss", loss, 5 / 4) == pytest.approx((1 - high, 1 - low))


@pytest.mark.parametrize("effect", [0, 0.35])
def test_cross_validated_auc_interval_covers_the_final_models_true_auc(effect):
    """A difference-of-means classifier on Gaussian features has a true AUC in closed form."""
    rng = np.random.default_rng(0)
    truth = np.arange(50) % 2
    groups = np.tile(np.arange(50), 3)
    repeats = np.repeat([1, 2, 3], 50)
    is_covered = []
    for _ in range(200):
        values = rng.normal(size=(50, 20)) + effect * (truth[:, None] - 0.5)
        signed_values = values * (2 * truth[:, None] - 1)
        folds = np.repeat([rng.permutation(25) % 5 for _ in range(3)], 2, axis=1)
        scores = ((folds[:, :, None] != folds[:, None]) @ signed_values * values).sum(axis=2).ravel() / 40
        probabilities = softmax(np.outer(scores, [0, 1]), axis=1)
        estimates = estimate_by_name(
            truth[groups], probabilities.argmax(axis=1), probabilities, groups=groups, repeats=repeats
        )
        low, high = compute_confidence_interval("auc", estimates["auc"], 5 / 4)
        slopes = signed_values.sum(axis=0)
        is_covered.append(low <= norm.cdf(effect * slopes.sum() / np.sqrt(2 * slopes @ slopes)) <= high)
    assert 0.92 <= np.mean(is_covered) < 1


@pytest.mark.parametrize("class_count", [2, 3, 5])
def test_constant_log_loss_adds_no_uncertainty_to_a_comparison(class_count):
    truth, predicted, probabilities = simulate_predictions(class_count)
    estimate = estimate_by_name(truth, predicted, probabilities)["log_loss"]
    baseline = estimate_by_name(truth, predicted, np.full_like(probabilities, 1 / class_count))["log_loss"]
    _, *limits, _ = compare_paired_estimates("log_loss", estimate, baseline, 5 / 4)
    assert limits + np.log(class_count) == pytest.approx(
        compute_confidence_interval("log_loss", estimate, 5 / 4)
    )


@pytest.mark.parametrize("correct_count", [12, 30, 40, 44, 50])
def test_signal_p_value_of_binary_scores_matches_the_one_sided_binomial_test(correct_count):
    auc = estimate_with_correct_count(correct_count, 60)["auc"]
    auc = replace(auc, jackknife_deltas=np.zeros((1, 60)))  # so that all 60 patients count
    expected = binomtest(correct_count, 60, alternative="greater").pvalue if correct_count != 30 else 0.5
    assert compute_signal_p_value([auc], 0) == pytest.approx(expected, rel=0.05)


def test_signal_test_detects_what_the_t_interval_over_two_sites_misses():
    aucs = [estimate_with_correct_count(correct_count, 60)["auc"] for correct_count in (58, 50)]
    site_scores = np.array([(auc.value, *compute_confidence_interval("auc", auc, 0)) for auc in aucs])
    assert average_over_sites("auc", site_scores)[1] < 0.5
    assert compute_signal_p_value(aucs, 2) < 0.001


@pytest.mark.parametrize("site_count", [2, 4])
def test_signal_test_over_held_out_sites_controls_the_false_positive_rate(site_count):
    rng = np.random.default_rng(0)
    truth = np.arange(40) % 2
    p_values = []
    for _ in range(150):
        values = rng.normal(size=(site_count, 40, 20))
        differences = (2 * truth - 1) @ values / 40
        scores = np.matvec(values, differences.sum(axis=0) - differences)
        probabilities = softmax(scores[..., None] * [0, 1], axis=2)
        aucs = [estimate_by_name(truth, site.argmax(axis=1), site)["auc"] for site in probabilities]
        p_values.append(compute_signal_p_value(aucs, site_count / (site_count - 1)))
    assert np.mean(np.array(p_values) < 0.05) <= 0.05


def test_signal_p_value_is_undefined_for_a_single_class():
    truth = np.zeros(10, dtype=int)
    auc = estimate_by_name(truth, truth, np.full((10, 2), 0.5))["auc"]
    assert np.isnan(compute_signal_p_value([auc], 0))


def simulate_rejection_rate(first_accuracy, second_accuracy, trial_count):
    """Return the fraction of paired comparisons of two simulated models that have p < 0.05."""
    rng = np.random.default_rng(0)
    truth = np.arange(80) % 2

    def simulate_estimate(accuracy):
        predicted = np.where(rng.random(80) < accuracy, truth, 1 - truth)
        return estimate_by_name(truth, predicted, np.eye(2)[predicted], 1)["balanced_accuracy"]

    rejection_count = 0
    for _ in range(trial_count):
        first = simulate_estimate(first_accuracy)
        second = simulate_estimate(second_accuracy)
        *_, p_value = compare_paired_estimates("accuracy", first, second, 0)
        rejection_count += p_value < 0.05
    return rejection_count / trial_count


def test_paired_comparison_controls_the_false_positive_rate():
    assert simulate_rejection_rate(0.8, 0.8, trial_count=600) < 0.07


def test_paired_comparison_detects_a_large_difference():
    assert simulate_rejection_rate(0.9, 0.6, trial_count=30) > 0.9


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=80))
def test_mcnemar_test_matches_statsmodels(pairs):
    first_correct, second_correct = np.array([*pairs, (True, False)]).T
    table = sklearn_metrics.confusion_matrix(first_correct, second_correct, labels=[False, True])
    statistic, p_value = compute_mcnemar_test(first_correct, second_correct)
    assert statistic == pytest.approx(statsmodels_mcnemar(table, exact=False, correction=False).statistic)
    assert p_value == pytest.approx(statsmodels_mcnemar(table, exact=True).pvalue)


def test_holm_correction_matches_statsmodels():
    p_values = np.random.default_rng(0).random(15) ** 3
    np.testing.assert_allclose(apply_holm_correction(p_values), multipletests(p_values, method="holm")[1])


def test_cross_validation_interval_has_the_nadeau_bengio_correction():
    """With five folds, 180 patients count as 180 / (1 + 5 / 4) = 80."""
    estimate = estimate_with_correct_count(135, 180)["accuracy"]
    expected = proportion_confint(60, 80, method="beta")
    assert compute_confidence_interval("accuracy", estimate, 5 / 4) == pytest.approx(expected, abs=0.002)


@given(st.integers(0, 20), st.sampled_from([0, 1.25]))
def test_comparison_with_the_baseline_is_a_one_sample_test_against_one_half(correct_count, test_train_ratio):
    name = "balanced_accuracy"
    truth = np.arange(20) % 2
    estimate = estimate_with_correct_count(correct_count)[name]
    baseline = estimate_by_name(truth, np.zeros_like(truth), np.full((20, 2), 0.5), 1)[name]
    _, low, high, p_value = compare_paired_estimates(name, estimate, baseline, test_train_ratio)
    assert (low + 0.5, high + 0.5) == pytest.approx(
        compute_confidence_interval(name, estimate, test_train_ratio)
    )
    assert (p_value < 0.05) == (low > 0 or high < 0)
    assert p_value > 0.9 * binomtest(correct_count, 20).pvalue


def compare_accuracies(first_correct_count, second_correct_count):
    first = estimate_with_correct_count(first_correct_count)["accuracy"]
    second = estimate_with_correct_count(second_correct_count)["accuracy"]
    return compare_paired_estimates("accuracy", first, second, 1.25)


@given(st.integers(0, 20), st.integers(0, 20))
def test_difference_interval_lies_within_the_possible_range(first_correct_count, second_correct_count):
    difference, low, high, _ = compare_accuracies(first_correct_count, second_correct_count)
    assert -1 <= low <= difference <= high <= 1


@given(st.integers(0, 20), st.integers(0, 20))
def test_paired_p_value_exceeds_half_of_the_mcnemar_p_value(first_correct_count, second_correct_count):
    *_, p_value = compare_accuracies(first_correct_count, second_correct_count)
    row_indices = np.arange(20)
    _, mcnemar_p_value = compute_mcnemar_test(
        row_indices < first_correct_count, row_indices < second_correct_count
    )
    assert p_value > mcnemar_p_value / 2


def test_weighted_metrics_match_scikit_learn():
    truth, predicted, probabilities = simulate_predictions(2)
    weights = np.random.default_rng(0).choice([0, 0.5, 3], 60)
    estimates = estimate_by_name(truth, predicted, probabilities, 1, weights=weights)
    for name, score_function, model_output in (
        ("balanced_accuracy", sklearn_metrics.balanced_accuracy_score, predicted),
        ("auc", sklearn_metrics.roc_auc_score, probabilities[:, 1]),
        ("log_loss", sklearn_metrics.log_loss, probabilities),
    ):
        assert estimates[name].value == pytest.approx(
            score_function(truth, model_output, sample_weight=weights)
        )
