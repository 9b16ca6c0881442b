import foldwise.runner.job_start
from foldwise.core.cache import load_artifact, save_artifact
from foldwise.runner.jobs import run_job
from foldwise.study.dataset import build_training_dataset
from foldwise.tsv import write_tsv

with run_job(snakemake) as settings:
    data = build_training_dataset(load_artifact(snakemake.input.cohort), **settings)
    save_artifact(data, snakemake.output.data)
    save_artifact(data.labels, snakemake.output.labels)
    write_tsv(data.build_samples_table(), snakemake.output.samples)
