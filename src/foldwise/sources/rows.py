"""Convert a `TextTable` with one row per sample to a `Cohort`."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names, suggest_name
from foldwise.core.text import normalize_text
from foldwise.sources import names
from foldwise.sources.measurement import (
    MAX_LOG_VALUE,
    MAX_QPCR_TARGETS,
    are_assay_features,
    infer_measurement,
    is_in_cycle_range,
)
from foldwise.sources.names import SourceHints
from foldwise.sources.non_features import (
    TECHNICAL_VALUE,
    find_technical_columns,
    mark_annotation_columns,
    match_names,
    remove_non_features,
)
from foldwise.sources.number_parsing import (
    detect_numeric_columns,
    has_undetermined_cells,
    normalize_numeric_columns,
    to_numbers,
)
from foldwise.sources.text_table import TextTable

MIN_COLUMNS_PER_ATYPICAL_NAME = 25  # a naming style that is more frequent belongs to the features
NUMBERED_ID_SUFFIX = " (numbered)"  # marks an index that was made unique with _2, _3 and so on


class RepeatedIdsError(FoldwiseError):
    """The id column has duplicates, and the study does not declare it as `group`."""

    def __init__(self, table: TextTable, column: str, duplicates: Sequence[str]) -> None:
        super().__init__(
            f"In {table.path}, the column {column!r} has more than one row for {format_names(duplicates)}.\n"
            f"If they are repeated measurements, add `group: {column}`, so that no patient is on both sides "
            "of a split. If they are copies, delete them.\n"
            "If this column holds no ids, name the right one with `id`."
        )
        self.column = column


def from_rows(table: TextTable, hints: SourceHints) -> Cohort:
    table, index = _extract_sample_ids(table, hints)
    feature_columns = [] if hints.kind == "table" else _find_feature_columns(table, hints)
    if hints.kind == "table" or not (hints.kind or _is_assay(table, feature_columns, hints)):
        samples, notes = to_text_frame(table, index, hints.missing)
        if not hints.kind:
            notes.append(f"{table.path.name} is taken as a table with a row per sample (`kind`).")
        cohort = Cohort("table", np.empty((len(index), 0)), [], samples, notes=(*table.notes, *notes))
        technical_columns = find_technical_columns(table, hints)
        return mark_annotation_columns(cohort, technical_columns, "controls and technical columns", hints)
    if not feature_columns:
        raise FoldwiseError(
            f"{table.path} has no columns of numbers. If it holds no genes, set `kind: table`."
        )

    metadata_table = table.select(sorted(set(range(len(table.header))) - set(feature_columns)))
    samples, notes = to_text_frame(metadata_table, index, hints.missing)
    notes.append(f"{table.path.name} has a row per sample.")
    if metadata_table.header:
        notes.append(
            f"The column(s) {format_names(metadata_table.header, 20)} describe the samples, "
            "and are no features."
        )
    features, symbols, id_notes = names.make_feature_ids(
        [table.header[column_index] for column_index in feature_columns]
    )
    values, number_notes = to_numbers(
        table.select(feature_columns),
        list(index),
        hints.missing,
        limits_override_missing=hints.overrides_missing,
    )
    values = np.ascontiguousarray(values.T)
    all_notes = (*table.notes, *notes, *id_notes, *number_notes)
    cohort = Cohort("expression", values, features, samples, symbols, notes=all_notes)
    return infer_measurement(remove_non_features(cohort, hints), table.select(feature_columns), hints.kind)


def _is_assay(table: TextTable, columns: Sequence[int], hints: SourceHints) -> bool:
    """Whether the numeric `columns` are a feature matrix, so that `table` is not a clinical table."""
    if not columns:
        return False
    if table.zero_is_missing:
        return True
    return _is_qpcr_panel(table.select(columns), hints) or are_assay_features(table, columns)


def _is_qpcr_panel(table: TextTable, hints: SourceHints) -> bool:
    """Whether `table` has undetermined wells, and all its other values are in the range of cycles."""
    if not 2 <= len(table.header) <= MAX_QPCR_TARGETS or not has_undetermined_cells(table):
        return False
    try:
        values, _ = to_numbers(table, [""] * table.row_count, hints.missing)
    except FoldwiseError:  # other words among the numbers, which only a table accepts
        return False
    measured = [column[np.isfinite(column)] for column in values]
    return is_in_cycle_range(values) and all(
        column.min() > 0 and column.max() <= MAX_LOG_VALUE for column in measured if len(column)
    )


def to_text_frame(
    table: TextTable, index: pd.Index, missing: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the cells as a DataFrame of stripped text, with numbers normalized, and notes."""
    notes = []
    headings = [name or f"column {column_index + 1}" for column_index, name in enumerate(table.header)]
    if duplicates := names.find_duplicates(headings):
        raise FoldwiseError(
            f"{table.path} has more than one column {format_names(duplicates)}. Rename or delete the copies."
        )
    normalized_columns = normalize_numeric_columns(table, missing) if headings else {}
    if normalized_columns:
        changed_names = format_names(headings[column_index] for column_index in normalized_columns)
        notes.append(f"Read decimal commas or thousands separators in the column(s) {changed_names}.")
    cells = {
        name: pd.array(
            normalized_columns[column_index]
            if column_index in normalized_columns
            else table.get_array(column_index),
            dtype="str",
        )
        for column_index, name in enumerate(headings)
    }
    return pd.DataFrame(cells, index=index), notes


def find_column(table: TextTable, name: str) -> int | None:
    if name in table.header:
        return table.header.index(name)
    normalized_name = normalize_text(name)
    return next(
        (
            column_index
            for column_index, heading in enumerate(table.header)
            if normalize_text(heading) == normalized_name
        ),
        None,
    )


