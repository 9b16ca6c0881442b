"""Convert a DataFrame to a `TextTable`, so that it is parsed by the same rules as a file."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from foldwise.core.errors import FoldwiseError
from foldwise.sources.files import check_size
from foldwise.sources.text_table import TextTable


class NamedFrame(str):
    """A DataFrame's placeholder for a file name, which keeps patient data out of messages and records."""

    frame: pd.DataFrame


def as_source(data: Any, samples: Any = None) -> Any:
    """Convert the API's `data` and `samples` arguments to a config's `data` mapping.

    Args:
        data: A `data` mapping, which is returned unchanged, or a file path or DataFrame for its `path`.
        samples: An optional sample sheet, of the same type as `data`.
    """
    if isinstance(data, Mapping) and samples is None:
        return data
    if isinstance(data, str | PathLike) and isinstance(samples, str | PathLike | None):
        return {key: str(file) for key, file in (("path", data), ("samples", samples)) if file}
    frames = [("path", "the DataFrame", data)]
    if samples is not None:
        frames.append(("samples", "the sheet", samples))
    source = {}
    for key, name, frame in frames:
        if not isinstance(frame, pd.DataFrame):
            raise FoldwiseError(f"Give the data and any sheet as DataFrames, not as {type(frame).__name__}.")
        source[key] = NamedFrame(name)
        source[key].frame = frame
    return source


def convert_frame(frame: pd.DataFrame, name: Path) -> TextTable:
    """Convert `frame` to text at full precision. The index comes first, unless it only numbers the rows."""
    if frame.empty or frame.columns.nlevels > 1:
        raise FoldwiseError(f"{name} needs rows, and columns under a header of one level.")
    check_size(name, cell_count=frame.size)
    index = frame.index
    is_row_numbering = isinstance(index, pd.RangeIndex) or (index.dtype.kind == "i" and index.has_duplicates)
    levels = []
    if any(index.names) or not is_row_numbering:
        levels = [index.get_level_values(position) for position in range(index.nlevels)]
    # Cast all float64 columns at once: a separate cast for each of 50,000 short columns is slow.
    float_mask = (frame.dtypes == "float64").to_numpy()
    row_count = len(frame)
    float_texts = _cast_to_text(frame.loc[:, float_mask].to_numpy(float).ravel("F"))
    offsets = iter(range(0, len(float_texts), row_count))
    columns = [
        float_texts.slice(next(offsets), row_count) if is_float else _cast_to_text(frame.iloc[:, position])
        for position, is_float in enumerate(float_mask)
    ]
    header = [
        " ".join(str(heading).split())
        for heading in [*(level.name or "" for level in levels), *frame.columns]
    ]
    return TextTable(name, header, [*map(_cast_to_text, levels), *columns])


def _cast_to_text(cells: pd.Series | pd.Index | pa.Array) -> pa.Array:
    typed = cells if cells.dtype.kind in "fiu" else cells.astype("str")
    return pa.array(typed, from_pandas=True).cast(pa.string()).fill_null("")
