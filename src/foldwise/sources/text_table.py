"""`TextTable`, which stores a table's cells as text, and the parser for delimited rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from foldwise.core.arrays import Ints
from foldwise.core.errors import FoldwiseError
from foldwise.sources.files import check_size

CHUNK_CELLS = 2**17
MIN_FAST_PATH_COLUMNS = 2000
MAX_FAST_PATH_BYTES = 2**27


@dataclass(frozen=True)
class TextTable:
    """Columns of text under a header, stored in Arrow because a Python string per cell costs 60 bytes.

    Attributes:
        path: The source file, for messages.
        header: The column names, of length n_columns.
        columns: n_columns string arrays of length `row_count`, unmodified, with "" for empty cells.
        notes: Messages for the user on how the file was read.
        zero_is_missing: Whether the headings identify a format that writes 0 for "not quantified".
    """

    path: Path
    header: list[str]
    columns: list[pa.Array | pa.ChunkedArray]
    notes: tuple[str, ...] = ()
    zero_is_missing: bool = field(default=False, kw_only=True)

    @property
    def row_count(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def get_array(self, column: int) -> pa.Array:
        """Return a column, stripped and NFC-normalized so that identical-looking text compares equal."""
        cells = pc.utf8_trim_whitespace(concatenate_columns([self.columns[column]]))
        if pc.string_is_ascii(cells).false_count:
            encoded = cells.dictionary_encode()
            composed = [normalize("NFC", text) for text in encoded.dictionary.to_pylist()]
            return pa.array(composed, pa.string()).take(encoded.indices)
        return cells

    def get_texts(self, column: int) -> list[str]:
        return self.get_array(column).to_pylist()

    def get_row(self, row: int) -> list[str]:
        return [column[row].as_py().strip() for column in self.columns]

    def take(self, rows: Ints) -> Self:
        """Select `rows`, which must be distinct indices in ascending order."""
        if len(rows) == self.row_count:
            return self
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            return replace(self, columns=[column.slice(rows[0], len(rows)) for column in self.columns])
        indices = pa.array(rows, pa.int64())
        return replace(self, columns=[column.take(indices) for column in self.columns])

    def drop_rows(self, rows: Sequence[int]) -> Self:
        return self.take(np.delete(np.arange(self.row_count), np.asarray(rows, dtype=int)))

    def select(self, columns: Sequence[int]) -> Self:
        return replace(
            self,
            header=[self.header[index] for index in columns],
            columns=[self.columns[index] for index in columns],
        )

    def add_notes(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def record_title_rows(self, titles: Sequence[Sequence[str]]) -> Self:
        """Add a note on the skipped rows above the header."""
        lines = [" ".join(row).strip() for row in titles]
        return self.add_notes(format_skipped_lines_note(self.path, lines)) if lines else self

    def find_matching_rows(self, cells: Sequence[str], start: int = 0) -> list[int]:
        """Return the indices of the rows that equal `cells`, comparing from the column index `start`."""
        rows = np.arange(self.row_count)
        for column, cell in zip(self.columns[start:], cells[start:], strict=True):
            if not len(rows):
                break
            is_equal = pc.equal(pc.utf8_trim_whitespace(column.take(rows)), cell)
            rows = rows[is_equal.to_numpy(zero_copy_only=False)]
        return rows.tolist()


def concatenate_columns(columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Array:
    """Concatenate `columns` into one contiguous array."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    return pa.concat_arrays(chunks) if chunks else pa.array([], pa.string())


