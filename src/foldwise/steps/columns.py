"""Column type inference for tables, as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

import pandas as pd
from sklearn.base import BaseEstimator

from foldwise.core.arrays import Floats
from foldwise.core.parameters import define_estimator
from foldwise.data.table import infer_table_schema


@define_estimator
class TableSchema(BaseEstimator):
    """Infer each column's type without using the labels. `docs/tables.md` gives the rules.

    Args:
        exclude: Names of columns to exclude.
        missing: Additional cell values that mean missing.
        encode: For each column name, a mapping from its values to numbers.
        types: For each column name, a type that overrides the inferred one.

    Attributes:
        features_: Names of the n_features columns that `transform` returns.
        levels_: For each categorical feature, its categories in code order.
        columns_: One record per input column, with its inferred type and whether it is used.
        notes_: Messages about the decisions made during `fit`.
        reader_: The fitted, serializable `TableReader`.

    >>> table = pd.DataFrame({"age": ["61", "NA", "47"], "smoker": ["Yes", "no", "YES"]})
    >>> schema = TableSchema().fit(table)
    >>> schema.transform(pd.DataFrame({"Smoker": ["False", "1"], "AGE": ["55", "-99"]}))
    array([[55.,  0.],
           [nan,  1.]])
    """

    exclude: Sequence[str] = ()
    missing: Sequence[str] = ()
    encode: Mapping[str, Mapping[str, float]] | None = None
    types: Mapping[str, Literal["numeric", "categorical"]] | None = None

    def fit(self, samples: pd.DataFrame, y: object = None) -> Self:
        """Infer the schema from `samples`, shape (n_samples, n_columns). `y` is ignored."""
        self.reader_, self.columns_, self.notes_ = infer_table_schema(
            samples, self.exclude, self.missing, self.encode or {}, self.types or {}
        )
        self.features_, self.levels_ = self.reader_.features, self.reader_.levels
        return self

    def transform(self, samples: pd.DataFrame) -> Floats:
        """Return numbers and category codes, shape (n_samples, n_features), with NaN for missing values."""
        return self.reader_.read(samples)

    def absent(self, samples: pd.DataFrame) -> list[str]:
        """Return the names of the fitted features that `samples` has no column for."""
        return self.reader_.find_missing_features(samples)

    def unreadable(self, samples: pd.DataFrame) -> dict[str, int]:
        """Return the count of unparsable cells in `samples`, for each feature that has any."""
        return self.reader_.count_unparsed_cells(samples)
