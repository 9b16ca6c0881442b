"""Reads and writes result tables as TSV, escaping text that a spreadsheet would evaluate."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from foldwise.core.files import FilePath, write_atomically

# Text that a spreadsheet would evaluate as a formula. Numbers and lone signs do not match.
FORMULA_PATTERN = re.compile(r"'*(?:[=@]|[-+](?![\d.]*$))")
NUMERIC_COLUMN_PATTERN = re.compile(r"p_.*")


def _escape_formula(text: str) -> str:
    one_line = re.sub(r"[\t\r\n]+", " ", text)
    return f"'{one_line}" if FORMULA_PATTERN.match(one_line) else one_line


def encode_tsv(table: pd.DataFrame) -> bytes:
    """Encode `table` as TSV. Formula-like text gets a leading apostrophe, which `read_tsv` removes."""
    columns = {}
    needs_quotes = any('"' in name for name in table.columns)
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            columns[_escape_formula(str(name))] = pa.array(column, from_pandas=True)
            continue
        codes, uniques = pd.factorize(column)
        texts = [_escape_formula(str(text)) for text in uniques.tolist()]
        needs_quotes |= any('"' in text for text in texts)
        columns[_escape_formula(str(name))] = pa.array(texts, pa.string()).take(
            pa.array(codes, mask=codes < 0)
        )
    quoting = "needed" if needs_quotes else "none"
    sink = pa.BufferOutputStream()
    csv.write_csv(
        pa.table(columns),
        sink,
        csv.WriteOptions(delimiter="\t", quoting_style=quoting, quoting_header=quoting),
    )
    return sink.getvalue().to_pybytes()


def write_tsv(table: pd.DataFrame, path: FilePath) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(encode_tsv(table))


def read_tsv(path: FilePath, numbers: Iterable[str] = ()) -> pd.DataFrame:
    """Read a result table. The columns in `numbers` and the `p_` columns are floats; all others are text."""
    with Path(path).open("rb") as stream:
        names = csv.open_csv(stream, parse_options=csv.ParseOptions(delimiter="\t")).schema.names
    numeric = {*numbers, *filter(NUMERIC_COLUMN_PATTERN.fullmatch, names)}
    types = {name: pa.float64() if name in numeric else pa.string() for name in names}
    table = csv.read_csv(
        path,
        parse_options=csv.ParseOptions(delimiter="\t"),
        convert_options=csv.ConvertOptions(column_types=types),
    ).to_pandas()
    for name in set(names) - numeric:
        unescaped = {
            text: text[1:] for text in table[name].unique() if text[:1] == "'" and FORMULA_PATTERN.match(text)
        }
        table[name] = table[name].replace(unescaped)
    return table
