"""Parses a text table into numbers and category codes, and parses new tables in the same way."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from foldwise.core.arrays import Floats
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names, suggest_name
from foldwise.core.storage import Serializable
from foldwise.core.text import EXTENDED_MISSING_TOKENS, normalize_feature_name, normalize_value
from foldwise.data.cells import FALSE_TOKENS, TRUE_TOKENS, FactorizedColumn
from foldwise.data.column_types import ColumnSchema, build_encoded_column, infer_column

FEATURE_TYPES = ("numeric", "categorical")
EXCLUSION_REASONS = {
    "id": "identifiers",
    "name": "names",
    "text": "free text",
    "date": "dates",
    "constant": "constant",
    "empty": "empty",
}


class TableReader(Serializable):
    """Parses tables with the schema inferred from the training table.

    Attributes:
        columns: Schema of each feature.
        headings: Headers of all columns of the training table.
        missing: Normalized tokens that mean missing.
    """

    columns: list[ColumnSchema]
    headings: list[str]
    missing: list[str]

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def levels(self) -> dict[str, list[str]]:
        return {column.name: column.levels for column in self.columns if column.levels}

    def read(self, samples: pd.DataFrame) -> Floats:
        """Return numbers or `levels` indices, shape (n_samples, n_features). NaN is missing or unseen."""
        matrix = np.full((len(samples), len(self.columns)), np.nan)
        for index, column, cells in self._iter_matched_columns(samples):
            matrix[:, index] = column.read(cells, self.missing)[0][cells.row_codes]
        return matrix

    def find_missing_features(self, samples: pd.DataFrame) -> list[str]:
        """The features that this table has no column for."""
        column_indices = self._find_column_indices(samples)
        return [name for name in self.features if name not in column_indices]

    def count_unparsed_cells(self, samples: pd.DataFrame) -> dict[str, int]:
        """Count the cells that are neither missing nor understood, for each feature that has any."""
        counts = {
            column.name: int(cells.counts[column.read(cells, self.missing)[1]].sum())
            for _, column, cells in self._iter_matched_columns(samples)
        }
        return {name: count for name, count in counts.items() if count}

    def _iter_matched_columns(
        self, samples: pd.DataFrame
    ) -> Iterator[tuple[int, ColumnSchema, FactorizedColumn]]:
        column_indices = self._find_column_indices(samples)
        for index, column in enumerate(self.columns):
            if column.name in column_indices:
                yield index, column, FactorizedColumn(samples.iloc[:, column_indices[column.name]])

    def _find_column_indices(self, samples: pd.DataFrame) -> dict[str, int]:
        """Find each feature's column: by its exact name, or else ignoring case, spaces and underscores."""
        training_headers = set(self.headings)
        exact: dict[str, list[int]] = {}
        normalized: dict[str, list[int]] = {}
        for index, name in enumerate(samples.columns):
            if name in training_headers:
                exact.setdefault(name, []).append(index)
            else:
                normalized.setdefault(normalize_feature_name(str(name)), []).append(index)
        column_indices = {}
        for name in self.features:
            matches = exact.get(name) or normalized.get(normalize_feature_name(name), [])
            if len(matches) > 1:
                raise FoldwiseError(
                    f"The feature {name!r} could be any of the columns "
                    f"{format_names(samples.columns[matches])}. "
                    "Keep one of them."
                )
            if matches:
                column_indices[name] = matches[0]
        return column_indices


