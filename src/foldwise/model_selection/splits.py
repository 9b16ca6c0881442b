"""The row indices of the outer and inner folds."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Ints
from foldwise.core.settings import Experiment, SplitConfig

TrainTestIndices = tuple[Ints, Ints]  # training rows, held-out rows


@dataclass(frozen=True)
class Split:
    """An outer fold with its tuning folds.

    Attributes:
        repeat: Counted from 1, or 0 for the final split.
        fold: Counted from 1. Fold 0 is the final split, which trains the saved model on every row.
        train_indices: The training rows of the data set.
        test_indices: Its held-out rows.
        inner: The tuning folds, as indices into the data set.
        site: The cohort or batch that is held out entirely, if any.
        is_tuned_by_cohort: Whether each tuning fold holds out entire cohorts.
    """

    repeat: int
    fold: int
    train_indices: Ints
    test_indices: Ints
    inner: list[TrainTestIndices]
    site: str = ""
    is_tuned_by_cohort: bool = False

    @property
    def is_final(self) -> bool:
        return self.fold == 0

    @property
    def name(self) -> str:
        return f"{self.repeat}.{self.fold}"

    @property
    def inner_test_indices(self) -> Ints:
        return np.concatenate([self.train_indices[:0], *(test_indices for _, test_indices in self.inner)])


SplitPlans = dict[SplitConfig, list[Split]]


def get_experiment_splits(experiment: Experiment, plans: SplitPlans) -> list[Split]:
    """Only the main experiment has a final split."""
    return [split for split in plans[experiment.recipe.design] if experiment.main or not split.is_final]
