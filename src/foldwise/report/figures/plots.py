"""Plot types that several sections use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from foldwise.core.arrays import Floats
from foldwise.report.figures.canvas import (
    ACCENT_COLOR,
    BASELINE_STYLE,
    FULL_WIDTH,
    LIGHT_GREY,
    Style,
    add_legend,
    create_axes,
    create_row_axes,
    to_line_style,
    to_marker_style,
    wrap_text,
)

MAX_VECTOR_POINTS = 600


def plot_forest(
    title: str, x_label: str, table: pd.DataFrame, styles: Mapping[str, Style], **reference_lines: float
) -> Figure:
    """Plot estimates with their intervals.

    Args:
        title: The figure's title.
        x_label: The label of the value axis.
        table: Columns `row`, `series`, `value`, `ci_low` and `ci_high`.
        styles: Style by series.
        **reference_lines: The x position of each vertical line, by legend label.
    """
    rows = pd.Index(table["row"].unique())
    styles = {name: style for name, style in styles.items() if (table["series"] == name).any()}
    table = pd.concat([table[table["series"] == name] for name in styles], ignore_index=True)
    by_row = table.groupby("row")["series"]
    series_counts = by_row.transform("size")
    y_positions = (
        rows.get_indexer(table["row"])
        + (by_row.cumcount() - (series_counts - 1) / 2) * 0.75 / series_counts.max()
    )
    figure, axes = create_row_axes(title, x_label, list(rows), row_height=0.12 + 0.09 * series_counts.max())
    for name, style in styles.items():
        series_rows = table[table["series"] == name]
        y = y_positions[series_rows.index]
        axes.hlines(y, series_rows["ci_low"], series_rows["ci_high"], color=style["color"], linewidth=1.1)
        axes.plot(series_rows["value"], y, **to_marker_style(style))
    if len(styles) > 1:
        for index in range(0, len(rows), 2):
            axes.axhspan(index - 0.5, index + 0.5, color="#f4f6f9", linewidth=0, zorder=0)
    legend_styles = {name: style | {"linestyle": "-"} for name, style in styles.items()}
    for name, value in reference_lines.items():
        legend_styles[name] = to_line_style(BASELINE_STYLE)
        axes.axvline(value, **to_line_style(BASELINE_STYLE))
        axes.update_datalim([(value, 0)])  # for a margin beside the line
        axes.autoscale(axis="x")
    if len(legend_styles) > 1:
        add_legend(figure, legend_styles)
    return figure


def plot_bars(
    title: str,
    x_label: str,
    names: Sequence[str],
    values: Any,
    colors: Any = ACCENT_COLOR,
    value_format: str = "",
) -> Figure:
    """Plot horizontal bars. If `value_format` is given, label each bar with its value."""
    figure, axes = create_row_axes(title, x_label, names)
    bar_container = axes.barh(range(len(names)), values, height=0.68, color=colors)
    if value_format:
        axes.bar_label(bar_container, fmt=value_format, padding=3, size=8)
        axes.margins(x=0.22)
        axes.locator_params(axis="x", nbins=4, integer=True)
    return figure


def plot_trend(
    title: str,
    x_label: str,
    y_label: str,
    table: pd.DataFrame,
    styles: Mapping[str, Style],
    interval_series: str = "",
) -> tuple[Figure, Axes]:
    """Plot `value` against `x` for each `series`, with a confidence band for `interval_series`."""
    figure, axes = create_axes(title, x_label, y_label, height=3.1)
    styles = {name: style for name, style in styles.items() if (table["series"] == name).any()}
    for name, style in styles.items():
        series_rows = table[table["series"] == name].sort_values("x")
        axes.plot(series_rows["x"], series_rows["value"], **style, zorder=3 if name == interval_series else 2)
        if name == interval_series:
            axes.fill_between(
                series_rows["x"],
                series_rows["ci_low"],
                series_rows["ci_high"],
                color=style["color"],
                alpha=0.1,
                linewidth=0,
            )
    axes.grid(axis="y")
    add_legend(figure, styles)
    return figure, axes


def plot_scatter(axes: Axes, points: Floats, names: Any, styles: Mapping[str, Style]) -> None:
    """Plot `points` by class, largest class first so that it does not cover the rare ones."""
    is_dense = len(points) > MAX_VECTOR_POINTS
    for name in sorted(styles, key=lambda name: -np.sum(names == name)):
        style: Style = to_marker_style(styles[name]) | {
            "markersize": 3 if is_dense else 5,
            "markeredgewidth": 0,
            "alpha": 0.8,
        }
        axes.plot(*points[np.asarray(names == name)].T, **style, rasterized=is_dense)


def plot_heatmap(
    title: str, x_label: str, names: Sequence[str], values: Floats, limit: float, unit: str, row_height: float
) -> tuple[Figure, Axes]:
    """Plot one row per name, from blue at `-limit` to red at `limit`, with missing values in grey."""
    figure, axes = create_row_axes(
        title, x_label, [wrap_text(name, 46, 1) for name in names], row_height, FULL_WIDTH, label_width=46
    )
    axes.grid(False)
    colormap = colormaps["RdBu_r"].with_extremes(bad=LIGHT_GREY)
    image = axes.imshow(values, colormap, vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(length=0)
    colorbar = figure.colorbar(image, label=unit, ticks=[-limit, 0, limit], shrink=0.5, aspect=14, pad=0.02)
    colorbar.outline.set_visible(False)
    return figure, axes
