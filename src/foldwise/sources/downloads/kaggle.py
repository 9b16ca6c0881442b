"""Downloads one file of a Kaggle data set with kagglehub.

The client runs in a subprocess (this module, as a script), because its calls have no timeout and it is
configured through environment variables.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

from foldwise.core.errors import FoldwiseError
from foldwise.core.files import write_atomically
from foldwise.sources.downloads.http import get_cached_record, lock_file, move_to_cache
from foldwise.sources.files import check_size, iter_chunks, read_head, translate_read_errors

HANDLE_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*(/versions/[0-9]+)?", re.ASCII)
TIMEOUT = 90.0  # seconds without receiving data
RESULT_FILE = "outcome.json"
ACCESS_DENIED_MESSAGE = (
    "Kaggle refused access. Check the name of the data set. A public one needs no login, but old "
    "credentials in ~/.kaggle or the KAGGLE_* variables get it refused: renew or remove them"
)
STATUS_MESSAGES = {
    401: ACCESS_DENIED_MESSAGE,
    403: ACCESS_DENIED_MESSAGE,
    404: "Kaggle has no such data set, version or file. Check each on its page; letter case counts",
    429: "Kaggle has had too many requests from here. Try again later",
}


def fetch_kaggle(handle: str, file: str | None, resources: Path) -> dict[str, Any]:
    if not HANDLE_PATTERN.fullmatch(handle):
        raise FoldwiseError(
            f"{handle!r} is not a Kaggle data set. Write owner/slug or owner/slug/versions/N."
        )
    relative_path = PurePosixPath(file or "")
    if not relative_path.name or relative_path.is_absolute() or ".." in relative_path.parts:
        raise FoldwiseError(f"Name one of the files of {handle} with `file`, as in `file: train.csv`.")
    path = resources / "kaggle" / handle / relative_path
    record = get_cached_record(path, _validate_file) or _download(handle, str(relative_path), path)
    version = record.pop("version", None)
    return {"source": f"Kaggle {handle}, {file}", "version": version, "files": {"path": record}, "notes": []}


def _validate_file(path: Path) -> None:
    if read_head(path, 200).lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise FoldwiseError(f"{path.name} is a web page and not data.")
    if not sum(map(len, iter_chunks(path))):
        raise FoldwiseError(f"{path.name} is empty.")


def _download(handle: str, file: str, path: Path) -> dict[str, Any]:
    with lock_file(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as temporary_directory:
        if record := get_cached_record(path, _validate_file):
            return record
        try:
            downloaded_path = _run_client(handle, file, Path(temporary_directory).resolve())
            _unzip(downloaded_path)
            _validate_file(downloaded_path)
        except FoldwiseError as error:
            raise FoldwiseError(
                f"{file} of the Kaggle data set {handle} could not be downloaded.\n{error}\n"
                f"You can also download it in a browser and save it as {path}."
            ) from None
        # kagglehub reports the version only as part of the path: datasets/owner/slug/versions/N/file.
        version_parts = downloaded_path.relative_to(Path(temporary_directory).resolve()).parts[:5]
        server = os.environ.get("KAGGLE_API_ENVIRONMENT", "PROD")  # selects the client's test servers
        site = "https://kaggle.com" if server == "PROD" else f"kaggle://{server.lower()}"
        return move_to_cache(
            downloaded_path, path, address="/".join([site, *version_parts]), version=int(version_parts[-1])
        )


def _unzip(path: Path) -> None:
    """Extract `path` in place. Kaggle zips some files, and kagglehub skips those with a space in the name."""
    if zipfile.is_zipfile(path):
        with translate_read_errors(path), zipfile.ZipFile(path) as archive:
            if archive.namelist() == [path.name]:
                check_size(path, byte_count=archive.getinfo(path.name).file_size)
                with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                    shutil.copyfileobj(archive.open(path.name), file)


def _run_client(handle: str, file: str, temporary_directory: Path) -> Path:
    # In Kaggle's and Colab's notebooks the client would otherwise mount the data somewhere else.
    environment = {
        "KAGGLEHUB_CACHE": str(temporary_directory),
        "DISABLE_KAGGLE_CACHE": "1",
        "DISABLE_COLAB_CACHE": "1",
    }
    command = [sys.executable, "-m", __name__, handle, file]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL) as client:
        size = 0
        last_progress_time = time.monotonic()
        while client.poll() is None:
            time.sleep(0.1)
            if (current_size := _get_directory_size(temporary_directory)) != size:
                size = current_size
                last_progress_time = time.monotonic()
            elif time.monotonic() - last_progress_time > TIMEOUT:
                client.kill()
                raise FoldwiseError(f"Kaggle sent nothing for {TIMEOUT:g} seconds. Try again later.")
    if client.returncode:
        raise FoldwiseError("kagglehub stopped, with the message above.")
    result = json.loads((temporary_directory / RESULT_FILE).read_bytes())
    if "cause" in result:
        raise FoldwiseError(f"{result['cause']}.")
    return Path(result["path"])


def _get_directory_size(directory: Path) -> int:
    try:
        return sum(path.stat().st_size for path in directory.rglob("*"))
    except FileNotFoundError:  # the client moved a file during the scan, which counts as progress
        return -1


def _call_client(handle: str, file: str) -> dict[str, str]:
    import kagglehub
    import requests

    try:
        return {"path": kagglehub.dataset_download(handle, path=file)}
    except requests.HTTPError as error:
        status = 0 if error.response is None else error.response.status_code
        return {
            "cause": STATUS_MESSAGES.get(status, f"Kaggle answered with an error ({status}). Try again later")
        }
    except requests.RequestException:
        return {"cause": "The connection to Kaggle failed. Check the network, and try again"}
    except Exception as error:  # the client has no common exception base class
        return {"cause": f"kagglehub failed: {error!r}"}


if __name__ == "__main__":
    Path(os.environ["KAGGLEHUB_CACHE"], RESULT_FILE).write_text(
        json.dumps(_call_client(*sys.argv[1:])), "utf-8"
    )
