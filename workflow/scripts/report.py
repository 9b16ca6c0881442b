from pathlib import Path

import foldwise.runner.job_start
from foldwise.core.cache import save_artifact
from foldwise.report.study_page import write_report
from foldwise.runner.jobs import run_job

with run_job(snakemake):
    save_artifact(write_report(Path(snakemake.output.page).parent), snakemake.output.summary)
