"""Read a file as a `TextTable`, dropping titles, blank rows and footnotes."""

import re
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from foldwise.core.errors import FoldwiseError, format_names
from foldwise.sources.formats import typed
from foldwise.sources.formats.delimited import from_text
from foldwise.sources.formats.workbook import WORKBOOK_MAGICS, from_workbook
from foldwise.sources.header import ColumnNames, make_no_columns_error
from foldwise.sources.number_parsing import detect_numeric_columns, is_text_only
from foldwise.sources.text_table import TextTable, format_skipped_lines_note

SUMMARY_ROW_PATTERN = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
UNITS_ROW_PATTERN = re.compile(r"\W*(units?\W*)?", re.IGNORECASE)
SENTENCE_PATTERN = re.compile(r"#|\S+\s+\S+\s+\S")


def read_text_table(
    path: Path, content: bytes, columns: ColumnNames = (), sheet: str | None = None
) -> TextTable:
    """Parse `content`, detecting the format from it: many .xls files are really tab-separated text."""
    if not content:
        raise FoldwiseError(f"{path} is empty. Export or copy it again.")
    if content.startswith(WORKBOOK_MAGICS):
        return clean_text_table(from_workbook(path, content, columns, sheet))
    if sheet:
        raise FoldwiseError(f"{path} is not a workbook, so it has no sheet {sheet!r}. Remove `sheet`.")
    reader = next((reader for magic, reader in typed.READERS.items() if re.match(magic, content)), None)
    return clean_text_table(reader(path, content) if reader else from_text(path, content, columns))


def clean_text_table(table: TextTable) -> TextTable:
    """Drop duplicate columns, and rows that are blank or hold a repeated header, units, totals or notes."""
    table = _drop_stray_columns(table)
    if len(table.header) < 2:
        raise make_no_columns_error(table.path)
    table = _drop_duplicate_columns(table)
    blank_row = [""] * len(table.header)
    table = table.drop_rows(table.find_matching_rows(blank_row) + table.find_matching_rows(table.header))
    # A row with only a sentence in its first cell is a footnote or a subheading.
    non_data_rows = [
        row
        for row in table.find_matching_rows(blank_row, 1)
        if SENTENCE_PATTERN.match(_get_first_cell(table, row))
    ]
    last_data_row = max(
        set(range(table.row_count)[-len(non_data_rows) - 1 :]) - set(non_data_rows), default=0
    )
    last_row_name = _get_first_cell(table, last_data_row) if last_data_row else ""
    # A repeated "average" is a category, not a summary row.
    if SUMMARY_ROW_PATTERN.fullmatch(last_row_name) and table.get_texts(0).count(last_row_name) == 1:
        non_data_rows.append(last_data_row)
    if last_data_row and _has_units_row(table):
        non_data_rows.append(0)
    if non_data_rows:
        texts = [" ".join(table.get_row(row)[:8]).strip() for row in non_data_rows]
        table = table.add_notes(format_skipped_lines_note(table.path, texts)).drop_rows(non_data_rows)
    if not table.row_count:
        raise FoldwiseError(f"{table.path} has no rows under its header. Check that it is the right file.")
    return replace(table, header=[normalize("NFC", " ".join(name.split())) for name in table.header])


def _drop_stray_columns(table: TextTable) -> TextTable:
    """Drop the unnamed columns that are empty or hold a single comment. Other unnamed columns may be ids."""
    unnamed_columns = {
        index: list(filter(None, table.get_texts(index)))
        for index, name in enumerate(table.header)
        if not name
    }
    stray_columns = {}
    for index, texts in unnamed_columns.items():
        max_stray_count = 1 if index > 0 and table.row_count > 2 else 0
        if len(texts) <= max_stray_count:
            stray_columns[index] = texts
    table = table.select([index for index in range(len(table.header)) if index not in stray_columns])
    if cells := [cell for cells in stray_columns.values() for cell in cells]:
        return table.add_notes(f"Left out the stray cell(s) {format_names(cells)} beside the table.")
    return table


def _drop_duplicate_columns(table: TextTable) -> TextTable:
    first_index_by_name = {name: index for index, name in reversed(list(enumerate(table.header)))}
    duplicate_indices = {
        index
        for index, name in enumerate(table.header)
        if name
        and first_index_by_name[name] < index
        and table.get_texts(index) == table.get_texts(first_index_by_name[name])
    }
    if not duplicate_indices:
        return table
    duplicate_names = format_names(table.header[index] for index in sorted(duplicate_indices))
    note = f"Left out the exact copies of the column(s) {duplicate_names}."
    return table.select(
        [index for index in range(len(table.header)) if index not in duplicate_indices]
    ).add_notes(note)


def _has_units_row(table: TextTable) -> bool:
    """Whether the first row has no id, and only words above the columns of numbers."""
    if not UNITS_ROW_PATTERN.fullmatch(_get_first_cell(table, 0)):
        return False
    numeric_table = table.select(detect_numeric_columns(table.drop_rows([0])).nonzero()[0].tolist())
    return is_text_only(numeric_table.get_row(0), ())


def _get_first_cell(table: TextTable, row: int) -> str:
    return table.columns[0][row].as_py().strip()
