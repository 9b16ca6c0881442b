import re
import shutil

import pandas as pd
import pytest
from report.pages import get_text, parse_page, read_figure_data, read_figure_texts
from report.studies import LABEL, SPECIAL_NAMES, write_results

from foldwise.report.results import NUMERIC_COLUMNS, Results, filter_rows
from foldwise.report.study_page import write_report
from foldwise.tsv import read_tsv, write_tsv


def test_header_shows_cross_validated_and_external_scores(build_study):
    study_directory = build_study("two_classes")
    rows = filter_rows(
        read_tsv(study_directory / "metrics.tsv", NUMERIC_COLUMNS),
        metric="balanced_accuracy",
        protocol="leak_free",
    )
    cards = parse_page(study_directory).select(".card")
    for card, cohort in zip(cards, ["cv", "elsewhere"], strict=False):
        score, baseline = (
            filter_rows(rows, cohort=cohort, variant="", model=model).iloc[0]
            for model in ("selected", "baseline")
        )
        assert f"{score.value:.3f} 95% interval {score.ci_low:.3f} to {score.ci_high:.3f}" in get_text(card)
        assert f"baseline {baseline.value:.3f}" in get_text(card)
    assert f"they score {filter_rows(rows, variant='as_cohort').value.item():.3f}" in get_text(cards[1])


def test_header_shows_classes_patient_count_and_clinical_metrics(build_study):
    study_directory = build_study("two_classes")
    header = get_text(parse_page(study_directory).header)
    rows = Results(study_directory).get_main_rows("metrics", model="selected")
    assert f"Tells {SPECIAL_NAMES[2]} from {SPECIAL_NAMES[0]}" in header
    assert "Tested on all 46 patients" in header
    for row in rows[rows["metric"].isin(["sensitivity", "specificity", "auc"])].itertuples():
        assert f"{row.value:.2f} {row.ci_low:.2f} to {row.ci_high:.2f}" in header


def test_header_shows_holdout_patient_count(build_study):
    held_out = read_tsv(build_study("two_labels") / "predictions.tsv")
    tested_count = held_out[held_out["variant"] == held_out["variant"].iloc[0]]["sample"].nunique()
    assert f"Tested on {tested_count:,} of the" in get_text(parse_page(build_study("two_labels")).header)


def test_verdict_matches_signal_test_and_paired_comparison(study_directory):
    results = Results(study_directory)
    aucs = results.get_main_rows("metrics", model="selected", metric="auc")
    pairs = results.get_main_rows(
        "comparisons", model="selected", other_model="baseline", metric=results.metric
    )
    has_signal = aucs["signal_p_value"].to_numpy() < 0.05
    has_gain = ((pairs["adj_p_value"] < 0.05) & (pairs["difference"] > 0)).to_numpy()
    card = parse_page(study_directory).select_one(".card")
    assert [tag.text == "Signal found" for tag in card.select(".headline .tag")] == list(has_signal)
    assert ["it beats" in line.text for line in card.select(".cut-off")] == list(has_gain[has_signal])


def test_missing_symbols_note_appears_only_for_probe_ids(build_study):
    assert "have no gene symbols" in get_text(
        parse_page(build_study("two_classes")).find(id="differential-expression")
    )
    assert "have no gene symbols" not in get_text(parse_page(build_study("nine_classes")))


def test_inapplicable_sections_are_omitted(build_study):
    def get_section_ids(name):
        return {section["id"] for section in parse_page(build_study(name)).select("section")}

    assert get_section_ids("two_classes") - get_section_ids("nine_classes") >= {
        "differential-expression",
        "other-cohorts",
    }
    assert "variants" in get_section_ids("two_labels") - get_section_ids("two_classes")
    assert "tuning-and-training" not in get_section_ids("two_labels")


def test_internal_links_resolve(study_directory):
    document = parse_page(study_directory)
    assert all(document.find(id=link["href"][1:]) for link in document.select("main a[href], nav a, .card a"))


def test_disclaimer_appears_once(study_directory):
    document = parse_page(study_directory)
    assert get_text(document).count("not a diagnostic device") == 1


def test_special_names_are_escaped(build_study):
    study_directory = build_study("nine_classes")
    document = parse_page(study_directory)
    assert all(
        name in get_text(document) for name in [*SPECIAL_NAMES, LABEL, "<script>alert(1)</script> `as typed`"]
    )
    assert len(document.select("script")) == 1
    assert not document.select("[onerror], i")
    assert set(SPECIAL_NAMES[:5]) <= set(read_figure_texts(study_directory / "figures" / "calibration.svg"))
    assert set(read_figure_data(study_directory, "classes")["class"]) == set(SPECIAL_NAMES)


