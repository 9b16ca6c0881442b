import csv
import shutil
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from docutils.core import publish_doctree
from PIL import Image
from report.pages import get_text, parse_page, read_figure_data
from report.studies import SPECIAL_NAMES

from foldwise.report.results import NUMERIC_COLUMNS, Results, filter_rows
from foldwise.report.study_page import FigureWriter
from foldwise.tsv import FORMULA_PATTERN, read_tsv


def test_roc_marks_operating_point_in_every_cohort(build_study):
    study_directory = build_study("two_classes")
    for name, cohort in (("roc", "cv"), ("cohort-roc", "elsewhere")):
        rows = filter_rows(
            Results(study_directory).get_table("metrics"),
            cohort=cohort,
            protocol="leak_free",
            variant="",
            model="selected",
        )
        scores = rows.set_index("metric")["value"]
        plotted = read_figure_data(study_directory, name, "point_x", "point_y", "area").iloc[0]
        assert [1 - plotted.point_x, plotted.point_y, plotted.area] == pytest.approx(
            list(scores[["specificity", "sensitivity", "auc"]])
        )
    assert (study_directory / "figures/cohort-calibration.svg").exists()


def test_importance_chart_and_signature_table_have_same_order(build_study):
    study_directory = build_study("two_classes")
    table_features = [row.td.text for row in parse_page(study_directory).select("#signature tbody tr")]
    assert table_features[:10] == list(read_figure_data(study_directory, "importance")["feature"][:10])


def test_panel_gene_figure_matches_formula(build_study):
    study_directory = build_study("two_classes")
    assert set(read_figure_data(study_directory, "panel-genes")["column"]) == set(
        read_tsv(study_directory / "formula.tsv")["term"]
    ) - {"intercept", "cut_off"}


def test_figure_formats_exports_pdf_and_300_dpi_png(build_study):
    figures = build_study("nine_classes") / "figures"
    assert {file.stem for file in figures.glob("*.svg")} == {file.stem for file in figures.glob("*.pdf")}
    with Image.open(figures / "roc.png") as image:
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1)
    assert not list(build_study("two_classes").glob("figures/*.p*"))


def test_every_figure_is_saved_with_data_and_caption(study_directory):
    figures = parse_page(study_directory).select("figure")
    assert len(figures) == len(list(study_directory.glob("figures/*.svg")))
    for figure in figures:
        file = study_directory / "figures" / figure.select_one(".file").extract()["download"]
        assert b64decode(figure.img["src"].partition(",")[2]) == file.read_bytes()
        assert len(read_tsv(file.with_suffix(".tsv")))
        caption = publish_doctree(file.with_suffix(".rst").read_text(encoding="utf-8"))
        assert caption.astext() == get_text(figure.figcaption)


def test_figure_files_have_safe_names_and_no_spreadsheet_formulas(study_directory):
    for file in (study_directory / "figures").iterdir():
        assert file.stem.replace("-", "").isalnum()
        assert file.stem.isascii()
        if file.suffix == ".tsv":
            with file.open(encoding="utf-8") as stream:
                cells = {cell for row in csv.reader(stream, delimiter="\t") for cell in row}
            formulas = [cell for cell in cells if cell[:1] != "'" and FORMULA_PATTERN.match(cell)]
            pd.to_numeric(formulas)  # raises unless they are all numbers, such as -1e-9


def test_class_color_is_consistent_across_figures(build_study):
    for name in ("classes", "pca", "distributions", "volcano", "heat-map"):
        svg = (build_study("two_classes") / "figures" / f"{name}.svg").read_text()
        assert "#0072b2" in svg
        assert "#d55e00" in svg
    calibration = (
        build_study("two_classes") / "figures" / "calibration.svg"
    ).read_text()  # the second class alone
    assert "#d55e00" in calibration
    assert "#0072b2" not in calibration


def test_figure_data_matches_metrics(build_study):
    study_directory = build_study("two_classes")
    scores = Results(study_directory).get_main_rows("metrics", model="selected").set_index("metric")["value"]
    for name, metric in (("model-roc", "auc"), ("precision-recall", "pr_auc")):
        areas = filter_rows(read_figure_data(study_directory, name, "area"), series="selected")["area"]
        assert areas.iloc[0] == pytest.approx(scores[metric])
    cells = read_figure_data(study_directory, "confusion", "share")
    assert cells["samples"].sum() == pytest.approx(46)
    assert filter_rows(cells, truth=SPECIAL_NAMES[2], predicted=SPECIAL_NAMES[2])[
        "share"
    ].item() == pytest.approx(scores["sensitivity"])


def test_sweep_figure_matches_metrics(build_study):
    study_directory = build_study("swept")
    metrics = filter_rows(
        read_tsv(study_directory / "metrics.tsv", NUMERIC_COLUMNS), metric="balanced_accuracy"
    )
    scores = metrics.set_index(["variant", "model"])["value"]
    plotted = read_figure_data(study_directory, "sweep-balanced-accuracy", "x").set_index(["x", "series"])[
        "value"
    ]
    for size in (60, 120):
        assert plotted[size, "blunt"] == scores[f"sizes, sample_size={size}", "blunt"]


def test_ablation_figure_matches_metrics(build_study):
    study_directory = build_study("swept")
    metrics = filter_rows(
        read_tsv(study_directory / "metrics.tsv", NUMERIC_COLUMNS), metric="balanced_accuracy"
    )
    scores = metrics.set_index(["variant", "model"])["value"]
    (difference,) = read_figure_data(study_directory, "ablation").itertuples()
    assert difference.value == pytest.approx(scores["=whole", "blunt"] - scores["=whole", "logistic"])
    assert difference.ci_low < difference.value < difference.ci_high


def test_sweep_and_search_figures_are_written(build_study):
    study_directory = build_study("swept")
    names = {file.stem for file in study_directory.glob("figures/*.svg")}
    assert names >= {
        "sweep-mcnemar",
        "sweep-prediction-time",
        "model-roc-2",
        "feature-search",
        "parameter-search",
    }


def test_exploratory_figures_match_input_table(build_study):
    study_directory = build_study("nine_classes")
    cohort = Results(study_directory).data.cohort
    values = pd.DataFrame(cohort.values, columns=cohort.features)
    missing = read_figure_data(study_directory, "missing", "missing_share").set_index("column")[
        "missing_share"
    ]
    assert np.allclose(missing, values.isna().mean()[missing.index])
    first_feature, second_feature = cohort.features[:2]
    plotted = filter_rows(
        read_figure_data(study_directory, "correlation", "r"), column=first_feature, other=second_feature
    )["r"].item()
    assert plotted == pytest.approx(values[first_feature].corr(values[second_feature]))
    medians = read_figure_data(study_directory, "numbers", "median").set_index(["column", "class"])["median"]
    assert medians[first_feature].idxmax() == SPECIAL_NAMES[0]


def test_rerun_removes_generated_exports_and_keeps_user_files(build_study, tmp_path):
    figures = shutil.copytree(build_study("nine_classes") / "figures", tmp_path / "figures")
    (figures / "roc.pdf").write_text("Converted by the user.")
    FigureWriter(figures, False, ())
    assert [file.name for file in figures.iterdir()] == ["roc.pdf"]
