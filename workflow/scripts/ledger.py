from pathlib import Path

import foldwise.runner.job_start
from foldwise.report.ledger_page import write_ledger
from foldwise.runner.jobs import run_job

with run_job(snakemake) as settings:
    write_ledger(settings["studies"], Path(snakemake.output.table).parent)