def parse_rows(
    path: Path,
    body: bytes | memoryview,
    header: list[str],
    separator: str,
    *,
    quoted: bool = True,
    skip_invalid_rows: bool = False,
) -> TextTable:
    """Parse the UTF-8 rows in `body`.

    A row whose cell count differs from that of `header` is skipped if it holds no data or if
    `skip_invalid_rows` is true. Otherwise it raises an error.
    """
    if not len(body):
        return TextTable(path, header, [pa.array([], pa.string())] * len(header))
    check_size(path, cell_count=_count_character(body, separator))
    if len(header) >= MIN_FAST_PATH_COLUMNS and (
        columns := _try_split_fast(body, len(header), separator, quoted)
    ):
        return TextTable(path, header, columns)
    invalid_rows: list[csv.InvalidRow] = []
    skipped_lines: list[str] = []

    def handle_invalid_row(row: csv.InvalidRow) -> str:
        text = row.text.strip(separator + ' \t"`\x1a')
        if text.startswith("#") or (row.actual_columns == 1 and " " in text and len(text) < 500):
            skipped_lines.append(text)
        elif text and not skip_invalid_rows:
            invalid_rows.append(row)
            return "error"
        return "skip"

    names = [str(index) for index in range(len(header))]
    try:
        columns = csv.read_csv(
            pa.BufferReader(body),
            # Each block allocates one array per column, so wide tables need large blocks.
            csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(2**22 + len(names) * 2**12, 2**30)
            ),
            csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                invalid_row_handler=handle_invalid_row,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise FoldwiseError(f"{path} cannot be read as a table: {error}\nSave it again as CSV.") from None
        raise FoldwiseError(
            f"In {path}, row {invalid_rows[0].number} under the header "
            f"has {invalid_rows[0].actual_columns} cells, "
            f"not {len(header)}. It starts {invalid_rows[0].text[:60]!r}.\n"
            "Look there for a missing cell, a stray separator or quotation mark, or a file that was cut off."
        ) from None
    table = TextTable(path, header, columns)
    if _count_character(body, '"'):
        _check_quotes(table, separator)
    return table.add_notes(format_skipped_lines_note(path, skipped_lines)) if skipped_lines else table


def _try_split_fast(
    body: bytes | memoryview, column_count: int, separator: str, quoted: bool
) -> list[pa.Array]:
    """Split rows directly into columns, or return [] if they need a full CSV parser.

    This avoids Arrow's parser, which costs 40 microseconds per column.
    """
    lines = [line for line in bytes(body).splitlines() if line] if len(body) < MAX_FAST_PATH_BYTES else []
    if not lines or any(line.count(separator.encode()) != column_count - 1 for line in lines):
        return []
    cells = pc.split_pattern(pa.array(lines, pa.binary()).cast(pa.string()), separator).flatten()
    if quoted and _count_character(body, '"'):
        has_quote = pc.match_substring(cells, '"')
        if pc.match_substring_regex(cells.filter(has_quote), '^"[^"]*"$').false_count:
            return []
        cells = pc.utf8_trim(cells, '"')
    column_major_cells = cells.take(np.arange(len(cells)).reshape(len(lines), column_count).T.ravel())
    return [column_major_cells.slice(start, len(lines)) for start in range(0, len(cells), len(lines))]


def format_skipped_lines_note(path: Path, skipped_lines: Sequence[str]) -> str:
    example = skipped_lines[0][:60]
    return f"Left out {len(skipped_lines)} line(s) of {path.name} that hold no data, such as {example!r}."


def _count_character(body: bytes | memoryview, character: str) -> int:
    codes = np.frombuffer(body, np.uint8)
    chunks = (codes[start : start + CHUNK_CELLS] for start in range(0, len(codes), CHUNK_CELLS))
    return sum(int(np.count_nonzero(chunk == ord(character))) for chunk in chunks)


def _check_quotes(table: TextTable, separator: str) -> None:
    """Detect rows merged by an unclosed quote in the first or last column, where the cell count is valid."""
    for column in (table.columns[0], table.columns[-1]):
        multiline_cells = column.filter(pc.match_substring_regex(column, r"[\r\n]"))
        merged_rows = multiline_cells.filter(
            pc.greater_equal(pc.count_substring(multiline_cells, separator), len(table.header) - 1)
        )
        if len(merged_rows):
            raise FoldwiseError(
                f"In {table.path}, the cell that starts {merged_rows[0].as_py()[:40]!r} "
                "runs over whole rows.\n"
                "Close or remove its quotation mark."
            )
