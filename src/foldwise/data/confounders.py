"""Reads a column of the sample sheet as a confounder: a category, a number or a date."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.privacy import MIN_PATIENTS, count_patients_by_code
from foldwise.core.settings import CleaningConfig, ColumnSpec
from foldwise.core.storage import Serializable
from foldwise.core.text import NUMBER_PATTERN, normalize_value
from foldwise.data.column_types import DATE_PATTERN
from foldwise.data.similarity import standardise_features

MAX_CODED_LEVELS = 24  # so few different integers, each in several rows, are codes such as plate numbers
MIN_ROWS_PER_CODE = 5
MAX_CATEGORY_LIKE_NUMBERS = 5
MIN_PARSED_FRACTION = 0.8
UNKNOWN_LEVEL = "unknown"
NUMBER_WITH_UNIT = rf"^({NUMBER_PATTERN}) ?[^\W\d]*%?$"
THOUSANDS_SEPARATOR = r"(?<=\d)(?<!^0),(?=\d{3}\b)"
DAY_FIRST_DATE = r"(1[3-9]|2\d|3[01])[-/.]\d\d?[-/.]\d+.*"

ValueType = Literal["category", "number", "date", "day_first_date"]


@dataclass(frozen=True)
class ConfounderColumn:
    """A sheet column, parsed.

    Attributes:
        name: The column's name.
        value_type: How its cells are read.
        codes: Each row's index in `levels`, or `MISSING_CLASS` if its value is missing or unreadable.
        levels: The distinct values, normalized.
        numbers: Each row's number, in days for a date. None for a category.
    """

    name: str
    value_type: ValueType
    codes: Ints
    levels: list[str]
    numbers: Floats | None

    def build_design(self) -> Floats:
        """Shape (n_rows, n_terms), without an intercept. A missing value has an indicator of its own."""
        if self.numbers is None:
            return (self.codes[:, None] == np.unique(self.codes)[1:]).astype(float)
        is_missing = np.isnan(self.numbers)
        standardized = standardise_features(self.numbers[:, None])
        return np.column_stack([standardized, is_missing]) if is_missing.any() else standardized


def parse_confounder(texts: pd.Series, is_category: bool = False) -> ConfounderColumn:
    """Infer the type of `texts`, in which "" is missing, unless `is_category` settles it."""
    keys = texts.map({text: normalize_value(text) for text in texts.unique()})
    codes, levels = pd.factorize(keys.mask(keys == ""), sort=True)
    if not is_category and len(levels) > MAX_CATEGORY_LIKE_NUMBERS:
        distinct = pd.Series(levels, dtype=str)
        value_type: ValueType = "number"
        if distinct.str.fullmatch(DATE_PATTERN, case=False).mean() > MIN_PARSED_FRACTION:
            value_type = "day_first_date" if distinct.str.fullmatch(DAY_FIRST_DATE).any() else "date"
        numbers = _parse_numbers(distinct, value_type)
        has_repeated_values = len(levels) <= min(MAX_CODED_LEVELS, len(codes) / MIN_ROWS_PER_CODE)
        is_coded = has_repeated_values and bool((np.nan_to_num(numbers) % 1 == 0).all())
        if np.isfinite(numbers).mean() > MIN_PARSED_FRACTION and not is_coded:
            row_numbers = np.append(numbers, np.nan)[codes]
            codes = np.where(np.isnan(row_numbers), MISSING_CLASS, codes)
            return ConfounderColumn(str(texts.name), value_type, codes, list(levels), row_numbers)
    return ConfounderColumn(str(texts.name), "category", codes, list(levels), None)


def _parse_numbers(texts: pd.Series, value_type: ValueType) -> Floats:
    if value_type == "number":
        texts = texts.str.replace(THOUSANDS_SEPARATOR, "", regex=True).str.replace(",", ".")
        return pd.to_numeric(texts.str.extract(NUMBER_WITH_UNIT, expand=False)).to_numpy(float)
    # pandas would also swap the fields of an ISO date.
    dates = [
        pd.to_datetime(
            text.upper(),
            dayfirst=value_type == "day_first_date" and not text[:4].isdigit(),
            errors="coerce",
            utc=True,
            format="mixed",
        )
        for text in texts
    ]
    return np.array([np.nan if pd.isna(date) else date.timestamp() / 86_400 for date in dates])


class ConfounderEncoder(Serializable):
    """Turns a confounder's cells into terms, for training rows and new samples alike.

    Attributes:
        spec: Its column.
        value_type: How its cells are read.
        levels: For a category, the values that get an indicator: those of `MIN_PATIENTS` patients or more.
        is_required: Whether the user named it. One that the audit added may be absent from a new file.
        is_batch: Whether it is the study's `batch`, which `batch_name` can give.
    """

    spec: ColumnSpec
    value_type: ValueType
    levels: list[str]
    is_required: bool
    is_batch: bool

    @classmethod
    def from_column(
        cls, spec: ColumnSpec, column: ConfounderColumn, groups: Ints, cleaning: CleaningConfig
    ) -> ConfounderEncoder:
        levels = []
        if column.numbers is None:
            patient_counts = count_patients_by_code(column.codes + 1, groups, len(column.levels) + 1)
            names = [UNKNOWN_LEVEL, *column.levels]
            levels = sorted(
                {name for name, count in zip(names, patient_counts, strict=True) if count >= MIN_PATIENTS}
            )
        return cls(
            spec, column.value_type, levels, spec not in cleaning.added_confounders, spec == cleaning.batch
        )

    @property
    def term_count(self) -> int:
        return len(self.levels) if self.value_type == "category" else 1

    def encode(self, texts: pd.Series) -> Floats:
        """Shape (n_samples, `term_count`), with NaN for an unknown number or level. "" is missing."""
        codes, distinct = pd.factorize(texts)
        keys = pd.Series([normalize_value(text) for text in distinct], dtype=str)
        if self.value_type != "category":
            return _parse_numbers(keys, self.value_type)[codes, None]
        indicators = keys.replace("", UNKNOWN_LEVEL).to_numpy(str)[:, None] == np.array(
            self.levels, dtype=str
        )
        return np.where(indicators.any(axis=1, keepdims=True), indicators, np.nan)[codes]


def stack_terms(parts: Sequence[Floats], row_count: int) -> Floats:
    return np.hstack([np.empty((row_count, 0)), *parts])
