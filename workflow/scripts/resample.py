import foldwise.runner.job_start
from foldwise.core.cache import ArtifactStore, load_artifact, save_artifacts
from foldwise.runner.jobs import run_job
from foldwise.study.resampling import resample_folds

with run_job(snakemake) as settings:
    labels = load_artifact(snakemake.input.labels)
    plans = load_artifact(snakemake.input.plans)
    artifacts = resample_folds(labels, plans, ArtifactStore(snakemake.input.prepared), **settings)
    save_artifacts(artifacts, snakemake.output.draws)
