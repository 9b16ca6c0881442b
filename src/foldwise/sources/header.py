"""Detect whether a table has a header, and locate it among the first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from statistics import median

from foldwise.core.detection_limits import ABOVE_LIMIT, BELOW_LIMIT, UNDETERMINED
from foldwise.core.errors import FoldwiseError
from foldwise.core.text import EXTENDED_MISSING_TOKENS, NUMBER_PATTERN, normalize_text

Rows = list[list[str]]
ColumnNames = Sequence[str] | None  # user-supplied names; None if the header is optional
HEAD_ROWS = 60
MAX_INSPECTED_COLUMNS = 300
OUT_OF_RANGE = re.compile(
    rf"[<>≤≥]=? ?[\d.,]+|{BELOW_LIMIT.pattern}|{ABOVE_LIMIT.pattern}|{UNDETERMINED.pattern}"
)


def find_header(path: Path, rows: Rows, columns: ColumnNames) -> tuple[list[str], int, int]:
    """Return the column names, the number of rows above the header, and the first data row's index."""
    header_index = _skip_preamble(rows, _find_first_full_row(path, rows))
    first_row = rows[header_index]
    rows_below = rows[header_index + 1 :]
    is_headerless = _is_data_row(first_row, rows_below)
    if columns:
        if len(columns) != (column_count := infer_column_count(rows[header_index:])):
            raise FoldwiseError(f"`columns` has {len(columns)} names, and {path} has {column_count} columns.")
        data_start = header_index + 1 if _is_header_row(first_row, rows_below) else header_index
        return list(columns), header_index, data_start
    numeric_headings = [
        first_row[column] for column in _find_numeric_columns(rows_below) if column < len(first_row)
    ]
    if columns is None and (is_headerless or (numeric_headings and not any(map(_is_word, numeric_headings)))):
        header = []
        for column in range(len(first_row)):
            has_values = any(column < len(row) and row[column].strip() for row in rows[header_index:])
            header.append(f"column {column + 1}" if has_values else "")
        return header, header_index, header_index
    if is_headerless:
        raise FoldwiseError(
            f"{path} has no header: its first row, {', '.join(first_row[:4])}, is like the others.\n"
            f"Add a header, or give the data's {len(first_row)} names as `columns: [age, ..., label]` "
            "under `data`."
        )
    return [name.strip() for name in first_row], header_index, header_index + 1


def _skip_preamble(rows: Rows, start: int) -> int:
    """Return the header's index, skipping full-width comments (as in cBioPortal) or a column group row."""
    comment_count = len(list(takewhile(lambda row: row[0].startswith("#"), rows[start:-1])))
    if comment_count:
        first_row = rows[start + comment_count]
        rows_below = rows[start + comment_count + 1 :]
        has_header = _is_header_row(first_row, rows_below) or (
            comment_count > 1
            and not _find_numeric_columns(rows_below)
            and not _is_data_row(first_row, rows_below)
        )
        # Otherwise the last line that starts with `#` is the header.
        return start + comment_count if has_header else start + comment_count - 1
    if (
        len(rows) > start + 2
        and _count_unnamed_cells(rows[start]) > 1
        and not _count_unnamed_cells(rows[start + 1])
        and _is_header_row(rows[start + 1], rows[start + 2 :])
    ):
        return start + 1
    return start


def _count_unnamed_cells(row: list[str]) -> int:
    """Count the cells that are duplicates or empty. An empty first cell does not count."""
    unnamed_count = len(row) - len(set(map(str.strip, row)) - {""})
    return unnamed_count if row[0].strip() else unnamed_count - 1


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER_PATTERN, cell.strip().replace(",", ".")))


def _is_word(cell: str) -> bool:
    return (
        normalize_text(cell) not in EXTENDED_MISSING_TOKENS
        and not _is_number(cell)
        and any(map(str.isalpha, cell))
    )


def _get_column_values(rows: Rows) -> list[list[str]]:
    """Transpose the complete rows, and drop the missing and out-of-range cells."""
    column_count = infer_column_count(rows)
    complete_rows = (row[:MAX_INSPECTED_COLUMNS] for row in rows if len(row) == column_count)
    return [
        [cell.strip() for cell in cells if not _is_unquantified(cell)]
        for cells in zip(*complete_rows, strict=True)
    ]


