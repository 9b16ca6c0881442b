"""Scores over several held-out cohorts or batches. Each site is one observation, whatever its size."""

import numpy as np
import pandas as pd
from scipy import special

from foldwise.core.arrays import Floats
from foldwise.metrics.intervals import ALPHA
from foldwise.metrics.registry import get_metric

MIN_SITES_FOR_PREDICTION_INTERVAL = 4


def average_over_sites(metric_name: str, site_scores: Floats) -> tuple[float, float, float, float, float]:
    """Average `site_scores`, of shape (site_count, 3): each site's value, lower limit and upper limit.

    The interval is never narrower than the sites' sampling errors imply, even if they agree by chance.

    Returns:
        The mean, the limits of its t interval, and the limits of the prediction interval for a new site.
    """
    bounds = get_metric(metric_name).bounds
    values, lower_limits, upper_limits = site_scores[~np.isnan(site_scores[:, 0])].T
    site_count = len(values)
    if not site_count:
        return np.nan, np.nan, np.nan, np.nan, np.nan
    mean = values.mean()
    t_margin = _compute_t_quantile(site_count) * _compute_standard_error(values)
    lower_margin = max(t_margin, np.linalg.norm(lower_limits - values) / site_count)
    upper_margin = max(t_margin, np.linalg.norm(upper_limits - values) / site_count)
    prediction_factor = np.sqrt(site_count + 1) if site_count >= MIN_SITES_FOR_PREDICTION_INTERVAL else np.nan
    offsets = np.array([-lower_margin, upper_margin])
    low, high = np.clip(mean + offsets, *bounds)
    range_low, range_high = np.clip(mean + offsets * prediction_factor, *bounds)
    return mean, low, high, range_low, range_high


def compare_over_sites(
    metric_name: str, first: Floats, second: Floats, min_standard_error: float
) -> tuple[float, float, float, float]:
    """Compare two models' values, each of shape (site_count,), by a paired t-test.

    Returns:
        The mean of `first` minus `second`, its lower and upper 95% limits, and the p-value.
    """
    bounds = get_metric(metric_name).bounds
    is_paired = ~np.isnan(first - second)
    differences = (first - second)[is_paired]
    site_count = len(differences)
    if site_count < 2:
        return (differences[0] if site_count else np.nan), np.nan, np.nan, np.nan
    mean = differences.mean()
    standard_error = max(_compute_standard_error(differences), min_standard_error)
    margin = _compute_t_quantile(site_count) * standard_error
    difference_bounds = np.array(bounds) - second[is_paired].mean()
    low, high = np.clip([mean - margin, mean + margin], *difference_bounds)
    return mean, low, high, float(2 * special.stdtr(site_count - 1, -abs(mean) / standard_error))


def find_lowest_scoring_sites(metrics: pd.DataFrame) -> list[tuple[str, str, float]]:
    """Return (metric, site, value) of the lowest sensitivity and specificity, which a mean can hide."""
    rows = metrics[metrics["metric"].isin(["sensitivity", "specificity"])].dropna(subset="value")
    rows = rows.sort_values(["metric", "value"], kind="stable").drop_duplicates("metric")
    return list(rows[["metric", "cohort", "value"]].itertuples(index=False, name=None))


def _compute_standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0


def _compute_t_quantile(site_count: int) -> float:
    return float(special.stdtrit(max(site_count - 1, 1), 1 - ALPHA / 2))
