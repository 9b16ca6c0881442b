"""Detects duplicate samples, within a cohort and between two cohorts."""

import hashlib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.cohort import Cohort
from foldwise.core.moments import iter_block_slices, select_even_indices
from foldwise.core.text import ACCESSION_PATTERN, normalize_sample_id, normalize_text
from foldwise.data.similarity import (
    FALSE_MATCH_PROBABILITY,
    MAX_DISTANCE_RATIO,
    NEIGHBOR_RANK,
    can_compare_profiles,
    compute_squared_distances,
    find_similar_records,
    get_neighbor_distances,
    rank_within_rows,
    select_informative_features,
    standardise_features,
)

SERIAL_ID_PATTERN = re.compile(
    r"[a-z _.#-]*\d{1,6}([a-z]|[ _.-][a-z]*\d{0,2})?|[a-z]{1,2}"
)  # 7, S001, control_2_rep1
MAX_COMPARED_FEATURES = 10_000
MAX_COMPARED_PAIRS = 200
MAX_REFERENCE_ROWS = 2000
MAX_CLOSER_FRACTION = 0.02


def group_exact_duplicates(values: Floats) -> Ints:
    """Return a group code per row. Rows share a code if they are identical beyond chance.

    >>> group_exact_duplicates(np.array([[0.0, 1], [1, 1], [0, 1], [1, 0]])).tolist()  # two yes/no answers
    [0, 1, 2, 3]
    """
    digests = []
    for rows in iter_block_slices(*values.shape):
        # NaN and zero each have more than one bit pattern.
        block = np.ascontiguousarray(np.where(np.isnan(values[rows]), np.nan, values[rows] + 0.0))
        digests += [hashlib.sha256(row.tobytes()).digest() for row in block]
    group_codes = pd.factorize(np.array(digests, dtype=object))[0]

    row_count = len(values)
    copy_counts = np.bincount(group_codes)[group_codes]
    uncertain_rows = np.flatnonzero(copy_counts > 1)
    # The number of identical pairs expected by chance, if all rows were as common as this one.
    expected_pairs = np.full(len(uncertain_rows), row_count * row_count / 2)
    for column in values.T:
        if not len(uncertain_rows):
            break
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        match_probability = (np.bincount(codes)[codes[uncertain_rows]] - 1) / (row_count - 1)
        expected_pairs *= np.where(np.isnan(column[uncertain_rows]), 1, match_probability)
        is_uncertain = expected_pairs > FALSE_MATCH_PROBABILITY
        uncertain_rows = uncertain_rows[is_uncertain]
        expected_pairs = expected_pairs[is_uncertain]
    # Correlated columns, such as symptoms, make a common profile look rare.
    chance_rows = np.union1d(uncertain_rows, np.flatnonzero(copy_counts > max(10, row_count / 20)))
    group_codes[chance_rows] = row_count + chance_rows
    return pd.factorize(group_codes)[0]


def find_shared_samples(training: Cohort, new_ids: Sequence[str], new_values: Floats) -> dict[str, str]:
    """Find the new samples that are also training samples.

    Args:
        training: The training cohort.
        new_ids: Ids of the new samples.
        new_values: Their values, shape (n_new_samples, n_training_features).

    Returns:
        The reason for each match, by new sample id.
    """
    new_ids = list(new_ids)
    training_ids = list(training.samples.index)
    columns = np.flatnonzero(~np.isnan(new_values).all(axis=0))
    columns = columns[select_even_indices(len(columns), MAX_COMPARED_FEATURES)]
    training_values = training.values[:, columns]
    new_values = new_values[:, columns]
    stacked = np.vstack([training_values, new_values])
    if training.kind != "table" and can_compare_profiles(training_values):
        views = _build_normalized_views(training_values, new_values)
        near_matches = _find_near_training_rows(views)
    else:
        views = [
            (
                standardise_features(training_values),
                standardise_features(new_values, reference=training_values),
            )
        ]
        near_matches = {
            second - len(training_values): first
            for first, second in find_similar_records(stacked)
            if first < len(training_values) <= second
        }
    reasons = {
        row: f"nearly the values of training sample {training_ids[training_row]}"
        for row, training_row in near_matches.items()
    }

    group_codes = group_exact_duplicates(stacked)
    first_occurrences = np.unique(group_codes, return_index=True)[1][group_codes[len(training_values) :]]
    reasons |= {
        row: f"the values of training sample {training_ids[training_row]}"
        for row, training_row in enumerate(first_occurrences)
        if training_row < len(training_values)
    }

    index_by_id = {normalize_sample_id(name): index for index, name in enumerate(training_ids)}
    id_matches = [
        (row, index_by_id[key])
        for row, key in enumerate(map(normalize_sample_id, new_ids))
        if key in index_by_id
    ]
    pairs = np.array(id_matches, dtype=int).reshape(-1, 2)
    is_serial = np.array([_is_serial(new_ids[row]) for row, _ in id_matches], dtype=bool)
    if is_serial.any() and not any(
        _are_pairs_similar(*view, pairs[is_serial]).mean() > 0.5 for view in views
    ):
        pairs = pairs[~is_serial]
    reasons |= {row: f"the id of training sample {training_ids[training_row]}" for row, training_row in pairs}
    return {new_ids[row]: f"it has {reasons[row]}" for row in sorted(reasons)}


