"""A cleaned cohort with integer-coded labels, patients and batches."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.cohort import Cohort, DataKind, Scale
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.finding import Finding
from foldwise.core.reader_options import ReaderOptions
from foldwise.core.settings import CleaningConfig, ColumnSpec, get_column_name
from foldwise.core.text import get_missing_tokens, normalize_class_name
from foldwise.data.confounders import ConfounderColumn, ConfounderEncoder, parse_confounder, stack_terms
from foldwise.data.labels import clear_missing_values, get_column_values, score_control_name
from foldwise.data.table import TableReader
from foldwise.data.targets import Labels
from foldwise.outcomes.classification import ClassificationTarget

NO_SUBCLASS_SUFFIX = " (no subclass)"  # forms the placeholder subclass of a class that has none


def find_class(name: str, classes: list[str]) -> int | None:
    """Return the index of `name` in `classes`, by exact and then by normalized name, or None."""
    if name in classes:
        return classes.index(name)
    keys = [normalize_class_name(class_name) for class_name in classes]
    key = normalize_class_name(name)
    return keys.index(key) if key in keys else None


@dataclass(frozen=True)
class Dataset:
    """The input of cross-validation.

    Attributes:
        cohort: Log2 expression (-inf below the detection limit), raw counts, or a typed table.
        target: The true outcome of each sample.
        groups: Patient codes, shape (n_samples,).
        batch: Batch name of each sample, if the study has a batch.
        nuisance: Design columns of the covariates and the batch, shape (n_samples, n_terms).
        cleaning: The settings that produced this dataset.
        scale: Scale of the source's values, before conversion to log2.
        zeros_are_missing: Whether zeros in the source meant missing.
        reader: Parser of the feature columns, for a table.
        columns: Inferred type of each column, for a table.
        overlap_weights: Weights that make the confounders independent of the label, shape (n_samples,).
            None unless they go with it.
        sample_cohorts: Cohort name of each sample, if the study has `cohorts`.
        cohort_measurement_types: Original kind and scale of each of those cohorts.
        findings: Results of the audit.
        demographic_weights: Weights that also give the classes equal age and sex, if those go with the label.
        demographic_names: Those columns.
        reader_options: Options for reading new files in the same way as the training file.
    """

    cohort: Cohort
    target: ClassificationTarget
    groups: Ints
    batch: pd.Series | None
    nuisance: Floats
    cleaning: CleaningConfig
    scale: Scale
    zeros_are_missing: bool
    reader: TableReader | None
    columns: list[dict[str, Any]]
    overlap_weights: Floats | None = None
    sample_cohorts: pd.Series | None = None
    cohort_measurement_types: dict[str, tuple[DataKind, Scale]] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    demographic_weights: Floats | None = None
    demographic_names: tuple[str, ...] = ()
    reader_options: ReaderOptions = field(default_factory=ReaderOptions)

    @property
    def label_names(self) -> list[str]:
        return self.target.label_names

    @property
    def classes(self) -> list[list[str]]:
        return self.target.classes

    @property
    def targets(self) -> Ints:
        """Class codes or `MISSING_CLASS`, shape (n_samples, n_labels)."""
        return self.target.codes

    @property
    def class_counts(self) -> list[int]:
        return self.target.class_counts

    @property
    def ids(self) -> pd.Index:
        return self.cohort.samples.index

    @property
    def batch_codes(self) -> Ints | None:
        return None if self.batch is None else pd.factorize(self.batch, sort=True)[0]

    @property
    def confounder_specs(self) -> list[ColumnSpec]:
        """The `batch`, if any, then the `confounders`."""
        batch = self.cleaning.batch
        return [*([] if batch is None else [batch]), *self.cleaning.confounders]

    @cached_property
    def confounder_columns(self) -> list[ConfounderColumn]:
        return [
            parse_confounder(self.read_annotation(spec), is_category=spec == self.cleaning.batch)
            for spec in self.confounder_specs
        ]

    @cached_property
    def confounder_encoders(self) -> list[ConfounderEncoder]:
        return [
            ConfounderEncoder.from_column(spec, column, self.groups, self.cleaning)
            for spec, column in zip(self.confounder_specs, self.confounder_columns, strict=True)
        ]

    @cached_property
    def confounder_terms(self) -> Floats:
        """What the fitted steps adjust for, shape (n_samples, n_terms)."""
        parts = [encoder.encode(self.read_annotation(encoder.spec)) for encoder in self.confounder_encoders]
        return stack_terms(parts, len(self.targets))

    def read_annotation(self, spec: ColumnSpec) -> pd.Series:
        """A column of the samples' text, with "" for a missing value."""
        return clear_missing_values(
            get_column_values(self.cohort, spec), get_missing_tokens(self.cleaning.missing)
        )

    @property
    def labels(self) -> Labels:
        return Labels(self.targets, self.groups, self.class_counts, self.cohort.kind)

    @property
    def is_overlap_weighted(self) -> bool:
        return self.overlap_weights is not None

    def describe_weighting(self) -> str:
        """Where the score is taken, if `is_overlap_weighted`."""
        if self.sample_cohorts is not None:
            return "within cohorts" if self.cleaning.mixes_cohorts else "within batches"
        if not self.cleaning.confounders:
            return "within batches"
        return f"at equal values of {format_names(map(get_column_name, self.confounder_specs))}"

    @property
    def weights(self) -> Floats:
        """Each row's weight in a score."""
        return np.ones(len(self.targets)) if self.overlap_weights is None else self.overlap_weights

    @cached_property
    def cohort_codes(self) -> Ints:
        return (
            np.zeros(len(self.targets), dtype=int)
            if self.sample_cohorts is None
            else pd.factorize(self.sample_cohorts)[0]
        )

    @property
    def strata(self) -> Ints:
        """The cohorts, or the batches if scores are taken within those. Labels are shuffled within them."""
        return (
            self.cohort_codes
            if self.batch_codes is None or not self.is_overlap_weighted
            else self.batch_codes
        )

    @property
    def is_cross_platform(self) -> bool:
        """Whether cohorts may differ in kind and scale, so that only within-sample ranks are comparable."""
        return self.sample_cohorts is not None and self.cohort.kind != "table"

    def subset_cohort(self, rows: Ints) -> tuple[Dataset, Ints]:
        """Return `rows`, all of one cohort, as a dataset, and the indices of the features it measures."""
        assert self.sample_cohorts is not None
        kind, scale = self.cohort_measurement_types[self.sample_cohorts.iloc[rows[0]]]
        cohort = self.cohort.take(rows)
        columns = np.flatnonzero(~np.isnan(cohort.values).all(axis=0))
        features = [cohort.features[index] for index in columns]
        cohort = replace(cohort, kind=kind, values=cohort.values[:, columns], features=features)
        subset = replace(
            self,
            cohort=cohort,
            target=self.target.take(rows),
            groups=self.groups[rows],
            nuisance=self.nuisance[rows],
            scale=scale,
            overlap_weights=None,
            demographic_weights=None,
            sample_cohorts=None,
        )
        return subset, columns

    def decode_labels(self) -> pd.DataFrame:
        """A text column per label, "" where it is missing."""
        texts = [
            np.array([*names, ""])[codes] for names, codes in zip(self.classes, self.targets.T, strict=True)
        ]
        return pd.DataFrame(dict(zip(self.label_names, texts, strict=True)), index=self.ids)

    def build_samples_table(self) -> pd.DataFrame:
        table = self.decode_labels().set_axis(["label", "label_2"][: len(self.classes)], axis=1)
        table["group"] = self.groups + 1
        if self.batch is not None:
            table["batch"] = self.batch.to_numpy()
        if self.sample_cohorts is not None:
            table["cohort"] = self.sample_cohorts.to_numpy()
        return table.reset_index(names="sample")

    def get_class_code(self, name: str, key: str, level: int = 0) -> int:
        code = find_class(name, self.classes[level])
        if code is None:
            raise FoldwiseError(
                f"`{key}` names {name!r}, but the classes are {format_names(self.classes[level])}."
            )
        return code

    def get_positive_codes(self, positive: str | None) -> list[int | None]:
        """Return the positive (disease) class code of each binary label, and None for other labels."""
        binary_classes = [names for names in self.classes if len(names) == 2]
        if positive is not None and all(find_class(positive, names) is None for names in binary_classes):
            if binary_classes:
                raise FoldwiseError(
                    f"`positive` names {positive!r}, but the classes are {format_names(binary_classes[0])}."
                )
            raise FoldwiseError(
                "`positive` is the disease class of two, but the classes are "
                f"{format_names(self.classes[0])}.\n"
                "Remove it, or merge them into two under `classes`."
            )
        codes: list[int | None] = []
        for names, column in zip(self.classes, self.targets.T, strict=True):
            configured_code = None if positive is None else find_class(positive, names)
            counts = np.bincount(column[column != MISSING_CLASS], minlength=len(names))
            inferred_code = min(
                range(len(names)), key=lambda code: (score_control_name(names[code], names), counts[code])
            )
            if len(names) != 2:
                codes.append(None)
            else:
                codes.append(inferred_code if configured_code is None else configured_code)
        return codes
