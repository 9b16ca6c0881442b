"""Reads text delimited by tabs, semicolons, vertical bars, commas or spaces."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from foldwise.core.errors import FoldwiseError
from foldwise.sources.files import as_utf8
from foldwise.sources.header import (
    HEAD_ROWS,
    ColumnNames,
    find_header,
    infer_column_count,
    make_no_columns_error,
)
from foldwise.sources.number_parsing import FULL_WIDTH_NUMBER_PATTERN
from foldwise.sources.text_table import TextTable, parse_rows

SEPARATORS = "\t;|,"  # in order of priority; the comma is last because it also occurs inside numbers
HEAD_BYTES = 2**22


def _normalize_full_width_numbers(text: bytes) -> bytes:
    """Convert numeric cells in full-width digits, as East Asian keyboards type them, to ASCII."""
    if text.isascii():
        return text
    return re.sub(
        rf'(?<![^\s,;|"]){FULL_WIDTH_NUMBER_PATTERN}(?![^\s,;|"])',
        lambda match: normalize("NFKC", match[0]),
        text.decode(),
    ).encode()


def from_text(path: Path, content: bytes, columns: ColumnNames) -> TextTable:
    """Detect the separator and the header row of `content`, and parse it."""
    text = _normalize_full_width_numbers(as_utf8(content))
    head_size = HEAD_BYTES + 4 * text.find(b"\n")  # a header of half a million features must fit
    head = text[:head_size].decode(errors="ignore")
    if "\0" in head or re.match(r"\s*<(!doctype|html|\?xml)", head, re.IGNORECASE):
        raise FoldwiseError(f"{path} is not a table. Save the data as CSV, TSV, xlsx or Parquet.")
    lines = list(islice(io.StringIO(head, newline=""), HEAD_ROWS))
    if len(text) > head_size and len(lines) < HEAD_ROWS:
        lines = lines[:-1] or lines  # the last line is truncated
    separator = max(SEPARATORS, key=lambda separator: _count_consistent_rows(lines, separator))
    if not _count_consistent_rows(lines, separator):
        if (
            b"\t" not in text
            and _count_consistent_rows([line.strip() for line in lines], " ") > len(lines) / 2
        ):
            return from_text(path, _replace_spaces_with_tabs(text), columns)
        raise make_no_columns_error(path)
    rows, end_lines = _parse_records(lines, separator)
    header, header_index, first_data_index = find_header(path, rows, columns)
    column_count = infer_column_count(rows[first_data_index:]) or len(header)
    if len(header) == column_count - 1:
        # R writes no heading for row names, and some other programs end each row with a separator.
        has_trailing_separator = not any(
            row[-1].strip() for row in rows[first_data_index:] if len(row) == column_count
        )
        header = [*header, ""] if has_trailing_separator else ["", *header]
    elif not any(header[column_count:]):
        header = header[:column_count]
    first_data_line = [0, *end_lines][first_data_index]
    body_offset = len("".join(lines[:first_data_line]).encode())
    body: bytes | memoryview = memoryview(text)[body_offset:]
    if separator == "\t" and column_count < len(header):
        body = _pad_short_rows(body, len(header))
    return parse_rows(path, body, header, separator).record_title_rows(rows[:header_index])


def _pad_short_rows(body: bytes | memoryview, column_count: int) -> bytes | memoryview:
    """Restore trailing empty cells that an editor trimmed, which is detected by unequal row lengths."""
    lines = [line for line in bytes(body).splitlines() if line]
    missing_counts = [column_count - 1 - line.count(b"\t") for line in lines]
    if len(set(missing_counts)) < 2 or any(line.endswith(b"\t") or b'"' in line for line in lines):
        return body
    return b"\n".join(line + b"\t" * count for line, count in zip(lines, missing_counts, strict=True))


def _replace_spaces_with_tabs(text: bytes) -> bytes:
    return b"\n".join(b"\t".join(re.findall(rb'"[^"]*"|\S+', line)) for line in text.splitlines())


def _parse_records(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the non-blank rows, and the line number on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, end_lines = [], []
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                rows.append(row)
                end_lines.append(reader.line_num)
    except csv.Error:  # a cell exceeds the field size limit, e.g. with the wrong separator
        pass
    return rows, end_lines


def _count_consistent_rows(lines: list[str], separator: str) -> int:
    """Count the rows that `separator` splits into the inferred number of columns."""
    rows, _ = _parse_records([line for line in lines if separator in line or '"' in line], separator)
    column_count = infer_column_count(rows)
    return sum(len(row) == column_count for row in rows)
