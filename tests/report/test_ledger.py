import json
from pathlib import Path

import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from foldwise.config.papers import load_papers
from foldwise.config.study import load_studies
from foldwise.core.errors import FoldwiseError
from foldwise.metrics.registry import METRICS
from foldwise.papers.ledger import MetricInterval, build_ledger, evaluate_claim, read_claims
from foldwise.report.ledger_page import write_ledger
from foldwise.tsv import read_tsv, write_tsv

CONFIG_DIRECTORY = Path(__file__).parents[2] / "config"
PAPER_STUDIES = yaml.safe_load((CONFIG_DIRECTORY / "papers.yaml").read_text())["studies"]
GEO_URL = "https://ftp.ncbi.nlm.nih.gov/geo/series/GSE20nnn/GSE20257/matrix/GSE20257_series_matrix.txt.gz"
SMOTE_LOGISTIC = ("models", "logistic", "smote_dmwr")


def write_finished_study(results_directory, config, scores=(), name="study", **origin):
    """Write a study's metrics.tsv and run.json, and return the study.

    Each item of `scores` is (protocol, variant, model, resampling, label, metric, value).
    """
    study = load_studies({"studies": {name: config}})[name]
    columns = ["protocol", "variant", "model", "resampling", "label", "metric", "value"]
    table = pd.DataFrame(scores, columns=columns).astype({"value": float}).assign(cohort="cv")
    table = table.assign(ci_low=table["value"] - 0.05, ci_high=table["value"] + 0.05)
    write_tsv(table, results_directory / name / "metrics.tsv")
    record = {"origin": {"source": "a file", "addresses": [GEO_URL]} | origin}
    (results_directory / name / "run.json").write_text(json.dumps(record))
    return study


def make_copd_scores(published=0.85, leak_free=0.6):
    return [
        ("published", *SMOTE_LOGISTIC, "title", "accuracy", published),
        ("leak_free", *SMOTE_LOGISTIC, "title", "accuracy", leak_free),
    ]


def get_claim_row(table, table_name, row, metric):
    (claim_row,) = table.query("table == @table_name and row == @row and metric == @metric").itertuples()
    return claim_row


def build_copd_row(*arguments):
    return get_claim_row(build_ledger(*arguments), "Table 2", "Multiclass LR + SMOTE", "accuracy")


@pytest.mark.parametrize(
    ("claimed", "metric", "published", "leak_free", "verdict"),
    [
        ("0.80", "accuracy", MetricInterval(0.5, 0.4, 0.6), MetricInterval(0.9, 0.85, 0.95), "holds"),
        ("0.80", "accuracy", MetricInterval(), MetricInterval(0.7, 0.6, 0.796), "not refuted"),
        ("0.80", "accuracy", MetricInterval(), MetricInterval(0.796, 0.7, 0.9), "holds"),
        ("0.800", "accuracy", MetricInterval(), MetricInterval(0.7, 0.6, 0.796), "does not hold"),
        ("0.80", "accuracy", MetricInterval(1, 0.99, 1), MetricInterval(0.7, 0.6, 0.794), "does not hold"),
        (
            "0.80",
            "accuracy",
            MetricInterval(0.84, 0.8, 0.9),
            MetricInterval(0.7, 0.6, 0.794),
            "holds only with the leak",
        ),
        ("0.80", "accuracy", MetricInterval(0.7, 0.6, 0.79), MetricInterval(0.7, 0.6, 0.79), "does not hold"),
        (
            "0.80",
            "accuracy",
            MetricInterval(0.71, 0.61, 0.8),
            MetricInterval(0.7, 0.6, 0.79),
            "does not hold",
        ),
        ("0.16", "hamming_loss", MetricInterval(), MetricInterval(0.1, 0.09, 0.11), "holds"),
        (
            "0.16",
            "hamming_loss",
            MetricInterval(0.15, 0.14, 0.16),
            MetricInterval(0.18, 0.17, 0.19),
            "holds only with the leak",
        ),
        ("0.80", "accuracy", MetricInterval(1, 0.99, 1), MetricInterval(), "cannot be tested"),
    ],
)
def test_evaluate_claim_returns_expected_verdict(claimed, metric, published, leak_free, verdict):
    assert evaluate_claim(claimed, metric, published, leak_free)[0] == verdict


@given(st.floats(0.1, 0.9), st.floats(0.1, 0.9), st.lists(st.integers(0, 100), min_size=2, max_size=2))
def test_higher_claim_never_gets_better_verdict(published, leak_free, percents):
    intervals = [MetricInterval(value, value - 0.1, value + 0.1) for value in (published, leak_free)]
    order = {"holds": 0, "not refuted": 1, "holds only with the leak": 2, "does not hold": 2}
    ranks = [
        order[evaluate_claim(f"{percent / 100:.2f}", "auc", *intervals)[0]] for percent in sorted(percents)
    ]
    assert ranks[0] <= ranks[1]


