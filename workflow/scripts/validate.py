from pathlib import Path

import foldwise.runner.job_start
from foldwise.core.cache import load_artifact, save_artifact
from foldwise.inference.persistence import load_model
from foldwise.inference.validation import validate_on_cohort
from foldwise.runner.jobs import run_job

with run_job(snakemake) as settings:
    model = load_model(Path("results", snakemake.wildcards.study, "model"))
    training_cohort = load_artifact(snakemake.input.data).cohort
    save_artifact(
        validate_on_cohort(snakemake.wildcards.name, model, training_cohort, **settings),
        snakemake.output.validation,
    )
