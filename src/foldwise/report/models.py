"""The comparison of models and resamplings."""

import pandas as pd

from foldwise.metrics.registry import get_metric
from foldwise.report.curves import plot_model_curves
from foldwise.report.figures.canvas import (
    ACCENT_COLOR,
    PUBLISHED_STYLE,
    SELECTED_STYLE,
    Chart,
    SectionItems,
    add_legend,
    create_row_axes,
    get_series_styles,
    set_log_scale,
    to_marker_style,
)
from foldwise.report.figures.plots import plot_forest
from foldwise.report.page import PUBLISHED_LABEL, Table, make_score_cell
from foldwise.report.results import (
    SCORE_COLUMNS,
    ExperimentRecord,
    Results,
    filter_rows,
    format_candidate_names,
)
from foldwise.report.score_tables import build_key_columns, build_score_table
from foldwise.report.summary import capitalize_first, get_difference_sign, get_metric_name

VERDICT_BY_SIGN = {1: "better", 0: "no clear difference", -1: "worse"}
MAX_PLOTTED_ROWS = 50
MAX_CANDIDATE_SETS = 4


def build_models_section(results: Results) -> SectionItems:
    yield (
        "Every candidate met the same held-out patients. The best of many scores is partly luck, so quote "
        "`selected`, which had to choose without seeing them."
    )
    metrics = filter_rows(results.get_table("metrics"), cohort="cv")
    if (metrics["protocol"] == "published").any():
        yield (
            f"Results marked {PUBLISHED_LABEL} follow a paper's own order of steps, in which held-out "
            "samples can help to build the model. They are no estimate for new patients."
        )
    by_candidate_set: dict[str, ExperimentRecord] = {}  # the first variant with each set of candidates
    for experiment in results.variants:
        by_candidate_set.setdefault(repr([experiment["models"], experiment["resamplings"]]), experiment)
    compared_experiments = [
        experiment
        for experiment in by_candidate_set.values()
        if experiment["main"] or len(experiment["models"]) * len(experiment["resamplings"]) > 1
    ]
    for experiment in compared_experiments[:MAX_CANDIDATE_SETS]:
        for label in results.classes:
            yield _plot_model_ranking(results, experiment["variant"], label)
            yield from _plot_ablation(results, experiment, label)
    for label in results.classes:
        yield from plot_model_curves(results, [results.main_experiment], label)
    yield _plot_times(results)
    if results.data.is_cross_platform:
        yield (
            "With several cohorts, `selected` is the portable model. The candidates have the weights below "
            "beside it."
        )
    yield _build_selection_table(results)
    yield build_score_table("Every metric of every model, with 95% intervals.", metrics)
    yield _build_comparison_table(results)


def _plot_model_ranking(results: Results, variant: str, label: str) -> Chart:
    rows = filter_rows(
        results.get_table("metrics"),
        cohort="cv",
        variant=variant,
        label=label,
        metric=results.metric,
    )
    rows = rows.assign(
        row=format_candidate_names(rows),
        series=rows["protocol"].map({"leak_free": "leak-free", "published": PUBLISHED_LABEL}),
    ).sort_values(["protocol", "value"], ascending=[True, get_metric(results.metric).sign < 0], kind="stable")
    baseline = filter_rows(rows, model="baseline", protocol="leak_free")["value"].iloc[0]
    rows = pd.concat(
        [filter_rows(rows, model="selected"), rows[~rows["model"].isin(["selected", "baseline"])]]
    )
    names = rows["row"].unique()
    data = rows.loc[rows["row"].isin(names[:MAX_PLOTTED_ROWS]), ["row", "series", *SCORE_COLUMNS]]
    figure = plot_forest(
        results.format_title("Score by model", label, variant),
        capitalize_first(get_metric_name(results.metric)),
        data,
        {"leak-free": SELECTED_STYLE | {"color": ACCENT_COLOR}, PUBLISHED_LABEL: PUBLISHED_STYLE},
        baseline=baseline,
    )
    figure.axes[0].get_yticklabels()[0].set_fontweight("bold")
    truncation_note = (
        f" These are the best {MAX_PLOTTED_ROWS} of {len(names)}." if len(names) > MAX_PLOTTED_ROWS else ""
    )
    return Chart("models", f"Held-out scores with 95% intervals.{truncation_note}", figure, data)


