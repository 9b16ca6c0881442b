"""Read any form of a study's `data` setting as a `Cohort`."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import pandas as pd

from foldwise.core.cohort import Cohort, DataKind
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.files import compute_checksum, find_sample_files
from foldwise.core.reader_options import ReaderOptions, override_options
from foldwise.core.settings import FILE_KEYS
from foldwise.core.text import normalize_text
from foldwise.sources.assay import Assay, from_assay
from foldwise.sources.files import read_bytes, read_head
from foldwise.sources.formats.cls import CLS_MAGIC, add_cls_labels
from foldwise.sources.formats.h5ad import HDF5_MAGIC, from_h5ad
from foldwise.sources.formats.r_data import R_MAGIC, from_r
from foldwise.sources.formats.sample_files import TAR_MAGIC, from_sample_files
from foldwise.sources.formats.transcripts import aggregate_to_genes, apply_scaled_tpm
from foldwise.sources.formats.typed import read_labelled_table
from foldwise.sources.formats.value_labels import LabelledTextTable
from foldwise.sources.frames import NamedFrame, convert_frame
from foldwise.sources.geo_files import GeoSeries, is_geo, read_series, read_symbols
from foldwise.sources.instruments import drop_non_measurements
from foldwise.sources.layout import from_text_table
from foldwise.sources.matrix import from_matrix
from foldwise.sources.names import SourceHints, find_duplicates
from foldwise.sources.number_parsing import detect_numeric_columns
from foldwise.sources.sample_sheet import add_sheet, join_sheet
from foldwise.sources.tables import clean_text_table, read_text_table
from foldwise.sources.text_table import TextTable

OBJECT_READERS: dict[bytes, Callable[[Path, bytes, str | None, ReaderOptions], Assay | TextTable]] = {
    R_MAGIC: lambda path, content, name, _: from_r(path, content, name),
    HDF5_MAGIC: lambda path, content, name, options: from_h5ad(
        path, content, name, options.use_declared_scale
    ),
}


def read_source(
    data: Mapping[str, Any],
    *,
    kind: DataKind | None = None,
    id: str | None = None,
    annotations: Sequence[str] = (),
    missing: Sequence[str] = (),
    features: Collection[str] = (),
    keep: Collection[str] = (),
    ungrouped: bool = False,
    options: ReaderOptions | None = None,
    resources: Path = Path("resources"),
) -> Cohort:
    """Read a data source without transforming its values, downloading it first if necessary.

    Args:
        data: The study's `data` mapping, with one of the keys `path`, `files`, `geo`, `kaggle`,
            `bioconductor` and `simulated`.
        kind: The data kind, or None to infer it.
        id: The name of the sample id column, or None to infer it.
        annotations: Columns that hold sample metadata and are never features.
        missing: Additional tokens that mean a missing value.
        features: A trained model's feature ids and symbols, which determine the orientation of new data.
        keep: Columns that are features regardless of their names and values.
        ungrouped: Whether each row is a different patient even if ids repeat.
        options: A trained model's reader options. They apply unless `data` overrides them.
        resources: The directory for downloads.

    Returns:
        A cohort whose `values` have shape (n_samples, n_features). For the kind `table`, n_features is
        0 and all columns are text in `samples`.
    """
    options = override_options(options or ReaderOptions(), data)
    hints = SourceHints(kind, id, annotations, missing, features, keep, ungrouped, options)
    if "simulated" in data:
        from foldwise.sources.simulated import simulate

        return simulate(data["simulated"])
    if "bioconductor" in data:
        from foldwise.sources.bioconductor import read_bioconductor

        cohort = read_bioconductor(data["bioconductor"], hints)
        annotation = _get_local_paths(data).get("annotation")
        return _apply_annotation_file(cohort, annotation) if annotation else cohort
    if "geo" in data or "kaggle" in data:
        return _read_download(data, hints, resources)
    if isinstance(data.get("path"), NamedFrame):
        return _read_frames(data, hints)
    paths = _get_local_paths(data)
    if "files" in data:
        files = find_sample_files(data)
        cohort = _read_files(files, paths, data, hints)
        source = f"{len(cohort.samples):,} samples' own files"
        return _add_origin(cohort, [*files, *paths.values()], source=source)
    if "path" not in data:
        raise FoldwiseError(
            "`data` needs one of `path`, `files`, `geo`, `kaggle`, `bioconductor` and `simulated`."
        )
    cohort = _read_files([paths["path"]], paths, data, hints)
    return _add_origin(cohort, list(paths.values()), source=paths["path"].name)


def guess_kind(data: Mapping[str, Any]) -> DataKind | None:
    """Guess the kind from a file's first rows, without downloads or R. GEO counts give `expression`."""
    if {"geo", "bioconductor", "files"} & set(data):
        return "expression"
    if "path" not in data:
        return None
    head_size = 2**19
    try:
        paths = _get_local_paths(data)
        head = read_head(paths["path"], head_size)
        if is_geo(head) or re.match(HDF5_MAGIC, head):
            return "expression"
        complete_rows = head if len(head) < head_size else head[: head.rfind(b"\n") + 1]
        table = _read_data_table(paths["path"], complete_rows, data, SourceHints())
        hints = SourceHints(annotations=table.header[:1])
        if "samples" in paths:
            return join_sheet(table, _read_sheet([paths["samples"]], data.get("platform"), hints), hints).kind
        kind = from_text_table(table, hints).kind
        # The first rows of a matrix are indistinguishable from an all-numeric table.
        return (
            None
            if kind == "table" and len(head) == head_size and detect_numeric_columns(table)[2:].all()
            else kind
        )
    except FoldwiseError:  # `read_source` reports the error, if the complete file has one
        return None


