"""Join a matrix to its sample sheet by sample id."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.text import normalize_sample_id
from foldwise.sources import names
from foldwise.sources.matrix import from_matrix, is_gene_annotation
from foldwise.sources.names import SourceHints
from foldwise.sources.non_features import is_assay_table, mark_annotation_columns
from foldwise.sources.number_parsing import detect_numeric_columns
from foldwise.sources.rows import find_column, from_rows, make_missing_id_error, to_text_frame
from foldwise.sources.text_table import TextTable

TCGA_BARCODE_PATTERN = re.compile(r"TCGA\W\w\w\W\w{4}", re.IGNORECASE)
MAX_ID_COLUMN_CANDIDATES = 3  # of the data, when it has a row per sample

IdCandidates = dict[int | None, list[str]]  # candidate ids by column index, or by None for the header


def join_sheet(table: TextTable, sheet: TextTable, hints: SourceHints) -> Cohort:
    """Join `table` to `sheet`. The shared ids determine the orientation, and `table` the sample order."""
    id_named_columns = [
        index
        for index, name in enumerate(table.header)
        if names.ID_COLUMN_PATTERN.fullmatch(name) or name == hints.id
    ]
    id_candidates: IdCandidates = {None: table.header}
    id_candidates |= {
        index: table.get_texts(index)
        for index in [*range(min(MAX_ID_COLUMN_CANDIDATES, len(table.header))), *id_named_columns]
    }
    sheet_column, data_column = _find_id_columns(table.path, id_candidates, sheet, hints)
    sheet = _drop_duplicate_rows(sheet, sheet_column)
    sheet_ids = sheet.get_texts(sheet_column)
    # A sheet column such as TP53 holds mutation status. The gene of that name remains a feature.
    data_annotations = [
        name for name in hints.annotations if find_column(sheet, name) in (None, sheet_column)
    ]
    hints = replace(hints, annotations=data_annotations)
    if data_column is None:
        sheet_rows = _match_sheet_rows(table.header, sheet_ids)
        is_numeric = detect_numeric_columns(table, hints.missing)
        unmatched_ids = [
            name
            for index, name in enumerate(table.header)
            if index and sheet_rows[index] < 0 and is_numeric[index] and not is_gene_annotation(name)
        ]
        columns = [index for index, row in enumerate(sheet_rows) if row >= 0]
        if not columns:
            raise FoldwiseError(
                f"Each row of {sheet.path} fits several samples, such as {format_names(unmatched_ids, 3)}.\n"
                "Give the sheet a row for each sample."
            )
        cohort = from_matrix(table, hints, columns).add_notes(f"{table.path.name} has a column per sample.")
    else:
        ids = table.get_texts(data_column)
        sheet_rows = _match_sheet_rows(ids, sheet_ids)
        unmatched_ids = [name for name, row in zip(ids, sheet_rows, strict=True) if row < 0]
        heading = table.header[data_column] or sheet.header[sheet_column] or "sample"
        table = replace(
            table,
            header=[heading if index == data_column else name for index, name in enumerate(table.header)],
        )
        matched_table = table.take(np.flatnonzero(np.array(sheet_rows) >= 0))
        cohort = from_rows(matched_table, replace(hints, id=heading))
    joined = _merge_sheet_columns(
        cohort, sheet, sheet_column, [row for row in sheet_rows if row >= 0], unmatched_ids, hints
    )
    sheet_columns = [name for name in joined.samples if name not in cohort.samples]
    if joined.kind != "table" or not sheet_columns:
        return joined
    data_columns = [index for index, name in enumerate(table.header) if name in cohort.samples]
    if is_assay_table(table.select(data_columns), hints):
        return mark_annotation_columns(joined, sheet_columns, f"the columns of {sheet.path.name}", hints)
    return joined.add_notes(
        f"{sheet.path.name} adds the column(s) {format_names(sheet_columns, 20)} to the table."
    )


def add_sheet(cohort: Cohort, path: Path, sheet: TextTable, hints: SourceHints) -> Cohort:
    """Add a sheet's columns to the cohort that was read from `path`."""
    ids = cohort.samples.index.tolist()
    column, _ = _find_id_columns(path, {None: ids}, sheet, hints)
    sheet = _drop_duplicate_rows(sheet, column)
    rows = np.array(_match_sheet_rows(ids, sheet.get_texts(column)))
    unmatched_ids = list(cohort.samples.index[rows < 0])
    return _merge_sheet_columns(
        cohort if rows.min() >= 0 else cohort.take(rows >= 0),
        sheet,
        column,
        rows[rows >= 0].tolist(),
        unmatched_ids,
        hints,
    )


