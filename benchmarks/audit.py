"""Benchmarks the audit on simulated studies: false alarms on clean ones, scores of flawed ones, and cost.

OMP_NUM_THREADS=1 python benchmarks/audit.py [alarms] [flaws] [cost]
"""

import logging
import sys
import tracemalloc
from collections import Counter
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from foldwise import FoldwiseError, evaluate
from foldwise.audit.corrections import clean_and_audit
from foldwise.core.cohort import Cohort
from foldwise.data.duplicates import find_shared_samples, group_exact_duplicates
from foldwise.inference.novelty import fit_novelty_detector
from foldwise.study.dataset import build_training_dataset

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from audit_helpers import make_array_cohort, make_clinical_cohort
from flawed_studies import FLAW_SIMULATORS
from repeated_patients import simulate_independent_study
from shifted_cohorts import PopulationSimulator
from studies import as_frame, get_metric_value, make_study

SEEDS = range(1000, 1300)


def count_false_alarms():
    logging.disable(logging.WARNING)
    cleaning = make_study().cleaning
    for make_cohort in (make_array_cohort, make_clinical_cohort, simulate_independent_study):
        outcome_counts = Counter()
        for seed in SEEDS:
            try:
                data = build_training_dataset({"": make_cohort(seed)}, {"": cleaning}, cleaning)
            except FoldwiseError:
                outcome_counts["stopped"] += 1
                continue
            outcome_counts["regrouped"] += int(data.groups.max() + 1 < len(data.groups))
            outcome_counts["given a confounder"] += bool(data.confounder_specs)
            outcome_counts["with any finding"] += bool(data.findings)
        print(f"{make_cohort.__name__}, {len(SEEDS)} clean studies:", dict(outcome_counts))


def score_flawed_studies():
    """Print the balanced accuracy of `selected` and `panel` without and with a signal, on unused seeds."""
    options = {"label": "label", "models": "logistic", "evaluation": {"repeats": 1, "inner_folds": 2}}
    for simulate_flaw in FLAW_SIMULATORS:
        scores = []
        for effect in (0, 1):
            tables = [
                evaluate(data=simulate_flaw(np.random.default_rng(seed), effect), **options).tables
                for seed in SEEDS[:5]
            ]
            scores += [
                np.mean([get_metric_value(study_tables, model=model) for study_tables in tables])
                for model in ("selected", "panel")
            ]
        print(f"{simulate_flaw.__name__:20}", np.round(scores, 2), flush=True)


def measure(name, function, *arguments, **options):
    tracemalloc.start()
    start = process_time()
    result = function(*arguments, **options)
    print(f"  {name:18}{process_time() - start:6.2f} CPU s{tracemalloc.get_traced_memory()[1] / 1e6:7.0f} MB")
    tracemalloc.stop()
    return result


def measure_cohort_cost(kind, values, classes, new_values):
    print(
        f"{kind}, {len(values):,} x {values.shape[1]:,} ({values.nbytes / 1e6:.0f} MB); "
        f"{len(new_values):,} new rows"
    )
    ids = pd.Index([f"S{row}" for row in range(len(values))], name="sample")
    samples = pd.DataFrame({"label": classes, "batch": np.arange(len(ids)) % 7}, ids).astype(str)
    cohort = Cohort(kind, values, [f"f{index}" for index in range(values.shape[1])], samples)
    raw_cohort = cohort if kind != "table" else Cohort(kind, values[:, :0], [], as_frame(cohort).astype(str))
    groups = measure("exact_duplicates", group_exact_duplicates, values)
    measure("clean and audit", clean_and_audit, raw_cohort, make_study().cleaning)
    measure("shared_samples", find_shared_samples, cohort, ids[: len(new_values)], new_values)
    measure("novelty fit", fit_novelty_detector, values, np.arange(min(200, values.shape[1])), groups)


def measure_costs():
    population = PopulationSimulator(0, 3, gene_count=54_675)
    for class_size in (45, 450):
        measure_cohort_cost(
            "expression",
            *population.simulate_cohort(class_size),
            population.simulate_cohort(45, shift=2)[0],
        )
    for row_count in (20_000, 200_000):
        rng = population.rng
        table = np.column_stack(
            [rng.normal(size=(2 * row_count, 10)).round(2), rng.integers(0, 3, (2 * row_count, 30))]
        )
        measure_cohort_cost("table", table[:row_count], np.arange(row_count) % 3, table[-row_count // 10 :])


if __name__ == "__main__":
    benchmarks = {"alarms": count_false_alarms, "flaws": score_flawed_studies, "cost": measure_costs}
    for name, run_benchmark in benchmarks.items():
        if name in (sys.argv[1:] or benchmarks):
            run_benchmark()
