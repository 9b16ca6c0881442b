"""Convert a numeric matrix whose sample and feature axes are known to a `Cohort`."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats
from foldwise.core.cohort import Cohort, DataKind, Scale
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.sources import names
from foldwise.sources.files import check_size
from foldwise.sources.frames import convert_frame
from foldwise.sources.matrix import map_gene_symbols
from foldwise.sources.measurement import infer_kind
from foldwise.sources.names import SourceHints
from foldwise.sources.non_features import remove_non_features
from foldwise.sources.rows import to_text_frame


@dataclass(frozen=True)
class Assay:
    """A numeric matrix with its sample and feature metadata, as a format reader returns it.

    Attributes:
        path: The source file, for messages.
        values: Dense or sparse matrix of shape (n_samples, n_features).
        samples: Sample metadata, indexed by sample id.
        genes: Feature metadata, indexed by feature id.
        notes: Messages for the user on how the file was read.
        kind: The data kind, if the format determines it.
        declared_scale: The scale of `values`, if the file declares it.
        tpm: TPM of shape (n_samples, n_features), if `values` are a quantifier's estimated counts.
    """

    path: Path
    values: Any
    samples: pd.DataFrame
    genes: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    kind: DataKind | None = None
    declared_scale: Scale | None = None
    tpm: Floats | None = None


def from_assay(assay: Assay, hints: SourceHints) -> Cohort:
    """Validate `assay` and convert it to a cohort. Non-finite values become NaN."""
    path = assay.path
    ids = list(map(str, assay.samples.index))
    if assay.values.shape != (len(ids), len(assay.genes)) or not all(assay.values.shape):
        raise FoldwiseError(f"{path} needs values, and a name for each sample and each feature.")
    if duplicates := names.find_duplicates(ids):
        raise FoldwiseError(
            f"{path} has the samples {format_names(duplicates)} more than once. Give each its own id."
        )
    check_size(path, cell_count=len(ids) * len(assay.genes))
    dense = assay.values.toarray() if hasattr(assay.values, "toarray") else assay.values
    values = np.require(dense, float, ["C", "W"])
    values[~np.isfinite(values)] = np.nan  # R's NA is a signaling NaN
    features, original_names, id_notes = names.make_feature_ids(list(map(str, assay.genes.index)))
    symbol_columns = (
        cells for name, cells in assay.genes.items() if names.SYMBOL_COLUMN_PATTERN.fullmatch(str(name))
    )
    symbols = map_gene_symbols(features, [str(cell) for cell in next(symbol_columns, ())])
    index = pd.Index(ids, name="sample name" if "sample" in assay.samples else "sample", dtype=str)
    samples = pd.DataFrame(index=index)
    if not assay.samples.empty:
        samples, _ = to_text_frame(
            convert_frame(assay.samples.reset_index(drop=True), path), index, hints.missing
        )
    kind, kind_notes = infer_kind(values, hints.kind or assay.kind)
    notes = (*assay.notes, *id_notes, *kind_notes)
    cohort = Cohort(
        kind,
        values,
        features,
        samples,
        original_names | symbols,
        notes=notes,
        declared_scale=assay.declared_scale,
    )
    return remove_non_features(cohort, hints)


def choose_assay(path: Path, available: Collection[str], requested: str | None) -> tuple[str, list[str]]:
    """Return the `requested` assay name, by default the first, and a note that lists the other assays."""
    if not available:
        raise FoldwiseError(f"{path} holds no matrix of values.")
    if requested and requested not in available:
        raise FoldwiseError(f"{path} has no assay {requested!r}. It has {format_names(available, 20)}.")
    chosen = requested or next(iter(available))
    unused_names = format_names(name for name in available if name != chosen)
    if not unused_names:
        return chosen, []
    return chosen, [f"Read {chosen!r} of {path.name}, and not {unused_names} (`assay`)."]
