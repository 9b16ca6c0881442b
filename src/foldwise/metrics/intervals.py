"""95% confidence intervals and paired tests, from the jackknife over patients.

The jackknife ignores that folds overlap in their training rows, so its variance is inflated (Nadeau and
Bengio 2003). `benchmarks/interval_coverage.py` measures the coverage and the width.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from foldwise.core.arrays import Floats, Mask
from foldwise.metrics.base import Metric
from foldwise.metrics.jackknife import Estimate
from foldwise.metrics.registry import get_metric

ALPHA = 0.05
# The significance levels between which a p-value is interpolated.
ALPHA_GRID = np.append(ALPHA * np.logspace(-15, 0, 61), np.linspace(0.06, 1, 48))
CHANCE_AUC = 0.5
EPSILON = 1e-12
FULL_CONTINUITY_CORRECTION = 0.5  # in patients
MAX_LOG_MARGIN = 50  # keeps `exp` finite


def _compute_covariance(first: Estimate, second: Estimate) -> float:
    """The jackknife covariance, averaged over the repeats."""
    mean_product_sum = (first.jackknife_deltas * second.jackknife_deltas).sum(axis=1).mean()
    return float(mean_product_sum * (first.block_count - 1) / first.block_count)


def _compute_t_margins(estimate: Estimate, inflation: float, alphas: Floats) -> Floats:
    return _compute_t_quantiles(estimate, alphas) * np.sqrt(
        _compute_covariance(estimate, estimate) * inflation
    )


def _compute_t_quantiles(estimate: Estimate, alphas: Floats) -> Floats:
    return -special.stdtrit(max(estimate.block_count - 1, 1), alphas / 2)


def _compute_log_t_limits(
    estimate: Estimate, test_train_ratio: float, alphas: Floats
) -> tuple[Floats, Floats]:
    """A t interval on the log scale, for a loss without an upper bound.

    Rare confident errors dominate such a loss and a small sample often has none, so the upper limit gets an
    extra term. The loss also depends more on the training rows than other metrics do, so cross-validation
    doubles the variance inflation. That factor was set by simulation.
    """
    inflation = 2 * (1 + test_train_ratio) if test_train_ratio else 1
    relative_margins = _compute_t_margins(estimate, inflation, alphas) / max(estimate.value, EPSILON)
    log_margins = np.minimum(relative_margins, MAX_LOG_MARGIN)
    rare_error_terms = _compute_t_quantiles(estimate, alphas) ** 2 / estimate.effective_patient_count
    return estimate.value * np.exp(-log_margins), estimate.value * np.exp(log_margins) + rare_error_terms


def _compute_variance_inflation(estimate: Estimate, test_train_ratio: float) -> float:
    """The variance of the mean over the repeats, as a multiple of one repeat's jackknife variance.

    It is the larger of two forms of Nadeau and Bengio's (2003) correction, which are equal for one repeat.
    Bouckaert and Frank's (2004) form assumes that the repeats' test errors are independent, which is too
    optimistic if the repeats agree. The other applies the correction to the jackknife of the mean over the
    repeats, which is too optimistic if the learner is unstable.
    """
    deltas = estimate.jackknife_deltas
    square_sum = (deltas**2).sum(axis=1).mean()
    variance_ratio = (deltas.mean(axis=0) ** 2).sum() / square_sum if square_sum > EPSILON**2 else 1
    return float(max(1 / estimate.repeat_count + test_train_ratio, variance_ratio * (1 + test_train_ratio)))


def _compute_binomial_limits(
    metric: Metric, estimate: Estimate, inflation: float, alphas: Floats
) -> tuple[Floats, Floats]:
    """Korn and Graubard's (1998) interval: beta quantiles at the effective sample size.

    A continuity correction of 0.5 gives the exact binomial limit, and 0 gives the Jeffreys limit (Brown, Cai
    and DasGupta 2001). A mean over repeats moves in steps of 1 / repeat_count patients, so the correction
    shrinks by that factor. The limit on the better side keeps the full correction: the folds train on fewer
    patients than the final model does, so the estimate is pessimistic.
    """
    minimum, maximum = metric.bounds
    span = maximum - minimum
    proportion = min(max((estimate.value - minimum) / span, 0), 1)
    variance = _compute_covariance(estimate, estimate) / span**2
    sample_size = estimate.effective_patient_count * metric.max_effective_count_factor
    if variance > 0 and 0 < proportion < 1:
        sample_size = min(proportion * (1 - proportion) / variance, sample_size)
    successes = proportion * sample_size / inflation
    failures = (1 - proportion) * sample_size / inflation
    reduced_correction = FULL_CONTINUITY_CORRECTION / estimate.repeat_count
    lower_correction = reduced_correction if metric.direction == "maximize" else FULL_CONTINUITY_CORRECTION
    upper_correction = reduced_correction if metric.direction == "minimize" else FULL_CONTINUITY_CORRECTION
    lower = _compute_lower_beta_limits(successes, failures, lower_correction, alphas)
    upper = 1 - _compute_lower_beta_limits(failures, successes, upper_correction, alphas)
    return np.minimum(minimum + span * lower, estimate.value), np.maximum(
        minimum + span * upper, estimate.value
    )


def _compute_lower_beta_limits(
    successes: float, failures: float, correction: float, alphas: Floats
) -> Floats:
    if not successes:
        return np.zeros_like(alphas)
    return special.betaincinv(successes + (0.5 - correction), failures + (0.5 + correction), alphas / 2)


def _compute_limits(
    metric: Metric, estimate: Estimate, test_train_ratio: float, alphas: Floats
) -> tuple[Floats, Floats]:
    """Return the lower and the upper confidence limits at each significance level in `alphas`."""
    match metric.interval_method:
        case "binomial":
            inflation = _compute_variance_inflation(estimate, test_train_ratio)
            lower, upper = _compute_binomial_limits(metric, estimate, inflation, alphas)
            if not metric.repeats_narrow_upper_limit:
                _, upper = _compute_binomial_limits(metric, estimate, 1 + test_train_ratio, alphas)
            return lower, upper
        case "student_t":
            margins = _compute_t_margins(estimate, 1 + test_train_ratio, alphas)
            return estimate.value - margins, estimate.value + margins
        case "log_student_t":
            return _compute_log_t_limits(estimate, test_train_ratio, alphas)
    raise ValueError(
        f"Expected a jackknife interval_method for {metric.name}, got {metric.interval_method!r}"
    )


def compute_confidence_interval(
    metric_name: str, estimate: Estimate, test_train_ratio: float
) -> tuple[float, float]:
    """Return the 95% limits of `estimate`, or NaN if it is undefined."""
    metric = get_metric(metric_name)
    if np.isnan(estimate.value) or not estimate.effective_patient_count:
        return np.nan, np.nan
    lower, upper = _compute_limits(metric, estimate, test_train_ratio, np.array([ALPHA]))
    return lower.item(), upper.item()


def _compute_margins(metric: Metric, estimate: Estimate, test_train_ratio: float) -> tuple[Floats, Floats]:
    """Return the distances to the lower and the upper limits at each level in `ALPHA_GRID`.

    A score that no patient changes is the baseline's and has no sampling error, unless it is extreme.
    """
    is_constant = np.abs(estimate.jackknife_deltas).max() < EPSILON
    if is_constant and metric.bounds[0] < estimate.value < metric.bounds[1]:
        return np.zeros_like(ALPHA_GRID), np.zeros_like(ALPHA_GRID)
    lower, upper = _compute_limits(metric, estimate, test_train_ratio, ALPHA_GRID)
    return estimate.value - lower, upper - estimate.value


def _compute_correlation(first: Estimate, second: Estimate) -> float:
    """Newcombe's continuity correction leaves one patient's uncertainty, even if the models always agree."""
    covariance = _compute_covariance(first, second)
    covariance -= np.clip(covariance, 0, 0.5 / first.effective_patient_count**2)
    variance_product = _compute_covariance(first, first) * _compute_covariance(second, second)
    return covariance / np.sqrt(variance_product) if variance_product > EPSILON**2 else 0


def _combine_margins(first: Floats, second: Floats, correlation: float) -> Floats:
    return np.sqrt(np.maximum(first**2 + second**2 - 2 * correlation * first * second, 0))


def _interpolate_p_value(difference: float, lower_margins: Floats, upper_margins: Floats) -> float:
    """The two-sided level at which the interval reaches zero, from its margins at `ALPHA_GRID`."""
    if not difference:
        return 1.0
    margins_toward_zero = lower_margins if difference > 0 else upper_margins
    increasing_margins = np.maximum.accumulate(margins_toward_zero[::-1])
    return float(np.exp(np.interp(abs(difference), increasing_margins, np.log(ALPHA_GRID[::-1]))))


def compute_signal_p_value(aucs: Sequence[Estimate], test_train_ratio: float) -> float:
    """Test the AUC against chance, one-sided, by inverting its interval.

    The baseline's AUC is no reference: pooling the folds puts it below 0.5.

    Args:
        aucs: One estimate, or one for each held-out site. The test of their mean uses the sites' sampling
            errors alone, so unlike a t-test over the sites it can detect a signal in two or three.
        test_train_ratio: That of the whole design, since each site is in the others' training rows.

    Returns:
        The p-value, or NaN if no AUC is defined.
    """
    aucs = [auc for auc in aucs if not np.isnan(auc.value) and auc.effective_patient_count]
    if not aucs:
        return np.nan
    margins = [
        np.array(_compute_limits(get_metric("auc"), auc, test_train_ratio, ALPHA_GRID)) - auc.value
        for auc in aucs
    ]
    lower_margins, upper_margins = np.linalg.norm(margins, axis=0) / len(aucs)
    difference = float(np.mean([auc.value for auc in aucs])) - CHANCE_AUC
    tail_probability = _interpolate_p_value(difference, lower_margins, upper_margins) / 2
    return tail_probability if difference > 0 else 1 - tail_probability


def compare_paired_estimates(
    metric_name: str, first: Estimate, second: Estimate, test_train_ratio: float
) -> tuple[float, float, float, float]:
    """Compare two estimates on the same patients, by Newcombe's (1998) method 10 (MOVER).

    Returns:
        `first` minus `second`, its lower and upper 95% limits, and the p-value, which is the significance
        level at which the interval reaches zero.
    """
    metric = get_metric(metric_name)
    difference = first.value - second.value
    if np.isnan(difference) or not first.effective_patient_count:
        return difference, np.nan, np.nan, np.nan
    first_below, first_above = _compute_margins(metric, first, test_train_ratio)
    second_below, second_above = _compute_margins(metric, second, test_train_ratio)
    correlation = _compute_correlation(first, second)
    lower_margins = _combine_margins(first_below, second_above, correlation)
    upper_margins = _combine_margins(first_above, second_below, correlation)
    p_value = _interpolate_p_value(difference, lower_margins, upper_margins)
    alpha_index = np.searchsorted(ALPHA_GRID, ALPHA)
    return (
        difference,
        difference - lower_margins[alpha_index],
        difference + upper_margins[alpha_index],
        p_value,
    )


def compute_mcnemar_test(first_correct: Mask, second_correct: Mask) -> tuple[float, float]:
    """Return McNemar's chi-squared without continuity correction, and its exact binomial p-value."""
    first_only_count = int((first_correct & ~second_correct).sum())
    second_only_count = int((second_correct & ~first_correct).sum())
    discordant_count = first_only_count + second_only_count
    if not discordant_count:
        return 0.0, 1.0
    statistic = (first_only_count - second_only_count) ** 2 / discordant_count
    tail_probability = float(special.bdtr(min(first_only_count, second_only_count), discordant_count, 0.5))
    return statistic, min(1.0, 2 * tail_probability)


def apply_holm_correction(p_values: Floats) -> Floats:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
