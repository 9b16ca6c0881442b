"""The sections on diagnostic use (cut-off, formula, comparisons, subgroups) and on pathways."""

import numpy as np
import pandas as pd

from foldwise.metrics.diagnostic import compute_net_benefit
from foldwise.metrics.registry import get_metric, list_report_metrics
from foldwise.report.columns import plot_boxes
from foldwise.report.figures.canvas import (
    ACCENT_COLOR,
    BASELINE_STYLE,
    GREY,
    SELECTED_STYLE,
    Chart,
    SectionItems,
    add_legend,
    create_axes,
    to_line_style,
)
from foldwise.report.figures.plots import plot_forest
from foldwise.report.page import BulletList, Cell, Heading, Table, make_score_cell
from foldwise.report.results import SCORE_COLUMNS, Results, filter_rows, normalize_tsv_text
from foldwise.report.score_tables import add_score_cells
from foldwise.report.summary import (
    CLINICAL_METRICS,
    capitalize_first,
    format_count,
    get_metric_name,
    join_words,
)

THRESHOLDS = np.arange(1, 96) / 100
MAX_GENE_SETS = 15
MAX_GENES = 12


def build_diagnostic_section(results: Results) -> SectionItems:
    if len(results.classes) == 1:
        yield BulletList(results.run_record["test"])
        (label,) = results.classes
        formulas = results.manifest["models"][1:]
        if label in results.positive_classes:
            yield _build_diagnostic_table(results)
            yield _plot_decision_curve(results, label)
        if formulas:
            yield _build_formula_comparison(results, formulas)
        yield from _describe_formula(results)
        yield from _describe_signatures(results)
    yield from _describe_misclassifications(results)


def _build_diagnostic_table(results: Results) -> Table:
    cells = add_score_cells(results.get_main_rows("metrics", model="selected")).set_index("metric")["cell"]
    names = [metric.name for metric in list_report_metrics(is_diagnostic=True) if metric.name in cells]
    prevalence = results.config.get("prevalence")
    prevalence_text = (
        f"a prevalence of {100 * prevalence:g}%" if prevalence else "this study's proportion of cases"
    )
    columns = {
        "Measure": [
            Cell(capitalize_first(get_metric_name(name)), get_metric(name).explanation) for name in names
        ],
        "The model": cells[names].to_list(),
    }
    return Table(
        f"What a result means, with 95% intervals. PPV and NPV hold at {prevalence_text}.",
        pd.DataFrame(columns),
    )


def _plot_decision_curve(results: Results, label: str) -> Chart:
    positive = results.positive_classes[label]
    prevalence = results.config.get("prevalence")
    styles = {
        "selected": to_line_style(SELECTED_STYLE),
        "panel": to_line_style(SELECTED_STYLE) | {"color": ACCENT_COLOR},
    }
    styles |= {
        "clinical": to_line_style(SELECTED_STYLE) | {"color": "#d55e00"},
        "combined": to_line_style(SELECTED_STYLE) | {"color": "#009e73"},
    }
    predictions = results.read_leak_free_rows(
        "predictions", cohort=["cv"], variant=[results.main_experiment["variant"]], model=list(styles)
    )
    treat_all = filter_rows(predictions, model="selected").assign(model="treat all", **{f"p_{positive}": 1.0})
    curves = {
        name: compute_net_benefit(
            (rows["truth"] == positive).to_numpy(),
            rows[f"p_{positive}"].to_numpy(),
            rows["weight"].to_numpy(),
            THRESHOLDS,
            prevalence,
        )
        for name, rows in pd.concat([predictions, treat_all]).groupby("model", sort=False)
    } | {"treat none": np.zeros_like(THRESHOLDS)}
    styles |= {
        "treat all": to_line_style(SELECTED_STYLE) | {"color": GREY, "linewidth": 1},
        "treat none": to_line_style(BASELINE_STYLE),
    }
    figure, axes = create_axes("Decision curve", "Threshold risk for treating", "Net benefit", height=3.1)
    for name, values in curves.items():
        axes.plot(THRESHOLDS, values, **styles[name])
    max_benefit = max(values.max() for values in curves.values()) + 1e-3
    axes.set(xlim=(0, 1), ylim=(-0.15 * max_benefit, 1.08 * max_benefit))
    add_legend(figure, {name: styles[name] for name in curves})
    caption = (
        "Net benefit is the true positives for each patient tested, less a weighted count of false "
        "positives. A model is of use where its line is above both treating all and treating none."
    )
    if prevalence:
        caption += " The risks were moved to the given prevalence."
    return Chart("decision-curve", caption, figure, pd.DataFrame({"threshold": THRESHOLDS} | curves))


def _build_formula_comparison(results: Results, formulas: list[str]) -> Table:
    rows = results.get_main_rows("metrics")
    cells = add_score_cells(rows[rows["model"].isin(["selected", *formulas])]).pivot(
        index="model", columns="metric", values="cell"
    )
    cells = cells.loc[
        [name for name in ("selected", *formulas) if name in cells.index],
        [*dict.fromkeys([results.metric, *CLINICAL_METRICS])],
    ]
    pairs = results.get_main_rows("comparisons", model="selected", metric="auc").set_index("other_model")
    gains = {
        name: make_score_cell(-row.difference, -row.ci_high, -row.ci_low) for name, row in pairs.iterrows()
    }
    table = cells.rename(columns=lambda name: capitalize_first(get_metric_name(name))).assign(
        **{"AUC against the full model": [gains.get(name, "") for name in cells.index]}
    )
    return Table(
        "Simpler models beside the full one (`selected`), on the same held-out patients, with 95% intervals.",
        table.reset_index(names="Model"),
    )


