"""The context that a workflow script runs in: logging, error messages and the job record."""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from foldwise.core.errors import FoldwiseError
from foldwise.core.log import describe_exception, log
from foldwise.runner.job_records import (
    JobRecord,
    compute_checksums,
    list_source_paths,
    load_job_record,
    save_job_record,
)

UNKNOWN_CAUSE_MESSAGE = (
    "Its log gives no cause. It may have been killed, or have lacked memory or time: see .snakemake/log/."
)


@contextmanager
def run_job(snakemake: Any) -> Iterator[Any]:
    """Yield the job's settings. On an exception, log its cause as the last entry and exit with status 1."""
    params = snakemake.params.job
    _configure_logging(params["log_prefix"], snakemake.log[0])
    gc.freeze()
    gc.enable()
    try:
        with _record_job(params, snakemake.log[0]):
            yield params["settings"]
    except FoldwiseError as error:
        _exit_with_error(str(error))
    except MemoryError:
        _exit_with_error(
            "It ran out of memory. Run fewer jobs at once, or give it more with --set-resources."
        )
    except OSError as error:
        log.warning("%s", error)  # reaches the terminal even if the disk is full
        _exit_with_error(
            f"{error}\nCheck the directory's free space and permissions, then run the same command again."
        )
    except Exception as error:
        _exit_with_error(describe_exception(error))
    finally:
        gc.freeze()  # skips the garbage collection at interpreter shutdown


def read_failure_cause(log_file: str) -> str | None:
    """Return the last error in `log_file`, or None if there is none, as when the job was killed."""
    path = Path(log_file)
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    _, separator, cause = f"\n{text}".rpartition("\nERROR ")
    return cause.strip() if separator else None


@contextmanager
def _record_job(params: dict[str, Any], log_file: str) -> Iterator[None]:
    """Record the source files as the job read them, which may differ from their content at planning time."""
    previous_record = load_job_record(log_file)
    if params["outdated_marker"] and previous_record.state != params["state"]:
        marker = Path(params["outdated_marker"])
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    save_job_record(replace(previous_record, state=params["state"], is_finished=False), log_file)
    sources = params["input_files"], params["download_records"]
    initial_versions = {path: _get_file_version(path) for path in list_source_paths(*sources)}
    yield
    checksums = compute_checksums(list_source_paths(*sources))
    for path, version in initial_versions.items():
        if version != _get_file_version(path):
            raise FoldwiseError(f"{path} changed while it was being read. Run the same command again.")
    record = JobRecord(
        params["state"], is_finished=True, checksums=checksums, source_revision=params["source_revision"]
    )
    save_job_record(record, log_file)


def _get_file_version(path: Path) -> tuple[int, int] | None:
    """Return the inode and the ctime, which unlike the mtime cannot be set back."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_ctime_ns


def _configure_logging(prefix: str, log_file: str) -> None:
    terminal_handler = logging.StreamHandler()
    terminal_handler.setFormatter(logging.Formatter(f"{prefix.replace('%', '%%')}: %(message)s"))
    terminal_handler.addFilter(lambda record: logging.INFO <= record.levelno < logging.ERROR)
    file_handler = logging.FileHandler(log_file, mode="w", encoding="utf-8")
    file_handler.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    log.handlers = [terminal_handler, file_handler]
    log.propagate = False
    log.setLevel(logging.DEBUG)
    logging.raiseExceptions = False
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").handlers = [file_handler]


def _exit_with_error(cause: str) -> NoReturn:
    log.error("%s", cause)
    sys.exit(1)
