"""Reads the cohorts that a study trains on."""

from pathlib import Path
from typing import Any

from foldwise.core.cohort import Cohort
from foldwise.core.errors import add_error_context
from foldwise.core.settings import SourceConfig
from foldwise.data.gene_names import add_gene_aliases, has_human_gene_names, read_hgnc
from foldwise.sources.downloads.record import RESOURCES_DIRECTORY
from foldwise.sources.read import read_source


def read_cohorts(
    sources: dict[str, SourceConfig], download_genes: bool
) -> tuple[dict[str, Cohort], dict[str, Any]]:
    """Return the cohorts by name, and the download record of HGNC's table. A single cohort is named ""."""
    cohorts = {}
    for name, source in sources.items():
        with add_error_context(f"cohort {name}" if name else ""):
            cohorts[name] = read_source(**vars(source))
    human_cohorts = [name for name, cohort in cohorts.items() if has_human_gene_names(cohort)]
    if not human_cohorts:
        return cohorts, {"files": {}, "notes": []}
    from foldwise.sources.downloads.hgnc import fetch_hgnc

    mirror = next(filter(None, (source.data.get("mirror") for source in sources.values())), None)
    record = fetch_hgnc(RESOURCES_DIRECTORY, download_genes, mirror)
    if file := record["files"].get("genes"):
        genes = read_hgnc(Path(file["path"]), file["sha256"])
        cohorts |= {name: add_gene_aliases(cohorts[name], genes) for name in human_cohorts}
    return cohorts | {human_cohorts[0]: cohorts[human_cohorts[0]].add_notes(*record["notes"])}, record
