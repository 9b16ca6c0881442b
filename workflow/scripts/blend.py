import foldwise.runner.job_start
from foldwise.core.cache import ArtifactStore, load_artifact, save_artifact
from foldwise.runner.jobs import run_job
from foldwise.study.selection import select_models
from foldwise.study.splits import check_study_keys

with run_job(snakemake) as settings:
    data = load_artifact(snakemake.input.data)
    plans = load_artifact(snakemake.input.plans)
    check_study_keys(data, plans, settings["biomarker"], settings["scoring"])
    cache = ArtifactStore(snakemake.input.prepared, *snakemake.input.outcomes)
    result = select_models(
        data, settings["experiments"], plans, cache, settings["biomarker"], settings["seed"]
    )
    save_artifact(result, snakemake.output.result)
    save_artifact(result.models, snakemake.output.models)
