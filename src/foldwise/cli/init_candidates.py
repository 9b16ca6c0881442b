"""Finds the columns, and parts of columns, that could be a label, a patient or a batch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from foldwise.audit.context import AuditContext
from foldwise.audit.patients import detect_patient_ids
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError
from foldwise.core.settings import CleaningConfig, ColumnSpec, get_column_name
from foldwise.core.terms import DISEASE_PATTERN
from foldwise.data.cleaning import clean_cohort
from foldwise.data.labels import assign_classes, get_label_values, is_continuous
from foldwise.sources.names import PERSON_PATTERN

MAX_LABEL_CLASSES = 12
MIN_SCORE_MARGIN = 0.5
MAX_TITLES = 5000  # substrings of sample names are tried in cohorts up to this size
TITLE_COLUMN_PATTERN = re.compile(r"title|source_name|description|sample.*|name|id", re.IGNORECASE)
FIELD_PATTERN = r"[^_\s,;]+"
SEPARATOR_PATTERN = r"[_\s,;]+"
SUBSTRING_PATTERNS = (
    rf"^({FIELD_PATTERN})",
    rf"({FIELD_PATTERN})$",
    *(rf"^(?:{FIELD_PATTERN}{SEPARATOR_PATTERN}){{{skipped}}}({FIELD_PATTERN})" for skipped in (1, 2, 3)),
    r"^(\D+?)[\W_]*\d",  # all before the first number
)
# Added to a column's label score; the first pattern that matches its name applies.
LABEL_NAME_SCORES = {
    r"label|^target$|^class(ification)?$|^y$|diseas|diagnos|disorder|condition": 4,
    r"blood.?(group|type)|\babo\b": -3,
    r"\(y/n\)|status|outcome|cancer|genotype|phenotype|group|type|state|response|class": 2,
    r"sex|gender|\bage\b|race|ethnic|batch|date|plate|site|tissue|organism|molecule|instrument|platform": -3,
}
CONTROL_VALUE_SCORE = 3
DISEASE_VALUE_SCORE = 3
SUBSTRING_PENALTY = 1
COMPLETENESS_WEIGHT = 4  # multiplies the fraction of samples that have a value
CONTROL_PATTERN = re.compile(
    r"(?<![a-z])(control|ctr?l|normal|healthy|hc|wt|wild.?type|benign|non-)", re.IGNORECASE
)
PATIENT_COLUMN_PATTERN = re.compile(
    rf"({PERSON_PATTERN}|family|pair)([ ._-]?(id|no\.?|number|code))?", re.IGNORECASE
)
BATCH_COLUMN_PATTERN = re.compile(
    r"batch|plate\b|^(site|cent(er|re)|run|lane|flow.?cell)$|(scan|submission).?date", re.IGNORECASE
)


@dataclass(frozen=True)
class ColumnCandidate:
    """A column, or a pattern's match within one, with one value per sample."""

    spec: ColumnSpec
    values: pd.Series  # "" where missing

    @property
    def column(self) -> str:
        return get_column_name(self.spec)

    @cached_property
    def counts(self) -> pd.Series:
        return (
            self.values[self.values != ""]
            .value_counts()
            .sort_index()
            .sort_values(ascending=False, kind="stable")
        )

    def is_nested_in(self, other: ColumnCandidate) -> bool:
        """Whether each value of this candidate occurs with exactly one value of `other`."""
        is_complete = (self.values != "") & (other.values != "")
        return bool(
            is_complete.any()
            and (other.values[is_complete].groupby(self.values[is_complete]).nunique() == 1).all()
        )


def make_candidate(cohort: Cohort, spec: ColumnSpec, missing: Sequence[str]) -> ColumnCandidate:
    return ColumnCandidate(spec, assign_classes(get_label_values(cohort, spec, missing), None, missing))


def find_categorical_candidates(cohort: Cohort, missing: Sequence[str]) -> list[ColumnCandidate]:
    """Find the columns and sample name substrings with repeated values. Entire columns come first."""
    candidates: list[ColumnCandidate] = []
    for candidate in (make_candidate(cohort, spec, missing) for spec in _iter_column_specs(cohort)):
        if not 2 <= len(candidate.counts) < candidate.counts.sum():
            continue
        if isinstance(candidate.spec, str) or (
            candidate.counts.sum() == len(candidate.values)
            and not any(_is_same_partition(candidate, other) for other in candidates)
        ):
            candidates.append(candidate)
    return candidates


