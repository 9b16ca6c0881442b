"""Finds near-duplicate rows: pairs that are much closer than distinct samples are."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import gammaln

from foldwise.core.arrays import Floats, Ints, divide_or_default
from foldwise.core.moments import Moments, iter_block_slices, select_even_indices

FALSE_MATCH_PROBABILITY = 0.01  # of any pair of unrelated rows being taken for one sample
NEIGHBOR_RANK = 4  # the neighbour that sets the reference distance; allows for three copies of a sample
MAX_DISTANCE_RATIO = 1 / 3  # of the distance to that neighbour
MAX_SKETCH_FEATURES = 4000
MIN_GENES = 100
MAX_PROFILES = 5000  # for comparing every pair
MATCH_TOLERANCE = 0.1  # standard deviations


def can_compare_profiles(values: Floats) -> bool:
    """Whether `values` has enough features for profiles, and few enough rows to compare all pairs."""
    return values.shape[1] >= MIN_GENES and len(values) <= MAX_PROFILES


def select_informative_features(values: Floats) -> Ints:
    """Return indices of non-constant features from the upper half by mean; the lower is mostly noise."""
    moments = Moments.from_values(values[select_even_indices(len(values), 200)])
    columns = np.flatnonzero(moments.variance > 0)
    if len(columns) > 2 * MIN_GENES:
        columns = np.sort(columns[np.argsort(moments.means[0, columns])[len(columns) // 2 :]])
    return columns[select_even_indices(len(columns), MAX_SKETCH_FEATURES)]


def standardise_features(values: Floats, reference: Floats | None = None) -> Floats:
    """Z-score each feature with the moments of `reference` (default: `values`). NaN becomes 0."""
    moments = Moments.from_values(values if reference is None else reference)
    return np.nan_to_num(
        divide_or_default(values - moments.means, np.sqrt(moments.variance), 0), posinf=0, neginf=0
    )


def rank_within_rows(values: Floats) -> Floats:
    """Each row's values as quantiles of that row, which no rescaling or quantile normalisation alters."""
    return pd.DataFrame(values).rank(axis=1, pct=True).to_numpy()


def compute_squared_distances(first: Floats, second: Floats) -> Floats:
    """Return squared Euclidean distances between rows, shape (len(first), len(second))."""
    return np.maximum((first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T, 0)


def get_neighbor_distances(distances: Floats, skip: int = 0) -> Floats:
    """Return each row's distance to its `NEIGHBOR_RANK`-th neighbour. `skip=1` skips the row itself."""
    index = min(NEIGHBOR_RANK - 1 + skip, distances.shape[1] - 1)
    return np.partition(distances, index, axis=1)[:, index]


def find_similar_profiles(values: Floats) -> Ints:
    """Return row pairs, shape (n_pairs, 2), that are one sample measured or normalised twice."""
    profiles = standardise_features(rank_within_rows(values[:, select_informative_features(values)]))
    distances = compute_squared_distances(profiles, profiles)
    thresholds = MAX_DISTANCE_RATIO * get_neighbor_distances(distances, skip=1)
    return np.argwhere(np.triu((distances < thresholds) & (distances < thresholds[:, None]), 1))


def find_similar_records(values: Floats) -> Ints:
    """Return row pairs, shape (n_pairs, 2), equal beyond chance except for rounding or a few cells."""
    varying = np.flatnonzero(Moments.from_values(values).variance > 0)
    values = values[:, varying[select_even_indices(len(varying), MIN_GENES)]]
    if len(values) <= NEIGHBOR_RANK or values.shape[1] < 3:
        return np.empty((0, 2), dtype=int)
    scaled = standardise_features(values).astype(np.float32)
    rng = np.random.default_rng(0)
    candidate_pairs = []
    # Edited cells hide a copy in a search, so each third of the columns is left out of one.
    for omitted_third in range(3):
        column_mask = np.arange(scaled.shape[1]) % 3 != omitted_third
        points = scaled[:, column_mask] @ rng.normal(size=(column_mask.sum(), 4)).astype(np.float32)
        points += rng.normal(0, 1e-5, points.shape).astype(np.float32)  # ties would make the search quadratic
        neighbours = KDTree(points).query(points, NEIGHBOR_RANK + 1)[1]
        for rows in iter_block_slices(len(scaled), scaled.shape[1] * NEIGHBOR_RANK):
            row_indices = np.arange(len(scaled))[rows]
            neighbor_indices = neighbours[rows]
            distances = np.minimum(np.abs(scaled[neighbor_indices] - scaled[rows, None]), 1).mean(axis=2)
            row, rank = np.nonzero(
                (distances < MAX_DISTANCE_RATIO * distances.max(axis=1, keepdims=True))
                & (neighbor_indices != row_indices[:, None])
            )
            candidate_pairs.append(np.column_stack([row_indices[row], neighbor_indices[row, rank]]))
    pairs = np.unique(np.sort(np.concatenate(candidate_pairs), axis=1), axis=0)
    return pairs[_select_significant_pairs(values, pairs)]


def _select_significant_pairs(values: Floats, pairs: Ints) -> Ints:
    """Return indices of the `pairs` that agree in nearly all columns, on values too rare for chance."""
    row_count = len(values)
    std = np.sqrt(Moments.from_values(values).variance)
    differences = np.abs(values[pairs[:, 0]] - values[pairs[:, 1]]) / std
    agree = differences <= MATCH_TOLERANCE
    compared = (~np.isnan(differences)).sum(axis=1)
    differing = (differences > MATCH_TOLERANCE).sum(axis=1)
    tolerance = np.where(agree, differences, 0).max(axis=1) + 1e-9
    is_edited_copy = (differing <= compared / 5) & (tolerance < MATCH_TOLERANCE / 5)
    candidates = np.flatnonzero(is_edited_copy | (differing == 0))
    if not len(candidates):
        return candidates
    agree, compared, differing, tolerance = (
        agree[candidates],
        compared[candidates],
        differing[candidates],
        tolerance[candidates],
    )
    log_combinations = gammaln(compared + 1) - gammaln(differing + 1) - gammaln(compared - differing + 1)
    log_expected_pairs = np.log(row_count * row_count / 2) + log_combinations
    for index, column in enumerate(values.T):
        observed = np.sort(column[~np.isnan(column)])
        pair_values = column[pairs[candidates, 0]]
        radius = tolerance * std[index]
        match_counts = (
            np.searchsorted(observed, pair_values + radius, "right")
            - np.searchsorted(observed, pair_values - radius)
            - 1
        )
        log_expected_pairs += np.where(
            agree[:, index], np.log(np.maximum(match_counts, 1) / (len(observed) - 1)), 0
        )
    # The columns are not independent and the tolerance was fitted to the pair, so square the threshold.
    return candidates[log_expected_pairs < 2 * np.log(FALSE_MATCH_PROBABILITY)]
