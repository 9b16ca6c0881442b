"""One run of the workflow: the plans of its studies, and the handlers for the Snakefile's hooks."""

import os
import signal
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from foldwise.config.preflight import check_files, check_limma
from foldwise.config.study import load_studies
from foldwise.core import r
from foldwise.core.cache import load_artifact
from foldwise.core.errors import FoldwiseError
from foldwise.core.files import write_text
from foldwise.core.settings import OUTDATED_MODEL_MARKER
from foldwise.model_selection.failures import read_failures
from foldwise.runner import run_lock, snakemake_internals
from foldwise.runner.jobs import UNKNOWN_CAUSE_MESSAGE, read_failure_cause
from foldwise.runner.plan import Job, Plan
from foldwise.runner.source_analysis import save_summary_cache
from foldwise.runner.terminal import RUN_STATUS, format_job_title

RESULTS_DIRECTORY = Path("results")
OUTDATED_LIST_FILE = "OUT_OF_DATE.txt"
OUTDATED_LIST_HEADER = (
    "These are from an earlier run, and so is what was written with them. The config, the data or the code "
    "has changed since."
)
# Outputs of the rules that aggregate all studies. Deleting one reruns its rule.
INDEX_MARKER = "results/logs/index.done"
LEDGER_MARKER = "results/logs/ledger.done"
CHECK_MODELS_MARKER = "results/logs/check_models.done"
# The output that represents each stage in OUTDATED_LIST_FILE.
MAIN_OUTPUT_BY_STAGE = {
    "clean": "samples.tsv",
    "limma": "differential_expression.tsv",
    "folds": "folds.tsv",
    "final_model": "model",
    "signature": "signature.tsv",
    "predict": "predict/{name}.tsv",
    "score": "metrics.tsv",
    "audit": "audit.tsv",
    "report": "report.html",
}


