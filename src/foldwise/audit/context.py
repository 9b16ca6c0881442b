"""The input of the audit's checks, and helpers to format config suggestions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.cohort import Cohort
from foldwise.core.moments import Moments, select_even_indices
from foldwise.core.settings import get_column_name
from foldwise.core.text import MISSING_TOKENS, normalize_text
from foldwise.data.dataset import Dataset
from foldwise.data.similarity import select_informative_features, standardise_features
from foldwise.steps.normalization import normalize_cohort

FALSE_POSITIVE_RATE = 0.002  # for each check, over all the columns that it tests
MAX_PROFILE_CELLS = 6_000_000
MAX_LISTED_NAMES = 30
TECHNICAL_COLUMN_PATTERN = re.compile(
    r"\b(batch|platform|date|run|lane|plate|chip|slide|flow ?cell|site|cent(er|re)|hospital|clinic"
    r"|lab(oratory)?|institut\w*|scan\w*|instrument|machine|operator|technician|protocol|kit|lot|library"
    r"|molecule|organism|study|series|data ?set)\b(?! (group|arm|status))"
)
DEMOGRAPHIC_COLUMN_PATTERN = re.compile(
    r"\b(age|sex|gender|race|ethnic\w*|ancestry|bmi|smok\w*|rin|pmi|ph|post ?mortem)\b"
)


@dataclass(frozen=True)
class EncodedLabel:
    name: str
    classes: list[str]
    codes: Ints  # `MISSING_CLASS` for an unlabelled row
    patient_rows: Ints  # one row per patient and class, so that replicates do not inflate significance


@dataclass(frozen=True)
class AuditContext:
    """A normalized view of a dataset, shared by all checks.

    Attributes:
        cohort: The normalized values and the sample annotations.
        labels: The encoded labels.
        groups: Patient codes, shape (n_samples,).
        group_column: The column under `group`, if any.
        label_columns: The columns that the labels come from.
        column_types: `Dataset.columns`.
        keep: The names under `keep`.
        zeros_are_missing: Whether zeros in the source meant missing.
        is_clinical: Whether the features are the study's `clinical` columns.
    """

    cohort: Cohort
    labels: list[EncodedLabel]
    groups: Ints
    group_column: str | None
    label_columns: Sequence[str]
    column_types: Sequence[dict[str, Any]]
    keep: Sequence[str]
    zeros_are_missing: bool
    is_clinical: bool = False

    @classmethod
    def from_dataset(cls, data: Dataset) -> Self:
        cleaning = data.cleaning
        texts = data.decode_labels()
        return cls(
            normalize_cohort(data),
            [encode_label(texts[name], data.groups) for name in texts],
            data.groups,
            None if cleaning.group is None else get_column_name(cleaning.group),
            [str(data.cohort.get_column(get_column_name(spec)).name) for spec in cleaning.labels],
            data.columns,
            cleaning.keep,
            data.zeros_are_missing,
        )

    def is_kept(self, name: str) -> bool:
        return is_name_in(name, self.keep) or is_name_in(self.cohort.symbols.get(name, name), self.keep)

    @property
    def is_table(self) -> bool:
        return self.cohort.kind == "table"

    @cached_property
    def profile_columns(self) -> Ints:
        columns = select_informative_features(self.cohort.values)
        return columns[select_even_indices(len(columns), max(50, MAX_PROFILE_CELLS // len(self.groups)))]

    @cached_property
    def residuals(self) -> Floats:
        """The `profile_columns` minus their class means, standardised; shape (n_samples, n_columns)."""
        values = self.cohort.values[:, self.profile_columns]
        classes = self.labels[0].codes + 1
        return standardise_features(
            values - Moments.from_groups(values, classes, classes.max() + 1).means[classes]
        )

    def get_annotation_columns(self) -> list[str]:
        """The columns of `samples` that no label came from."""
        return [name for name in self.cohort.samples if not is_name_in(name, self.label_columns)]


def encode_label(texts: pd.Series, groups: Ints) -> EncodedLabel:
    codes, classes = pd.factorize(texts.mask(texts == ""), sort=True)
    is_first = ~pd.DataFrame({"class": codes, "patient": groups}).duplicated().to_numpy()
    return EncodedLabel(
        str(texts.name), list(classes), codes, np.flatnonzero(is_first & (codes != MISSING_CLASS))
    )


def encode_values(texts: pd.Series) -> tuple[Ints, list[str]]:
    """Return case-insensitive codes, with `MISSING_CLASS` for missing tokens, and the levels."""
    codes, spellings = pd.factorize(texts)
    keys = pd.Series([normalize_text(text) for text in spellings.tolist()], dtype=object)
    merged, values = pd.factorize(keys.mask(keys.isin(["", *MISSING_TOKENS])))
    return np.append(merged, MISSING_CLASS)[codes], list(values)


def is_name_in(name: str, names: Iterable[str]) -> bool:
    return normalize_text(name) in set(map(normalize_text, names))


def quote_yaml_string(text: str) -> str:
    """Write a name so that YAML reads it back as the same text.

    >>> tuple(map(quote_yaml_string, ["scan date", "001", "no", "Mother's age"]))
    ('scan date', "'001'", "'no'", "'Mother''s age'")
    """
    is_unquoted_scalar = re.fullmatch(r"[A-Za-z][\w.-]*( [\w.-]+)*", text)
    is_reserved = text.casefold() in {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
    return text if is_unquoted_scalar and not is_reserved else "'" + text.replace("'", "''") + "'"


def format_config_list(key: str, names: Sequence[str]) -> str:
    """The config line that lists these names."""
    suffix = f" (the first {MAX_LISTED_NAMES} of {len(names):,})" if len(names) > MAX_LISTED_NAMES else ""
    return (
        f"`{key}: [{', '.join(quote_yaml_string(str(name)) for name in names[:MAX_LISTED_NAMES])}]`{suffix}"
    )
