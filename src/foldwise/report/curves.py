"""Figures from held-out predictions: confusion, ROC, precision-recall and calibration."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from foldwise.core.arrays import divide_or_default
from foldwise.metrics import classification as metrics
from foldwise.report.curve_statistics import RATE_GRID, compute_mean_curves, compute_roc_band
from foldwise.report.figures.canvas import (
    FULL_WIDTH,
    LIGHT_GREY,
    NARROW_WIDTH,
    TEXT_COLOR,
    Chart,
    Style,
    add_legend,
    create_axes,
    create_row_axes,
    estimate_text_width,
    get_class_styles,
    get_series_styles,
    to_line_style,
    to_marker_style,
    wrap_text,
)
from foldwise.report.results import ExperimentRecord, Results, filter_rows, format_candidate_names

MAX_BANDS = 4
MAX_CANDIDATES = 8
MAX_NARROW_CLASSES = 5
MAX_ANNOTATED_CLASSES = 16
AXIS_WIDTH_CHARS = 36  # of the confusion matrix
MIN_BINS = 4
MAX_BINS = 10
SAMPLES_PER_BIN = 8
MIN_CONNECTED_BIN_SIZE = 5

# Series name -> (predictions, classes to average).
CurveInputs = Mapping[str, tuple[pd.DataFrame, list[str]]]


def plot_roc(results: Results, label: str, cohort: str = "cv") -> Iterator[Chart]:
    rows = _get_predictions(results, label, cohort)
    styles = _get_plotted_class_styles(results, label)
    curves_by_name = {name: means for name in styles if (means := compute_mean_curves(rows, [name]))}
    if not curves_by_name:
        return
    figure, axes = create_axes(
        results.format_title(f"ROC curve{_format_cohort_suffix(results, cohort)}", label),
        "1 - specificity",
        "Sensitivity",
    )
    axes.plot([0, 1], [0, 1], color=LIGHT_GREY, linewidth=1)
    patients = (
        rows["sample"].map(results.patient_by_sample)
        if cohort not in results.external_cohorts
        else rows["sample"]
    )
    tables = []
    legend_styles = {}
    show_bands = len(curves_by_name) <= MAX_BANDS
    for name, ((curve, _), (area, _)) in curves_by_name.items():
        is_case = rows["truth"] == name
        style = styles[name]
        low, high = compute_roc_band(curve, patients[is_case].nunique(), patients[~is_case].nunique())
        operating_point = [
            np.average(rows["predicted"][mask] == name, weights=rows["weight"][mask])
            for mask in (~is_case, is_case)
        ]
        if show_bands:
            axes.fill_between(RATE_GRID, low, high, color=style["color"], alpha=0.12, linewidth=0)
        axes.plot(np.r_[0, RATE_GRID], np.r_[0, curve], **to_line_style(style))
        axes.plot(
            *operating_point,
            **to_marker_style(style),
            markersize=7,
            markeredgecolor="white",
            zorder=3,
            clip_on=False,
        )
        legend_styles[f"{name} (AUC {area:.2f})"] = style
        curve_columns = {"1 - specificity": RATE_GRID, "Sensitivity": curve, "ci_low": low, "ci_high": high}
        tables.append(
            pd.DataFrame(
                {
                    "series": name,
                    **curve_columns,
                    "area": area,
                    "point_x": operating_point[0],
                    "point_y": operating_point[1],
                }
            )
        )
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    add_legend(figure, legend_styles)
    caption = (
        "The trade between sensitivity and specificity as the cut-off moves. The mark is the cut-off in use"
    )
    caption += ", and the band a 95% interval for these patients." if show_bands else "."
    if len(styles) > 1:
        caption += " Each class is set against the rest; the tables' AUC compares them in pairs."
    yield Chart("roc" if cohort == "cv" else "cohort-roc", caption, figure, pd.concat(tables))


def _get_predictions(results: Results, label: str, cohort: str) -> pd.DataFrame:
    rows = filter_rows(results.predictions, cohort=cohort, label=label)
    return rows[rows["weight"] > 0]


def _get_plotted_class_styles(results: Results, label: str) -> dict[str, Style]:
    styles = get_class_styles(results.classes, label)
    positive = results.positive_classes.get(label)
    return {positive: styles[positive]} if positive else styles


def _format_cohort_suffix(results: Results, cohort: str) -> str:
    return "" if cohort == "cv" else f" in {results.external_cohorts[cohort]}"


def _plot_curves(
    suffix: str, description: str, series: CurveInputs, styles: Mapping[str, Style]
) -> Iterator[Chart]:
    curves_by_name = {
        name: means for name, inputs in series.items() if (means := compute_mean_curves(*inputs))
    }
    if not curves_by_name:
        return
    curve_types = (
        ("roc", "ROC", "1 - specificity", "Sensitivity", "The diagonal is chance."),
        (
            "precision-recall",
            "Precision-recall",
            "Recall (sensitivity)",
            "Precision",
            "Chance is the class's share.",
        ),
    )
    for index, (curve_type, title, x_label, y_label, chance_note) in enumerate(curve_types):
        figure, axes = create_axes(title + suffix, x_label, y_label)
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        if curve_type == "roc":
            axes.plot([0, 1], [0, 1], color=LIGHT_GREY, linewidth=1)
        legend_styles: dict[str, Style] = {}
        tables = []
        for name, (curves, areas) in curves_by_name.items():
            start = [0] if curve_type == "roc" else curves[index, :1]
            style: Style = styles[name] | {"markersize": 3.5}
            axes.plot(
                np.r_[0, RATE_GRID],
                np.r_[start, curves[index]],
                **style,
                markevery=(20 + 9 * len(legend_styles) % 80, 80),
                zorder=3 if name == "selected" else 2,
            )
            legend_styles[f"{name} ({areas[index]:.3f})"] = style
            tables.append(
                pd.DataFrame(
                    {"series": name, x_label: RATE_GRID, y_label: curves[index], "area": areas[index]}
                )
            )
        add_legend(figure, legend_styles)
        caption = f"{description}, averaged over the repeats, with its area in brackets. {chance_note}"
        if curve_type == "roc" and next(iter(series.values()))[0]["truth"].nunique() > 2:
            caption += " The tables' AUC compares classes in pairs, so it differs."
        yield Chart("model-roc" if curve_type == "roc" else curve_type, caption, figure, pd.concat(tables))


def plot_model_curves(results: Results, experiments: list[ExperimentRecord], label: str) -> Iterator[Chart]:
    """Plot the curves of `selected` and each experiment's first models, under its first resampling."""
    if not experiments:
        return
    models = [
        "selected",
        *(entry["name"] for experiment in experiments for entry in experiment["models"][:MAX_CANDIDATES]),
    ]
    table = results.read_leak_free_rows(
        "predictions",
        cohort=["cv"],
        label=[label],
        variant=[experiment["variant"] for experiment in experiments],
        model=models,
        resampling=["selected", *(experiment["resamplings"][0]["method"] for experiment in experiments)],
    )
    positive = results.positive_classes.get(label)
    styles = get_series_styles(results.model_names)
    classes = [positive] if positive else results.classes[label]
    target = f"for {positive}" if positive else "(the mean of each class against the rest)"
    for experiment in experiments:
        rows = filter_rows(table, variant=experiment["variant"])
        rows = rows[rows["resampling"].isin(["selected", experiment["resamplings"][0]["method"]])]
        rows_by_candidate = dict(list(rows.groupby(format_candidate_names(rows), sort=False)))
        yield from _plot_curves(
            results.format_title(" by model", label, experiment["variant"]),
            f"Each model's held-out curve {target}",
            {name: (candidate_rows, classes) for name, candidate_rows in rows_by_candidate.items()},
            {
                name: styles[candidate_rows["model"].iloc[0]]
                for name, candidate_rows in rows_by_candidate.items()
            },
        )


