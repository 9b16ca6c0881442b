"""Reads one sample's quantification file from HTSeq, featureCounts, STAR, Salmon, kallisto or RSEM."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Floats
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.sources import names
from foldwise.sources.instruments import drop_unassigned_counts
from foldwise.sources.number_parsing import detect_numeric_columns, to_numbers
from foldwise.sources.tables import read_text_table
from foldwise.sources.text_table import TextTable

# The count headings of Salmon, kallisto and RSEM, and common hand-written ones.
COUNT_COLUMN_PATTERN = re.compile(r"numreads|(est|expected|raw|reads?)?[ ._]?counts?", re.IGNORECASE)
ESTIMATED_COUNT_PATTERN = re.compile(r"numreads|(est|expected)[ ._]?counts?", re.IGNORECASE)
STRAND_COLUMNS = ("unstranded", "stranded_first", "stranded_second")  # the GDC's headings for STAR's columns
SUMMARY_HEADINGS = ("Status", "UniqueCount")  # the first heading of featureCounts' and Salmon's summaries
TRANSCRIPT_HEADINGS = ("Name", "target_id", "transcript_id")
# Fraction of reads on one strand: midway between an unstranded and a perfectly stranded library.
MIN_STRANDED_FRACTION = 0.75


@dataclass(frozen=True)
class Quantification:
    """The contents of one sample's file.

    Attributes:
        ids: Feature ids, shape (n_features,).
        values: Shape (n_features,).
        symbols: Gene symbols, shape (n_features,), if the file has them.
        column: The heading of `values` if the file has several numeric columns, otherwise "".
        layout: The column count and the indices of the columns read; equal for all files of one tool.
        are_counts: Whether the file identifies `values` as read counts.
        is_transcript_level: Whether the features are transcripts.
        tpm: Shape (n_features,). Set only for estimated counts, and only if requested.
    """

    ids: pa.Array
    values: Floats
    symbols: pa.Array | None
    column: str
    layout: tuple[int, ...]
    are_counts: bool
    is_transcript_level: bool
    tpm: Floats | None


def read_quantification(path: Path, content: bytes, with_tpm: bool = False) -> Quantification:
    """Parse one file. STAR's strand is chosen per file, so a sample's values depend on no other sample."""
    raw_table = read_text_table(path, content, None)
    table = drop_unassigned_counts(raw_table)
    if not table.row_count or table.header[0] in SUMMARY_HEADINGS:
        raise FoldwiseError(f"{path} is a run summary, and contains no gene counts.")
    is_numeric = detect_numeric_columns(table)
    annotation_indices = [
        index
        for index, name in enumerate(table.header)
        if not is_numeric[index] or names.GENE_COLUMN_PATTERN.fullmatch(name)
    ]
    id_index = (
        0 if names.GENE_COLUMN_PATTERN.fullmatch(table.header[0]) else next(iter(annotation_indices), 0)
    )
    numeric_indices = [
        index
        for index in np.flatnonzero(is_numeric).tolist()
        if index != id_index and index not in annotation_indices
    ]
    value_indices = _find_value_columns(raw_table, numeric_indices)
    ids = table.get_array(id_index)
    if pc.equal(ids, "").true_count:
        raise FoldwiseError(f"{path} has rows without a gene's id. Fill them in, or delete them.")
    values, _ = to_numbers(table.select(value_indices), ids, ())
    heading = table.header[value_indices[0]]
    is_featurecounts = table.header[0] == "Geneid"
    has_strand_columns = len(values) > 1
    strand = 0
    if has_strand_columns:
        strand_totals = values[1:].sum(axis=1)
        if strand_totals.max() > MIN_STRANDED_FRACTION * strand_totals.sum():
            strand = 1 + int(strand_totals.argmax())
        column = STRAND_COLUMNS[strand]
    else:
        column = heading if len(numeric_indices) > 1 and not is_featurecounts else ""
    symbol_indices = (
        index
        for index in annotation_indices
        if index != id_index and names.SYMBOL_COLUMN_PATTERN.fullmatch(table.header[index])
    )
    has_count_heading = bool(COUNT_COLUMN_PATTERN.fullmatch(heading))
    is_estimate = has_count_heading and (
        ESTIMATED_COUNT_PATTERN.fullmatch(heading) or table.header[id_index] in TRANSCRIPT_HEADINGS
    )
    tpm_indices = [
        index for index, name in enumerate(table.header) if with_tpm and is_estimate and name.lower() == "tpm"
    ]
    return Quantification(
        ids,
        values[strand].copy(),
        next(map(table.get_array, symbol_indices), None),
        column,
        (len(table.header), *value_indices, *tpm_indices),
        are_counts=has_strand_columns or is_featurecounts or has_count_heading,
        is_transcript_level=has_count_heading and table.header[id_index] in TRANSCRIPT_HEADINGS,
        tpm=to_numbers(table.select(tpm_indices), ids, ())[0][0].copy() if tpm_indices else None,
    )


def _find_value_columns(table: TextTable, numeric_indices: list[int]) -> list[int]:
    """Return the index of the count column, or the indices of STAR's three strand columns."""
    if set(STRAND_COLUMNS) <= set(table.header):
        return list(map(table.header.index, STRAND_COLUMNS))
    if table.get_row(0)[0] == "N_unmapped" and len(numeric_indices) == len(STRAND_COLUMNS):
        return numeric_indices
    candidates = [index for index in numeric_indices if COUNT_COLUMN_PATTERN.fullmatch(table.header[index])]
    candidates = candidates or [
        index for index in numeric_indices if not names.GENE_ANNOTATION_PATTERN.fullmatch(table.header[index])
    ]
    if len(candidates) != 1:
        raise FoldwiseError(
            f"Among the columns {format_names(table.header, 5)} of {table.path}, none is identifiable "
            "as one sample's counts.\n"
            "Name that column `counts`. A matrix of all samples goes under `path`."
        )
    return candidates
