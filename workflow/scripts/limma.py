import foldwise.runner.job_start
from foldwise.core.cache import load_artifact
from foldwise.runner.jobs import run_job
from foldwise.study.differential import build_differential_tables
from foldwise.tsv import write_tsv

with run_job(snakemake) as settings:
    for name, table in build_differential_tables(load_artifact(snakemake.input.data), **settings).items():
        write_tsv(table, snakemake.output[name])
