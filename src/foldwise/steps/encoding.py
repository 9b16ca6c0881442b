"""Imputation, one-hot encoding and standardisation, fitted on the training rows."""

from collections.abc import Sequence

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.storage import require_indices, require_shape
from foldwise.steps.base import ConfounderTerms, Step

MAX_VALUE = 1e30  # still finite in single precision, which tree libraries use
MAX_Z_SCORE = 1e4  # no training row can reach this z-score with fewer than 100 million rows
RELATIVE_TOLERANCE = 1e-12  # a standard deviation below this fraction of the mean is rounding error


class Encoding(
    Step,
    tag="encoding",
    rename={"source_columns": "sources", "reference_codes": "others", "fill_values": "fill", "std": "spread"},
):
    """The fitted state of `Encoder`. Every array has shape (n_output_features,)."""

    source_columns: Ints  # input column index
    codes: Ints  # category encoded as 1, or -1 for a numeric column
    reference_codes: Ints  # category encoded as 0 for a binary feature, otherwise -1
    fill_values: Floats
    mean: Floats
    std: Floats
    scale: bool

    def transform(self, values: Floats, terms: ConfounderTerms = None) -> Floats:
        values = _expand_categories(values, self.source_columns, self.codes, self.reference_codes)
        np.copyto(values, self.fill_values, where=~np.isfinite(values))
        max_deviation = MAX_Z_SCORE * self.std
        np.clip(
            values,
            *np.clip([self.mean - max_deviation, self.mean + max_deviation], -MAX_VALUE, MAX_VALUE),
            out=values,
        )
        if self.scale:
            values -= self.mean
            values /= np.where(self.std > 0, self.std, 1.0)
        return values

    def validate(self, feature_count: int) -> int:
        output_count = require_indices(self.source_columns, feature_count)
        require_shape(
            (output_count,), self.codes, self.reference_codes, self.fill_values, self.mean, self.std
        )
        return output_count

    def get_source_columns(self, columns: Ints) -> Ints:
        return self.source_columns[columns]


def fit_encoding(
    matrix: Floats, n_levels: Sequence[int] | None, fill: float | None, scale: bool
) -> tuple[Encoding, Mask]:
    """Return the encoding and the mask of output columns that contain only 0 and 1. See `Encoder`."""
    # For each categorical input column, the (code, reference code) of each of its indicators.
    indicator_codes = {}
    for source in np.flatnonzero([] if n_levels is None else n_levels).tolist():
        observed_codes = matrix[matrix[:, source] >= 0, source].astype(np.intp)
        categories = np.flatnonzero(np.bincount(observed_codes)).tolist()
        if len(categories) == 2:
            indicator_codes[source] = [(categories[1], categories[0])]
        else:
            indicator_codes[source] = [(code, -1) for code in categories]
    layout = [
        (source, code, reference_code)
        for source in range(matrix.shape[1])
        for code, reference_code in indicator_codes.get(source) or [(-1, -1)]
    ]
    source_columns, codes, reference_codes = np.array(layout).T

    values = _expand_categories(matrix, source_columns, codes, reference_codes)
    missing_mask = ~np.isfinite(values)
    np.copyto(values, 0, where=missing_mask)
    np.clip(values, -MAX_VALUE, MAX_VALUE, out=values)
    binary_mask = ((values == 0) | (values == 1)).all(axis=0)
    if fill is None:
        fill_values = values.sum(axis=0) / np.maximum(len(values) - missing_mask.sum(axis=0), 1)
    else:
        fill_values = np.where(codes < 0, float(fill), 0.0)
    np.copyto(values, fill_values, where=missing_mask)

    mean = values.mean(axis=0)
    values -= mean
    # Subtracting the residual mean cancels the rounding error in `mean` from summing many equal values.
    std = np.sqrt(
        np.maximum(np.einsum("ij,ij->j", values, values) / len(values) - values.mean(axis=0) ** 2, 0)
    )
    std[std <= RELATIVE_TOLERANCE * np.abs(mean)] = 0
    return Encoding(source_columns, codes, reference_codes, fill_values, mean, std, scale), binary_mask


def _expand_categories(matrix: Floats, source_columns: Ints, codes: Ints, reference_codes: Ints) -> Floats:
    """Expand category codes into indicator columns. A category unseen in training becomes NaN."""
    if (codes < 0).all():
        return matrix.take(source_columns, axis=1).astype(float, copy=False)
    columns = np.ascontiguousarray(matrix.T, dtype=float)[source_columns]  # so that each column is contiguous
    for source in np.unique(source_columns[codes >= 0]):
        output_indices = np.flatnonzero(source_columns == source)
        input_codes = columns[output_indices[0]]
        indicators = input_codes == codes[output_indices, None]
        is_seen = indicators.any(axis=0) | (input_codes == reference_codes[output_indices[0]])
        columns[output_indices] = np.where(is_seen, indicators, np.nan)
    return np.ascontiguousarray(columns.T)