def _is_unquantified(cell: str) -> bool:
    """Whether `cell` is missing or outside the assay's range, which says nothing of its column's type."""
    text = normalize_text(cell)
    return text in EXTENDED_MISSING_TOKENS or bool(OUT_OF_RANGE.fullmatch(text))


def _find_numeric_columns(rows: Rows) -> list[int]:
    return [
        index
        for index, cells in enumerate(_get_column_values(rows))
        if 2 * sum(map(_is_number, cells)) > len(cells)
    ]


def _is_header_row(row: list[str], rows_below: Rows) -> bool:
    """Whether `rows_below` has numeric columns, and `row` has text but no number above them."""
    cells = [row[index] for index in _find_numeric_columns(rows_below) if index < len(row)]
    return any(normalize_text(cell) not in EXTENDED_MISSING_TOKENS for cell in cells) and not any(
        map(_is_number, cells)
    )


def _is_data_row(row: list[str], rows_below: Rows) -> bool:
    """Whether `row` resembles `rows_below`, and so is not a header.

    Numeric headings, such as sample numbers or wavelengths, are recognized because they increase or
    because another column's heading differs in pattern from its values.
    """
    rows_below = [other for other in rows_below if other != row]
    if len(rows_below) < 3 or len(row) != infer_column_count(rows_below) or not row[0].strip():
        return False
    numeric_indices = _find_numeric_columns(rows_below)
    columns = _get_column_values(rows_below)
    if not all(_is_number(row[index]) or _is_unquantified(row[index]) for index in numeric_indices):
        return False
    pattern_matches = [
        re.sub(r"\d+", "0", row[index].strip()) in {re.sub(r"\d+", "0", cell) for cell in cells}
        for index, cells in enumerate(columns)
        if cells
        and index not in numeric_indices
        and normalize_text(row[index]) not in EXTENDED_MISSING_TOKENS
    ]
    numbers = [float(row[index].replace(",", ".")) for index in numeric_indices if _is_number(row[index])]
    if not pattern_matches:
        return bool(numbers) and not all(
            current - previous > 0 for previous, current in pairwise(numbers[-4:])
        )
    return sum(pattern_matches) > len(pattern_matches) * 2 / 3 or (
        any(pattern_matches) and len(set(numbers)) < len(numbers)
    )


def infer_column_count(rows: Rows) -> int:
    """Return the most frequent row length above 1, preferring the longer in a tie."""
    length_counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(length_counts, key=lambda length: (length_counts[length], length), default=0)


def _find_first_full_row(path: Path, rows: Rows) -> int:
    """Return the index of the first row with a typical count of non-empty cells. Titles have fewer."""
    cell_counts = [sum(map(bool, map(str.strip, row))) for row in rows]
    median_count = median([count for count in cell_counts if count > 1] or [2])
    for index, (row, count) in enumerate(zip(rows, cell_counts, strict=True)):
        is_comment = row[0].startswith(("# ", "##")) and len(row) != infer_column_count(rows)
        # An empty first cell may head the row names, so it counts as filled.
        filled_count = count if row[0].strip() else count + 1
        if not is_comment and filled_count > max(1, median_count * 2 / 3):
            return index - 1 if index and _is_data_below_short_header(rows[index - 1], row) else index
    raise make_no_columns_error(path)


def _is_data_below_short_header(previous_row: list[str], row: list[str]) -> bool:
    """Whether numbers in `row` show that `previous_row` is a short header, as R writes, and not a title."""
    number_pattern = r"-?\d+([.,]\d+)?" if len(previous_row) == len(row) - 1 > 1 else r"-?\d+[.,]\d+"
    number_count = sum(bool(re.fullmatch(number_pattern, cell.strip())) for cell in row)
    return number_count > 0 and (
        len(previous_row) == len(row) - 1 or sum(map(bool, previous_row)) >= len(row) / 2 > 1
    )


def make_no_columns_error(path: Path) -> FoldwiseError:
    return FoldwiseError(
        f"{path} holds no table of two columns or more.\n"
        "It needs a header, and cells separated by commas, tabs, semicolons or bars."
    )
