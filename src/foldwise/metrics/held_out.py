"""Held-out predictions, collected over the folds or from an external cohort."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.finding import Finding

KEY_COLUMNS = ("cohort", "protocol", "variant", "model", "resampling")
OUTPUT_DECIMALS = 8
# Suffixes of the variants that reuse an experiment's fits.
AS_COHORT = "as_cohort"  # a site's samples are aligned together
ADJUSTED = "adjusted"  # the rows are weighted so that the classes have equal age and sex
CONFOUNDERS_UNKNOWN = "confounders_unknown"  # those that the audit added take their training mean


@dataclass(frozen=True)
class HeldOutPredictions:
    """One model's predictions, with a row per held-out sample and repeat.

    Attributes:
        key: The values of `KEY_COLUMNS`.
        repeats: Repeat numbers, of shape (row_count,).
        folds: Fold numbers, of shape (row_count,).
        samples: Sample ids, of shape (row_count,).
        groups: Patient codes, of shape (row_count,).
        truth: True class codes or `MISSING_CLASS`, of shape (row_count, label_count).
        predicted: Predicted class codes, of shape (row_count, label_count).
        probabilities: For each label, an array of shape (row_count, class_count).
        weights: The rows' weights in the metrics, of shape (row_count,).
        test_train_ratio: The number of rows that a repeat tests, divided by the number that a fold trains
            on. It is 0 for an external cohort.
        sites: Each row's cohort or batch if those were left out in turn, of shape (row_count,).
    """

    key: tuple[str, str, str, str, str]
    repeats: Ints
    folds: Ints
    samples: pd.Index
    groups: Ints
    truth: Ints
    predicted: Ints
    probabilities: list[Floats]
    weights: Floats
    test_train_ratio: float
    sites: NDArray[np.str_] | None = None

    def take(self, row_indices: Ints) -> HeldOutPredictions:
        """Return the rows at `row_indices`, pooled over any sites."""
        field_names = ("repeats", "folds", "samples", "groups", "truth", "predicted", "weights")
        fields = {name: getattr(self, name)[row_indices] for name in field_names}
        probabilities = [label_probabilities[row_indices] for label_probabilities in self.probabilities]
        return replace(self, probabilities=probabilities, sites=None, **fields)

    def select_site(self, site: str) -> HeldOutPredictions:
        """Return the rows of `site`. One fitted model predicted them all, as for an external cohort."""
        site_predictions = self.take(np.flatnonzero(self.sites == site))
        weights = site_predictions.weights
        if not weights.any():  # a batch with a single class has zero weight
            weights = np.ones_like(weights)
        return replace(site_predictions, key=(site, *self.key[1:]), weights=weights, test_train_ratio=0)


def format_variant(variant: str, suffix: str) -> str:
    return "+".join(filter(None, (variant, suffix)))


def format_cohort_variant(variant: str = "") -> str:
    return format_variant(variant, AS_COHORT)


class CohortSummary(NamedTuple):
    """A row of `cohorts.tsv`, for one external cohort. The field names are its column names."""

    cohort: str
    source: str
    samples: int
    shared: int
    matched_by: str
    coverage: float
    from_elsewhere: int  # the number of samples predicted entirely or mostly by the portable model
    unlike_training: int
    unanswered: int
    detail: str  # why the cohort could not be scored


@dataclass(frozen=True)
class ValidationResult:
    """The predictions on one external cohort, with its summary, audit findings and provenance."""

    held_out: list[HeldOutPredictions]
    summary: CohortSummary
    findings: list[Finding]
    origin: dict[str, Any]


def build_probability_columns(class_names: list[str], probabilities: Floats) -> dict[str, Floats]:
    columns = probabilities.round(OUTPUT_DECIMALS).T
    return {f"p_{name}": column for name, column in zip(class_names, columns, strict=True)}


def build_predictions_table(
    held_out: Iterable[HeldOutPredictions], label_names: list[str], classes: list[list[str]]
) -> pd.DataFrame:
    """Build `predictions.tsv`, with a row per model, label and held-out row whose true class is observed."""
    tables = []
    weights = []
    for predictions in held_out:
        for label_index, (label, class_names) in enumerate(zip(label_names, classes, strict=True)):
            labeled_rows = np.flatnonzero(predictions.truth[:, label_index] != MISSING_CLASS)
            names_by_code = pd.Index(class_names)
            columns = dict(zip(KEY_COLUMNS, predictions.key, strict=True)) | {
                "repeat": predictions.repeats[labeled_rows],
                "fold": predictions.folds[labeled_rows],
                "sample": predictions.samples[labeled_rows],
                "label": label,
                "truth": names_by_code[predictions.truth[labeled_rows, label_index]],
                "predicted": names_by_code[predictions.predicted[labeled_rows, label_index]],
            }
            probabilities = predictions.probabilities[label_index][labeled_rows]
            tables.append(pd.DataFrame(columns | build_probability_columns(class_names, probabilities)))
            weights.append(predictions.weights[labeled_rows])
    return pd.concat(tables, ignore_index=True).assign(weight=np.concatenate(weights).round(OUTPUT_DECIMALS))
