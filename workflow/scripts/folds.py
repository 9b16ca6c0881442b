import foldwise.runner.job_start
from foldwise.core.cache import load_artifact, save_artifact
from foldwise.model_selection.planning import build_folds_table
from foldwise.runner.jobs import run_job
from foldwise.study.splits import plan_study_splits
from foldwise.tsv import write_tsv

with run_job(snakemake) as settings:
    data = load_artifact(snakemake.input.data)
    designs = settings["designs"]
    plans = plan_study_splits(data, designs, settings["seed"], *settings["checked"].value)
    save_artifact(plans, snakemake.output.plans)
    write_tsv(build_folds_table(data, plans[designs[0]]), snakemake.output.folds)
