"""The `resample` stage: resamples the training rows of every outer and inner split."""

from collections.abc import Iterator

from foldwise.core.log import log_progress
from foldwise.core.settings import PreprocessingConfig, ResamplingConfig
from foldwise.data.targets import Labels
from foldwise.model_selection.folds import (
    Cache,
    NestedResampledIndices,
    get_nested_folds_key,
    get_resampling_key,
)
from foldwise.model_selection.resampling import resample_nested_fold
from foldwise.model_selection.splits import SplitPlans
from foldwise.papers.published.resampling import resample_with_leak


def resample_folds(
    labels: Labels,
    plans: SplitPlans,
    cache: Cache,
    pairs: list[tuple[PreprocessingConfig, ResamplingConfig]],
    seed: int,
) -> Iterator[tuple[str, list[NestedResampledIndices]]]:
    """Yield, by cache key, the resampled indices of each feature view."""
    work = [
        (recipe, resampling, split.name)
        for recipe, resampling in pairs
        for split in plans[recipe.design]
        if get_nested_folds_key(recipe, split.name) in cache
    ]
    for recipe, resampling, split_name in log_progress(work, "splits"):
        resample = resample_nested_fold if resampling.timing == "in_fold" else resample_with_leak
        folds = cache[get_nested_folds_key(recipe, split_name)]
        indices = [resample(fold, labels, resampling, split_name, seed) for fold in folds]
        yield get_resampling_key(recipe, resampling, split_name), indices