def plot_confusion_matrix(results: Results, label: str, cohort: str = "cv") -> Chart:
    rows = filter_rows(results.predictions, cohort=cohort, label=label)
    names = results.classes[label]
    truth, predicted = (pd.Index(names).get_indexer(rows[column]) for column in ("truth", "predicted"))
    repeat_count = rows["repeat"].nunique()
    class_count = len(names)
    total_counts = metrics.compute_confusion_matrix(truth, predicted, class_count, rows["weight"].to_numpy())
    counts = total_counts / max(repeat_count, 1)
    fractions = divide_or_default(counts, counts.sum(axis=1, keepdims=True), 0)

    is_wide = class_count > MAX_NARROW_CLASSES
    # Number the columns if the class names would overlap.
    use_numbers = max(map(estimate_text_width, names)) * class_count > AXIS_WIDTH_CHARS
    figure, axes = create_row_axes(
        results.format_title(f"Confusion matrix{_format_cohort_suffix(results, cohort)}", label),
        "Predicted class",
        [f"{name} [{index}]" for index, name in enumerate(names, start=1)] if use_numbers else names,
        row_height=max(2.3 / class_count, 0.36 if class_count <= MAX_ANNOTATED_CLASSES else 0.2),
        width=FULL_WIDTH if is_wide else NARROW_WIDTH,
    )
    edges = np.arange(class_count + 1) - 0.5
    axes.grid(False)
    axes.pcolormesh(edges, edges, fractions, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    axes.set_xticks(
        range(class_count),
        [
            str(index + 1) if use_numbers else wrap_text(name, AXIS_WIDTH_CHARS)
            for index, name in enumerate(names)
        ],
    )
    axes.tick_params(axis="x", length=0, labelsize=8 if class_count <= 30 else 5.5)
    axes.spines["bottom"].set_visible(False)
    axes.set_ylabel("True class")
    if class_count <= MAX_ANNOTATED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            fraction = fractions[row, column]
            text = f"{fraction:.0%}\n{round(count, 1):,g}" if count else ""
            color = "white" if fraction > 0.6 else TEXT_COLOR
            axes.text(column, row, text, ha="center", va="center", size=7.5, color=color, in_layout=False)
    data = pd.DataFrame(
        {
            "truth": np.repeat(names, class_count),
            "predicted": names * class_count,
            "samples": counts.ravel(),
            "share": fractions.ravel(),
        }
    )
    repeat_note = f", as a mean of the {repeat_count} repeats" if repeat_count > 1 else ""
    caption = (
        "The class that the model gave, for each true class: the percentage, and the number of "
        f"samples{repeat_note}."
    )
    if np.ptp(rows["weight"]):
        caption += " Samples are weighted, so that the batch says nothing of the class."
    return Chart("confusion" if cohort == "cv" else "cohort-confusion", caption, figure, data)


def plot_calibration(results: Results, label: str, cohort: str = "cv") -> Chart:
    rows = _get_predictions(results, label, cohort)
    styles = _get_plotted_class_styles(results, label)
    bin_count = int(
        np.clip(
            rows["sample"].nunique() // len(results.classes[label]) // SAMPLES_PER_BIN, MIN_BINS, MAX_BINS
        )
    )
    figure, axes = create_axes(
        results.format_title(f"Calibration{_format_cohort_suffix(results, cohort)}", label),
        "Predicted probability",
        "Observed proportion",
    )
    axes.plot([0, 1], [0, 1], color=LIGHT_GREY, linewidth=1)
    tables = []
    for name, style in styles.items():
        outcomes = pd.DataFrame({"predicted": rows[f"p_{name}"], "observed": rows["truth"] == name})
        bins = outcomes.groupby(np.minimum((outcomes["predicted"] * bin_count).astype(int), bin_count - 1))
        sums = outcomes.mul(rows["weight"], axis=0).assign(weight=rows["weight"]).groupby(bins.ngroup()).sum()
        table = (
            sums[list(outcomes)]
            .div(sums["weight"], axis=0)
            .set_axis(bins.size().index)
            .assign(predictions=bins.size(), **{"class": name})
        )
        connected_bins = table[table["predictions"] >= MIN_CONNECTED_BIN_SIZE * rows["repeat"].nunique()]
        axes.plot(
            connected_bins["predicted"],
            connected_bins["observed"],
            color=style["color"],
            linewidth=0.8,
            alpha=0.6,
        )
        marker_sizes = 6 + 110 * np.sqrt(table["predictions"] / len(rows))
        axes.scatter(
            table["predicted"],
            table["observed"],
            marker_sizes,
            style["color"],
            marker=style["marker"],
            linewidths=0,
        )
        tables.append(table)
    add_legend(figure, styles)
    caption = (
        f"Predicted probabilities in {bin_count} groups, against how often the class was true. On the "
        "diagonal, a predicted 80% is true in 80% of patients. Small marks rest on few samples."
    )
    return Chart(
        "calibration" if cohort == "cv" else "cohort-calibration", caption, figure, pd.concat(tables)
    )
