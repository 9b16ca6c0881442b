"""Downloads the files of a `geo` or `kaggle` source."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


def fetch_source(data: Mapping[str, Any], resources: Path) -> dict[str, Any]:
    """Download the files of the source `data`, unless valid copies are cached in `resources`.

    Returns:
        A record that is identical on repeated calls. It has `source`, `notes` and `files`, which maps each
        file's role to its `path`, `address` and `sha256`; and `accession`, `platform` or `version` where
        they apply.
    """
    if "kaggle" in data:
        from foldwise.sources.downloads.kaggle import fetch_kaggle

        return fetch_kaggle(data["kaggle"], data.get("file"), Path(resources))
    from foldwise.sources.downloads.geo import fetch_geo

    return fetch_geo(data, Path(resources))
