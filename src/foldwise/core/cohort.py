"""The sample container that sources, steps and the evaluation share."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.errors import FoldwiseError, format_names, suggest_name
from foldwise.core.text import normalize_text

DataKind = Literal["expression", "counts", "table"]
Scale = Literal["linear", "log2", "log10", "ln", "ct", "as_is"]


@dataclass(frozen=True)
class Cohort:
    """Samples with their measurements.

    A table has no features until its column types are inferred: all its columns are text in `samples`.

    Attributes:
        kind: The type of data.
        values: Measurements, shape (n_samples, n_features), with NaN for missing.
        features: Feature names.
        samples: Text annotations indexed by sample id, with "" for missing.
        symbols: Gene symbol by feature, where available.
        levels: Category names by categorical feature. `values` holds indices into them.
        notes: Sentences for the log and the report on what was inferred or excluded.
        origin: Provenance, such as `source`, `simulated` and `checksums`.
        aliases: HGNC's names of each feature's gene.
        batch: The column of `samples` that the source declares as the batch.
        exclusions: (reason, count) of the source's samples that were removed.
        declared_scale: The scale of `values`, if the file states it.
        zero_is_missing: Whether the file format writes 0 for a value that was not quantified.
        annotation_columns: A table's columns, or a matrix's removed rows, that are not features unless
            `keep` lists them.
    """

    kind: DataKind
    values: Floats
    features: list[str]
    samples: pd.DataFrame
    symbols: dict[str, str] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    origin: dict[str, Any] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    batch: str | None = None
    exclusions: tuple[tuple[str, int], ...] = ()
    declared_scale: Scale | None = None
    zero_is_missing: bool = False
    annotation_columns: tuple[str, ...] = ()

    def take(self, rows: Ints | Mask) -> Self:
        """Keep the given samples."""
        return replace(self, values=self.values[np.asarray(rows)], samples=self.samples.iloc[rows])

    def filter_samples(self, mask: Mask, reason: str) -> Self:
        """Keep the samples in `mask`. `reason` completes "n samples ..." in the report's exclusions."""
        return self if mask.all() else self.take(mask).record_exclusion(reason, int((~mask).sum()))

    def record_exclusion(self, reason: str, count: int) -> Self:
        return replace(self, exclusions=(*self.exclusions, (reason, count))) if count else self

    def add_notes(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def get_column(self, name: str) -> pd.Series:
        """Find a column of `samples` in any letter case. The id column counts as one."""
        ids = self.samples.index.to_series(name=self.samples.index.name or "sample")
        columns = {str(ids.name): ids, **dict(self.samples.items())}
        if name in columns:
            return columns[name]
        matches = [
            column_name for column_name in columns if normalize_text(column_name) == normalize_text(name)
        ]
        if len(matches) == 1:
            return columns[matches[0]]
        if matches:
            raise FoldwiseError(
                f"{name!r} could mean the columns {format_names(matches)}. Spell one exactly."
            )
        raise FoldwiseError(
            f"There is no column {name!r}. {suggest_name(name, columns)}\n"
            f"The columns are {format_names(columns, 20)}."
        )
