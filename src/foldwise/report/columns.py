"""Exploratory figures of a clinical table. They describe all samples, and no model uses them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from foldwise.core.moments import select_even_indices
from foldwise.report.figures.canvas import (
    FULL_WIDTH,
    Chart,
    SectionItems,
    add_legend,
    create_figure,
    create_row_axes,
    get_class_styles,
    to_marker_style,
    to_swatch_style,
    wrap_text,
)
from foldwise.report.figures.plots import plot_bars, plot_heatmap, plot_scatter
from foldwise.report.page import Cell, Heading, Table
from foldwise.report.results import Results

MAX_ROWS = 50_000
MAX_CELLS = 2_000_000
MAX_POINTS = 2000
MAX_MISSING = 15
MAX_CATEGORIES = 12
MAX_NUMERIC_COLUMNS = 6
MAX_CORRELATED = 20
MAX_LEVELS = 12
MIN_CONTINUOUS_UNIQUE_VALUES = 10


def build_exploration_blocks(results: Results) -> SectionItems:
    columns = pd.DataFrame(results.data.columns)
    overview = {
        "Column": columns["column"],
        "Type": columns["type"],
        "Used": columns["used"].map({True: "yes", False: "no"}),
        "Missing": [Cell(f"{fraction:.1%}", sort_value=fraction) for fraction in columns["missing_share"]],
        "Detail": columns["detail"],
    }
    yield from _plot_missing_values(columns[columns["used"]])
    yield Table("How each column was read.", pd.DataFrame(overview))

    rows = select_even_indices(
        len(results.true_classes), min(MAX_ROWS, max(MAX_CELLS // results.run_record["features"], MAX_POINTS))
    )
    numeric_columns, indicators = _split_numeric_and_indicators(results, rows)
    yield Heading("Exploration")
    yield f"These figures describe {len(rows):,} samples, held-out ones included. No model learns from them."
    classes_by_label = {label: results.true_classes[label].to_numpy()[rows] for label in results.classes}
    for label, truth in classes_by_label.items():
        yield from _plot_categories(results, label, indicators, truth)
    for label, truth in classes_by_label.items():
        yield from _plot_top_measurements(results, label, numeric_columns, truth)
    for label, truth in classes_by_label.items():
        yield from _plot_numeric_columns(results, label, numeric_columns, truth)
    all_columns = pd.DataFrame(dict(numeric_columns.items()) | dict(indicators.items()))
    ranked_names = rank_columns(all_columns, next(iter(classes_by_label.values())))
    yield from _plot_correlation(all_columns[ranked_names[:MAX_CORRELATED]])


def _split_numeric_and_indicators(results: Results, rows: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the numeric columns, and a 0/1 indicator column for each frequent category."""
    cohort = results.data.cohort
    numeric_columns = {}
    indicators = {}
    for index, name in enumerate(cohort.features):
        column = pd.Series(cohort.values[rows, index])
        if levels := cohort.levels.get(name):
            codes = [1] if len(levels) == 2 else column.value_counts().index[:MAX_LEVELS]
            for code in codes:
                indicators[f"{name}: {levels[int(code)]}"] = (
                    (column == code).astype("float32").where(column.notna())
                )
        elif column.dropna().isin([0, 1]).all():
            indicators[name] = column
        else:
            numeric_columns[name] = column
    row_index = pd.RangeIndex(len(rows))
    return pd.DataFrame(numeric_columns, row_index), pd.DataFrame(indicators, row_index)


def rank_columns(columns: pd.DataFrame, truth: np.ndarray) -> list[str]:
    """Sort the column names by descending fraction of between-class variance."""
    labeled_rows = columns[truth != ""]
    classes = labeled_rows.groupby(truth[truth != ""])
    between_sum_of_squares = ((classes.mean() - labeled_rows.mean()) ** 2 * classes.count()).sum()
    return list(
        (between_sum_of_squares / (labeled_rows.var() * labeled_rows.count()))
        .dropna()
        .sort_values(ascending=False, kind="stable")
        .index
    )


def _plot_missing_values(columns: pd.DataFrame) -> Iterator[Chart]:
    incomplete_columns = columns.loc[columns["missing_share"] > 0, ["column", "missing_share"]]
    if len(incomplete_columns):
        top = incomplete_columns.nlargest(MAX_MISSING, "missing_share")
        figure = plot_bars(
            "Missing values",
            "Missing (%)",
            list(top["column"]),
            100 * top["missing_share"],
            value_format="{:.1f}",
        )
        caption = (
            f"{len(incomplete_columns):,} of the {len(columns):,} columns in use have gaps. "
            "The worst are shown."
        )
        yield Chart("missing", caption, figure, top)


def _plot_categories(
    results: Results, label: str, indicators: pd.DataFrame, truth: np.ndarray
) -> Iterator[Chart]:
    if names := rank_columns(indicators, truth)[:MAX_CATEGORIES]:
        styles = {
            name: to_marker_style(style) for name, style in get_class_styles(results.classes, label).items()
        }
        fractions = indicators[names].groupby(truth).mean().reindex(list(styles))
        figure, axes = create_row_axes(
            results.format_title("Categories by class", label), "Share of the class (%)", names, 0.3
        )
        axes.hlines(
            range(len(names)), 100 * fractions.min(), 100 * fractions.max(), color="#dde2e8", linewidth=5
        )
        for name, style in styles.items():
            axes.plot(
                100 * fractions.loc[name],
                range(len(names)),
                **style,
                alpha=0.85,
                markeredgewidth=0,
                markersize=5.5,
            )
        add_legend(figure, styles)
        data = fractions.stack().rename_axis(["class", "category"]).reset_index(name="share")
        caption = (
            "The categories and yes/no answers that differ most between the classes, among known values."
        )
        yield Chart("categories", caption, figure, data)


