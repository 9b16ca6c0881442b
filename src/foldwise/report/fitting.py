"""The section on hyperparameter tuning, training curves and search progress."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection

from foldwise.report.figures.canvas import (
    ACCENT_COLOR,
    GREY,
    Chart,
    SectionItems,
    add_legend,
    create_axes,
    create_row_axes,
    get_series_styles,
    to_line_style,
)
from foldwise.report.models import MAX_PLOTTED_ROWS
from foldwise.report.page import Table
from foldwise.report.results import Results, filter_rows, format_candidate_names
from foldwise.report.summary import get_metric_name

NETWORK_CAPTION = "Of a fold's first network. Its validation rows are training rows that were set aside."
# Curve family -> (title, x label, y label, caption).
CURVE_FAMILIES = {
    "loss": ("Training curve", "Epoch", "Loss", NETWORK_CAPTION),
    "accuracy": ("Training curve", "Epoch", "Accuracy", NETWORK_CAPTION),
    "best fitness": ("Feature search", "Step", "Fitness", "EHO-WOA's best subset so far; lower is better."),
    "best inner score": (
        "Parameter search",
        "Step",
        "Inner score",
        "EHO-WOA's best so far; higher is better.",
    ),
}
MAX_CURVE_FIGURES = 10
MAX_PLOTTED_FOLDS = 15


def build_fitting_section(results: Results) -> SectionItems:
    trials = results.trials[results.trials["fold"] > 0]
    if trials.empty:
        yield from _plot_training_curves(results)
        return
    settings = (
        trials.assign(candidate=format_candidate_names(trials))
        .groupby(["candidate", "features", "setting"], sort=False)
        .agg(score=("score", "mean"), chosen=("chosen", "sum"), tried=("chosen", "size"))
        .reset_index()
        .astype({"chosen": int})
    )
    yield _plot_tuning(results, settings)
    yield from _plot_training_curves(results)
    headings = ["Candidate", "Features", "Setting", "Mean inner score", "Times chosen", "Times tried"]
    yield Table(
        "Every setting that was tried in the outer folds.",
        settings.set_axis(headings, axis=1),
        collapsed=True,
    )


def _plot_tuning(results: Results, settings: pd.DataFrame) -> Chart:
    names = pd.Index(settings["candidate"].unique()[:MAX_PLOTTED_ROWS])
    data = settings[settings["candidate"].isin(names)]
    figure, axes = create_row_axes(
        "Tuning", f"Mean inner {get_metric_name(results.metric)}", list(names), row_height=0.3
    )
    y = names.get_indexer(data["candidate"])
    chosen = (data["chosen"] > 0).to_numpy()
    chosen_fraction = data["chosen"] / data.groupby("candidate")["chosen"].transform("sum")
    axes.plot(data["score"][~chosen], y[~chosen], "|", color=GREY, markersize=7)
    axes.scatter(
        data["score"][chosen],
        y[chosen],
        14 + 110 * chosen_fraction[chosen],
        ACCENT_COLOR,
        alpha=0.6,
        linewidths=0,
    )
    legend_entries = {"chosen": (ACCENT_COLOR, "o"), "never chosen": (GREY, "|")}
    add_legend(
        figure,
        {
            name: {"color": color, "marker": marker, "linestyle": ""}
            for name, (color, marker) in legend_entries.items()
        },
    )
    caption = (
        "A mark for each setting, larger the more folds chose it. Marks close together mean that tuning "
        "mattered little. Inner scores choose; they are no estimate for new patients."
    )
    return Chart("tuning", caption, figure, data)


def _plot_training_curves(results: Results) -> Iterator[Chart]:
    """Plot each model's curves from the first variant that has them."""
    rows = results.read_leak_free_rows(
        "curves", variant=[experiment["variant"] for experiment in results.variants]
    )
    rows = rows.assign(family=rows["curve"].str.replace(r"^(training|validation) ", "", regex=True))
    # All models share the feature search, so its curve has no owner.
    rows["owner"] = rows["model"].where(rows["family"] != "best fitness", "")
    for (owner, family), group in list(rows.groupby(["owner", "family"], sort=False))[:MAX_CURVE_FIGURES]:
        first = group.iloc[0]
        data = filter_rows(group, **first[["variant", "model", "resampling"]])[
            ["curve", "repeat", "fold", "step", "value"]
        ]
        title, x_label, y_label, caption = CURVE_FAMILIES.get(family, ("Training curve", "Step", family, ""))
        figure, axes = create_axes(
            ", ".join(filter(None, [title, owner, first["variant"]])), x_label, y_label, height=3.0
        )
        styles = {name: to_line_style(style) for name, style in get_series_styles(data["curve"]).items()}
        for name, style in styles.items():
            steps = filter_rows(data, curve=name).pivot(
                index="step", columns=["repeat", "fold"], values="value"
            )
            folds = [
                np.column_stack([steps.index, values]) for values in steps.to_numpy().T[:MAX_PLOTTED_FOLDS]
            ]
            axes.add_collection(LineCollection(folds, colors=style["color"], linewidths=0.6, alpha=0.3))
            axes.plot(steps[steps.notna().mean(axis=1) > 0.5].median(axis=1), **style)
        axes.locator_params(axis="x", integer=True)
        add_legend(figure, styles)
        caption += " Thin lines are folds, and the thick one is their median."
        yield Chart(title.lower().replace(" ", "-"), caption, figure, data)
