"""Small simulated cohorts, and studies of them in memory."""

import numpy as np
import pandas as pd

from foldwise.audit.corrections import clean_and_audit
from foldwise.config.study import load_studies
from foldwise.core.cohort import Cohort
from foldwise.data.cleaning import clean_cohort
from foldwise.metrics.held_out import ADJUSTED, CONFOUNDERS_UNKNOWN
from foldwise.study.in_memory import cross_validate_in_memory, plan_in_memory
from foldwise.study.scoring import build_result_tables


def make_expression_cohort(class_counts=(12, 10, 8), feature_count=120, effect=1.5, seed=0, **columns):
    """Each class is shifted by `effect` in a separate block of ten features."""
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(len(class_counts)), class_counts)
    values = rng.normal(size=(len(classes), feature_count)) * rng.uniform(0.5, 1.5, feature_count) + 8
    for code in range(len(class_counts)):
        values[classes == code, 10 * code : 10 * code + 10] += effect
    samples = pd.DataFrame({"label": np.array(list("abcdefghi"))[classes], **columns}).astype(str)
    samples.index = pd.Index([f"s{index}" for index in range(len(classes))], name="sample")
    origin = {"source": "simulated", "simulated": True, "checksums": {}}
    return Cohort(
        "expression", values, [f"g{index}" for index in range(feature_count)], samples, origin=origin
    )


def make_counts_cohort(**keys):
    cohort = make_expression_cohort(**keys)
    values = np.random.default_rng(1).poisson(2 ** (cohort.values - 2)).astype(float)
    return Cohort("counts", values, cohort.features, cohort.samples, origin=cohort.origin)


def make_table_cohort(row_count=120, seed=0):
    """`type` follows from `subtype`, which `dose` and `marker` predict. Some rows have one label only."""
    rng = np.random.default_rng(seed)
    subtype = rng.choice(4, row_count, p=[0.4, 0.25, 0.2, 0.15])
    samples = pd.DataFrame(
        {
            "dose": (subtype * 2 + rng.normal(size=row_count)).round(3),
            "marker": np.where(rng.random(row_count) < 0.15 + 0.7 * (subtype % 2), "yes", "no"),
            "site": rng.choice(["north", "south", "west"], row_count),
            "age": rng.integers(20, 80, row_count),
            "type": np.array(["x", "x", "y", "y"])[subtype],
            "subtype": np.array(["x1", "x2", "y1", "y2"])[subtype],
        }
    ).astype(str)
    samples.loc[::13, "type"] = ""
    samples.loc[5::13, "subtype"] = ""
    samples.loc[3::17, "age"] = ""
    samples.index = pd.Index([f"p{index}" for index in range(row_count)], name="patient")
    origin = {"source": "simulated", "simulated": True, "checksums": {}}
    return Cohort("table", np.empty((row_count, 0)), [], samples, origin=origin)


def make_study(**keys):
    keys = {"data": {"simulated": "noise"}, "label": "label", "models": ["logistic"]} | keys
    if "cohorts" in keys:
        del keys["data"]
    return load_studies({"studies": {"test": keys}})["test"]


def make_dataset(cohort, **keys):
    return clean_cohort(cohort, make_study(**keys).cleaning)


def run_cross_validation(data, study):
    return cross_validate_in_memory(study, data, plan_in_memory(study, data))[0]


def run_study(cohort, **keys):
    """The result tables of the cross-validation, without a panel unless `keys` ask for one."""
    study = make_study(**{"panel": 0} | keys)
    data = clean_and_audit(cohort, study.cleaning)
    return build_result_tables(data, run_cross_validation(data, study), study.scoring)


def get_metric_value(tables, metric="balanced_accuracy", model="selected", **columns):
    rows = tables["metrics"]
    if "variant" not in columns:
        rows = rows[~rows["variant"].isin([ADJUSTED, CONFOUNDERS_UNKNOWN])]
    for name, value in ({"metric": metric, "model": model} | columns).items():
        rows = rows[rows[name] == value]
    return rows["value"].item()


def write_cohort_csv(cohort, path):
    """Save a row per sample, and return the `data` config that reads it."""
    as_frame(cohort).to_csv(path)
    return {"path": str(path)}


def as_frame(cohort):
    return cohort.samples.join(pd.DataFrame(cohort.values, cohort.samples.index, cohort.features))


def split_in_half(cohort):
    is_odd = np.arange(len(cohort.samples)) % 2 == 1
    return cohort.take(~is_odd), cohort.take(is_odd)
