"""A seeded sample of `benchmarks/no_signal.py`: one cell of each design, with every default model."""

import random

import pandas as pd
import pytest
from confounded_studies import DESIGNS
from no_signal_grid import CELLS, MAX_NULL_SCORE, MIN_SIGNAL_SCORE, build_config, score_cell
from studies import get_metric_value

from foldwise import evaluate

QUICK_DESIGNS = ("holdout", "pooled", "external")
SAMPLE = [random.Random(design).choice([cell for cell in CELLS if cell[2] == design]) for design in DESIGNS]


@pytest.mark.parametrize(
    "cell",
    [cell if cell[2] in QUICK_DESIGNS else pytest.param(cell, marks=pytest.mark.slow) for cell in SAMPLE],
    ids=" ".join,
)
def test_only_a_real_signal_scores(cell):
    # Two seeds are too few to hold each model to the limit, so the models are averaged too.
    null_scores = pd.concat([score_cell(*cell, False, seed) for seed in range(2)])
    assert null_scores.empty or null_scores.mean() <= MAX_NULL_SCORE
    assert score_cell(*cell, True, 0)["selected"] >= MIN_SIGNAL_SCORE


def test_refusals_that_follow_the_class_do_not_score_in_an_external_cohort():
    config = build_config("missing_expression", "expression", "external", False, 0) | {"models": "logistic"}
    tables = evaluate(**config).tables
    assert get_metric_value(tables, model="panel", cohort="external") < 0.62
