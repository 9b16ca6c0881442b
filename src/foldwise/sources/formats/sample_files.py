"""Combines per-sample quantification files, on disk or in archives, into one assay."""

import re
import tarfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from foldwise.core.errors import FoldwiseError, format_names
from foldwise.sources.assay import Assay
from foldwise.sources.files import (
    MAX_UNCHECKED_BYTES,
    as_utf8,
    check_size,
    decompress_stream,
    translate_read_errors,
)
from foldwise.sources.formats.quantification import Quantification, read_quantification
from foldwise.sources.formats.sample_names import infer_sample_names, match_sheet_names
from foldwise.sources.formats.workbook import WORKBOOK_MAGICS
from foldwise.sources.text_table import TextTable

TAR_MAGIC = rb"(?s).{257}ustar"
HEAD_BYTES = 2**16
MAX_SAMPLE_BYTES = 2 * MAX_UNCHECKED_BYTES  # per file; featureCounts' exon lists reach 30 MB
ZIP_ENCRYPTED_FLAG = 1

QuantificationsByPath = dict[Path, Quantification]


def from_sample_files(
    paths: Sequence[Path], sheet: TextTable | None, with_tpm: bool = False
) -> tuple[Assay, bool]:
    """Return the assay, and whether its features are transcripts.

    Only the files with the most common layout are used. In a tie, gene-level files take precedence.
    """
    by_layout: dict[tuple[tuple[int, ...], bool], QuantificationsByPath] = defaultdict(dict)
    errors: dict[Path, FoldwiseError] = {}
    name_patterns: set[str] = set()
    for path, file in chain.from_iterable(map(_iter_members, paths)):
        try:
            content = _read_content(
                path, file, has_known_name_pattern=_get_name_pattern(path) in name_patterns
            )
            quantification = read_quantification(path, content, with_tpm)
        except FoldwiseError as error:
            errors[path] = error
            continue
        name_patterns.add(_get_name_pattern(path))
        samples = by_layout[quantification.layout, ".genes." in path.name]
        samples[path] = _align_features(quantification, samples)
        check_size(path, cell_count=len(samples) * len(quantification.ids))
    if not by_layout:
        if not errors:
            raise FoldwiseError(f"There are no files in {format_names(paths, 3)}.")
        # The files with the most common name pattern are the most likely to be the samples.
        pattern_counts = Counter(map(_get_name_pattern, errors))
        raise errors[max(errors, key=lambda path: pattern_counts[_get_name_pattern(path)])]
    layout, is_gene_level = max(by_layout, key=lambda key: (len(by_layout[key]), key[1]))
    samples = by_layout.pop((layout, is_gene_level))
    skipped_paths = [*errors, *chain.from_iterable(by_layout.values())]
    if mismatched_path := next(_iter_skipped_samples(skipped_paths, list(samples), sheet), None):
        raise errors.get(mismatched_path) or FoldwiseError(
            f"{mismatched_path} has a different layout from {next(iter(samples))}. Regenerate or remove it."
        )
    notes = [f"Read {len(samples):,} file(s), one for each sample."]
    if skipped_paths:
        skipped_names = format_names((path.name for path in skipped_paths), 3)
        notes.append(f"Left out {len(skipped_paths):,} other file(s): {skipped_names}.")
    is_transcript_level = next(iter(samples.values())).is_transcript_level and not is_gene_level
    return _stack_samples(samples, sheet, notes), is_transcript_level


def _iter_skipped_samples(
    skipped_paths: list[Path], sample_paths: list[Path], sheet: TextTable | None
) -> Iterator[Path]:
    """Yield the `skipped_paths` that appear to be samples.

    Such a file has the name pattern of one of `sample_paths`, or has the same suffixes and matches a sample
    in `sheet` that has no file.
    """
    if not skipped_paths:
        return
    all_paths = [*sample_paths, *skipped_paths]
    names = dict(zip(all_paths, match_sheet_names(all_paths, sheet), strict=True))
    name_patterns = set(map(_get_name_pattern, sample_paths))
    suffixes = {tuple(path.suffixes) for path in sample_paths}
    samples_without_file = set(names.values()) - {"", *map(names.get, sample_paths)}
    for path in skipped_paths:
        if _get_name_pattern(path) in name_patterns or (
            tuple(path.suffixes) in suffixes and names[path] in samples_without_file
        ):
            yield path


