"""Simulated studies that cross a flaw of the sample sheet with a kind of data and a design.

A flaw takes `(rng, is_case, feature_loadings)` and returns a `Flaw`. Without `signal`, nothing but the flaw
separates the classes.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

KINDS = ("table", "expression", "counts")
# `external` trains on one cohort and validates on another laboratory's, which the portable model answers.
DESIGNS = ("single", "holdout", "cohorts", "pooled", "external")


@dataclass
class Flaw:
    """`offsets` adds to the standardised features, and `patients` gives each row's patient."""

    offsets: np.ndarray | float = 0.0
    columns: dict = field(default_factory=dict)
    patients: np.ndarray | None = None


def add_quality(rng, is_case, loadings, name):
    quality = np.where(is_case, 6.4, 7.6) + rng.normal(0, 0.8, len(is_case))
    return Flaw(np.outer(quality - 7, loadings[0]), {name: quality.round(1)})


def add_run_order(rng, is_case, loadings, name, as_date=False, is_u_shaped=False):
    """The instrument drifts. With `is_u_shaped`, the cases were mostly run first and last."""
    keys = is_case + rng.normal(0, 0.6, len(is_case))
    if is_u_shaped:
        keys = np.exp(keys) * rng.choice([-1, 1], len(keys))
    order = np.argsort(np.argsort(keys))
    dates = pd.Timestamp("2021-01-04") + pd.to_timedelta(3 * order, "D")
    offsets = np.outer((order - order.mean()) / order.std(), loadings[0])
    return Flaw(offsets, {name: dates.strftime("%d/%m/%Y") if as_date else order + 1})


def add_category(rng, is_case, loadings, name):
    codes = np.digitize(is_case + rng.normal(0, 0.6, len(is_case)), [0.1, 0.9])
    return Flaw(1.2 * loadings[codes], {name: np.array(["north", "east", "south"])[codes]})


def add_two_confounders(rng, is_case, loadings):
    first = add_quality(rng, is_case, loadings[::-1], "RNA integrity")
    second = add_category(rng, is_case, loadings, "plate")
    return Flaw(first.offsets + second.offsets, first.columns | second.columns)


def add_visits(rng, is_case, loadings, name, template):
    patients = np.repeat(np.arange(len(is_case)), 3)
    numbers = rng.choice(np.arange(1000, 9000), len(is_case), replace=False)
    texts = [template.format(numbers[patient], row % 3 + 1) for row, patient in enumerate(patients)]
    offsets = rng.normal(0, 0.5, (len(patients), loadings.shape[1]))
    return Flaw(offsets, {name: texts}, patients)


def add_nothing(rng, is_case, loadings):
    return Flaw()


FLAWS = {
    "class_mix": add_nothing,
    "rin": partial(add_quality, name="RIN"),
    "run_order": partial(add_run_order, name="run_order"),
    "u_shaped_order": partial(add_run_order, name="injection order", is_u_shaped=True),
    "scan_date": partial(add_run_order, name="scan date", as_date=True),
    "cohort_column": partial(add_category, name="cohort"),
    "two_confounders": add_two_confounders,
    "unknown_number": partial(add_quality, name="bench_hours"),
    "unknown_category": partial(add_category, name="courier"),
    "unknown_patient_column": partial(add_visits, name="litter_tag", template="L{}"),
    "patient_and_time": partial(add_visits, name="title", template="p{}t{}"),
}
UNKNOWN_CONFOUNDERS = {"unknown_number": "bench_hours", "unknown_category": "courier"}


def is_applicable(flaw, kind, design):
    """In a table, a column of unknown name is a feature, which nothing can tell from a true predictor."""
    if flaw == "class_mix":
        return design in ("cohorts", "pooled")
    return kind != "table" or flaw not in UNKNOWN_CONFOUNDERS


def simulate_study(flaw, kind, design, signal, seed):
    """Return the keyword arguments of `evaluate`, with about 180 rows."""
    rng = np.random.default_rng(seed)
    feature_count = 20 if kind == "table" else 600
    marker_count = 10 if kind == "table" else 30
    means = rng.normal(8, 1.5, feature_count)
    loadings = rng.normal(0, 0.6, (3, feature_count))
    effects = 1.3 * signal * np.resize([1, -1], feature_count) * (np.arange(feature_count) < marker_count)

    def simulate_cohort(prefix):
        is_joined = design in ("cohorts", "pooled")
        row_count = 80 if is_joined else 180
        prevalence = {"A": 0.85, "B": 0.5, "C": 0.15}[prefix] if flaw == "class_mix" else 0.5
        laboratory_std = 0.7 if is_joined else 1.2 * (prefix == "B")
        patient_count = row_count // 2 if "patient" in flaw else row_count
        is_case = rng.permutation(np.arange(patient_count) < prevalence * patient_count)
        added = FLAWS[flaw](rng, is_case, loadings)
        rows = np.arange(patient_count) if added.patients is None else added.patients
        scores = (rng.normal(size=(patient_count, feature_count)) + np.outer(is_case, effects))[rows]
        logs = means + 0.5 * (scores + added.offsets + rng.normal(0, laboratory_std, feature_count))
        values = logs.round(3)
        if kind == "counts":
            values = rng.poisson(2**logs * rng.lognormal(0, 0.2, (len(logs), 1)))
        ids = pd.Index([f"{prefix}{number}" for number in rng.choice(10**6, len(rows), False)], name="sample")
        frame = pd.DataFrame(values, ids).add_prefix("GENE")
        return frame.assign(label=np.where(is_case[rows], "case", "control"), **added.columns)

    return apply_design(design, simulate_cohort) | {"kind": kind}


def apply_design(design, simulate_cohort):
    """Return the config of `design`, with cohorts from `simulate_cohort(name)`."""
    evaluation = {"repeats": 1} | {
        "holdout": {"holdout": 0.4},
        "pooled": {"folds": 5},
        "external": {"folds": 2},
    }.get(design, {})
    config = {"label": "label", "evaluation": evaluation}
    if design in ("cohorts", "pooled"):
        cohorts = {name: {"data": simulate_cohort(name)} for name in "ABC"}
        return config | {"cohorts": cohorts, "shared_patients": False}
    config["data"] = simulate_cohort("A")
    if design == "external":
        config["validate"] = {"external": {"data": simulate_cohort("B")}}
    return config