def infer_table_schema(
    samples: pd.DataFrame,
    exclude: Sequence[str],
    missing: Sequence[str],
    encode: Mapping[str, Mapping[str, float]],
    types: Mapping[str, str],
    keep: Sequence[str] = (),
) -> tuple[TableReader, list[dict[str, Any]], list[str]]:
    """Infer each column's type without using a label.

    Args:
        samples: The table, as text.
        exclude: Columns that must not be features.
        missing: Additional tokens that mean missing.
        encode: Value-to-number mappings, by column.
        types: "numeric" or "categorical", by column, overriding the inference.
        keep: Columns to use even if they look like ids, names or dates.

    Returns:
        The reader, a summary of each column, and notes for the report.
    """
    if samples.columns.has_duplicates:
        duplicated = samples.columns[samples.columns.duplicated()].unique()
        raise FoldwiseError(
            f"The table has more than one column called {format_names(duplicated)}. Rename them."
        )
    table = Cohort("table", np.empty((len(samples), 0)), [], samples)
    excluded = {table.get_column(name).name for name in exclude}
    keep_names = {table.get_column(name).name for name in keep}
    mappings = {table.get_column(name).name: mapping for name, mapping in encode.items()}
    requested_types = {table.get_column(name).name: kind for name, kind in types.items()}
    for name, kind in requested_types.items():
        if kind not in FEATURE_TYPES:
            raise FoldwiseError(f"`types` calls {name!r} {kind!r}. {suggest_name(str(kind), FEATURE_TYPES)}")
        if kind == "categorical" and name in mappings:
            raise FoldwiseError(f"`encode` makes {name!r} numeric, but `types` says categorical. Keep one.")

    missing_tokens = [
        *sorted(EXTENDED_MISSING_TOKENS),
        *(normalize_value(word, is_measurement=True) for word in missing),
    ]
    used: list[ColumnSchema] = []
    columns: list[dict[str, Any]] = []
    notes: list[str] = []
    for name, text in samples.items():
        cells = FactorizedColumn(text)
        if name in excluded:
            column = ColumnSchema(name, "excluded", "a label, or left out by the config")
        elif name in mappings:
            column = build_encoded_column(name, cells, missing_tokens, mappings[name])
        else:
            column = infer_column(name, cells, missing_tokens, requested_types.get(name), name in keep_names)
        values = (
            column.read(cells, missing_tokens)[0]
            if column.is_used
            else np.where(cells.is_in(missing_tokens), np.nan, 0)
        )
        missing_fraction = float(cells.counts[np.isnan(values)].sum() / max(len(cells.row_codes), 1))
        columns.append(
            {
                "column": name,
                "type": column.type,
                "used": column.is_used,
                "detail": column.detail,
                "missing_share": missing_fraction,
            }
        )
        if column.is_used:
            used.append(replace(column, detail=""))  # `detail` quotes patients' values
            notes += _iter_parsing_warnings(
                column, cells, missing_tokens, inferred=name not in requested_types
            )
    for column_type, reason in EXCLUSION_REASONS.items():
        if names := [entry["column"] for entry in columns if entry["type"] == column_type]:
            notes.append(f"Left out as {reason}: {format_names(names, 20)}.")
    if not used:
        raise FoldwiseError(
            "\n".join(["No column of the table can be a feature.", *notes])
            + "\nAdd columns of numbers or categories, or give a column's type under `types`."
        )
    return TableReader(used, list(samples.columns), missing_tokens), columns, notes


def _iter_parsing_warnings(
    column: ColumnSchema, cells: FactorizedColumn, missing: list[str], inferred: bool
) -> Iterator[str]:
    values, unreadable = column.read(cells, missing)
    is_sentinel = np.isnan(values) & ~unreadable & ~cells.is_in([*missing, *column.codes])
    for mask, interpretation, advice in (
        (is_sentinel, "a code for missing", "If it is a real value, map it to itself under `encode`."),
        (unreadable, "missing", "To keep them, use `encode`, or `types` to make it categorical."),
    ):
        if mask.any():
            yield (
                f"In {column.name!r}, {format_names(sorted(cells.get_texts(mask)), 4)} is read as "
                f"{interpretation} "
                f"({cells.counts[mask].sum():,} of {len(cells.row_codes):,} cells). {advice}"
            )
    numbers = ~np.isnan(values) & ~np.isnan(cells.numbers) & ~cells.is_in(TRUE_TOKENS + FALSE_TOKENS)
    if inferred and column.levels and numbers.any():
        yield (
            f"{column.name!r} is read as categories, although it holds numbers such as "
            f"{format_names(sorted(cells.get_texts(numbers)), 2)}. If it is numeric, say so under `types`."
        )