def _iter_column_specs(cohort: Cohort) -> Iterator[ColumnSpec]:
    samples = cohort.samples
    for name, cells in samples.items():
        if PATIENT_COLUMN_PATTERN.fullmatch(str(name)) or cells.nunique() <= MAX_TITLES:
            yield str(name)
    if len(samples) <= MAX_TITLES:
        for name in dict.fromkeys(
            [*filter(TITLE_COLUMN_PATTERN.fullmatch, samples), str(samples.index.name)]
        ):
            if cohort.get_column(name).nunique() > len(samples) / 3:
                yield from ({"column": name, "pattern": pattern} for pattern in SUBSTRING_PATTERNS)


def _is_same_partition(first: ColumnCandidate, second: ColumnCandidate) -> bool:
    return list(first.counts) == list(second.counts) and first.is_nested_in(second)


def rank_label_candidates(candidates: Sequence[ColumnCandidate]) -> list[ColumnCandidate]:
    """Return the candidates with few classes, the most likely label first."""
    labels = [
        candidate
        for candidate in candidates
        if len(candidate.counts) <= min(MAX_LABEL_CLASSES, candidate.counts.sum() / 2)
        and candidate.counts.iloc[1] > 2
        and not is_continuous(list(candidate.counts.index))
    ]
    labels.sort(key=_score_label, reverse=True)
    # A coarser column that also has the controls is the same label without subtypes or variant spellings.
    for candidate in labels[1:]:
        is_coarser = len(candidate.counts) < len(labels[0].counts) and labels[0].is_nested_in(candidate)
        if is_coarser and _has_controls(candidate) and candidate.counts.sum() >= labels[0].counts.sum():
            return [candidate, *(other for other in labels if other is not candidate)]
    return labels


def find_ambiguous_labels(labels: Sequence[ColumnCandidate]) -> list[ColumnCandidate]:
    """Return the labels that score close to the first one but partition the samples differently."""
    best = labels[0]
    return [
        candidate
        for candidate in labels[1:]
        if _score_label(candidate) > _score_label(best) - MIN_SCORE_MARGIN
        and not (candidate.is_nested_in(best) or best.is_nested_in(candidate))
    ]


def _has_controls(candidate: ColumnCandidate) -> bool:
    return (
        0
        < sum(bool(CONTROL_PATTERN.search(value)) for value in candidate.counts.index)
        < len(candidate.counts)
    )


def _score_label(candidate: ColumnCandidate) -> float:
    name_scores = [
        score
        for pattern, score in LABEL_NAME_SCORES.items()
        if re.search(pattern, candidate.column, re.IGNORECASE)
    ]
    score = name_scores[0] if name_scores else 0
    if _has_controls(candidate):
        score += CONTROL_VALUE_SCORE
    if any(DISEASE_PATTERN.search(value) for value in candidate.counts.index):
        score += DISEASE_VALUE_SCORE
    if not isinstance(candidate.spec, str):
        score -= SUBSTRING_PENALTY
    complexity_penalty = len(candidate.counts) / 10 + max(map(len, candidate.counts.index)) / 200
    return score + COMPLETENESS_WEIGHT * candidate.counts.sum() / len(candidate.values) - complexity_penalty


def find_group_candidates(
    cohort: Cohort, candidates: Sequence[ColumnCandidate], label: ColumnCandidate, missing: Sequence[str]
) -> list[ColumnCandidate]:
    """Return the patient ids that the audit detects, followed by those that only names suggest."""

    def is_patient_column(candidate: ColumnCandidate) -> bool:
        if len(candidate.counts) < 3 or candidate.spec == label.spec:
            return False
        if isinstance(candidate.spec, str):
            return bool(PATIENT_COLUMN_PATTERN.fullmatch(candidate.spec))
        # Small bare numbers (1, 2, 3) usually identify replicates, not patients.
        are_patient_codes = all(
            re.search(r"\d{3}|[A-Za-z]\W?\d|\d[A-Za-z]", value) for value in candidate.counts.index
        )
        return (
            are_patient_codes
            and len(candidate.counts) >= 6
            and 2 <= candidate.counts.median() <= 6
            and candidate.is_nested_in(label)
        )

    name_matches = list(filter(is_patient_column, candidates))
    try:
        detected = detect_patient_ids(
            AuditContext.from_dataset(
                clean_cohort(cohort, CleaningConfig((label.spec,), missing=tuple(missing)))
            )
        )
    except FoldwiseError:  # `foldwise run` reports the error
        detected = None
    if detected is None:
        return name_matches
    detected_candidate = make_candidate(cohort, detected.spec, missing)
    return [
        detected_candidate,
        *(candidate for candidate in name_matches if not _is_same_partition(candidate, detected_candidate)),
    ]


def find_batch_candidates(candidates: Sequence[ColumnCandidate]) -> list[ColumnCandidate]:
    return [
        candidate
        for candidate in candidates
        if isinstance(candidate.spec, str) and BATCH_COLUMN_PATTERN.search(candidate.spec)
    ]
