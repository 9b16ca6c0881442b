import foldwise.runner.job_start
from foldwise.core.cache import load_artifact
from foldwise.core.files import write_text
from foldwise.report.index import render_index_page
from foldwise.runner.jobs import run_job

with run_job(snakemake):
    write_text(
        render_index_page([load_artifact(file) for file in snakemake.input.summaries]), snakemake.output.page
    )
