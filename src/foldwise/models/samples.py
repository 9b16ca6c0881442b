"""What every fitted model predicts from, whether the rows are held out, external or new."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.cohort import Cohort
from foldwise.data.dataset import Dataset
from foldwise.data.scale import to_log2
from foldwise.outcomes.base import StringArray
from foldwise.steps.base import ConfounderTerms
from foldwise.steps.pipeline import Pipeline


@dataclass(frozen=True)
class Samples:
    """Some rows of a cohort that has the training features on the training scale.

    The rows are indices, so that a model which reads ten genes does not copy 20,000.

    Attributes:
        cohort: The cohort that `rows` index.
        rows: Shape (samples,).
        confounder_terms: What the fitted steps adjust for.
        counts_mask: The samples whose values are raw counts and not logarithms.
        selected_probabilities: `selected`'s, with shape (samples, classes), for a model that builds on them.
    """

    cohort: Cohort
    rows: Ints
    confounder_terms: ConfounderTerms
    counts_mask: Mask
    selected_probabilities: Floats | None = None

    @classmethod
    def from_dataset(cls, data: Dataset, rows: Ints) -> Self:
        return cls(data.cohort, rows, data.confounder_terms[rows], get_counts_mask(data)[rows])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def values(self) -> Floats:
        """All features, with shape (samples, features). Do not modify it."""
        values = self.cohort.values
        return values if np.array_equal(self.rows, np.arange(len(values))) else values[self.rows]

    @property
    def table(self) -> pd.DataFrame:
        """The samples' text columns."""
        return self.cohort.samples.iloc[self.rows]

    def get_columns(self, columns: Ints) -> Floats:
        return self.cohort.values[np.ix_(self.rows, columns)]

    def get_log2_columns(self, columns: Ints) -> Floats:
        """Log2 values as measured, with -inf for a zero."""
        values = self.get_columns(columns)
        return np.where(self.counts_mask[:, None], to_log2(values), values)

    def encode(self, pipeline: Pipeline, mask: Mask | slice = slice(None)) -> Floats:
        terms = self.confounder_terms
        return pipeline.transform(self.values[mask], None if terms is None else terms[mask])

    def with_terms(self, terms: ConfounderTerms) -> Self:
        return replace(self, confounder_terms=terms)

    def with_selected(self, probabilities: Floats) -> Self:
        return replace(self, selected_probabilities=probabilities)


@dataclass(frozen=True)
class SampleChecks:
    """What the validation of new samples found. Each array has shape (samples,).

    Attributes:
        errors: Why the model cannot classify a sample, or "".
        warnings: Why its prediction is doubtful, or "".
        impossible_mask: The samples with a value that no laboratory would measure.
        min_portable_coverage: The fraction of its signal that the portable model needs in a sample.
        mismatch_mask: The samples that are not of the training tissue, which no model may classify.
        profile_warnings: Why a sample's tissue is doubtful, or "". It holds whichever model answers.
    """

    errors: StringArray
    warnings: StringArray
    impossible_mask: Mask
    min_portable_coverage: float
    mismatch_mask: Mask
    profile_warnings: StringArray

    @classmethod
    def accept_all(cls, sample_count: int) -> Self:
        """For held-out rows. Refusing some could follow their class, and so leak it into the score."""
        errors, warnings, profile_warnings = np.full((3, sample_count), "", dtype=object)
        impossible_mask, mismatch_mask = np.zeros((2, sample_count), dtype=bool)
        return cls(errors, warnings, impossible_mask, 0.0, mismatch_mask, profile_warnings)


def get_counts_mask(data: Dataset) -> Mask:
    """The rows of `data` that hold raw counts. Joined cohorts can differ in that."""
    kinds = [kind for kind, _ in data.cohort_measurement_types.values()] or [data.cohort.kind]
    return (np.array(kinds) == "counts")[data.cohort_codes]
