"""The `features` stage: normalises, ranks and encodes within every training split."""

from collections.abc import Iterator

from foldwise.core.log import log_progress
from foldwise.core.settings import PreprocessingConfig
from foldwise.data.dataset import Dataset
from foldwise.model_selection.fold_building import FoldBuilder
from foldwise.model_selection.splits import SplitPlans
from foldwise.papers.published.features import LeakingFoldBuilder


def prepare_features(
    data: Dataset, plans: SplitPlans, recipes: list[PreprocessingConfig], seed: int
) -> Iterator[tuple[str, object]]:
    """Yield artifacts by cache key. Only the first recipe, the main experiment's, has a final split."""
    work = [
        (recipe, split)
        for recipe in recipes
        for split in plans[recipe.design]
        if recipe == recipes[0] or not split.is_final
    ]
    builder = None
    for recipe, split in log_progress(work, "splits"):
        if builder is None or builder.recipe != recipe:
            builder_type = FoldBuilder if recipe.timing == "in_fold" else LeakingFoldBuilder
            builder = builder_type(data, recipe, seed)
        yield from builder.prepare_split(split, keep_steps=recipe == recipes[0])