def _read_content(path: Path, file: Any, has_known_name_pattern: bool) -> bytes:
    """Read and decompress `file`.

    Large read and alignment files may share a directory with the counts. So unless `has_known_name_pattern`,
    the first `HEAD_BYTES` are parsed before the remainder is read.
    """
    with translate_read_errors(path):
        head = (file := decompress_stream(file)).read(HEAD_BYTES)
        if len(head) == HEAD_BYTES and not has_known_name_pattern and not head.startswith(WORKBOOK_MAGICS):
            read_quantification(path, as_utf8(head).rpartition(b"\n")[0] or head.rpartition(b"\r")[0])
        content = head + file.read(MAX_SAMPLE_BYTES)
    if len(content) > MAX_SAMPLE_BYTES:
        raise FoldwiseError(f"{path} is too large for one sample's counts.")
    return content


def _iter_members(path: Path) -> Iterator[tuple[Path, Any]]:
    """Yield the path and stream of the file, or of each member of an archive, without extracting to disk."""
    with translate_read_errors(path), path.open("rb") as file:
        if path.suffix.lower() == ".zip":
            archive = zipfile.ZipFile(file)
            unencrypted_files = (
                info
                for info in archive.infolist()
                if not info.is_dir() and not info.flag_bits & ZIP_ENCRYPTED_FLAG
            )
            members: Iterator[tuple[str, Any]] = (
                (info.filename, archive.open(info)) for info in unencrypted_files
            )
        elif re.match(TAR_MAGIC, (stream := BufferedReader(decompress_stream(file))).peek(512)):
            members = _iter_tar_members(path, stream)
        else:
            yield path, stream
            return
        for name, member in members:
            if not re.search(r"(^|/)(\.[^./]|__MACOSX)", name):
                yield Path(f"{path}/{name}"), member


def _iter_tar_members(path: Path, stream: BufferedReader) -> Iterator[tuple[str, Any]]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            check_size(path, byte_count=member.offset_data + member.size)
            if member.isfile():
                yield member.name, archive.extractfile(member)
    stream.read(HEAD_BYTES)  # reading to the end verifies the gzip checksum


def _get_name_pattern(path: Path) -> str:
    """Return the file name with each number replaced by 0."""
    return re.sub(r"\d+", "0", path.name)


def _align_features(quantification: Quantification, previous: QuantificationsByPath) -> Quantification:
    """Reorder the features to match the first of `previous` and reuse its ids, if the id sets are equal."""
    reference = next(iter(previous.values()), quantification)
    if quantification.ids.equals(reference.ids):
        return replace(
            reference, values=quantification.values, tpm=quantification.tpm, column=quantification.column
        )
    indices = pc.index_in(reference.ids, quantification.ids)
    if (
        indices.null_count
        or len(pc.unique(indices)) != len(quantification.ids)
        or len(quantification.ids) != len(reference.ids)
    ):
        return quantification
    order = indices.to_numpy()
    tpm = None if quantification.tpm is None else quantification.tpm[order]
    return replace(reference, values=quantification.values[order], tpm=tpm, column=quantification.column)


def _stack_samples(samples: QuantificationsByPath, sheet: TextTable | None, notes: list[str]) -> Assay:
    paths = sorted(samples)
    first = samples[paths[0]]
    if mismatched_path := next((path for path in paths if not samples[path].ids.equals(first.ids)), None):
        raise FoldwiseError(
            f"{mismatched_path} lists {len(samples[mismatched_path].ids):,} genes, which differ from the "
            f"{len(first.ids):,} of {paths[0]}.\n"
            "One file may be truncated. Otherwise, count all samples against one annotation."
        )
    if columns := Counter(
        quantification.column for quantification in samples.values() if quantification.column
    ):
        column_summary = " and ".join(f"{name!r} in {count:,}" for name, count in columns.items())
        notes.append(f"The values are those of the column {column_summary} file(s).")
    genes = pd.DataFrame(
        {} if first.symbols is None else {"symbol": first.symbols.to_pylist()}, index=first.ids.to_pylist()
    )
    values = np.empty((len(paths), len(genes)))
    tpm = None if first.tpm is None else np.empty_like(values)
    for row, path in enumerate(paths):
        quantification = samples.pop(path)
        values[row] = quantification.values
        if tpm is not None:
            tpm[row] = quantification.tpm
    return Assay(
        paths[0].parent,
        values,
        pd.DataFrame(index=infer_sample_names(paths, sheet)),
        genes,
        notes,
        "counts" if first.are_counts else None,
        tpm=tpm,
    )
