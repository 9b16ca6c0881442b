"""Determines whether the run that locked the working directory has certainly terminated.

A run and each of its jobs hold a shared lock on one file, which the kernel releases however they exit.
"""

import fcntl
import json
import os
import socket
from contextlib import suppress

from foldwise.core.files import write_json
from foldwise.runner.job_records import JOB_RECORDS_DIRECTORY

LIVENESS_FILE = JOB_RECORDS_DIRECTORY / "alive"
OWNERS_FILE = JOB_RECORDS_DIRECTORY / "owners"
UNLOCK_HINT = "When you are sure that it has ended, run the same command with --unlock, then without."


def acquire_liveness_lock() -> None:
    """Hold a shared lock on `LIVENESS_FILE` until this process exits."""
    # Some network file systems do not support locks. `_is_any_process_alive` is then always true.
    with suppress(OSError):
        fcntl.flock(os.open(LIVENESS_FILE, os.O_RDWR | os.O_CREAT), fcntl.LOCK_SH)


def record_lock_owner(locks: list[str], is_local: bool) -> None:
    """Record this host as the owner of the `locks` that have none, and drop the entries of other locks."""
    JOB_RECORDS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    acquire_liveness_lock()
    recorded_owners = _load_owners()
    current_owner = {"host": socket.gethostname(), "local": is_local}
    write_json({lock: recorded_owners.get(lock, current_owner) for lock in locks}, OWNERS_FILE)


def get_unlock_warning(locks: list[str]) -> str | None:
    """Return why the owner of `locks` may still be running, or None if it is safe to unlock."""
    owners = [_load_owners().get(lock) for lock in locks]
    if _is_any_process_alive():
        return "Another run, or one of its jobs, is still running in this directory. Wait for it, or stop it."
    if not all(owners):
        return f"Another run of Snakemake has locked this directory.\n{UNLOCK_HINT}"
    for owner in filter(None, owners):
        if owner["host"] != socket.gethostname():
            return f"A run on {owner['host']} has locked this directory.\n{UNLOCK_HINT}"
        if not owner["local"]:
            return f"A run has locked this directory, and may still have jobs on the cluster.\n{UNLOCK_HINT}"
    return None


def _is_any_process_alive() -> bool:
    try:
        with LIVENESS_FILE.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def _load_owners() -> dict[str, dict[str, object]]:
    return json.loads(OWNERS_FILE.read_bytes()) if OWNERS_FILE.is_file() else {}