def make_missing_id_error(table: TextTable, name: str) -> FoldwiseError:
    return FoldwiseError(
        f"{table.path} has no column {name!r} to use as `id`. {suggest_name(name, table.header)}\n"
        f"Its columns are {format_names(table.header, 20)}."
    )


def _extract_sample_ids(table: TextTable, hints: SourceHints) -> tuple[TextTable, pd.Index]:
    """Return `table` without its id column, and the sample ids."""
    column = _find_id_column(table, hints)
    if column is None:
        index = pd.Index(np.arange(1, table.row_count + 1).astype(str), name="row", dtype=str)
        return table.add_notes(f"{table.path.name} has no id column, so its rows are numbered from 1."), index
    heading = table.header[column] or "sample"
    ids = [cell or f"row {row}" for row, cell in enumerate(table.get_texts(column), 1)]
    if duplicates := names.find_duplicates(ids):
        if not (hints.is_annotation(heading) or hints.features or hints.ungrouped):
            raise RepeatedIdsError(table, heading, duplicates)
        # Keep the column, to serve as `group`.
        table = table.add_notes(
            f"The ids {format_names(duplicates)} repeat; later rows have _2, _3 and so on added."
        )
        table = replace(
            table,
            header=[
                heading if column_index == column else name for column_index, name in enumerate(table.header)
            ],
        )
        ids = names.make_unique(ids)
        heading = heading + NUMBERED_ID_SUFFIX
        dropped_columns = set()
    else:
        dropped_columns = {column}
        if not hints.id:
            table = table.add_notes(f"The column {heading!r} holds the samples' ids (`id`).")
    if column and _has_row_number_column(table):
        dropped_columns.add(0)  # row numbers leak the label if the file is sorted by class
        table = table.add_notes("Left out the first column, which only numbers the rows.")
    kept_columns = [
        column_index for column_index in range(len(table.header)) if column_index not in dropped_columns
    ]
    return table.select(kept_columns), pd.Index(ids, name=heading, dtype=str)


def _has_row_number_column(table: TextTable) -> bool:
    heading = table.header[0]
    heading_match = re.fullmatch(r"|unnamed: 0|x|#|no\.?|index|row", heading, re.IGNORECASE)
    return (
        bool(heading_match)
        and all(map(str.isdigit, cells := table.get_texts(0)))
        and not names.find_duplicates(cells)
    )


def _find_id_column(table: TextTable, hints: SourceHints) -> int | None:
    if hints.id:
        column = find_column(table, hints.id)
        if column is not None:
            return column
        if not hints.features:  # in prediction, the id column may have another heading
            raise make_missing_id_error(table, hints.id)
    id_named_columns = [
        column_index
        for column_index, name in enumerate(table.header)
        if names.ID_COLUMN_PATTERN.fullmatch(name)
    ]
    candidates = [
        column_index
        for column_index in (*id_named_columns, 0)
        if not hints.is_model_feature(table.header[column_index])
    ]
    distinct_counts = {
        column_index: len(set(table.get_texts(column_index)) - {""}) for column_index in candidates
    }
    non_empty_counts = {
        column_index: pc.not_equal(table.get_array(column_index), "").true_count
        for column_index in candidates
    }
    for column_index in candidates:
        if distinct_counts[column_index] == non_empty_counts[column_index] > table.row_count / 2 and (
            column_index in id_named_columns or _is_first_column_id(table, hints)
        ):
            if column_index not in id_named_columns and any(
                distinct_counts[other] > 2 for other in id_named_columns if other in distinct_counts
            ):
                break  # unique row names must not hide repeated patient ids
            return column_index
    # With very few distinct values, a `patient` or `sample` column is a category, not an id.
    return next(
        (
            column_index
            for column_index in candidates
            if column_index in id_named_columns
            and distinct_counts[column_index] > max(2, table.row_count / 50)
        ),
        None,
    )


def _is_first_column_id(table: TextTable, hints: SourceHints) -> bool:
    heading = table.header[0]
    if not heading or re.search(r"(?i:\b|_)(?i:id)$|[a-z]I[dD]$", heading) or _has_row_number_column(table):
        return True
    return not detect_numeric_columns(table.select([0]), hints.missing)[0]


def _find_feature_columns(table: TextTable, hints: SourceHints) -> list[int]:
    if not table.header:
        return []
    is_numeric = detect_numeric_columns(table, hints.missing)
    # A rare phrase among symbols, or a rare unnumbered name among probe ids, is not a gene.
    atypical_names: set[str] = set()
    for is_atypical in (
        names.PHRASE_PATTERN.fullmatch,
        lambda name: not names.NUMBERED_ID_PATTERN.fullmatch(name),
    ):
        matches = set(filter(is_atypical, table.header))
        if len(matches) < len(table.header) / MIN_COLUMNS_PER_ATYPICAL_NAME:
            atypical_names |= matches
    is_technical = match_names(table.header, TECHNICAL_VALUE)
    atypical_names |= {table.header[index] for index in np.flatnonzero(is_technical)}

    def is_sample_metadata(name: str) -> bool:
        if " " in name and names.SPACED_SYMBOL.fullmatch(name):
            return hints.is_annotation(name)
        name_match = names.SAMPLE_ANNOTATION_PATTERN.fullmatch(name) or names.ID_COLUMN_PATTERN.fullmatch(
            name
        )
        return bool(name_match or not name or name in atypical_names or hints.is_annotation(name))

    return [
        column_index
        for column_index, name in enumerate(table.header)
        if hints.is_model_feature(name)
        or (is_numeric[column_index] and (hints.should_keep(name) or not is_sample_metadata(name)))
    ]