def _get_local_paths(data: Mapping[str, Any]) -> dict[str, Path]:
    return {key: Path(data[key]).expanduser() for key in FILE_KEYS if data.get(key)}


def _read_download(data: Mapping[str, Any], hints: SourceHints, resources: Path) -> Cohort:
    from foldwise.sources.downloads.fetch import fetch_source

    record = fetch_source(data, resources)
    paths = {role: Path(file["path"]) for role, file in record["files"].items()} | _get_local_paths(data)
    hints = replace(hints, kind=hints.kind or record.get("kind"))
    cohort = _read_files([paths["path"]], paths, {**data, "platform": record.get("platform")}, hints)
    if "samples" in record["files"] and cohort.samples.index.name != "sample" and "sample" in cohort.samples:
        cohort = replace(cohort, samples=cohort.samples.reset_index().set_index("sample"))  # by accession
    urls = [file["address"] for file in record["files"].values() if file["address"]]
    origin_fields = {
        key: record[key] for key in ("source", "accession", "platform", "version") if record.get(key)
    }
    return _add_origin(
        cohort.add_notes(*record["notes"]), list(paths.values()), addresses=urls, **origin_fields
    )


def _add_origin(cohort: Cohort, paths: Sequence[Path], **origin_fields: Any) -> Cohort:
    """Record `origin_fields` and the checksum of each of `paths` in `cohort.origin`."""
    duplicate_names = set(find_duplicates(path.name for path in paths))
    checksums = {}
    for path in paths:
        name = f"{path.parent.name}/{path.name}" if path.name in duplicate_names else path.name
        checksums[name] = compute_checksum(path)
    return replace(
        cohort, origin={**cohort.origin, **origin_fields, "simulated": False, "checksums": checksums}
    )


