"""The section on performance in each held-out or external cohort or batch."""

import numpy as np
import pandas as pd

from foldwise.metrics.held_out import format_cohort_variant
from foldwise.metrics.sites import find_lowest_scoring_sites
from foldwise.report.curves import plot_calibration, plot_confusion_matrix, plot_roc
from foldwise.report.figures.canvas import BASELINE_STYLE, GREY, SELECTED_STYLE, Chart, SectionItems
from foldwise.report.figures.plots import plot_forest
from foldwise.report.page import BulletList, Details, Table, format_number
from foldwise.report.results import SCORE_COLUMNS, Results, filter_rows, normalize_tsv_text
from foldwise.report.score_tables import add_score_cells, build_score_table
from foldwise.report.summary import SiteSummary, capitalize_first, get_metric_name

MAX_PLOTTED_ROWS = 40
PER_SAMPLE = "each sample alone"
PER_COHORT = "as a cohort"
SERIES_STYLES = {
    PER_SAMPLE: SELECTED_STYLE,
    PER_COHORT: SELECTED_STYLE | {"color": GREY, "marker": "s"},
    "baseline": BASELINE_STYLE,
}


def summarize_sites(results: Results) -> SiteSummary | None:
    if results.sites is None:
        return None
    rows = filter_rows(_get_cohort_scores(results), series=PER_SAMPLE, label=next(iter(results.classes)))
    headline = filter_rows(rows, metric=results.metric).set_index("cohort")
    return SiteSummary(
        "batches" if results.data.sample_cohorts is None else "cohorts",
        headline["value"].reindex(results.sites.unique()).dropna().to_dict(),
        tuple(headline.loc["cv", ["range_low", "range_high"]]),
        results.get_scores(variant=format_cohort_variant(results.main_experiment["variant"])),
        find_lowest_scoring_sites(rows[rows["cohort"].isin(results.sites)]),
    )


def build_cohorts_section(results: Results) -> SectionItems:
    if results.sites is None and not results.external_cohorts:
        return
    if results.sites is not None:
        yield (
            "Each cohort or batch of the study was left out in turn, and classified by a model that was "
            "trained on the others. The headline is the mean of their scores."
        )
    if results.external_cohorts:
        yield from _describe_external_cohorts(results)
    scores = _get_cohort_scores(results)
    names = {"cv": "training cohort, held out"}
    if results.sites is not None:
        names = {site: site for site in results.sites.unique()} | {"cv": "mean of these"}
    names |= results.external_cohorts
    scores = scores.assign(row=scores["cohort"].map(names)).sort_values(
        "cohort", key=lambda cohorts: cohorts.map(list(names).index), kind="stable"
    )
    for label in results.classes:
        rows = filter_rows(scores, label=label)
        yield _build_cohort_table(results, label, filter_rows(rows, series=PER_SAMPLE))
        data = filter_rows(rows, metric=results.metric)[["row", "series", *SCORE_COLUMNS]].dropna()
        data = data[data["row"].isin(data["row"].unique()[-MAX_PLOTTED_ROWS:])]
        reference_lines = {}
        if np.ptp(baseline_scores := filter_rows(data, series="baseline")["value"]) < 1e-9:
            data = data[data["series"] != "baseline"]
            reference_lines = {"baseline": baseline_scores.iloc[0]}
        title = results.format_title("Score by cohort", label)
        x_label = capitalize_first(get_metric_name(results.metric))
        caption = (
            "With 95% intervals. In a clinic, each sample is judged alone. As a cohort, the cut-off is "
            "moved to suit all of its samples, which is safe only if every class is among them."
        )
        yield Chart(
            "cohorts", caption, plot_forest(title, x_label, data, SERIES_STYLES, **reference_lines), data
        )
        plotted_cohorts = [name for name in results.external_cohorts if name in set(rows["cohort"])]
        for cohort in plotted_cohorts:
            charts = [
                *plot_roc(results, label, cohort),
                plot_calibration(results, label, cohort),
                plot_confusion_matrix(results, label, cohort),
            ]
            if len(plotted_cohorts) == 1:
                yield from charts
            else:
                yield Details(f"ROC, calibration and confusion in {results.external_cohorts[cohort]}", charts)
    cohort_scores = scores[scores["cohort"] != "cv"]
    if len(cohort_scores):
        yield build_score_table(
            "Every metric in these cohorts.", cohort_scores.assign(cohort=cohort_scores["row"])
        )


