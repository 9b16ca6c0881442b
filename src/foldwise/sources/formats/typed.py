"""Reads table formats that store column names and types: ARFF, Stata, SPSS, R and Parquet."""

import csv
import io
import re
import struct
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.errors import FoldwiseError
from foldwise.sources.files import as_utf8, check_size, require_readers_extra
from foldwise.sources.formats.r_data import R_MAGIC, from_r
from foldwise.sources.formats.value_labels import apply_value_labels
from foldwise.sources.frames import convert_frame
from foldwise.sources.names import SourceHints
from foldwise.sources.text_table import TextTable

STATA_MAGIC = rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"
SPSS_MAGIC = rb"\$FL[23]"


def _from_arff(path: Path, content: bytes) -> TextTable:
    from scipy.io import arff

    try:
        records, _ = arff.loadarff(io.StringIO(as_utf8(content).decode()))
    except (ValueError, OSError, NotImplementedError, IndexError, StopIteration, csv.Error) as error:
        raise FoldwiseError(f"{path} cannot be read as ARFF: {error}\nSave its table as CSV.") from None
    frame = pd.DataFrame(records).map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell)
    return convert_frame(frame, path)


def _from_stata(path: Path, content: bytes, hints: SourceHints | None = None) -> TextTable:
    try:
        with pd.read_stata(io.BytesIO(content), iterator=True, convert_categoricals=False) as reader:
            frame, label_sets = reader.read(), reader.value_labels()
            set_names = reader._lbllist  # pandas has no public accessor for each variable's label set
    except (ValueError, KeyError, struct.error, OverflowError) as error:
        raise FoldwiseError(f"{path} cannot be read as Stata's: {error}\nSave its table as CSV.") from None
    labels = {
        variable: {int(code): label for code, label in label_sets[name].items()}
        for variable, name in zip(frame.columns, set_names, strict=True)
        if name in label_sets
    }
    return apply_value_labels(path, frame, labels, hints or SourceHints())


def _from_spss(path: Path, content: bytes, hints: SourceHints | None = None) -> TextTable:
    """pyreadstat returns user-missing values as NaN."""
    with require_readers_extra(path):
        import pyreadstat

    try:
        frame, metadata = pyreadstat.read_sav(io.BytesIO(content))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise FoldwiseError(f"{path} cannot be read as SPSS's: {error}\nSave its table as CSV.") from None
    return apply_value_labels(path, frame, metadata.variable_value_labels, hints or SourceHints())


def read_labelled_table(path: Path, content: bytes, hints: SourceHints) -> TextTable | None:
    """Read a Stata or SPSS file, whose value labels depend on `hints`. Return None for other formats."""
    if re.match(STATA_MAGIC, content):
        return _from_stata(path, content, hints)
    return _from_spss(path, content, hints) if re.match(SPSS_MAGIC, content) else None


def _from_r(path: Path, content: bytes) -> TextTable:
    if not isinstance(table := from_r(path, content, None), TextTable):
        raise FoldwiseError(f"{path} contains an assay, but a data frame is expected here.")
    return table


def _from_parquet(path: Path, content: bytes) -> TextTable:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        metadata = file.metadata
        byte_count = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
        check_size(path, byte_count=byte_count, cell_count=metadata.num_rows * metadata.num_columns)
        table = file.read(use_threads=False)
        index_columns = (table.schema.pandas_metadata or {}).get("index_columns", [])  # pandas writes it last
        columns = [pc.cast(column, pa.string()).fill_null("") for column in table.columns]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise FoldwiseError(
            f"{path} cannot be read as a flat Parquet table: {error}\nWrite it again, without nested columns."
        ) from None
    names = table.column_names
    header = ["" if name.startswith("__index_level_") else name.strip() for name in names]
    return TextTable(path, header, columns).select(
        sorted(range(len(names)), key=lambda i: names[i] not in index_columns)
    )


# Keyed by a pattern that matches the start of the content.
READERS: dict[bytes, Callable[[Path, bytes], TextTable]] = {
    rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\n]*+)*+@relation\b": _from_arff,
    STATA_MAGIC: _from_stata,
    SPSS_MAGIC: _from_spss,
    R_MAGIC: _from_r,
    rb"PAR1": _from_parquet,
}
