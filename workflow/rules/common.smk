import gc
from pathlib import Path

from snakemake.utils import min_version

from foldwise.config.aliases import check_config_file
from foldwise.config.papers import CLAIMS_DIRECTORY
from foldwise.core.errors import FoldwiseError
from foldwise.runner.resources import ResourceEstimator
from foldwise.runner.run import CHECK_MODELS_MARKER, INDEX_MARKER, LEDGER_MARKER, WorkflowRun

min_version("9.27")
gc.freeze()  # Snakemake's modules are never freed, so exclude them from garbage collection

# Snakemake would merge the default studies into those of --configfile.
if "studies" not in config and Path("config/config.yaml").exists():
    try:
        check_config_file(Path("config/config.yaml"))
    except FoldwiseError as error:
        raise SystemExit(str(error))

    configfile: "config/config.yaml"


RUN = WorkflowRun(workflow, config)
RESOURCES = ResourceEstimator(RUN.plans)
# The dependencies of long jobs run first, and short jobs fill the idle cores at the end.
PREPARATION_PRIORITY = RESOURCES.make_priority(30)
TRAINING_PRIORITY = RESOURCES.make_priority(10)
POSTPROCESSING_PRIORITY = RESOURCES.make_priority(1)

ONCE_PER_STUDY_RULES = (
    "read",
    "clean",
    "limma",
    "folds",
    "features",
    "resample",
    "blend",
    "final_model",
    "signature",
    "score",
    "audit",
    "study_report",
)
MULTI_JOB_RULES = ("fetch", "train", "permute", "validate", "predict")


wildcard_constraints:
    study="|".join(map(re.escape, RUN.plans)),
    model="[^/]+",
    name="[^/]+",
    shard=r"\d+",
    shards=r"\d+",


def get_job(stage, wildcards):
    job_wildcards = dict(wildcards.items())
    study = job_wildcards.pop("study")
    return RUN.plans[study].get_job(stage, **job_wildcards)


def make_job_params(stage):
    """Return the params function of the rule for `stage`."""
    return lambda wildcards: RUN.get_job_params(get_job(stage, wildcards))


def make_source_inputs(stage):
    """Return an input function that lists the user's files and the download records of a `stage` job."""

    def list_inputs(wildcards):
        job = get_job(stage, wildcards)
        # The job's state covers the content of these files, so their modification times can be ignored.
        input_files = job.input_files if RUN.is_module else map(ancient, job.input_files)
        fetch_jobs = [dependency for dependency in job.dependencies if dependency.stage == "fetch"]
        download_records = [record for fetch in fetch_jobs for record in fetch.download_records]
        # If .snakemake/ is deleted, Snakemake compares only modification times. The recreated directory is
        # newer than every output, so as an input it forces a rerun.
        metadata_directory = ancient(".snakemake") if job.has_run else ".snakemake"
        return [*input_files, *download_records, metadata_directory]

    return list_inputs


def make_dependency_inputs(stage, dependency_stage, pattern):
    """Return an input function that lists the outputs of a `stage` job's `dependency_stage` dependencies."""

    def list_inputs(wildcards):
        dependencies = get_job(stage, wildcards).dependencies
        return format_outputs(pattern, [job for job in dependencies if job.stage == dependency_stage])

    return list_inputs


def format_outputs(pattern, jobs):
    return [pattern.format(study=job.study, **job.wildcards) for job in jobs]


def list_all_outputs(wildcards):
    """List the intermediate outputs too, so that any file lost in a failed run is rebuilt."""
    files = [*rules.index.output, *rules.check_models.output]
    if RUN.paper_plans:
        files += rules.ledger.output
    for study, plan in RUN.plans.items():
        for rule_name in ONCE_PER_STUDY_RULES:
            files += [str(file).format(study=study) for file in getattr(rules, rule_name).output]
        for rule_name in MULTI_JOB_RULES:
            files += format_outputs(str(getattr(rules, rule_name).output[0]), plan.list_jobs(rule_name))
    return files
