"""Conversion of numeric arrays to and from R. Names stay in Python, so no user text reaches R."""

from typing import Any

import numpy as np

from foldwise.core import r
from foldwise.core.arrays import Floats


def to_r(values: Floats) -> Any:
    """Convert `values` to an R numeric vector or matrix."""
    base = r.load_package("base")
    from rpy2 import rinterface

    vector = rinterface.FloatSexpVector.from_memoryview(np.asarray(values, dtype=float).flatten("F").data)
    return vector if values.ndim == 1 else base.matrix(vector, nrow=len(values))


def get_r_field(r_list: Any, name: str) -> Floats:
    """Copy a numeric element out of an R list. A matrix comes column by column."""
    return np.array(r_list.rx2(name).memoryview(), dtype=float).flatten("F")


def get_r_versions() -> dict[str, str]:
    base = r.load_package("base")
    limma_version = base.getNamespaceVersion("limma")
    return {"R": str(base["as.character"](base.getRversion())[0]), "limma": str(limma_version[0])}
