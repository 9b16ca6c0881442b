"""File utilities. All writes are atomic."""

import glob
import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from foldwise.core.errors import FoldwiseError

FilePath = str | PathLike[str]


@contextmanager
def write_atomically(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{target.name}.partial")
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(text: str, path: FilePath) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(value: object, path: FilePath) -> None:
    write_text(json.dumps(value, indent=2, ensure_ascii=False), path)


def remove_stale_tables(directory: Path, log_directory: Path, names: Collection[str]) -> None:
    """Remove the tables and logs not in `names`. A table without a log belongs to the user and is kept."""
    for log in log_directory.glob("*.log"):
        if log.stem not in names:
            (directory / f"{log.stem}.tsv").unlink(missing_ok=True)
            log.unlink()


def find_sample_files(data: Mapping[str, Any]) -> list[Path]:
    """Expand the paths, directories and glob patterns in `data["files"]`.

    Hidden files and the source's `samples` and `annotation` files are excluded.
    """
    files: set[Path] = set()
    entries = [data["files"]] if isinstance(data["files"], str) else data["files"]
    for entry in entries:
        pattern = str(Path(entry).expanduser())
        roots = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
        names = list(roots)
        for root in roots:
            names += glob.glob(f"{glob.escape(root)}/**", recursive=True)  # noqa: PTH207
        matches = {Path(name) for name in names if Path(name).is_file()}
        if not matches:
            raise FoldwiseError(
                f"No file matches {entry!r}.\nRelative paths start at the working directory, {Path.cwd()}."
            )
        files |= matches
    excluded = {Path(data[key]).expanduser().resolve() for key in ("samples", "annotation") if key in data}
    return sorted(path for path in files if path.resolve() not in excluded)


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
