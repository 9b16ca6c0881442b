from pathlib import Path

import foldwise.runner.job_start
from foldwise.inference.new_samples import classify_samples, require_any_prediction
from foldwise.inference.persistence import load_model
from foldwise.runner.jobs import run_job
from foldwise.tsv import write_tsv

with run_job(snakemake) as settings:
    table = classify_samples(load_model(Path("results", snakemake.wildcards.study, "model")), **settings)
    require_any_prediction(table)
    write_tsv(table, snakemake.output.table)
