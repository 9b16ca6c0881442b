import foldwise.runner.job_start
from foldwise.core.cache import ArtifactStore, load_artifact
from foldwise.runner.jobs import run_job
from foldwise.study.inspection import inspect_folds
from foldwise.tsv import write_tsv

with run_job(snakemake) as settings:
    tables = inspect_folds(
        data=load_artifact(snakemake.input.data),
        plans=load_artifact(snakemake.input.plans),
        models=load_artifact(snakemake.input.models),
        cache=ArtifactStore(snakemake.input.prepared, *snakemake.input.outcomes),
        **settings,
    )
    for name, table in tables.items():
        write_tsv(table, snakemake.output[name])