def test_run_on_original_download_gets_verdict(tmp_path):
    row = build_copd_row(
        [write_finished_study(tmp_path, PAPER_STUDIES["copd"], make_copd_scores())], tmp_path
    )
    assert (row.claimed, row.published, row.leak_free) == ("0.80", 0.85, 0.6)
    assert (row.leak_free_ci_low, row.leak_free_ci_high) == pytest.approx((0.55, 0.65))
    assert row.verdict == "holds only with the leak"


@pytest.mark.parametrize(
    ("config", "origin", "reason"),
    [
        ({"data": {"geo": "GSE1"}}, {}, "other data"),
        ({"data": {"path": "GSE20257_series_matrix.txt"}}, {"accession": "GSE20257"}, "other data"),
        ({"paper": {"name": "copd", "data": "other"}}, {}, "other data"),
        ({"paper": {"name": "copd", "data": "own"}}, {"simulated": True}, "simulated"),
        ({}, {"addresses": ["http://127.0.0.1:8000/GSE20257_series_matrix.txt.gz", GEO_URL]}, "did not come"),
        ({}, {"addresses": ["https://myncbi.nlm.nih.gov/file"]}, "did not come"),
        ({}, {"addresses": []}, "did not come"),
    ],
)
def test_run_on_other_data_has_scores_but_no_verdict(tmp_path, config, origin, reason):
    study = write_finished_study(tmp_path, PAPER_STUDIES["copd"] | config, make_copd_scores(), **origin)
    assert set(build_ledger([study], tmp_path)["verdict"]) == {"no verdict"}
    row = build_copd_row([study], tmp_path)
    assert row.leak_free == 0.6
    assert reason in row.reason


def test_local_copy_declared_as_original_data_gets_verdict(tmp_path):
    config = PAPER_STUDIES["copd"] | {"data": {"path": "copy.txt"}, "paper": {"name": "copd", "data": "own"}}
    study = write_finished_study(tmp_path, config, make_copd_scores(0.6, 0.6), addresses=[])
    assert build_copd_row([study], tmp_path).verdict == "does not hold"


def test_stale_results_of_unfinished_study_are_ignored(tmp_path):
    row = build_copd_row(
        [write_finished_study(tmp_path, PAPER_STUDIES["copd"], make_copd_scores())], tmp_path, ["study"]
    )
    assert (row.verdict, row.reason) == ("no verdict", "The study did not finish.")
    assert pd.isna(row.leak_free)


def test_claims_map_to_their_label_and_leak_free_metric(tmp_path):
    configuration = ("grid, holdout=0.2, etrf=true", "xgboost", "down")
    scores = [
        ("leak_free", *configuration, "z disorder", "accuracy", 0.5),
        ("leak_free", *configuration, "z disorder", "balanced_accuracy", 0.6),
        ("leak_free", *configuration, "a subclass", "accuracy", 0.3),
        ("leak_free", *configuration, "z disorder + a subclass", "alpha_score", 0.4),
        ("published", *configuration, "z disorder", "accuracy", 0.9),
    ]
    study = write_finished_study(
        tmp_path, PAPER_STUDIES["chain"], scores, addresses=["https://kaggle.com/datasets/a/b"]
    )
    table = build_ledger([study], tmp_path)
    disorder = get_claim_row(table, "Table 12", "ETRF + XGB, disorder", "accuracy")
    assert (disorder.published, disorder.leak_free, disorder.verdict) == (
        0.9,
        0.6,
        "does not hold",
    )
    subclass = get_claim_row(table, "Table 12", "ETRF + XGB, subclass", "accuracy")
    assert (subclass.leak_free, subclass.verdict) == (0.3, "cannot be tested")
    assert get_claim_row(table, "Table 13", "ETRF + XGB", "alpha_score").leak_free == 0.4
    assert get_claim_row(table, "Table 14", "XGB", "accuracy").reason == "No study in the config runs it."


def test_write_ledger_writes_table_and_escaped_page(tmp_path):
    original = write_finished_study(tmp_path, PAPER_STUDIES["copd"], make_copd_scores(), name="own")
    config = PAPER_STUDIES["copd"] | {"data": {"path": "<b>.txt"}}
    other = write_finished_study(tmp_path, config, make_copd_scores(), name="other", source="<b>.txt")
    write_ledger([original, other], tmp_path)
    table = read_tsv(tmp_path / "reproduction.tsv")
    assert table["study"].value_counts().to_dict() == {"own": 53, "other": 53}
    page = (tmp_path / "reproduction.html").read_text()
    assert "No verdict. The study ran on other data (&lt;b&gt;.txt)." in page
    assert page.count(">holds only with the leak</span>") == 2  # among the main claims, and in its table
    assert 'href="own/report.html"' in page