def _merge_sheet_columns(
    cohort: Cohort,
    sheet: TextTable,
    sheet_column: int,
    sheet_rows: list[int],
    unmatched_ids: list[str],
    hints: SourceHints,
) -> Cohort:
    """Add the columns of `sheet` to `cohort.samples`. `sheet_rows` has each sample's row index in it."""
    sheet_ids = sheet.get_texts(sheet_column)
    index = cohort.samples.index
    if not names.find_duplicates(map(str, sheet_rows)):
        index = pd.Index(
            [sheet_ids[row] for row in sheet_rows], name=sheet.header[sheet_column] or "sample", dtype=str
        )
    metadata_table = sheet.select([column for column in range(len(sheet.header)) if column != sheet_column])
    sheet_metadata, notes = to_text_frame(metadata_table, pd.RangeIndex(sheet.row_count), hints.missing)
    data_metadata = cohort.samples.drop(
        columns=[name for name in cohort.samples if find_column(metadata_table, name) is not None]
    )
    samples = pd.concat(
        [sheet_metadata.iloc[sheet_rows].set_axis(index), data_metadata.set_axis(index)], axis=1
    )
    kept_columns = [
        name for name in sheet_metadata if hints.should_keep(name) and name not in cohort.features
    ]
    if kept_columns and cohort.kind != "table":
        notes.append(
            f"The column(s) {format_names(kept_columns)} of {sheet.path.name} are no features of a matrix, "
            "even under `keep`. List them under `clinical`."
        )
    if unmatched_ids:
        notes.append(
            f"Left out {len(unmatched_ids)} sample(s) that {sheet.path.name} lacks: "
            f"{format_names(unmatched_ids)}."
        )
    if unused_ids := [
        sheet_ids[row] for row in sorted(set(range(len(sheet_ids))) - set(sheet_rows)) if sheet_ids[row]
    ]:
        notes.append(
            f"{len(unused_ids)} sample(s) of {sheet.path.name} have no values: {format_names(unused_ids)}."
        )
    return (
        replace(cohort, samples=samples)
        .record_exclusion("not in the sample sheet", len(unmatched_ids))
        .add_notes(*sheet.notes, *notes)
    )


def _match_sheet_rows(ids: Sequence[str], sheet_ids: Sequence[str]) -> list[int]:
    """Return each id's index in `sheet_ids`, or -1. A normalized match counts only if it is unique."""
    to_key = _make_id_normalizer(ids, sheet_ids)
    row_by_id = {name: row for row, name in enumerate(sheet_ids) if name}
    row_by_key: dict[str, int] = {}
    for name in row_by_id.keys() - set(ids):
        row_by_key[to_key(name)] = -1 if to_key(name) in row_by_key else row_by_id[name]
    keys = {name: to_key(name) for name in set(ids) - row_by_id.keys()} if row_by_key else {}
    for ambiguous_key in names.find_duplicates(keys.values()):
        row_by_key.pop(ambiguous_key, None)
    return [row_by_id.get(name, row_by_key.get(keys.get(name, ""), -1)) for name in ids]


def _make_id_normalizer(*id_lists: Iterable[str]) -> Callable[[str], str]:
    """Return a function that maps an id to its comparison key.

    TCGA barcodes are truncated to the shortest in `id_lists`, because a patient's barcode is a prefix
    of its samples' barcodes.
    """
    barcode_length = min(
        (len(name) for ids in id_lists for name in ids if TCGA_BARCODE_PATTERN.match(name)), default=None
    )
    return lambda name: normalize_sample_id(
        name[:barcode_length] if barcode_length and TCGA_BARCODE_PATTERN.match(name) else name
    )


def _find_id_columns(
    path: Path, id_candidates: IdCandidates, sheet: TextTable, hints: SourceHints
) -> tuple[int, int | None]:
    """Return the best-matching id columns of the sheet and of the data (None for the data's header)."""
    configured_column = find_column(sheet, hints.id) if hints.id else None
    if hints.id and configured_column is None:
        raise make_missing_id_error(sheet, hints.id)
    to_key = _make_id_normalizer(
        *id_candidates.values(), *(sheet.get_texts(index)[:5] for index in range(len(sheet.header)))
    )
    keys = {axis: set(map(to_key, set(ids))) - {""} for axis, ids in id_candidates.items()}
    scores = {}
    for column in range(len(sheet.header)) if configured_column is None else [configured_column]:
        cells = sheet.get_texts(column)
        sheet_keys = set(map(to_key, set(cells))) - {""}
        # Row numbers match regardless of the samples, so real ids take priority.
        has_real_ids = bool(sheet.header[column]) or not names.are_row_numbers(cells)
        for axis, ids in id_candidates.items():
            shared_count = len(keys[axis] & sheet_keys)
            # Ages can match numeric gene ids, but then cover little of the data.
            if shared_count and (shared_count >= len(ids) / 10 or shared_count >= len(cells) / 2):
                scores[column, axis] = (has_real_ids, shared_count**2 / len(ids))
    if not scores:
        rows_clause = f", and its rows {format_names(id_candidates[0], 3)}" if 0 in id_candidates else ""
        raise FoldwiseError(
            f"{path} and {sheet.path} share no sample ids.\n"
            f"The data's columns are {format_names(id_candidates[None][-3:])}{rows_clause}. "
            f"The sheet's rows are {format_names(sheet.get_texts(configured_column or 0), 3)}.\n"
            "Give the sheet a column that spells the samples as the data does."
        )
    return max(scores, key=scores.__getitem__)


def _drop_duplicate_rows(sheet: TextTable, column: int) -> TextTable:
    ids = sheet.get_texts(column)
    duplicate_ids = set(names.find_duplicates(ids)) - {""}
    first_row_by_id: dict[str, list[str]] = {}
    duplicate_rows = []
    conflicting_ids = []
    for row in (row for row, name in enumerate(ids) if name in duplicate_ids):
        if ids[row] not in first_row_by_id:
            first_row_by_id[ids[row]] = sheet.get_row(row)
        elif sheet.get_row(row) == first_row_by_id[ids[row]]:
            duplicate_rows.append(row)
        else:
            conflicting_ids.append(ids[row])
    if conflicting_ids:
        raise FoldwiseError(
            f"{sheet.path} has rows that differ for the same sample: "
            f"{format_names(dict.fromkeys(conflicting_ids))}.\n"
            "Keep one row for each sample."
        )
    if duplicate_rows:
        return sheet.drop_rows(duplicate_rows).add_notes(
            f"{sheet.path.name} lists {format_names(first_row_by_id)} more than once, alike."
        )
    return sheet
