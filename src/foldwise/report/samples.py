"""The data section: sample flow, class counts and quality control."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd
from scipy.sparse.linalg import svds

from foldwise.core.arrays import Floats
from foldwise.core.moments import select_even_indices
from foldwise.core.text import normalize_value
from foldwise.data.rare_values import POOLED_LEVEL
from foldwise.report.columns import build_exploration_blocks
from foldwise.report.figures.canvas import (
    Chart,
    SectionItems,
    add_legend,
    create_axes,
    get_class_styles,
    get_series_styles,
    to_marker_style,
    to_swatch_style,
)
from foldwise.report.figures.flow import plot_sample_flow
from foldwise.report.figures.plots import plot_bars, plot_scatter
from foldwise.report.page import BulletList, Details, Table
from foldwise.report.results import Results
from foldwise.sources.names import make_unique
from foldwise.tsv import read_tsv

MAX_FEATURES = 2000
MAX_POINTS = 2000
MAX_BOXES = 200
MAX_BATCHES = 24


def build_data_section(results: Results) -> SectionItems:
    yield plot_sample_flow(results)
    yield _build_table_one(results)
    yield Details("How the data were read", [BulletList(results.run_record["notes"])])
    if results.run_record["kind"] == "table":
        yield Details(
            "The columns, by class", chain(_plot_class_counts(results), build_exploration_blocks(results))
        )
    else:
        yield Details(
            "Quality control",
            [
                *_plot_principal_components(results),
                _plot_distributions(results),
                *_plot_class_counts(results),
            ],
        )


def _plot_class_counts(results: Results) -> Iterator[Chart]:
    for label, names in results.classes.items():
        counts = results.true_classes[label].value_counts().reindex(names, fill_value=0)
        colors = [style["color"] for style in get_class_styles(results.classes, label).values()]
        yield Chart(
            "classes",
            "The samples in use.",
            plot_bars(
                results.format_title("Samples by class", label), "Samples", names, counts, colors, "{:,.0f}"
            ),
            pd.DataFrame({"class": names, "samples": counts}),
        )


def compute_principal_components(values: Floats) -> tuple[Floats, Floats]:
    """Compute the first two principal components of the most variable features.

    Args:
        values: Array of shape (n_samples, n_features), with NaN for missing values.

    Returns:
        The scores, of shape (n_samples, 2), and the explained variance ratios, of shape (2,).
    """
    weighted_variances = np.concatenate(
        [
            (pd.DataFrame(block).var() * (~np.isnan(block)).sum(axis=0)).fillna(0)
            for block in np.array_split(values, 1 + values.size // 10**6, axis=1)
        ]
    )
    top_features = pd.DataFrame(values[:, np.argsort(-weighted_variances, kind="stable")[:MAX_FEATURES]])
    centred = (top_features - top_features.mean()).fillna(0).to_numpy()
    left_vectors, singular_values, _ = svds(centred, k=2, rng=0)
    order = np.argsort(-singular_values)
    return (left_vectors * singular_values)[:, order], singular_values[order] ** 2 / (centred**2).sum()


def _plot_principal_components(results: Results) -> Iterator[Chart]:
    cohort = results.normalized_cohort
    batch = results.data.batch
    rows = select_even_indices(len(cohort.values), MAX_POINTS)
    values = cohort.values if len(rows) == len(cohort.values) else cohort.values[rows]
    if values.shape[1] < 3 or not (np.nan_to_num(values[1:] - values[:1]) != 0).any():
        return
    points, variance_ratios = compute_principal_components(values)
    groupings = {
        label: (results.true_classes[label], get_class_styles(results.classes, label))
        for label in results.classes
    }
    if results.data.sample_cohorts is not None:
        groupings["cohort"] = (
            results.data.sample_cohorts,
            get_series_styles(list(results.data.sample_cohorts.unique())),
        )
    if batch is not None:
        batch = batch.mask(
            ~batch.map(normalize_value).isin(results.data.confounder_encoders[0].levels), POOLED_LEVEL
        )
    if batch is not None and batch.nunique() <= MAX_BATCHES:
        groupings["batch, before correction"] = (batch, get_series_styles(sorted(batch.unique())))
    for title, (names, styles) in groupings.items():
        names = names.to_numpy()[rows]
        figure, axes = create_axes(
            f"PCA by {title}", f"PC1 ({variance_ratios[0]:.0%})", f"PC2 ({variance_ratios[1]:.0%})"
        )
        plot_scatter(axes, points, names, styles)
        add_legend(figure, {name: to_marker_style(style) for name, style in styles.items()})
        data = pd.DataFrame(
            {"sample": cohort.samples.index[rows], "colour": names, "pc1": points[:, 0], "pc2": points[:, 1]}
        )
        caption = (
            f"Principal components of {len(rows):,} samples, from the "
            f"{min(values.shape[1], MAX_FEATURES):,} most variable features. Labels only colour them."
        )
        yield Chart("pca", caption, figure, data)


def _plot_distributions(results: Results) -> Chart:
    cohort = results.normalized_cohort
    label = next(iter(results.classes))
    rows = results.select_rows_by_class(MAX_BOXES)
    quantiles = pd.DataFrame(
        [pd.Series(cohort.values[row]).quantile([0.05, 0.25, 0.5, 0.75, 0.95]).to_numpy() for row in rows],
        columns=["q05", "q25", "median", "q75", "q95"],
    )
    names = results.true_classes[label].to_numpy()[rows]
    styles = get_class_styles(results.classes, label)
    unit = "log2 counts per million" if results.run_record["kind"] == "counts" else "Value (log scale)"
    unit = "Value, standardised in its cohort" if results.data.is_cross_platform else unit
    figure, axes = create_axes("Values by sample", "Samples", unit)
    x = np.arange(len(rows))
    colors = [styles[name]["color"] for name in names]
    box_width = min(220 / len(rows), 9)
    axes.vlines(x, quantiles["q05"], quantiles["q95"], colors, linewidth=min(box_width / 3, 0.8))
    axes.vlines(x, quantiles["q25"], quantiles["q75"], colors, linewidth=box_width)
    axes.plot(x, quantiles["median"], "_", color="white", markersize=box_width, markeredgewidth=1.2)
    axes.set_xticks([])
    add_legend(figure, {name: to_swatch_style(style) for name, style in styles.items()})
    caption = (
        f"The median, quartiles and 5th to 95th percentile of {len(rows):,} samples. "
        "Well-normalised samples line up."
    )
    return Chart(
        "distributions",
        caption,
        figure,
        quantiles.assign(sample=cohort.samples.index[rows], **{"class": names}),
    )


def _build_table_one(results: Results) -> Table:
    table = read_tsv(results.directory / "table_1.tsv")
    return Table(
        "The patients, by class.",
        table.set_axis(
            make_unique(["Characteristic", "Shown as", *next(iter(results.classes.values()))]), axis=1
        ),
    )
