"""Differential expression: volcano and MD plots, a heat map and a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from foldwise.report.figures.canvas import (
    GREY,
    LIGHT_GREY,
    TEXT_COLOR,
    Chart,
    SectionItems,
    Style,
    add_legend,
    create_axes,
    get_class_styles,
    to_marker_style,
    to_swatch_style,
    wrap_text,
)
from foldwise.report.figures.plots import MAX_VECTOR_POINTS, plot_heatmap
from foldwise.report.page import MAX_ROWS, Details, Table
from foldwise.report.results import Results, normalize_tsv_text
from foldwise.report.signature import format_feature_names, format_missing_symbols_note
from foldwise.report.summary import join_words

FDR_THRESHOLD = 0.05
MAX_CONTRASTS = 9
MAX_ANNOTATIONS = 6
MAX_HEATMAP_FEATURES = 36
MAX_HEATMAP_SAMPLES = 400


def build_differential_section(results: Results) -> SectionItems:
    table = results.get_table("differential_expression")
    if table.empty:
        return
    scope = (
        "within each cohort, joined by a meta-analysis"
        if results.data.is_cross_platform
        else "on all samples"
    )
    yield (
        f"Which genes differ between the classes, by limma's moderated t-tests {scope}. The adjusted p is "
        "the false discovery rate. These tests only describe the data: the model chose its features "
        "without the test patients."
    )
    if note := format_missing_symbols_note(results):
        yield note
    if terms := results.adjustment_terms:
        yield f"The tests are adjusted for {join_words(terms)}."
    if results.run_record["patients"] < results.run_record["samples"]:
        yield "A patient's samples of one class were averaged, and any in several classes treated as a block."
    contrasts = table.groupby("contrast", sort=False)
    is_significant = table["adj_p_value"] < FDR_THRESHOLD
    counts = (
        pd.DataFrame(
            {
                "Tested": table["p_value"].notna(),
                "Up": is_significant & (table["log_fc"] > 0),
                "Down": is_significant & (table["log_fc"] < 0),
            }
        )
        .groupby(table["contrast"], sort=False)
        .sum()
    )
    truncation_note = (
        f" The first {MAX_CONTRASTS} contrasts are drawn." if len(counts) > MAX_CONTRASTS else ""
    )
    yield Table(
        f"Features with an adjusted p below {FDR_THRESHOLD}. Up means higher in the class that is named "
        f"first.{truncation_note}",
        counts.reset_index(names="Contrast"),
    )

    styles = get_class_styles(results.classes, next(iter(results.classes)))
    classes_by_contrast = {
        f"{case} vs {other}": (case, other) for case in styles for other in [*styles, "rest"]
    }
    ranked = table.iloc[np.argsort(contrasts.cumcount().to_numpy(), kind="stable")]
    yield _build_test_table(results, ranked, classes_by_contrast)
    charts = [
        chart
        for name in counts.index[:MAX_CONTRASTS]
        for chart in _plot_contrast(
            name,
            contrasts.get_group(name).dropna(subset=["log_fc", "p_value"]),
            classes_by_contrast[name],
            styles,
        )
    ]
    heat_map = _plot_top_features(results, ranked.drop_duplicates("feature").head(MAX_HEATMAP_FEATURES))
    yield Details("Volcano plots, MD plots and a heat map", [*charts, heat_map])


def _build_test_table(
    results: Results, ranked: pd.DataFrame, classes_by_contrast: dict[str, tuple[str, str]]
) -> Table:
    cases = ranked["contrast"].map({name: case for name, (case, _) in classes_by_contrast.items()})
    directions = pd.Series(np.where(ranked["log_fc"] > 0, "up in ", "down in "), ranked.index, str)
    columns = {
        "Feature": format_feature_names(ranked),
        "Contrast": ranked["contrast"],
        "Direction": (directions + cases).where(ranked["log_fc"].notna(), ""),
        "log2 fold change": ranked["log_fc"],
        "Average": ranked["average"],
        "p": ranked["p_value"],
        "Adjusted p": ranked["adj_p_value"],
    }
    case, other = classes_by_contrast[ranked["contrast"].iloc[0]]
    caption = (
        f"The tests, the strongest first. A positive fold change in {case} vs {other} means higher in "
        f"{case}, and likewise for any other contrast."
    )
    omission_note = (
        "differential_expression.tsv has every test."
        if len(ranked) > MAX_ROWS
        else "Genes that were too faint to test are not listed."
    )
    contrasts = f"The contrasts are {join_words(ranked['contrast'].unique()[:MAX_CONTRASTS])}."
    return Table(
        caption,
        pd.DataFrame(columns).astype({"Direction": str}),
        no_match_hint=f"{format_missing_symbols_note(results) or omission_note} {contrasts}",
    )


def _plot_contrast(
    name: str, rows: pd.DataFrame, class_pair: tuple[str, str], styles: dict[str, Style]
) -> Iterator[Chart]:
    is_significant = rows["adj_p_value"] < FDR_THRESHOLD
    is_up = rows["log_fc"] > 0
    rows = rows.assign(evidence=-np.log10(rows["p_value"].clip(lower=1e-300)))
    groups = {"not significant": (~is_significant, {"color": LIGHT_GREY, "marker": "o"})}
    for class_name, mask in zip(class_pair, (is_significant & is_up, is_significant & ~is_up), strict=True):
        groups[f"higher in {class_name}"] = (mask, styles.get(class_name, {"color": GREY, "marker": "o"}))
    axis_labels = {"log_fc": "log2 fold change", "evidence": "-log10 p", "average": "Average log2 value"}
    for file_stem, title, x, y, caption in (
        ("volcano", "Volcano", "log_fc", "evidence", "Each feature's evidence against its fold change."),
        ("md", "MD plot", "average", "log_fc", "Each feature's fold change against its average."),
    ):
        figure, axes = create_axes(f"{title}, {name}", axis_labels[x], axis_labels[y], height=3.1)
        for mask, style in groups.values():
            points = rows[x][mask], rows[y][mask]
            is_dense = mask.sum() > MAX_VECTOR_POINTS / 3
            axes.plot(
                *points,
                **to_marker_style(style),
                markersize=2.6 if is_dense else 3.6,
                markeredgewidth=0,
                rasterized=is_dense,
            )
        if file_stem == "volcano":
            _annotate_top_features(axes, rows[is_significant].head(5 * MAX_ANNOTATIONS))
        add_legend(figure, {key: to_marker_style(style) for key, (_, style) in groups.items()})
        data = rows[["feature", *dict.fromkeys([x, "log_fc", "p_value", "adj_p_value"])]]
        yield Chart(file_stem, f"{caption} Colour marks an adjusted p below {FDR_THRESHOLD}.", figure, data)


def _annotate_top_features(axes: Axes, rows: pd.DataFrame) -> None:
    """Label the most significant features towards the centre, skipping labels that would overlap."""
    axes.margins(y=0.08)
    (x_min, x_max) = axes.get_xlim()
    (y_min, y_max) = axes.get_ylim()
    heights: list[float] = []
    for row in rows.itertuples():
        if len(heights) < MAX_ANNOTATIONS and all(
            abs(row.evidence - height) > 0.055 * (y_max - y_min) for height in heights
        ):
            heights.append(row.evidence)
            direction = -1 if row.log_fc > (x_min + x_max) / 2 else 1
            axes.annotate(
                wrap_text(row.symbol or row.feature, 18, 1),
                (row.log_fc, row.evidence),
                (3 * direction, 0),
                textcoords="offset points",
                ha="left" if direction > 0 else "right",
                va="center",
                size=7,
                color=TEXT_COLOR,
                bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
                in_layout=False,
            )


def _plot_top_features(results: Results, top: pd.DataFrame) -> Chart:
    cohort = results.normalized_cohort
    label = next(iter(results.classes))
    rows = results.select_rows_by_class(MAX_HEATMAP_SAMPLES)
    styles = get_class_styles(results.classes, label)
    positions = {normalize_tsv_text(feature): index for index, feature in enumerate(cohort.features)}
    values = pd.DataFrame(cohort.values[np.ix_(rows, top["feature"].map(positions))])
    scores = (values - values.mean()) / values.std()
    truth = results.true_classes[label].to_numpy()[rows]
    order = np.argsort(
        scores.groupby(truth, sort=False).mean().fillna(0).to_numpy().argmax(axis=0), kind="stable"
    )
    scores = scores.set_axis(top["feature"], axis=1).iloc[:, order]
    names = list(format_feature_names(top).iloc[order])
    figure, axes = plot_heatmap(
        "The strongest features",
        "Samples",
        names,
        scores.to_numpy().T,
        3,
        "Standard deviations",
        row_height=0.15,
    )
    for name, style in styles.items():
        if (members := np.flatnonzero(truth == name)).size:
            axes.barh(-1.4, len(members), 1, members[0] - 0.5, color=style["color"])
    axes.set(xticks=[], ylim=(len(top) - 0.5, -2))
    add_legend(figure, {name: to_swatch_style(style) for name, style in styles.items()})
    data = scores.set_axis(cohort.samples.index[rows]).stack().rename_axis(["sample", "feature"])
    caption = (
        f"Standardised values in {len(rows):,} samples, with the classes along the top. The features were "
        "picked on these very samples, so even noise would show a pattern here."
    )
    return Chart("heat-map", caption, figure, data.reset_index(name="z"))