def test_published_protocol_rows_are_tagged(build_study):
    study_directory = build_study("two_classes")
    published = filter_rows(
        read_tsv(study_directory / "metrics.tsv"), protocol="published", metric="accuracy"
    )
    assert len(parse_page(study_directory).select("#models table .tag.leak")) == len(published) == 6
    assert "paper's order (leaks)" in read_figure_texts(study_directory / "figures" / "models.svg")


def test_only_simulated_data_is_labeled_simulated(build_study):
    study_directory = build_study("two_classes")
    assert "simulated" not in get_text(parse_page(study_directory))

    study_directory = build_study("two_labels")
    assert "These data are simulated" in get_text(parse_page(study_directory).header)
    for file in study_directory.glob("figures/*.svg"):
        assert any("(simulated)" in text for text in read_figure_texts(file))
        assert set(read_tsv(file.with_suffix(".tsv"))["data"]) == {"simulated"}


@pytest.mark.parametrize(
    ("name", "expected_phrases", "absent_phrases"),
    [
        (
            "two_classes",
            [
                "3-fold cross-validation, repeated 2 times",
                "on a log scale already",
                "limma's moderated F-test [2], adjusted for batch",
                "We excluded 2 of the 48 (2 excluded by name), which left 46",
                f"were 23 {SPECIAL_NAMES[0]} and 23 {SPECIAL_NAMES[2]}",
                "48 independent samples from matrix.csv",
                "logistic regression and naive Bayes",
                "with the moderated t-test of limma",
                "Ritchie ME",
                "tuned among top 5 and top 20",
                "without resampling and with up-sampling",
                "on 2 inner folds",
                "2 permutations",
                "(the portable model) answered for samples",
                "on all samples before the split",
                "SHA-256 of matrix.csv",
            ],
            ["hold-out", "Hand and Till", "simulated"],
        ),
        (
            "two_labels",
            [
                "simulated samples",
                "hold-out of 20%",
                "Nothing was tuned",
                "the F-test",
                "first of 2 variants",
                "The estimate rests on",
            ],
            ["limma", "inner folds", "published", "permutation"],
        ),
    ],
)
def test_methods_text_matches_config(build_study, name, expected_phrases, absent_phrases):
    text = get_text(parse_page(build_study(name)).find(id="methods"))
    assert [phrase for phrase in expected_phrases if phrase not in text] == []
    assert not re.search(
        r"\w_\w|`|\[@", " ".join(map(get_text, parse_page(build_study(name)).select("#methods > p")))
    )
    assert [phrase for phrase in absent_phrases if phrase in text] == []


def test_index_links_to_studies_and_ledger(build_study):
    build_study("nine_classes")
    index = parse_page(build_study("two_labels").parent, "index.html")
    links = {link["href"] for link in index.select("a[href]")}
    assert links >= {"nine_classes/report.html", "two_labels/report.html", "reproduction.html"}
    assert "simulated" in get_text(index.find(href="two_labels/report.html").parent)


@pytest.fixture(scope="module")
def rerendered_study(build_study, tmp_path_factory):
    """A study directory, a copy rendered with an added high-severity finding, and the copy's summary."""
    original = build_study("nine_classes")
    copy = shutil.copytree(
        original, tmp_path_factory.mktemp("rerendered") / "copy", ignore=shutil.ignore_patterns("figures")
    )
    finding = ["giveaway", "high", "stage", "It gives the label away. Add `drop: [stage]`."]
    write_tsv(pd.DataFrame([finding], columns=read_tsv(original / "audit.tsv").columns), copy / "audit.tsv")
    return original, copy, write_report(copy)


def test_summary_has_no_paper_unless_configured(rerendered_study):
    _, _, summary = rerendered_study
    assert not summary.has_paper


def test_high_severity_finding_appears_in_header(rerendered_study):
    original, copy, _ = rerendered_study
    assert "The scores may mislead" not in get_text(parse_page(original))
    assert "The scores may mislead" in get_text(parse_page(copy).header)
    assert "stage: It gives the label away. The whole audit" in get_text(parse_page(copy).header)
    assert parse_page(copy).select_one("#audit code").text == "drop: [stage]"


def test_figures_are_reproducible(rerendered_study):
    original, copy, _ = rerendered_study
    for file in (original / "figures").iterdir():
        assert file.read_bytes() == (copy / "figures" / file.name).read_bytes()


@pytest.mark.parametrize(("model", "expects_warning"), [("logistic", False), ("knn", True)])
def test_page_warns_if_model_contains_patient_data(tmp_path, model, expects_warning):
    config = {
        "label": "Genetic Disorder",
        "drop": "Disorder Subclass",
        "evaluation": {"holdout": 0.2, "inner_folds": 0},
    }
    write_results(tmp_path / "study", data={"simulated": "genomes"}, models=model, **config)
    assert ("holds patients' data" in (tmp_path / "study" / "report.html").read_text()) == expects_warning
