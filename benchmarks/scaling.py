"""Default settings on small and large simulated data, and interactive latencies, on two cores.

python benchmarks/scaling.py [expression] [table] [default] [overhead] [one_sample]
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import yaml
from commands import FOLDWISE, measure_command, run_study

from foldwise.sources.simulated import simulate

CONFIG = Path(__file__).resolve().parents[1] / "config" / "config.yaml"


def write_matrix(directory, row_count):
    cohort = simulate("expression", rows=row_count)
    matrix = pd.DataFrame(cohort.values.T, pd.Index(cohort.features, name="probe"), cohort.samples.index)
    matrix.reset_index().to_parquet(directory / "matrix.parquet")
    matrix.iloc[:, :100].round(4).to_csv(directory / "new.csv")
    cohort.samples.to_csv(directory / "samples.csv")
    return {"data": {"path": "matrix.parquet", "samples": "samples.csv"}, "label": "label"}


def write_table(directory, row_count):
    simulate("genomes", rows=row_count).samples.to_csv(directory / "table.csv")
    return {"data": {"path": "table.csv"}, "label": ["Genetic Disorder", "Disorder Subclass"]}


def measure_tenfold_growth(root, write_data, row_count):
    costs = []
    for size in (row_count, 10 * row_count):
        directory = root / str(size)
        directory.mkdir()
        costs.append(run_study(directory, write_data(directory, size)))
        print(f"{write_data.__name__.removeprefix('write_')}, {size:,} rows: {costs[-1]}", flush=True)
        for file in sorted((directory / "results/study/benchmarks").rglob("*.tsv")):
            job = pd.read_csv(file, sep="\t").iloc[0]
            print(
                f"    {file.relative_to(directory / 'results/study/benchmarks').with_suffix('')!s:28} "
                f"{job['s']:6.1f} s"
            )
    print(
        f"ten times the rows: {costs[1].wall / costs[0].wall:.1f} times the wall time, "
        f"{costs[1].cpu / costs[0].cpu:.1f} times the CPU"
    )


def measure_expression(root):
    measure_tenfold_growth(root, write_matrix, 135)
    linear_study = write_matrix(root, 135) | {"models": "logistic"}
    run_study(root, linear_study, "model")
    wall_seconds = measure_command(root, FOLDWISE, "predict", "results/study/model", "new.csv").wall
    print(f"predict, 100 x 54,675 CSV: {wall_seconds:.1f} s")


def measure_table(root):
    measure_tenfold_growth(root, write_table, 20_000)


def measure_overhead(root):
    """A small default study through Snakemake, against the same in memory."""
    study = yaml.safe_load(CONFIG.read_text())["studies"]["leukaemia"]
    workflow_cost = run_study(root, study, "metrics.tsv", "model")
    in_memory_cost = measure_command(
        root, sys.executable, "-c", f"import foldwise; foldwise.evaluate(**{study})"
    )
    ratio = workflow_cost.cpu / in_memory_cost.cpu
    print(f"workflow {workflow_cost}; in memory {in_memory_cost}; {ratio:.2f} times the CPU")


def measure_one_sample(root):
    run_study(root, write_matrix(root, 135) | {"evaluation": {"holdout": 0.2}}, "model")
    column = pd.read_csv(root / "new.csv", index_col=0).iloc[:, :1]
    for name, frame in (("column", column), ("row", column.T)):
        frame.to_csv(root / "one.csv")
        costs = [
            measure_command(root, FOLDWISE, "predict", "results/study/model", "one.csv") for _ in range(5)
        ]
        print(f"predict, one {name} of 54,675 probes: {sorted(costs, key=lambda cost: cost.wall)[2]}")


def measure_default(root):
    costs = {}
    for cores in ("2", "1"):
        shutil.rmtree(root / "results", ignore_errors=True)
        costs[cores] = measure_command(root, FOLDWISE, "run", "--configfile", CONFIG, "--cores", cores)
        print(f"default config, {cores} core(s): {costs[cores]}", flush=True)
    print(f"two cores are {costs['1'].wall / costs['2'].wall:.2f} times as fast as one")
    print(f"nothing to do: {measure_command(root, FOLDWISE, 'run', '--configfile', CONFIG)}")
    print(f"--help: {measure_command(root, FOLDWISE, '--help').wall:.2f} s")


if __name__ == "__main__":
    benchmarks = {
        "expression": measure_expression,
        "table": measure_table,
        "default": measure_default,
        "overhead": measure_overhead,
        "one_sample": measure_one_sample,
    }
    for name in sys.argv[1:] or benchmarks:
        with TemporaryDirectory() as directory:
            benchmarks[name](Path(directory))
