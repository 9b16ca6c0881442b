"""Shuffles the labels between patients, for a permutation test."""

import numpy as np

from foldwise.core.arrays import Ints


def permute_label_rows(
    targets: Ints, groups: Ints, rng: np.random.Generator, batches: Ints | None = None
) -> Ints:
    """Return, for each row, the index of the row whose labels it takes.

    Patients whose rows all have the same labels exchange them within `batches`. The labels of any other
    patient are permuted among that patient's rows.
    """
    first_rows = np.unique(groups, return_index=True)[1]
    has_mixed_labels = np.bincount(groups, (targets != targets[first_rows][groups]).any(axis=1)) > 0
    source_by_group = first_rows.copy()
    strata = np.zeros_like(first_rows) if batches is None else batches[first_rows]
    for stratum in np.unique(strata):
        is_exchangeable = ~has_mixed_labels & (strata == stratum)
        source_by_group[is_exchangeable] = rng.permutation(first_rows[is_exchangeable])
    source_rows = source_by_group[groups]

    mixed_rows = np.flatnonzero(has_mixed_labels[groups])
    sorted_rows = mixed_rows[np.argsort(groups[mixed_rows], kind="stable")]
    shuffled_rows = mixed_rows[np.lexsort((rng.random(len(mixed_rows)), groups[mixed_rows]))]
    source_rows[sorted_rows] = shuffled_rows
    return source_rows
