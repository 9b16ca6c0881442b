"""Downloads HGNC's table of human genes, which is optional for a study."""

import os
from pathlib import Path
from typing import Any

from foldwise.core.errors import FoldwiseError
from foldwise.sources.downloads.http import RETRY_HINT, NotFoundError, download, get_cached_record
from foldwise.sources.files import read_head

HGNC_FILE = "hgnc_complete_set.txt"
HGNC_URL = f"https://storage.googleapis.com/public-download-files/hgnc/tsv/tsv/{HGNC_FILE}"
HGNC_MISSING_NOTE = "Genes are matched by id and symbol only, without HGNC's table."


def fetch_hgnc(resources: Path, allow_download: bool, mirror: str | None = None) -> dict[str, Any]:
    """Return a record like that of `fetch_source`. If a GEO mirror is set, it replaces HGNC's server."""
    mirror = mirror or os.environ.get("FOLDWISE_GEO_MIRROR")
    url = os.environ.get("FOLDWISE_HGNC_URL") or (f"{mirror.rstrip('/')}/{HGNC_FILE}" if mirror else HGNC_URL)
    path = resources / "genes" / HGNC_FILE
    failure_marker = path.with_name(f"{HGNC_FILE}.failed")
    candidate_paths = [
        directory / name for directory in (path.parent, resources) for name in (HGNC_FILE, f"{HGNC_FILE}.gz")
    ]
    retry_hint = ""
    try:
        record = next(
            filter(
                None, (get_cached_record(candidate, _validate_hgnc_table) for candidate in candidate_paths)
            ),
            None,
        )
        if not record and allow_download and url != "none" and not failure_marker.exists():
            record = download(url, path, _validate_hgnc_table, max_attempts=1)
    except FoldwiseError as error:
        record = None
        retry_hint = f" {RETRY_HINT.format('read')}"
        if isinstance(error, NotFoundError):  # later jobs skip the request
            failure_marker.write_text(f"{error}\n", encoding="utf-8")
    if record:
        return {"files": {"genes": record}, "notes": []}
    if failure_marker.exists():
        retry_hint = f" To ask again, delete {failure_marker}."
    return {"files": {}, "notes": [f"{HGNC_MISSING_NOTE} Save it as {path}.{retry_hint}"]}


def _validate_hgnc_table(path: Path) -> None:
    header = read_head(path, 4000).split(b"\n")[0].split()
    if not {b"symbol", b"prev_symbol", b"entrez_id", b"ensembl_gene_id"} <= set(header):
        raise FoldwiseError(f"{path} is not HGNC's complete set.")