def _plot_top_measurements(
    results: Results, label: str, numeric_columns: pd.DataFrame, truth: np.ndarray
) -> Iterator[Chart]:
    names = rank_columns(
        numeric_columns.loc[:, numeric_columns.nunique() >= MIN_CONTINUOUS_UNIQUE_VALUES], truth
    )[:3]
    rows = np.flatnonzero(numeric_columns[names].notna().all(axis=1) & (truth != ""))
    if len(names) < 2 or not len(rows):
        return
    rows = rows[select_even_indices(len(rows), MAX_POINTS)]
    styles = get_class_styles(results.classes, label)
    figure = create_figure(results.format_title("Measurements", label), 4.0)
    axes: Any = figure.add_subplot(projection="3d" if len(names) == 3 else None)
    plot_scatter(axes, numeric_columns[names].to_numpy()[rows], truth[rows], styles)
    for axis, name in zip("xyz", names, strict=False):
        text = wrap_text(name, 26)
        getattr(axes, f"set_{axis}label")(text, labelpad=4 + 6 * text.count("\n"))
    axes.locator_params(nbins=4)
    if len(names) == 3:
        axes.set_box_aspect(None, zoom=0.88)
    add_legend(figure, {name: to_marker_style(style) for name, style in styles.items()})
    data = (
        numeric_columns[names]
        .iloc[rows]
        .set_axis(truth[rows])
        .add_prefix("value of ")
        .reset_index(names="class")
    )
    caption = (
        f"The measurements that differ most between the classes, in {len(rows):,} samples that have them all."
    )
    yield Chart("scatter", caption, figure, data)


def _plot_numeric_columns(
    results: Results, label: str, numeric_columns: pd.DataFrame, truth: np.ndarray
) -> Iterator[Chart]:
    if names := rank_columns(numeric_columns, truth)[:MAX_NUMERIC_COLUMNS]:
        caption = "The numeric columns that differ most between the classes."
        yield plot_boxes(
            results,
            label,
            numeric_columns[names],
            truth,
            file_stem="numbers",
            title="Numbers by class",
            caption=caption,
        )


def plot_boxes(
    results: Results,
    label: str,
    numeric_columns: pd.DataFrame,
    truth: np.ndarray,
    *,
    file_stem: str,
    title: str,
    caption: str,
) -> Chart:
    """Draw one box plot per column of `numeric_columns`, with one box per class."""
    names = list(numeric_columns)
    styles = get_class_styles(results.classes, label)
    column_count = min(len(names), 3)
    tables = []
    row_count = math.ceil(len(names) / column_count)
    figure = create_figure(
        results.format_title(title, label), 0.3 + row_count * (0.75 + 0.11 * len(styles)), FULL_WIDTH
    )
    colors = [style["color"] for style in styles.values()]
    y = -np.arange(len(styles))
    for index, name in enumerate(names, start=1):
        table = (
            numeric_columns[name]
            .groupby(truth)
            .quantile([0.05, 0.25, 0.5, 0.75, 0.95])
            .unstack()
            .reindex(list(styles))
        )
        table.columns = ["q05", "q25", "median", "q75", "q95"]
        axes = figure.add_subplot(
            row_count,
            column_count,
            index,
            title=wrap_text(name, 36),
            yticks=[],
            ylim=(-len(styles) + 0.3, 0.7),
        )
        axes.hlines(y, table["q05"], table["q95"], colors, linewidth=0.9)
        axes.hlines(y, table["q25"], table["q75"], colors, linewidth=6)
        axes.plot(
            table["median"], y, "o", color="white", markeredgecolor="black", markersize=4, markeredgewidth=0.6
        )
        axes.spines["left"].set_visible(False)
        axes.locator_params(axis="x", nbins=4)
        tables.append(table.reset_index(names="class").assign(column=name))
    add_legend(figure, {name: to_swatch_style(style) for name, style in styles.items()})
    return Chart(
        file_stem,
        f"{caption} Each box shows the median and quartiles, and its line the 5th to 95th percentile.",
        figure,
        pd.concat(tables),
    )


def _plot_correlation(columns: pd.DataFrame) -> Iterator[Chart]:
    if columns.shape[1] < 2:
        return
    table = columns.corr()
    column_count = columns.shape[1]
    names = [f"{name} [{index}]" for index, name in enumerate(table, start=1)]
    figure, axes = plot_heatmap("Correlation", "", names, table.to_numpy(), 1, "Pearson's r", row_height=0.23)
    axes.set_xticks(range(column_count), map(str, range(1, column_count + 1)))
    data = table.stack().rename_axis(["column", "other"]).reset_index(name="r")
    caption = (
        f"Among the {column_count} columns and categories that differ most between the classes, "
        "over the rows that have both."
    )
    yield Chart("correlation", caption, figure, data)
