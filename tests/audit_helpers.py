"""Simulated cohorts without defects, for tests to modify and audit."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import yaml
from shifted_cohorts import PopulationSimulator
from studies import make_study

from foldwise.audit.context import AuditContext
from foldwise.audit.run import run_audit
from foldwise.audit.table import build_audit_table
from foldwise.core.cohort import Cohort
from foldwise.data.cleaning import clean_cohort


def make_array_cohort(seed=0, class_size=20, gene_count=600):
    population = PopulationSimulator(seed, 2 + seed % 2, gene_count=gene_count)
    values, classes = population.simulate_cohort(class_size)
    rng = population.rng
    names = np.array(["control", "case", "other"])[classes]
    samples = pd.DataFrame(
        {
            "label": names,
            "title": [f"{name} biopsy {row % class_size + 1}" for row, name in enumerate(names)],
            "disease state": np.char.add("diagnosed as ", names),
            "stage": np.where(classes == 1, rng.choice(["I", "II"], len(names)), ""),
            "batch": rng.integers(1, 5, len(names)),
            "age": rng.integers(30, 80, len(names)),
            "sex": rng.choice(["F", "M"], len(names)),
        },
        index=pd.Index([f"S{row}" for row in range(len(names))], name="sample"),
    )
    return Cohort("expression", values, [f"g{index}" for index in range(gene_count)], samples.astype(str))


def make_clinical_cohort(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    is_case = rng.random(rows) < 0.35
    frailty = rng.normal(size=rows) + is_case
    samples = pd.DataFrame(
        {
            "label": np.where(is_case, "case", "control"),
            "age": (55 + 8 * frailty + rng.normal(0, 6, rows)).astype(int),
            "site": rng.choice(["north", "south", "west"], rows),
            **{f"test {index}": (0.7 * frailty + rng.normal(size=rows)).round(2) for index in range(6)},
            **{
                f"sign {index}": np.where(frailty + rng.normal(size=rows) > 1, "yes", "no")
                for index in range(5)
            },
        },
        index=pd.Index([f"R{row}" for row in range(rows)], name="sample"),
    ).astype(str)
    samples.loc[rng.random(rows) < 0.1, "test 0"] = ""
    return Cohort("table", np.empty((rows, 0)), [], samples)


def audit_cohort(cohort, **config):
    """Return the audit table of `cohort`, without automatic corrections."""
    data = clean_cohort(cohort, make_study(**config).cleaning)
    return build_audit_table(data, run_audit(AuditContext.from_dataset(data)))


def get_single_finding(cohort, check, **config):
    findings = audit_cohort(cohort, **config)
    assert findings["check"].tolist() == [check], findings.to_numpy()
    return findings.iloc[0]


def parse_remedy(finding):
    """The last config line that a finding names, as the config's keys."""
    return yaml.safe_load(re.findall(r"`(\w+: [^`]+)`", finding["detail"])[-1])


def add_columns(cohort, /, **columns):
    return replace(cohort, samples=cohort.samples.assign(**columns).astype(str))
