"""Pickled artifacts that the jobs of one run exchange. Saved models never use pickle."""

import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from foldwise.core.files import FilePath, write_atomically


def save_artifact(value: object, path: FilePath) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        pickle.dump(value, stream, protocol=5)


def load_artifact(path: FilePath) -> Any:
    with Path(path).open("rb") as stream:
        return pickle.load(stream)


def save_artifacts(items: Iterable[tuple[str, object]], path: FilePath) -> None:
    """Pickle (key, value) `items` into one zip file, with one value in memory at a time."""
    with write_atomically(path) as temporary_path, ZipFile(temporary_path, "w") as archive:
        for key, value in items:
            with archive.open(key, "w", force_zip64=True) as stream:
                pickle.dump(value, stream, protocol=5)


class ArtifactStore:
    """Reads back, by key, what `save_artifacts` wrote to one or more files."""

    def __init__(self, *paths: FilePath) -> None:
        self.paths = {}
        for path in paths:
            with ZipFile(path) as archive:
                self.paths.update(dict.fromkeys(archive.namelist(), path))

    def __contains__(self, key: str) -> bool:
        return key in self.paths

    def __getitem__(self, key: str) -> Any:
        with ZipFile(self.paths[key]) as archive, archive.open(key) as stream:
            return pickle.load(stream)
