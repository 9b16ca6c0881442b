"""Sample-level checks: duplicates, outlier arrays, small classes and implausible values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from foldwise.audit.context import AuditContext, format_config_list
from foldwise.audit.near_duplicates import find_near_duplicate_pairs
from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.errors import format_names
from foldwise.core.finding import Finding, Severity
from foldwise.core.moments import Moments, select_even_indices
from foldwise.core.text import to_lowercase_words
from foldwise.data.duplicates import group_exact_duplicates
from foldwise.data.similarity import (
    MAX_SKETCH_FEATURES,
    can_compare_profiles,
    compute_squared_distances,
    get_neighbor_distances,
)

SMALL_CLASS_SIZE = 10
CRITICAL_CLASS_SIZE = 5
MAD_TO_STD = 1.4826
OUTLIER_DISTANCE_RATIO = 2.5  # times the median squared distance between neighbouring arrays
MAX_ROBUST_Z_SCORE = 5
MAX_PLAUSIBLE_VALUES = {"age": 125, "bmi": 150}


def check_duplicates(context: AuditContext) -> Iterator[Finding]:
    values = context.cohort.values
    ids = context.cohort.samples.index
    group_codes = group_exact_duplicates(values)
    first_rows = np.unique(group_codes, return_index=True)[1]
    copies = np.flatnonzero(first_rows[group_codes] != np.arange(len(group_codes)))
    pairs = np.column_stack([first_rows[group_codes[copies]], copies])
    has_conflict = np.zeros(len(pairs), dtype=bool)
    for label in context.labels:
        codes = label.codes[pairs]
        has_conflict |= (codes[:, 0] != codes[:, 1]) & (codes != MISSING_CLASS).all(axis=1)
    if has_conflict.any():
        config_line = format_config_list("exclude", list(ids[np.unique(pairs[has_conflict])]))
        description = (
            "the same values but different labels. They stay in one fold. "
            f"Mend the label, or add {config_line}."
        )
        yield _build_pair_finding("duplicates", "high", ids, pairs[has_conflict], description)
    if not has_conflict.all() and np.equal(*context.groups[pairs].T).all():
        description = "the same values. Copies stay in one fold and count as one patient."
        yield _build_pair_finding("duplicates", "info", ids, pairs[~has_conflict], description)
    elif not has_conflict.all():
        yield _build_pair_finding(
            "near_duplicates",
            "high",
            ids,
            pairs[~has_conflict],
            "the same values, and the folds may part them.",
        )

    pairs = find_near_duplicate_pairs(context, first_rows)
    if len(pairs):
        config_line = format_config_list("exclude", list(ids[np.unique(pairs[:, 1])]))
        description = (
            "nearly the same values, and may fall on both sides of a split. "
            f"Name the patient's column with `group: COLUMN`, or add {config_line}."
        )
        yield _build_pair_finding("near_duplicates", "high", ids, pairs, description)


def _build_pair_finding(
    check: str, severity: Severity, ids: pd.Index, pairs: Ints, description: str
) -> Finding:
    first_pair = f"{str(ids[pairs[0, 0]])!r} and {str(ids[pairs[0, 1]])!r}"
    subject = first_pair if len(pairs) == 1 else f"{len(pairs):,} pairs of samples, such as {first_pair},"
    return Finding(check, severity, format_names(ids[np.unique(pairs)]), f"{subject} have {description}")


def check_outlier_arrays(context: AuditContext) -> Iterator[Finding]:
    values = context.cohort.values
    if context.is_table or not can_compare_profiles(values) or len(values) < 8:
        return
    values = values[:, select_even_indices(values.shape[1], MAX_SKETCH_FEATURES)]
    classes = context.labels[0].codes + 1
    is_finite = np.isfinite(values)
    deviations = np.where(is_finite, values - Moments.from_values(values).means, 0)
    offsets = np.median(deviations, axis=1)
    deviations = np.where(is_finite, deviations - offsets[:, None], 0)

    # Neighbours of any class: a sample that looks like another class is a hard case, not a bad array.
    distances = (
        get_neighbor_distances(compute_squared_distances(deviations, deviations), skip=1) / values.shape[1]
    )
    reference_distances = np.full(len(distances), np.median(distances))
    for code in np.flatnonzero(np.bincount(classes) > 2):  # tumours vary more than healthy tissues do
        reference_distances[classes == code] = max(
            np.median(distances[classes == code]), np.median(distances)
        )

    is_distant = distances > OUTLIER_DISTANCE_RATIO * reference_distances
    is_distant &= _compute_robust_z_scores(np.sqrt(distances)) > MAX_ROBUST_Z_SCORE
    is_shifted = (offsets - np.median(offsets)) ** 2 > reference_distances
    is_shifted &= _compute_robust_z_scores(offsets) > MAX_ROBUST_Z_SCORE
    is_sparse = is_finite.mean(axis=1) < np.median(is_finite.mean(axis=1)) / 2
    reasons = {
        "Its profile is far from those of the other arrays": is_distant,
        "Its values are all much higher or lower than the other arrays'": is_shifted,
        "It lacks most of the values that other arrays have": is_sparse,
    }
    for row in np.flatnonzero(np.any(list(reasons.values()), axis=0)):
        name = str(context.cohort.samples.index[row])
        reason = next(text for text, rows in reasons.items() if rows[row])
        yield Finding(
            "outlying_array",
            "medium",
            name,
            f"{reason}. If its quality control shows a fault, add {format_config_list('exclude', [name])}.",
        )


def _compute_robust_z_scores(values: Floats) -> Floats:
    """Return absolute z-scores from the median and the median absolute deviation."""
    deviations = np.abs(values - np.median(values))
    return deviations / (MAD_TO_STD * np.median(deviations) + 1e-12)


def check_small_classes(context: AuditContext) -> Iterator[Finding]:
    for label in context.labels:
        for name, patient_count in zip(
            label.classes, np.bincount(label.codes[label.patient_rows]), strict=True
        ):
            if patient_count < SMALL_CLASS_SIZE:
                yield Finding(
                    "small_class",
                    "high" if patient_count < CRITICAL_CLASS_SIZE else "medium",
                    f"{label.name}: {name}",
                    f"The class has {patient_count} patient{'s' if patient_count > 1 else ''}, "
                    "too few to judge: with all of "
                    f"them right, its true sensitivity could still be {0.025 ** (1 / patient_count):.0%}. "
                    "Add patients, or merge it or leave it out under `classes`.",
                )


def check_implausible_values(context: AuditContext) -> Iterator[Finding]:
    """Report impossible values, if the other values confirm the unit: an age may be in months."""
    if not context.is_table:
        return
    cohort = context.cohort
    for index, name in enumerate(cohort.features):
        words = to_lowercase_words(name).split()
        max_plausible = next((limit for word, limit in MAX_PLAUSIBLE_VALUES.items() if word in words), None)
        values = cohort.values[:, index]
        if max_plausible is None or name in cohort.levels or not np.isfinite(values).any():
            continue
        low, high = np.nanquantile(values, [0.05, 0.95])
        is_implausible = (values > max(max_plausible, 1.5 * high)) | (values < 0)
        if is_implausible.any() and low >= 0 and high < max_plausible:
            listed_values = format_names(f"{value:g}" for value in np.unique(values[is_implausible]))
            detail = (
                f"No patient can have {listed_values}, as "
                f"{format_names(cohort.samples.index[is_implausible], 3)} do. Mend the "
                "file."
            )
            yield Finding("implausible_value", "medium", name, detail)
