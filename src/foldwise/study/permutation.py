"""The `permute` stage: what the whole procedure scores on shuffled labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foldwise.core.log import log_progress
from foldwise.core.seeds import derive_seed
from foldwise.core.settings import (
    BiomarkerConfig,
    Experiment,
    ScoringConfig,
    list_preprocessing_configs,
    list_resampling_configs,
)
from foldwise.data.dataset import Dataset
from foldwise.metrics.metrics_table import Scorer, compute_headline_score
from foldwise.model_selection.candidate import SELECTED
from foldwise.model_selection.permutation import permute_label_rows
from foldwise.model_selection.planning import plan_splits
from foldwise.model_selection.splits import SplitPlans
from foldwise.study.features import prepare_features
from foldwise.study.resampling import resample_folds
from foldwise.study.selection import select_models
from foldwise.study.training import train_candidates


def compute_permutation_scores(
    data: Dataset,
    experiment: Experiment,
    scoring: ScoringConfig,
    numbers: range,
    seed: int,
    biomarker: BiomarkerConfig,
) -> dict[int, float]:
    """The headline score by permutation number. Folds, ranking, tuning and selection are all redone."""
    experiment = replace(experiment, main=False)
    design = experiment.recipe.design
    scores = {}
    for number in log_progress(numbers, "permutations"):
        rng = np.random.default_rng(derive_seed(seed, "permutation", number))
        source_rows = permute_label_rows(data.targets, data.groups, rng, data.strata)
        weights = data.weights[source_rows] if data.is_overlap_weighted else None  # they follow the class
        shuffled = replace(data, target=data.target.take(source_rows), overlap_weights=weights)
        plans = {design: [split for split in plan_splits(shuffled, design, seed) if not split.is_final]}
        cache = prepare_in_memory(shuffled, [experiment], plans, seed)
        cache.update(train_candidates([experiment], shuffled.labels, plans, cache, seed))
        result = select_models(shuffled, [experiment], plans, cache, biomarker, seed)
        selected = [held_out for held_out in result.held_out if held_out.key[3:] == SELECTED]
        scores[number] = compute_headline_score(
            Scorer(shuffled, selected, scoring).compute_metrics(), experiment
        )
    return scores


def prepare_in_memory(
    data: Dataset, experiments: Sequence[Experiment], plans: SplitPlans, seed: int
) -> dict[str, Any]:
    """The artifacts of the `features` and `resample` stages, by cache key."""
    cache: dict[str, Any] = dict(prepare_features(data, plans, list_preprocessing_configs(experiments), seed))
    cache.update(resample_folds(data.labels, plans, cache, list_resampling_configs(experiments), seed))
    return cache
