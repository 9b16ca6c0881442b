from pathlib import Path

import foldwise.runner.job_start
from foldwise.core.errors import FoldwiseError
from foldwise.model_selection.failures import format_failures, read_failures
from foldwise.runner.jobs import run_job

with run_job(snakemake):
    records = map(Path, snakemake.input.records)
    lines = [
        f"{path.parent.name}: {line}" for path in records for line in format_failures(read_failures(path))
    ]
    if lines:
        raise FoldwiseError("\n".join([*lines, "Fix it, or remove it from `models`."]))
