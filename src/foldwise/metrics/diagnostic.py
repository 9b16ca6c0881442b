"""Metrics of a diagnostic test: likelihood ratios, predictive values, calibration and net benefit."""

import numpy as np
from scipy import special

from foldwise.core.arrays import Floats, Ints, Mask

ScoreInterval = tuple[float, ...]  # starts with the value, the lower limit and the upper limit
MAX_LIKELIHOOD_RATIO = 1e4  # a greater upper limit is reported as infinite
MIN_PROBABILITY = 1e-8  # keeps the log odds finite
MIN_LOG_ODDS_STD = 0.1  # nearly constant predictions, such as the baseline's, have no calibration slope
MAX_NEWTON_ITERATIONS = 25
MAX_NEWTON_STEP = 2
NEWTON_TOLERANCE = 1e-7
MIN_RESIDUAL = 1e-3  # if no residual is greater, the classes are perfectly separated


def _compute_ratio_interval(numerator: ScoreInterval, denominator: ScoreInterval) -> Floats:
    """Donner and Zou's (2012) interval for a ratio, from its terms' intervals. A term may be zero."""
    top, top_low, top_high = np.array(numerator[:3])
    bottom, bottom_low, bottom_high = np.array(denominator[:3])
    top_low_term = top_low * (2 * top - top_low)
    top_high_term = top_high * (2 * top - top_high)
    bottom_low_term = bottom_low * (2 * bottom - bottom_low)
    bottom_high_term = bottom_high * (2 * bottom - bottom_high)
    with np.errstate(all="ignore"):
        product = top * bottom
        low = top_low_term / (product + np.sqrt(product**2 - top_low_term * bottom_high_term))
        high = (product + np.sqrt(product**2 - top_high_term * bottom_low_term)) / bottom_low_term
        return np.array(
            [top / bottom, np.nan_to_num(low), high if 0 < high < MAX_LIKELIHOOD_RATIO else np.inf]
        )


def _compute_complement(score: ScoreInterval) -> ScoreInterval:
    value, low, high = score[:3]
    return 1 - value, 1 - high, 1 - low


def compute_predictive_scores(
    sensitivity: ScoreInterval, specificity: ScoreInterval, prevalence: float
) -> dict[str, ScoreInterval]:
    """Return (value, low, high) of the predictive values and the likelihood ratios, by metric name."""
    lr_positive = _compute_ratio_interval(sensitivity, _compute_complement(specificity))
    lr_negative = _compute_ratio_interval(_compute_complement(sensitivity), specificity)
    with np.errstate(all="ignore"):
        prior_odds = np.float64(prevalence) / (1 - prevalence)
        ppv = 1 - 1 / (1 + prior_odds * lr_positive)
        npv = 1 / (1 + prior_odds * lr_negative[[0, 2, 1]])  # it falls as the ratio rises: swap the limits
    scores = {"ppv": ppv, "npv": npv, "lr_positive": lr_positive, "lr_negative": lr_negative}
    return {name: tuple(np.where(np.isnan(score[0]), np.nan, score)) for name, score in scores.items()}


def fit_calibration_coefficients(
    is_case: Mask, probabilities: Floats, weights: Floats, block_indices: Ints, block_count: int
) -> dict[str, Floats]:
    """Fit Cox's (1958) calibration slope, and the intercept at a slope of one.

    Returns:
        By metric name, an array of shape (1 + block_count,): the coefficient on all rows, then without each
        block. It is NaN where the coefficient is undefined.
    """
    log_odds = special.logit(np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    ones = np.ones((len(log_odds), 1))

    def fit_last_coefficient(design: Floats, offset: Floats | float) -> Floats:
        """Logistic regression by Newton's method, which does not converge under perfect separation."""
        coefficients = np.zeros(design.shape[1])
        for _ in range(MAX_NEWTON_ITERATIONS):
            risks = special.expit(design @ coefficients + offset)
            residuals = is_case - risks
            row_gradients = design * (weights * residuals)[:, None]
            inverse_hessian = np.linalg.pinv((design.T * (weights * risks * (1 - risks))) @ design)
            step = inverse_hessian @ row_gradients.sum(axis=0)
            coefficients += np.clip(step, -MAX_NEWTON_STEP, MAX_NEWTON_STEP)
            has_converged = np.abs(step).max() < NEWTON_TOLERANCE and inverse_hessian.any()
            if has_converged and np.abs(residuals).max() > MIN_RESIDUAL:
                influences = np.bincount(block_indices, row_gradients @ inverse_hessian[-1], block_count)
                return coefficients[-1] - np.append(0, influences)
        return np.full(block_count + 1, np.nan)

    intercept = np.full(block_count + 1, np.nan)
    slope = np.full(block_count + 1, np.nan)
    if len(set(is_case[weights > 0])) == 2:
        intercept = fit_last_coefficient(ones, log_odds)
        if log_odds.std() >= MIN_LOG_ODDS_STD:
            slope = fit_last_coefficient(np.column_stack([ones, log_odds]), 0)
    return {"calibration_intercept": intercept, "calibration_slope": slope}


def compute_net_benefit(
    is_case: Mask, risks: Floats, weights: Floats, thresholds: Floats, prevalence: float | None = None
) -> Floats:
    """Vickers and Elkin's (2006) net benefit of treating at each of `thresholds`.

    If `prevalence` is given, the risks are first recalibrated to it from the sample's prevalence.
    """
    sample_prevalence = float(np.average(is_case, weights=weights))
    if prevalence is None:
        prevalence = sample_prevalence
    else:
        log_odds = special.logit(risks) + special.logit(prevalence) - special.logit(sample_prevalence)
        risks = special.expit(log_odds)
    true_positive_rate = np.average(risks[is_case, None] >= thresholds, 0, weights[is_case])
    false_positive_rate = np.average(risks[~is_case, None] >= thresholds, 0, weights[~is_case])
    harm = (1 - prevalence) * false_positive_rate * thresholds / (1 - thresholds)
    return prevalence * true_positive_rate - harm
