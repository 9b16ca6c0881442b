"""The performance section: metrics, curves and confusion matrix of `selected`."""

from collections.abc import Iterator
from dataclasses import replace
from math import isnan

import pandas as pd

from foldwise.metrics.intervals import CHANCE_AUC
from foldwise.metrics.registry import get_metric, list_report_metrics
from foldwise.report.curves import plot_calibration, plot_confusion_matrix, plot_roc
from foldwise.report.figures.canvas import (
    ACCENT_COLOR,
    LIGHT_GREY,
    Chart,
    SectionItems,
    add_legend,
    create_axes,
    get_series_styles,
    to_swatch_style,
)
from foldwise.report.figures.plots import plot_trend
from foldwise.report.page import Cell, Details, Heading, Table, format_number
from foldwise.report.results import SCORE_COLUMNS, SPECIAL_MODELS, Results, filter_rows
from foldwise.report.score_tables import add_score_cells
from foldwise.report.summary import (
    CLINICAL_METRICS,
    Score,
    capitalize_first,
    format_count,
    get_metric_name,
    join_words,
)


def build_performance_section(results: Results) -> SectionItems:
    yield (
        "Each patient was classified by a model that had never seen them: the choice of features, the "
        "tuning and the choice of model were all made anew without them. The tables call this whole "
        "procedure `selected`."
    )
    for label, rows in results.get_main_rows("metrics").groupby("label", sort=False):
        if len(results.classes) > 1:
            yield Heading(label if label in results.classes else "Both labels together")
        main_metrics = [
            name for name in dict.fromkeys([results.metric, *CLINICAL_METRICS]) if name in set(rows["metric"])
        ]
        if label in results.classes:
            yield _build_metric_table(results, label, rows, main_metrics)
            score = next(score for score in results.get_scores() if score.label == label)
            yield " ".join([_format_signal(score, results), *_describe_baseline_gain(score, results)])
            yield from _describe_refusals(results, label)
            yield from plot_roc(results, label)
            yield plot_confusion_matrix(results, label)
            yield plot_calibration(results, label)
        other_metrics = [
            metric.name
            for metric in list_report_metrics(is_diagnostic=False)
            if metric.name not in main_metrics or label not in results.classes
        ]
        yield replace(
            _build_metric_table(results, label, rows, other_metrics),
            caption="Further metrics",
            collapsed=True,
        )
    yield Details("Further checks", [*_plot_permutation_test(results), *_plot_learning_curves(results)])


def _format_signal(score: Score, results: Results) -> str:
    if isnan(score.signal_p_value):
        return f"{score.verdict.signal_text}: the AUC needs patients of at least two classes."
    scope = "" if results.sites is None else " in these cohorts or batches"
    return (
        f"{score.verdict.signal_text}: a one-sided test of the AUC{scope} against {CHANCE_AUC} gives "
        f"p = {format_number(score.signal_p_value)}."
    )


def _describe_baseline_gain(score: Score, results: Results) -> Iterator[str]:
    pairs = results.get_main_rows(
        "comparisons", model="selected", other_model="baseline", label=score.label, metric=score.metric
    )
    if pairs.empty or not score.has_interval:
        return
    row = pairs.iloc[0]
    yield (
        f"On the same patients, the {score.name} differs from the baseline's by {row['difference']:+.3f} "
        f"(95% interval {row['ci_low']:+.3f} to {row['ci_high']:+.3f}, p = {format_number(row['p_value'])})."
    )


def _describe_refusals(results: Results, label: str) -> Iterator[str]:
    rows = filter_rows(results.get_table("refusals"), label=label)
    if rows["refused"].any():
        fractions = join_words(f"{row['fraction']:.1%} of {row['class']}" for _, row in rows.iterrows())
        yield (
            "These scores count every held-out sample. In use, the model would give no class to "
            f"{fractions}, for missing or impossible values."
        )


def _build_metric_table(results: Results, label: str, rows: pd.DataFrame, names: list[str]) -> Table:
    cells = add_score_cells(rows[rows["model"].isin(SPECIAL_MODELS)]).pivot(
        index="metric", columns="model", values="cell"
    )
    cells = cells.loc[[name for name in names if name in cells.index]]
    positive = results.positive_classes.get(label)
    scope = f"refer to {positive}" if positive else "are means over the classes"
    columns = {
        "Metric": [
            Cell(capitalize_first(get_metric_name(name)), get_metric(name).explanation)
            for name in cells.index
        ],
        "The model": cells["selected"],
        "Baseline": cells["baseline"],
    }
    return Table(f"With 95% intervals. Sensitivity and specificity {scope}.", pd.DataFrame(columns))


def _plot_permutation_test(results: Results) -> SectionItems:
    table = results.get_table("permutations")
    if table.empty:
        return
    observed = table.iloc[0]
    permuted_scores = table["value"].iloc[1:]
    figure, axes = create_axes(
        "Permutation test", capitalize_first(get_metric_name(results.metric)), "Shuffles", height=3.1
    )
    axes.hist(
        permuted_scores.dropna(), bins=min(len(permuted_scores), 20), color=LIGHT_GREY, edgecolor="white"
    )
    axes.locator_params(axis="y", integer=True)
    axes.axvline(observed["value"], color=ACCENT_COLOR)
    add_legend(
        figure,
        {"shuffled labels": to_swatch_style({"color": LIGHT_GREY}), "true labels": {"color": ACCENT_COLOR}},
    )
    caption = (
        f"The whole procedure on {format_count(len(permuted_scores), 'shuffle')} of the labels: p = "
        f"{format_number(observed['p_value'])}. With so many, p cannot be below "
        f"{format_number(1 / len(table))}."
    )
    yield Chart("permutations", caption, figure, table)


def _plot_learning_curves(results: Results) -> SectionItems:
    train_fractions = {
        experiment["variant"]: experiment["recipe"]["design"]["train_share"]
        for experiment in results.experiments
    }
    train_fractions = {
        name: fraction
        for name, fraction in train_fractions.items()
        if fraction < 1 or name == results.main_experiment["variant"]
    }
    if len(train_fractions) == 1:
        return
    rows = filter_rows(results.get_table("metrics"), cohort="cv", protocol="leak_free", metric=results.metric)
    rows = rows[rows["variant"].isin(train_fractions)].assign(
        x=100 * rows["variant"].map(train_fractions), series=rows["model"]
    )
    for label in results.classes:
        data = filter_rows(rows, label=label)
        data = data.loc[data["series"].isin(SPECIAL_MODELS), ["series", "x", *SCORE_COLUMNS]]
        figure, _ = plot_trend(
            results.format_title("Learning curve", label),
            "Training patients used (%)",
            capitalize_first(get_metric_name(results.metric)),
            data,
            get_series_styles(SPECIAL_MODELS),
            interval_series="selected",
        )
        caption = "With the 95% interval. If the line still rises, more patients may help."
        yield Chart("learning-curve", caption, figure, data)
