from pathlib import Path

import foldwise.runner.job_start
from foldwise.core.cache import load_artifact
from foldwise.core.files import remove_stale_tables, write_json, write_text
from foldwise.runner.jobs import run_job
from foldwise.study.scoring import score_study
from foldwise.tsv import write_tsv

with run_job(snakemake) as settings:
    permutation_scores = {}
    for path in snakemake.input.permutations:
        permutation_scores |= load_artifact(path)
    scores = score_study(
        data=load_artifact(snakemake.input.data),
        plans=load_artifact(snakemake.input.plans),
        result=load_artifact(snakemake.input.result),
        validations=[load_artifact(path) for path in snakemake.input.validations],
        permutation_scores=permutation_scores,
        scoring=settings["scoring"],
        biomarker=settings["biomarker"],
        config=settings["config"],
        r_versions=load_artifact(snakemake.input.versions),
    )
    for name, table in scores.tables.items():
        write_tsv(table, snakemake.output[name])
    write_json(scores.record, snakemake.output.record)
    write_text(scores.headline, snakemake.output.headline)
    directory = Path(snakemake.output.metrics).parent
    remove_stale_tables(directory / "predict", directory / "logs" / "predict", settings["predict"])
