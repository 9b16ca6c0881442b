import foldwise.runner.job_start
from foldwise.audit.table import build_audit_table
from foldwise.core.cache import load_artifact
from foldwise.runner.jobs import run_job
from foldwise.tsv import write_tsv

with run_job(snakemake):
    findings = load_artifact(snakemake.input.findings)
    findings += [finding for path in snakemake.input.validations for finding in load_artifact(path).findings]
    table = build_audit_table(load_artifact(snakemake.input.data), findings)
    write_tsv(table, snakemake.output.table)
