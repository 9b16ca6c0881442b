"""The few lines that state a study's result."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from foldwise.core.errors import format_names
from foldwise.core.finding import format_warning_lines
from foldwise.core.settings import BiomarkerConfig, Experiment
from foldwise.data.dataset import Dataset
from foldwise.metrics.held_out import ADJUSTED, AS_COHORT, CONFOUNDERS_UNKNOWN
from foldwise.metrics.metrics_table import select_headline_rows
from foldwise.metrics.sites import find_lowest_scoring_sites
from foldwise.model_selection.planning import get_held_out_sites

SELECTED_QUERY = "protocol == 'leak_free' and model == 'selected'"


def format_headline(
    data: Dataset, main: Experiment, tables: dict[str, pd.DataFrame], extra_lines: Sequence[str] = ()
) -> str:
    """Format the leak-free score of `selected` by cohort and label, then `extra_lines` and cautions."""
    metrics = tables["metrics"]
    sites = get_held_out_sites(data, main.recipe.design)
    if sites is not None:
        site_kind = "batches" if data.sample_cohorts is None else "cohorts"
        scope = f"as the mean of {sites.nunique()} held-out {site_kind}"
    elif data.is_overlap_weighted:
        scope = f"on held-out patients, {data.describe_weighting()}"
    else:
        scope = "on held-out patients"
    lines = list(_describe_scores(metrics, main, "cv", scope))
    for cohort, cause in tables["cohorts"][["cohort", "detail"]].to_numpy():
        if cause:
            lines.append(f"{cohort} could not be scored: {cause}")
        lines += _describe_scores(metrics, main, cohort, f"in {cohort}")
    if sites is not None:
        site_metrics = metrics[metrics["cohort"].isin(sites) & (metrics["variant"] == main.variant)]
        lowest = find_lowest_scoring_sites(site_metrics.query(SELECTED_QUERY))
        lines += [f"Lowest {metric}: {value:.3f}, in {site}" for metric, site, value in lowest]
    lines += extra_lines
    lines += [f"Caution: {line}" for line in format_warning_lines(data.findings)]
    if data.cohort.origin.get("simulated"):
        lines.append("The data are simulated.")
    return "\n".join(lines)


def _describe_scores(metrics: pd.DataFrame, main: Experiment, cohort: str, scope: str) -> Iterator[str]:
    selected = select_headline_rows(metrics, main, "selected", cohort)
    baseline = select_headline_rows(metrics, main, "baseline", cohort)
    aligned = select_headline_rows(metrics, main, cohort=cohort, suffix=AS_COHORT).set_index("label")["value"]
    for row, baseline_value in zip(selected.itertuples(), baseline["value"], strict=True):
        if pd.isna(row.value):
            yield f"{row.label}: {row.metric} cannot be measured {scope}, with one class only"
            continue
        suffix = f"; as a cohort {aligned[row.label]:.3f}" if row.label in aligned else ""
        yield (
            f"{row.label}: {row.metric.replace('_', ' ')} {row.value:.3f} "
            f"(95% interval {row.ci_low:.3f} to {row.ci_high:.3f}) {scope}; "
            f"baseline {baseline_value:.3f}{suffix}"
        )


def describe_variant_scores(data: Dataset, main: Experiment, metrics: pd.DataFrame) -> Iterator[str]:
    """The score at equal age and sex, and the score for samples that lack the audit's confounders."""
    conditions = {
        ADJUSTED: f"Among patients who are alike in {format_names(data.demographic_names)}",
        CONFOUNDERS_UNKNOWN: f"For samples that come without {format_names(data.cleaning.added_confounders)}",
    }
    for suffix, condition in conditions.items():
        for row in select_headline_rows(metrics, main, suffix=suffix).head(1).itertuples():
            yield (
                f"{condition}, the {row.metric.replace('_', ' ')} is {row.value:.3f} "
                f"(95% interval {row.ci_low:.3f} to {row.ci_high:.3f})."
            )


def describe_biomarker_results(
    tables: dict[str, pd.DataFrame], biomarker: BiomarkerConfig, variant: str
) -> Iterator[str]:
    """What the operating point reached, and whether the measurements add to the clinical columns."""
    if biomarker.operating_point:
        metric, requested = biomarker.operating_point
        metrics = tables["metrics"].query(SELECTED_QUERY)
        external_cohorts = tables["cohorts"].query("detail == ''")["cohort"]
        scopes = [("cv", variant, "held-out patients"), *((name, "", name) for name in external_cohorts)]
        for cohort, cohort_variant, subject in scopes:
            rows = metrics[(metrics["cohort"] == cohort) & (metrics["variant"] == cohort_variant)]
            values = rows.set_index("metric")["value"]
            reached = " and ".join(
                f"{name} {values.get(name, np.nan):.3f}" for name in ("sensitivity", "specificity")
            )
            yield f"At the cut-off for a {metric} of {requested:g}, {subject} got {reached}."
    if biomarker.clinical:
        query = "cohort == 'cv' and model == 'clinical' and other_model == 'combined' and metric == 'auc'"
        for row in tables["comparisons"].query(query).itertuples():
            if row.ci_high < 0:
                verdict = "add to"
            elif row.ci_low > 0:
                verdict = "do worse than"
            else:
                verdict = "are not shown to add to"
            yield (
                f"The measurements {verdict} the clinical columns: the AUC changes by {-row.difference:+.3f} "
                f"(95% interval {-row.ci_high:+.3f} to {-row.ci_low:+.3f})."
            )