def _get_cohort_scores(results: Results) -> pd.DataFrame:
    """Return the main experiment's metrics of `selected` (per sample and per cohort) and the baseline."""
    rows = filter_rows(results.get_table("metrics"), protocol="leak_free")
    variant = results.main_experiment["variant"]
    per_sample_variant = np.where(rows["cohort"].isin(results.external_cohorts), "", variant)
    per_cohort_variant = np.where(
        rows["cohort"].isin(results.external_cohorts), format_cohort_variant(), format_cohort_variant(variant)
    )
    is_selected = rows["model"] == "selected"
    is_per_sample = rows["variant"] == per_sample_variant
    series_masks = [
        is_selected & is_per_sample,
        is_selected & (rows["variant"] == per_cohort_variant),
        (rows["model"] == "baseline") & is_per_sample,
    ]
    return rows.assign(series=np.select(series_masks, list(SERIES_STYLES), "")).query("series != ''")


def _describe_external_cohorts(results: Results) -> SectionItems:
    cohorts = results.get_table("cohorts")
    names = results.external_cohorts
    if failures := [
        f"{names[row.cohort]} could not be scored: {row.detail}" for row in cohorts.itertuples() if row.detail
    ]:
        yield BulletList(failures)
    if (cohorts := filter_rows(cohorts, detail="")).empty:
        return
    yield (
        "The saved model classified the outside cohorts. None of their samples or labels took part in "
        "training."
    )
    columns = {
        "Cohort": cohorts["cohort"].map(names),
        "Source": cohorts["source"],
        "Samples": cohorts["samples"].astype(int),
        "Shared, left out": cohorts["shared"].astype(int),
        "Unlike training": cohorts["unlike_training"].astype(int),
        "Left to the portable model": cohorts["from_elsewhere"].astype(int),
        "No answer, scored as the baseline": cohorts["unanswered"].astype(int),
        "Found, of what the model relies on": [
            f"{row.coverage:.0%} by {row.matched_by}" for row in cohorts.itertuples()
        ],
    }
    if cohorts["from_elsewhere"].any():
        yield (
            "Samples that were unlike the training laboratory's were left to the portable model, which "
            "reads only the order of a sample's gene values."
        )
    yield Table("How each cohort was matched to the training data", pd.DataFrame(columns), collapsed=True)


def _build_cohort_table(results: Results, label: str, rows: pd.DataFrame) -> Table:
    predictions = filter_rows(results.predictions, label=label)
    positive = results.positive_classes.get(label)
    if results.sites is not None:
        sites = predictions["sample"].map(results.sites.rename(index=normalize_tsv_text))
        predictions = predictions.assign(
            cohort=sites.where(predictions["cohort"] == "cv", predictions["cohort"])
        )
    groups = predictions.groupby("cohort")
    cells = add_score_cells(rows).pivot(index="cohort", columns="metric", values="cell")
    names = rows.drop_duplicates("cohort").set_index("cohort")["row"]
    table = pd.DataFrame(
        {"Cohort": names, "Samples": groups["sample"].nunique().map("{:,}".format)}, names.index
    )
    for metric in ("sensitivity", "specificity", "auc", "brier"):
        table[capitalize_first(get_metric_name(metric))] = cells.get(metric)
    caption = "Each sample judged alone, with 95% intervals."
    if positive:
        predicted = groups[f"p_{positive}"].mean()
        observed = (predictions["truth"] == positive).groupby(predictions["cohort"]).mean()
        table["Predicted / observed proportion"] = (
            predicted.map(format_number) + " / " + observed.map(format_number)
        )
        caption += (
            f" Sensitivity is that for {positive}. If the model is calibrated, the predicted proportion "
            "of these is the observed one."
        )
    return Table(caption, table.fillna(""))
