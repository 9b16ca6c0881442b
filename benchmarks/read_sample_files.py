"""Reading a thousand generated HTSeq files of 60,000 genes, against pandas.

python benchmarks/read_sample_files.py
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise.sources.read import read_source

FILE_COUNT = 1000
GENE_COUNT = 60_000

with tempfile.TemporaryDirectory() as directory:
    rng = np.random.default_rng(0)
    ids = [f"ENSG{index:011}.1\t" for index in range(GENE_COUNT)]
    means = rng.lognormal(2, 3, GENE_COUNT)
    for sample in range(FILE_COUNT):
        lines = map("{}{}\n".format, ids, rng.poisson(means).tolist(), strict=True)
        Path(directory, f"S{sample}.counts.txt").write_text("".join(lines))
    start = time.process_time()
    shape = read_source({"files": directory}).values.shape
    seconds = time.process_time() - start
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    start = time.process_time()
    pd.concat(
        [pd.read_csv(file, sep="\t", header=None, index_col=0) for file in Path(directory).iterdir()], axis=1
    )
    ratio = (time.process_time() - start) / seconds
    print(f"{shape}: {seconds:.1f} CPU s, {peak_gb:.2f} GB; pandas takes {ratio:.1f} times as long")