class WorkflowRun:
    """Plans the jobs and patches Snakemake. An invalid config exits with a short message.

    Args:
        workflow: The Snakefile's `workflow`.
        config: The Snakefile's `config`.
    """

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self.workflow = workflow
        self.is_module = snakemake_internals.is_module(workflow)
        try:
            self.plans = self._build_plans(config)
            self._configure_snakemake()
        except FoldwiseError as error:
            sys.exit(str(error))
        self.paper_plans = [plan for plan in self.plans.values() if plan.study.paper]
        self.index_job = Job("", "index", dependencies=[plan.report_job for plan in self.plans.values()])
        self.check_models_job = Job("", "check_models", dependencies=[self.index_job])
        self.ledger_job = Job(
            "",
            "ledger",
            settings={"studies": [plan.study for plan in self.paper_plans]},
            dependencies=[plan.score_job for plan in self.paper_plans],
        )
        run_records = [RESULTS_DIRECTORY / name / "run.json" for name in self.plans]
        self.initial_record_mtimes = {path: _get_mtime(path) for path in run_records}
        RUN_STATUS.format_summary = self.format_summary

    def get_job_params(self, job: Job) -> dict[str, Any]:
        """Return what the job's script receives as `snakemake.params.job`."""
        affects_model = bool(job.study) and job in self.plans[job.study].model_job.lineage
        prefix_parts = [job.study or job.stage, job.wildcards.get("model"), job.wildcards.get("name")]
        return {
            snakemake_internals.JOB_MARKER_KEY: True,
            "state": job.state,
            "source_revision": job.source_revision,
            "log_prefix": ", ".join(filter(None, prefix_parts)),
            "settings": job.settings,
            "preload_modules": job.preload_modules,
            "input_files": job.input_files,
            "download_records": job.download_records,
            "outdated_marker": str(RESULTS_DIRECTORY / job.study / OUTDATED_MODEL_MARKER)
            if affects_model
            else "",
        }

    def on_start(self) -> None:
        is_local = snakemake_internals.is_local_execution(self.workflow)
        run_lock.record_lock_owner(snakemake_internals.list_locks(), is_local)
        if (
            signal.getsignal(signal.SIGINT) is signal.default_int_handler
            and threading.current_thread() is threading.main_thread()
        ):
            signal.signal(signal.SIGINT, _handle_interrupt)
        self._write_outdated_lists()
        save_summary_cache()

    def on_success(self) -> None:
        """Exit with status 1 if a model failed, even if the targets do not include `check_models`."""
        self._finish_run()
        for path, initial_mtime in self.initial_record_mtimes.items():
            if _get_mtime(path) != initial_mtime and read_failures(path):
                sys.exit(1)

    def on_error(self) -> None:
        self._finish_run()

    def format_summary(self) -> list[str]:
        """Return the run's last lines: each study's headline, and the paths of the reports."""
        lines = []
        for name, plan in self.plans.items():
            if _has_current_output(plan.score_job, "work/headline.txt"):
                headline = (RESULTS_DIRECTORY / name / "work" / "headline.txt").read_text(encoding="utf-8")
                lines += ["", name, *(f"  {line}" for line in headline.splitlines())]
                if _has_current_output(plan.report_job, "report.html"):
                    lines.append(f"  Report: {RESULTS_DIRECTORY / name / 'report.html'}")
        for name, plan in self.plans.items():
            if _list_outdated_outputs(plan):
                list_file = RESULTS_DIRECTORY / name / OUTDATED_LIST_FILE
                lines += ["", f"Some results of {name} are from an earlier run: see {list_file}"]
        if len(self.plans) > 1 and (RESULTS_DIRECTORY / "index.html").exists():
            lines += ["", "All studies: results/index.html"]
        if self.paper_plans and (RESULTS_DIRECTORY / "reproduction.html").exists():
            lines.append("The papers' claims: results/reproduction.html")
        return lines

    def _build_plans(self, config: Mapping[str, Any]) -> dict[str, Plan]:
        if not config:
            raise FoldwiseError(
                "There is no config. Write one with `foldwise init SOURCE`, or give --configfile."
            )
        command_line_studies = snakemake_internals.get_command_line_studies(self.workflow)
        if command_line_studies and set(command_line_studies) < set(config.get("studies", ())):
            config = {**config, "studies": command_line_studies}
        studies = load_studies(config)
        if not self.is_module:
            check_files(studies.values())
        if not snakemake_internals.is_conda_enabled(self.workflow):
            check_limma(studies.values())
        return {name: Plan(study) for name, study in studies.items()}

    def _configure_snakemake(self) -> None:
        r_environment = {} if snakemake_internals.is_conda_enabled(self.workflow) else _get_r_environment()
        if not self.is_module:  # a host workflow's jobs would inherit it
            os.environ.update(r_environment)
        snakemake_internals.quote_python_executable()
        snakemake_internals.enable_forked_jobs(r_environment)
        snakemake_internals.disable_output_backups(
            {RESULTS_DIRECTORY / name / output for name in self.plans for output in ("model", "figures")}
        )

    def _finish_run(self) -> None:
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):  # Snakemake's job rate limiter would delay the exit
                thread.cancel()
        try:
            self._write_outdated_lists()
            # A failed study blocks the rules `index` and `ledger`, so their outputs are also written here.
            self._update_index()
            self._update_ledger()
        except OSError as error:
            sys.exit(
                f"The index could not be written: {error}\nCheck the directory's free space and permissions."
            )

    def _update_index(self) -> None:
        problems_by_study = {
            name: problems for name, plan in self.plans.items() if (problems := _list_problems(plan))
        }
        if not problems_by_study and self.index_job.is_current and Path(INDEX_MARKER).exists():
            return
        from foldwise.report.index import render_index_page

        Path(INDEX_MARKER).unlink(missing_ok=True)
        summaries = [
            load_artifact(RESULTS_DIRECTORY / name / "work" / "summary.pickle")
            for name, plan in self.plans.items()
            if _has_current_output(plan.report_job, "work/summary.pickle")
        ]
        write_text(render_index_page(summaries, problems_by_study), RESULTS_DIRECTORY / "index.html")

    def _update_ledger(self) -> None:
        if not self.paper_plans or (self.ledger_job.is_current and Path(LEDGER_MARKER).exists()):
            return
        from foldwise.report.ledger_page import write_ledger

        Path(LEDGER_MARKER).unlink(missing_ok=True)
        unfinished_studies = [
            plan.study.name
            for plan in self.paper_plans
            if not _has_current_output(plan.score_job, "metrics.tsv")
        ]
        write_ledger(self.ledger_job.settings["studies"], RESULTS_DIRECTORY, unfinished_studies)

    def _write_outdated_lists(self) -> None:
        for name, plan in self.plans.items():
            list_file = RESULTS_DIRECTORY / name / OUTDATED_LIST_FILE
            if outputs := _list_outdated_outputs(plan):
                write_text("\n".join([OUTDATED_LIST_HEADER, "", *outputs, ""]), list_file)
            else:
                list_file.unlink(missing_ok=True)


def _get_r_environment() -> dict[str, str]:
    """Add R's libraries to the linker's path, without which a job cannot load an R installed under /opt."""
    search_path = [entry for entry in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if entry]
    directory = r.find_library_directory()
    if not directory or str(directory) in search_path:
        return {}
    return {"LD_LIBRARY_PATH": os.pathsep.join([str(directory), *search_path])}


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    RUN_STATUS.is_interrupted = True
    raise KeyboardInterrupt


def _get_mtime(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _has_current_output(job: Job, file: str) -> bool:
    return job.is_current and (RESULTS_DIRECTORY / job.study / file).exists()


def _list_outdated_outputs(plan: Plan) -> list[str]:
    outputs = (
        MAIN_OUTPUT_BY_STAGE[job.stage].format(**job.wildcards)
        for job in plan.jobs
        if job.stage in MAIN_OUTPUT_BY_STAGE and not job.is_current
    )
    return [output for output in outputs if (RESULTS_DIRECTORY / plan.study.name / output).exists()]


def _list_problems(plan: Plan) -> list[str]:
    """Describe each failed job with its cause or, if there is none, that the study is unfinished."""
    problems = []
    for job in plan.jobs:
        if job.has_failed:
            cause = read_failure_cause(job.log_file) or UNKNOWN_CAUSE_MESSAGE
            problems.append(f"{format_job_title(job.stage, job.wildcards)} failed. {cause}")
    if not problems and not _has_current_output(plan.report_job, "work/summary.pickle"):
        problems.append("Its report is not up to date, since the last run stopped short of it.")
    return problems
