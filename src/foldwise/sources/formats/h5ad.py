"""Reads AnnData's .h5ad files."""

import math
import re
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats
from foldwise.core.cohort import Scale
from foldwise.core.errors import FoldwiseError
from foldwise.core.moments import select_even_indices
from foldwise.sources.assay import Assay, choose_assay
from foldwise.sources.files import require_readers_extra
from foldwise.sources.measurement import MAX_LOG_VALUE

HDF5_MAGIC = rb"\x89HDF"
SCALE_BY_BASE: dict[float, Scale] = {math.e: "ln", 2: "log2", 10: "log10"}
LOG1P_LAYER_PATTERN = re.compile(r"log1p|log.?norm", re.IGNORECASE)
MAX_INSPECTED_ROWS = 200
MAX_NEGATIVE_FRACTION = 0.25  # a matrix with more negative values is assumed to be centred
UNIT_STD_TOLERANCE = 0.15


def from_h5ad(path: Path, content: bytes, assay_name: str | None, use_declared_scale: bool = True) -> Assay:
    """Read the matrix `assay_name` (`X`, `raw` or a layer). If `use_declared_scale`, use `uns["log1p"]`."""
    with require_readers_extra(path):
        import anndata

    try:
        with tempfile.NamedTemporaryFile() as temporary_file, warnings.catch_warnings(action="ignore"):
            Path(temporary_file.name).write_bytes(content)
            data = anndata.read_h5ad(temporary_file.name)
    except Exception as error:  # anndata and h5py have no common exception base class
        raise FoldwiseError(f"{path} is HDF5, but cannot be read as .h5ad: {error}") from None
    matrices = {name: (values, data.var) for name, values in {"X": data.X, **data.layers}.items()}
    if data.raw is not None:
        matrices.setdefault("raw", (data.raw.X, data.raw.var))
    available_names = [name for name, (values, _) in matrices.items() if name and values is not None]
    name, notes = choose_assay(path, available_names, assay_name)
    values, genes = matrices[name]
    assay = Assay(path, values, data.obs, genes, notes)
    if not use_declared_scale or "log1p" not in data.uns or not all(assay.values.shape):
        return assay
    base = _get_log_base(path, data.uns["log1p"])
    if not _is_log_transformed(values, genes, base):
        return assay
    # While X still holds the logarithms, a different layer may hold another transformation.
    is_other_layer = name not in ("X", "raw") and not LOG1P_LAYER_PATTERN.search(name) and data.X is not None
    if (
        is_other_layer
        and _is_log_transformed(data.X, genes, base)
        and not np.allclose(_sample_rows(values), _sample_rows(data.X), equal_nan=True)
    ):
        return assay
    return _declare_scale(assay, base)


def _get_log_base(path: Path, entry: Any) -> float:
    """scanpy records the natural logarithm as None, which older versions of anndata omit on writing."""
    base = entry.get("base") if isinstance(entry, Mapping) else None
    if base is None:
        return math.e
    if not isinstance(base, Real) or not 1 < float(base) < math.inf:
        raise FoldwiseError(
            f"In {path}, uns['log1p']['base'] is {base!r}. Set it to a number above 1, or to None for e."
        )
    return float(base)


def _sample_rows(matrix: Any) -> Floats:
    rows = matrix[select_even_indices(matrix.shape[0], MAX_INSPECTED_ROWS)]
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, float)


def _is_log_transformed(matrix: Any, genes: pd.DataFrame, base: float) -> bool:
    """`uns["log1p"]` remains after a matrix is scaled or restored to counts, so check the values."""
    rows = _sample_rows(matrix)
    values = rows[np.isfinite(rows)]
    if (values % 1 == 0).all() or values.max() * math.log2(base) > MAX_LOG_VALUE:
        return False
    is_centred = np.mean(values < 0) > MAX_NEGATIVE_FRACTION
    # `scanpy.pp.scale` adds the column `std`, also with `zero_center=False`.
    has_unit_variance = (
        "std" in genes and abs(np.median(np.nan_to_num(rows).std(axis=0)) - 1) < UNIT_STD_TOLERANCE
    )
    return not (is_centred or has_unit_variance)


def _declare_scale(assay: Assay, base: float) -> Assay:
    scale = next(
        (name for scale_base, name in SCALE_BY_BASE.items() if math.isclose(base, scale_base, rel_tol=1e-6)),
        None,
    )
    if scale is None:
        note = f"Converted the logarithms of {assay.path.name} from base {base:g} to base 2."
        assay = replace(
            assay, values=assay.values.astype(float) * math.log2(base), notes=[*assay.notes, note]
        )
    return replace(assay, kind="expression", declared_scale=scale or "log2")
