"""CPU time of typing and encoding a table, and of normalising counts, against scikit-learn and edgeR.

OMP_NUM_THREADS=1 python benchmarks/table_steps.py
"""

import subprocess
import tempfile
from time import process_time

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from foldwise.sources.simulated import simulate
from foldwise.steps.columns import TableSchema
from foldwise.steps.counts import fit_log_cpm
from foldwise.steps.encode import Encoder

SAMPLE_COUNT = 500
GENE_COUNT = 40_000
EDGER_SCRIPT = f"""
suppressMessages(library(edgeR))
x <- matrix(readBin(commandArgs(TRUE), "double", {SAMPLE_COUNT * GENE_COUNT}), {GENE_COUNT})
cat(sum(system.time({{
    x <- x[filterByExpr(x, group = seq_len(ncol(x)) %% 2), ]
    cpm(x, lib.size = colSums(x) * calcNormFactors(x), log = TRUE)
}})[1:2]))
"""


def measure_cpu_seconds(function, *arguments):
    """Return the minimum CPU time of three runs."""
    times = []
    for _ in range(3):
        start = process_time()
        function(*arguments)
        times.append(process_time() - start)
    return min(times)


def measure_table_steps():
    samples = simulate("genomes", rows=200_000).samples
    schema = TableSchema(["Genetic Disorder", "Disorder Subclass"])
    seconds = measure_cpu_seconds(lambda: schema.fit(samples).transform(samples))
    print(f"typing and reading 200,000 rows: {seconds:.2f} s")

    values = schema.transform(samples[:20_000])
    n_levels = np.array([len(schema.levels_.get(name, ())) for name in schema.features_])
    one_hot = OneHotEncoder(drop="if_binary", sparse_output=False)
    columns = make_column_transformer(
        (SimpleImputer(), n_levels == 0),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot), n_levels > 0),
    )
    seconds = measure_cpu_seconds(Encoder(n_levels).fit_transform, values)
    peer_seconds = measure_cpu_seconds(make_pipeline(columns, StandardScaler()).fit_transform, values)
    ratio = peer_seconds / seconds
    print(f"encoding 20,000 rows: {seconds:.3f} s, scikit-learn {peer_seconds:.3f} s, ratio {ratio:.1f}")


def measure_count_normalization():
    rng = np.random.default_rng(0)
    counts = rng.poisson(
        rng.lognormal(2, 3, GENE_COUNT) * rng.gamma(5, 0.2, (SAMPLE_COUNT, GENE_COUNT))
    ).astype(float)
    seconds = measure_cpu_seconds(fit_log_cpm, counts, np.arange(SAMPLE_COUNT) % 2)
    with tempfile.NamedTemporaryFile() as file:
        counts.tofile(file.name)
        peer_seconds = float(subprocess.check_output(["Rscript", "-e", EDGER_SCRIPT, file.name]))
    print(
        f"{SAMPLE_COUNT} x {GENE_COUNT:,} counts: {seconds:.2f} s, edgeR {peer_seconds:.2f} s, "
        f"ratio {peer_seconds / seconds:.1f}"
    )


if __name__ == "__main__":
    measure_table_steps()
    measure_count_normalization()
