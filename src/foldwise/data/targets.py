"""Class priors, sample weights and the nesting of two labels, from class codes."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints


@dataclass(frozen=True)
class Labels:
    """All that training needs of a data set besides its prepared folds."""

    targets: Ints
    groups: Ints
    class_counts: list[int]  # the number of classes of each label
    kind: str


def compute_class_priors(
    targets: Ints, class_counts: list[int], weights: Floats | None = None
) -> list[Floats]:
    totals = [
        np.bincount(column + 1, weights, size + 1)[1:]
        for column, size in zip(targets.T, class_counts, strict=True)
    ]
    return [total / total.sum() for total in totals]


def compute_subclass_membership(targets: Ints, class_counts: list[int]) -> Floats | None:
    """Return P(class | subclass), shape (n_subclasses, n_classes), or None for a single label."""
    if len(class_counts) == 1:
        return None
    complete_targets = targets[(targets != MISSING_CLASS).all(axis=1)]
    counts = np.zeros(class_counts[::-1])
    np.add.at(counts, (complete_targets[:, 1], complete_targets[:, 0]), 1)
    counts[counts.sum(axis=1) == 0] = compute_class_priors(targets, class_counts)[0]
    return counts / counts.sum(axis=1, keepdims=True)


def impute_parent_classes(targets: Ints, class_counts: list[int]) -> Ints:
    """Give a row that has only its subclass the class that the subclass belongs to."""
    if (membership := compute_subclass_membership(targets, class_counts)) is None:
        return targets
    implied = np.where(membership.max(axis=1) > 0.95, membership.argmax(axis=1), MISSING_CLASS)
    return np.column_stack(
        [np.where(targets[:, 0] == MISSING_CLASS, implied[targets[:, 1]], targets[:, 0]), targets[:, 1]]
    )


def compute_balanced_weights(classes: Ints) -> Floats:
    """Give each class the same total weight, with a mean of one."""
    _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    return (len(classes) / len(counts) / counts)[codes]