def _plot_ablation(results: Results, experiment: ExperimentRecord, label: str) -> SectionItems:
    """Plot score differences from the first model if the experiment reruns it under other names."""
    first, *others = experiment["models"]
    if all(entry["model"] != first["model"] for entry in others):
        return
    resampling = experiment["resamplings"][0]["method"]
    rows = filter_rows(
        results.get_table("comparisons"),
        cohort="cv",
        protocol="leak_free",
        variant=experiment["variant"],
        label=label,
        model=first["name"],
        resampling=resampling,
        other_resampling=resampling,
        metric=results.metric,
    )
    rows = rows[rows["other_model"].isin([entry["name"] for entry in others])]
    data = pd.DataFrame(
        {
            "row": rows["other_model"],
            "series": "difference",
            "value": -rows["difference"],
            "ci_low": -rows["ci_high"],
            "ci_high": -rows["ci_low"],
        }
    )
    figure = plot_forest(
        results.format_title(f"Difference from {first['name']}", label, experiment["variant"]),
        f"Difference in {get_metric_name(results.metric)}",
        data,
        {"difference": SELECTED_STYLE | {"color": ACCENT_COLOR}},
        **{"no difference": 0},
    )
    caption = (
        f"Each model's score less that of {first['name']}, on the same patients, with its 95% interval. "
        "An interval that crosses zero shows no clear gain or cost."
    )
    yield Chart("ablation", caption, figure, data)


def compute_median_times(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the median time of each stage over the folds, in milliseconds, grouped by `keys`."""
    groups = rows.assign(candidate=format_candidate_names(rows)).groupby(keys, sort=False)
    stages = ("tuning", "training", "prediction")
    return pd.DataFrame({stage: 1000 * groups[f"{stage}_seconds"].median() for stage in stages}).reset_index()


def _plot_times(results: Results) -> Chart:
    data = compute_median_times(results.get_main_rows("timings"), ["candidate"]).head(MAX_PLOTTED_ROWS)
    if not any(results.run_record["inner_folds"]):
        data = data.drop(columns="tuning")
    figure, axes = create_row_axes("Time by model", "CPU milliseconds in a fold", list(data["candidate"]))
    styles = {stage: to_marker_style(style) for stage, style in get_series_styles(data.columns[1:]).items()}
    for stage, style in styles.items():
        axes.plot(data[stage].clip(lower=0.001), range(len(data)), **style)
    set_log_scale(axes, "x")
    add_legend(figure, styles)
    caption = "The median over the folds. Preparing the features is not counted."
    return Chart("times", caption, figure, data)


def _build_selection_table(results: Results) -> Table:
    rows = results.get_main_rows("selection")
    rows = rows.assign(candidate=format_candidate_names(rows))
    final_selection = filter_rows(rows, fold=0).set_index("candidate")
    selection_frequency = (
        rows[rows["fold"] > 0].groupby("candidate")["weight"].agg(lambda weights: (weights > 0).mean())
    )
    columns = {
        "Candidate": final_selection.index,
        "Weight in the saved model": final_selection["weight"],
        "Share of folds that picked it": selection_frequency[final_selection.index],
        "Inner score": final_selection["score"],
        "Features": final_selection["n_features"].astype(int),
        "Setting": final_selection["setting"].replace("", "fixed"),
    }
    table = pd.DataFrame(columns).dropna(axis=1, how="all")
    return Table(
        "What `selected` chose. The features, setting and any inner score are those of the saved model.",
        table.sort_values(list(table.columns[1:3]), ascending=False, kind="stable"),
    )


def _build_comparison_table(results: Results) -> Table:
    """Compare against `selected` and the first model only, since the number of pairs is quadratic."""
    table = results.get_table("comparisons")
    first_candidates = pd.DataFrame(
        [
            (experiment["variant"], experiment["models"][0]["name"], experiment["resamplings"][0]["method"])
            for experiment in results.variants
        ],
        columns=["variant", "model", "resampling"],
    )
    table = filter_rows(table, cohort="cv", protocol="leak_free", metric=results.metric)
    table = pd.concat(
        [filter_rows(table, model="selected"), table.merge(first_candidates)], ignore_index=True
    )
    key_columns = build_key_columns(
        table.assign(model=format_candidate_names(table)), ["variant", "label", "model"]
    )
    columns = {
        "Against": format_candidate_names(table, "other_"),
        "Difference": [
            make_score_cell(*row) for row in table[["difference", *SCORE_COLUMNS[1:]]].itertuples(index=False)
        ],
        "Verdict": [
            VERDICT_BY_SIGN[get_difference_sign(results.metric, *row)]
            for row in table[list(SCORE_COLUMNS[1:])].itertuples(index=False)
        ],
        "Adjusted p": table["adj_p_value"],
        "McNemar's χ²": table["mcnemar"],
        "McNemar's adjusted p": table["adj_mcnemar_p_value"],
    }
    caption = (
        f"Paired, leak-free differences in {get_metric_name(results.metric)}, and McNemar's test. "
        "A verdict follows its pair's own interval. The p-values have Holm's correction, except for "
        "`selected` against the baseline, which is the one planned comparison."
    )
    return Table(caption, key_columns.assign(**columns), collapsed=True)
