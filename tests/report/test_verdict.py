"""The verdict of whole studies, over the designs that change how the AUC is estimated."""

import numpy as np
import pandas as pd
import pytest
from report.studies import write_results

from foldwise.report.index import render_index_page

QUICK_CONFIG = {"label": "label", "kind": "table", "models": ["logistic"], "panel": 0}


def write_table(path, classes, effect, seed, offset=0):
    """Write a table whose features are `effect` higher in cases and all shifted by `offset`."""
    values = np.random.default_rng(seed).normal(size=(len(classes), 4)) + effect * classes[:, None] + offset
    table = pd.DataFrame(values, columns=list("abcd")).assign(label=np.array(["control", "case"])[classes])
    table.to_csv(path, index=False)
    return {"data": {"path": str(path)}}


@pytest.mark.parametrize(("effect", "expected"), [(0, "No clear signal"), (1.2, "Signal found")])
@pytest.mark.parametrize("has_single_class_site", [False, True])
def test_verdict_for_two_held_out_cohorts(tmp_path, effect, expected, has_single_class_site):
    site_classes = [np.arange(50) % 2] * 2 + [np.zeros(12, dtype=int)] * has_single_class_site
    cohorts = {
        f"site{index}": write_table(tmp_path / f"{index}.csv", classes, effect, index)
        for index, classes in enumerate(site_classes)
    }
    summary = write_results(tmp_path / "study", cohorts=cohorts, **QUICK_CONFIG)
    assert summary.scores[0].verdict.signal_text == expected


@pytest.mark.parametrize("metric", ["balanced_accuracy", "auc"])
def test_shifted_external_cohort_keeps_the_signal_but_not_the_cut_off(tmp_path, metric):
    classes = np.arange(60) % 2
    summary = write_results(
        tmp_path / "study",
        **write_table(tmp_path / "training.csv", classes, 1.2, 0),
        validate={"shifted": write_table(tmp_path / "shifted.csv", classes, 1.2, 1, offset=1.8)},
        metric=metric,
        evaluation={"repeats": 1, "inner_folds": 2},
        **QUICK_CONFIG,
    )
    index_page = render_index_page([summary])
    assert "At its cut-off, it beats the baseline in balanced accuracy." in index_page
    assert "Signal found, but the score drops" in index_page
    assert "At its cut-off, it shows no clear gain on the baseline in balanced accuracy." in index_page
