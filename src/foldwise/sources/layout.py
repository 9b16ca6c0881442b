"""Infer a table's orientation when there is no sample sheet."""

from foldwise.core.cohort import Cohort
from foldwise.sources import names
from foldwise.sources.matrix import MAX_ANNOTATION_ROWS, find_sample_columns, from_matrix
from foldwise.sources.measurement import MIN_NAMED_GENES
from foldwise.sources.names import SourceHints
from foldwise.sources.number_parsing import detect_numeric_columns
from foldwise.sources.rows import find_column, from_rows
from foldwise.sources.text_table import TextTable

MAX_GENE_COLUMN_CANDIDATES = 3


def from_text_table(table: TextTable, hints: SourceHints) -> Cohort:
    if has_row_per_feature(table, hints):
        return from_matrix(table, hints).add_notes(f"{table.path.name} has a column per sample.")
    return from_rows(table, hints)


def has_row_per_feature(table: TextTable, hints: SourceHints) -> bool:
    """Whether the rows of `table` are features and its columns are samples."""
    if hints.kind == "table":
        return False
    id_candidates = [*range(min(MAX_GENE_COLUMN_CANDIDATES, len(table.header))), -1]
    if hints.features:
        for exactly in (True, False):  # exact matching is faster and usually decides
            row_match_count = max(
                hints.count_model_features(table.get_texts(index), exactly) for index in id_candidates
            )
            header_match_count = hints.count_model_features(table.header, exactly)
            if abs(row_match_count - header_match_count) > (MIN_NAMED_GENES if exactly else 0):
                return row_match_count > header_match_count
    if any(map(hints.is_annotation, table.header[1:])) or (
        hints.id and find_column(table, hints.id) is not None
    ):
        return False
    if names.are_gene_names(table.header):
        return False
    is_numeric = detect_numeric_columns(table, hints.missing)
    if any(names.are_gene_names(table.get_texts(index)) for index in id_candidates if not is_numeric[index]):
        return True
    if hints.annotations and any(map(hints.is_annotation, table.get_texts(0))):
        return True
    if _has_class_row(table, hints):
        return True
    if names.ID_COLUMN_PATTERN.fullmatch(table.header[0]) and table.header[0].lower() != "id":
        return False
    if names.GENE_COLUMN_PATTERN.fullmatch(table.header[0]):
        is_mostly_numeric = len(find_sample_columns(table, hints)) >= len(table.header) / 2
        return is_mostly_numeric and (table.row_count >= MIN_NAMED_GENES or bool(hints.kind))
    return bool(hints.kind) and table.row_count > len(table.header)


def _has_class_row(table: TextTable, hints: SourceHints) -> bool:
    """Whether a top row such as MetaboAnalyst's `Label` gives a class for each numeric column."""
    row_names = table.get_texts(0)
    rows = [
        row for row, name in enumerate(row_names[:MAX_ANNOTATION_ROWS]) if names.CLASS_NAME.fullmatch(name)
    ]
    if not rows or row_names.count(row_names[rows[0]]) > 1 or table.row_count == len(rows):
        return False
    classes = table.get_row(rows[0])[1:]
    is_numeric = detect_numeric_columns(table.drop_rows(rows), hints.missing)[1:]
    return 2 <= len(set(classes)) <= len(classes) / 2 and float(is_numeric.mean()) > 0.75
