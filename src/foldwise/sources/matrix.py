"""Convert a `TextTable` with one row per feature to a `Cohort`."""

from collections.abc import Sequence

import pandas as pd

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.text import EXTENDED_MISSING_TOKENS, normalize_text
from foldwise.sources import names
from foldwise.sources.measurement import infer_measurement
from foldwise.sources.names import SourceHints
from foldwise.sources.non_features import PROBE_CLASS_HEADING, find_declared_controls, remove_non_features
from foldwise.sources.number_parsing import detect_numeric_columns, is_text_only, to_numbers
from foldwise.sources.text_table import TextTable

MAX_ANNOTATION_ROWS = 10  # text rows within this many of the top are sample metadata
MAX_SYMBOL_LENGTH = 20  # exclusive
MIN_DISTINCT_ID_FRACTION = 0.9


def from_matrix(table: TextTable, hints: SourceHints, sample_columns: Sequence[int] | None = None) -> Cohort:
    """Convert `table`. `sample_columns` defaults to the numeric columns that are not gene annotations."""
    if sample_columns is None:
        sample_columns = find_sample_columns(table, hints)
    ids = [table.header[index] for index in sample_columns]
    if not ids or "" in ids:
        raise FoldwiseError(f"{table.path} needs a column of numbers for each sample, headed by its id.")
    if duplicates := names.find_duplicates(ids):
        raise FoldwiseError(
            f"{table.path} has more than one column for the samples {format_names(duplicates)}.\n"
            "Give each column its own id, and name the patient with `group`."
        )
    annotation_columns = sorted(set(range(len(table.header))) - set(sample_columns))
    if not annotation_columns:
        raise FoldwiseError(f"{table.path} has no column of feature ids. Add one, before the samples.")
    if (
        len(annotation_columns) > 1
        and not table.header[annotation_columns[0]]
        and names.are_row_numbers(table.get_texts(annotation_columns[0]))
    ):
        annotation_columns = annotation_columns[1:]
    if _are_descriptions(table.get_texts(annotation_columns[0])) and not _are_spaced_symbols(
        table, annotation_columns[0], hints
    ):
        id_column = next(
            (
                index
                for index in annotation_columns
                if not _are_descriptions(table.get_texts(index)) and _are_unique_ids(table.get_texts(index))
            ),
            annotation_columns[0],
        )
        annotation_columns.sort(key=lambda index: index != id_column)

    id_heading = table.header[annotation_columns[0]]
    if hints.is_model_feature(id_heading) or names.PROBE_PATTERN.fullmatch(id_heading):
        raise FoldwiseError(
            f"{table.path} starts with the feature {id_heading!r}. Add a header that names the samples."
        )

    samples = pd.DataFrame(index=pd.Index(ids, name="sample", dtype=str))
    unnamed_rows = []
    metadata_rows = []
    for row, name in enumerate(table.get_texts(annotation_columns[0])):
        if not name:
            unnamed_rows.append(row)
        elif row < MAX_ANNOTATION_ROWS or hints.is_annotation(name):
            cells = table.select(sample_columns).get_row(row)
            if hints.is_annotation(name) or is_text_only(cells, hints.missing):
                samples[name] = cells
                metadata_rows.append(row)
    notes = list(table.notes)
    if annotation_columns[1:]:
        unused_names = format_names(table.header[index] for index in annotation_columns[1:])
        notes.append(f"The column(s) {unused_names} are not used as samples.")
    if metadata_rows:
        notes.append(f"The row(s) {format_names(samples)} of {table.path.name} describe the samples.")
    if unnamed_rows:
        notes.append(f"Left out {len(unnamed_rows)} row(s) that have no feature id.")
    table = table.drop_rows(unnamed_rows + metadata_rows)
    if not table.row_count:
        raise FoldwiseError(
            f"{table.path} has no row with a feature id and numbers. Check that it is a matrix."
        )

    features, original_names, id_notes = names.make_feature_ids(table.get_texts(annotation_columns[0]))
    values, number_notes = to_numbers(
        table.select(sample_columns), features, hints.missing, limits_override_missing=hints.overrides_missing
    )
    symbols = original_names | map_gene_symbols(features, _find_symbol_cells(table, annotation_columns[1:]))
    all_notes = (*notes, *id_notes, *number_notes)
    cohort = Cohort("expression", values, features, samples, symbols, notes=all_notes)
    cohort = remove_non_features(cohort, hints, find_declared_controls(table.select(annotation_columns)))
    return infer_measurement(cohort, table, hints.kind)


def _are_descriptions(cells: Sequence[str]) -> bool:
    return sum(" " in cell for cell in cells) > len(cells) / 2


def _are_spaced_symbols(table: TextTable, column: int, hints: SourceHints) -> bool:
    """Whether the cells with a space are symbols such as `Septin 1`. In prediction, the model decides."""
    cells = table.get_texts(column)
    if hints.features:
        return hints.count_model_features(cells, exactly=True) > len(cells) / 2
    if "description" in table.header[column].casefold() or not _are_unique_ids(cells):
        return False
    return not _are_descriptions([names.SPACED_SYMBOL.sub("", cell, count=1) for cell in cells])


def _are_unique_ids(cells: Sequence[str]) -> bool:
    return len(set(cells) - {""}) > MIN_DISTINCT_ID_FRACTION * len(cells)


def find_sample_columns(table: TextTable, hints: SourceHints) -> list[int]:
    is_numeric = detect_numeric_columns(table, hints.missing)
    # The first column holds the ids even if they are numbers, unless the genes come last.
    first_index = 0 if table.header[0] and names.GENE_COLUMN_PATTERN.fullmatch(table.header[-1]) else 1
    return [
        index
        for index, name in enumerate(table.header)
        if index >= first_index and is_numeric[index] and not is_gene_annotation(name)
    ]


def is_gene_annotation(heading: str) -> bool:
    return bool(
        names.GENE_ANNOTATION_PATTERN.fullmatch(heading) or names.GENE_COLUMN_PATTERN.fullmatch(heading)
    )


def map_gene_symbols(features: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    pairs = zip(features, cells, strict=False)
    return {feature: cell for feature, cell in pairs if normalize_text(cell) not in EXTENDED_MISSING_TOKENS}


def _find_symbol_cells(table: TextTable, annotation_columns: Sequence[int]) -> list[str]:
    """Return the cells of the annotation column that holds gene symbols, judged by heading or content."""
    for column in annotation_columns:
        if names.SYMBOL_COLUMN_PATTERN.fullmatch(table.header[column]):
            return table.get_texts(column)
    for column in annotation_columns:
        if PROBE_CLASS_HEADING.fullmatch(table.header[column]):
            continue
        cells = table.get_texts(column)
        symbol_like_cells = {
            cell for cell in cells if cell[:1].isalpha() and " " not in cell and len(cell) < MAX_SYMBOL_LENGTH
        }
        if len(symbol_like_cells) > len(cells) / 3:
            return cells
    return []
