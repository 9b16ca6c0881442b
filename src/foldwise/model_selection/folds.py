"""A split's model inputs: preprocessed once, resampled once, and shared by every model."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Mask
from foldwise.core.digest import compute_digest
from foldwise.core.settings import PreprocessingConfig, ResamplingConfig
from foldwise.data.targets import (
    Labels,
    compute_balanced_weights,
    impute_parent_classes,
)
from foldwise.model_selection.domain_detector import DomainDetector
from foldwise.models.base import TrainingSet
from foldwise.models.portable import PortableModel
from foldwise.steps.pipeline import Pipeline
from foldwise.steps.resampled_indices import ResampledIndices


@dataclass(frozen=True)
class Fold:
    """One training set and its held-out rows, under one feature view.

    Attributes:
        train_indices: The training rows of the data set.
        test_indices: Its held-out rows.
        values: Shape (training rows + held-out rows, features), with the training rows first.
        blocks: For each column, the feature that it one-hot encodes, or -1. See `Resampler`.
        scored_mask: The held-out rows that are scored, shape (held-out rows,).
    """

    train_indices: Ints
    test_indices: Ints
    values: Floats
    blocks: Ints
    scored_mask: Mask

    @property
    def rows(self) -> Ints:
        return np.concatenate([self.train_indices, self.test_indices])

    @property
    def test_values(self) -> Floats:
        return self.values[len(self.train_indices) :].astype(float)

    def build_training_rows(self, resampled: ResampledIndices, labels: Labels) -> TrainingSet:
        source_rows = self.rows[resampled.source_indices]
        targets = impute_parent_classes(labels.targets[source_rows], labels.class_counts)
        weights = np.ones(len(source_rows))
        if resampled.is_weighted:
            is_labelled = targets[:, 0] != MISSING_CLASS
            weights[is_labelled] = compute_balanced_weights(targets[is_labelled, 0])
        return TrainingSet(resampled.build_values(self.values), targets, weights, labels.groups[source_rows])


@dataclass(frozen=True)
class NestedFold:
    """An outer fold and its tuning folds, under one feature view.

    Attributes:
        view: The view's name.
        outer: The outer fold.
        inner: The tuning folds, within its training rows.
        has_too_few_features: Whether fewer features than `at_least` passed the p-value threshold.
        curves: The feature search's progress curves by name, for the report.
    """

    view: str
    outer: Fold
    inner: list[Fold]
    has_too_few_features: bool
    curves: dict[str, list[float]]


@dataclass(frozen=True)
class NestedResampledIndices:
    """The resampled training rows of each fold of a `NestedFold`."""

    outer: ResampledIndices
    inner: list[ResampledIndices]
    scored_mask: Mask  # the held-out rows that are scored


@dataclass(frozen=True)
class PortableFits:
    """A split's uncalibrated portable models, fitted while each fold's normalised matrix was in memory.

    Attributes:
        by_fold: The fit on the outer training rows, then that of each inner fold.
        detector: Tells the training laboratory's samples from others. None with `cohorts`.
        is_used: False if every held-out sample is in domain. The inner folds are then skipped.
    """

    by_fold: list[PortableModel | None]
    detector: DomainDetector | None
    is_used: bool


@dataclass(frozen=True)
class FittedSteps:
    """The preprocessing fitted on an outer split's training rows."""

    pipeline: Pipeline
    views: dict[str, Pipeline]  # from the encoded matrix on
    rows: Ints  # the training rows after outlier removal
    encoded: Floats
    order: Ints  # the encoded columns, best first


class Cache(Protocol):
    """Artifacts by key: a dict in memory, or an `ArtifactStore` on disk."""

    def __getitem__(self, key: str, /) -> Any: ...

    def __contains__(self, key: str, /) -> bool: ...


def get_nested_folds_key(recipe: PreprocessingConfig, split_name: str) -> str:
    return f"{compute_digest(recipe)}/{split_name}"


def get_portable_key(recipe: PreprocessingConfig, split_name: str) -> str:
    return f"{get_nested_folds_key(recipe, split_name)}/portable"


def get_steps_key(recipe: PreprocessingConfig, split_name: str) -> str:
    return f"{get_nested_folds_key(recipe, split_name)}/steps"


def get_top_features_key(recipe: PreprocessingConfig, split_name: str) -> str:
    return f"{get_nested_folds_key(recipe, split_name)}/top_features"


def get_resampling_key(recipe: PreprocessingConfig, resampling: ResamplingConfig, split_name: str) -> str:
    return f"{compute_digest(recipe, resampling)}/{split_name}"
