import foldwise.runner.job_start
from foldwise.core.cache import save_artifact
from foldwise.core.files import write_json
from foldwise.data.reading import read_cohorts
from foldwise.runner.jobs import run_job

with run_job(snakemake) as settings:
    cohorts, genes = read_cohorts(settings["sources"], download_genes=True)
    save_artifact(cohorts, snakemake.output.cohort)
    write_json(genes, snakemake.output.genes)
