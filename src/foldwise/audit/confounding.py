"""Finds the sheet columns that go with the label, and decides for each: adjust, ask the user, or caution."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from foldwise.audit.association import (
    MIN_ASSOCIATION,
    PERMUTATION_COUNT,
    has_effect_within_classes,
    measure_association,
)
from foldwise.audit.context import (
    DEMOGRAPHIC_COLUMN_PATTERN,
    FALSE_POSITIVE_RATE,
    TECHNICAL_COLUMN_PATTERN,
    AuditContext,
    EncodedLabel,
    is_name_in,
)
from foldwise.audit.overlap import compute_overlap_weights, has_overlap
from foldwise.audit.quick_model import compute_quick_auc
from foldwise.core.arrays import MISSING_CLASS
from foldwise.core.settings import get_column_name
from foldwise.core.text import to_lowercase_words
from foldwise.data.confounders import ConfounderColumn, parse_confounder, stack_terms
from foldwise.data.dataset import Dataset

MAX_LEVELS = 200
# A weak association counts too if the column shows in the data, or if the user named it as the batch.
MIN_WEAK_ASSOCIATION = 0.1
MAX_WEAK_P_VALUE = 0.05
MIN_FILLED_FRACTION = 0.5  # in every class
MIN_QUICK_AUC = 0.58  # below this there is no score to take away
MAX_REMAINING_GAIN = 0.5  # of the AUC over chance

QUALITY_COLUMN_PATTERN = re.compile(
    r"\b(rine?|rqn|dv 200|rna (integrity|quality)|pmi|post ?mortem|ischa?emi\w+ time"
    r"|storage (time|days|years)|freeze thaw\w*"
    r"|(run|injection|acquisition|processing|extraction|scan) (order|index|sequence)"
    r"|(read|sequencing) depth|library size|(total|mapped) reads|cohort)\b"
)
DATE_COLUMN_PATTERN = re.compile(r"^date$|\b(scan|hyb|run|process|extract|collect|sequenc|submi)\w* date\b")
AGE_OR_SEX_PATTERN = re.compile(r"\b(age|sex|gender)\b")

# `batch`: a category named like one. `technical`: another known artefact. `personal`: such as smoking.
Role = Literal["batch", "technical", "age_or_sex", "personal", "other"]


@dataclass(frozen=True)
class Association:
    """A sheet column, and how it goes with a label."""

    context: AuditContext
    column: ConfounderColumn
    role: Role
    label: EncodedLabel
    strength: float
    is_significant: bool  # after correction for the number of columns

    @cached_property
    def shows_in_data(self) -> bool:
        """A table's own feature would show by itself, so it never counts."""
        is_feature = self.context.is_table and self.column.name in self.context.cohort.features
        return not is_feature and has_effect_within_classes(self.context, self.column)

    @cached_property
    def cuts_across_classes(self) -> bool:
        """False for a column that restates the label, or that is filled for some classes only."""
        classes = self.label.codes[self.label.patient_rows]
        is_filled = self.column.codes[self.label.patient_rows] != MISSING_CLASS
        if (np.bincount(classes, is_filled) / np.bincount(classes)).min() < MIN_FILLED_FRACTION:
            return False
        return leaves_overlap([self.column], self.label)


def leaves_overlap(columns: Sequence[ConfounderColumn], label: EncodedLabel) -> bool:
    rows = label.patient_rows
    return has_overlap(compute_overlap_weights(label.codes, columns)[rows], label.codes[rows])


def is_weakly_associated(column: ConfounderColumn, label: EncodedLabel) -> bool:
    strength, p_value = measure_association(column, label)
    return strength >= MIN_WEAK_ASSOCIATION and p_value <= MAX_WEAK_P_VALUE


def find_associations(data: Dataset, context: AuditContext) -> list[Association]:
    """The columns that go with a label at least weakly, strongest first, but for the named confounders."""
    candidates = list(_iter_candidates(data, context))
    # Bonferroni's correction over the columns with a known role. The others must also show in the data.
    test_count = max(sum(role != "other" for _, role in candidates), 1)
    max_p_value = max(FALSE_POSITIVE_RATE / test_count, 1 / PERMUTATION_COUNT)
    associations = []
    for column, role in candidates:
        by_label = []
        for label in context.labels:
            strength, p_value = measure_association(column, label)
            if strength >= MIN_WEAK_ASSOCIATION and p_value <= MAX_WEAK_P_VALUE:
                is_significant = strength >= MIN_ASSOCIATION and p_value <= max_p_value
                by_label.append(Association(context, column, role, label, strength, is_significant))
        associations += sorted(by_label, key=lambda association: not association.is_significant)[:1]
    return sorted(associations, key=lambda association: -association.strength)


def _iter_candidates(data: Dataset, context: AuditContext) -> Iterator[tuple[ConfounderColumn, Role]]:
    cleaning = data.cleaning
    named = [
        get_column_name(spec) for spec in (*data.confounder_specs, cleaning.group) if isinstance(spec, str)
    ]
    for name in context.get_annotation_columns():
        words = to_lowercase_words(name)
        has_known_name = any(
            pattern.search(words)
            for pattern in (TECHNICAL_COLUMN_PATTERN, QUALITY_COLUMN_PATTERN, AGE_OR_SEX_PATTERN)
        )
        is_covariate = is_name_in(name, cleaning.covariates)
        # A table's other features are meant to predict.
        is_predictor = (
            context.is_table and name in context.cohort.features and not (has_known_name or is_covariate)
        )
        if is_name_in(name, named) or is_predictor:
            continue
        column = parse_confounder(data.read_annotation(name))
        if column.numbers is not None or len(column.levels) <= min(MAX_LEVELS, len(column.codes) / 2):
            yield column, _infer_role(words, column, context.is_table)


def _infer_role(words: str, column: ConfounderColumn, is_table: bool) -> Role:
    """Among a table's measurements, a word such as `lab` or `hospital` is no sign of a batch."""
    is_date = column.value_type in ("date", "day_first_date") and bool(DATE_COLUMN_PATTERN.search(words))
    if QUALITY_COLUMN_PATTERN.search(words) or is_date:
        return "technical"
    if AGE_OR_SEX_PATTERN.search(words):
        return "age_or_sex"
    if DEMOGRAPHIC_COLUMN_PATTERN.search(words):
        return "personal"
    if TECHNICAL_COLUMN_PATTERN.search(words):
        if column.numbers is None:
            return "batch"
        return "other" if is_table else "technical"
    return "other"


def explains_score(data: Dataset, association: Association) -> bool:
    """Whether adjusting for the column too takes most of a quick model's score away."""
    values = association.context.cohort.values
    classes = association.label.codes

    def compute_gain(columns: Sequence[ConfounderColumn]) -> float:
        terms = stack_terms([column.build_design() for column in columns], len(classes))
        weights = compute_overlap_weights(classes, columns) if columns else None
        return compute_quick_auc(values, classes, data.groups, terms, weights) - 0.5

    columns = [*data.confounder_columns, association.column]
    if not leaves_overlap(columns, association.label):
        return False
    gain = compute_gain(data.confounder_columns)
    return gain >= MIN_QUICK_AUC - 0.5 and compute_gain(columns) < MAX_REMAINING_GAIN * gain