def _read_files(
    files: Sequence[Path], paths: Mapping[str, Path], data: Mapping[str, Any], hints: SourceHints
) -> Cohort:
    """Read the values from `files`. `paths` maps roles such as `samples` and `annotation` to files."""
    sheet_paths = [path for role, path in paths.items() if role.startswith("samples")]
    annotation = paths.get("annotation")
    has_cls_labels = bool(sheet_paths and re.match(CLS_MAGIC, read_head(sheet_paths[0], 64)))
    sheet = (
        _read_sheet(sheet_paths, data.get("platform"), hints) if sheet_paths and not has_cls_labels else None
    )
    if "files" in data or re.match(TAR_MAGIC, read_head(files[0], 512)):
        assay, transcripts = from_sample_files(files, sheet, hints.options.transcript_counts == "scaled_tpm")
        if transcripts:
            assay = aggregate_to_genes(assay, annotation, hints)
            annotation = None  # it mapped transcripts to genes, so it is not read again for symbols
        assay = apply_scaled_tpm(assay)
        cohort = _add_optional_sheet(from_assay(assay, hints), assay.path, sheet, hints)
    else:
        cohort = _read_file(
            files[0], data, sheet, replace(hints, annotations=()) if has_cls_labels else hints, has_cls_labels
        )
    cohort = _record_label_use(cohort, sheet)
    if has_cls_labels:
        cohort = add_cls_labels(cohort, sheet_paths[0], read_bytes(sheet_paths[0]))
    if len(set(cohort.samples.get("platform_id", ()))) > 1 and "library_strategy" in cohort.samples:
        cohort = replace(cohort, batch="platform_id").add_notes(
            "The sequencers are batches (`batch`, `platform`)."
        )
    return _apply_annotation_file(cohort, annotation) if annotation and cohort.features else cohort


def _read_file(
    path: Path, data: Mapping[str, Any], sheet: TextTable | None, hints: SourceHints, is_matrix: bool
) -> Cohort:
    content = read_bytes(path)
    if is_geo(content):
        return _from_series(read_series(path, content, data.get("platform")), sheet, hints)
    assay_name = str(data["assay"]) if "assay" in data else None
    if reader := next((reader for magic, reader in OBJECT_READERS.items() if re.match(magic, content)), None):
        parsed = reader(path, content, assay_name, hints.options)
        if isinstance(parsed, Assay):
            return _add_optional_sheet(from_assay(parsed, hints), path, sheet, hints)
        table = drop_non_measurements(clean_text_table(parsed))
    elif assay_name:
        raise FoldwiseError(
            f"{path} is not an R or .h5ad file, so it has no assay {assay_name!r}. Remove `assay`."
        )
    else:
        table = _read_data_table(path, content, data, hints)
    del content
    if sheet:
        cohort = join_sheet(table, sheet, hints)
    else:
        cohort = from_matrix(table, hints) if is_matrix else from_text_table(table, hints)
    return _record_label_use(cohort, table)


def _record_label_use(cohort: Cohort, table: TextTable | None) -> Cohort:
    """Add to `origin` which variables were read as value labels, for the saved `ReaderOptions`."""
    if not isinstance(table, LabelledTextTable) or not table.uses_labels:
        return cohort
    uses_labels = cohort.origin.get("uses_labels", {}) | table.uses_labels
    return replace(cohort, origin={**cohort.origin, "uses_labels": uses_labels})


def _add_optional_sheet(cohort: Cohort, path: Path, sheet: TextTable | None, hints: SourceHints) -> Cohort:
    return add_sheet(cohort, path, sheet, hints) if sheet else cohort


def _read_data_table(path: Path, content: bytes, data: Mapping[str, Any], hints: SourceHints) -> TextTable:
    sheet = str(data["sheet"]) if "sheet" in data else None
    if not sheet and (labelled := read_labelled_table(path, content, hints)):
        return drop_non_measurements(clean_text_table(labelled))
    return drop_non_measurements(
        read_text_table(path, content, list(map(str, data.get("columns", ()))), sheet)
    )


