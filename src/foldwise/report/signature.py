"""The signature section: feature importance, and the score by number of features."""

import pandas as pd

from foldwise.report.figures.canvas import (
    ACCENT_COLOR,
    BASELINE_STYLE,
    SELECTED_STYLE,
    Chart,
    SectionItems,
    set_log_scale,
    to_line_style,
)
from foldwise.report.figures.plots import plot_bars, plot_trend
from foldwise.report.page import Table
from foldwise.report.results import SCORE_COLUMNS, Results, filter_rows
from foldwise.report.summary import capitalize_first, get_metric_name
from foldwise.sources.names import NUMBERED_ID_PATTERN

MAX_PLOTTED_FEATURES = 15


def format_feature_names(table: pd.DataFrame) -> pd.Series:
    """Return "symbol (id)" for each feature, or the id if it has no distinct symbol."""
    symbol = table["symbol"]
    feature = table["feature"]
    return feature.where((symbol == "") | (symbol == feature), symbol + " (" + feature + ")")


def format_missing_symbols_note(results: Results) -> str:
    """Return a note if most features are probe ids or numbers without gene symbols, else ""."""
    cohort = results.data.cohort
    has_numbered_ids = (
        sum(bool(NUMBERED_ID_PATTERN.fullmatch(name)) for name in cohort.features) > len(cohort.features) / 2
    )
    if cohort.kind == "table" or cohort.symbols or not has_numbered_ids:
        return ""
    return (
        "These data have no gene symbols, so only a feature's id can be looked up. To get symbols, give "
        "the platform's table, or any table of ids and symbols, as `annotation` under `data`."
    )


def build_signature_section(results: Results) -> SectionItems:
    table = results.get_table("signature").sort_values("importance", ascending=False, kind="stable")
    yield (
        "The features that the model relies on most. Importance is how much worse its predictions for "
        "held-out patients get when a feature takes random values. Correlated features stand in for each "
        "other, so a low importance does not rule one out."
    )
    if note := format_missing_symbols_note(results):
        yield note
    top = table.head(MAX_PLOTTED_FEATURES)
    names = list(format_feature_names(top))
    figure = plot_bars("Importance on held-out samples", "Rise in the Brier score", names, top["importance"])
    figure.axes[0].locator_params(axis="x", nbins=3)  # the numbers are long
    yield Chart(
        "importance", f"The {len(top)} most important features, as a mean over the folds.", figure, top
    )
    for score in results.get_scores():
        rows = filter_rows(results.get_table("panel"), label=score.label)
        if len(rows) > 1:
            panel = rows.assign(x=rows["n_features"], series="logistic panel")[
                ["series", "x", *SCORE_COLUMNS]
            ]
            reference_scores = {"selected": score.value, "baseline": score.baseline}
            data = pd.concat(
                [
                    panel,
                    *(
                        panel[["x"]].assign(series=name, value=value)
                        for name, value in reference_scores.items()
                    ),
                ]
            )
            figure, axes = plot_trend(
                results.format_title("Score by number of features", score.label),
                "Features",
                capitalize_first(get_metric_name(results.metric)),
                data,
                {
                    "logistic panel": SELECTED_STYLE | {"color": ACCENT_COLOR},
                    "selected": to_line_style(SELECTED_STYLE) | {"linewidth": 1},
                    "baseline": to_line_style(BASELINE_STYLE),
                },
                interval_series="logistic panel",
            )
            set_log_scale(axes, "x")
            axes.set_xticks(panel["x"])
            caption = (
                "An untuned logistic model on the first features of each training split's own ranking, "
                "with its 95% interval. Where it levels off, a smaller panel may do."
            )
            yield Chart("panel", caption, figure, data)
    columns = {
        "Feature": format_feature_names(table),
        "Direction": table["direction"],
        "Importance": table["importance"],
        "Proportion of folds": table["selection_frequency"],
    }
    caption = (
        "Every feature that some fold used, the most important first. The direction describes all samples."
    )
    yield Table(
        caption,
        pd.DataFrame(columns),
        no_match_hint=f"No fold used such a feature. {format_missing_symbols_note(results)}",
    )
