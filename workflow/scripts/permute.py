import foldwise.runner.job_start
from foldwise.core.cache import ArtifactStore, load_artifact, save_artifact
from foldwise.model_selection.failures import collect_failures, drop_failed_models
from foldwise.runner.jobs import run_job
from foldwise.study.permutation import compute_permutation_scores

with run_job(snakemake) as settings:
    experiments = [settings["experiment"]]
    failures = collect_failures(experiments, ArtifactStore(*snakemake.input.outcomes))
    (experiment,) = drop_failed_models(experiments, failures)
    numbers = range(int(snakemake.wildcards.shard), settings["count"] + 1, int(snakemake.wildcards.shards))
    data = load_artifact(snakemake.input.data)
    scores = compute_permutation_scores(
        data, experiment, settings["scoring"], numbers, settings["seed"], settings["biomarker"]
    )
    save_artifact(scores, snakemake.output.scores)
