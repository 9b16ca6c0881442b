"""The grid of flaw, kind of data and design on which no model may score without a signal."""

import itertools

import numpy as np
import pandas as pd
from confounded_studies import (
    DESIGNS,
    FLAWS,
    KINDS,
    UNKNOWN_CONFOUNDERS,
    apply_design,
    is_applicable,
    simulate_study,
)
from measurement_flaws import MEASUREMENT_FLAWS

from foldwise import FoldwiseError, evaluate

MAX_NULL_SCORE = 0.58
MIN_SIGNAL_SCORE = 0.8
CELLS = [
    *(cell for cell in itertools.product(FLAWS, KINDS, DESIGNS) if is_applicable(*cell)),
    *(
        (flaw, config["kind"], design)
        for flaw, (_, config) in MEASUREMENT_FLAWS.items()
        for design in DESIGNS
        # `cohorts` compares ranks, and so refuses these keys.
        if not config.keys() & {"reference_features", "normalise"} or design not in ("cohorts", "pooled")
    ),
]


def build_config(flaw, kind, design, signal, seed):
    if flaw in FLAWS:
        return simulate_study(flaw, kind, design, signal, seed)
    simulate, config = MEASUREMENT_FLAWS[flaw]
    rng = np.random.default_rng(seed)
    return (
        apply_design(design, lambda prefix: simulate(rng, signal).rename(index=lambda name: prefix + name))
        | config
    )


def score_cell(flaw, kind, design, signal, seed):
    """Each default model's balanced accuracy, by name. It is empty if the audit stops a null study.

    A study with a signal that is stopped for an unknown column is run again as the message advises.
    """
    config = build_config(flaw, kind, design, signal, seed)
    try:
        metrics = evaluate(**config).tables["metrics"]
    except FoldwiseError as error:
        if "Most of the score would come from" not in str(error):
            raise
        if not signal:
            return pd.Series(dtype=float)
        metrics = evaluate(**config, confounders=UNKNOWN_CONFOUNDERS[flaw]).tables["metrics"]
    cohort = "external" if design == "external" else "cv"
    rows = metrics.query("metric == 'balanced_accuracy' and variant == '' and model != 'baseline'")
    return rows[rows["cohort"] == cohort].groupby("model")["value"].mean()
