"""Prepares every outer and inner split."""

from collections.abc import Iterator

import numpy as np

from foldwise.core.arrays import Ints
from foldwise.core.finding import Finding
from foldwise.core.seeds import derive_seed
from foldwise.core.settings import PreprocessingConfig
from foldwise.data.dataset import Dataset
from foldwise.model_selection.domain_detector import fit_domain_detector
from foldwise.model_selection.folds import (
    Cache,
    FittedSteps,
    Fold,
    NestedFold,
    PortableFits,
    get_nested_folds_key,
    get_portable_key,
    get_steps_key,
    get_top_features_key,
)
from foldwise.model_selection.preparation import PreparedSplit, SplitPreparer
from foldwise.model_selection.splits import Split, SplitPlans
from foldwise.models.samples import Samples
from foldwise.steps.counts import LogCpmNormalizer
from foldwise.steps.pipeline import MedianNormalizer


class FoldBuilder:
    """Fits the preprocessing of each split, and transforms its rows into the models' input."""

    def __init__(self, data: Dataset, recipe: PreprocessingConfig, seed: int) -> None:
        self.data = data
        self.recipe = recipe
        self.seed = seed
        self.preparer = SplitPreparer(data, recipe)

    def prepare_split(self, split: Split, keep_steps: bool) -> Iterator[tuple[str, object]]:
        """Yield the split's artifacts by cache key, with the outer fold's fitted steps if `keep_steps`."""
        outer = self.prepare(split)
        portable_fits = self._fit_outer_portable(split, outer)
        top_features = [outer.top_features]
        inner_folds = []
        for fold_index, (train_indices, test_indices) in enumerate(split.inner, start=1):
            prepared = self.prepare(split, fold_index)
            top_features.append(prepared.top_features)
            inner_folds.append(self.build_folds(prepared, train_indices, test_indices))
            if portable_fits and portable_fits.is_used:
                portable_fits.by_fold.append(prepared.fit_portable())
        yield (
            get_nested_folds_key(self.recipe, split.name),
            self._build_nested_folds(split, outer, inner_folds),
        )
        yield get_portable_key(self.recipe, split.name), portable_fits
        yield get_top_features_key(self.recipe, split.name), top_features
        if keep_steps:
            views = {view.name: view.pipeline for view in outer.views}
            steps = FittedSteps(outer.pipeline, views, outer.rows, outer.encoded, outer.order)
            yield get_steps_key(self.recipe, split.name), steps

    def _fit_outer_portable(self, split: Split, outer: PreparedSplit) -> PortableFits | None:
        portable = outer.fit_portable()
        if portable is None:
            return None
        if self.data.is_cross_platform:
            return PortableFits([portable], None, is_used=True)
        is_centred = any(outer.pipeline.find_step(step) for step in (MedianNormalizer, LogCpmNormalizer))
        rows = split.train_indices
        detector = fit_domain_detector(self.data, rows, portable.reference_columns, is_centred)
        test_samples = Samples.from_dataset(self.data, split.test_indices)
        weights = detector.weigh_samples(test_samples, portable.reference_columns)
        is_used = split.is_final or bool(split.site) or bool((weights < 1).any())
        return PortableFits([portable], detector, is_used)

    def _build_nested_folds(
        self, split: Split, outer: PreparedSplit, inner_folds: list[list[Fold]]
    ) -> list[NestedFold]:
        outer_folds = self.build_folds(outer, split.train_indices, split.test_indices)
        nested_folds = []
        for view_index, (view, outer_fold) in enumerate(zip(outer.views, outer_folds, strict=True)):
            # With counts, the gene filter can leave an inner split fewer views. Its widest is then used.
            inner = [by_view[min(view_index, len(by_view) - 1)] for by_view in inner_folds]
            nested_folds.append(
                NestedFold(view.name, outer_fold, inner, outer.has_too_few_features, view.curves)
            )
        return nested_folds

    def prepare(self, split: Split, fold_index: int = 0) -> PreparedSplit:
        """Fit on the outer training rows for `fold_index` 0, and otherwise on those of that inner fold."""
        train_indices = split.inner[fold_index - 1][0] if fold_index else split.train_indices
        return self.preparer.fit(train_indices, derive_seed(self.seed, "prepare", split.name, fold_index))

    def build_folds(self, prepared: PreparedSplit, train_indices: Ints, test_indices: Ints) -> list[Fold]:
        """Return one fold for each feature view."""
        encoded = prepared.pipeline.transform(
            self.data.cohort.values[test_indices], self.data.confounder_terms[test_indices]
        )
        return [
            Fold(
                prepared.rows,
                test_indices,
                np.vstack([view.values, view.pipeline.transform(encoded)]),
                view.blocks,
                np.ones(len(test_indices), dtype=bool),
            )
            for view in prepared.views
        ]


def collect_preparation_findings(
    prepared: Cache, plans: SplitPlans, recipes: list[PreprocessingConfig]
) -> list[Finding]:
    """Return an audit finding for each config whose `p_value` passed too few features."""
    findings = []
    for recipe in recipes:
        splits = [split for split in plans[recipe.design] if not split.is_final]
        affected_count = sum(
            prepared[get_nested_folds_key(recipe, split.name)][0].has_too_few_features for split in splits
        )
        if affected_count:
            detail = (
                f"In {affected_count} of {len(splits)} training splits fewer than {recipe.at_least} "
                f"features had p <= {min(recipe.p_value):g}, so the best {recipe.at_least} were used. "
                "Raise `p_value`, or rank by `features: {top: [50, 200]}`."
            )
            findings.append(Finding("too_few_features", "medium", "features.p_value", detail))
    return list(dict.fromkeys(findings))
