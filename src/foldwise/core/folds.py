"""Fold assignment, for cross-validation and for every step or model that holds out rows."""

import numpy as np

from foldwise.core.arrays import Ints


def shuffle_groups_by_class(classes: Ints, groups: Ints, rng: np.random.Generator) -> list[Ints]:
    """Each class's patients, shuffled. A patient of several classes counts under the rarest."""
    rarest_first = np.lexsort((classes, np.bincount(classes)[classes]))
    patients, first = np.unique(groups[rarest_first], return_index=True)
    strata = classes[rarest_first][first]
    return [rng.permutation(patients[strata == stratum]) for stratum in np.unique(strata)]


def assign_stratified_group_folds(
    classes: Ints, groups: Ints, n_folds: int, rng: np.random.Generator
) -> Ints:
    """Return a fold index per row. Each class's patients are assigned round-robin and never split.

    Unlike scikit-learn's splitters this accepts any class size. With too few patients, folds stay empty.
    """
    patient_ranks = np.argsort(np.concatenate(shuffle_groups_by_class(classes, groups, rng)))
    return patient_ranks[np.unique(groups, return_inverse=True)[1]] % n_folds
