"""The Snakemake logger plugin. It prints a line per finished job, then the headlines or the failure causes.

Snakemake's full log is in .snakemake/log/.
"""

import logging
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from foldwise.runner.jobs import UNKNOWN_CAUSE_MESSAGE, read_failure_cause


@dataclass
class RunStatus:
    """What the log handler needs from the workflow, beyond Snakemake's events.

    Attributes:
        format_summary: Returns the lines to print at the end of the run.
        is_interrupted: Whether the run received SIGINT.
        lock_message: The message to print if Snakemake finds the working directory locked.
    """

    format_summary: Callable[[], list[str]] = list
    is_interrupted: bool = False
    lock_message: str = ""


RUN_STATUS = RunStatus()


def format_job_title(rule: str, wildcards: Mapping[str, str]) -> str:
    """Return the job's name in progress lines and error messages.

    >>> format_job_title("train", {"study": "leukaemia", "model": "svm", "shard": "1", "shards": "2"})
    'leukaemia: train svm (1 of 2)'
    """
    words = [f"{wildcards['study']}:" if "study" in wildcards else "", rule.replace("_", " ")]
    words += [wildcards.get("model", ""), wildcards.get("name", "")]
    if wildcards.get("shards", "1") != "1":
        words.append(f"({wildcards['shard']} of {wildcards['shards']})")
    return " ".join(filter(None, words))


def _print_lines(*lines: str) -> None:
    sys.stderr.write("".join(f"{line}\n" for line in lines))
    sys.stderr.flush()


class TerminalLogHandler(LogHandlerBase):
    writes_to_file = False
    needs_rulegraph = False
    has_filter = True
    has_formatter = True

    def __post_init__(self) -> None:
        self.titles: dict[int, str] = {}  # by job ID
        self.failed_job_logs: dict[int, list[str]] = {}
        self.deferred_records: list[logging.LogRecord] = []  # printed only if no job gives a cause
        self.has_started = False
        self.has_printed_summary = False
        self.has_group_error = False
        self.finished_count = 0
        self.total_count = 0

    @property
    def writes_to_stream(self) -> bool:
        """If false, Snakemake prints its own log, and this handler adds only the summary."""
        settings = self.common_settings
        return not (settings.dryrun or settings.verbose or settings.printshellcmds or settings.quiet)

    def emit(self, record: Any) -> None:
        line = None
        match getattr(record, "event", None):
            case LogEvent.WORKFLOW_STARTED:
                self.has_started = True
                self.deferred_records = []
            case LogEvent.RUN_INFO:
                self.total_count = getattr(record, "stats", {}).get("total", self.total_count)
            case LogEvent.JOB_INFO:
                self.titles[record.jobid] = format_job_title(record.rule_name, record.wildcards)
            case LogEvent.JOB_FINISHED:
                self.failed_job_logs.pop(record.job_id, None)
                self.finished_count += 1
                digit_count = len(str(self.total_count))
                progress = f"{self.finished_count:>{digit_count}}/{self.total_count}"
                line = f"[{progress}] {self.titles.get(record.job_id)}"
            case LogEvent.JOB_ERROR:
                self.failed_job_logs[record.jobid] = record.log
                line = f"[failed] {self.titles.setdefault(record.jobid, record.rule_name)}"
            case LogEvent.GROUP_ERROR:
                self.has_group_error = True
            case _ if record.levelno == logging.WARNING and self.has_started and not self.failed_job_logs:
                line = record.getMessage()
            case _ if record.levelno >= logging.WARNING or not self.has_started:
                self.deferred_records.append(record)
        if line and self.writes_to_stream:
            _print_lines(line)

    def close(self) -> None:
        if not self.has_printed_summary and not self.common_settings.dryrun:
            self.has_printed_summary = True
            _print_lines(*self._format_summary())
        super().close()

    def _format_summary(self) -> list[str]:
        errors = [record for record in self.deferred_records if record.levelno >= logging.ERROR]
        is_locked = any(getattr(record, "exception", "") == "LockException" for record in errors)
        if is_locked and RUN_STATUS.lock_message:
            return [RUN_STATUS.lock_message]
        failures_by_cause = self._group_failures_by_cause()
        lines = []
        if self.writes_to_stream and not RUN_STATUS.is_interrupted and not failures_by_cause:
            lines += [record.getMessage() for record in self.deferred_records]
        if not self.has_started or (errors and not self.total_count):
            return lines
        if not self.total_count and self.writes_to_stream:
            lines.append("Nothing to be done: the results are up to date.")
        lines += RUN_STATUS.format_summary()
        if RUN_STATUS.is_interrupted:
            return [*lines, "", "Interrupted. Run the same command to resume."]
        for cause, failures in failures_by_cause.items():
            lines += ["", *sorted(failures), cause or UNKNOWN_CAUSE_MESSAGE]
        return lines

    def _group_failures_by_cause(self) -> dict[str | None, list[str]]:
        failures_by_cause: dict[str | None, list[str]] = {}
        for job_id, log_files in self.failed_job_logs.items():
            cause = read_failure_cause(log_files[0]) if log_files else None
            failure = f"{self.titles[job_id]} failed (log: {', '.join(log_files)})"
            failures_by_cause.setdefault(cause, []).append(failure)
        if self.has_group_error and any(failures_by_cause):
            # On a cluster, one failure marks every job of its group as failed. Those others have no cause.
            failures_by_cause.pop(None, None)
        return failures_by_cause