def _is_serial(name: str) -> bool:
    """Whether `name` is a generic serial id, which two studies could have assigned independently."""
    return not ACCESSION_PATTERN.search(normalize_text(name)) and any(
        map(SERIAL_ID_PATTERN.fullmatch, (normalize_text(name), normalize_sample_id(name)))
    )


def _build_normalized_views(training_values: Floats, new_values: Floats) -> list[tuple[Floats, Floats]]:
    """Return (training, new) pairs on a common scale. Each undoes one kind of renormalisation."""
    columns = select_informative_features(training_values)
    training_values, new_values = training_values[:, columns], new_values[:, columns]
    training_ranks, new_ranks = rank_within_rows(training_values), rank_within_rows(new_values)
    profiles, new_profiles = (
        standardise_features(training_ranks),
        standardise_features(new_ranks, reference=training_ranks),
    )
    views = [(profiles, new_profiles)]
    if len(new_values) > NEIGHBOR_RANK:  # enough to estimate an offset for each gene
        centred = standardise_features(new_ranks)
        training_rows = compute_squared_distances(centred, profiles).argmin(axis=1)
        views += [
            (profiles, centred),
            (profiles, new_profiles - (new_profiles - profiles[training_rows]).mean(axis=0)),
        ]
        views.append((standardise_features(training_values), standardise_features(new_values)))
    return views


def _find_near_training_rows(views: list[tuple[Floats, Floats]]) -> dict[int, int]:
    """Map each new row that nearly duplicates a training row, in any view, to that row."""
    matches: dict[int, int] = {}
    for training_values, new_values in views:
        neighbor_distances = get_neighbor_distances(
            compute_squared_distances(training_values, training_values), skip=1
        )
        for rows in iter_block_slices(len(new_values), len(training_values)):
            distances = compute_squared_distances(new_values[rows], training_values)
            training_rows = distances.argmin(axis=1)
            is_close = distances.min(axis=1) < MAX_DISTANCE_RATIO * np.minimum(
                neighbor_distances[training_rows], get_neighbor_distances(distances)
            )
            matches |= {rows.start + row: training_rows[row] for row in np.flatnonzero(is_close)}
    return matches


def _are_pairs_similar(training_values: Floats, new_values: Floats, pairs: Ints) -> Mask:
    """For each (new, training) row pair, whether under `MAX_CLOSER_FRACTION` of rows are closer."""
    new_rows, training_rows = pairs[select_even_indices(len(pairs), MAX_COMPARED_PAIRS)].T
    pair_distances = ((new_values[new_rows] - training_values[training_rows]) ** 2).sum(axis=1, keepdims=True)
    reference = training_values[select_even_indices(len(training_values), MAX_REFERENCE_ROWS)]
    # The margin keeps rounding error from counting the paired row itself.
    is_closer = compute_squared_distances(new_values[new_rows], reference) < pair_distances * 0.999 - 1e-9
    return is_closer.mean(axis=1) < MAX_CLOSER_FRACTION
