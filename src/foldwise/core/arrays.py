"""Array type aliases and safe division."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Probabilities = list[Floats]  # per label: rows x classes
Numbers = NDArray[np.number[Any]] | np.number[Any] | float

MISSING_CLASS = -1  # the class code of a row that lacks a label


def divide_or_default(numerator: Numbers, denominator: Numbers, default: float = np.nan) -> Floats:
    """Divide elementwise, with `default` wherever `denominator` is not positive."""
    out = np.full(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)), default, dtype=float)
    return np.divide(numerator, denominator, out=out, where=np.greater(denominator, 0))
