"""The section that compares variants and plots parameter sweeps."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from foldwise.report.curves import plot_model_curves
from foldwise.report.figures.canvas import (
    BASELINE_STYLE,
    PUBLISHED_STYLE,
    Chart,
    SectionItems,
    Style,
    get_series_styles,
    set_log_scale,
    to_line_style,
)
from foldwise.report.figures.plots import plot_forest, plot_trend
from foldwise.report.models import MAX_PLOTTED_ROWS, compute_median_times
from foldwise.report.page import PUBLISHED_LABEL, Heading
from foldwise.report.results import SCORE_COLUMNS, SPECIAL_MODELS, ExperimentRecord, Results, filter_rows
from foldwise.report.summary import capitalize_first, get_metric_name

NUMERIC_SETTING_PATTERN = re.compile(r"(\w+)=(\d+\.?\d*(?:e-?\d+)?)")
AXIS_LABELS = {"holdout": "Share held out", "sample_size": "Patients drawn, at most", "top": "Features kept"}
TWO_CLASS_METRICS = ("accuracy", "sensitivity", "specificity", "precision", "f1")
SELECTED_PUBLISHED = f"selected, {PUBLISHED_LABEL}"
CHI_SQUARED_AT_5_PERCENT = 3.84
MAX_SWEEP_FIGURES = 8
MAX_VARIANTS_WITH_CURVES = 4


@dataclass(frozen=True)
class Sweep:
    """Variants whose names differ in one number only, under one resampling."""

    key: str
    shared_settings: str  # the part of the name that the variants share
    resampling: str
    values: dict[str, float]  # by variant

    def select_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        mask = table["variant"].isin(self.values) & (
            table["model"].isin(SPECIAL_MODELS) | (table["resampling"] == self.resampling)
        )
        return table[mask].assign(x=table["variant"][mask].map(self.values))

    def plot(
        self, name: str, title: str, y_label: str, caption: str, rows: pd.DataFrame, styles: dict[str, Style]
    ) -> Chart:
        data = rows[["series", "x", *(column for column in SCORE_COLUMNS if column in rows)]]
        setting = ", ".join(
            filter(None, [self.shared_settings, "" if self.resampling == "none" else self.resampling])
        )
        x_label = AXIS_LABELS.get(self.key, capitalize_first(self.key.replace("_", " ")))
        figure, axes = plot_trend(
            f"{title}: {setting}" if setting else title,
            x_label,
            y_label,
            data,
            styles,
            interval_series="selected",
        )
        if len(self.values) <= 6:
            axes.set_xticks(list(self.values.values()))
        return Chart(f"sweep-{name.replace('_', '-')}", caption, figure, data)


def find_sweeps(experiments: list[ExperimentRecord]) -> list[Sweep]:
    values_by_sweep: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    for experiment in experiments:
        parts = experiment["variant"].split(", ")
        for match in filter(None, map(NUMERIC_SETTING_PATTERN.fullmatch, parts)):
            shared_settings = ", ".join(part for part in parts if part != match[0])
            for resampling in experiment["resamplings"]:
                values_by_sweep[match[1], shared_settings, resampling["method"]][experiment["variant"]] = (
                    float(match[2])
                )
    return [Sweep(*sweep_key, values) for sweep_key, values in values_by_sweep.items() if len(values) > 1]


def build_variants_section(results: Results) -> SectionItems:
    experiments = results.variants
    if len(experiments) == 1:
        return
    yield (
        f"The study ran {len(experiments)} variants. The first (`{results.main_experiment['variant']}`) "
        "gives the headline and the saved model. Picking the best of them afterwards would flatter its "
        "score."
    )
    rows = filter_rows(results.get_table("metrics"), cohort="cv")
    published_rows = filter_rows(rows, protocol="published", model="selected").assign(
        series=SELECTED_PUBLISHED
    )
    scores = pd.concat([filter_rows(rows, protocol="leak_free").assign(series=rows["model"]), published_rows])
    styles = get_series_styles(results.model_names) | {SELECTED_PUBLISHED: PUBLISHED_STYLE}
    for label in results.classes:
        yield _plot_variant_scores(
            results, filter_rows(scores, label=label, metric=results.metric), label, styles
        )

    sweeps = find_sweeps(experiments)
    max_sweeps = MAX_SWEEP_FIGURES // len(results.classes)
    if sweeps:
        yield Heading(
            "Sweeps" if len(sweeps) <= max_sweeps else f"The first {max_sweeps} of {len(sweeps)} sweeps"
        )
    for sweep in sweeps[:max_sweeps]:
        for label in results.classes:
            yield _plot_sweep_metric(results, sweep, scores, label, results.metric, styles)
        if sweep is sweeps[0] and (len(sweep.values) > 2 or sweep.key == "sample_size"):
            yield from _plot_sweep_details(results, sweep, scores, styles)

    if len(results.classes) == 1:
        (label,) = results.classes
        # The first variant's curves are in the Models section.
        full_size_experiments = [
            experiment for experiment in experiments[1:] if not experiment["recipe"]["design"]["sample_size"]
        ]
        full_size_experiments = full_size_experiments[: MAX_VARIANTS_WITH_CURVES - 1]
        if full_size_experiments:
            yield Heading("Curves by variant")
            yield from plot_model_curves(results, full_size_experiments, label)


def _plot_variant_scores(
    results: Results, scores: pd.DataFrame, label: str, styles: dict[str, Style]
) -> Chart:
    experiments = results.variants[:MAX_PLOTTED_ROWS]
    first_candidates = {
        (experiment["variant"], experiment["models"][0]["name"], experiment["resamplings"][0]["method"])
        for experiment in experiments
    }
    is_first_candidate = scores.set_index(["variant", "model", "resampling"]).index.isin(first_candidates)
    rows = scores[is_first_candidate | scores["model"].isin(SPECIAL_MODELS)]
    rows = pd.DataFrame({"variant": [experiment["variant"] for experiment in experiments]}).merge(rows)
    data = rows.rename(columns={"variant": "row"})[["row", "series", *SCORE_COLUMNS]]
    data.loc[data["series"] == "baseline", ["ci_low", "ci_high"]] = float("nan")
    figure = plot_forest(
        results.format_title("Score by variant", label),
        capitalize_first(get_metric_name(results.metric)),
        data,
        styles,
    )
    caption = "Held-out scores of `selected` and of each variant's first candidate, with 95% intervals."
    if len(results.variants) > len(experiments):
        caption += f" These are the first {len(experiments)} variants."
    return Chart("variants", caption, figure, data)


def _plot_sweep_metric(
    results: Results, sweep: Sweep, scores: pd.DataFrame, label: str, metric: str, styles: dict[str, Style]
) -> Chart:
    name = get_metric_name(metric)
    class_text = f" for {results.positive_classes[label]}" if metric in TWO_CLASS_METRICS[1:] else ""
    caption = (
        f"Held-out {name}{class_text}. The band is the 95% interval of `selected`, which draws on all of a "
        "variant's candidates."
    )
    rows = sweep.select_rows(filter_rows(scores, label=label, metric=metric))
    return sweep.plot(
        metric,
        results.format_title(capitalize_first(name), label),
        capitalize_first(name),
        caption,
        rows,
        styles,
    )


def _plot_sweep_details(
    results: Results, sweep: Sweep, scores: pd.DataFrame, styles: dict[str, Style]
) -> Iterator[Chart]:
    """Plot the timings and, for binary labels, the remaining metrics and McNemar's test."""
    for label in results.positive_classes:
        for metric in TWO_CLASS_METRICS:
            if metric != results.metric:
                yield _plot_sweep_metric(results, sweep, scores, label, metric, styles)
        yield from _plot_mcnemar(results, sweep, label, styles)
    times = compute_median_times(
        sweep.select_rows(filter_rows(results.get_table("timings"), protocol="leak_free")), ["model", "x"]
    )
    for stage, action in (
        ("training", "fit a model once"),
        ("prediction", "classify a fold's held-out samples"),
    ):
        rows = times.assign(series=times["model"], value=times[stage].clip(lower=0.001))
        title = f"{capitalize_first(stage)} time"
        caption = f"The median time to {action}."
        chart = sweep.plot(f"{stage}-time", title, "CPU milliseconds", caption, rows, styles)
        set_log_scale(chart.figure.axes[0], "y")
        yield chart


def _plot_mcnemar(results: Results, sweep: Sweep, label: str, styles: dict[str, Style]) -> Iterator[Chart]:
    pairs = filter_rows(results.get_table("comparisons"), cohort="cv", protocol="leak_free", label=label)
    pairs = sweep.select_rows(
        filter_rows(pairs, resampling=sweep.resampling, other_resampling=sweep.resampling)
    )
    pairs = pairs[pairs["model"] != "baseline"]
    if pairs.empty:
        return
    first = pairs["model"].iloc[0]
    rows = filter_rows(pairs, model=first).rename(columns={"other_model": "series", "mcnemar": "value"})
    caption = (
        f"{first} against each other model. Above the dotted line the two differ at about the 5% level, "
        "before any correction. It does not say which is better."
    )
    title = results.format_title("McNemar's test", label)
    chart = sweep.plot("mcnemar", title, "χ²", caption, rows[["series", "x", "value"]], styles)
    chart.figure.axes[0].axhline(CHI_SQUARED_AT_5_PERCENT, **to_line_style(BASELINE_STYLE))
    yield chart
