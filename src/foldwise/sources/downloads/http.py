"""HTTP downloads with retries and resumption. A file is validated before it enters the cache."""

import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from time import sleep
from typing import Any

from foldwise.core.errors import FoldwiseError
from foldwise.core.files import compute_checksum
from foldwise.sources.files import TooLargeError, check_size

TIMEOUT = 60.0  # seconds without receiving data
INITIAL_BACKOFF = 1.0  # seconds before the second attempt; doubles after each attempt
MAX_BACKOFF = 60.0
MAX_ATTEMPTS = 5
MAX_NOT_FOUND_ATTEMPTS = 3  # NCBI has returned 404 for files that exist
CHUNK_BYTES = 2**16
RETRY_HINT = "To try again, run with `--forcerun {}`."

FileValidator = Callable[
    [Path], None
]  # raises FoldwiseError if the file is truncated or has the wrong format


class DownloadError(FoldwiseError):
    """Every download attempt failed."""


class NotFoundError(DownloadError):
    """The server returned HTTP 404."""


class _AttemptError(Exception):
    def __init__(self, cause: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after = retry_after


def get_cached_record(path: Path, validate: FileValidator) -> dict[str, Any] | None:
    """Return the record of a valid downloaded or user-supplied file at `path`, or None to download it."""
    if not path.is_file():
        return None
    record = {"path": str(path), "address": None, "sha256": compute_checksum(path)}
    try:
        metadata = json.loads(_get_metadata_path(path).read_bytes())
    except OSError, ValueError:
        metadata = None
    if metadata and metadata.get("sha256") == record["sha256"]:
        return record | metadata
    try:
        validate(path)
    except FoldwiseError as error:
        if metadata:
            return None  # the file was corrupted after its download, so it may be replaced
        raise FoldwiseError(f"{error}\nReplace {path}, or delete it to have it downloaded.") from None
    return record


def move_to_cache(downloaded_path: Path, path: Path, **fields: Any) -> dict[str, Any]:
    """Move a validated file to `path`, and write `fields` and its checksum to a JSON sidecar file."""
    metadata = {**fields, "sha256": compute_checksum(downloaded_path)}
    _get_metadata_path(path).write_text(json.dumps(metadata, indent=1), encoding="utf-8")
    downloaded_path.replace(path)
    return {"path": str(path), **metadata}


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold an exclusive lock for `path`, so that concurrent jobs download it only once."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(f".{path.name}.lock").open("w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise FoldwiseError(
            f"{path} cannot be written: {error.strerror}. Check the directory's permissions and free space."
        ) from None


def download(
    url: str, path: Path, validate: FileValidator, max_attempts: int = MAX_ATTEMPTS, max_bytes: float = inf
) -> dict[str, Any]:
    """Download `url` to `path` unless it is cached, and return its record."""
    with lock_file(path):
        if record := get_cached_record(path, validate):
            return record
        partial_path = path.with_name(f"{path.name}.part")
        for attempt in range(1, max_attempts + 1):
            if path.suffix != ".gz":
                # Do not resume: without gzip's checksum, a mix of two file versions would go undetected.
                partial_path.unlink(missing_ok=True)
            try:
                _download_remainder(url, partial_path, max_bytes)
                _validate_download(partial_path, validate)
            except _AttemptError as error:
                failure = error
            else:
                return move_to_cache(partial_path, path, address=url)
            if attempt == max_attempts or (failure.status == 404 and attempt >= MAX_NOT_FOUND_ATTEMPTS):
                break
            sleep(min(max(INITIAL_BACKOFF * 2 ** (attempt - 1), failure.retry_after), MAX_BACKOFF))
    raise (NotFoundError if failure.status == 404 else DownloadError)(
        f"{url} could not be downloaded in {attempt} attempt(s): {failure}.\n"
        f"Try again later, set FOLDWISE_GEO_MIRROR to a mirror, "
        f"or get the file another way and save it as {path}."
    )


def _get_metadata_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _download_remainder(url: str, partial_path: Path, max_bytes: float) -> None:
    """Append the missing bytes of `url` to `partial_path`."""
    import requests
    from tqdm import tqdm
    from urllib3.exceptions import HTTPError, ReadTimeoutError

    if (
        (bundle := os.environ.get("REQUESTS_CA_BUNDLE"))
        and url.startswith("https")
        and not Path(bundle).exists()
    ):
        raise FoldwiseError(f"REQUESTS_CA_BUNDLE names {bundle}, which does not exist. Fix or unset it.")
    offset = partial_path.stat().st_size if partial_path.exists() else 0
    headers = {"User-Agent": "foldwise", "Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
            status = response.status_code
            if status == 416:  # Range Not Satisfiable: the file may be complete, which validation decides
                partial_path.touch()
                return
            if status not in (200, 206):
                retry_after = response.headers.get("Retry-After", "")
                cause = f"the server answered {status} {response.reason}"
                raise _AttemptError(cause, status, float(retry_after) if retry_after.isdecimal() else 0)
            offset = offset if status == 206 else 0
            remaining_bytes = response.raw.length_remaining
            check_size(partial_path, byte_count=offset + (remaining_bytes or 0))
            if offset + (remaining_bytes or 0) > max_bytes:
                raise TooLargeError(f"{url} is larger than the limit of {max_bytes:,} bytes.")
            total_bytes = offset + remaining_bytes if remaining_bytes else remaining_bytes
            with (
                partial_path.open("ab" if offset else "wb") as file,
                tqdm(
                    desc=partial_path.stem,
                    total=total_bytes,
                    initial=offset,
                    unit="B",
                    unit_scale=True,
                    delay=1,
                ) as progress_bar,
            ):
                # Do not decode: some servers declare a .gz file's compression as a transfer encoding.
                while chunk := response.raw.read1(CHUNK_BYTES, decode_content=False):
                    progress_bar.update(file.write(chunk))
                    check_size(partial_path, byte_count=file.tell())
    except requests.Timeout, ReadTimeoutError:
        raise _AttemptError(f"the server sent nothing for {TIMEOUT:g} seconds") from None
    except requests.exceptions.SSLError:
        raise _AttemptError(
            "its certificate is not trusted (behind a proxy, set REQUESTS_CA_BUNDLE)"
        ) from None
    except requests.RequestException:
        raise _AttemptError("the server could not be reached") from None
    except HTTPError:
        raise _AttemptError("the connection was interrupted") from None
    except FoldwiseError:
        partial_path.unlink(missing_ok=True)
        raise


def _validate_download(partial_path: Path, validate: FileValidator) -> None:
    try:
        validate(partial_path)
    except FoldwiseError as error:
        partial_path.unlink()
        if isinstance(error, TooLargeError):
            raise
        raise _AttemptError(
            str(error).replace(str(partial_path), "the response").split(". ")[0].rstrip(".")
        ) from None
