import foldwise.runner.job_start
from foldwise.core.files import write_json
from foldwise.runner.jobs import run_job
from foldwise.sources.downloads.fetch import fetch_source
from foldwise.sources.downloads.record import RESOURCES_DIRECTORY

with run_job(snakemake) as settings:
    write_json(fetch_source(settings["data"], RESOURCES_DIRECTORY), snakemake.output.record)