def _describe_formula(results: Results) -> SectionItems:
    table = results.get_table("formula")
    if table.empty:
        return
    yield Heading("The formula")
    terms = table[~table["term"].isin(["intercept", "cut_off"])]
    zero_replacement = results.manifest["zero_entered_as"]
    constants = table.drop(terms.index).pivot(index="class", columns="term", values="weight")
    if zero_replacement is None:
        instructions = (
            "Multiply each value, as typed, by its weight. A term with `=` counts 1 if it is true, "
            "and else 0."
        )
    else:
        value = (
            "value"
            if results.data.scale == "as_is" and results.run_record["kind"] != "counts"
            else "log2 value"
        )
        requirement = (
            "The sample must be measured as the training samples were, since its overall level counts."
            if results.data.cleaning.normalise is False
            else "The weights sum to zero, so the sample needs no normalising and no other gene."
        )
        instructions = (
            f"Multiply each gene's {value} by its weight. {requirement} "
            f"Enter a zero as {zero_replacement:g}, before the logarithm. "
            "For qPCR, enter minus Ct, and find a cut-off for that assay."
        )
    if len(constants) == 1:
        (name, (cut_off, intercept)), *_ = constants.iterrows()
        yield (
            f"{instructions} Add these up, and add {intercept:.10g}. A sum above {cut_off:.10g} means {name}."
        )
    else:
        offsets = join_words(
            f"{row.intercept - row.cut_off:.10g} for {name}" for name, row in constants.iterrows()
        )
        yield (
            f"{instructions} Add these up for each class, and add {offsets}. The highest sum gives the class."
        )
    names = terms["term"].where(terms["symbol"] == "", terms["symbol"] + " (" + terms["term"] + ")")
    weights = terms.assign(
        Term=names, cell=[Cell(f"{weight:.10g}", sort_value=weight) for weight in terms["weight"]]
    )
    weights = weights.pivot(index="Term", columns="class", values="cell").loc[names.unique()]
    yield Table(
        "The model `panel`, fitted on all samples. Its score above comes from choosing it anew in each fold.",
        weights.add_prefix("Weight for ").reset_index(),
    )
    if results.run_record["kind"] != "table":
        yield _plot_panel_genes(results, names.groupby(terms["term"], sort=False).first().head(MAX_GENES))


def _plot_panel_genes(results: Results, names: pd.Series) -> Chart:
    cohort = results.normalized_cohort
    label = next(iter(results.classes))
    columns = pd.Index(map(normalize_tsv_text, cohort.features)).get_indexer(names.index)
    caption = (
        "Their normalised values in all samples. The genes were chosen on these samples, so the classes "
        "will differ less in new ones."
    )
    values = pd.DataFrame(cohort.values[:, columns], columns=names.to_list())
    return plot_boxes(
        results,
        label,
        values,
        results.true_classes[label].to_numpy(),
        file_stem="panel-genes",
        title="The panel's genes",
        caption=caption,
    )


def _describe_signatures(results: Results) -> SectionItems:
    if len(table := results.get_table("signatures")):
        yield Heading("Published signatures")
        columns = {
            "Signature": table["signature"],
            "Genes found": [f"{row.found:.0f} of {row.genes:.0f}" for row in table.itertuples()],
            "Missing": table["missing"],
            "AUC": table["auc"],
            "Median AUC of random lists": table["random_auc"],
            "p": table["p_value"],
        }
        yield Table(
            "Each against 99 random lists of its size, by the mean AUC of one repeat's folds.",
            pd.DataFrame(columns),
        )


def _describe_misclassifications(results: Results) -> SectionItems:
    yield Heading("Whom it fails")
    hard_case_count = results.get_table("hard_cases")["sample"].nunique()
    text = f"The model misclassified {format_count(hard_case_count, 'sample')} in most repeats."
    if hard_case_count:
        text += (
            " `hard_cases.tsv` names them. Check their labels, but do not drop them for being hard: "
            "that inflates the score."
        )
    yield text
    table = results.get_table("subgroups")
    if table.empty:
        return
    table = table.assign(row=table["column"] + ": " + table["subgroup"], series="selected")
    for label, rows in table.groupby("label", sort=False):
        cells = add_score_cells(rows)
        cells["cell"] = cells["cell"].where(cells["note"] == "", cells["note"])
        pivoted = cells.pivot(index=["row", "patients"], columns="metric", values="cell").rename(
            columns=lambda name: capitalize_first(get_metric_name(name))
        )
        pivoted = pivoted.reset_index(names=["Subgroup", "Patients"]).astype({"Patients": int})
        yield Table(
            results.format_title("Held-out scores by subgroup", label) + ", with 95% intervals.",
            pivoted.fillna(""),
        )
        if len(
            data := filter_rows(rows, metric="balanced_accuracy")[["row", "series", *SCORE_COLUMNS]].dropna()
        ):
            figure = plot_forest(
                results.format_title("Score by subgroup", label),
                "Balanced accuracy",
                data,
                {"selected": SELECTED_STYLE},
            )
            yield Chart(
                "subgroups",
                "Where the intervals overlap much, the subgroups are not shown to differ.",
                figure,
                data,
            )


def build_pathways_section(results: Results) -> SectionItems:
    table = results.get_table("enrichment")
    if len(table):
        top = table.groupby("contrast", sort=False).head(MAX_GENE_SETS)
        names = {
            "contrast": "Contrast",
            "gene_set": "Gene set",
            "direction": "Direction",
            "p_value": "p",
            "adj_p_value": "Adjusted p",
        }
        caption = (
            "limma's camera: the sets whose genes move more than the others. enrichment.tsv has all "
            f"{len(table):,}."
        )
        yield Table(caption, top[list(names)].rename(columns=names))
