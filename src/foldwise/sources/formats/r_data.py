"""Reads R's .rds and .rda files with rdata, which only parses them; R itself could execute their code."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from foldwise.core.errors import FoldwiseError, format_names
from foldwise.sources.assay import Assay, choose_assay
from foldwise.sources.files import require_readers_extra
from foldwise.sources.frames import convert_frame
from foldwise.sources.names import GENE_COLUMN_PATTERN, ID_COLUMN_PATTERN, are_gene_names
from foldwise.sources.text_table import TextTable

R_MAGIC = rb"RD[XA]\d\n|X\n\0\0\0|A\n[23]\n\d+\n"
SUPPORTED_CLASSES = "SummarizedExperiment, ExpressionSet, DGEList, data frame or matrix"
NULL_SLOT = "\x01NULL\x01"  # how an S4 object's empty slot is saved
MAX_ROW_NUMBER = 10**7  # larger row names are ids; Entrez ids exceed 10**8
MIN_UNIQUE_ID_FRACTION = 0.9


def from_r(path: Path, content: bytes, assay_name: str | None) -> Assay | TextTable:
    """Read an assay or a table. If the file has several objects, `assay_name` is `object[/assay]`."""
    parsed = _parse(path, content)
    objects = (
        {str(name): r_object for name, r_object in parsed.items()} if content[:1] == b"R" else {"": parsed}
    )
    supported_names = [
        name for name, r_object in objects.items() if _is_table(r_object) or _get_assay_reader(r_object)
    ]
    name, _, inner_assay_name = (assay_name or "").partition("/")
    if name and name in supported_names:
        assay_name = inner_assay_name
    elif len(supported_names) == 1:
        name = supported_names[0]
    elif supported_names:
        raise FoldwiseError(
            f"{path} holds {format_names(supported_names, 20)}. "
            f"Choose one, as in `assay: {supported_names[0]}`."
        )
    else:
        raise FoldwiseError(f"{path} holds no {SUPPORTED_CLASSES}. Save one of those, or a CSV.")
    try:
        if _is_table(objects[name]):
            return convert_frame(_restore_row_names(objects[name]), path)
        return _get_assay_reader(objects[name])(path, objects[name], assay_name)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise FoldwiseError(
            f"{path} does not have the structure of a {SUPPORTED_CLASSES}: {error}\nSave it as CSV."
        ) from None


def _parse(path: Path, content: bytes) -> Any:
    with require_readers_extra(path):
        import rdata

    converters = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: pd.to_datetime(_to_floats(days), unit="D").to_numpy(),
        "POSIXct": lambda seconds, _: pd.to_datetime(_to_floats(seconds), unit="s").to_numpy(),
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # rdata warns about each unconverted class
            return rdata.conversion.convert(
                rdata.parser.parse_data(content), converters, default_encoding="utf-8"
            )
    except Exception as error:  # rdata has no common exception base class
        raise FoldwiseError(
            f"{path} cannot be read as R's data: {error!r}\nIn R, save the table or the experiment alone, "
            "without its `metadata`, with saveRDS."
        ) from None


def _is_table(r_object: Any) -> bool:
    return (
        isinstance(r_object, pd.DataFrame)
        or hasattr(r_object, "listData")
        or getattr(r_object, "ndim", 0) == 2
    )


def _get_assay_reader(r_object: Any) -> Any:
    """Return the reader for an object that has values and sample metadata, or None for other objects."""
    if isinstance(r_object, SimpleNamespace):
        readers = {"assays": _read_summarized_experiment, "assayData": _read_expression_set}
        return next((reader for slot, reader in readers.items() if hasattr(r_object, slot)), None)
    return _read_dge_list if isinstance(r_object, dict) and {"counts", "samples"} <= set(r_object) else None


def _read_summarized_experiment(path: Path, r_object: Any, assay_name: str | None) -> Assay:
    slots = vars(r_object.assays)  # older versions keep them in an environment
    assays = (slots.get("data") or slots[".xData"]["data"]).listData
    genes = _to_frame(r_object.elementMetadata)
    names = getattr(r_object, "NAMES", NULL_SLOT)
    if ranges := getattr(r_object, "rowRanges", None):
        genes = _to_frame(ranges.elementMetadata)
        names = (getattr(ranges, "partitioning", None) or ranges.ranges).NAMES
    if not isinstance(names, str):
        genes.index = pd.Index(names)
    assays_by_name = (
        assays
        if isinstance(assays, Mapping)
        else {str(number): matrix for number, matrix in enumerate(assays, 1)}
    )
    return _build_assay(path, assays_by_name, assay_name, _to_frame(r_object.colData), genes)


def _read_expression_set(path: Path, r_object: Any, assay_name: str | None) -> Assay:
    matrices = getattr(r_object.assayData, "maps", [r_object.assayData])[0]  # an environment, or a list
    assays = dict(sorted(matrices.items(), key=lambda item: item[0] != "exprs"))
    return _build_assay(path, assays, assay_name, r_object.phenoData.data, r_object.featureData.data)


def _read_dge_list(path: Path, r_object: Any, assay_name: str | None) -> Assay:
    genes = r_object.get("genes", pd.DataFrame(index=pd.RangeIndex(len(r_object["counts"]))))
    return _build_assay(path, {"counts": r_object["counts"]}, assay_name, r_object["samples"], genes)


def _build_assay(
    path: Path, assays: Mapping[str, Any], assay_name: str | None, samples: Any, genes: Any
) -> Assay:
    name, notes = choose_assay(path, list(map(str, assays)), assay_name)
    matrix = assays[name]
    if hasattr(matrix, "Dim"):  # a sparse matrix from the Matrix package
        from scipy.sparse import csc_array

        values = csc_array((_to_floats(matrix.x), matrix.i, matrix.p), shape=tuple(matrix.Dim))
        values.check_format()
    else:
        frame = _to_frame(matrix)
        values = frame.to_numpy(float, na_value=np.nan)
        if isinstance(genes.index, pd.RangeIndex):
            genes = genes.set_axis(frame.index)
        if isinstance(samples, pd.DataFrame) and samples.index.dtype.kind == "i":
            has_column_names = not isinstance(frame.columns, pd.RangeIndex)
            samples = samples.set_axis((frame.columns if has_column_names else samples.index).astype(str))
    if isinstance(genes.index, pd.RangeIndex):
        raise FoldwiseError(f"The features of {path} have no names. Set its rownames in R.")
    return Assay(path, values.T, _to_frame(samples), genes, notes)


def _restore_row_names(table: Any) -> pd.DataFrame:
    """Convert `table`, and index it by its integer row names where those are ids.

    Subsetting leaves the former row numbers as row names. R stores those in the same way as ids, so a
    data frame's own id column takes precedence. Automatic row names arrive as a RangeIndex.
    """
    frame = _to_frame(table)
    if not isinstance(table, pd.DataFrame) or isinstance(table.index, pd.RangeIndex) or table.empty:
        return frame
    if table.index.dtype.kind != "i" or (table.index.max() <= MAX_ROW_NUMBER and _has_id_column(frame)):
        return frame
    return frame.set_axis(table.index.astype(str))


def _has_id_column(frame: pd.DataFrame) -> bool:
    for index, (name, column) in enumerate(frame.items()):
        heading = str(name)
        is_text = column.dtype.kind not in "fiubM"
        if GENE_COLUMN_PATTERN.fullmatch(heading) or (is_text and are_gene_names(list(map(str, column)))):
            return True
        starts_with_ids = index == 0 and (is_text or re.search(r"(?i:[\W_]id)$|[a-z]I[dD]$", heading))
        if (
            starts_with_ids or ID_COLUMN_PATTERN.fullmatch(heading)
        ) and column.nunique() > MIN_UNIQUE_ID_FRACTION * len(column):
            return True
    return False


def _to_frame(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        has_row_numbers = table.index.dtype.kind == "i"  # subsetting keeps the former row numbers
        return table.reset_index(drop=True) if has_row_numbers else table
    if isinstance(table, SimpleNamespace):  # a DataFrame of S4Vectors, whose columns may be nested
        row_count = int(table.nrows[0])
        columns = {
            str(name): pd.Series(cells)
            for name, cells in dict(table.listData or {}).items()
            if getattr(cells, "shape", None) == (row_count,)
        }
        frame = pd.DataFrame(columns, index=pd.RangeIndex(row_count))
        return frame if isinstance(table.rownames, str) else frame.set_axis(pd.Index(table.rownames))
    return table.to_pandas().rename_axis(index=None) if hasattr(table, "to_pandas") else pd.DataFrame(table)


def _to_floats(cells: Any) -> Any:
    return np.ma.filled(np.ma.asarray(cells, float), np.nan)
