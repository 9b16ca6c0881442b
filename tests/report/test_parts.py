import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score, roc_auc_score

from foldwise.report.curve_statistics import RATE_GRID, compute_curves, compute_mean_curves, compute_roc_band
from foldwise.report.figures.canvas import estimate_text_width, wrap_text
from foldwise.report.page import MAX_CELL_OBJECT_ROWS, Cell, Section, Table, render_page
from foldwise.report.samples import compute_principal_components
from foldwise.report.summary import ExternalCohortScores, Score
from foldwise.report.variants import find_sweeps


@given(st.integers(0, 1000), st.sampled_from([1, 2, 8]))
def test_curve_areas_match_sklearn_with_and_without_ties(seed, digits):
    rng = np.random.default_rng(seed)
    cases = np.arange(60) < rng.integers(1, 59)
    scores = (rng.random(60) + 0.3 * cases).round(digits)
    weights = rng.choice([0.5, 2], 60)
    rows = pd.DataFrame(
        {"repeat": 1, "truth": np.where(cases, "ill", "well"), "p_ill": scores, "weight": weights}
    )
    curves, areas = compute_mean_curves(rows, ["ill"])
    expected = [
        area(cases, scores, sample_weight=weights) for area in (roc_auc_score, average_precision_score)
    ]
    assert areas == pytest.approx(expected)
    assert np.trapezoid(curves, RATE_GRID) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("case_count", "control_count", "shift"), [(10, 20, 3), (30, 30, 1), (200, 400, 1.5)]
)
def test_roc_band_has_nominal_coverage_and_bounded_width(case_count, control_count, shift):
    rng = np.random.default_rng(0)
    is_case = np.arange(case_count + control_count) < case_count
    grid_indices = [20, 80, 200]
    true_curve = norm.cdf(shift + norm.ppf(RATE_GRID[grid_indices]))
    covered = []
    widths = []
    for _ in range(300):
        low, high = compute_roc_band(
            compute_curves(is_case, rng.normal(shift * is_case), np.ones(len(is_case)))[0],
            case_count,
            control_count,
        )
        covered.append((low[grid_indices] <= true_curve) & (true_curve <= high[grid_indices]))
        widths.append(high[200] - low[200])
    assert np.mean(covered, axis=0).min() >= 0.91
    assert np.mean(widths) < 2.2 / np.sqrt(case_count)


def test_class_without_held_out_samples_has_no_curve():
    assert (
        compute_mean_curves(pd.DataFrame({"repeat": 1, "truth": ["a", "b"], "p_c": 0.1, "weight": 1}), ["c"])
        is None
    )


def test_principal_components_match_sklearn():
    values = np.random.default_rng(0).normal(size=(30, 80)) * np.linspace(1, 3, 80)
    points, variance_ratios = compute_principal_components(values)
    reference = PCA(2, svd_solver="full").fit(values)
    assert np.allclose(abs(points), abs(reference.transform(values)))
    assert np.allclose(variance_ratios, reference.explained_variance_ratio_)


def make_score(low, high, auc_interval=(0.7, 0.99), metric="accuracy", **fields):
    gain_interval = (low - 0.5, high - 0.5)
    return Score(
        "label", metric, (low + high) / 2, low, high, 0.5, gain_interval, auc_interval=auc_interval, **fields
    )


@pytest.mark.parametrize(
    ("auc_interval", "p_value", "expected"),
    [
        ((0.48, 0.9), 0.04, "Signal found"),
        ((0.51, 0.9), 0.06, "Signal found"),
        ((0.47, 0.9), 0.06, "No clear signal"),
        ((0.1, 0.4), 0.99, "Worse than chance"),
        ((np.nan, np.nan), np.nan, "Signal cannot be judged"),
    ],
)
@pytest.mark.parametrize("low", [0.4, 0.6])
def test_signal_depends_on_auc_and_not_on_the_headline_metric(auc_interval, p_value, expected, low):
    verdict = make_score(low, 0.9, auc_interval, signal_p_value=p_value).verdict
    assert verdict.signal_text == expected
    assert bool(verdict.cut_off_text) == (expected == "Signal found")


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0.51, 0.9, "beats"), (0.5, 0.9, "shows no clear gain on"), (0.1, 0.4, "is worse than")],
)
def test_cut_off_statement_uses_the_score_of_the_predicted_classes(low, high, expected):
    score = make_score(low, high)
    brier_score = make_score(0.1, 0.2, metric="brier", decision_score=score)
    assert score.verdict.cut_off_text == f"At its cut-off, it {expected} the baseline in accuracy."
    assert brier_score.verdict == score.verdict


@pytest.mark.parametrize(
    ("score", "absent_count", "expected"),
    [
        (make_score(0.7, 0.95), 0, "Signal found, no clear drop"),
        (make_score(0.6, 0.85), 0, "Signal found, but the score drops"),
        (make_score(0.4, 0.6), 0, "Signal found, but the score drops"),
        (make_score(0.4, 0.95), 0, "Signal found"),
        (make_score(0.4, 0.6, (0.4, 0.7)), 0, "No clear signal"),
        (make_score(0.7, 0.95), 1, "Not comparable: lacks 1 of the classes"),
    ],
)
def test_external_verdict_compares_with_chance_then_cv_score(score, absent_count, expected):
    cohort = ExternalCohortScores("jena", 33, "", [score], [], {"label": absent_count})
    assert cohort.get_verdict(make_score(0.85, 0.95)).signal_text == expected


@given(st.text(max_size=300), st.integers(8, 60), st.integers(1, 3))
def test_wrapped_text_is_bounded_and_printable(text, width, lines):
    parts = wrap_text(text, width, lines).split("\n")
    assert len(parts) <= lines
    assert all(len(part) <= width and part.isprintable() for part in parts)


def test_wrapped_names_with_different_suffixes_stay_distinct():
    assert wrap_text("a long name " * 9 + "1", 20) != wrap_text("a long name " * 9 + "2", 20)


def test_wrap_text_accounts_for_wide_characters():
    assert estimate_text_width(wrap_text("白血病" * 20, 20, 1)) <= 20


@given(st.text(st.sampled_from("<>&\"'/=;ab{}%"), min_size=1))
def test_table_escapes_text(text):
    frame = pd.DataFrame({text: [text, Cell(text, note=text), Cell(text, tag_class="good")]})
    document = BeautifulSoup(
        render_page(text, text, [Section("S", [text, Table(text, frame)])]), "html.parser"
    )
    assert [cell.text for cell in document.select("h1, th, td")] == [text, text, text, f"{text} {text}", text]


def test_long_table_is_truncated_with_notice():
    html = render_page(
        "", "", [Section("S", [Table("", pd.DataFrame({"n": [Cell("a")] * (MAX_CELL_OBJECT_ROWS + 1)}))])]
    )
    assert html.count("<td") == MAX_CELL_OBJECT_ROWS
    assert f"the first {MAX_CELL_OBJECT_ROWS:,} of {MAX_CELL_OBJECT_ROWS + 1:,}" in html


def test_find_sweeps_groups_variants_that_differ_in_one_number():
    names = ["plain", "holdout=0.2, etrf=true", "holdout=0.3, etrf=true", "holdout=0.2, etrf=false"]
    (sweep,) = find_sweeps([{"variant": name, "resamplings": [{"method": "none"}]} for name in names])
    assert (sweep.key, sweep.shared_settings) == ("holdout", "etrf=true")
    assert sweep.values == {names[1]: 0.2, names[2]: 0.3}
