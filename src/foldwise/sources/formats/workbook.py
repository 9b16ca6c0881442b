"""Reads one sheet of a spreadsheet with calamine."""

import datetime
import io
import re
import zipfile
from itertools import product
from pathlib import Path
from string import ascii_uppercase
from typing import Any
from unicodedata import normalize

import pyarrow as pa

from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.text import normalize_text
from foldwise.sources.files import CORRUPT_FILE_ERRORS, check_size
from foldwise.sources.header import HEAD_ROWS, ColumnNames, find_header, make_no_columns_error
from foldwise.sources.number_parsing import FULL_WIDTH_NUMBER_PATTERN
from foldwise.sources.text_table import TextTable

WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
REFERENCE_PATTERN = re.compile(rb'r(?:ef)?="[A-Z\d:]{1,30}"')  # of a row, a cell or a merged range
CELL_ADDRESS_PATTERN = re.compile(rb"([A-Z]{0,3})(\d+)")
CELL_MEMORY_FACTOR = 10  # a workbook's cell takes this many times the memory of a matrix element
COVER_PAGE_SIZE_RATIO = 4  # a sheet is a cover page if the largest has at least this many times its cells


def from_workbook(path: Path, content: bytes, columns: ColumnNames, sheet_name: str | None) -> TextTable:
    """Read the sheet `sheet_name`, or by default the first visible sheet that is not a small cover page."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        if content.startswith(b"PK"):
            content = _compact_sparse_sheets(path, content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [
            book.get_sheet_by_name(sheet.name, load_merged_cells=True)
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
            and (
                normalize_text(sheet.name) == normalize_text(sheet_name)
                if sheet_name
                else sheet.visible == SheetVisibleEnum.Visible
            )
        ]
    except (CalamineError, *CORRUPT_FILE_ERRORS, OSError, ValueError, RuntimeError) as error:
        raise FoldwiseError(
            f"{path} cannot be read as a spreadsheet: {error}\n"
            "If it is an archive, unpack it. If not, save it again as xlsx or CSV, without a password."
        ) from None
    if sheet_name and not sheets:
        raise FoldwiseError(
            f"{path} has no sheet {sheet_name!r}. Its sheets are {format_names(book.sheet_names)}."
        )
    sheets = [sheet for sheet in sheets if sheet.width and sheet.height]
    if not sheets:
        raise make_no_columns_error(path)
    # Skip leading sheets that are much smaller than the largest one.
    max_cell_count = max(sheet.width * sheet.height for sheet in sheets)
    sheet = next(
        sheet for sheet in sheets if sheet.width * sheet.height * COVER_PAGE_SIZE_RATIO > max_cell_count
    )
    rows = [row for row in _read_sheet_rows(sheet) if any(row)]
    header, header_index, first_data_index = find_header(path, rows[:HEAD_ROWS], columns)
    cells = [
        pa.array(column[1:], pa.string()) for column in zip(header, *rows[first_data_index:], strict=True)
    ]
    table = TextTable(path, header, cells).record_title_rows(rows[:header_index])
    if len(sheets) > 1:
        return table.add_notes(
            f"Read the sheet {sheet.name!r} of {path.name}, and none of its other sheets (`sheet`)."
        )
    return table


def _compact_sparse_sheets(path: Path, content: bytes) -> bytes:
    """Remove the empty rows and columns of sparse sheets, since calamine allocates a sheet's full extent."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(path, byte_count=sum(member.file_size for member in archive.infolist()))
        parts = {name: archive.read(name) for name in archive.namelist()}
    compacted = {name: _compact_sheet(path, xml) for name, xml in parts.items() if _is_sparse(name, xml)}
    if not compacted:
        return content
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, part in (parts | compacted).items():
            archive.writestr(name, part)
    return buffer.getvalue()


def _is_sparse(name: str, xml: bytes) -> bool:
    """Whether the sheet may span many more cells than its XML has bytes."""
    if not re.fullmatch(r"xl/worksheets/[^/]*\.xml", name):
        return False
    max_row_count = 10 ** next(
        (length for length in range(9, 3, -1) if re.search(rb'r="[A-Z]*\d{%d}' % length, xml)), 3
    )
    max_column_count = 26 ** next(
        (length for length in (3, 2) if re.search(rb'r="[A-Z]{%d}' % length, xml)), 1
    )
    return max_row_count * max_column_count > 2**20 + 100 * len(xml)


def _compact_sheet(path: Path, xml: bytes) -> bytes:
    """Renumber the rows and columns that are in use, in their order."""
    addresses = [
        address
        for reference in REFERENCE_PATTERN.findall(xml)
        for address in CELL_ADDRESS_PATTERN.findall(reference)
    ]
    used_rows = sorted({int(row) for _, row in addresses})
    used_columns = sorted({column for column, _ in addresses if column}, key=lambda name: (len(name), name))
    check_size(path, cell_count=CELL_MEMORY_FACTOR * len(used_rows) * len(used_columns))
    new_rows = {row: number for number, row in enumerate(used_rows, 1)}
    letters = (bytes(name) for size in (1, 2, 3) for name in product(ascii_uppercase.encode(), repeat=size))
    new_columns = dict(zip(used_columns, letters, strict=False))

    def renumber_address(address: re.Match[bytes]) -> bytes:
        return b"%s%d" % (new_columns.get(address[1], b""), new_rows[int(address[2])])

    return REFERENCE_PATTERN.sub(
        lambda reference: CELL_ADDRESS_PATTERN.sub(renumber_address, reference[0]), xml
    )


def _read_sheet_rows(sheet: Any) -> list[list[str]]:
    """Return the cells as text. A vertically merged cell, such as a class label, is copied to each row."""
    rows = [list(map(_format_cell, row)) for row in sheet.to_python()]
    top, left = sheet.start
    for (first_row, column), (last_row, _) in sheet.merged_cell_ranges:
        if first_row >= top and 0 <= column - left < len(rows[0]):
            for row in rows[first_row - top + 1 : last_row - top + 1]:
                row[column - left] = rows[first_row - top][column - left]
    return rows


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")  # a sheet stores the id 17 as 17.0
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    text = str(value).strip()
    return (
        text
        if text.isascii() or not re.fullmatch(FULL_WIDTH_NUMBER_PATTERN, text)
        else normalize("NFKC", text)
    )
