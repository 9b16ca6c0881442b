"""Resampling before the tuning folds are cut, or before the split."""

from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Mask
from foldwise.core.settings import ResamplingConfig
from foldwise.data.targets import Labels
from foldwise.model_selection.folds import Fold, NestedFold, NestedResampledIndices
from foldwise.model_selection.resampling import resample_nested_fold, resample_rows
from foldwise.steps.resampled_indices import ResampledIndices


def resample_with_leak(
    nested_fold: NestedFold, labels: Labels, resampling: ResamplingConfig, split_name: str, seed: int
) -> NestedResampledIndices:
    inner = [
        _resample_all_rows(fold, labels, resampling, (seed, split_name, 0))[0] for fold in nested_fold.inner
    ]
    if resampling.timing == "before_tuning":
        return replace(
            resample_nested_fold(replace(nested_fold, inner=[]), labels, resampling, split_name, seed),
            inner=inner,
        )
    outer, retained_mask = _resample_all_rows(nested_fold.outer, labels, resampling, (seed,))
    return NestedResampledIndices(outer, inner, nested_fold.outer.scored_mask & retained_mask)


def _resample_all_rows(
    fold: Fold, labels: Labels, resampling: ResamplingConfig, seed_parts: tuple[object, ...]
) -> tuple[ResampledIndices, Mask]:
    """Resample training and held-out rows together, in data set order so that all splits agree.

    One copy of each held-out row is then removed. Its duplicates and the synthetic rows derived from it
    remain in the training set, which is the leak.

    Returns:
        The training rows, and a mask of the held-out rows that the resampling retained.
    """
    train_count = len(fold.train_indices)
    indices = np.flatnonzero(np.concatenate([np.ones(train_count, dtype=bool), fold.scored_mask]))
    resampled = resample_rows(fold, indices[np.argsort(fold.rows[indices])], labels, resampling, seed_parts)
    is_test_original = (np.diff(resampled.copied_indices, prepend=-1) > 0) & (
        resampled.copied_indices >= train_count
    )
    retained_mask = np.isin(np.arange(train_count, len(fold.values)), resampled.copied_indices)
    return replace(resampled, copied_indices=resampled.copied_indices[~is_test_original]), retained_mask
