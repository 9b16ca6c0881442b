"""Detects replicates of a patient from the values alone, when there is no patient id."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from foldwise.audit.context import FALSE_POSITIVE_RATE, AuditContext
from foldwise.core.arrays import Floats, Ints, divide_or_default
from foldwise.data.similarity import (
    MAX_PROFILES,
    can_compare_profiles,
    compute_squared_distances,
    find_similar_profiles,
    find_similar_records,
)

MAX_REPLICATES = 20
# A row's squared distance to its farthest replicate, divided by that to the nearest other row
MAX_CLUSTER_DISTANCE_RATIO = 0.8
MAX_PAIR_DISTANCE_RATIO = 0.95
MIN_CONTINUOUS_FEATURES = 5
REMOVED_COMPONENT_COUNT = 2


def find_near_duplicate_pairs(context: AuditContext, rows: Ints) -> Ints:
    """Return pairs of `rows`, shape (n_pairs, 2), that are one sample but in different groups."""
    values = context.cohort.values if len(rows) == len(context.groups) else context.cohort.values[rows]
    pairs = rows[
        find_similar_profiles(values)
        if not context.is_table and can_compare_profiles(values)
        else find_similar_records(values)
    ]
    return pairs[context.groups[pairs[:, 0]] != context.groups[pairs[:, 1]]]


def find_replicate_pairs(context: AuditContext) -> Ints:
    """Return row pairs, shape (n_pairs, 2), from small, well-separated clusters.

    A dilution, a time course or a batch moves a patient's rows apart along an axis that all patients share,
    so the search is repeated without the leading principal components.
    """
    profiles = context.residuals
    classes = context.labels[0].codes
    continuous_count = sum(
        len(np.unique(column)) > 3 * len(context.labels[0].classes) + 3 for column in profiles.T[:100]
    )
    max_replicates = min(MAX_REPLICATES, len(profiles) // 8)
    if len(profiles) > MAX_PROFILES or continuous_count < MIN_CONTINUOUS_FEATURES or max_replicates < 2:
        return np.empty((0, 2), dtype=int)
    distances = compute_squared_distances(profiles, profiles)
    np.fill_diagonal(distances, np.inf)
    searches = [_find_cluster_pairs(distances, classes, max_replicates)]
    if profiles.shape[1] >= MIN_CONTINUOUS_FEATURES + REMOVED_COMPONENT_COUNT:
        left_vectors, singular_values, _ = randomized_svd(
            profiles, REMOVED_COMPONENT_COUNT, n_oversamples=4, n_iter=3, random_state=0
        )
        scores = left_vectors * singular_values
        distances -= compute_squared_distances(scores, scores)
        searches.append(_find_cluster_pairs(np.maximum(distances, 0), classes, max_replicates))
    pairs = max(searches, key=lambda search: search[1])[0]
    return pairs[context.groups[pairs[:, 0]] != context.groups[pairs[:, 1]]]


def _find_cluster_pairs(distances: Floats, classes: Ints, max_replicates: int) -> tuple[Ints, int]:
    """Return row pairs of mutual nearest neighbours, and how many lie within well-separated clusters.

    There are none if chance could explain the clusters.
    """
    nearest = np.argpartition(distances, max_replicates, axis=1)[:, : max_replicates + 1]
    nearest = np.take_along_axis(
        nearest, np.take_along_axis(distances, nearest, axis=1).argsort(axis=1), axis=1
    )
    neighbor_distances = np.take_along_axis(distances, nearest, axis=1)
    distance_ratios = divide_or_default(neighbor_distances[:, :-1], neighbor_distances[:, 1:], 1)
    neighborhoods = [
        frozenset([row, *nearest[row, : last + 1]]) for row, last in enumerate(distance_ratios.argmin(axis=1))
    ]
    clusters = {
        members
        for row, members in enumerate(neighborhoods)
        if all(
            neighborhoods[other] == members and distance_ratios[other].min() < MAX_CLUSTER_DISTANCE_RATIO
            for other in members
        )
    }
    if not _match_study_design([classes[list(members)] for members in clusters], classes):
        return np.empty((0, 2), dtype=int), 0
    pairs = np.array(
        [
            (row, other)
            for row, members in enumerate(neighborhoods)
            for other in members
            if row in neighborhoods[other] and distance_ratios[row].min() < MAX_PAIR_DISTANCE_RATIO
        ]
    )
    return pairs, sum(len(members) ** 2 for members in clusters)


def _match_study_design(cluster_classes: list[Ints], classes: Ints) -> bool:
    """Whether the clusters cover a third of the rows, and 90% have one class, or 90% one row of each class.

    The class means were subtracted, so neither follows from a difference between the classes.
    """
    priors = np.unique(classes, return_counts=True)[1] / len(classes)
    nested_sizes = [len(codes) for codes in cluster_classes if len(set(codes)) == 1]
    paired_sizes = [len(codes) for codes in cluster_classes if len(set(codes)) == len(codes) == len(priors)]
    paired_probability = np.prod(priors * np.arange(1, len(priors) + 1))
    for sizes, probabilities in (
        (nested_sizes, [(priors**size).sum() for size in nested_sizes]),
        (paired_sizes, [paired_probability] * len(paired_sizes)),
    ):
        if sum(sizes) >= len(classes) / 3 and len(sizes) >= 0.9 * len(cluster_classes):
            exception_count = len(cluster_classes) - len(sizes)
            log_p_value = np.log(probabilities).sum() + exception_count * np.log(len(cluster_classes))
            if log_p_value < np.log(FALSE_POSITIVE_RATE):
                return True
    return False
