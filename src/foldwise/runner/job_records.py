"""Records of the state that each job last ran with, and of whether it finished."""

import json
from dataclasses import dataclass
from pathlib import Path

from foldwise.core.files import compute_checksum, write_json
from foldwise.sources.downloads.record import list_cached_files

# Inside .snakemake/, so that these records are deleted together with Snakemake's metadata.
JOB_RECORDS_DIRECTORY = Path(".snakemake", "foldwise")
_STORED_NAMES = {"state": "state", "is_finished": "done", "checksums": "read", "source_revision": "edition"}


@dataclass(frozen=True)
class JobRecord:
    """The last execution of a job.

    Attributes:
        state: The `Job.state` that the job started with.
        is_finished: Whether the job finished without an error.
        checksums: The checksum of each source file when the job last finished, or None if it never has.
        source_revision: The `Job.source_revision` that the job last finished with.
    """

    state: str = ""
    is_finished: bool = False
    checksums: dict[str, str] | None = None
    source_revision: int = 0


def load_job_record(log_file: str) -> JobRecord:
    """Load the record of the job that `log_file` identifies. It is empty if the job has never started."""
    path = _get_record_path(log_file)
    if not path.is_file():
        return JobRecord()
    stored = json.loads(path.read_bytes())
    return JobRecord(**{name: stored[stored_name] for name, stored_name in _STORED_NAMES.items()})


def save_job_record(record: JobRecord, log_file: str) -> None:
    stored = {stored_name: getattr(record, name) for name, stored_name in _STORED_NAMES.items()}
    write_json(stored, _get_record_path(log_file))


def list_source_paths(input_files: list[str], download_records: list[str]) -> list[Path]:
    """List the existing files among `input_files` and the downloads in `download_records`."""
    paths = [Path(file) for file in input_files]
    for record in download_records:
        paths += list_cached_files(Path(record))
    return [path for path in paths if path.is_file()]


def compute_checksums(paths: list[Path]) -> dict[str, str]:
    return {str(path): compute_checksum(path) for path in paths}


def _get_record_path(log_file: str) -> Path:
    return (JOB_RECORDS_DIRECTORY / log_file).with_suffix(".json")
