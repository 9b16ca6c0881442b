from functools import partial

import foldwise.runner.job_start
from foldwise.core.cache import ArtifactStore, load_artifact, save_artifacts
from foldwise.runner.jobs import run_job
from foldwise.study.training import store_or_record_failure, train_candidates

with run_job(snakemake) as settings:
    artifacts = train_candidates(
        labels=load_artifact(snakemake.input.labels),
        plans=load_artifact(snakemake.input.plans),
        cache=ArtifactStore(snakemake.input.prepared, snakemake.input.draws),
        shard=int(snakemake.wildcards.shard) - 1,
        shard_count=int(snakemake.wildcards.shards),
        **settings,
    )
    store = partial(save_artifacts, path=snakemake.output.outcomes)
    store_or_record_failure(snakemake.wildcards.model, artifacts, store)