def _read_frames(data: Mapping[str, NamedFrame], hints: SourceHints) -> Cohort:
    tables = {key: convert_frame(named_frame.frame, Path(named_frame)) for key, named_frame in data.items()}
    tables["path"] = drop_non_measurements(tables["path"])
    cohort = (
        join_sheet(tables["path"], tables["samples"], hints)
        if "samples" in tables
        else from_text_table(tables["path"], hints)
    )
    checksums = {
        str(named_frame): sha256(pd.util.hash_pandas_object(named_frame.frame).to_numpy()).hexdigest()
        for named_frame in data.values()
    }
    return replace(cohort, origin={"source": str(data["path"]), "simulated": False, "checksums": checksums})


def _read_sheet(paths: Sequence[Path], platform: str | None, hints: SourceHints) -> TextTable:
    """Read the sample sheet. A GEO series with several sequencing platforms has one file for each."""
    if not is_geo(read_head(paths[0], 64)):
        content = read_bytes(paths[0])
        labelled = read_labelled_table(paths[0], content, hints)
        return clean_text_table(labelled) if labelled else read_text_table(paths[0], content)
    parts = [read_series(path, read_bytes(path), platform).samples for path in paths]
    canonical_names: dict[str, str] = {}
    samples = pd.concat(
        part.rename(columns=lambda name: canonical_names.setdefault(normalize_text(name), name))
        for part in parts
    )
    return convert_frame(samples, paths[0])


def _from_series(series: GeoSeries, sheet: TextTable | None, hints: SourceHints) -> Cohort:
    table = series.table
    metadata = series.samples
    if not table.row_count:
        raise FoldwiseError(
            f"{table.path} describes {len(metadata)} samples, but its table of values is empty, "
            "as is usual for RNA-seq.\n"
            f"Use `data: {{geo: {series.accession or 'GSE...'}}}` to get its counts, "
            "or name a file of counts as `path` and this file as `samples`."
        )
    if not hints.kind and "library_strategy" not in metadata:
        hints = replace(hints, kind="expression")  # a microarray, even if its values are integers
    columns = [index for index, name in enumerate(table.header) if name in metadata.index]
    cohort = from_matrix(table, replace(hints, annotations=()), columns)
    cohort = replace(cohort, samples=metadata.loc[cohort.samples.index])
    if samples_without_values := metadata.index.difference(cohort.samples.index).tolist():
        cohort = cohort.add_notes(
            f"Left out {len(samples_without_values)} sample(s) without values: "
            f"{format_names(samples_without_values)}."
        ).record_exclusion("without measurements", len(samples_without_values))
    cohort = _add_optional_sheet(cohort, table.path, sheet, hints)
    platform = "".join(metadata["platform_id"].iloc[:1]) if "platform_id" in metadata else ""
    origin = {key: value for key, value in (("accession", series.accession), ("platform", platform)) if value}
    return replace(_add_symbols(cohort, series.symbols), origin=origin)


def _apply_annotation_file(cohort: Cohort, path: Path) -> Cohort:
    try:
        symbols = read_symbols(path, read_bytes(path))
    except FoldwiseError as error:  # symbols are optional, so the study continues
        return cohort.add_notes(f"There are no gene symbols. {str(error).splitlines()[0]}")
    if set(map(str.casefold, symbols)).isdisjoint(map(str.casefold, cohort.features)):
        return cohort.add_notes(f"{path.name} has no gene symbols for these features.")
    return _add_symbols(cohort, symbols)


def _add_symbols(cohort: Cohort, symbols: Mapping[str, str]) -> Cohort:
    casefolded_symbols = {probe.casefold(): symbol for probe, symbol in symbols.items()}
    matched = {
        name: symbol
        for name in cohort.features
        if (symbol := symbols.get(name) or casefolded_symbols.get(name.casefold()))
    }
    entrez_aliases = {name: [number] for name, number in matched.items() if number.isdecimal()}
    gene_symbols = {name: symbol for name, symbol in matched.items() if name not in entrez_aliases}
    return replace(cohort, symbols=cohort.symbols | gene_symbols, aliases=entrez_aliases)
