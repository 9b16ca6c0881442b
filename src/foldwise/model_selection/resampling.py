"""Resamples the training rows of every outer and inner split."""

from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Ints
from foldwise.core.seeds import derive_seed
from foldwise.core.settings import ResamplingConfig
from foldwise.data.targets import Labels, impute_parent_classes
from foldwise.model_selection.folds import (
    Fold,
    NestedFold,
    NestedResampledIndices,
)
from foldwise.steps.resampled_indices import ResampledIndices


def resample_nested_fold(
    nested_fold: NestedFold, labels: Labels, resampling: ResamplingConfig, split_name: str, seed: int
) -> NestedResampledIndices:
    outer, *inner = (
        resample_rows(
            fold, np.arange(len(fold.train_indices)), labels, resampling, (seed, split_name, fold_index)
        )
        for fold_index, fold in enumerate([nested_fold.outer, *nested_fold.inner])
    )
    return NestedResampledIndices(outer, inner, nested_fold.outer.scored_mask)


def resample_rows(
    fold: Fold, indices: Ints, labels: Labels, resampling: ResamplingConfig, seed_parts: tuple[object, ...]
) -> ResampledIndices:
    """Resample the rows at `indices` of `fold.values`, with a seed derived from `seed_parts`."""
    if resampling.method in ("none", "class_weight"):
        return ResampledIndices(
            np.sort(indices), indices[:0], fold.values[:0], resampling.method == "class_weight"
        )
    from foldwise.steps.resample import Resampler  # lazy: it imports imbalanced-learn

    seed = derive_seed(*seed_parts, resampling.method)
    sampler = Resampler(
        resampling.method, resampling.neighbours, resampling.over, resampling.under, fold.blocks, seed
    )
    classes = impute_parent_classes(labels.targets[fold.rows[indices]], labels.class_counts)[:, 0]
    resampled = sampler.resample_indices(fold.values[indices], classes)
    return replace(
        resampled,
        copied_indices=np.sort(indices[resampled.copied_indices]),
        base_indices=indices[resampled.base_indices],
    )
