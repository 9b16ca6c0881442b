from pathlib import Path

import foldwise.runner.job_start
from foldwise.core.cache import ArtifactStore, load_artifact
from foldwise.core.settings import OUTDATED_MODEL_MARKER
from foldwise.inference.persistence import save_model
from foldwise.runner.jobs import run_job
from foldwise.study.final_model import build_final_model

with run_job(snakemake) as settings:
    model = build_final_model(
        data=load_artifact(snakemake.input.data),
        plans=load_artifact(snakemake.input.plans),
        models=load_artifact(snakemake.input.models),
        cache=ArtifactStore(snakemake.input.prepared, *snakemake.input.outcomes),
        r_versions=load_artifact(snakemake.input.versions),
        **settings,
    )
    directory = Path(snakemake.output.model)
    save_model(model, directory)
    (directory.parent / OUTDATED_MODEL_MARKER).unlink(missing_ok=True)
