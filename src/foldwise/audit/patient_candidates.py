"""Lists the columns, and the parts of titles and ids, whose repeated values could be patient ids."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from foldwise.audit.context import (
    DEMOGRAPHIC_COLUMN_PATTERN,
    AuditContext,
    encode_values,
    is_name_in,
    quote_yaml_string,
)
from foldwise.core.arrays import MISSING_CLASS, Ints
from foldwise.core.settings import ColumnSpec
from foldwise.core.terms import PERSON_ABBREVIATIONS, PERSON_WORDS
from foldwise.core.text import to_lowercase_words
from foldwise.sources.rows import NUMBERED_ID_SUFFIX

PATIENT_COLUMN_PATTERN = re.compile(
    rf"(^| )({PERSON_WORDS}|{PERSON_ABBREVIATIONS})( ?(id|no|nr|num|number|code|identifier))?$"
    r"|^((case )?id|(f )?eid|rid|seqn|patno)$"
)
DECIMAL_PATTERN = r"-?\d*\.\d*[1-9]\d*([eE][-+]?\d+)?"

PATIENT_NUMBER_PATTERN = rf"(?i)(?:{PERSON_WORDS})[ _:#-]*([a-z]{{0,4}}[_-]?\d+)"
TCGA_BARCODE_PATTERN = r"(?i)^(TCGA\W\w\w\W\w{4})"
TOKEN = "[A-Za-z0-9]+"
SEPARATOR = "[^A-Za-z0-9]+"
PREFIX_PATTERNS = (
    f"^({TOKEN})",
    *(f"^((?:{TOKEN}{SEPARATOR}){{{count}}}{TOKEN})" for count in range(1, 4)),  # the first few tokens
    f"^(.*[A-Za-z0-9]){SEPARATOR}{TOKEN}",  # all but the last token
    r"^(\D*\d+)",  # P12 in P12a or P12t3
)
INNER_PATTERNS = (
    *(f"^(?:{TOKEN}{SEPARATOR}){{{count}}}({TOKEN})" for count in range(1, 5)),
    f"({TOKEN})$",
    r"^\D*\d+(\D+\d+)",  # p12 in t3p12
)
MAX_COUNTER_BY_WIDTH = {1: 8, 2: 30}  # for a visit number in the last digits, as in 41203
MIN_PATIENTS = 4
MIN_ID_COVERAGE = 0.3  # the fraction of rows that need a value; often only one class has ids
MAX_SEARCHED_ROWS = 4000  # in which to try the patterns
MAX_SEARCHED_LENGTH = 200


@dataclass(frozen=True)
class PatientIdCandidate:
    """A column, or the part of it that `pattern` captures.

    Attributes:
        is_named: Whether the header, or the text around the id, says that it is a patient.
        rows: The rows that have an id.
        patient_codes: For each of `rows`, an index into `ids`.
        ids: The distinct ids, normalized.
    """

    column: str
    pattern: str | None
    is_named: bool
    rows: Ints
    patient_codes: Ints
    ids: list[str]

    @property
    def is_prefix(self) -> bool:
        return self.pattern is not None and self.pattern not in (PATIENT_NUMBER_PATTERN, *INNER_PATTERNS)

    @property
    def spec(self) -> ColumnSpec:
        return self.column if self.pattern is None else {"column": self.column, "pattern": self.pattern}

    @property
    def description(self) -> str:
        row_counts = np.bincount(self.patient_codes)
        subject = "This column" if self.pattern is None else "Part of this column"
        return (
            f"{subject} seems to name patients: {(row_counts > 1).sum():,} of {len(row_counts):,} "
            "have more than one row."
        )

    @property
    def config_value(self) -> str:
        column = quote_yaml_string(self.column)
        return (
            column
            if self.pattern is None
            else f"{{column: {column}, pattern: {quote_yaml_string(self.pattern)}}}"
        )


def iter_patient_id_candidates(context: AuditContext) -> Iterator[PatientIdCandidate]:
    """Yield each column and each part of a column that has a repeated value."""
    samples = context.cohort.samples
    id_name = str(samples.index.name or "sample")
    columns = dict(samples.items())
    if id_name not in samples and not id_name.endswith(NUMBERED_ID_SUFFIX):
        columns[id_name] = samples.index.to_series()
    for name, texts in columns.items():
        header = to_lowercase_words(name)
        is_named = bool(PATIENT_COLUMN_PATTERN.search(header))
        if context.is_kept(name) or (DEMOGRAPHIC_COLUMN_PATTERN.search(header) and not is_named):
            continue
        distinct = pd.Series(texts.unique())
        is_measurement = distinct.str.fullmatch(DECIMAL_PATTERN).mean() > 0.5
        if len(distinct) < MIN_PATIENTS or (is_measurement and not is_named and name != id_name):
            continue
        if len(distinct) < len(texts) and not is_name_in(name, context.label_columns):
            yield from _build_candidate(name, None, is_named, np.arange(len(texts)), texts)
        if len(distinct) > len(texts) / 2 and not (context.is_table and name in context.cohort.features):
            yield from _iter_substring_candidates(name, texts, context, splits_tokens=True)
        elif distinct.str.contains(PERSON_WORDS, case=False).any():
            yield from _iter_substring_candidates(name, texts, context, splits_tokens=False)


def _iter_substring_candidates(
    name: str, column: pd.Series, context: AuditContext, *, splits_tokens: bool
) -> Iterator[PatientIdCandidate]:
    # Sorting keeps a patient's rows together, since their titles usually share a prefix.
    rows = np.sort(column.argsort().to_numpy()[:MAX_SEARCHED_ROWS])
    texts = [text[:MAX_SEARCHED_LENGTH] for text in column.iloc[rows].tolist()]
    patterns = [TCGA_BARCODE_PATTERN, PATIENT_NUMBER_PATTERN]
    if splits_tokens:
        patterns += [*PREFIX_PATTERNS, *_iter_counter_patterns(texts), *INNER_PATTERNS]
    for pattern in patterns:
        search = re.compile(pattern).search
        matches = [match[1] if (match := search(text)) else "" for text in texts]
        if matches == texts or not MIN_PATIENTS <= len(set(matches) - {""}) < len(matches) - matches.count(
            ""
        ):
            continue
        ids = pd.Series(matches)
        is_named = pattern == TCGA_BARCODE_PATTERN
        if pattern == PATIENT_NUMBER_PATTERN:
            # "Patient 1" in each class may be one person or several, and one id per class restates the label.
            classes = pd.Series(context.labels[0].codes[rows])[ids != ""]
            class_counts = classes.groupby(ids).nunique()
            is_named = bool(class_counts.max() == 1 and len(class_counts) > classes.nunique())
        yield from _build_candidate(name, pattern, is_named, rows, ids)


def _iter_counter_patterns(texts: list[str]) -> Iterator[str]:
    """Yield patterns that strip the last digits, if these count 1, 2, ... and restart before they carry."""
    for width, max_counter in MAX_COUNTER_BY_WIDTH.items():
        suffixes = {text[-width:] for text in texts}
        counters = [f"{number:0{width}}" for number in range(len(suffixes) + 1)]
        if len(suffixes) <= max_counter and suffixes in (set(counters[1:]), set(counters[:-1])):
            yield rf"^(.*\d)\d{{{width}}}$"


def _build_candidate(
    name: str, pattern: str | None, is_named: bool, rows: Ints, texts: pd.Series
) -> Iterator[PatientIdCandidate]:
    """Yield one candidate, or none if too few rows have an id."""
    codes, ids = encode_values(texts)
    has_id = codes != MISSING_CLASS
    if MIN_PATIENTS <= len(ids) < has_id.sum() and (is_named or has_id.mean() >= MIN_ID_COVERAGE):
        yield PatientIdCandidate(name, pattern, is_named, rows[has_id], codes[has_id], ids)