@pytest.mark.parametrize("paper", list(load_papers()))
def test_papers_config_covers_every_claim(paper):
    studies = [
        study for study in load_studies({"studies": PAPER_STUDIES}).values() if study.paper.name == paper
    ]
    table = build_ledger(studies, Path(), PAPER_STUDIES)
    claims = read_claims(paper)
    assert not table.duplicated(["table", "row", "metric"]).any()
    assert load_papers()[paper]["main_claim"] in table[["table", "row", "metric"]].to_numpy().tolist()
    for claim, study in zip(claims, table["study"], strict=True):
        assert PAPER_STUDIES[study]["data"] == load_papers()[paper]["data"][claim["data"]]
        if claim["untestable"]:
            assert claim["untestable"] in load_papers()[paper]["untestable"]
        else:
            assert claim["metric"] in METRICS
            assert 0 < float(claim["claimed"]) <= 1


def test_default_config_covers_claims_of_every_paper():
    studies = load_studies(yaml.safe_load((CONFIG_DIRECTORY / "config.yaml").read_text()))
    table = build_ledger(list(studies.values()), Path(), studies)
    assert set(table.query("study != '' and model != ''")["paper"]) == set(load_papers())


def test_unknown_paper_is_rejected():
    with pytest.raises(FoldwiseError, match="no paper 'cpod'"):
        load_studies({"studies": {"study": PAPER_STUDIES["copd"] | {"paper": "cpod"}}})


def test_page_is_written_if_study_runs_no_claim(tmp_path):
    write_ledger(
        [write_finished_study(tmp_path, {"paper": "copd", "data": {"geo": "GSE1"}, "label": "title"})],
        tmp_path,
    )
    assert "This config leaves out 53 figures" in (tmp_path / "reproduction.html").read_text()


def test_page_shows_and_counts_verdicts(tmp_path):
    claims = [
        claim
        for claim in read_claims("chain")
        if claim["table"] == "Table 6" and claim["label"] == "1" and claim["metric"] == "accuracy"
    ]
    # Offsets of the (published, leak-free) scores from the claimed value.
    offsets = {
        "holds": (0, 0),
        "not refuted": (0, -0.03),
        "holds only with the leak": (0, -0.2),
        "does not hold": (0.3, -0.2),
    }
    scores = [
        (
            protocol,
            claim["variant"],
            claim["model"],
            claim["resampling"],
            "disorder",
            "accuracy",
            float(claim["claimed"]) + offset,
        )
        for claim, protocol_offsets in zip(claims, offsets.values(), strict=False)
        for protocol, offset in zip(("published", "leak_free"), protocol_offsets, strict=True)
    ]
    study = write_finished_study(
        tmp_path, PAPER_STUDIES["chain"], scores, addresses=["https://kaggle.com/datasets/a/b"]
    )
    write_ledger(
        [study, write_finished_study(tmp_path, PAPER_STUDIES["copd"], name="late")], tmp_path, ["late"]
    )
    page = BeautifulSoup((tmp_path / "reproduction.html").read_text(), "html.parser")
    assert {tag.text for tag in page.select("td .tag")} == {*offsets, "cannot be tested", "no verdict"}
    count_table = page.select("#verdicts table")[1]
    counts = dict(
        zip(
            (cell.text.lower() for cell in count_table.select("th")),
            (cell.text for cell in count_table.select("td")),
            strict=True,
        )
    )
    assert [counts[verdict] for verdict in offsets] == ["1"] * 4
    assert "test no claim" not in page.text


def test_examples_page_states_that_no_claim_is_tested(tmp_path):
    examples = yaml.safe_load((CONFIG_DIRECTORY / "config.yaml").read_text())["studies"]
    write_ledger(
        [write_finished_study(tmp_path, config, name=name) for name, config in examples.items()], tmp_path
    )
    page = BeautifulSoup((tmp_path / "reproduction.html").read_text(), "html.parser")
    assert page.select_one(".lead").text.startswith("These examples test no claim")
    assert "config/papers.yaml" in page.select_one(".lead code").text
    assert [row.td.text for row in page.select("#main-claims tbody tr")] == [
        paper["title"] for paper in load_papers().values()
    ]
    assert "Holds" not in page.text
